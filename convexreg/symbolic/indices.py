"""Whether a tree is written as a vector or entry by entry, and which subscript it then takes."""

from __future__ import annotations

from collections.abc import Iterable

from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import (
    MATMUL,
    OVER,
    TIMES,
    Acts,
    Call,
    Expr,
    Grid,
    Sum,
    Symbol,
    group_index,
    terms,
)


def is_linear(expr: Expr) -> bool:
    """Whether it reads well as a vector, with no function applied to each entry or block."""
    return all(
        not isinstance(node, Call)
        or node.size == 1
        or node.op.acts is Acts.ON_WHOLE
        or (node.op == TIMES and all(map(is_linear, node.args)))
        or (node.op == OVER and node.args[1].size == 1 and is_linear(node.args[0]))
        for _, node in terms(expr)
    )


def index_of(expr: Expr) -> str:
    """The letter that runs over its entries."""
    if expr.size == 1:
        return ""
    if isinstance(expr, Symbol):
        return expr.index if isinstance(expr.index, Grid) else expr.index[:1]
    if isinstance(expr, Sum):
        return common_index(node for _, node in expr.terms)
    assert isinstance(expr, Call)
    if expr.groups:
        first = expr.args[0]
        if isinstance(first, Call) and first.op == ops.STACK:
            return common_index(first.args)
        return group_index(expr.groups)
    if expr.op == MATMUL:
        matrix = matrix_in(expr.args[0])
        return matrix.index[matrix is not expr.args[0] :][:1] if matrix else "k"
    if expr.op.acts is Acts.ON_WHOLE:
        return expr.op.index or "k"
    return common_index(expr.args)


def common_index(parts: Iterable[Expr]) -> str:
    found = filter(None, map(index_of, parts))
    return min(found, key=lambda index: (not isinstance(index, Grid), index), default="k")


def matrix_in(expr: Expr) -> Symbol | None:
    """The letter, if it is no more than a letter or its transpose."""
    matrix = expr.args[0] if isinstance(expr, Call) and expr.op == ops.TRANSPOSE else expr
    return matrix if isinstance(matrix, Symbol) else None
