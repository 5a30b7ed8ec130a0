"""`check_claim`: the search for data on which a claim about a fit is false."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from convexreg.checks.calls import Fault, arguments_of, call, on_problem
from convexreg.checks.events import hard_problems
from convexreg.checks.extremes import along_path, drawn_trials, main_parameter, with_fewer_rows
from convexreg.checks.problems import OwnProblems, Problems
from convexreg.checks.shrinking import Arrays, shrunk
from convexreg.checks.trial import UNSOLVABLE, Trial, check_fitted_once, loss_of
from convexreg.conic.compiled import quietly
from convexreg.core import arguments
from convexreg.core.arrays import rounded
from convexreg.core.errors import ConvergenceError
from convexreg.core.model import Model
from convexreg.core.results.check import Check
from convexreg.verbs import data_for, solve

_FITS = 800  # on drawn problems, beside those of `check_solver`
_SECONDS = 15.0  # of computing, after which no more are drawn
_TRIES = 300  # in shrinking
_NUDGE = 1e-5  # relative: a counterexample that this undoes rests on a tie, or on rounding


def check_claim(claim: Callable, model: Model, *, problems: Any = None) -> Check:
    """Search for data on which a claim about the model's fit is false.

    claim: `claim(X, y, fit)` returns True or False, and should allow for rounding. λ (or s, δ or C)
        varies from fit to fit, so read it from `fit.model`. The other parameters stay as given.
    problems: a list of (X, y) to use instead of ours, as for a claim that assumes XᵀX = I.

    The `counterexample` holds "X", "y" and "model", as small and as round as they can be made.

    >>> cr.check_claim(lambda X, y, fit: fit.coef.any(), cr.lasso()).ok
    False
    """
    arguments.function("claim", claim, "lambda X, y, fit: len(fit.active) <= len(y)")
    check_fitted_once(model, "check_claim")
    posed = Problems(model) if problems is None else OwnProblems(model, problems)
    search = _Search(claim, posed)
    try:
        with quietly():
            failure = search.first_failure()
            return search.passed() if failure is None else search.refuted(failure)
    except Fault as fault:
        raise ValueError(
            f"The claim could not be checked: {fault}, {on_problem(search.last)}. It is called as "
            "claim(X, y, fit), and returns True or False; True where it does not apply."
        ) from fault.__cause__


class _Search:
    def __init__(self, claim: Callable, problems: Problems) -> None:
        self.claim, self.problems = claim, problems
        self.varied = problems.varied = main_parameter(problems.model)
        self.shapes: list[tuple[int, int]] = []  # of the problems on which it held
        self.skipped = 0

    def holds(self, trial: Trial, fit: Any = None) -> bool | None:
        """None if a solve or an inverse of the claim's own fails on these data."""
        self.last = trial
        try:
            said = call(
                self.claim, trial.given.X, trial.given.given_y, fit or trial.best, name="claim"
            )
        except Fault as fault:
            if isinstance(fault.__cause__, ConvergenceError | np.linalg.LinAlgError):
                return None
            raise
        if np.asarray(said).dtype != bool or np.size(said) != 1:
            hint = " (use np.all)" if np.size(said) > 1 else ""
            raise Fault(f"claim returned {type(said).__name__}{hint}")
        return bool(np.all(said))

    def trials(self) -> Iterator[Trial]:
        """The small ones first."""
        problems, rng, start = self.problems, np.random.default_rng(0), time.process_time()
        yield from problems.tiny()
        for trial in itertools.islice(drawn_trials(problems), _FITS):
            yield trial
            if time.process_time() - start > _SECONDS:
                break
        yield from problems.ordinary
        for _, trial in hard_problems(problems):
            yield from along_path(trial, self.varied, rng)

    def first_failure(self) -> Trial | None:
        """One that a nudge undoes counts only if no other turns up."""
        frail = None
        for trial in self.trials():
            if holds := self.holds(trial):
                self.shapes.append((trial.given.rows, trial.given.p))
            elif holds is None or not self.fails_as_solved(trial):
                self.skipped += 1
            elif self.is_firm(trial):
                return trial
            else:
                frail = frail or trial
        return frail

    def fails_as_solved(self, trial: Trial) -> bool:
        """By the method that someone would use to see it for themselves."""
        with contextlib.suppress(ConvergenceError):
            return (
                self.holds(trial, solve(trial.declared, trial.given.X, trial.given.given_y))
                is False
            )
        return False

    def is_firm(self, trial: Trial) -> bool:
        """Whether it still fails with λ nudged each way, and our own data too."""
        X, name = trial.given.X, self.varied
        nudge = np.random.default_rng(0).standard_normal(X.shape) * np.abs(X).max()
        nudge *= self.problems.generated and not trial.model.pairwise
        for k in (_NUDGE, -_NUDGE):
            arrays = self._arrays(trial)
            arrays |= {"X": X + k * nudge} | ({name: arrays[name] * (1 + k)} if name else {})
            if not self._fails(arrays):
                return False
        return True

    def _arrays(self, trial: Trial) -> Arrays:
        name = self.varied
        own = {name: np.array(float(getattr(trial.declared, name)))} if name else {}
        return {"X": np.array(trial.given.X), "y": trial.given.given_y} | own

    def _fails(self, arrays: Arrays) -> Trial | None:
        """Data that the claim was not written for, such as one column, are no counterexample."""
        X, y, own = arrays["X"], arrays["y"], {x: float(arrays[x]) for x in arrays.keys() - {*"Xy"}}
        with contextlib.suppress(Fault, *UNSOLVABLE):
            model = self.problems.model.replace(**own)
            trial = Trial(model, data_for(model, X, y, None, None))
            if trial.best.converged and self.holds(trial) is False:
                return trial
        return None

    def smallest(self, trial: Trial, firm: bool) -> Trial:
        """It stays as sound as it was: unique, firm, and with no constant column or λ of 0."""
        name, unique, found = self.varied, trial.best.unique, [trial]

        def fails(arrays: Arrays) -> bool:
            X, y = arrays["X"], arrays["y"]
            if not (
                X.size and np.ptp(X, axis=0).all() and np.ptp(y) and (not name or arrays[name] > 0)
            ):
                return False
            if not (new := self._fails(arrays)) or (unique and not new.best.unique):
                return False
            if firm and not self.is_firm(new):
                return False
            found.append(new)
            return True

        if self.problems.generated and not trial.model.pairwise:
            axes = {"X": ("n", "p"), "y": ("n",), name: ()}
            shrunk(self._arrays(trial), axes, fails, _TRIES, lambda _: self._equivalents(found[-1]))
        return next(each for each in reversed(found) if each is trial or self.fails_as_solved(each))

    def _equivalents(self, trial: Trial) -> Iterator[Arrays]:
        """Problems that often have the same fit: with fewer rows or columns, or in other units."""
        arrays, name = self._arrays(trial), self.varied
        X, y, coef = arrays["X"], arrays["y"], trial.truth.coef
        if not (y.ndim == coef.ndim == 1 and loss_of(trial.model).of_residuals):
            return  # labels and times cannot be mixed or moved
        yield from (arrays | {"X": A, "y": b} for A, b in with_fewer_rows(X, y))
        for j in range(X.shape[1]) if coef.shape == X.shape[1:] else ():
            yield arrays | {"X": np.delete(X, j, axis=1), "y": y - X[:, j] * coef[j]}
        for size, power in itertools.product((2, 3, 5, 9, 20), (1, 2)) if name == "lam" else ():
            a, b = size / np.abs(X).max(), size / np.abs(y).max()
            lam = arrays[name] * (a * b, a * a)[power - 1]  # under a penalty of this degree
            yield {
                "X": (a * X).round() + 0.0,
                "y": (b * y).round() + 0.0,
                name: np.array(rounded(lam, 2)),
            }

    def refuted(self, trial: Trial) -> Check:
        small = self.smallest(trial, firm := self.is_firm(trial))
        lines = [
            f"false: it fails for {small.declared!r} {on_problem(small)}, which is the "
            f"counterexample. It held on {len(self.shapes)} other fits."
        ]
        if not firm:
            lines.append(
                f"A change of {_NUDGE:g} in the data or in λ makes it hold there, so the cause is "
                "an exact tie or exact condition, or rounding that the claim should allow for."
            )
        if small.best.unique is False:
            lines.append("The solution is not unique there.")
        return Check(ok=False, diagnosis="\n".join(lines), counterexample=arguments_of(small))

    def passed(self) -> Check:
        if len(self.shapes) <= self.skipped:
            raise ValueError(
                f"The claim could not be checked: on {self.skipped} of "
                f"{self.skipped + len(self.shapes)} fits a solve or an inverse in it failed, or "
                "its answer depended on the solver. Let it allow for rounding and singular data."
            )
        (least_n, least_p), (n, p) = np.min(self.shapes, axis=0), np.max(self.shapes, axis=0)
        diagnosis = (
            f"no counterexample in {len(self.shapes)} fits, with {least_n} to {n} rows and "
            f"{least_p} to {p} columns. That is evidence, not proof."
        )
        if self.skipped:
            diagnosis += f"\nOn {self.skipped} more it gave no answer, or one for each solver."
        return Check(ok=True, diagnosis=diagnosis)
