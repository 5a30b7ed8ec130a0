"""Inner products among the columns that the homotopy has needed so far."""

from __future__ import annotations

import numpy as np

from convexreg.arrays import Array, Matrix
from convexreg.errors import NotApplicableError
from convexreg.reference.quadratic import Quadratic

WHOLE_UP_TO = 400  # columns: with so few, choosing among them costs more than it saves
MAX_COLUMNS = 4000


class Uncopied(Quadratic):
    """A `Quadratic` that leaves dense, unweighted X where it is, and centres it implicitly.

    On tall data the copy would cost more than the whole path. Only `Gram` may read it.
    """

    def __init__(self, X: Array, y: Array, intercept: bool, c: float, l2: float) -> None:
        rows, p = self.shape = X.shape
        self.c, self.l2, self.root, self.n, self.is_sparse = c, l2, np.ones(rows), rows, False
        from_first = y - y[0] * intercept
        self.y_mean = (y[0] + from_first.mean()) * intercept
        self.t = from_first - from_first.mean() * intercept
        self.stored = X
        self.x_mean = self.pending = self.root @ X / rows if intercept else np.zeros(p)
        self.products = X.T @ X if p <= WHOLE_UP_TO else None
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
        self.f, p = f, f.shape[1]
        self.norms = np.sqrt(f.squares)
        self.correlations = f.transposed_times(f.t) * (f.squares > 0)
        self.columns, self.matrix = np.zeros(0, dtype=int), np.zeros((0, 0))
        self._blocks: list[Matrix] = []
        if p <= WHOLE_UP_TO:
            products = f.products if isinstance(f, Uncopied) else _products(f.stored, f.stored)
            self.columns, self._blocks = np.arange(p), [f.stored]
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
            larger = np.empty((min(3 * size // 2, MAX_COLUMNS, f.shape[1]),) * 2)
            larger[:old, :old] = self.matrix[:old, :old]
            self.matrix = larger
        block = f.stored[:, new]
        self.columns = np.r_[self.columns, new]
        self._blocks.append(block)
        rows = np.hstack([_products(block, other) for other in self._blocks])
        rows -= np.outer(f.n * f.pending[new], f.pending[self.columns])
        self.matrix[old:size, :size], self.matrix[:old, old:size] = rows, rows[:, :old].T

    def residuals(self, w: Array) -> Array:
        """t − Aw for each row of w, whose entries are those of `columns`."""
        f, start = self.f, 0
        residuals = f.t + np.outer(w @ f.pending[self.columns], f.root)
        for block in self._blocks:
            residuals -= w[:, start : start + block.shape[1]] @ block.T
            start += block.shape[1]
        return residuals

    def correlations_of(self, residuals: Array, chosen: Array) -> Array:
        """Aᵀr on the chosen columns, for each row r."""
        f = self.f
        return residuals @ f.stored[:, chosen] - np.outer(residuals @ f.root, f.pending[chosen])


def _products(left: Matrix, right: Matrix) -> Array:
    products = left.T @ right
    return products if isinstance(products, np.ndarray) else products.toarray()
