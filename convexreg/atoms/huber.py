"""f(v) = v²/2 up to |v| = δ, and δ|v| − δ²/2 beyond."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Huber(Scalar):
    delta: float

    smooth = even = definite = True

    def value(self, v: Array) -> Array:
        size = np.abs(v[:, 0])
        inner = np.minimum(size, self.delta)
        return inner * (size - inner / 2)

    def subgradient(self, v: Array) -> Array:
        return np.clip(v, -self.delta, self.delta)

    def second_derivative(self, v: Array) -> Array:
        return 1.0 * (np.abs(v) <= self.delta)

    def prox(self, v: Array, t: Array) -> Array:
        inner = v / (1 + t)
        return np.where(np.abs(inner) <= self.delta, inner, v - t * self.delta * np.sign(v))

    def conjugate(self, z: Array) -> Array:
        return np.where(np.abs(z) <= self.delta, z**2 / 2, np.inf)[:, 0]
