"""The two ways to hold a penalty P(w) down: put a price on it, or give it a budget.

Both are the problem  min loss + price·P(w)  subject to  P(w) ≤ limit,  with one part switched off.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.tolerances import FEASIBILITY, LAST_DIGITS

T = TypeVar("T")


@dataclass(frozen=True)
class Form(ABC):
    level: Any  # λ or s: a number, an array with one for each fit, or a CVXPY parameter
    name: ClassVar[str]  # of the argument that sets the level
    budgeted: ClassVar[bool]

    @property
    @abstractmethod
    def price(self) -> Any:
        """What a unit of P(w) adds to the objective."""

    @property
    @abstractmethod
    def limit(self) -> Any:
        """The most that P(w) may be."""

    @abstractmethod
    def choose(self, penalized: Callable[[Any], T], constrained: Callable[[Any], T]) -> T:
        """Calls `penalized(lam)` or `constrained(s)`."""

    @abstractmethod
    def lam(self, multiplier: float | None) -> float | None:
        """The λ of a solution, where a method has given this multiplier for a budget."""

    @abstractmethod
    def s(self, spent: Any) -> Any:
        """The s of a solution whose P(w) is `spent`."""

    @abstractmethod
    def twin(self, lam: float, s: float) -> Form:
        """The other form, for a solution with this λ and this s."""

    @abstractmethod
    def strongest_first(self) -> Array:
        """The positions of an array of levels, from the one that shrinks w most."""

    def charge(self, spent: float) -> float:
        """The penalty's share of the objective. At no price, even P(w) = ∞ costs nothing."""
        return self.price * spent if self.price else 0.0

    def allows(self, spent: Any, constant: float = 0.0) -> Any:
        """A constant in P earns no leeway, beyond its rounding."""
        leeway = FEASIBILITY * np.fmin(self.limit, np.abs(self.limit - constant))
        return np.logical_not(spent > self.limit + leeway + LAST_DIGITS * abs(constant))

    def at(self, level: Any) -> Form:
        return type(self)(level)


class Price(Form):
    """min loss + λP(w)."""

    name, budgeted = "lam", False

    @property
    def price(self) -> Any:
        return self.level

    @property
    def limit(self) -> float:
        return math.inf

    def choose(self, penalized: Callable[[Any], T], constrained: Callable[[Any], T]) -> T:
        return penalized(self.level)

    def lam(self, multiplier: float | None) -> float:
        return self.level

    def s(self, spent: Any) -> Any:
        return spent

    def twin(self, lam: float, s: float) -> Form:
        return Budget(s)

    def strongest_first(self) -> Array:
        return np.argsort(-self.level, kind="stable")


class Budget(Form):
    """min loss subject to P(w) ≤ s."""

    name, budgeted = "s", True

    @property
    def price(self) -> float:
        return 0.0

    @property
    def limit(self) -> Any:
        return self.level

    def choose(self, penalized: Callable[[Any], T], constrained: Callable[[Any], T]) -> T:
        return constrained(self.level)

    def lam(self, multiplier: float | None) -> float | None:
        return multiplier

    def s(self, spent: Any) -> Any:
        return self.level

    def twin(self, lam: float, s: float) -> Form:
        return Price(lam)

    def strongest_first(self) -> Array:
        return np.argsort(self.level, kind="stable")


FORMS: dict[str, type[Form]] = {form.name: form for form in (Price, Budget)}
