"""Kernel matrices: their entries block by block, their spectrum and span, and their validity."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from convexreg.certificates.columns import norms
from convexreg.certificates.separation import separate
from convexreg.core.arrays import Array, Matrix
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.margin.kernel_algebra import Kernel

_BLOCK = 500_000  # kernel entries computed at a time
_DENSE_UP_TO = 4_000_000  # entries of a sparse span
_INDEFINITE = 1e-10  # an eigenvalue below minus this, relative to the matrix, is not rounding


def spectrum(K: Array, size: float = 0.0) -> tuple[Array, Array]:
    """The eigenvalues above rounding, and their vectors. K was rounded at its own size or this."""
    values, vectors = linalg.eigh(K, driver="evd")
    kept = values > max(LAST_DIGITS * max(values[-1], size), -2 * values[0])
    return values[kept], vectors[:, kept]


def entries(kernel: Kernel | None, X: Matrix, z: Matrix) -> Array:
    if kernel is not None:
        return kernel._between(X, z)
    return X[:, z].toarray() if sparse.issparse(X) else X.take(z, axis=1)


def blocks(rows: int, width: int, most: int = _BLOCK, first: int = 0) -> Iterator[slice]:
    step = max(most // width, 1)
    return (slice(start, start + step) for start in range(first, rows, step))


def as_bytes(X: Matrix) -> Iterator[bytes]:
    if not sparse.issparse(X):
        return ((row + 0.0).tobytes() for row in X)  # adding 0 turns −0 into 0
    X = X.sorted_indices()
    X.eliminate_zeros()
    parts = map(slice, X.indptr[:-1], X.indptr[1:])
    return (X.indices[part].tobytes() + X.data[part].tobytes() for part in parts)


def refuse_invalid(K: Array, rows: slice, is_part: bool) -> None:
    """K is overwritten."""
    allowed = _INDEFINITE * linalg.norm(K.ravel())
    for part in blocks(len(K), len(K)):
        skew = np.abs(K[part] - K[:, part].T)
        if skew.max() > allowed:
            row, j = np.unravel_index(skew.argmax(), skew.shape)
            i = part.start + row
            raise ValueError(
                f"kernel is not symmetric: it gives {K[i, j]:.10g} for rows {rows.start + i} and "
                f"{rows.start + j}, and {K[j, i]:.10g} the other way round. Use (K + K.T) / 2."
            )
    K[np.diag_indices_from(K)] += allowed
    if allowed and linalg.lapack.dpotrf(K.T)[1]:
        smallest = linalg.eigvalsh(K, subset_by_index=(0, 0))[0] - allowed
        where = f" on rows {rows.start} to {rows.start + len(K) - 1}" if is_part else ""
        raise ValueError(
            f"kernel is indefinite (not positive semidefinite): the smallest eigenvalue of its "
            f"matrix{where} is {smallest:.6g}, so the problem is not convex. Use a valid kernel, "
            "computed in float64, or add that much to the diagonal of a precomputed one."
        )


def orthonormal(span: Matrix, intercept: bool) -> Matrix:
    """Orthonormal columns for the span and the constant; only unit ones if large and sparse."""
    rows = span.shape[0]
    ones = np.ones(rows)
    constant = np.full((rows, int(intercept)), rows**-0.5)
    if sparse.issparse(span):
        span = sparse.csc_array(span)
        span = span[:, norms(span, ones) > 0]
        if np.prod(span.shape) > _DENSE_UP_TO:
            return sparse.hstack([span / norms(span, ones), constant], format="csr")
        span = span.toarray()
    apart = separate(span, ones, intercept)
    return linalg.qr(np.c_[constant, apart.Z[:, ~apart.dependent]], mode="economic")[0]
