"""Searches for one problem that all of a solver's answers solve, and puts it in words.

A guess is never reported on the strength of its estimates: it is solved, and the answers graded.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convexreg.checks.diagnosis import dials as dialling
from convexreg.checks.diagnosis.dials import Dials, dials_of
from convexreg.checks.diagnosis.factors import (
    asked_values,
    inverse_steps,
    parameter_symbols,
    shape_factors,
)
from convexreg.checks.diagnosis.laws import Law, best_law, powers, simplest, sizes
from convexreg.checks.diagnosis.readings import (
    AS_ASKED,
    OTHER_INTERCEPT,
    Attempt,
    Reading,
    name_intercept,
    readings_of,
)
from convexreg.checks.trial import CLOSE, LOOSE, Answer, Trial
from convexreg.conic.compiled import quietly
from convexreg.core.arrays import Array
from convexreg.core.errors import ConvergenceError
from convexreg.families.residual.models import ResidualModel

UNSOLVABLE = (ValueError, ConvergenceError)  # a guess need not be a valid or feasible problem
_OWN_MISS = 1e-6  # a miss that our own solve may account for
_SAME_DIGITS = 1e-12  # two ways of rounding one number differ by no more

_MEANINGS = {
    "λ/2": "the loss term is doubled, or the penalty halved",
    "2·λ": "the loss term is halved, or the penalty doubled",
    "λ/n": "the loss term is n times too large",
    "n·λ": "the loss term is a mean, not a sum",
    "C/n": "the slacks are averaged, not summed",
    "‖X‖₂²·λ": "the step is left out of the threshold",
    "‖X − mean‖₂²·λ": "the step is left out of the threshold",
}


class Explanation(NamedTuple):
    words: str
    lam_factor: float | None = None
    firm: bool = True  # one rule covers every problem
    of_parameters: bool = False  # the answers are "optimal for" other parameters
    twofold: bool = False  # it takes two slips, where a single change to a formula may do
    formulas: str = ""  # yours above the right one


def explain(attempts: Sequence[Attempt], misses: Sequence[float]) -> Explanation | None:
    """`misses` are those of the answers on the problems as they were asked."""
    worst_first = [attempts[k] for k in np.argsort(misses)[::-1]]
    slack, loose = min(CLOSE, max(misses) / 10), None
    if len(attempts) > 1:  # many problems are evidence enough to allow for a loose solver
        slack = max(slack, min(LOOSE, max(misses) / 50))
    with quietly():
        for found in _Search(worst_first, slack).explanations():
            if found.firm:
                return found
            loose = loose or found
    return loose


def faint_slip(attempts: Sequence[Attempt], misses: Sequence[float]) -> Explanation | None:
    """Answers within tolerance are still wrong if they solve other parameters far more exactly."""
    if max(misses) < CLOSE / 20:
        return None
    search = _Search([attempts[k] for k in np.argsort(misses)[::-1]], max(misses) / 30)
    with quietly(), contextlib.suppress(*UNSOLVABLE):
        return next((found for found in search.under(AS_ASKED) if found.firm), None)
    return None


def by_jumps(attempts: Sequence[Attempt], run: Callable[[Trial], Answer]) -> Explanation | None:
    """Where many factors on λ fit the answers, the solver's own jumps tell which it has."""
    search = _Search(list(attempts), CLOSE)
    if not dialling.may_jump(search.model):
        return None
    dials, estimates = dials_of(search.model)[0], np.full(len(attempts), np.nan)
    distinct = {trial.data.n: k for k, trial in enumerate(search.trials)}
    for k in distinct.values():
        if np.isfinite(estimates).sum() < 3:
            estimates[k] = dialling.price_at_a_jump(search.trials[k], run)
    law = best_law(estimates, asked_values(dials, search.trials), search.factors)
    if law is None or law.spread > CLOSE or np.isfinite(estimates).sum() < 2:
        return None
    fits = (
        search.fits_at(one, dials, [lam]) for one, lam in zip(attempts, law.values, strict=True)
    )
    return search.with_laws(AS_ASKED, "", dials, [law]) if all(fits) else None


class _Search:
    def __init__(self, attempts: list[Attempt], slack: float) -> None:
        self.attempts, self.slack = attempts, slack
        self.trials = [trial for trial, _ in attempts]
        self.model, self.factors = self.trials[0].model, shape_factors(self.trials)
        if len(attempts) > 1:  # one problem is the user's own, and may be large
            self.factors += inverse_steps(self.trials)

    def explanations(self) -> Iterator[Explanation]:
        zeros = all(t.size(a.coef) <= CLOSE * t.unit for t, a in self.attempts)
        if zeros and any(t.size(t.truth.coef) > 10 * CLOSE * t.unit for t in self.trials):
            yield Explanation("the coefficients are all zero")  # as very many slips make them
        yield from self._rounded()
        for reading in readings_of(self.model):
            with contextlib.suppress(*UNSOLVABLE):
                yield from self.under(reading)
            if reading is OTHER_INTERCEPT or (reading is AS_ASKED and not self.model.intercept):
                yield from self._multiple()
                yield from self._uphill()
                yield from self._local_minimum()

    def _fits(self, trial: Trial, answer: Answer) -> bool:
        return trial.grade(answer).miss <= self.slack

    def fits_at(self, attempt: Attempt, dials: Dials, values: Sequence[float]) -> bool:
        return self._miss_at(attempt, dials, values) <= self.slack

    def _miss_at(self, attempt: Attempt, dials: Dials, values: Sequence[float]) -> float:
        trial, answer = attempt
        try:
            return trial.variant(dials.turned(trial.model, *values)).grade(answer).miss
        except UNSOLVABLE:
            return np.inf

    def under(self, reading: Reading) -> Iterator[Explanation]:
        if reading is OTHER_INTERCEPT and self.attempts[0][1].intercept is None:
            return
        read = [reading.read(*attempt) for attempt in self.attempts]
        words = name_intercept(self.attempts) if reading is OTHER_INTERCEPT else reading.words
        if reading is not AS_ASKED and all(self._fits(*attempt) for attempt in read):
            yield Explanation(words)
        for dials in dials_of(self.model) if reading.with_dials else ():
            estimates = self._estimates(read, dials)
            if estimates is None:
                continue
            asked = asked_values(dials, self.trials)
            if laws := self._verified_laws(read, dials, asked, estimates):
                yield self.with_laws(reading, words, dials, laws)
            elif reading is AS_ASKED and len(dials.names) == 1:
                yield from self._lawless(dials, estimates[:, 0], asked[dials.names[0]])

    def with_laws(self, reading: Reading, words: str, dials: Dials, laws: list[Law]) -> Explanation:
        rows = np.column_stack([law.values for law in laws])
        as_given = reading is AS_ASKED or (
            reading is OTHER_INTERCEPT
            and all(
                self.fits_at(one, dials, row) for one, row in zip(self.attempts, rows, strict=True)
            )
        )
        if not as_given:
            return Explanation(f"{words}, and it is {self._in_words(dials, laws)}", twofold=True)
        law, is_price = laws[0], len(laws) == 1 and dials.names[0].startswith("λ")
        constant = is_price and law.is_multiple and law.symbol == dials.names[0]
        factor = law.factor if constant else None
        return Explanation(self._in_words(dials, laws), factor, of_parameters=True)

    def _estimates(self, read: list[Attempt], dials: Dials) -> Array | None:
        """A row for each problem. None once two answers fail even at their own estimates."""
        estimates, failures, confirmed = np.full((len(read), len(dials.names)), np.nan), 0, False
        for row, attempt in zip(estimates, read, strict=True):
            with contextlib.suppress(*UNSOLVABLE):
                row[:] = dials.estimate(*attempt)
            if not confirmed and np.isfinite(row).all():
                confirmed = self.fits_at(attempt, dials, list(row))
                if (failures := failures + (not confirmed)) == 2:
                    return None
        return estimates if confirmed else None

    def _verified_laws(
        self, read: list[Attempt], dials: Dials, asked: dict[str, Array], estimates: Array
    ) -> list[Law] | None:
        laws = []
        for name, column in zip(dials.names, estimates.T, strict=True):
            symbols = powers(name, asked[name]) | asked | {"": np.ones(len(read))}
            if name == "α":
                symbols["(1 − α)"] = 1 - asked[name]
            if (law := best_law(column, symbols, self.factors)) is None:
                return None
            laws.append(law)
        if len(read) == len(laws) == 1 and (usual := self._usual_law(read[0], dials, estimates)):
            return [usual]
        if found := self._bisected(read, dials, laws, estimates[:, 0]):
            return found
        # Estimates that scatter can make a contrived law fit better than a constant factor.
        plain = best_law(estimates[:, 0], {dials.names[0]: asked[dials.names[0]]}, sizes())
        if plain is None or str(plain) == str(laws[0]) or laws[0].spread < 10 * CLOSE:
            return None
        return self._bisected(read, dials, [plain, *laws[1:]], estimates[:, 0])

    def _usual_law(self, attempt: Attempt, dials: Dials, estimates: Array) -> Law | None:
        """Where one answer is optimal over a range, a common slip in it is the one to name."""
        name, asked = dials.names[0], np.array(dials.asked(attempt[0].model))
        # It must fit about as well as the estimate does, or λ/n would be said of λ/(n − 1).
        slack = min(self.slack, 10 * self._miss_at(attempt, dials, list(estimates[0])) + _OWN_MISS)
        for value in asked * np.array([2, 0.5, attempt[0].data.n, 1 / attempt[0].data.n]):
            if 1 / 3 < value / estimates.item() < 3 and (
                self._miss_at(attempt, dials, [value]) <= slack
            ):
                return best_law(np.array([value]), {name: asked}, self.factors)
        return None

    def _bisected(
        self, read: list[Attempt], dials: Dials, laws: list[Law], estimates: Array
    ) -> list[Law] | None:
        # A kink in the loss gives each answer a range of λ, of which its estimate is any one.
        # So an answer that fails says on which side of the factor to go on looking.
        own = estimates / laws[0].shape
        low, high = np.nanmin(own), np.nanmax(own)
        for _ in range(8):
            rows = np.column_stack([law.values for law in laws])
            doubtful_first = np.argsort(-np.nan_to_num(np.abs(own - laws[0].factor)))
            failed = (k for k in doubtful_first if not self.fits_at(read[k], dials, list(rows[k])))
            if (k := next(failed, None)) is None:
                return laws
            if not abs(own[k] - laws[0].factor) > CLOSE * own[k] / 10:
                return None
            step = laws[0].factor * (1 + np.sign(own[k] - laws[0].factor) * CLOSE / 10)
            low, high = (step, high) if own[k] > step else (low, step)
            if not 0 <= low < high:
                return None
            margin = (high - low) / 5
            laws[0] = laws[0]._replace(factor=simplest(low + margin, high - margin))
        return None

    def _in_words(self, dials: Dials, laws: list[Law]) -> str:
        phrases = []
        for name, law in zip(dials.names, laws, strict=True):
            if law.is_just(name) or (name.endswith(" 0") and not law.factor):
                continue
            phrase = str(law) if law.symbol == name else f"{law} in place of {name}"
            if name.endswith(" 0"):  # a term that the model does not have
                phrase = f"an added {name.split()[1]} penalty of weight {law}"
            if len(self.attempts) == 1:
                phrase += f" (that is, {law.values[0]:.6g})" if law.symbol else ""
            elif law.factor and not law.symbol and law.is_multiple:
                phrase += f", whatever {name} the model has"
            is_price = len(laws) == 1 and not isinstance(self.model, ResidualModel)
            if is_price and (meaning := _MEANINGS.get(str(law).replace("λ₁", "λ"))):
                phrase += f", as if {meaning}"
            phrases.append(phrase)
        return f"optimal for {' and '.join(phrases)}"

    def _lawless(self, dials: Dials, estimates: Array, asked: Array) -> Iterator[Explanation]:
        known = np.flatnonzero(np.isfinite(estimates) & (asked > 0))
        if 0 in known and all(self.fits_at(self.attempts[k], dials, [estimates[k]]) for k in known):
            name, ratios = dials.names[0], estimates[known] / asked[known]
            yield Explanation(
                f"optimal for another {name}, from {ratios.min():.3g}·{name} to "
                f"{ratios.max():.3g}·{name} and by no rule that was found",
                firm=False,
                of_parameters=True,
            )

    def _rounded(self) -> Iterator[Explanation]:
        worst, given = self.attempts[0]
        for digits in range(5) if given.coef.any() else ():
            if all(
                np.allclose(answer.coef, trial.truth.coef.round(digits), rtol=_SAME_DIGITS, atol=0)
                for trial, answer in self.attempts
            ):
                # The blame may lie with the intercept instead.
                if worst.grade(Answer(given.coef)).miss > worst.grade(given).miss / 30:
                    yield Explanation(
                        f"the coefficients are rounded to multiples of {0.1**digits:g}"
                    )
                return

    def _multiple(self) -> Iterator[Explanation]:
        """The right coefficients times a factor."""
        ratios = np.array(
            [
                (trial.design @ answer.coef) @ fit / (fit @ fit)
                if trial.size(trial.truth.coef) > CLOSE * trial.unit
                else np.nan
                for trial, answer in self.attempts
                for fit in [trial.design @ trial.truth.coef]
            ]
        )
        law = best_law(ratios, parameter_symbols(self.trials), self.factors)
        if law is None or law.is_just("") or not law.factor:
            return
        if all(
            self._fits(trial, Answer(answer.coef / k))
            for (trial, answer), k in zip(self.attempts, law.values, strict=True)
        ):
            flipped = str(law) == "−1"
            yield Explanation(
                "the sign is flipped"
                if flipped
                else f"the coefficients are the true ones times {law}"
            )

    def _uphill(self) -> Iterator[Explanation]:
        """Stationary at −λ, which is no problem that can be solved and graded."""
        model = self.model
        if not (dialling.has_plain_conditions(model) and model.lam and model.penalty.convex):
            return
        for trial, (w, _) in self.attempts:
            active = dialling.support(trial, w)
            if not (terms := trial.model.penalty.at(len(w))).explicit:
                return
            push = (trial.model.lam * terms.subgradient(w))[active]
            pull = (dialling.pull(trial, w) - 2 * trial.model.l2 * w)[active]
            if not np.linalg.norm(pull + push) < CLOSE * np.linalg.norm(push):
                return
        yield Explanation("the sign is flipped on the penalty, as if λ were −λ")

    def _local_minimum(self) -> Iterator[Explanation]:
        if dialling.concave_power(self.model) and self.model.lam:
            ratios = [
                dialling.multiplier(t, w) / t.model.lam for t, (w, _) in self.attempts if w.any()
            ]
            if ratios and np.allclose(ratios, 1, atol=CLOSE):
                yield Explanation("it is a stationary point, but not the global minimum")
