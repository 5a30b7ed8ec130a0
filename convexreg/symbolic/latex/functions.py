"""The functions, powers and norms that can be written, each for the shapes that it takes."""

from __future__ import annotations

import dataclasses
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import (
    ONE,
    PRODUCT,
    SUM,
    ZERO,
    Acts,
    Call,
    Expr,
    Operation,
    as_factor,
    as_number,
    raised,
)
from convexreg.symbolic.latex.algebra import Algebra, Shaped
from convexreg.symbolic.latex.tokens import Unreadable

_SINGULAR = 1e10  # a condition number that only rounding keeps finite
_TIED = 1e-9  # two numbers this near are equal in a condition, such as yᵢ = 1


def _if_finite(f: Callable) -> Callable:
    """LAPACK prints a complaint about a matrix that holds NaN."""

    def guarded(A: Array) -> Any:
        return f(A) if np.isfinite(A).all() else np.nan * f(np.eye(*np.shape(A)))

    return guarded


def _inverse(A: Array) -> Array:
    try:
        inverse = np.linalg.inv(A)
    except np.linalg.LinAlgError:
        return A * np.nan
    return inverse if np.abs(A).max() * np.abs(inverse).max() < _SINGULAR else A * np.nan


def _if_symmetric(A: Array) -> Array:
    return A if np.abs(A - A.T).max() <= 1e-5 * np.abs(A).max() else A * np.nan


def _matrix_power(A: Array, q: float) -> Array:
    if q == round(q):
        return np.linalg.matrix_power(A if q >= 0 else _inverse(A), abs(round(q)))
    if not np.isfinite(A := _if_symmetric(A)).all():
        return A * np.nan
    values, vectors = np.linalg.eigh(A)
    values[np.abs(values) < values.max() / _SINGULAR] = 0
    return vectors * values**q @ vectors.T


def _of_matrix(text: str, latex: str, numpy: Callable) -> Operation:
    return ops.to_number(text + "(@0)", latex + "(@0)", _if_finite(numpy), None)


def _matrix_norm(mark: str, order: Any) -> Operation:
    return ops.to_number(
        f"‖@0‖_{mark}", rf"\|@0\|_{mark}", _if_finite(lambda A: np.linalg.norm(A, order)), None
    )


def _spectrum(A: Array) -> Array:
    return _if_finite(np.linalg.eigvalsh)(_if_symmetric(A))


INVERSE = dataclasses.replace(ops.INVERSE, numpy=_inverse)
# The derivative of a vector by a vector is laid out in two ways, which agree only if it is this.
SYMMETRIC = ops.on_whole("@0", "@0", _if_symmetric, None, level=SUM)
LEAST_EIGENVALUE = _of_matrix("λ_min", r"\lambda_{\min}", lambda A: _spectrum(A)[0])
PSEUDOINVERSE = ops.on_whole(
    "$0⁺", r"{$0}^\dagger", _if_finite(lambda A: np.linalg.pinv(A, 1 / _SINGULAR)), None
)
_POWER = Operation("$0^$1", "{$0}^{@1}", np.float_power, level=PRODUCT)
_ANY_NORM = ops.to_number(
    "‖@0‖_$1", r"\|@0\|_{@1}", lambda x, q: np.linalg.norm(np.ravel(x), q), None
)
_WEIGHTED_NORM = ops.to_number("‖@0‖_$1", r"\|@0\|_{@1}", lambda x, A: np.sqrt(x @ A @ x), None)
_COUNT = ops.to_number("‖@0‖₀", r"\|@0\|_0", lambda x: float(np.count_nonzero(x)), None)
_VECTOR_NORMS = {"": ops.NORM2, "0": _COUNT, "1": ops.NORM1, "2": ops.NORM2, "∞": ops.NORM_INF}
_MATRIX_NORMS = {
    "F": _matrix_norm("F", "fro"),
    "2": _matrix_norm("2", 2),
    "*": _matrix_norm("*", "nuc"),
}
_MATRIX_NORMS["op"] = _MATRIX_NORMS["2"]
_DIAG = ops.function("diag", 1, np.diag, acts=Acts.ON_WHOLE)
_EXTREMES = {"max": ops.GREATER, "min": ops.function("min", 2, np.minimum)}

_ENTRYWISE = {
    "exp": ops.EXP,
    **dict.fromkeys(["log", "ln"], ops.LOG),
    **dict.fromkeys(["sign", "sgn"], ops.SIGN),
    **dict.fromkeys(["σ", "sigmoid"], ops.SIGMOID),
    "logit": ops.function("logit", 1, special.logit),
    **{
        x: ops.function(x, 1, getattr(np, x)) for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
}
_OF_A_SQUARE = {
    **dict.fromkeys(["tr", "Tr", "trace"], _of_matrix("tr", r"\operatorname{tr}", np.trace)),
    "det": _of_matrix("det", r"\det", np.linalg.det),
    "λ_max": _of_matrix("λ_max", r"\lambda_{\max}", lambda A: _spectrum(A)[-1]),
    "λ_min": LEAST_EIGENVALUE,
}
_OF_A_MATRIX = {
    "σ_max": _of_matrix("σ_max", r"\sigma_{\max}", lambda A: np.linalg.svdvals(A)[0]),
    "σ_min": _of_matrix("σ_min", r"\sigma_{\min}", lambda A: np.linalg.svdvals(A)[-1]),
}
MOMENTS = ("𝔼", "Var", "var", "Cov", "cov")
NAMES = {*_ENTRYWISE, *_OF_A_SQUARE, *_OF_A_MATRIX, *_EXTREMES, "diag", "Diag", *MOMENTS}

_HOLDS = {
    "=": ("=", lambda a, b: np.abs(a - b) <= _TIED),
    "≠": (r"\ne", lambda a, b: np.abs(a - b) > _TIED),
    "<": ("<", operator.lt),
    ">": (">", operator.gt),
    "≤": (r"\le", operator.le),
    "≥": (r"\ge", operator.ge),
}
# 1 where the condition holds, and 0 elsewhere.
INDICATORS = {
    sign: Operation(f"[@0 {sign} @1]", f"[@0 {latex} @1]", lambda a, b, f=holds: 1 * f(a, b))
    for sign, (latex, holds) in _HOLDS.items()
}
EITHER = Operation(
    "(@1 if @0, else @2)",
    r"\begin{cases} @1 & @0 = 1 \\ @2 & \text{otherwise} \end{cases}",
    lambda holds, a, b: np.asarray(np.where(holds, a, b))[()],
)


def applied(name: str, args: list[Shaped], algebra: Algebra, at: int) -> Shaped:
    if name in _EXTREMES and len(args) > 1:

        def of_two(a: Shaped, b: Shaped) -> Shaped:
            return algebra.broadest(a, b, "compared")._replace(expr=_EXTREMES[name](a.expr, b.expr))

        return functools.reduce(of_two, args)
    if name in _EXTREMES:
        raise Unreadable(
            at, rf"{name} needs an index or two arguments, as \{name}_j or \{name}(a, b)."
        )
    if len(args) > 1:
        raise Unreadable(at, f"{name} takes one argument.")
    x = args[0]
    if name in _ENTRYWISE:
        if len(x.axes) == 2 and name in ("exp", "log", "ln"):
            raise Unreadable(at, f"{name} of a matrix has two readings. Write out its entries.")
        return x.under(_ENTRYWISE[name])
    if name in _OF_A_SQUARE:
        return Shaped(_OF_A_SQUARE[name](algebra.square(x, name).expr)) if x.axes else x
    if name in _OF_A_MATRIX and len(x.axes) == 2:
        return Shaped(_OF_A_MATRIX[name](x.expr))
    if name in _OF_A_MATRIX or not x.axes:
        raise Unreadable(at, f"{algebra.described(x)}, which {name} does not take.")
    if len(x.axes) == 1:
        return Shaped.along(_DIAG(x.expr, size=4), x.axes * 2)
    return Shaped(_DIAG(algebra.square(x, "diagonal").expr, size=2), x.rows)


def power(base: Shaped, exponent: Shaped, algebra: Algebra, at: int) -> Shaped:
    q = as_number(exponent.expr)
    if exponent.axes or len(base.axes) == 1 or (base.axes and q is None):
        odd = algebra.described(exponent if exponent.axes else base)
        raise Unreadable(at, rf"{odd}, so this power has several readings. Write \|v\|^2 or v_j^2.")
    if q is None:
        return Shaped(_POWER(base.expr, exponent.expr))
    if base.axes:
        algebra.square(base, "inverse" if q < 0 else "power")
        in_matrices = functools.partial(_matrix_power, q=q)
        shown = raised(q).text, raised(q).latex
        return base.under(
            INVERSE if q == -1 else ops.on_whole(*shown, in_matrices, None, level=PRODUCT)
        )
    if q == 2 and isinstance(base.expr, Call) and base.expr.op == ops.NORM2:
        return Shaped(ops.SQUARES(*base.expr.args))
    if q == -1:
        return Shaped(ONE / base.expr)
    factor = as_factor(base.expr)
    return Shaped(
        base.expr**q if factor and factor.number > 0 and abs(q) < 9 else raised(q)(base.expr)
    )


def norm(x: Shaped, mark: str, order: Callable[[], Shaped], algebra: Algebra, at: int) -> Shaped:
    """mark: the text of the subscript. `order` reads it as a formula."""
    if len(x.axes) == 2:
        if mark not in _MATRIX_NORMS:
            words = f"{algebra.described(x)}, and this norm of a matrix has several readings."
            raise Unreadable(at, words + r" Write \|A\|_F, \|A\|_2 or \|A\|_*.")
        return Shaped(_MATRIX_NORMS[mark](x.expr))
    if op := _VECTOR_NORMS.get("2" if mark == "F" else re.sub("^[ℓL][_^]?", "", mark)):
        return Shaped(op(x.expr))
    if not (below := order()).axes:
        return Shaped(_ANY_NORM(x.expr, below.expr))
    algebra.product([x.transposed, below, x])
    return Shaped(_WEIGHTED_NORM(x.expr, below.expr))


def entry(name: Formula, axes: tuple[int, ...]) -> Operation:
    """Takes an array, and a place from 1 along each of these axes."""

    def numpy(array: Array, *places: float) -> Any:
        chosen: list[Any] = [slice(None)] * np.ndim(array)
        for axis, k in zip(axes, places, strict=True):
            chosen[axis] = round(k) - 1 if k > 0.5 else np.size(array)
        return array[tuple(chosen)]

    return ops.on_whole(name.text, name.latex, numpy, None, index=str(axes))


def named(name: Formula, term: Shaped, *args: Expr) -> Shaped:
    """It prints as its name, which may have slots for the arguments, from @1."""
    op = ops.on_whole(name.text, name.latex, lambda value, *_: value, None)
    return term if term.expr == ZERO else term.under(op, *args)
