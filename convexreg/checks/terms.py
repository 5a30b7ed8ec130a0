"""An objective as a sum of named terms, known by their values alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convexreg.checks.trial import Trial, loss_of
from convexreg.conic.compiled import quietly
from convexreg.core.arrays import Array, Intercept
from convexreg.core.predictor import LinearPredictor
from convexreg.families.margin.models import Margin
from convexreg.families.regularized.evaluation import ExpressionValue
from convexreg.losses.on_data import LossOnData
from convexreg.penalties.base import Penalty
from convexreg.penalties.columns import OnColumns
from convexreg.penalties.elementwise import SquaredL2

# The relative step of a difference quotient, and the relative error of the values in it.
_BY_FORMULA = 1e-6, 1e-13
_BY_SOLVE = 1e-4, 1e-9  # a value that takes a solve is less exact, so the step is longer


class Terms:
    """Each term is a function of x, which holds w and then b.

    `penalties` holds each penalty with the name of its weight among the `parameters`.
    """

    def __init__(self, trial: Trial) -> None:
        self.trial, model = trial, trial.model
        self.convex, self.loss = True, loss_of(model)
        self._predictor = LinearPredictor(trial.data, intercept=True)
        self._on_data = LossOnData(self.loss, trial.data.y, trial.data.u)
        self.costly = self._on_data.latent is not None
        self.parameters: dict[str, float] = {}
        self.penalties: list[tuple[str, Penalty]] = []
        if isinstance(model, Margin):
            self.parameters, self.penalties = {"C": model.C or 1.0}, [("", SquaredL2() / 2)]
        else:
            self.convex = model.penalty.convex
            if not (model.form.budgeted or model.has_no_penalty):
                self.parameters[model.price_symbol] = model.form.price
                self.penalties.append((model.price_symbol, model.penalty))
            if np.ndim(model.l2):  # a weight for each column
                squares = OnColumns(
                    SquaredL2(), np.sqrt(np.ravel(model.l2)), np.flatnonzero(model.l2)
                )
                self.penalties.append(("", squares))
            elif model.l2:
                self.parameters["λ₂"] = model.l2
                self.penalties.append(("λ₂", SquaredL2()))
        whole = (
            self.parameters.get(parameter, 1.0) * penalty for parameter, penalty in self.penalties
        )
        self._parts = [part for penalty in whole for part in penalty.summands()]
        self.names = [
            "loss",
            *(part.pieces()[0].label if part.pieces() else "penalty" for part in self._parts),
        ]
        self._penalties = [self._valued(part) for part in self._parts]

    def _valued(self, penalty: Penalty) -> Callable[[Array], float]:
        p = self.trial.data.shape
        terms = penalty.at(p)
        value = terms.value if terms.explicit else ExpressionValue(penalty, p)
        self.costly |= getattr(value, "latent", False)
        return value

    def split(self, x: Array) -> tuple[Array, Intercept]:
        return self._predictor.split(x)

    def _loss(self, x: Array) -> float:
        loss = self._on_data.value(self._predictor(*self.split(x)))
        return self.parameters.get("C", 1.0) * loss

    def values(self, x: Array) -> Array:
        return np.array([self._loss(x), *(value(self.split(x)[0]) for value in self._penalties)])

    def quotients(self, x: Array, directions: Array) -> tuple[Array, Array, float]:
        """Backward and forward difference quotients, a row for each term, and their rounding."""
        size = np.abs(x).max() or self.trial.unit
        share, error = _BY_SOLVE if self.costly else _BY_FORMULA
        step = share * size
        with quietly():
            here = self.values(x)[:, None]
            behind, ahead = (
                np.transpose([self.values(x + sign * step * d) for d in directions])
                for sign in (-1, 1)
            )
            noise = error * np.abs(here).sum() / step
            return (here - behind) / step, (ahead - here) / step, float(noise)


class GradientProbe(NamedTuple):
    """A claimed gradient at one point, beside the difference quotients there."""

    terms: Terms
    x: Array  # w, then b
    yours: Array
    slopes: Array  # a row for each term
    smooth: bool
    wrong: Array  # for each entry of x, then for directions that mix them
    slack: float

    @property
    def true(self) -> Array:
        return self.slopes.sum(axis=0)
