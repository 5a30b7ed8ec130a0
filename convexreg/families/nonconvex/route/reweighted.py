"""Reweighted L1: replace the concave penalty by its tangent, solve that lasso, and repeat.

It finds a local optimum at any size. Nothing shows that it is the global one.

Zou and Li (2008), "One-step sparse estimates in nonconcave penalized likelihood models", who call
it the local linear approximation.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from convexreg.core.arrays import Array
from convexreg.families.nonconvex.route.problem import Point, UnitProblem, polished

# (A, t, slopes, s) ↦ argmin ‖Av − t‖² + Σ slopes·|v|, or with s, argmin ‖Av − t‖² s.t. that sum ≤ s
Lasso = Callable[[Array, Array, Array, float | None], Array]

_NO_GAIN = 1e-12  # a step that lowers the value by less than this share is rounding
_GUESSING_STEPS = 20


def first_guess(problem: UnitProblem, lam: float, *known: Point) -> Point:
    """A local optimum, for a search under a penalty that levels off. It takes no conic solve."""
    from convexreg.families.nonconvex.route.active_set import lasso

    v = np.zeros(problem.size)

    def by_active_set(A: Array, t: Array, slopes: Array, s: float | None) -> Array:
        lasso(problem.A.T, t, problem.noise, problem.everywhere(), np.array([-slopes, slopes]), v)
        return v.copy()

    start = min([problem.zero, *known], key=lambda point: point.value(lam))
    return Reweighting(problem, by_active_set, _GUESSING_STEPS).descend(start, lam, math.inf)


class Reweighting:
    def __init__(self, problem: UnitProblem, lasso: Lasso, limit: int) -> None:
        self.problem, self._lasso, self.limit = problem, lasso, limit
        self.steps = 0

    def minimize(self, lam: float, s: float) -> Point:
        problem = self.problem
        if not lam and problem.affords(problem.least_squares, s):
            return problem.least_squares
        if not s or not problem.zero.loss:
            return problem.zero
        if problem.levels_off:  # the slope at 0 is finite, so the first step is the lasso
            return self.descend(problem.zero, lam, s)
        start = self._explore(lam) if lam else self._within(s)
        end = self.descend(start, lam, s) if problem.q else self._exchange(start, lam, s)
        return min(problem.zero, end, key=lambda point: point.value(lam))

    def _step(self, columns: Array, slopes: Array, budget: float | None = None) -> Array:
        self.steps += 1
        v, problem = np.zeros(self.problem.size), self.problem
        v[columns] = self._lasso(problem.A[:, columns], problem.t, slopes, budget)
        return v

    def _explore(self, lam: float) -> Point:
        """Steps in which a zero can come back, since the slope at 0 is finite."""
        problem, q = self.problem, self.problem.q
        least = problem.least_sizes(lam)
        # At this slope a lone coefficient enters the lasso just when it would enter the true fit.
        at_zero = (2 - q) / (1 - q) * least
        v = np.zeros(problem.size)
        for _ in range(min(6, self.limit - self.steps)):
            with np.errstate(divide="ignore", over="ignore"):
                # The count has no slope, so at q = 0 a logarithm stands in for it.
                tangent = lam * problem.shape.price * (q or 0.1) * np.abs(v) ** (q - 1)
            v, before = self._step(np.arange(problem.size), np.minimum(tangent, at_zero)), v
            if np.array_equal(np.sign(v), np.sign(before)):
                break
        return problem.point(v) if q else self._refit(np.flatnonzero(v))

    def _refit(self, support: Array) -> Point:
        """Least squares on as many of these columns as are independent."""
        problem = self.problem
        scaled = problem.A[:, support] / problem.noise[support]
        R, order = linalg.qr(scaled, mode="r", pivoting=True)
        return problem.fit(support[order[: (np.abs(R.diagonal()) > 1).sum()]])

    def _within(self, s: float) -> Point:
        """A start for a budget: the best of the penalized fits around it, cut down to size."""
        from convexreg.families.nonconvex.route.boxes import repair

        problem = self.problem
        starts = [problem.best_single]
        low, high = 0.0, 2 * float(problem.gains.max())
        for _ in range(8):
            lam = math.sqrt(low * high) or high / 8
            starts.append(self._explore(lam))
            low, high = (low, lam) if problem.affords(starts[-1], s) else (lam, high)
        ends = []
        for start in starts:
            v = start.v.copy()
            repair(problem.A.T, problem.t, problem.table, problem.q, 0.0, s, v)
            if problem.q:
                ends.append(polished(problem, problem.point(v), 0.0, s))
            else:
                ends.append(self._exchange(self._refit(np.flatnonzero(v)), 0.0, s))
        return min(ends, key=lambda point: point.loss)

    def descend(self, point: Point, lam: float, s: float) -> Point:
        """Steps on the true tangent, which lies above the penalty, so none makes things worse."""
        problem, q = self.problem, self.problem.q
        while self.steps < self.limit:
            slopes = problem.shape.slopes(point.v)
            if not len(on := np.flatnonzero(slopes < np.inf)):
                break
            slopes = slopes[on]
            if lam:
                v = self._step(on, lam * slopes)
            else:
                v = self._step(on, slopes, s - (1 - q) * point.penalty_value)
                v *= min(1.0, s / (problem.point(v).penalty_value or s)) ** (1 / q)  # by rounding
            following = polished(problem, problem.point(v), lam, s)
            if following.value(lam) >= point.value(lam) * (1 - _NO_GAIN):
                break
            point = following
        return polished(problem, point, lam, s)

    def _exchange(self, point: Point, lam: float, s: float) -> Point:
        """At q = 0 every refitted support is a local optimum, so add or drop while that pays."""
        problem = self.problem
        while True:
            on = np.flatnonzero(point.v)
            moves = [np.union1d(on, np.abs(problem.negative_gradient(point.v)).argmax())]
            if len(on):
                moves.append(np.delete(on, np.abs(point.v[on]).argmin()))
            options = [self._refit(move) for move in moves if len(move) <= problem.count(s)]
            best = min([point, *options], key=lambda option: option.value(lam))
            if best is point:
                return point
            point = best
