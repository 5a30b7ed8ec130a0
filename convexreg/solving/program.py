"""A convex problem with its methods: how any of them is solved, and how any point is graded."""

from __future__ import annotations

import itertools
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.core.allowance import OverrunError, allowance
from convexreg.core.arrays import as_intercept
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.results.solution import Sensitivity, Solution
from convexreg.formulations import Formulation
from convexreg.solving.loop import retry
from convexreg.solving.method import (
    QUICK,
    Effort,
    Method,
    chain,
    least_seconds,
    patience,
    reason_for,
)

_Turn = tuple[str, Effort, float]  # a method, and the seconds after which it gives way


class Program(ABC):
    """It knows nothing of X and y. A `Family` adds those, and shortcuts for its models."""

    remedy = "Try method='auto' or a larger tol or max_iter"

    @abstractmethod
    def formulate(self) -> Formulation:
        """The literal problem."""

    def measure(self, point: Candidate, solved: Solution) -> Evidence:
        """The objective at a point from any source, and the constraint that it breaks, if any."""
        raise NotImplementedError

    def against(self, point: Candidate, solved: Solution) -> Evidence:
        """The same, with its gap to the bound of a solution."""
        return self.measure(point, solved).bounded_by(solved.lower_bound)

    @abstractmethod
    def methods(self) -> Mapping[str, Method]:
        """Every method of the family. Of two that cost the same, the earlier is tried first."""

    def meaning(self, asked: str | None) -> str:
        """No method means CVXPY where that should be quick or the quickest, and else "auto"."""
        if asked is not None:
            return asked
        if least_seconds(self.offered("cvxpy"), "cvxpy") < QUICK:
            return "cvxpy"
        methods = self.offered("auto")
        usable = least_seconds(methods, "cvxpy") < math.inf
        return "cvxpy" if usable and methods[chain("auto", methods)[0]].side == "cvxpy" else "auto"

    def chain(self, asked: str) -> list[str]:
        """The methods that `method=asked` tries, in order."""
        return chain(asked, self.offered(asked))

    def offered(self, asked: str) -> Mapping[str, Method]:
        """The methods that `method=asked` may choose from."""
        return self.methods()

    def explained(self, asked: str, fit: Solution) -> Solution:
        """With a note on the choice of method, where that was left to us."""
        try:
            names = self.chain(asked) if asked == "auto" else []
        except NotApplicableError:  # the family fell back on a local method, and has said so
            return fit
        if not names or names[0] != fit.method:  # a note on the failure says why
            return fit
        return replace(fit, notes=(*fit.notes, reason_for(names, self.offered(asked))))

    @abstractmethod
    def _run(self, method: str, effort: Effort) -> Solution:
        """The method's best, converged or not. Raises ConvergenceError if it has no point."""

    def solve(
        self, method: str | None = None, effort: Effort | None = None, strict: bool = True
    ) -> Solution:
        effort, started = effort or Effort(), time.perf_counter()
        method = self.meaning(method)
        methods, setbacks = self.offered(method), _Setbacks(self, effort)
        turns = setbacks.turns(chain(method, methods), methods)
        untried = itertools.takewhile(lambda _: not setbacks.obstacle, turns)
        best = retry(untried, lambda turn: setbacks.run(*turn), effort.tol)
        failures = "; ".join(setbacks.failures)
        if best is None and not failures:
            reason = setbacks.reasons[0]
            raise NotApplicableError(f"method={method!r} does not apply: {reason}.", reason)
        if best is None:
            advice = self.advice(None)
            reason = f"{setbacks.reasons[-1]}.{advice}".rstrip(".")
            raise ConvergenceError(f"{failures}.{advice}", reason=reason)
        remarks = [f"{failures}; so {best.method} was used."] if best.converged and failures else []
        remarks += [setbacks.obstacle] if setbacks.obstacle else []
        notes, seconds = (*best.notes, *remarks), time.perf_counter() - started
        accepted = best.converged or methods[best.method].local
        sensitivity = self.sensitivity() if accepted else None
        best = replace(best, notes=notes, seconds=seconds, _sensitivity=sensitivity)
        if strict and not accepted:
            message = setbacks.obstacle or self.shortfall(best, effort.tol, failures)
            raise ConvergenceError(message + self.advice(best), best)
        return best

    def shortfall(self, best: Solution, tol: float, failures: str) -> str:
        """The message for a solve whose best try is not within `tol`."""
        return (
            f"No solution could be shown to be within tol={tol:g} of optimal: {failures}. (The "
            "gap bounds how far the objective is above its minimum, as a fraction of the "
            f"objective.) {self.remedy}, or pass strict=False to get the best fit that was found."
        )

    def obstacle(self, solution: Solution, tol: float) -> str | None:
        """Why no other method could close this solution's gap, with the remedy, if that is so."""
        return None

    def advice(self, best: Solution | None) -> str:
        """The likely cause of a solve that failed, as sentences to add to its message."""
        return ""

    def sensitivity(self) -> Sensitivity | None:
        """What works out how its solutions move, if that is known."""
        return None

    def report(self, method: str, evidence: Evidence, tol: float, **own: Any) -> Solution:
        """The solution that the evidence supports. `own` holds any further fields."""
        candidate = evidence.candidate
        shared: dict[str, Any] = {
            "coef": candidate.coef,
            "intercept": as_intercept(candidate.intercept + np.zeros(np.shape(candidate.coef)[1:])),
            "objective": float(evidence.objective),
            "gap": float(evidence.gap),
            "method": method,
            "converged": bool(evidence.gap <= tol),
            "lower_bound": evidence.lower_bound,
            "bound_kind": evidence.bound_kind,
            "iterations": candidate.iterations,
            "_stationary": bool(candidate.stationary),
        }
        notes = [*own.pop("notes", ())]
        if evidence.lender:
            notes.append(
                f"The lower bound comes from {evidence.lender}, because {method} gives none itself."
            )
        if evidence.infeasibility:
            notes.append(f"The coefficients are infeasible: {evidence.infeasibility}.")
        return Solution(**shared | own, notes=tuple(notes))


class _Setbacks:
    """Runs methods one at a time, and keeps what went wrong with each."""

    def __init__(self, program: Program, effort: Effort) -> None:
        self.program, self.effort = program, effort
        self.overran: list[str] = []
        self.failures: list[str] = []  # of the methods that ran, by name
        self.reasons: list[str] = []  # why each method without a point has none
        self.obstacle: str | None = None

    def turns(self, names: list[str], methods: Mapping[str, Method]) -> Iterator[_Turn]:
        """Those that gave way get another turn, if all the rest fail."""
        for name, after in itertools.pairwise([*names, ""]):
            seconds = (
                math.inf if self.effort.max_iter else patience(methods[name], methods.get(after))
            )
            last_resort = bool(self.failures and not methods[name].cost)
            yield name, replace(self.effort, last_resort=last_resort), seconds
        yield from ((name, self.effort, math.inf) for name in self.overran)

    def run(self, method: str, effort: Effort, seconds: float) -> Solution | None:
        try:
            with allowance(seconds):
                solution = self.program._run(method, effort)
        except OverrunError:
            if seconds == math.inf:  # the allowance is that of a solve which this one is part of
                raise
            self.overran.append(method)
            self.failures.append(f"{method} stopped, as it took far more steps than expected")
            return None
        except NotApplicableError as refusal:
            self.reasons.append(str(refusal))
            return None
        except ConvergenceError as failure:
            self.failures.append(f"{method} failed: {failure}")
            self.reasons.append(str(failure))
            return None
        if not solution.converged:
            self.failures.append(f"{method} stopped at a gap of {solution.gap:.1e}")
            self.obstacle = self.program.obstacle(solution, effort.tol)
        return solution
