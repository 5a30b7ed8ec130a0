"""The result of `thresholding`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.core.results.base import Result, Table, facts


class Thresholding(Result):
    """What `thresholding` returns: the rule v ↦ prox(v, t). Call it to apply it to numbers.

    sparse: small values of v become exactly 0.
    unbiased: large ones are not shrunk, or by an amount that vanishes as v grows.
    continuous: the rule has no jump.
    threshold: the v up to which it gives 0.
    thresholds: that, and each later v at which its formula changes. Of a convex penalty, only that.
    jumps: those of them at which it jumps.
    unshrunk_from: the v from which it gives v itself. It is infinite if there is none.
    formula: the rule, or None if it has no known formula.
    """

    penalty: Any
    t: float
    sparse: bool
    unbiased: bool
    continuous: bool
    threshold: float
    thresholds: tuple[float, ...]
    jumps: tuple[float, ...]
    unshrunk_from: float
    formula: Formula | None
    _prox: Callable[[Array], Array]  # of a column of numbers

    def __call__(self, v: Any) -> Array:
        values = np.array(v, dtype=float)
        return self._prox(values.reshape(-1, 1)).reshape(values.shape)[()]

    def _blocks(self) -> list[str | Table]:
        summary = facts(
            sparse=self.sparse,
            unbiased=self.unbiased,
            continuous=self.continuous,
            thresholds=self.thresholds or None,
            jumps=self.jumps or None,
        )
        lines, lead = self.formula.text.split("\n") if self.formula else [], len("prox(v) =")
        rule = Table((), [(line[:lead], line[lead:].strip()) for line in lines])
        heading = f"The rule v ↦ prox(v, t) at t = {self.t:g}, for {self.penalty.formula().text}"
        return [heading, summary, rule] if lines else [heading, summary]
