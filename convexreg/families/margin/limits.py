"""Two linear programs about a tube: how narrow it can be, and over which C a solution lasts.

Both depend on the features only through their span, so they are posed on an orthonormal basis
of it, whatever the units. A simplex method solves them, since a vertex names the fewest rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import sparse

from convexreg.core.arrays import EPS, Array, Matrix
from convexreg.core.errors import ConvergenceError
from convexreg.families.margin.certificate import PrimalPoint
from convexreg.families.margin.matrices import orthonormal
from convexreg.families.margin.spaces import Space
from convexreg.families.margin.tube import Tube

_UNBOUNDED = 3  # linprog's status
_SIMPLEX = 1e-10  # the tightest feasibility tolerance that HiGHS takes
_ORTHOGONAL = 64 * EPS  # what an orthonormal basis leaves of a product that is exactly 0
_UNUSED = 1e-12  # a weight λ below this is rounding, as they sum to 1
_MET = 1e-13  # of the largest edge: a row missed by less need not join
_SAME_PRICE = 1e-8  # a change of C that the simplex's tolerance could make up
_NO_PRICE = 1e4 * EPS  # of C: what is left where the range reaches down to 0


class Narrowest(NamedTuple):
    """Every fit misses one of `rows` by at least `miss`."""

    miss: float
    rows: Array
    attained: bool  # some fit misses no row by more


def narrowest(space: Space, lower: Array, upper: Array, intercept: bool) -> Narrowest:
    """The least widening of the intervals [lower, upper] that lets a fit through them all."""
    span = space.span()
    found = None if span is None else _minimax_fit(orthonormal(span, intercept), lower, upper)
    if found is not None:
        return found
    highest, lowest = np.full(len(lower), -np.inf), np.full(len(lower), np.inf)
    np.maximum.at(highest, space.groups, lower)
    np.minimum.at(lowest, space.groups, upper)
    worst = np.argmax(highest - lowest)
    extreme = (lower == highest[worst]) | (upper == lowest[worst])
    miss = max(float(highest[worst] - lowest[worst]) / 2, 0.0)
    return Narrowest(miss, np.flatnonzero((space.groups == worst) & extreme), space.universal)


def _minimax_fit(Q: Matrix, lower: Array, upper: Array) -> Narrowest | None:
    """Weights λ with Qᵀλ = 0 and ‖λ‖₁ = 1 show that no fit comes within Σλ·edge of all rows."""
    two_sided = np.isfinite(lower).all() and np.isfinite(upper).all()
    if two_sided and not sparse.issparse(Q):
        # Taking out what the columns can fit leaves the miss all its digits.
        trend = Q @ (Q.T @ lower)
        lower, upper = lower - trend, upper - trend
    above, below = np.flatnonzero(np.isfinite(lower)), np.flatnonzero(np.isfinite(upper))
    rows, gains = np.r_[above, below], np.r_[lower[above], -upper[below]]
    fits_anything = not sparse.issparse(Q) and Q.shape[0] == Q.shape[1]
    if fits_anything or not gains.any():
        return Narrowest(0.0, rows[:0], True)
    signs = np.r_[np.ones(len(above)), -np.ones(len(below))]
    weights = _heaviest(Q, rows, signs, gains / np.abs(gains).max())
    if weights is None:
        return None
    # An error in Qᵀλ moves a width in proportion, but can hide a thin gap between classes.
    allowed = _SIMPLEX if two_sided else _ORTHOGONAL
    if np.abs(Q.T @ np.bincount(rows, signs * weights)).max(initial=0) > allowed:
        return None
    return Narrowest(float(gains @ weights), np.unique(rows[weights > _UNUSED]), True)


def _heaviest(Q: Matrix, rows: Array, signs: Array, gains: Array) -> Array | None:
    """The best |λ|. Few are non-zero, so edges join only as the latest fit misses them."""
    batch = 2 * Q.shape[1] + 50
    mixed = np.random.default_rng(0).permutation(len(rows))  # ties must not all be of one class
    chosen = mixed[np.argsort(-gains[mixed], kind="stable")[: 2 * batch]]
    while True:
        balance = sparse.csr_array(Q[rows[chosen]]).T * signs[chosen]
        answer = _simplex(-gains[chosen], np.ones((1, len(chosen))), [1], balance)
        if answer.status:
            return None
        excess = gains + signs * (Q @ answer.eqlin.marginals)[rows] + answer.fun
        excess[chosen] = 0
        worst = np.argsort(-excess)[:batch]
        if excess[worst[0]] <= _MET:
            return np.bincount(chosen, answer.x, len(rows))
        chosen = np.r_[chosen, worst[excess[worst] > 0]]


def range_of_C(
    space: Space, tube: Tube, u: Array, beta: Array, primal: PrimalPoint
) -> tuple[float, float]:
    """Every C at which this solution is optimal.

    Rows outside the tube keep |β| = Cu, rows inside keep β = 0, and those on an edge may take any
    β within their caps that leaves w and Σβ as they are.
    """
    if not beta.any():
        return 0.0, np.inf
    on_lower, on_upper = (
        np.abs(primal.f - edge) <= primal.tolerance for edge in (tube.lower, tube.upper)
    )
    free = tube.free(beta)
    on_lower, on_upper = on_lower | (free & (beta > 0)), on_upper | (free & (beta < 0))
    on = np.flatnonzero(on_lower | on_upper)
    outside = np.setdiff1d(np.flatnonzero(beta), on)
    rows, price = np.r_[on, outside], float((np.abs(beta) / u).max())
    span = space.span()
    if span is None:
        members = np.unique(space.groups[rows], return_inverse=True)[1]
        Q = sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), members)))
    else:
        Q = sparse.csr_array(orthonormal(span[rows], tube.intercept))
    # The unknowns are the changes in β/u on the edges and in C, as multiples of `price`.
    shares, weights = beta[on] / (price * u[on]), u[rows] / u[rows].mean()
    together = sparse.csr_array((weights * np.sign(beta[rows]))[None, len(on) :]) @ Q[len(on) :]
    unmoved = sparse.vstack([Q[: len(on)] * weights[: len(on), None], together]).T
    each = sparse.eye_array(len(on))
    caps = sparse.hstack([sparse.vstack([each, -each]), -np.ones((2 * len(on), 1))])
    least = np.r_[np.where(on_upper[on], -np.inf, -shares), -1]
    most = np.r_[np.where(on_lower[on], np.inf, -shares), np.inf]
    ends = []
    for direction in (1, -1):
        cost = np.r_[np.zeros(len(on)), direction]
        answer = _simplex(cost, caps, np.r_[1 - shares, 1 + shares], unmoved, np.c_[least, most])
        if answer.status not in (0, _UNBOUNDED):
            raise ConvergenceError(f"The range of C could not be found: {answer.message}")
        change = np.inf if answer.status else float(answer.x[-1])
        ends.append(price * (1 + change) if abs(change) > _SAME_PRICE else price)
    return (ends[0] if ends[0] > _NO_PRICE * price else 0.0), ends[1]


def _simplex(cost: Array, A: Matrix, b: Any, null: Matrix, bounds: Any = (0, None)) -> Any:
    """min costᵀx subject to Ax ≤ b, null·x = 0 and the bounds."""
    tight = {"primal_feasibility_tolerance": _SIMPLEX, "dual_feasibility_tolerance": _SIMPLEX}
    zeros = np.zeros(null.shape[0])
    return scipy.optimize.linprog(
        cost, A, b, null, zeros, bounds, "highs-ds", options=tight | {"presolve": False}
    )
