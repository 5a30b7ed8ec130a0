"""The three ways to trade the loss against P(w): a price, a budget, or a bound on the loss.

The first two are  min loss + price·P(w)  subject to  P(w) ≤ limit,  with one part switched off.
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
    kind: ClassVar[str]  # the method that states this form, in CVXPY or as terms
    constraint: ClassVar[str | None] = None  # the name of the one that the level bounds
    budgeted: ClassVar[bool] = False
    counts_loss: ClassVar[bool] = True  # the loss is in the objective

    @property
    @abstractmethod
    def price(self) -> Any:
        """What a unit of P(w) adds to the objective."""

    @property
    def limit(self) -> Any:
        """The most that P(w) may be."""
        return math.inf

    def stated(self, parts: Any) -> Any:
        """The problem in this form, from an object with a method for each `kind`."""
        return getattr(parts, self.kind)(self.level)

    def choose(self, penalized: Callable[[Any], T], constrained: Callable[[Any], T]) -> T:
        """For a price or a budget: calls `penalized(lam)` or `constrained(s)`."""
        return {"penalized": penalized, "constrained": constrained}[self.kind](self.level)

    @abstractmethod
    def lam(self, multiplier: float | None) -> float | None:
        """The λ of a solution, where a method has given this multiplier for a budget."""

    def s(self, penalty_value: Any) -> Any:
        """The s of a solution whose P(w) is `penalty_value`."""
        return penalty_value

    def twin(self, lam: float, s: float) -> Form:
        """Another form, for a solution with this λ and this s."""
        return ConstrainedForm(s)

    def strongest_first(self) -> Array:
        """The positions of an array of levels, from the one that shrinks w most."""
        return np.argsort(-self.level, kind="stable")

    def penalty_term(self, penalty_value: float) -> float:
        """The penalty's share of the objective. At no price, even P(w) = ∞ costs nothing."""
        return self.price * penalty_value if self.price else 0.0

    def allows(self, penalty_value: Any, constant: float = 0.0) -> Any:
        """A constant in P earns no leeway, beyond its rounding."""
        leeway = FEASIBILITY * np.fmin(self.limit, np.abs(self.limit - constant))
        return np.logical_not(penalty_value > self.limit + leeway + LAST_DIGITS * abs(constant))

    def at(self, level: Any) -> Form:
        return type(self)(level)


class PenalizedForm(Form):
    """min loss + λP(w)."""

    name, kind = "lam", "penalized"

    @property
    def price(self) -> Any:
        return self.level

    def lam(self, multiplier: float | None) -> float:
        return self.level


class ConstrainedForm(Form):
    """min loss subject to P(w) ≤ s."""

    name, kind, constraint, budgeted = "s", "constrained", "budget", True

    @property
    def price(self) -> float:
        return 0.0

    @property
    def limit(self) -> Any:
        return self.level

    def lam(self, multiplier: float | None) -> float | None:
        return multiplier

    def s(self, penalty_value: Any) -> Any:
        return self.level

    def twin(self, lam: float, s: float) -> Form:
        return PenalizedForm(lam)

    def strongest_first(self) -> Array:
        return np.argsort(self.level, kind="stable")


class ResidualForm(Form):
    """min P(w) subject to loss ≤ δ."""

    name, kind, constraint, counts_loss = "delta", "residual_constrained", "fit", False
    price = 1.0

    def lam(self, multiplier: float | None) -> float | None:
        """P + μ·loss has the minimizer of loss + P/μ."""
        return 1 / multiplier if multiplier and self.level else None


class DantzigForm(ResidualForm):
    """min P(w) subject to ‖Xᵀr‖∞ ≤ λ: the Dantzig selector."""

    name, kind = "lam", "dantzig"

    def lam(self, multiplier: float | None) -> float:
        return self.level


FORMS: dict[str, type[Form]] = {form.name: form for form in (PenalizedForm, ConstrainedForm)}
