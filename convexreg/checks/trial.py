"""A model on data with its certified solution, against which someone's answer is graded."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from convexreg.certificates.columns import spreads
from convexreg.conic.compiled import quietly
from convexreg.core.arrays import Array, Intercept, by_rows
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.model import check_model
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.families.margin.models import KernelModel, Margin
from convexreg.families.nonconvex.models import Folded
from convexreg.families.regularized.evaluation import ExpressionValue
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.residual_models import ResidualModel
from convexreg.losses import EpsilonInsensitive, Hinge, Loss
from convexreg.losses.on_data import LossOnData
from convexreg.solving.method import Effort
from convexreg.verbs import task_for

CLOSE = 1e-3  # the miss of a correct solver of ordinary accuracy
LOOSE = 5e-3  # and its miss on the hardest problems, at a default stopping rule
DIVERGED = 1e4  # a relative distance that no slip in a formula reaches
UNSOLVABLE = (ValueError, ConvergenceError)  # a guess need not be a valid or feasible problem
_FEW_ROWS = 200  # up to here a conic solve takes a moment, whatever the kernel


class Answer(NamedTuple):
    coef: Array  # with a kernel, one β a row
    intercept: Intercept = None  # None stands for the best one


class Grade(NamedTuple):
    objective: float
    gap: float
    infeasibility: str | None
    distance: float  # from our solution, relative

    @property
    def miss(self) -> float:
        """The gap forgives another minimizer, and the distance a constraint missed by a hair."""
        return float(np.fmin(self.distance, np.sqrt(self.gap)))


def check_fitted_once(model: Any, verb: str) -> Any:
    if isinstance(model, Folded):
        raise ValueError(
            f"{verb} does not take {model!r}, which is not convex and has many local optima. "
            "cr.certify tells whether given coefficients are the global one."
        )
    if not isinstance(check_model(model), Regularized | KernelModel | ResidualModel):
        raise ValueError(
            f"{verb} needs a model with one set of coefficients, such as cr.lasso() or cr.svr(); "
            f"got {model!r}. Use cr.compare for it."
        )
    return model


def kernel_of(model: Any) -> Any:
    return model.kernel if isinstance(model, KernelModel) else None


def penalized_twin(model: Any) -> Any:
    """For a model that bounds the residuals, the one with the same parts in the penalized form."""
    return model.twin if isinstance(model, ResidualModel) else model


def loss_of(model: Any) -> Loss:
    """For a soft margin, the loss that C multiplies."""
    if not isinstance(model, Margin):
        return model.loss
    return Hinge() if model.classifies else EpsilonInsensitive(model.epsilon or 0.0)


class Trial:
    def __init__(
        self, model: Any, given: Dataset, tol: float = DEFAULT_TOL, method: str = "auto"
    ) -> None:
        self.method = method
        self.task: Any = task_for(model, given)
        self.model, self.given, self.tol = self.task.model, given, tol  # any `FromData` is built
        self.declared = model  # as the user's function gets it
        self.data: Dataset = self.task.data  # with the features of a basis in place of X

    def variant(self, model: Any, data: Dataset | None = None) -> Trial:
        """Another problem on the same features."""
        plain = model if model.basis is None else model.replace(basis=None)
        # A guess may have a huge C, at which SMO takes minutes over a few rows.
        conic = isinstance(model, Margin) and self.data.rows <= _FEW_ROWS
        return Trial(plain, data or self.data, self.tol, "clarabel" if conic else "auto")

    def changed(self, **arguments: Any) -> Trial:
        return self.variant(self.model.replace(**arguments))

    @functools.cached_property
    def best(self) -> Solution:
        return self.task.solve(self.method, Effort(min(self.tol, DEFAULT_TOL)), strict=False)

    @property
    def truth(self) -> Answer:
        coef = self.best.coef if kernel_of(self.model) is None else self.best.dual_coef
        assert coef is not None
        return Answer(coef, self.best.intercept)

    @functools.cached_property
    def design(self) -> Any:
        return self.task.design

    @functools.cached_property
    def means(self) -> Array:
        return self.data.u @ self.design / self.data.n

    @functools.cached_property
    def spreads(self) -> Array:
        return spreads(self.design, self.data.u)

    @functools.cached_property
    def unit(self) -> float:
        """The size of a prediction, which makes distances relative."""
        if isinstance(penalized_twin(self.model), Regularized) and not self.model.loss.of_residuals:
            on_data = LossOnData(self.model.loss, self.data.y, self.data.u)
            return on_data.null_fit(self.model.intercept).spread
        y = self.data.y[self.data.u > 0]
        return float(np.sqrt(y.var(axis=0).mean()) or np.abs(y).max() or 1.0)

    def size(self, coef: Array) -> float:
        """How much coefficients are worth, in the units of y."""
        if kernel_of(self.model) is None:
            return float(np.abs(coef * by_rows(self.spreads, coef)).max())
        return float(np.abs(self.design @ coef)[self.data.u > 0].max())

    def support(self, coef: Array) -> Array:
        return np.abs(coef) * by_rows(self.spreads, coef) > CLOSE * max(
            self.size(coef), self.unit / 4
        )

    def penalty_value(self, coef: Array) -> float:
        terms = (penalty := self.model.penalty).at(coef.shape)
        return float(
            (terms.value if terms.explicit else ExpressionValue(penalty, coef.shape))(coef)
        )

    def loss_value(self, answer: Answer) -> float:
        return self.model.loss.value(self.predictions(answer), self.data.y, self.data.u)

    def predictions(self, answer: Answer) -> Array:
        return self.design @ answer.coef + self.intercept(answer)

    def residuals(self, answer: Answer) -> Array:
        return self.data.y - self.design @ answer.coef - self.intercept(answer)

    def intercept(self, answer: Answer) -> Intercept:
        b = self.task.best_intercept(answer.coef) if answer.intercept is None else answer.intercept
        return b if self.data.classes is None else b - np.mean(b)  # a common level has no effect

    def grade(self, answer: Answer) -> Grade:
        with quietly():
            coef, b = answer.coef, self.intercept(answer)
            found = self.task.grade(coef, b, self.best)
            return Grade(found.objective, found.gap, found.infeasibility, self._distance(coef, b))

    def _distance(self, coef: Array, b: Intercept) -> float:
        true, true_b = self.truth.coef, self.intercept(self.truth)
        low, high = self.best.intercept_range or (true_b, true_b)
        level = b + (self.means @ (coef - true) if self.model.intercept else 0.0)
        off = max(self.size(coef - true), np.max(low - level), np.max(level - high))
        return float(off / max(self.size(true), self.unit / 4))
