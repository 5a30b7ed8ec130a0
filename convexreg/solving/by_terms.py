"""The reference side of any program: the augmented Lagrangian method and Fenchel's bound."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convexreg.certificates.duality import Bound, fenchel_bound
from convexreg.composite import (
    Composite,
    PrimalDual,
    cutting,
    domain,
    face,
    few_columns,
    lagrangian,
)
from convexreg.composite.envelope import Envelope
from convexreg.composite.scales import Scales
from convexreg.composite.substitution import Substitution, substitutions
from convexreg.composite.uniqueness import is_unique
from convexreg.core.arrays import Array, with_exact_ties
from convexreg.core.tolerances import DEFAULT_TOL

NEWTON, CUTTING = "augmented_lagrangian", "cutting_planes"

# A coefficient this far below the largest, each in its own units, is the rounding of a zero.
ROUND_OFF = 1e-13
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


class Run(NamedTuple):
    rounds: list[PrimalDual]
    bound: float
    absolute_gap: (
        float  # of the last round's objective over the bound, as a share of that objective
    )
    unique: bool | None = None


class ByTerms:
    """Solves a `Composite`. The first `count` variables are the ones that it is solved for."""

    def __init__(self, count: int) -> None:
        self.count = count

    def solve(
        self,
        problem: Composite,
        limit: int | None = None,
        start: PrimalDual | None = None,
        free: Array | None = None,
        tiny: bool = False,
    ) -> Run:
        """`limit` counts Newton steps, or rounds of cuts.

        free: given, it starts on few columns, among which are always these.
        tiny: the variables may all be far below their typical size, as under a tiny budget.
        """
        runs: list[Run] = []
        for change in self.substitutions(problem):
            begun = change.new(start) if start and not runs else None
            runs.append(self._run(problem, change, limit, begun, free, tiny))
            if runs[-1].absolute_gap <= CLOSED or limit or cutting.applies(problem):
                break
        warm = start is not None or (
            free is not None and problem.size >= few_columns.WORTHWHILE_FROM
        )
        warm = warm and not cutting.applies(problem)
        if warm and len(runs) == 1 and runs[0].absolute_gap > DEFAULT_TOL and not limit:
            # Multipliers that start far too large cannot be undone, so this starts at 0.
            runs.append(self._run(problem, change, None, None, None, tiny))
        best = min(runs, key=lambda run: run.absolute_gap)
        return best._replace(bound=max(run.bound for run in runs))

    @np.errstate(all="ignore")
    def is_unique_at(self, problem: Composite, x: Array) -> bool | None:
        """For a minimizer from a method with no dual point. A proximal step from x has one."""
        if len(x) != problem.size:
            return None
        smooth = {k: term for k, term in enumerate(problem.terms) if term.atom.smooth}
        rest, scales = [term for term in problem.terms if not term.atom.smooth], Scales.of(problem)
        gradient = sum((term.subgradient(x) for term in smooth.values()), np.zeros(len(x)))
        metric = scales.objective / scales.variables**2
        tangent = face.LossModel(x, gradient, metric, np.sqrt(scales.objective))
        nearby = face.proximal_problem(rest, len(x), tangent)
        step = face.proximal_step(nearby, Scales.of(nearby), tangent)
        duals = list(step.duals[1:])
        for k, term in smooth.items():
            duals.insert(k, Envelope(term, scales).pair(term.argument(x)).z)
        return is_unique(problem, PrimalDual(x, duals), self.count) if step.stationary else None

    def substitutions(self, problem: Composite) -> Iterator[Substitution]:
        """The changes of variables to try, in order."""
        return substitutions(problem, problem.terms[0], np.zeros(problem.size))

    def bound(self, problem: Composite, change: Substitution, point: PrimalDual) -> float:
        """From a point of `change.problem`."""
        return _best_bound(change.problem, point).lower_bound - change.rounding(point)

    def _run(
        self,
        problem: Composite,
        change: Substitution,
        limit: int | None,
        start: PrimalDual | None,
        free: Array | None,
        tiny: bool,
    ) -> Run:
        unique = None
        if cutting.applies(problem):
            relaxed, solution, last = cutting.minimize(change.problem, limit or cutting.MAX_ROUNDS)
            rounds, bound = [last], fenchel_bound(relaxed, solution).lower_bound
            bound -= change.rounding(last)
        else:
            rounds = list(
                lagrangian.iterates(change.problem, limit or lagrangian.MAX_STEPS, start)
                if limit or free is None
                else few_columns.iterates(change.problem, free, start)
            )
            bound, last = self.bound(problem, change, rounds[-1]), rounds[-1]
            unique = is_unique(change.problem, last, self.count) if last.stationary else None
        rounds = [change.original(point) for point in rounds]
        rounds[-1], objective = self._tidied(problem, rounds[-1], tiny)
        floor = EXACT * Scales.of(change.problem).objective
        absolute_gap = abs(objective - bound) / max(abs(objective), floor)
        return Run(
            rounds, float(np.fmax(bound, -np.inf)), float(np.fmin(absolute_gap, np.inf)), unique
        )

    def _tidied(
        self, problem: Composite, point: PrimalDual, tiny: bool
    ) -> tuple[PrimalDual, float]:
        """With exact zeros and ties where no single prox made them, and its objective."""
        objective = domain.objective(problem, point.x)
        if all(term.atom.smooth for term in problem.terms):
            return point, objective
        x, p = point.x.copy(), self.count
        sizes = np.abs(x[:p]) / Scales.of(problem).variables[:p]
        faint = min(ALL_DUST, FAINT * sizes.max()) if tiny else ALL_DUST
        round_off = sizes <= max(ROUND_OFF * sizes.max(), faint)
        x[:p] = with_exact_ties(np.where(round_off, 0.0, x[:p]))
        if (tidy := domain.objective(problem, x)) <= objective + ROUND_OFF * abs(objective):
            return replace(point, x=x), tidy
        return point, objective


def refusals(problem: Composite, too_large: str | None) -> dict[str, str | None]:
    """For each of the two methods, why it does not apply. At most one does."""
    if cutting.applies(problem):
        needs = "it needs the proximal operator of every function in the model"
        return {NEWTON: needs, CUTTING: cutting.refusal(problem)}
    needless = "it is only for a function whose proximal operator is unknown"
    return {CUTTING: needless, NEWTON: too_large}


def _best_bound(problem: Composite, point: PrimalDual) -> Bound:
    """Very short last steps sharpen x but blur the dual point. Starting again restores it."""
    bound = fenchel_bound(problem, point)
    size = abs(bound.objective)
    if not (point.stationary and CLOSED * size < bound.absolute_gap < NEARLY_CLOSED * size):
        return bound
    *_, again = lagrangian.iterates(problem, STEPS_AGAIN, point)
    second = fenchel_bound(problem, replace(point, duals=again.duals))
    return min(bound, second, key=lambda each: each.absolute_gap)
