"""f(v) = |v|^q, for q > 1."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array

NEWTON_STEPS = 100  # a guard: it takes about six
SETTLED = 1e-9  # of a Newton step in log u, after which the error is its square


@dataclass(frozen=True)
class Power(Scalar):
    q: float

    even = definite = True

    def __post_init__(self) -> None:
        vars(self).update(exponent=self.q, smooth=self.q >= 2)

    @np.errstate(over="ignore")
    def value(self, v: Array) -> Array:
        return np.abs(v[:, 0]) ** self.q

    @np.errstate(over="ignore")
    def subgradient(self, v: Array) -> Array:
        return self.q * np.sign(v) * np.abs(v) ** (self.q - 1)

    def kink(self, blocks: int) -> tuple[Array, Array]:
        return np.zeros((blocks, 1)), np.zeros((blocks, 1))

    @np.errstate(over="ignore", divide="ignore")
    def second_derivative(self, v: Array) -> Array:
        return self.q * (self.q - 1) * np.abs(v) ** (self.q - 2)

    def prox(self, v: Array, t: Array) -> Array:
        """Solves u + tq·u^(q−1) = |v|, which is convex in log u, so Newton descends to it."""
        target, log_tq, slope = np.log(np.abs(v) + (v == 0)), np.log(t * self.q), self.q - 1
        log_u = np.minimum(target, (target - log_tq) / slope)
        for _ in range(NEWTON_STEPS):
            total = np.logaddexp(log_u, log_tq + slope * log_u)
            share = np.exp(log_u - total)
            step = (total - target) / (share + slope * (1 - share))
            log_u = log_u - step
            if np.all(step <= SETTLED / self.q):
                break
        return np.sign(v) * np.exp(log_u)

    @np.errstate(over="ignore")
    def conjugate(self, z: Array) -> Array:
        return (self.q - 1) * (np.abs(z[:, 0]) / self.q) ** (self.q / (self.q - 1))
