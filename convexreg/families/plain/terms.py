"""A plain problem as a `Composite`, and what its terms say of a point."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.composite import Composite, PrimalDual, Term, domain, operations
from convexreg.composite.scales import Scales
from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.tolerances import DEFAULT_TOL, EXACT_FIT, FEASIBILITY, SAME_DEFINITION
from convexreg.cvx.lifting import hides_a_problem
from convexreg.cvx.reader import read
from convexreg.cvx.tree import operands
from convexreg.families.plain.problem import PlainProblem, value_at

_ROUNDING = 64 * EPS  # what a solve leaves of the terms that make up an argument
_ZERO = 1e-11  # an objective that so slight a change of its terms could make counts as 0
_CUTS = 4  # sizes below which entries are tried as zeros


class PlainTerms:
    """x holds the variables' free entries, `count` in all, and then the reader's own variables.

    With `slacks`, each side of a cone equals a new variable, and so gets a multiplier.
    """

    def __init__(self, problem: PlainProblem, slacks: bool = False) -> None:
        self.problem, cones = problem, []
        named: dict[str, cp.Constraint] = {}
        for k, constraint in enumerate(problem.constraints):
            if slacks and len(constraint.dual_variables) > 1:
                sides = operands(constraint)
                ties = [cp.Variable(side.shape) for side in sides]
                named |= {
                    f"{k}.{j}": tie == side
                    for j, (tie, side) in enumerate(zip(ties, sides, strict=True))
                }
                cones.append(constraint.copy(ties))
            elif constraint.size:  # a slice such as x[n:] >= 0 may be empty
                named[str(k)] = constraint
        first, *others = problem.variables
        self.reading = read(first, problem.objective, cones, named, others)
        self.composite = self.reading.composite
        self._entries = self.reading.entries(len(problem.variables))
        self.count = self._entries.shape[1]

    def entries(self, x: Array) -> Array:
        """Of all the variables, in a row. A symmetric matrix has more of them than x has."""
        return self._entries @ x[: self.count] + 0.0

    @property
    def first_entries(self) -> Array:
        """For each of the `count` numbers in x, the first entry that it stands for."""
        columns = sparse.csc_array(self._entries)
        return np.minimum.reduceat(columns.indices, columns.indptr[:-1])

    def point(self, entries: Array) -> Array:
        """The whole of x, with the reader's own variables at their best."""
        x = (entries @ self._entries) / self._entries.sum(axis=0)
        if self.reading.free > self.count:
            own = [term for term in self.composite.terms if _reads(term)[self.count :].any()]
            x = operations.completed(Composite(own, self.composite.size), x)
        return self.reading.completed(x)

    def multipliers(self, point: PrimalDual) -> list[Any]:
        """With CVXPY's signs and shapes, in the order of the constraints."""
        pairs = zip(self.composite.terms, point.duals, strict=True)
        found = {term.name: term.atom.multipliers(z) + 0.0 for term, z in pairs if term.name}
        each = []
        for k, constraint in enumerate(self.problem.constraints):
            duals = constraint.dual_variables
            names = [f"{k}.{j}" for j in range(len(duals))] if len(duals) > 1 else [str(k)]
            parts = [
                found[name].reshape(dual.shape) if dual.size else np.zeros(dual.shape)
                for name, dual in zip(names, duals, strict=True)
            ]
            each.append(parts if len(duals) > 1 else parts[0])
        return each

    @functools.cached_property
    def _entrywise(self) -> dict[str | None, int]:
        """The places of the constraints whose term and multiplier match entry for entry."""
        rules = self.problem.constraints
        return {
            term.name: int(term.name)
            for term in self.composite.terms
            if term.name and term.width == 1 and len(rules[int(term.name)].dual_variables) == 1
        }

    @functools.cached_property
    def scales(self) -> Scales:
        return Scales.of(self.composite)

    @functools.cached_property
    def least(self) -> float:
        """The sum of each term's least value, which bounds an exact fit."""
        with np.errstate(all="ignore"):
            return float(np.fmax(self.composite.floor(), -np.inf))

    @np.errstate(all="ignore")
    def measure(self, point: Candidate, feasibility: float = FEASIBILITY) -> Evidence:
        """The objective without its constant. A constraint may be missed by this share of x.

        But not if that, at the point's own multipliers, is worth a visible part of the objective.
        """
        if not np.isfinite(point.coef).all():
            return Evidence(
                point, np.inf, bound_kind="numerical", infeasibility="they are not finite"
            )
        x = self.point(point.coef)
        if not np.isfinite(x).all():
            outside = "they lie outside the domain of a function in the problem"
            return Evidence(point, np.inf, bound_kind="numerical", infeasibility=outside)
        scales, value, infeasibility, priced = self.scales.reaching(x), 0.0, None, []
        gains: list[tuple[float, Term, float]] = []  # from missing a constraint by a hair
        for term in self.composite.terms:
            argument, inside = domain.inside(term, x, scales, feasibility)
            misses = np.abs(argument - term.exact_argument(x))
            if not inside:
                infeasibility = infeasibility or self._infeasibility(term, point.coef, misses.max())
            if point.dual and term.name in self._entrywise:
                gain = np.abs(point.dual[self._entrywise[term.name]]).ravel() @ misses.ravel()
                gains.append((gain, term, misses.max()))
            if not term.atom.indicator:
                value += float(domain.values(term, argument).sum())
                priced.append((term, argument, term.magnitudes(x)))
        # A constant never makes a gap look smaller.
        size = min(abs(value), abs(value + self.problem.constant))
        floor = _change(priced, _ZERO)
        floor = (floor if size <= floor else _change(priced, _ROUNDING)) / DEFAULT_TOL
        floor = floor or EXACT_FIT * self.scales.objective * (not size)
        for gain, term, distance in gains:
            if gain > SAME_DEFINITION * max(size, floor):
                infeasibility = infeasibility or self._infeasibility(term, point.coef, distance)
        return Evidence(
            point,
            value,
            floor=floor,
            size=size,
            bound_kind="numerical",
            infeasibility=infeasibility,
        )

    def _infeasibility(self, term: Term, entries: Array, distance: float) -> str:
        """An inequality is missed by the difference of its sides, where CVXPY can work that out."""
        if term.name is None:
            return f"a variable's attribute or a function's domain is missed by {distance:.3g}"
        problem = self.problem
        constraint = problem.constraints[int(term.name)]
        if isinstance(constraint, cp.constraints.Inequality) and not hides_a_problem(constraint):
            values = zip(map(id, problem.variables), problem.named(entries).values(), strict=True)
            miss = value_at(constraint.expr, dict(values)).max()
            distance = miss if 0 < miss < np.inf else distance
        return f"constraints[{term.name}] is missed by {distance:.3g}"

    def with_zeros(self, entries: Array, share: float) -> Iterator[Array]:
        """With entries under this share of the largest set to 0; the most zeros first."""
        sizes = np.abs(entries) / np.fmax(self.entries(self.scales.variables), np.finfo(float).tiny)
        ordered = np.unique(sizes[sizes > 0])
        jumps = np.r_[ordered[1:], max(sizes.max(), 1.0)][: len(ordered)] / ordered
        small = np.flatnonzero(ordered <= share * max(sizes.max(), 1.0))
        for cut in np.sort(ordered[small[np.argsort(-jumps[small])[:_CUTS]]])[::-1]:
            yield np.where(sizes <= cut, 0.0, entries)


def _reads(term: Term) -> Array:
    return np.ravel(abs(sparse.csr_array(term.map.matrix)).sum(axis=0)) > 0


def _change(priced: Sequence[tuple[Term, Array, Array]], share: float) -> float:
    """Of the objective, if each argument moved by this share of the terms that make it up."""
    total = 0.0
    for term, argument, magnitudes in priced:
        here = term.atom.value(argument)
        moved = [term.atom.value(argument + side * share * magnitudes) - here for side in (-1, 1)]
        total += float(term.weight @ np.nan_to_num(np.abs(moved), posinf=0.0).max(axis=0))
    return total
