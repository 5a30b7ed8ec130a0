"""A loss with variables or constraints of its own is its least value over those variables."""

from collections import deque

import numpy as np
from scipy import sparse

from convexreg.composite import (
    AffineMap,
    Composite,
    PrimalDual,
    cutting,
    domain,
    lagrangian,
    operations,
)
from convexreg.core.arrays import Array, Matrix
from convexreg.cvx.reader import Reading

_WARM_STEPS = 60  # from a nearby solution; if that is not enough, it starts afresh


class Latent:
    """A loss as a function of its own argument, r or η. Each solve starts from a recent one."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.whole = reading, reading.composite
        self._recent: deque[tuple[Array, PrimalDual]] = deque(maxlen=4)

    def __call__(self, given: Array) -> tuple[Array, float]:
        """`given` followed by the best values of the other variables, and the loss there."""
        # A residual that a constraint holds at 0 misses it by the rounding of y, not by its own.
        snapped = np.where(np.abs(given) <= domain.FEASIBILITY * np.abs(given).max(), 0.0, given)
        for each in (given, snapped):
            x = np.append(each, self._best(each))
            if (value := domain.objective(self.whole, x)) < np.inf:
                break
        return x, value

    def variables(self, given: Array) -> list[tuple[str, Array]]:
        return self.reading.variables(self(given)[0])

    def _best(self, given: Array) -> Array:
        if not (problem := _of_others(self.whole, given)).terms:
            return np.zeros(problem.size)
        found = None
        if self._recent and not cutting.applies(problem):
            _, start = min(self._recent, key=lambda each: np.abs(each[0] - given).max())
            *_, found = lagrangian.iterates(problem, _WARM_STEPS, start)
        if not (found and found.stationary):
            found = operations.minimize(problem)
        if found.stationary:
            self._recent.append((given, found))
        return found.x


def best_moves(whole: Composite, given: Array, moves: Matrix) -> Array:
    """The length of each of these moves of `given` at which the terms are least."""
    return operations.minimize(_of_others(whole, given, moves)).x[: moves.shape[1]]


def _of_others(whole: Composite, given: Array, moves: Matrix | None = None) -> Composite:
    """From terms over (`given`, others), those over (the lengths of any moves, others)."""
    own = whole.size - given.size
    moves = sparse.csr_array((given.size, 0)) if moves is None else moves
    free = sparse.block_diag([moves, sparse.eye_array(own)], "csr")
    start = np.append(given, np.zeros(own))
    terms = [
        t.on(AffineMap(t.map.matrix @ free[: t.map.columns], t.map(start))) for t in whole.terms
    ]
    return Composite([term for term in terms if abs(term.map.matrix).sum()], free.shape[1])
