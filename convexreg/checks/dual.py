"""`check_dual`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.checks import problem_dual
from convexreg.checks.calls import (
    Fault,
    Unbounded,
    arguments_of,
    brief,
    call,
    numbers,
    on_problem,
    pair,
)
from convexreg.checks.diagnosis.of_duals import slip_in_dual, slip_in_recovery
from convexreg.checks.diagnosis.of_problems import FAINT, as_factor, find_rule, slip_in_problem
from convexreg.checks.diagnosis.search import Slip
from convexreg.checks.probing import optimize
from convexreg.checks.problem_dual import SAME_VALUE
from convexreg.checks.problems import Problems
from convexreg.checks.solver import (
    discriminating_trials,
    fresh_attempts,
    how_far,
    on_hard_problems,
    smallest_counterexample,
    smallest_fault,
    stub_verdict,
    worst_first,
)
from convexreg.checks.trial import CLOSE, UNSOLVABLE, Answer, Trial, check_fitted_once
from convexreg.conic.compiled import Compiled, quietly
from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.model import Model
from convexreg.core.results.check import Check
from convexreg.cvx.repairs import with_trusted_matrices
from convexreg.families.regularized.models import Regularized
from convexreg.losses import Squared
from convexreg.symbolic.expressions import ONE

_MOVE = 3e-3  # of X: far above the noise in a value, and too short for more than a parabola to show


class _SolvedDual(NamedTuple):
    answer: Answer | None  # None where f gives no recover()
    value: float  # as a maximum: a minimum has its sign changed
    minimizes: bool
    constant: float = 0.0  # the part of the value that is there when all variables are 0


def check_dual(
    f: Callable | cp.Problem, model: Model | cp.Problem, *, strict: bool = False
) -> Check:
    """Test whether your function builds the dual of the model, and return a `Check`.

    f: `f(X, y, model)` returns `(problem, recover)`. Once that CVXPY problem is solved, `recover()`
        must give coef, or with a kernel one β for each row. If f returns the problem alone, only
        its optimal value is checked.
    strict: if False, your dual may have any objective with the same solution: it may minimize the
        negative, scale it or drop a constant, and the result says so. If True, its maximum must
        equal the primal's minimum.

    `check_dual(dual, primal)` takes two `cvxpy.Problem`s instead. Their optimal values must agree
    as the parameters that they share are varied. Unless strict, the dual may optimize the negative.
    """
    strict = arguments.flag("strict", strict)
    if isinstance(f, cp.Problem) and isinstance(model, cp.Problem):
        return problem_dual.check(f, model, strict)
    if isinstance(f, cp.Problem) or isinstance(model, cp.Problem):
        raise ValueError(
            "check_dual takes two CVXPY problems, the dual and then the primal, or a function "
            f"f(X, y, model) and a model; got a {type(f).__name__} and a {type(model).__name__}."
        )
    arguments.function("f", f, "lambda X, y, model: (problem, recover)")
    check_fitted_once(model, "check_dual")
    if isinstance(model, Regularized) and not model.penalty.convex:
        raise ValueError(f"check_dual needs a convex model, but {model!r} has a duality gap.")
    problems, solved, unbounded = Problems(model), [], None
    for trial in (trials := discriminating_trials(problems, by_value=True)):
        try:
            solved.append(_solve(f, trial))
        except Unbounded as fault:  # which is a value too, that a mutant of the dual can match
            solved.append(_SolvedDual(None, np.inf, False))
            unbounded = unbounded or (trial, fault)
        except Fault as fault:
            return smallest_fault(problems, functools.partial(_solve, f), trial, fault)
    values = np.array([one.value for one in solved])
    if unbounded:
        verdict = smallest_fault(problems, functools.partial(_solve, f), *unbounded)
        slip = _slip_if_unbounded(f, problems, dict(zip(trials, values, strict=True)))
        return _with_slip(verdict, slip, "So the dual is unbounded on some problems.")
    relation = usual = _relation(values, trials)
    slip, is_primal = None, False
    if not relation:
        trend = _trend(f, dict(zip(trials, solved, strict=True)))
        is_primal = trend < 0 or bool(_relation(-values, trials))
        relation = _RISING if trend > 0 else None
    if not (relation or is_primal) and _recovers_from_the_solution(f, trials, solved):
        relation = f"not {_EQUAL}, which leaves the solution as it is"
    if not (usual or is_primal):
        slip = slip_in_dual(trials, [values] if relation else _conventions(values, trials))
    # +εΣ(α + α*) keeps the α − α* of SVR by a symmetry of the box, but is a slip all the same.
    if slip and any(change.part == -ONE for change in slip.changes):
        relation = None
    slip = None if relation else slip

    def run(trial: Trial) -> Answer:
        return _solve(f, trial).answer or trial.truth

    attempts = [(t, one.answer or t.truth) for t, one in zip(trials, solved, strict=True)]
    if (failure := stub_verdict(problems, run, attempts)) is not None:
        return _with_slip(failure, slip)
    attempts, grades = worst_first(attempts)
    fresh = fresh_attempts(problems, run) if grades[0].miss >= FAINT else []
    found = slip_in_problem(attempts, run, fresh, twofold=not slip)
    if found or not grades[0].miss <= CLOSE:
        cause = f"judging by the recovered w, {found.words}" if found else None
        if found and found.of_parameters:
            cause = f"the recovered w is {found.words}"
        effect = f"{cause[0].upper()}{cause[1:]}." if cause else ""
        cause = cause or f"no explanation was found for the recovered w: {how_far(grades)}"
        agrees = " The optimal value is right, so look at recover() and at signs."
        agrees *= relation == _EQUAL
        verdict = Check(
            ok=False,
            diagnosis=f"wrong: {cause}.{agrees}",
            explained=bool(found and found.firm),
            counterexample=smallest_counterexample(problems, run, attempts[0]),
        )
        if relation == _EQUAL and not found:
            slip, effect = slip_in_recovery(attempts), "The dual itself has the right value."
        return _with_slip(verdict, slip, effect)
    if relation is None:
        return _with_slip(_wrong_value(values, trials, is_primal), slip)
    negated = "minus its minimum" if solved[0].minimizes else "its maximum"
    words = f"{'w is recovered, and ' if solved[0].answer else ''}{negated} is {relation}"
    if strict and (relation != _EQUAL or solved[0].minimizes):
        return Check(
            ok=False,
            diagnosis=f"wrong under strict=True, which wants the primal's value itself: {words}.",
            explained=True,
            counterexample=_wrong_value(
                values * (-1) ** solved[0].minimizes, trials
            ).counterexample,
        )
    misses = [grade.miss for grade in grades]
    if solved[0].answer:  # recover() may take the same shortcuts as a solver
        with contextlib.suppress(ConvergenceError):
            failure, misses = on_hard_problems(problems, run, misses)
    passed = Check(ok=True, diagnosis=f"correct on {len(misses)} problems: {words}.")
    return passed if failure is None else failure


def _recovers_from_the_solution(
    f: Callable, trials: Sequence[Trial], solved: Sequence[_SolvedDual]
) -> bool:
    """Whether recover() is always right, and could not have been without solving the dual."""
    pairs = zip(trials, solved, strict=True)
    if not all(one.answer and trial.grade(one.answer).miss <= CLOSE for trial, one in pairs):
        return False
    trial = max(trials, key=lambda each: each.size(each.truth.coef) / each.unit)
    try:
        _, recover = call(f, trial.given.X, trial.given.given_y, trial.declared)
        early = numbers(call(recover), "", trial.truth.coef.shape)
    except Fault:
        return True
    return trial.grade(Answer(early)).miss > CLOSE


def _trend(f: Callable, solved: dict[Trial, _SolvedDual]) -> int:
    """1 if the dual's value is a rising function of the primal's, −1 if a falling one, or else 0.

    The slope of either value in X is the outer product of its dual and primal solutions. So as X
    alone changes, the two move together just when the solutions agree, whatever else they hold.
    """
    for moved, net in ((_jittered, False), (_mixed, False), (_jittered, True)):
        with contextlib.suppress(Fault, *UNSOLVABLE):
            signs = set()
            for trial, one in solved.items():
                rng = np.random.default_rng(0)
                near = [Trial(trial.declared, moved(trial.given, _MOVE, rng)) for _ in range(3)]
                every = [one, *(_solve(f, each) for each in near)]
                values = np.array([each.value - net * each.constant for each in every])
                signs.add(sign := _slope_sign([trial, *near], values))
                if np.isnan(sign):
                    break
            if signs - {0} in ({1}, {-1}):
                return int(sum(signs))
    return 0


def _jittered(data: Dataset, by: float, rng: Any) -> Dataset:
    """Each entry of X changes by about this share, in a way that keeps a kernel matrix valid."""
    r = rng.standard_normal(max(data.X.shape))
    return dataclasses.replace(data, X=data.X * (1 + by * np.outer(r[: data.rows], r[: data.p])))


def _mixed(data: Dataset, by: float, rng: Any) -> Dataset:
    """The columns keep their span, and so does a dropped constant such as the least RSS."""
    mix = np.eye(data.p) + by * rng.standard_normal((data.p, data.p))
    return dataclasses.replace(data, X=data.X @ mix)


def _slope_sign(trials: Sequence[Trial], values: Array) -> float:
    """Of the values against the primal optima: 0 if neither moves, and NaN if no curve fits."""
    primal = np.array([trial.best.objective for trial in trials])
    noise = SAME_VALUE / 10 * (np.abs(values).max() + trials[0].unit ** 2 / 100)
    if np.ptp(primal) <= SAME_VALUE * (np.abs(primal).max() + trials[0].unit ** 2 / 100):
        return 0 if np.ptp(values) <= 1e3 * noise else np.nan
    powers = np.vander((primal - primal.mean()) / np.ptp(primal), 3)
    curve = np.linalg.lstsq(powers, values)[0]
    fits = np.abs(powers @ curve - values).max() <= CLOSE / 10 * np.ptp(values) + noise
    return np.sign(curve[1]) * (np.ptp(values) > noise) if fits and np.ptp(values) else np.nan


def _slip_if_unbounded(f: Callable, problems: Problems, known: dict[Trial, float]) -> Slip | None:
    """Many mutants are unbounded, so it takes finite values to tell them apart."""
    for trial in problems.square():
        with contextlib.suppress(Fault, ConvergenceError):
            known[trial] = _solve(f, trial).value
    trials = list(known)
    return slip_in_dual(trials, _conventions(np.array(list(known.values())), trials))


def _with_slip(verdict: Check, slip: Slip | None, effect: str = "") -> Check:
    if slip is None:
        return verdict
    diagnosis = f"wrong: {slip.words}. {effect}".rstrip() + slip.formulas
    return dataclasses.replace(verdict, diagnosis=diagnosis, explained=True)


def _conventions(values: Array, trials: Sequence[Trial]) -> list[Array]:
    """The values as they are, and as they would be with a usual factor or constant put back."""
    constants = [np.zeros(len(values)), *_constants(trials).values()]
    return [factor * values + constant for constant in constants for factor in (1, 0.5, 2)]


def _solve(f: Callable, trial: Trial) -> _SolvedDual:
    built = call(f, trial.given.X, trial.given.given_y, trial.declared)
    alone = isinstance(built, cp.Problem)
    problem, recover = (built, None) if alone else pair(built, "a problem or (problem, recover)")
    if not isinstance(problem, cp.Problem) or not (recover is None or callable(recover)):
        raise Fault("f must return a cvxpy.Problem and a function that gives the coefficients")
    with quietly():
        trusted = cp.Problem(with_trusted_matrices(problem.objective), problem.constraints)
        if not call(trusted.is_dcp, name="CVXPY"):
            raise Fault(
                "the dual is not convex by CVXPY's rules (DCP), which a flipped sign often causes"
            )
    if trusted.is_mixed_integer() or not trusted.variables():
        raise Fault("the dual must have variables, all of them real")
    compiled = Compiled(trusted)
    value, gap = call(optimize, compiled, name="CVXPY")
    if compiled.hint == "unbounded":
        raise Unbounded("the dual is unbounded: a constraint is missing, or a sign is flipped")
    if compiled.hint:
        raise Fault("the dual is infeasible: a constraint is too tight, or a sign is flipped")
    if not gap <= SAME_VALUE * max(abs(value), abs(trial.best.objective or 0), trial.unit**2):
        raise ConvergenceError(
            f"The dual could not be solved accurately {on_problem(trial)}, so it cannot be "
            "judged. It may be unbounded, or badly scaled."
        )
    with quietly(), contextlib.suppress(ValueError):
        problem.unpack(trusted.solution)
    minimizes, answer = isinstance(problem.objective, cp.Minimize), None
    if recover is not None:
        given = call(recover, name="recover")
        answer = Answer(numbers(given, "what recover() gives", trial.truth.coef.shape))
    sign = -1 if minimizes else 1
    return _SolvedDual(answer, sign * value, minimizes, sign * _at_zero(trusted))


def _at_zero(problem: cp.Problem) -> float:
    for variable in problem.variables():
        variable.save_value(np.zeros(variable.shape))
    with quietly():
        return float(np.nan_to_num(problem.objective.value, posinf=0, neginf=0))


_EQUAL = "the primal optimum"
_RISING = f"a rising function of {_EQUAL}, so it has the same maximizer"


def _relation(values: Array, trials: Sequence[Trial]) -> str | None:
    """The dual's value in terms of the primal's, where that leaves the maximizer as it is."""
    primal = np.array([trial.best.objective for trial in trials])
    noise = SAME_VALUE * (np.abs(primal) + [trial.unit**2 / 100 for trial in trials])

    def holds(shifted: Array, factor: Callable[[int], float]) -> bool:
        scale = np.array([factor(k) for k in range(len(trials))])
        return bool(np.all(scale > 0) and np.all(np.abs(values / scale - shifted) <= noise))

    for words, constant in {"": 0 * primal, **_constants(trials)}.items():
        shifted, whole = primal - constant, f"{_EQUAL} less {words}" if words else _EQUAL
        known = np.flatnonzero(np.abs(shifted) > 1e3 * noise).tolist()
        ratios = {k: values[k] / shifted[k] for k in known}
        rule = find_rule(ONE, trials, ratios, functools.partial(holds, shifted))
        if rule == ONE:
            return f"{whole}, a constant" if words else whole
        if rule:
            whole = f"({whole})" if words else whole
            return f"{as_factor(rule)} times {whole}, so it has the same maximizer"
    return None


def _constants(trials: Sequence[Trial]) -> dict[str, Array]:
    """What completing the square in a squared loss leaves behind."""
    if not isinstance(getattr(trials[0].model, "loss", None), Squared):
        return {}
    factors = np.array([trial.model.loss.factor(trial.data.n) for trial in trials])
    return {
        "the loss of y − mean(y)": factors
        * [t.data.n * t.data.y.var(axis=0).sum() for t in trials],
        "the loss of y": factors * [np.sum(t.data.y**2) for t in trials],
    }


def _wrong_value(values: Array, trials: Sequence[Trial], is_primal: bool = False) -> Check:
    primal = np.array([trial.best.objective for trial in trials])
    k = int(np.argmax(np.abs(values - primal) / (np.abs(values) + np.abs(primal) + 1e-300)))
    cause = "no explanation was found"
    if is_primal:
        cause = "it is a minimum with the primal's value, so this is the primal and not its dual"
    return Check(
        ok=False,
        diagnosis=f"wrong: a dual's maximum must equal the primal's minimum, but on one problem "
        f"yours is {brief(values[k])} and the primal's is {brief(primal[k])}, and {cause}.",
        counterexample=arguments_of(trials[k]) | {"yours": values[k], "true": primal[k]},
    )
