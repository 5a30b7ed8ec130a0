"""Coordinate descent for f(w) + λΣ(l1|wⱼ| + l2·wⱼ² + lq|wⱼ|^q).

Sweeps find which coefficients are non-zero. They crawl on correlated columns, so Newton steps on
those coefficients finish each round.

Friedman, Hastie, Höfling and Tibshirani (2007), "Pathwise coordinate optimization".
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import linalg

from convexreg.core.allowance import spend
from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate
from convexreg.core.jit import add_scaled, compiled_loop, dot, helper
from convexreg.reference.quadratic import Quadratic

_SWEEPS = 5
NEWTON_UP_TO = 3000  # the side of the matrix that a Newton step may factorize
_LEAST_CHANGE = 1e-14  # a change this small in the fit or the objective is noise
_NOTHING_SAVED = 1e-12  # of the objective, by a drift among dependent columns
_SETTLED = 1e-13  # a round that changes w by less has only its rounding left to change
_STALLED = 1e-10  # a change that has stopped shrinking below this is rounding, magnified
_SQUARE_UNDERFLOWS = 1e-150  # a smaller coefficient counts as 0 in a Newton step
_FEW_ROWS, _FEW_NONZEROS = 1000, 5000
_LAST_STEP = 1e-9  # Newton's method squares the error, so the next step would be rounding


class CoordinateDescent:
    """Keeps w between calls, so that a solve at a nearby λ starts warm."""

    def __init__(
        self, f: Quadratic, l1: float | Array, l2: float | Array, lq: float, q: float
    ) -> None:
        self.f, self.lq, self.q = f, lq, q
        self.l1, self.l2 = (np.broadcast_to(each, f.shape[1]).astype(float) for each in (l1, l2))
        self.w, self.count = np.zeros(f.shape[1]), 0
        self._gram = np.zeros(0, dtype=int), np.zeros((0, 0))
        if f.is_sparse:
            self._storage = (
                f.stored.data,
                f.stored.indices.astype(np.int64),
                f.stored.indptr.astype(np.int64),
            )
        else:
            starts = np.arange(f.shape[1] + 1, dtype=np.int64) * f.shape[0]
            self._storage = f.stored.ravel(order="F"), np.zeros(0, dtype=np.int64), starts

    def penalty(self, w: Array) -> float:
        size = np.abs(w)
        power = self.lq * np.sum(size**self.q) if self.lq else 0.0
        return float(self.l1 @ size + self.l2 @ w**2 + power)

    def penalized(self, lam: float, limit: int) -> Iterator[Candidate]:
        f, stop, last, idle = self.f, self.count + limit, np.inf, 0
        unit = 1 / (2 * f.c)
        weights = unit * lam * self.l1, unit * (f.l2 + lam * self.l2), unit * lam * self.lq, self.q
        while self.count < stop:
            spend(3e-4 + f.stored.size * 4e-9)
            before, before_r = self.w.copy(), f.t - f.times(self.w)
            r = before_r.copy()
            chosen, count = self._working_set(r, weights[0]), min(_SWEEPS, stop - self.count)
            sweep(*self._storage, f.pending, f.n, f.squares, chosen, *weights, self.w, r, count)
            self.count += count
            for _ in range(20 if count == _SWEEPS else 0):
                if not self._newton_step(lam):
                    break
            change = f.size(self.w - before) / (f.size(self.w) or 1.0)
            # Among dependent columns w may drift for ever, with no effect on the fit.
            moved = np.linalg.norm(f.t - f.times(self.w) - before_r)
            still = moved <= _LEAST_CHANGE * (np.linalg.norm(f.t) + f.size(self.w))
            saved = lam * (self.penalty(before) - self.penalty(self.w))
            idle = idle + 1 if still and saved <= _NOTHING_SAVED * f.value(self.w) else 0
            stationary = change < _SETTLED or last <= change < _STALLED or idle > 4
            yield f.iterate(self.w, self.count, lam, stationary)
            if stationary:
                return
            last = change

    def _working_set(self, r: Array, l1: Array) -> Array:
        """The non-zeros, and the zeros that most violate the KKT conditions."""
        f, used = self.f, self.w != 0
        with np.errstate(divide="ignore", invalid="ignore"):
            violation = (np.abs(f.transposed_times(r)) - l1) / np.sqrt(f.squares)
        violators = np.flatnonzero(~used & (f.squares > 0) & (violation > 0))
        room = max(20, int(used.sum())) if l1.any() else len(violators)
        used[violators[np.argsort(-violation[violators])[:room]]] = True
        return np.flatnonzero(used)

    def _newton_step(self, lam: float) -> bool:
        """Moves the non-zeros together. True if another step is worth taking."""
        f, w, q = self.f, self.w, self.q
        support = np.flatnonzero(np.abs(w) > _SQUARE_UNDERFLOWS)
        if not 0 < min(len(support), f.shape[0]) <= NEWTON_UP_TO:
            return False
        spend(2e-4 + f.stored.size * 2e-9 + min(len(support), 2 * f.shape[0]) ** 3 * 2e-11)
        v, size = w[support], np.abs(w[support])
        l2, ridge = self.l2[support], (f.l2 + lam * self.l2)[support]
        slope = np.sign(v) * (self.l1[support] + self.lq * q * size ** (q - 1)) + 2 * l2 * v
        second_derivative = 2 * ridge + lam * self.lq * q * (q - 1) * size ** (q - 2)
        step = self._newton_direction(
            support, f.gradient(w)[support] + lam * slope, second_derivative
        )
        if step is None:
            return False
        kinked = (lam * self.l1[support] > 0) | bool(lam * self.lq and q < 2)
        crossing = np.divide(-v, step, out=np.full(len(v), np.inf), where=kinked & (v * step < 0))
        first = min(crossing.min(), 1.0)
        current = f.value(w) + lam * self.penalty(w)
        lengths = [*(k for k in (1, 0.5, 0.1) if k > first), *(first / 4.0 ** np.arange(8))]
        for length in lengths:
            trial = w.copy()
            trial[support] = np.where(crossing <= length, 0, v + length * step)
            if (value := f.value(trial) + lam * self.penalty(trial)) <= current * (1 + 4 * EPS):
                self.w = trial
                return first < 1 or bool(self.lq and value < current * (1 - _LEAST_CHANGE))
        return False

    def _newton_direction(
        self, support: Array, gradient: Array, second_derivative: Array
    ) -> Array | None:
        f, rows = self.f, self.f.shape[0]
        # The damping must outweigh the rounding of the Gram matrix, which sparse storage inflates.
        noise = (f.raw_squares if f.is_sparse else f.squares)[support]
        second_derivative = second_derivative / (2 * f.c) + 4 * EPS * len(support) * noise
        negative_gradient = -gradient / (2 * f.c)
        if len(support) <= min(2 * rows, NEWTON_UP_TO):
            return _solve_definite(
                self._gram_of(support) + np.diag(second_derivative), negative_gradient
            )
        # Woodbury's identity, for more coefficients than rows.
        spread = np.zeros(f.shape[1])
        spread[support] = negative_gradient / second_derivative
        inner = _solve_definite(
            f.row_gram(support, 1 / second_derivative) + np.eye(rows), f.times(spread)
        )
        if inner is None:
            return None
        return (negative_gradient - f.transposed_times(inner)[support]) / second_derivative

    def _gram_of(self, support: Array) -> Array:
        """Newton steps only ever drop columns, so the last matrix usually holds this one."""
        known, gram = self._gram
        if not np.isin(support, known).all():
            self._gram = known, gram = support, self.f.gram(support)
        places = np.searchsorted(known, support)
        return gram if len(places) == len(known) else gram[places].take(places, axis=1)


def _solve_definite(matrix: Array, right: Array) -> Array | None:
    _, solution, failed = linalg.lapack.dposv(matrix, right, overwrite_a=True)
    return None if failed or not np.isfinite(solution).all() else solution


@helper()
def _shrink(size: float, weight: float, q: float) -> float:
    """The x ≥ 0 with x + weight·x^(q−1) = size, by Newton's method on log x from above."""
    log_x = min(math.log(size), math.log(size / weight) / (q - 1))
    for _ in range(100):
        linear, power = math.exp(log_x), weight * math.exp((q - 1) * log_x)
        total = linear + power
        step = math.log(total / size) * total / (linear + (q - 1) * power)
        log_x -= step
        if not step * q > _LAST_STEP:
            break
    return math.exp(log_x)


def _is_small(values: Array, rows: Array, starts: Array, *_: object) -> bool:
    return len(rows) <= _FEW_NONZEROS if len(rows) else starts[1] <= _FEW_ROWS


@compiled_loop(_is_small)
def sweep(
    values: Array,
    rows: Array,
    starts: Array,
    pending: Array,
    n: float,
    squares: Array,
    chosen: Array,
    l1: Array,
    l2: Array,
    lq: float,
    q: float,
    w: Array,
    r: Array,
    count: int,
) -> None:
    """Minimizes ½‖Aw − t‖² + Σ l1|w| + l2·w² + lq|w|^q along each chosen coordinate in turn.

    A is stored by columns, and is dense if `rows` is empty. r is t − Aw on entry. `pending` holds
    the column means that sparse storage has not had subtracted.
    """
    dense, shift = len(rows) == 0, 0.0
    for _ in range(count):
        for j in chosen:
            column = values[starts[j] : starts[j + 1]]
            correlation = squares[j] * w[j] + shift * n * pending[j]
            if dense:
                correlation += dot(column, r[: len(column)], len(r) <= _FEW_ROWS)
            else:
                for i in range(len(column)):
                    correlation += column[i] * r[rows[starts[j] + i]]
            curvature = squares[j] + 2 * l2[j]
            size = max(abs(correlation) - l1[j], 0.0) / curvature
            if lq > 0 and size > 0:
                size = _shrink(size, lq * q / curvature, q)
            change = math.copysign(size, correlation) - w[j]
            if change == 0:
                continue
            w[j] = math.copysign(size, correlation)
            shift += pending[j] * change
            if dense:
                add_scaled(r[: len(column)], -change, column)
            else:
                for i in range(len(column)):
                    r[rows[starts[j] + i]] -= change * column[i]
