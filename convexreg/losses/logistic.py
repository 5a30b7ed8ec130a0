"""The loss of logistic regression: minus the log-likelihood of the labels."""

import cvxpy as cp
import numpy as np
import scipy

from convexreg.atoms.combination import Combination, Summand
from convexreg.atoms.linear import Linear
from convexreg.atoms.scalar import Scalar
from convexreg.atoms.softplus import Softplus
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.responses import observed
from convexreg.losses.prediction import OfLabels


class Logistic(OfLabels):
    """Σ(log(1 + exp ηᵢ) − yᵢηᵢ), where η = Xw + b: the loss of logistic regression.

    The labels y are 0 and 1. Labels −1 and 1, or booleans, mean the same. A y between 0 and 1 is a
    share of successes, and its `sample_weight` is the number of trials. A fit's `predict_mean`
    gives the probability of a 1.
    """

    def expression(self, eta: cp.Expression, y: Array) -> cp.Expression:
        # Where y = 1 the term is log(1 + exp(−η)), which does not lose its digits to a large η.
        against, fewer = cp.multiply(1 - 2.0 * (y > 0.5), eta), np.abs(y - np.round(y))
        each = cp.logistic(against)
        return each - cp.multiply(fewer, against) if fewer.any() else each

    def by_hand(self, y: Array) -> Summand:
        atom: Scalar = Softplus()
        if has_shares(y):
            atom = Combination((Summand.of(atom), Summand.of(Linear(), stretch=-np.fmin(y, 1 - y))))
        return Summand.of(atom, stretch=np.where(y > 0.5, -1.0, 1.0))

    def least(self, y: Array, u: Array) -> float:
        shares = observed(y).clip(0)
        return float(np.sum(u @ (scipy.special.entr(shares) + scipy.special.entr(1 - shares))))

    def check(self, y: Array) -> None:
        if not has_shares(y):
            super().check(y)
        elif y.min() < 0 or y.max() > 1:
            raise ValueError(
                f"Logistic() needs y to hold the labels of two classes, or shares from 0 to 1, but "
                f"y runs from {y.min():g} to {y.max():g}. For successes out of trials, pass "
                "successes/trials as y and the trials as sample_weight."
            )

    def symbols(self, legend: Legend) -> Formula:
        latex = r"\sum_i [\log(1 + \exp \eta_i) - y_i \eta_i]"
        return Formula("Σ[log(1 + exp ηᵢ) − yᵢηᵢ]", latex)

    def mean_of(self, eta: Array) -> Array:
        """The probability of the label 1."""
        return scipy.special.expit(eta)


def has_shares(y: Array) -> bool:
    return bool(np.any(y % 1))
