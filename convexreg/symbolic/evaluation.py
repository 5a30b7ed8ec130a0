"""A tree as numbers in NumPy, and as expressions and constraints in CVXPY."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.errors import NotApplicableError
from convexreg.symbolic.expressions import (
    ONE,
    Acts,
    Call,
    Expr,
    Relation,
    Sum,
    Symbol,
    flat,
    groups_in,
    name_of,
)
from convexreg.symbolic.operations import NORM_INF
from convexreg.symbolic.writing import written

# What symbols stand for, by the names that are printed. One that is not there has its own value.
Values = Mapping[str, Any]
# Under this name: the groups that a subscript runs over, so that c_g can stand beside w_g.
GROUPS = "groups"
# And under this: a function that disturbs each partial result, to see what rounding could do.
JITTER = "jitter"
_OWN: Values = {}


def evaluate(expr: Expr, values: Values = _OWN) -> Any:
    value = _evaluated(expr, values)
    return values[JITTER](value) if JITTER in values else value


def _evaluated(expr: Expr, values: Values) -> Any:
    if isinstance(expr, Symbol):
        return _value(expr, values)
    if isinstance(expr, Sum):
        parts = [k.at(values) * evaluate(node, values) for k, node in expr.terms]
        return sum(_aligned(parts, values), 0.0)
    assert isinstance(expr, Call)
    if expr.definition:
        return evaluate(expr.definition, values)
    if name := expr.op.binds:
        for each in expr.args:
            values = {**values, name_of(name): evaluate(each, values)}
        return values[name_of(name)]
    if variable := expr.op.varies:
        body, *rest = expr.args
        key, given = variable.name.text, [evaluate(each, values) for each in rest]
        return expr.op.numpy(lambda x: evaluate(body, {**values, key: x}), *given)
    args = [evaluate(arg, values) for arg in expr.args]
    if expr.op.acts is not Acts.ON_BLOCKS:
        return expr.op.numpy(*(_aligned(args, values) if expr.op.acts is Acts.ON_ENTRIES else args))
    vector, *others = map(np.atleast_1d, args)
    if expr.groups is None:
        return expr.op.numpy(vector, *others)
    blocks = [vector[list(group)] for group in values.get(GROUPS) or expr.groups]
    others = [np.broadcast_to(each, len(blocks)) for each in others]
    return np.array([*map(expr.op.numpy, blocks, *others)])


def _value(symbol: Symbol, values: Values) -> Any:
    return 1.0 if symbol is ONE else values.get(symbol.name.text, symbol.value)


def _aligned(parts: list[Any], values: Values) -> list[Any]:
    """Beside a number for each entry, a number for each group is repeated for its entries."""
    if not (groups := values.get(GROUPS)) or len({*map(np.size, parts)} - {1}) < 2:
        return parts
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    order = owners[np.argsort(np.hstack(groups))]
    return [each[order] if np.size(each) == len(groups) else each for each in parts]


class Builder:
    """Builds each node once. `needed` collects the constraints that operations bring with them."""

    def __init__(self, values: Values = _OWN) -> None:
        self.values = values
        self.built: dict[Expr, Any] = {}
        self.needed: list[cp.Constraint] = []

    def __call__(self, expr: Expr) -> Any:
        if expr not in self.built:
            self.built[expr] = self._new(expr)
        return self.built[expr]

    @property
    def solution(self) -> dict[str, Array]:
        """The values that its variables now have."""
        own = (x for x in self.built if isinstance(x, Symbol) and x.value is None)
        return {x.name.text: np.ravel(self(x).value) for x in own if self(x).value is not None}

    def problem(self, goal: Any, constraints: Sequence[Relation]) -> cp.Problem:
        """goal: an objective, such as `cp.Minimize` of what this has built."""
        return cp.Problem(goal, [self.constraint(each) for each in constraints] + self.needed)

    def constraint(self, relation: Relation) -> cp.Constraint:
        side = relation.left
        is_box = relation.sign == "≤" and relation.excess.size == 1 and not groups_in(side)
        if is_box and isinstance(side, Call) and side.op == NORM_INF:
            # One bound t on all the entries makes Clarabel stall beside a semidefinite cone.
            return cp.abs(self(side.args[0])) <= self(relation.right)
        left, right = self(relation.left), self(relation.right)
        if relation.sign == "⪰":
            rows = math.isqrt(relation.left.size)
            return cp.reshape(left - right, (rows, rows), order="C") >> 0
        if relation.sign == "=":
            return left == right
        return left <= right if relation.sign == "≤" else left >= right

    def _new(self, expr: Expr) -> Any:
        if isinstance(expr, Symbol):
            if (value := _value(expr, self.values)) is None:
                shape = getattr(expr.index, "shape", expr.size if expr.size > 1 else ())
                return _sized(cp.Variable(shape, name=expr.name.text, symmetric=expr.symmetric))
            return cp.Constant(value) if np.ndim(value) == 2 else _sized(value)
        if isinstance(expr, Sum):
            parts = [factor.at(self.values) * self(node) for factor, node in expr.terms]
            return functools.reduce(operator.add, _aligned(parts or [cp.Constant(0)], self.values))
        assert isinstance(expr, Call)
        if expr.definition:
            return self(expr.definition)
        args = [self(arg) for arg in expr.args]
        if expr.op.acts is Acts.ON_BLOCKS:
            return _sized(self._blocks(expr, args))
        if expr.op.acts is Acts.ON_ENTRIES:
            args = _aligned(args, self.values)
        built = self._applied(expr, args)
        return _sized(built) if isinstance(built, cp.Expression) and built.ndim < 2 else built

    def _applied(self, call: Call, args: list[Any]) -> Any:
        if call.op.cvxpy is None:
            raise NotApplicableError(
                f"The dual holds {written(call).text}, which has no formula, so it cannot be "
                "built in CVXPY. Write the expression with other CVXPY functions."
            )
        if not call.op.bounded:
            return call.op.cvxpy(*args)
        variable, constraints = call.op.cvxpy(*args)
        self.needed += constraints
        return variable

    def _blocks(self, call: Call, args: list[Any]) -> Any:
        """Blocks of one width are the rows of one matrix. Later arguments have an entry a block."""
        vector, groups = flat(args[0]), call.groups and (self.values.get(GROUPS) or call.groups)
        others = [flat(cp.multiply(np.ones(len(groups or [0])), arg)) for arg in args[1:]]
        if not groups:
            return self._applied(call, [cp.reshape(vector, (1, vector.size), order="C"), *others])
        widths = np.array([len(group) for group in groups])
        results = []
        for width in np.unique(widths):
            chosen = np.flatnonzero(widths == width)
            places = np.array([groups[g] for g in chosen])
            rows = cp.reshape(vector[places.ravel()], places.shape, order="C")
            results.append(flat(self._applied(call, [rows, *(each[chosen] for each in others)])))
        return cp.hstack(results)[np.argsort(np.argsort(widths, kind="stable"))]


def _sized(value: Any) -> Any:
    """As a vector, or as a scalar if it has one entry, which CVXPY then spreads as needed."""
    expression = value if isinstance(value, cp.Expression) else cp.Constant(value)
    shape = (expression.size,) if expression.size > 1 else ()
    return expression if expression.shape == shape else cp.reshape(expression, shape, order="C")
