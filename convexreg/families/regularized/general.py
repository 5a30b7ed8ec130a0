"""The reference side of any readable model: `ByTerms`, on columns that are centred or separated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from convexreg.certificates.collinearity import hides_a_difference, nearly_dependent
from convexreg.composite import (
    AffineMap,
    Composite,
    PrimalDual,
    cutting,
    hessian,
    operations,
)
from convexreg.composite.substitution import Substitution, centre, substitutions, takes_a_basis
from convexreg.core import fill, precise
from convexreg.core.arrays import Array, dense
from convexreg.core.candidate import Candidate
from convexreg.core.form import Form, PenalizedForm
from convexreg.cvx.reader import UnreadableError
from convexreg.families.regularized import costs
from convexreg.families.regularized.terms import CentredTerms, ModelTerms, Problem
from convexreg.solving.by_terms import CLOSED, CUTTING, NEWTON, ByTerms, Run, refusals
from convexreg.solving.method import Cost


class General(ByTerms):
    """One for a model and its data, whatever λ or s."""

    def __init__(self, centred: CentredTerms) -> None:
        super().__init__(centred.data.p * centred.data.k)
        self.centred, self.model, self.data = centred, centred.model, centred.data
        self._latest: tuple[Form, Run] | None = None

    @property
    def terms(self) -> ModelTerms:
        return self.centred.terms

    def refusals(self) -> dict[str, str | None]:
        """For each of its two methods, why it does not apply. At most one does."""
        if isinstance(read := self.centred.read, UnreadableError):
            return {NEWTON: str(read), CUTTING: str(read)}
        parts = Composite([*read.of_predictions.terms, *read.penalty, *read.sides], read.size)
        too_large = self._too_large(read) if read.size > hessian.MAX_DENSE_VARIABLES else None
        return refusals(parts, too_large)

    def cost(self, work: costs.Work, form: Form, fill: float) -> Cost | None:
        if isinstance(read := self.centred.read, UnreadableError):
            return None
        others = [*(read.penalty if form != PenalizedForm(0.0) else []), *read.sides]
        return costs.augmented_lagrangian(work, read.of_predictions.terms, others, fill)

    def candidates(self, form: Form, limit: int | None, history: bool) -> Iterator[Candidate]:
        """The last round, or every round. `limit` counts Newton steps, or rounds of cuts."""
        problem = self.centred.problem(form)
        run = self._solved(problem, form, limit, self._start_near(form))
        for point in run.rounds[:-1] if history else ():
            yield self._candidate(problem, form, point, run.bound)
        last = self._candidate(problem, form, run.rounds[-1], run.bound)
        yield replace(last, unique=run.unique)

    def bounded(self, form: Form, points: Iterable[Candidate]) -> Iterator[Candidate]:
        """For a method that has no dual point. Newton steps from its first point find one."""
        run = self._latest[1] if self._latest and self._latest[0] == form else None
        for point in points:
            if run is None:
                problem, x = self.centred.problem(form), np.zeros(self.terms.size)
                x[: self.terms.fitted] = self.centred.with_intercept(
                    point.coef, point.intercept, +1
                )
                start = PrimalDual(x, [np.zeros(term.shape) for term in problem.terms])
                run = self._solved(problem, form, None, start if point.stationary else None)
            yield replace(point, bound=run.bound, unique=run.unique)

    def least_penalty(self) -> float:
        """The smallest P(w) that the constraints allow; ∞ if they allow nothing."""
        terms = self.terms
        return operations.least(Composite([*terms.penalty, *terms.sides], terms.size))

    def _too_large(self, read: ModelTerms) -> str | None:
        """Judged on X itself, since the loss's terms would be a copy of it."""
        maps = [AffineMap(self.data.X)] * self.data.k
        maps += [term.map for term in (*read.penalty, *read.sides)]
        return hessian.refusal(maps, read.size) or fill.refusal(self.data.X)

    def _start_near(self, form: Form) -> PrimalDual | None:
        """Along a path, each solve starts where the last one ended."""
        if self._latest is None:
            return None
        before, run = self._latest
        alike = before.kind == form.kind and before.level and form.level
        return run.rounds[-1] if alike and before != form and run.absolute_gap <= CLOSED else None

    def _solved(
        self, problem: Problem, form: Form, limit: int | None, start: PrimalDual | None
    ) -> Run:
        intercept = np.arange(self.count, self.terms.fitted) if form.kind != "dantzig" else None
        run = self.solve(problem, limit, start, intercept, tiny=0 < form.limit < np.inf)
        if cutting.applies(problem) and hides_a_difference(self.data, self.model.ignores_a_shift):
            run = run._replace(bound=-np.inf)
        self._latest = form, run
        return run

    def substitutions(self, problem: Composite) -> Iterator[Substitution]:
        """First with y centred. Then with the columns made orthonormal too, if they are few."""
        loss, size = self.terms.loss[0], problem.size
        intercepts = range(self.count, self.terms.fitted)
        origin = sum((centre(loss, column, size) for column in intercepts), np.zeros(size))
        yield from substitutions(problem, loss, origin)
        if separated := self._separated(problem, origin):
            yield separated

    def _separated(self, problem: Composite, origin: Array) -> Substitution | None:
        """In columns that show what X hides, if it does, and if they are few enough."""
        apart, p = nearly_dependent(self.data, self.model.ignores_a_shift), self.data.p
        if not (apart and apart.hidden.any() and apart.resolved and takes_a_basis(problem)):
            return None
        basis = np.eye(p + self.model.intercept)
        basis[:p, :p] = np.where(apart.dependent & ~apart.hidden, np.eye(p), dense(apart.T))
        if self.model.intercept:
            basis[p, :p] = precise.product(basis[:p, :p].T, self.centred.centres - apart.centre)
        whole, fitted = np.eye(problem.size), slice(self.terms.fitted)
        whole[fitted, fitted] = np.kron(basis, np.eye(self.data.k))
        return Substitution(problem, origin, whole)

    def bound(self, problem: Composite, change: Substitution, point: PrimalDual) -> float:
        """A dual point is the same in any basis, so it is checked in one that hides nothing."""
        if hides_a_difference(self.data, self.model.ignores_a_shift):
            if (separated := self._separated(problem, change.origin)) is None:
                return -np.inf
            change, point = separated, separated.new(change.original(point))
        return super().bound(problem, change, point)

    def _candidate(
        self, problem: Problem, form: Form, point: PrimalDual, bound: float
    ) -> Candidate:
        terms, x = self.terms, point.x.copy()
        w, b = terms.coefficients(self.centred.with_intercept(*terms.coefficients(x), -1))
        price, own = terms.price(problem, point), terms.penalty_variables
        if form.kind == "dantzig":  # the multiplier of ‖Xᵀr‖∞ ≤ λ, from those of its entries
            price = float(np.abs(point.duals[0]).sum())
        # With no price on P, nothing has held its own variables to their best values.
        if len(x[own]) and point.stationary and not (form.price or price):
            best = operations.completed(self.model.penalty.terms(w.shape), w.ravel())
            x[own] = best[w.size :]
        return Candidate(
            w + 0.0,
            b,
            point.iterations,
            price,
            point.stationary,
            bound,
            side_multipliers=terms.multipliers(problem, point),
            auxiliary=x[terms.fitted :],
        )
