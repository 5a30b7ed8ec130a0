"""What a method proposes, before anything has judged it."""

from dataclasses import dataclass, field

from convexreg.arrays import Array


@dataclass(frozen=True)
class Iterate:
    coef: Array
    intercept: float
    iterations: int = 0
    multiplier: float | None = None  # of the budget, in a constrained problem
    settled: bool = False  # the method holds this point to be optimal, not just its latest
    bound: float | None = None  # a lower bound on the optimum, where the method finds one
    unique: bool | None = None
    side_multipliers: dict[str, Array] = field(default_factory=dict)
