"""Losses that see the prediction η and the response y apart, and not only their difference."""

from __future__ import annotations

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.cvx.silence import quietly
from convexreg.losses.base import Loss, Written, with_constraints

_EXAMPLE = "lambda eta, y: cp.exp(eta) - cp.multiply(y, eta)"


class PredictionLoss(Loss):
    """Σ f(ηᵢ, yᵢ), where `expression(eta, y)` gives a CVXPY term for each row.

    expression: takes the CVXPY variable η = Xw + b and the NumPy array y.
    mean: turns an array of η into the responses that they stand for, as np.exp does for counts.
        `predict_mean` needs it.
    name: stands for the loss in formulas and figures.
    """

    of_residuals = False
    argument = "eta"
    mean: Callable | None = None

    def __init__(
        self, expression: Callable, *, mean: Callable | None = None, name: str | None = None
    ) -> None:
        self.expression = arguments.function("expression", expression, _EXAMPLE)
        self.mean = None if mean is None else arguments.function("mean", mean, "np.exp")
        self.has_mean = mean is not None
        self.name = None if name is None else str(name)

    def mean_of(self, eta: Array) -> Array:
        if self.mean is None:
            raise ValueError(
                f"The loss {self.label} does not say what response a prediction η stands for. "
                "Declare it with mean=, as in PredictionLoss(f, mean=np.exp), or use predict for η."
            )
        return np.asarray(self.mean(eta), dtype=float)

    def _as_written(self, eta: cp.Variable, y: Array) -> Written:
        try:
            with quietly():
                returned = self.expression(eta, np.array(y))
        except Exception as error:
            raise ValueError(
                f"The loss {self.label} failed on a CVXPY variable eta and an array y of length "
                f"{len(y)} ({type(error).__name__}: {error}). Write it like {_EXAMPLE}."
            ) from error
        each, constraints = with_constraints(returned)
        if not isinstance(each, cp.Expression) or each.shape not in (eta.shape, eta.shape[:1]):
            raise ValueError(
                f"The loss {self.label} must return a CVXPY expression with one term for each of "
                f"the {len(y)} rows, but returned {each!r}. Write it like {_EXAMPLE}: with no "
                "cp.sum, and with cp.multiply for y times eta."
            )
        return each, constraints

    def _in_full(self, legend: Legend) -> Formula:
        """In CVXPY's words, since y is an array that has no value yet."""
        try:
            with quietly():
                words = str(self.expression(cp.Variable(2, name="η"), cp.Parameter(2, name="y")))
        except Exception:  # it may use y as only an array can be used
            words = f"{getattr(self.expression, '__name__', 'f').strip('<>')}(η, y)"
        return Formula("Σ [@]", r"\sum [@]").of(Formula.words(words.replace("+ -", "− ")))


class OfLabels(BuiltIn, PredictionLoss):
    """For two classes, labelled 0 and 1, −1 and 1, or False and True."""

    classifies = True

    def check(self, y: Array) -> None:
        labels = np.unique(y).tolist()
        if len(labels) == 1:
            raise ValueError(
                f"y has a single class: every label is {labels[0]:g}. {self!r} needs rows of two "
                "classes, each with a positive weight."
            )
        if labels not in ([0, 1], [-1, 1]):
            shown = ", ".join(f"{label:g}" for label in labels[:5]) + ", …" * (len(labels) > 5)
            raise ValueError(
                f"{self!r} needs y to hold the labels of two classes, as 0 and 1, −1 and 1, or "
                f"booleans, but y has {len(labels)} values: {shown}. To set one class against the "
                f"rest, pass y == {labels[-1]:g}."
            )
