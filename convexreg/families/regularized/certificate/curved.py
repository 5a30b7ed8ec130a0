"""The closed-form dual bound for a smooth loss of (η, y), such as the logistic one.

It is `fenchel`'s, on the weighted least squares that the loss looks like near one fit. Only the
first term of the gap differs. A dual point gives each row a slope z, which the row's loss has at
some η + d. If its slope at η is g, then by convexity the row adds at most (z − g)·d to the gap.
"""

from dataclasses import replace

import numpy as np

from convexreg.composite import Composite
from convexreg.core.arrays import Array
from convexreg.families.regularized.certificate import shrunk
from convexreg.families.regularized.certificate.fenchel import FenchelGap
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.certificate.shrunk import ShrunkGap
from convexreg.families.regularized.models import Regularized
from convexreg.losses.on_data import LossOnData

# Any weights give a bound. These keep each row's residual within so many times the usual one.
_FARTHEST = 100
_LEAST_MOVE = 1e-8  # of η: enough to change a slope by more than its rounding
_WIDENINGS = 12  # of d, each by a factor of 4


def applies(model: Regularized, loss: LossOnData, penalty: Composite) -> bool:
    """A robust loss of residuals is left out: where it is straight, z has no room to move."""
    plain = model.constraints is None and penalty.has_dual_norm
    plain = plain and (loss.y.ndim == 1 or shrunk.applies(model, penalty))
    return plain and not model.loss.of_residuals and loss.is_smooth


class CurvedGap(FenchelGap):
    """For the fit with the predictions η. Its methods take `residuals` as that fit's."""

    def __init__(self, objective: Objective, penalty: Composite, eta: Array) -> None:
        super().__init__(objective, penalty)
        data, loss = self.data, objective.on_data
        self._loss, self._eta = loss, eta
        self._slopes, self._second_derivatives = loss.slopes(eta), self._curvatures()
        sizes = np.abs(self._slopes)
        weights = np.fmax(
            self._second_derivatives,
            sizes * self._second_derivatives.sum() / sizes.sum() / _FARTHEST,
        )
        weights = weights if weights.any() else data.u  # as when every margin is met
        self.residuals = np.divide(-self._slopes, weights, out=0 * weights, where=weights > 0)
        self.data, self.c = replace(data, weights=weights), 0.5

    def _curvatures(self) -> Array:
        return self._loss.second_derivatives(self._eta)

    def misfit(self, r: Array, rho: Array) -> float:
        change = self.data.u * (r - rho)  # z − g
        side, short = np.sign(change), change != 0
        moves = np.fmax(2 * np.abs(r - rho), _LEAST_MOVE * np.abs(self._eta).mean())
        for _ in range(_WIDENINGS):
            rise = self._loss.slopes(self._eta + side * moves) - self._slopes
            if not (short := short & ~(side * rise >= np.abs(change))).any():
                return float(np.abs(change) @ moves)
            moves = np.where(short, 4 * moves, moves)
        return np.inf

    def is_unique(self, w: Array, r: Array, lam: float | None) -> bool | None:
        """A row on a straight stretch of its loss has a weight here, yet does not pin its η."""
        unique = super().is_unique(w, r, lam)
        straight = (self._second_derivatives == 0) & (self.data.u > 0)
        return None if unique and straight.any() and not np.all(self.model.l2) else unique


class RiskSetGap(CurvedGap):
    """For the Cox loss, whose rows are tied together. Its chain has the first term of the gap."""

    def _curvatures(self) -> Array:
        assert self._loss.risk_sets is not None
        self._chain, self._map = self._loss.chain(self._eta), self._loss.risk_sets.map
        return self._map.transposed_times(self._chain.expected, len(self._eta))

    def misfit(self, r: Array, rho: Array) -> float:
        return self._chain.fenchel_gap(self._map.times(self.data.u * (r - rho)))


def gap_at(objective: Objective, penalty: Composite, eta: Array) -> CurvedGap | ShrunkGap:
    if eta.ndim > 1:
        return ShrunkGap(objective, penalty, eta)
    return (RiskSetGap if objective.on_data.risk_sets else CurvedGap)(objective, penalty, eta)
