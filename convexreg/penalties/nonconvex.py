"""Penalties that are concave in |wⱼ|: the end of the q family, and the shape of SCAD and MCP."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.composite import Term
from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.penalties.base import Built, Penalty
from convexreg.penalties.elementwise import on_each


class Concave(NamedTuple):
    """price·t^q − bend·(t − start)₊²/2 at t = |w|, up to `end`, and level from there on.

    A power below 1 has no bend. SCAD and MCP have q = 1, and a slope that falls to 0 at `end`.
    Each field but q is a number, or an array with one for each coefficient.
    """

    price: Any
    q: float = 1.0
    start: Any = math.inf
    end: Any = math.inf
    concavity: Any = 0.0

    @property
    def plateau(self) -> Any:
        """The value that it levels off at, or ∞."""
        return self.price * (self.start + self.end) / 2

    def values(self, w: Array) -> Array:
        t = np.minimum(np.abs(w), self.end)
        return self.price * t**self.q * (t > 0) - self.concavity * self._bent(t) ** 2 / 2

    def slopes(self, w: Array) -> Array:
        """The derivative in t, which at 0 is infinite for 0 < q < 1."""
        t = np.abs(w)
        with np.errstate(divide="ignore"):
            rising = self.q * self.price * t ** (self.q - 1)
        return np.maximum(rising - self.concavity * self._bent(t), 0.0) * (t < self.end)

    def growths(self, w: Array) -> Array:
        """t times the second derivative, for t > 0."""
        t, q = np.abs(w), self.q
        bending = (self.start < t) & (t < self.end)
        return q * (q - 1) * self.price * t ** (q - 1) - self.concavity * t * bending

    def in_units(self, units: Array) -> Concave:
        """As a function of v, where w = units·v."""
        knots = self.start / units, self.end / units
        return Concave(self.price * units**self.q, self.q, *knots, self.concavity * units**2)

    def on(self, columns: Array) -> Concave:
        price, q, start, end, concavity = self
        return Concave(price[columns], q, start[columns], end[columns], concavity[columns])

    def _bent(self, t: Array) -> Array:
        return np.maximum(t - self.start, 0.0)


class ConcavePower(BuiltIn, Penalty):
    """Σ|wⱼ|^q for 0 ≤ q < 1. At q = 0 it counts the non-zeros."""

    def __init__(self, q: float) -> None:
        self.q = self.concave_power = arguments.number("q", q)

    def build(self, w: cp.Expression) -> Built:
        raise ValueError(
            f"No convex problem exists for q={self.q:g}: below q=1, {self} is not convex. "
            "solve() finds its global optimum by branch and bound."
        )

    def by_hand(self, p: int) -> list[Term]:
        return on_each(_Root(self.q), p)

    def symbols(self, legend: Legend) -> Formula:
        if not self.q:
            return Formula("‖w‖₀", r"\|w\|_0")
        return Formula("Σ|wⱼ|^@", r"\sum_j |w_j|^{@}").of(self.q)


@dataclass(frozen=True)
class _Root(Scalar):
    """|v|^q. It is not convex, so it has a value and nothing else."""

    q: float

    opaque = even = definite = True
    convex = False

    def value(self, v: Array) -> Array:
        return np.where(v[:, 0] == 0, 0.0, np.abs(v[:, 0]) ** self.q)

    def subgradient(self, v: Array) -> Array:
        raise ValueError(f"A subgradient needs a convex penalty, and at q={self.q:g} it is not.")
