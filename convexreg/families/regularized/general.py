"""The reference side of any readable model: the augmented Lagrangian method and Fenchel's bound."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convexreg.certificates.collinearity import hides_a_difference, nearly_dependent
from convexreg.certificates.duality import Bound, fenchel_bound
from convexreg.composite import (
    AffineMap,
    Composite,
    PrimalDual,
    cutting,
    domain,
    few_columns,
    hessian,
    lagrangian,
    operations,
)
from convexreg.composite.scales import Scales
from convexreg.composite.substitution import Substitution, centre, substitutions, takes_a_basis
from convexreg.composite.uniqueness import is_unique
from convexreg.core import fill, precise
from convexreg.core.arrays import Array, dense, with_exact_ties
from convexreg.core.candidate import Candidate
from convexreg.core.form import Form
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.cvx.reader import UnreadableError
from convexreg.families.regularized.terms import CentredTerms, ModelTerms, Problem

NEWTON, CUTTING = "augmented_lagrangian", "cutting_planes"

# A coefficient this far below the largest, each in its own units, is the rounding of a zero.
DUST = 1e-13
# With no coefficient above this share of its typical size, all of them are.
ALL_DUST = 1e-15
# Under a budget, only those that are also this far below the largest.
FAINT = 1e-9
# A gap that a second try, in an orthonormal basis, could not usefully improve.
CLOSED = 1e-10
# Below this gap, only the last digits of the dual point are missing, and few steps find them.
NEARLY_CLOSED, STEPS_AGAIN = 1e-4, 40
# An objective below this share of its usual size is an exact fit, with no digits left to gain.
EXACT = 1e-10


class _Run(NamedTuple):
    rounds: list[PrimalDual]
    bound: float
    excess: float  # of the last round's objective over the bound, as a share of that objective
    unique: bool | None = None


class General:
    """One for a model and its data, whatever λ or s."""

    def __init__(self, centred: CentredTerms) -> None:
        self.centred, self.model, self.data = centred, centred.model, centred.data
        self._latest: tuple[Form, _Run] | None = None

    @property
    def terms(self) -> ModelTerms:
        return self.centred.terms

    def refusals(self) -> dict[str, str | None]:
        """For each of its two methods, why it does not apply. At most one does."""
        if isinstance(read := self.centred.read, UnreadableError):
            return {NEWTON: str(read), CUTTING: str(read)}
        parts = Composite([*read.of_predictions.terms, *read.penalty, *read.sides], read.size)
        if cutting.applies(parts):
            return {
                NEWTON: "it needs the proximal operator of every function in the model",
                CUTTING: cutting.refusal(parts),
            }
        too_large = self._too_large(read) if read.size > hessian.MAX_DENSE_VARIABLES else None
        return {
            CUTTING: "it is only for a function whose proximal operator is unknown",
            NEWTON: too_large,
        }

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
                run = self._solved(problem, form, None, start if point.settled else None)
            yield replace(point, bound=run.bound, unique=run.unique)

    def least_penalty(self) -> float:
        """The smallest P(w) that the constraints allow; ∞ if they allow nothing."""
        terms = self.terms
        return operations.least(Composite([*terms.penalty, *terms.sides], terms.size))

    def _too_large(self, read: ModelTerms) -> str | None:
        """Judged on X itself, since the loss's terms would be a copy of it."""
        maps = [AffineMap(self.data.X), *(term.map for term in (*read.penalty, *read.sides))]
        return hessian.refusal(maps, read.size) or fill.refusal(self.data.X)

    def _start_near(self, form: Form) -> PrimalDual | None:
        """Along a path, each solve starts where the last one ended."""
        if self._latest is None:
            return None
        before, run = self._latest
        alike = before.budgeted == form.budgeted and before.level and form.level
        return run.rounds[-1] if alike and before != form and run.excess <= CLOSED else None

    def _solved(
        self, problem: Problem, form: Form, limit: int | None, start: PrimalDual | None
    ) -> _Run:
        runs: list[_Run] = []
        for substitution in self._substitutions(problem):
            begun = substitution.new(start) if start and not runs else None
            runs.append(self._run(problem, substitution, limit, begun, form))
            if runs[-1].excess <= CLOSED or limit or cutting.applies(problem):
                break
        warm = start is not None or problem.size >= few_columns.WORTHWHILE_FROM
        warm = warm and not cutting.applies(problem)
        if warm and len(runs) == 1 and runs[0].excess > DEFAULT_TOL and not limit:
            # Multipliers that start far too large cannot be undone. A limit makes it start at 0.
            runs.append(self._run(problem, substitution, lagrangian.MAX_STEPS, None, form))
        best = min(runs, key=lambda run: run.excess)
        self._latest = form, best._replace(bound=max(run.bound for run in runs))
        return self._latest[1]

    def _substitutions(self, problem: Problem) -> Iterator[Substitution]:
        """First with y centred. Then with the columns made orthonormal too, if they are few."""
        loss, size = problem.terms[0], problem.size
        origin = centre(loss, self.data.p, size) if self.model.intercept else np.zeros(size)
        yield from substitutions(problem, loss, origin)
        if separated := self._separated(problem, origin):
            yield separated

    def _separated(self, problem: Composite, origin: Array) -> Substitution | None:
        """In columns that show what X hides, if it does, and if they are few enough."""
        apart, p = nearly_dependent(self.data, self.model.intercept), self.data.p
        if not (apart and apart.hidden.any() and apart.resolved and takes_a_basis(problem)):
            return None
        basis = np.eye(problem.size)
        basis[:p, :p] = np.where(apart.dependent & ~apart.hidden, np.eye(p), dense(apart.T))
        if self.model.intercept:
            basis[p, :p] = precise.product(basis[:p, :p].T, self.centred.centres - apart.centre)
        return Substitution(problem, origin, basis)

    def _bound(self, problem: Composite, change: Substitution, point: PrimalDual) -> float:
        """A dual point is the same in any basis, so it is checked in one that hides nothing."""
        if hides_a_difference(self.data, self.model.intercept):
            if (separated := self._separated(problem, change.origin)) is None:
                return -np.inf
            change, point = separated, separated.new(change.original(point))
        return _best_bound(change.problem, point).lower_bound - change.rounding(point)

    def _run(
        self,
        problem: Problem,
        change: Substitution,
        limit: int | None,
        start: PrimalDual | None,
        form: Form,
    ) -> _Run:
        unique = None
        if cutting.applies(problem):
            relaxed, solution, last = cutting.minimize(change.problem, limit or cutting.MAX_ROUNDS)
            rounds, bound = [last], fenchel_bound(relaxed, solution).lower_bound
            hides = hides_a_difference(self.data, self.model.intercept)
            bound = -np.inf if hides else bound - change.rounding(last)
        else:
            intercept = np.arange(self.data.p, self.terms.fitted)
            rounds = list(
                lagrangian.iterates(change.problem, limit, start)
                if limit
                else few_columns.iterates(change.problem, intercept, start)
            )
            bound, last = self._bound(problem, change, rounds[-1]), rounds[-1]
            unique = is_unique(change.problem, last, self.data.p) if last.settled else None
        rounds = [change.original(point) for point in rounds]
        rounds[-1], objective = self._tidied(problem, rounds[-1], form)
        floor = EXACT * Scales.of(change.problem).objective
        excess = abs(objective - bound) / max(abs(objective), floor)
        return _Run(rounds, float(np.fmax(bound, -np.inf)), float(np.fmin(excess, np.inf)), unique)

    def _tidied(self, problem: Problem, point: PrimalDual, form: Form) -> tuple[PrimalDual, float]:
        """With exact zeros and ties where no single prox made them, and its objective."""
        objective = domain.objective(problem, point.x)
        if all(term.atom.smooth for term in problem.terms):
            return point, objective
        x, p = point.x.copy(), self.data.p
        sizes = np.abs(x[:p]) / Scales.of(problem).variables[:p]
        # A tiny budget does have tiny coefficients.
        faint = min(ALL_DUST, FAINT * sizes.max()) if 0 < form.limit < np.inf else ALL_DUST
        dust = sizes <= max(DUST * sizes.max(), faint)
        x[:p] = with_exact_ties(np.where(dust, 0.0, x[:p]))
        if (tidy := domain.objective(problem, x)) <= objective + DUST * abs(objective):
            return replace(point, x=x), tidy
        return point, objective

    def _candidate(
        self, problem: Problem, form: Form, point: PrimalDual, bound: float
    ) -> Candidate:
        terms, x = self.terms, point.x.copy()
        w, b = terms.coefficients(self.centred.with_intercept(*terms.coefficients(x), -1))
        price, own = terms.price(problem, point), terms.penalty_variables
        # With no price on P, nothing has held its own variables to their best values.
        if len(x[own]) and point.settled and not form.lam(price):
            best = operations.completed(self.model.penalty.terms(self.data.p), w)
            x[own] = best[self.data.p :]
        return Candidate(
            w + 0.0,
            b,
            point.iterations,
            price,
            point.settled,
            bound,
            side_multipliers=terms.multipliers(problem, point),
            auxiliary=x[terms.fitted :],
        )


def _best_bound(problem: Composite, point: PrimalDual) -> Bound:
    """Very short last steps sharpen x but blur the dual point. Starting again restores it."""
    bound = fenchel_bound(problem, point)
    size = abs(bound.objective)
    if not (point.settled and CLOSED * size < bound.excess < NEARLY_CLOSED * size):
        return bound
    *_, again = lagrangian.iterates(problem, STEPS_AGAIN, point)
    second = fenchel_bound(problem, replace(point, duals=again.duals))
    return min(bound, second, key=lambda each: each.excess)
