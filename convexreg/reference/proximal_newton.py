"""The proximal Newton method for  loss(Xw + b) + l2‖w‖² + λP(w),  where the loss is smooth.

Each step replaces the loss by a weighted sum of squares with the same slopes and curvatures, and
runs one round of coordinate descent on it. Only the columns in use, and those that most violate
the KKT conditions, take part.

Lee, Sun and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions".
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from scipy import sparse

from convexreg.core.arrays import EPS, Array, Matrix
from convexreg.core.candidate import Candidate
from convexreg.reference.coordinate import CoordinateDescent
from convexreg.reference.quadratic import Quadratic

_SETTLED = 1e-7  # of the misfit, in length; the step after so short a one would be its square
_FARTHEST = 1e4  # times the usual: how far a row with little curvature may ask its η to move
_ENTERING = 20  # columns at a step, or as many as are in use
_ONE_ROUND = 1000  # sweeps: more than a round has


class SmoothLoss(Protocol):
    """Functions of η, with the sample weights in them."""

    def value(self, eta: Array, /) -> float: ...
    def slopes(self, eta: Array, /) -> Array: ...
    def contrasts(self, eta: Array, /) -> tuple[Callable, Array, Array]: ...


class ProximalNewton:
    """Keeps its point between calls, so that a solve at a nearby λ starts warm."""

    def __init__(
        self, X: Matrix, loss: SmoothLoss, start: float | None, l2: float, powers: tuple
    ) -> None:
        """`start` is the first intercept, or None for none. `powers` are `CoordinateDescent`'s."""
        self.loss, self.intercept, self.power = loss, start is not None, powers[2:]
        self.ridge, self.l1, self.l2 = (np.broadcast_to(k, X.shape[1]) for k in (l2, *powers[:2]))
        self.centres = np.zeros(X.shape[1])
        if sparse.issparse(X):
            self.X, squares = sparse.csc_array(X), X.power(2).sum(axis=0)
        else:
            self.centres = np.median(X[:: 1 + len(X) // 25], axis=0) * self.intercept
            self.X = np.subtract(X, self.centres, order="F")
            squares = np.einsum("ij,ij->j", self.X, self.X)
        self.norms = np.sqrt(np.where(squares, squares, np.inf))
        self.w, self.b, self.count = np.zeros(X.shape[1]), start or 0.0, 0
        self.eta = np.full(X.shape[0], self.b)
        self.steepest_slope = float(np.abs(self.X.T @ loss.slopes(self.eta)).max()) or 1.0

    def penalty(self, w: Array) -> float:
        (lq, q), size = self.power, np.abs(w)
        return float(self.l1 @ size + self.l2 @ w**2 + (lq and lq * np.sum(size**q)))

    def penalized(self, lam: float, limit: int) -> Iterator[Candidate]:
        for _ in range(limit):
            stationary = self._step(lam)
            yield Candidate(self.w + 0.0, self.intercept_for(self.w), self.count, lam, stationary)
            if stationary:
                return

    def intercept_for(self, w: Array) -> float:
        """The one that keeps the fit at the columns' centres where it is now."""
        return float(self.b - self.centres @ w)

    def _step(self, lam: float) -> bool:
        """True once there is nothing left to gain."""
        contrasts, slopes, second_derivatives = self.loss.contrasts(self.eta)
        self.count += 1
        if not (0 < second_derivatives.sum() < np.inf and 0 < np.abs(slopes).sum() < np.inf):
            return True
        weights = np.fmax(
            second_derivatives,
            np.abs(slopes) * second_derivatives.sum() / np.abs(slopes).sum() / _FARTHEST,
        )
        misses = np.divide(slopes, weights, out=np.zeros(len(slopes)), where=weights > 0)
        columns = self._working_set(self.loss.slopes(self.eta), lam)
        X = self.X[:, columns]
        squares = Quadratic(
            contrasts(X),
            contrasts(self.eta) - misses,
            weights,
            self.intercept,
            l2=self.ridge[columns],
        )
        descent = CoordinateDescent(squares, self.l1[columns], self.l2[columns], *self.power)
        descent.w = self.w[columns]
        aim, w = next(descent.penalized(lam, _ONE_ROUND)), np.zeros(len(self.w))
        w[columns] = aim.coef
        eta = X @ aim.coef + aim.intercept
        if weights @ contrasts(eta - self.eta) ** 2 <= _SETTLED**2 * (slopes @ misses):
            self.w, self.b, self.eta = w, aim.intercept, eta
            return True
        return not self._line_search(w, aim.intercept, eta, lam, slopes @ misses)

    def _working_set(self, slopes: Array, lam: float) -> Array:
        used = self.w != 0
        violation = (np.abs(self.X.T @ slopes) - lam * self.l1) / self.norms
        violation[used] = -np.inf
        room = max(_ENTERING, used.sum()) if lam and self.l1.any() else len(used)
        count = max(1, min(room, np.count_nonzero(violation > 0)))
        used[np.argpartition(-violation, count - 1)[:count]] = True
        return np.flatnonzero(used)

    def _line_search(self, w: Array, b: float, eta: Array, lam: float, misfit: float) -> bool:
        """By the longest of 1, ½, ¼, … of the way that does not raise the objective, if any."""

        def objective(w: Array, eta: Array) -> float:
            return self.loss.value(eta) + self.ridge @ w**2 + lam * self.penalty(w)

        before, length = objective(self.w, self.eta), 1.0
        while length > EPS:
            if objective(w, eta) <= before + 8 * EPS * (abs(before) + misfit):
                self.w, self.b, self.eta = w, b, eta
                return True
            w, b, eta, length = (self.w + w) / 2, (self.b + b) / 2, (self.eta + eta) / 2, length / 2
        return False
