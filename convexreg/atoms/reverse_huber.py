"""f(v) = |v| up to the knee k, and (v² + k²)/2k beyond."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class ReverseHuber(Scalar):
    knee: float

    even = definite = True

    def value(self, v: Array) -> Array:
        size, k = np.abs(v[:, 0]), self.knee
        return np.where(size <= k, size, (size**2 + k**2) / (2 * k))

    def subgradient(self, v: Array) -> Array:
        return np.where(np.abs(v) <= self.knee, np.sign(v), v / self.knee)

    def second_derivative(self, v: Array) -> Array:
        return np.where(v == 0, np.inf, (np.abs(v) > self.knee) / self.knee)

    def prox(self, v: Array, t: Array) -> Array:
        near = np.abs(v) <= self.knee + t
        return np.where(near, v - np.clip(v, -t, t), v / (1 + t / self.knee))

    def conjugate(self, z: Array) -> Array:
        return self.knee / 2 * np.maximum(z[:, 0] ** 2 - 1, 0)
