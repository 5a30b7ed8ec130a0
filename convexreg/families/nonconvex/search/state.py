"""What both branch-and-bound searches keep: the best point, its ties, the bound and the work."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.tolerances import EXACT_FIT
from convexreg.families.nonconvex.search.problem import TIE, Point, UnitProblem

_SAME_STRETCH = 1e-2  # with the same signs, an unpolished point can be this far from its minimizer
_ZERO = 1e-6  # but across a change of sign, only a coefficient this small is the same
_ENTERING = 1e-4  # where coefficients leave 0 without a jump, one this small can be within a tie
_PARALLEL = 1e-9  # between the lengths of two unit columns, one written in terms of the other


@dataclass
class WorkLimit:
    """Work is estimated from each node's size, not timed, so a result never depends on the load."""

    microseconds: float
    nodes: float = math.inf

    def spend(self, microseconds: float, nodes: int = 1) -> bool:
        """Whether there was enough left."""
        self.microseconds -= microseconds
        self.nodes -= nodes
        return self.microseconds >= 0 and self.nodes >= 0


class Search:
    """min loss + lam·P subject to P ≤ s, where either lam is 0 or s is infinite."""

    def __init__(self, problem: UnitProblem, lam: float, s: float, tol: float) -> None:
        self.problem, self.lam, self.s, self.tol = problem, lam, s, tol
        self.best, self.value = problem.zero, problem.zero.loss
        self.tied = False  # another point is as good as the best
        self.finished = True
        self.nodes = 0
        self._pruned = math.inf  # the least bound of the parts that were set aside
        self._set_margins()

    @property
    def bound(self) -> float:
        """No feasible point has a lower value."""
        return max(min(self._pruned, self.value), 0.0)

    def prune(self, bound: float) -> None:
        self._pruned = min(self._pruned, bound)

    def offer(self, point: Point) -> None:
        value = point.value(self.lam)
        if not value <= self.value + self._tie or not self.problem.affords(point, self.s):
            return
        if value < self.value - self._tie:
            self.tied = False
        elif self.is_another(point.v):
            self.tied = True
        if value < self.value:
            self.best, self.value = point, value
        self._set_margins()

    def is_another(self, v: Array) -> bool:
        """Whether a point as good as the best is a second minimizer, not the same found twice."""
        best = self.best.v
        apart, size = np.abs(v - best), np.abs(np.r_[v, best]).max(initial=_ZERO)
        allowed = size * np.where(np.sign(v) == np.sign(best), _SAME_STRETCH, _ZERO)
        return bool(
            (apart > np.maximum(allowed, _ENTERING * (self.problem.penalty.power is None))).any()
        )

    def _set_margins(self) -> None:
        size = max(self.value + self.problem.offset, EXACT_FIT)
        self.precision = 0.01 * self.tol * size
        self._tie = min(TIE * size, self.precision)
        # Until one tie is known, the parts that could hold one are searched too.
        self.cutoff = self.value + (-self._tie if self.tied else self._tie)

    @property
    def fits_fully(self) -> bool:
        """Nothing beats least squares, so there is no more to search."""
        return self.value <= self._tie

    def unique(self) -> bool | None:
        problem, v = self.problem, self.best.v
        if not self.finished:
            return None
        if not problem.free_are_independent:
            return False
        if not self.s:
            return True
        if problem.penalty.power is None:  # dependent columns may trade at no cost, in one node
            if not problem.weight:
                return problem.rank == problem.p
            if self.tied or _has_substitute(problem, v):
                return False
            return True if problem.rank == (problem.size if self.lam else problem.p) else None
        if self.lam or not self.fits_fully:
            return not (self.tied or _has_substitute(problem, v))
        if problem.rank == problem.p:
            return True
        if not problem.counts:
            return False if self.best.penalty_value < self.s else None
        room = problem.count(self.s)
        spare = room > problem.rank or (room > np.count_nonzero(v) and problem.size < problem.p)
        if spare or _has_substitute(problem, v):
            return False
        return None if room else True


def _has_substitute(problem: UnitProblem, v: Array) -> bool:
    """Whether an unused column can take a used one's place, for the same fit and the same P."""
    on, off = np.flatnonzero(v), np.flatnonzero(v == 0)
    if not len(on):
        return False
    shares = np.linalg.lstsq(problem.A[:, on], problem.A[:, off], rcond=0)[0]
    missed = np.linalg.norm(problem.A[:, off] - problem.A[:, on] @ shares, axis=0)
    spanned = missed <= problem.noise[off] + problem.noise[on] @ np.abs(shares)
    if problem.counts:
        return bool(spanned.any())
    twin = np.abs(shares).argmax(axis=0)
    parallel = np.abs(np.abs(shares).sum(axis=0) - 1) < _PARALLEL
    ours, theirs = problem.penalty.values(v)[on[twin]], problem.penalty.on(off).values(v[on[twin]])
    return bool((spanned & parallel & (np.abs(theirs - ours) < TIE * ours)).any())
