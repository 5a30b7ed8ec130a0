"""f(x, y) = ‖x‖₂²/y on y ≥ 0, where y is the last entry of a block and 0/0 is 0."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.ranks import SUM_ROUNDING
from convexreg.core.arrays import Array

NEWTON_STEPS = 60  # five or six are usual
LAST_STEP = 1e-9  # as a share of the root; the next would be its square, which is rounding


@dataclass(frozen=True)
class SquareOverLinear(Atom):
    searches = True

    @np.errstate(all="ignore")
    def value(self, v: Array) -> Array:
        squares, y = np.sum(v[:, :-1] ** 2, axis=1), v[:, -1]
        return np.where(y > 0, squares / y, np.where(v.any(axis=1), np.inf, 0.0))

    @np.errstate(all="ignore")
    def subgradient(self, v: Array) -> Array:
        x, y = v[:, :-1], v[:, -1:]
        ratio = np.where(y > 0, x / y, 0.0)
        outside = np.isinf(self.value(v))[:, None] & (y <= 0)
        return np.hstack([2 * ratio, np.where(outside, -np.inf, -_squares(ratio))])

    @np.errstate(all="ignore")
    def prox(self, v: Array, t: Array) -> Array:
        """Given y, the best x is x₀·y/(y + 2t). Then y − y₀ = t·‖x/y‖², a cubic."""
        t = np.broadcast_to(t, v.shape)
        x, y, t_x, t_y = v[:, :-1], v[:, -1:], t[:, :-1], t[:, -1:]
        low = np.maximum(y, 0)
        new = low + _rise(np.sqrt(t_y) * x, low + 2 * t_x, low - y)
        return np.hstack([x * new / (new + 2 * t_x), new])

    @np.errstate(all="ignore")
    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        """The ray through the prox is kept whole, and x shrinks across it."""
        t = np.broadcast_to(t, v.shape)
        y, t_x, t_y = self.prox(v, t)[:, -1:], t[:, :-1], t[:, -1:]
        ratio = v[:, :-1] / (y + 2 * t_x)
        pull = np.hstack([2 * np.sqrt(t_x * t_y) * ratio / (y + 2 * t_x), np.ones(y.shape)])
        total = 1 + 2 * t_y * np.sum(ratio**2 / (y + 2 * t_x), axis=1, keepdims=True)
        kept = np.hstack([y / (y + 2 * t_x), 0 * y])
        return Curvature.of_diagonal(kept).plus((y > 0) / total, pull)

    def conjugate(self, z: Array) -> Array:
        needed = _squares(z[:, :-1])[:, 0] / 4 * (1 - SUM_ROUNDING * z.shape[1])
        return np.where(needed + z[:, -1] <= 0, 0.0, np.inf)

    def allowed_steps(self, wanted: Array) -> Array:
        return wanted


def _rise(x: Array, start: Array, below: Array) -> Array:
    """The d ≥ 0 with d + below = ‖x/(d + start)‖², or 0 if the left side is already larger.

    With both sides to the power −½ their difference is concave and nearly straight, so Newton's
    method climbs to the root from a point under it, in a few steps.
    """
    above = np.minimum(_squares(x / start), np.cbrt(_squares(x)))
    d = np.maximum(_squares(x / (start + above)) - below, 0)
    for _ in range(NEWTON_STEPS):
        squares = (x / (d + start)) ** 2
        right, left = squares.sum(axis=1, keepdims=True), d + below
        ratio = np.sqrt(right / left)
        slope = (squares / (d + start)).sum(axis=1, keepdims=True) / right + ratio / (2 * left)
        step = np.fmax((ratio - 1) / slope, 0)
        d = d + step
        if not np.any(step > LAST_STEP * d):
            break
    return d


def _squares(x: Array) -> Array:
    return np.sum(x**2, axis=1, keepdims=True)
