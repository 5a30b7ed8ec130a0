"""The common operations of a tree, and the rules that keep a formula tidy as it is built."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from convexreg.core.arrays import Array, dense
from convexreg.core.formula import Formula
from convexreg.symbolic.expressions import (
    MATMUL,
    PRODUCT,
    TIMES,
    Acts,
    Call,
    Expr,
    Groups,
    Operation,
    Relation,
    Symbol,
    added,
    factored,
    flat,
    groups_in,
    raised,
    summed,
    terms,
    times,
    variables,
)

_NOUGHT = Symbol(Formula("0", "0"), value=0.0)  # a sum of no terms would lose its size


def on_blocks(text: str, latex: str, numpy: Any, cvxpy: Any, **traits: Any) -> Operation:
    return Operation(text, latex, numpy, cvxpy, Acts.ON_BLOCKS, **traits)


def on_whole(text: str, latex: str, numpy: Any, cvxpy: Any, **traits: Any) -> Operation:
    return Operation(text, latex, numpy, cvxpy, Acts.ON_WHOLE, **traits)


def to_number(text: str, latex: str, numpy: Any, cvxpy: Any, **traits: Any) -> Operation:
    return Operation(text, latex, numpy, cvxpy, Acts.TO_NUMBER, **traits)


def function(name: str, count: int, numpy: Any, cvxpy: Any = None, **traits: Any) -> Operation:
    """Written name(first, second), with so many arguments."""
    shape = Formula.call(name, *(Formula(f"@{k}", f"@{k}") for k in range(count)))
    return Operation(shape.text, shape.latex, numpy, cvxpy, **traits)


def row_by_row(of_row: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that CVXPY cannot apply along an axis."""
    return lambda rows, *others: cp.hstack(
        [of_row(rows[k], *(each[k] for each in others)) for k in range(rows.shape[0])]
    )


def _row_squares(rows: Any) -> Any:
    return cp.sum_squares(rows) if rows.shape[0] == 1 else cp.sum(cp.square(rows), axis=1)


def _norm(text: str, latex: str, order: float) -> Operation:
    def in_numpy(x: Array) -> Array:
        return np.linalg.norm(x, order, axis=-1)

    return on_blocks(text, latex, in_numpy, lambda x: cp.norm(x, order, axis=1), even=True)


def _projection(text: str, latex: str, numpy: Any) -> Operation:
    text, latex = f"project(@0, {text} ≤ @1)", rf"\operatorname{{project}}(@0,\ {latex} \le @1)"
    return on_whole(text, latex, numpy, None)


def _onto_l1_ball(v: Array, radius: float) -> Array:
    sizes = np.sort(np.abs(v))[::-1]
    level = max(np.max((np.cumsum(sizes) - radius) / np.arange(1, len(v) + 1)), 0)
    return v - np.clip(v, -level, level)


ABS = Operation("|@0|", "|@0|", np.abs, cp.abs, even=True)
POSITIVE = Operation("(@0)₊", r"\left(@0\right)_+", lambda x: np.maximum(x, 0), cp.pos)
GREATER = function("max", 2, np.maximum, cp.maximum)
SOFT = Operation("S(@0, @1)", r"S(@0,\ @1)", lambda x, level: x - np.clip(x, -level, level))
SIGN = function("sign", 1, np.sign)
IS_POSITIVE = Operation("[@0 > 0]", "[@0 > 0]", lambda x: 1.0 * (x > 0))
CLIP = function("clip", 3, np.clip)
SIGMOID = Operation("σ(@0)", r"\sigma(@0)", special.expit)
EXP = Operation("exp(@0)", r"\exp\left(@0\right)", np.exp, cp.exp)
LOG = Operation("log(@0)", r"\log\left(@0\right)", np.log, cp.log)

TRANSPOSE = on_whole("$0ᵀ", r"$0^\top", lambda A: A.T, lambda A: A.T)
DOT = to_number("$0ᵀ#1", r"$0^\top #1", np.vdot, lambda x, y: flat(x) @ flat(y), level=PRODUCT)
INVERSE = on_whole("$0⁻¹", "{$0}^{-1}", lambda A: np.linalg.inv(dense(A)), None)
APPLY = on_whole("@0(@*)", "@0(@*)", lambda f, *args: f(*args), None)  # a symbol for a function
ONTO_L1_BALL = _projection("‖·‖₁", r"\|\cdot\|_1", _onto_l1_ball)
ONTO_L2_BALL = _projection("‖·‖₂", r"\|\cdot\|_2", lambda v, r: v * r / max(np.linalg.norm(v), r))
ONTO_CUBE = _projection("‖·‖∞", r"\|\cdot\|_\infty", lambda v, r: np.clip(v, -r, r))
# Vectors of one length, end to end. Block g holds entry g of each.
STACK = on_whole("", "", lambda *parts: np.hstack(parts), lambda *xs: cp.hstack([*map(flat, xs)]))
JOINED = dataclasses.replace(STACK, text="(@0, @*)", latex=r"(@0,\ @*)")  # of any lengths
# Of β and Xᵀβ. CVXPY takes ‖Xᵀβ‖² even where rounding has given K = XXᵀ a negative eigenvalue.
GRAM = to_number(
    "$0ᵀK#0",
    r"$0^\top K #0",
    lambda _, image: np.vdot(image, image),
    lambda _, image: cp.sum_squares(image),
    level=PRODUCT,
)
ROOT_GRAM = to_number(
    "√($0ᵀK#0)",
    r"\sqrt{$0^\top K #0}",
    lambda _, image: np.linalg.norm(image),
    lambda _, image: cp.norm2(image),
)

NORM1 = _norm("‖@0‖₁", r"\|@0\|_1", 1)
NORM2 = _norm("‖@0‖₂", r"\|@0\|_2", 2)
NORM_INF = _norm("‖@0‖∞", r"\|@0\|_\infty", np.inf)
SQUARES = on_blocks(
    "‖@0‖₂²", r"\|@0\|_2^2", lambda x: (x**2).sum(-1), _row_squares, level=PRODUCT, even=True
)
TOTAL = on_blocks(
    "1ᵀ#0", r"\mathbf{1}^\top #0", lambda x: x.sum(-1), lambda x: cp.sum(x, axis=1), level=PRODUCT
)
LARGEST = on_blocks("max(@0)", r"\max(@0)", lambda x: x.max(-1), lambda x: cp.max(x, axis=1))


def is_call(expr: Expr, *ops: Operation) -> bool:
    return isinstance(expr, Call) and expr.op in ops


def ones(size: int) -> Symbol:
    return Symbol(Formula("1", r"\mathbf{1}"), size, np.ones(size), index="")


def spread(expr: Expr, size: int) -> Expr:
    """A number as a vector of copies."""
    return expr if expr.size == size else times(expr if terms(expr) else _NOUGHT, ones(size))


def transposed(matrix: Expr) -> Expr:
    if isinstance(matrix, Call) and matrix.op == TRANSPOSE:
        return matrix.args[0]
    known: Any = getattr(matrix, "value", None)
    return TRANSPOSE(matrix, size=np.shape(known)[1] if np.ndim(known) == 2 else matrix.size)


def soft(v: Expr, level: Expr) -> Expr:
    """The soft threshold, written out."""
    return SIGN(v) * POSITIVE(ABS(v) - level)


def total(expr: Expr, groups: Groups | None = None) -> Expr:
    """The sum of the entries, of the whole or of each block."""
    if isinstance(expr, Call) and expr.op == STACK and (groups or expr.size == len(expr.args)):
        return added(expr.args)
    factor, rest = factored(expr)
    if rest.size == 1:
        return expr
    if isinstance(rest, Call) and rest.op in (ABS, raised(2)) and not groups_in(rest):
        return (NORM1 if rest.op == ABS else SQUARES)(*rest.args, groups=groups) * factor
    if isinstance(rest, Call) and rest.op == TIMES and not groups:
        left, right = rest.args
        if left.size == 1:
            return times(left, total(right)) * factor
        if isinstance(left, Symbol) and isinstance(right, Symbol):
            return DOT(left, right) * factor
    return TOTAL(rest, groups=groups) * factor


def dot(left: Expr, right: Expr) -> Expr:
    if min(left.size, right.size) == 1:
        return total(times(left, right))
    if len(terms(left)) > 1 and all(k.number < 0 for k, _ in terms(left)):
        return -dot(-left, right)
    (k, a), (m, b) = factored(left), factored(right)
    if isinstance(a, Symbol) and a.letter.text == "1" and is_call(b, ABS):
        return total(b) * (k * m)
    return DOT(a, b) * (k * m)


def without_sign(expr: Expr) -> Expr:
    """For a function that is even: −a − b as a + b."""
    return -expr if all(k.number < 0 for k, _ in terms(expr)) else expr


def of_sizes(op: Operation, expr: Expr, groups: Groups | None = None, degree: float = 1) -> Expr:
    """A norm, or a power of one, with the factor and the sign of its argument brought out."""
    factor, rest = factored(without_sign(expr))
    return op(rest, groups=groups) * factor**degree


def stacked(columns: Sequence[Expr]) -> tuple[Expr, Groups]:
    """Vectors side by side, as one vector and its blocks."""
    size = max(column.size for column in columns)
    groups = tuple(tuple(range(k, size * len(columns), size)) for k in range(size))
    parts = [spread(column, size) for column in columns]
    return STACK(*parts, size=size * len(columns)), groups


def end_to_end(vectors: Sequence[Expr]) -> Expr:
    each = (x.args if isinstance(x, Call) and x.op == JOINED else [x] for x in vectors)
    return JOINED(*itertools.chain(*each), size=sum(each.size for each in vectors))


def collected(expr: Expr) -> Expr:
    """Xᵀα − Xᵀα* as Xᵀ(α − α*), and so for the other linear operations."""
    like: dict[Any, list[Any]] = {}
    for position, (factor, node) in enumerate(terms(expr)):
        linear = isinstance(node, Call) and node.op in (MATMUL, DOT, TOTAL)
        key: Any = position
        if linear and isinstance(node, Call):
            key = node.op, node.args[:-1], node.args[-1].size, node.groups, abs(factor)
        like.setdefault(key, []).append((factor, node))
    parts = []
    for (factor, node), *others in like.values():
        if others:
            inner = summed((k * factor**-1, n.args[-1]) for k, n in [(factor, node), *others])
            node = Call(node.op, (*node.args[:-1], inner), node.size, node.groups)
        parts.append((factor, node))
    return summed(parts)


def balanced(excess: Expr, sign: str) -> Relation:
    """excess ≤ 0 or excess = 0, with its terms on the sides where they need no minus."""
    parts = [(factor, node, bool(variables(node))) for factor, node in terms(excess)]
    flipped = not any(varies and factor.number > 0 for factor, _, varies in parts)
    whole = -excess if flipped else excess
    left = summed((k, node) for k, node in terms(whole) if k.number > 0 and variables(node))
    return Relation(left, "≥" if flipped and sign == "≤" else sign, left - whole)


def joined_arguments(call: Call, args: Sequence[Expr]) -> tuple[Expr, Groups | None]:
    """A vector like each of the call's arguments, as one vector and its blocks."""
    if len(args) == 1:
        return args[0], call.groups
    if call.op.acts is Acts.ON_BLOCKS:
        return STACK(*args, size=sum(each.size for each in args)), call.groups
    whole, groups = stacked(args)
    return whole, groups if call.size > 1 else None
