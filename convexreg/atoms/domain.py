"""0·f: the constraint that v lies where f is finite, or on the edge of that set."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Domain(Atom):
    atom: Atom

    indicator = True

    def value(self, v: Array) -> Array:
        return np.where(self.atom.value(v) < np.inf, 0.0, np.inf)

    def subgradient(self, v: Array) -> Array:
        return np.zeros(v.shape)

    def prox(self, v: Array, t: Array) -> Array:
        return np.where(self.value(v)[:, None] > 0, self.atom.moved_inside(v, t), v)

    def allowed_steps(self, wanted: Array) -> Array:
        return self.atom.allowed_steps(wanted)

    def typical_sizes(self, known: Array) -> Array:
        return self.atom.typical_sizes(known)
