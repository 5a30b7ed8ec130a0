"""How a user's loss changes with the number of rows, found by listing each row twice."""

import contextlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convexreg.core.arrays import Array
from convexreg.cvx.silence import quietly

# Labels, shares, counts and signs: a loss may be defined for only one kind.
_RESPONSES = ([0, 1, 1, 0], [0.2, 0.7, 0.4, 0.9], [2, 5, 3, 4], [-1, 1, 1, -1])
_PREDICTIONS = np.array([-1.3, -0.4, 0.6, 2.1])
_SCALES = (1e6, 1e3, 1.0)  # the largest that does not overflow is clear of any dead zone
_COPIES = (8, 16, 32)
_DIGITS = 6


class Scaling(NamedTuple):
    growth: float  # k, where the total grows as nᵏ
    in_each_term: bool = False  # every row's term holds exactly the factor nᵏ⁻¹

    def factor(self, n: float) -> float:
        return float(n) ** (self.growth - 1) if self.in_each_term else 1.0


SUM = Scaling(1.0)


def measured(terms: Callable[[Array, Array], Array]) -> Scaling:
    """`terms(eta, y)` gives a number for each row, or their total."""
    for y, scale in itertools.product(_RESPONSES, _SCALES):
        with quietly(), np.errstate(all="ignore"), contextlib.suppress(ValueError):
            rises = [_rise(terms, scale * _PREDICTIONS, np.array(y, float), m) for m in _COPIES]
            growths = np.diff(np.log2([abs(rise.sum()) for rise in rises])).round(_DIGITS) + 0.0
            if np.isfinite(growths).all():
                return Scaling(float(growths[-1]), rises[0].size > 1 and np.ptp(growths) == 0)
    return SUM


def _rise(terms: Callable[[Array, Array], Array], eta: Array, y: Array, copies: int) -> Array:
    """From η = 0, so that a constant in the loss does not count."""
    eta, y = np.tile(eta, copies), np.tile(y, copies)
    return terms(eta, y) - terms(0 * eta, y)
