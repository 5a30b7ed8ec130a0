"""Σ weightⱼ·pⱼ(scaleⱼ·|wⱼ|), for concave curves pⱼ."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexreg.atoms.concave import loops
from convexreg.atoms.concave.curve import Curve
from convexreg.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Separable:
    """Each method takes one number, or rows with an entry for each coefficient."""

    curves: tuple[Curve, ...]
    which: Array  # the place of pⱼ among the curves
    weight: Array
    scale: Array

    @classmethod
    def of(cls, curve: Curve, p: int) -> Separable:
        return cls((curve,), np.zeros(p, dtype=int), np.ones(p), np.ones(p))

    @classmethod
    def joined(cls, parts: list[Separable]) -> Separable:
        """With the coefficients of each in turn."""
        curves = tuple(dict.fromkeys(curve for part in parts for curve in part.curves))
        which = [np.array([*map(curves.index, part.curves)])[part.which] for part in parts]
        weight, scale = [part.weight for part in parts], [part.scale for part in parts]
        return cls(curves, *map(np.concatenate, (which, weight, scale)))

    @property
    def power(self) -> float | None:
        """q, where each curve is known to be t^q."""
        return self.curves[0].power if len(self.curves) == 1 else None

    @property
    def is_steep(self) -> bool:
        """Whether some slope at 0 is infinite, so that no small step from there can pay."""
        return any(curve.first_slope == np.inf for curve in self.curves)

    @property
    def is_quadratic(self) -> bool:
        """Whether there is one curve, which is a quadratic on each piece."""
        return len(self.curves) == 1 and not any(piece.trees for piece in self.curves[0].pieces)

    def values(self, w: Any) -> Array:
        return self._apply(loops.derivatives, 0, w)

    def slopes(self, w: Any) -> Array:
        """With respect to |wⱼ|."""
        return self._apply(loops.derivatives, 1, w)

    def second_derivatives(self, w: Any) -> Array:
        """They are given as 0 at wⱼ = 0."""
        return self._apply(loops.derivatives, 2, w)

    def prox(self, v: Any, t: Any) -> Array:
        """The global minimizer of ½(w − v)² + t·penalty(w). At a tie, the smaller one."""
        return self._apply(loops.proxes, self._each(t), v) + 0.0

    def crossings(self, sizes: Any, t: Any) -> Array:
        """The least v whose prox is larger than this size. For 0, that is the threshold."""
        return self._apply(loops.crossings, self._each(t), sizes)

    def largest_within(self, costs: Any, most: Any) -> Array:
        """The largest |wⱼ| up to `most` whose penalty is no more than this."""
        return self._apply(loops.inverses, self._each(most), costs)

    def knots(self, j: int) -> Array:
        """The sizes of wⱼ at which its pieces meet."""
        return np.array([one.end for one in self.curves[self.which[j]].pieces[:-1]]) / self.scale[j]

    def times(self, factor: Any) -> Separable:
        return Separable(self.curves, self.which, self.weight * factor, self.scale)

    def in_units(self, units: Any) -> Separable:
        """As a function of v, where w = units·v."""
        return Separable(self.curves, self.which, self.weight, self.scale * units)

    def stretched(self, lam: float) -> Separable:
        """λ²·p(t/λ) in place of p(t), which has λ times the slope and bends as much."""
        return self.times(lam**2).in_units(1 / (lam or 1.0))

    def on(self, columns: Array) -> Separable:
        return Separable(
            self.curves, self.which[columns], self.weight[columns], self.scale[columns]
        )

    def among(self, columns: Array, p: int) -> Separable:
        """As the penalty on these of p coefficients. The others cost nothing."""
        whole = np.zeros(p, dtype=int), np.zeros(p), np.ones(p)
        for entries, own in zip(whole, (self.which, self.weight, self.scale), strict=True):
            entries[columns] = own
        return Separable(self.curves, *whole)

    @functools.cached_property
    def table(self) -> Array:
        rows, end = [curve.rows.ravel() for curve in self.curves], 3 * len(self.which)
        table = np.concatenate([np.empty(end), *rows])
        from_the_end = np.array([*itertools.accumulate(map(len, rows[::-1]))][::-1])
        table[:end].reshape(-1, 3).T[:] = self.weight, self.scale, from_the_end[self.which]
        return table

    def _each(self, given: Any) -> Array:
        entries = np.array(given, dtype=float, order="C")
        return entries if entries.ndim else np.full(len(self.which), entries)

    def _apply(self, loop: Callable, setting: Any, given: Any) -> Array:
        entries = self._each(given)
        if entries.size:
            loop(self.table, setting, entries.reshape(-1, len(self.which)))
        return entries


def entry_level(at_level: Callable[[float], Separable], v: Array, t: Any) -> tuple[float, int]:
    """The λ from which the prox of v is 0 under `at_level(λ)`, and the last entry to become 0.

    Entries that cost nothing are left out.
    """
    low, high, t = 1e-100, 1e100, np.broadcast_to(t, v.shape)
    if not len(left := np.flatnonzero(v * at_level(1.0).weight)):
        return 0.0, 0
    for _ in range(62):
        middle = math.sqrt(low * high)
        moving = left[at_level(middle).on(left).prox(v[left], t[left]) != 0]
        low, high, left = (middle, high, moving) if len(moving) else (low, middle, left)
    return high, int(left[0])
