"""A model on its data, as a `Program`: what the verbs ask of every family of models."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.certificates import collinearity
from convexreg.conic.compiled import value_of
from convexreg.core.arrays import Array, Intercept, Matrix, as_intercept
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.results.base import show
from convexreg.core.results.solution import Inputs, Solution
from convexreg.formulations import Formulation
from convexreg.losses.on_data import LossOnData
from convexreg.solving.program import Program


class Family(Program):
    """A subclass is a family. An instance holds one of its models, with checked data."""

    on_columns = True  # its bound may count columns of X as dependent
    remedy = (
        "If the columns of X differ much in size or lie far from 0, centre and scale them. "
        "Otherwise try method='auto' or a larger tol or max_iter"
    )

    def __init__(self, model: Any, data: Dataset) -> None:
        self.model, expanded = model.prepared(data)
        self.data = self.model.responses(expanded.data)
        self.inputs = Inputs(data.p, data.names, expanded.basis, data.offset is not None)

    def formulate_at(self, query: Any) -> Formulation:
        raise ValueError(
            "at= is only for cr.local, where it is the point to predict; drop it for "
            f"{self.model!r}."
        )

    def lam_max(self) -> float:
        raise ValueError(f"lam_max needs a model with a λ or a budget s, got {self.model!r}.")

    @property
    def design(self) -> Matrix:
        """The matrix that turns coefficients, as `certify` takes them, into the fit at each row."""
        return self.data.X

    @np.errstate(all="ignore")
    def grade(self, coef: Array, intercept: Intercept, solved: Solution) -> Evidence:
        """For coefficients as `certify` takes them. An intercept of None stands for the best."""
        b = self.best_intercept(coef) if intercept is None else intercept
        found = self.against(self.as_point(coef, b), solved)
        if np.any(b) and not self.model.intercept:
            return replace(found, infeasibility=f"the model has no intercept, but b = {show(b)}")
        return found

    def as_point(self, coef: Array, intercept: Intercept) -> Candidate:
        return Candidate(coef, intercept)

    def read(self, solved: Formulation) -> Candidate:
        """The point that the variables of the literal problem hold."""
        b = as_intercept(value_of(solved.variables["b"])) if self.model.intercept else 0.0
        return Candidate(value_of(solved.variables["w"]), b)

    def best_intercept(self, coef: Array) -> Intercept:
        if not self.model.intercept:
            return 0.0
        loss, counted = self.model.loss, self.data.u > 0
        eta, y, u = (self.data.X @ coef)[counted], self.data.y[counted], self.data.u[counted]
        if loss.is_squared:
            return as_intercept(np.average(y - eta, 0, u))
        centre = as_intercept(np.median(y - eta if loss.of_residuals else -eta, axis=0))
        return centre + LossOnData(loss, y, u).best_shift(eta + centre)

    def exact_moments(self, features: Matrix) -> tuple[Array, Array] | None:
        """At these rows, the prediction and its variance under unit noise, if the family knows."""
        return None

    def advice(self, best: Solution | None) -> str:
        """The likely cause of a solve that failed, as sentences to add to its message."""
        return collinearity.remedy(self.data, self.model.ignores_a_shift) if self.on_columns else ""

    def report(self, method: str, evidence: Evidence, tol: float, **own: Any) -> Solution:
        notes, coef = [*own.pop("notes", ())], evidence.candidate.coef
        if self.on_columns:
            notes += collinearity.dependence_note(self.data, self.model.ignores_a_shift, coef)
        given = {"model": self.model, "feature_names": self.data.names, "_inputs": self.inputs}
        given |= {"response_names": self.data.response_names, "classes": self.data.classes}
        return super().report(method, evidence, tol, notes=notes, **given | own)
