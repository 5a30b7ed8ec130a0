"""The loss of quantile regression."""

import cvxpy as cp

from convexreg.atoms.pinball import Pinball
from convexreg.atoms.scalar import Scalar
from convexreg.core import arguments
from convexreg.core.immutable import BuiltIn
from convexreg.losses.base import Loss


class Quantile(BuiltIn, Loss):
    """Σ max(τrᵢ, (τ − 1)rᵢ) over the residuals r. About a fraction τ of the y lie below the fit."""

    def __init__(self, tau: float) -> None:
        self.tau = arguments.number("tau", tau, positive=True, at_most=1)
        if self.tau == 1:
            raise ValueError(
                "tau must be below 1, got 1: every fit that lies above all the points would be "
                "optimal. Use a value such as 0.99."
            )

    def expression(self, r: cp.Expression) -> cp.Expression:
        return self.tau * cp.pos(r) + (1 - self.tau) * cp.neg(r)

    def by_hand(self) -> Scalar:
        return Pinball(self.tau - 1, self.tau)

    def slips(self) -> dict[str, Loss]:
        mirrored: dict[str, Loss] = {"the loss has 1 − τ in place of τ": Quantile(1 - self.tau)}
        return mirrored if self.tau != 0.5 else {}
