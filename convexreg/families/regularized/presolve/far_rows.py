"""Takes wild outliers out of a robust loss, without changing its minimizer.

A missing-value code such as 1e15 makes the objective so large that a solver cannot see the other
rows. But that far out a robust loss is a straight line, so the row's term can be replaced by a
linear one, which has no huge number in it. A convex loss never dips below that line, so a lower
bound still holds. The minimizer is the same as long as the row's residual stays out there.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset

_FAR = 1e4  # times the usual size of y
_STRAIGHT = 1e-13  # slopes that agree to this share are those of one line, but for rounding


@dataclass(frozen=True)
class FarRows:
    """On the rows of `data` the loss is `at_zero` − Σ slopeᵢ·(xᵢᵀw + b)."""

    data: Dataset
    slopes: Array
    at_zero: float

    def stay_far(self, w: Array, b: float) -> bool:
        """Whether each residual is on the stretch where the loss was seen to be straight."""
        return bool(np.all(np.abs(self.data.X @ w + b) <= np.abs(self.data.y) / 2))


def split_off(data: Dataset, terms: Callable[[Array], Array]) -> tuple[Dataset, FarRows] | None:
    """The other rows and the far ones. `terms` gives each residual's loss, and y is centred."""
    sizes = np.abs(data.y)
    far = sizes > _FAR * np.quantile(sizes[sizes > 0], 0.25) if sizes.any() else sizes > 0
    if not far.any():
        return None
    nearer, there, further = (terms(k * data.y) for k in (0.5, 1, 2))
    inner, outer = (there - nearer) / (data.y / 2), (further - there) / data.y
    far &= np.abs(outer - inner) <= _STRAIGHT * np.abs(outer)
    if not far.any():
        return None
    line = FarRows(data.take(np.flatnonzero(far)), (data.u * outer)[far], data.u[far] @ there[far])
    return data.take(np.flatnonzero(~far)), line
