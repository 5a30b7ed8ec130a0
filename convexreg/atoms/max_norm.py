"""f(v) = ‖v‖∞ = max|vᵢ|."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.ranks import cut_level
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class MaxNorm(Atom):
    norm = even = definite = True

    def value(self, v: Array) -> Array:
        return np.abs(v).max(axis=1)

    def subgradient(self, v: Array) -> Array:
        largest = np.abs(v) == self.value(v)[:, None]
        return np.sign(v) * largest / largest.sum(axis=1, keepdims=True)

    def prox(self, v: Array, t: Array) -> Array:
        level = np.maximum(cut_level(np.abs(v), t), 0)
        return np.clip(v, -level, level)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        level = cut_level(np.abs(v), t)
        cut = np.abs(v) >= level
        together = (level[:, 0] > 0) / cut.sum(axis=1)
        return Curvature.of_diagonal(~cut).plus(together, np.sign(v) * cut)

    def dual_norm(self, z: Array) -> Array:
        return np.abs(z).sum(axis=1)
