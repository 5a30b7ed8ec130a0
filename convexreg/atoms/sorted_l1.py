"""f(v) = Σ cᵢ·|v|₍ᵢ₎, for falling weights c ≥ 0 that start above 0: the SLOPE norm."""

import functools
from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.ranks import by_rank, falling, lowered_in_order, pooling
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class SortedL1(Atom):
    weights: tuple[float, ...]

    norm = even = definite = True

    @property
    def ranks(self) -> int:
        return len(set(self.weights))

    def value(self, v: Array) -> Array:
        return falling(np.abs(v)) @ self._c

    def subgradient(self, v: Array) -> Array:
        return np.sign(v) * by_rank(np.abs(v), self._c[None])

    def prox(self, v: Array, t: Array) -> Array:
        return np.sign(v) * np.maximum(lowered_in_order(np.abs(v), t * self._c), 0)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        u = self.prox(v, t)
        return pooling(np.abs(u), np.sign(u))

    def dual_norm(self, z: Array) -> Array:
        return np.max(np.cumsum(falling(np.abs(z)), axis=1) / np.cumsum(self._c), axis=1)

    @functools.cached_property
    def _c(self) -> Array:
        return np.array(self.weights)
