"""A loss near some predictions η: each row's slope and curvature, and the least squares they make.

loss(η + Δ) ≈ loss(η) + Σ gᵢΔᵢ + ½Σ hᵢΔᵢ²
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from convexreg.core.arrays import EPS, Array, Matrix
from convexreg.core.data import Dataset
from convexreg.families.regularized.presolve.reduction import Reduced, Tilt, reduce
from convexreg.losses import Squared
from convexreg.losses.on_data import LossOnData

# Near η a row's loss must keep this share of its curvature, for the bound to count on it.
KEPT_CURVATURE = 0.25
# A row whose g²/h is this many times the usual would drown the others in a sum of squares.
_OUTLYING = 1e3
_SHORT = 1e-5  # of the misfit; after so short a step, the next has about its square to gain
_SAME_SLOPE = 8 * EPS
_NEGLIGIBLE = 1e-3  # of the gap: what the stretch nearest η, which is not tested, may cost


@dataclass(frozen=True)
class Expansion:
    eta: Array
    slopes: Array
    second_derivatives: Array
    contrasts: Callable[[Matrix], Matrix] = lambda moves: (
        moves
    )  # what the "rows" are, as `Contrasts`

    @classmethod
    def of(cls, loss: LossOnData, eta: Array) -> Expansion:
        return cls(eta, (near := loss.contrasts(eta)).slopes, near.second_derivatives, near.of)

    @classmethod
    def smoothed(cls, loss: LossOnData, eta: Array, widths: Array) -> Expansion:
        """Of each row's loss averaged over η ± its width, which turns a kink into a parabola."""
        assert loss.rowwise is not None
        low, high = loss.slopes(eta - widths), loss.slopes(eta + widths)
        before, after = (loss.rowwise.value(at[:, None]) for at in (eta - widths, eta + widths))
        # The clip restores the slope of an outlier, whose values have no digits to spare.
        slopes = np.clip(loss.weights * (after - before) / (2 * widths), low, high)
        return cls(eta, slopes, (high - low) / (2 * widths))

    @property
    def misfit(self) -> float:
        """Σ g²/h, which is RSS under least squares: the size to measure a step's Σ hΔ² against."""
        usual = self._usual_rows()
        return float(np.sum(self.slopes[usual] ** 2 / self.second_derivatives[usual]))

    def is_short(self, move: Array) -> bool:
        move, eta = (self.second_derivatives @ self.contrasts(v) ** 2 for v in (move, self.eta))
        return bool(move <= _SHORT * self.misfit + EPS * eta)

    def least_squares(self, whole: Reduced) -> Reduced:
        """The expansion as a squared loss on the columns of `whole`. At η it is 0."""
        model = whole.model.replace(loss=Squared(), intercept=whole.model.intercept)
        X, eta, h = self.contrasts(whole.data.X), self.contrasts(self.eta), self.second_derivatives
        # A row with next to no curvature has no target to be near, so its slope is a linear term.
        linear = np.where(self._usual_rows(), 0.0, self.slopes)
        if model.intercept:  # The reduction takes out b, so the linear term must not see it.
            linear = linear - linear.sum() * h / h.sum()
        misses = np.divide(self.slopes - linear, h, out=np.zeros(len(h)), where=h > 0)
        squares = reduce(model, Dataset(X, eta - misses, h))
        offset = squares.offset - h @ misses**2 / 2 - linear @ eta
        return replace(squares, offset=offset, tilt=Tilt(X.T @ linear) if linear.any() else None)

    def trusted(self, loss: LossOnData, gap: float) -> Expansion:
        """With no curvature for a row whose loss loses it nearby, as Huber's does at ±δ.

        If the least-squares problem can gain at most `gap` on η, the true optimum has
        √h·|Δ| ≤ √(8·gap)/KEPT_CURVATURE in each row. Slopes only rise, so a slope at distance d
        vouches for the curvature up to 2d, and a few halvings cover the whole stretch.
        """
        curved = self.second_derivatives > 0
        radius = np.sqrt(8 * gap * (1 + _NEGLIGIBLE)) / KEPT_CURVATURE
        reach = np.divide(
            radius, np.sqrt(self.second_derivatives), out=np.zeros(len(curved)), where=curved
        )
        untested = len(curved) * radius**2 * KEPT_CURVATURE / 2
        while untested > _NEGLIGIBLE * gap:
            needed = KEPT_CURVATURE * self.second_derivatives * reach
            reach, untested = reach / 2, untested / 4
            for side in (-1, 1):
                curved &= side * (loss.slopes(self.eta + side * reach) - self.slopes) >= needed
        return replace(self, second_derivatives=np.where(curved, self.second_derivatives, 0.0))

    def _usual_rows(self) -> Array:
        squares = self.slopes**2
        usual = squares.sum() / self.second_derivatives.sum()
        return (self.second_derivatives > 0) & (
            squares <= _OUTLYING * usual * self.second_derivatives
        )


def bound_from(objective: float, gain: float, gap: float) -> float:
    """Below the optimum, where the least squares of `trusted(loss, gap)` gain at most `gain`.

    With a share k of its curvature, a convex problem can gain at most 1/k times as much.
    """
    return objective - gain / KEPT_CURVATURE - _NEGLIGIBLE * gap if gain <= gap else -np.inf


def differ(slopes: Array, others: Array) -> Array:
    """For each row, whether its loss bends between the two points that have these slopes."""
    return ~(np.abs(others - slopes) <= _SAME_SLOPE * np.abs(slopes))


def rounding_cost(whole: Reduced, slopes: Array, w: Array) -> float:
    """What the rounding of Xw, or of Xᵀg, is worth in the loss."""
    sizes = np.linalg.norm(slopes / np.sqrt(whole.data.u)) * whole.centred_norms
    return float(EPS * sizes @ np.abs(w))
