"""Runs the methods for support vector regression and classification."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.solution import History, Solution
from convexreg.families.margin import refusals
from convexreg.families.margin.certificate import MarginEvidence, MarginGap
from convexreg.families.margin.kernel_family import KernelFamily
from convexreg.families.margin.kernels import RBFKernel
from convexreg.families.margin.models import Margin
from convexreg.families.margin.presolve import FORMS, MarginPresolve, literal, read_back
from convexreg.families.margin.reference import kernel_rows, smo
from convexreg.families.margin.spaces import KernelSpace, Space
from convexreg.families.margin.tube import tube_for
from convexreg.formulations import Formulation
from convexreg.solving.loop import retry
from convexreg.solving.method import Cost, Effort, Method

_OTHER_FORM = {"primal": "dual", "dual": "primal"}
_EXACT_UP_TO = 1_000  # rows on the tube; past that, a gap far below tol is reason enough to stop
_FAR_BELOW = 1e-4  # of tol: the running gap is from a Kβ that has gathered rounding
ANY_INTERCEPT = (
    "The intercept is not unique: no support vector has a multiplier strictly between 0 and C to "
    "fix it. Any value in intercept_range is as good, and the middle one is given."
)
ANY_WIDTH = (
    "The tube is not unique: one of its edges can move without changing the objective. The "
    "intercept and epsilon that are given put that edge in the middle of its range."
)
SHARED_MULTIPLIERS = (
    "Identical rows lie on the edge of the tube or margin, so dual_coef is not unique: those rows "
    "could share their total in another way."
)

_ROUGH = 1e-4  # of ‖w‖: a larger error bound shows in the digits that are printed


class MarginFamily(KernelFamily):
    model: Margin
    reference = "smo"

    def __init__(self, model: Margin, data: Dataset) -> None:
        super().__init__(model, data)
        self._pose(model)

    def _pose(self, model: Margin) -> None:
        self.model, self.tube = model, tube_for(model, self.kept)
        self.gap = MarginGap(self.space, self.tube)
        self.presolve = MarginPresolve(model, self.space, self.tube, self.kept.weights)
        self._by_cvxpy: dict[tuple[str, str, float], MarginEvidence] = {}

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
        cost = Cost(1e-3 + 1.5e-8 * self.kept.rows**2, "it works on a few rows at a time")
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
        return Evidence(
            point, primal.objective, floor=self.gap.floor, infeasibility=primal.infeasibility
        )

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
                    best, history = _by_smo(self.gap, effort)
                else:
                    best = self._best_of_cvxpy(method, effort.tol)
        except ConvergenceError:
            self.refuse_if_infeasible()
            raise
        if not best.gap <= effort.tol:
            self.refuse_if_infeasible()
        return replace(self._solution(method, best, effort.tol), history=history)

    def _best_of_cvxpy(self, method: str, tol: float) -> MarginEvidence:
        if method in FORMS:
            return self._remembered("clarabel", method, tol)
        best = self._remembered(method, self.model.form, tol)
        if best.gap <= tol and not best.candidate.stationary:
            # With a tiny C the gap hardly feels w, and often only one of the forms polishes.
            with contextlib.suppress(ConvergenceError):
                other = self._remembered(method, _OTHER_FORM[self.model.form], tol)
                return other if other.gap <= tol and other.candidate.stationary else best
        return best

    def _remembered(self, solver: str, form: str, tol: float) -> MarginEvidence:
        if (solver, form, tol) not in self._by_cvxpy:
            self._by_cvxpy[solver, form, tol] = self._search(solver, form, tol)
        return self._by_cvxpy[solver, form, tol]

    def _search(self, solver: str, form: str, tol: float) -> MarginEvidence:
        """A polished point that certifies ends the search. An unpolished one gets more tries."""
        best = retry(
            self.presolve.candidates(solver, form),
            self.gap,
            tol,
            patience=lambda judged: 0 if judged.candidate.stationary else 2,
        )
        if best is None:
            raise ConvergenceError(
                f"it returned no solution ({', '.join(set(self.presolve.statuses))})"
            )
        return best

    def _solution(self, method: str, evidence: MarginEvidence, tol: float) -> Solution:
        model, data, space = self.model, self.data, self.space
        candidate, primal, converged = (
            evidence.candidate,
            evidence.primal,
            bool(evidence.gap <= tol),
        )
        tube = primal.tube
        beta, misses, tolerance = np.zeros((3, data.rows))
        tolerance += primal.tolerance.min()
        beta[self.counted], tolerance[self.counted] = candidate.dual, primal.tolerance
        misses[self.counted] = tube.misses(primal.f)
        if len(removed := np.flatnonzero(data.u == 0)):
            function = space.function(candidate.coef, primal.intercept)
            f, y = function(data.X[removed]), data.y[removed]
            misses[removed] = 1 - y * f if model.classifies else np.abs(f - y) - tube.epsilon
        on = np.abs(misses) <= tolerance
        unique = primal.pinned if converged else None
        radius = np.sqrt(2 * evidence.absolute_gap)  # the objective is 1-strongly convex in w
        rough = converged and not candidate.stationary and radius > _ROUGH * np.sqrt(primal.norm)
        notes = {
            "The objective is accurate, but w could not be refined to full precision: it is only "
            f"known to lie within {radius:.1e} of the optimal w.": rough,
            ANY_INTERCEPT if model.nu is None else ANY_WIDTH: unique is False,
            SHARED_MULTIPLIERS: converged
            and self._has_repeated_rows(candidate.dual, on[self.counted]),
        }
        return self.report(
            method,
            evidence,
            tol,
            s=primal.norm,
            unique=unique,
            multipliers=_multipliers(model, beta, data.u, tube.unspent(beta)),
            epsilon=None if model.classifies else tube.epsilon,
            slack=np.where(on, 0.0, misses.clip(0)),
            support_indices=np.flatnonzero(beta),
            intercept_range=primal.intercept_range if model.intercept else None,
            place=np.select([on, misses > 0], ["on", "outside"], "inside"),
            notes=[note for note, applies in notes.items() if applies],
        )

    def _has_repeated_rows(self, beta: Array, on: Array) -> bool:
        """Whether, among identical rows on one edge, one β could grow while another shrinks."""
        tube, rows = self.tube, np.flatnonzero(on)
        if len(np.unique(tube.y[rows])) == len(rows):  # they have the same y, which is quick to see
            return False
        keys = np.c_[self.space.groups[rows], tube.y[rows]]
        members = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        held = np.bincount(members, np.abs(beta[rows]))
        room = np.bincount(members, np.abs(beta[rows]) < tube.caps[rows])
        return bool(np.any((np.bincount(members) > 1) & (held > 0) & (room > 0)))


def _by_smo(gap: MarginGap, effort: Effort) -> tuple[MarginEvidence, History | None]:
    """The history uses SMO's own running Kβ. The gap that is reported is worked out afresh."""
    space, tube = gap.space, gap.tube
    implicit = isinstance(space, KernelSpace)
    bounds = np.array([tube.lower, tube.upper, tube.least, tube.most])
    limit = effort.max_iter or (100_000 + 300 * len(tube.y)) * (1 if effort.brief else 5)
    X, record = None if implicit else space.features, []
    method: Any = smo.smo
    if tube.allowance is not None:
        method = functools.partial(smo.smo_within, tube.allowance)
    for progress in method(_rows(space), bounds, tube.intercept, limit, X):
        beta, objective, running = progress.beta, np.inf, np.inf
        if not np.isfinite(progress.fit).all():
            raise ConvergenceError("its steps overflowed")
        crowded = np.count_nonzero(tube.free(beta)) > _EXACT_UP_TO
        if crowded or effort.history:
            judged = gap(Candidate(progress.coef, dual=beta), progress.fit)
            objective, running = judged.objective, judged.gap
        record.append((progress.iterations, objective, running))
        if crowded and running <= _FAR_BELOW * effort.tol:
            break
    beta = tube.snapped(beta)
    coef = space.coef(progress.coef, beta)
    best = gap(
        Candidate(coef, dual=beta, iterations=progress.iterations, stationary=progress.stationary)
    )
    record[-1] = progress.iterations, best.objective, best.gap
    return best, History(*map(np.array, zip(*record, strict=True))) if effort.history else None


def _rows(space: Space) -> Callable[[Array], Array]:
    if not isinstance(space, KernelSpace):
        return kernel_rows.linear_rows(space.features)
    narrow = isinstance(space.X, np.ndarray) and space.X.shape[1] <= kernel_rows.MAX_RBF_COLUMNS
    if isinstance(space.kernel, RBFKernel) and narrow:
        return kernel_rows.rbf_rows(space.X, space.kernel.gamma)
    return space.block


def _multipliers(model: Margin, beta: Array, u: Array, unspent: float) -> dict[str, Array]:
    """Those of the primal's constraints, which are the dual's variables."""
    edges = {"lower": beta.clip(0), "upper": (0.0 - beta).clip(0)}
    found = {"margin": np.abs(beta)} if model.classifies else edges
    if model.C is not None:
        found["slack"] = model.C * u - np.abs(beta)
    if model.nu is not None:
        found["epsilon"] = np.array(max(unspent, 0.0))
    return found
