"""Global minimizers at any λ or s, and how the two relate.

Plot each w at (P(w), loss). Budgets trace the whole lower edge of that set. A λ reaches only the
points on its convex hull, so wherever the hull bridges a dent, the solution jumps.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.families.nonconvex.route.problem import Point, UnitProblem, multiplier, polished
from convexreg.families.nonconvex.route.search import Search, WorkLimit
from convexreg.families.nonconvex.route.subsets import search_subsets

MAX_COLUMNS_AT_ZERO = 64  # at q = 0, unless few subsets are small enough to matter
MAX_SUBSETS = 50_000_000
MAX_COLUMNS = 30  # at q > 0
_NO_RISE = 1e-13  # a ratio that grows by less has converged to rounding
_BESIDE = 1e-9  # a change of λ that is below the searches' tolerance and above their ties
_SIZE_ROUNDING = 1e-6  # a least size rests on a multiplier, which has about half the digits


class Jump(NamedTuple):
    lam: float
    sparser: Point  # optimal from `lam` up
    denser: Point  # optimal up to `lam`


def minimize(
    problem: UnitProblem,
    lam: float,
    s: float,
    tol: float,
    work_limit: WorkLimit,
    known: Iterable[Point] = (),
) -> Search:
    """min loss + lam·P subject to P ≤ s, where either lam is 0 or s is infinite."""
    search = Search(problem, lam, s, tol)
    for point in (problem.least_squares, *known):
        search.offer(point)
    if search.fits_fully:
        search.prune(0.0)
    elif s:
        _check_size(search)
        if problem.q:
            from convexreg.families.nonconvex.route.boxes import search_boxes

            search_boxes(search, work_limit)
        else:
            search_subsets(search, work_limit)
    return search


def _check_size(search: Search) -> None:
    problem, limit = search.problem, MAX_COLUMNS if search.problem.q else MAX_COLUMNS_AT_ZERO
    if problem.size <= limit:
        return
    if not problem.q:
        most = problem.count(search.cutoff / search.lam if search.lam else search.s)
        if most < 10 and math.comb(problem.size, most) <= MAX_SUBSETS:
            return
    reason = (
        f"a global search at q={problem.q:g} takes at most {limit} columns, and there are "
        f"{problem.size:,}"
    )
    raise NotApplicableError(f"{reason}. Use method='reweighted_l1' for a local optimum", reason)


class Frontier:
    """Each question takes several searches, which share one limit of work."""

    def __init__(self, problem: UnitProblem, work_limit: WorkLimit) -> None:
        self.problem, self.work_limit = problem, work_limit

    def penalized(self, lam: float, *known: Point) -> Search:
        search = minimize(self.problem, lam, math.inf, DEFAULT_TOL, self.work_limit, known)
        if not search.finished:
            raise ConvergenceError("the search over all coefficients reached its limit of work")
        return search

    def _beats(self, point: Point, lam: float) -> Point | None:
        """The optimum at λ, if `point` is not one."""
        search = self.penalized(lam, point)
        return search.best if search.value < point.value(lam) - search.precision else None

    def lam_max(self) -> float:
        """The largest fall in the loss for a unit of P.

        By the iteration of Dinkelbach (1967), "On nonlinear fractional programming".
        """
        problem = self.problem
        if self._fits_fully(problem.zero):
            return 0.0
        best, lam = problem.best_single, 0.0
        while best.penalty_value:
            fitted = problem.A @ best.v
            stretch = (2 - 2 * problem.q) / (2 - problem.q) * (fitted @ problem.t)
            best = problem.point(best.v * stretch / (fitted @ fitted))
            # Not a difference of two losses, which would cancel where the fit is weak.
            fitted = problem.A @ best.v
            ratio = float(fitted @ (2 * problem.t - fitted)) / best.penalty_value
            if ratio <= lam * (1 + _NO_RISE):
                break
            # Just below the jump, the optimum is the point that the solution jumps to.
            lam, best = ratio, self.penalized(ratio * (1 - _BESIDE), best).best
        return lam

    def lam_giving(self, point: Point) -> float | None:
        """Some λ at which the optimum of a budget is optimal; at q = 0, not one at a tie."""
        problem = self.problem
        if self._fits_fully(point):
            return 0.0
        if not point.penalty_value:
            return self.lam_max()
        if problem.q:
            lam, on = multiplier(problem, point.v), point.v != 0
            if (np.abs(point.v) < (1 - _SIZE_ROUNDING) * problem.least_sizes(lam))[on].any():
                return None
            return None if self._beats(point, lam) else lam
        low, high = self._bracket(point)
        while low <= high * (1 + _BESIDE):
            lam = (low + high) / 2
            if (rival := self._beats(point, lam)) is None:
                return lam
            if rival.penalty_value == point.penalty_value:
                break
            crossing = _crossing(point, rival)
            low, high = (
                (crossing, high) if rival.penalty_value > point.penalty_value else (low, crossing)
            )
        return None

    def lam_range(self, point: Point, lam: float) -> tuple[float, float]:
        """Every λ at which `point` is optimal, given one."""
        if not point.penalty_value:
            return self.lam_max(), math.inf
        if self.problem.q:
            return lam, lam
        low, high = self._bracket(point)
        while low < lam and (rival := self._beats(point, low)):
            low = _crossing(point, rival)
        while high > lam and (rival := self._beats(point, high)):
            high = _crossing(point, rival)
        return min(low, lam), max(high, lam)

    def _bracket(self, point: Point) -> tuple[float, float]:
        """At q = 0: outside these λ, it pays to add a column or to drop one."""
        problem, on = self.problem, np.flatnonzero(point.v)
        fewer = [problem.zero, *(problem.fit(np.delete(on, k)) for k in range(len(on)))]
        high = max(min(_crossing(point, other) for other in fewer), 0.0)
        if self._fits_fully(point):
            return 0.0, high
        return float(np.max(problem.negative_gradient(point.v) ** 2)) / 4 / problem.weight, high

    def _fits_fully(self, point: Point) -> bool:
        search = Search(self.problem, 0.0, math.inf, DEFAULT_TOL)
        search.offer(point)
        return search.fits_fully

    def jumps(self, near: float, unreached: bool) -> tuple[list[Jump], bool]:
        """The jumps that skip budgets, by rising P, and whether the work sufficed.

        Those around the budget `near` come first. Two optima with the same signs are taken to lie
        on one smooth stretch of the path, unless that budget lies between them and is `unreached`.
        """
        problem = self.problem
        found: list[Jump] = []
        pairs = [(problem.zero, problem.least_squares)]
        while pairs:
            pairs.sort(
                key=lambda pair: -max(pair[0].penalty_value - near, near - pair[1].penalty_value)
            )
            sparser, denser = pairs.pop()
            if problem.q:
                smooth = np.array_equal(np.sign(sparser.v), np.sign(denser.v))
                smooth &= not (unreached and sparser.penalty_value < near < denser.penalty_value)
            else:
                smooth = denser.penalty_value - sparser.penalty_value < 1.5 * problem.weight
            if (
                smooth
                or denser.penalty_value <= sparser.penalty_value
                or denser.loss >= sparser.loss
            ):
                continue
            lam = _crossing(sparser, denser)
            try:
                between = self._beats(sparser, lam)
            except (ConvergenceError, NotApplicableError):
                return _in_order(found), False
            if between is None:
                found += self._sharpened(Jump(lam, sparser, denser))
            else:
                pairs += itertools.pairwise([sparser, between, denser])
        return _in_order(found), True

    def _sharpened(self, jump: Jump) -> list[Jump]:
        """Both ends move along their own stretches, to where they tie exactly.

        Two of many least-squares fits tie only at λ = 0, which skips nothing.
        """
        if self._fits_fully(jump.sparser):
            return []
        for _ in range(3 if self.problem.q else 0):
            ends = [polished(self.problem, end, jump.lam, math.inf) for end in jump[1:]]
            if ends[0].penalty_value >= ends[1].penalty_value or _crossing(*ends) < jump.lam / 2:
                return []
            jump = Jump(_crossing(*ends), *ends)
        return [jump]


def _crossing(one: Point, other: Point) -> float:
    """The λ at which the two have the same penalized value."""
    return (one.loss - other.loss) / (other.penalty_value - one.penalty_value)


def _in_order(jumps: list[Jump]) -> list[Jump]:
    return sorted(jumps, key=lambda jump: jump.sparser.penalty_value)
