"""f(v) = v·log v on v ≥ 0, the negative of the entropy."""

from dataclasses import dataclass

import numpy as np
import scipy

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Entropy(Scalar):
    def value(self, v: Array) -> Array:
        return -scipy.special.entr(v[:, 0])

    @np.errstate(divide="ignore")
    def subgradient(self, v: Array) -> Array:
        return np.log(np.maximum(v, 0)) + 1

    @np.errstate(divide="ignore", over="ignore")
    def second_derivative(self, v: Array) -> Array:
        return 1 / np.abs(v)

    def prox(self, v: Array, t: Array) -> Array:
        """Wright's ω(x) solves ω + log ω = x."""
        return t * scipy.special.wrightomega(v / t - 1 - np.log(t))

    @np.errstate(over="ignore")
    def conjugate(self, z: Array) -> Array:
        return np.exp(z[:, 0] - 1)
