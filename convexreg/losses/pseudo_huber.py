"""Huber's loss with its two pieces blended into one smooth curve."""

import cvxpy as cp
import numpy as np

from convexreg.atoms import pseudo_huber
from convexreg.atoms.scalar import Scalar
from convexreg.core import arguments
from convexreg.core.immutable import BuiltIn
from convexreg.losses.base import Loss


class PseudoHuber(BuiltIn, Loss):
    """Σ(δ√(δ² + rᵢ²) − δ²) over the residuals r. It is near r²/2 at 0, and grows like δ|r|."""

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = arguments.number("delta", delta, positive=True)

    def expression(self, r: cp.Expression) -> cp.Expression:
        pairs = cp.vstack([r, np.full(r.size, self.delta)])
        return self.delta * (cp.norm(pairs, 2, axis=0) - self.delta)

    def by_hand(self) -> Scalar:
        return pseudo_huber.PseudoHuber(self.delta)
