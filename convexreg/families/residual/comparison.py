"""Comparison for `ResidualConstrained` and `dantzig`, and the λ and s that go with a δ."""

from __future__ import annotations

from dataclasses import replace

import cvxpy as cp

from convexreg.core.form import Budget
from convexreg.core.results.equivalence import Equivalence
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_DEFINITION
from convexreg.cvx.silence import quietly
from convexreg.families.regularized import literal
from convexreg.families.regularized.comparison import RegularizedExaminer
from convexreg.families.regularized.judge import ExpressionValue
from convexreg.families.residual.family import ResidualFamily
from convexreg.solving.examiner import Examiner


class ResidualExaminer(Examiner):
    task: ResidualFamily
    fits_are_unique = False

    @property
    def floor(self) -> float:
        return self.task.floor

    def definitions(self, solution: Solution) -> dict[str, tuple[float, float]]:
        assert solution.coef is not None
        assert solution.objective is not None
        by_cvxpy = ExpressionValue(self.task.twin.model.penalty, self.task.data.p)
        return {"P(w)": (by_cvxpy(solution.coef), solution.objective)}

    def objections(self, solution: Solution, best: Solution) -> list[str]:
        """One side may stop short of a constraint that the other has written wrongly."""
        task, w = self.task, cp.Variable(self.task.data.p)
        assert solution.coef is not None
        loss = literal.loss(task.twin.model, task.data, w)
        with quietly():
            for variable in loss.variables():
                variable.value = solution.coef if variable is w else solution.intercept
            ours = task.objective.loss_at(solution.coef, solution.intercept or 0.0)
            if not abs(loss.value - ours) > SAME_DEFINITION * max(abs(ours), task.objective.floor):
                return []
        return [f"The loss is {loss.value:.10g} in CVXPY and {ours:.10g} in NumPy."]

    def entries(self) -> int:
        return self.task.data.X.size


class ThirdFormExaminer(ResidualExaminer):
    def equivalence(self) -> Equivalence:
        """The twin is the budget form, at the s that this solution spends."""
        fit = self.task.solve()
        budgeted = self.task.twin.at(Budget(max(fit.s or 0.0, 0.0)))
        found = RegularizedExaminer(budgeted).equivalence()
        model = self.task.model.replace(s=budgeted.model.s)  # with its basis, as declared
        twin = replace(found.solution, model=model, _inputs=self.task.inputs)
        distance = self.distance(twin, replace(fit, unique=fit.unique and twin.unique))
        return replace(found, solution=fit, twin=twin, distance=distance)
