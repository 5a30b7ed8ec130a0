"""A weight of 2 is the row twice, also for a user's code that knows nothing of weights.

Such code is given each row as often as its weight says. Where that is no whole number, the code
must show on other repeats that they make no difference to it.
"""

from typing import Any

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, dense

MAX_ENTRIES = 25_000_000  # of X with its rows repeated: 200 MB
WHY_NOT = (
    "Rows are repeated for it only if the weights are whole numbers, and X then has at most "
    f"{MAX_ENTRIES:,} entries."
)
_SAME = 1e-9  # of a column's largest entry


def by_weight(u: Array, p: int) -> Array | None:
    """Each row's position as often as its weight, or None if that cannot be done."""
    if np.any(u % 1) or (u.max() > 1 and u.sum() * p > MAX_ENTRIES):
        return None
    return np.repeat(np.arange(len(u)), u.astype(int))


def unevenly(u: Array) -> Array:
    """Each position of positive weight one to three times, the heavier ones more often."""
    counted = np.flatnonzero(u)
    weights = u[counted]
    return np.repeat(counted, 1 + (weights > weights.min()) + (weights >= np.median(weights)))


def same_features(first: Any, second: Any) -> bool:
    """Whether two arrays, tables or sparse matrices agree to within rounding."""
    try:
        a, b = (x if sparse.issparse(x) else np.asarray(x, dtype=float) for x in (first, second))
    except (TypeError, ValueError):  # an early step of a pipeline may pass text on
        return np.array_equal(np.asarray(first, dtype=str), np.asarray(second, dtype=str))
    if a.shape != b.shape:
        return False
    return not np.any(dense(abs(a - b).max(axis=0)) > _SAME * dense(abs(a).max(axis=0)))
