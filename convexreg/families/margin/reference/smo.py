"""Sequential minimal optimization for the dual of a support vector model:

    max Σ (lowerᵢ·βᵢ where βᵢ > 0, else upperᵢ·βᵢ) − ½βᵀKβ   s.t.  least ≤ β ≤ most,  Σβ = 0.

Each round takes the free rows and the worst violators, and steps in pairs on their block of K.
Pairs find quickly which β are at a bound but then crawl, so Newton steps on the free β finish.

Platt (1998), "Sequential minimal optimization: a fast algorithm for training support vector
machines".
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy
from scipy import linalg

from convexreg.core.allowance import spend
from convexreg.core.arrays import EPS, Array, Matrix
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.margin.reference.kernel_rows import CACHE_BYTES, RowCache
from convexreg.families.margin.reference.smo_steps import add_rows, gather, newton_steps, pair_steps

_NEWCOMERS = 400  # violators that join the free rows in a round
_MAX_WORKING = 3_000
_RESOLVED = 1e-11  # of the first violation: with more rounding than this, rest proves nothing
_EARLY_CUT, _LATE_CUT = 0.1, 1e-3  # of the violation in a round; early on, the block will change
_EARLY = 0.01  # of the first violation
_NEAR_NOISE, _MAX_STALLS = 100, 20  # so near rounding, so many rounds without gain end the search
_DAMPINGS = np.array([8, 1e3, 1e6])  # times the rounding of K, tried in turn until it factors
_SPENT = 1e-13  # of the allowance: the rounding of Σ|β|
_NARROWING = (1, 0.5, 0.25, 1 / 16, 1 / 256, 0)  # of the first guess; narrow tubes cost the most


class Iterate(NamedTuple):
    beta: Array
    coef: Array  # w where the features are given, and else β again
    fit: Array  # Kβ, kept up to date step by step
    iterations: int
    stationary: bool


def smo(
    kernel_rows: Callable[[Array], Array],
    bounds: Array,
    balanced: bool,
    limit: int,
    X: Matrix | None = None,
    cache_bytes: int = CACHE_BYTES,
) -> Iterator[Iterate]:
    """`kernel_rows(i)` is K[i], and `bounds` has the rows lower, upper, least and most.

    Where the β need not sum to 0, a last row at the origin of the feature space takes up the rest.
    Where K = XXᵀ, w is built up from the steps, and so keeps the digits that Xᵀβ would cancel.
    """
    return _ascend(RowCache(kernel_rows, bounds.shape[1], cache_bytes), bounds, balanced, limit, X)


def _ascend(
    cache: RowCache,
    bounds: Array,
    balanced: bool,
    limit: int,
    X: Matrix | None,
    start: Iterate | None = None,
) -> Iterator[Iterate]:
    """`start` is where a run with the same cache and caps, but other edges, came to."""
    n, diagonal = cache.n, cache.diagonal
    reach = 0.0 if balanced else np.inf
    bounds = np.ascontiguousarray(np.column_stack([bounds, [0.0, 0.0, -reach, reach]]))
    beta, f = np.zeros((2, n + 1))
    w, sizes = (np.zeros(0), None) if X is None else (np.zeros(X.shape[1]), abs(X))
    rising, falling = _slopes(bounds, beta, f)
    iterations, fresh, stalls, first, best = 0, True, 0, rising.max() - falling.min(), np.inf
    if start is not None:
        beta[:n], beta[n] = start.beta, 0.0 if balanced else -start.beta.sum()
        f[:n], w, iterations = start.fit, start.coef, start.iterations
    while True:
        rising, falling = _slopes(bounds, beta, f)
        violation = rising.max() - falling.min()
        noise = _noise(beta, f, diagonal) if sizes is None else LAST_DIGITS * (sizes @ abs(w)).max()
        noise += EPS * min(abs(rising.max()), abs(falling.min()))  # the slopes' own last digit
        at_rest = not violation > 2 * noise
        stalls = 0 if violation < best / 2 else stalls + (violation < _NEAR_NOISE * noise)
        best = min(best, violation)
        if at_rest and not fresh:  # the running f has gathered rounding
            f, fresh = cache.times(beta), True
            continue
        stationary = bool(at_rest and noise <= _RESOLVED * abs(first))
        coef = beta[:n].copy() if X is None else w
        yield Iterate(beta[:n].copy(), coef, f[:n].copy(), iterations, stationary)
        if at_rest or stalls > _MAX_STALLS or iterations >= limit:
            return
        rows = _working_set(bounds, beta, rising, falling, min(cache.capacity, _MAX_WORKING))
        spend(5e-4 + len(rows) * n * 1e-9)
        slots = cache.slots(rows)
        block = _Block(gather(cache.rows, slots, rows), bounds[:, rows], beta[rows], f[rows])
        target = max(violation * (_EARLY_CUT if violation > _EARLY * first else _LATE_CUT), noise)
        iterations += block.improve(target, limit - iterations)
        diagonal[rows], before, beta[rows] = block.K.diagonal(), beta[rows], block.beta
        _rebalance(bounds, beta, rows)
        if X is None:
            add_rows(f, cache.rows, slots, beta[rows] - before)
            fresh = False
        else:
            w = w + X[rows[rows < n]].T @ block.change[rows < n]
            f[:n] = X @ w


def _slopes(bounds: Array, beta: Array, f: Array) -> tuple[Array, Array]:
    """The dual's slope as each β rises and as it falls. At the optimum b lies between them."""
    lower, upper, least, most = bounds
    rising = np.where(beta < most, np.where(beta < 0, upper, lower) - f, -np.inf)
    return rising, np.where(beta > least, np.where(beta > 0, lower, upper) - f, np.inf)


def _noise(beta: Array, f: Array, diagonal: Array) -> float:
    return LAST_DIGITS * float(np.abs(f).max() + np.sqrt(diagonal.max() * (beta**2 @ diagonal)))


def _free(bounds: Array, beta: Array) -> Array:
    return np.flatnonzero((beta != 0) & (bounds[2] < beta) & (beta < bounds[3]))


def _working_set(bounds: Array, beta: Array, rising: Array, falling: Array, most: int) -> Array:
    """The worst violators in either direction, and as many free rows as there is room for."""
    ranks = np.empty((2, len(beta)))
    for rank, slopes in zip(ranks, (-rising, falling), strict=True):
        rank[np.argsort(slopes)] = np.arange(len(beta))
    priority, free = ranks.min(axis=0), _free(bounds, beta)
    if len(free) + 2 <= 0.9 * most:
        priority[free] = -1
    return np.sort(np.argsort(priority, kind="stable")[: min(len(free) + _NEWCOMERS, most)])


class _Block:
    """The problem in a few of the β, with the others held still."""

    def __init__(self, K: Array, bounds: Array, beta: Array, f: Array) -> None:
        self.K, self.bounds, self.beta, self.f = K, np.ascontiguousarray(bounds), beta, f
        self.change = np.zeros(len(beta))

    def improve(self, target: float, limit: int) -> int:
        """Pair steps and Newton steps in turn, with about equal work. Returns the pair steps."""
        K, bounds, beta, change, f = self.K, self.bounds, self.beta, self.change, self.f
        count, patience, size = 0, 1, len(beta)
        for _ in range(20):
            burst = patience * (100 + size // 2 + len(_free(bounds, beta)) ** 3 // (200 * size))
            tolerance = max(target, _noise(change, f, K.diagonal()) / 2)
            most = min(burst, limit - count)
            steps, done = pair_steps(K, bounds, beta, change, f, tolerance, most)
            count += steps
            spend(steps * size * 5e-9)
            if done or count >= limit:
                break
            patience *= 1 if self._newton(4 * burst * size) else 2
        return max(count, 1)

    def _newton(self, work: int) -> bool:
        """Whether it reached the best point on a face within about `work` operations."""
        free = _free(self.bounds, self.beta)
        if len(free) < 2:
            return True
        # A constant added to K changes no step of zero sum, and helps to make K definite.
        level = self.K.diagonal()[free].mean()
        for damping in EPS * level * np.sqrt(len(free)) * _DAMPINGS:
            hessian = gather(self.K, free, free)
            hessian += level
            hessian[np.diag_indices_from(hessian)] += damping
            factor, failed = linalg.lapack.dpotrf(hessian.T, lower=True, overwrite_a=True)
            if not failed:
                break
        else:
            return False
        lower, upper, least, most = self.bounds[:, free]
        start, step = self.beta[free], np.zeros(len(free))
        gradient = np.where(start > 0, lower, upper) - self.f[free]
        gradient -= gradient.mean()
        low, high = np.where(start > 0, 0.0, least), np.where(start > 0, most, 0.0)
        down, up, drops = low - start, high - start, 1 + work // len(free) ** 2
        reached = newton_steps(factor.T, gradient, step, down, up, damping, drops)
        add_rows(self.f, self.K, free, step)
        self.change[free] += step
        self.beta[free] = np.where(step <= down, low, np.where(step >= up, high, start + step))
        return reached


def _rebalance(bounds: Array, beta: Array, rows: Array) -> None:
    """Rounding lets Σβ drift from 0. Of these rows, the one with the most room makes up for it."""
    room = np.minimum(np.abs(beta), np.minimum(beta - bounds[2], bounds[3] - beta))[rows]
    if room.max() >= abs(beta.sum()):
        beta[rows[room.argmax()]] -= beta.sum()


def smo_within(
    allowance: float,
    kernel_rows: Callable[[Array], Array],
    bounds: Array,
    balanced: bool,
    limit: int,
    X: Matrix | None = None,
) -> Iterator[Iterate]:
    """For ν-SVR, whose dual is that of ε-SVR at ε = 0 with the constraint Σ|β| ≤ allowance.

    Its multiplier is ε. So SMO solves ε-SVR, each time from the last answer, while a root finder
    looks for the ε at which Σ|β|, which falls as the tube widens, equals the allowance. The other
    arguments are those of `smo`, with the bounds of a tube of no width.
    """
    y, cache = bounds[0], RowCache(kernel_rows, bounds.shape[1])
    solved: dict[float, Iterate] = {}

    def overspent(epsilon: float) -> float:
        if epsilon not in solved:
            widened = bounds + epsilon * np.array([[-1.0], [1.0], [0.0], [0.0]])
            start = next(reversed(solved.values()), None) if epsilon < widest else None
            *_, solved[epsilon] = _ascend(cache, widened, balanced, limit, X, start)
        # A zero ends the search.
        return 0.0 if solved[epsilon].iterations >= limit else _excess(solved[epsilon], allowance)

    wide = widest = float(np.abs(y).max())  # it holds every row, so β is 0
    overspent(widest)
    guess = np.quantile(np.abs(y), max(1 - allowance / bounds[3].sum(), 0))
    for narrow in guess * np.array(_NARROWING):
        if overspent(narrow) >= 0:
            break
        wide = narrow
    if overspent(narrow) > 0:
        scipy.optimize.brentq(overspent, narrow, wide, xtol=LAST_DIGITS * wide, disp=False)
    *earlier, last = solved.values()
    yield from (one for one in earlier if _excess(one, allowance) < 0)
    # A run that was cut short serves only where no other has gone past the allowance.
    if last.iterations >= limit and any(_excess(one, allowance) > 0 for one in earlier):
        solved.popitem()
    yield _on_the_allowance(solved, allowance)._replace(iterations=last.iterations)


def _excess(solution: Iterate, allowance: float) -> float:
    excess = float(np.abs(solution.beta).sum() / allowance - 1)
    return excess if abs(excess) > _SPENT else 0.0


def _on_the_allowance(solved: dict[float, Iterate], allowance: float) -> Iterate:
    """Σ|β| may jump past it, if K is singular. Then the answer lies between two solutions."""
    excess = {epsilon: _excess(one, allowance) for epsilon, one in solved.items()}
    latest = next(reversed(solved))
    if not excess[latest] or max(excess.values()) < 0:
        return solved[latest]
    wide = min(epsilon for epsilon in solved if excess[epsilon] < 0)
    narrow = max(epsilon for epsilon in solved if excess[epsilon] > 0)
    first, second = solved[wide], solved[narrow]
    share = excess[wide] / (excess[wide] - excess[narrow])
    beta, coef, fit = (a + share * (b - a) for a, b in zip(first[:3], second[:3], strict=True))
    return Iterate(beta, coef, fit, 0, first.stationary and second.stationary)
