"""Runs the methods for SCAD and MCP."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import scipy

from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.form import PenalizedForm
from convexreg.core.immutable import defaults_of
from convexreg.core.results.solution import Solution
from convexreg.families.nonconvex import certificate
from convexreg.families.nonconvex.models import Folded
from convexreg.families.nonconvex.route.frontier import MAX_COLUMNS
from convexreg.families.nonconvex.route.problem import Point, UnitProblem
from convexreg.families.nonconvex.route.reweighted import first_guess
from convexreg.families.nonconvex.route.search import WorkLimit
from convexreg.families.nonconvex.searching import (
    ENUMERATION,
    GLOBAL,
    REWEIGHTED,
    WORK,
    SearchingFamily,
    searching_for,
)
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.named import least_squares
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.formulations import Formulation
from convexreg.penalties.nonconvex import Concave
from convexreg.reference.quadratic import Quadratic
from convexreg.solving.method import Effort, Method

if TYPE_CHECKING:  # importing it would load Numba
    from convexreg.families.nonconvex.reference.descent import CoordinateDescent

DESCENT = "coordinate_descent"
PATH_WORK = 2e6  # of all the searches along one path, in nominal microseconds
MAX_PATTERNS = 70_000_000  # for enumeration: about a second's worth

_CHOICES = ("cvxpy", "auto")  # the values of `method` that leave the choice to us
_NO_RISE = 1e-13  # a λ that grows by less has converged to rounding
_CUT_SHORT = (
    "The search reached its limit of work, so this is a local optimum and a better fit may exist. "
    "To search further, pass max_iter, the number of subproblems (nodes) that it may try."
)
_NOT_STATIONARY = "Coordinate descent ran out of iterations, so this is not yet a local optimum."
FOLLOWED_POINTS = 100
SEARCHED_POINTS = 40
_ABOVE = 1 + 1e-6  # at λ_max itself the empty fit can tie with another
_NEAR = 1 + 1e-9  # two values of λ that differ by rounding


class FoldedFamily(SearchingFamily):
    model: Folded
    form = PenalizedForm(1.0)  # λ is inside the penalty

    def __init__(self, model: Folded, data: Dataset) -> None:
        super().__init__(model, data)
        plain = least_squares(loss=model.loss, intercept=model.intercept)
        self.shape, self.objective = model.shape, Objective(plain, self.data, self.penalty_value)
        self._shared = _ForEveryLam(plain, self.data, model.replace(lam=1.0).shape)

    def at(self, lam: float) -> FoldedFamily:
        """The same at another λ. It shares what was worked out from the data."""
        other = copy.copy(self)
        for name in ("proven", "problem"):
            vars(other).pop(name, None)
        other.model = self.model.replace(lam=float(lam))
        other.shape = other.model.shape
        return other

    @functools.cached_property
    def problem(self) -> UnitProblem:
        return self._shared.problem.under(self.shape)

    def formulate(self) -> Formulation:
        raise ValueError(
            f"No convex problem exists for {self.model!r}: its penalty is concave in |wⱼ|. "
            "print(model) shows the formula, and solve() finds the optimum by branch and bound."
        )

    def methods(self) -> Mapping[str, Method]:
        p, choices = self.data.p, 6 if self._shared.unit.start else 4
        most = int(math.log(MAX_PATTERNS, choices))

        def past(limit: int) -> str | None:
            return f"it takes at most {limit} columns, and there are {p:,}" if p > limit else None

        return {
            GLOBAL: Method("cvxpy", past(MAX_COLUMNS)),
            REWEIGHTED: Method("cvxpy", local=True),
            ENUMERATION: Method("reference", past(most)),
            DESCENT: Method("reference", local=True),
        }

    def solve(
        self, method: str = "cvxpy", effort: Effort | None = None, strict: bool = True
    ) -> Solution:
        """Left to choose, it gives a labelled local optimum where it can prove no global one."""
        effort = effort or Effort()
        meant = GLOBAL if method in _CHOICES else ENUMERATION if method == "reference" else None
        if meant and self.methods()[meant].refusal:
            return super().solve(DESCENT, effort, strict)
        if meant != GLOBAL or effort.max_iter:
            return super().solve(method, effort, strict)
        try:
            return super().solve(method, effort, strict=True)
        except ConvergenceError as failure:
            if (best := failure.solution) is None or (strict and best.stationary):
                raise
            return best if best.stationary else replace(best, notes=(_CUT_SHORT,))

    def default_grid(self, name: str) -> Array:
        if name != "lam":
            return _width_grid(self.model, name)
        descent, searchable = self._shared.descent(), not self.methods()[GLOBAL].refusal
        top = descent.entries.max()
        if searchable:
            top = self._lam_max(WorkLimit(PATH_WORK))[0]
        return _lam_grid(descent, top, searchable)

    def follow(self, lams: Iterable[float], method: str, effort: Effort) -> Iterator[Solution]:
        """For falling λ. Each fit starts from the last, and is searched while the work lasts."""
        if method not in (*_CHOICES, DESCENT):
            yield from (self.at(lam).solve(method, effort) for lam in lams)
            return
        searchable = method != DESCENT and not self.methods()[GLOBAL].refusal
        descent, work_limit = self._shared.descent(), WorkLimit(PATH_WORK * searchable)
        last = math.inf
        for lam in lams:
            here = self.at(lam)
            fit, last = here._descend(effort, descent, last), lam
            if not fit.converged and work_limit.microseconds > 0:
                assert fit.coef is not None
                found = here._search(effort, work_limit, here.problem.locate(fit.coef))
                if found.gap <= effort.tol:
                    fit = here._solution(GLOBAL, found, effort.tol, lam=here.model.lam)
            yield fit

    def lam_max(self) -> float:
        with searching_for("lam_max"):
            lam, finished = self._lam_max(WorkLimit(WORK))
            if not finished:
                raise ConvergenceError("the search over all coefficients reached its limit of work")
        return lam

    def _lam_max(self, work_limit: WorkLimit) -> tuple[float, bool]:
        """Raises λ to where the optimum ties with w = 0, until w = 0 is itself the optimum."""
        lam = float(self._shared.descent().entries.max())
        while lam:
            found = self.at(lam)._search(Effort(), work_limit)
            w = found.candidate.coef
            point = self.problem.locate(w)
            gain = self.problem.scale * (self.problem.zero.loss - point.loss)
            if self.at(lam * (1 + _NO_RISE)).penalty_value(w) >= gain:
                return lam, found.gap <= Effort().tol
            lam = self._price_of(w, gain, lam)
        return 0.0, True

    def _price_of(self, w: Array, gain: float, low: float) -> float:
        """The λ above `low` at which the penalty of w is `gain`."""
        # By then the largest coefficient alone costs that much.
        high = 2 * max(np.abs(w).max(), gain / np.abs(w).max())
        return scipy.optimize.brentq(
            lambda lam: self.at(lam).penalty_value(w) - gain,
            low,
            high,
            xtol=EPS * low,
            rtol=4 * EPS,
        )

    def _run(self, method: str, effort: Effort) -> Solution:
        if method == DESCENT:
            return self._descend(effort, self._shared.descent(), math.inf)
        run = {GLOBAL: self._branch_and_bound, REWEIGHTED: self._reweight}
        evidence = run.get(method, self._enumerate)(effort)
        return self._solution(method, evidence, effort.tol, lam=self.model.lam)

    def _search(self, effort: Effort, work_limit: WorkLimit, *known: Point) -> Evidence:
        """There is nothing to search where the parabolas prove a first guess."""
        if (p := self.data.p) > MAX_COLUMNS:
            found = self._by_parabolas(self._shared.approach(self.model.lam))
            if found.gap <= effort.tol:
                return found
            raise NotApplicableError(
                f"those take at most {MAX_COLUMNS} columns, and there are {p:,}"
            )
        guess = first_guess(self.problem, 1 / self.problem.scale, *known)
        found = self._by_parabolas(self._candidate(guess, 0, 0.0))
        return found if found.gap <= effort.tol else super()._search(effort, work_limit, guess)

    def _reweight(self, effort: Effort) -> Evidence:
        return self._by_parabolas(super()._reweight(effort).candidate)

    def _descend(self, effort: Effort, descent: CoordinateDescent, last: float) -> Solution:
        found = self._shared.approach(self.model.lam, descent, last, effort.max_iter)
        evidence = self._by_parabolas(replace(found, stationary=False))
        solution = self._solution(DESCENT, evidence, effort.tol, lam=self.model.lam)
        if found.stationary or solution.converged:
            return solution
        return replace(solution, notes=(_NOT_STATIONARY,))

    def _enumerate(self, effort: Effort) -> Evidence:
        from convexreg.families.nonconvex.reference.pieces import best_pattern

        found = best_pattern(self._dense_loss(), self.model.lam, self.shape.start, self.shape.end)
        return self._judge(found, ENUMERATION)

    def _by_parabolas(self, found: Candidate) -> Evidence:
        """Or by the candidate's own bound, or by 0, if they show less."""
        w, residuals = found.coef, self.objective.residuals(found.coef, found.intercept)
        value = self.objective.loss(w, residuals) + self.penalty_value(w)
        excess = max(value - (found.bound or 0.0), 0.0)
        if parabolas := self._shared.parabolas:
            proven = parabolas.excess(self.shape, w, residuals)
            if proven < math.inf and self.model.lam:  # they are strictly convex
                found = replace(found, unique=True)
            excess = min(excess, proven)
        return Evidence(found, value, excess, floor=self.objective.floor)


class _ForEveryLam:
    """What every λ needs from the data, worked out when it is first asked for."""

    def __init__(self, plain: Regularized, data: Dataset, unit: Concave) -> None:
        """`plain` is the model without its penalty, and `unit` is that penalty at λ = 1."""
        self.plain, self.data, self.unit = plain, data, unit

    @functools.cached_property
    def problem(self) -> UnitProblem:
        return UnitProblem(self.plain, self.data, self.unit)

    @functools.cached_property
    def parabolas(self) -> certificate.QuadraticMinorant | None:
        if not certificate.may_prove(self.data):
            return None
        return certificate.QuadraticMinorant(self.data, self.plain.intercept)

    @functools.cached_property
    def loss(self) -> Quadratic:
        return ProblemData(self.plain, self.data).f

    def descent(self) -> CoordinateDescent:
        """A new one, at w = 0."""
        from convexreg.families.nonconvex.reference.descent import CoordinateDescent

        return CoordinateDescent(self.loss, self.unit.start, self.unit.end)

    def approach(
        self,
        lam: float,
        descent: CoordinateDescent | None = None,
        last: float = math.inf,
        limit: int | None = None,
    ) -> Candidate:
        """Descends to λ in small steps from `last`, which finds better optima than one leap."""
        descent = descent or self.descent()
        for between in _steps(descent, last, lam):
            descent.to(between, limit)
        return descent.to(lam, limit)


def _lam_grid(descent: CoordinateDescent, top: float, searched: bool = False) -> Array:
    """From `top` down by 10³, or by 10² on wide data, and further if the columns' units differ."""
    f, count = descent.f, SEARCHED_POINTS if searched else FOLLOWED_POINTS
    tall = f.shape[0] > f.shape[1]
    depth = 1e-3 if tall else 1e-2
    if not descent.entries.any():
        return np.geomspace(1, depth, count)
    # The λ at which each column would enter, if all had the same correlation with y.
    ease = np.sqrt(f.squares) / descent.hold
    slowest = (np.min if tall else np.median)(ease[ease > 0])
    spread = min(1.0, slowest / ease[descent.entries.argmax()])
    return _ABOVE * np.geomspace(top, top * depth * spread, count)


def _steps(descent: CoordinateDescent, last: float, lam: float) -> Array:
    """The default values between two others, where those lie more than one step apart."""
    every = _lam_grid(descent, descent.entries.max())
    between = every[(lam * _NEAR < every) & (every * _NEAR < last)]
    return between if len(between) > 1 else between[:0]


def _width_grid(model: Folded, name: str) -> Array:
    """From nearly the least that is allowed, past the usual value, to nearly the lasso."""
    if name != model.width_name:
        raise ValueError(f"There is no default grid for over={name!r}; pass its values as grid=.")
    usual = defaults_of(type(model))[name]
    return model.least_width + (usual - model.least_width) * 2.0 ** np.arange(-2, 5)
