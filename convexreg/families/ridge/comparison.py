"""Comparison and equivalence for kernel ridge regression."""

from __future__ import annotations

import functools
import math
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.results.equivalence import Equivalence
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import DEFAULT_TOL, SAME_OBJECTIVE, SAME_POINT
from convexreg.families.margin.comparison import KernelExaminer
from convexreg.families.margin.recheck import Recomputed, mismatch
from convexreg.families.ridge.family import KernelRidgeFamily
from convexreg.formulations import Formulation


class KernelRidgeExaminer(KernelExaminer):
    task: KernelRidgeFamily

    @functools.cached_property
    def literal(self) -> Formulation:
        return self.task.literal(self.task.features)

    def values(self, solution: Solution) -> dict[str, Any]:
        origin = self.task.gap.centre - self.task.space.offset(self.task.coefficients(solution))
        return {"w": self.features_coef(solution), "b": float((solution.intercept or 0.0) - origin)}

    def quantities(self, solution: Solution) -> dict[str, tuple[cp.Expression, float]]:
        if not (solution.gap <= DEFAULT_TOL and self.task.space.factorable and solution.lam):
            return {}
        found = super().quantities(solution)
        if (budget := self.literal.constraints.get("budget")) is not None:
            found["λ times the unspent budget"] = -solution.lam * budget.expr, 0.0
        return found

    def reconcile(self, again: Recomputed, fitted: Array) -> list[str]:
        """Where both objectives are the one reported, the fit is optimal."""
        task, solution, beta, y, u = self.task, again.solution, again.beta, again.y, again.u
        assert solution.objective is not None
        lam, form, r = solution.lam or 0.0, task.model.form, y - fitted
        doubt = task.space.drift(task.coefficients(solution), beta)
        if found := again.mismatches(fitted, task.gap.spread, doubt):
            return found
        allowed = (SAME_OBJECTIVE + 2 * solution.gap) * max(solution.objective, self.floor)
        allowed += u @ (again.noise * (2 * np.abs(r) + again.noise))
        allowed += lam * (again.norm_noise + doubt * (2 * abs(again.norm) ** 0.5 + doubt))
        primal = u @ r**2 + form.charge(again.norm)
        found += mismatch("the objective", solution.objective, primal, allowed)
        if lam:
            dual = lam * (2 * beta @ y - lam * beta**2 @ (1 / u) - again.dual_norm - form.s(0.0))
            found += mismatch("the dual objective", solution.objective, dual, allowed)
        return found

    def equivalence(self) -> Equivalence:
        task = self.task
        fit = task.solve("auto")
        assert fit.s is not None
        flat = task.lam_max() == 0  # w is 0 at every λ
        if fit.lam is None and not flat:
            note = (
                "No finite λ gives this solution: the penalized fit only approaches it as λ grows."
            )
            return Equivalence(
                holds=False,
                lam_range=None,
                s_range=(0.0, 0.0),
                solution=fit,
                twin=None,
                distance=None,
                notes=(note,),
            )
        lam, spent = fit.lam or 0.0, task.gap.primal(task.coefficients(fit), None).norm
        spent = fit.s if lam else spent
        twin = task.at(task.model.form.twin(lam, spent)).solve("auto")
        distance, slack = self.distance(twin, fit), flat or not lam
        return Equivalence(
            holds=distance <= SAME_POINT,
            lam_range=(0.0, math.inf) if flat else (lam, lam),
            s_range=(spent, math.inf if slack else spent),
            solution=fit,
            twin=twin,
            distance=distance,
            notes=(
                "Any larger budget gives this solution too. The budget is then slack (not used "
                "up), and its multiplier λ is 0.",
            )
            if slack
            else (),
        )
