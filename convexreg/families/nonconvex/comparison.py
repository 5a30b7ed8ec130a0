"""Comparison for the penalties that are not convex, and equivalence where the two forms part."""

from __future__ import annotations

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np

from convexreg.core.form import ConstrainedForm, PenalizedForm
from convexreg.core.results.comparison import Equivalence, Interval
from convexreg.core.results.solution import Solution
from convexreg.families.nonconvex.family import ENUMERATION, GLOBAL, MAJORIZATION, NonconvexFamily
from convexreg.families.nonconvex.search.frontier import Jump
from convexreg.families.nonconvex.task import searching_for
from convexreg.families.regularized import literal
from convexreg.solving.cross_check import CrossCheck

_JUMPS_WORK = 8e6  # in nominal microseconds


class NonconvexCrossCheck(CrossCheck):
    task: NonconvexFamily
    fits_are_unique = False

    @property
    def floor(self) -> float:
        return self.task.objective.floor / self.task.rows

    @property
    def spread(self) -> float:
        return (
            super().spread if self.task.plain.loss.of_residuals else self.task.objective.null.spread
        )

    def quantities(self, solution: Solution) -> dict[str, tuple[cp.Expression, float]]:
        task, w = self.task, cp.Variable(self.task.penalty.shape, name="w")
        assert solution.coef is not None
        assert solution.objective is not None
        if task.counts:
            value = task.concave.weight @ (solution.coef != 0)
        else:
            value = task.plain.penalty.as_written(cp.Constant(solution.coef))[0].value
        ours, read = task.penalty.value(solution.coef), task.penalty.majorized
        if read and abs(value - ours) <= read.rounding(solution.coef):  # the typed terms cancel
            value = ours
        whole = literal.loss(task.plain, task.data, w) + task.form.penalty_term(float(value))
        return {"the objective": (whole / task.rows, solution.objective)}

    def shared(self) -> list[str]:
        task, methods = self.task, self.task.methods()
        borrows = not (methods[ENUMERATION].refusal or task.counts or task.enumerates_pieces)
        shared = {
            f"the lower bound of {GLOBAL}, since {ENUMERATION} has none of its own": borrows,
            "the tangents of the penalty, as they were read from it": MAJORIZATION in methods,
        }
        return [what for what, applies in shared.items() if applies]

    def objections(self, solution: Solution, best: Solution) -> list[str]:
        form, penalty_value = self.task.form, self.task.penalty.value(np.asarray(solution.coef))
        if not form.allows(penalty_value):
            return [
                f"{solution.method} has P(w) = {penalty_value:.10g}, "
                f"over the budget of {form.limit:.10g}."
            ]
        return []

    def equivalence(self) -> Equivalence:
        if (task := self.task).stretches:
            raise ValueError(
                f"{task.model!r} has no constrained form: λ changes the shape of its penalty, not "
                "just its weight. For both forms at one shape, use cr.Penalized(model.penalty)."
            )
        with searching_for("equivalence"):
            scale, fit = task.problem.scale, task.solve(GLOBAL)
            point = task.problem.locate(np.asarray(fit.coef))
            frontier = task.frontier()
            lam = frontier.lam_giving(point) if fit.lam is None else fit.lam / scale
            ends = None if lam is None else frontier.lam_range(point, lam)
        jumps, complete = task.frontier(_JUMPS_WORK).jumps(
            point.penalty_value, unreached=lam is None
        )
        penalty_value, twin = task.penalty.least + point.penalty_value, None
        if lam is not None and task.model.form.budgeted:
            fit = replace(fit, lam=lam * scale)
            # At λ_max itself, 0 ties with the point that the solution jumps to.
            twin = task.at(PenalizedForm(lam * scale * (1 if point.v.any() else 2))).solve(GLOBAL)
        elif lam is not None:
            twin = task.at(ConstrainedForm(penalty_value)).solve(GLOBAL)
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
        step, least = self.task.counts * self.task.problem.weight, self.task.penalty.least
        return least + jump.sparser.penalty_value + step, least + jump.denser.penalty_value - step
