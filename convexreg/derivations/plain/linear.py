"""CVXPY's affine functions as trees. One that has no notation of its own is written by its name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.core.arrays import Matrix
from convexreg.core.formula import Formula
from convexreg.cvx.reader.affine import Affine
from convexreg.cvx.reader.linear import LINEAR, UNCHANGED
from convexreg.cvx.reader.walk import Walk, kind_of
from convexreg.cvx.tree import Node, nodes, operands
from convexreg.symbolic.expressions import (
    ONE,
    TIMES,
    Call,
    Expr,
    Grid,
    added,
    factored,
    flat,
    index_for,
    times,
)
from convexreg.symbolic.indices import index_of
from convexreg.symbolic.matrices import Pulled, Shape, linear_map, product, sums, transpose
from convexreg.symbolic.names import order_of_differences
from convexreg.symbolic.operations import dot, on_whole, spread, total

if TYPE_CHECKING:
    from convexreg.derivations.plain.transcription import Transcription

_PICKING = "index", "special_index"
_OF_MATRICES = "MulExpression", "Sum", "broadcast_to", "transpose", "Trace"  # with up to two axes


def tree(source: Transcription, node: Node, user: Node) -> Expr:
    kind, args = kind_of(node), operands(node)
    only_reshapes = kind in (*_PICKING, "reshape", "transpose") and _keeps_its_form(node)
    if kind in (*UNCHANGED, "Promote", "NegExpression") or only_reshapes:
        return source.tree(args[0], user) * (-1.0 if kind == "NegExpression" else 1.0)
    if found := _as_one_map(source, node):
        return found
    has_rule = kind in RULES and (
        kind not in _OF_MATRICES or max(x.ndim for x in (node, *args)) <= 2
    )
    if has_rule and (found := RULES[kind](source, node, *args)) is not None:
        return found
    return _by_name(source, node) if node.variables() or len(args) == 1 else source.data(node, user)


def unflattened(node: Node) -> Node:
    """The operand of a reshape, for a function to which the order of the entries is nothing."""
    while kind_of(node) in ("reshape", *UNCHANGED):
        (node,) = operands(node)
    return node


def as_matrix(source: Transcription, expr: Expr, shape: Shape) -> Expr:
    """A tree that has lost its shape, as a vector's entries or one number have, gets it back."""
    expr = spread(expr, shape[0] * shape[1])
    if expr.size == 1 or isinstance(index_of(expr), Grid):
        return expr
    mat = source.names.function("mat", shape, "@ fills a matrix, row by row")
    backward = Formula("vec(@0)", r"\operatorname{vec}(@0)")
    forward = Formula(mat.text + "(@0)", mat.latex + "(@0)")
    identity = sparse.eye_array(expr.size, format="csr")
    return linear_map(forward, backward, identity, ((expr.size,), shape))(expr)


def _matrix_of(node: Node, varying: int = 0) -> Matrix:
    """Of a function that is linear in that operand, with the others at their values."""
    args = operands(node)
    given = [
        Affine.columns(np.arange(x.size)).reshaped(*x.shape) if k == varying else x.value
        for k, x in enumerate(args)
    ]
    return LINEAR[kind_of(node)](node, *given).widened(args[varying].size)


def _keeps_its_form(node: Node) -> bool:
    """As when a vector becomes a column."""
    (operand,) = operands(node)
    sides = [[k for k in each.shape if k > 1] for each in (node, operand)]
    return sides[0] == sides[1] and np.array_equal(_matrix_of(node).indices, np.arange(node.size))


def _by_name(source: Transcription, node: Node) -> Expr:
    args = operands(node)
    varying = next((k for k, x in enumerate(args) if x.variables()), 0)
    kind = kind_of(node)
    called = {**dict.fromkeys(_PICKING, "pick"), "MulExpression": "matmul"}.get(kind, kind)
    called = called.lower().replace("_", "")
    return _called(source, called, _matrix_of(node, varying), args[varying], node)


def _called(source: Transcription, called: str, matrix: Matrix, x: Node, node: Node) -> Expr:
    key = node.shape, matrix.shape, *(each.tobytes() for each in sparse.find(matrix))
    meaning = (
        f"@ is the linear map that CVXPY applies in {source.place}, and a star marks its adjoint"
    )
    name = source.names.function(called, key, meaning)
    forward = Formula(name.text + "(@0)", name.latex + "(@0)")
    backward = Formula(name.text + "*(@0)", "{" + name.latex + "}^*(@0)")
    return linear_map(forward, backward, matrix, (x.shape, node.shape))(source.whole(x, node))


def _add(source: Transcription, node: Node, *parts: Node) -> Expr:
    return added(source.broadcast(x, node.shape, node) for x in parts)


def _as_one_map(source: Transcription, node: Node) -> Expr | None:
    """The differences that cp.diff and cp.tv make of slices read better as one map D."""
    if kind_of(node) not in ("AddExpression", "Vstack") or node.size == 1:
        return None
    rest = [x for x in nodes(node, branches=_moved) if not _moved(x)]
    slices = sum(kind_of(x) == "index" for x in nodes(node, branches=_moved))
    if len(rest) != 1 or slices < 2 or not rest[0].variables():
        return None
    (x,), walk = rest, Walk(cp.Variable())
    columns = walk.stand_in(x).matrix.indices
    matrix = walk.value(node).widened(walk.graph.size)[:, columns]
    if x.ndim == 1 and (order_of_differences(matrix) or order_of_differences(-matrix)):
        return source.names.image(matrix, source.whole(x))
    return _called(source, "D", matrix, x, node) if x.ndim > 1 and slices > 2 else None


def _moved(node: Node) -> list[Node]:
    """The operands of a node that only moves, adds or subtracts entries."""
    moves = kind_of(node) in ("AddExpression", "NegExpression", "index", "reshape", "Vstack")
    return operands(node) if moves else []


def _multiply(source: Transcription, node: Node, *parts: Node) -> Expr:
    in_order = sorted(parts, key=lambda x: bool(x.variables()))
    return times(*(source.broadcast(x, node.shape, node) for x in in_order))


def _divide(source: Transcription, node: Node, top: Node, bottom: Node) -> Expr:
    return source.broadcast(top, node.shape, node) / source.broadcast(bottom, node.shape, node)


def _matmul(source: Transcription, node: Node, left: Node, right: Node) -> Expr:
    if not (left.shape and right.shape):
        return _multiply(source, node, left, right)
    q = right.shape[0]
    sizes = left.size // q, q, right.size // q
    return product(source.tree(left, node), source.tree(right, node), sizes)


def _sum(source: Transcription, node: Node, x: Node) -> Expr:
    if node.size == x.size:
        return source.tree(x, node)
    if node.size > 1:
        return sums(source.tree(x, node), x.shape, int(np.ravel(node.axis)[0]) % 2)
    x = unflattened(x)
    if kind_of(x) == "multiply" and len({_flattening(each) for each in operands(x)}) == 1:
        x = cp.multiply(*map(unflattened, operands(x)))  # as cp.vdot writes it
    factor, each = factored(source.tree(x, node))
    if each.size == 1:
        return each * (factor * float(x.size))
    is_inner = isinstance(each, Call) and each.op == TIMES and each.args[0].size > 1
    return (dot(*each.args) if isinstance(each, Call) and is_inner else total(each)) * factor


def _flattening(node: Node) -> tuple[Any, ...]:
    """The reshapes that `unflattened` takes off, and the shape that is left."""
    steps = []
    while kind_of(node) in ("reshape", *UNCHANGED):
        steps += [(node.shape, node.order)] if kind_of(node) == "reshape" else []
        (node,) = operands(node)
    return *steps, node.shape


def _broadcast(source: Transcription, node: Node, x: Node) -> Expr:
    if x.size in (1, node.size):
        return source.tree(x, node)
    (p, r), line = node.shape, source.tree(x, node)
    left, right = (ONE, line) if x.shape[-1] > 1 else (line, ONE)
    return product(left, right, (p, 1, r))


def _trace(source: Transcription, node: Node, x: Node) -> Expr:
    inner = source.whole(x, node)
    return dot(source.names.identity(x.shape[0]), inner) if x.size > 1 else inner


def _diagonal(source: Transcription, node: Node, x: Node) -> Expr | None:
    if node.k or node.size == x.size:
        return None if node.k else source.tree(x, node)
    both = [Formula(f"{name}(@0)", rf"\operatorname{{{name}}}(@0)") for name in ("diag", "Diag")]
    forward, backward = both if node.size < x.size else both[::-1]
    return linear_map(forward, backward, _matrix_of(node), (x.shape, node.shape))(
        source.tree(x, node)
    )


def _picked(source: Transcription, node: Node, x: Node) -> Expr | None:
    return _slice(source, _matrix_of(node), x.shape, node.shape, source.whole(x, node))


def _slice(source: Transcription, matrix: Matrix, shape: Shape, to: Shape, x: Expr) -> Expr | None:
    """x[2:5], as Python writes it, if the matrix picks such a block in its order."""
    if x in source.slices:  # a part of a part
        x, first, shape = source.slices[x]
        matrix = sparse.csr_array(matrix @ first)
    places, keys = np.unravel_index(matrix.indices, shape), []
    axes = [np.unique(each) for each in places]
    block = np.arange(matrix.shape[1]).reshape(shape)[np.ix_(*axes)]
    if not np.array_equal(block.ravel(), matrix.indices):
        return None
    for taken, length in zip(axes, shape, strict=True):
        if len(steps := set(np.diff(taken))) > 1:
            return None
        span = f"{taken[0]}:{taken[-1] + 1}" + "".join(f":{k}" for k in steps - {1})
        keys += [":" if len(taken) == length else span if steps else str(taken[0])] * (length > 1)
    if not (key := ", ".join(keys)).strip(":, "):
        return x
    forward = Formula(f"$0[{key}]", f"{{$0}}[{key.replace(':', '{:}')}]")
    backward = Formula(f"pad(@0, [{key}])", rf"\operatorname{{pad}}(@0,\ {forward.latex[4:]})")

    def at_its_place(m: Expr) -> Expr:
        return times(m, source.names.unit(shape, int(matrix.indices[0])))

    passed_back = at_its_place if matrix.shape[0] == 1 else None
    part = linear_map(forward, backward, matrix, (shape, to), passed_back)(x)
    source.slices[part] = x, matrix, shape
    return part


def _stack(source: Transcription, node: Node, *parts: Node) -> Expr:
    """Side by side with commas, and under one another with semicolons."""
    ends = np.cumsum([0, *(x.size for x in parts)])
    labels = [
        Affine.columns(np.arange(a, a + x.size)).reshaped(*x.shape)
        for a, x in zip(ends[:-1], parts, strict=True)
    ]
    matrix = LINEAR[kind_of(node)](node, *labels).widened(ends[-1])
    if len(parts) == 1:
        return source.tree(parts[0], node)

    def adjoint(m: Expr, *args: Expr) -> Pulled:
        for arg, x, start in zip(args, parts, ends, strict=False):
            picks = sparse.csr_array(matrix[:, start : start + x.size].T)
            own = _slice(source, picks, node.shape, x.shape, m)
            assert own is not None
            yield arg, own

    under = node.ndim == 2 and (kind_of(node) == "Vstack" or getattr(node, "axis", 1) == 0)
    gap = Formula("; ", r";\ ") if under else Formula(", ", r",\ ")
    slots = [f"@{k}" for k in range(len(parts))]
    op = on_whole(
        f"[{gap.text.join(slots)}]",
        f"[{gap.latex.join(slots)}]",
        lambda *values: matrix @ np.hstack(values),
        lambda *values: cp.hstack([*map(flat, values)])[matrix.indices],
        index=index_for(node.shape, "k"),
        adjoint=adjoint,
    )
    return op(*(source.whole(x, node) for x in parts), size=node.size)


RULES: dict[str, Callable[..., Expr | None]] = {
    "AddExpression": _add,
    "multiply": _multiply,
    "DivExpression": _divide,
    "MulExpression": _matmul,
    "Sum": _sum,
    "broadcast_to": _broadcast,
    "transpose": lambda source, node, x: transpose(source.tree(x, node), x.shape),
    "Trace": _trace,
    **dict.fromkeys(("diag_vec", "diag_mat"), _diagonal),
    **dict.fromkeys(_PICKING, _picked),
    **dict.fromkeys(("Hstack", "Vstack", "Concatenate"), _stack),
}
