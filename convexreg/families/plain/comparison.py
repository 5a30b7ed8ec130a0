"""Comparison for a plain problem, and any of its inequalities as a penalty."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate
from convexreg.core.errors import ConvergenceError, InfeasibleError, UnboundedError
from convexreg.core.results.comparison import Equivalence, Interval
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_DEFINITION, SAME_OBJECTIVE
from convexreg.cvx.lifting import hides_a_problem
from convexreg.cvx.silence import quietly
from convexreg.cvx.spelling import shown
from convexreg.cvx.tree import Node, operands
from convexreg.families.plain.problem import substituted, value_at
from convexreg.families.plain.program import PlainProgram
from convexreg.families.regularized import multipliers
from convexreg.solving.by_terms import NEWTON
from convexreg.solving.cross_check import CrossCheck

_ROUNDING = 64 * EPS  # of a typical size
_NEARBY = 1e-3  # of the sides of a constraint: how far its level moves, to find other multipliers
_LIMIT_ERROR = 1e-5  # of a multiplier that is extrapolated from the levels beside it


class PlainCrossCheck(CrossCheck):
    task: PlainProgram
    fits_are_unique, compared, stall_cause = False, "variables", ""

    def __init__(self, task: PlainProgram) -> None:
        super().__init__(task)
        self.sense = task.model.sense

    def scale(self, solution: Solution) -> float:
        found = self.task.terms.measure(Candidate(np.asarray(solution.coef)))
        return max(abs(found.objective), found.floor, abs(solution.objective or 0.0))

    def entries(self) -> int:
        return sum(term.map.matrix.size for term in self.task.terms.composite.terms)

    def definitions(self, solution: Solution) -> dict[str, tuple[float, float]]:
        """`retyped` holds the terms against CVXPY's own values."""
        return {}

    def distance(self, solution: Solution, best: Solution) -> float:
        """Each entry is measured by its typical size, so that units do not matter."""
        terms = self.task.terms
        sizes = np.fmax(terms.entries(terms.scales.variables), np.finfo(float).tiny)
        ours, theirs = (np.asarray(one.coef) / sizes for one in (solution, best))
        return float(np.abs(ours - theirs).max() / max(np.abs(theirs).max(), SAME_OBJECTIVE))

    def is_ill_conditioned(self, solution: Solution, best: Solution) -> bool:
        """With no columns to examine, a method that halts short is given the benefit."""
        return True

    @property
    def _as_typed(self) -> dict[str, Node]:
        model = self.task.model
        constraints = {f"constraints[{k}]": each for k, each in enumerate(model.given_constraints)}
        return {"the objective": model.given_objective.expr} | constraints

    def shared(self) -> list[str]:
        return [
            f"our copy of {place}, whose value CVXPY finds only by a solve"
            for place, root in self._as_typed.items()
            if hides_a_problem(root)
        ]

    def retyped(self, best: Solution) -> list[str]:
        if not best.converged:
            return []
        given = map(id, self.task.model.given_variables)
        values = dict(zip(given, (best.variables or {}).values(), strict=True))
        # At an optimum of 0, CVXPY's value is the rounding of terms that cancel.
        rounding = _ROUNDING * self.task.terms.scales.objective
        scale = max(self.scale(best), rounding / SAME_OBJECTIVE)
        return [
            f"As you typed it, {place} {miss} at the solution of {best.method}."
            for place, root in self._as_typed.items()
            if not hides_a_problem(root)
            and (miss := _missed(root, values, best.objective or 0.0, scale))
        ]

    def moved_into_objective(self, constraint: Any) -> Equivalence:
        model = self.task.model
        k = _place_of(constraint, model.given_constraints)
        fit: Any = self.task.solve()
        values = dict(zip(map(id, model.variables), fit.variables.values(), strict=True))
        stated, lam = model.constraints[k], np.asarray(fit.multipliers[k])
        sides = [value_at(side, values) for side in operands(stated)]
        lam_range, single = self._multipliers(k, fit, sides[1] - sides[0]), stated.size == 1
        s_range = _levels(stated, sides, lam_range[0] > 0) if single and lam_range else None
        if lam_range and lam_range[0] == math.inf:
            why = (
                f"No finite λ gives this solution. No point meets {shown(constraint)} with room to "
                "spare, and its multiplier grows without end as the room shrinks."
            )
            return Equivalence(
                holds=False,
                lam_range=None,
                s_range=s_range,
                solution=fit,
                twin=None,
                distance=None,
                notes=(why,),
            )
        twin = self._twin(k, lam)
        notes = [f"The twin adds λ·(left − right) of {shown(constraint)} to what is minimized."]
        if not twin.unique:
            notes += ["The twin may have other solutions as well, so the objectives are compared."]
        if not single:
            notes += [f"λ has an entry for each of the constraint's, in solution.multipliers[{k}]."]
        elif lam_range is None:
            notes += [f"λ = {lam.item():.6g}. The fits nearby are too inexact to find any others."]
        same = abs((twin.objective or 0.0) - fit.objective) <= SAME_DEFINITION * self.scale(fit)
        return Equivalence(
            holds=bool(same),
            lam_range=lam_range if single else None,
            s_range=s_range,
            solution=fit,
            twin=twin,
            distance=self.distance(twin, fit) if twin.unique and fit.unique else None,
            notes=tuple(notes),
        )

    def _size(self, constraint: cp.Constraint, fit: Solution) -> float:
        """Of its sides at the solution or, if those are mere rounding, a typical step away."""
        model, terms = self.task.model, self.task.terms

        def at(entries: Array) -> float:
            values = dict(zip(map(id, model.variables), model.named(entries).values(), strict=True))
            return max(float(np.abs(value_at(side, values)).max()) for side in operands(constraint))

        entries = np.asarray(fit.coef)
        here, away = at(entries), at(entries + terms.entries(terms.scales.variables))
        return (away if here <= _ROUNDING * away < np.inf else here) or 1.0

    def _twin(self, k: int, lam: Array) -> Solution:
        model = self.task.model
        excess = model.constraints[k].expr
        priced = model.with_parts(
            objective=model.objective + cp.sum(cp.multiply(lam.reshape(excess.shape), excess)),
            constraints=[each for j, each in enumerate(model.constraints) if j != k],
            given_constraints=[each for j, each in enumerate(model.given_constraints) if j != k],
        )
        try:
            return PlainProgram(priced).solve()
        except (ConvergenceError, UnboundedError) as failure:
            raise ConvergenceError(
                f"With {shown(model.given_constraints[k])} in the objective at its multiplier, the "
                "problem could not be solved. If no point meets that constraint with room to "
                "spare, it may have no multiplier; loosen it a little."
            ) from failure

    def _multipliers(self, k: int, fit: Any, room: Array) -> Interval | None:
        """Every multiplier: the slopes of the optimum, as the level moves to either side.

        For a constraint with many entries it is their sum, and only whether it is finite counts.
        None where there is a multiplier, but the fits nearby are too inexact to find the others.
        """
        model, lam = self.task.model, float(np.sum(fit.multipliers[k]))
        if not model.constraints[k].size:
            return None
        size = self._size(model.constraints[k], fit)
        if room.min() > _NEARBY * size:
            return 0.0, 0.0
        # Slopes need polished fits, which CVXPY's solvers do not give for a matrix.
        by_terms = not fit.stationary and not self.task.methods()[NEWTON].refusal

        def solve_at(shift: float, method: str = NEWTON if by_terms else fit.method) -> Solution:
            moved = [*model.constraints]
            moved[k] = moved[k].expr <= shift - size
            program = PlainProgram(model.with_parts(constraints=moved))
            try:
                near: Any = program.solve(method, strict=False)
            except InfeasibleError:
                return replace(fit, lam=math.inf)
            return replace(near, lam=float(np.sum(near.multipliers[k])))

        def limit(side: int) -> float:
            return multipliers.one_sided_limit(solve_at, size, side * _NEARBY * size)

        tighter = solve_at(size * (1 - _NEARBY**2), fit.method)
        if tighter.lam == math.inf:
            low, high = lam and limit(1), math.inf
        elif model.constraints[k].size > 1:  # there is room to spare, so a multiplier exists
            return None
        else:
            try:
                low, high = lam and limit(1), limit(-1)
            except ConvergenceError:
                if tighter.converged:
                    return None
                raise
        if low == math.inf:
            return low, low
        noise = _LIMIT_ERROR * (lam or high)
        return (
            lam if low > lam - noise else 0.0 if low < noise else low,
            lam if high < lam + noise else high,
        )


def _levels(constraint: cp.Constraint, sides: list[Array], binding: bool) -> Interval:
    """The values of its constant side that give the same solution, or else of left − right."""
    (left, right), (smaller, larger) = operands(constraint), (side.item() for side in sides)
    if left.is_constant():
        return larger if binding else -math.inf, larger
    level = smaller if right.is_constant() else smaller - larger
    return level, level if binding else math.inf


def _place_of(constraint: Any, given: list[cp.Constraint]) -> int:
    places = [k for k, each in enumerate(given) if each is constraint]
    if not places:
        raise ValueError(
            f"constraint must be one of the problem's own, as in equivalence(problem, "
            f"problem.constraints[0]); got {constraint!r}."
        )
    if not isinstance(constraint, cp.constraints.Inequality):
        raise ValueError(
            f"constraint must be an inequality written with <= or >=, got {shown(constraint)}. "
            "Its multiplier is in solve(problem).multipliers."
        )
    return places[0]


def _missed(root: Node, values: dict[int, Array], objective: float, scale: float) -> str | None:
    """At the very edge of a function's domain, CVXPY's value is infinite and shows nothing."""
    if isinstance(root, cp.Expression):
        theirs = float(np.sum(value_at(root, values)))
        wrong = SAME_OBJECTIVE * scale < abs(theirs - objective) < np.inf
        return f"is {theirs:.10g}, not {objective:.10g}," if wrong else None
    if len(root.dual_variables) > 1:  # CVXPY finds the distance to most cones by a loose solve
        return None
    nearby = {key: value + SAME_OBJECTIVE * np.abs(value).max() for key, value in values.items()}
    with quietly():
        miss = np.max(substituted(root, values).violation(), initial=0.0)
        sides = [(value_at(side, values), value_at(side, nearby)) for side in operands(root)]
    allowed = sum(np.max(SAME_OBJECTIVE * np.abs(a) + np.abs(b - a), initial=0.0) for a, b in sides)
    return f"is missed by {miss:.3g}" if allowed < miss < np.inf else None
