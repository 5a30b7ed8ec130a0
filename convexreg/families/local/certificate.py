"""How far a local prediction is from optimal, at one query point."""

import numpy as np
from scipy import linalg

from convexreg.core.arrays import EPS, Array
from convexreg.core.bases import PolynomialBasis
from convexreg.core.data import Dataset
from convexreg.core.tolerances import EXACT_FIT
from convexreg.families.local.models import Local, kernel_weights

_LEAST_LEVERAGE = 1e-12  # of α, below which the objective says next to nothing about it
_LEAST_SPREAD = 1e6 * EPS  # of y against its size, so that a constant y keeps six digits to judge
_DATA_ROUNDING = 16 * EPS  # what a difference of two x inherits from their last digits


class LocalGap:
    """With x measured from the query, the prediction is α, and the best β is projected out.

    What is left is a parabola in α, whose lowest point is the bound.
    """

    def __init__(self, model: Local, data: Dataset, query: Array) -> None:
        weights = kernel_weights(model, data, query)
        rows = np.flatnonzero(weights)
        root = np.sqrt(weights[rows] / (weights.sum() or 1))
        self.level = float(root**2 @ data.y[rows])
        self.spread = float(np.ptp(data.y) + _LEAST_SPREAD * np.abs(data.y).max()) or 1.0
        left = np.column_stack([root, root * (data.y[rows] - self.level) / self.spread])
        if model.degree and len(rows):
            span = _span_of_slopes(model.degree, data.X[rows], query, root)
            for _ in range(2):
                left -= span @ (span.T @ left)
        self.ones, self.target = left.T

    def __call__(self, prediction: float) -> float:
        """The relative gap, or the squared relative error of α if that is larger."""
        leverage = float(self.ones @ self.ones)
        if leverage < _LEAST_LEVERAGE or not np.isfinite(prediction):
            return np.inf
        residuals = self.target - (prediction - self.level) / self.spread * self.ones
        error = float(self.ones @ residuals) / leverage
        return error**2 * max(leverage / max(float(residuals @ residuals), EXACT_FIT), 1.0)


def _span_of_slopes(degree: int, X: Array, query: Array, root: Array) -> Array:
    """An orthonormal basis for the columns of β, without the directions that are only rounding."""
    terms, unit = PolynomialBasis(degree), np.abs(X - query).max(axis=0)
    unit[unit == 0] = 1
    offsets = (X - query) / unit
    rounding = _DATA_ROUNDING * (np.abs(X) + np.abs(query)) / unit * (offsets != 0)
    errors = root[:, None] * (terms(np.abs(offsets) + rounding) - terms(np.abs(offsets)))
    errors = np.hypot.reduce(errors, axis=0)
    columns = root[:, None] * terms(offsets) / np.where(errors > 0, errors, np.inf)
    left, values, _ = linalg.svd(columns, full_matrices=False, lapack_driver="gesvd")
    return left[:, values > 1]
