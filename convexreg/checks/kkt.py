"""`kkt`."""

from __future__ import annotations

import math
import numbers
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.checks import plain
from convexreg.checks.optimality.kernel_models import kernel_ridge_table, margin_table
from convexreg.checks.optimality.regularized import regularized_table
from convexreg.checks.trial import Answer, Trial, kernel_of
from convexreg.conic.compiled import quietly
from convexreg.core import arguments
from convexreg.core.data import check_data, check_vector
from convexreg.core.errors import NotApplicableError
from convexreg.core.labels import by_name, check_row_order
from convexreg.core.model import Model, check_model
from convexreg.core.results.conditions import Condition, Conditions

TOL = 1e-4  # the root of the default gap, since the gap goes as the square of a violation
_TABLES = {
    "regularized": regularized_table,
    "margin": margin_table,
    "kernel_ridge": kernel_ridge_table,
    "residual": regularized_table,
    "dantzig": regularized_table,
}


def kkt(
    model: Model | cp.Problem,
    X: Any = None,
    y: Any = None,
    coef: Any = None,
    intercept: float | None = None,
    *,
    sample_weight: Any = None,
    tol: float = TOL,
) -> Conditions:
    """The optimality (KKT) conditions at any coefficients, a row each, with those that fail marked.

    For the lasso, xⱼᵀr = λ·sign(wⱼ) where wⱼ is not 0, |xⱼᵀr| ≤ λ where it is, and Σr = 0.
    `kkt(problem)` takes the values that the variables of a CVXPY problem hold now.

    coef: one for each column, or with a kernel one β for each row. None stands for the solution's.
    intercept: None stands for the best intercept for these coefficients.
    tol: the largest relative violation that counts as holding.
    """
    tol = arguments.number("tol", tol, positive=True, at_most=0.1)
    if isinstance(model, cp.Problem):
        return plain.kkt(plain.program_of(model, X, y, coef, intercept, sample_weight), tol)
    if check_model(model).family not in _TABLES:
        raise NotApplicableError(
            f"kkt needs one convex problem, where the conditions prove optimality; got {model!r}. "
            "Use cr.certify for a model that is not convex, and cr.compare for a local one."
        )
    if coef is None and intercept is not None:
        raise ValueError(f"intercept={intercept!r} was given without coef. Give both, or neither.")
    trial = Trial(model, check_data(X, y, sample_weight))
    answer = trial.truth if coef is None else checked_answer(trial, coef, intercept)
    return conditions(trial, answer, tol)


def conditions(trial: Trial, answer: Answer, tol: float = TOL) -> Conditions:
    if trial.model.family not in _TABLES:
        raise NotApplicableError(f"{trial.model!r} has no table of optimality conditions.")
    b = trial.intercept(answer)
    kept = Answer(answer.coef, b if trial.model.intercept else 0.0)
    with quietly():
        table = _TABLES[trial.model.family](trial, kept, tol)
    rows = list(table.rows)
    if b != kept.intercept:
        rows.append(Condition("constraint", "intercept", "b = 0", None, b, 0.0, None, math.inf))
    # On nearly collinear columns, every row can nearly hold a long way from the optimum.
    grade = min(trial.grade(kept), trial.grade(table.nearby), key=lambda each: each.gap)
    sides = grade.objective, trial.best.lower_bound or 0.0
    rows.append(
        Condition("gap", "objective", "objective = lower bound", None, *sides, None, grade.gap)
    )
    marked = tuple(row._replace(ok=bool(row.violation <= tol)) for row in rows)
    return Conditions(
        model=trial.model,
        ok=all(row.ok for row in marked),
        rows=marked,
        dual=table.dual + 0.0,
        lam=table.lam,
        coef=np.array(answer.coef),
        intercept=b,
        tol=tol,
    )


def checked_answer(trial: Trial, coef: Any, intercept: Any) -> Answer:
    return Answer(_checked_coef(trial, coef), _checked_intercept(intercept))


def _checked_coef(trial: Trial, coef: Any) -> Any:
    data = trial.data
    if kernel_of(trial.model) is not None:
        check_row_order(trial.given.row_labels, coef=coef)
        return check_vector("coef", coef, data.rows, per="rows, and a kernel takes one β a row")
    coef = by_name("coef", coef, data.names)
    per = "columns" if trial.model.basis is None else "features under the basis"
    return check_vector("coef", np.reshape(coef, 1) if np.isscalar(coef) else coef, data.p, per)


def _checked_intercept(intercept: Any) -> float | None:
    if intercept is None:
        return None
    value = intercept.item() if getattr(intercept, "size", 0) == 1 else intercept
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(
            f"intercept must be a finite number, or None for the best one; got {intercept!r}."
        )
    return float(value)
