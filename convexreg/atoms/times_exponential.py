"""f(v) = v·exp v on v ≥ 0."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class TimesExponential(Scalar):
    definite = True

    @np.errstate(over="ignore")
    def value(self, v: Array) -> Array:
        return np.where(v >= 0, v * np.exp(v), np.inf)[:, 0]

    @np.errstate(over="ignore")
    def subgradient(self, v: Array) -> Array:
        return np.where(v >= 0, (1 + v) * np.exp(v), -np.inf)
