"""Where to probe a function of a vector, and how to make a failing probe simple."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.checks.accurate import optimize
from convexreg.checks.calls import Fault
from convexreg.checks.shapes import Lengths, landmarks
from convexreg.conic.compiled import Compiled, quietly, value_of
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.families.regularized.judge import ExpressionValue
from convexreg.families.regularized.models import Penalized
from convexreg.families.regularized.vetting import vet
from convexreg.penalties.base import Penalty

ROUNDING = 1e-9  # relative: a change this small may be the error of a solve


def probe_lengths(penalty: Penalty) -> list[int]:
    return Lengths(penalty).choose((4, 2, 7, 12, 1) if penalty.separable else (4, 2, 7, 12))


class Expression:
    """A convex penalty at one length, known by its expression alone: never by its own prox."""

    def __init__(self, penalty: Penalty, p: int) -> None:
        self.p, self.w = p, cp.Variable(p)
        self.expression, self.constraints = penalty.build(self.w)
        self.value = ExpressionValue(penalty, p)
        self.landmarks = landmarks([self.expression, *self.constraints])
        self._v, self._t = cp.Parameter(p), cp.Parameter(nonneg=True)
        objective = cp.sum_squares(self.w - self._v) / 2 + self._t * self.expression
        problem = cp.Problem(cp.Minimize(objective), self.constraints)
        if not problem.is_dcp() or problem.is_mixed_integer():
            vet(Penalized(penalty), Dataset(np.eye(p), np.ones(p)))  # raises, naming the culprit
        self._prox = Compiled(problem)

    def prox(self, v: Array, t: float) -> tuple[Array, float]:
        """The prox, and a bound on its error that follows from the gap by strong convexity."""
        self._v.value, self._t.value = v, t
        gap = optimize(self._prox, scale=float(v @ v)).gap
        return value_of(self.w), float(np.sqrt(2 * gap))


def balanced_step(value: Callable[[Array], float], v: Array) -> float:
    """A power of two, near the t at which the prox moves v by about its own length."""
    for point in (v, np.abs(v)):
        with quietly():
            growth = 2 * abs(value(point) - value(point / 2))
        if ROUNDING * (v @ v) < growth < np.inf:
            return float(2.0 ** np.round(np.log2(v @ v / growth)))
    return 1.0


def round_vectors(rng: Any, p: int, count: int) -> Iterator[Array]:
    """Numbers that floats hold exactly, so that kinks are hit: zeros, ties, and ties in size."""
    yield from (np.zeros(p), np.ones(p), -2 * np.ones(p))
    for k in range(count - 3):
        sizes = rng.choice([0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 4], 2 + k % 4, replace=False)
        yield rng.choice(sizes, p) * rng.choice([-1, 1], p) + 0.0


def plainness(v: Array) -> tuple[bool, bool, bool]:
    """Sorts last the vectors that show little of a formula: short, round, or of an extreme size."""
    return len(v) < 3, not (v % 2**-10).all(), not 0.5 < np.abs(v).max() < 20


def bends(f: Callable[[Array], Array], start: Array, direction: Array) -> Iterator[Array]:
    """The points on a line at which f bends or jumps the most.

    A misplaced threshold makes f wrong only in a narrow window, but f itself shows where.
    """

    def sharpness(grid: Array) -> Array:
        values = np.array([f(start + x * direction) for x in grid]).reshape(len(grid), -1)
        return np.r_[0, np.abs(np.diff(values, 2, axis=0)).max(axis=1), 0]

    coarse = np.arange(-48, 49) / 8
    sharp = sharpness(coarse)
    for _ in range(4):
        if sharp[k := int(sharp.argmax())] <= ROUNDING * np.abs(direction).max():
            return
        sharp[max(k - 1, 0) : k + 2] = 0
        fine = coarse[k] + np.arange(-9, 10) / 64
        yield from (start + x * direction for x in fine[np.argsort(-sharpness(fine))[:2]])


def simplified(v: Array, fails: Callable[[Array], bool], may_shorten: bool) -> Array:
    """A shorter and rounder vector that still fails."""

    @functools.cache
    def still_fails(entries: tuple[float, ...]) -> bool:
        with contextlib.suppress(Fault, ValueError):  # at another length, neither may apply
            return fails(np.array(entries))
        return False

    def first(candidates: Any) -> Array:
        return next((c for c in itertools.islice(candidates, 12) if still_fails(tuple(c))), v)

    if may_shorten:
        v = first(v[[j]] for j in range(len(v)))
        while 2 < len(v) > len(shorter := first(np.delete(v, j) for j in range(len(v)))):
            v = shorter
    for j in np.flatnonzero(v)[:12] if len(v) > 1 else ():
        v = first([np.where(np.arange(len(v)) == j, 0.0, v)])
    unit = 10.0 ** min(np.floor(np.log10(np.abs(v).max() or 1.0)), 0)
    return first(
        np.round(np.round(v / (unit * k)) * unit * k, 12) + 0.0 for k in (1, 0.5, 0.1, 0.01)
    )


def crossing(is_past: Callable[[float], bool]) -> float:
    """The factor at which a rising condition turns true, or NaN."""
    low, high = 1e-3, 1e3
    if is_past(low) or not is_past(high):
        return np.nan
    for _ in range(30):
        middle = np.sqrt(low * high)
        low, high = (low, middle) if is_past(middle) else (middle, high)
    return low
