"""A basis of the δ with Cδ = 0, as sparse as C allows.

Gaussian elimination, of many rows at a time, is used where its rounding cannot miscount: on zeros
and ties, and on rows that are plainly independent. A trend filter's are, although an SVD would
take their long runs for dependent. An SVD judges whatever is left.
"""

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix
from convexreg.core.errors import NotApplicableError

CANCELLED = 1e-9  # an entry that is this share of what it was summed from is the rounding of 0
ZERO_SINGULAR_VALUE = 1e-11  # a singular value, of rows and columns of size 1
MAX_MIXED = 4000  # directions that are tied together: an SVD of this side takes about a minute


def null_space(rows: Matrix) -> Matrix:
    """N with independent columns, such that Cδ = 0 just where δ = Nv."""
    rows, rng = sparse.csr_array(rows, copy=True), np.random.default_rng(0)
    rows.eliminate_zeros()
    basis, independent = sparse.eye_array(rows.shape[1], format="csr"), False
    while rows.nnz:
        rows = rows[np.diff(rows.indptr) > 0]
        firsts = np.minimum.reduceat(rows.indices, rows.indptr[:-1])
        independent = independent or len(np.unique(firsts)) == len(firsts)
        safe = rows if independent else rows[np.diff(rows.indptr) <= 2]
        if not safe.nnz:
            return product(basis, _by_svd(rows))
        step = _substitution(safe, *_pivots(safe, rng))
        rows, basis = product(rows, step), product(basis, step)
    return basis


def require_few(size: int) -> None:
    if size > MAX_MIXED:
        raise NotApplicableError(
            f"How the fit moves (df, jacobian, cv='alo') can be worked out for at most {MAX_MIXED} "
            f"coefficients that the penalty links to one another, and this fit has {size}. Use a "
            "stronger penalty, or fewer columns."
        )


def triangle(rows: Array) -> Array:
    """No more rows than columns, with the same Gram matrix."""
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) > rows.shape[1] else rows


def _by_svd(rows: Matrix) -> Matrix:
    require_few(len(used := np.unique(rows.indices)))
    matrix = rows[:, used].toarray()
    matrix /= np.abs(matrix).max(axis=1, keepdims=True)
    matrix /= (sizes := np.abs(matrix).max(axis=0))
    _, values, right = np.linalg.svd(triangle(matrix))
    null = right[np.count_nonzero(values > ZERO_SINGULAR_VALUE * values[0]) :].T
    null = sparse.csr_array(null * (np.abs(null) > ZERO_SINGULAR_VALUE) / sizes[:, None])
    axes = sparse.eye_array(rows.shape[1], format="csc")
    unused = np.delete(np.arange(rows.shape[1]), used)
    return sparse.hstack([axes[:, unused], axes[:, used] @ null], "csr")


def product(left: Matrix, right: Matrix) -> Matrix:
    """Of two sparse matrices, with exact zeros where terms cancel."""
    whole = sparse.csr_array(left @ right)
    return sparse.csr_array(whole * (abs(whole) > CANCELLED * (abs(left) @ abs(right))))


def _pivots(rows: Matrix, rng: np.random.Generator) -> tuple[Array, Array]:
    """Some rows, and for each a column that none of the others has. The shortest go first."""
    counts, starts = np.diff(rows.indptr), rows.indptr[:-1]
    row_of, sizes = np.repeat(np.arange(len(counts)), counts), np.abs(rows.data)
    columns = rows.indices[np.lexsort((-sizes, row_of))[starts]]
    turns = np.argsort(np.lexsort((rng.random(len(counts)), counts)))
    first_to_use, first_to_pivot = np.full((2, rows.shape[1]), len(counts))
    np.minimum.at(first_to_use, rows.indices, turns[row_of])
    np.minimum.at(first_to_pivot, columns, turns)
    unopposed = np.minimum.reduceat(first_to_pivot[rows.indices], starts) == turns
    chosen = np.flatnonzero(unopposed & (first_to_use[columns] == turns))
    return chosen, columns[chosen]


def _substitution(rows: Matrix, chosen: Array, pivots: Array) -> Matrix:
    """δ in terms of its other entries, once the chosen rows are solved for their pivots."""
    identity = sparse.eye_array(rows.shape[1], format="csc")
    solved = rows[chosen] * (1 / rows[chosen, pivots])[:, None]
    others = np.delete(np.arange(rows.shape[1]), pivots)
    return sparse.csr_array((identity - identity[:, pivots] @ solved)[:, others])
