"""The exact path of ½‖Aw − t‖² + ½·ridge·‖w‖² + level·Σ aⱼ|wⱼ|, as the level falls.

Between knots the signs of w are fixed, and its active part moves along the line
(AᵀA + ridge·I)⁻¹(a·signs). At a knot a coefficient reaches zero and leaves, or a column's
correlation with the residuals reaches level·aⱼ and it enters (Osborne, Presnell and Turlach 2000;
Efron, Hastie, Johnstone and Tibshirani 2004).

Wide data is followed in stages, on the columns that are near their bound. After each stage all the
others are checked, and if one should have entered, the path goes back to the knot before.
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
_ROUNDING = 32 * EPS
_DELICATE = 1e-5  # below this share, the Gram matrix has lost digits that the data still has
_SAME_LEVEL = 1e-12


class _Corner:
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
    """`levels`, `spent` and `corners` hold the level, Σ aⱼ|wⱼ| and w at each knot so far."""

    def __init__(self, gram: Gram, prices: float | Array, ridge: float, limit: int) -> None:
        self.gram, self.ridge, self.limit = gram, ridge, limit
        self.prices = np.broadcast_to(prices, gram.norms.shape).astype(float)
        self._target_norm = float(np.linalg.norm(gram.f.t))
        self._corner, self._correlations = self._start()
        self._drift = np.zeros(len(self.prices))
        self.levels, self.spent, self.corners = [self._corner.level], [0.0], [self._corner.w]

    @property
    def steps(self) -> int:
        return self._corner.steps

    def at_level(self, level: float, floor: float) -> Array:
        """w at a level. `floor` is the lowest that will be asked for."""
        while self.levels[-1] > level:
            self._advance(floor, np.inf)
        return self._between_knots(level)

    def at_budget(self, s: float, ceiling: float) -> tuple[Array, float]:
        """w where Σ aⱼ|wⱼ| = s, or at level 0 if it never gets there, and that level."""
        while self.spent[-1] < s and self.levels[-1] > 0:
            self._advance(0.0, ceiling)
        after = next((k for k, spent in enumerate(self.spent) if spent >= s * (1 - 4 * EPS)), None)
        if after is None or self.spent[after] <= s * (1 + 4 * EPS):
            level = self.levels[-1 if after is None else after]
            return self._between_knots(level), level
        share = (s - self.spent[after - 1]) / (self.spent[after] - self.spent[after - 1])
        level = (1 - share) * self.levels[after - 1] + share * self.levels[after]
        return self._refined(self._mix(after, share), level, s)

    def events(self) -> list[tuple[float, float, int, bool]]:
        """The level, the budget, the column and whether it enters, for each change of sign."""
        columns = self.gram.columns
        signs = np.zeros((len(self.corners) + 1, len(columns)), dtype=np.int8)
        for row, w in zip(signs[1:], self.corners, strict=True):
            np.subtract(w > 0, w < 0, out=row[: len(w)], dtype=np.int8)
        signs *= self.prices[columns] > 0
        stretches = (signs[:-1] + signs[1:]).clip(-1, 1)  # row k: just above knot k
        found = []
        for place in np.flatnonzero(stretches[:-1] != stretches[1:]).tolist():
            k, j = divmod(place, len(columns))
            changes = [False] * bool(stretches[k, j]) + [True] * bool(stretches[k + 1, j])
            found += [(self.levels[k], self.spent[k], int(columns[j]), new) for new in changes]
        return found

    def _start(self) -> tuple[_Corner, Array]:
        """Unpenalized columns are active from the first, and never leave."""
        gram, free = self.gram, np.flatnonzero((self.prices == 0) & (self.gram.norms > 0))
        self._include(free)
        corner, correlations = _Corner(0.0), gram.correlations
        corner.widen(len(gram.columns))
        for place in np.flatnonzero(np.isin(gram.columns, free)):
            corner.enter(place, gram.matrix[place], self.ridge)
        for _ in range(2 if len(free) else 0):
            pull = correlations[gram.columns] - self.ridge * corner.w
            corner.w[corner.active] += corner.solve(pull[corner.active])
            correlations = gram.f.transposed_times(gram.residuals(corner.w[None])[0])
        real = np.abs(correlations) > self._noise(corner.w) * gram.norms
        corner.level = float(self._urgency(correlations * real).max())
        return corner, correlations

    def _noise(self, w: Array) -> float:
        """The rounding in the correlation of a column of norm 1."""
        return _ROUNDING * (self._target_norm + np.abs(w) @ self.gram.norms[self.gram.columns])

    def _urgency(self, correlations: Array) -> Array:
        """The level at which each column would be on its bound."""
        can_enter = (self.prices > 0) & (self.gram.norms > 0)
        return np.abs(correlations) * can_enter / np.where(can_enter, self.prices, 1)

    def _include(self, wanted: Array) -> None:
        if len(wanted) and len(new := wanted[~np.isin(wanted, self.gram.columns)]):
            self.gram.add(np.sort(new))

    def _advance(self, floor: float, ceiling: float) -> None:
        """One stage."""
        gram = self.gram
        if self.steps >= self.limit:
            raise ConvergenceError(f"the homotopy reached its limit of {self.limit} steps")
        if not gram.is_whole:
            urgency = self._urgency(self._correlations + self._drift)
            urgency[gram.columns[self._corner.active]] = 0
            self._include(np.argpartition(-urgency, _CANDIDATES)[:_CANDIDATES])
        self._corner.widen(len(gram.columns))
        local = self._correlations[gram.columns]
        levels, corners = self._follow(self._corner, local, floor, ceiling)
        good, missed = len(levels), np.zeros(0, dtype=int)
        if gram.is_whole:
            self._correlations = local[np.argsort(gram.columns)]
        else:
            good, missed, reached = self._check_outside(levels, corners)
            # The next stage is expected to lower the level by the same factor as this one.
            self._drift = (reached - self._correlations) * (levels[good - 1] / levels[0])
            self._correlations = reached
        if len(missed):
            self._go_back(levels[good - 1], corners[good - 1])
        for level, w in zip(levels[1:good].tolist(), corners[1:good], strict=True):
            if level >= self.levels[-1] * (1 - _SAME_LEVEL):  # a tie is one knot
                self.levels.pop()
                self.spent.pop()
                w = w * (_padded(self.corners.pop(), len(w)) != 0)
            self.levels.append(level)
            self.spent.append(float(np.abs(w) @ self.prices[gram.columns]))
            self.corners.append(w)
        self._include(missed)

    def _go_back(self, level: float, w: Array) -> None:
        corner, matrix = self._corner, self.gram.matrix
        signs = np.sign(w) * (self.prices[self.gram.columns] > 0)
        for column in corner.active[
            (signs[corner.active] == 0) & (corner.signs[corner.active] != 0)
        ][::-1]:
            corner.leave(column)
        for column in np.flatnonzero((signs != 0) & (corner.signs == 0)):
            if not corner.enter(column, matrix[column], self.ridge):
                raise ConvergenceError("its active columns are too nearly dependent")
        corner.level, corner.w, corner.signs = level, w.copy(), signs

    def _follow(
        self, corner: _Corner, correlations: Array, floor: float, ceiling: float
    ) -> tuple[Array, Array]:
        """Moves the corner and the correlations over some knots, as if no other columns existed."""
        gram, size = self.gram, len(corner.active)
        levels, corners = np.empty(_STAGE + 1), np.empty((_STAGE + 1, len(corner.w)))
        levels[0], corners[0] = corner.level, corner.w
        members = np.r_[corner.active, np.zeros(_STAGE, dtype=np.int64)]
        corner.make_room(_STAGE)
        size, count, steps, share = follow(
            gram.matrix,
            float(self.ridge),
            self.prices[gram.columns],
            gram.norms[gram.columns],
            corner.factor,
            members,
            size,
            corner.signs,
            corner.w,
            correlations,
            levels,
            corners,
            (float(floor), float(ceiling), self.limit - corner.steps),
            (_ROUNDING, self._target_norm),
        )
        corner.active, corner.level = members[:size], float(levels[count - 1])
        corner.steps, corner.least_share = corner.steps + steps, min(corner.least_share, share)
        return levels[:count], corners[:count]

    def _check_outside(self, levels: Array, corners: Array) -> tuple[int, Array, Array]:
        """How many knots hold, the columns that break the rest, and Aᵀr at the last that holds.

        Correlations are linear between knots, so the knots decide. A few of them are worked out in
        full. The residuals stay near the chords between those, which clears most columns.
        """
        gram, anchors = self.gram, np.linspace(0, len(levels) - 1, _ANCHORS).astype(int)
        residuals = gram.residuals(corners)
        at_anchors = np.vstack([self._correlations, gram.correlations_of(residuals[anchors[1:]])])
        noise = self._noise(corners[-1])
        excess = np.abs(at_anchors) - np.outer(levels[anchors], self.prices)
        suspected = np.zeros(len(self.prices), dtype=bool)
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
        bounds = np.outer(levels[1:], self.prices[suspects]) + noise * gram.norms[suspects]
        beyond = np.abs(gram.correlations_of(residuals[1:], suspects)) > bounds
        guilty = beyond.any(axis=0)
        if not guilty.any():
            return len(levels), suspects[guilty], at_anchors[-1]
        held = beyond[:, guilty].argmax(axis=0)
        earliest = suspects[guilty][np.argsort(held, kind="stable")[:_CANDIDATES]]
        return held.min() + 1, earliest, gram.f.transposed_times(residuals[held.min()])

    def _between_knots(self, level: float) -> Array:
        after = bisect.bisect_left(self.levels, -level * (1 + _SAME_LEVEL), key=lambda one: -one)
        if not after or self.levels[after] >= level * (1 - _SAME_LEVEL):
            w = _padded(self.corners[after], len(self.gram.columns))
        else:
            high, low = self.levels[after - 1 : after + 1]
            w = self._mix(after, (high - level) / (high - low))
        return self._refined(w, level)[0]

    def _mix(self, after: int, share: float) -> Array:
        size = len(self.gram.columns)
        before, later = self.corners[after - 1 : after + 1]
        if len(before) < size:
            before, later = _padded(before, size), _padded(later, size)
        return (1 - share) * before + share * later

    def _refined(self, local: Array, level: float, s: float | None = None) -> tuple[Array, float]:
        """w on all the columns. Where they are nearly dependent, the residuals correct it."""
        gram = self.gram
        if self._corner.least_share < _DELICATE and len(support := np.flatnonzero(local)):
            face, chosen, trial = _Corner(level), gram.columns[support], local.copy()
            slopes = self.prices[chosen] * np.sign(local[support])
            independent = all(face.enter(j, gram.matrix[j], self.ridge) for j in support)
            for _ in range(3 if independent else 0):
                pull = gram.correlations_of(gram.residuals(trial[None]), chosen)[0]
                trial[support] += face.solve(
                    pull - self.ridge * trial[support] - face.level * slopes
                )
                if s is not None:
                    direction = face.solve(slopes)
                    fall = (s - slopes @ trial[support]) / (slopes @ direction)
                    trial[support] += fall * direction
                    face.level -= fall
            if np.all(slopes * trial[support] >= 0) and face.level >= 0:
                local, level = trial, face.level
        w = np.zeros(len(self.prices))
        w[gram.columns] = local
        return w, level


def _padded(values: Array, size: int) -> Array:
    padded = np.zeros(size)
    padded[: len(values)] = values
    return padded
