"""f(v) = min Σ c_g‖v_g‖₂ over the ways to write v = Σ v_g, with v_g zero outside group g."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.scalar import TINY
from convexreg.core.arrays import EPS, Array, Matrix

NEWTON_STEPS = 200  # a guard: it takes about ten
SETTLED = 1e-14  # of a group's price, in the slope of the cost
LEAST_DAMPING = 1e-12  # keeps Newton's system solvable where two groups coincide


@dataclass(frozen=True)
class LatentGroups(Atom):
    groups: tuple[tuple[int, ...], ...]
    weights: tuple[float, ...]

    norm = even = definite = True

    def value(self, v: Array) -> Array:
        shares = self._all_shares(v, np.zeros(len(v)))
        spread = np.maximum(shares @ self._members, TINY)
        return (np.sum(v * (v / spread), axis=1) + shares @ self._c**2) / 2

    def subgradient(self, v: Array) -> Array:
        return v / np.maximum(self._all_shares(v, np.zeros(len(v))) @ self._members, TINY)

    def prox(self, v: Array, t: Array) -> Array:
        spread = self._all_shares(v, t[:, 0]) @ self._members
        return v * spread / (spread + t)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        """I less the derivative of the projection on the groups' balls that are in use."""
        shares = self._all_shares(v, t[:, 0])
        lost = t / (shares @ self._members + t)
        normals = (shares > 0)[:, :, None] * self._members.toarray() * (v * lost**1.5)[:, None, :]
        _, sizes, axes = np.linalg.svd(normals, full_matrices=False)
        independent = sizes > EPS * v.shape[1] * sizes[:, :1]
        return Curvature(1 - lost, axes * np.sqrt(lost)[:, None, :], 1.0 * independent)

    def dual_norm(self, z: Array) -> Array:
        return np.max(np.sqrt(self._members @ z.T**2).T / self._c, axis=1)

    @functools.cached_property
    def _c(self) -> Array:
        return np.array(self.weights)

    @functools.cached_property
    def _members(self) -> Matrix:
        columns, ends = np.concatenate(self.groups), np.cumsum([0, *map(len, self.groups)])
        return sparse.csr_array((np.ones(len(columns)), columns, ends))

    def _all_shares(self, v: Array, t: Array) -> Array:
        return np.array([self._shares(row, step) for row, step in zip(v, t, strict=True)])

    def _shares(self, v: Array, t: float) -> Array:
        """The η ≥ 0 that minimizes Σⱼ vⱼ²/(t + Σ_{g∋j} η_g) + Σ c_g²η_g, by projected Newton.

        At t = 0 half the minimum is f(v), and at t > 0 it gives the prox.
        """
        eta = np.maximum(np.sqrt(self._members @ v**2) / self._c - t, 0)
        live = np.flatnonzero(eta)  # a group that is too small alone stays out
        if not len(live):
            return eta
        members, prices = self._members[live].toarray(), self._c[live] ** 2
        covered = members.any(axis=0) & (v != 0)
        members, squares, x = members[:, covered], v[covered] ** 2, eta[live]

        def cost(x: Array) -> float:
            with np.errstate(divide="ignore"):
                return float(np.sum(squares / (t + x @ members)) + prices @ x)

        for _ in range(NEWTON_STEPS):
            x = x * np.sqrt(
                members @ (squares / (t + x @ members) ** 2) / prices
            )  # always descends
            total = t + x @ members
            slope = prices - members @ (squares / total**2)
            hessian = 2 * (members * (squares / total**3)) @ members.T
            if np.all(np.where(x > 0, np.abs(slope), -slope) <= SETTLED * prices):
                break
            second_derivative = hessian.diagonal()
            free, step = x * second_derivative > slope, -x
            right = -slope[free] - hessian[np.ix_(free, ~free)] @ step[~free]
            damping = second_derivative[free] * max(
                LEAST_DAMPING, 0.01 * np.abs(slope / prices)[free].max(initial=0)
            )
            if free.any():
                step[free] = linalg.lapack.dgesv(
                    hessian[np.ix_(free, free)] + np.diag(damping), right
                )[2]
            current = cost(x) * (1 + 4 * EPS)
            trials = (np.maximum(x + step / 2**k, 0) for k in range(30))
            x = next((trial for trial in trials if cost(trial) <= current), x)
        eta[live] = x
        return eta
