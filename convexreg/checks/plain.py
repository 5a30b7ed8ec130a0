"""`certify` and `kkt`, on the values that a plain problem's variables hold."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.checks.optimality.balance import balance
from convexreg.checks.optimality.rows import constraint_rows
from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.certificate import Certificate
from convexreg.core.results.conditions import Condition, Conditions
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.cvx.silence import quietly
from convexreg.families.plain.problem import entries_of
from convexreg.families.plain.program import PlainProgram
from convexreg.solving.method import Effort
from convexreg.verbs import program_for

# An entry that only one term reads has no slope at the optimum to measure its error against. This
# share of its usual slope stands in.
_USUAL = 0.1
_NEARBY = 100  # times tol: a point that was moved further is another point


def program_of(problem: cp.Problem, *unwanted: Any) -> PlainProgram:
    if any(given is not None for given in unwanted):
        raise ValueError(
            "A CVXPY problem holds its own data and values, so X, y, coef, intercept and "
            "sample_weight must be left out. Set each variable's .value to what you want judged."
        )
    return program_for(problem, None, None)


def certify(program: PlainProgram, tol: float) -> Certificate:
    point = Candidate(_held(program))
    best = program.solve(effort=Effort(min(tol, DEFAULT_TOL)), strict=False)
    found = program.against(point, best, tol)
    if (
        not (found.gap <= tol or found.infeasibility or best.converged)
        and found.gap <= 2 * best.gap
    ):
        raise ConvergenceError(
            f"The variables are within {found.gap:.1e} of optimal, but our own solve stopped at a "
            f"gap of {best.gap:.1e}, so tol={tol:g} cannot be decided. Raise tol.",
            best,
        )
    if found.gap <= tol:
        diagnosis = f"optimal: the duality gap is {found.gap:.1e}."
    elif found.infeasibility:
        diagnosis = f"infeasible: {found.infeasibility}. The optimum is {best.objective:.10g}."
    else:
        diagnosis = (
            f"not optimal: the objective is {found.objective:.10g}, and the optimum is "
            f"{best.objective:.10g}. The duality gap is {found.gap:.1e}, above tol={tol:g}."
        )
    return Certificate(
        model=program.model,
        optimal=bool(found.gap <= tol),
        gap=float(found.gap),
        lam=None,
        diagnosis=diagnosis,
        objective=float(found.objective),
        intercept=None,
    )


def kkt(program: PlainProgram, tol: float) -> Conditions:
    """The multipliers are those that come nearest to balancing the slopes at this point."""
    terms, entries, best = program.terms, _held(program), program.solve(strict=False)
    names = [program.model.labels[j] for j in terms.first_entries]
    with quietly():
        x, optimum = (terms.point(each)[: terms.count] for each in (entries, np.asarray(best.coef)))
        at = balance(
            terms.composite, x, _sizes(terms.scales.variables[: terms.count], optimum), tol
        )
        # One that only constraints read takes its usual slope from the objective as a whole.
        whole = terms.scales.objective / terms.scales.variables[: terms.count]
        usual = np.where(at.usual > 0, at.usual, whole)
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
        points = [entries, terms.entries(at.moved)] if near else [entries]
        grades = [program.against(Candidate(each), best, tol) for each in points]
    sides = grades[0].objective, best.bound or 0.0
    gap = min(each.gap for each in grades)
    rows.append(Condition("gap", "objective", "objective = bound", None, *sides, None, gap))
    marked = tuple(row._replace(ok=bool(row.violation <= tol)) for row in rows)
    ok = all(row.ok for row in marked)
    # A failure at the very optimum says nothing against the values.
    at_optimum = best.converged and np.all(np.abs(x - optimum) <= tol**2 * at.sizes)
    if not ok and gap <= tol and (at_optimum or not at.converged):
        raise ConvergenceError(
            f"The duality gap at these values is {gap:.1e}, but no multipliers were found that "
            "meet the conditions. There may be none, where a constraint or a function's domain "
            "has no inside. certify(problem) needs no multipliers."
        )
    return Conditions(
        model=program.model,
        ok=ok,
        rows=marked,
        dual=None,
        lam=None,
        coef=entries,
        intercept=None,
        tol=tol,
    )


def _sizes(typical: Array, optimum: Array) -> Array:
    """The typical sizes, scaled so that the solution is about as large."""
    return typical * (np.max(np.abs(optimum) / typical) or 1.0)


def _held(program: PlainProgram) -> Array:
    model = program.model
    with quietly():
        pairs = zip(model.names, model.given_variables, strict=True)
        if empty := [name for name, variable in pairs if variable.value is None]:
            raise ValueError(
                f"The variable {empty[0]} has no value to judge. Call problem.solve() first, or "
                "set its .value."
            )
    entries = entries_of(model.given_variables)
    for j in np.flatnonzero(~np.isfinite(entries))[:1]:
        raise ValueError(f"{model.labels[j]} holds {entries[j]}; every value must be finite.")
    return entries
