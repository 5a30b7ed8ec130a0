"""f(v) = log Σ exp vᵢ."""

from dataclasses import dataclass

import numpy as np
import scipy

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.maximum import Maximum
from convexreg.atoms.ranks import cut_level
from convexreg.atoms.roots import decreasing_root
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class LogSumExp(Atom):
    smooth = searches = True

    def value(self, v: Array) -> Array:
        return np.logaddexp.reduce(v, axis=1)

    def subgradient(self, v: Array) -> Array:
        sizes = np.exp(v - v.max(axis=1, keepdims=True))
        return sizes / sizes.sum(axis=1, keepdims=True)

    def curvature(self, v: Array) -> Curvature:
        shares = self.subgradient(v)
        return Curvature.of_diagonal(shares).plus(-1.0, shares)

    def prox(self, v: Array, t: Array) -> Array:
        """Given L = f(u), each move mᵢ solves m + log m = vᵢ − L + log t. They add up to t."""

        def moves(level: Array) -> Array:
            return scipy.special.wrightomega(v - level + np.log(t))

        level = decreasing_root(
            lambda level: moves(level).sum(axis=1, keepdims=True) - t,
            cut_level(v, t),
            self.value(v)[:, None],
        )
        move = moves(level)
        return np.where(move < 1, v - move, level + np.log(np.maximum(move, 1) / t))

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        shares = self.subgradient(self.prox(v, t))
        kept = 1 / (1 + t * shares)
        return Curvature.of_diagonal(kept).plus(t[:, 0] / (shares * kept).sum(1), shares * kept)

    def conjugate(self, z: Array) -> Array:
        return Maximum().conjugate(z) - scipy.special.entr(z).sum(axis=1)
