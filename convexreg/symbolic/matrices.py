"""Matrices in a tree, and other linear maps. A matrix is the vector of its entries, row by row.

Each map knows its adjoint, through which a multiplier passes back to the map's argument.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array, Matrix
from convexreg.core.formula import Formula
from convexreg.symbolic.evaluation import evaluate
from convexreg.symbolic.expressions import (
    MATMUL,
    OVER,
    PRODUCT,
    TIMES,
    ZERO,
    Acts,
    Call,
    Expr,
    Grid,
    Operation,
    factored,
    flat,
    index_for,
    nodes,
    summed,
    terms,
    times,
    variables,
)
from convexreg.symbolic.indices import index_of
from convexreg.symbolic.operations import DOT, TOTAL, TRANSPOSE, dot, on_whole, ones, spread

Shape = tuple[int, ...]
Pulled = Iterator[tuple[Expr, Expr]]  # each argument that has a variable, with its multiplier
SAME_ENTRY = 1e-12  # of the largest: what rounding leaves between the two halves of XᵀX


def shaped(x: Any, shape: Shape) -> Any:
    return cp.reshape(x, shape, order="C")


def is_affine(expr: Expr) -> bool:
    calls = (node for node in nodes(expr) if isinstance(node, Call) and variables(node))
    return all(call.op.adjoint or call.op in (TIMES, OVER, DOT, TOTAL, MATMUL) for call in calls)


def is_symmetric(expr: Expr, shape: Shape | None = None) -> bool:
    """Whether it is a matrix that can be seen to be symmetric, whatever its variables hold."""
    shape = shape or getattr(index_of(expr), "shape", ())
    if len(shape) != 2 or shape[0] != shape[1]:
        return False
    rng, point, affine = np.random.default_rng(0), {}, []
    for factor, node in terms(expr):
        if node.size == 1 or is_affine(node):
            affine += [(factor, node)] * (node.size > 1)
        elif not (isinstance(node, Call) and node.op.acts is Acts.ON_ENTRIES) or not all(
            is_symmetric(arg, shape) for arg in node.args
        ):
            return False
    # An affine function that is symmetric at a random point is so everywhere.
    for x in variables(summed(affine)):
        drawn = rng.standard_normal(getattr(x.index, "shape", x.size))
        point[x.name.text] = np.ravel(drawn + drawn.T if x.symmetric else drawn)
    parts = (
        summed(t for t in affine if bool(variables(t[1])) is varies) for varies in (True, False)
    )
    return all(has_symmetric_entries(evaluate(part, point) * np.ones(expr.size)) for part in parts)


def has_symmetric_entries(entries: Array) -> bool:
    matrix = np.reshape(entries, (round(np.size(entries) ** 0.5), -1))
    return bool(np.abs(matrix - matrix.T).max() <= SAME_ENTRY * np.abs(matrix).max())


def symmetric_part(expr: Expr, shape: Shape) -> Expr:
    return expr if is_symmetric(expr, shape) else (expr + transpose(expr, shape)) / 2


def transpose(expr: Expr, shape: Shape) -> Expr:
    if min(shape) == 1:
        return expr
    return summed((factor, _transposed_node(node, shape)) for factor, node in terms(expr))


def _transposed_node(node: Expr, shape: Shape) -> Expr:
    if node.size == 1 or is_symmetric(node, shape):
        return node
    if isinstance(node, Call) and node.op == _transposition(shape[::-1]):
        return node.args[0]
    if isinstance(node, Call) and len(node.args) == 2:
        (left, right), (p, r) = node.args, shape
        if node.op == _product(p, q := left.size // p, r):
            return product(transpose(right, (q, r)), transpose(left, (p, q)), (r, q, p))
    return _transposition(shape)(node, size=node.size)


@functools.cache
def _transposition(shape: Shape) -> Operation:
    return on_whole(
        TRANSPOSE.text,
        r"{$0}^\top",
        lambda x: np.reshape(x, shape).T.ravel(),
        lambda x: flat(shaped(x, shape).T),
        index=Grid(shape[::-1]),
        adjoint=lambda m, x: [(x, transpose(m, shape[::-1]))],
        tidied=functools.partial(transpose, shape=shape),
    )


def product(left: Expr, right: Expr, sizes: Shape) -> Expr:
    """Of a p × q and a q × r matrix, where sizes = (p, q, r). Any of the three may be 1."""
    p, q, r = sizes
    if not (terms(left) and terms(right)):
        return ZERO
    if q == 1 and 1 in (p, r):
        return times(left, right)
    (k, a), (m, b) = factored(left), factored(right)
    a, b = spread(a, p * q), spread(b, q * r)
    if isinstance(b, Call) and b.op == TIMES and b.args[0].size == 1:  # A(ν·1) as νA1
        return times(b.args[0], product(a, b.args[1], sizes)) * (k * m)
    if p == 1:
        return (dot(a, b) if r == 1 else product(transpose(b, (q, r)), a, (r, q, 1))) * (k * m)
    return _product(p, q, r)(a, b, size=p * r) * (k * m)


@functools.cache
def _product(p: int, q: int, r: int) -> Operation:
    def adjoint(m: Expr, left: Expr, right: Expr) -> Pulled:
        if variables(right):
            yield right, product(transpose(left, (p, q)), m, (q, p, r))
        else:
            yield left, product(m, transpose(right, (q, r)), (p, r, q))

    return on_whole(
        *(("#0#1", "#0 #1") if q > 1 else ("#0$1ᵀ", r"#0 {$1}^\top")),
        lambda a, b: np.ravel(np.reshape(a, (p, q)) @ np.reshape(b, (q, r))),
        lambda a, b: flat(shaped(a, (p, q)) @ shaped(b, (q, r))),
        level=PRODUCT,
        index=index_for((p, r), "i"),
        adjoint=adjoint,
        tidied=functools.partial(product, sizes=(p, q, r)),
    )


def sums(expr: Expr, shape: Shape, axis: int) -> Expr:
    """Of each row, or with axis=0 of each column."""
    p, q = shape
    return product(expr, ones(q), (p, q, 1)) if axis else product(ones(p), expr, (1, p, q))


def linear_map(
    forward: Formula,
    backward: Formula,
    matrix: Matrix,
    shapes: tuple[Shape, Shape],
    passed_back: Callable[[Expr], Expr] | None = None,
) -> Callable[[Expr], Expr]:
    """x ↦ matrix·x. The templates write it and its adjoint, and `shapes` are x's and the result's.

    passed_back: the adjoint, where there is a better way to write it.
    """

    def adjoint(m: Expr, x: Expr) -> Pulled:
        yield x, (passed_back or linear_map(backward, forward, matrix.T, shapes[::-1]))(m)

    def applied(x: Expr) -> Expr:
        factor, node = factored(x)
        return op(spread(node, matrix.shape[1]), size=matrix.shape[0]) * factor

    op = on_whole(
        forward.text,
        forward.latex,
        lambda x: matrix @ np.ravel(x),
        lambda x: matrix @ flat(x),
        index=index_for(shapes[1], "k"),
        adjoint=adjoint,
        tidied=applied,
    )
    return applied
