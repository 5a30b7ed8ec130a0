"""`check_dual`, for two CVXPY problems. Their optima must agree as the shared parameters vary."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.checks.calls import brief
from convexreg.core.arrays import EPS, Array, dense
from convexreg.core.errors import ConvergenceError, InfeasibleError, UnboundedError
from convexreg.core.results.check import Check
from convexreg.cvx.adoption import parameters_set_to
from convexreg.cvx.repairs import with_trusted_matrices
from convexreg.cvx.silence import quietly
from convexreg.families.plain.program import PlainProblem, PlainProgram
from convexreg.symbolic.matrices import has_symmetric_entries

SAME_VALUE = 1e-6  # relative; a hundred times the gap of either solve
ZERO_OPTIMUM = 1e-12  # of the objective's typical size
NEGLIGIBLE = 1e-3  # of that size: an optimum of 0 is compared as if it were this large
DRAWS = 24
ENOUGH = 5  # problems from which to tell what is wrong with a dual that has failed
SPREADS = (
    0.1,
    0.5,
    1.0,
)  # of the logarithm of the factor on each entry; the small one stays feasible
Values = Sequence[tuple[cp.Parameter, Array]]


class _Pair(NamedTuple):
    """The two optimal values, each in its own problem's sense, and infinite if it has none."""

    values: Values
    true: float
    yours: float
    noise: float

    def agrees(self, claimed: float) -> bool:
        return bool(abs(claimed - self.true) <= self.noise)


def check(dual: cp.Problem, primal: cp.Problem, strict: bool) -> Check:
    theirs = {id(each) for each in dual.parameters()}
    shared = [p for p in primal.parameters() if id(p) in theirs and type(p) is cp.Parameter]
    sense, turned = _sense(primal), _sense(dual) == _sense(primal)
    with quietly():
        _program(primal)  # it raises if there is nothing to check against
        if fault := _fault_in_form(dual):
            return Check(ok=False, diagnosis=f"wrong: {fault}", explained=True)
        pairs = [_solved(dual, primal, [(p, dense(p.value)) for p in shared])]
        for values in _draws(shared):
            with contextlib.suppress(ValueError, ConvergenceError):  # they do not suit the problem
                pair = _solved(dual, primal, values)
                # A dual may rest on the primal's being feasible, unless that is all that is asked.
                if sense * pair.true < np.inf or not primal.objective.variables():
                    pairs.append(pair)
            if len(pairs) >= ENOUGH and not all(_is_right(x, sense, turned) for x in pairs):
                break
    wrong = [each for each in pairs if not _is_right(each, sense, turned)]
    ours, extreme = (("minimum", "maximum")[_sense(each) < 0] for each in (dual, primal))
    if wrong:
        return _failed(wrong[0], pairs, sense, turned)
    said = f"{'minus ' * turned}its {ours} is the primal's {extreme}"
    if strict and turned:
        diagnosis = f"wrong under strict=True, which wants the primal's value itself: {said}."
        return Check(ok=False, diagnosis=diagnosis, explained=True, counterexample=_shown(pairs[0]))
    if not any(np.isfinite(each.true) for each in pairs):
        raise ValueError(
            f"The primal is {_status(sense * pairs[0].true)}, so it has no optimal value to "
            "compare with. Give its data values at which it has a solution."
        )
    return Check(ok=True, diagnosis=f"correct on {_count(pairs)}: {said}. {_extent(shared, pairs)}")


def _sense(problem: cp.Problem) -> int:
    return -1 if isinstance(problem.objective, cp.Maximize) else 1


def _program(problem: cp.Problem) -> PlainProgram:
    trusted = cp.Problem(with_trusted_matrices(problem.objective), problem.constraints)
    return PlainProgram(PlainProblem(trusted))


def _fault_in_form(dual: cp.Problem) -> str | None:
    try:
        if dual.variables():
            _program(dual)
    except ValueError as error:
        if "DCP" not in str(error):
            raise
        return f"the dual is not convex, which a flipped sign often causes.\n{error}"
    return None


def _solved(dual: cp.Problem, primal: cp.Problem, values: Values) -> _Pair:
    with parameters_set_to(values):
        program = _program(primal)
        other = _program(dual) if dual.variables() else None
        holds = other or all(each.value() for each in dual.constraints)
        yours = np.nan if other else dual.objective.value if holds else _sense(dual) * np.inf
    true = _optimum(program)
    yours = _optimum(other) if other else float(yours)
    return _Pair(values, true, yours, _noise(program, true) if np.isfinite(true) else 0.0)


def _noise(program: PlainProgram, optimum: float) -> float:
    """A constant in the objective does not raise it, and an optimum of 0 goes by a typical size."""
    model, typical = program.model, program.terms.scales.objective
    size = min(abs(optimum), abs(model.sense * optimum - model.constant))
    size = size if size > ZERO_OPTIMUM * typical else NEGLIGIBLE * typical
    return SAME_VALUE * size + 64 * EPS * abs(optimum)


def _optimum(program: PlainProgram) -> float:
    try:
        return program.solve().objective or 0.0
    except InfeasibleError:
        return program.model.sense * np.inf
    except UnboundedError:
        return program.model.sense * -np.inf


def _draws(shared: Sequence[cp.Parameter]) -> Iterator[Values]:
    """All the parameters change, and then one alone, since some can only change together."""
    rng = np.random.default_rng(0)
    for k in range(DRAWS if shared else 0):
        spread, alone = SPREADS[k % len(SPREADS)], shared[k // 2 % len(shared)]
        yield [
            (p, _varied(p, spread, rng) if k % 2 == 0 or p is alone else dense(p.value))
            for p in shared
        ]


def _varied(parameter: cp.Parameter, spread: float, rng: np.random.Generator) -> Array:
    """With its attributes, and with what its value shows: one sign, zeros, symmetry, labels."""
    value = np.array(dense(parameter.value), dtype=float)
    if value.ndim == 1 and set(value) in ({-1, 1}, {0, 1}):
        return rng.permutation(value)
    if not value.any():
        value = -np.ones(value.shape) if parameter.is_nonpos() else np.ones(value.shape)
    factors = np.exp(spread * rng.standard_normal(value.shape))
    if spread == SPREADS[-1] and value.min() < 0 < value.max():
        factors *= rng.choice([-1, 1], value.shape)
    if value.ndim == 2 and len(value) == len(value.T) and has_symmetric_entries(value):
        # A product of semidefinite matrices, entry by entry, is semidefinite (Schur).
        value, factors = (value + value.T) / 2, factors @ factors.T / len(value)
    varied = value * factors
    if value.size > 1 and value.min() >= 0 and np.isclose(value.sum(), 1):
        return varied / varied.sum()
    return dense(parameter.project(varied * np.exp(3 * spread * rng.uniform(-1, 1))))


def _is_right(pair: _Pair, sense: int, turned: bool) -> bool:
    """An unbounded primal has an infeasible dual, and an infeasible one a dual with no optimum."""
    sign = (-1) ** turned
    if np.isfinite(pair.true):
        return pair.agrees(sign * pair.yours)
    return sign * pair.yours == pair.true or (sense * pair.true > 0 and np.isinf(pair.yours))


def _failed(pair: _Pair, pairs: Sequence[_Pair], sense: int, turned: bool) -> Check:
    own_sense = sense if turned else -sense
    ours, theirs = (
        f"has the optimum {brief(value)}" if np.isfinite(value) else f"is {_status(side * value)}"
        for value, side in ((pair.yours, own_sense), (pair.true, sense))
    )
    where = "at the parameters' present values" if pair.values else "on this data"
    if pair is not pairs[0]:
        where = "the two agree at the parameters' present values, but at others"
    cause = _cause([each for each in pairs if np.isfinite(each.true)], turned)
    said, hint = f"{where} the dual {ours} and the primal {theirs}.", ""
    if np.isfinite(pair.true):
        is_loose = sense * ((-1) ** turned * pair.yours - pair.true) > 0
        hint = (
            "A dual cannot pass that optimum: look for a missing constraint or a flipped sign."
            if is_loose
            else "It falls short: look for a constraint that is too tight, or a flipped sign."
        )
    return Check(
        ok=False,
        diagnosis=f"wrong: {said} {cause or hint}".strip(),
        explained=bool(cause),
        counterexample=_shown(pair),
    )


def _cause(pairs: Sequence[_Pair], turned: bool) -> str | None:
    """A rule that takes the primal's value to yours, on every problem."""
    if not pairs or not all(np.isfinite(each.yours) for each in pairs):
        return None
    if turned and all(each.agrees(each.yours) for each in pairs):
        return "But both minimize, or both maximize, so this is the primal again and not its dual."
    if all(each.agrees(-each.yours) for each in pairs):
        return "The sign of its objective is flipped, or it has a minimum in place of a maximum."
    sign, first = (-1) ** turned, max(pairs, key=lambda each: abs(each.true))
    if np.ptp([each.true for each in pairs]) <= 1e3 * first.noise:
        return None  # any rule would fit
    if (factor := sign * first.yours / first.true) and all(
        each.agrees(sign * each.yours / factor) for each in pairs
    ):
        return f"Its value is always {brief(factor)} times what it should be."
    least = min(pairs, key=lambda each: each.noise)
    shift = least.yours - sign * least.true
    if all(each.agrees(sign * (each.yours - shift)) for each in pairs):
        return f"Its objective lacks the constant {brief(-shift)}."
    return None


def _status(least: float) -> str:
    return "infeasible" if least > 0 else "unbounded"


def _shown(pair: _Pair) -> dict[str, object]:
    values = {p.name(): value if np.ndim(value) else float(value) for p, value in pair.values}
    return values | {"yours": pair.yours, "true": pair.true}


def _count(pairs: Sequence[_Pair]) -> str:
    return f"{len(pairs)} problem{'s' * (len(pairs) > 1)}"


def _extent(shared: Sequence[cp.Parameter], pairs: Sequence[_Pair]) -> str:
    if len(pairs) > 1:
        names = ", ".join(each.name() for each in shared)
        return f"It varied {names}, keeping the sign of any whose entries all have one sign."
    why = (
        "No other values of the parameters suited the primal"
        if shared
        else "They share no cp.Parameter"
    )
    return f"{why}, so only this data was tried, on which a wrong dual can agree by chance."
