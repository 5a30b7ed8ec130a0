"""Comparison and equivalence for convex penalized and constrained models."""

from __future__ import annotations

import contextlib
import functools
import math
from dataclasses import replace

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate
from convexreg.core.errors import ConvergenceError
from convexreg.core.form import ConstrainedForm, PenalizedForm
from convexreg.core.results.comparison import Equivalence, Interval
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import DEFAULT_TOL, SAME_DEFINITION
from convexreg.cvx.restatements import unlifted_size
from convexreg.families.regularized import literal
from convexreg.families.regularized.evaluation import ExpressionValue
from convexreg.families.regularized.family import RegularizedFamily
from convexreg.families.regularized.least_penalty import LeastPenalty
from convexreg.solving.cross_check import CrossCheck

SAME_MULTIPLIER = 1e-3  # closer than this, two multipliers are not worth a solve to tell apart
ROUNDING = 1e-10  # of a difference of two objectives, with six digits lost to cancellation
PLAINLY_SPENT = 1e-4  # a penalty term with this share of the objective shows that λ < λ_max
LAM_MAX_ERROR = 1e-9  # so that λ_max itself, worked out in another way, counts as reaching it
LIMIT_ERROR = 1e-5  # of a multiplier that is extrapolated from the budgets beside it


class RegularizedCrossCheck(CrossCheck):
    task: RegularizedFamily

    def __init__(self, task: RegularizedFamily) -> None:
        super().__init__(task)
        self.fits_are_unique = task.model.loss.is_squared
        self._reached: dict[float, float] = {}

    @property
    def spread(self) -> float:
        in_units_of_y = self.task.model.loss.of_residuals
        return super().spread if in_units_of_y else self.task.evaluation.objective.null.spread

    @property
    def floor(self) -> float:
        return self.task.evaluation.objective.floor

    def fitted(self, solution: Solution) -> Array:
        eta = super().fitted(solution)
        return eta - eta.mean(axis=1, keepdims=True) if self.task.model.loss.of_classes else eta

    def entries(self) -> int:
        return self.task.data.X.size * self.task.data.k + unlifted_size(self.literal.problem)

    @functools.cached_property
    def _by_cvxpy(self) -> ExpressionValue:
        return ExpressionValue(self.task.model.penalty, self.task.data.shape)

    def quantities(self, solution: Solution) -> dict[str, tuple[cp.Expression, float]]:
        found, penalty = super().quantities(solution), self.task.evaluation.penalty_terms
        if self._by_cvxpy.latent and not self.task.model.form.budgeted:
            found.clear()  # the penalty's own variables may have any names
        if penalty.explicit and self.task.model.form != PenalizedForm(0.0):
            # The price puts P in the objective's units, where a P that is only rounding is small.
            price, w = solution.lam or 0.0, np.asarray(solution.coef)
            found = {
                "λP(w)": (cp.Constant(price * self._by_cvxpy(w)), price * penalty.value(w))
            } | found
        return found

    def objections(self, solution: Solution, best: Solution) -> list[str]:
        s, ours, theirs = self.task.model.s, solution.lam, best.lam
        claims = solution.converged or solution.stationary
        if not s or ours is None or theirs is None or not claims:
            return []
        differ = best.converged and abs(ours - theirs) > SAME_MULTIPLIER * abs(theirs)
        if ours < 0 or (differ and any(self._misprices(one, best) for one in (solution, best))):
            return [
                f"The methods differ on λ, the budget's multiplier: {solution.method} gives "
                f"{ours:.6g}, and {best.method} gives {theirs:.6g}."
            ]
        return []

    def _misprices(self, solution: Solution, best: Solution) -> bool:
        """Whether the multiplier is further off than the solution's gap leaves room for.

        At a true multiplier λ, no w takes loss + λ(P(w) − s) below the optimum. That holds for
        every λ of a range, and nearly holds for any small λ where the budget barely binds.
        """
        assert solution.lam is not None
        assert best.lower_bound is not None
        s, gap = self.task.model.s or 0.0, solution.gap if solution.converged else DEFAULT_TOL
        # Only a closed-form gap is taken at the multiplier. Another pins it as it does w.
        room = (
            2 * gap
            if self.task.evaluation.has_closed_form(ConstrainedForm(s))
            else math.sqrt(max(gap, DEFAULT_TOL))
        )
        shortfall = best.lower_bound + solution.lam * s - self._penalized_optimum(solution.lam)
        return shortfall > (room + ROUNDING) * max(abs(best.objective or 0.0), self.floor)

    def _penalized_optimum(self, lam: float) -> float:
        """An objective that some w reaches at this price, which need not be the best."""
        if lam not in self._reached:
            self._reached[lam] = math.inf
            with contextlib.suppress(ConvergenceError):
                twin = self.task.at(PenalizedForm(max(lam, 0.0))).solve("auto", strict=False)
                if twin.objective is not None and twin.gap < math.inf:
                    self._reached[lam] = twin.objective
        return self._reached[lam]

    def equivalence(self) -> Equivalence:
        task, form = self.task, self.task.model.form
        if task.model.has_no_penalty:
            return super().equivalence()
        fit = task.solve()
        assert fit.coef is not None
        least = task.least_penalty()
        penalty_value = task.evaluation.penalty(fit.coef)
        if fit.lam != 0:  # a budget that binds is spent exactly
            penalty_value = form.s(penalty_value)
        at_least = penalty_value <= least
        if not form.budgeted:  # λ_max can take many solves, so ask only where it may matter
            scale = max(abs(fit.objective or 0), self.floor)
            above = form.price * (penalty_value - least) > PLAINLY_SPENT * scale
            at_least = not above and form.price >= task.lam_max() * (1 - LAM_MAX_ERROR)
        if at_least:
            penalty_value, top = least, task.lam_max()
            lam_range = (top, math.inf) if top < math.inf else None
        else:
            lam_range = self._multipliers(fit.lam or 0.0, penalty_value, least)
        loss = task.evaluation.objective.loss_at(fit.coef, fit.intercept)
        delta_range = (loss, math.inf if at_least else loss)
        return self.both_forms(fit, lam_range, penalty_value, delta_range=delta_range)

    def _multipliers(self, lam: float, penalty_value: float, least: float) -> Interval:
        """Every multiplier of this budget: the slopes of the best loss on either side."""
        if self.task.evaluation.has_closed_form(ConstrainedForm(penalty_value)):
            return lam, lam
        reach = (penalty_value - least) / 30
        low = lam and self.task.multiplier_beside(penalty_value, reach)
        high = self.task.multiplier_beside(penalty_value, -reach)
        noise = LIMIT_ERROR * (
            lam
            or self.task.at(ConstrainedForm(penalty_value - reach)).solve(strict=False).lam
            or 0.0
        )
        low = lam if low > lam - noise else 0.0 if low < noise else low
        return low, lam if high < lam + noise else high

    def interchangeable(self, fit: Solution, twin: Solution, lam: float) -> bool:
        """Whether both reach the same penalized objective, which holds even for many minimizers."""
        evaluation = self.task.evaluation
        ours, theirs = (
            evaluation(
                Candidate(one.coef, one.intercept), PenalizedForm(lam), 1.0, thorough=False
            ).objective
            for one in (fit, twin)
            if one.coef is not None and one.intercept is not None
        )
        return abs(ours - theirs) <= SAME_DEFINITION * max(abs(ours), self.floor)


class LeastPenaltyCrossCheck(CrossCheck):
    task: LeastPenalty
    fits_are_unique = False

    @property
    def floor(self) -> float:
        return self.task.floor

    def entries(self) -> int:
        return self.task.data.X.size

    def quantities(self, solution: Solution) -> dict[str, tuple[cp.Expression, float]]:
        """One side may stop short of a constraint that the other has written wrongly."""
        twin, w, penalty_value = (
            self.task.twin,
            np.asarray(solution.coef),
            solution.objective or 0.0,
        )
        by_cvxpy = ExpressionValue(twin.model.penalty, w.shape)(w)
        loss = literal.loss(twin.model, twin.data, cp.Variable(w.shape, name="w"))
        ours = twin.evaluation.objective.loss_at(w, solution.point.intercept)
        units = max(abs(penalty_value), self.floor) / (
            max(abs(ours), twin.evaluation.objective.floor) or 1.0
        )
        return {
            "P(w)": (cp.Constant(by_cvxpy), penalty_value),
            "the loss, in the units of P(w),": (units * loss, units * ours),
        }


class ThirdFormCrossCheck(LeastPenaltyCrossCheck):
    def equivalence(self) -> Equivalence:
        """The twin is the budget form, at the s that this solution spends."""
        fit = self.task.solve()
        budgeted = self.task.twin.at(ConstrainedForm(max(fit.s or 0.0, 0.0)))
        found = RegularizedCrossCheck(budgeted).equivalence()
        model = self.task.model.replace(s=budgeted.model.s)  # with its basis, as declared
        twin = replace(found.solution, model=model, _inputs=self.task.inputs)
        distance = self.distance(twin, replace(fit, unique=fit.unique and twin.unique))
        return replace(found, solution=fit, twin=twin, distance=distance)
