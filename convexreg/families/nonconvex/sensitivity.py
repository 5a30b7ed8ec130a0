"""How a local optimum moves under a separable, concave penalty. Jumps are not counted.

The fit solves the weighted lasso that touches its model there. So it has that problem's face and
linear system, to which the penalty adds its own curvature λp″.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from convexreg.atoms.concave import Separable
from convexreg.composite.nonconvex import NonConvex
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.form import Form
from convexreg.core.results.solution import Sensitivity, Solution
from convexreg.families.nonconvex.majorization import majorant_model
from convexreg.families.regularized.family import RegularizedFamily
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.sensitivity.fits import FaceSensitivity
from convexreg.families.regularized.sensitivity.jacobian import (
    LONG_STEP,
    ROUND_OFF,
    SAME_LIMIT,
    Derivative,
    Differentiation,
)


@dataclass(frozen=True, eq=False)
class ConcaveSensitivity(Sensitivity):
    """For min (loss + form.price·(least + concave(w)))/rows, within any budget."""

    family: Callable[[Any, Dataset], Any]
    plain: Regularized  # has the loss, the ridge term, the constraints and the intercept
    data: Dataset
    concave: Separable
    least: float
    form: Form
    rows: float

    def degrees_of_freedom(self, fit: Solution) -> float:
        system = _CurvedSystem(self, fit)
        return float(np.vdot(system.inverse, system.gram)) - system.at.intercepts

    def jacobian(self, fit: Solution, name: str) -> Array:
        held, coef = _WithSlopesHeld(self, fit, name).result().x, np.asarray(fit.coef)
        system, held = _CurvedSystem(self, fit), held.reshape(coef.size, -1)
        forces = system.moves.T @ (system.curvatures[:, None] * held)
        found = held - system.moves @ system.inverse @ forces
        return found.reshape(*coef.shape, *self.data.y.shape * (name == "y"))

    def majorant(self, w: Array) -> Regularized:
        form = self.form.at(self.form.limit - self.least) if self.form.budgeted else self.form
        return majorant_model(self.plain, NonConvex(w.shape, self.concave), w, form)

    def of_majorant(self, fit: Solution) -> Solution:
        """The same fit, as a solution of the weighted lasso."""
        model, w = self.majorant(np.asarray(fit.coef)), np.asarray(fit.coef)
        lam, s = self.form.price, model.penalty.value(w)
        whole = self.least + self.concave.values(w.ravel()).sum()
        objective = self.rows * np.float64(fit.objective) - lam * (whole - s)
        if self.form.budgeted:
            solved = RegularizedFamily(model, self.data).solve("auto")
            lam, s = solved.lam, solved.s  # type: ignore[assignment]
        convex = FaceSensitivity(RegularizedFamily, model, self.data)
        own = {"lam": lam, "s": s, "objective": objective, "gap": 0.0, "_sensitivity": convex}
        return replace(fit, model=model, **own)


class _CurvedSystem:
    """On the moves along the face that keep any budget."""

    def __init__(self, of: ConcaveSensitivity, fit: Solution) -> None:
        fit, w = of.of_majorant(fit), np.ravel(np.asarray(fit.coef))
        self.at = at = fit.sensitivity.at(fit)
        stiffness = at.directions.stiffness
        free = np.eye(len(stiffness)) if at.normal is None else linalg.null_space(at.normal[None])
        self.moves = at.directions.move(free)[: len(w)]
        self.curvatures = np.nan_to_num(at.point.lam, posinf=0) * of.concave.second_derivatives(w)
        root = at.expansion.root_times(at.image) @ free
        self.gram = root.T @ root
        bends = (free.T * stiffness**2) @ free + (self.moves.T * self.curvatures) @ self.moves
        self.inverse = linalg.pinvh(self.gram + bends)


class _WithSlopesHeld(Differentiation):
    """Of the weighted lasso, which goes on touching at the same coefficients."""

    def result(self) -> Derivative:
        w = np.asarray(self.fit.coef)
        if self.name == "y":
            fit = self.sensitivity.of_majorant(self.fit)
            return Derivative(Differentiation(fit.sensitivity, fit, "y").result().x[: w.size], 0)
        if self.of_another_form:
            raise ValueError(
                "Under a penalty that is not convex, the other form may have another fit. Ask for "
                f"jacobian({self.level!r}), or solve the model with {self.name}= first."
            )
        h = LONG_STEP * abs(self.known[self.name][1])
        below, here, above = map(functools.partial(self._solved, w), (-h, 0.0, h))
        bent = np.abs(above + below - 2 * here)
        if not h or np.any(bent > SAME_LIMIT * np.abs(above - below) + ROUND_OFF * np.abs(here)):
            raise ConvergenceError(
                f"The fit is at a knot, or {self.name} is 0, so jacobian({self.name!r}) could "
                "differ on the two sides. Try a nearby value."
            )
        return Derivative((above - below) / (2 * h), 0)

    def _solved(self, w: Array, h: float) -> Array:
        task = self.program_of(self.model_with(self.name, self.known[self.name][1] + h))
        model = task.sensitivity().majorant(w)
        return np.asarray(RegularizedFamily(model, task.data).solve("auto").coef)
