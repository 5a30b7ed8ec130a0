"""Coordinate descent under a separable penalty, from each λ to the next. It finds a local optimum.

It works on the Gram matrix of the columns that are in its working set. Each step is the exact prox,
the global minimizer along its coordinate, so the columns need not be standardized.

Breheny and Huang (2011), "Coordinate descent algorithms for nonconvex penalized regression, with
applications to biological feature selection".
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from convexreg.atoms.concave import Separable
from convexreg.atoms.concave.loops import prox
from convexreg.atoms.concave.separable import entry_level
from convexreg.core.arrays import EPS, Array, Matrix
from convexreg.core.candidate import Candidate
from convexreg.core.errors import NotApplicableError
from convexreg.core.jit import jit
from convexreg.reference.gram import MAX_COLUMNS, Gram
from convexreg.reference.quadratic import Quadratic

MAX_SWEEPS = 20_000  # at one λ
MAX_QUADRATICS = 100  # at one λ, for another loss than the squared
_STILL = 1e-12  # of ‖y‖: a step that moves the fit by less is rounding
_SWEEPS_A_STEP = 10  # between Newton steps, at the least; more as those grow dearer
_FEW = 10  # columns that may always join at once
_STEP_LENGTHS = (1.0, 0.5, 0.25, 0.1, 0.01)
_LEAST_DAMPING, _MOST_DAMPING = 1e-6, 1e6


class CoordinateDescent:
    """min f(w) + P(w). Inside, the objective is divided by 2c, so the loss is ½‖Aw − t‖²."""

    def __init__(self, f: Quadratic, start: Array | None = None) -> None:
        self.f, self._gram = f, Gram(f)
        self._ridge = np.broadcast_to(f.l2 / f.c, f.shape[1])
        self._w = np.zeros(len(self._gram.columns))
        self._correlations = self._gram.correlations  # Aᵀr on every column
        # A column that is constant has a step of 0, and its coefficient stays at 0.
        self._steps = 1 / np.where(f.squares > 0, f.squares + self._ridge, np.inf)
        if start is not None:
            self._admit(np.setdiff1d(np.flatnonzero(start), self._gram.columns))
            self._w = start[self._gram.columns]
            self._update_correlations()

    def entry_levels(self, at_level: Callable[[float], Separable]) -> tuple[float, float]:
        """The λ at which the first column enters, and at which a short one would if as correlated.

        That is the shortest in the penalty's units, or on wide data one of the median length.
        """
        steps, lengths, unit = self._steps / (2 * self.f.c), np.sqrt(self.f.squares), at_level(1.0)
        top, first = entry_level(at_level, self._correlations * self._steps, steps)
        if not top:
            return 0.0, 0.0
        able = np.flatnonzero(lengths * unit.weight)
        by_length = able[np.argsort((lengths / unit.scale)[able])]
        short = by_length[0 if self.f.shape[0] > self.f.shape[1] else len(able) // 2]
        alike = self._correlations[first] / lengths[first] * lengths * self._steps
        return top, entry_level(at_level, alike * (np.arange(len(alike)) == short), steps)[0]

    def to(self, penalty: Separable, limit: int | None = None) -> Candidate:
        """From the last fit. `stationary` says that it came to rest within `limit` sweeps."""
        gram, f, limit, sweeps, stationary = self._gram, self.f, limit or MAX_SWEEPS, 0, False
        penalty = penalty.times(1 / (2 * f.c))
        while sweeps < limit:
            scores = penalty.prox(self._correlations * self._steps, self._steps) ** 2 * f.squares
            scores[gram.columns] = 0
            violators = np.flatnonzero(scores)
            if stationary and not len(violators):
                break
            most = max(_FEW, np.count_nonzero(self._w) // 2)
            self._admit(violators[np.argsort(-scores[violators], kind="stable")[:most]])
            used, stationary = self._settle(penalty.on(gram.columns), limit - sweeps)
            sweeps += used
            self._update_correlations()
        return self._fit(sweeps, stationary and sweeps < limit)

    def newton_step(self, penalty: Separable) -> Candidate:
        """On the non-zeros alone, so that no coefficient jumps."""
        columns, count = self._gram.columns, len(self._w)
        own = self._gram.matrix[:count, :count], self._ridge[columns], self._correlations[columns]
        _newton_step(*own, self._w, penalty.on(columns).times(1 / (2 * self.f.c)))
        self._update_correlations()
        return self._fit(0, False)

    def _fit(self, sweeps: int, stationary: bool) -> Candidate:
        w = np.zeros(self.f.shape[1])
        w[self._gram.columns] = self._w
        return self.f.iterate(w, sweeps, stationary=stationary)

    def _update_correlations(self) -> None:
        gram = self._gram
        if gram.is_whole and len(self._w) == len(gram.matrix):
            self._correlations = np.zeros(self.f.shape[1])
            self._correlations[gram.columns] = (
                gram.correlations[gram.columns] - self._w @ gram.matrix
            )
        else:
            self._correlations = gram.correlations_of(gram.residuals(self._w[None]))[0]

    def _admit(self, columns: Array) -> None:
        if len(self._w) + len(columns) > MAX_COLUMNS:
            raise NotApplicableError(
                f"more than {MAX_COLUMNS:,} coefficients became non-zero; use a larger lam"
            )
        if len(columns):
            self._gram.add(columns)
            self._w = np.r_[self._w, np.zeros(len(columns))]

    def _settle(self, penalty: Separable, limit: int) -> tuple[int, bool]:
        gram, w, used, columns = self._gram, self._w, 0, self._gram.columns
        correlations, squares = self._correlations[columns], self.f.squares[columns]
        own = gram.matrix, squares, self._steps[columns], correlations, w, penalty.table
        still = _STILL * float(np.linalg.norm(self.f.t))
        while used < limit:
            most = min(_SWEEPS_A_STEP + int(np.count_nonzero(w)) // 4, limit - used)
            count = _sweeps(*own, still, most)
            used += min(count, most)
            if count <= most:
                return used, True
            _newton_step(
                gram.matrix[: len(w), : len(w)], self._ridge[columns], correlations, w, penalty
            )
        return used, False


def _newton_step(
    gram: Array, ridge: Array, correlations: Array, w: Array, whole: Separable
) -> None:
    """Newton's step on the non-zeros, which ends the crawl along a narrow valley."""
    on = np.flatnonzero(w)
    block, penalty, x = gram[np.ix_(on, on)] + np.diag(ridge[on]), whole.on(on), w[on]
    descent, costs = correlations[on] - ridge[on] * x, penalty.values(x)
    # Where the pieces are not convex together, their tangents still give a descent direction.
    for hessian in (block + np.diag(penalty.second_derivatives(x)), block) if len(on) else ():
        _, direction, failed = lapack.dposv(hessian, descent - np.sign(x) * penalty.slopes(x))
        for length in () if failed else _STEP_LENGTHS:
            moved = x + length * direction
            step = np.where(moved * x > 0, moved, 0.0) - x
            rise = np.sum(penalty.values(x + step) - costs) - 4 * EPS * costs.sum()
            if step @ (descent - block @ step / 2) >= rise:
                w[on] += step
                correlations -= step @ gram[on]
                return


@jit()
def _sweeps(
    gram: Array,
    squares: Array,
    steps: Array,
    correlations: Array,
    w: Array,
    table: Array,
    still: float,
    most: int,
) -> int:
    """Moves w and its correlations. Returns the sweeps it took to come to rest, or `most` + 1."""
    for sweep in range(most):
        largest = 0.0
        for j in range(len(w)):
            moved = prox(table, j, (correlations[j] + squares[j] * w[j]) * steps[j], steps[j])
            step = moved - w[j]
            if step != 0:
                w[j] = moved
                for k in range(len(w)):
                    correlations[k] -= step * gram[j, k]
                largest = max(largest, squares[j] * step**2)
        if largest <= still**2:
            return sweep + 1
    return most + 1


class ProximalNewton:
    """The same for any smooth loss, on its quadratic at the last fit.

    A quadratic that promises more than the loss gives is made to curve more, as by Levenberg and
    Marquardt. `loss` is a `LossOnData`.
    """

    def __init__(self, X: Matrix, loss: Any, intercept: bool, l2: Any) -> None:
        self.X, self.loss, self.intercept, self.l2 = X, loss, intercept, l2
        null = loss.null_fit(intercept)
        self._fit, self._spread = Candidate(np.zeros(X.shape[1]), null.intercept), null.spread
        # A second derivative of the usual size, for each row.
        self._usual = (null.worth or 1.0) / null.spread**2 * loss.u / loss.u.sum()

    def entry_levels(self, at_level: Callable[[float], Separable]) -> tuple[float, float]:
        return self._on_quadratic(_LEAST_DAMPING).entry_levels(at_level)

    def to(self, penalty: Separable, limit: int | None = None) -> Candidate:
        damping, sweeps = _LEAST_DAMPING, 0
        for _ in range(MAX_QUADRATICS):
            before = self._eta(self._fit)
            trial = self._on_quadratic(damping).to(penalty, limit or MAX_SWEEPS // 100)
            sweeps += trial.iterations
            if self._takes(trial, penalty):
                moved = np.abs(self._eta(trial) - before)[self.loss.u > 0].max()
                if trial.stationary and moved <= 1e3 * _STILL * self._spread:
                    return replace(trial, iterations=sweeps)
                if damping > _LEAST_DAMPING:  # a damped step alone would converge slowly
                    self._takes(self._on_quadratic(_LEAST_DAMPING).newton_step(penalty), penalty)
                damping = max(damping / 3, _LEAST_DAMPING)
            elif (damping := max(10 * damping, 0.03)) > _MOST_DAMPING:
                break
            if limit and sweeps >= limit:
                break
        return replace(self._fit, iterations=sweeps, stationary=False)

    def _takes(self, trial: Candidate, penalty: Separable) -> bool:
        """Moves to the trial, unless it is worse."""
        value = self._objective(self._fit, penalty)
        if taken := self._objective(trial, penalty) <= value + 16 * EPS * abs(value):
            self._fit = trial
        return bool(taken)

    def _eta(self, fit: Candidate) -> Array:
        return self.X @ fit.coef + fit.intercept

    @np.errstate(all="ignore")
    def _objective(self, fit: Candidate, penalty: Separable) -> float:
        w = fit.coef
        return self.loss.value(self._eta(fit)) + w @ (self.l2 * w) + penalty.values(w).sum()

    def _on_quadratic(self, damping: float) -> CoordinateDescent:
        eta = self._eta(self._fit)
        contrasts, slopes, weights = self.loss.contrasts(eta)
        weights = weights + damping * (self._usual if self.loss.rowwise else self._usual.mean())
        targets = contrasts(eta) - slopes / np.where(weights > 0, weights, 1.0)
        f = Quadratic(contrasts(self.X), targets, weights, self.intercept, 0.5, self.l2)
        return CoordinateDescent(f, self._fit.coef)
