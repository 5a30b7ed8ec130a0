"""Global minimizers at any λ or s, and how the two relate.

Plot each w at (P(w), loss). Budgets trace the whole lower edge of that set. A λ reaches only the
points on its convex hull, so wherever the hull bridges a dent, the solution jumps.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from convexreg.atoms.concave.separable import entry_level
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.families.nonconvex.search.problem import Point, UnitProblem, multiplier, polished
from convexreg.families.nonconvex.search.state import Search, WorkLimit
from convexreg.families.nonconvex.search.subsets import search_subsets

MAX_COLUMNS_AT_ZERO = 64  # at q = 0, unless few subsets are small enough to matter
MAX_SUBSETS = 50_000_000
MAX_COLUMNS = 30  # under any other penalty
_BESIDE = 1e-9  # a change of λ that is below the searches' tolerance and above their ties
_CONTINUOUS = 1e-3  # two optima this close, where they tie, lie on one stretch of the path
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
        if not problem.counts:
            from convexreg.families.nonconvex.search.boxes import search_boxes

            search_boxes(search, work_limit)
        else:
            search_subsets(search, work_limit)
    return search


def _check_size(search: Search) -> None:
    problem = search.problem
    limit = MAX_COLUMNS_AT_ZERO if problem.counts else MAX_COLUMNS
    if problem.size <= limit:
        return
    if problem.counts:
        most = problem.count(search.cutoff / search.lam if search.lam else search.s)
        if most < 10 and math.comb(problem.size, most) <= MAX_SUBSETS:
            return
    reason = f"a global search takes at most {limit} columns, and there are {problem.size:,}"
    raise NotApplicableError(f"{reason}. Use method='reweighted_l1' for a local optimum", reason)


class Frontier:
    """Each question takes several searches, which share one limit of work."""

    def __init__(
        self, problem: UnitProblem, work_limit: WorkLimit, lam_max: Callable[[], float]
    ) -> None:
        self.problem, self.work_limit, self.lam_max = problem, work_limit, lam_max

    def penalized(self, lam: float, *known: Point) -> Search:
        search = minimize(self.problem, lam, math.inf, DEFAULT_TOL, self.work_limit, known)
        if not search.finished:
            raise ConvergenceError("the search over all coefficients reached its limit of work")
        return search

    def _beats(self, point: Point, lam: float) -> Point | None:
        """The optimum at λ, if `point` is not one."""
        search = self.penalized(lam, point)
        return search.best if search.value < point.value(lam) - search.precision else None

    def lam_giving(self, point: Point) -> float | None:
        """Some λ at which the optimum of a budget is optimal; of a range, not one at a tie."""
        problem = self.problem
        if problem.fits_fully(point):
            return 0.0
        if not point.penalty_value:
            return self.lam_max()
        if not self._is_level(point):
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
        if not self._is_level(point):
            return lam, lam
        low, high = self._bracket(point)
        while low < lam and (rival := self._beats(point, low)):
            low = _crossing(point, rival)
        while high > lam and (rival := self._beats(point, high)):
            high = _crossing(point, rival)
        return min(low, lam), max(high, lam)

    def _is_level(self, point: Point) -> bool:
        """Whether no non-zero is shrunk, as at q = 0, so that a range of λ may give the point."""
        return not self.problem.penalty.slopes(point.v)[point.v != 0].any()

    def _bracket(self, point: Point) -> tuple[float, float]:
        """For a point that is level: outside these λ, it pays to add a column or to drop one."""
        problem, on = self.problem, np.flatnonzero(point.v)
        fewer = [problem.zero, *(problem.fit(np.delete(on, k)) for k in range(len(on)))]
        fewer = [other for other in fewer if other.penalty_value < point.penalty_value]
        high = max(min(_crossing(point, other) for other in fewer), 0.0)
        if problem.fits_fully(point):
            return 0.0, high
        moves = problem.negative_gradient(point.v) / 2 * (point.v == 0)
        return entry_level(problem.penalty.times, moves, 0.5)[0], high

    def jumps(self, near: float, unreached: bool) -> tuple[list[Jump], bool]:
        """The jumps that skip budgets, by rising P, and whether the work sufficed.

        Those around the budget `near` come first. Two optima on the same pieces are taken to lie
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
            if not problem.counts:
                smooth = self._pieces(sparser) == self._pieces(denser)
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

    def _pieces(self, point: Point) -> list[float]:
        """The piece of the penalty that each coefficient is on, with its sign."""
        knots = self.problem.penalty.knots
        return [np.sign(x) * (1 + np.sum(knots(j) < abs(x))) for j, x in enumerate(point.v)]

    def _sharpened(self, jump: Jump) -> list[Jump]:
        """Both ends move along their own stretches, to where they tie exactly.

        Two of many least-squares fits tie only at λ = 0, which skips nothing.
        """
        if self.problem.fits_fully(jump.sparser):
            return []
        for _ in range(0 if self.problem.counts else 3):
            ends = [polished(self.problem, end, jump.lam, math.inf) for end in jump[1:]]
            if ends[0].penalty_value >= ends[1].penalty_value or _crossing(*ends) < jump.lam / 2:
                return []
            jump = Jump(_crossing(*ends), *ends)
        apart = np.abs(jump.denser.v - jump.sparser.v).max()
        return [jump] if self.problem.penalty.is_steep or apart > _CONTINUOUS else []


def _crossing(one: Point, other: Point) -> float:
    """The λ at which the two have the same penalized value."""
    return (one.loss - other.loss) / (other.penalty_value - one.penalty_value)


def _in_order(jumps: list[Jump]) -> list[Jump]:
    return sorted(jumps, key=lambda jump: jump.sparser.penalty_value)
