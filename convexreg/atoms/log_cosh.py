"""f(v) = log cosh v."""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class LogCoshAtom(Scalar):
    """Its prox, conjugate and curvature follow from its slope."""

    smooth = even = definite = True

    def value(self, v: Array) -> Array:
        size = np.abs(v[:, 0])
        near = np.log1p(2 * np.sinh(np.minimum(size, 1) / 2) ** 2)  # keeps its digits near 0
        return np.where(size < 1, near, np.logaddexp(size, -size) - np.log(2))

    def subgradient(self, v: Array) -> Array:
        return np.tanh(v)
