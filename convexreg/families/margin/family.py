"""Runs the methods for support vector regression and classification."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.solution import Solution
from convexreg.families.margin import refusals
from convexreg.families.margin.certificate import Certified, MarginGap
from convexreg.families.margin.kernel_family import KernelFamily
from convexreg.families.margin.models import Margin
from convexreg.families.margin.report import report
from convexreg.families.margin.route import FORMS, MarginRoute, literal, read_back
from convexreg.families.margin.tube import tube_for
from convexreg.formulations import Formulation
from convexreg.solving.loop import retry
from convexreg.solving.method import Cost, Effort, Method

_OTHER_FORM = {"primal": "dual", "dual": "primal"}


class MarginFamily(KernelFamily):
    model: Margin
    reference = "smo"

    def __init__(self, model: Margin, data: Dataset) -> None:
        super().__init__(model, data)
        self._pose(model)

    def _pose(self, model: Margin) -> None:
        self.model, self.tube = model, tube_for(model, self.kept)
        self.gap = MarginGap(self.space, self.tube)
        self.route = MarginRoute(model, self.space, self.tube, self.kept.weights)
        self._by_cvxpy: dict[tuple[str, str, float], Certified] = {}

    def at(self, **changes: float | None) -> MarginFamily:
        """The same at another C or ε. It shares the checked and factored kernel."""
        other = copy.copy(self)
        other._pose(self.model.replace(**changes))
        return other

    def literal(self, data: Dataset) -> Formulation:
        return literal(self.model, data, self.model.form)

    def methods(self) -> Mapping[str, Method]:
        large = self.too_large()
        # If Clarabel fails on one form, another form is a better bet than another solver.
        cvxpy = dict.fromkeys(["clarabel", *FORMS], Method("cvxpy", large)) | self.solvers(large)
        if self.tube.hard:
            why = "without C there is no slack, so the constraints cannot be written as a loss"
            cvxpy["unconstrained"] = Method("cvxpy", why)
        if self.model.nu is not None:
            why = "with nu, the constraint ε ≥ 0 cannot be written as a loss"
            cvxpy["unconstrained"] = Method("cvxpy", why)
        rows = self.kept.rows
        seconds = 0.02 + 1e-4 * rows + 1.5e-5 * self.entries
        cvxpy["clarabel"] = Method("cvxpy", large, Cost(seconds, "there are few columns"))
        cost = Cost(1e-3 + 1.5e-8 * rows**2, "it works on a few rows at a time")
        return cvxpy | {"smo": Method("reference", cost=cost)}

    def advice(self, best: Solution | None) -> str:
        return refusals.advice(self.model, self.space, self.tube, best)

    def best_intercept(self, coef: Array) -> float:
        return sum(self.gap.best_intercepts(self.in_space(coef))) / 2

    def read(self, solved: Formulation) -> Candidate:
        w, b, beta = read_back(solved, self.kept.y)
        return Candidate(self.space.coef(w, beta), b)

    def measure(self, point: Candidate, solved: Solution) -> Evidence:
        assert solved.dual_coef is not None
        primal = self.gap.primal(point.coef, point.intercept, solved.dual_coef[self.counted])
        return Evidence(point, primal.objective, floor=self.gap.floor, breach=primal.breach)

    @functools.cached_property
    def narrowest(self) -> refusals.Narrowest:
        return refusals.narrowest_for(self.model, self.space, self.tube)

    def refuse_if_infeasible(self) -> None:
        if self.tube.hard and not self.tube.holds_a_constant():
            refusals.refuse_if_infeasible(self.model, self.tube, self.narrowest, self.counted)

    def _run(self, method: str, effort: Effort) -> Solution:
        history = None
        self.prepare(method, effort)
        # Only with many sparse columns does the linear program cost more than a failed solve.
        if not self.data.is_sparse or self.data.p < self.kept.rows or self.space.universal:
            self.refuse_if_infeasible()
        try:
            with np.errstate(all="ignore"):
                if method == "smo":
                    from convexreg.families.margin.follow import follow_smo

                    best, history = follow_smo(self.gap, effort)
                else:
                    best = self._best_of_cvxpy(method, effort.tol)
        except ConvergenceError:
            self.refuse_if_infeasible()
            raise
        if not best.gap <= effort.tol:
            self.refuse_if_infeasible()
        return replace(report(self, method, best, effort.tol), history=history)

    def _best_of_cvxpy(self, method: str, tol: float) -> Certified:
        if method in FORMS:
            return self._remembered("clarabel", method, tol)
        best = self._remembered(method, self.model.form, tol)
        if best.gap <= tol and not best.candidate.settled:
            # With a tiny C the gap hardly feels w, and often only one of the forms polishes.
            with contextlib.suppress(ConvergenceError):
                other = self._remembered(method, _OTHER_FORM[self.model.form], tol)
                return other if other.gap <= tol and other.candidate.settled else best
        return best

    def _remembered(self, solver: str, form: str, tol: float) -> Certified:
        if (solver, form, tol) not in self._by_cvxpy:
            self._by_cvxpy[solver, form, tol] = self._search(solver, form, tol)
        return self._by_cvxpy[solver, form, tol]

    def _search(self, solver: str, form: str, tol: float) -> Certified:
        """A polished point that certifies ends the search. An unpolished one gets more tries."""
        best = retry(
            self.route.candidates(solver, form),
            self.gap,
            tol,
            patience=lambda judged: 0 if judged.candidate.settled else 2,
        )
        if best is None:
            raise ConvergenceError(
                f"it returned no solution ({', '.join(set(self.route.statuses))})"
            )
        return best
