"""What can be read off a penalty's expression: the lengths it fits and where it may bend."""

from collections.abc import Iterable
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.cvx.repairs import entries
from convexreg.cvx.tree import nodes
from convexreg.families.regularized.judge import ExpressionValue
from convexreg.penalties.base import Penalty

LONGEST = 64  # of the lengths that are tried for a penalty that does not give its size


class Lengths:
    """The lengths of w that a penalty was written for."""

    def __init__(self, penalty: Penalty) -> None:
        self.penalty = penalty
        self._only = [] if penalty.size is None else [penalty.size]
        if not (self._only or penalty.built_in or (long := self._uses_last(LONGEST - 3))):
            used = [p for p in range(1, LONGEST) if self._uses_last(p)]
            # Fixed indices ignore the tail of a longer w, which the user's function may not expect.
            self._only = used if long is None else used[-1:]

    def fits(self, p: int) -> bool:
        if self._only:
            return p in self._only
        return self.penalty.built_in or self._uses_last(p) is not None

    def choose(self, wanted: tuple[int, ...]) -> list[int]:
        if not (chosen := [p for p in wanted if self.fits(p)] or self._only[:2]):
            self.penalty.build(cp.Variable(wanted[0]))  # raises, with the cause and the remedy
        return chosen

    def _uses_last(self, p: int) -> bool | None:
        """None where the expression cannot be built."""
        try:
            value = ExpressionValue(self.penalty, p)
            convex = value.expression.is_dcp()
        except ValueError:
            return None
        if not convex:
            return True  # it is refused later, with the culprit named
        w = np.full(p, 0.5 / p)
        return value(w) != value(np.r_[w[:-1], 30.0])


def landmarks(parts: Iterable[Any]) -> list[float]:
    """The sizes of the constants in expressions and constraints, among which are their knees."""
    constants = (node for node in nodes(*parts) if isinstance(node, cp.Constant))
    found = {float(np.max(np.abs(entries(constant)), initial=0.0)) for constant in constants}
    return sorted(size for size in found if 0 < size < np.inf)


def far_scales(marks: Iterable[float]) -> list[float]:
    """Powers of two that bring the landmarks far from 1 within a probe's reach."""
    exponents = {round(np.log2(mark) / 2) * 2 for mark in marks if not 0.25 <= mark <= 3}
    return [2.0**k for k in sorted(exponents, key=abs) if abs(k) <= 20][:3]
