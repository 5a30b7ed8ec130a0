"""The squared loss with its intercept solved out."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from convexreg.core.arrays import Array, Matrix, as_intercept, by_rows
from convexreg.core.candidate import Candidate

_CANCELLED = 1e-14  # of a column's raw sum of squares: centring leaves this of a constant
_ROUGH_EIGENVALUE = 1e-4  # well within the margin that the step size adds


class Quadratic:
    """f(w) = c‖Aw − t‖² + l2‖w‖², where A and t are X and y, centred and weighted.

    l2 is one number, or a weight for each wⱼ².
    Sparse X is centred implicitly: A = stored − √u·pendingᵀ.
    """

    def __init__(
        self, X: Matrix, y: Array, u: Array, intercept: bool, c: float = 0.5, l2: Any = 0.0
    ) -> None:
        self.c, self.l2, self.root, self.n = c, l2, np.sqrt(u), float(u.sum())
        self.shape: tuple[int, int] = X.shape
        self.is_sparse = sparse.issparse(X)
        # Measuring from a row of the data makes constant columns exactly zero.
        anchor, share = int(np.argmax(u)), u / self.n * intercept
        y_from_anchor = y - y[anchor] * intercept
        self.y_mean = y[anchor] * intercept + share @ y_from_anchor
        self.t = by_rows(self.root, y) * (y_from_anchor - share @ y_from_anchor)
        if self.is_sparse:
            self.x_mean = self.pending = share @ X
            self.stored = sparse.csc_array(X * self.root[:, None])
            self.raw_squares = self.stored.power(2).sum(axis=0)
            squares = self.raw_squares - self.n * self.pending**2
            self.squares = np.where(squares > _CANCELLED * self.raw_squares, squares, 0)
        else:
            self.stored = np.subtract(X, X[anchor] * intercept, order="F")
            rest = share @ self.stored
            self.stored -= rest
            self.stored *= self.root[:, None]
            self.x_mean, self.pending = X[anchor] * intercept + rest, np.zeros(X.shape[1])
            self.squares = np.einsum("ij,ij->j", self.stored, self.stored)
            self.raw_squares = self.squares + self.n * self.x_mean**2

    def compressed(self) -> Quadratic:
        """The same function. Tall, dense data becomes the triangle of its QR factorization."""
        if self.is_sparse or self.shape[0] <= 2 * self.shape[1]:
            return self
        top = np.asarray(np.linalg.qr(np.column_stack([self.stored, self.t]), mode="r"))
        p = self.shape[1]
        small = Quadratic(
            top[:, :p],
            top[:, p:].reshape(-1, *self.t.shape[1:]),
            np.ones(len(top)),
            False,
            self.c,
            self.l2,
        )
        small.x_mean, small.y_mean = self.x_mean, self.y_mean
        return small

    def zero(self) -> Array:
        """w = 0, with a column for each response if there are several."""
        return np.zeros((self.shape[1], *self.t.shape[1:]))

    def times(self, w: Array) -> Array:
        return self.stored @ w - np.multiply.outer(self.root, self.pending @ w)

    def transposed_times(self, r: Array) -> Array:
        return self.stored.T @ r - np.multiply.outer(self.pending, self.root @ r)

    def value(self, w: Array) -> float:
        return float(self.c * np.sum((self.times(w) - self.t) ** 2) + np.vdot(w, self.l2 * w))

    def gradient(self, w: Array) -> Array:
        return 2 * (self.c * self.transposed_times(self.times(w) - self.t) + self.l2 * w)

    def gram(self, columns: Array | slice = slice(None)) -> Array:
        """AᵀA on some columns."""
        block, means = self.stored[:, columns], self.pending[columns]
        gram = block.T @ block
        return gram.toarray() - self.n * np.outer(means, means) if self.is_sparse else gram

    def row_gram(self, columns: Array | slice, weights: Array) -> Array:
        """A·diag(weights)·Aᵀ on some columns."""
        block, means = self.stored[:, columns], self.pending[columns]
        gram = (block * weights) @ block.T
        if not self.is_sparse:
            return gram
        cross = np.outer(block @ (weights * means), self.root)
        return (
            gram.toarray() - cross - cross.T + weights @ means**2 * np.outer(self.root, self.root)
        )

    @functools.cached_property
    def curvature(self) -> float:
        """A little more than the largest eigenvalue of the Hessian."""
        rows, p = self.shape
        if not self.squares.any():
            largest = 0.0
        elif min(rows, p) <= 100:
            gram = self.gram() if p <= rows else self.row_gram(slice(None), np.ones(p))
            largest = np.linalg.eigvalsh(gram)[-1]
        else:
            hessian = LinearOperator((p, p), lambda w: self.transposed_times(self.times(w.ravel())))
            start = np.random.default_rng(0).standard_normal(p)
            largest = eigsh(hessian, k=1, tol=_ROUGH_EIGENVALUE, v0=start)[0][0]
        return float(2.002 * (self.c * largest + np.max(self.l2))) or 1.0

    def size(self, w: Array) -> float:
        """A length of w that does not depend on the units of the columns."""
        return float(np.sqrt(w**2 @ (self.squares + self.l2 / self.c)))

    def iterate(
        self, w: Array, count: int, multiplier: float | None = None, stationary: bool = False
    ) -> Candidate:
        return Candidate(
            w + 0.0, as_intercept(self.y_mean - self.x_mean @ w), count, multiplier, stationary
        )
