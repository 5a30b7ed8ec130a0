"""A loss with its responses and weights, as a function of the predictions η alone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse

from convexreg.atoms.roots import REACH, scalar_root
from convexreg.atoms.scalar import Scalar
from convexreg.composite import AffineMap, Composite, operations
from convexreg.core.arrays import Array, Intercept, by_rows
from convexreg.losses.base import Loss


class NullFit(NamedTuple):
    """The best fit with w = 0, and the sizes that it shows. They change with the units."""

    intercept: Intercept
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
        return self._weighted(self.rowwise.subgradient(eta.reshape(-1, 1)).reshape(eta.shape))

    def second_derivatives(self, eta: Array) -> Array:
        """Second derivatives."""
        assert self.rowwise is not None
        return self._weighted(self.rowwise.second_derivative(eta.reshape(-1, 1)).reshape(eta.shape))

    @np.errstate(all="ignore")
    def best_shift(self, eta: Array) -> Intercept:
        """The b at which the loss of η + b is least."""
        if eta.ndim > 1:
            return self._best_shifts(eta)
        if self.rowwise is None:
            return float(scipy.optimize.minimize_scalar(lambda b: self.value(eta + b)).x)
        return _root(lambda b: self.slopes(eta + b).sum())

    def _best_shifts(self, eta: Array) -> Array:
        """One for each response."""
        axes = np.eye(eta.shape[1])
        if self.rowwise is not None:
            return np.array(
                [_root(lambda b, e=e: np.sum(self.slopes(eta + b * e) * e)) for e in axes]
            )
        whole, on_rows = (
            self.loss.terms(self.y, self.u),
            sparse.vstack([sparse.csr_array(axes)] * len(eta)),
        )
        own = whole.size - eta.size
        to_terms, start = (
            sparse.block_diag([on_rows, sparse.eye_array(own)], "csr"),
            np.append(eta, np.zeros(own)),
        )
        terms = [
            t.on(AffineMap(t.map.matrix @ to_terms[: t.map.columns], t.map(start)))
            for t in whole.terms
        ]
        b = operations.minimize(Composite(terms, len(axes) + own)).x[: len(axes)]
        return b - self.loss.of_classes * b.mean()

    @np.errstate(all="ignore")
    def null_fit(self, intercept: bool) -> NullFit:
        zero = np.zeros(self.y.shape)
        b = self.best_shift(zero) if intercept else 0.0
        if self.loss.of_residuals:
            spread = np.sqrt(np.average((self.y - b) ** 2, 0, self.u).mean())
            return NullFit(b, float(spread), self.value(zero + b) - self.value(self.y))
        if self.loss.of_classes:  # η is a log of odds, which has no units
            return NullFit(b, 1.0, self.value(zero + b))
        at_null = self._by_row(zero + b)

        @functools.cache
        def gain(h: float) -> float:
            """What the loss would fall by if each row's η could move by h, to either side."""
            moved = np.fmin(*(self._by_row(zero + b + side * h) for side in (-1, 1)))
            return float(self._weighted(np.fmax(at_null - moved, 0)).sum())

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
        return self.rowwise.value(eta.reshape(-1, 1)).reshape(eta.shape)

    def _weighted(self, each: Array) -> Array:
        weights = by_rows(self.weights, each)
        return weights * np.where(weights, each, 0.0)


def _root(slope: Callable[..., float]) -> float:
    """Of a rising function."""
    if not (side := -np.sign(slope(0.0))):
        return 0.0
    return side * scalar_root(lambda b: -side * slope(side * b), 1.0)
