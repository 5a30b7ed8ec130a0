"""`kkt`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.checks.optimality.kernel_models import kernel_ridge_table, margin_table
from convexreg.checks.optimality.regularized import regularized_table
from convexreg.checks.optimality.rows import Table
from convexreg.checks.optimality.stationarity import stationarity_table
from convexreg.checks.plain import ProblemTrial, problem_table
from convexreg.checks.trial import Answer, Trial, kernel_of
from convexreg.conic.compiled import quietly
from convexreg.core import arguments
from convexreg.core.arrays import dense
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.inputs import check_matrix, check_vector
from convexreg.core.labels import as_names, by_name, check_row_order, labels_of, positions
from convexreg.core.model import Model, check_model
from convexreg.core.results.conditions import Condition, Conditions
from convexreg.verbs import data_for, program_for

TOL = 1e-4  # the root of the default gap, since the gap goes as the square of a violation
_TABLES: dict[str, Callable[[Any, Answer, float], Table]] = {
    "regularized": regularized_table,
    "margin": margin_table,
    "kernel_ridge": kernel_ridge_table,
    "residual": regularized_table,
    "dantzig": regularized_table,
    "plain": problem_table,
    "nonconvex": stationarity_table,
}


def kkt(
    model: Model | cp.Problem,
    X: Any = None,
    y: Any = None,
    coef: Any = None,
    intercept: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    tol: float = TOL,
) -> Conditions:
    """The optimality (KKT) conditions at any coefficients, a row each, with those that fail marked.

    For the lasso, xⱼᵀr = λ·sign(wⱼ) where wⱼ is not 0, |xⱼᵀr| ≤ λ where it is, and Σr = 0.
    Under a penalty that is not convex, they show that a fit is stationary, not that it is the best.
    `kkt(problem)` takes the values that the variables of a CVXPY problem hold now.

    coef: one for each column, or with a kernel one β for each row. None stands for the solution's.
    intercept: None stands for the best intercept for these coefficients.
    tol: the largest relative violation that counts as holding.
    """
    tol = arguments.number("tol", tol, positive=True, at_most=0.1)
    trial, answer = on_trial(model, X, y, coef, intercept, sample_weight, offset, tol)
    return conditions(trial, answer, tol)


def conditions(trial: Any, answer: Answer | None, tol: float = TOL) -> Conditions:
    """An answer of None stands for our own solution."""
    if trial.model.family not in _TABLES:
        raise NotApplicableError(
            f"kkt needs one problem, but {trial.model!r} has one for each point. Use cr.compare."
        )
    answer = answer or trial.truth
    b = trial.intercept(answer)
    kept = Answer(answer.coef, b if not np.any(b) or trial.model.intercept else 0.0)
    with quietly():
        table = _TABLES[trial.model.family](trial, kept, tol)
    rows = list(table.rows)
    if np.any(b) and not np.any(kept.intercept):
        worst = max(np.ravel(b), key=abs)
        rows.append(Condition("constraint", "intercept", "b = 0", None, worst, 0.0, None, math.inf))
    if trial.model.family != "nonconvex":
        rows.append(_gap_row(trial, kept, table.nearby))
    marked = tuple(row._replace(ok=bool(row.violation <= tol)) for row in rows)
    ok, last = all(row.ok for row in marked), marked[-1]
    if not (ok or table.conclusive) and last.kind == "gap" and last.ok:
        raise ConvergenceError(
            f"The duality gap at these values is {last.violation:.1e}, but no multipliers were "
            "found that meet the conditions. There may be none, where a constraint or a function's "
            "domain has no inside. cr.certify needs no multipliers."
        )
    return Conditions(
        model=trial.model,
        ok=ok,
        rows=marked,
        dual=None if table.dual is None else table.dual + 0.0,
        lam=table.lam,
        coef=np.array(answer.coef),
        intercept=b,
        tol=tol,
    )


def _gap_row(trial: Any, *answers: Answer) -> Condition:
    """On nearly collinear columns, every other row can nearly hold a long way from the optimum."""
    grade = min(map(trial.grade, answers), key=lambda each: each.gap)
    reached = f"objective = {'upper' if trial.best.lower_bound is None else 'lower'} bound"
    sides = grade.objective, trial.best.bound or 0.0
    return Condition("gap", "objective", reached, None, *sides, None, grade.gap)


def on_trial(
    model: Any,
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any,
    sample_weight: Any,
    offset: Any,
    tol: float,
) -> tuple[Any, Answer | None]:
    """The problem, and the answer to judge if one is given."""
    if not isinstance(model, cp.Problem):
        if coef is None and intercept is not None:
            raise ValueError(f"intercept={intercept!r} was given without coef. Give coef as well.")
        trial = Trial(check_model(model), data_for(model, X, y, sample_weight, offset), tol)
        if coef is None:
            return trial, None
        return trial, Answer(_checked_coef(trial, coef), _checked_intercept(trial.data, intercept))
    if coef is not None or intercept is not None:
        raise ValueError(
            "A CVXPY problem holds its own values, so coef and intercept must be left out. Set "
            "each variable's .value to what you want judged."
        )
    problem = ProblemTrial(program_for(model, X, y, sample_weight, offset), tol)
    return problem, problem.held()


def _checked_coef(trial: Trial, coef: Any) -> Any:
    data = trial.data
    if kernel_of(trial.model) is not None:
        check_row_order(trial.given.row_labels, coef=coef)
        return check_vector("coef", coef, data.rows, per="rows, and a kernel takes one β a row")
    if data.k > 1:
        return _checked_matrix(data, coef)
    coef = by_name("coef", coef, data.names)
    per = "columns" if trial.model.basis is None else "features under the basis"
    return check_vector("coef", np.reshape(coef, 1) if np.isscalar(coef) else coef, data.p, per)


def _checked_matrix(data: Dataset, coef: Any) -> Any:
    matrix, responses = check_matrix(coef, "coef")
    if matrix.shape != data.shape:
        raise ValueError(
            f"coef has shape {np.shape(coef)}, but needs the shape {data.shape}: a row for each "
            "feature and a column for each response or class. For scikit-learn's, pass coef_.T."
        )
    if responses:
        matrix = matrix[:, positions("coef", responses, data.response_names, of="responses")]
    if (features := labels_of(coef)) is not None:
        matrix = matrix[positions("coef", as_names(features), data.names)]
    return dense(matrix)


def _checked_intercept(data: Dataset, intercept: Any) -> Any:
    if intercept is None:
        return None
    if data.k > 1:
        each = by_name("intercept", intercept, data.response_names, of="responses")
        each = np.zeros(data.k) if np.ndim(each) == 0 and each == 0 else each
        if np.shape(each) != (data.k,):
            raise ValueError(
                f"intercept must have a number for each of the {data.k} responses or classes, or "
                f"be None for the best ones; got {intercept!r}."
            )
        return check_vector("intercept", each, data.k)
    value = intercept.item() if getattr(intercept, "size", 0) == 1 else intercept
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(
            f"intercept must be a finite number, or None for the best one; got {intercept!r}."
        )
    return float(value)
