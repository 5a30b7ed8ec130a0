"""A model that is not convex, on its data: its objective, and the search for its global optimum."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import scipy

from convexreg.atoms.concave import Separable
from convexreg.atoms.concave.separable import entry_level
from convexreg.composite.nonconvex import NonConvex
from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, InfeasibleError, NotApplicableError
from convexreg.core.form import Form, PenalizedForm
from convexreg.core.results.solution import Solution
from convexreg.families.nonconvex.majorization import Majorants
from convexreg.families.nonconvex.models import Folded
from convexreg.families.nonconvex.search.frontier import MAX_COLUMNS, Frontier, minimize
from convexreg.families.nonconvex.search.problem import Point, UnitProblem, polished
from convexreg.families.nonconvex.search.state import WorkLimit
from convexreg.families.nonconvex.shared import ForEveryLam
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.validation import validate
from convexreg.formulations import Formulation
from convexreg.penalties.base import Zero
from convexreg.solving.family import Family
from convexreg.solving.method import Effort

WORK = 20e6  # of one search, in nominal microseconds
_NO_RISE = 1e-13  # a λ that grows by less has converged to rounding
_BESIDE = 1e-9  # a change of λ that is below the searches' tolerance and above their ties


@contextlib.contextmanager
def searching_for(verb: str) -> Iterator[None]:
    """Rewords a failed search, whose own remedies are for `solve`."""
    try:
        yield
    except (NotApplicableError, ConvergenceError) as failure:
        raise type(failure)(
            f"The penalty is not convex, so {verb} needs the global optimum, but {failure.reason}. "
            "cr.solve and cr.path give local optima of any model, and cr.kkt tests for one."
        ) from None


class NonconvexTask(Family):
    """min (loss + form.price·P(w))/rows subject to P(w) ≤ form.limit, where P is `penalty`.

    `rows` is 1 unless the model averages its loss. `objective.model` has the loss, the ridge term,
    the constraints and the intercept.
    """

    penalty: NonConvex
    form: Form

    def __init__(self, model: Any, data: Dataset) -> None:
        super().__init__(model, data)
        model, data = self.model, self.data  # with any `FromData` built
        self.stretches = isinstance(model, Folded)  # λ changes the shape of the penalty
        self.plain = model.twin if self.stretches else model
        # Of the loss and the constraints.
        validate(self.plain.replace(lam=1.0).replace(penalty=Zero()), data)
        self.rows = data.n if self.stretches and model.averages_loss else 1.0
        unit = model.replace(lam=1.0).built_from(data) if self.stretches else model
        self._unit: Any = unit.penalty.at(data.shape)
        self.objective = Objective(self.plain, data, self._unit.value)
        self.shared = ForEveryLam(self.objective, self._at_level)
        self._take_level()

    def _at_level(self, lam: float) -> Separable:
        unit = self._unit.concave
        return unit.stretched(lam).times(self.rows) if self.stretches else unit.times(lam)

    def _take_level(self) -> None:
        self.penalty, self.form = self._unit, self.model.form
        if self.stretches:
            self.penalty = NonConvex(self._unit.shape, self._unit.concave.stretched(self.model.lam))
            self.form = PenalizedForm(self.rows)
        self.concave: Any = self.penalty.concave
        self.counts = self.concave is not None and self.concave.power == 0

    def at(self, form: Form) -> Self:
        """The same at another λ or s. It shares what was worked out from the data."""
        other = copy.copy(self)
        for name in ("proven", "problem", "majorants"):
            vars(other).pop(name, None)
        other.model = self.model.in_form(form)
        other._take_level()
        return other

    @functools.cached_property
    def majorants(self) -> Majorants:
        return Majorants(self.objective, self.penalty)

    def first_majorants(self) -> list[Regularized]:
        """Convex models at λ = 1, one of which has about the range of λ that this one has."""
        majorants, form = Majorants(self.objective, self._unit), PenalizedForm(1.0)
        blurs = [0.0] if self.stretches else [1.0] if self._unit.is_steep else [0.0, 0.05]
        return [majorants.model_at(blur * majorants.usual, form) for blur in blurs]

    def formulate(self) -> Formulation:
        raise ValueError(
            f"No convex problem exists for {self.model!r}: its penalty is not convex. print(model) "
            "shows the formula, and solve() finds a local or the global optimum."
        )

    @property
    def inseparable(self) -> str | None:
        """Why the objective is not a loss of one response plus a function of each |wⱼ|."""
        if self.concave is None:
            return "it needs a penalty that is a concave, rising function of each |wⱼ|"
        if len(self.penalty.shape) > 1:
            return "it takes only one response"
        return None if self.plain.constraints is None else "it cannot enforce side constraints"

    @property
    def unsearchable(self) -> str | None:
        """Why no global search applies, however few the columns."""
        squared = self.plain.loss.is_squared
        return self.inseparable or (None if squared else "it needs the squared loss")

    @functools.cached_property
    def problem(self) -> UnitProblem:
        if self.unsearchable:
            raise NotApplicableError(f"there is no search for it, as {self.unsearchable}")
        return self.shared.problem.under(self.concave)

    @property
    def room(self) -> float:
        """The budget, less the penalty's constant."""
        if not self.form.allows(least := self.penalty.least, least):
            raise InfeasibleError(
                f"No coefficients fit the budget s={self.form.limit:.10g}: P(w) is at least "
                f"{least:.10g}. Raise s to at least that."
            )
        return max(self.form.limit - least, 0.0)

    @functools.cached_property
    def proven(self) -> Evidence:
        """The default search, which lends its bound to points that come without one."""
        return self.search(Effort(), WorkLimit(WORK))

    def search(self, effort: Effort, work_limit: WorkLimit, *known: Point) -> Evidence:
        problem = self.problem
        lam = self.form.price / problem.scale
        if self.may_skip_search:
            from convexreg.families.nonconvex.search.boxes import first_guess

            if problem.size > MAX_COLUMNS:
                guess = self.descend(self.shared.descent())
            else:
                known = (first_guess(problem, lam, *known),)
                guess = self.candidate(known[0], 0, 0.0)
            if (found := self.without_search(guess)).gap <= effort.tol:
                return found
        search = minimize(problem, lam, self.room, effort.tol, work_limit, known)
        best = self.candidate(search.best, search.nodes, search.bound)
        best = replace(best, stationary=search.finished, unique=search.unique())
        return self.judge(best, "branch and bound")

    def descend(self, descent: Any, last: float = math.inf, limit: int | None = None) -> Candidate:
        """To λ in small steps from `last`, which finds better optima than one leap."""
        for lam in [*self.shared.steps(last, self.model.lam), self.model.lam]:
            found = descent.to(self._at_level(lam), limit)
            if not (found.stationary or limit):
                break
        return found

    @property
    def may_skip_search(self) -> bool:
        return not (self.unsearchable or self.form.budgeted or self.penalty.is_steep)

    def without_search(self, found: Candidate) -> Evidence:
        """By the candidate's own bound, or by a quadratic below the loss if that shows more."""
        residuals = self.objective.residuals(found.coef, found.intercept)
        evidence = self.judge(found, "closed-form", residuals)
        if not (self.may_skip_search and (minorant := self.shared.minorant)):
            return evidence
        size, priced = evidence.size or evidence.objective, self.concave.times(self.form.price)
        absolute_gap = (
            minorant.absolute_gap(priced, found.coef, residuals, size * self.rows) / self.rows
        )
        if absolute_gap < math.inf and priced.weight.any():  # the bound is strictly convex
            found = replace(found, unique=True)
        return replace(
            evidence, candidate=found, absolute_gap=min(absolute_gap, evidence.absolute_gap)
        )

    def candidate(self, point: Point, count: int, bound: float) -> Candidate:
        w, b = self.problem.coefficients(point.v)
        return Candidate(w, b, count, bound=self.problem.scale * (bound + self.problem.offset))

    def judge(
        self, candidate: Candidate, bound_kind: str, residuals: Array | None = None
    ) -> Evidence:
        """The candidate's bound leaves out the least that the penalty can add, and `rows`."""
        w, form, least = candidate.coef, self.form, self.penalty.least
        if residuals is None:
            residuals = self.objective.residuals(w, candidate.intercept)
        value = (
            self.objective.loss(w, residuals) + form.penalty_term(self.penalty.value(w))
        ) / self.rows
        constant = form.penalty_term(least) / self.rows
        size = abs(value - constant) if math.isfinite(constant) else None
        found = Evidence(
            candidate,
            value,
            floor=self.objective.floor / self.rows,
            size=size,
            bound_kind=bound_kind,
        )
        if candidate.bound is None:
            return found
        return found.bounded_by(candidate.bound / self.rows + constant)

    def against(self, point: Candidate, solved: Solution) -> Evidence:
        """Against the global bound, though the solution may be only a local one."""
        with searching_for("certify"):
            found = self.judge(point, "branch and bound").bounded_by(self.proven.lower_bound)
        if self.form.allows(penalty_value := self.penalty.value(point.coef), self.penalty.least):
            return found
        infeasibility = f"P(w) = {penalty_value:.10g} exceeds the budget s = {self.form.limit:.10g}"
        return replace(found, infeasibility=infeasibility)

    def frontier(self, work: float = WORK) -> Frontier:
        limit = WorkLimit(work)
        return Frontier(self.problem, limit, lambda: self._lam_max(limit) / self.problem.scale)

    def lam_max(self) -> float:
        with searching_for("lam_max"):
            return self._lam_max(WorkLimit(WORK))

    def _lam_max(self, work_limit: WorkLimit, strict: bool = True) -> float:
        """Raises λ to where the optimum ties with w = 0, until w = 0 is itself the optimum.

        This is the iteration of Dinkelbach (1967), "On nonlinear fractional programming".
        """
        problem, known = self.problem, list[Point]()
        alone, lam = problem.A.T @ problem.t, 0.0
        if not problem.fits_fully(problem.zero):
            lam, _ = entry_level(
                lambda k: problem.under(self._at_level(k)).penalty, alone, 0.5 / problem.scale
            )
        while lam:
            # Just below a jump, the optimum is the point that the solution jumps to.
            here = self.at(PenalizedForm(lam * (1 - _BESIDE)))
            price = here.form.price / problem.scale
            known = [
                polished(here.problem, here.problem.point(x.v), price, math.inf) for x in known
            ]
            found = here.search(Effort(), work_limit, *known)
            if strict and not found.gap <= Effort().tol:
                raise ConvergenceError("the search over all coefficients reached its limit of work")
            known = [problem.locate(w := found.candidate.coef)]
            # Not a difference of two losses, which would cancel where the fit is weak.
            fitted = problem.A @ known[0].v
            gain = problem.scale * fitted @ (2 * problem.t - fitted)

            def surplus(level: float, w: Array = w, gain: float = gain) -> float:
                return gain - self._at_level(level).values(w).sum()

            if surplus(high := lam * (1 + _NO_RISE)) <= 0:
                return lam
            while surplus(high) > 0:
                high *= 4
            lam = scipy.optimize.brentq(surplus, lam, high, xtol=EPS * lam, rtol=4 * EPS)
        return 0.0
