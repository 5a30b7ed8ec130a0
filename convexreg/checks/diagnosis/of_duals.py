"""The search for a slip in a dual, among the mutations of the one that `derive` writes.

A dual is known by its optimal values, so it does not matter which variables its author chose.
"""

from __future__ import annotations

import functools
import statistics
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.checks.diagnosis.mutations import BOTH, QUADRATIC, shown
from convexreg.checks.diagnosis.of_programs import problem_with_values
from convexreg.checks.diagnosis.pieces import GROUP_SIZE
from convexreg.checks.diagnosis.search import Case, MutantSolver, Slip, find_slip, form_of, matching
from convexreg.checks.diagnosis.variants import Attempt
from convexreg.checks.trial import LOOSE, Trial
from convexreg.core.arrays import Array, dense
from convexreg.core.errors import NotApplicableError
from convexreg.derivations.duals import working_of
from convexreg.derivations.parameters import parameters_of
from convexreg.derivations.samples import with_parameters
from convexreg.derivations.statements import FromTheData
from convexreg.symbolic import operations as ops
from convexreg.symbolic.evaluation import GROUPS, evaluate
from convexreg.symbolic.expressions import (
    ONE,
    ZERO,
    Expr,
    Relation,
    Symbol,
    groups_in,
    name_of,
    nodes,
    rebuilt,
    variables,
)
from convexreg.symbolic.names import Parameters, blank
from convexreg.symbolic.rewriting import named_numbers, parts, substituted, with_part
from convexreg.symbolic.statements import COMPARISONS, MAXIMIZE, compared

_SAME_VALUE = 1e-5  # relative; a mutant is solved only at the solver's default accuracy
_TELLING = 3  # different finite values. Very many mutants are always 0, or always unbounded
_VETTED = 2  # problems on which each way of writing the right dual must have the primal's value


class _WrittenDual:
    """The right dual of one problem. `values` holds what its symbols stand for."""

    def __init__(self, trial: Trial, parameters: Parameters) -> None:
        own = parameters._replace(values=[each[:2] for each in parameters_of(trial.model)])
        self.dual = dual = working_of(trial.model, trial.given, FromTheData(parameters=own)).dual()
        if any(each.sign not in COMPARISONS for each in dual.constraints):
            raise NotApplicableError("there are no mutations of a matrix inequality")
        self.values: dict[str, Any] = {}
        # Such as β, which stands for α − α*.
        self._defined = {each.left: each.right for each in dual.constraints if _defines(each)}
        kept = (each for each in dual.constraints if self._defined.get(each.left) is not each.right)
        self.tree = self.spelled_out(MAXIMIZE(dual.objective, *map(compared, kept)))
        self.values.setdefault("n", trial.data.n)

    def spelled_out(self, expr: Expr) -> Expr:
        """Without the shorthands that hide a place for a slip. It notes the symbols' values."""
        if groups := groups_in(expr):
            self.values[GROUPS] = groups
            self.values[GROUP_SIZE.name.text] = np.array([len(group) for group in groups])
        tree = rebuilt(substituted(expr, self._defined), self._in_full)
        self.values |= {name_of(each): float(evaluate(each)) for each in named_numbers(tree)}
        for each in nodes(tree):
            if isinstance(each, Symbol) and each is not ONE and name_of(each) not in self.values:
                shape = (each.size,) * (each.size > 1)
                own = cp.Variable(shape) if each.value is None else dense(each.value)
                self.values[name_of(each)] = own
        return tree

    @property
    def meanings(self) -> dict[str, str]:
        arrays = [k for k, x in self.values.items() if isinstance(x, np.ndarray) and k not in "XyK"]
        free = [name for name, value in self.values.items() if isinstance(value, cp.Variable)]
        constants = dict.fromkeys(set(arrays) - {GROUP_SIZE.name.text}, "@ is as in derive(model)")
        return constants | dict.fromkeys(free, f"the dual is over {', '.join(free)}")

    def _in_full(self, node: Expr) -> Expr:
        if isinstance(node, Symbol):
            roots = np.sqrt(self.values.get(GROUP_SIZE.name.text, np.nan))
            return (
                GROUP_SIZE**0.5 if node.index == "g" and np.array_equal(node.value, roots) else node
            )
        if ops.is_call(node, ops.GRAM):
            features = dense(evaluate(self.dual.link.args[0]))
            self.values["K"] = features.T @ features
            return QUADRATIC(parts(node)[0], blank("K", "ii"))
        if ops.is_call(node, ops.ROOT_GRAM):
            return ops.NORM2(parts(node)[1])
        return ops.soft(*parts(node)) if ops.is_call(node, ops.SOFT) else node


def _defines(stated: Relation) -> bool:
    left, sign, right = stated
    others = variables(right)
    return sign == "=" and variables(left) == [left] and bool(others) and left not in others


def _spellings(dual: Expr) -> list[Expr]:
    """Books write α + α* ≤ C as α ≤ C and α* ≤ C too, which has other slips."""
    objective, *stated = parts(dual)
    conditions: list[Expr] = []
    pairs: dict[Expr, Expr] = {}
    for each in stated:
        x, twin = parts(each)[0], parts(conditions[-1])[0] if conditions else ZERO
        if (
            isinstance(x, Symbol)
            and isinstance(twin, Symbol)
            and with_part(each, 0, twin) in conditions[-1:]
        ):
            pairs[twin + x] = BOTH(twin, x)
            conditions[-1] = with_part(each, 0, pairs[twin + x])
        else:
            conditions.append(each)
    apart = [with_part(c, 0, pairs.get(parts(c)[0], parts(c)[0])) for c in conditions]
    return list(dict.fromkeys(MAXIMIZE(objective, *each) for each in (apart, conditions)))


def _written(trials: Sequence[Trial]) -> list[_WrittenDual]:
    try:
        found = (with_parameters(t.model, t.given, FromTheData()).parameters for t in trials[:3])
        parameters = next((each for each in found if each.rules), Parameters())
        return [_WrittenDual(trial, parameters) for trial in trials]
    except NotApplicableError:
        return []


def slip_in_dual(trials: Sequence[Trial], conventions: Sequence[Array]) -> Slip | None:
    """Each convention is the user's values, after undoing a harmless factor or constant."""
    if trials[0].data.k > 1:  # the formulas are those of a vector
        return None
    true, yours = np.array([trial.best.objective for trial in trials]), conventions[0]
    if len(np.unique(np.round(yours / np.abs(true).max(), 5)[np.isfinite(yours)])) < _TELLING:
        return None
    with np.errstate(all="ignore"):
        off = np.nan_to_num(np.abs(yours - true) / (np.abs(yours) + np.abs(true)))
    order = np.argsort(-off, kind="stable")  # the most telling first
    trials, conventions = [trials[k] for k in order], [values[order] for values in conventions]
    if slip := _among_duals(trials, conventions):
        return slip
    slip = problem_with_values(trials, conventions[0], _slacks(trials, conventions[0]))
    return slip and slip._replace(lead="it is the dual of another problem, in which ")


def _slacks(trials: Sequence[Trial], values: Array) -> Array:
    sizes = [abs(trial.best.objective or 0.0) + trial.unit**2 / 100 for trial in trials]
    return _SAME_VALUE * (sizes + np.nan_to_num(np.abs(values), posinf=0.0))


def _among_duals(trials: Sequence[Trial], conventions: Sequence[Array]) -> Slip | None:
    if not (every := _written(trials)):
        return None
    # A dual's numbers may depend on the problem, as on the elastic net's α.
    texts = [shown(each.tree) for each in every]
    alike = np.flatnonzero(np.array(texts) == statistics.mode(texts))
    tree, solver = every[alike[0]].tree, MutantSolver()
    optima = [functools.cache(functools.partial(solver.optimum, each.values)) for each in every]

    def cases(values: Array) -> list[Case]:
        slacks = _slacks(trials, values)
        return [functools.partial(_misfit, optima[k], values[k], slacks[k]) for k in alike]

    true = cases(np.array([trial.best.objective for trial in trials]))[:_VETTED]
    first, spellings = every[alike[0]], [(each, "") for each in _spellings(tree)]
    forms = form_of(spellings, first.values, [], true, meanings=first.meanings)
    tries = ([form._replace(cases=cases(v), costly=True) for form in forms] for v in conventions)
    return next(filter(None, map(find_slip, tries)), None) if len(alike) >= _TELLING else None


def _misfit(optimum: Any, value: float, slack: float, tree: Expr) -> float:
    return 0.0 if (reached := optimum(tree)) == value else (reached - value) / slack


def slip_in_recovery(attempts: Sequence[Attempt]) -> Slip | None:
    """For a right dual, from whose solution the coefficients are worked out wrongly."""
    every, solver, tree = _written([trial for trial, _ in attempts]), MutantSolver(), None
    yours: list[Case] = []
    true: list[Case] = []
    for each, (trial, answer) in zip(every, attempts, strict=False):
        if each.dual.coef is None or not np.isfinite(solver.optimum(each.values, each.tree)):
            continue
        own = each.spelled_out(each.dual.coef)
        if shown(own) == shown(tree := tree or own):
            at = {name: getattr(value, "value", value) for name, value in each.values.items()}
            for cases, coef in ((yours, answer.coef), (true, trial.truth.coef)):
                size = max(np.abs(coef).max(), np.abs(trial.truth.coef).max() / 10, LOOSE)
                cases.append(matching(at, coef, LOOSE * size))
    if tree is None or len(yours) < _TELLING:
        return None
    forms = form_of([(tree, "")], at, yours, true[:_VETTED], meanings=every[0].meanings)
    slip = find_slip([form._replace(shown=lambda tree: f"coef = {shown(tree)}") for form in forms])
    return slip and slip._replace(lead="in recover(), ")
