"""f(v) = ‖v‖ₚ, for 1 < p < ∞."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.power import Power
from convexreg.atoms.roots import decreasing_root
from convexreg.core.arrays import EPS, Array


@np.errstate(all="ignore")
def p_length(v: Array, p: float) -> Array:
    """(Σ|vᵢ|^p)^(1/p) as a column, for any p but 0, with no overflow."""
    unit = (np.max if p > 0 else np.min)(np.abs(v), axis=1, keepdims=True)
    scaled = np.sum(np.abs(v / unit) ** p, axis=1, keepdims=True) ** (1 / p)
    return np.where(unit > 0, unit * scaled, 0.0)


@np.errstate(all="ignore")
def length_jacobian(u: Array, t: Array, p: float) -> Curvature:
    """(I + t·Hessian)⁻¹ at the prox u, for ‖u‖ₚ above p = 1 and −‖u‖ₚ below."""
    length = p_length(u, p)
    direction, strength = np.abs(u / length), t * abs(p - 1) / length
    kept = np.where(length > 0, 1 / (1 + strength * direction ** (p - 2)), u != 0)
    pull = np.nan_to_num(kept * np.sign(u) * direction ** (p - 1))
    total = np.sum(kept * np.where(length > 0, direction**p, 0.0), axis=1, keepdims=True)
    return Curvature.of_diagonal(kept).plus(
        np.where(total * length > 0, strength / total, 0.0), pull
    )


@dataclass(frozen=True)
class PNorm(Atom):
    p: float

    norm = even = definite = searches = True

    def value(self, v: Array) -> Array:
        return p_length(v, self.p)[:, 0]

    def subgradient(self, v: Array) -> Array:
        length = p_length(v, self.p)
        return np.sign(v) * np.abs(v / np.where(length > 0, length, 1)) ** (self.p - 1)

    def prox(self, v: Array, t: Array) -> Array:
        """Given N = ‖u‖ₚ, the direction u/N is the prox of a power. Its length must be 1."""
        whole, moved = p_length(v, self.p), self.dual_norm(v)[:, None] > t
        high = np.where(moved, whole, 1.0)

        def direction(length: Array) -> Array:
            entries = Power(self.p).prox(v / length, t / (self.p * length))
            return entries * moved

        low = np.where(moved, EPS**2 * high, high)
        length = decreasing_root(lambda n: p_length(direction(n), self.p) - 1, low, high)
        return length * direction(length)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        return length_jacobian(self.prox(v, t), t, self.p)

    def dual_norm(self, z: Array) -> Array:
        return p_length(z, self.p / (self.p - 1))[:, 0]
