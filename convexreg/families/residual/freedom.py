"""Degrees of freedom under the squared loss, from those of the penalized twin."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.form import Budget
from convexreg.core.results.solution import Solution
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.freedom import FaceFreedom, require_unchanged
from convexreg.families.residual.models import ResidualModel


class _TwinFreedom:
    def __init__(self, model: ResidualModel, data: Dataset) -> None:
        self.twin, self.data = model.twin.replace(basis=None), replace(data, y=data.y.copy())
        self._size = self._size_of_data()

    def _size_of_data(self) -> float:
        return float(np.abs(self.data.y @ self.data.X).sum())

    def _checked(self, fit: Solution) -> Array:
        require_unchanged(self._size_of_data(), self._size, 0.0)
        return np.asarray(fit.coef)


class ThirdFormFreedom(_TwinFreedom):
    """One more than the budget form has, where the loss is held at δ.

    Let H be ∂ŷ/∂y at a fixed λ. Holding P(w) fixed takes rᵀH²r/rᵀHr from its trace, and holding
    the loss fixed adds 1 − rᵀH²r/rᵀHr.
    """

    def __call__(self, fit: Solution) -> float | None:
        if fit.model.settings()["delta"] == 0:  # ŷ = y
            return float(np.count_nonzero(self.data.u) - self.twin.intercept)
        binds = bool((fit.multipliers or {}).get("fit", 0.0) > 0)
        model = self.twin.in_form(Budget(max(fit.s or 0.0, 0.0)))
        objective = Objective(model, self.data, model.penalty.value)
        loss = objective.loss_at(self._checked(fit), fit.intercept or 0.0)
        budgeted = FaceFreedom(model, self.data)(replace(fit, objective=loss))
        return None if budgeted is None else budgeted + binds


class DantzigFreedom(_TwinFreedom):
    """The rank of the active columns, as for the lasso: ŷ moves by a projection onto them."""

    def __call__(self, fit: Solution) -> float | None:
        return FaceFreedom(self.twin, self.data).rank(self._checked(fit))
