"""f(v) = −log v."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class NegativeLog(Scalar):
    @np.errstate(divide="ignore")
    def value(self, v: Array) -> Array:
        return -np.log(np.maximum(v[:, 0], 0))

    @np.errstate(all="ignore")
    def subgradient(self, v: Array) -> Array:
        return np.where(v > 0, -1 / v, -np.inf)

    @np.errstate(all="ignore")
    def second_derivative(self, v: Array) -> Array:
        return 1 / v**2

    def prox(self, v: Array, t: Array) -> Array:
        """The positive root of u² − vu − t, without cancellation."""
        larger = (np.abs(v) + np.hypot(v, 2 * np.sqrt(t))) / 2
        return np.where(v > 0, larger, t / larger)

    def conjugate(self, z: Array) -> Array:
        return self.value(-z) - 1
