"""What a result keeps, so that it can say how it moves when it is asked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.results.path import Path
from convexreg.core.results.solution import Sensitivity, Solution
from convexreg.core.tolerances import EXACT_FIT, SAME_POINT
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.sensitivity import leverage
from convexreg.families.regularized.sensitivity.jacobian import Differentiation
from convexreg.families.regularized.sensitivity.linearization import (
    Linearization,
    Linearizer,
    Point,
)


def require_unchanged(now: Any, then: Any, size: float) -> None:
    """X is too large to copy for each solve, so a change to it is caught through the loss."""
    if abs(now - then) > SAME_POINT * abs(then) + EXACT_FIT * size > 0:
        raise ValueError(
            "The data or coef was changed in place after the fit, so df and jacobian can no longer "
            "be worked out. Read them before the change, or fit again."
        )


@dataclass(frozen=True, eq=False)
class FaceSensitivity(Sensitivity):
    """It does no work until it is asked."""

    family: Callable[[Any, Dataset], Any]  # makes the program of another model on these rows
    model: Regularized
    data: Dataset  # after any basis
    columns: Any = None  # for a path: `model` has only these of its coefficients,
    scales: Any = None  # and has them multiplied by these

    def __post_init__(self) -> None:
        vars(self)["data"] = replace(self.data, y=self.data.y.copy())

    def degrees_of_freedom(self, fit: Solution) -> float | None:
        return None if np.isnan(found := self.along(fit)[0]) else float(found)

    def along(self, fits: Solution | Path) -> Array:
        """The degrees of freedom of each."""
        return leverage.degrees_of_freedom(*self.linearized(fits))

    def held_out(self, fits: Solution | Path, factors: Array | None = None) -> leverage.HeldOut:
        return leverage.held_out(*self.linearized(fits), factors)

    def jacobian(self, fit: Solution, name: str) -> Array:
        found, coef = Differentiation(self, fit, name).result().x, np.asarray(fit.coef)
        return found[: coef.size].reshape(*coef.shape, *self.data.y.shape * (name == "y"))

    def at(self, fit: Solution) -> Linearization:
        of, points = self.linearized(fit)
        return of.at(points.at(0))

    def linearized(self, fits: Solution | Path) -> tuple[Linearizer, Point]:
        of = Linearizer(self.model, self.data)
        coef = np.reshape(np.asarray(fits.coef), (np.size(fits.gap), -1, of.responses))
        fields = fits.intercept, fits.lam, fits.s, fits.gap, fits.objective
        intercept, lam, s, gap, objective = (np.array(f, dtype=float, ndmin=1) for f in fields)
        budgeted = fits.over == "s" if isinstance(fits, Path) else self.model.form.budgeted
        coef = coef if self.columns is None else (coef * self.scales[:, None])[:, self.columns]
        points = of.points(coef, intercept, lam, s if budgeted else np.full(len(s), np.inf), gap)
        k = np.abs(coef).max(axis=(1, 2)).argmax()
        if not np.isnan(objective[k]):
            penalty_term = 0 if budgeted or not points.lam[k] else lam[k] * s[k]
            eta = (of.design @ points.x[k]).reshape(self.data.y.shape)
            now = of.loss.value(eta) + of.l2 @ coef[k].ravel() ** 2
            size = abs(of.loss.value(0 * eta))
            require_unchanged(now, objective[k] - penalty_term, size)
        return of, points
