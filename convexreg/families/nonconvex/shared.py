"""What the fits of one model at every λ share, worked out when it is first asked for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from convexreg.atoms.concave import Curve, Separable
from convexreg.certificates.collinearity import require_resolved
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.families.nonconvex import certificate
from convexreg.families.nonconvex.search.problem import UnitProblem, check_dense_size
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.reference.quadratic import Quadratic

if TYPE_CHECKING:  # importing it would load Numba
    from convexreg.families.nonconvex.reference.descent import CoordinateDescent, ProximalNewton

FOLLOWED_POINTS = 100
SEARCHED_POINTS = 40
_ABOVE = 1 + 1e-6  # at λ_max itself the empty fit can tie with another
_NEAR = 1 + 1e-9  # two values of λ that differ by rounding


class ForEveryLam:
    """For a separable penalty. `at_level(λ)` is its term of the objective."""

    def __init__(self, objective: Objective, at_level: Callable[[float], Separable]) -> None:
        self.objective, self.at_level = objective, at_level
        self.model, self.data = objective.model, objective.data

    @functools.cached_property
    def penalized(self) -> Array:
        return self.at_level(1.0).weight > 0

    @functools.cached_property
    def problem(self) -> UnitProblem:
        require_resolved(self.data, self.model.intercept)
        return UnitProblem(self.model, self.data, self.at_level(1.0))

    @functools.cached_property
    def minorant(self) -> certificate.QuadraticMinorant | None:
        model, data = self.model, self.data
        if not certificate.may_prove(data):
            return None
        return certificate.QuadraticMinorant(
            data, model.intercept, model.loss.factor(data.n), model.l2
        )

    @functools.cached_property
    def loss(self) -> Quadratic:
        return ProblemData(self.model, self.data).f

    def dense_loss(self) -> Quadratic:
        """For enumeration."""
        data, model = self.data, self.model
        require_resolved(data, model.intercept)
        check_dense_size(data.rows + data.p * bool(np.any(model.l2)), data.p)
        dense = Dataset(data.X.toarray(), data.y, data.weights) if data.is_sparse else data
        return ProblemData(model, dense).f

    def descent(self) -> CoordinateDescent | ProximalNewton:
        """A new one, at the fit with only the columns that cost nothing."""
        from convexreg.families.nonconvex.reference.descent import CoordinateDescent, ProximalNewton

        model, data = self.model, self.data
        descent = (
            CoordinateDescent(self.loss)
            if model.loss.is_squared
            else ProximalNewton(data.X, self.objective.on_data, model.intercept, model.l2)
        )
        if not self.penalized.all():
            descent.to(Separable.of(Curve.of_power(0), data.p).times(1e200 * self.penalized))
        return descent

    @functools.cached_property
    def entry_levels(self) -> tuple[float, float]:
        return self.descent().entry_levels(self.at_level)

    def lam_grid(self, top: float | None = None, count: int = FOLLOWED_POINTS) -> Array:
        """Down by 10³, or by 10² on wide data, and further if the columns' units differ.

        It starts at `top`, or else where the first column enters.
        """
        first, slow = self.entry_levels
        depth = 1e-3 if np.count_nonzero(self.data.u) > self.data.p else 1e-2
        if not first:
            return np.geomspace(1, depth, count)
        top = top or first
        return _ABOVE * np.geomspace(top, top * depth * min(1.0, slow / first), count)

    def steps(self, last: float, lam: float) -> Array:
        """The default values between two others, where those lie more than one step apart."""
        every = self._usual_grid
        between = every[(lam * _NEAR < every) & (every * _NEAR < last)]
        return between if len(between) > 1 else between[:0]

    @functools.cached_property
    def _usual_grid(self) -> Array:
        return self.lam_grid()
