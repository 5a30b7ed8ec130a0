"""f(v) = Σₖ cₖ·fₖ(aₖv + dₖ): several functions of the same number, added up."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array


class Summand(NamedTuple):
    """c·f(av + d). Each of c, a and d has shape (blocks, 1), or (1, 1) if the blocks agree."""

    atom: Scalar
    weight: Array
    stretch: Array
    shift: Array

    @classmethod
    def of(
        cls,
        atom: Scalar,
        weight: Array | float = 1.0,
        stretch: Array | float = 1.0,
        shift: Array | float = 0.0,
    ) -> Summand:
        columns = (np.reshape(each, (-1, 1)).astype(float) for each in (weight, stretch, shift))
        return cls(atom, *(each[:1] if np.all(each == each[:1]) else each for each in columns))

    def argument(self, v: Array) -> Array:
        return self.stretch * v + self.shift

    def second_derivative(self, v: Array) -> Array:
        if self.atom.smooth or not self.shift.any():
            return self.atom.second_derivative(self.argument(v))
        # Rounding in av + d may have put the argument just beside the kink that v is on.
        return self.atom.second_derivative_within(
            self.argument(v), np.abs(self.stretch * v) + np.abs(self.shift)
        )

    def for_blocks(self, chosen: Array) -> Summand:
        numbers = (each[chosen] if len(each) > 1 else each for each in self[1:])
        return Summand.of(self.atom.for_blocks(chosen), *numbers)


def scaled(factor: Array, values: Array) -> Array:
    """The product, in which 0·∞ is 0."""
    return factor * (values if factor.all() else np.where(factor == 0, 0.0, values))


@dataclass(frozen=True, eq=False)
class Combination(Scalar):
    """A weight may be negative only where the sum is used as a concave function."""

    summands: tuple[Summand, ...]

    def __post_init__(self) -> None:
        atoms = [each.atom for each in self.summands]
        centred = not any(each.shift.any() for each in self.summands)
        vars(self).update(
            smooth=all(atom.smooth for atom in atoms),
            unit=max(atom.unit for atom in atoms),
            quadratic=all(atom.quadratic for atom in atoms),
            even=centred and all(atom.even for atom in atoms),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Combination) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    @functools.cached_property
    def is_uniform(self) -> bool:
        """Whether it is the same function on every block."""
        own_numbers = any(numbers.size > 1 for each in self.summands for numbers in each[1:])
        first = np.zeros(1, dtype=int)
        return not own_numbers and all(s.atom.for_blocks(first) == s.atom for s in self.summands)

    def _key(self) -> object:
        """With numbers for each block it is tied to those blocks, and so equal to no other."""
        if not self.is_uniform:
            return id(self)
        return tuple((s.atom, *(numbers.item() for numbers in s[1:])) for s in self.summands)

    def value(self, v: Array) -> Array:
        values = (scaled(s.weight[:, 0], s.atom.value(s.argument(v))) for s in self.summands)
        return sum(values, np.zeros(len(v)))

    def subgradient(self, v: Array) -> Array:
        slopes = (
            scaled(s.weight * s.stretch, s.atom.subgradient(s.argument(v))) for s in self.summands
        )
        return sum(slopes, np.zeros(v.shape))

    def kink(self, blocks: int) -> tuple[Array, Array]:
        sides = np.zeros((2, blocks, 1))
        for each in self.summands:
            own = np.array(each.atom.kink(blocks))
            own = np.where(each.stretch < 0, own[::-1], own)
            elsewhere = each.atom.subgradient(each.argument(np.zeros((blocks, 1))))
            sides += scaled(each.weight * each.stretch, np.where(each.shift == 0, own, elsewhere))
        return sides[0], sides[1]

    def second_derivative(self, v: Array) -> Array:
        second_derivatives = (
            scaled(each.weight * each.stretch**2, each.second_derivative(v))
            for each in self.summands
        )
        return sum(second_derivatives, np.zeros(v.shape))

    def for_blocks(self, chosen: Array) -> Combination:
        return Combination(tuple(each.for_blocks(chosen) for each in self.summands))
