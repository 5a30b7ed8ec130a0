"""f(v) = max(v, 0)^q, for q > 1. At q = 2 it is the squared hinge."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.power import Power
from convexreg.atoms.scalar import Scalar
from convexreg.atoms.square import Square
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class PositivePower(Scalar):
    q: float

    def __post_init__(self) -> None:
        vars(self).update(smooth=self.q >= 2)

    def value(self, v: Array) -> Array:
        return self.of_magnitudes().value(np.maximum(v, 0))

    def subgradient(self, v: Array) -> Array:
        return self.of_magnitudes().subgradient(np.maximum(v, 0))

    def kink(self, blocks: int) -> tuple[Array, Array]:
        return self.of_magnitudes().kink(blocks)

    def second_derivative(self, v: Array) -> Array:
        return np.where(v > 0, self.of_magnitudes().second_derivative(v), 0.0)

    def prox(self, v: Array, t: Array) -> Array:
        return np.where(v > 0, self.of_magnitudes().prox(v, t), v)

    def conjugate(self, z: Array) -> Array:
        return np.where(z[:, 0] >= 0, self.of_magnitudes().conjugate(z), np.inf)

    def of_magnitudes(self) -> Scalar:
        return Square() if self.q == 2 else Power(self.q)
