"""The user's own algorithms, as further methods of `compare`."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from convexreg.checks.calls import Fault
from convexreg.checks.certify import diagnosis_of
from convexreg.checks.kkt import conditions
from convexreg.checks.problems import in_order_of
from convexreg.checks.solver import answer_of
from convexreg.checks.trial import CLOSE, Answer, Trial, check_fitted_once, kernel_of
from convexreg.core import arguments
from convexreg.core.data import Dataset
from convexreg.core.results.comparison import Comparison, Verdict
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_DEFINITION
from convexreg.families.nonconvex.models import Folded
from convexreg.penalties.parameters import accepted
from convexreg.solving.cross_check import CrossCheck

_EXAMPLE = "lambda X, y, model: (coef, intercept)"
_WORST_LAST = ["agree", "inconclusive", "disagree"]


def check_also(also: Any, model: Any, data: Dataset, taken: Collection[str]) -> dict[str, Callable]:
    """Each function, with any weights and offset bound to it."""
    if not isinstance(also, Mapping):
        raise ValueError(f"also must be a dict such as {{'mine': {_EXAMPLE}}}, got {also!r}.")
    if not isinstance(model, Folded):
        check_fitted_once(model, "compare(also=)")
    rows = {"sample_weight": data.weights, "offset": data.offset}
    bound: dict[str, Callable] = {}
    for name, f in also.items():
        arguments.function(f"also[{name!r}]", f, _EXAMPLE)
        if not isinstance(name, str) or name in taken:
            raise ValueError(f"also needs names that no method of ours has, got {name!r}.")
        own = accepted(f, rows, by_name_only=True)
        for lost in [key for key in rows if rows[key] is not None and key not in own]:
            raise ValueError(
                f"also[{name!r}] would not be told of {lost}, so it would solve another problem. "
                f"Write it as f(X, y, model, {lost})."
            )
        copies = {key: value if value is None else value.copy() for key, value in own.items()}
        bound[name] = functools.partial(f, **copies)
    return bound


def with_own_methods(
    report: Comparison,
    also: dict[str, Callable],
    cross_check: CrossCheck,
    data: Dataset,
    tol: float,
) -> Comparison:
    """They are held to our best solution, and can only worsen the verdict."""
    best = report.solutions[str(report.best)]
    trial = Trial(in_order_of(report.model, data), data, tol)
    trial.task, trial.best = cross_check.task, best
    for name, f in also.items():
        started = time.perf_counter()
        try:
            answer = answer_of(f, trial)
        except Fault as fault:  # an exception says nothing of the mathematics
            verdict: Verdict = "inconclusive" if fault.__cause__ else "disagree"
            reason = f"{name} gave no solution: {fault}."
            report = replace(report, left_out=report.left_out | {name: str(fault)})
        else:
            fit = _solution(name, trial, answer, cross_check, time.perf_counter() - started)
            if trial.model.family == "nonconvex" and not fit.converged:
                verdict, reason = _judged_as_local(name, trial, answer)
            else:
                verdict, reason = _judged(fit, trial, answer, cross_check)
            rows = *report.rows, cross_check.row(name, fit, best)
            report = replace(report, solutions=report.solutions | {name: fit}, rows=rows)
        worst = max(report.verdict, verdict, key=_WORST_LAST.index)
        report = replace(report, verdict=worst, reasons=(*report.reasons, reason))
    return report


def _solution(
    name: str, trial: Trial, answer: Answer, cross_check: CrossCheck, seconds: float
) -> Solution:
    best, by_row = trial.best, kernel_of(trial.model) is not None
    point = trial.task.as_point(answer.coef, answer.intercept)
    unproven = trial.model.family == "nonconvex" and not best.converged  # so there is no bound
    grade = trial.task.judge(point, None) if unproven else trial.grade(answer)
    return Solution(
        model=best.model,
        coef=None if by_row else answer.coef,
        dual_coef=answer.coef if by_row else None,
        intercept=answer.intercept,
        objective=float(grade.objective),
        gap=float(grade.gap),
        method=name,
        converged=bool(grade.gap <= trial.tol),
        lower_bound=best.lower_bound,
        bound_kind=best.bound_kind,
        feature_names=best.feature_names,
        response_names=best.response_names,
        classes=best.classes,
        seconds=seconds,
        _inputs=trial.task.inputs,
        _function=cross_check.moved(best, point).function,
    )


def _judged(
    fit: Solution, trial: Trial, answer: Answer, cross_check: CrossCheck
) -> tuple[Verdict, str]:
    """As in `check_solver`, a usual stopping rule may leave an answer a little short."""
    name, grade, bound = fit.method, trial.grade(answer), trial.best.bound
    margin = SAME_DEFINITION * cross_check.scale(fit)
    if not grade.infeasibility and bound is not None and grade.objective < bound - margin:
        return "disagree", (
            f"{name} reaches an objective of {grade.objective:.10g}, past the bound of "
            f"{bound:.10g} that {trial.best.method} claims no fit can beat."
        )
    if fit.converged:
        return "agree", f"{name} is optimal: its gap is {fit.gap:.0e}."
    diagnosis = diagnosis_of(trial, answer, grade)
    if grade.miss <= CLOSE and not diagnosis.startswith("wrong"):
        return "agree", (
            f"{name} matches to {grade.miss:.0e}, but has not converged to tol={trial.tol:g}."
        )
    return "disagree", f"For {name}: {diagnosis}"


def _judged_as_local(name: str, trial: Trial, answer: Answer) -> tuple[Verdict, str]:
    """Where the problem is not convex, right methods may stop at different points."""
    if failing := conditions(trial, answer, CLOSE).failing:
        return "disagree", f"For {name}: it is no local optimum, since {failing[0]}."
    return (
        "agree",
        f"{name} meets the conditions of a local optimum, but is not shown to be global.",
    )
