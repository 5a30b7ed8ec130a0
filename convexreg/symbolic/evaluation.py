"""A tree as numbers in NumPy, and as expressions and constraints in CVXPY."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.errors import NotApplicableError
from convexreg.symbolic.expressions import Acts, Call, Expr, Groups, Relation, Sum, Symbol
from convexreg.symbolic.operations import TRANSPOSE, flat
from convexreg.symbolic.writing import written

Values = Mapping[str, Any]  # of symbols, by the names that are printed


def evaluate(expr: Expr, values: Values | None = None, groups: Groups | None = None) -> Any:
    """A symbol that is not among the values has its own.

    groups: those that a subscript runs over, where a number for each stands beside its entries.
    """
    if isinstance(expr, Symbol):
        return values.get(expr.name.text, expr.value) if values else expr.value
    if isinstance(expr, Sum):
        return sum((k.value * evaluate(node, values, groups) for k, node in expr.terms), 0.0)
    assert isinstance(expr, Call)
    if expr.definition:
        return evaluate(expr.definition, values, groups)
    args = [evaluate(arg, values, groups) for arg in expr.args]
    if expr.op.acts is Acts.ON_BLOCKS:
        vector, *others = map(np.atleast_1d, args)
        if expr.groups is None:
            return expr.op.numpy(vector, *others)
        blocks = [vector[list(group)] for group in expr.groups]
        others = [np.broadcast_to(each, len(blocks)) for each in others]
        return np.array([*map(expr.op.numpy, blocks, *others)])
    if groups and expr.op.acts is Acts.ON_ENTRIES and len({*map(np.size, args)} - {1}) > 1:
        args = [for_entries(each, groups) for each in args]
    return expr.op.numpy(*args)


def for_entries(numbers: Any, groups: Groups) -> Any:
    """If there is a number for each group, that of each entry's group."""
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return (
        numbers[owners[np.argsort(np.hstack(groups))]]
        if np.size(numbers) == len(groups)
        else numbers
    )


class Builder:
    """Builds each node once. `needed` collects the constraints that operations bring with them."""

    def __init__(self) -> None:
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
        left, right = self(relation.left), self(relation.right)
        if relation.sign == "⪰":
            side = math.isqrt(relation.left.size)
            return cp.reshape(left - right, (side, side), order="C") >> 0
        if relation.sign == "=":
            return left == right
        return left <= right if relation.sign == "≤" else left >= right

    def _new(self, expr: Expr) -> Any:
        if isinstance(expr, Symbol):
            if expr.value is None:
                return cp.Variable(expr.size if expr.size > 1 else (), name=expr.name.text)
            return cp.Constant(expr.value) if np.ndim(expr.value) == 2 else _sized(expr.value)
        if isinstance(expr, Sum):
            parts = [factor.value * self(node) for factor, node in expr.terms]
            return sum(parts[1:], parts[0]) if parts else cp.Constant(0.0)
        assert isinstance(expr, Call)
        if expr.definition:
            return self(expr.definition)
        args = [self(arg) for arg in expr.args]
        if expr.op.acts is Acts.ON_BLOCKS:
            return _sized(self._blocks(expr, args))
        built = self._applied(expr, args)
        return built if expr.op == TRANSPOSE else _sized(built)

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
        vector = flat(args[0])
        others = [flat(cp.multiply(np.ones(call.size), arg)) for arg in args[1:]]
        if call.groups is None:
            return self._applied(call, [cp.reshape(vector, (1, vector.size), order="C"), *others])
        widths = np.array([len(group) for group in call.groups])
        results = []
        for width in np.unique(widths):
            chosen = np.flatnonzero(widths == width)
            places = np.array([call.groups[g] for g in chosen])
            rows = cp.reshape(vector[places.ravel()], places.shape, order="C")
            results.append(flat(self._applied(call, [rows, *(each[chosen] for each in others)])))
        return cp.hstack(results)[np.argsort(np.argsort(widths, kind="stable"))]


def _sized(value: Any) -> Any:
    """As a vector, or as a scalar if it has one entry, which CVXPY then spreads as needed."""
    expression = value if isinstance(value, cp.Expression) else cp.Constant(value)
    shape = (expression.size,) if expression.size > 1 else ()
    return expression if expression.shape == shape else cp.reshape(expression, shape, order="C")
