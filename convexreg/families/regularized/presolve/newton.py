"""The proximal Newton method: a loss other than the squared one, as a few least-squares problems.

Each step replaces the loss by its `Expansion`, and has CVXPY solve that with the penalty and the
constraints as they are. Under a smooth loss the last step also gives the lower bound. A loss with
kinks is smoothed, less at each step, until few rows are near a kink; `few_rows` then finishes.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from convexreg.atoms.roots import scalar_root
from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.core.responses import observed
from convexreg.core.tolerances import EXACT_FIT, LAST_DIGITS
from convexreg.cvx.silence import quietly
from convexreg.families.regularized.presolve import few_rows
from convexreg.families.regularized.presolve.expansion import Expansion, bound_from, rounding_cost
from convexreg.families.regularized.presolve.reduction import Reduced
from convexreg.losses.on_data import LossOnData

_STEPS, _LAST_STEPS = 40, 3  # it usually takes five, of which one gives a bound
_ROWS_A_COLUMN, _LEAST_ROWS = 6, 100  # near a kink: enough that the fit seldom crosses another
_NARROWING = 5  # at each step, of the number of rows that the smoothing reaches
_TIED = 1e-9  # of a width: a row so near a kink is on it, and no narrowing will leave it out
_FREE_STEPS = 2  # on tall data they ignore the penalty, and get near the answer with no solver
_FIRST_GAP = 1e-11  # of the loss: what the last step is expected to gain at most
_TRIES = 3  # of the solver, on the last step
# Shares of the mean curvature that every row gets, so that no direction is flat.
_SMOOTH_DAMPING, _KINKED_DAMPING = 1e-6, 1e-2
_PROBE = 1e-5  # of the spread of η: short, yet far above rounding

# Ever more careful solutions of the model on other data; with lower bounds, if the flag is set.
Solve = Callable[[Reduced, bool], Iterator[Candidate]]
PenaltyTerm = Callable[
    [Candidate], float
]  # the objective less the loss; ∞ where the point is infeasible


class Newton:
    """Keeps its last point, from which the next λ or s of a sweep starts."""

    def __init__(self, whole: Reduced) -> None:
        self.whole, data = whole, whole.data
        self.loss = LossOnData(whole.model.loss, data.y, data.u)
        self.enough = _enough_rows(data)
        self._start: Array | None = None

    @property
    def applies(self) -> bool:
        if self.loss.y.ndim > 1:  # each response would need weights of its own
            return False
        return self.loss.is_smooth or (self.loss.rowwise is not None and self._can_narrow)

    def iterates(self, solve: Solve, penalty_term: PenaltyTerm) -> Iterator[Candidate]:
        """Only final points, in the user's terms."""
        steps = self._steps(solve, lambda found: penalty_term(self._restored(found)))
        while True:
            with quietly():
                if not self._slopes_match_values or (found := next(steps, None)) is None:
                    return
            self._start = self.whole.predictions(found)
            yield self._restored(found)

    def _steps(self, solve: Solve, penalty_term: PenaltyTerm) -> Iterator[Candidate]:
        eta = self._first_point if self._start is None else self._start
        reached, width = len(eta) // 2, 1.0
        if self.loss.rowwise:
            width = float(np.median(np.abs(observed(self.loss.y)))) or width
        free_steps = _FREE_STEPS if self._start is None and self._can_narrow else 0
        was_short = False
        for count in range(_STEPS):
            if exact := self._curves_enough(eta, reached):
                expand, damping = functools.partial(Expansion.of, self.loss), _SMOOTH_DAMPING
            elif width := self._width_that_reaches(reached, eta, width):
                widths, damping = width * self._sway, _KINKED_DAMPING
                expand = functools.partial(Expansion.smoothed, self.loss, widths=widths)
            else:
                return
            near = _damped(expand(eta), self.loss, damping)
            if not (0 < near.second_derivatives.sum() < np.inf and np.isfinite(near.slopes).all()):
                return
            squares = near.least_squares(self.whole)
            free = count < free_steps and not squares.data.is_sparse
            found = _without_penalty(squares) if free else next(solve(squares, False), None)
            if found is None or not np.isfinite(move := self.whole.predictions(found) - eta).all():
                return
            length = _step_length(near, move, expand)
            eta = eta + length * move
            if exact and not free and near.is_short(move):
                if (
                    not self.loss.rowwise
                ):  # `trusted` goes row by row, so the caller finds the bound
                    # As there, it takes one more step for the last digits.
                    yield from [replace(found, bound=None, unique=None)] * was_short
                    was_short = True
                    continue
                yield from self._last_steps(found, solve, penalty_term)
                return
            if not (exact or free) and length == 1 and np.mean((move / widths) ** 2) <= 1:
                if reached <= self.enough:
                    bounded = functools.partial(_with_bounds, solve)
                    yield from few_rows.solutions(self.whole, self.loss, eta, widths, bounded)
                    return
                reached = max(reached // _NARROWING, self.enough)

    def _last_steps(
        self, at: Candidate, solve: Solve, penalty_term: PenaltyTerm
    ) -> Iterator[Candidate]:
        """Steps from a feasible point. What little each can gain bounds what the loss can."""
        gap, floor = 0.0, EXACT_FIT * self.loss.null_fit(False).worth
        for _ in range(_LAST_STEPS):
            eta, paid = self.whole.predictions(at), penalty_term(at)
            near, before = Expansion.of(self.loss, eta), self.loss.value(eta) + paid
            size = min(abs(before), near.misfit + abs(paid))  # a wild outlier swells only the first
            if not 0 < (gap := max(gap, _FIRST_GAP * max(size, floor))) < np.inf:
                return
            if not (near := near.trusted(self.loss, gap)).second_derivatives.any():
                return
            rounding = LAST_DIGITS * (abs(paid) + near.misfit)
            rounding += rounding_cost(self.whole, near.slopes, at.coef)
            gain, tries = np.inf, solve(near.least_squares(self.whole), True)
            for at in itertools.islice(tries, _TRIES):
                gain = abs(paid - (-np.inf if at.bound is None else at.bound)) + rounding
                if gain <= gap:
                    yield replace(at, bound=bound_from(before, gain, gap))
                if at.stationary and gain < np.inf:
                    break
            gap = max(gap, 2 * gain)

    @property
    def _can_narrow(self) -> bool:
        return can_narrow(self.whole.data)

    def _curves_enough(self, eta: Array, reached: int) -> bool:
        """Huber's loss with a small δ is smooth, yet is best treated as if it had a kink."""
        if not (self.loss.is_smooth and self.loss.rowwise and self._can_narrow):
            return self.loss.is_smooth
        return bool(np.count_nonzero(self.loss.second_derivatives(eta)) >= reached / 2)

    @functools.cached_property
    def _first_point(self) -> Array:
        """The best constant, unless that would put many rows on a kink."""
        zero = np.zeros(self.whole.data.rows)
        shifts = self.whole.model.intercept and self.loss.is_smooth
        return zero + self.loss.best_shift(zero) if shifts else zero

    @functools.cached_property
    def _sway(self) -> Array:
        """How far an error in w moves each row's η, against the mean: about √leverage."""
        X, norms = self.whole.data.X, self.whole.centred_norms
        scales = np.divide(1, norms**2, out=np.zeros(len(norms)), where=norms > 0)
        leverages = (X * X) @ scales + 1 / self.whole.data.n
        return np.sqrt(leverages / leverages.mean())

    def _width_that_reaches(self, count: int, eta: Array, guess: float) -> float:
        """At which about so many rows have a bend within reach, besides those that are on one.

        It is 0 if most are on one, as under a loss that has both a kink and a curve.
        """

        def within(width: float) -> int:
            return int(few_rows.near_a_kink(self.loss, eta, width * self._sway).sum())

        tied = within(_TIED * guess)
        wanted = min(count, (len(eta) - tied) / 2)

        def shortfall(width: float) -> float:
            """Rounded, so that the search ends within a quarter of what is wanted."""
            return np.round(2 * np.log(wanted / np.maximum(within(width) - tied, 0.0)))

        return scalar_root(shortfall, guess) if tied <= len(eta) / 2 else 0.0

    @functools.cached_property
    def _slopes_match_values(self) -> bool:
        """The bound rests on slopes that CVXPY never saw, so they are held against the loss."""
        eta = self._first_point
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(eta))
        move = _PROBE * (np.abs(eta).mean() or 1.0) * signs
        behind, here, ahead = (self.loss.value(eta + k * move) for k in (-1, 0, 1))
        slope, noise = self.loss.slopes(eta) @ move, np.sqrt(len(eta)) * LAST_DIGITS * abs(here)
        return here - behind - noise <= slope <= ahead - here + noise

    def _restored(self, found: Candidate) -> Candidate:
        return replace(found, intercept=self.whole.intercept(found.coef, found.intercept))


def can_narrow(data: Dataset) -> bool:
    """Whether there are so many rows that those near a kink are a small share."""
    return data.rows >= 4 * _enough_rows(data)


def _enough_rows(data: Dataset) -> int:
    return max(_ROWS_A_COLUMN * (data.p + 1), _LEAST_ROWS)


def _with_bounds(solve: Solve, part: Reduced) -> Iterator[Candidate]:
    return solve(part, True)


def _without_penalty(squares: Reduced) -> Candidate:
    X, norms = squares.data.X, squares.norms
    inverse = np.linalg.pinv(X / norms) / norms[:, None]
    pull = squares.data.y - (squares.tilt.w @ inverse if squares.tilt else 0)
    w = inverse @ pull
    return Candidate(w, squares.intercept(w, 0.0))


def _damped(near: Expansion, loss: LossOnData, share: float) -> Expansion:
    u = loss.u if loss.rowwise else np.ones(len(near.slopes))
    return replace(
        near,
        second_derivatives=near.second_derivatives
        + share * u * near.second_derivatives.sum() / u.sum(),
    )


def _step_length(near: Expansion, move: Array, expand: Callable[[Array], Expansion]) -> float:
    """The longest of 1, ½, ¼, … at which the objective is sure to fall.

    The step is optimal for the expansion, so along it the penalty rises no faster than the
    expansion falls at its end. That spares working out the penalty.
    """
    seen = near.contrasts(move)
    at_end = (near.slopes + near.second_derivatives * seen) @ seen

    @functools.cache
    def rise(length: float) -> float:
        there = expand(near.eta + length * move)
        return there.slopes @ there.contrasts(move) - at_end

    length = 1.0
    while length > EPS and not rise(length / 2) + rise(length) <= 0:
        length /= 2
    return length
