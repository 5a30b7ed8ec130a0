"""Runs the methods for `ResidualConstrained` and `dantzig`."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.certificates.collinearity import require_resolved
from convexreg.certificates.columns import spreads
from convexreg.composite import hessian
from convexreg.conic import solvers
from convexreg.core import fill
from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, InfeasibleError, NotApplicableError
from convexreg.core.form import Budget, Price
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import (
    EXACT_FIT,
    FEASIBILITY,
    LAST_DIGITS,
    SAME_OBJECTIVE,
    SAME_POINT,
)
from convexreg.cvx.reader import UnreadableError
from convexreg.cvx.silence import quietly
from convexreg.families.regularized import costs, literal
from convexreg.families.regularized.family import NOT_UNIQUE, RegularizedFamily
from convexreg.families.regularized.intercept import FREE_INTERCEPT, intercept_is_unique
from convexreg.families.regularized.route.driver import MAX_ENTRIES
from convexreg.families.regularized.route.reduction import Reduced, compresses, reduce
from convexreg.families.regularized.route.restatement import at_zero, lifted
from convexreg.families.residual import route, terms
from convexreg.families.residual.freedom import DantzigFreedom, ThirdFormFreedom
from convexreg.families.residual.models import ResidualConstrained, ResidualModel, dantzig
from convexreg.formulations import Formulation, residual
from convexreg.solving.family import Family
from convexreg.solving.loop import retry
from convexreg.solving.method import Effort, Method

REFERENCE = "augmented_lagrangian"
_ROUNDINGS = 64 * EPS  # what Xᵀr can be off by, as a share of the sizes that it is summed from


class ResidualFamily(Family):
    """The penalized twin vets the user's expressions, and gives the loss and P at any point."""

    model: ResidualModel

    def __init__(self, model: ResidualModel, data: Dataset) -> None:
        super().__init__(model, data)
        self.twin = RegularizedFamily(self.model.twin.replace(basis=None), self.data)
        self.objective = self.twin.judge.objective

    def formulate(self) -> Formulation:
        return self._written(Reduced(self.twin.model, self.data))

    def lam_max(self) -> float:
        return self.twin.lam_max()

    def methods(self) -> Mapping[str, Method]:
        cvxpy = {name: Method("cvxpy", solvers.not_installed(name)) for name in solvers.SOLVERS}
        return cvxpy | {REFERENCE: Method("reference", self._no_reference())}

    def measure(self, point: Candidate, solved: Solution) -> Evidence:
        return self.judge(point)

    def judge(self, candidate: Candidate) -> Evidence:
        w, b, kind = candidate.coef, candidate.intercept, "numerical"
        if not np.isfinite(np.r_[w, b]).all():
            return Evidence(candidate, np.inf, bound_kind=kind, breach="they are not finite")
        with np.errstate(all="ignore"):
            priced = self.twin.judge(Candidate(w, b), Price(1.0), tol=1.0, thorough=False)
            spent, breach = priced.spent, priced.breach or self._misfit(w, b)
        found = Evidence(candidate, spent, floor=self.floor, bound_kind=kind, breach=breach)
        return found.bounded_by(candidate.bound)

    @functools.cached_property
    def floor(self) -> float:
        """A small share of what P would be if each column alone explained y."""
        return EXACT_FIT**2 * self._reach[1] if np.isfinite(self._reach[1]) else 0.0

    @functools.cached_property
    def _reach(self) -> tuple[Array, float]:
        columns = spreads(self.data.X, self.data.u)
        sizes = self.objective.null.spread / np.where(columns > 0, columns, np.inf)
        alone = np.where(sizes == sizes[sizes > 0].min(initial=np.inf), sizes, 0.0)
        with np.errstate(all="ignore"):
            return sizes, abs(self.twin.judge.penalty(alone) - self.twin.judge.penalty(0 * alone))

    @functools.cached_property
    def _reduced(self) -> Reduced:
        with quietly():
            reduced = reduce(self.twin.model, self.data)
        if reduced.data.X.size > MAX_ENTRIES:
            raise NotApplicableError(
                f"the CVXPY route would hand its solver {reduced.data.X.size:,} entries of X, past "
                f"its limit of {MAX_ENTRIES:,}; use the penalized form"
            )
        if reason := fill.refusal(reduced.data.X, "use the penalized form"):
            raise NotApplicableError(reason)
        return reduced

    def _run(self, method: str, effort: Effort) -> Solution:
        require_resolved(self.data, self.model.intercept)
        tries = self._candidates(method, effort)
        best = retry(tries, self.judge, effort.tol, lambda found: int(not found.candidate.settled))
        if best is None or best.breach:
            self._refuse_if_infeasible(method, effort)
        if best is None:
            raise ConvergenceError("it returned no solution")
        unique = best.candidate.unique if best.gap <= effort.tol else None
        notes = [NOT_UNIQUE] if unique is False else []
        judged = best.gap <= effort.tol and unique is not False
        if judged and not (pinned := self._intercept_is_unique(best.candidate)):
            unique, notes = pinned, [FREE_INTERCEPT] * (pinned is False)
        duals = dict(best.candidate.side_multipliers)
        if best.candidate.multiplier is not None:
            duals["fit"] = np.array(best.candidate.multiplier)
        return self.report(
            method,
            best,
            effort.tol,
            lam=self._lam(best.candidate),
            s=best.objective,
            unique=unique,
            multipliers=duals or None,
            notes=notes,
        )

    def _candidates(self, method: str, effort: Effort) -> Iterable[Candidate]:
        if free := self._at_no_penalty(method, effort):
            return [free]
        if method == REFERENCE:
            return self.lowered.candidates(effort.max_iter)
        reduced = replace(self._reduced, data=self._reduced.without_dust())
        with quietly():
            written = self._restated(self._written(reduced))
        return route.candidates(written, reduced, self._reach, method)

    def _at_no_penalty(self, method: str, effort: Effort) -> Candidate | None:
        """The best fit with P(w) = 0, if it is good enough. Then any such fit is optimal."""
        side = self.twin.judge.numpy_side
        if not side.least_at_zero:
            return None
        found = Candidate(np.zeros(self.data.p), self.objective.null.intercept)
        if not side.definite or self.twin.model.constraints is not None:
            try:
                fit = self.twin.at(Budget(0.0)).solve(method, effort)
            except (ConvergenceError, InfeasibleError, NotApplicableError):
                return None
            found = Candidate(np.asarray(fit.coef), fit.intercept or 0.0)
        if self._misfit(found.coef, found.intercept):
            return None
        return replace(found, multiplier=0.0, settled=True, bound=0.0, unique=side.definite or None)

    def _no_reference(self) -> str | None:
        try:
            problem = self.lowered.problem
        except (UnreadableError, NotApplicableError) as refusal:
            return str(refusal)
        if any(term.atom.opaque for term in problem.terms):
            return "it needs the proximal operator of every function in the model"
        return hessian.refusal(problem.maps, problem.size) or fill.refusal(self.data.X)

    def _intercept_is_unique(self, fit: Candidate) -> bool | None:
        return intercept_is_unique(self.objective, fit.coef, fit.intercept, fit.settled)

    def _restated(self, written: Formulation) -> Formulation:
        return written

    def _refuse_if_infeasible(self, method: str, effort: Effort) -> None:
        return

    @property
    @abstractmethod
    def lowered(self) -> Any: ...

    @abstractmethod
    def _written(self, reduced: Reduced) -> Formulation: ...

    @abstractmethod
    def _misfit(self, w: Array, b: float) -> str | None:
        """In what way the fit is not good enough, if it is not."""

    @abstractmethod
    def _lam(self, candidate: Candidate) -> float | None: ...


class ThirdFormFamily(ResidualFamily):
    model: ResidualConstrained

    def freedom(self) -> ThirdFormFreedom | None:
        return ThirdFormFreedom(self.model, self.data) if self.model.loss.is_squared else None

    def methods(self) -> Mapping[str, Method]:
        """The solver gets all the columns, and all the rows unless the loss is squared."""
        known, work = dict(super().methods()), self.twin.work
        compressed = work.squared and compresses(self.data)
        estimates = {
            "clarabel": costs.interior_point(work, compressed, restricted=False),
            REFERENCE: costs.augmented_lagrangian(work._replace(searches=True)),  # onto the ball
        }
        return known | {name: known[name]._replace(cost=cost) for name, cost in estimates.items()}

    @functools.cached_property
    def lowered(self) -> terms.ThirdForm:
        return terms.ThirdForm(self.model, self.data)

    def _written(self, reduced: Reduced) -> Formulation:
        w = cp.Variable(self.data.p, name="w")
        loss = literal.loss(reduced.model, reduced.data, w)
        penalty, conditions = literal.penalty_and_conditions(reduced.model, w)
        delta = self.model.delta - reduced.offset
        return residual.residual_constrained(loss, penalty, conditions, delta)

    def _restated(self, written: Formulation) -> Formulation:
        return lifted(written if self.model.delta else at_zero(written, "fit"), "fit")

    def _misfit(self, w: Array, b: float) -> str | None:
        loss, delta = self.objective.loss_at(w, b), self.model.delta
        if loss - delta <= FEASIBILITY * self._size_of_delta + LAST_DIGITS * abs(delta):
            return None
        return f"the loss {loss:.10g} exceeds δ = {delta:.10g}"

    @property
    def _size_of_delta(self) -> float:
        return max(self.objective.size(self.model.delta), self.twin.judge.net.floor)

    def _intercept_is_unique(self, fit: Candidate) -> bool | None:
        """P does not see b, so it can move as long as the loss stays within δ."""
        delta = self.model.delta
        spare = delta - self.objective.loss_at(fit.coef, fit.intercept)
        if self.model.intercept and spare > SAME_OBJECTIVE * self._size_of_delta:
            return False if fit.settled or spare > SAME_POINT * self._size_of_delta else None
        return super()._intercept_is_unique(fit)

    def _lam(self, candidate: Candidate) -> float | None:
        """P + μ·loss has the minimizer of loss + P/μ. At μ = 0 every λ from λ_max up gives it."""
        if candidate.multiplier is None or not self.model.delta:
            return None
        if candidate.multiplier > 0:
            return 1 / candidate.multiplier
        top = self.twin.lam_max()
        return top if top < np.inf else None

    def _refuse_if_infeasible(self, method: str, effort: Effort) -> None:
        try:
            least = self.twin.at(Price(0.0)).solve(method, effort)
        except ConvergenceError:
            return
        assert least.lower_bound is not None
        if least.lower_bound > self.model.delta:
            raise InfeasibleError(
                f"No coefficients bring the loss down to delta={self.model.delta:.10g}: the least "
                f"that the model allows is {least.objective:.10g}. Raise delta above that."
            )


class DantzigFamily(ResidualFamily):
    model: dantzig

    def freedom(self) -> DantzigFreedom:
        return DantzigFreedom(self.model, self.data)

    @functools.cached_property
    def lowered(self) -> terms.Dantzig:
        if self.data.p > terms.MAX_DANTZIG_COLUMNS:
            raise NotApplicableError(f"it takes at most {terms.MAX_DANTZIG_COLUMNS} columns")
        return terms.Dantzig(self.model, self.data)

    def _written(self, reduced: Reduced) -> Formulation:
        data = reduced.data
        return residual.dantzig(data.X, data.y, data.u, reduced.model.intercept, self.model.lam)

    def _misfit(self, w: Array, b: float) -> str | None:
        data, lam = self.data, self.model.lam
        r, sizes = self.objective.residuals(w, b), self.objective.column_sizes
        mean = self.model.intercept * np.average(r, weights=data.u)
        noise = _ROUNDINGS * (sizes @ np.abs(w) + abs(b) + np.abs(data.y).max())
        if abs(mean) > FEASIBILITY * np.average(np.abs(r), weights=data.u) + noise:
            return f"the residuals have the mean {mean:.3g}, not 0"
        correlations = np.abs((data.u * (r - mean)) @ data.X)
        if np.all(correlations <= lam * (1 + FEASIBILITY) + data.n * sizes * noise):
            return None
        return f"‖Xᵀr‖∞ = {correlations.max():.10g} exceeds λ = {lam:.10g}"

    def _lam(self, candidate: Candidate) -> float:
        return self.model.lam
