"""Whether the intercept can move on its own, as the median of an even number of values can.

Any other minimizer has another w, which each method looks for, or the same w and another b.
"""

from collections.abc import Callable

import numpy as np

from convexreg.core.arrays import EPS, Array, Intercept
from convexreg.core.tolerances import SAME_POINT
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.losses.on_data import LossOnData

FREE_INTERCEPT = (
    "The minimizer is not unique: with these coefficients, other intercepts reach the same "
    "objective."
)
_ROUNDING = 16 * EPS
# Of a typical residual: the shortest moves that a loss's slopes, and that its values, can judge.
_BY_SLOPES, _BY_VALUES = 1e-9, 1e-5
_POLISHED = 1e-10  # of the spread of η: the error of a polished fit
_LONGER = 10.0 ** np.arange(8)  # moves, for a b that ended just short of a level stretch


@np.errstate(all="ignore")
def intercept_is_unique(
    objective: Objective, w: Array, b: Intercept, polished: bool
) -> bool | None:
    """None where the room that b has could come from the error in w."""
    model, data, loss = objective.model, objective.data, objective.on_data
    if not model.intercept or model.loss.is_squared or model.loss.of_classes:
        return True
    eta, counted = objective.predictor(w, b), data.u > 0
    by_slopes, typical = loss.rowwise is not None, 0.0
    if model.loss.of_residuals:
        typical = (np.median if by_slopes else np.max)(np.abs(data.y - eta)[counted])
    typical = typical or objective.null.spread
    shortest = (_BY_SLOPES if by_slopes else _BY_VALUES) * (typical or 1.0)
    shortest += _POLISHED * np.std(eta[counted])
    shortest += _ROUNDING * np.max(objective.column_sizes @ np.abs(w) + abs(b))
    trend = _trend_of_slopes if by_slopes else _trend_of_values

    def can_move(length: float) -> bool:
        moves = length * np.r_[np.eye(data.k), -np.eye(data.k)]
        return any(_is_level(trend, loss, eta, move) for move in moves)

    if not can_move(shortest):  # a loss that ties responses together may let several move at once
        return True if by_slopes or data.k == 1 else None
    return False if polished or not w.any() or can_move(SAME_POINT * typical) else None


def _is_level(
    trend: Callable[[LossOnData, Array, Array], float], loss: LossOnData, eta: Array, move: Array
) -> bool:
    """Whether the loss is level over a stretch at least as long as this move, and to its side."""
    for step in np.outer(_LONGER, move):
        if (further := trend(loss, eta, 2 * step)) > 0:
            break
        if further == trend(loss, eta, step) == 0:
            return True
    return False


def _trend_of_slopes(loss: LossOnData, eta: Array, step: Array) -> float:
    """1, 0 or −1, as the loss rises, stays level or falls beyond η + step."""
    slopes = np.sign(step) * loss.slopes(eta + step)
    return _sign(slopes.sum(), np.abs(slopes).sum())


def _trend_of_values(loss: LossOnData, eta: Array, step: Array) -> float:
    near, far = loss.value(eta + step), loss.value(eta + 2 * step)
    return _sign(far - near, abs(near) * (1 + _BY_VALUES * np.abs(eta).max() / abs(step).max()))


def _sign(total: float, size: float) -> float:
    if not np.isfinite(total):  # past the edge of the loss's domain
        return 1.0
    return float(np.sign(total) * (abs(total) > _ROUNDING * size))
