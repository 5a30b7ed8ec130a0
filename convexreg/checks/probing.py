"""What a function of a vector is known to be, where to probe it, and how to simplify a failure."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.checks.calls import Fault
from convexreg.conic.compiled import Compiled, quietly, value_of
from convexreg.conic.solvers import EFFORTS
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.cvx.repairs import entries
from convexreg.cvx.tree import nodes
from convexreg.families.regularized.evaluation import ExpressionValue
from convexreg.families.regularized.models import Penalized
from convexreg.families.regularized.validation import validate
from convexreg.penalties.base import Penalty

SOLVE_ERROR = 1e-9  # relative: a change this small may be the error of a solve
# Relative gaps at which no more careful try is made. A polished point is better than its gap shows.
_POLISHED_GAP = 1e-9
_ROUGH_GAP = 1e-11
_RUNAWAY = 1e50  # a barely unbounded problem grows past this, and would overflow at the next try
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


class Optimum(NamedTuple):
    value: float  # NaN where no run gave a point
    gap: float  # absolute


def optimize(compiled: Compiled, scale: float = 0.0, efforts: Sequence[int] = EFFORTS) -> Optimum:
    """Leaves the best point, with its multipliers, in the problem. `scale` is a typical value."""
    problem, best, kept = compiled.problem, Optimum(np.nan, np.inf), None
    for variable in problem.variables():
        variable.value = None  # CVXPY cannot compile some atoms around a variable with a value
    for attempt in compiled.attempts("clarabel", efforts):
        if any(np.abs(value_of(variable)).max() > _RUNAWAY for variable in problem.variables()):
            break
        value = float(problem.value)
        if (gap := abs(value - attempt.bound)) < best.gap:
            best, kept = Optimum(value, gap), problem.solution
            if gap <= (_POLISHED_GAP if attempt.polished else _ROUGH_GAP) * max(abs(value), scale):
                return best
    if kept is not None:
        with quietly():
            problem.unpack(kept)
    return best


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
            validate(
                Penalized(penalty), Dataset(np.eye(p), np.ones(p))
            )  # raises, naming the culprit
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
        if SOLVE_ERROR * (v @ v) < growth < np.inf:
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


def kinks_along(f: Callable[[Array], Array], start: Array, direction: Array) -> Iterator[Array]:
    """The points on a line at which f bends or jumps the most.

    A misplaced threshold makes f wrong only in a narrow window, but f itself shows where.
    """

    def sharpness(grid: Array) -> Array:
        values = np.array([f(start + x * direction) for x in grid]).reshape(len(grid), -1)
        return np.r_[0, np.abs(np.diff(values, 2, axis=0)).max(axis=1), 0]

    coarse = np.arange(-48, 49) / 8
    sharp = sharpness(coarse)
    for _ in range(4):
        if sharp[k := int(sharp.argmax())] <= SOLVE_ERROR * np.abs(direction).max():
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
