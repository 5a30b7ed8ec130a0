"""What q < 1, SCAD and MCP share: the search, reweighted L1, and how their points are judged."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from convexreg.certificates.collinearity import require_resolved
from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.form import Form
from convexreg.core.results.solution import Sensitivity, Solution
from convexreg.core.tolerances import SAME_POINT
from convexreg.families.nonconvex.route.frontier import minimize
from convexreg.families.nonconvex.route.problem import Point, UnitProblem, check_dense_size
from convexreg.families.nonconvex.route.reweighted import Reweighting
from convexreg.families.nonconvex.route.search import Search, WorkLimit
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.family import NOT_UNIQUE, RegularizedFamily
from convexreg.families.regularized.models import Constrained, Penalized, Regularized
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.families.regularized.sensitivity.fits import require_unchanged
from convexreg.losses import Squared
from convexreg.penalties.elementwise import L1
from convexreg.penalties.nonconvex import Concave
from convexreg.reference.quadratic import Quadratic
from convexreg.solving.family import Family
from convexreg.solving.method import Effort

GLOBAL, REWEIGHTED, ENUMERATION = "branch_and_bound", "reweighted_l1", "enumeration"
WORK = 20e6  # of one search, in nominal microseconds
LOCAL_NOTE = (
    "This is a local optimum: no small change improves it, but a better fit may exist. The method "
    "has only a rough lower bound, so the gap can be large even if this fit is the best."
)


@dataclass(frozen=True, eq=False)
class ConcaveDegreesOfFreedom(Sensitivity):
    """Σ∂ŷᵢ/∂yᵢ while the non-zeros stay the same. Jumps are not counted."""

    plain: Regularized  # has the loss, the ridge term and the intercept
    data: Dataset
    shape: Concave
    form: Form

    def degrees_of_freedom(self, fit: Solution) -> float:
        """The trace of (G + H)⁻¹G, on the non-zeros; G is from the loss, H from the penalty."""
        f, w, shape = ProblemData(self.plain, self.data).f, np.asarray(fit.coef), self.shape
        penalty_value = float(shape.values(w).sum())
        require_unchanged(
            f.value(w) + self.form.penalty_term(penalty_value), fit.objective, f.value(0 * w)
        )
        if not len(active := np.flatnonzero((w != 0) & (f.squares > 0))):
            return 0.0
        sizes, v = 1 / np.sqrt(f.squares[active]), w[active]
        gram = 2 * f.c * f.gram(active) * np.outer(sizes, sizes)
        price, moves = self.form.price, np.eye(len(active))
        if shape.q and penalty_value >= self.form.limit * (1 - SAME_POINT):  # the budget binds
            normal = np.sign(v) * shape.slopes(v) * sizes
            price = -(f.gradient(w)[active] * sizes) @ normal / (normal @ normal)
            moves = linalg.null_space(normal[None, :])
        curvatures = (2 * f.l2 + price * shape.growths(v) / np.abs(v)) * sizes**2
        hessian = moves.T @ (gram + np.diag(curvatures)) @ moves
        return float(np.trace(linalg.pinvh(hessian) @ moves.T @ gram @ moves))


@contextlib.contextmanager
def searching_for(verb: str) -> Iterator[None]:
    """Rewords a failed search, whose own remedies are for `solve`."""
    try:
        yield
    except (NotApplicableError, ConvergenceError) as failure:
        raise type(failure)(
            f"The penalty is not convex, so {verb} needs global searches, but {failure.reason}. "
            "Use fewer columns."
        ) from None


class SearchingFamily(Family):
    """min loss + form.price·P(w) subject to P(w) ≤ form.limit, where P(w) is Σ shape(wⱼ)."""

    shape: Concave
    form: Form
    objective: Objective  # for the loss; its model has the loss, the ridge term and the intercept

    @functools.cached_property
    def problem(self) -> UnitProblem:
        require_resolved(self.data, self.model.intercept)
        return UnitProblem(self.objective.model, self.data, self.shape)

    @functools.cached_property
    def proven(self) -> Evidence:
        """The default search, which lends its bound to points that come without one."""
        return self._search(Effort(), WorkLimit(WORK))

    def penalty_value(self, w: Array) -> float:
        return float(self.shape.values(w).sum())

    def sensitivity(self) -> ConcaveDegreesOfFreedom:
        data = replace(self.data, y=self.data.y.copy())
        return ConcaveDegreesOfFreedom(self.objective.model, data, self.shape, self.form)

    def shortfall(self, best: Solution, tol: float, failures: str) -> str:
        local = [name for name, method in self.methods().items() if method.local]
        return (
            f"No solution could be shown to be within tol={tol:g} of the global optimum: "
            f"{failures} after {best.iterations:,} nodes (the subproblems of a search). Pass "
            f"strict=False for its best point, a larger max_iter to allow more nodes, or "
            f"method={local[-1]!r} for a local optimum."
        )

    def against(self, point: Candidate, solved: Solution) -> Evidence:
        """Against the global bound, though the solution may be only a local one."""
        with searching_for("certify"):
            found = self._judge(replace(point, bound=self.proven.lower_bound), "branch and bound")
        if self.form.allows(penalty_value := self.penalty_value(point.coef)):
            return found
        infeasibility = f"P(w) = {penalty_value:.10g} exceeds the budget s = {self.form.limit:.10g}"
        return replace(found, infeasibility=infeasibility)

    def _judge(self, candidate: Candidate, bound_kind: str) -> Evidence:
        w, b, floor = candidate.coef, candidate.intercept, self.objective.floor
        value = self.objective.loss_at(w, b) + self.form.penalty_term(self.penalty_value(w))
        found = Evidence(candidate, value, floor=floor, bound_kind=bound_kind)
        return found.bounded_by(candidate.bound)

    def _solution(self, method: str, evidence: Evidence, tol: float, **own: Any) -> Solution:
        converged = evidence.gap <= tol
        unique = evidence.candidate.unique if converged else None
        notes = [NOT_UNIQUE] if unique is False else []
        if not converged and self.methods()[method].local:
            notes.append(LOCAL_NOTE)
        notes += own.pop("notes", [])
        accepted = converged or self.methods()[method].local
        own["_sensitivity"] = self.sensitivity() if accepted else None
        return self.report(method, evidence, tol, unique=unique, notes=notes, **own)

    def _candidate(self, point: Point, count: int, bound: float) -> Candidate:
        w, b = self.problem.coefficients(point.v)
        return Candidate(w, b, count, bound=self.problem.scale * (bound + self.problem.offset))

    def _branch_and_bound(self, effort: Effort) -> Evidence:
        if effort.max_iter:
            return self._search(effort, WorkLimit(math.inf, effort.max_iter))
        return self.proven if effort.tol == Effort().tol else self._search(effort, WorkLimit(WORK))

    def _search(self, effort: Effort, work_limit: WorkLimit, *known: Point) -> Evidence:
        lam = self.form.price / self.problem.scale
        search: Search = minimize(self.problem, lam, self.form.limit, effort.tol, work_limit, known)
        found = self._candidate(search.best, search.nodes, search.bound)
        found = replace(found, stationary=search.finished, unique=search.unique())
        return self._judge(found, "branch and bound")

    def _reweight(self, effort: Effort) -> Evidence:
        problem, s = self.problem, self.form.limit
        lam = self.form.price / problem.scale
        reweighting = Reweighting(problem, _lasso, effort.max_iter or 200)
        point = reweighting.minimize(lam, s)
        # The optimum is 0, or it pays for at least one coefficient and fits no better than fully.
        cheapest = problem.shape.values(problem.least_sizes(lam)).min(initial=np.inf)
        bound = min(problem.zero.loss, lam and lam * cheapest) if s else problem.zero.loss
        return self._judge(self._candidate(point, reweighting.steps, bound), "closed-form")

    def _dense_loss(self) -> Quadratic:
        """For enumeration."""
        data, model = self.data, self.objective.model
        require_resolved(data, model.intercept)
        check_dense_size(data.rows + data.p * bool(model.l2), data.p)
        dense = Dataset(data.X.toarray(), data.y, data.weights) if data.is_sparse else data
        return ProblemData(model, dense).f


def _lasso(A: Array, t: Array, slopes: Array, s: float | None) -> Array:
    units, weights = np.where(slopes > 0, slopes, 1.0), None if slopes.all() else 1.0 * (slopes > 0)
    options: Any = {"loss": Squared(1), "intercept": False}
    model = Penalized(L1(weights), **options) if s is None else Constrained(L1(), s, **options)
    return RegularizedFamily(model, Dataset(A / units, t)).solve(strict=False).coef / units
