"""The constant before a term, such as ½, λ or 1/4λ: a number times powers of named numbers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from convexreg.core.formula import Formula

if TYPE_CHECKING:
    from convexreg.symbolic.expressions import Symbol

SAME_NUMBER = 1e-13  # relative: the rounding of a few products
LARGEST_DENOMINATOR = 1000  # past it, a fraction is no easier to read than its decimals


@dataclass(frozen=True)
class Factor:
    number: float = 1.0
    powers: tuple[tuple[Symbol, Fraction | int], ...] = ()

    def at(self, values: Mapping[str, Any]) -> float:
        """A symbol that is not among the values has its own."""
        each = (np.float64(values.get(s.name.text, s.value)) ** float(k) for s, k in self.powers)
        return math.prod(each, start=self.number)

    @property
    def value(self) -> float:
        return self.at({})

    def __mul__(self, other: Factor | float) -> Factor:
        if not isinstance(other, Factor):
            return Factor(self.number * other, self.powers)
        if not (self.powers and other.powers):
            return Factor(self.number * other.number, self.powers or other.powers)
        powers = dict(self.powers)
        for symbol, power in other.powers:
            powers[symbol] = powers.get(symbol, 0) + power
        kept = sorted((pair for pair in powers.items() if pair[1]), key=_place)
        return Factor(self.number * other.number, tuple(kept))

    def __pow__(self, power: float) -> Factor:
        exact = Fraction(power).limit_denominator(10**12) if power % 1 else int(power)
        return Factor(self.number**power, tuple((s, k * exact) for s, k in self.powers if exact))

    def __abs__(self) -> Factor:
        return Factor(abs(self.number), self.powers)

    def written(self) -> tuple[list[Formula], list[Formula]]:
        """What stands above the line and what stands below, without the sign."""
        number, square = abs(self.number), as_fraction(self.number**2)
        if as_fraction(number) or not square or square.numerator > LARGEST_DENOMINATOR:
            square = Fraction(1)
        sides = _unless_one(ratio(number if square == 1 else 1.0))
        roots = _unless_one(map(Formula.number, square.as_integer_ratio()))
        for symbol, power in self.powers:
            if abs(power) == Fraction(1, 2):
                roots[power < 0].append(symbol.name)
            else:
                gap = Formula(" " * (power.denominator > 1), "")
                sides[power < 0].append(symbol.name + exponent(float(abs(power))) + gap)
        for side, parts in zip(sides, roots, strict=True):
            root = Formula("√(@)" if len(parts) > 1 else "√@", r"\sqrt{@}")
            side += [root.of(sum(parts[1:], parts[0]))] if parts else []
        return sides[0], sides[1]


def _place(power: tuple[Symbol, Any]) -> tuple[bool, str]:
    """A bracket comes last, as in λ(1 − α)."""
    return power[0].name.text.startswith("("), power[0].name.text


def _unless_one(parts: Iterable[Formula]) -> list[list[Formula]]:
    return [[part] if part.text != "1" else [] for part in parts]


def as_fraction(number: float) -> Fraction | None:
    """The simple fraction that it is, up to rounding."""
    fraction = Fraction(number).limit_denominator(LARGEST_DENOMINATOR)
    return fraction if abs(fraction - number) <= SAME_NUMBER * abs(number) else None


def is_short(number: float) -> bool:
    """Whether four digits give it exactly."""
    return math.isclose(float(f"{number:.4g}"), number, rel_tol=SAME_NUMBER)


def ratio(number: float) -> tuple[Formula, Formula]:
    """A number that is not negative as a numerator and a denominator, in its plainest form."""
    one, fraction = Formula("1", "1"), as_fraction(number)
    if fraction and (
        not is_short(number) or (fraction.numerator == 1 and fraction.denominator % 5)
    ):
        return Formula.number(fraction.numerator), Formula.number(fraction.denominator)
    if abs(number - math.log(2)) <= SAME_NUMBER:
        return Formula("(log 2)", r"(\log 2)"), one
    return Formula.number(number), one


def exponent(power: float) -> Formula:
    """What follows a base, such as ² or ^(3/2)."""
    if power in (1, 2, 3, 4):
        return Formula(["", "²", "³", "⁴"][int(power) - 1], f"^{int(power)}" * (power > 1))
    return Formula("^@", "^{@}").of(in_line(power))


def in_line(number: float) -> Formula:
    """A number for a subscript or an exponent."""
    above, below = ratio(abs(number))
    above = Formula("−", "-") + above if number < 0 else above
    return above if below.text == "1" else Formula("(@/@)", "@/@").of(above, below)
