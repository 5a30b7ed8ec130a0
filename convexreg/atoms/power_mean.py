"""f(v) = −(Σ vᵢ^p)^(1/p) on v ≥ 0, for p < 1 and not 0. At p = −1 it gives the harmonic mean."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.falling_power import FallingPower
from convexreg.atoms.p_norm import length_jacobian, p_length
from convexreg.atoms.ranks import SUM_ROUNDING
from convexreg.atoms.roots import decreasing_root
from convexreg.atoms.scalar import TINY
from convexreg.core.arrays import EPS, Array


@dataclass(frozen=True)
class PowerMean(Atom):
    p: float

    searches = True

    def value(self, v: Array) -> Array:
        return np.where((v >= 0).all(axis=1), -p_length(v, self.p)[:, 0], np.inf)

    @np.errstate(all="ignore")
    def subgradient(self, v: Array) -> Array:
        v = np.where(v.any(axis=1, keepdims=True), v, 1.0)  # at 0, any slope of the cone will do
        above = np.maximum(v, TINY)
        slopes = -((above / p_length(above, self.p)) ** (self.p - 1))
        return np.where((v < 0).any(axis=1, keepdims=True), np.where(v < 0, -np.inf, 0), slopes)

    @np.errstate(all="ignore")
    def prox(self, v: Array, t: Array) -> Array:
        """Given N = −f(u), the direction u/N is the prox of a power. Its mean must be 1."""
        size = np.abs(v).max(axis=1, keepdims=True) + t

        def direction(length: Array) -> Array:
            return FallingPower(self.p).prox(v / length, t / (abs(self.p) * length))

        widest = v.shape[1] ** abs(1 / self.p)
        low, high = EPS**2 * size, 4 * widest**2 * size
        length = decreasing_root(lambda n: np.log(p_length(direction(n), self.p)), low, high)
        # With no root the mean stays 0, and the point only moves into the domain.
        return np.where(length > low, length * direction(length), np.maximum(v, 0))

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        return length_jacobian(self.prox(v, t), t, self.p)

    def conjugate(self, z: Array) -> Array:
        return np.where(self._is_slope(z), 0.0, np.inf)

    def _is_slope(self, z: Array) -> Array:
        enough = p_length(z, self.p / (self.p - 1))[:, 0] >= 1 - SUM_ROUNDING * z.shape[1]
        return (z <= 0).all(axis=1) & enough
