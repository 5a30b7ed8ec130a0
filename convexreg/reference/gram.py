"""Inner products among the columns that the homotopy has needed so far."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix
from convexreg.core.errors import NotApplicableError
from convexreg.reference.quadratic import Quadratic

WHOLE_UP_TO = 400  # columns: with so few, choosing among them costs more than it saves
MAX_COLUMNS = 4000
_WELL_FILLED = 0.005  # the share of pairs of entries that are both non-zero
_BLOCK = 256
_CACHED = 460_000  # entries of X, which are still in the cache for a second product


class Uncopied(Quadratic):
    """A `Quadratic` that leaves dense, unweighted X where it is, and centres it implicitly.

    On tall data the copy would cost more than the whole path. It is for `Gram` alone.
    """

    def __init__(
        self, X: Array, totals: Array, y: Array, intercept: bool, c: float, l2: float
    ) -> None:
        rows, p = self.shape = X.shape
        self.c, self.l2, self.root, self.n, self.is_sparse = c, l2, np.ones(rows), rows, False
        from_first = y - y[0] * intercept
        self.y_mean = (y[0] + from_first.mean()) * intercept
        self.t = from_first - from_first.mean() * intercept
        self.stored = X
        self.x_mean = self.pending = totals / rows if intercept else np.zeros(p)
        self.products, self.correlations = None, None
        if p <= WHOLE_UP_TO:
            self.products, self.correlations, step = np.zeros((p, p)), np.zeros(p), _CACHED // p
            for part in (slice(start, start + step) for start in range(0, rows, step)):
                self.products += X[part].T @ X[part]
                self.correlations += self.t[part] @ X[part]
            self.correlations -= self.pending * self.t.sum()
        self.raw_squares = (
            np.einsum("ij,ij->j", X, X) if self.products is None else self.products.diagonal()
        )
        self.squares = self.raw_squares - rows * self.x_mean**2

    @property
    def is_accurate(self) -> bool:
        """Means that are large beside the spread would cancel digits."""
        return bool(np.all(self.raw_squares <= 16 * self.squares))


class Gram:
    """AᵀA on `columns`, a set that only grows, in the top left corner of `matrix`."""

    def __init__(self, f: Quadratic) -> None:
        self.f, (rows, p) = f, f.shape
        self.norms = np.sqrt(f.squares)
        known = f.correlations if isinstance(f, Uncopied) else None
        self.correlations = (f.transposed_times(f.t) if known is None else known) * (f.squares > 0)
        self.columns, self.matrix = np.zeros(0, dtype=int), np.zeros((0, 0))
        # The chosen columns as rows, which are quick to gather.
        self._taken: Matrix = sparse.csr_array((0, rows)) if f.is_sparse else np.zeros((0, rows))
        if p <= WHOLE_UP_TO:
            self.columns, self._taken = np.arange(p), f.stored.T
            products = (
                f.products if isinstance(f, Uncopied) else row_products(f.stored.T, f.stored.T)
            )
            self.matrix = np.ascontiguousarray(products - f.n * np.outer(f.pending, f.pending))

    @property
    def is_whole(self) -> bool:
        return len(self.columns) == self.f.shape[1]

    def add(self, new: Array) -> None:
        f, old, size = self.f, len(self.columns), len(self.columns) + len(new)
        if size > MAX_COLUMNS:
            raise NotApplicableError(
                f"the homotopy follows at most {MAX_COLUMNS} columns, and this solution needs more"
            )
        if size > len(self.matrix):
            room = min(2 * size, MAX_COLUMNS, f.shape[1])
            self.matrix = _enlarged(self.matrix[:old, :old], (room, room))
            if not f.is_sparse:
                self._taken = _enlarged(self._taken[:old], (room, f.shape[0]))
        if f.is_sparse:
            self._taken = sparse.vstack([self._taken, f.stored[:, new].T], format="csr")
        else:
            self._taken[old:size] = f.stored[:, new].T
        self.columns = np.r_[self.columns, new]
        rows = row_products(self._taken[old:size], self._taken[:size])
        rows -= np.outer(f.n * f.pending[new], f.pending[self.columns])
        self.matrix[old:size, :size], self.matrix[:old, old:size] = rows, rows[:, :old].T

    def residuals(self, w: Array) -> Array:
        """t − Aw for each row of w, whose entries are those of `columns`."""
        f, used = self.f, np.flatnonzero(w.any(axis=0))
        residuals = f.t + np.outer(w @ f.pending[self.columns], f.root)
        if 2 * len(used) < w.shape[1] and not self.is_whole:
            return residuals - w[:, used] @ self._taken[used]
        return residuals - w @ self._taken[: w.shape[1]]

    def correlations_of(self, residuals: Array, chosen: Array | None = None) -> Array:
        """Aᵀr for each row r, on the chosen columns or on all."""
        f = self.f
        if chosen is not None and 8 * len(chosen) > f.shape[1]:  # gathering would cost more
            return self.correlations_of(residuals)[:, chosen]
        block, means = (
            (f.stored, f.pending) if chosen is None else (f.stored[:, chosen], f.pending[chosen])
        )
        # For a few rows, the copy of the block that BLAS makes costs more than a pass for each.
        products = (
            np.array([r @ block for r in residuals]) if len(residuals) < 4 else residuals @ block
        )
        if means.any():  # in place, since on wide data this is the largest array of a path
            for row, total in zip(products, residuals @ f.root, strict=True):
                row -= total * means
        return products


def row_products(left: Matrix, right: Matrix) -> Array:
    """Of each row with each row.

    A sparse product is far slower for each entry, so the well-filled columns go through BLAS, a
    small block at a time.
    """
    if isinstance(left, np.ndarray):
        return left @ right.T
    left, right = sparse.csc_array(left), sparse.csc_array(right)
    pairs = np.diff(left.indptr) / left.shape[0] * np.diff(right.indptr) / right.shape[0]
    filled, scant = np.flatnonzero(pairs > _WELL_FILLED), np.flatnonzero(pairs <= _WELL_FILLED)
    products = (left[:, scant] @ right[:, scant].T).toarray()
    for start in range(0, len(filled), _BLOCK):
        part = filled[start : start + _BLOCK]
        products += left[:, part].toarray() @ right[:, part].toarray().T
    return products


def _enlarged(matrix: Array, shape: tuple[int, int]) -> Array:
    larger = np.empty(shape)
    larger[: matrix.shape[0], : matrix.shape[1]] = matrix
    return larger
