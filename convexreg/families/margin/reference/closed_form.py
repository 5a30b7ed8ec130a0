"""The closed form of kernel ridge regression, (K + λU⁻¹)β + b = y with Σβ = 0, on plain arrays.

Saunders, Gammerman and Vovk (1998), "Ridge regression learning algorithm in dual variables".
"""

import numpy as np
from scipy import linalg

from convexreg.core.arrays import TINY, Array
from convexreg.core.errors import ConvergenceError
from convexreg.core.form import Form
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.reference.budget import find_multiplier


def from_matrix(K: Array, y: Array, u: Array, intercept: bool, form: Form) -> tuple[Array, float]:
    """β, and λ, which a budget leaves to be found. K is centred in place, for the intercept."""
    root, shares, size = np.sqrt(u), intercept * u / u.sum(), u @ K.diagonal()
    K -= shares @ K
    K -= (K @ shares)[:, None]
    K *= root
    K *= root[:, None]
    target = root * (y - shares @ y)
    if lam := form.price:
        K[np.diag_indices_from(K)] += lam
        try:
            solved = linalg.cho_solve(linalg.cho_factor(K.T, overwrite_a=True), target)
        except linalg.LinAlgError:
            raise ConvergenceError(
                "λ is smaller than the rounding errors in the kernel matrix"
            ) from None
        return root * solved, lam
    values, vectors = linalg.eigh(K.T, overwrite_a=True, driver="evd")
    real, along = values > LAST_DIGITS * size, target @ vectors
    d, z = values[real], along[real]

    def norm(lam: float) -> float:
        return float(d @ (z / (d + lam)) ** 2)

    if not form.allows(norm(0.0)):  # a budget short only by rounding has no multiplier
        lam = find_multiplier(norm, form.limit, np.sqrt(d @ z**2 / form.limit), TINY)
    return root * (vectors @ (along / np.where(real, values + lam, lam or np.inf))), lam
