"""The linear predictor η = Xw + b, in NumPy. `formulations.linear_predictor` is CVXPY's.

With k responses, w is p × k, b has k entries and η is n × k. Where one vector must hold them, as in
a `Composite`, each matrix is listed row by row.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Intercept, Matrix, as_intercept, by_rows
from convexreg.core.data import Dataset


class LinearPredictor(NamedTuple):
    data: Dataset
    intercept: bool

    def __call__(self, w: Array, b: Intercept = 0.0) -> Array:
        return self.data.X @ w + b

    def correlations(self, r: Array) -> Array:
        """Xᵀr, with each row at its weight."""
        return self.data.X.T @ (by_rows(self.data.u, r) * r)

    def mean(self, values: Matrix) -> Array:
        """What the intercept takes up of a vector, or of each column: nothing if there is none."""
        return self.intercept * (self.data.u @ values) / self.data.n

    def centred(self, values: Array) -> Array:
        return values - self.mean(values)

    def columns(self) -> Matrix:
        """X, with a column of ones for any intercept."""
        X, ones = self.data.X, np.ones((self.data.rows, 1))
        if not self.intercept:
            return X
        return sparse.hstack([X, ones], "csc") if self.data.is_sparse else np.hstack([X, ones])

    def matrix(self) -> Matrix:
        """The matrix that turns the vector (w, b) into the entries of η."""
        X = self.columns()
        return X if self.data.k == 1 else sparse.kron(X, sparse.eye_array(self.data.k), "csc")

    def split(self, x: Array) -> tuple[Array, Intercept]:
        """w and b, from a vector that starts with them."""
        p, *responses = self.data.shape
        rows = x[: (p + self.intercept) * self.data.k].reshape(-1, *responses)
        return rows[:p], as_intercept(rows[p]) if self.intercept else 0.0

    def joined(self, w: Array, b: Intercept) -> Array:
        """The vector that `split` takes apart."""
        return np.append(w, np.broadcast_to(b, w.shape[1:]) if self.intercept else ())
