"""f(v) = g(h₁(v), …, hₖ(v)) for one number v, such as max(|v|, v²) or max(|v| − 1, 0)².

It is convex if g rises with each convex hᵢ and falls with each concave one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.combination import scaled
from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


@dataclass(frozen=True)
class OneVariable(Scalar):
    outer: Atom
    inners: tuple[Scalar, ...]

    def __post_init__(self) -> None:
        vars(self).update(
            smooth=self.outer.smooth and all(inner.smooth for inner in self.inners),
            even=all(inner.even for inner in self.inners),
        )

    @np.errstate(all="ignore")
    def value(self, v: Array) -> Array:
        levels = self._levels(v)
        return np.where(np.isfinite(levels).all(axis=1), self.outer.value(levels), np.inf)

    @np.errstate(all="ignore")
    def subgradient(self, v: Array) -> Array:
        levels = self._levels(v)
        slopes = np.hstack([inner.subgradient(v) for inner in self.inners])
        pulls = self.outer.subgradient(levels)
        chained = scaled(slopes, np.where(slopes == 0, 0.0, pulls))
        chained = np.where(pulls == 0, 0.0, chained).sum(axis=1, keepdims=True)
        # Where some hᵢ is infinite, its own slope says on which side the domain lies.
        side = np.where(np.isinf(levels), np.sign(levels * slopes), 0).sum(axis=1, keepdims=True)
        return np.where(side == 0, chained, side * np.inf)

    def for_blocks(self, chosen: Array) -> OneVariable:
        inners = tuple(inner.for_blocks(chosen) for inner in self.inners)
        return OneVariable(self.outer.for_blocks(chosen), inners)

    def _levels(self, v: Array) -> Array:
        return np.column_stack([inner.value(v) for inner in self.inners])
