"""The elastic net by Newton's method on its dual, which has one unknown for each row.

The residuals of ½‖Aw − t‖² + Σ lⱼ|wⱼ| + ½μ‖w‖² minimize

    ½‖r‖² − tᵀr + ‖soft(Aᵀr, l)‖²/2μ,   and then   w = soft(Aᵀr, l)/μ.

That is piecewise quadratic, with a piece for each pattern of signs. A step goes to the minimum of
the current piece, so thousands of coefficients can enter at once.

Compare Mangasarian (2002), "A finite Newton method for classification".
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import scipy
from scipy import linalg

from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.reference.gram import row_products
from convexreg.reference.quadratic import Quadratic

MAX_SIDE = 3000  # of the matrix that a step factorizes
_STRIDE = 0.5  # a greater fall of λ is taken in parts, which keeps the steps long
_DEEPEST_FALL = 1e-8  # of the last λ: below it, the rest of the fall is taken at once
_EXACT_LENGTH = 1e-14  # an exact line search is what makes the method end


class DualNewton:
    """For f(w) + λΣ(l1|wⱼ| + l2·wⱼ²). It keeps its signs, so that a nearby λ starts warm."""

    def __init__(self, f: Quadratic, l1: float | Array, l2: float) -> None:
        self.f, self.l2, p = f, l2, f.shape[1]
        self.l1, self.count = np.broadcast_to(l1, p).astype(float), 0
        self._target_correlations, self._signs = self._correlations(f.t), np.zeros(p)
        penalized = self.l1 > 0
        entry_levels = np.abs(self._target_correlations[penalized]) / self.l1[penalized]
        self._lam = 2 * f.c * entry_levels.max(initial=0)
        self._summed, self._row_gram = np.zeros(p, dtype=bool), np.zeros((0, 0))

    def penalized(self, lam: float, limit: int) -> Iterator[Candidate]:
        stop = self.count + limit
        if lam < self._lam * _STRIDE:
            lowest = max(lam, _DEEPEST_FALL * self._lam)
            parts = int(np.ceil(np.log(lowest / self._lam) / np.log(_STRIDE)))
            for between in np.geomspace(self._lam, lowest, parts + 1)[1:-1]:
                self._minimize(between, stop - 1)
        w, stationary = self._minimize(lam, stop)
        yield self.f.iterate(w, self.count, lam, stationary)

    def _minimize(self, lam: float, stop: int) -> tuple[Array, bool]:
        f, self._lam = self.f, lam
        bounds, ridge = lam * self.l1 / (2 * f.c), (f.l2 + lam * self.l2) / f.c
        w, stationary, r, g = np.zeros(f.shape[1]), False, None, self._target_correlations
        while self.count < stop and not stationary:
            self.count += 1
            w, next_r, next_g = self._minimum_of_piece(bounds, ridge)
            noise = 32 * EPS * (np.linalg.norm(f.t) + f.size(w))
            crossed = (w * self._signs < 0) & (bounds > 0)
            missed = (self._signs == 0) & (np.abs(next_g) > bounds + noise * np.sqrt(f.squares))
            stationary = not missed.any() and f.size(w * crossed) <= noise
            w[crossed] = 0
            if not stationary:
                length = (
                    1.0 if r is None else self._step(r, g, next_r - r, next_g - g, bounds, ridge)
                )
                r = next_r if r is None else r + length * (next_r - r)
                g = g + length * (next_g - g)
                signs = np.sign(g) * (np.abs(g) > bounds)
                if np.array_equal(signs, self._signs):  # the ridge term is lost in rounding
                    break
                self._signs = signs
        return w, stationary

    def _correlations(self, r: Array) -> Array:
        return self.f.transposed_times(r) * (self.f.squares > 0)

    def _minimum_of_piece(self, bounds: Array, ridge: float) -> tuple[Array, Array, Array]:
        """w, r and Aᵀr for the current signs. The second pass refines the first."""
        f, w, r, g = self.f, np.zeros(self.f.shape[1]), self.f.t, self._target_correlations
        if len(support := np.flatnonzero(self._signs)):
            solve = self._solver(support, ridge)
            for _ in range(2):
                w[support] += solve((g - bounds * self._signs - ridge * w)[support])
                g = self._correlations(r := f.t - f.times(w))
        return w, r, g

    def _step(self, r: Array, g: Array, dr: Array, dg: Array, bounds: Array, ridge: float) -> float:
        """The best length up to 1. Columns inside their bound at both ends play no part."""
        kept = np.maximum(np.abs(g), np.abs(g + dg)) > bounds
        g, dg, bounds, start, second_derivative = (
            g[kept],
            dg[kept],
            bounds[kept],
            (r - self.f.t) @ dr,
            dr @ dr,
        )

        def slope(length: float) -> float:
            moved = g + length * dg
            return float(
                start
                + length * second_derivative
                + (moved - moved.clip(-bounds, bounds)) @ dg / ridge
            )

        return (
            scipy.optimize.brentq(slope, 0, 1, xtol=_EXACT_LENGTH, disp=False)
            if slope(0) < 0 < slope(1)
            else 1.0
        )

    def _solver(self, support: Array, ridge: float) -> Callable[[Array], Array]:
        """v ↦ (AᵀA + μI)⁻¹v on the support, through the smaller of its two Gram matrices."""
        f, (rows, p) = self.f, self.f.shape
        if min(len(support), rows) > MAX_SIDE:
            raise NotApplicableError(f"it takes at most {MAX_SIDE} rows or {MAX_SIDE} non-zeros")
        if len(support) <= rows:
            block, means = f.stored[:, support].T, f.pending[support]
            factor = _cholesky(row_products(block, block) - f.n * np.outer(means, means), ridge)
            return lambda v: linalg.cho_solve(factor, v, check_finite=False)
        factor = _cholesky(self._row_gram_of(self._signs != 0), ridge)

        def by_woodbury(v: Array) -> Array:
            spread = np.zeros(p)
            spread[support] = v
            inner = linalg.cho_solve(factor, f.times(spread), check_finite=False)
            return (v - f.transposed_times(inner)[support]) / ridge

        return by_woodbury

    def _row_gram_of(self, chosen: Array) -> Array:
        """AAᵀ on the chosen columns, from the last one by the columns that have changed."""
        f = self.f
        if np.count_nonzero(chosen != self._summed) >= np.count_nonzero(chosen):
            self._summed, self._row_gram = np.zeros_like(chosen), np.zeros((f.shape[0],) * 2)
        for sign, changed in ((1, chosen & ~self._summed), (-1, self._summed & ~chosen)):
            if changed.any():
                block = f.stored[:, np.flatnonzero(changed)]
                self._row_gram += sign * row_products(block, block)
        self._summed, means = chosen, f.pending * chosen
        cross = np.outer(f.stored @ means - means @ means / 2 * f.root, f.root)
        return self._row_gram - cross - cross.T


def _cholesky(gram: Array, ridge: float) -> tuple[Array, bool]:
    gram.flat[:: len(gram) + 1] += ridge
    factor, failed = linalg.lapack.dpotrf(gram.T, overwrite_a=True, clean=False)
    if failed:
        raise ConvergenceError("its ridge term is too small beside dependent columns")
    return factor, False
