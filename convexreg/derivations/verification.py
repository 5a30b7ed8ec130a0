"""Tests every formula of a derivation on a random problem, before it is shown to anyone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.atoms.eigenvalues import Eigenvalues
from convexreg.atoms.sorted_l1 import SortedL1
from convexreg.atoms.sorted_sum import SortedSum
from convexreg.atoms.spectral import Spectral
from convexreg.conic.compiled import minimum, quietly
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.formula import Formula
from convexreg.cvx.reader.samples import USUAL_LENGTH
from convexreg.derivations import exposition
from convexreg.derivations.duals import Dualization, working_of
from convexreg.derivations.optimality import neighbourhood
from convexreg.derivations.samples import RESPONSES, RandomProblem
from convexreg.derivations.statements import FromTheData
from convexreg.symbolic.evaluation import Builder
from convexreg.symbolic.expressions import variables
from convexreg.symbolic.facts.record import Unknown
from convexreg.symbolic.layout import display, prose
from convexreg.verbs import task_for

SAME_OPTIMUM = 1e-6  # relative: a hundred times what either solve leaves
NOISES_AND_SCALES = (1.0, 1.0), (0.0, 1.0), (0.0, 30.0), (0.0, 1000.0)
MOST_WORK = 1500  # as `work` counts it; there, a check takes about a second
MOST_POLISHED = 100  # variables; polishing a solution on more can take a minute
PLAIN_SOLVE = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10, "time_limit": 2.0}


def confirmation(
    model: Any, sample: RandomProblem, working: Dualization, letters: FromTheData
) -> Formula:
    """A sentence on what was checked. Raises if the formulas fail."""
    if any(isinstance(piece.call.op.atom, Unknown) for piece in working.lagrangian.pieces):
        return prose("Not checked numerically: the conjugate has no formula to solve with.")
    printed, reason = (
        exposition.formulas(working),
        "no random problem gave both an optimum other than 0",
    )
    if not (quick := is_quick(working)):
        sample, reason = sample._replace(p=USUAL_LENGTH), "at this size that would take too long"
    misses: list[str] = []
    doubted: set[int] = set()  # rows that failed, which a problem that skips them cannot clear
    for attempt, (posed, data) in enumerate(_problems(model, sample)):
        try:
            twin = working if quick and not attempt else working_of(posed, data, letters)
            if not is_quick(twin) or exposition.formulas(twin) != printed:
                continue
            least = _least(posed, data)
            if not SAME_OPTIMUM * min(1, np.sum(data.given_y**2)) < abs(least) < np.inf:
                continue
            optima, solution = _solved(twin)
        except NotApplicableError:
            return prose("Not checked numerically: the conjugate has no formula to solve with.")
        except ValueError:  # these responses, or this number of columns, do not suit the model
            continue
        if np.isnan(optima).any():
            continue
        if not np.all(np.abs(optima - least) <= SAME_OPTIMUM * abs(least)):
            said = "the model's optimum is {:.8g}, the primal's is {:.8g} and the dual's is {:.8g}"
            misses.append(said.format(least, *optima))
            continue
        checked = (
            f"Checked: on a random problem of {data.rows} rows and {data.p} columns, this primal "
            "and this dual have the model's optimal value"
        )
        with np.errstate(all="ignore"):
            point, stated = twin.completed(solution), exposition.claims_in(twin)
        if not all(np.isfinite(each).all() for each in point.values()):
            return prose(
                f"{checked}. A multiplier is infinite, so no point meets the KKT conditions."
            )
        points = neighbourhood(point)
        results = list(enumerate(claim.tested(points) for claim in stated))
        failed = [k for k, held in results if held is False or (held is None and k in doubted)]
        if not failed:
            return prose(
                f"{checked}, and their solutions meet the KKT conditions and the formulas for "
                "the fit."
            )
        doubted.update(failed)
        misses.append("the solution breaks " + display([stated[failed[0]].row]).text)
    if misses:
        raise ConvergenceError(
            f"The derivation could not be confirmed, so it is not shown: on a test problem "
            f"{misses[0]}. If the model holds very large or very small numbers, write it in other "
            "units."
        )
    return prose(f"Not checked numerically: {reason}.")


def _solved(working: Dualization) -> tuple[Array, dict[str, Array]]:
    """The optimal values of the primal and the dual as they are printed, and their variables."""
    primal, of_primal, of_dual = working.primal, Builder(), Builder()
    stated = [each.relation for each in primal.constraints]
    problem = of_primal.problem(cp.Minimize(of_primal(primal.objective)), stated)
    optima = np.array([optimum(problem), optimum(working.dual().problem(of_dual)[0])])
    return optima, of_primal.solution | of_dual.solution


def _least(model: Any, data: Dataset) -> float:
    return optimum(task_for(model, data).formulate().problem)


def _problems(model: Any, sample: RandomProblem) -> Iterator[tuple[Any, Dataset]]:
    """The sample itself and its variants, and then those with a bound δ that the loss can meet."""
    every = [variant.data(model) for variant in _variants(model, sample)]
    yield from ((model, data) for data in every)
    for data in every if getattr(model, "delta", 0) else ():
        with contextlib.suppress(ValueError):  # these responses do not suit the loss
            yield model.replace(delta=_least(model.twin, data)), data


def _variants(model: Any, sample: RandomProblem) -> list[RandomProblem]:
    """A loss that can be written for any responses may still need others to have a minimum."""
    found = [sample._replace(noise=noise, scale=scale) for noise, scale in NOISES_AND_SCALES]
    if hasattr(model, "loss") and not (
        model.loss.of_residuals or model.classifies or model.loss.of_risk_sets
    ):
        found[1:1] = [sample._replace(responses=each) for each in RESPONSES]
    return list(dict.fromkeys(found))


def is_quick(working: Dualization) -> bool:
    """Whether it solves within seconds."""
    return work(working) <= MOST_WORK


def work(working: Dualization) -> float:
    """The number of variables. A matrix or a sort costs as the square of its size."""
    whole = working.lagrangian
    sizes = [x.size for x in variables(whole.expr)]
    matrices = [c.multiplier.size for c in whole.split.constraints if c.relation.sign == "⪰"]
    for call in (piece.call for piece in whole.pieces):
        sorts = isinstance(call.op.atom, Spectral | Eigenvalues | SortedL1 | SortedSum)
        matrices += [call.args[0].size] * sorts
    return sum(sizes) + sum(size**2 for size in matrices) / 20


def optimum(problem: cp.Problem, polished: bool = False) -> float:
    """It is infinite for a problem that is infeasible or unbounded, and NaN if no run succeeds."""
    if not polished and sum(x.size for x in problem.variables()) > MOST_POLISHED:
        with quietly(), contextlib.suppress(cp.SolverError):
            problem.solve("CLARABEL", **PLAIN_SOLVE)
        solved = problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
        return float(problem.value) if solved else np.nan
    sign = -1 if isinstance(problem.objective, cp.Maximize) else 1
    return sign * minimum(sign * problem.objective.expr, problem.constraints)
