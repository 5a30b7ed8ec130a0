"""A loss with its responses and weights, as a function of the predictions η alone."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import scipy

from convexreg.atoms.roots import REACH, scalar_root
from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array
from convexreg.losses.base import Loss


class NullFit(NamedTuple):
    """The best fit with w = 0, and the sizes that it shows. They change with the units."""

    intercept: float
    spread: float  # how far η has to move to fit a typical row
    worth: float  # about what such moves could take off the loss


class LossOnData:
    def __init__(self, loss: Loss, y: Array, u: Array) -> None:
        self.loss, self.y, self.u = loss, y, u
        self.weights = loss.factor(u.sum()) * u

    @functools.cached_property
    def rowwise(self) -> Scalar | None:
        return self.loss.rowwise(self.y)

    @property
    def is_smooth(self) -> bool:
        return self.rowwise is not None and self.rowwise.smooth

    def value(self, eta: Array) -> float:
        return self.loss.value(eta, self.y, self.u)

    def slopes(self, eta: Array) -> Array:
        """Of each row's weighted loss. This and `second_derivatives` need a `rowwise` loss."""
        assert self.rowwise is not None
        return self._weighted(self.rowwise.subgradient(eta[:, None]))

    def second_derivatives(self, eta: Array) -> Array:
        """Second derivatives."""
        assert self.rowwise is not None
        return self._weighted(self.rowwise.second_derivative(eta[:, None]))

    @np.errstate(all="ignore")
    def best_shift(self, eta: Array) -> float:
        """The b at which the loss of η + b is least."""
        if self.rowwise is None:
            return float(scipy.optimize.minimize_scalar(lambda b: self.value(eta + b)).x)
        if not (side := -np.sign(self.slopes(eta).sum())):
            return 0.0
        return side * scalar_root(lambda b: -side * self.slopes(eta + side * b).sum(), 1.0)

    @np.errstate(all="ignore")
    def null_fit(self, intercept: bool) -> NullFit:
        zero = np.zeros(len(self.y))
        b = self.best_shift(zero) if intercept else 0.0
        if self.loss.of_residuals:
            spread = np.sqrt(np.average((self.y - b) ** 2, weights=self.u))
            return NullFit(b, float(spread), self.value(zero + b) - self.value(self.y))
        at_null = self._by_row(zero + b)

        @functools.cache
        def gain(h: float) -> float:
            """What the loss would fall by if each row's η could move by h, to either side."""
            moved = np.fmin(*(self._by_row(zero + b + side * h) for side in (-1, 1)))
            return float(self._weighted(np.fmax(at_null - moved, 0)[:, None]).sum())

        def still_straight(h: float) -> float:
            """Twice the move gains twice as much, until rows arrive. Rounding ends the search."""
            return np.round(4 * gain(2 * h) / gain(h) - 6) if gain(h) else -1.0

        spread = scalar_root(still_straight, 1.0)
        spread = spread if 1 / REACH < spread < REACH and gain(spread) else 1.0
        return NullFit(b, spread, gain(spread))

    def _by_row(self, eta: Array) -> Array:
        """Up to a constant. A user's expression is far slower to evaluate than its atoms."""
        if self.rowwise is None:
            return self.loss.by_row(eta, self.y)
        return self.rowwise.value(eta[:, None])

    def _weighted(self, each: Array) -> Array:
        return self.weights * np.where(self.weights, each[:, 0], 0.0)
