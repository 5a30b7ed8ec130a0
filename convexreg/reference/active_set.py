"""An exact method for P(w) = max|wⱼ|: each coefficient is free, or held at ± a shared level.

It is the primal active-set method of Nocedal and Wright (2006), "Numerical Optimization", ch. 16.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from convexreg.core.arrays import EPS, TINY, Array
from convexreg.core.candidate import Candidate
from convexreg.core.form import Form
from convexreg.reference.quadratic import Quadratic

_DAMPING = 1e-14  # keeps a singular face solvable, at the level of its rounding


def max_norm(f: Quadratic, form: Form, limit: int) -> Iterator[Candidate]:
    """The level is the budget s, or an unknown that costs λ a unit."""
    negative_gradient = -f.gradient(np.zeros(f.shape[1]))
    if form.limit == 0 or np.abs(negative_gradient).sum() <= form.price:
        yield f.iterate(np.zeros(f.shape[1]), 0, stationary=True)
        return
    norms = np.sqrt(f.squares + f.l2 / f.c)
    level, w = form.s(0.0), np.zeros(f.shape[1])
    signs = np.where(norms > 0, np.where(negative_gradient < 0, -1.0, 1.0), 0)
    if level:  # Starting from the corner of a box that is far too large would cancel every digit.
        signs[level * norms > 1e3 * np.linalg.norm(f.t)] = 0
        w = level * signs
    was_optimal = False
    for count in range(1, limit + 1):
        free = np.flatnonzero((signs == 0) & (norms > 0))
        move, rise = _newton_step(f, w, free, signs, form)
        length, blocker = _longest_step(w[free], move, level, rise)
        w[free] += length * move
        level += length * rise
        if blocker is not None:
            signs[free[blocker]], was_optimal = (
                np.sign(w[free[blocker]]) or np.sign(move[blocker]),
                False,
            )
        w = np.where(signs != 0, level * signs, w)
        if blocker is not None:
            continue
        multipliers = -signs * f.gradient(w)
        noise = 8 * EPS * f.c * (np.linalg.norm(f.t) + f.size(w))
        worst = np.argmin(relative := multipliers / np.where(norms > 0, norms, 1))
        optimal = relative[worst] >= -noise
        multiplier = float(multipliers[relative > noise].sum())
        yield f.iterate(w, count, multiplier, stationary=optimal and was_optimal)
        was_optimal = optimal  # one more step on the same face refines the solution
        if not optimal:
            signs[worst] = 0


def _newton_step(
    f: Quadratic, w: Array, free: Array, signs: Array, form: Form
) -> tuple[Array, float]:
    """The move of the free coefficients, and of the level, to the minimum on this face."""
    gradient, hessian = f.gradient(w), f.c * f.gram(free) + f.l2 * np.eye(len(free))
    negative_gradient = -gradient[free]
    level_moves = not form.budgeted and signs.any()
    if level_moves:
        edge = f.times(signs)
        cross = f.c * f.transposed_times(edge)[free, None]
        corner = f.c * edge @ edge + f.l2 * signs @ signs
        hessian = np.block([[hessian, cross], [cross.T, np.full((1, 1), corner)]])
        negative_gradient = np.r_[negative_gradient, -gradient @ signs - form.price]
    if not len(negative_gradient):
        return negative_gradient, 0.0
    scale = 1 / np.sqrt(np.maximum(hessian.diagonal(), TINY))
    damped = hessian * np.outer(scale, scale) + _DAMPING * np.eye(len(scale))
    step = scale * linalg.lapack.dgesv(damped, scale * negative_gradient / 2)[2]
    return step[: len(free)], float(step[-1]) if level_moves else 0.0


def _longest_step(w: Array, move: Array, level: float, rise: float) -> tuple[float, int | None]:
    """How far to go before a free coefficient meets the level, and which one does."""
    room, closing = np.r_[level - w, level + w].clip(0), np.r_[move - rise, -move - rise]
    lengths = np.divide(room, closing, out=np.full(len(room), np.inf), where=closing > 0)
    if not len(w) or lengths.min() >= 1:
        return 1.0, None
    return float(lengths.min()), int(lengths.argmin() % len(w))
