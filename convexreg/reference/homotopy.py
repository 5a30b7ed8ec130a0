"""The exact path of ½‖Aw − t‖² + ½·ridge·‖w‖² + level·Σ aⱼ|wⱼ|, as the level falls.

Between knots the signs of w are fixed, and its active part moves along the line
(AᵀA + ridge·I)⁻¹(a·signs). At a knot a coefficient reaches zero and leaves, or a column's
correlation with the residuals reaches level·aⱼ and it enters.

Wide data is followed in stages, on the columns that are near their bound. After each stage all the
others are checked, and if one should have entered, the path goes back to the knot before.

Osborne, Presnell and Turlach (2000), "A new approach to variable selection in least squares
problems"; Efron, Hastie, Johnstone and Tibshirani (2004), "Least angle regression".
"""

from __future__ import annotations

import bisect
import itertools
from typing import Any

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.errors import ConvergenceError
from convexreg.reference.gram import Gram
from convexreg.reference.pivots import append, backward, drop, follow, forward

_STAGE = 40  # steps between checks of the columns outside
_CANDIDATES = 120  # inactive columns that head for their bound, which a stage must have at hand
_ANCHORS = 4  # knots of a stage, with its ends, at which every correlation is worked out
_CORRELATION_ERROR = 32 * EPS
_ILL_CONDITIONED = 1e-5  # below this share, the Gram matrix has lost digits that the data still has
_SAME_LEVEL = 1e-12


class _ActiveSet:
    """The state at one level. Columns are numbered by their place in the Gram matrix."""

    def __init__(self, level: float) -> None:
        self.level, self.steps, self.least_share = level, 0, 1.0
        self.active, self.factor = np.zeros(0, dtype=np.int64), np.zeros(64)
        self.w, self.signs = np.zeros(0), np.zeros(0)

    def widen(self, size: int) -> None:
        self.w, self.signs = _padded(self.w, size), _padded(self.signs, size)

    def make_room(self, columns: int) -> None:
        if (needed := (len(self.active) + columns + 1) ** 2 // 2 + 1) > len(self.factor):
            self.factor = _padded(self.factor, 2 * needed)

    def solve(self, right: Array) -> Array:
        forward(self.factor, solution := right.copy(), 0)
        backward(self.factor, solution)
        return solution

    def enter(self, column: Any, products: Array, ridge: float) -> bool:
        """Adds a column to the Cholesky factor, unless it depends on those there."""
        self.make_room(1)
        if share := append(self.factor, self.active, products, products[column] + ridge):
            self.active = np.append(self.active, column)
        self.least_share = min(self.least_share, share)
        return share > 0

    def leave(self, column: Any) -> None:
        size, kept = len(self.active), self.active != column
        drop(self.factor, size, int(kept.argmin()), np.empty(size), np.empty(size))
        self.active = self.active[kept]


class Homotopy:
    """`levels`, `penalty_value` and `coefs` hold the level, Σ aⱼ|wⱼ| and w at each knot so far."""

    def __init__(self, gram: Gram, weights: float | Array, ridge: float, limit: int) -> None:
        self.gram, self.ridge, self.limit = gram, ridge, limit
        self.weights = np.broadcast_to(weights, gram.norms.shape).astype(float)
        self._target_norm = float(np.linalg.norm(gram.f.t))
        self._state, self._correlations = self._start()
        self._drift = np.zeros(len(self.weights))
        self.levels, self.penalty_value, self.coefs = [self._state.level], [0.0], [self._state.w]

    @property
    def steps(self) -> int:
        return self._state.steps

    def at_level(self, level: float, floor: float) -> Array:
        """w at a level. `floor` is the lowest that will be asked for."""
        while self.levels[-1] > level:
            self._advance(floor, np.inf)
        return self._between_knots(level)

    def at_budget(self, s: float, ceiling: float) -> tuple[Array, float]:
        """w where Σ aⱼ|wⱼ| = s, or at level 0 if it never gets there, and that level."""
        while self.penalty_value[-1] < s and self.levels[-1] > 0:
            self._advance(0.0, ceiling)
        after = next(
            (
                k
                for k, penalty_value in enumerate(self.penalty_value)
                if penalty_value >= s * (1 - 4 * EPS)
            ),
            None,
        )
        if after is None or self.penalty_value[after] <= s * (1 + 4 * EPS):
            level = self.levels[-1 if after is None else after]
            return self._between_knots(level), level
        share = (s - self.penalty_value[after - 1]) / (
            self.penalty_value[after] - self.penalty_value[after - 1]
        )
        level = (1 - share) * self.levels[after - 1] + share * self.levels[after]
        return self._refined(self._mix(after, share), level, s)

    def events(self) -> list[tuple[float, float, int, bool]]:
        """The level, the budget, the column and whether it enters, for each change of sign."""
        columns = self.gram.columns
        signs = np.zeros((len(self.coefs) + 1, len(columns)), dtype=np.int8)
        for row, w in zip(signs[1:], self.coefs, strict=True):
            np.subtract(w > 0, w < 0, out=row[: len(w)], dtype=np.int8)
        signs *= self.weights[columns] > 0
        stretches = (signs[:-1] + signs[1:]).clip(-1, 1)  # row k: just above knot k
        found = []
        for place in np.flatnonzero(stretches[:-1] != stretches[1:]).tolist():
            k, j = divmod(place, len(columns))
            changes = [False] * bool(stretches[k, j]) + [True] * bool(stretches[k + 1, j])
            found += [
                (self.levels[k], self.penalty_value[k], int(columns[j]), new) for new in changes
            ]
        return found

    def _start(self) -> tuple[_ActiveSet, Array]:
        """Unpenalized columns are active from the first, and never leave."""
        gram, free = self.gram, np.flatnonzero((self.weights == 0) & (self.gram.norms > 0))
        self._include(free)
        state, correlations = _ActiveSet(0.0), gram.correlations
        state.widen(len(gram.columns))
        for place in np.flatnonzero(np.isin(gram.columns, free)):
            state.enter(place, gram.matrix[place], self.ridge)
        for _ in range(2 if len(free) else 0):
            negative_gradient = correlations[gram.columns] - self.ridge * state.w
            state.w[state.active] += state.solve(negative_gradient[state.active])
            correlations = gram.f.transposed_times(gram.residuals(state.w[None])[0])
        real = np.abs(correlations) > self._noise(state.w) * gram.norms
        state.level = float(self._entry_levels(correlations * real).max())
        return state, correlations

    def _noise(self, w: Array) -> float:
        """The rounding in the correlation of a column of norm 1."""
        size = self._target_norm + np.abs(w) @ self.gram.norms[self.gram.columns]
        return _CORRELATION_ERROR * size

    def _entry_levels(self, correlations: Array) -> Array:
        """The level at which each column would be on its bound."""
        can_enter = (self.weights > 0) & (self.gram.norms > 0)
        return np.abs(correlations) * can_enter / np.where(can_enter, self.weights, 1)

    def _include(self, wanted: Array) -> None:
        if len(wanted) and len(new := wanted[~np.isin(wanted, self.gram.columns)]):
            self.gram.add(np.sort(new))

    def _advance(self, floor: float, ceiling: float) -> None:
        """One stage."""
        gram = self.gram
        if self.steps >= self.limit:
            raise ConvergenceError(f"the homotopy reached its limit of {self.limit} steps")
        if not gram.is_whole:
            entry_levels = self._entry_levels(self._correlations + self._drift)
            entry_levels[gram.columns[self._state.active]] = 0
            self._include(np.argpartition(-entry_levels, _CANDIDATES)[:_CANDIDATES])
        self._state.widen(len(gram.columns))
        local = self._correlations[gram.columns]
        levels, coefs = self._follow(self._state, local, floor, ceiling)
        good, missed = len(levels), np.zeros(0, dtype=int)
        if gram.is_whole:
            self._correlations = local[np.argsort(gram.columns)]
        else:
            good, missed, reached = self._check_outside(levels, coefs)
            # The next stage is expected to lower the level by the same factor as this one.
            self._drift = (reached - self._correlations) * (levels[good - 1] / levels[0])
            self._correlations = reached
        if len(missed):
            self._go_back(levels[good - 1], coefs[good - 1])
        for level, w in zip(levels[1:good].tolist(), coefs[1:good], strict=True):
            if level >= self.levels[-1] * (1 - _SAME_LEVEL):  # a tie is one knot
                self.levels.pop()
                self.penalty_value.pop()
                w = w * (_padded(self.coefs.pop(), len(w)) != 0)
            self.levels.append(level)
            self.penalty_value.append(float(np.abs(w) @ self.weights[gram.columns]))
            self.coefs.append(w)
        self._include(missed)

    def _go_back(self, level: float, w: Array) -> None:
        state, matrix = self._state, self.gram.matrix
        signs = np.sign(w) * (self.weights[self.gram.columns] > 0)
        leaving = (signs[state.active] == 0) & (state.signs[state.active] != 0)
        for column in state.active[leaving][::-1]:
            state.leave(column)
        for column in np.flatnonzero((signs != 0) & (state.signs == 0)):
            if not state.enter(column, matrix[column], self.ridge):
                raise ConvergenceError("its active columns are too nearly dependent")
        state.level, state.w, state.signs = level, w.copy(), signs

    def _follow(
        self, state: _ActiveSet, correlations: Array, floor: float, ceiling: float
    ) -> tuple[Array, Array]:
        """Moves the state and the correlations over some knots, as if no other columns existed."""
        gram, size = self.gram, len(state.active)
        levels, coefs = np.empty(_STAGE + 1), np.empty((_STAGE + 1, len(state.w)))
        levels[0], coefs[0] = state.level, state.w
        members = np.r_[state.active, np.zeros(_STAGE, dtype=np.int64)]
        state.make_room(_STAGE)
        size, count, steps, share = follow(
            gram.matrix,
            float(self.ridge),
            self.weights[gram.columns],
            gram.norms[gram.columns],
            state.factor,
            members,
            size,
            state.signs,
            state.w,
            correlations,
            levels,
            coefs,
            (float(floor), float(ceiling), self.limit - state.steps),
            (_CORRELATION_ERROR, self._target_norm),
        )
        state.active, state.level = members[:size], float(levels[count - 1])
        state.steps, state.least_share = state.steps + steps, min(state.least_share, share)
        return levels[:count], coefs[:count]

    def _check_outside(self, levels: Array, coefs: Array) -> tuple[int, Array, Array]:
        """How many knots hold, the columns that break the rest, and Aᵀr at the last that holds.

        Correlations are linear between knots, so the knots decide. A few of them are worked out in
        full. The residuals stay near the chords between those, which clears most columns.
        """
        gram, anchors = self.gram, np.linspace(0, len(levels) - 1, _ANCHORS).astype(int)
        residuals = gram.residuals(coefs)
        at_anchors = np.vstack([self._correlations, gram.correlations_of(residuals[anchors[1:]])])
        noise = self._noise(coefs[-1])
        excess = np.abs(at_anchors) - np.outer(levels[anchors], self.weights)
        suspected = np.zeros(len(self.weights), dtype=bool)
        for k, (first, last) in enumerate(itertools.pairwise(anchors)):
            falls, moves = (
                values[first : last + 1] - values[first] for values in (levels, residuals)
            )
            bulge = np.linalg.norm(
                moves - np.outer(falls / (falls[-1] or 1), moves[-1]), axis=1
            ).max()
            suspected |= np.maximum(excess[k], excess[k + 1]) > (noise - bulge) * gram.norms
        suspected[gram.columns] = False
        suspects = np.flatnonzero(suspected & (gram.norms > 0))
        bounds = np.outer(levels[1:], self.weights[suspects]) + noise * gram.norms[suspects]
        reached = gram.correlations_of(residuals[1:], suspects)
        beyond = np.abs(reached, out=reached) > bounds
        violators = beyond.any(axis=0)
        if not violators.any():
            return len(levels), suspects[violators], at_anchors[-1]
        held = beyond[:, violators].argmax(axis=0)
        earliest = suspects[violators][np.argsort(held, kind="stable")[:_CANDIDATES]]
        return held.min() + 1, earliest, gram.f.transposed_times(residuals[held.min()])

    def _between_knots(self, level: float) -> Array:
        after = bisect.bisect_left(self.levels, -level * (1 + _SAME_LEVEL), key=lambda one: -one)
        if not after or self.levels[after] >= level * (1 - _SAME_LEVEL):
            w = _padded(self.coefs[after], len(self.gram.columns))
        else:
            high, low = self.levels[after - 1 : after + 1]
            w = self._mix(after, (high - level) / (high - low))
        return self._refined(w, level)[0]

    def _mix(self, after: int, share: float) -> Array:
        size = len(self.gram.columns)
        before, later = self.coefs[after - 1 : after + 1]
        if len(before) < size:
            before, later = _padded(before, size), _padded(later, size)
        return (1 - share) * before + share * later

    def _refined(self, local: Array, level: float, s: float | None = None) -> tuple[Array, float]:
        """w on all the columns. Where they are nearly dependent, the residuals correct it."""
        gram = self.gram
        if self._state.least_share < _ILL_CONDITIONED and len(support := np.flatnonzero(local)):
            face, chosen, trial = _ActiveSet(level), gram.columns[support], local.copy()
            slopes = self.weights[chosen] * np.sign(local[support])
            independent = all(face.enter(j, gram.matrix[j], self.ridge) for j in support)
            for _ in range(3 if independent else 0):
                negative_gradient = gram.correlations_of(gram.residuals(trial[None]), chosen)[0]
                trial[support] += face.solve(
                    negative_gradient - self.ridge * trial[support] - face.level * slopes
                )
                if s is not None:
                    direction = face.solve(slopes)
                    fall = (s - slopes @ trial[support]) / (slopes @ direction)
                    trial[support] += fall * direction
                    face.level -= fall
            if np.all(slopes * trial[support] >= 0) and face.level >= 0:
                local, level = trial, face.level
        w = np.zeros(len(self.weights))
        w[gram.columns] = local
        return w, level


def _padded(values: Array, size: int) -> Array:
    padded = np.zeros(size)
    padded[: len(values)] = values
    return padded
