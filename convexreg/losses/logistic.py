"""The loss of logistic regression: minus the log-likelihood of the labels."""

import cvxpy as cp
import numpy as np
import scipy

from convexreg.atoms.combination import Summand
from convexreg.atoms.softplus import Softplus
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.losses.prediction import OfLabels


class Logistic(OfLabels):
    """Σ(log(1 + exp ηᵢ) − yᵢηᵢ), where η = Xw + b: the loss of logistic regression.

    The labels y are 0 and 1. Labels −1 and 1, or booleans, mean the same. A fit's `predict_mean`
    gives the probability of a 1.
    """

    def expression(self, eta: cp.Expression, y: Array) -> cp.Expression:
        # Where y = 1 the term is log(1 + exp(−η)), which does not lose its digits to a large η.
        return cp.logistic(cp.multiply(1 - 2.0 * (y > 0), eta))

    def by_hand(self, y: Array) -> Summand:
        return Summand.of(Softplus(), stretch=np.where(y > 0, -1.0, 1.0))

    def symbols(self, legend: Legend) -> Formula:
        latex = r"\sum_i [\log(1 + \exp \eta_i) - y_i \eta_i]"
        return Formula("Σ[log(1 + exp ηᵢ) − yᵢηᵢ]", latex)

    def mean_of(self, eta: Array) -> Array:
        """The probability of the label 1."""
        return scipy.special.expit(eta)
