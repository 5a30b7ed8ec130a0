"""The problem in units of its own, in which every column and the target have length 1.

For q > 0, Newton's method takes a point to the nearest one that is stationary.
"""

from __future__ import annotations

import copy
import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from convexreg.core.arrays import EPS, Array
from convexreg.core.data import Dataset
from convexreg.core.errors import NotApplicableError
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.presolve.reduction import Reduced, reduce
from convexreg.penalties.nonconvex import Concave

MAX_DENSE_ENTRIES = 25_000_000
# Columns and target have length 1, so a larger coefficient would bury the fit in its rounding.
_LARGEST = 1e15
_CLEARLY = 1 + 1e-9  # larger by more than rounding
_OVERSPENT = 1e-13  # of a budget: the rounding of a sum of powers
_STEPS = 40
_STEPS_ON_PIECES = 5  # on the right pieces of SCAD or MCP, one whole step is exact
_LAST_STEP = 1e-10  # Newton's method squares its error, so the next step would be rounding


class Point(NamedTuple):
    v: Array
    loss: float  # ‖Av − t‖²
    penalty_value: float  # P(w)

    def value(self, lam: float) -> float:
        return self.loss + lam * self.penalty_value


class UnitProblem:
    """With w = units·v, the loss is scale·(‖Av − t‖² + offset) and P(w) is Σ shape(v).

    A has independent rows, so least squares leaves only the offset. Constant columns are left out.
    Every λ in this package is the user's divided by `scale`.
    """

    def __init__(self, model: Regularized, data: Dataset, shape: Concave) -> None:
        self.p = data.p
        self._reduced = reduced = _dense(model, data)
        factor, X, y = reduced.model.loss.factor(1), reduced.data.X, reduced.data.y
        if model.l2:
            check_dense_size(len(X) + data.p, data.p)
            X = np.vstack([X, np.sqrt(model.l2 / factor) * np.eye(data.p)])
            y = np.r_[y, np.zeros(data.p)]
        # Centring leaves the rounding errors of the uncentred numbers in a column.
        rounding, lengths = 4 * EPS * np.sqrt(data.rows + data.p), np.linalg.norm(X, axis=0)
        shifts = 0.0 if reduced.x_shift is None else np.sqrt(data.n) * reduced.x_shift
        errors = rounding * np.hypot(lengths, shifts)
        self.used = np.flatnonzero(lengths > errors)
        lengths, errors = lengths[self.used], errors[self.used]

        Q, R, self._pivots = linalg.qr(X[:, self.used] / errors, mode="economic", pivoting=True)
        rank = int((np.abs(R.diagonal()) > 1).sum())
        explained = Q[:, :rank].T @ y
        offset = reduced.offset / factor + np.sum((y - Q[:, :rank] @ explained) ** 2)
        length = np.sqrt(explained @ explained + offset) or 1.0

        self.noise = errors / lengths  # what is left of a column that others span
        self.A = np.asfortranarray(R[:rank, np.argsort(self._pivots)] * self.noise)
        self.t, self.offset = explained / length, float(offset / length**2)
        self._target_noise = rounding * np.hypot(1, np.sqrt(data.n) * reduced.y_shift / length)
        self.scale, self.units = float(factor * length**2), length / lengths
        self.rank, self.size = rank, len(self.used)
        self._set_penalty(shape)

    def _set_penalty(self, shape: Concave) -> None:
        self.q, self.weight, self.shape = shape.q, shape.price, shape.in_units(self.units)
        self.levels_off = shape.end < np.inf
        # For compiled code, a row for each field.
        self.table = np.array(
            [self.shape.price, self.shape.start, self.shape.end, self.shape.concavity]
        )

    def under(self, shape: Concave) -> UnitProblem:
        """The same loss with another penalty."""
        other = copy.copy(self)
        for name in ("least_squares", "gains", "best_single"):
            vars(other).pop(name, None)
        other._set_penalty(shape)
        return other

    def point(self, v: Array) -> Point:
        on = np.flatnonzero(v)
        residual = self.t - self.A[:, on] @ v[on]
        return Point(v, float(residual @ residual), float(self.shape.values(v).sum()))

    @functools.cached_property
    def zero(self) -> Point:
        return self.point(np.zeros(self.size))

    @functools.cached_property
    def least_squares(self) -> Point:
        """One that uses independent columns, where there are many."""
        return self.fit(self._pivots[: self.rank])

    @functools.cached_property
    def gains(self) -> Array:
        """Of each column alone: the fall in the loss for a unit of P, at its least-squares size."""
        return np.abs(self.A.T @ self.t) ** (2 - self.q) / self.shape.price

    @functools.cached_property
    def best_single(self) -> Point:
        return self.fit(np.array([self.gains.argmax()]))

    def fit(self, support: Array) -> Point:
        """Least squares on independent columns. A coefficient that is only rounding is zero."""
        if not len(support):
            return self.zero
        Q, R = np.linalg.qr(self.A[:, support])
        inverse = linalg.lapack.dtrtri(R)[0]
        coef = linalg.solve_triangular(R, Q.T @ self.t, check_finite=False)
        noise = (self._target_noise + np.linalg.norm(self.noise[support] * coef)) / 4
        needed = np.abs(coef) > noise * np.linalg.norm(inverse, axis=1)
        v = np.zeros(self.size)
        v[support] = coef
        full = self.point(v)
        if needed.all():
            return full
        # Nearly dependent columns can each be spared, but not all at once.
        fewer = self.fit(support[needed])
        return fewer if np.sqrt(fewer.loss) <= np.sqrt(full.loss) + 4 * noise else full

    def everywhere(self) -> Array:
        """The box of all coefficients: a row of lower ends, one of zeros and one of upper ends."""
        return np.outer([-_LARGEST, 0, _LARGEST], np.ones(self.size))

    def count(self, s: float) -> int:
        """How many non-zeros a budget pays for at q = 0."""
        return int(min(s / self.weight * (1 + 4 * EPS), self.p))

    def affords(self, point: Point, s: float) -> bool:
        if not self.q:
            return bool(np.count_nonzero(point.v) <= self.count(s))
        return point.penalty_value <= s * (1 + _OVERSPENT)

    def least_sizes(self, lam: float) -> Array:
        """No non-zero |vⱼ| of a penalized optimum is smaller, or setting it to 0 would pay."""
        shape, q = self.shape, self.q
        if not self.levels_off:
            return (lam * shape.price * (1 - q)) ** (1 / (2 - q))
        # Where the penalty levels off soon enough, a coefficient is 0 or far out on the plateau.
        jump = np.sqrt(lam * shape.plateau)
        return np.where(jump > _CLEARLY * (shape.start + shape.end), jump, 0.0)

    def negative_gradient(self, v: Array) -> Array:
        return 2 * self.A.T @ (self.t - self.A @ v)

    def coefficients(self, v: Array) -> tuple[Array, float]:
        """w and the best intercept, in the user's units."""
        w = np.zeros(self.p)
        w[self.used] = v * self.units + 0.0
        return w, self._reduced.intercept(w, 0.0)

    def locate(self, w: Array) -> Point:
        return self.point(w[self.used] / self.units)


def check_dense_size(rows: int, p: int) -> None:
    if rows * p > MAX_DENSE_ENTRIES:
        reason = (
            f"this method stores X as a dense array, and {rows:,} by {p:,} is past the limit of "
            f"{MAX_DENSE_ENTRIES:,} entries"
        )
        raise NotApplicableError(
            f"{reason}. First keep only the columns that a lasso selects", reason
        )


def _dense(model: Regularized, data: Dataset) -> Reduced:
    check_dense_size(min(data.rows, data.p), data.p)
    reduced = reduce(model, data)
    if not reduced.data.is_sparse:
        return reduced
    check_dense_size(data.rows, data.p)
    return reduce(model, Dataset(data.X.toarray(), data.y, data.weights))


def multiplier(problem: UnitProblem, v: Array) -> float:
    """The λ at which v is nearest to stationary on its support."""
    on = np.flatnonzero(v)
    slopes = np.sign(v[on]) * problem.shape.slopes(v)[on]
    return max(float(problem.negative_gradient(v)[on] @ slopes / (slopes @ slopes)), 0.0)


def polished(problem: UnitProblem, start: Point, lam: float, s: float) -> Point:
    """The stationary point near `start` with the same signs, unless it is worse."""
    on = np.flatnonzero(start.v)
    if not len(on):
        return start
    with np.errstate(all="ignore"):
        price = lam if s == math.inf else multiplier(problem, start.v)
        coef = _newton(problem, on, start.v[on], price, s)
    if coef is None:
        return start
    v = np.zeros(problem.size)
    v[on] = coef
    end, value = problem.point(v), start.value(lam)
    rounding = 8 * EPS * (value + math.sqrt(value) * (1 + np.abs(coef).sum()))
    return end if problem.affords(end, s) and end.value(lam) <= value + rounding else start


def _newton(problem: UnitProblem, on: Array, coef: Array, price: float, s: float) -> Array | None:
    """Steps are relative, since the coefficients of one point can differ by many powers of ten."""
    A, shape, count = problem.A[:, on], problem.shape.on(on), len(on)
    gram, jacobian, missed = 2 * A.T @ A, np.zeros((count + 1, count + 1)), np.zeros(count + 1)
    jacobian[-1, -1] = s == math.inf  # without a budget, the price stays
    signs = np.sign(coef)
    for _ in range(_STEPS_ON_PIECES if problem.levels_off else _STEPS):
        slopes = signs * shape.slopes(coef)
        jacobian[:-1, :-1] = gram * coef + np.diag(price * signs * shape.growths(coef))
        jacobian[:-1, -1] = slopes
        missed[:-1] = 2 * A.T @ (problem.t - A @ coef) - price * slopes
        if s < math.inf:
            jacobian[-1, :-1], missed[-1] = slopes * coef / s, 1 - shape.values(coef).sum() / s
        try:
            step = np.linalg.solve(jacobian, missed)
        except np.linalg.LinAlgError:
            return None
        longest = np.abs(step[:-1]).max()
        if not np.isfinite(longest):
            return None
        step /= max(1, 2 * longest)
        coef, price = coef * (1 + step[:-1]), price + step[-1]
        if longest < _LAST_STEP:
            break
    return coef
