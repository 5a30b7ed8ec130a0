"""A smooth cousin of Huber's loss: about r²/2 for small residuals, and |r| − log 2 for large."""

import cvxpy as cp
import numpy as np

from convexreg.atoms.log_cosh import LogCoshAtom
from convexreg.atoms.scalar import Scalar
from convexreg.core.immutable import BuiltIn
from convexreg.losses.base import Loss


class LogCosh(BuiltIn, Loss):
    """Σ log cosh rᵢ over the residuals r. It is smooth, near r²/2 at 0, and grows like |r|."""

    def expression(self, r: cp.Expression) -> cp.Expression:
        return cp.logistic(2 * r) - r - np.log(2)

    def by_hand(self) -> Scalar:
        return LogCoshAtom()
