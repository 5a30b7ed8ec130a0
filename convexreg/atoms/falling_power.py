"""The convex powers that fall, on v ≥ 0: f(v) = −v^q for 0 < q < 1, and v^q for q < 0."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.power import NEWTON_STEPS, SETTLED
from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class FallingPower(Scalar):
    q: float

    @np.errstate(all="ignore")
    def value(self, v: Array) -> Array:
        return np.where(v >= 0, -np.sign(self.q) * np.abs(v) ** self.q, np.inf)[:, 0]

    @np.errstate(all="ignore")
    def subgradient(self, v: Array) -> Array:
        return np.where(v > 0, -abs(self.q) * np.abs(v) ** (self.q - 1), -np.inf)

    @np.errstate(all="ignore")
    def second_derivative(self, v: Array) -> Array:
        return abs(self.q) * (1 - self.q) * np.abs(v) ** (self.q - 2)

    @np.errstate(divide="ignore")
    def prox(self, v: Array, t: Array) -> Array:
        """Solves u + max(−v, 0) = max(v, 0) + k·u^(−m) by Newton's method in log u."""
        log_k, m = np.log(t * abs(self.q)), 1 - self.q
        above, below = np.log(np.maximum(v, 0)), np.log(np.maximum(-v, 0))
        log_u = np.minimum(np.maximum(above, log_k / (1 + m)), (log_k - below) / m)
        for _ in range(NEWTON_STEPS):
            push = log_k - m * log_u
            left, right = np.logaddexp(log_u, below), np.logaddexp(above, push)
            step = (left - right) / (np.exp(log_u - left) + m * np.exp(push - right))
            log_u = log_u - step
            if np.all(np.abs(step) <= SETTLED / (1 + m)):
                break
        return np.exp(log_u)

    @np.errstate(all="ignore")
    def conjugate(self, z: Array) -> Array:
        q, size = self.q, np.abs(z[:, 0])
        at_best = np.sign(q) * (1 - q) * (size / abs(q)) ** (q / (q - 1))
        return np.where(z[:, 0] <= 0, at_best, np.inf)
