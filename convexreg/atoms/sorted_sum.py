"""f(v) = Σ cᵢ·v₍ᵢ₎: the first of the falling weights c on the largest entry, and so on down."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.ranks import by_rank, falling, is_mix_of_orders, lowered_in_order, pooling
from convexreg.atoms.sorted_l1 import SortedL1
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class SortedSum(Atom):
    weights: tuple[float, ...]

    @property
    def ranks(self) -> int:
        return len(set(self.weights))

    def value(self, v: Array) -> Array:
        return falling(v) @ self.weights

    def subgradient(self, v: Array) -> Array:
        return by_rank(v, np.array([self.weights]))

    def prox(self, v: Array, t: Array) -> Array:
        return lowered_in_order(v, t * self.weights)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        return pooling(self.prox(v, t), np.ones(v.shape))

    def conjugate(self, z: Array) -> Array:
        return np.where(is_mix_of_orders(z, np.array(self.weights)), 0.0, np.inf)

    def of_magnitudes(self) -> Atom | None:
        return SortedL1(self.weights) if self.weights[0] > 0 <= self.weights[-1] else None
