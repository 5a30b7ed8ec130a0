"""Solves any convex CVXPY problem in any units: compile, scale, solve, polish, bound, retry."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from convexreg.conic import solvers
from convexreg.conic.dual_bound import lower_bound
from convexreg.conic.polish import Polished, polish
from convexreg.conic.program import ConePoint, ConeProgram
from convexreg.conic.scaling import Equilibrated, RangeCheck, Reach, equilibrate
from convexreg.conic.solvers import SolverOutput
from convexreg.core.arrays import Array
from convexreg.core.errors import NotApplicableError
from convexreg.cvx.conic_form import ConicForm
from convexreg.cvx.silence import quietly

_NEGLIGIBLE = 1e-12  # of the loss at w = 0; too little to spend a factorization on winning back
_RAY_NOISE = 1e-7  # of the largest entry of a ray
_EXACT_VALUE = 1e-10  # a gap well under any tolerance that the value is later held to


@dataclass(frozen=True)
class Attempt:
    """One try. While it is the latest, the problem's variables and duals hold its values."""

    solver: str
    iterations: int
    polished: Polished | None
    _prove: Callable[[], float]

    @functools.cached_property
    def bound(self) -> float:
        """On the optimal value: from below when minimizing, from above when maximizing."""
        with quietly():
            return self._prove()


class Compiled:
    """A problem with CVXPY Parameters is compiled once, however often it is solved."""

    def __init__(self, problem: cp.Problem, reach: Reach | None = None) -> None:
        self.problem, self.reach = problem, reach
        self.statuses: list[str] = []  # of the runs that gave no point, since the last call
        self.hint: str | None = None  # "infeasible" or "unbounded", if every run said so

    def attempts(self, solver: str, efforts: Sequence[int] = solvers.EFFORTS) -> Iterator[Attempt]:
        """Ever more careful tries, for the caller to judge and to stop."""
        with quietly():
            self._form = ConicForm(self.problem)
            self._layout = self._form.first_column
            program = self._program = ConeProgram.of(self._form.data)
            if reason := solvers.refusal(solver, program):
                raise NotApplicableError(reason)
            scaled = equilibrate(program)
        first = self._layout.get(self.reach.variable.id) if self.reach else None
        check = RangeCheck(self.reach, first) if self.reach and first is not None else None
        self.statuses, hints, widened = [], set(), False
        for effort in efforts:
            with quietly():
                answer = solvers.run(solver, scaled.program, effort)
            hints.add(answer.hint)
            self.hint = answer.hint if len(hints) == 1 else None
            if answer.hint or not np.isfinite(np.r_[answer.point.x, answer.point.z]).all():
                self.statuses.append(answer.status)
                with quietly():
                    scaled = equilibrate(program, plain=effort % 2 == 0)
                continue
            with quietly():
                # At first, a more careful solve is a better use of time than a long search.
                polished = polish(
                    scaled.program, answer.point, np.inf if effort else answer.iterations
                )
            for face in [polished, None] if polished else [None]:
                prove = self._load(scaled, face.point if face else answer.point, check)
                yield Attempt(solver, answer.iterations, face, prove)
            with quietly():
                point = polished.point if polished else answer.point
                if check and not widened and check.is_too_narrow(scaled, point):
                    scaled, widened = check.widened(scaled), True
                else:
                    scaled = scaled.around(point)

    def load_origin(self) -> float:
        """After an attempt: the value where every variable is 0; ∞ unless that is plainly allowed.

        It is exact at the tip of a cone, which a solver only nears, and where x²/y is 0/0.
        """
        program = self._program
        slack = program.b[program.cones.inequalities]
        if np.count_nonzero(program.b) > np.count_nonzero(slack > 0):
            return np.inf
        with quietly():
            return self._form.load(np.zeros(len(program.c)), np.zeros(len(program.b)), 0.0)

    def is_unique(self, attempt: Attempt, *variables: cp.Variable) -> bool | None:
        columns = [self._form.columns(variable) for variable in variables]
        if attempt.polished is None or not all(map(len, columns)):
            return None
        if attempt.polished.moves_freely(np.concatenate(columns)):
            return False
        return None if attempt.polished.on_flat_face else True

    def is_infeasible(self) -> bool:
        """Whether a checked dual point bounds the objective 0 from above 0 (Farkas' lemma)."""
        if not self.problem.variables():
            return not all(constraint.value() for constraint in self.problem.constraints)
        for program, answer in self._runs(lambda given: given.without_objective()):
            if answer.hint != "infeasible":
                continue  # a point that has run away can pass for feasible
            nothing = np.zeros(len(program.program.c))
            if lower_bound(program.program, ConePoint(nothing, answer.point.z), nothing, 0.0) > 0:
                return True
        return False

    def along_ray(self, steps: Array, projected: bool) -> Iterator[float]:
        """Loads points ever further along the solver's proof of unboundedness, if it has one.

        projected: onto the cones, which that ray can miss by 1e-7. It may blur the ray's zeros.
        """
        scaled, answer = next(self._runs(lambda given: given))
        if answer.hint != "unbounded":
            return
        start = solvers.run("clarabel", scaled.program.without_objective(), 1).point
        ray = answer.point.x / np.abs(answer.point.x).max()
        if projected:
            ray = solvers.run("clarabel", scaled.program.nearest_ray(ray), 1).point.x
        for step in steps:
            x = start.x + step * np.where(np.abs(ray) > _RAY_NOISE, ray, 0.0)
            self._load(scaled, ConePoint(x, 0 * start.z), None)
            yield step

    def _runs(
        self, changed: Callable[[ConeProgram], ConeProgram]
    ) -> Iterator[tuple[Equilibrated, SolverOutput]]:
        """Of Clarabel at its best, on the compiled program once it is changed."""
        self._form = ConicForm(self.problem)
        program = changed(ConeProgram.of(self._form.data))
        for plain in (False, True):
            scaled = equilibrate(program, plain=plain)
            yield scaled, solvers.run("clarabel", scaled.program, 1)

    def _load(
        self, scaled: Equilibrated, point: ConePoint, check: RangeCheck | None
    ) -> Callable[[], float]:
        """Hands the point back to CVXPY. The bound that it proves is left until it is asked for."""
        with quietly():
            constant = self._form.load(*scaled.unscale(point), 0.0)
        sign = -1 if isinstance(self.problem.objective, cp.Maximize) else 1
        return lambda: constant + sign * _bound(scaled, point, check)


def _bound(scaled: Equilibrated, point: ConePoint, check: RangeCheck | None) -> float:
    reach = check.in_units_of(scaled) if check else np.zeros(len(point.x))
    negligible = _NEGLIGIBLE * check.worth * scaled.objective if check else 0.0
    return lower_bound(scaled.program, point, reach, negligible) / scaled.objective


def value_of(variable: cp.Expression) -> Array:
    """A variable that the problem does not depend on is given as zero."""
    return np.zeros(variable.shape) if variable.value is None else np.array(variable.value) + 0.0


def minimum(objective: cp.Expression, constraints: Sequence[cp.Constraint] = ()) -> float:
    """The least value of a small auxiliary problem, leaving its solution in the variables.

    It is ∞ where the problem is infeasible, −∞ where unbounded, and NaN where no run succeeds.
    """
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    if not problem.variables():
        return float(objective.value) if all(c.value() for c in constraints) else np.inf
    compiled = Compiled(problem)
    best = np.inf, np.nan, None
    for attempt in compiled.attempts("clarabel"):
        value = float(problem.value)
        if np.isfinite(value) and attempt.polished:
            best = 0.0, value, problem.solution
            break
        if (gap := abs(value - attempt.bound)) <= best[0]:
            best = gap, value, problem.solution
            # Rounding can leave x²/y at y = 0, where it is ∞ although the least value is not.
            if gap <= _EXACT_VALUE * abs(value) < np.inf:
                break
    if best[2] is not None:
        if (at_origin := compiled.load_origin()) < best[1]:
            return at_origin
        with quietly():
            problem.unpack(best[2])
    return {"infeasible": np.inf, "unbounded": -np.inf}.get(compiled.hint or "", best[1])
