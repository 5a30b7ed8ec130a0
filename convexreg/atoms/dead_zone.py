"""f(v) = max(|v| − ε, 0)."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.curvature import Curvature
from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class DeadZone(Scalar):
    epsilon: float

    even = True

    def value(self, v: Array) -> Array:
        return np.maximum(np.abs(v[:, 0]) - self.epsilon, 0)

    def subgradient(self, v: Array) -> Array:
        return np.sign(v) * (np.abs(v) > self.epsilon)

    def prox(self, v: Array, t: Array) -> Array:
        size = np.abs(v)
        return np.sign(v) * np.maximum(np.minimum(size, self.epsilon), size - t)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        beyond = np.abs(v) - self.epsilon
        return Curvature.of_diagonal((beyond < 0) | (beyond > t))

    def conjugate(self, z: Array) -> Array:
        size = np.abs(z[:, 0])
        return np.where(size <= 1, self.epsilon * size, np.inf)
