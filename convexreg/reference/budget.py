"""Meets a budget by searching for the multiplier that spends exactly that much.

The root is bracketed, and then found as in Brent (1973), "Algorithms for minimization without
derivatives".
"""

from collections.abc import Callable

import numpy as np
import scipy

from convexreg.core.arrays import EPS, TINY, Array

_OVERSPENT = 1e-12  # of s: less than this is the rounding of P(w)
_LEAST_MULTIPLIER = 1e-40  # of the natural multiplier: the search gives up here, and calls it 0
_LEAST_STRIDE = 1e-9  # so that the next search still widens from a guess that was exact


def find_multiplier(
    penalty_value: Callable[[float], float],
    s: float,
    guess: float,
    least: float,
    stride: float = 4.0,
) -> float:
    """The t at which the falling `penalty_value(t)` is s, or `least` if it is within s there."""
    known: dict[float, float] = {}

    def excess(t: float) -> float:
        if t not in known:
            known[t] = min(penalty_value(t), 1e300) - s
        return known[t]

    low = high = max(guess, least)
    while excess(high) > 0:
        if high > 1e150:
            return high
        low, high, stride = high, high * stride, min(stride**2, 1e4)
    while excess(low) < 0:
        if low <= least:
            return least
        low, high, stride = max(low / stride, least), low, min(stride**2, 4.0)
    if low == high:
        return low
    return float(
        scipy.optimize.brentq(excess, low, high, xtol=TINY, rtol=4 * EPS, maxiter=200, disp=False)
    )


def within(w: Array, value: Callable[[Array], float], s: float) -> Array:
    """w, shrunk towards 0 if it overspends. Convexity does the rest, given P(0) ≤ s."""
    penalty_value = value(w)
    if penalty_value <= s * (1 + _OVERSPENT) or not s:
        return w
    at_zero = value(np.zeros_like(w))
    return w * (s - at_zero) / (penalty_value - at_zero) if at_zero <= s else w


class Projection:
    """Onto {P ≤ s}: the prox at the step that lands on the boundary, which is the multiplier."""

    def __init__(
        self, prox: Callable[[Array, float], Array], value: Callable[[Array], float], s: float
    ) -> None:
        self.prox, self.value, self.s = prox, value, s
        self.multiplier = 0.0
        self._stride = 4.0

    def __call__(self, v: Array) -> Array:
        penalty_value = self.value(v)
        if penalty_value <= self.s:
            self.multiplier = 0.0
            return v
        natural = (
            float(np.vdot(v, v) / penalty_value) if 0 < penalty_value < np.inf and v.any() else 1.0
        )
        guess, least = self.multiplier or natural, _LEAST_MULTIPLIER * natural
        if not self.s:
            return self.prox(v, 1e30 * natural)
        self.multiplier = find_multiplier(
            lambda t: self.value(self.prox(v, t)), self.s, guess, least, self._stride
        )
        self._stride = 1 + min(3.0, 2 * abs(self.multiplier / guess - 1) + _LEAST_STRIDE)
        return self.prox(v, self.multiplier)
