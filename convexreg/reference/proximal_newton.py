"""The proximal Newton method for  loss(Xw + b) + l2‖w‖² + λP(w),  where the loss is smooth.

Each step replaces the loss by a weighted sum of squares with the same slopes and curvatures, and
runs one round of coordinate descent on it. Only the columns in use, and those that most violate
the KKT conditions, take part.

Lee, Sun and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions".
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from convexreg.core.arrays import EPS, Array, Matrix
from convexreg.core.candidate import Candidate
from convexreg.reference.coordinate import CoordinateDescent
from convexreg.reference.quadratic import Quadratic

_SETTLED = 1e-7  # of the misfit, in length; the step after so short a one would be its square
_FARTHEST = 1e4  # times the usual: how far a row with little curvature may ask its η to move
_ENTERING = 20  # columns at a step, or as many as are in use
_ONE_ROUND = 1000  # sweeps: more than a round has
_TALL = 10  # rows for each column, from which a path's steps share a factor of the Hessian
_STALE, _SLOW = 0.1, 6  # a new one is due after this change in the Hessian, or so many steps
_NEGLIGIBLE = 0.5  # of the gap that is wanted: a step so short need not be taken
_NEXT = 0.5  # a column whose slope has this share of its limit may enter soon
_INDEPENDENT = 1e-3  # a column that the others explain more closely would lose digits in it


class SmoothLoss(Protocol):
    """Functions of η, with the sample weights in them."""

    def value(self, eta: Array, /) -> float: ...
    def slopes(self, eta: Array, /) -> Array: ...
    def contrasts(self, eta: Array, /) -> tuple[Callable, Array, Array]: ...


class _Factor(NamedTuple):
    """The Hessian on some centred columns as RᵀR, which stands in for all their rows."""

    columns: Array
    weights: Array  # the second derivatives that it was made with
    root: Array
    means: Array
    intercept: bool

    def squares(self, w: Array, b: float, gradient: Array, in_b: float, ridge: Array) -> Quadratic:
        """With the loss's present slopes in w and b, so an older Hessian only slows the steps."""
        w, slopes = w[self.columns], gradient[self.columns] - self.means * in_b
        targets = self.root @ w - lapack.dtrtrs(self.root, slopes, trans=1)[0]
        f = Quadratic(self.root, targets, np.ones(len(w)), False, l2=ridge[self.columns])
        f.x_mean, f.y_mean = (
            self.means,
            b + self.means @ w - self.intercept * in_b / self.weights.sum(),
        )
        return f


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
        self._factor: _Factor | None = None
        self._stride = 0.0  # the length of the last step at this λ, as a share of the misfit's
        self.steepest_slope = float(np.abs(self.X.T @ loss.slopes(self.eta)).max()) or 1.0

    def penalty(self, w: Array) -> float:
        (lq, q), size = self.power, np.abs(w)
        return float(self.l1 @ size + self.l2 @ w**2 + (lq and lq * np.sum(size**q)))

    def penalized(self, lam: float, limit: int, gap: float | None = None) -> Iterator[Candidate]:
        """gap: what is enough, if this is one λ of many. Else it goes to the last digits."""
        self._stride = 0.0
        for steps in range(limit):
            stationary = self._step(lam, gap if steps < _SLOW else None)
            yield Candidate(self.w + 0.0, self.intercept_for(self.w), self.count, lam, stationary)
            if stationary:
                return

    def intercept_for(self, w: Array) -> float:
        """The one that keeps the fit at the columns' centres where it is now."""
        return float(self.b - self.centres @ w)

    def _step(self, lam: float, gap: float | None) -> bool:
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
        misfit, by_row = slopes @ misses, self.loss.slopes(self.eta)
        gradient = self.X.T @ by_row
        columns = self._working_set(gradient, lam)
        factor = self._factor_for(columns, gradient, lam, contrasts, weights) if gap else None
        if gap and factor:  # The steps shrink by a ratio, which tells the length of the next.
            columns, settled = factor.columns, np.sqrt(_NEGLIGIBLE * min(gap, 1e-8) * self._stride)
            squares = factor.squares(self.w, self.b, gradient, by_row.sum(), self.ridge)
        else:
            X, settled = contrasts(self.X[:, columns]), _SETTLED
            targets = contrasts(self.eta) - misses
            squares = Quadratic(X, targets, weights, self.intercept, l2=self.ridge[columns])
        descent = CoordinateDescent(squares, self.l1[columns], self.l2[columns], *self.power)
        descent.w = self.w[columns]
        aim, w = next(descent.penalized(lam, _ONE_ROUND)), np.zeros(len(self.w))
        w[columns], move = aim.coef, aim.coef - self.w[columns]
        eta = (self.X @ w if factor else self.X[:, columns] @ aim.coef) + aim.intercept
        shift = aim.intercept - self.b + squares.x_mean @ move
        self._stride = np.sqrt(
            (np.sum(squares.times(move) ** 2) + weights.sum() * shift**2) / misfit
        )
        if self._stride <= settled:
            self.w, self.b, self.eta = w, aim.intercept, eta
            return True
        return not self._line_search(w, aim.intercept, eta, lam, misfit)

    def _factor_for(
        self, columns: Array, gradient: Array, lam: float, contrasts: Callable, weights: Array
    ) -> _Factor | None:
        """On tall data: the last one while it serves, or else one with the next columns too."""
        if sparse.issparse(self.X) or self.X.shape[0] < _TALL * self.X.shape[1]:
            return None
        if (
            (last := self._factor)
            and set(columns.tolist()) <= set(last.columns.tolist())
            and np.abs(weights - last.weights).sum() <= _STALE * weights.sum()
        ):
            return last
        columns = np.union1d(columns, np.flatnonzero(np.abs(gradient) > _NEXT * lam * self.l1))
        f = Quadratic(contrasts(self.X[:, columns]), 0 * weights, weights, self.intercept)
        sizes = np.sqrt(np.where(f.squares > 0, f.squares, np.inf))
        root, failed = lapack.dpotrf(f.gram() / np.outer(sizes, sizes))
        usable = not failed and root.diagonal().min() > _INDEPENDENT
        self._factor = (
            _Factor(columns, weights, root * sizes, f.x_mean, self.intercept) if usable else None
        )
        return self._factor

    def _working_set(self, gradient: Array, lam: float) -> Array:
        used = self.w != 0
        violation = (np.abs(gradient) - lam * self.l1) / self.norms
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
