"""How far the factor of a sparse least-squares problem fills in."""

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix

MAX_FILL = 40_000_000  # entries of a factor; the solvers take about 25 bytes for each
_REMEDY = "use fewer columns, or a smooth loss with the lasso, ridge or the elastic net"


def fill(X: Matrix, exact_from: float = 0) -> float:
    """At most how many entries the Cholesky factor of XᵀX or XXᵀ has, in a good order.

    It counts those between the diagonal and the first non-zero of each row, in the order of
    Cuthill and McKee (1969), "Reducing the bandwidth of sparse symmetric matrices", reversed.
    A full triangle with fewer than `exact_from` entries is not looked into.
    """
    side = min(X.shape)
    if side**2 / 2 < exact_from or not sparse.issparse(X):
        return side**2 / 2
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    pattern = sparse.csr_array(X if X.shape[1] == side else X.T) != 0
    # The solvers put a nearly full row or column last, where it fills only itself.
    full = 10 * np.sqrt(sum(X.shape))
    rows, columns = (np.flatnonzero(pattern.sum(axis=axis) <= full) for axis in (1, 0))
    set_aside, pattern = sum(X.shape) - len(rows) - len(columns), pattern[rows][:, columns]
    if not pattern.nnz:
        return float(min(set_aside, side / 2) * side)
    graph = sparse.block_array([[None, pattern.T], [pattern, None]], format="csr")
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    places = np.argsort(order[order < len(columns)])
    first = _least(sparse.csr_array(pattern.T), _least(pattern, places))
    return float(min((places - first).clip(0).sum() + set_aside * side, side**2 / 2))


def refusal(X: Matrix, remedy: str = _REMEDY) -> str | None:
    if not sparse.issparse(X) or (entries := fill(X, MAX_FILL)) <= MAX_FILL:
        return None
    return (
        f"it would factor this sparse X into about {entries:.1e} entries, past its limit of "
        f"{MAX_FILL:.0e}; {remedy}"
    )


def _least(pattern: Matrix, values: Array) -> Array:
    """For each row, the least of the values at its non-zeros."""
    least, used = np.full(pattern.shape[0], np.inf), np.diff(pattern.indptr) > 0
    least[used] = np.minimum.reduceat(values[pattern.indices], pattern.indptr[:-1][used])
    return least
