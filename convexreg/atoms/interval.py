"""The constraint low ≤ v ≤ high. Either end may be infinite, and equal ends make an equation."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.curvature import Curvature
from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Interval(Scalar):
    low: float = -np.inf
    high: float = np.inf

    indicator = True

    def value(self, v: Array) -> Array:
        return np.where((v[:, 0] >= self.low) & (v[:, 0] <= self.high), 0.0, np.inf)

    def subgradient(self, v: Array) -> Array:
        return np.where(v < self.low, -np.inf, np.where(v > self.high, np.inf, 0.0))

    def prox(self, v: Array, t: Array) -> Array:
        return np.clip(v, self.low, self.high)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        return Curvature.of_diagonal((v > self.low) & (v < self.high))

    def conjugate(self, z: Array) -> Array:
        return (z * np.where(z > 0, self.high, np.where(z < 0, self.low, 0.0)))[:, 0]
