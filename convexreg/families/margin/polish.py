"""Puts each row exactly inside, on or outside the tube, and solves for the rows that are on it.

A conic solver leaves β near 0 and near its caps, never at them. Under a kernel it has also seen
only a rounded factor of K, while the fit that is returned uses K itself.

The rows are placed as in Hintermüller, Ito and Kunisch (2002), "The primal-dual active set strategy
as a semismooth Newton method".
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg, sparse

from convexreg.core.arrays import Array, Matrix, dense
from convexreg.core.candidate import Candidate
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.margin.matrices import spectrum
from convexreg.families.margin.spaces import FIT_ROUNDING, KernelSpace, Space
from convexreg.families.margin.tube import Tube

Linear = Callable[[Array], Array]

_ROUNDS = 8
_MAX_ENTRIES = 20_000_000  # of the block of rows that is factored
_SLIP = 1e-13  # of the largest β: the error that a refined solve leaves in each
_UNBALANCED = 4e-13  # |Σβ| against Σ|β|, past which it is mended; the certificate allows 1e-12
_TINY = 1e-300  # keeps the step positive where every β is 0


def polished(space: Space, tube: Tube, start: Candidate, f: Array) -> Iterator[Candidate]:
    """A point that meets the optimality conditions, if one is near, and then the start itself."""
    beta, coef = start.dual, start.coef
    tube = tube.around(f, beta)
    places = _places(tube, beta, f)
    for _ in range(_ROUNDS):
        beta, coef, f = _solve_on_edges(space, tube, places, beta, coef, f)
        noise = FIT_ROUNDING * (space.sizes(coef) + np.abs(f) + tube.spread)
        if not np.isfinite(f).all():
            break
        tube = tube.around(f, beta)
        if _is_consistent(tube, places, beta, f, noise):
            yield _feasible(space, tube, beta, coef, stationary=True)
            break
        places, before = _places(tube, beta, f), places
        if np.count_nonzero(places != before) > 10 + len(f) // 10:  # too far off to be mended
            break
    yield _feasible(space, tube, start.dual, start.coef, stationary=False)


def _places(tube: Tube, beta: Array, f: Array) -> Array:
    """0 inside, ±1 on an edge and ±2 outside, by the sign of β after one gradient step."""
    step = np.minimum(np.abs(beta).max(), tube.caps) / tube.spread + _TINY
    pushed = (beta + step * (tube.lower - f)).clip(0) + (beta + step * (tube.upper - f)).clip(max=0)
    return np.sign(pushed) * (1 + (np.abs(pushed) >= tube.caps))


def _is_consistent(tube: Tube, places: Array, beta: Array, f: Array, noise: Array) -> bool:
    beyond = np.sign(places) * (tube.edges(places) - f)
    fits = np.select([places == 0, np.abs(places) == 1], [tube.misses(f), np.abs(beyond)], -beyond)
    slip = _SLIP * np.abs(beta).max()
    wrong_sign = (beta * np.sign(places) < -slip) & (tube.lower < tube.upper)
    sums = tube.fixed_sums(np.sign(beta))
    balanced = all(abs(g @ beta - total) <= slip * len(beta) for g, total in sums)
    over = np.abs(beta) > tube.caps + slip
    return bool(balanced and np.all(fits <= noise) and not (wrong_sign | over).any())


def _solve_on_edges(
    space: Space, tube: Tube, places: Array, beta: Array, coef: Array, f: Array
) -> tuple[Array, Array, Array]:
    """The nearest β, coefficients and fit that keep every row in its place."""
    on, outside = np.flatnonzero(np.abs(places) == 1), np.abs(places) == 2
    beta = np.where(outside, np.copysign(tube.caps, places), beta * (places != 0))
    edges = tube.edges(places)[on]
    sums = [(g, total) for g, total in tube.fixed_sums(np.sign(places)) if g[on].any()]
    for g, total in sums:
        beta[on] += g[on] * (total - g @ beta) / np.count_nonzero(g[on])

    def centred(values: Array) -> Array:
        """Without the part that the multipliers of those sums, b and ε, take up."""
        for g in (g[on] for g, _ in sums):
            values = values - np.multiply.outer(g, g @ values / np.count_nonzero(g))
        return values

    if isinstance(space, KernelSpace):
        coef = beta
        if len(on):
            rows = space.block(on)
            inverse = _inverse(rows[:, on], centred)
            for _ in range(3):
                beta[on] += inverse(edges - rows @ beta)
    elif len(on):
        coef = _solve_explicit(space.features, on, edges, beta, coef, centred)
    else:
        coef = space.features.T @ beta
    fit = space.fit(coef)
    level = np.mean(edges - fit[on] if len(on) and not tube.binds else tube.best_intercepts(fit))
    return beta, coef, fit + level * tube.intercept


def _solve_explicit(
    X: Matrix, on: Array, edges: Array, beta: Array, w: Array, centred: Linear
) -> Array:
    """Changes β in place. w is corrected, not recomputed: Xᵀβ can cancel to a few digits."""
    rows, drift = X[on], X.T @ beta - w
    if min(rows.shape) * len(on) > _MAX_ENTRIES:
        return w
    wide = sparse.issparse(rows) and len(on) < rows.shape[1]
    correct = _by_gram(rows, centred) if wide else _by_svd(dense(rows), centred)
    for _ in range(3):
        w_step, beta_step = correct(edges - rows @ (w + drift))
        w, drift = w + (drift + w_step), np.zeros(len(w))
        beta[on] += beta_step
    return w


def _by_gram(rows: Matrix, centred: Linear) -> Callable[[Array], tuple[Array, Array]]:
    inverse = _inverse((rows @ rows.T).toarray(), centred)
    return lambda residuals: (rows.T @ (step := inverse(residuals)), step)


def _by_svd(rows: Array, centred: Linear) -> Callable[[Array], tuple[Array, Array]]:
    # With the longest columns first, the factors stay accurate for the short ones too.
    order = np.argsort(-np.abs(rows).max(axis=0), kind="stable")
    right, values, left = linalg.svd(centred(rows[:, order]).T, False, lapack_driver="gesvd")
    kept = values > LAST_DIGITS * np.linalg.norm(rows)
    right, values, left = right[np.argsort(order)][:, kept], values[kept], left[kept]

    def correct(residuals: Array) -> tuple[Array, Array]:
        along = left @ centred(residuals) / values
        return right @ along, centred(left.T @ (along / values))

    return correct


def _inverse(K: Array, centred: Linear) -> Linear:
    """From the residuals of these rows to the least change of their β that removes them."""
    values, vectors = spectrum(centred(centred(K).T), K.trace())
    return lambda residuals: centred(vectors @ (vectors.T @ centred(residuals) / values))


def _feasible(space: Space, tube: Tube, beta: Array, coef: Array, stationary: bool) -> Candidate:
    beta = tube.snapped(beta)
    up, down = beta.clip(0).sum(), -beta.clip(max=0).sum()
    if tube.intercept and abs(up - down) > _UNBALANCED * (up + down):
        heavier = (beta > 0) == (up > down)
        beta[heavier] *= min(up, down) / max(up, down)
    if tube.allowance is not None and -tube.unspent(beta) > _UNBALANCED * tube.allowance:
        beta *= tube.allowance / np.abs(beta).sum()
    return Candidate(space.coef(coef, beta), dual=beta, stationary=stationary)
