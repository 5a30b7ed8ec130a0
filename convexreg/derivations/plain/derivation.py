"""The dual of a CVXPY problem: what is shown, and the check on the problem's own data."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.conic.compiled import quietly
from convexreg.core.arrays import EPS, Array
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.formula import Formula
from convexreg.derivations import exposition, optimality
from convexreg.derivations.duals import Dualization, stated
from convexreg.derivations.lagrange import Lagrangian
from convexreg.derivations.optimality import Claim, neighbourhood
from convexreg.derivations.plain.letters import Letters
from convexreg.derivations.plain.transcription import Transcription
from convexreg.derivations.results import OF_MATRICES, OF_PROBLEMS, ProblemDerivation, explained
from convexreg.derivations.verification import SAME_OPTIMUM, optimum, work
from convexreg.families.plain.problem import PlainProblem
from convexreg.families.plain.program import PlainProgram, compiled
from convexreg.symbolic.evaluation import Builder
from convexreg.symbolic.expressions import Grid, Relation, Symbol, variables
from convexreg.symbolic.layout import BLANK, Display, Row, display, indented, prose, words
from convexreg.symbolic.matrices import is_affine
from convexreg.symbolic.writing import listed

MOST_WORK = 200_000  # as `work` counts it: that many variables, or a matrix inequality of 44 rows
NEGLIGIBLE = (
    1e-3  # of the objective's typical size: an optimum below it is compared as if this large
)
_SHADOW_PRICE = (
    "The multiplier of an equation is the rate at which the optimum rises with its right side."
)
_ON_ITS_DATA = "on the problem's own data, this primal and this dual have its"
_ON_A_SAMPLE = "on a random problem, this primal and this dual have the model's"
_AS_NOW = prose(
    "Other values of the data fit these formulas if they keep their signs and symmetry."
)


def of_problem(given: cp.Problem, sample: Mapping[str, str] | None = None) -> ProblemDerivation:
    """sample: where the data are only a sample, what each of their letters means."""
    program = PlainProgram(PlainProblem(given))
    own, working = dualized(program.model)
    primal, dual = working.primal, working.tidy
    if work(working) > MOST_WORK:
        raise NotApplicableError(
            "The problem is too large to check its dual, which is never shown unchecked. The "
            "formulas do not depend on the size, so derive a smaller problem of the same form."
        )
    word, over = "max" if primal.sense > 0 else "min", variables(dual.objective, *dual.constraints)
    with quietly():
        recovered = _recovered(working, own)
        formulas: dict[str, Any] = exposition.conditions(working) | {
            "dual": display(stated(word, over, dual.objective * primal.sense, dual.constraints)),
            "recovery": _recovery(working, own, *recovered),
        }
        steps = exposition.steps(working)
        checked = _confirmation(program, working, [*itertools.chain(*recovered)])
    if sample:
        assert isinstance(primal.names, Letters)
        primal.names.of_a_sample(sample)
        checked = Formula(
            *(each.replace(_ON_ITS_DATA, _ON_A_SAMPLE) for each in (checked.text, checked.latex))
        )
    has_matrix = any(isinstance(x.index, Grid) for x in variables(working.lagrangian.expr))
    signs = OF_MATRICES if has_matrix else OF_PROBLEMS
    notes = [
        *primal.remarks,
        *explained(primal.names.legend, [*formulas.values(), *steps], signs),
        *_on_the_multipliers(working),
        *[_AS_NOW] * bool(given.parameters() and not sample),
        checked,
    ]
    return ProblemDerivation(
        **formulas,
        constants=primal.names.constants,
        _steps=steps,
        _notes=notes,
        _build=functools.partial(_dual_as_now, cp.Problem(given.objective, given.constraints)),
    )


def dualized(problem: PlainProblem) -> tuple[list[Symbol], Dualization]:
    """The user's variables, and the steps to the dual."""
    with quietly():
        source = Transcription(problem)
        return source.variables, Dualization(Lagrangian(source.primal))


def _dual_as_now(given: cp.Problem) -> cp.Problem:
    return dual_of(dualized(PlainProblem(given))[1], Builder())


def dual_of(working: Dualization, build: Builder) -> cp.Problem:
    objective, constraints = working.tidy
    if working.primal.sense > 0:
        return build.problem(cp.Maximize(build(objective)), constraints)
    return build.problem(cp.Minimize(build(-objective)), constraints)


def _on_the_multipliers(working: Dualization) -> list[Formula]:
    primal, notes = working.primal, []
    if symmetric := [x for x in variables(working.lagrangian.expr) if x.symmetric]:
        notes.append(
            prose(
                "@ is symmetric." if len(symmetric) == 1 else "@ are symmetric.", listed(symmetric)
            )
        )
    if any(each.relation.sign == "=" for each in primal.constraints):
        opposite = " That is minus CVXPY's dual value." * (primal.sense > 0)
        notes.append(prose(_SHADOW_PRICE + opposite))
    if any(c.relation.sign == "⪰" or not is_affine(c.relation.excess) for c in primal.constraints):
        notes.append(exposition.SLATER)
    return notes


def _recovered(working: Dualization, own: list[Symbol]) -> tuple[list[Claim], list[Claim]]:
    """The formulas for the user's variables, and what else the dual point implies."""
    whole, given, implied = working.lagrangian, list[Claim](), list[Claim]()
    for piece in whole.pieces:
        x = piece.arguments[0].x
        if best := whole.best(x):
            left = x if x in working.primal.variables else piece.call.args[0]
            claim = Claim(
                [Relation(left, "=", working.reduced(best[0]))], exposition.if_positive(x, working)
            )
            (given if x in own else implied).append(claim)
        else:
            implied += optimality.implied_by_slope(piece)
    return given, implied if len(given) < len(own) else []


def _recovery(
    working: Dualization, own: list[Symbol], given: list[Claim], implied: list[Claim]
) -> Display:
    rows = [claim.row for claim in given]
    if rest := [x for x in own if not working.lagrangian.best(x)]:
        sentence = "@ solves" if len(rest) == 1 else "@ solve"
        sentence += " the KKT conditions at this dual point." + " In particular," * bool(implied)
        rows.append(Row(BLANK, words(sentence, listed(rest))))
    return display(rows + (indented([claim.row for claim in implied]) if implied else []))


def _confirmation(program: PlainProgram, working: Dualization, recovered: list[Claim]) -> Formula:
    """A sentence on what was checked. Raises if the formulas fail."""
    scale, sense, fault = NEGLIGIBLE * program.terms.scales.objective, working.primal.sense, ""
    for polished in (False, True):
        net = optimum(compiled(program.model).problem, polished)
        least = net + program.model.constant  # which must not widen the tolerance
        optima, solution = _solved(working, polished)
        if np.isinf(least) and optima[0] == least and np.isinf(optima[1]):
            return _without_optimum(least, optima[1])
        if not np.all(
            np.abs(optima - least) <= SAME_OPTIMUM * max(abs(net), scale, EPS**0.5 * abs(least))
        ):
            said = (
                "the problem's optimum is {:.8g}, the primal's is {:.8g} and the dual's is {:.8g}"
            )
            fault = said.format(sense * least, *(sense * optima))
            continue
        checked = f"Checked: {_ON_ITS_DATA} optimal value"
        point = working.completed(solution)
        if not all(np.isfinite(each).all() for each in point.values()):
            return prose(
                f"{checked}. A multiplier is infinite, so no point meets the KKT conditions."
            )
        points = neighbourhood(point)
        every = exposition.at_the_optimum(working, *working.tidy) + recovered
        if not (broken := next((c for c in every if c.tested(points) is False), None)):
            return prose(
                f"{checked}, and their solutions meet the KKT conditions and the recovery."
            )
        fault = "the solution breaks " + display([broken.row]).text.strip()
    raise ConvergenceError(
        f"The derivation could not be confirmed, so it is not shown: {fault}. This happens where "
        "no point meets the nonlinear constraints strictly, or the optimum is not attained, or the "
        "numbers differ greatly in size. The formulas do not depend on the data, so try other data."
    )


def _solved(working: Dualization, polished: bool) -> tuple[Array, dict[str, Array]]:
    """The least value of the primal and the greatest of the dual, as they are printed."""
    primal, of_primal, of_dual = working.primal, Builder(), Builder()
    goal = cp.Minimize(of_primal(primal.objective))
    problem = of_primal.problem(goal, [each.relation for each in primal.constraints])
    optima = optimum(problem, polished), primal.sense * optimum(dual_of(working, of_dual), polished)
    return np.array(optima), of_primal.solution | of_dual.solution


def _without_optimum(least: float, greatest: float) -> Formula:
    ours, theirs = ("infeasible" if bad else "unbounded" for bad in (least > 0, greatest < 0))
    return prose(
        f"Checked: on its own data the problem is {ours}, as this primal is, and this dual is "
        f"{theirs}."
    )
