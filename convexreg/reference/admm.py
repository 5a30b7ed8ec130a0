"""ADMM, for a loss that is not smooth or a penalty with no simple prox.

The objective is split into blocks Σ gₖ(Mₖx), each with a simple prox, where x is w and then b.

Boyd, Parikh, Chu, Peleato and Eckstein (2011), "Distributed optimization and statistical learning
via the alternating direction method of multipliers". Its steps are extrapolated as in Walker and Ni
(2011), "Anderson acceleration for fixed-point iterations".
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import linalg, sparse

from convexreg.composite.problem import ProxPart
from convexreg.core.arrays import TINY, Array
from convexreg.core.candidate import Candidate
from convexreg.core.form import Form
from convexreg.reference.budget import Projection, within
from convexreg.reference.gradient import checkpoints
from convexreg.reference.quadratic import Quadratic

MAX_COLUMNS = 2000
_MEMORY = 25
_DAMPING = 1e-13  # keeps a singular system factorizable, just above its rounding
_MIXING_RIDGE = 1e-10  # successive steps are nearly parallel, so their mix needs a ridge
_NO_SLOPE = 1e-6  # of the steepest slope that the loss could have in a column
_LEAST_RESIDUAL = 1e-14  # a residual this small, relative to what it is summed from, is noise


class _Splitting:
    """One pass of ADMM as a map of the stacked vector √ρ·(z + dual/ρ), which is a contraction."""

    def __init__(
        self,
        f: Quadratic,
        loss_prox: Callable[[Array, float], Array] | None,
        intercept: bool,
        summands: Sequence[ProxPart],
        form: Form,
    ) -> None:
        self.f, self.loss_prox, self.summands, self.lam = f, loss_prox, summands, form.price
        self.intercept, p = intercept, f.shape[1]
        self.maps = [sparse.eye_array(p) if k.matrix is None else k.matrix for k in summands]
        self.grams = [sparse.csr_array(M.T @ M).toarray() for M in self.maps]
        self.data_gram, self.correlations = f.gram(), f.transposed_times(f.t)
        sizes = [M.shape[0] for M in self.maps] + [f.shape[0]] * (loss_prox is not None)
        self.blocks = [slice(end - k, end) for k, end in zip(sizes, np.cumsum(sizes), strict=True)]
        self.stack = sparse.vstack([sparse.csr_array(M) for M in self.maps], format="csr")
        self.stack_transposed, self.split = self.stack.T.tocsr(), self.stack.shape[0]
        if self.stack.shape[0] * p < 40_000:
            self.stack, self.stack_transposed = self.stack.toarray(), self.stack.T.toarray()
        self.project = Projection(self._prox, self._value, form.limit) if form.budgeted else None
        self.w, self.shift = np.zeros(p), 0.0

    def weigh(self, rho: Array) -> None:
        f, self.rho = self.f, rho
        self.root = np.repeat(np.sqrt(rho), [block.stop - block.start for block in self.blocks])
        system = (rho[-1] if self.loss_prox else 2 * f.c) * self.data_gram
        system = system + sum(r * gram for r, gram in zip(rho, self.grams, strict=False))
        system[np.diag_indices_from(system)] += 2 * f.l2
        self.damping = _DAMPING * system.diagonal() + TINY
        self.factor = linalg.cho_factor(system + np.diag(self.damping), check_finite=False)[0]

    def _prox(self, v: Array, t: float) -> Array:
        pairs = zip(self.summands, self.blocks, self.rho, strict=False)
        return self.root[: self.split] * np.concatenate(
            [k.prox(v[rows] / np.sqrt(rho), t / rho) for k, rows, rho in pairs]
        )

    def _value(self, v: Array) -> float:
        pairs = zip(self.summands, self.blocks, self.rho, strict=False)
        return sum(k.value(v[rows] / np.sqrt(rho)) for k, rows, rho in pairs)

    def step(self, v: Array) -> Array:
        """The change that one pass makes to v. It leaves z and x in the attributes."""
        f, head, root = self.f, v[: self.split], self.root[: self.split]
        self.z = self.project(head) if self.project else self._prox(head, self.lam)
        right_side = self.stack_transposed @ (root * (2 * self.z - head)) + self.damping * self.w
        if self.loss_prox is None:
            self.w = linalg.lapack.dpotrs(self.factor, right_side + 2 * f.c * self.correlations)[0]
            return root * (self.stack @ self.w) - self.z
        weight = np.sqrt(self.rho[-1])
        tail = v[self.split :] / weight
        residuals = f.root * self.loss_prox(tail / f.root, 1 / self.rho[-1])
        target = f.t - (2 * residuals - tail)
        right_side += self.rho[-1] * f.transposed_times(target)
        self.w = linalg.lapack.dpotrs(self.factor, right_side)[0]
        self.shift = self.intercept * (f.root @ target) / f.n
        self.z = np.concatenate([self.z, weight * residuals])
        fitted = f.t - f.times(self.w) - self.shift * f.root
        return np.concatenate([root * (self.stack @ self.w), weight * fitted]) - self.z


class _Anderson:
    """Extrapolates a fixed-point iteration from its last few steps."""

    def __init__(self, size: int) -> None:
        self.moves, self.changes = np.zeros((2, _MEMORY, size))
        self.gram, self.count = np.zeros((_MEMORY, _MEMORY)), 0

    def propose(self, move: Array, change: Array, residual: Array) -> Array:
        slot, self.count = self.count % _MEMORY, self.count + 1
        used = min(self.count, _MEMORY)
        self.moves[slot], self.changes[slot] = move + change, change
        self.gram[slot] = self.gram[:, slot] = self.changes @ change
        gram = self.gram[:used, :used]
        gram = gram + np.diag(
            _MIXING_RIDGE * gram.diagonal() + _LEAST_RESIDUAL * (residual @ residual) + TINY
        )
        return -linalg.lapack.dgesv(gram, self.changes[:used] @ residual)[2] @ self.moves[:used]


def admm(
    f: Quadratic,
    loss_prox: Callable[[Array, float], Array] | None,
    intercept: bool,
    summands: Sequence[ProxPart],
    form: Form,
    limit: int,
) -> Iterator[Candidate]:
    """`loss_prox` takes the place of f's squared loss. Every row needs a weight above 0."""
    split = _Splitting(f, loss_prox, intercept, summands, form)
    spread = float(np.linalg.norm(f.t)) / np.sqrt(f.n) or 1.0
    curvature = 2 * f.c if loss_prox is None else 1 / spread
    typical = np.exp(np.log(f.squares[f.squares > 0]).mean()) if f.squares.any() else 1.0
    rho = [curvature * typical / (gram.diagonal().mean() or 1.0) / 10 for gram in split.grams]
    split.weigh(np.array(rho + [curvature] * (loss_prox is not None)))
    v = np.zeros(len(split.root))
    residual, anderson, next_tuning = split.step(v), _Anderson(len(v)), 10
    negligible = _NO_SLOPE * curvature * spread * np.sqrt(f.n * f.squares)
    extrapolation, anchor = np.zeros(len(v)), np.zeros((2, len(v)))

    def penalty(w: Array) -> float:
        return sum(k.value(M @ w) for k, M in zip(summands, split.maps, strict=True))

    for run in checkpoints(limit):
        for _ in run:
            move = residual + extrapolation
            following = split.step(v + move)
            if following @ following > residual @ residual and extrapolation.any():
                move = residual
                following = split.step(v + move)
            extrapolation = anderson.propose(move, following - residual, following)
            v, residual = v + move, following
        w = split.w
        for summand, rows in zip(summands, split.blocks, strict=False):
            if summand.matrix is None:  # its prox has the exact zeros
                w = np.where(split.z[rows] == 0, 0, split.z[rows] / split.root[rows]) * (w != 0)
        w = within(w, penalty, form.limit) if form.budgeted else w
        multiplier = split.project.multiplier if split.project else None
        stationary = bool(np.linalg.norm(residual) <= _LEAST_RESIDUAL * np.linalg.norm(v))
        # The length of the residual hides a column in small units, whose slope may still be off.
        slopes = split.stack_transposed @ (split.root * residual)[: split.split]
        slopes = np.abs(slopes) + split.damping * np.abs(w)
        stationary &= bool(np.all((slopes <= negligible) | (f.squares == 0)))
        yield Candidate(
            w + 0.0, f.y_mean - f.x_mean @ w + split.shift, run[-1], multiplier, stationary
        )
        if run[-1] >= next_tuning:
            v, anchor = _retune(split, v, anchor)
            residual, anderson, extrapolation = split.step(v), _Anderson(len(v)), 0 * extrapolation
            next_tuning = run[-1] * 3 // 2 + 20


def _retune(split: _Splitting, v: Array, anchor: Array) -> tuple[Array, Array]:
    """Weighs each block so that its primal and its dual travel equally far."""
    now = np.array([split.z / split.root, (v - split.z) * split.root])
    rho = split.rho.copy()
    for k, rows in enumerate(split.blocks):
        primal, dual = np.linalg.norm((now - anchor)[:, rows], axis=1)
        if primal or dual:
            rho[k] *= np.sqrt(np.clip(dual / (rho[k] * primal + TINY), 1e-2, 1e2))
    split.weigh(rho)
    return now[0] * split.root + now[1] / split.root, now
