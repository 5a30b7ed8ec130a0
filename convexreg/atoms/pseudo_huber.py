"""f(v) = δ√(δ² + v²) − δ², which is near v²/2 at 0 and grows like δ|v|.

Its prox solves a quartic, and is found by a search.
"""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.euclidean import Euclidean
from convexreg.atoms.scalar import Scalar, Spelling
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class PseudoHuber(Scalar):
    delta: float

    smooth = even = definite = True

    @classmethod
    def standing_for(cls, atom: Atom, fixed: Array, slope: float) -> Spelling | None:
        """‖(av, k)‖₂ = k + k·f(aδv/k)/δ², for any δ. With δ = k/a the argument is v itself."""
        k = np.linalg.norm(fixed, axis=1)
        if atom != Euclidean() or not k.all():
            return None
        delta = float(k[0] / slope) if np.all(k == k[0]) else 1.0
        return Spelling(cls(delta), k / delta**2, slope * delta / k, k)

    def value(self, v: Array) -> Array:
        size = np.abs(v[:, 0])
        return size * (size / (1 + np.hypot(1, size / self.delta)))  # nothing cancels near 0

    def subgradient(self, v: Array) -> Array:
        return v / np.hypot(1, v / self.delta)

    def second_derivative(self, v: Array) -> Array:
        return np.hypot(1, v / self.delta) ** -3

    def conjugate(self, z: Array) -> Array:
        room = np.sqrt(np.maximum(1 - (z / self.delta) ** 2, 0))
        return np.where(np.abs(z) <= self.delta, z**2 / (1 + room), np.inf)[:, 0]
