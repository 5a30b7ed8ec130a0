"""A sparse basis of the δ with Cδ = 0, by Gaussian elimination of many rows at a time.

An SVD would be dense, and would take the long runs of a trend filter's rows for dependent.
"""

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix

CANCELLED = 1e-9  # an entry that is this share of what it was summed from is the rounding of 0


def null_space(rows: Matrix) -> Matrix:
    """N with independent columns, such that Cδ = 0 just where δ = Nv."""
    rows, rng = sparse.csr_array(rows, copy=True), np.random.default_rng(0)
    rows.eliminate_zeros()
    basis = sparse.eye_array(rows.shape[1], format="csr")
    while rows.nnz:
        rows = rows[np.diff(rows.indptr) > 0]
        step = _substitution(rows, *_pivots(rows, rng))
        rows, basis = product(rows, step), product(basis, step)
    return basis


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
