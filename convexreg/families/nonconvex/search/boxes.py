"""Spatial branch and bound for a continuous penalty, on the range of each coefficient.

On a box, each coefficient's penalty is replaced by its chords, which lie below it. That convex
relaxation is compiled. `knots` has a column for each coefficient, and rows for its lower end, the
point nearest 0, and its upper end. `columns` is Aᵀ. `table` is that of the `Separable` penalty.

Falk and Soland (1969), "An algorithm for separable nonconvex programming problems".
"""

import heapq
import itertools
import math

import numpy as np

from convexreg.atoms.concave.loops import derivative, largest_within
from convexreg.core.arrays import Array
from convexreg.core.jit import add_scaled, jit
from convexreg.core.jit import dot_in_order as dot
from convexreg.families.nonconvex.search.active_set import (
    active_set_method,
    back_substitute,
    gram_schmidt,
    lasso,
    residual_of,
    rise_of,
    rounding_of,
    total_rise,
)
from convexreg.families.nonconvex.search.problem import Point, UnitProblem, polished
from convexreg.families.nonconvex.search.state import Search, WorkLimit

_SIZE_MARGIN = 1e-9  # off the least size of a coefficient, so that rounding cuts off no optimum
NEGLIGIBLE = 1e-14  # a coefficient below this changes the loss by no more than rounding
_SPARE = 1e-6  # more than can be spent, so that a box's end and the budget never bind together
_REPAIRED = 1e-14  # of the budget: a tenth of the rounding that `affords` allows
_NO_GAIN = 1e-12  # a step that lowers the value by less than this share is rounding
_GUESSING_STEPS = 20
_WIDER = 1.001  # than a reach that was worked out, for the rounding of an inverse


def search_boxes(search: Search, work_limit: WorkLimit) -> None:
    problem, lam, s = search.problem, search.lam, search.s
    columns, t, table = problem.A.T, problem.t, problem.penalty.table
    least = np.maximum((1 - _SIZE_MARGIN) * problem.least_sizes(lam), NEGLIGIBLE)
    order = itertools.count()
    waiting = [(0.0, next(order), problem.everywhere(), np.zeros(problem.size))]
    cost = 15 + 0.25 * problem.size**2
    while waiting and waiting[0][0] <= search.cutoff and not search.fits_fully:
        if not work_limit.spend(cost):
            search.finished = False
            break
        inherited, _, knots, v = heapq.heappop(waiting)
        search.nodes += 1
        bound, worst = relax(
            columns, t, problem.noise, table, least, lam, s, search.cutoff, knots, v
        )
        bound = max(bound, inherited)
        if bound > search.cutoff:
            search.prune(bound)
            continue
        feasible = v.copy()
        value = repair(columns, t, table, lam, s, feasible)
        early = search.nodes.bit_count() == 1  # a good point early on shrinks every later box
        may_tie = bound >= search.value - search.precision and search.is_another(feasible)
        if value < search.value or early or may_tie:
            search.offer(polished(problem, problem.point(feasible), lam, s))
        stationary = bound >= search.value - search.precision
        if worst < 0 and not stationary:  # the chords are exact at v, but rounding spoilt the bound
            worst = int(np.argmax(knots[2] - knots[0]))
            v[worst] = (2 * knots[0, worst] + knots[2, worst]) / 3
        if stationary or knots[2, worst] - knots[0, worst] <= NEGLIGIBLE * abs(v[worst]):
            search.prune(bound)
            continue
        corners = problem.penalty.knots(worst)[::-1].tolist()
        for low, high in _split(knots[0, worst], v[worst], knots[2, worst], least[worst], corners):
            part = knots.copy()
            part[0, worst], part[2, worst] = low, high
            heapq.heappush(waiting, (bound, next(order), part, v.copy()))
    search.prune(waiting[0][0] if waiting else math.inf)


def first_guess(problem: UnitProblem, lam: float, *known: Point) -> Point:
    """A local optimum by a few lassos on the tangents, where the slope at 0 is finite."""
    point = min([problem.zero, *known], key=lambda one: one.value(lam))
    v, box = np.zeros(problem.size), problem.everywhere()
    for _ in range(_GUESSING_STEPS):
        slopes = lam * problem.penalty.slopes(point.v)
        lasso(problem.A.T, problem.t, problem.noise, box, np.array([-slopes, slopes]), v)
        following = polished(problem, problem.point(v.copy()), lam, math.inf)
        if following.value(lam) >= point.value(lam) * (1 - _NO_GAIN):
            break
        point = following
    return polished(problem, point, lam, math.inf)


def _split(
    low: float, at: float, high: float, least: float, corners: list[float]
) -> list[tuple[float, float]]:
    """Two ranges on whose chords the relaxation's minimizer `at` costs more.

    Beside a corner a penalty may be straight, and then a cut there makes a chord exact.
    """
    if at < 0:
        return [(-b, -a) for a, b in _split(-high, -at, -low, least, corners)]
    for corner in corners:
        if max(low, least) < corner < high:
            return [(low, corner), (corner, high)]
    if low <= 0:
        if at / 2 < least or (corners and corners[0] <= least):
            return [(low, 0.0), (least, high)]
        cut = at / 2
    else:
        cut = 2 * at if high > 4 * at else (2 * at + low + high) / 4
    return [(low, cut), (cut, high)]


@jit()
def _penalty(table: Array, j: int, x: float) -> float:
    return derivative(table, j, 0, x)


@jit()
def _tighten(knots: Array, table: Array, least: Array, spendable: float) -> float:
    """Cuts off what is too dear or too small. Returns the box's least P, or ∞ if it is empty."""
    base = 0.0
    for j in range(len(least)):
        if -least[j] < knots[0, j]:
            knots[0, j] = max(knots[0, j], least[j]) if knots[0, j] > 0 else 0.0
        if knots[2, j] < least[j]:
            knots[2, j] = min(knots[2, j], -least[j]) if knots[2, j] < 0 else 0.0
        if knots[0, j] > knots[2, j]:
            return np.inf
        knots[1, j] = min(max(0.0, knots[0, j]), knots[2, j])
        base += _penalty(table, j, knots[1, j])
    if base > spendable:
        return np.inf
    for j in range(len(least)):
        affordable = _penalty(table, j, knots[1, j]) + ((1 + _SPARE) * spendable - base)
        farthest = max(-knots[0, j], knots[2, j])
        most = max(abs(knots[1, j]), largest_within(table, j, affordable, farthest))
        most = most if most >= least[j] else 0.0
        knots[0, j], knots[2, j] = max(knots[0, j], -most), min(knots[2, j], most)
    return base


@jit()
def relax(
    columns: Array,
    t: Array,
    noise: Array,
    table: Array,
    least: Array,
    lam: float,
    s: float,
    cutoff: float,
    knots: Array,
    v: Array,
) -> tuple[float, int]:
    """A lower bound on the box, and the coefficient whose chord is furthest below its penalty.

    Moves v to the relaxation's minimizer, and shrinks the box to where the value can be `cutoff`
    or less. The bound is that of a dual point, so it holds even if the minimizer was not reached.
    """
    p = len(v)
    base = _tighten(knots, table, least, cutoff / lam if lam else s)
    if base == np.inf:
        return np.inf, -1
    slopes = np.zeros((2, p))
    for j in range(p):
        v[j] = min(max(v[j], knots[0, j]), knots[2, j])
        for side in range(2):
            low, high = knots[side, j], knots[side + 1, j]
            if high > low:
                slopes[side, j] = (_penalty(table, j, high) - _penalty(table, j, low)) / (
                    high - low
                )
    rises = total_rise(knots, slopes, v)
    if rises > s - base:
        for j in range(p):
            v[j] = knots[1, j] + (v[j] - knots[1, j]) * (s - base) / rises
    dual, price = active_set_method(columns, t, noise, knots, slopes, lam, s - base, v)

    residual, rounding = residual_of(columns, t, v), rounding_of(dual)
    bound = 2 * dot(dual, residual) - dot(dual, dual)
    bound += price * (base + total_rise(knots, slopes, v) - (0.0 if lam else s))
    changes = np.zeros((3, p))  # of the dual's linear function, from v to each knot
    worst, largest = -1, 0.0
    for j in range(p):
        correlation, rise = 2 * dot(columns[j], dual), rise_of(knots, slopes, j, v[j])
        for k in range(3):
            move, climb = knots[k, j] - v[j], rise_of(knots, slopes, j, knots[k, j]) - rise
            change = price * climb - correlation * move
            changes[k, j] = change if abs(change) > rounding * abs(move) else 0.0
        bound += min(changes[0, j], changes[1, j], changes[2, j])
        error = _penalty(table, j, v[j]) - _penalty(table, j, knots[1, j]) - rise
        if error > largest and knots[0, j] < v[j] < knots[2, j]:
            worst, largest = j, error
    if bound <= cutoff:
        add_scaled(residual, -1.0, dual)
        _shrink(columns, noise, changes, cutoff - bound, dot(residual, residual), knots, v)
    return max(bound, lam * base), worst


@jit()
def _shrink(
    columns: Array,
    noise: Array,
    changes: Array,
    slack: float,
    mismatch: float,
    knots: Array,
    v: Array,
) -> None:
    """Away from v the relaxation rises, along its slopes and by ‖A·move‖². `slack` caps both."""
    undecided = np.zeros(len(v), np.bool_)
    for j in range(len(v)):
        undecided[j] = knots[0, j] < knots[2, j]
        for k in (0, 2):
            if changes[k, j] > slack:
                between = (knots[k, j] - knots[1, j]) * (knots[1, j] - v[j]) > 0
                start, height = v[j], 0.0
                if between and changes[1, j] <= slack:
                    start, height = knots[1, j], changes[1, j]
                end, top = knots[k, j], changes[k, j]
                if between and changes[1, j] > slack:
                    end, top = knots[1, j], changes[1, j]
                knots[k, j] = start + (end - start) * (slack - height) / (top - height)
    chosen, _, L, independent = gram_schmidt(columns, noise, undecided)
    if independent:
        squares = np.zeros(len(chosen))
        for k in range(len(chosen)):
            column = np.zeros(k + 1)
            column[k] = 1.0
            back_substitute(L, column, k + 1)
            for i in range(k + 1):
                squares[i] += column[i] ** 2
        for k, j in enumerate(chosen):
            reach = _WIDER * (math.sqrt(slack) + math.sqrt(mismatch)) * math.sqrt(squares[k])
            knots[0, j] = max(knots[0, j], v[j] - reach)
            knots[2, j] = min(knots[2, j], v[j] + reach)


@jit()
def repair(columns: Array, t: Array, table: Array, lam: float, s: float, v: Array) -> float:
    """Brings v within the budget, where that raises the loss least, and returns its value.

    It works in place, because on Ctrl-C Numba turns an array in a tuple into a SystemError.
    """
    residual, costs = residual_of(columns, t, v), np.zeros(len(v))
    while True:
        penalty_value = 0.0
        for j in range(len(v)):
            costs[j] = _penalty(table, j, v[j])
            penalty_value += costs[j]
        if penalty_value <= s * (1 + _REPAIRED):
            return dot(residual, residual) + lam * penalty_value
        cheapest, target, rate = -1, 0.0, np.inf
        for j in range(len(v)):
            if costs[j] > 0:
                freed = min(costs[j], penalty_value - s)
                smaller = math.copysign(largest_within(table, j, costs[j] - freed, abs(v[j])), v[j])
                move = smaller - v[j]
                harm = move * (move - 2 * dot(columns[j], residual)) / freed
                if cheapest < 0 or harm < rate:
                    cheapest, target, rate = j, smaller, harm
        add_scaled(residual, v[cheapest] - target, columns[cheapest])
        v[cheapest] = target if abs(target) > NEGLIGIBLE else 0.0
