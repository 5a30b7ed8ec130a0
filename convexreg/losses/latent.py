"""A loss with variables or constraints of its own is its least value over those variables."""

import numpy as np
from scipy import sparse

from convexreg.composite import AffineMap, Composite, domain, operations
from convexreg.core.arrays import Array, Matrix


def best_others(whole: Composite, given: Array, moves: Matrix | None = None) -> Array:
    """For terms over (`given`, others), the others at which they are least.

    moves: directions in which `given` may move too. The best length of each then comes first.
    """
    own = whole.size - given.size
    moves = sparse.csr_array((given.size, 0)) if moves is None else moves
    free, start = (
        sparse.block_diag([moves, sparse.eye_array(own)], "csr"),
        np.append(given, np.zeros(own)),
    )
    terms = [
        t.on(AffineMap(t.map.matrix @ free[: t.map.columns], t.map(start))) for t in whole.terms
    ]
    terms = [term for term in terms if abs(term.map.matrix).sum()]
    return (
        operations.minimize(Composite(terms, free.shape[1])).x if terms else np.zeros(free.shape[1])
    )


def completed(whole: Composite, given: Array) -> tuple[Array, float]:
    """`given` followed by the best values of the others, and the value there."""
    # A residual that a constraint holds at 0 misses it by the rounding of y, not by its own.
    snapped = np.where(np.abs(given) <= domain.FEASIBILITY * np.abs(given).max(), 0.0, given)
    for each in (given, snapped):
        x = np.append(each, best_others(whole, each))
        if (value := domain.objective(whole, x)) < np.inf:
            break
    return x, value
