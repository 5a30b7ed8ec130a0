"""The loss of support vector regression."""

import cvxpy as cp

from convexreg.atoms.dead_zone import DeadZone
from convexreg.atoms.scalar import Scalar
from convexreg.core import arguments
from convexreg.core.immutable import BuiltIn
from convexreg.losses.base import Loss


class EpsilonInsensitive(BuiltIn, Loss):
    """Σ max(|rᵢ| − ε, 0) over the residuals r. This is SVR's loss: errors up to ε are free."""

    def __init__(self, epsilon: float) -> None:
        self.epsilon = arguments.number("epsilon", epsilon)

    def expression(self, r: cp.Expression) -> cp.Expression:
        return cp.pos(cp.abs(r) - self.epsilon)

    def by_hand(self) -> Scalar:
        return DeadZone(self.epsilon)

    def slips(self) -> dict[str, Loss]:
        return {"the loss has 0 in place of ε": EpsilonInsensitive(0)} if self.epsilon else {}
