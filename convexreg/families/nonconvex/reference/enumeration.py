"""Tries every support, for the squared loss with a penalty that is concave in each |wⱼ|.

For a count of the non-zeros that is exact. Otherwise each support is descended from its
least-squares fit by reweighted ridge regressions, which is thorough but proves nothing.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from convexreg.atoms.concave import Separable
from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate
from convexreg.reference.quadratic import Quadratic

MAX_SUBSETS = 300_000
MAX_COLUMNS = 12  # under any other penalty
_BATCH_ENTRIES = 1_000_000
_WINS_BY = 1e-13  # a larger subset must lower the value by more than this share, or it is rounding
_NO_LOSS = 1e-26  # of ‖t‖²: what rounding leaves of an exact fit
_STILL = 1e-12  # a change of a coefficient, or of P, that is only rounding
_ON_SPHERE = 1e-14  # the precision to which Newton's method can find a length
_NO_EFFECT = 1e-14  # of ‖t‖: a coefficient that moves the fit by less is 0
_LEVEL = 1e-12  # of the slope of its chord: what stands in for no slope at all
_SEEDS = (1e-2, 1e-6)  # of the largest coefficient: sizes at which to start a new small one


def subsets_up_to(p: int, most: int) -> int:
    """Their number, or just some number past the limit."""
    return sum(math.comb(p, size) for size in range(min(most, 20) + 1))


def on_penalized(
    method: Callable[[Quadratic, Separable], Candidate], f: Quadratic, penalty: Separable
) -> Candidate:
    """What the method finds once the columns that cost nothing are solved out."""
    if (kept := penalty.weight > 0).all() or not kept.any():
        return method(f, penalty)
    A, t = triangular_factor(f)
    both, sizes = np.c_[A[:, kept], t], _sizes(f)[~kept]
    shares, _, rank, _ = np.linalg.lstsq(A[:, ~kept] / sizes, both, 2 * EPS * np.sqrt(sum(f.shape)))
    both -= A[:, ~kept] / sizes @ shares
    rest = Quadratic(both[:, :-1], both[:, -1], np.ones(len(t)), False, 1.0)
    rest.raw_squares, rest.shape = _sizes(f)[kept] ** 2, (f.shape[0], rest.shape[1])
    found, w = method(rest, penalty.on(np.flatnonzero(kept))), np.zeros(len(kept))
    w[kept], w[~kept] = found.coef, shares @ np.r_[-found.coef, 1] / sizes
    unique = found.unique if rank == len(sizes) else False
    return replace(found, coef=w, intercept=f.iterate(w, 0).intercept, unique=unique)


def triangular_factor(f: Quadratic) -> tuple[Array, Array]:
    """A and t with few rows, for which f(w) is ‖Aw − t‖²."""
    p = f.shape[1]
    whole = np.sqrt(f.c) * np.column_stack([f.stored, f.t])
    if np.any(f.l2):
        whole = np.vstack([whole, np.sqrt(f.l2).reshape(-1, 1) * np.eye(p, p + 1)])
    triangle = np.asarray(np.linalg.qr(whole, mode="r"))
    return triangle[:, :-1], triangle[:, -1]


def _supports(f: Quadratic, A: Array, most: int) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Batches of supports of independent columns, by rising size, with the SVD of each.

    The columns are divided by their sizes before centring, which their rounding errors scale with.
    """
    unit = A / _sizes(f)
    for size in range(1, min(most, *A.shape) + 1):
        every = itertools.combinations(range(A.shape[1]), size)
        while batch := list(itertools.islice(every, max(1, _BATCH_ENTRIES // (size * len(A))))):
            U, values, Vt = np.linalg.svd(unit.T[batch].mT, full_matrices=False)
            kept = values[:, -1] > 2 * EPS * np.sqrt(sum(f.shape))
            yield np.array(batch)[kept], U[kept], values[kept], Vt[kept]


def _sizes(f: Quadratic) -> Array:
    sizes = np.sqrt(f.c * f.raw_squares + f.l2)
    return np.where(sizes > 0, sizes, 1)


def least_independence(f: Quadratic, A: Array) -> float:
    """The least singular value of any independent columns of A, once each has length 1."""
    lengths = np.linalg.norm(A, axis=0)
    unit = A / np.where(lengths > 0, lengths, 1)
    batches = (unit.T[supports] for supports, *_ in _supports(f, A, A.shape[1]) if len(supports))
    return min((np.linalg.svdvals(batch).min() for batch in batches), default=1.0)


def _fits(f: Quadratic, A: Array, t: Array, most: int) -> Iterator[tuple[Array, Array, Array]]:
    """The batches of supports, with their coefficients and losses."""
    for supports, U, values, Vt in _supports(f, A, most):
        shares = t @ U
        coef = np.einsum("bk,bkj->bj", shares / values, Vt) / _sizes(f)[supports]
        yield supports, coef, np.sum((t - np.einsum("bik,bk->bi", U, shares)) ** 2, axis=1)


def best_subset(f: Quadratic, lam: float, most: int) -> Candidate:
    """min f(w) + λ‖w‖₀ subject to ‖w‖₀ ≤ most. Its bound is the least value that it met."""
    A, t = triangular_factor(f)
    w, least, count = np.zeros(A.shape[1]), float(t @ t), 1
    for supports, coef, losses in _fits(f, A, t, most):
        values, count = losses + lam * supports.shape[1], count + len(supports)
        if len(values) and values.min() < least * (1 - _WINS_BY) - _NO_LOSS * (t @ t):
            best = values.argmin()
            w, least = np.zeros_like(w), float(values[best])
            w[supports[best]] = coef[best]
    found = f.iterate(w, count)
    return Candidate(found.coef, found.intercept, count, stationary=True, bound=least)


def best_descent(f: Quadratic, penalty: Separable, lam: float, s: float) -> Candidate:
    """The best local minimizer of f(w) + λP(w) subject to P(w) ≤ s that it meets."""
    A, t = triangular_factor(f)
    p = A.shape[1]
    starts = [np.zeros((1, p))]
    for supports, coef, _ in _fits(f, A, t, p if s else 0):
        starts.append(np.zeros((len(coef), p)))
        np.put_along_axis(starts[-1], supports, coef, axis=1)

    def best_after(W: Array, steps: int, keep: int) -> Array:
        W = _within(penalty, s, W, np.abs(W) * np.linalg.norm(A, axis=0))
        for _ in range(steps if s else 0):
            W, before = _ridge_step(A, t, W, penalty, lam, s), W
            if (np.abs(W - before) <= _STILL * np.abs(W)).all():
                break
        W = np.where(penalty.values(W).sum(axis=1, keepdims=True) <= s * (1 + _STILL), W, 0.0)
        values = np.sum((W @ A.T - t) ** 2, axis=1) + lam * penalty.values(W).sum(axis=1)
        return W[np.argsort(values, kind="stable")[:keep]]

    every = np.vstack(starts)
    W = best_after(best_after(every, 12, 60), 100, 8)
    if 0 < s < math.inf:
        # What is left of a budget can go to one small coefficient, far from any start above.
        sizes = np.abs(W).max() or penalty.largest_within(s, np.abs(every).max(axis=0)).max()
        seeds = [
            np.where((np.arange(p) == j) & (W == 0), sign * share * sizes, W)
            for j, sign, share in itertools.product(range(p), (1, -1), _SEEDS)
        ]
        W = best_after(np.unique(np.vstack([W, *seeds]), axis=0), 100, 8)
    return f.iterate(best_after(W, 2000, 1)[0], len(every))


def _within(penalty: Separable, s: float, W: Array, effects: Array) -> Array:
    """A row over the budget shrinks in two ways: evenly, and from its least effect up."""
    costs = penalty.values(W)
    over = costs.sum(axis=1) > s
    large, costs, effects = W[over], costs[over], effects[over]
    before = (costs[:, None, :] * (effects[:, None, :] > effects[:, :, None])).sum(axis=2)
    shares = costs * s / costs.sum(axis=1, keepdims=True), (s - before).clip(0, costs)
    sizes = (penalty.largest_within(each, np.abs(W).max(axis=0)) for each in shares)
    return np.vstack([W[~over], *(np.clip(large, -size, size) for size in sizes)])


def _ridge_step(A: Array, t: Array, W: Array, penalty: Separable, lam: float, s: float) -> Array:
    """For each row of W, the minimizer with p(|w|) replaced by the parabola that touches it there.

    In x = w·√(p′/|W|), that parabola is p − p′|W|/2 + x²/2.
    """
    costs, sizes = penalty.values(W), np.abs(W)
    rises = np.where(W == 0, 0.0, np.maximum(penalty.slopes(W) * sizes, _LEVEL * costs))
    stretch = sizes / np.sqrt(np.where(rises > 0, rises, 1.0))
    U, values, Vt = np.linalg.svd(A * stretch[:, None, :], full_matrices=False)
    kept = values > EPS * values[:, :1]
    correlations, squares = kept * values * (t @ U), np.where(kept, values**2, 1.0)
    shift = np.full((len(W), 1), lam / 2)
    if s < math.inf:
        radius = np.sqrt(2 * (s - np.sum(costs - rises / 2, axis=1, keepdims=True)))
        for _ in range(50):  # Newton's method on 1/‖x‖, which rises to the root from below
            terms = (correlations / (squares + shift)) ** 2
            length = np.sqrt(terms.sum(axis=1, keepdims=True))
            if not (over := length > radius * (1 + _ON_SPHERE)).any():
                break
            slope = np.sum(terms / (squares + shift), axis=1, keepdims=True)
            shift += np.where(over, (length / radius - 1) * length**2 / slope, 0)
    W = stretch * np.einsum("bk,bkj->bj", correlations / (squares + shift), Vt)
    effects = np.abs(W) * np.linalg.norm(A, axis=0)
    return np.where(effects > _NO_EFFECT * np.linalg.norm(t), W, 0.0)
