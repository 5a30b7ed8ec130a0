"""f(v) = |v|."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.curvature import Curvature
from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Absolute(Scalar):
    norm = even = definite = True
    exponent = 1.0

    def value(self, v: Array) -> Array:
        return np.abs(v[:, 0])

    def subgradient(self, v: Array) -> Array:
        return np.sign(v)

    def prox(self, v: Array, t: Array) -> Array:
        return v - np.minimum(np.maximum(v, -t), t)

    def split(self, v: Array, t: Array) -> tuple[Array, Array]:
        cut = np.minimum(np.maximum(v, -t), t)
        return v - cut, cut / t

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        return Curvature.of_diagonal(np.abs(v) > t)

    def conjugate(self, z: Array) -> Array:
        return np.where(np.abs(z[:, 0]) <= 1, 0.0, np.inf)

    def dual_norm(self, z: Array) -> Array:
        return np.abs(z[:, 0])
