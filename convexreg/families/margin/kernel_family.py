"""What support vector models and kernel ridge share: a fit is Φw + b, or Kβ + b."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.conic import solvers
from convexreg.core import fill
from convexreg.core.arrays import Array, Matrix
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import NotApplicableError
from convexreg.core.results.solution import Solution
from convexreg.families.margin import refusals
from convexreg.families.margin.models import KernelModel
from convexreg.families.margin.spaces import (
    MAX_CHECKED_ROWS,
    MAX_FACTORED_ROWS,
    ExplicitSpace,
    Hyperplane,
    space_for,
)
from convexreg.formulations import Formulation
from convexreg.solving.family import Family
from convexreg.solving.method import Cost, Effort, Method

CANCELLED = (
    "Large terms cancel in the sum over dual_coef, so predictions that you compute from it will "
    "have few correct digits. Use predict, which avoids that sum."
)
PARTLY_CHECKED = (
    "The kernel matrix is too large to test as a whole. It is positive semidefinite on blocks of "
    f"{MAX_CHECKED_ROWS:,} rows, and the gap assumes that all of it is."
)
_BRIEF_ENTRIES = 100_000
_DRIFT = 1e-6  # of the spread of y, between the fit of w and that of Xᵀβ


class KernelFamily(Family):
    model: KernelModel
    gap: Any  # grades a candidate, whose `dual` is β; it has a `floor`, and the `spread` of y
    reference: str  # the name of the method that needs no CVXPY
    on_columns = False

    def __init__(self, model: KernelModel, data: Dataset) -> None:
        super().__init__(model, data)
        refusals.validate(model, self.data)
        self.counted = np.flatnonzero(self.data.u)  # a weight of zero removes the row
        if model.classifies:
            self.data = replace(self.data, y=refusals.as_signs(model, self.data))
        self.kept = self.data if self.data.u.all() else self.data.take(self.counted)
        self.space = space_for(model, self.kept.X, self.counted)

    @property
    def features(self) -> Dataset:
        """The rows that count, with Φ in place of X."""
        names = self.data.names if self.model.kernel is None else None
        return replace(self.kept, X=self.space.plain_features, names=names)

    @abstractmethod
    def literal(self, data: Dataset) -> Formulation:
        """The model's problem, where `data` holds features in place of X."""

    def formulate(self) -> Formulation:
        if reason := self.too_large():
            raise NotApplicableError(f"This problem cannot be written out: {reason}.")
        self.space.validate()
        return self.literal(self.features)

    @property
    def design(self) -> Matrix:
        kernel, X = self.model.kernel_function, self.data.X
        return X if kernel is None else kernel(X, X)

    @property
    def entries(self) -> int:
        """The size of the matrix that CVXPY is given."""
        return self.space.X.size if isinstance(self.space, ExplicitSpace) else self.kept.rows**2

    def too_large(self) -> str | None:
        if isinstance(self.space, ExplicitSpace):
            return fill.refusal(self.space.X, f"use method={self.reference!r}")
        if self.space.factorable:
            return None
        return (
            f"CVXPY needs the whole kernel matrix, and takes at most {MAX_FACTORED_ROWS:,} rows, "
            f"not {self.kept.rows:,}; use method={self.reference!r}"
        )

    def solvers(self, refusal: str | None) -> dict[str, Method]:
        seconds = 0.02 + 1e-4 * self.kept.rows + 1.5e-5 * self.entries
        costs = {"clarabel": Cost(seconds, "there are few columns")}
        return {
            name: Method("cvxpy", refusal or solvers.not_installed(name), costs.get(name))
            for name in solvers.SOLVERS
        }

    def prepare(self, method: str, effort: Effort) -> None:
        """The refusals that come before any run."""
        self.space.validate()
        if effort.brief and method in ("osqp", "ecos", "scs") and self.entries > _BRIEF_ENTRIES:
            raise NotApplicableError(
                f"it is slow on more than {_BRIEF_ENTRIES:,} entries; name it in methods= to run "
                "it anyway"
            )

    def report(self, method: str, evidence: Evidence, tol: float, **own: Any) -> Solution:
        space, point = self.space, evidence.candidate
        own["dual_coef"] = np.bincount(self.counted, point.dual, self.data.rows)
        if self.model.kernel is not None:
            function = space.function(point.coef, point.intercept)
            own |= {"coef": None, "feature_names": None, "_function": function}
        remarks = {
            CANCELLED: evidence.gap <= tol and self._cancels(point),
            PARTLY_CHECKED: space.partly_checked,
        }
        notes = [*own.pop("notes", ()), *(note for note, applies in remarks.items() if applies)]
        return super().report(method, evidence, tol, notes=notes, **own)

    def _cancels(self, point: Candidate) -> bool:
        if not isinstance(space := self.space, ExplicitSpace):
            return False
        drift = space.fit(point.coef - space.X.T @ point.dual)
        return bool(np.abs(drift).max() > _DRIFT * self.gap.spread)

    def grade(self, coef: Array, intercept: float | None, solved: Solution) -> Evidence:
        found = super().grade(coef, intercept, solved)
        if self.model.kernel is not None and coef[self.data.u == 0].any():
            return replace(found, infeasibility="a row of weight zero has a non-zero β")
        return found

    def as_point(self, coef: Array, intercept: float) -> Candidate:
        return Candidate(self.in_space(coef), intercept)

    def in_space(self, coef: Array) -> Array:
        """The coefficients of the space, from outside ones."""
        if self.model.kernel is None:
            return coef
        beta = coef[self.counted]
        return self.space.X.T @ beta if isinstance(self.space, ExplicitSpace) else beta

    def coefficients(self, solution: Solution) -> Array:
        """Those of the space, from a solution of this model."""
        if isinstance(solution.function, Hyperplane):
            return solution.function.w
        if solution.coef is not None:
            return solution.coef
        assert solution.dual_coef is not None
        return solution.dual_coef[self.counted]
