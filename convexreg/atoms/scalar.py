"""A convex function of one number, whose other operations all follow from its slope.

Off the domain the slope is −∞ on the left and +∞ on the right, so it rises on the whole line.
"""

from typing import NamedTuple

import numpy as np

from convexreg.atoms.base import DIFFERENCE_STEP, Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.roots import decreasing_root
from convexreg.core.arrays import Array

TINY = 1e-300  # stands for "just beside 0"
HUGE = 1e150  # stands for ∞ in a bracket, and can still be squared
NO_SLOPE = 1e-100  # a slope this small at TINY belongs to a function that is smooth at 0
NUDGES = (1, 4, 64)  # roundings by which a root may lie beyond the edge of the domain


class Spelling(NamedTuple):
    """weight·atom(stretch·v) + constant, with numbers for each block."""

    atom: "Scalar"
    weight: Array
    stretch: Array
    constant: Array


class Scalar(Atom):
    separable = True

    def __init_subclass__(cls) -> None:
        cls.searches = cls.prox is Scalar.prox

    @classmethod
    def standing_for(cls, atom: Atom, fixed: Array, slope: float) -> Spelling | None:
        """For a function that CVXPY lacks, so that people spell it with an atom of several entries.

        In each block of that atom one entry is slope·v, and the others are a row of `fixed`.
        """
        return None

    def kink(self, blocks: int) -> tuple[Array, Array]:
        """The slopes just left and just right of 0, each of shape (blocks, 1)."""
        left, right = (self.subgradient(np.full((blocks, 1), side)) for side in (-TINY, TINY))
        return left * (np.abs(left) > NO_SLOPE), right * (np.abs(right) > NO_SLOPE)

    @np.errstate(all="ignore")
    def prox(self, v: Array, t: Array) -> Array:
        """Solves u + t·slope(u) = v, on the side of 0 that the kink there points to."""
        left, right = self.kink(len(v))
        low, high = np.clip(v - t * left, -HUGE, 0), np.clip(v - t * right, 0, HUGE)
        return self._inside(decreasing_root(lambda u: v - u - t * self.subgradient(u), low, high))

    @np.errstate(all="ignore")
    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        return Curvature.of_diagonal(1 / (1 + t * self.second_derivative(self.prox(v, t))))

    def curvature(self, v: Array) -> Curvature:
        return Curvature.of_diagonal(self.second_derivative(v))

    def second_derivative(self, v: Array) -> Array:
        """The second derivative. It is infinite, or as good as, at a kink."""
        sizes = np.abs(v)
        if self.smooth:  # no kink can spoil a longer step, and rounding would spoil a tiny one
            sizes = sizes + (sizes.mean() or 1.0)
        return self.second_derivative_within(v, sizes)

    @np.errstate(all="ignore")
    def second_derivative_within(self, v: Array, sizes: Array) -> Array:
        """By a difference of slopes, where v was worked out from numbers of these sizes."""
        step = DIFFERENCE_STEP * sizes + 1 / HUGE
        rise = self.subgradient(v + step) - self.subgradient(v - step)
        return np.where(np.isnan(rise), np.inf, np.maximum(rise, 0) / (2 * step))

    @np.errstate(all="ignore")
    def conjugate(self, z: Array) -> Array:
        """zu − f(u) at the u nearest 0 whose slope is z."""
        left, right = self.kink(len(z))
        low, high = np.where(z < left, -HUGE, 0.0), np.where(z > right, HUGE, 0.0)

        def shortfall(u: Array) -> Array:
            missing = z - self.subgradient(u)
            return np.where(missing == 0, -np.sign(u) * TINY, missing)

        u = self._inside(decreasing_root(shortfall, low, high))
        beyond = np.sign(low + high) * shortfall(low + high) > 0
        return np.where(beyond[:, 0], np.inf, (z * u)[:, 0] - self.value(u))

    @np.errstate(all="ignore")
    def dual_norm(self, z: Array) -> Array:
        left, right = self.kink(len(z))
        size = np.where(z == 0, 0.0, np.abs(z / np.where(z > 0, right, left)))
        return np.where((left <= 0) & (right >= 0), size, np.nan)[:, 0]

    def for_blocks(self, chosen: Array) -> "Scalar":
        return self

    def _inside(self, u: Array) -> Array:
        for roundings in NUDGES:
            outside = np.isinf(self.value(u))[:, None]
            if not outside.any():
                break
            inward = -np.sign(self.subgradient(u)) * roundings * np.spacing(np.abs(u))
            u = np.where(outside, u + inward, u)
        return u
