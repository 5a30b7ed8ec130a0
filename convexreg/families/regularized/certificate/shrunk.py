"""The closed-form dual bound for a smooth loss f of a matrix η, such as the multinomial one.

Take z = ∇f(η′), where η′ is η with the intercepts and any unpenalized rows of W at their best. The
dual point is z, shrunk by θ ≤ 1 until P* is finite. By convexity f*(θz) ≤ θf*(z) + (1 − θ)f*(0),
so the loss's term of `fenchel`'s gap is at most

    f(η) − θf(η′) + θzᵀ(η′ − η) − (1 − θ)·min f.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexreg.composite import Composite
from convexreg.composite.smooth import hessian_at
from convexreg.core.arrays import Array
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.regularized.certificate.fenchel import FenchelGap
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.models import Regularized
from convexreg.penalties.matrices import OfMatrix

_MOST_FREE = 200  # unpenalized coefficients, whose Hessian is formed
_NEWTON_STEPS = 6


def applies(model: Regularized, penalty: Composite) -> bool:
    """Only of a built-in loss is min f known."""
    assert penalty.layers is not None
    free = penalty.layers.bare & (penalty.layers.l1 + penalty.layers.l2 == 0)
    return model.loss.built_in and int(np.count_nonzero(free)) <= _MOST_FREE


class ShrunkGap(FenchelGap):
    """For the fit with the predictions η. Its methods take `residuals`, which are −∇f(η)."""

    def __init__(self, objective: Objective, penalty: Composite, eta: Array) -> None:
        super().__init__(objective, penalty)
        self._loss, self._eta, self._rows = objective.on_data.terms, eta, objective.data
        self._free = self._unpenalized_columns  # while the rows still have their weights
        self.residuals = -self._loss.subgradient(eta)
        self.data, self.c = replace(self.data, weights=1.0 * (self.data.u > 0)), 0.5

    def centred(self, residuals: Array) -> Array:
        return -self._best[1]

    def misfit(self, r: Array, rho: Array) -> float:
        """For a ρ that is a multiple of `centred`."""
        (best, z), loss = self._best, self.objective.on_data
        theta = -float(np.vdot(rho, z) / np.vdot(z, z)) if z.any() else 1.0
        here = loss.value(self._eta)
        there = here if best is self._eta else loss.value(best)
        rest = theta * np.vdot(z, best - self._eta) - (1 - theta) * self._least
        return float(abs(here - theta * there + rest) + LAST_DIGITS * abs(here))

    def _dual_point(self, rho: Array, w: Array, lam: float) -> tuple[Array, Array]:
        g = self._at_worst(rho, w)
        g[self._unpenalized] = 0.0
        return rho, g

    def _aimed(self, *_: object) -> Iterator[tuple[Array, Array]]:
        return iter(())

    @functools.cached_property
    def _least(self) -> float:
        loss, (y, u) = self.model.loss, (self._rows.y, self._rows.u)
        if (net := loss.deviance()) is loss:
            return loss.least(y, u)
        return loss.value(self._eta, y, u) - net.value(self._eta, y, u)

    @functools.cached_property
    def _best(self) -> tuple[Array, Array]:
        """η′ and z, by Newton's method. z is NaN unless its free correlations fall to rounding."""
        columns, root, eta = self._free, np.sqrt(self._rows.u)[:, None], self._eta
        free = np.hstack([columns.dense(), root][: 1 + self.model.intercept])
        free = np.linalg.qr(free)[0] / np.where(root, root, np.inf)
        axes = np.eye(eta.shape[1])
        for _ in range(_NEWTON_STEPS if columns.far_apart else 0):
            z = self._loss.subgradient(eta)
            sums = free.T @ z
            if np.all(np.abs(sums) <= LAST_DIGITS * (np.abs(free.T) @ np.abs(z))):
                return eta, z
            curved = hessian_at(self._loss, eta)
            hessian = [np.ravel(free.T @ curved(np.outer(x, e))) for x in free.T for e in axes]
            if not np.isfinite(hessian).all() or not np.isfinite(sums).all():
                break
            move = np.linalg.lstsq(hessian, sums.ravel(), rcond=1e-12)[0]
            eta = eta - free @ move.reshape(sums.shape)
        return eta, np.full(eta.shape, np.nan)

    def is_unique(self, w: Array, r: Array, lam: float | None) -> bool | None:
        """Among classes, two minimizers may also differ by a number in each row of W."""
        unique, powers = super().is_unique(w, r, lam), self.penalty.powers
        if not self.model.loss.of_classes or lam is None:
            return unique
        if not powers:
            whole_rows = self.model.penalty.built_in and all(
                isinstance(getattr(piece, "penalty", piece), OfMatrix)
                for piece in self.model.penalty.pieces()
            )
            return False if len(self._unpenalized) else unique if whole_rows else None
        l1, l2 = (lam * np.broadcast_to(each, w.size).reshape(w.shape) for each in powers[:2])
        straight = ~np.any(l2 + self.model.l2 + lam * powers.lq, axis=1)
        rises = [np.sum(np.where(side * w < 0, -l1, l1), axis=1) for side in (1, -1)]
        level = np.min(rises, axis=0) <= LAST_DIGITS * l1.sum(axis=1)
        return False if np.any(straight & level) else unique
