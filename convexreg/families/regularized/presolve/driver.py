"""Presolves a regularized model, solves it through CVXPY and proposes coefficients."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.certificates.collinearity import hides_a_difference, nearly_dependent
from convexreg.conic.compiled import quietly
from convexreg.conic.solvers import EFFORTS
from convexreg.core import fill
from convexreg.core.arrays import Array, thinned
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.core.errors import NotApplicableError
from convexreg.core.form import Form, PenalizedForm
from convexreg.families.regularized import costs
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.presolve.newton import Newton, can_narrow
from convexreg.families.regularized.presolve.problem import Problem, reach_of
from convexreg.families.regularized.presolve.reduction import Reduced, compresses, reduce
from convexreg.families.regularized.presolve.working_set import WorkingSet
from convexreg.losses import Squared
from convexreg.solving.method import Cost

MAX_ENTRIES = 10_000_000  # of the data that reaches the solver, which takes about 300 bytes each
_SLIGHT_FILL = 50_000  # entries of a factor, too few to be worth a closer count
_FEW_COLUMNS = 100
_NEWTON_FROM = 10_000  # entries of X; below this one solve of the whole is quicker than its steps
_BEFORE_NEWTON = 2  # proposals from the whole problem; the later ones can take SCS minutes

_Key = tuple[tuple[str, bool], int, bytes]  # the form, the restatement and the columns


class _Restated(NamedTuple):
    reduced: Reduced
    bounds: bool  # whether a solver's bound on it holds for the user's data


class Presolver:
    """Reduces the data once, and compiles once for any number of values of λ or of s."""

    _efforts: Sequence[int] = EFFORTS

    def __init__(
        self,
        model: Regularized,
        data: Dataset,
        needs_bound: bool = True,
        penalty_term: Callable[[Candidate, Form], float] | None = None,
    ) -> None:
        """`penalty_term`, for Newton's bound, is the objective less the loss; ∞ if infeasible."""
        self._model, self._given, self._needs_bound = model, data, needs_bound
        self._penalty_term = penalty_term
        self._problems: dict[_Key, Problem] = {}
        self._restated: dict[tuple[Dataset, bool], list[Reduced]] = {}
        self._chosen: tuple[bytes, Dataset] | None = None
        self.statuses: list[str] = []
        self.hint: str | None = None

    @functools.cached_property
    def _data(self) -> Dataset:
        """Centring would fill in an X that is stored in full but nearly all zeros."""
        X = thinned(self._given.X)
        return self._given if X is self._given.X else replace(self._given, X=X)

    @functools.cached_property
    def _reduced(self) -> Reduced:
        if self._data.rows <= self._data.p:
            self._refuse_if_large(self._data, unless=self._restricts)
        with quietly():
            return reduce(self._model, self._data)

    def _restatements(self, working: WorkingSet | None, form: Form) -> Iterator[_Restated]:
        """Data with the same minimizer, in the order to try. Each is made only when needed."""
        data = self._data if working is None else self._on_columns(working.columns)
        hides = self._hides(data, form)
        for separated in (True, False) if hides else (False, True):
            if (key := (data, separated)) not in self._restated:
                with quietly():
                    reduced = self._separated(data) if separated else self._plain(working)
                    tamed = reduced and reduced.without_far_rows()
                self._restated[key] = [each for each in (tamed, reduced) if each]
            for reduced in self._restated[key]:
                apart = reduced.separation
                # A tilt belongs in the objective, and Xᵀr is not the same on separated columns.
                if (form.counts_loss or not reduced.tilt) and not (
                    apart and form.kind == "dantzig"
                ):
                    yield _Restated(reduced, apart.resolved if apart else not hides)

    def _is_numerical(self, form: Form) -> bool:
        """Whether the solver must give the bound."""
        return self._needs_bound or form.limit == 0 or not form.counts_loss

    def _hides(self, data: Dataset, form: Form) -> bool:
        return self._is_numerical(form) and hides_a_difference(data, self._model.ignores_a_shift)

    def _plain(self, working: WorkingSet | None) -> Reduced:
        return self._reduced if working is None else self._reduced.restrict(working.columns)

    def _separated(self, data: Dataset) -> Reduced | None:
        if (apart := nearly_dependent(data, self._model.ignores_a_shift)) is None:
            return None
        counted = data.take(np.flatnonzero(data.u))
        reduced = reduce(self._model, Dataset(apart.Z, counted.y, counted.weights))
        return replace(reduced, separation=apart)

    def _on_columns(self, columns: Array) -> Dataset:
        """The same object for the same columns, so that what is known of them is kept."""
        if self._chosen is None or self._chosen[0] != columns.tobytes():
            self._restated = {k: v for k, v in self._restated.items() if k[0] is self._data}
            chosen = Dataset(self._data.X[:, columns], self._data.y, self._data.weights)
            self._chosen = columns.tobytes(), chosen
        return self._chosen[1]

    @functools.cached_property
    def _working_set(self) -> WorkingSet | None:
        return WorkingSet.where_it_helps(self._model, self._data.shape)

    @functools.cached_property
    def _steps_working_set(self) -> WorkingSet | None:
        """For Newton's least-squares problems, which have no closed-form bound to lean on."""
        working = WorkingSet.where_it_helps(self._model.replace(loss=Squared()), self._data.shape)
        return working if working and working.term else None

    @functools.cached_property
    def _newton(self) -> Newton:
        return Newton(self._reduced)

    @property
    def _restricts(self) -> bool:
        squared = self._model.loss.is_squared
        return (self._working_set if squared else self._steps_working_set) is not None

    @functools.cached_property
    def fill(self) -> float:
        """The size of the factor of sparse data, with all its columns."""
        return fill.fill(self._data.X, _SLIGHT_FILL) if self._data.is_sparse else 0.0

    def costs(self, work: costs.Work, form: Form) -> dict[str, Cost | None]:
        """Of the solvers that are worth trying first."""
        work = work._replace(entries=self._data.X.size * self._data.k, sparse=self._data.is_sparse)
        stepwise = work.entries >= _NEWTON_FROM and (work.smooth or can_narrow(self._data))
        reduces = work.squared or (stepwise and form.counts_loss and work.k == 1)
        # On few columns the working set changes little, and finding it would cost more.
        priced = form.counts_loss and form != PenalizedForm(0.0)
        restricted = reduces and work.p > _FEW_COLUMNS and priced and self._restricts
        compressed = reduces and compresses(self._data)
        interior = costs.interior_point(work, compressed, restricted, self.fill)
        return {
            "clarabel": interior,
            "scs": None if restricted else costs.splitting(work, interior),
        }

    def iterates(self, solver: str, form: Form) -> Iterator[Candidate]:
        """Ever more careful proposals."""
        if not form.counts_loss:  # The other reductions rest on the loss's part in the objective.
            return self._proposals(solver, form)
        whole = self._at_once(solver, form)
        if self._model.loss.is_squared or self._hides(self._data, form):
            return whole
        large = self._data.X.size >= _NEWTON_FROM
        quicker = large and (compresses(self._data) or self._steps_working_set is not None)
        # On small data it is the second resort, for units in which a solver cannot see the loss.
        first = itertools.islice(whole, 0 if quicker else _BEFORE_NEWTON)
        return itertools.chain(first, self._by_newton(solver, form), whole)

    def _by_newton(self, solver: str, form: Form) -> Iterator[Candidate]:
        if (penalty_term := self._penalty_term) is None or not self._newton.applies:
            return

        def solve(part: Reduced, needs_bound: bool) -> Iterator[Candidate]:
            working = self._steps_working_set if part.model.loss.is_squared else None
            return _Step(part, needs_bound, working)._at_once(solver, form)

        yield from self._newton.iterates(solve, lambda found: penalty_term(found, form))

    def _at_once(self, solver: str, form: Form) -> Iterator[Candidate]:
        working = None if form == PenalizedForm(0.0) else self._working_set
        if working is None:
            yield from self._proposals(solver, form)
        else:
            yield from self._on_working_set(working, solver, form)
        if 0 < form.limit < np.inf:  # A budget far too large to bind can defeat the scaling.
            statuses, hint = self.statuses, self.hint
            for free in self._proposals(solver, PenalizedForm(0.0)):
                yield replace(free, multiplier=0.0, stationary=False)
            self.statuses, self.hint = statuses, hint
        if form.price and self._needs_bound:
            yield from self._at_lower_prices(solver, form.price)

    def _at_lower_prices(self, solver: str, lam: float) -> Iterator[Candidate]:
        """Far past λ_max the multipliers drown the gradient, and a lower λ has the same solution.

        Its bound holds too, as long as P ≥ 0.
        """
        holds = self._model.penalty.build(cp.Variable(self._data.shape))[0].is_nonneg()
        statuses, hint = self.statuses, self.hint
        reach = reach_of(self._reduced, cp.Variable(self._data.shape))
        natural = reach.worth / reach.sizes[reach.sizes > 0].min(initial=np.inf) if reach else 0
        for lower in natural * np.array([10, 1e3, 1e5]):
            if 0 < lower < lam:
                for tame in itertools.islice(self._proposals(solver, PenalizedForm(lower)), 2):
                    yield tame if holds else replace(tame, bound=None, stationary=False)
        self.statuses, self.hint = statuses, hint

    def _on_working_set(self, working: WorkingSet, solver: str, form: Form) -> Iterator[Candidate]:
        reduced, penalty_value = self._reduced, 0
        working.start(reduced, form.price)
        grown = True
        while grown:
            grown = False
            for iterate in self._proposals(solver, form, working):
                price = form.lam(iterate.multiplier)
                iterate = replace(iterate, iterations=penalty_value + iterate.iterations)
                if price is not None and working.grow(
                    iterate.coef, reduced.negative_gradient(iterate.coef), price
                ):
                    grown, penalty_value = True, iterate.iterations
                    break
                yield iterate

    def _proposals(
        self, solver: str, form: Form, working: WorkingSet | None = None
    ) -> Iterator[Candidate]:
        kind, level = (form.kind, form.limit == 0), form.level
        columns = np.arange(self._data.p) if working is None else working.columns
        for count, (reduced, bounds) in enumerate(self._restatements(working, form)):
            key = kind, count, columns.tobytes()
            if key not in self._problems or not self._problems[key].takes(level):
                self._add_problem(key, reduced, form, working)
            problem = self._problems[key]
            for attempt in problem.attempts(solver, level, self._efforts):
                if (iterate := problem.read(attempt, form)) is None:
                    break
                w = np.zeros(self._data.shape)
                w[columns] = iterate.coef
                yield replace(iterate, coef=w, bound=iterate.bound if bounds else -np.inf)
            self.statuses, self.hint = problem.compiled.statuses, problem.compiled.hint

    def _add_problem(
        self, key: _Key, reduced: Reduced, form: Form, working: WorkingSet | None
    ) -> None:
        """It replaces the problem of the same form on other columns."""
        penalty, swept = self._model.penalty, key in self._problems
        if working is not None:
            with quietly():
                penalty = working.restricted_penalty()
        self._refuse_if_large(reduced.data)
        self._problems = {k: v for k, v in self._problems.items() if k[:2] != key[:2]}
        self._problems[key] = Problem(
            reduced, penalty, form, swept, self._needs_bound or not form.counts_loss
        )

    @staticmethod
    def _refuse_if_large(data: Dataset, unless: bool = False) -> None:
        if not unless and (reason := fill.refusal(data.X)):
            raise NotApplicableError(reason)
        if (entries := data.X.size * data.k) > MAX_ENTRIES and not unless:
            raise NotApplicableError(
                f"CVXPY would get {entries:,} entries of X, past its limit of "
                f"{MAX_ENTRIES:,}; use method='auto' for a method that does without CVXPY"
            )


class _Step(Presolver):
    """For data that is reduced already, and stands for the user's near one point."""

    def __init__(self, reduced: Reduced, needs_bound: bool, working: WorkingSet | None) -> None:
        super().__init__(reduced.model, reduced.data, needs_bound)
        self._reduced, self._working_set = reduced, working
        if not reduced.model.loss.is_squared:  # Rows so near their kinks take care to tell apart.
            self._efforts = EFFORTS[1:]

    def _restatements(self, working: WorkingSet | None, form: Form) -> Iterator[_Restated]:
        hides = working is not None and self._hides(self._on_columns(working.columns), form)
        with quietly():
            reduced = self._plain(working)
        yield _Restated(reduced, not hides)
