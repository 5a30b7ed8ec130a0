"""The linear predictor η = Xw + b, in NumPy. `formulations.linear_predictor` is CVXPY's."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix
from convexreg.core.data import Dataset


class LinearPredictor(NamedTuple):
    data: Dataset
    intercept: bool

    def __call__(self, w: Array, b: float = 0.0) -> Array:
        return self.data.X @ w + b

    def correlations(self, r: Array) -> Array:
        """Xᵀr, with each row at its weight."""
        return self.data.X.T @ (self.data.u * r)

    def mean(self, values: Matrix) -> Array:
        """What the intercept takes up of a vector, or of each column: nothing if there is none."""
        return self.intercept * (self.data.u @ values) / self.data.n

    def centred(self, values: Array) -> Array:
        return values - self.mean(values)

    def matrix(self) -> Matrix:
        """The matrix that turns (w, b) into η."""
        X, ones = self.data.X, np.ones((self.data.rows, 1))
        if not self.intercept:
            return X
        return sparse.hstack([X, ones], "csc") if self.data.is_sparse else np.hstack([X, ones])

    def split(self, x: Array) -> tuple[Array, float]:
        """w and b, from a vector that starts with them."""
        p = self.data.p
        return x[:p], float(x[p]) if self.intercept else 0.0
