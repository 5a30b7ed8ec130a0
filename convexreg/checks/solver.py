"""`check_solver`, with its checks on itself: that its problems can fail a wrong answer."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from convexreg.checks.calls import (
    Fault,
    arguments_of,
    brief,
    call,
    constant_of,
    numbers,
    on_problem,
    pair,
)
from convexreg.checks.convergence import SKEW, ConvergenceSigns
from convexreg.checks.diagnosis.of_problems import FAINT, Explanation, slip_in_problem
from convexreg.checks.diagnosis.of_programs import formulas_of_program
from convexreg.checks.diagnosis.of_solvers import slip_in_solver
from convexreg.checks.diagnosis.variants import Attempt
from convexreg.checks.events import hard_problems
from convexreg.checks.problems import OwnProblems, Problems
from convexreg.checks.trial import (
    CLOSE,
    DIVERGED,
    LOOSE,
    UNSOLVABLE,
    Answer,
    Grade,
    Trial,
    check_fitted_once,
)
from convexreg.core import arguments
from convexreg.core.arrays import as_intercept
from convexreg.core.model import Model
from convexreg.core.results.check import Check
from convexreg.families.regularized.models import Regularized
from convexreg.penalties.elementwise import SquaredL2

_NUDGE = 10 * LOOSE  # of the coefficients: an error that no tolerance should hide

NegativeControl = Callable[[Trial], Answer]


def check_solver(f: Callable, model: Model, *, problems: Any = None) -> Check:
    """Test whether your function solves the model. If not, the `Check` says what it solves instead.

    f: `f(X, y, model)` returns `(coef, intercept)`. With a kernel, coef is one β for each row. It
        is tried on several data sets and values of λ, so it must read λ from `model.lam`.
    problems: a list of (X, y) to use instead of ours, as for a formula that assumes XᵀX = I.
    """
    arguments.function("f", f, "lambda X, y, model: (coef, intercept)")
    check_fitted_once(model, "check_solver")
    problems = Problems(model) if problems is None else OwnProblems(model, problems)
    run, attempts, faults = functools.partial(answer_of, f), [], []
    for trial in discriminating_trials(problems):
        try:
            attempts.append((trial, run(trial)))
        except Fault as fault:
            faults.append((trial, fault))
    if not faults:
        return _judged(problems, run, attempts)
    first, failure = faults[0]
    # The breakdown may come of a slip that the other answers show: XᵀX + λ is singular on wide X.
    if len(attempts) > len(faults) and (named := _judged(problems, run, attempts)).explained:
        small = _smallest_failing(problems, run, first, failure)
        also = failure.in_words(arguments_of(small), on_problem(small))
        return dataclasses.replace(named, diagnosis=f"{named.diagnosis}\nAlso, {also}")
    return smallest_fault(problems, run, first, failure)


def _judged(
    problems: Problems, run: Callable[[Trial], Answer], attempts: Sequence[Attempt]
) -> Check:
    if (verdict := stub_verdict(problems, run, attempts)) is not None:
        return verdict
    attempts, grades = worst_first(attempts)
    misses = [grade.miss for grade in grades]
    close, evidence = misses[0] <= CLOSE, None
    fresh = fresh_attempts(problems, run) if misses[0] >= FAINT else []
    in_formulas = _in_formulas([*attempts, *fresh], problems.landmarks)
    found = slip_in_problem(attempts, run, fresh, in_formulas)
    if found and found.of_parameters:
        found = found._replace(formulas=formulas_of_program(attempts, problems.landmarks))
    if found is None and not close and problems.generated:
        with contextlib.suppress(Fault, *UNSOLVABLE):
            found, evidence = _on_easier_problems(ConvergenceSigns(problems, run, attempts))
    # A default stopping rule, such as libsvm's, leaves a few problems just short of CLOSE.
    nearly = evidence and misses[0] <= LOOSE and np.quantile(misses, 0.7) <= CLOSE
    if found is None and (close or nearly):
        verdict, misses = on_hard_problems(problems, run, misses)
        diagnosis = f"correct on {len(misses)} problems, to a relative error of {max(misses):.0e}."
        return Check(ok=True, diagnosis=diagnosis, lam_factor=1.0) if verdict is None else verdict
    if evidence:
        return Check(
            ok=False,
            diagnosis=f"not converged: {how_far(grades)}, and {evidence}. Run it longer. If it has "
            "no loop, its formula is only a first step.",
            counterexample=_exhibit(*attempts[0]),
        )
    return Check(
        ok=False,
        diagnosis=f"wrong: {found.words}.{found.formulas}"
        if found
        else unexplained(attempts, grades),
        counterexample=smallest_counterexample(problems, run, attempts[0]),
        explained=bool(found and found.firm),
        lam_factor=found and found.lam_factor,
    )


def _in_formulas(attempts: Sequence[Attempt], landmarks: Sequence[float]) -> Iterator[Explanation]:
    if slip := slip_in_solver(attempts, landmarks):
        yield Explanation(slip.words, formulas=slip.formulas)


def on_hard_problems(
    problems: Problems, run: Callable[[Trial], Answer], ordinary: Sequence[float]
) -> tuple[Check | None, list[float]]:
    """For a function that passed with the `ordinary` misses: any failure, and all the misses."""
    allowed, misses = LOOSE if max(ordinary) > CLOSE / 30 else CLOSE, list(ordinary)
    for event, trial in hard_problems(problems):
        where = f"on a problem in which {event}"
        try:
            grade = trial.grade(answer := run(trial))
        except Fault as fault:
            return fault.verdict(arguments_of(trial), where), misses
        if not grade.miss <= allowed:
            diagnosis = (
                f"wrong {where}: its coefficients are off by {grade.distance:.2g} times their "
                f"size. It is right on {len(misses)} others. Does it rule this case out?"
            )
            shown = _exhibit(trial, answer)
            return Check(ok=False, diagnosis=diagnosis, counterexample=shown), misses
        misses.append(grade.miss)
    return None, misses


def stub_verdict(
    problems: Problems, run: Callable[[Trial], Answer], attempts: Sequence[Attempt]
) -> Check | None:
    """For wrong coefficients that are the same on every problem."""
    worst = worst_first(attempts)[0][0]
    noise = [CLOSE * trial.unit / (trial.size(1 + 0 * a.coef) or 1) for trial, a in attempts]
    constant = constant_of([answer.coef for _, answer in attempts], noise)
    if constant is None or worst[0].grade(worst[1]).miss <= 10 * CLOSE:
        return None
    diagnosis = f"wrong: the coefficients are all {brief(constant) if constant else 'zero'}."
    shown = smallest_counterexample(problems, run, worst)
    return Check(ok=False, diagnosis=diagnosis, counterexample=shown)


def answer_of(f: Callable, trial: Trial) -> Answer:
    coef, b = pair(call(f, trial.given.X, trial.given.given_y, trial.declared), "(coef, intercept)")
    shape = trial.truth.coef.shape
    b = np.zeros(shape[1:]) if not trial.model.intercept and not np.any(b) else b
    return Answer(numbers(coef, "coef", shape), as_intercept(numbers(b, "intercept", shape[1:])))


def _on_easier_problems(signs: ConvergenceSigns) -> tuple[Explanation | None, str | None]:
    """A solver may have a slip and stop early as well; then the slip shows where it converges."""
    if evidence := signs.of_stopping_early():
        return None, evidence
    if max(signs.easy_misses, default=0) > 10 * CLOSE:
        fresh = fresh_attempts(signs.problems, signs.run, SKEW)
        found = slip_in_problem(worst_first(signs.easy)[0], signs.run, fresh, twofold=False)
        if found and found.lam_factor:
            return Explanation(f"where the columns are nearly uncorrelated, {found.words}"), None
    return None, None


def worst_first(attempts: Sequence[Attempt]) -> tuple[list[Attempt], list[Grade]]:
    grades = [trial.grade(answer) for trial, answer in attempts]
    order = np.argsort([-grade.miss for grade in grades], kind="stable")
    return [attempts[k] for k in order], [grades[k] for k in order]


def how_far(grades: Sequence[Grade]) -> str:
    failures = sum(not grade.miss <= CLOSE for grade in grades)
    return (
        f"its coefficients are off on {failures} of {len(grades)} problems, by up to "
        f"{grades[0].distance:.2g} times their size"
    )


def unexplained(attempts: Sequence[Attempt], grades: Sequence[Grade]) -> str:
    infeasibility = next(
        (g.infeasibility for g in grades if g.infeasibility and g.miss > CLOSE), None
    )
    hint = f" In one, {infeasibility}." if infeasibility else ""
    failed = [trial for (trial, _), g in zip(attempts, grades, strict=True) if g.miss > CLOSE]
    if all(getattr(trial.model, "s", None) and trial.best.lam == 0 for trial in failed):
        hint = " It fails only where the budget is not used up. Does it assume that P(w) = s?"
    hint = " It has diverged: is the step too long?" if grades[0].distance > DIVERGED else hint
    return f"wrong, and no explanation was found: {how_far(grades)}.{hint}"


def smallest_counterexample(
    problems: Problems, run: Callable[[Trial], Answer], otherwise: Attempt
) -> dict[str, Any]:
    # A faint slip is faint on small problems too.
    shown, least = otherwise, min(CLOSE, otherwise[0].grade(otherwise[1]).miss / 4)
    for trial in itertools.chain(problems.tiny(), problems.tiny(strengths=(0.005, 100.0))):
        with contextlib.suppress(Fault):
            if 10 * CLOSE < (miss := trial.grade(answer := run(trial)).miss) < 1e3:
                return _exhibit(trial, answer)
            if least < miss < 1e3:
                shown, least = (trial, answer), 2 * miss
    return _exhibit(*shown)


def smallest_fault(
    problems: Problems, run: Callable[[Trial], Any], trial: Trial, fault: Fault
) -> Check:
    small = _smallest_failing(problems, run, trial, fault)
    return fault.verdict(arguments_of(small), on_problem(small))


def _smallest_failing(
    problems: Problems, run: Callable[[Trial], Any], trial: Trial, fault: Fault
) -> Trial:
    for tiny in problems.tiny():
        try:
            with contextlib.suppress(*UNSOLVABLE):
                run(tiny)
        except Fault as other:
            if other.args == fault.args:
                return tiny
    return trial


def _exhibit(trial: Trial, answer: Answer) -> dict[str, Any]:
    if answer.intercept is None:
        return arguments_of(trial) | {"yours": answer.coef, "true": trial.truth.coef}
    return arguments_of(trial) | {"yours": tuple(answer), "true": tuple(trial.truth)}


def discriminating_trials(problems: Problems, by_value: bool = False) -> list[Trial]:
    """The ordinary problems, and more if it takes more to fail each plainly wrong solver.

    by_value: the optimal value is judged too. It shows a penalty that the constraints hold
        constant, as the simplex does ‖w‖₁.
    """
    trials = list(problems.ordinary)
    held = getattr(problems.model, "constraints", None) is not None
    shown = by_value and held and any(trial.best.s and trial.best.lam for trial in trials)
    for words, control in _negative_controls(problems.model, shown):
        candidates = itertools.chain(trials, problems.larger())
        if (telling := next((one for one in candidates if _fails(control, one)), None)) is None:
            raise ValueError(
                f"The check cannot judge f for {problems.model!r}: on its problems, even an answer "
                f"that {words} would pass. Take out of the model any large constant and any part "
                "that has no effect, or use cr.certify on data of your own."
            )
        trials += [telling] * (telling not in trials)
    return trials


def _negative_controls(model: Any, penalty_shows: bool) -> Iterator[tuple[str, NegativeControl]]:
    yield f"is off by {_NUDGE:.0%}", _nudged
    yield "is all zeros", lambda trial: Answer(0 * trial.truth.coef)
    if isinstance(model, Regularized) and not (model.has_no_penalty or penalty_shows):
        unpenalized = {"penalty": SquaredL2(), "lam": 0.0}
        yield "ignores the penalty", lambda trial: _solved(trial, **unpenalized)
    if getattr(model, "constraints", None) is not None:
        yield "ignores the constraints", lambda trial: _solved(trial, constraints=None)


def _nudged(trial: Trial) -> Answer:
    coef, intercept = trial.truth
    nudge = np.random.default_rng(0).standard_normal(coef.shape)
    size = _NUDGE * max(trial.size(coef), trial.unit)
    return Answer(coef + size / trial.size(nudge) * nudge, intercept)


def _solved(trial: Trial, **changes: Any) -> Answer:
    model = trial.model.unnamed() if isinstance(trial.model, Regularized) else trial.model
    return trial.variant(model.replace(**changes)).truth


def _fails(control: NegativeControl, trial: Trial) -> bool:
    try:
        return trial.grade(control(trial)).miss > LOOSE
    except UNSOLVABLE:  # without that part there is no answer at all
        return True


def fresh_attempts(
    problems: Problems, run: Callable[[Trial], Answer], skew: float = 1.0
) -> list[Attempt]:
    """Answers to problems unlike the ordinary ones, which a slip must give too."""
    attempts = []
    for trial in problems.fresh(skew):
        with contextlib.suppress(Fault, *UNSOLVABLE):
            attempts.append((trial, run(trial)))
    return attempts
