"""The search for a slip in a dual, among the mutations of the one that `derive` writes.

A dual is known by its optimal values, so it does not matter which variables its author chose.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.checks.diagnosis import operations as ops
from convexreg.checks.diagnosis import textbook, trees
from convexreg.checks.diagnosis.of_programs import problem_with_values
from convexreg.checks.diagnosis.readings import Attempt
from convexreg.checks.diagnosis.search import Case, Slip, Solver, find_slip, form_of, matching
from convexreg.checks.diagnosis.trees import Node, Op, added, as_node, call, product, symbol
from convexreg.checks.trial import LOOSE, Trial
from convexreg.core.arrays import Array, dense
from convexreg.core.errors import NotApplicableError
from convexreg.derivations.duals import working_of
from convexreg.symbolic import expressions, operations
from convexreg.symbolic.expressions import Call, Expr, Relation, Sum, Symbol

_SAME_VALUE = 1e-5  # relative; a mutant is solved only at the solver's default accuracy
_TELLING = 3  # different finite values. Very many mutants are always 0, or always unbounded
_VETTED = 2  # problems on which each way of writing the right dual must have the primal's value
_SIGNS = {"≤": ops.AT_MOST, "≥": ops.AT_LEAST, "=": ops.EQUAL}
_BUILDERS: dict[Any, Any] = {
    expressions.TIMES: product,
    operations.SOFT: textbook.soft,
    **{
        theirs: functools.partial(call, ours)
        for theirs, ours in {
            expressions.OVER: trees.OVER,
            operations.MATMUL: trees.MATMUL,
            operations.TRANSPOSE: ops.TRANSPOSE,
            operations.DOT: ops.DOT,
            operations.ABS: ops.ABS,
            operations.POSITIVE: ops.POSITIVE,
            operations.EXP: ops.EXP,
            operations.TOTAL: ops.TOTAL,
            operations.LARGEST: ops.LARGEST,
            operations.NORM1: ops.NORM1,
            operations.NORM2: ops.NORM2,
            operations.NORM_INF: ops.NORM_INF,
            operations.SQUARES: ops.SQUARES,
        }.items()
    },
}


class _Written:
    """The right dual of one problem, as a tree. `values` holds what its symbols stand for."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.dual = trial, working_of(trial.model, trial.given).dual()
        self.values: dict[str, Any] = {}
        self._defined: dict[Expr, Expr] = {}  # such as β, which stands for α − α*
        conditions = [each for each in self.dual.constraints if not self._defines(each)]
        self.tree = call(ops.MAXIMIZE, self(self.dual.objective), *map(self._relation, conditions))
        self.values.setdefault("n", trial.data.n)

    def __call__(self, expr: Expr) -> Node:
        if isinstance(expr, Sum):
            return added(*(self._scaled(factor, self(part)) for factor, part in expr.terms))
        if isinstance(expr, Symbol):
            return self(self._defined[expr]) if expr in self._defined else self._symbol(expr)
        assert isinstance(expr, Call)
        args = [self(arg) for arg in expr.args]
        if expr.op in (operations.GRAM, operations.ROOT_GRAM):
            factor = dense(self.dual.link.args[0].args[0].value)  # type: ignore[attr-defined]
            self.values["K"] = factor @ factor.T
            if expr.op == operations.GRAM:
                return call(ops.QUADRATIC, args[0], symbol("K"))
            return call(ops.NORM2, args[1])
        if expr.groups:
            self.values["g"] = ops.padded(expr.groups)
            args[0] = call(ops.BLOCKS, args[0], symbol("g"))
            return self._grouped(_BUILDERS.get(expr.op), args, expr.groups)
        return _BUILDERS[expr.op](*args) if expr.op in _BUILDERS else call(_op(expr.op), *args)

    def _grouped(self, build: Any, args: list[Node], groups: expressions.Groups) -> Node:
        if build is None:
            raise NotApplicableError("there is no such operation on groups")
        self.values[textbook.GROUP_SIZE] = np.array([[len(group)] for group in groups])
        return build(*args)

    def _defines(self, relation: Relation) -> bool:
        left, sign, right = relation
        others = expressions.variables(right)
        if sign == "=" and expressions.variables(left) == [left] and others and left not in others:
            self._defined[left] = right
        return sign == "=" and self._defined.get(left) is right

    def _relation(self, relation: Relation) -> Node:
        if relation.sign not in _SIGNS:
            raise NotApplicableError("there are no mutations of a matrix inequality")
        return call(_SIGNS[relation.sign], self(relation.left), self(relation.right))

    def _symbol(self, own: Symbol) -> Node:
        name, value = own.name.text, own.value
        if own is expressions.ONE:
            return trees.ONE
        shape = (own.size, 1) if own.index == "g" else (own.size,) * (own.size > 1)
        if value is None:
            self.values.setdefault(name, cp.Variable(shape))
        elif np.ndim(value) == 0:
            self.values[name] = float(value)
        else:
            self.values[name] = dense(value) if np.ndim(value) == 2 else np.reshape(value, shape)
            if np.array_equal(self.values[name], self.values.get(textbook.GROUP_SIZE, -1) ** 0.5):
                return symbol(textbook.GROUP_SIZE) ** 0.5
        return symbol(name)

    def _scaled(self, factor: Any, node: Node) -> Node:
        above = [self(each) ** float(k) for each, k in factor.powers if k > 0]
        below = [self(each) ** float(-k) for each, k in factor.powers if k < 0]
        if below and abs(factor.number) < 1:
            whole = product(*above, node) / product(1 / abs(factor.number), *below)
            return np.sign(factor.number) * whole
        whole = product(*above, node)
        return as_node(factor.number) * (whole / product(*below) if below else whole)


@functools.cache
def _op(theirs: expressions.Operation) -> Op:
    """An operation that has no mutations of its own. Its arguments still have."""
    if not (theirs.text and (build := theirs.cvxpy)) or theirs.bounded:
        raise NotApplicableError("the dual has an operation with no plain formula")

    def built(first: Any, *others: Any) -> Any:
        rows = theirs.acts is expressions.Acts.ON_BLOCKS
        return build(cp.reshape(first, (1, -1), order="C") if rows else first, *others)

    text = f"{theirs.text}/{theirs.below[0]}" if theirs.below else theirs.text
    return Op(text, lambda *args: built(*args).value, built, trees.TIGHT)


def _spellings(dual: Node) -> list[Node]:
    """Books write α + α* ≤ C as α ≤ C and α* ≤ C too, which has other slips."""
    conditions: list[Node] = []
    for each in dual.args[1:]:
        twin = conditions[-1] if conditions else trees.ZERO
        alike = twin.op is each.op and twin.args[1] == each.args[1]
        if alike and twin.args[0].op is each.args[0].op is trees.SYMBOL:
            conditions[-1] = each.with_arg(0, call(ops.BOTH, twin.args[0], each.args[0]))
        else:
            conditions.append(each)
    joint = call(dual.op, dual.args[0], *conditions)
    pairs = {added(*node.args): node for node in trees.nodes(joint) if node.op is ops.BOTH}
    apart = [each.with_arg(0, pairs.get(each.args[0], each.args[0])) for each in conditions]
    return list(dict.fromkeys([call(dual.op, dual.args[0], *apart), joint]))


def _written(trials: Sequence[Trial]) -> list[_Written]:
    try:
        return [_Written(trial) for trial in trials]
    except NotApplicableError:
        return []


def slip_in_dual(trials: Sequence[Trial], conventions: Sequence[Array]) -> Slip | None:
    """Each convention is the user's values, after undoing a harmless factor or constant."""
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
    ((tree, _),), solver = Counter(each.tree for each in every).most_common(1), Solver()
    alike = [k for k, each in enumerate(every) if each.tree == tree]
    optima = [functools.cache(functools.partial(solver.optimum, each.values)) for each in every]

    def cases(values: Array) -> list[Case]:
        slacks = _slacks(trials, values)
        return [functools.partial(_misfit, optima[k], values[k], slacks[k]) for k in alike]

    true = cases(np.array([trial.best.objective for trial in trials]))[:_VETTED]
    forms = form_of([(each, "") for each in _spellings(tree)], every[alike[0]].values, [], true)
    tries = ([form._replace(cases=cases(v), costly=True) for form in forms] for v in conventions)
    return next(filter(None, map(find_slip, tries)), None) if len(alike) >= _TELLING else None


def _misfit(optimum: Any, value: float, slack: float, tree: Node) -> float:
    return 0.0 if (reached := optimum(tree)) == value else (reached - value) / slack


def slip_in_recovery(attempts: Sequence[Attempt]) -> Slip | None:
    """For a right dual, from whose solution the coefficients are worked out wrongly."""
    every, solver, tree = _written([trial for trial, _ in attempts]), Solver(), None
    yours: list[Case] = []
    true: list[Case] = []
    for each, (trial, answer) in zip(every, attempts, strict=False):
        if each.dual.coef is None or not np.isfinite(solver.optimum(each.values, each.tree)):
            continue
        try:
            own = each(each.dual.coef)
        except NotApplicableError:
            return None
        if own == (tree := tree or own):
            at = {name: getattr(value, "value", value) for name, value in each.values.items()}
            for cases, coef in ((yours, answer.coef), (true, trial.truth.coef)):
                size = max(np.abs(coef).max(), np.abs(trial.truth.coef).max() / 10, LOOSE)
                cases.append(matching(at, coef, LOOSE * size))
    if tree is None or len(yours) < _TELLING:
        return None
    forms = form_of([(tree, "")], at, yours, true[:_VETTED])
    slip = find_slip([form._replace(shown="coef = {}".format) for form in forms])
    return slip and slip._replace(lead="in recover(), ")
