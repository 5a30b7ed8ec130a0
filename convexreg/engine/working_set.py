"""Chooses the few columns of wide data that a sparse solution needs."""

from __future__ import annotations

import functools

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.arrays import Array
from convexreg.engine.compiled import quietly
from convexreg.losses import Squared
from convexreg.models.regularized import Regularized
from convexreg.penalties.base import Penalty

_WORTHWHILE_FROM = 60  # columns
_FIRST_SIZE = 40


class WorkingSet:
    """Columns enter when the optimality conditions say that their coefficient cannot stay zero."""

    def __init__(self, penalty: Penalty, p: int, kink: tuple[float, float] | None) -> None:
        self.penalty, self.p, self.kink = penalty, p, kink
        self.columns: Array = np.zeros(0, dtype=int)
        self._prunings = 0

    @classmethod
    def where_it_helps(cls, model: Regularized, p: int) -> WorkingSet | None:
        penalty = model.penalty
        if p < _WORTHWHILE_FROM or model.constraints or not isinstance(model.loss, Squared):
            return None
        if penalty.separable:
            kink = _kink(penalty, p)
            return cls(penalty, p, kink) if kink else None
        # Only a closed-form bound can vouch for the columns that a prox leaves out.
        if penalty.conjugate and penalty.prox:
            slope = np.linspace(1e-3, 1, p) ** 8
            if (penalty.prox(slope, 0.1 * penalty.dual_norm(slope * (slope < 0.1))) == 0).any():
                return cls(penalty, p, None)
        return None

    def restart(self) -> None:
        self._prunings = 0

    def grow(self, w: Array, downhill: Array, lam: float) -> bool:
        """Lets in the columns that most want to move. False if none outside does."""
        urge = self._urge(w, downhill, lam)
        urge[self.columns] = 0
        wanting = np.flatnonzero(urge > 0)
        if not len(wanting):
            return False
        kept = self.columns
        if self._prunings < 6:  # after that the set only grows, so the search must end
            kept, self._prunings = np.flatnonzero(w), self._prunings + 1
        room = max(_FIRST_SIZE, int(np.count_nonzero(w)))
        if len(wanting) > room:
            # Ties enter together, so that duplicated columns are seen to be duplicated.
            cut = np.partition(urge[wanting], -room)[-room]
            wanting = wanting[urge[wanting] >= cut * (1 - 1e-9)][: 4 * room]
        else:
            near = self._urge(w, downhill, 0.8 * lam)
            wanting = np.union1d(wanting, np.argsort(-near)[: min(room, np.count_nonzero(near))])
        self.columns = np.union1d(kept, wanting)
        return True

    def _urge(self, w: Array, downhill: Array, lam: float) -> Array:
        if self.kink:
            left, right = lam * np.array(self.kink) * (1 - 1e-10)
            return np.maximum(downhill - right, left - downhill).clip(0)
        step = (np.abs(w).max() or 1.0) / (np.abs(downhill).max() or 1.0)
        return np.abs(self.penalty.prox(w + step * downhill, step * lam * (1 - 1e-10)))

    def restricted_penalty(self) -> Penalty:
        if self._fits_any_length:
            return self.penalty
        scatter, whole = sparse.eye_array(self.p, format="csc")[:, self.columns], self.penalty
        return Penalty(lambda w: whole._build(scatter @ w))

    @functools.cached_property
    def _fits_any_length(self) -> bool:
        """A separable term may still depend on p, as a mean does."""
        if not self.penalty.separable or self.penalty._built_in:
            return self.penalty.separable
        short = np.array([-0.3, 7.0])
        try:
            with quietly():
                built = [
                    self.penalty._build(cp.Constant(w))[0].value
                    for w in (short, np.pad(short, (0, self.p - 2)))
                ]
        except ValueError:
            return False
        return bool(np.isclose(built[0], built[1], rtol=1e-12, atol=0))


def _kink(penalty: Penalty, p: int) -> tuple[float, float] | None:
    """The slopes of one term on either side of zero, if they hold a coefficient there."""
    if penalty._terms is not None:
        slope = float(np.max(penalty._terms.l1))
        return (-slope, slope) if slope else None
    w = cp.Variable(p)
    expression, constraints = penalty._build(w)
    if constraints or len(expression.variables()) != 1:
        return None
    with quietly():
        w.value = np.zeros(p)
        at_zero = expression.value
        w.value = np.resize([-1e-100, 1e-100], p)
        try:
            slopes = expression.grad[w]
        except NotImplementedError:
            return None
    if slopes is None or at_zero != 0:
        return None
    left, right = sparse.csc_array(slopes).toarray().ravel()[:2]
    return (left, right) if left <= 0 <= right and right - left > 1e-30 else None
