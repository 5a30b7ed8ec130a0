"""Matrix products that stay accurate when their terms cancel.

With start and end times near 1.7e12, x₂w − x₁w is a small difference of huge terms, and an
ordinary product keeps only three of its digits. Here each factor is cut into slices of so few
bits that the products of the leading slices have no rounding at all. See Ozaki, Ogita, Oishi and
Rump (2012), "Error-free transformations of matrix multiplication by using fast routines of matrix
multiplication and its applications".
"""

import functools

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix, by_response

HARMLESS_CANCELLATION = 1e4  # terms this much larger than their sum still leave it 12 digits
_BLOCK = 500_000  # entries sliced at a time, which caps the extra memory


def product(A: Matrix, B: Array, plus: Array | float = 0.0) -> Array:
    """A @ B + plus, as if worked out with about 28 digits and then rounded. A may be sparse."""
    if sparse.issparse(A):
        return _sliced_product(sparse.csr_array(A), B, plus)
    plus, step = np.broadcast_to(plus, (len(A), *B.shape[1:])), max(_BLOCK // A.shape[1], 1)
    blocks = (slice(k, k + step) for k in range(0, len(A), step))
    return np.concatenate([_sliced_product(A[rows], B, plus[rows]) for rows in blocks])


def affine(X: Matrix, w: Array, *offsets: Array | float) -> Array:
    """Xw + Σ offsets, with the same accuracy. Each offset is broadcast to the shape of Xw."""
    if w.ndim > 1:
        wide = (np.broadcast_to(offset, (X.shape[0], w.shape[1])) for offset in offsets)
        return by_response(functools.partial(affine, X), w, *wide)
    extra = np.column_stack([np.broadcast_to(offset, X.shape[0]) for offset in offsets])
    whole = sparse.hstack([X, extra]) if sparse.issparse(X) else np.hstack([X, extra])
    return product(whole, np.r_[w, np.ones(len(offsets))])


def _sliced_product(A: Matrix, B: Array, plus: Array | float) -> Array:
    bits = (52 - A.shape[1].bit_length()) // 2
    units = _units(A, axis=0)
    A, B = A * (1 / units), (B.T * units).T
    # A row far smaller than the others would fall wholly into the last slice, which is rounded.
    A_units, B_units = _units(A, axis=1), _units(B, axis=0)
    A, B = A * (1 / A_units[:, None]), B / B_units
    (a1, a2, a3), (b1, b2, b3) = _slices(A, bits), _slices(B, bits)
    scale = np.multiply.outer(A_units, B_units)
    exact = a1 @ b1 * scale + plus + a1 @ b2 * scale + a2 @ b1 * scale
    return exact + (a1 @ b3 + a2 @ (b2 + b3) + a3 @ B) * scale


def _slices(M: Matrix, bits: int) -> list[Matrix]:
    """Of entries below 1: their first `bits` binary places, the next `bits`, and the rest."""
    first = np.rint(M * 2.0**bits) / 2.0**bits
    second = np.rint((M - first) * 4.0**bits) / 4.0**bits
    return [first, second, M - first - second]


def _units(M: Matrix, axis: int) -> Array:
    """The power of two above the largest entry of each column (axis 0) or row (axis 1)."""
    largest = abs(M).max(axis=axis)
    sizes = largest.toarray() if sparse.issparse(M) else largest
    return np.ldexp(1.0, np.frexp(sizes)[1].clip(-1000, 1000))
