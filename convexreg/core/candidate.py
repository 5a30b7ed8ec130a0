"""What a method proposes, and what a certificate can show about it."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from convexreg.core.arrays import Array, Intercept
from convexreg.core.tolerances import LAST_DIGITS


@dataclass(frozen=True)
class Candidate:
    """A point, before anything has judged it."""

    coef: Array
    intercept: Intercept = 0.0
    iterations: int = 0
    multiplier: float | None = None  # of the budget, in a constrained problem
    stationary: bool = False  # the method holds this point to be optimal, not just its latest
    bound: float | None = None  # a lower bound on the optimum, where the method finds one
    unique: bool | None = None
    side_multipliers: dict[str, Array] = field(default_factory=dict)
    auxiliary: Array | None = None  # the other variables of its `Composite`, if it has solved one
    dual: Any = None  # its dual point, if it has one, in the form that its certificate takes


@dataclass(frozen=True)
class Evidence:
    """A candidate's objective and a lower bound on the optimum, both in the user's units."""

    candidate: Candidate
    objective: float
    absolute_gap: float = (
        math.inf
    )  # the objective less the bound, which subtracting gives to few digits
    _: KW_ONLY
    floor: float = 0.0  # under the gap's divisor
    size: float | None = None  # that divisor, where it is not |objective|
    bound_kind: str = "closed-form"
    infeasibility: str | None = None  # the constraint that the candidate breaks
    lender: str | None = None  # the method that gave the bound, if not the candidate's own
    penalty_value: float = math.inf  # P(w), in a model with a penalty

    @property
    def gap(self) -> float:
        """It is infinite where nothing is shown."""
        size = abs(self.objective) if self.size is None else self.size
        return (
            math.inf
            if self.infeasibility
            else relative(self.absolute_gap + LAST_DIGITS * size, size, self.floor)
        )

    @property
    def lower_bound(self) -> float:
        rounding = LAST_DIGITS * abs(self.objective)
        return self.objective - self.absolute_gap - rounding if self.gap < math.inf else -math.inf

    def bounded_by(self, bound: float | None) -> Self:
        """A bound above the objective shows that it is itself off by that much."""
        return replace(
            self, absolute_gap=math.inf if bound is None else abs(self.objective - bound)
        )


def relative(absolute_gap: float, objective: float, floor: float) -> float:
    """An absolute gap as a relative one."""
    divisor = max(abs(objective), floor)
    if not math.isfinite(absolute_gap + divisor):
        return math.inf
    return absolute_gap / divisor if divisor else math.inf if absolute_gap else 0.0
