"""Runs the methods for penalized and constrained models with 0 ≤ q < 1."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.form import Form
from convexreg.core.results.solution import Solution
from convexreg.families.nonconvex.reference import enumeration
from convexreg.families.nonconvex.route.frontier import Frontier
from convexreg.families.nonconvex.route.search import WorkLimit
from convexreg.families.nonconvex.searching import (
    ENUMERATION,
    GLOBAL,
    REWEIGHTED,
    WORK,
    SearchingFamily,
    searching_for,
)
from convexreg.families.regularized import literal
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.models import Regularized
from convexreg.formulations import Formulation
from convexreg.penalties.nonconvex import Concave
from convexreg.solving.method import Effort, Method

SIDE_WORK = 5e6  # of the searches that tell which λ gives a budget's solution

_NO_LAM = "No λ gives this solution: as λ changes, the penalized fit jumps over this budget."
_LAM_UNKNOWN = "It is not known whether some λ gives this solution: that search is too large."


class NonconvexFamily(SearchingFamily):
    model: Regularized

    def __init__(self, model: Regularized, data: Dataset) -> None:
        super().__init__(model, data)
        model = self.model  # with any `FromData` built
        assert model.penalty.concave_power is not None
        self.q, self.weight = model.penalty.concave_power, model.penalty.value(np.ones(1))
        if not model.loss.is_squared:
            raise ValueError(
                f"Below q=1 only the squared loss is supported, got loss={model.loss!r} with "
                f"q={self.q:g}. Drop loss=, or use q of at least 1."
            )
        if model.constraints is not None:
            raise ValueError(
                f"constraints are not supported below q=1, got q={self.q:g}. "
                "Drop constraints=, or use q of at least 1."
            )
        self.shape, self.form = Concave(self.weight, self.q), model.form
        self.objective = Objective(model, self.data, model.penalty.at(self.data.p).value)

    def at(self, form: Form) -> NonconvexFamily:
        """The same at another λ or s. It shares the reduced data."""
        other = copy.copy(self)
        vars(other).pop("proven", None)
        other.model, other.form = self.model.in_form(form), form
        return other

    def formulate(self) -> Formulation:
        """The penalty raises, and explains why there is none."""
        return literal.formulate(self.model, self.data, self.model.form)

    def methods(self) -> Mapping[str, Method]:
        return {
            GLOBAL: Method("cvxpy"),
            REWEIGHTED: Method("cvxpy", local=True),
            ENUMERATION: Method("reference", self._too_many_to_enumerate()),
        }

    def frontier(self, work: float = WORK) -> Frontier:
        return Frontier(self.problem, WorkLimit(work))

    def lam_max(self) -> float:
        with searching_for("lam_max"):
            return self.frontier().lam_max() * self.problem.scale

    def _run(self, method: str, effort: Effort) -> Solution:
        run = {GLOBAL: self._branch_and_bound, REWEIGHTED: self._reweight}
        evidence = run.get(method, self._enumerate)(effort)
        w, lam, notes = evidence.candidate.coef, self.model.lam, list[str]()
        if self.form.budgeted and evidence.gap <= effort.tol:
            lam, notes = self._lam_giving(w)
        s = self.form.s(self.model.penalty.value(w))
        return self._solution(method, evidence, effort.tol, lam=lam, s=s, notes=notes)

    def _most_nonzeros(self) -> int:
        """At q = 0."""
        return int(min(self.form.limit / self.weight * (1 + 4 * EPS), self.data.p))

    def _too_many_to_enumerate(self) -> str | None:
        p = self.data.p
        if self.q and p > enumeration.MAX_COLUMNS:
            return f"it takes at most {enumeration.MAX_COLUMNS} columns, and there are {p:,}"
        if enumeration.subsets_up_to(p, self._most_nonzeros()) > enumeration.MAX_SUBSETS:
            return f"there are more than {enumeration.MAX_SUBSETS:,} subsets to try"
        return None

    def _enumerate(self, effort: Effort) -> Evidence:
        f, lam, s = self._dense_loss(), self.form.price, self.form.limit
        if not self.q:
            found = enumeration.best_subset(f, lam * self.weight, self._most_nonzeros())
            return self._judge(found, ENUMERATION)
        with np.errstate(all="ignore"):
            found = enumeration.best_descent(f, self.q, lam * self.weight, s / self.weight)
        found = replace(found, bound=self.proven.candidate.bound)
        return replace(self._judge(found, "branch and bound"), lender=GLOBAL)

    def _lam_giving(self, w: Array) -> tuple[float | None, list[str]]:
        try:
            lam = self.frontier(SIDE_WORK).lam_giving(self.problem.locate(w))
        except (NotApplicableError, ConvergenceError):
            return None, [_LAM_UNKNOWN]
        return (None, [_NO_LAM]) if lam is None else (lam * self.problem.scale, [])
