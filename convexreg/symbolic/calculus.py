"""Operations that evaluate their first argument many times: sums, derivatives and expectations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.symbolic.expressions import (
    PRODUCT,
    SUM,
    Call,
    Expr,
    Operation,
    Sum,
    Symbol,
    as_number,
    subscript,
)
from convexreg.symbolic.operations import on_whole

STEP = Symbol(Formula("step of a difference", "h"), value=1e-3, index="")  # relative
MOST_TERMS = 100
_STENCIL = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}  # exact up to the fourth power

# For each sign: its LaTeX, what it makes of the values, and how tightly it holds together.
OVER_AN_INDEX: dict[str, tuple[str, Callable, int]] = {
    "Σ": (r"\sum", sum, PRODUCT),
    "Π": (r"\prod", math.prod, SUM),
    "max": (r"\max", lambda each: np.max(each, axis=0), SUM),
    "min": (r"\min", lambda each: np.min(each, axis=0), SUM),
    "": ("", np.array, SUM),  # a table of them all, which is written as its entry
}


def over_index(sign: str, index: Expr, with_limits: bool = False) -> Operation:
    """Takes a formula, and the first and last value of the index."""
    assert isinstance(index, Symbol)
    latex, combined, level = OVER_AN_INDEX[sign]
    lead = Formula(sign, latex) + subscript(index.letter.text)
    if with_limits:
        limits = f"_{{{index.letter.text}=@1}}^{{@2}}"
        lead = Formula(sign, latex) + limits

    def numpy(body: Callable, first: float, last: float) -> Any:
        if last - first > MOST_TERMS:
            raise IndexError(f"a sum has over {MOST_TERMS} terms")
        return combined([body(k) for k in range(round(first), round(last) + 1)])

    whole = lead + " #0" if sign else Formula("@0", "@0")
    return on_whole(whole.text, whole.latex, numpy, None, level=level, varies=index)


def derivative(variable: Expr) -> Operation:
    """Takes a formula, the point and `STEP`. The variable's axes come first in the result."""
    assert isinstance(variable, Symbol)
    text, latex = f"∇_{variable.letter.text} $0", rf"\nabla_{{{variable.letter.latex}}} (@0)"
    return on_whole(text, latex, differences, None, level=SUM, varies=variable)


def differences(f: Callable, x: Any, step: float) -> Array:
    h = step * (np.abs(x).max() or 1.0)
    moves = h * np.eye(np.size(x)).reshape(-1, *np.shape(x))
    slopes = [sum(c * f(x + k * move) for k, c in _STENCIL.items()) / h for move in moves]
    return np.reshape(slopes, np.shape(x) + np.shape(slopes[0]))[()]


def expectation(variable: Expr) -> Operation:
    """Takes a formula, and the variable's mean and standard deviation.

    Its entries are uncorrelated. It has a few equally likely outcomes, so the result is exact.
    """
    assert isinstance(variable, Symbol)

    def numpy(body: Callable, mean: Any, deviation: Any) -> Any:
        outcomes = _standard_outcomes(np.size(mean)).reshape(-1, *np.shape(mean))
        return np.mean([body(mean + deviation * each) for each in outcomes], axis=0)

    return on_whole("@0", "@0", numpy, None, level=SUM, varies=variable, index=variable.name.text)


@functools.cache
def _standard_outcomes(size: int) -> Array:
    """Rows with mean 0 and covariance I, and with no other moment that is special."""
    drawn = np.random.default_rng(size).standard_normal((size + 2, size))
    return np.linalg.qr(drawn - drawn.mean(axis=0))[0] * np.sqrt(size + 2)


def has_derivative(node: Expr) -> bool:
    return isinstance(node, Call) and node.op.numpy is differences


def cost(expr: Expr, length: int) -> int:
    """About how many nodes an evaluation visits, if no dimension is over this length."""
    if isinstance(expr, Sum):
        return 1 + sum(cost(node, length) for _, node in expr.terms)
    if not isinstance(expr, Call):
        return 1
    repeats = 1 if expr.op.varies is None else max(length, int(as_number(expr.args[-1]) or 0))
    if expr.op.varies and has_derivative(expr):
        repeats = len(_STENCIL) * length ** int(math.log2(expr.op.varies.size))
    return 1 + repeats * cost(expr.args[0], length) + sum(cost(x, length) for x in expr.args[1:])
