"""f(v) = g(h(v)), for a convex g of one number that rises over the range of the atom h."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.roots import decreasing_root
from convexreg.atoms.scalar import HUGE, Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class Composition(Atom):
    outer: Scalar
    inner: Atom

    searches = True

    def __post_init__(self) -> None:
        vars(self).update(smooth=self.outer.smooth and self.inner.smooth, even=self.inner.even)

    @np.errstate(all="ignore")
    def value(self, v: Array) -> Array:
        level = self.inner.value(v)
        return np.where(np.isfinite(level), self.outer.value(level[:, None]), np.inf)

    def subgradient(self, v: Array) -> Array:
        return self._slope(v) * self.inner.subgradient(v)

    def prox(self, v: Array, t: Array) -> Array:
        return self.inner.prox(v, self._inner_step(v, t))

    @np.errstate(all="ignore")
    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        """That of h's prox, less the rank-one part by which its step follows v."""
        step = self._inner_step(v, t)
        u, slope = self.inner.split(v, step)
        jacobian = self.inner.prox_jacobian(v, step)
        pull = jacobian.times(slope)
        give = 1 / (t * self.outer.second_derivative(self.inner.value(u)[:, None]))
        total = give[:, 0] + np.sum(slope * pull, axis=1)
        return jacobian.plus(np.where(total > 0, -1 / total, 0.0), pull)

    def for_blocks(self, chosen: Array) -> Composition:
        return Composition(self.outer.for_blocks(chosen), self.inner.for_blocks(chosen))

    def _slope(self, v: Array) -> Array:
        return np.maximum(self.outer.subgradient(self.inner.value(v)[:, None]), 0)

    @np.errstate(all="ignore")
    def _inner_step(self, v: Array, t: Array) -> Array:
        """The prox of f is that of h, at the step τ with τ = t·g′(h(u))."""
        least = np.full((len(v), 1), 1 / HUGE)
        most = np.fmax(np.fmin(t * self._slope(self.inner.prox(v, least)), HUGE), least)
        return decreasing_root(lambda s: t * self._slope(self.inner.prox(v, s)) - s, least, most)
