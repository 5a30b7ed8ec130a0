"""The thin singular value decomposition A = U·diag(values)·Vᵀ, whatever the units of A."""

import numpy as np
from scipy import linalg

from convexreg.core.arrays import Array


def svd(A: Array) -> tuple[Array, Array, Array]:
    """Jacobi's method where the columns' units differ, since it keeps the small ones accurate.

    Drmač and Veselić (2008), "New fast and accurate Jacobi SVD algorithm".
    """
    norms = np.sqrt(np.einsum("ij,ij->j", A, A))
    if norms.max() <= 1e3 * norms.min():
        U, values, Vt = linalg.svd(A, full_matrices=False, check_finite=False)
        return U, values, Vt.T
    wide = A.shape[0] < A.shape[1]
    values, U, V, work, _, _ = linalg.lapack.dgejsv(
        A.T if wide else A, joba=2, jobr=0, jobt=0, jobp=0
    )
    values = values * work[0] / work[1]
    return (V, values, U) if wide else (U, values, V)
