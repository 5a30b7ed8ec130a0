"""f(v) = ‖v‖₂."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Euclidean(Atom):
    norm = even = definite = True

    def value(self, v: Array) -> Array:
        return np.sqrt(np.einsum("bw,bw->b", v, v))

    def subgradient(self, v: Array) -> Array:
        length = self.value(v)[:, None]
        return v / np.where(length > 0, length, 1)

    def prox(self, v: Array, t: Array) -> Array:
        return v * self._kept(v, t)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        kept = self._kept(v, t)
        across = Curvature.of_diagonal(np.broadcast_to(kept, v.shape))
        return across.plus(np.where(kept > 0, 1 - kept, 0), self.subgradient(v))

    def dual_norm(self, z: Array) -> Array:
        return self.value(z)

    def _kept(self, v: Array, t: Array) -> Array:
        """The share of each block that the prox keeps."""
        return 1 - t / np.maximum(self.value(v)[:, None], t)
