"""The proximal Newton method for  loss(XW + b) + l2‖W‖² + λP(W),  with a matrix W.

The Hessian would have (pk)² entries, so it is only multiplied by. Each step runs FISTA on the
loss's quadratic expansion, and cuts it short once it has gained a few digits. Only the rows of W in
use, and those that most violate the KKT conditions, take part.

Lee, Sun and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions".
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.composite import AffineMap, Composite
from convexreg.composite.smooth import hessian_at
from convexreg.core.allowance import spend
from convexreg.core.arrays import EPS, Array, Matrix, dense
from convexreg.core.candidate import Candidate

_ENTERING = 20  # rows at a step, or as many as are in use
_NEARLY = 0.97  # of λ: a row that would enter there is let in now
# What a step leaves of the KKT violation: while the expansion is rough, and once it is exact.
_ROUGH, _EXACT = 2e-2, 1e-4
# The first steps at a λ multiply by a large D in single precision, which is twice as quick.
_HASTY_STEPS, _LARGE = 10, 50_000
_ROUNDINGS = 16 * EPS
_FIRST_RUN = 100  # iterations of FISTA
_STALLS = 4  # steps that gain nothing; after them what is left is rounding

Operator = Callable[[Array], Array]


def step_seconds(products: float) -> float:
    """Roughly, for one product with the Hessian and one prox."""
    return 1.5e-4 + products * 3e-10


class TruncatedNewton:
    """Keeps its point between calls, so that a solve at a nearby λ starts warm.

    V is W with a last row for the intercepts, and D is X, centred, with a last column for them.
    """

    def __init__(
        self, X: Matrix, u: Array, loss: Composite, b: Array | None, l2: Any, penalty: Composite
    ) -> None:
        """`b` holds the first intercepts, or is None for none. `loss` is a function of η."""
        (rows, p), k = X.shape, loss.size // len(u)
        self.loss, self.penalty, self.u = loss, penalty, u[:, None]
        self.centres, ones = np.zeros(p), np.full((rows, 1), float(b is not None))
        if sparse.issparse(X):
            self.D = sparse.hstack([X, ones], "csc")
            self.squares = u @ self.D.power(2)
        else:
            self.centres = u @ X / u.sum() * (b is not None)
            self.D = np.asfortranarray(np.hstack([X - self.centres, ones]))
            self.squares = np.einsum("i,ij,ij->j", u, self.D, self.D)
        self.V = np.vstack([np.zeros((p, k)), np.zeros(k) if b is None else b])
        self.l2 = np.vstack([np.broadcast_to(l2, (p, 1)), [0.0]])
        self.eta, self.count, self.stiffness = self.D @ self.V, 0, 1.0
        sizes = np.r_[self.squares[self.squares > 0], u[u > 0]]
        self._fits_single = sizes.min() > 1e-12 and sizes.max() < 1e12
        self.is_quadratic = all(term.atom.quadratic for term in loss.terms)
        self.steepest_slope = float(np.abs(self.D.T @ loss.subgradient(self.eta)).max()) or 1.0
        self._part: tuple[Array, Composite | None, Matrix, Array | None] | None = None

    def penalized(self, lam: float, limit: int, accuracy: float) -> Iterator[Candidate]:
        """It ends when no KKT violation is above `accuracy` times the loss's largest slope."""
        self._began = self.count
        stop, least, stalls, taken = self.count + limit, np.inf, 0, 0
        while self.count < stop:
            excess, taken = self._step(lam, accuracy, stop, taken < _HASTY_STEPS), taken + 1
            least, stalls = min(least, excess), 0 if excess < 0.9 * least else stalls + 1
            stationary = excess <= 1 or (stalls >= _STALLS and excess * accuracy < EPS**0.5)
            w = self.V[:-1] + 0.0
            yield Candidate(w, self.intercept_for(w), self.count, lam, stationary)
            if stationary:
                return

    def intercept_for(self, w: Array) -> Array:
        """The one that keeps the fit at the columns' centres where it is now."""
        return self.V[-1] - self.centres @ w

    def _step(self, lam: float, accuracy: float, stop: int, hasty: bool) -> float:
        """Returns how many times too large the worst violation was before it."""
        self.count += 1
        slopes, curved = self.loss.subgradient(self.eta), hessian_at(self.loss, self.eta)
        gradient = self.D.T @ slopes + 2 * self.l2 * self.V
        usual = np.vdot(slopes, curved(slopes)) / (np.vdot(slopes, self.u * slopes) or 1.0)
        steps = self._steps(usual or 1.0)

        def violations(price: float) -> Array:
            ahead = _prox(self.penalty, self.V - steps * gradient, steps, price)
            return np.abs((ahead - self.V) / steps).max(axis=1)

        noise = np.sqrt(self.squares * np.sum(slopes**2 / np.where(self.u, self.u, 1)))
        noise += np.abs(self.V / steps).max(axis=1)
        allowed = accuracy * np.abs(gradient[:-1]).max() + _ROUNDINGS * noise
        worst = violations(lam)
        if not (excess := float(np.max(worst / allowed, where=worst > 0, initial=0))) > 1:
            return excess
        used = np.r_[self.V[:-1].any(axis=1), True]
        rough = not self.is_quadratic or worst[~used].any()
        near = violations(_NEARLY * lam) * np.sqrt(steps[:, 0]) * ~used
        room = max(_ENTERING, used.sum()) if lam else len(used)
        used[np.argsort(-near)[: min(room, np.count_nonzero(near))]] = True
        rows, penalty, D, gram = self._restricted(used)
        hasty = hasty and gram is None and D.size >= _LARGE and self._fits_single
        quick, ridge = D.astype(np.float32 if hasty else float, copy=False), 2 * self.l2[rows]

        def hessian(move: Array) -> Array:
            if gram is not None:
                return usual * (gram @ move) + ridge * move
            moved = _times(quick, move)
            slopes = usual * self.u * moved if self.is_quadratic else curved(moved)
            return _times(quick.T, slopes) + ridge * move

        seconds = step_seconds((D.size if gram is None else gram.size / 2) * self.V.shape[1])
        share = max(_ROUGH if rough else _EXACT, 0.3 / excess)
        expansion = self.V[rows], gradient[rows], hessian, steps[rows]
        aim = self.V.copy()
        # Rounding may keep FISTA from its aim. The next step can tell, and may run for longer.
        stop = min(stop, self.count + max(_FIRST_RUN, self.count - self._began))
        for aim[rows] in self._fista(*expansion, penalty, lam, share):
            spend(seconds)
            if self.count >= stop:
                break
        self._line_search(aim, D @ aim[rows], lam, exact=self.is_quadratic and not hasty)
        return excess

    def _steps(self, curvature: float) -> Array:
        """One over the curvature of each row, if the prox can take a step for each."""
        curvatures = curvature * self.squares[:, None] + 2 * self.l2
        curvatures[curvatures == 0] = curvatures.max() or 1.0
        layers, k = self.penalty.layers, self.V.shape[1]
        if not layers or any(np.ptp(b.columns // k, axis=1).any() for b in layers.blocks):
            curvatures[:-1] = curvatures[:-1].max()
        return 1 / curvatures

    def _restricted(self, used: Array) -> tuple[Array, Composite, Matrix, Array | None]:
        """The rows, with their penalty and their columns of D; and DᵀD where that is quicker."""
        if self._part is None or not np.array_equal(self._part[0], used):
            penalty = _on_rows(self.penalty, used[:-1]) if used[:-1].any() else None
            D = self.D if penalty is None else self.D[:, used]
            quicker = self.is_quadratic and D.shape[1] ** 2 < D.size
            self._part = used, penalty, D, dense(D.T @ (D * self.u)) if quicker else None
        _, penalty, D, gram = self._part
        rows = np.flatnonzero(used | (penalty is None))
        return rows, self.penalty if penalty is None else penalty, D, gram

    def _fista(
        self,
        start: Array,
        gradient: Array,
        hessian: Operator,
        steps: Array,
        penalty: Composite,
        lam: float,
        share: float,
    ) -> Iterator[Array]:
        """With backtracking and restarts, until a move is this share of the first in length."""
        v, slope = ahead, slope_ahead = start, gradient
        enough, run = _ROUNDINGS**2 * np.sum(start**2 / steps) / 256, 0
        self.stiffness *= 0.8
        first = True
        while True:
            self.count += 1
            short = steps / self.stiffness
            following = _prox(penalty, ahead - short * slope_ahead, short, lam)
            new_slope, move = gradient + hessian(following - start), following - ahead
            scaled = move / steps
            length = np.vdot(move, scaled)
            if (
                length > enough
                and (met := np.vdot(move, new_slope - slope_ahead) / length) > self.stiffness
            ):
                self.stiffness = 1.15 * met
                continue
            yield following
            if not length > enough:
                return
            enough, first = max(enough, first * share**2 * length), False
            run = 0 if np.vdot(scaled, following - v) < 0 else run + 1
            momentum = run / (run + 3)
            ahead = following + momentum * (following - v)
            slope_ahead = new_slope + momentum * (new_slope - slope)
            v, slope = following, new_slope

    def _line_search(self, V: Array, eta: Array, lam: float, exact: bool) -> None:
        """By the longest of 1, ½, ¼, … of the way that does not raise the objective, if any."""

        def objective(V: Array, eta: Array) -> float:
            return self.loss.value(eta) + np.vdot(V, self.l2 * V) + lam * self.penalty.value(V[:-1])

        limit = np.inf if exact else objective(self.V, self.eta)
        # Near the optimum, a rise may be only rounding.
        limit += _ROUNDINGS * (abs(limit) + np.sum(self.u * np.abs(eta)))
        for _ in range(50):
            if limit == np.inf or objective(V, eta) <= limit:
                self.V, self.eta = V, eta
                return
            V, eta = (self.V + V) / 2, (self.eta + eta) / 2


def _times(A: Matrix, B: Array) -> Array:
    """In A's precision, with B scaled to fit in it."""
    size = np.abs(B).max() or 1.0
    return size * (A @ (B / size).astype(A.dtype)).astype(float)


def _prox(penalty: Composite, V: Array, steps: Array, lam: float) -> Array:
    """Of all but the last row. V is overwritten."""
    if lam:
        alike = steps[0, 0] == steps[-2, 0] and not np.ptp(steps[:-1])
        V[:-1] = penalty.prox(
            V[:-1], lam * (steps[0, 0] if alike else steps[:-1].repeat(V.shape[1]))
        )
    return V


def _on_rows(penalty: Composite, used: Array) -> Composite | None:
    """With the other rows of W at 0. None if that leaves it no quick prox."""
    if not (penalty.layers and penalty.least_at_zero):
        return None
    columns, terms = np.flatnonzero(np.repeat(used, penalty.p // len(used))), []
    for term in penalty.terms:
        matrix = sparse.csr_array(term.map.widened(penalty.p).matrix)[:, columns]
        if (touched := np.diff(matrix.indptr).reshape(term.shape).any(axis=1)).any():
            terms.append(term.on(AffineMap(matrix)).only(touched))
    part = Composite(terms, len(columns))
    return part if part.layers and part.has_prox else None
