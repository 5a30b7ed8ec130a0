"""The loss of the soft-margin classifier."""

import cvxpy as cp
import numpy as np

from convexreg.atoms.combination import Summand
from convexreg.atoms.pinball import Pinball
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.losses.prediction import OfLabels


class Hinge(OfLabels):
    """Σ max(0, 1 − yᵢηᵢ), where η = Xw + b: the loss of the support vector classifier.

    The labels y are −1 and 1. Labels 0 and 1, or booleans, mean the same.
    """

    has_mean = False

    def expression(self, eta: cp.Expression, y: Array) -> cp.Expression:
        return cp.pos(1 - cp.multiply(2.0 * (y > 0) - 1, eta))

    def by_hand(self, y: Array) -> Summand:
        return Summand.of(Pinball(), stretch=np.where(y > 0, -1.0, 1.0), shift=1.0)

    def symbols(self, legend: Legend) -> Formula:
        return Formula("Σ max(0, 1 − yᵢηᵢ)", r"\sum_i \max(0,\ 1 - y_i \eta_i)")

    def mean_of(self, eta: Array) -> Array:
        raise ValueError(
            "The hinge loss gives no probability, only a side of the boundary. Take the class "
            "from predict(X) > 0, or fit with loss=cr.losses.Logistic()."
        )
