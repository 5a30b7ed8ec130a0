"""Comparison for the penalties that are not convex, and equivalence where the two forms part."""

from __future__ import annotations

import math
from dataclasses import replace

import cvxpy as cp

from convexreg.core.arrays import Array
from convexreg.core.form import ConstrainedForm, PenalizedForm
from convexreg.core.results.comparison import Equivalence, Interval
from convexreg.core.results.solution import Solution
from convexreg.families.nonconvex.family import NonconvexFamily
from convexreg.families.nonconvex.folded import FoldedFamily
from convexreg.families.nonconvex.route.frontier import Jump
from convexreg.families.nonconvex.searching import (
    ENUMERATION,
    GLOBAL,
    SearchingFamily,
    searching_for,
)
from convexreg.families.regularized import literal
from convexreg.solving.cross_check import CrossCheck

_JUMPS_WORK = 8e6  # in nominal microseconds


class _SearchingCrossCheck(CrossCheck):
    task: SearchingFamily
    fits_are_unique = False

    @property
    def floor(self) -> float:
        return self.task.objective.floor

    def _penalty_term(self, w: Array) -> float:
        """The penalty's share of the objective, worked out apart from the task's."""
        raise NotImplementedError

    def quantities(self, solution: Solution) -> dict[str, tuple[cp.Expression, float]]:
        task, w = self.task, cp.Variable(self.task.data.p, name="w")
        assert solution.coef is not None
        assert solution.objective is not None
        loss = literal.loss(task.objective.model, task.data, w)
        return {"the objective": (loss + self._penalty_term(solution.coef), solution.objective)}


class FoldedCrossCheck(_SearchingCrossCheck):
    task: FoldedFamily

    def _penalty_term(self, w: Array) -> float:
        return float(self.task.model.expression(cp.Constant(w)).value)

    def equivalence(self) -> Equivalence:
        raise ValueError(
            f"{self.task.model!r} has no constrained form: λ changes the shape of its penalty, not "
            "just its weight. For a penalty that is not convex and has both forms, use cr.bridge."
        )


class NonconvexCrossCheck(_SearchingCrossCheck):
    task: NonconvexFamily

    def shared(self) -> list[str]:
        borrows = self.task.q and not self.task.methods()[ENUMERATION].refusal
        return (
            [f"the lower bound of {GLOBAL}, since {ENUMERATION} has none of its own"]
            if borrows
            else []
        )

    def _penalty_term(self, w: Array) -> float:
        task = self.task
        return task.form.penalty_term(
            task.weight * sum(abs(entry) ** task.q for entry in w if entry)
        )

    def objections(self, solution: Solution, best: Solution) -> list[str]:
        form, penalty_value = self.task.model.form, self.task.model.penalty.value(solution.coef)
        if not form.allows(penalty_value):
            return [
                f"{solution.method} has P(w) = {penalty_value:.10g}, "
                f"over the budget of {form.limit:.10g}."
            ]
        return []

    def equivalence(self) -> Equivalence:
        task, fit = self.task, self.task.solve()
        assert fit.coef is not None
        point, scale = task.problem.locate(fit.coef), task.problem.scale
        with searching_for("equivalence"):
            frontier = task.frontier()
            lam = frontier.lam_giving(point) if fit.lam is None else fit.lam / scale
            ends = None if lam is None else frontier.lam_range(point, lam)
        jumps, complete = task.frontier(_JUMPS_WORK).jumps(
            point.penalty_value, unreached=lam is None
        )
        penalty_value, twin = task.model.penalty.value(fit.coef), None
        if lam is not None and task.model.form.budgeted:
            fit = replace(fit, lam=lam * scale)
            # At λ_max itself, 0 ties with the point that the solution jumps to.
            twin = task.at(PenalizedForm(lam * scale * (1 if penalty_value else 2))).solve()
        elif lam is not None:
            twin = task.at(ConstrainedForm(penalty_value)).solve()
        unique = fit.unique and (twin is None or twin.unique)
        notes = {
            "No λ gives this solution: the penalized fit jumps over its budget.": lam is None,
            "The minimizer is not unique, so the two forms may give different ones.": bool(twin)
            and unique is False,
            "The search for jumps reached its limit; those nearest this budget are shown.": (
                not complete
            ),
        }
        return Equivalence(
            holds=ends is not None,
            lam_range=ends and (ends[0] * scale, ends[1] * scale),
            s_range=(penalty_value, math.inf if ends and not ends[0] else penalty_value),
            solution=fit,
            twin=twin,
            distance=None if twin is None else self.distance(twin, replace(fit, unique=unique)),
            skipped_budgets=tuple(map(self._skipped, jumps)),
            jumps=tuple(jump.lam * scale for jump in jumps),
            notes=tuple(note for note, applies in notes.items() if applies),
        )

    def _skipped(self, jump: Jump) -> Interval:
        """At q = 0 the first and last whole budget that is skipped; else an open interval."""
        step = 0.0 if self.task.q else self.task.weight
        return jump.sparser.penalty_value + step, jump.denser.penalty_value - step
