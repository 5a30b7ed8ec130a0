"""A proof without a search that a fit under the squared loss is the global optimum.

If the Hessian of the loss exceeds a diagonal matrix D, then the loss lies above its tangent plus
½ΣDⱼ(xⱼ − wⱼ)². With a separable penalty, the least value of that is found one coefficient at a
time, by the exact prox. It is a lower bound, which is tight if each prox stays at wⱼ.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from convexreg.atoms.concave import Separable
from convexreg.core.arrays import Array, dense
from convexreg.core.data import Dataset

MAX_COLUMNS = 500  # past this, a factorization costs more than the fit that it would prove
MAX_ENTRIES = 25_000_000
_MARGIN = 1e-10  # off the diagonal of XᵀX: more than rounding can have added to an eigenvalue
_NO_GAIN = 1e-12  # of the objective
_HALVINGS = 11  # of the range of log Dⱼ, which leave it to within about 1%


def may_prove(data: Dataset) -> bool:
    return data.p <= min(int(np.count_nonzero(data.u)), MAX_COLUMNS, MAX_ENTRIES // data.rows)


class QuadraticMinorant:
    """For factor·RSS + Σ l2·wⱼ²."""

    def __init__(self, data: Dataset, intercept: bool, factor: float, l2: Any) -> None:
        self._weights, self._intercept, self._l2 = 2 * factor * data.u, intercept, l2
        X = dense(data.X)
        if intercept:  # measuring from a row of the data makes a constant column exactly zero
            X = X - X[data.u.argmax()]
            X -= data.u / data.n @ X
        self._rows = np.sqrt(self._weights)[:, None] * X
        hessian = self._rows.T @ self._rows + 2 * l2 * np.eye(data.p)
        self._varies = np.flatnonzero(hessian.diagonal())
        self._hessian = hessian[np.ix_(self._varies, self._varies)]

    def absolute_gap(self, whole: Separable, w: Array, residuals: Array, objective: float) -> float:
        """The most by which the objective at w can exceed the optimum; ∞ if nothing is shown."""
        level = self._intercept * np.average(residuals, weights=self._weights)
        descent = (np.sqrt(self._weights) * (residuals - level)) @ self._rows - 2 * self._l2 * w
        costs, penalty = whole.values(w), whole.on(self._varies)
        wasted = level**2 * self._weights.sum() / 2 + np.delete(costs, self._varies).sum()
        w, descent, costs = w[self._varies], descent[self._varies], costs[self._varies]

        def gains(D: Array) -> Array:
            move = penalty.prox(w + descent / D, 1 / D) - w
            return np.maximum(move * (descent - D * move / 2) + costs - penalty.values(w + move), 0)

        high = self._hessian.diagonal()
        low = _MARGIN * high
        for count in range(_HALVINGS):
            middle = np.sqrt(low * high)
            stays = gains(middle) <= _NO_GAIN * objective
            low, high = np.where(stays, low, middle), np.where(stays, middle, high)
            if count == _HALVINGS // 2 and not self._exceeds(low):
                return math.inf
        return float(wasted + gains(high).sum()) if self._exceeds(high) else math.inf

    def _exceeds(self, D: Array) -> bool:
        less = np.diag(D + _MARGIN * self._hessian.diagonal())
        return not lapack.dpotrf(self._hessian - less)[1]
