"""What an atom is: a closed convex function f, applied to each row of an array.

An argument `v` always has shape (blocks, width). Each row is one block, so 200 groups of 5 are one
call, and an elementwise function has width 1. A step `t` is positive and has shape (blocks, 1).

A new atom needs `value`, `subgradient` and `prox`. The rest adds speed or a formula. How it is
written, and what else is known of it in symbols, is in `symbolic.facts`.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from convexreg.atoms.curvature import Curvature
from convexreg.core.arrays import EPS, Array

# A prox is piecewise smooth, and a short difference seldom straddles two pieces.
DIFFERENCE_STEP = 1e-7
# v − prox(v) is wrong by a few roundings of v.
PROX_ROUNDING = 4 * EPS
# A prox with so short a step only moves a point into the domain.
VANISHING_STEP = 1e-30


class Atom:
    convex = True  # the few that are not have only a value
    separable = False  # a function of one number, so its blocks have width 1
    smooth = False  # finite everywhere, with a gradient whose slope is bounded on bounded sets
    quadratic = False  # smooth, with the same curvature everywhere
    norm = False  # f(kv) = k·f(v) ≥ 0 for k ≥ 0, so f* is 0 where `dual_norm` ≤ 1 and ∞ beyond
    indicator = False  # 0 on a set and ∞ off it: a constraint, whose prox is the projection
    opaque = False  # it has no prox, only a value and a subgradient
    searches = False  # its prox searches for a root, so costs tens of evaluations
    even = False  # unchanged when any entry changes sign
    definite = False  # 0 at v = 0 and positive elsewhere
    unit = 0.0  # the size of v over which its shape changes, where it has one, as exp v has 1
    exponent: float | None = None  # q, where f(v) = |v|^q

    @property
    def ranks(self) -> int:
        """How many different prices it puts on entries by their rank."""
        return 1

    def value(self, v: Array) -> Array:
        """f(v), of shape (blocks,). It is ∞ outside the domain, and never NaN."""
        raise NotImplementedError

    def subgradient(self, v: Array) -> Array:
        """An element of ∂f(v), shaped like v. An entry may be infinite at the domain's edge."""
        raise NotImplementedError

    def prox(self, v: Array, t: Array) -> Array:
        """argmin ½‖u − v‖² + t·f(u), to rounding for any t > 0, with exact zeros at kinks."""
        raise NotImplementedError

    def conjugate(self, z: Array) -> Array:
        """f*(z) = sup zᵀv − f(v), of shape (blocks,). NaN where there is no formula."""
        if self.norm:
            return np.where(self.dual_norm(z) <= 1, 0.0, np.inf)
        return np.full(len(z), np.nan)

    def dual_norm(self, z: Array) -> Array:
        """The least k ≥ 0 with z in k·∂f(0), of shape (blocks,). NaN where there is no formula."""
        return np.full(len(z), np.nan)

    def of_magnitudes(self) -> Atom | None:
        """v ↦ f(|v|), with |·| taken entry by entry, where that is an atom too."""
        return self if self.even else None

    def prox_at_level(self, v: Array, t: Array, level: Array) -> Array:
        """The prox, if f is `level` there. That can spare a search, when the level is searched."""
        return self.prox(v, t)

    def moved_inside(self, v: Array, t: Array) -> Array:
        """A point of the domain near v, by the steps t."""
        return self.prox(v, t if self.indicator else VANISHING_STEP * t)

    def multipliers(self, z: Array) -> Array:
        """The Lagrange multipliers of a constraint whose dual point is z."""
        return z

    def for_blocks(self, chosen: Array) -> Atom:
        """The atom for some of its blocks, which matters if each has parameters of its own."""
        return self

    def curvature(self, v: Array) -> Curvature:
        """The Hessian of a smooth atom."""
        return _differences(self.subgradient, v)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        """The derivative of the prox with respect to v. At a kink, that of either side."""
        return _differences(lambda near: self.prox(near, t), v)

    def split(self, v: Array, t: Array) -> tuple[Array, Array]:
        """The pair (u, z) with v = u + t·z and z in ∂f(u)."""
        u = self.prox(v, t)
        z = (v - u) / t
        # For a short step the subtraction loses digits, which the subgradient still has.
        slope = self.subgradient(u)
        return u, np.where(np.abs(slope - z) <= PROX_ROUNDING * np.abs(v) / t, slope, z)

    def allowed_steps(self, wanted: Array) -> Array:
        """The steps nearest to `wanted`, which is shaped like v, that `prox` can take.

        An atom whose entries differ in their units, such as x²/y, may keep a step for each. Its
        prox then minimizes Σ(uᵢ − vᵢ)²/2tᵢ + f(u), and `prox_jacobian` gives T^(−½)·J·T^(½).
        """
        if (wanted == wanted[:, :1]).all():
            return wanted[:, :1]
        return np.exp(np.log(wanted).mean(axis=1, keepdims=True))

    def typical_sizes(self, known: Array) -> Array:
        """A guess at the size of each entry of v, given some. 0 stands for unknown."""
        largest = known.max(axis=1, keepdims=True)
        return np.where(known > 0, known, np.where(largest > 0, largest, self.unit))


def _differences(function: Callable[[Array], Array], v: Array) -> Curvature:
    """The symmetric Jacobian of a function of each block, by central differences."""
    sizes = np.abs(v).max(axis=1, keepdims=True)
    step = DIFFERENCE_STEP * np.where(sizes > 0, sizes, sizes.max() or 1.0)
    columns = [
        (function(v + step * axis) - function(v - step * axis)) / (2 * step)
        for axis in np.eye(v.shape[1])
    ]
    if len(columns) == 1:
        return Curvature.of_diagonal(columns[0])
    return Curvature.of_matrices(np.stack(columns, axis=2))
