"""f(v) = exp v."""

from dataclasses import dataclass

import numpy as np
import scipy

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Exponential(Scalar):
    smooth = True
    unit = 1.0

    def value(self, v: Array) -> Array:
        return self.subgradient(v)[:, 0]

    @np.errstate(over="ignore")
    def subgradient(self, v: Array) -> Array:
        return np.exp(v)

    def second_derivative(self, v: Array) -> Array:
        return self.subgradient(v)

    def prox(self, v: Array, t: Array) -> Array:
        """The move m = v − u solves m + log m = v + log t, which is Wright's ω."""
        move = scipy.special.wrightomega(v + np.log(t))
        return np.where(move < 1, v - move, np.log(np.maximum(move, 1) / t))

    def conjugate(self, z: Array) -> Array:
        return -scipy.special.entr(z[:, 0]) - z[:, 0]
