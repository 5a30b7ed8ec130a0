"""A plain problem as a `Program`: CVXPY's solvers on one side, and its terms on the other."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.composite import hessian
from convexreg.conic import solvers
from convexreg.conic.compiled import Compiled
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.problem import ProblemSolution
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import FEASIBILITY
from convexreg.cvx.lifting import lifted
from convexreg.cvx.silence import quietly
from convexreg.families.plain import refutation
from convexreg.families.plain.problem import PlainProblem, entries_of
from convexreg.families.plain.terms import PlainTerms
from convexreg.formulations import Formulation
from convexreg.solving import by_terms
from convexreg.solving.loop import retry
from convexreg.solving.method import Cost, Effort, Method
from convexreg.solving.program import Program

NOT_UNIQUE = "The solution is not unique: other values of the variables are as good."
_FAINT = 1e-5  # of the largest entry: one that is larger is not a solver's noise
_NO_RISE = 1e-12  # of the objective: the rounding of a long sum
_SHARP = 1e-10  # a gap at which a second try at polishing could add little


class PlainProgram(Program):
    """Its evidence is on the objective as minimized, without its constant."""

    remedy = (
        "The optimum may be approached but never reached, as that of exp(x) is, or the constraints "
        "may leave almost no room. If neither is so, try a larger tol"
    )

    def __init__(self, model: PlainProblem) -> None:
        self.model = model
        with quietly():
            self.terms = PlainTerms(model)

    def formulate(self) -> Formulation:
        """As the user wrote it, in the copy's variables."""
        model = self.model
        whole = model.objective + model.constant if model.constant else model.objective
        objective = cp.Minimize(whole) if model.sense > 0 else cp.Maximize(-whole)
        return Formulation(
            cp.Problem(objective, model.constraints),
            dict(zip(model.names, model.variables, strict=True)),
            {f"constraints[{k}]": each for k, each in enumerate(model.constraints)},
        )

    def read(self, solved: Any = None) -> Candidate:
        """The point that the copy's variables hold."""
        return Candidate(entries_of(self.model.variables))

    def methods(self) -> Mapping[str, Method]:
        conic = {name: Method("cvxpy", solvers.not_installed(name)) for name in solvers.SOLVERS}
        conic["clarabel"] = Method("cvxpy", cost=Cost(0.01, "it takes every kind of cone"))
        problem = self.terms.composite
        refusals = by_terms.refusals(problem, hessian.refusal(problem.maps, problem.size))
        return conic | {name: Method("reference", why) for name, why in refusals.items()}

    def meaning(self, asked: str | None) -> str:
        return "auto" if asked is None else asked

    def offered(self, asked: str) -> Mapping[str, Method]:
        """Clarabel's dual point can be too rough for a matrix, so the reference stands by."""
        known = dict(self.methods())
        if asked == "auto":
            second = Cost(1.0, "it needs no cones")
            known[by_terms.NEWTON] = known[by_terms.NEWTON]._replace(side="cvxpy", cost=second)
        return known

    def explained(self, asked: str, fit: Solution) -> Solution:
        return fit

    def against(self, point: Candidate, solved: Solution, tol: float = FEASIBILITY) -> Evidence:
        """Another solver leaves noise of about `tol` where a 0 belongs, and in its constraints."""
        assert isinstance(solved, ProblemSolution)
        tol, bound = max(tol, FEASIBILITY), solved.net_bound
        given = best = self.terms.measure(point, tol).bounded_by(bound)
        for entries in self.terms.with_zeros(point.coef, 100 * tol) if given.gap > tol else ():
            tidy = self.terms.measure(Candidate(entries), tol).bounded_by(bound)
            if np.isfinite(moved := abs(given.objective - tidy.objective)) and tidy.objective:
                tidy = replace(tidy, absolute_gap=tidy.absolute_gap + moved)
            best = min(best, tidy, key=lambda each: each.gap)
        return replace(best, objective=self._stated(given.objective), size=best.size or 0.0)

    def _stated(self, net: float) -> float:
        return self.model.sense * (net + self.model.constant) + 0.0

    def _run(self, method: str, effort: Effort) -> Solution:
        conic = method in solvers.SOLVERS
        points = self._by_cvxpy(method, effort) if conic else self._by_terms(effort)
        with quietly():
            best = retry(
                self._with_best_bound(points),
                self._judged,
                effort.tol,
                lambda found: int(not found.candidate.stationary and found.gap > _SHARP),
            )
            if conic and best and best.gap <= effort.tol and not best.candidate.stationary:
                best = self._solved_for_the_rest(best, method, effort.tol)
        if best is None or not best.gap <= effort.tol:
            self._refuse_if_refuted()
        if best is None:
            raise ConvergenceError(
                f"it returned no solution ({', '.join(set(self._compiled.statuses))})"
            )
        return self._solution(method, best, effort.tol)

    @functools.cached_property
    def _compiled(self) -> Compiled:
        return compiled(self.model)

    def _by_cvxpy(self, solver: str, effort: Effort) -> Iterator[Candidate]:
        efforts = solvers.EFFORTS[: 2 if effort.brief and solver != "clarabel" else None]
        for attempt in self._compiled.attempts(solver, efforts):
            duals = [constraint.dual_value for constraint in self.model.constraints]
            yield replace(
                self.read(),
                iterations=attempt.iterations,
                stationary=attempt.polished is not None,
                bound=attempt.bound,
                unique=self._compiled.is_unique(attempt, *self.model.variables),
                dual=[
                    list(map(np.array, z)) if isinstance(z, list) else np.array(z) for z in duals
                ],
            )

    def _by_terms(self, effort: Effort) -> Iterator[Candidate]:
        cones = any(len(each.dual_variables) > 1 for each in self.model.constraints)
        terms = PlainTerms(self.model, slacks=True) if cones else self.terms
        if not terms.composite.terms:  # a constant, with no constraints
            yield Candidate(terms.entries(np.zeros(terms.count)), unique=False, dual=[])
            return
        run = by_terms.ByTerms(terms.count).solve(terms.composite, effort.max_iter)
        last = run.rounds[-1]
        yield Candidate(
            terms.entries(last.x),
            iterations=last.iterations,
            stationary=last.stationary,
            bound=run.bound,
            unique=run.unique,
            dual=terms.multipliers(last),
        )

    def _with_best_bound(self, points: Iterable[Candidate]) -> Iterator[Candidate]:
        bound = self.terms.least
        for point in points:
            bound = float(np.fmax(bound, -np.inf if point.bound is None else point.bound))
            yield replace(point, bound=bound)

    def _judged(self, point: Candidate) -> Evidence:
        """With as many exact zeros as leave it feasible and no worse."""
        found = self.terms.measure(point).bounded_by(point.bound)
        rough = not point.stationary or found.gap > _SHARP
        for entries in self.terms.with_zeros(point.coef, _FAINT) if rough else ():
            tidy = self.terms.measure(replace(point, coef=entries)).bounded_by(point.bound)
            if not tidy.infeasibility and tidy.gap <= found.gap + _NO_RISE:
                return tidy
        return found

    def _solved_for_the_rest(self, found: Evidence, solver: str, tol: float) -> Evidence:
        """Where zeroing the faint entries alone breaks a constraint, the others must move too."""
        point, model = found.candidate, self.model
        zeroed = next(self.terms.with_zeros(point.coef, _FAINT), None)
        if zeroed is None:
            return found
        pairs = zip(model.variables, model.named(zeroed == 0).values(), strict=True)
        held = [cp.vec(v, order="C")[np.flatnonzero(at)] == 0 for v, at in pairs if at.any()]
        narrowed = compiled(model.with_parts(constraints=model.constraints + held))
        for _ in narrowed.attempts(solver, solvers.EFFORTS[1:2]):
            moved = replace(point, coef=np.where(zeroed == 0, 0.0, self.read().coef))
            tidy = self.terms.measure(moved).bounded_by(point.bound)
            if tidy.gap <= min(max(found.gap, _SHARP), tol):
                return tidy
        return found

    @functools.cached_property
    def _refutation(self) -> ValueError | None:
        with quietly():
            return refutation.of(self.model, compiled)

    def _refuse_if_refuted(self) -> None:
        if self._refutation is not None:
            raise self._refutation

    def _solution(self, method: str, best: Evidence, tol: float) -> Solution:
        model, point = self.model, best.candidate
        unique = point.unique if best.gap <= tol else None
        plain = self.report(
            method,
            best,
            tol,
            model=model,
            intercept=None,
            objective=self._stated(best.objective),
            lower_bound=self._stated(best.lower_bound) if model.sense > 0 else None,
            unique=unique,
            variables=model.named(point.coef),
            multipliers=point.dual,
            feature_names=model.labels,
            notes=[NOT_UNIQUE] if unique is False else [],
            _inputs=None,
        )
        return ProblemSolution(**vars(plain), net_bound=best.lower_bound)


def compiled(model: PlainProblem) -> Compiled:
    (objective, *constraints), added = lifted([model.objective, *model.constraints])
    for stated, lifted_one in zip(model.constraints, constraints, strict=True):
        lifted_one.dual_variables = stated.dual_variables  # so that the multipliers reach them
    return Compiled(cp.Problem(cp.Minimize(objective), constraints + added))
