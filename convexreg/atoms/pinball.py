"""f(v) = max(left·v, right·v), with slopes left ≤ 0 ≤ right. The default is max(v, 0)."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.curvature import Curvature
from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Pinball(Scalar):
    left: float = 0.0
    right: float = 1.0

    norm = True

    def __post_init__(self) -> None:
        vars(self).update(definite=self.left < 0 < self.right)

    def value(self, v: Array) -> Array:
        return np.maximum(self.left * v, self.right * v)[:, 0]

    def subgradient(self, v: Array) -> Array:
        return self.left * (v < 0) + self.right * (v > 0)

    def prox(self, v: Array, t: Array) -> Array:
        return v - np.minimum(np.maximum(v, t * self.left), t * self.right)

    def split(self, v: Array, t: Array) -> tuple[Array, Array]:
        return self.prox(v, t), np.minimum(np.maximum(v / t, self.left), self.right)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        return Curvature.of_diagonal((v < t * self.left) | (v > t * self.right))

    def conjugate(self, z: Array) -> Array:
        return np.where((z >= self.left) & (z <= self.right), 0.0, np.inf)[:, 0]
