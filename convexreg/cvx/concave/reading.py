"""Takes an expression for a penalty that is not convex, once it is seen to be one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array
from convexreg.cvx.concave.majorant import Majorized
from convexreg.cvx.lifting import hides_a_problem
from convexreg.cvx.silence import quietly

_SIZES = 1.0, 1e3, 1e-3, 1e6, 1e9, 1e12, 1e15
_CLEARLY = 1e-6  # of the values that are compared: far more than their rounding


def read_nonconvex(
    w: cp.Variable, expression: cp.Expression, constraints: list, doubting: bool
) -> Majorized:
    """Raises ValueError. If `doubting`, it must also be shown not to be convex."""
    try:
        found = _read(w, expression, constraints)
        if doubting and not _lies_above_a_chord(found, list(_test_points(w.size))):
            raise ValueError("this one seems convex: it lay above no chord that was tried")
    except ValueError as doubt:
        raise ValueError(
            "A penalty may also be a convex function less a convex one, or a sum of concave, "
            f"rising functions of the |wⱼ| or of norms, but {doubt}."
        ) from None
    return found


def _read(w: cp.Variable, expression: cp.Expression, constraints: list) -> Majorized:
    own = any(variable is not w for variable in expression.variables())
    if constraints or own or hides_a_problem(expression):
        raise ValueError("this one has constraints or variables of its own")
    with quietly():
        found = Majorized(w, expression)
    directions = list(_test_points(w.size))
    at_zero = found.value(np.zeros(w.size))
    if not np.isfinite([at_zero, found.value(directions[0]), found.value(-directions[0])]).all():
        raise ValueError("this one is not finite for every w")
    for direction in directions if found.least == -np.inf else ():
        near, far = (found.value(size * direction) - at_zero for size in (1e9, 1e15))
        if far < 1e3 * near < 0 and far < -found.rounding(1e15 * direction):
            raise ValueError("this one falls without limit, so it rewards large coefficients")
    return found


def _test_points(p: int) -> Iterator[Array]:
    """From dense ones to those with a single entry."""
    rng = np.random.default_rng(0)
    for count in np.geomspace(p, 1, 8).round().repeat(3):
        yield rng.uniform(0.1, 1, p) * (rng.permutation(p) < count)


def _lies_above_a_chord(f: Majorized, directions: list[Array]) -> bool:
    """Which proves that it is not convex."""
    pairs = [(0 * directions[0], directions[0]), *itertools.pairwise(directions)]
    for (one, other), size in itertools.product(pairs, _SIZES):
        left, middle, right = (f.value(size * x) for x in (one, (one + other) / 2, other))
        rounding = f.rounding(size * one) + f.rounding(size * other)
        if middle - (left + right) / 2 > _CLEARLY * abs(middle) + rounding:
            return True
    return False
