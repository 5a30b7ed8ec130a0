"""A plain problem on trial: the answer is the values that its variables hold."""

from __future__ import annotations

import functools

import numpy as np

from convexreg.checks.optimality.balance import balance
from convexreg.checks.optimality.rows import Table, constraint_rows
from convexreg.checks.trial import Answer, Grade
from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate
from convexreg.core.results.conditions import Condition
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.cvx.silence import quietly
from convexreg.families.plain.problem import entries_of
from convexreg.families.plain.program import PlainProgram
from convexreg.solving.method import Effort

# An entry that only one term reads has no slope at the optimum to measure its error against. This
# share of its usual slope stands in.
_USUAL = 0.1
_NEARBY = 100  # times tol: a point that was moved further is another point


class ProblemTrial:
    """What `certify` and `kkt` ask of a `Trial`, for a problem that has no separate data."""

    data = None

    def __init__(self, task: PlainProgram, tol: float) -> None:
        self.task, self.model, self.tol = task, task.model, tol

    @functools.cached_property
    def best(self) -> Solution:
        return self.task.solve(effort=Effort(min(self.tol, DEFAULT_TOL)), strict=False)

    def intercept(self, answer: Answer) -> None:
        return None

    def grade(self, answer: Answer) -> Grade:
        with quietly():
            found = self.task.against(Candidate(answer.coef), self.best, self.tol)
        return Grade(found.objective, found.gap, found.infeasibility, np.inf)

    def held(self) -> Answer:
        model = self.model
        with quietly():
            pairs = zip(model.names, model.given_variables, strict=True)
            if empty := [name for name, variable in pairs if variable.value is None]:
                raise ValueError(
                    f"The variable {empty[0]} has no value to judge. Call problem.solve() first, "
                    "or set its .value."
                )
        entries = entries_of(model.given_variables)
        for j in np.flatnonzero(~np.isfinite(entries))[:1]:
            raise ValueError(f"{model.labels[j]} holds {entries[j]}; every value must be finite.")
        return Answer(entries)


def problem_table(trial: ProblemTrial, answer: Answer, tol: float) -> Table:
    """The multipliers are those that come nearest to balancing the slopes at this point."""
    terms, best = trial.task.terms, trial.best
    names = [trial.model.labels[j] for j in terms.first_entries]
    x, optimum = (terms.point(np.asarray(each.coef))[: terms.count] for each in (answer, best))
    typical = terms.scales.variables[: terms.count]
    at = balance(terms.composite, x, _sizes(typical, optimum), tol)
    # One that only constraints read takes its usual slope from the objective as a whole.
    usual = np.where(at.usual > 0, at.usual, terms.scales.objective / typical)
    violations = np.abs(at.residual) / (at.forces + _USUAL * usual)
    rows = [
        Condition("variable", name, "slope of the Lagrangian = 0", value, slope, 0.0, None, off)
        for name, value, slope, off in zip(names, x, at.residual, violations, strict=True)
    ]
    for term, z in zip(terms.composite.terms, at.duals, strict=True):
        if term.atom.indicator and (term.name or term.map.columns <= terms.count):
            title = f"constraints[{term.name}]" if term.name else "implied"
            rows += constraint_rows(term, z, at, names, title)
    near = np.all(np.abs(at.moved[: terms.count] - x) <= _NEARBY * tol * at.sizes)
    at_optimum = best.converged and np.all(np.abs(x - optimum) <= tol**2 * at.sizes)
    nearby = Answer(terms.entries(at.moved)) if near else answer
    return Table(rows, None, nearby, conclusive=at.converged and not at_optimum)


def _sizes(typical: Array, optimum: Array) -> Array:
    """The typical sizes, scaled so that the solution is about as large."""
    return typical * (np.max(np.abs(optimum) / typical) or 1.0)
