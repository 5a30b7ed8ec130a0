"""A local optimum at q = 0, at any size: reweighted lassos choose columns, then exchanges.

The count has no slope, so a logarithm stands in for it, as in Candès, Wakin and Boyd (2008),
"Enhancing sparsity by reweighted ℓ1 minimization".
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from convexreg.core.arrays import Array
from convexreg.families.nonconvex.search.problem import Point, UnitProblem

Lasso = Callable[[Array, Array, Array], Array]  # (A, t, slopes) ↦ argmin ‖Av − t‖² + Σ slopes·|v|


class Exchange:
    def __init__(self, problem: UnitProblem, lasso: Lasso, limit: int) -> None:
        self.problem, self._lasso, self.limit = problem, lasso, limit
        self.steps = 0

    def minimize(self, lam: float, s: float) -> Point:
        problem = self.problem
        if not lam and problem.affords(problem.least_squares, s):
            return problem.least_squares
        if not s or not problem.zero.loss:
            return problem.zero
        end = self._exchange(self._explore(lam) if lam else self._within(s), lam, s)
        return min(problem.zero, end, key=lambda point: point.value(lam))

    def _explore(self, lam: float) -> Point:
        problem, price = self.problem, lam * self.problem.weight
        v = np.zeros(problem.size)
        for _ in range(min(6, self.limit - self.steps)):
            # At this slope a lone coefficient enters the lasso just when it would enter at q = 0.
            with np.errstate(divide="ignore"):
                slopes = np.minimum(0.1 * price / np.abs(v), 2 * math.sqrt(price))
            v, before, self.steps = self._lasso(problem.A, problem.t, slopes), v, self.steps + 1
            if np.array_equal(np.sign(v), np.sign(before)):
                break
        return self._refit(np.flatnonzero(v))

    def _refit(self, support: Array) -> Point:
        """Least squares on as many of these columns as are independent."""
        problem = self.problem
        scaled = problem.A[:, support] / problem.noise[support]
        R, order = linalg.qr(scaled, mode="r", pivoting=True)
        return problem.fit(support[order[: (np.abs(R.diagonal()) > 1).sum()]])

    def _within(self, s: float) -> Point:
        """A start for a budget: the best of the penalized fits around it, cut down to size."""
        from convexreg.families.nonconvex.search.boxes import repair

        problem = self.problem
        gains = (problem.A.T @ problem.t) ** 2 / problem.weight
        starts, low, high = [problem.fit(gains.argmax(keepdims=True))], 0.0, 2 * float(gains.max())
        for _ in range(8):
            lam = math.sqrt(low * high) or high / 8
            starts.append(self._explore(lam))
            low, high = (low, lam) if problem.affords(starts[-1], s) else (lam, high)
        ends = []
        for start in starts:
            v = start.v.copy()
            repair(problem.A.T, problem.t, problem.penalty.table, 0.0, s, v)
            ends.append(self._exchange(self._refit(np.flatnonzero(v)), 0.0, s))
        return min(ends, key=lambda point: point.loss)

    def _exchange(self, point: Point, lam: float, s: float) -> Point:
        """Every refitted support is a local optimum, so add or drop while that pays."""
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
