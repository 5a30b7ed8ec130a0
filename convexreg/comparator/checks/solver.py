"""`check_solver`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convexreg import arguments
from convexreg.comparator.checks.calls import Fault, arguments_of, call, numbers, on_problem, pair
from convexreg.comparator.checks.convergence import Symptoms
from convexreg.comparator.checks.problems import Problems
from convexreg.comparator.diagnosis.explain import UNSOLVABLE, Explanation, explain
from convexreg.comparator.diagnosis.readings import Attempt
from convexreg.comparator.trial import CLOSE, Answer, Grade, Trial, check_fitted_once
from convexreg.models.base import Model
from convexreg.results.check import Check


def check_solver(f: Callable, model: Model) -> Check:
    """Whether `f(X, y, model) -> (coef, intercept)` solves the model, and if not, what it solves.

    The model's parameters are varied as well as the data, so f must read them from its argument.
    With a kernel, coef is one β for each row.
    """
    arguments.function("f", f, "lambda X, y, model: (coef, intercept)")
    problems, run = Problems(check_fitted_once(model, "check_solver")), functools.partial(_run, f)
    attempts = []
    for trial in problems.ordinary:
        try:
            attempts.append((trial, run(trial)))
        except Fault as fault:
            return fault.verdict(arguments_of(trial), on_problem(trial))
    attempts, grades = worst_first(attempts)
    if grades[0].miss <= CLOSE:
        diagnosis = f"correct on {len(attempts)} problems, to within {grades[0].miss:.0e}."
        return Check(ok=True, diagnosis=diagnosis, lam_factor=1.0)

    found, evidence = explain(attempts, [grade.miss for grade in grades]), None
    if found is None:
        with contextlib.suppress(Fault, *UNSOLVABLE):
            found, evidence = _on_easier_problems(Symptoms(problems, run, attempts))
    if evidence:
        return Check(
            ok=False,
            diagnosis=f"not converged: {how_far(grades)}, and {evidence}. Run it longer.",
            counterexample=_exhibit(*attempts[0]),
        )
    return Check(
        ok=False,
        diagnosis=f"wrong: {found.words}." if found else unexplained(grades),
        counterexample=smallest_counterexample(problems, run, attempts[0]),
        lam_factor=found and found.lam_factor,
    )


def _run(f: Callable, trial: Trial) -> Answer:
    coef, b = pair(call(f, trial.given.X, trial.given.y, trial.model), "(coef, intercept)")
    b = 0.0 if b is None and not trial.model.intercept else b
    return Answer(numbers(coef, "coef", trial.truth.coef.shape), float(numbers(b, "intercept", ())))


def _on_easier_problems(symptoms: Symptoms) -> tuple[Explanation | None, str | None]:
    """A solver may have a slip and stop early as well; then the slip shows where it converges."""
    if evidence := symptoms.of_stopping_early():
        return None, evidence
    if max(symptoms.easy_misses, default=0) > 10 * CLOSE:
        found = explain(symptoms.easy, symptoms.easy_misses)
        if found and found.lam_factor:
            return Explanation(f"on well-conditioned problems, {found.words}"), None
    return None, None


def worst_first(attempts: Sequence[Attempt]) -> tuple[list[Attempt], list[Grade]]:
    grades = [trial.grade(answer) for trial, answer in attempts]
    order = np.argsort([-grade.miss for grade in grades], kind="stable")
    return [attempts[k] for k in order], [grades[k] for k in order]


def how_far(grades: Sequence[Grade]) -> str:
    failures = sum(not grade.miss <= CLOSE for grade in grades)
    return f"it is off by up to {grades[0].distance:.2g}, on {failures} of {len(grades)} problems"


def unexplained(grades: Sequence[Grade]) -> str:
    breach = next((g.breach for g in grades if g.breach and g.miss > CLOSE), None)
    hint = f" In one, {breach}." if breach else ""
    hint = " It has diverged: is the step too long?" if grades[0].distance > 1e4 else hint
    return f"wrong, and no explanation was found: {how_far(grades)}.{hint}"


def smallest_counterexample(
    problems: Problems, run: Callable[[Trial], Answer], otherwise: Attempt
) -> dict[str, Any]:
    for trial in problems.tiny():
        with contextlib.suppress(Fault):
            if 10 * CLOSE < trial.grade(answer := run(trial)).miss < 1e3:
                return _exhibit(trial, answer)
    return _exhibit(*otherwise)


def _exhibit(trial: Trial, answer: Answer) -> dict[str, Any]:
    if answer.intercept is None:
        return arguments_of(trial) | {"yours": answer.coef, "true": trial.truth.coef}
    return arguments_of(trial) | {"yours": tuple(answer), "true": tuple(trial.truth)}
