"""A convex function that is finite everywhere, and known only by its value and a subgradient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Opaque(Atom):
    name: str
    evaluate: Callable[[Array], tuple[float, Array]]  # one block ↦ its value and a subgradient

    opaque = True

    def value(self, v: Array) -> Array:
        return np.array([self.evaluate(block)[0] for block in v])

    def subgradient(self, v: Array) -> Array:
        return np.array([self.evaluate(block)[1] for block in v])
