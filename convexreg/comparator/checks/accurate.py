"""Solves a CVXPY problem to a known accuracy, which CVXPY's defaults do not give."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convexreg.engine.compiled import Compiled, quietly
from convexreg.engine.solvers import EFFORTS


class Optimum(NamedTuple):
    value: float  # NaN where no run gave a point
    gap: float  # absolute


def optimize(compiled: Compiled, scale: float = 0.0, efforts: Sequence[int] = EFFORTS) -> Optimum:
    """Leaves the best point, with its multipliers, in the problem. `scale` is a typical value."""
    problem, best, kept = compiled.problem, Optimum(np.nan, np.inf), None
    for variable in problem.variables():
        variable.value = None  # CVXPY cannot compile some atoms around a variable with a value
    for attempt in compiled.attempts("clarabel", efforts):
        value = float(problem.value)
        if (gap := abs(value - attempt.bound)) < best.gap:
            best, kept = Optimum(value, gap), problem.solution
            if gap <= (1e-9 if attempt.polished else 1e-11) * max(abs(value), scale):
                return best
    if kept is not None:
        with quietly():
            problem.unpack(kept)
    return best
