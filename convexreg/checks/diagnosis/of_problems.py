"""The search for the problem that a solver's answers do solve: other data, or other parameters.

A parameter such as λ is a formula of one symbol, whose mutants must come to its estimates. One is
named only once the problems have been solved with it, and the answers graded.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.checks.diagnosis import estimates
from convexreg.checks.diagnosis.mutations import shown
from convexreg.checks.diagnosis.search import Case, WrittenForm, find_slip, matching, shapes
from convexreg.checks.diagnosis.variants import Attempt, variants_of
from convexreg.checks.trial import CLOSE, LOOSE, UNSOLVABLE, Answer, Trial
from convexreg.conic.compiled import quietly
from convexreg.families.nonconvex.models import Folded
from convexreg.symbolic.evaluation import Values, evaluate
from convexreg.symbolic.expressions import ONE, ZERO, Expr, as_number, name_of, terms
from convexreg.symbolic.names import blank_number
from convexreg.symbolic.rewriting import named_numbers, substituted

Run = Callable[[Trial], Answer]
Rule = Callable[[int], float]  # gives a value for each trial, by its number
Estimate = tuple[int, dict[str, float]]  # the number of a trial, and its parameters

FAINT = CLOSE / 20  # a miss below which no slip is looked for
EXACT, _ROUGH = 3e-4, 0.05  # relative errors of an estimate, from a tight and from a loose solver
_WIDE = 2.0  # and of one where the answer is optimal over a range
_ESTIMATED = 3  # problems whose estimates narrow the search
_LETTERS = {"s": "s", "delta": "δ", "C": "C", "epsilon": "ε", "l2": "λ₂", "alpha": "α"}
_N, _LESS, _P, *_STEPS = map(blank_number, ["n", "(n − 1)", "p", "‖X − mean‖₂²", "‖X‖₂²"])
_MEANINGS = {
    "λ/2": "the loss term is doubled, or the penalty halved",
    "2·λ": "the loss term is halved, or the penalty doubled",
    "λ/n": "the loss term is n times too large",
    "n·λ": "the loss term is a mean, not a sum",
    "C/n": "the slacks are averaged, not summed",
    "‖X‖₂²·λ": "the step is left out of the threshold",
    "‖X − mean‖₂²·λ": "the step is left out of the threshold",
    "1 − α in place of α": "the lasso term has λ(1 − α) in place of λα",
}


class Explanation(NamedTuple):
    words: str
    lam_factor: float | None = None
    firm: bool = True  # one rule covers every problem
    of_parameters: bool = False  # the answers are "optimal for" other parameters
    formulas: str = ""  # yours above the right one


def slip_in_problem(
    attempts: Sequence[Attempt],
    run: Run | None = None,
    fresh: Sequence[Attempt] = (),
    others: Iterable[Explanation] = (),
    twofold: bool = True,
) -> Explanation | None:
    """The worst attempts come first. `run` gives the solver's answers to more problems.

    others: explanations to try after each single slip in the problem, and before two at once.
    """
    worst, every = attempts[0][0].grade(attempts[0][1]).miss, [*attempts, *fresh]
    with quietly():
        if run and worst <= CLOSE:
            # Within tolerance, answers are still wrong if other parameters fit far more exactly.
            found = _other_parameters(every, worst / 30, run) if worst >= FAINT else ()
            return next((each for each in found if each.firm), None)
        # Many problems are evidence enough to allow for a loose solver.
        slack = max(min(CLOSE, worst / 10), min(LOOSE, worst / 50) if run else 0)
        last = _two_slips(every, slack) if twofold else ()
        first, second = itertools.tee(
            itertools.chain(_explanations(every, slack, run), others, last)
        )
        return next((each for each in first if each.firm), None) or next(second, None)


def _explanations(attempts: list[Attempt], slack: float, run: Run | None) -> Iterator[Explanation]:
    moved = any(trial.size(answer.coef) > CLOSE * trial.unit for trial, answer in attempts)
    if not moved and any(t.size(t.truth.coef) > 10 * CLOSE * t.unit for t, _ in attempts):
        yield Explanation("the coefficients are all zero")
    yield from _rounded(attempts)
    yield from _other_parameters(attempts, slack, run)
    yield from _multiple(attempts, slack)
    yield from _stationary(attempts)
    for words, mutate in variants_of(attempts).items():
        with contextlib.suppress(*UNSOLVABLE):
            mutants = itertools.starmap(mutate, attempts)
            if all(trial.grade(answer).miss <= slack for trial, answer in mutants):
                yield Explanation(words)


def _two_slips(attempts: list[Attempt], slack: float) -> Iterator[Explanation]:
    """Other data and other parameters too. It takes hundreds of solves to rule these out."""
    for words, mutate in variants_of(attempts).items():
        with contextlib.suppress(*UNSOLVABLE):
            mutants = [mutate(*attempt) for attempt in attempts]
            for found in filter(lambda each: each.firm, _other_parameters(mutants, slack)):
                yield Explanation(f"{words}, and it is {found.words}")


def find_rule(
    symbol: Expr,
    trials: Sequence[Trial],
    found: Mapping[int, float],
    holds: Callable[[Rule], bool],
    error: float = _ROUGH,
) -> Expr | None:
    """What stands in place of a symbol, or of 1. It may be the symbol itself.

    found: its estimates, by the number of the trial.
    """
    values = functools.cache(lambda k: _numbers(trials[k], large=len(trials) == 1))
    own = [blank_number(name) for name in _parameters(trials[0].model)]
    sizes = [_N, _LESS, _N / _LESS, *([_P, *_STEPS] if len(trials) > 1 else [])]
    confirmed = functools.cache(lambda tree: holds(lambda k: float(evaluate(tree, values(k)))))

    def cases(error: float) -> list[Case]:
        near = [matching(values(k), value, error * np.abs(value)) for k, value in found.items()]

        def solved(tree: Expr) -> float:  # which is worth it only near the estimates
            return 0 if all(abs(case(tree)) <= 1 for case in near) and confirmed(tree) else np.inf

        return [*near, solved]

    # One answer fits any rule, so the usual ones are tried first, as a form's shortcuts are.
    powers = shapes(own) if symbol is ONE else [symbol**q for q in (1, -0.5, -2, -1)]
    usual = (cases(EXACT), shapes(sizes) + powers), (cases(error), [ONE, _N, ONE / _N])
    forms = [
        WrittenForm(k * shape * symbol, near, own, {}, "a usual rule", mutable=False)
        for near, every in usual
        for shape, k in itertools.product(every, (1, 2, 0.5, -1, 0))
    ]
    slip = find_slip(forms)
    # Of many problems, one estimate cannot tell what a factor is made of.
    symbols = own + sizes if len(found) > 1 or len(trials) == 1 else []
    for near in map(cases, (EXACT, _ROUGH) if found else ()):
        slip = slip or find_slip([WrittenForm(symbol, near, symbols, values(min(found)))])
    return slip and slip.tree


def in_place_of(symbol: Expr, rule: Expr) -> str:
    """A multiple of the symbol as in n·λ/2, and anything else as in "λ² in place of λ"."""
    name, factor = name_of(symbol), rule / symbol
    if symbol in named_numbers(factor) or as_number(rule) is not None:
        return f"{shown(rule)} in place of {name}"
    above, line, below = as_factor(factor).partition("/")
    return f"{above}·{name}".removeprefix("1·").replace("−1·", "−") + line + below


def as_factor(rule: Expr) -> str:
    if (k := as_number(rule)) and 0 < k < 1 and np.isclose(1 / k, round(1 / k)):
        return f"1/{1 / k:.0f}"
    return f"({shown(rule)})" if len(terms(rule)) > 1 else shown(rule)


def _letter(model: Any, name: str) -> str:
    return _LETTERS.get(name) or getattr(model, "price_symbol", "λ")


def _parameters(model: Any) -> dict[str, float]:
    names = estimates.parameter_sets(model)[-1:]
    return {_letter(model, name): getattr(model, name) for each in names for name in each[::-1]}


def _numbers(trial: Trial, large: bool) -> Values:
    data = trial.data
    found = _parameters(trial.model) | {"n": data.n, "(n − 1)": data.n - 1, "p": data.p}
    matrices = () if large else (trial.design - trial.means, trial.design)
    steps = zip(_STEPS, matrices, strict=False)
    return found | {name_of(step): np.linalg.norm(X, 2) ** 2 for step, X in steps}


def _other_parameters(
    attempts: Sequence[Attempt], slack: float, run: Run | None = None
) -> Iterator[Explanation]:
    model = attempts[0][0].model
    for names in [] if isinstance(model, Folded) else estimates.parameter_sets(model):
        yield from _Parameters(attempts, slack, names, run).explanations()


@dataclasses.dataclass
class _Parameters:
    """The search for rules for some of the model's parameters. The last is the main one."""

    attempts: Sequence[Attempt]
    slack: float
    names: list[str]
    run: Run | None
    lead: int = 0  # of the answers that fit their estimates, over those that do not

    def __post_init__(self) -> None:
        self.trials, self.main = [trial for trial, _ in self.attempts], self.names[-1]
        self.model = self.trials[0].model

    def explanations(self) -> Iterator[Explanation]:
        every, candidates = itertools.tee(self._confirmed())
        sharp = dict(itertools.islice(self._sharp(candidates), _ESTIMATED))
        found = sharp or dict(itertools.islice(every, 1))
        if self.lead > -2 and found and (rules := self._rules(found, _ROUGH if sharp else _WIDE)):
            yield _in_words(rules, self.trials)
        elif len(self.names) == 1 and len(sharp) == _ESTIMATED:
            known, x = dict(every), _letter(self.model, self.main)
            asked = [getattr(self.trials[k].model, self.main) for k in known]
            ratios = np.divide([values[self.main] for values in known.values()], asked)
            words = f"optimal for another {x}, from {min(ratios):.3g}·{x} to {max(ratios):.3g}·{x}"
            if all(k in known or not a.coef.any() for k, (_, a) in enumerate(self.attempts)):
                yield Explanation(f"{words} and by no rule that was found", None, False, True)

    def _fits(self, k: int, values: Values) -> bool:
        with contextlib.suppress(*UNSOLVABLE):
            return self.trials[k].changed(**values).grade(self.attempts[k][1]).miss <= self.slack
        return False

    def _confirmed(self) -> Iterator[Estimate]:
        """It ends once two more answers fail at their own estimates than fit."""
        for k, (trial, answer) in enumerate(self.attempts):
            if self.lead > -2 and (values := estimates.estimated(trial, answer, self.names)):
                self.lead += 1 if (fits := self._fits(k, values)) else -1
                yield from [(k, values)] * fits

    def _sharp(self, found: Iterator[Estimate]) -> Iterator[Estimate]:
        """An answer may be optimal over a range, of which the estimate is any one value."""
        for k, values in found:
            moves = itertools.product(filter(values.get, values), (1 + _ROUGH, 1 - _ROUGH))
            beside = (values | {name: by * values[name]} for name, by in moves)
            if self.run and estimates.may_jump(self.model):
                if np.isfinite(lam := estimates.lam_at_a_jump(self.trials[k], self.run)):
                    yield k, {"lam": lam}
            elif not any(self._fits(k, each) for each in beside):
                yield k, values

    def _rules(self, found: dict[int, dict[str, float]], error: float) -> dict[Expr, Expr]:
        """For each symbol that is changed. Only the last one can be tried on every problem."""
        rules: dict[Expr, Expr] = {}
        chosen: dict[str, Rule] = {}

        def holds(name: str, rule: Rule) -> bool:
            chosen[name] = rule
            tried = range(len(self.trials)) if name == self.main else found
            values = ((k, {each: chosen[each](k) for each in chosen}) for k in tried)
            return all(self._fits(k, found.get(k, {}) | own) for k, own in values)

        for name in self.names:
            symbol = blank_number(_letter(self.model, name))
            own = {k: values[name] for k, values in found.items()}
            rule = find_rule(symbol, self.trials, own, functools.partial(holds, name), error)
            if rule is None:
                return {}
            rules = rules if rule == symbol else {symbol: rule} | rules
        return rules


def _in_words(rules: dict[Expr, Expr], trials: Sequence[Trial]) -> Explanation:
    model, phrases = trials[0].model, []
    for symbol, rule in rules.items():
        phrase, name = in_place_of(symbol, rule), name_of(symbol)
        meaning = _MEANINGS.get(phrase.replace("λ₁", "λ"))
        meaning = f"{name} is missing" if rule == ONE else meaning
        if name == "λ₂" and not np.any(model.l2):
            phrase = f"an added ridge penalty of weight {shown(substituted(rule, {symbol: ZERO}))}"
        if as_number(rule) is None and len(trials) == 1:
            phrase += f" (that is, {evaluate(rule, _numbers(trials[0], large=True)):.6g})"
        elif as_number(rule) and len(trials) > 1:
            phrase += f", whatever {name} the model has"
        penalized = getattr(model, "s", None) is None and not hasattr(model, "twin")
        phrases.append(
            phrase + f", as if {meaning}" * bool(meaning and penalized and len(rules) == 1)
        )
    factor = as_number(rule / symbol) if len(rules) == 1 and name in ("λ", "λ₁") else None
    return Explanation(f"optimal for {' and '.join(phrases)}", factor, of_parameters=True)


def _rounded(attempts: Sequence[Attempt]) -> Iterator[Explanation]:
    worst, given = attempts[0]
    for digits in range(5) if given.coef.any() else ():
        if all(np.allclose(a.coef, t.truth.coef.round(digits), 1e-12, 0) for t, a in attempts):
            # The blame may lie with the intercept instead.
            if worst.grade(Answer(given.coef)).miss > worst.grade(given).miss / 30:
                yield Explanation(f"the coefficients are rounded to multiples of {0.1**digits:g}")
            return


def _multiple(attempts: Sequence[Attempt], slack: float) -> Iterator[Explanation]:
    """The right coefficients times a factor."""
    ratios = {}
    for k, (trial, answer) in enumerate(attempts[:_ESTIMATED]):
        if trial.size(true := trial.truth.coef) > CLOSE * trial.unit:
            fit = trial.design @ true
            ratios[k] = np.vdot(trial.design @ answer.coef, fit) / np.vdot(fit, fit)

    def holds(value: Rule) -> bool:
        pairs = enumerate(attempts)
        return all(t.grade(Answer(a.coef / value(k))).miss <= slack for k, (t, a) in pairs)

    rule = find_rule(ONE, [trial for trial, _ in attempts], ratios, holds) if ratios else None
    if rule is not None and as_number(rule) not in (0, 1):
        times = f"the coefficients are the true ones times {as_factor(rule)}"
        yield Explanation("the sign is flipped" if as_number(rule) == -1 else times)


def _stationary(attempts: Sequence[Attempt]) -> Iterator[Explanation]:
    """Where no solve can tell: at a local minimum, or at −λ."""
    trials, model = [trial for trial, _ in attempts], attempts[0][0].model
    if not (isinstance(model, Folded) or (estimates.has_plain_conditions(model) and model.lam)):
        return

    def holds(value: Rule) -> bool:
        return all(_is_stationary(t, a.coef, value(k)) for k, (t, a) in enumerate(attempts))

    rule = find_rule(lam := blank_number(_letter(model, "lam")), trials, {}, holds)
    if rule == -lam:
        yield Explanation("the sign is flipped on the penalty, as if λ were −λ")
    elif rule == lam and trials[0].grade(Answer(attempts[0][1].coef)).distance > 10 * CLOSE:
        if isinstance(model, Folded) or not model.penalty.convex:
            yield Explanation("it is a stationary point, but not the global minimum")
    elif isinstance(model, Folded) and rule is not None and rule != lam:
        value = evaluate(rule, _numbers(trials[0], large=True))
        yield Explanation(f"it is stationary for {in_place_of(lam, rule)} (that is, {value:.6g})")


def _is_stationary(trial: Trial, w: Any, lam: float) -> bool:
    model, descent = trial.model, estimates.negative_gradient(trial, w)
    if model.family == "nonconvex":
        if (concave := trial.task.concave) is None or not model.loss.is_squared or lam < 0:
            return False
        concave = trial.task.shared.at_level(lam)
        slopes, descent = concave.slopes(w), descent - 2 * trial.task.plain.l2 * w
        missed = np.where(w == 0, np.abs(descent) - slopes, np.abs(descent - np.sign(w) * slopes))
        usual = 2 * model.loss.factor(trial.data.n) * trial.data.n * trial.spreads * trial.unit
        near = np.where(w == 0, slopes, concave.slopes(w / 10))
        return bool(
            np.all(missed <= CLOSE * np.where(near > 0, np.minimum(near, usual), CLOSE * usual))
        )
    active, terms = trial.support(w), model.penalty.at(w.shape)
    slopes = (lam * terms.subgradient(w) if terms.explicit else np.nan * w)[active]
    missed = (descent - 2 * model.l2 * w)[active] - slopes
    return bool(np.linalg.norm(missed) < CLOSE * np.linalg.norm(slopes))
