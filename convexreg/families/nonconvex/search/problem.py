"""The problem in units of its own, in which every column and the target have length 1.

Under a continuous penalty, Newton's method takes a point to the nearest one that is stationary.
"""

from __future__ import annotations

import copy
import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from convexreg.atoms.concave import Separable
from convexreg.core.arrays import EPS, Array
from convexreg.core.data import Dataset
from convexreg.core.errors import NotApplicableError
from convexreg.core.tolerances import EXACT_FIT
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.presolve.reduction import Reduced, reduce

TIE = 1e-11  # two values this close are equal: well above rounding, and well below any tol
MAX_DENSE_ENTRIES = 25_000_000
# Columns and target have length 1, so a larger coefficient would bury the fit in its rounding.
_LARGEST = 1e15
_OVERSPENT = 1e-13  # of a budget: the rounding of a sum of powers
_STEPS = 40
_STEPS_ON_PIECES = 5  # on the right quadratic pieces, one whole step is exact
_LAST_STEP = 1e-10  # Newton's method squares its error, so the next step would be rounding


class Point(NamedTuple):
    v: Array
    loss: float  # ‖Av − t‖²
    penalty_value: float  # P(w)

    def value(self, lam: float) -> float:
        return self.loss + lam * self.penalty_value


class UnitProblem:
    """With w = units·v, the loss is scale·(‖Av − t‖² + offset) and P(w) is Σ penalty(v).

    A has independent rows, so least squares leaves only the offset. Constant columns are left out,
    and those that cost nothing are solved out, as the intercept is.
    Every λ in this package is the user's divided by `scale`.
    """

    def __init__(self, model: Regularized, data: Dataset, penalty: Separable) -> None:
        self._reduced = reduced = _dense(model, data)
        factor, X, y = reduced.model.loss.factor(1), reduced.data.X, reduced.data.y
        if np.any(model.l2):
            check_dense_size(len(X) + data.p, data.p)
            X = np.vstack([X, np.sqrt(model.l2 / factor) * np.eye(data.p)])
            y = np.r_[y, np.zeros(data.p)]
        # Centring leaves the rounding errors of the uncentred numbers in a column.
        rounding, lengths = 4 * EPS * np.sqrt(data.rows + data.p), np.linalg.norm(X, axis=0)
        shifts = 0.0 if reduced.x_shift is None else np.sqrt(data.n) * reduced.x_shift
        errors = rounding * np.hypot(lengths, shifts)
        whole = np.sqrt(y @ y + reduced.offset / factor)
        self._free, independent = _independent(X, errors, np.flatnonzero(penalty.weight == 0))
        # The coefficients that could differ between two fits with the same predictions.
        self.p = data.p - independent
        self._free, self._shares = self._free[:independent], np.zeros((0, data.p + 1))
        if independent:
            free, both = X[:, self._free] / lengths[self._free], np.c_[X, y]
            self._shares = np.linalg.lstsq(free, both, rcond=0)[0] / lengths[self._free, None]
            both -= X[:, self._free] @ self._shares
            errors = errors + errors[self._free] @ np.abs(self._shares[:, :-1])
            X, y, lengths = both[:, :-1], both[:, -1], np.linalg.norm(both[:, :-1], axis=0)
        self.used = np.flatnonzero((lengths > errors) & (penalty.weight > 0))
        lengths, errors = lengths[self.used], errors[self.used]
        self.free_are_independent = independent == np.sum(penalty.weight == 0)

        Q, R, self._pivots = linalg.qr(X[:, self.used] / errors, mode="economic", pivoting=True)
        rank = int((np.abs(R.diagonal()) > 1).sum())
        explained = Q[:, :rank].T @ y
        offset = reduced.offset / factor + np.sum((y - Q[:, :rank] @ explained) ** 2)
        length = np.sqrt(explained @ explained + offset) or 1.0

        self.noise = errors / lengths  # what is left of a column that others span
        self.A = np.asfortranarray(R[:rank, np.argsort(self._pivots)] * self.noise)
        self.t, self.offset = explained / length, float(offset / length**2)
        self._target_noise = rounding * np.hypot(whole, np.sqrt(data.n) * reduced.y_shift) / length
        self.scale, self.units = float(factor * length**2), length / lengths
        self.rank, self.size = rank, len(self.used)
        self.penalty = penalty.on(self.used).in_units(self.units)
        self.counts = penalty.power == 0  # P is `weight` for each non-zero
        self.weight = float(penalty.weight.max())

    def under(self, penalty: Separable) -> UnitProblem:
        """The same loss with another penalty, which leaves the same columns free."""
        other = copy.copy(self)
        vars(other).pop("least_squares", None)
        other.penalty = penalty.on(self.used).in_units(self.units)
        other.weight = float(penalty.weight.max())
        return other

    def point(self, v: Array) -> Point:
        on = np.flatnonzero(v)
        residual = self.t - self.A[:, on] @ v[on]
        return Point(v, float(residual @ residual), float(self.penalty.values(v).sum()))

    @functools.cached_property
    def zero(self) -> Point:
        return self.point(np.zeros(self.size))

    @functools.cached_property
    def least_squares(self) -> Point:
        """One that uses independent columns, where there are many."""
        return self.fit(self._pivots[: self.rank])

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
        if self.counts:
            return bool(np.count_nonzero(point.v) <= self.count(s))
        return point.penalty_value <= s * (1 + _OVERSPENT)

    def fits_fully(self, point: Point) -> bool:
        """Whether it is as good as least squares."""
        return point.loss <= TIE * max(point.loss + self.offset, EXACT_FIT)

    def least_sizes(self, lam: float) -> Array:
        """No non-zero |vⱼ| of a penalized optimum is smaller, as each is a value of the prox."""
        if not lam:
            return np.zeros(self.size)
        return self.penalty.prox(self.penalty.crossings(0.0, lam / 2), lam / 2)

    def negative_gradient(self, v: Array) -> Array:
        return 2 * self.A.T @ (self.t - self.A @ v)

    def coefficients(self, v: Array) -> tuple[Array, float]:
        """w and the best intercept, in the user's units."""
        w = np.zeros(self._shares.shape[1] - 1)
        w[self.used] = v * self.units + 0.0
        w[self._free] = self._shares @ np.r_[-w, 1]
        return w, self._reduced.intercept(w, 0.0)

    def locate(self, w: Array) -> Point:
        return self.point(w[self.used] / self.units)


def _independent(X: Array, errors: Array, columns: Array) -> tuple[Array, int]:
    """Those of these columns that are not 0, of which the first so many span them all."""
    columns = columns[errors[columns] > 0]
    R, order = linalg.qr(X[:, columns] / errors[columns], mode="r", pivoting=True)
    return columns[order], int((np.abs(R.diagonal()) > 1).sum())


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
    if not (slopes := np.sign(v[on]) * problem.penalty.slopes(v)[on]).any():
        return 0.0
    return max(float(problem.negative_gradient(v)[on] @ slopes / (slopes @ slopes)), 0.0)


def polished(problem: UnitProblem, start: Point, lam: float, s: float) -> Point:
    """The stationary point near `start` with the same signs, unless it is worse."""
    on = np.flatnonzero(start.v)
    if not len(on):
        return start
    with np.errstate(all="ignore"):
        price = lam if s == math.inf else multiplier(problem, start.v)
        coef = _newton(problem, on, start.v[on], price, s if price else math.inf)
    if coef is None:
        return start
    v = np.zeros(problem.size)
    v[on] = coef
    end, value = problem.point(v), start.value(lam)
    rounding = 8 * EPS * (value + math.sqrt(value) * (1 + np.abs(coef).sum()))
    return end if problem.affords(end, s) and end.value(lam) <= value + rounding else start


def _newton(problem: UnitProblem, on: Array, coef: Array, price: float, s: float) -> Array | None:
    """Steps are relative, since the coefficients of one point can differ by many powers of ten."""
    A, penalty, count = problem.A[:, on], problem.penalty.on(on), len(on)
    gram, jacobian, missed = 2 * A.T @ A, np.zeros((count + 1, count + 1)), np.zeros(count + 1)
    jacobian[-1, -1] = s == math.inf  # without a budget, the price stays
    signs = np.sign(coef)
    for _ in range(_STEPS_ON_PIECES if penalty.is_quadratic else _STEPS):
        slopes = signs * penalty.slopes(coef)
        jacobian[:-1, :-1] = gram * coef + np.diag(price * coef * penalty.second_derivatives(coef))
        jacobian[:-1, -1] = slopes
        missed[:-1] = 2 * A.T @ (problem.t - A @ coef) - price * slopes
        if s < math.inf:
            jacobian[-1, :-1], missed[-1] = slopes * coef / s, 1 - penalty.values(coef).sum() / s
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
