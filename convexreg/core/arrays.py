"""The array types that every layer passes around, and the smallest helpers for them."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # an Array or a SciPy sparse array, which share no static type

Shape: TypeAlias = int | tuple[int, ...]  # of w: p, or (p, k) for k responses
Intercept: TypeAlias = Any  # a float, or an Array with one for each response

EPS = float(np.finfo(float).eps)
TINY = 1e-300  # stands in for a divisor of 0, and is lost beside any other
_THIN_FROM, _THIN = 200, 0.05  # rows and columns; a share of the entries
_TIED = 1e-13  # the rounding that a well-conditioned solve leaves, relative to the size


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def thinned(matrix: Matrix) -> Matrix:
    """As a sparse matrix if it is large and nearly all zeros, as a signal's `np.eye(n)` is."""
    if sparse.issparse(matrix) or min(matrix.shape) < _THIN_FROM:
        return matrix
    is_thin = all(np.count_nonzero(part) <= _THIN * part.size for part in (matrix[:10], matrix))
    return sparse.csc_array(matrix) if is_thin else matrix


def by_rows(factors: Array, like: Array) -> Array:
    """A number for each row, shaped to go with a vector or with every column of a matrix."""
    return factors[:, None] if like.ndim > factors.ndim else factors


def by_response(function: Callable[..., Any], *arrays: Any) -> Any:
    """A function of vectors. If the first is a matrix, it gets each response's column in turn.

    The responses run along the last axis, of the arguments and of the result.
    """
    if np.ndim(arrays[0]) < 2:
        return function(*arrays)
    columns = (np.moveaxis(each, -1, 0) for each in arrays)
    return np.stack([function(*each) for each in zip(*columns, strict=True)], axis=-1)


def used_rows(w: Array) -> Array:
    """The positions of the features that have a coefficient other than 0."""
    return np.flatnonzero(w.any(axis=1) if w.ndim > 1 else w)


def rank_of(w: Array) -> int:
    """To rounding. Each row is first scaled to length 1, since it has the units of its feature."""
    rows = w[used_rows(w)]
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return int(np.linalg.matrix_rank(rows, rtol=_TIED)) if len(rows) else 0


def as_intercept(b: Any) -> Intercept:
    return np.array(b, dtype=float) if np.ndim(b) else float(b)


def constant_columns(X: Matrix) -> Array:
    return np.ravel(dense(X.min(axis=0)) == dense(X.max(axis=0)))


def standard_deviations(X: Matrix, u: Array) -> Array:
    """Of the columns, with weights u. Centring comes first, so a large offset costs no digits."""
    X, shares = X[np.flatnonzero(u)], u[u > 0] / u.sum()
    means = shares @ X
    if sparse.issparse(X):
        stored = X.tocoo()
        rows, columns = stored.coords
        per_column = functools.partial(np.bincount, columns, minlength=X.shape[1])
        zeros_share = np.where(per_column() == len(shares), 0, 1 - per_column(shares[rows]))
        squares = per_column(shares[rows] * (stored.data - means[columns]) ** 2)
        variances = squares + zeros_share.clip(0) * means**2
    else:
        centred = X - means
        variances = np.einsum("i,ij,ij->j", shares, centred, centred)
    return np.where(constant_columns(X), 0.0, np.sqrt(variances))


def with_exact_ties(w: Array) -> Array:
    """Sizes that differ only by rounding, as in a fused run, made equal."""
    sizes, place = np.unique(np.abs(w), return_inverse=True)
    starts = np.r_[True, np.diff(sizes) > _TIED * sizes[1:]]
    return np.sign(w) * sizes[starts][np.cumsum(starts) - 1][place].reshape(w.shape)


def rounded(value: float, digits: int) -> float:
    """To so many significant digits."""
    return float(f"{value:.{digits}g}")
