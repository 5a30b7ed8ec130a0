"""A term made differentiable: its Moreau envelope  min over u of  c·f(u) + ‖u − v‖²/2t.

The minimizer u and the gradient z = (v − u)/t always satisfy z ∈ c·∂f(u). A term that is smooth
already is left as it is, so that u = v. Moreau (1965), "Proximité et dualité dans un espace
hilbertien".
"""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np

from convexreg.atoms.curvature import Curvature
from convexreg.composite.scales import Scales
from convexreg.composite.term import Term
from convexreg.core.arrays import EPS, Array

# A multiplier that should be 0 only shrinks, and is never small beside itself. At this share of
# its typical size it is 0: ten million times less than one rounding of that size.
FAINT = 1e-7 * EPS


class Pair(NamedTuple):
    """z ∈ c·∂f(u), so z is in the domain of the conjugate, and (cf)*(z) = zᵀu − c·f(u)."""

    u: Array
    z: Array


class Envelope:
    """`steps` is the natural t. The envelope takes t = steps/stiffness, and so nears the term."""

    def __init__(self, term: Term, scales: Scales) -> None:
        self.term, self.atom, self.map = term, term.atom, term.map
        self.steps = self.natural_steps = scales.steps(term)
        self.stiffness, self._weight = 1.0, term.weight[:, None]
        self.faint = FAINT * np.sqrt(scales.objective / self.steps)

    def stiffened(self, stiffness: float) -> Envelope:
        other = copy.copy(self)
        if not self.atom.smooth:
            other.stiffness, other.steps = stiffness, self.natural_steps / stiffness
        return other

    def start(self, argument: Array, z: Array) -> Array:
        """The v whose pair is (argument, z), if those two are a pair."""
        return argument if self.atom.smooth else argument + self.steps * z

    def pair(self, v: Array) -> Pair:
        if self.atom.smooth:
            return Pair(v, self._weight * self.atom.subgradient(v))
        u, slope = self.atom.split(v, self._weight * self.steps)
        return Pair(u, self._weight * slope)

    def curvature(self, v: Array) -> Curvature:
        """The derivative of z, in units where `steps` is 1."""
        if self.atom.smooth:
            scales = np.broadcast_to(np.sqrt(self._weight * self.steps), v.shape)
            return self.atom.curvature(v).between(scales)
        return self.atom.prox_jacobian(v, self._weight * self.steps).complement()

    def rounding(self, v: Array, z: Array) -> Array:
        """The error in z that one rounding of v and one of z make."""
        if self.atom.quadratic:
            return EPS * np.abs(z)
        if self.atom.smooth:
            return EPS * (np.abs(z) + self._weight * self.atom.curvature(v).sensitivity(v))
        root = np.sqrt(self.steps)
        largest = np.max(np.abs(v) / root, axis=1, keepdims=True)
        return EPS * (np.abs(z) + z.any(axis=1, keepdims=True) * largest / root)
