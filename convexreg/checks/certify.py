"""`certify`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.checks.diagnosis.estimates import multiplier
from convexreg.checks.diagnosis.of_problems import slip_in_problem
from convexreg.checks.kkt import conditions, on_trial
from convexreg.checks.trial import UNSOLVABLE, Answer, Grade, Trial, check_fitted_once, kernel_of
from convexreg.core.errors import ConvergenceError
from convexreg.core.model import Model
from convexreg.core.results.base import entry_labels
from convexreg.core.results.certificate import Certificate
from convexreg.core.results.conditions import Condition
from convexreg.families.nonconvex.models import Folded
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.residual_models import ResidualModel
from convexreg.verbs import effort_for

_NAMED = 3  # failing rows
NEARLY = 0.05  # the largest miss that may come of stopping early


def certify(
    model: Model | cp.Problem,
    X: Any = None,
    y: Any = None,
    coef: Any = None,
    intercept: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    tol: float | None = None,
) -> Certificate:
    """Test whether coefficients from any source are optimal, and return a `Certificate`.

    If they are not, its `diagnosis` says which similar problem they do solve, where it finds one.
    `certify(problem)` tests the values that the variables of a CVXPY problem hold now.

    coef: one for each column, or for each feature of a basis. With a kernel, one β for each row.
        With k responses or classes it is p × k.
    intercept: if None, the best intercept for these coefficients is used.
    tol: the largest duality gap that counts as optimal; 1e-8 by default.

    >>> X, y = [1, 2, 3], [2, 4, 6]
    >>> cr.certify(cr.lasso(lam=2), X, y, [1.0]).optimal
    True
    """
    if not isinstance(model, Folded | cp.Problem):
        check_fitted_once(model, "certify")
    trial, answer = on_trial(
        model, X, y, coef, intercept, sample_weight, offset, effort_for(tol).tol
    )
    if answer is None:
        raise ValueError("certify needs coef, the coefficients to test; got None.")
    grade = trial.grade(answer)
    optimal = bool(grade.gap <= trial.tol)
    if (
        not (optimal or grade.infeasibility or trial.best.converged)
        and grade.gap <= 2 * trial.best.gap
    ):
        raise ConvergenceError(
            f"The answer is within {grade.gap:.1e} of optimal, but our own solve stopped at "
            f"a gap of {trial.best.gap:.1e}, so tol={trial.tol:g} cannot be decided. Raise tol.",
            trial.best,
        )
    return Certificate(
        model=trial.model if trial.data is None else model,
        optimal=optimal,
        gap=float(grade.gap),
        lam=_price(trial, answer, optimal),
        diagnosis=f"optimal: the duality gap is {grade.gap:.1e}."
        if optimal
        else diagnosis_of(trial, answer, grade),
        objective=float(grade.objective),
        intercept=trial.intercept(answer),
    )


def _price(trial: Trial, answer: Answer, optimal: bool) -> float | None:
    model = trial.model
    if isinstance(model, Folded):
        return model.lam if optimal else None
    if isinstance(model, ResidualModel):
        return trial.best.lam if optimal else None
    if not isinstance(model, Regularized) or model.has_no_penalty:
        return None
    if optimal:
        return trial.best.lam
    with contextlib.suppress(*UNSOLVABLE):
        lam = multiplier(trial, answer.coef)
        if trial.variant(model.replace(lam=lam)).grade(answer).gap <= trial.tol:
            return lam
    return None


def diagnosis_of(trial: Trial, answer: Answer, grade: Grade) -> str:
    if trial.data is None:  # a plain problem has no neighbours in which to look for a slip
        optimum = f"optimum is {trial.best.objective:.10g}"
        if grade.infeasibility:
            return f"infeasible: {grade.infeasibility}. The {optimum}."
        return (
            f"not optimal: the objective is {grade.objective:.10g}, and the {optimum}. The "
            f"duality gap is {grade.gap:.1e}, above tol={trial.tol:g}."
        )
    # Where our own solve fails, those of all the neighbouring problems would too, and slowly.
    found = slip_in_problem([(trial, answer)]) if trial.best.converged else None
    if grade.infeasibility:
        near = f"within {grade.distance:.0e} of the optimum, so perhaps not converged"
        cause = found.words if found else near if grade.distance <= NEARLY / 10 else None
        return f"infeasible: {'; '.join(filter(None, (cause, grade.infeasibility)))}."
    if found:
        return f"wrong: {found.words}. The duality gap is {grade.gap:.1e}."
    gap, failing = f"The duality gap is {grade.gap:.1e}", _failing_rows(trial, answer)
    if zeros := _wrong_zeros(trial, answer, failing):
        failing.sort(key=lambda row: row.name not in zeros)  # they upset the other rows too
        return f"not optimal: {_listed(zeros)} should not be 0. {gap}.{_in_words(failing)}"
    advice = "" if isinstance(trial.model, Folded) else "; cr.check_solver tells which"
    if grade.miss <= NEARLY:
        return (
            f"not converged, or the solution of a slightly different problem{advice}. {gap}, above "
            f"tol={trial.tol:g}, and no slip was found that explains it.{_in_words(failing)}"
        )
    return (
        f"not optimal, and no explanation was found. {gap}. The solver has not converged or "
        f"solves another problem{advice}.{_in_words(failing)}"
    )


def _failing_rows(trial: Trial, answer: Answer) -> list[Condition]:
    try:
        return [row for row in conditions(trial, answer).failing if row.kind != "gap"]
    except UNSOLVABLE:  # the model is not convex, or its table is too large
        return []


def _wrong_zeros(trial: Trial, answer: Answer, failing: Sequence[Condition]) -> list[str]:
    """The coefficients that are wrongly 0, if the others are right, or are right given that."""
    coef, true, data = answer.coef, trial.truth.coef, trial.data
    if kernel_of(trial.model) is not None or not (failing and coef.any()):
        return []
    names = np.reshape(entry_labels(data.names, data.response_names, coef.shape), coef.shape)
    lost = (coef == 0) & (true != 0) & np.isin(names, [row.name for row in failing])
    refitted = not {row.name for row in failing} & set(names[coef != 0])
    if refitted or trial.grade(Answer(np.where(coef == 0, true, coef))).miss <= NEARLY:
        return [str(name) for name in names[lost]]
    return []


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _in_words(failing: Sequence[Condition]) -> str:
    if not failing:
        return ""
    rows = "".join(f"\n  {row}." for row in failing[:_NAMED])
    return f"\nIt fails {len(failing)} of the optimality conditions, which cr.kkt lists:{rows}"
