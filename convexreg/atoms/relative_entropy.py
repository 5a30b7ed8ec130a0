"""f(x, y) = x·log(x/y) on x, y ≥ 0, for blocks of two entries."""

from dataclasses import dataclass

import numpy as np
import scipy

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.ranks import SUM_ROUNDING
from convexreg.atoms.roots import decreasing_root
from convexreg.core.arrays import Array

WIDEST_LOG = 600.0  # of x/y: just short of overflow


@dataclass(frozen=True)
class RelativeEntropy(Atom):
    searches = True

    def value(self, v: Array) -> Array:
        return scipy.special.rel_entr(v[:, 0], v[:, 1])

    @np.errstate(all="ignore")
    def subgradient(self, v: Array) -> Array:
        ratio = np.where(v.any(axis=1), np.abs(v[:, 0] / v[:, 1]), 1.0)
        slopes = np.column_stack([np.log(ratio) + 1, -ratio])
        below = (v < 0) | ((v == 0) & v.any(axis=1, keepdims=True))
        return np.where(below.any(axis=1, keepdims=True), np.where(below, -np.inf, 0.0), slopes)

    @np.errstate(all="ignore")
    def prox(self, v: Array, t: Array) -> Array:
        """Given L = log(x/y), x = x₀ − t(L + 1) and y = y₀ + t·exp L. Their ratio must be exp L."""
        t = np.broadcast_to(t, v.shape)
        (x0, y0), (t_x, t_y) = v.T, t.T

        def point(log_ratio: Array) -> tuple[Array, Array]:
            return x0 - t_x * (log_ratio + 1), y0 + t_y * np.exp(log_ratio)

        def excess(log_ratio: Array) -> Array:
            x, y = point(log_ratio)
            return np.maximum(x, 0) * np.exp(-log_ratio / 2) - y * np.exp(log_ratio / 2)

        limit = np.full(len(v), WIDEST_LOG)
        log_ratio = decreasing_root(excess, -limit, limit)
        (x, y), ratio = point(log_ratio), np.exp(log_ratio)
        # Take the coordinate that cancellation has harmed less, and the other from the ratio.
        by_x = np.abs(x0) + t_x * (np.abs(log_ratio) + 1) < ratio * (np.abs(y0) + t_y * ratio)
        y = np.where((x <= 0) & (y0 <= 0), 0.0, np.maximum(np.where(by_x, x / ratio, y), 0))
        return np.column_stack([ratio * y, y])

    @np.errstate(all="ignore")
    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        """The Hessian is qqᵀ/x, with q = (1, −x/y)."""
        u = self.prox(v, t)
        alive = u[:, 1:] > 0
        q = np.sqrt(t) * np.where(alive, np.column_stack([u[:, 1], -u[:, 0]]) / u[:, 1:], 1.0)
        strength = -1.0 * alive[:, 0] / (u[:, 0] + np.sum(q**2, axis=1))
        return Curvature.of_diagonal(np.broadcast_to(alive, v.shape)).plus(strength, q)

    @np.errstate(over="ignore")
    def conjugate(self, z: Array) -> Array:
        needed = np.exp(z[:, 0] - 1 - SUM_ROUNDING * (1 + np.abs(z[:, 0])))
        return np.where(needed + z[:, 1] <= 0, 0.0, np.inf)

    def allowed_steps(self, wanted: Array) -> Array:
        return wanted
