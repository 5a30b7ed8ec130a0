"""A square for small residuals and a straight line for large ones."""

import cvxpy as cp

from convexreg.atoms import huber
from convexreg.atoms.scalar import Scalar
from convexreg.core import arguments
from convexreg.core.immutable import BuiltIn
from convexreg.losses.base import Loss


class Huber(BuiltIn, Loss):
    """Σ h(rᵢ) over the residuals r, with h(r) = r²/2 up to |r| = δ and δ|r| − δ²/2 beyond.

    It limits the pull of outliers. `cp.huber` is twice this.
    """

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = arguments.number("delta", delta, positive=True)

    def expression(self, r: cp.Expression) -> cp.Expression:
        return cp.huber(r, self.delta) / 2

    def by_hand(self) -> Scalar:
        return huber.Huber(self.delta)

    def slips(self) -> dict[str, Loss]:
        return {"the loss has 1 in place of δ": Huber()} if self.delta != 1 else {}
