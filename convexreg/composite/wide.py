"""The Newton system for many variables:  (S + UᵀCU)δ = g,  with S sparse and U of few rows.

Woodbury's identity solves it roughly, and conjugate gradients restore the digits that it loses.
Hager (1989), "Updating the inverse of a matrix".
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from convexreg.composite.term import AffineMap
from convexreg.core.arrays import Array, Matrix, dense

# A row with more entries would fill S, so it goes into U.
LONG_ROW = 32
# U is a full matrix.
MAX_ENTRIES = 50_000_000
# Woodbury's identity divides by S, so S is kept at least this far from singular.
LEAST_DAMPING, LEAST_DIAGONAL = 1e-11, 1e-14
# A Newton step needs no more than this, and a good preconditioner gets there in a few steps.
CG_TOLERANCE, CG_STEPS = 1e-6, 25


class Rows(NamedTuple):
    """Σᵢ weightᵢ·rowᵢ·rowᵢᵀ."""

    matrix: Matrix
    weights: Array

    def take(self, chosen: Array) -> Rows:
        return self if chosen.all() else Rows(self.matrix[chosen], self.weights[chosen])

    def in_use(self) -> Rows:
        return self.take(self.weights != 0)

    def gram(self) -> Matrix:
        if sparse.issparse(self.matrix):
            weighted = self.matrix.copy()
            weighted.data *= np.repeat(self.weights, np.diff(weighted.indptr))
            return self.matrix.T @ weighted
        if (self.weights < 0).any():
            return self.matrix.T @ (self.weights[:, None] * self.matrix)
        root = np.sqrt(self.weights)[:, None] * self.matrix
        return root.T @ root  # NumPy sees the symmetry, which halves the work

    def diagonal(self, size: int) -> Array:
        diagonal = (self.matrix * self.matrix).T @ self.weights
        return np.pad(diagonal, (0, size - len(diagonal)))


def suits(maps: Sequence[AffineMap], size: int) -> bool:
    long_rows = sum(int(_is_long(each.matrix).sum()) for each in maps)
    return 2 * long_rows < size and long_rows * size <= MAX_ENTRIES


def solver(parts: Sequence[Rows], damping: float, metric: Array) -> Callable[[Array], Array]:
    """g ↦ δ. Damping is by the diagonal `metric`."""
    size = len(metric)
    kinds = [(rows, _is_long(rows.matrix)) for rows in parts]
    short = [rows.take(~is_long) for rows, is_long in kinds if not is_long.all()]
    S = _summed(short, max(damping, LEAST_DAMPING) * metric)
    U, signs = _stacked([rows.take(is_long) for rows, is_long in kinds if is_long.any()], size)
    by_S, inner = _factored(S, U)
    small = linalg.lu_factor(np.diag(signs) + inner, check_finite=False)

    def woodbury(r: Array) -> Array:
        return by_S(r - U.T @ linalg.lu_solve(small, U @ by_S(r), check_finite=False))

    unit = 1 / np.sqrt(metric)

    def times(v: Array) -> Array:
        return unit * (S @ (unit * v) + U.T @ (signs * (U @ (unit * v))))

    system = LinearOperator((size, size), times, dtype=float)
    inverse = LinearOperator((size, size), lambda r: woodbury(r / unit) / unit, dtype=float)
    return lambda g: unit * cg(system, unit * g, rtol=CG_TOLERANCE, maxiter=CG_STEPS, M=inverse)[0]


def _summed(short: Sequence[Rows], diagonal: Array) -> Matrix:
    """S, from its parts' arrays, since SciPy's own stacking takes longer than the product."""
    size = len(diagonal)
    parts = [sparse.csr_array(rows.matrix) for rows in short]
    data = np.concatenate([np.ones(size), *(each.data for each in parts)])
    columns = np.concatenate([np.arange(size), *(each.indices for each in parts)])
    counts = np.concatenate([[0], np.ones(size, int), *(np.diff(each.indptr) for each in parts)])
    weights = np.concatenate([diagonal, *(rows.weights for rows in short)])
    matrix = sparse.csr_array((data, columns, np.cumsum(counts)), shape=(len(weights), size))
    return Rows(matrix, weights).gram()


def _stacked(long: Sequence[Rows], size: int) -> tuple[Array, Array]:
    """U, and the signs that are the diagonal of C."""
    weights = np.concatenate([np.zeros(0), *(rows.weights for rows in long)])
    U, first = np.zeros((len(weights), size)), 0
    for matrix, own in long:
        block = U[first : (first := first + len(own)), : matrix.shape[1]]
        np.multiply(dense(matrix), np.sqrt(np.abs(own))[:, None], out=block)
    return U, np.sign(weights)


def _factored(S: Matrix, U: Array) -> tuple[Callable[[Array], Array], Array]:
    """r ↦ S⁻¹r, and US⁻¹Uᵀ. Penalties on single entries or on neighbours make S a narrow band."""
    columns = np.repeat(np.arange(S.shape[0]), np.diff(S.indptr))  # or rows, as S is symmetric
    below = S.indices - columns
    width = int(below.max())
    if width <= LONG_ROW:
        band, lower = np.zeros((width + 1, S.shape[0])), below >= 0
        band[below[lower], columns[lower]] = S.data[lower]
        band[0] *= 1 + LEAST_DIAGONAL
        root, failed = linalg.lapack.dpbtrf(band, lower=True)
        if not failed:
            banded = width and len(U)
            half = linalg.lapack.dtbtrs(root, U.T, uplo="L")[0] if banded else U.T / root[:1].T
            return lambda r: linalg.lapack.dpbtrs(root, r, lower=True)[0], half.T @ half
    safer = sparse.csc_array(S + sparse.diags_array(LEAST_DIAGONAL * S.diagonal()))
    factor = splu(safer, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0)
    return factor.solve, U @ factor.solve(U.T)


def _is_long(matrix: Matrix) -> Array:
    if sparse.issparse(matrix):
        return np.diff(matrix.indptr) > LONG_ROW
    is_long = matrix[:, : LONG_ROW + 1].all(axis=1) & (matrix.shape[1] > LONG_ROW)  # as data is
    is_long[~is_long] = np.count_nonzero(matrix[~is_long], axis=1) > LONG_ROW
    return is_long
