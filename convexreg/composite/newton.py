"""Newton's method on a sum of smoothed terms:  minimize over δ  Σₖ envelopeₖ(vₖ + Aₖδ).

The gradient is Σ Aₖᵀzₖ. So the minimum is a dual point that is balanced, Σ Aₖᵀzₖ = 0, and that lies
in the domain of every conjugate. The solver repeats this, and the bound does it once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from convexreg.atoms.roots import scalar_root
from convexreg.composite.envelope import Envelope
from convexreg.composite.hessian import Hessian
from convexreg.core.allowance import spend
from convexreg.core.arrays import Array

# Σ Aₖᵀzₖ counts as 0 within this many roundings of its summands.
ROUNDINGS = 8
# Damping only has to keep flat directions finite. The least is the square of a rounding error.
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-6, 1e-30, 1e-2
# The line search ends where the slope is between these shares of the slope at its start.
STILL_FALLING, JUST_RISING = 0.1, 1e-3
SEARCH_STEPS = 30
STALLS = 4  # steps in a row that promise no less than an earlier one
DAMPING_MATTERS = 1e-3  # the share of a step's promised fall from which damping is adapted


class Position:
    """The point vₖ of each term, and what follows from it."""

    def __init__(
        self, terms: Sequence[Envelope], points: Sequence[Array], size: int, exact: bool = False
    ) -> None:
        self.terms, self.points, self.size, self.exact = terms, points, size, exact
        self.pairs = [each.pair(v) for each, v in zip(terms, points, strict=True)]

    @functools.cached_property
    def gradient(self) -> Array:
        summands = (
            each.map.transposed_times(z.ravel(), self.size, self.exact)
            for each, (_, z) in zip(self.terms, self.pairs, strict=True)
        )
        return sum(summands, np.zeros(self.size))

    @functools.cached_property
    def is_balanced(self) -> bool:
        return self.is_within(ROUNDINGS)

    def is_within(self, roundings: float) -> bool:
        noise = sum(
            each.map.magnitudes.transposed_times(
                (each.rounding(v, z) + each.faint).ravel(), self.size
            )
            for each, v, (_, z) in zip(self.terms, self.points, self.pairs, strict=True)
        )
        return bool(np.all(np.abs(self.gradient) <= roundings * noise) and np.isfinite(noise).all())

    def moved(self, moves: Sequence[Array], length: float) -> Position:
        """Adding to v keeps the digits that working out Ax + d afresh would lose."""
        points = [v + length * move for v, move in zip(self.points, moves, strict=True)]
        return Position(self.terms, points, self.size, self.exact)

    def slope(self, moves: Sequence[Array]) -> float:
        return sum(float(np.vdot(z, move)) for (_, z), move in zip(self.pairs, moves, strict=True))


def step_seconds(entries: float, size: int, searches: bool) -> float:
    """Roughly, for one step: the proxes of its line search, and its linear system.

    entries: of the largest matrix among the terms.
    """
    side = min(entries / max(size, 1), size)
    return (8e-3 if searches else 1.2e-3) + size * 1e-6 + entries * (1e-8 + side * 5e-11)


class Newton:
    def __init__(self, terms: Sequence[Envelope], size: int) -> None:
        self.hessian = Hessian(terms, size)
        self.damping, self.steps = FIRST_DAMPING, 0
        entries = max(each.map.matrix.size for each in terms) if terms else 0
        self._seconds = step_seconds(entries, size, any(each.atom.searches for each in terms))

    def minimize(
        self, at: Position, limit: int, enough: Callable[[Position], float] | None = None
    ) -> tuple[Position, Array, bool]:
        """Where it ends, the δ that leads there, and whether that is as far as it needs to go.

        It ends when only rounding is left, or when a step promises less than `enough`.
        """
        travelled, promised_before, least, stalls = np.zeros(at.size), np.inf, np.inf, 0
        rows = max((each.term.shape[0] for each in at.terms), default=0)
        for step in range(limit):
            spend(self._seconds)
            delta = -self.hessian.solve(at.terms, at.points, at.gradient, self.damping)
            promised = -float(at.gradient @ delta)
            if not 0 < promised < np.inf:
                return at, travelled, at.is_balanced
            if step and enough and promised <= enough(at):
                return at, travelled, True
            if promised > promised_before / 4 and at.is_balanced:
                return at, travelled, True
            # In a long sum of nearly equal slopes, the rounding errors do not cancel.
            least, stalls = min(least, promised), (stalls + 1) * (promised > least / 4)
            if stalls >= STALLS and at.is_within(rows / 2):
                return at, travelled, True
            moves = [each.map.times(delta).reshape(each.term.shape) for each in at.terms]
            was_balanced = at.is_balanced
            length, at = _line_search(at, moves, promised)
            travelled += length * delta
            self.steps, promised_before = self.steps + 1, promised
            if was_balanced and at.is_balanced:
                return at, travelled, True
            self._adapt_damping(at.terms, moves, promised, length)
        return at, travelled, False

    def _adapt_damping(
        self, terms: Sequence[Envelope], moves: Sequence[Array], promised: float, length: float
    ) -> None:
        """Less where it alone held the step back, and more where the step went much too far."""
        pairs = zip(terms, moves, strict=True)
        resisted = self.damping * sum(np.sum(move**2 / each.natural_steps) for each, move in pairs)
        if length >= 1 and resisted > DAMPING_MATTERS * promised:
            self.damping = max(self.damping / (10 * length), LEAST_DAMPING)
        elif length < 0.1 and resisted > DAMPING_MATTERS * promised:
            self.damping = min(self.damping * 10, MOST_DAMPING)


def _line_search(
    start: Position, moves: Sequence[Array], promised: float
) -> tuple[float, Position]:
    """Goes by the slope alone, which keeps its digits long after the value has stopped changing."""
    reached = functools.cache(lambda length: start.moved(moves, length))
    offset = start.slope(moves) + promised  # rounding, which would hide a tiny slope

    def descent(length: float) -> float:
        share = -(reached(length).slope(moves) - offset) / promised
        return 0.0 if -JUST_RISING <= share <= STILL_FALLING else share

    length = 1.0 if start.is_balanced else scalar_root(descent, 1.0, SEARCH_STEPS)
    return length, reached(length)
