"""f(v) = −Π vᵢ^aᵢ on v ≥ 0, for weights a > 0 that add up to 1."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.negative_log import NegativeLog
from convexreg.atoms.ranks import SUM_ROUNDING
from convexreg.atoms.roots import decreasing_root
from convexreg.atoms.scalar import HUGE
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class GeometricMean(Atom):
    weights: tuple[float, ...]

    searches = True

    def value(self, v: Array) -> Array:
        return np.where((v >= 0).all(axis=1), -self._mean(v)[:, 0], np.inf)

    @np.errstate(all="ignore")
    def subgradient(self, v: Array) -> Array:
        v = np.where(v.any(axis=1, keepdims=True), v, 1.0)  # at 0, any slope of the cone will do
        return np.where(v > 0, -self._mean(v) * self.weights / v, -np.inf)

    @np.errstate(all="ignore")
    def prox(self, v: Array, t: Array) -> Array:
        """Given G = −f(u), each entry solves u − t·a·G/u = v. Their mean must be G."""
        steps = t * self.weights

        def entries(mean: Array) -> Array:
            return NegativeLog().prox(v, steps * mean)

        size = (np.abs(v) + steps) / self._mean(1 / steps + 0 * v) / steps
        high = 4 * size.max(axis=1, keepdims=True) + 4 * self._mean(np.abs(v) + steps)
        mean = decreasing_root(lambda g: np.log(self._mean(entries(g)) / g), high / HUGE, high)
        return np.where(self._is_slope(v / t)[:, None], 0.0, entries(mean))

    @np.errstate(all="ignore")
    def prox_at_level(self, v: Array, t: Array, level: Array) -> Array:
        """So a power cone's projection takes one root (Hien, 2015)."""
        return np.where(level < 0, NegativeLog().prox(v, -level * t * self.weights), v.clip(0))

    @np.errstate(all="ignore")
    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        u = self.prox(v, t)
        mean, steps = self._mean(u), t * self.weights
        kept = np.where(mean > 0, u**2 / (u**2 + steps * mean), 0.0)
        pull = np.nan_to_num(kept * np.sqrt(t * mean) * self.weights / u)
        total = kept @ self.weights
        return Curvature.of_diagonal(kept).plus(np.where(total > 0, 1 / total, 0.0), pull)

    def conjugate(self, z: Array) -> Array:
        return np.where(self._is_slope(z), 0.0, np.inf)

    def allowed_steps(self, wanted: Array) -> Array:
        return wanted

    def _mean(self, v: Array) -> Array:
        return np.prod(np.abs(v) ** self.weights, axis=1, keepdims=True)

    def _is_slope(self, z: Array) -> Array:
        enough = self._mean(z / self.weights)[:, 0] >= 1 - SUM_ROUNDING * z.shape[1]
        return (z <= 0).all(axis=1) & enough
