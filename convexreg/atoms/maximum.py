"""f(v) = max vᵢ."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.max_norm import MaxNorm
from convexreg.atoms.ranks import cut_level, is_mix_of_orders
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Maximum(Atom):
    def value(self, v: Array) -> Array:
        return v.max(axis=1)

    def subgradient(self, v: Array) -> Array:
        largest = v == self.value(v)[:, None]
        return largest / largest.sum(axis=1, keepdims=True)

    def prox(self, v: Array, t: Array) -> Array:
        return np.minimum(v, cut_level(v, t))

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        cut = v >= cut_level(v, t)
        return Curvature.of_diagonal(~cut).plus(1 / cut.sum(axis=1), 1.0 * cut)

    def conjugate(self, z: Array) -> Array:
        return np.where(is_mix_of_orders(z, np.eye(1, z.shape[1])[0]), 0.0, np.inf)

    def of_magnitudes(self) -> Atom:
        return MaxNorm()
