"""Rows of the kernel matrix for SMO, worked out apart from the kernels that judge it."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix
from convexreg.core.jit import jit
from convexreg.families.margin.reference.smo_steps import add_rows

CACHE_BYTES = 384 * 2**20
_FETCHED_AT_ONCE = 250_000  # kernel entries
MAX_RBF_COLUMNS = 40  # past this, a matrix product beats taking differences
_FEW_DIFFERENCES = 2_000_000  # in the whole matrix; NumPy takes them sooner than Numba loads
_LEAST_EXPONENT = -400.0  # smaller values would slow every sum they enter
_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_LOG2_HIGH, _LOG2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10


class RowCache:
    """The rows of K that were used last. A zero row and column stand after the real ones."""

    def __init__(
        self, kernel_rows: Callable[[Array], Array], n: int, budget: int = CACHE_BYTES
    ) -> None:
        self.kernel_rows, self.n = kernel_rows, n
        self.diagonal = np.zeros(n + 1)  # of the rows that have been worked on
        self.capacity = int(np.clip(budget // (8 * (n + 1)), 2, n + 1))
        self.rows = np.zeros((self.capacity, n + 1))
        self.slot_of = np.full(n + 1, -1)
        self.owner, self.used = np.full(self.capacity, -1), np.zeros(self.capacity, dtype=int)

    def slots(self, wanted: Array) -> Array:
        """Where these rows are in `rows`, until the next call."""
        now, held = self.used.max() + 1, self.slot_of[wanted]
        self.used[held[held >= 0]] = now
        missing = wanted[held < 0]
        vacated = np.argsort(self.used, kind="stable")[: len(missing)]
        evicted = self.owner[vacated]
        self.slot_of[evicted[evicted >= 0]] = -1
        self.owner[vacated], self.slot_of[missing], self.used[vacated] = missing, vacated, now
        self.rows[vacated[missing == self.n]] = 0
        for part in _parts(missing[missing < self.n], max(_FETCHED_AT_ONCE // self.n, 1)):
            self.rows[self.slot_of[part], : self.n] = self.kernel_rows(part)
        return self.slot_of[wanted]

    def times(self, beta: Array) -> Array:
        total, support = np.zeros(self.n + 1), np.flatnonzero(beta)
        cached_first = support[np.argsort(self.slot_of[support] < 0, kind="stable")]
        for part in _parts(cached_first, self.capacity):
            add_rows(total, self.rows, self.slots(part), beta[part])
        return total


def _parts(items: Array, size: int) -> Iterator[Array]:
    return (items[start : start + size] for start in range(0, len(items), size))


def linear_rows(X: Matrix) -> Callable[[Array], Array]:
    if not sparse.issparse(X):
        return lambda rows: X[rows] @ X.T
    transposed = sparse.csr_array(X.T)
    return lambda rows: (X[rows] @ transposed).toarray()


def rbf_rows(X: Array, gamma: float) -> Callable[[Array], Array]:
    columns = np.array(X.T, order="C")
    if X.size * len(X) > _FEW_DIFFERENCES:
        return lambda rows: _compiled_rbf()(columns, rows, gamma)
    return lambda rows: np.exp(
        np.maximum(-gamma * sum((x - x[rows, None]) ** 2 for x in columns), _LEAST_EXPONENT)
    )


@functools.cache
def _compiled_rbf() -> Callable[[Array, Array, float], Array]:
    return jit(fastmath={"contract"})(_rbf)


def _rbf(columns: Array, rows: Array, gamma: float) -> Array:
    """The C library's exp takes one number at a time, and would cost more than all the rest.

    So exp(x) is 2ᵐ·exp(r) with |r| ≤ ½ log 2, by a series that the compiler can vectorize.
    """
    n = columns.shape[1]
    block, bits = np.zeros((len(rows), n)), np.empty(n, dtype=np.int64)
    powers = bits.view(np.float64)
    for i in range(len(rows)):
        row = block[i]
        for j in range(len(columns)):
            column, here = columns[j], columns[j, rows[i]]
            for k in range(n):
                row[k] += (column[k] - here) * (column[k] - here)
        for k in range(n):
            x = max(-gamma * row[k], _LEAST_EXPONENT)
            m = np.floor(x * (1 / _LOG2_HIGH) + 0.5)
            r, series = x - m * _LOG2_HIGH - m * _LOG2_LOW, 0.0
            for coefficient in _TAYLOR:
                series = series * r + coefficient
            row[k], bits[k] = series, (np.int64(np.int32(m)) + 1023) << 52
        for k in range(n):
            row[k] *= powers[k]
    return block
