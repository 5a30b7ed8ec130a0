"""Solvers for a saddle-point system [[H, Jᵀ], [J, −C]] that may be singular.

Each factorizes the matrix with a little damping on its diagonal. Refinement against the undamped
matrix then finds the solution nearest to where it starts.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import qdldl
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from convexreg.core.arrays import Array, Matrix

_DENSE_UP_TO = 250
_PIVOTED_UP_TO = 5000  # pivoting can fill the factors in completely
_HEAVY_DAMPING = 1e-7  # without pivoting, only this much keeps the factors stable
_LIGHT_DAMPING = 1e-13  # just above the rounding of a scaled matrix


class Damped(NamedTuple):
    solve: Callable[[Array], Array]
    damping: float


class SparseLDL:
    """Most of the work of a factorization is its ordering, which serves again for that pattern."""

    _pattern: tuple[bytes, bytes] | None = None

    def solver(self, upper: Matrix) -> Callable[[Array], Array]:
        """It may take the place of the one before."""
        pattern, known, self._pattern = (
            (upper.indptr.tobytes(), upper.indices.tobytes()),
            self._pattern,
            None,
        )
        if pattern == known:
            self._factors.update(upper, upper=True)
        else:
            self._factors: qdldl.Solver = qdldl.Solver(upper, upper=True)
        self._pattern = pattern
        return self._factors.solve


def factorizations(matrix: Matrix, primal: int, ldl: SparseLDL | None = None) -> Iterator[Damped]:
    """The fastest first, then the most accurate. `primal` is the size of H."""
    size = matrix.shape[0]
    signs = np.where(np.arange(size) < primal, 1.0, -1.0)
    dense = size <= _DENSE_UP_TO or matrix.nnz > 0.15 * size**2
    if not dense:
        upper = sparse.triu(matrix + sparse.diags_array(_HEAVY_DAMPING * signs), format="csc")
        with contextlib.suppress(RuntimeError, ValueError):  # a zero pivot
            yield Damped((ldl or SparseLDL()).solver(sparse.csc_matrix(upper)), _HEAVY_DAMPING)
    if dense:
        array = matrix.toarray()
        array[np.diag_indices(size)] += _LIGHT_DAMPING * signs
        factors, pivots, _ = lapack.dgetrf(array, overwrite_a=True)
        yield Damped(lambda right: lapack.dgetrs(factors, pivots, right)[0], _LIGHT_DAMPING)
    elif size <= _PIVOTED_UP_TO:
        damped = matrix + sparse.diags_array(_LIGHT_DAMPING * signs, format="csc")
        with contextlib.suppress(RuntimeError):  # singular in spite of the damping
            yield Damped(splu(damped).solve, _LIGHT_DAMPING)
