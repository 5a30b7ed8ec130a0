"""f(v) = log(1 + exp v)."""

from dataclasses import dataclass

import numpy as np
import scipy

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Softplus(Scalar):
    smooth = True
    unit = 1.0

    def value(self, v: Array) -> Array:
        return np.logaddexp(0, v[:, 0])

    def subgradient(self, v: Array) -> Array:
        return scipy.special.expit(v)

    def second_derivative(self, v: Array) -> Array:
        return scipy.special.expit(v) * scipy.special.expit(-v)

    def conjugate(self, z: Array) -> Array:
        return -scipy.special.entr(z[:, 0]) - scipy.special.entr(1 - z[:, 0])
