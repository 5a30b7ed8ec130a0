"""Shortcuts for the forms that minimize P(w) among the fits that are good enough.

The solvers of the penalized twin solve them as they stand. Where the loss is smooth, a search for
the λ whose loss is δ is quicker, since every shortcut for a price then applies.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convexreg.certificates.columns import spreads
from convexreg.conic import solvers
from convexreg.core import fill
from convexreg.core.arrays import EPS, Array, Intercept
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, InfeasibleError, NotApplicableError
from convexreg.core.form import ConstrainedForm, Form, PenalizedForm
from convexreg.core.results.solution import Sensitivity, Solution
from convexreg.core.tolerances import (
    EXACT_FIT,
    FEASIBILITY,
    LAST_DIGITS,
    SAME_OBJECTIVE,
    SAME_POINT,
)
from convexreg.cvx.reader import UnreadableError
from convexreg.families.regularized import lambda_max, literal
from convexreg.families.regularized.family import NOT_UNIQUE, RegularizedFamily
from convexreg.families.regularized.intercept import FREE_INTERCEPT, intercept_is_unique
from convexreg.families.regularized.matrices import tidied
from convexreg.families.regularized.presolve.dantzig import on_few_columns
from convexreg.families.regularized.presolve.problem import penalty_reach
from convexreg.families.regularized.presolve.reduction import compresses
from convexreg.families.regularized.sensitivity.fits import FaceSensitivity, require_unchanged
from convexreg.families.regularized.sensitivity.linearization import Linearizer, Point
from convexreg.formulations import Formulation
from convexreg.reference.budget import find_multiplier
from convexreg.solving.by_terms import CUTTING, NEWTON
from convexreg.solving.family import Family
from convexreg.solving.loop import retry
from convexreg.solving.method import Cost, Effort, Method

MAX_DANTZIG_COLUMNS = 2000  # for the reference method, which holds XᵀX as a full matrix
_ROUNDINGS = 64 * EPS  # what Xᵀr can be off by, as a share of the sizes that it is summed from
_SEARCH_FROM = 10_000  # entries of X; below this one solve of the form itself is quicker
_TRIALS = 4  # solves from nothing that a search is worth, as each starts from the last
_LOWEST = 1e-6  # of its first λ: below this a search has lost the digits that it needs
_NEAR_ENOUGH = 1e-11  # of λP(w): by how much a search's loss may miss δ


class LeastPenalty(Family):
    """The penalized twin vets the user's expressions, and has the solvers and the objective."""

    def __init__(self, model: Any, data: Dataset) -> None:
        super().__init__(model, data)
        self.twin = RegularizedFamily(self.model.twin.replace(basis=None), self.data)
        self.objective, self.form = self.twin.evaluation.net, self.model.form

    def formulate(self) -> Formulation:
        return literal.formulate(self.twin.model, self.data, self.model.form)

    def lam_max(self) -> float:
        return self.twin.lam_max()

    def methods(self) -> Mapping[str, Method]:
        twin, known = self.twin, self.twin.methods()
        work = twin.work._replace(budgeted=True)
        costs = twin.presolver.costs(work, self.form)
        costs[NEWTON] = twin.general.cost(work, self.form, twin.presolver.fill)
        return {
            name: known[name]._replace(cost=costs.get(name, known[name].cost))
            for name in (*solvers.SOLVERS, NEWTON, CUTTING)
        }

    def sensitivity(self) -> Sensitivity | None:
        if self.twin.sensitivity() is None:
            return None
        model = self.twin.model.in_form(ConstrainedForm(0.0))
        return _Sensitivity(type(self), model, self.data, form=self.form)

    def measure(self, point: Candidate, solved: Solution | None = None) -> Evidence:
        if not np.isfinite(np.append(point.coef, point.intercept)).all():
            return Evidence(point, np.inf, infeasibility="they are not finite")
        with np.errstate(all="ignore"):
            penalty_value, infeasibility = self.twin.evaluation.penalty_value(point, self.form)
            infeasibility = infeasibility or self._misfit(point.coef, point.intercept)
        return Evidence(
            point,
            penalty_value,
            floor=self.floor,
            bound_kind="numerical",
            infeasibility=infeasibility,
        )

    @property
    def floor(self) -> float:
        return EXACT_FIT**2 * self._reach

    @functools.cached_property
    def _reach(self) -> float:
        """What P would be if a column alone explained y."""
        columns = spreads(self.data.X, self.data.u)
        sizes = self.objective.null.spread / np.where(columns > 0, columns, np.inf)
        every = np.broadcast_to(sizes, self.data.shape[::-1]).T
        return penalty_reach(self.twin.evaluation.penalty, every)

    def _run(self, method: str, effort: Effort) -> Solution:
        best = retry(
            self._candidates(method, effort),
            lambda point: self.measure(point).bounded_by(point.bound),
            effort.tol,
            lambda found: int(not found.candidate.stationary),
        )
        if best is None or best.infeasibility:
            self._refuse_if_infeasible(method, effort)
        if best is None:
            raise ConvergenceError("it returned no solution")
        best = self._tidied(best, effort.tol) if self.data.k > 1 else best
        point, converged = best.candidate, best.gap <= effort.tol
        unique = point.unique if converged else None
        notes = [NOT_UNIQUE] if unique is False else []
        if converged and unique is not False and not (pinned := self._intercept_is_unique(point)):
            unique, notes = pinned, [FREE_INTERCEPT] * (pinned is False)
        duals, lam = dict(point.side_multipliers), self.form.lam(point.multiplier)
        if point.multiplier is not None:
            duals["fit"] = np.array(point.multiplier)
        if lam is None and point.multiplier == 0 and self.form.level and self.lam_max() < np.inf:
            lam = self.lam_max()  # every λ from there up gives this fit
        own = {"lam": lam, "s": best.objective, "unique": unique, "multipliers": duals or None}
        own["variables"] = (
            None if best.infeasibility else self.twin.evaluation.variables(point) or None
        )
        return self.report(method, best, effort.tol, notes=notes, **own)

    def _tidied(self, found: Evidence, tol: float) -> Evidence:
        """As the penalized twin would be, if the fit then is still good enough."""
        point, twin = found.candidate, self.twin.evaluation
        fit = Candidate(point.coef, point.intercept)
        if lam := self.form.lam(point.multiplier):
            form = PenalizedForm(lam)
            fit = tidied(twin(replace(fit, multiplier=lam), form, tol), twin, form, tol).candidate
        b = fit.intercept - self.model.loss.of_classes * np.mean(fit.intercept)
        trial = self.measure(replace(point, coef=fit.coef, intercept=b)).bounded_by(point.bound)
        return trial if trial.gap <= tol else found

    def _candidates(self, method: str, effort: Effort) -> Iterator[Candidate]:
        if free := self._at_no_penalty(method, effort):
            return iter([free])
        return itertools.chain(self._by_search(method, effort), self._directly(method, effort))

    def _directly(self, method: str, effort: Effort) -> Iterator[Candidate]:
        if method in solvers.SOLVERS:
            yield from self.twin.presolver.iterates(method, self.form)
        elif method in (NEWTON, CUTTING):
            yield from self.twin.general.candidates(self.form, effort.max_iter, history=False)

    def _at_no_penalty(self, method: str, effort: Effort) -> Candidate | None:
        """The best fit with P(w) = 0, if it is good enough. Then any such fit is optimal."""
        side = self.twin.evaluation.penalty_terms
        if not side.least_at_zero:
            return None
        found = Candidate(np.zeros(self.data.shape), self.objective.null.intercept)
        if not side.definite or self.twin.model.constraints is not None:
            if self._is_too_simple():
                return None
            try:
                fit = self.twin.at(ConstrainedForm(0.0)).solve(method, effort)
            except (ConvergenceError, InfeasibleError, NotApplicableError):
                return None
            found = Candidate(np.asarray(fit.coef), fit.point.intercept)
        if self._misfit(found.coef, found.intercept):
            return None
        return replace(
            found, multiplier=0.0, stationary=True, bound=0.0, unique=side.definite or None
        )

    def _is_too_simple(self) -> bool:
        """Whether the best fit with P(w) = 0 misses δ, where that is quick to see."""
        terms = self.twin.general.centred.read
        if isinstance(terms, UnreadableError) or self.form.name != "delta":
            return False
        x = lambda_max.unpenalized_fit(terms)
        return x is not None and bool(self._misfit(*terms.coefficients(x)))

    def _intercept_is_unique(self, fit: Candidate) -> bool | None:
        return intercept_is_unique(self.objective, fit.coef, fit.intercept, fit.stationary)

    def _by_search(self, method: str, effort: Effort) -> Iterator[Candidate]:
        return iter([])

    def _refuse_if_infeasible(self, method: str, effort: Effort) -> None:
        return

    def _misfit(self, w: Array, b: Intercept) -> str | None:
        """In what way the fit is not good enough, if it is not."""
        raise NotImplementedError


class ThirdForm(LeastPenalty):
    def __init__(self, model: Any, data: Dataset) -> None:
        super().__init__(model, data)
        null = np.zeros(self.data.shape), self.objective.null.intercept
        self._constant = self.twin.evaluation.objective.loss_at(*null) - self.objective.loss_at(
            *null
        )
        self.form = self.form.at(self.model.delta - self._constant)  # as the solvers see the loss

    def methods(self) -> Mapping[str, Method]:
        if not self._can_search:
            return super().methods()
        return dict(super().methods()) | {
            name: one._replace(cost=Cost(_TRIALS * one.cost.seconds, one.cost.why))
            for name, one in self.twin.methods().items()
            if one.cost
        }

    @functools.cached_property
    def _can_search(self) -> bool:
        """A kink makes the loss jump as λ moves. Tall squares are reduced in any form."""
        if fill.refusal(self.data.X):  # a search would come to that limit only after many solves
            return False
        reduced = self.model.loss.is_squared and compresses(self.data)
        smooth = self.model.delta != 0 and self.objective.on_data.is_smooth
        worth_it = (
            self.data.X.size >= _SEARCH_FROM or self.model.loss.of_risk_sets
        )  # it has no prox
        return smooth and not reduced and worth_it

    def _by_search(self, method: str, effort: Effort) -> Iterator[Candidate]:
        """By weak duality, the least P(w) is at least (the penalized optimum − δ)/λ."""
        if not self._can_search or effort.max_iter:
            return

        @functools.cache
        def fit_at(square: float) -> tuple[Solution, float]:
            fit = self.twin.at(PenalizedForm(np.sqrt(square))).solve(
                method, replace(effort, history=False)
            )
            return fit, self.form.level - self.objective.loss_at(
                np.asarray(fit.coef), fit.point.intercept
            )

        def spare(square: float) -> float:
            """Between its knots, a lasso's loss is linear in λ²."""
            fit, left = fit_at(square)
            return (
                0.0 if abs(left) <= _NEAR_ENOUGH * abs(np.sqrt(square) * (fit.s or 0.0)) else left
            )

        if not 0 < (first := self.twin.evaluation.lam_max() or 0.0) < np.inf:
            first = self.objective.null.worth / (self._reach or 1.0)
        try:
            square = find_multiplier(spare, 0.0, first**2 / 4, (_LOWEST * first) ** 2)
            (fit, left), lam = fit_at(square), np.sqrt(square)
        except (ConvergenceError, ValueError):  # as where a small λ has no solution
            return
        penalty_value, duals = fit.s or 0.0, fit.multipliers or {}
        absolute_gap = fit.gap * self.twin.evaluation.size(
            self.form.level - left, penalty_value, PenalizedForm(lam)
        )
        yield Candidate(
            np.asarray(fit.coef),
            fit.point.intercept,
            fit.iterations or 0,
            1 / lam,
            True,
            penalty_value - (absolute_gap + left) / lam,
            fit.unique,
            {name: dual / lam for name, dual in duals.items()},
        )

    def _misfit(self, w: Array, b: Intercept) -> str | None:
        loss, delta = self.objective.loss_at(w, b), self.model.delta
        if loss - self.form.level <= FEASIBILITY * self._size + LAST_DIGITS * abs(delta):
            return None
        return f"the loss {loss + self._constant:.10g} exceeds δ = {delta:.10g}"

    @property
    def _size(self) -> float:
        return max(self.objective.size(self.form.level), self.objective.floor)

    def _intercept_is_unique(self, fit: Candidate) -> bool | None:
        """P does not see b, so it can move as long as the loss stays within δ."""
        spare = self.form.level - self.objective.loss_at(fit.coef, fit.intercept)
        if self.model.intercept and spare > SAME_OBJECTIVE * self._size:
            return False if fit.stationary or spare > SAME_POINT * self._size else None
        return super()._intercept_is_unique(fit)

    def _refuse_if_infeasible(self, method: str, effort: Effort) -> None:
        try:
            least = self.twin.at(PenalizedForm(0.0)).solve(method, effort)
        except (ConvergenceError, NotApplicableError):
            return
        assert least.lower_bound is not None
        if least.lower_bound > self.model.delta:
            raise InfeasibleError(
                f"No coefficients bring the loss down to delta={self.model.delta:.10g}: the least "
                f"that the model allows is {least.objective:.10g}. Raise delta above that."
            )


class Dantzig(LeastPenalty):
    def methods(self) -> Mapping[str, Method]:
        known = {name: one._replace(cost=None) for name, one in super().methods().items()}
        if self.data.p > MAX_DANTZIG_COLUMNS:
            known[NEWTON] = Method("reference", f"it takes at most {MAX_DANTZIG_COLUMNS} columns")
        return known

    def _by_search(self, method: str, effort: Effort) -> Iterator[Candidate]:
        if method in solvers.SOLVERS:
            d = literal.dantzig_weights(self.twin.model, self.data.p)
            yield from on_few_columns(self.objective.predictor, d, self.form, method)

    def _misfit(self, w: Array, b: Intercept) -> str | None:
        data, lam = self.data, self.model.lam
        r, sizes = self.objective.residuals(w, b), self.objective.column_sizes
        mean = self.objective.predictor.mean(r)
        noise = _ROUNDINGS * (sizes @ np.abs(w) + abs(b) + np.abs(data.y).max())
        if abs(mean) > FEASIBILITY * np.average(np.abs(r), weights=data.u) + noise:
            return f"the residuals have the mean {mean:.3g}, not 0"
        correlations = np.abs(self.objective.predictor.correlations(r - mean))
        limits = lam * literal.dantzig_weights(self.twin.model, data.p)
        if np.all(correlations <= limits * (1 + FEASIBILITY) + data.n * sizes * noise):
            return None
        if limits[j := np.argmax(correlations - limits)] != lam:
            return f"|xⱼᵀr| = {correlations[j]:.10g} exceeds λdⱼ = {limits[j]:.10g} for column {j}"
        return f"‖Xᵀr‖∞ = {correlations.max():.10g} exceeds λ = {lam:.10g}"


@dataclass(frozen=True, eq=False, kw_only=True)
class _Sensitivity(FaceSensitivity):
    """The fit has the face of the budget s = P(w), where the loss is held in place of P.

    Let H be ∂ŷ/∂y at a fixed λ. Holding P(w) fixed takes rᵀH²r/rᵀHr from its trace, and holding
    the loss fixed adds 1 − rᵀH²r/rᵀHr. For Dantzig, df is the rank of the active columns.
    """

    form: Form

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["checksum"] = _checksum(self.data)

    def linearized(self, fits: Any) -> tuple[Linearizer, Point]:
        require_unchanged(_checksum(self.data), vars(self)["checksum"], 0.0)
        return super().linearized(replace(fits, objective=None, s=max(fits.s, 0.0)))

    def degrees_of_freedom(self, fit: Solution) -> float | None:
        of, points = self.linearized(fit)
        if self.form.kind == "dantzig":
            return of.at(points.at(0)._replace(lam=1.0, limit=np.inf)).rank()
        if not self.model.loss.of_residuals:
            return None
        if self.form.level == 0:  # ŷ = y
            return float(np.count_nonzero(self.data.u) - self.model.intercept)
        budgeted, binds = super().degrees_of_freedom(fit), (fit.multipliers or {}).get("fit", 0) > 0
        return None if budgeted is None else budgeted + bool(binds)

    def jacobian(self, fit: Solution, name: str) -> Array:
        if self.form.kind == "dantzig" or (self.form.level == 0 and self.model.loss.of_residuals):
            raise ValueError(
                f"jacobian needs a fit that some λ gives in the penalized form, and {fit.model!r} "
                "has none. Use ResidualConstrained with a delta above 0."
            )
        return super().jacobian(fit, name)


def _checksum(data: Dataset) -> float:
    return float(np.abs(np.cos(np.arange(data.rows)) @ data.X).sum())
