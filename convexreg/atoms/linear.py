"""f(v) = v. With a constant argument it is a constant."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Linear(Scalar):
    smooth = quadratic = True

    def value(self, v: Array) -> Array:
        return v[:, 0]

    def subgradient(self, v: Array) -> Array:
        return np.ones(v.shape)

    def second_derivative(self, v: Array) -> Array:
        return np.zeros(v.shape)

    def prox(self, v: Array, t: Array) -> Array:
        return v - t

    def conjugate(self, z: Array) -> Array:
        return np.where(z[:, 0] == 1, 0.0, np.inf)
