"""f(v) = v²."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Square(Scalar):
    smooth = quadratic = even = definite = True
    exponent = 2.0

    def value(self, v: Array) -> Array:
        return v[:, 0] ** 2

    def subgradient(self, v: Array) -> Array:
        return 2 * v

    def second_derivative(self, v: Array) -> Array:
        return np.full(v.shape, 2.0)

    def prox(self, v: Array, t: Array) -> Array:
        return v / (1 + 2 * t)

    def conjugate(self, z: Array) -> Array:
        return z[:, 0] ** 2 / 4

    def dual_norm(self, z: Array) -> Array:
        return np.where(z[:, 0] == 0, 0.0, np.inf)
