"""The loss of multinomial regression: minus the log-likelihood of labels of several classes."""

import cvxpy as cp
import numpy as np
import scipy

from convexreg.atoms.linear import Linear
from convexreg.atoms.log_sum_exp import LogSumExp
from convexreg.composite import AffineMap, Composite, Term
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.core.responses import apart
from convexreg.core.y_readers import Responses, class_indicators
from convexreg.losses.prediction import PredictionLoss

_SURE = 50.0  # a lead in η at which the other classes have a probability of 0, to rounding


class Multinomial(BuiltIn, PredictionLoss):
    """Σᵢ(log Σₖ exp ηᵢₖ − η of row i's class), where η = XW + b: the loss of softmax regression.

    y holds labels of any kind. W and η have a column for each class, in the sorted order of the
    labels, which is the fit's `classes`. Its `predict_mean` gives the probabilities. Adding one
    number to every intercept changes none of those, so the intercepts are made to add up to 0.
    """

    of_classes = True

    def read_y(self, y: object, rows: int) -> Responses:
        return class_indicators(y, rows)

    def expression(self, eta: cp.Expression, y: Array) -> cp.Expression:
        """Here y has a column for each class, with a 1 in the rows of that class."""
        return cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(y, eta), axis=1)

    def terms(self, y: Array, u: Array) -> Composite:
        if not self.built_in:
            return super().terms(y, u)
        (y, offset), counted = apart(y), np.flatnonzero(u)
        shift = np.zeros(y.shape) if offset is None else offset
        entries = AffineMap.selection(np.arange(y.size).reshape(y.shape)[counted]).matrix
        every = Term(
            LogSumExp(), AffineMap(entries, shift[counted].ravel()), u[counted], y.shape[1]
        )
        slopes = -(u[:, None] * y).ravel()
        own = Term(Linear(), AffineMap(slopes[None], slopes @ shift.ravel()))
        return Composite([every, own], y.size)

    def rowwise(self, y: Array) -> None:
        """The entries of a row are tied together."""

    def by_row(self, eta: Array, y: Array) -> Array:
        if not self.built_in:
            return super().by_row(eta, y)
        y, offset = apart(y)
        eta = eta if offset is None else eta + offset
        # Measured from the row's own class, a small loss keeps its digits.
        return np.logaddexp.reduce(eta - np.sum(y * eta, axis=1, keepdims=True), axis=1)

    def best_for(self, y: Array, otherwise: float = 0.0) -> Array:
        y, offset = apart(y)
        return _SURE * y - (0 if offset is None else offset)

    def symbols(self, legend: Legend) -> Formula:
        latex = r"\sum_i [\log \sum_k \exp \eta_{ik} - \eta_{i y_i}]"
        return Formula("Σ[log Σₖ exp ηᵢₖ − ηᵢ(yᵢ)]", latex)

    def mean_of(self, eta: Array) -> Array:
        """The probability of each class."""
        return scipy.special.softmax(eta, axis=-1)

    def check(self, y: Array) -> None:
        if y.ndim == 1:
            raise ValueError(
                "Multinomial() decides how y is read, so it cannot come from FromData. Give it to "
                "the model itself, as loss=cr.losses.Multinomial()."
            )
