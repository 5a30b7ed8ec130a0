"""The operations that conjugates need. Each is convex, or concave, in its weight too.

A weight is a constant in the penalized form, and a multiplier under a budget or inside
another function.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from convexreg.core.arrays import Array
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import (
    ONE,
    PRODUCT,
    Acts,
    Expr,
    Operation,
    as_factor,
    factored,
    flat,
    over,
    raised,
    takes_few_cones,
)
from convexreg.symbolic.factors import exponent, in_line
from convexreg.symbolic.operations import of_sizes, on_blocks, on_whole, row_by_row, total

Bounded = tuple[Any, list[cp.Constraint]]


def _alike(*parts: Any) -> list[Any]:
    size = max(part.size for part in parts)
    return [flat(cp.multiply(np.ones(size), flat(part))) for part in parts]


def _power_over(a: float, z: Any, c: Any) -> Bounded:
    """|z|^a / c^(a − 1), entry by entry."""
    z, c = _alike(z, c)
    if c.is_constant() and np.all(c.value > 0):
        return cp.multiply(
            c.value ** (1 - a), cp.power(cp.abs(z), a, approx=takes_few_cones(a))
        ), []
    size, t = cp.Variable(z.size), cp.Variable(z.size)
    if a == 2:
        return t, [cp.abs(z) <= size, cp.SOC(t + c, cp.vstack([2 * size, t - c]), axis=0)]
    return t, [cp.abs(z) <= size, cp.PowCone3D(t, c, size, np.full(z.size, 1 / a))]


def _norm_power_over(a: float, rows: Any, c: Any) -> Bounded:
    if a == 2 and rows.shape[0] == 1 and not (c.is_constant() and c.value[0] == 0):
        return cp.quad_over_lin(rows, c[0]), []
    each, constraints = _power_over(a, flat(rows), c[np.repeat(np.arange(c.size), rows.shape[1])])
    return cp.sum(cp.reshape(each, rows.shape, order="C"), axis=1), constraints


def _exp_over(z: Any, c: Any) -> Bounded:
    z, c = _alike(z, c)
    t = cp.Variable(z.size)
    return t, [cp.ExpCone(z - c, c, t)]


def _weighted_mean(share: float, x: Any, y: Any) -> Bounded:
    x, y = _alike(x, y)
    t = cp.Variable(x.size)
    return t, [cp.PowCone3D(x, y, t, np.full(x.size, share))]


def _eigenvalues(side: int, z: Any) -> Bounded:
    """A vector whose largest k add up to at least the largest k eigenvalues, and all to as much."""
    values, constraints = cp.Variable(z.size // side), []
    for block in range(z.size // side**2):
        matrix = cp.reshape(z[block * side**2 : (block + 1) * side**2], (side, side), order="C")
        matrix, own = (matrix + matrix.T) / 2, values[block * side : (block + 1) * side]
        constraints += [cp.trace(matrix) == cp.sum(own)]
        constraints += [cp.lambda_sum_largest(matrix, k) <= cp.sum(own[:k]) for k in range(1, side)]
    return values, constraints


def _power_over_value(a: float, z: Array, c: Array) -> Array:
    return np.where(z == 0, 0.0, np.abs(z) ** a / np.maximum(c, 0) ** (a - 1))


def power_over(a: float) -> Operation:
    top, down = power(a), exponent(a - 1)
    computed = functools.partial(_power_over_value, a), functools.partial(_power_over, a)
    below = "$1" + down.text, "{$1}" + down.latex
    traits: dict[str, Any] = {"level": PRODUCT, "below": below, "even": True, "bounded": True}
    return Operation(top.text, top.latex, *computed, **traits)


def norm_power_over(a: float) -> Operation:
    up, top = exponent(a), norm(a)
    return dataclasses.replace(
        power_over(a),
        text=top.text + up.text,
        latex=top.latex + up.latex,
        numpy=lambda z, c: _power_over_value(a, z, c).sum(-1),
        cvxpy=functools.partial(_norm_power_over, a),
        acts=Acts.ON_BLOCKS,
        power=a,
    )


def power(a: float) -> Operation:
    """|z|^a."""
    if a == 2:
        return raised(2)
    text, latex = "|@0|" + exponent(a).text, "|@0|" + exponent(a).latex
    computed = lambda z: np.abs(z) ** a, lambda z: raised(a).cvxpy(cp.abs(z))
    return Operation(text, latex, *computed, level=PRODUCT, even=True, family=(power, a))


def norm(p: float) -> Operation:
    """‖·‖ₚ. Below p = 1 it is concave, on vectors with no negative entry."""
    if usual := {1.0: ops.NORM1, 2.0: ops.NORM2, np.inf: ops.NORM_INF}.get(p):
        return usual
    text, latex = f"‖@0‖_{in_line(p).text}", rf"\|@0\|_{{{in_line(p).latex}}}"
    in_numpy = functools.partial(np.linalg.norm, ord=p, axis=-1)
    in_cvxpy = row_by_row(lambda z: cp.pnorm(z, p, approx=p < 1 or takes_few_cones(p)))
    return on_blocks(text, latex, in_numpy, in_cvxpy, even=p > 1, family=(norm, p))


def powers_over(z: Expr, c: Expr, a: float) -> Expr:
    """Σ|zᵢ|^a / cᵢ^(a − 1)."""
    (scale, inner), (factor, weight) = factored(z), factored(c)
    front = abs(scale) ** a * factor ** (1 - a)
    if as_factor(c):
        if a == 2:
            return of_sizes(ops.SQUARES, inner) * front
        return total(power(a)(over(z, c))) * factor  # a large z would overwhelm a solver
    if c.size == 1:
        return norm_power_over(a)(inner, weight) * front
    return total(power_over(a)(inner, weight)) * front


def weighted_mean(share: float) -> Operation:
    first, second = exponent(share), exponent(1 - share)
    text, latex = f"$0{first.text} $1{second.text}", f"{{$0}}{first.latex} {{$1}}{second.latex}"
    computed = lambda x, y: x**share * y ** (1 - share), functools.partial(_weighted_mean, share)
    return Operation(text, latex, *computed, level=PRODUCT, bounded=True)


def spectrum(z: Array, side: int) -> Array:
    """The eigenvalues of the symmetric part of each matrix in z, the largest first."""
    matrices = np.reshape(z, (-1, side, side))
    return np.linalg.eigvalsh(matrices + matrices.mT)[:, ::-1].ravel() / 2


def eigenvalues(side: int) -> Operation:
    computed = functools.partial(spectrum, side=side), functools.partial(_eigenvalues, side)
    return on_whole("eig(@0)", r"\operatorname{eig}(@0)", *computed, bounded=True)


def transposed_matrices(side: int) -> Operation:
    def flipped(z: Any) -> Any:
        return z[np.arange(z.size).reshape(-1, side, side).mT.ravel()]

    return on_whole("$0ᵀ", r"{$0}^\top", flipped, flipped)


def _x_log(x: Array, c: Array | float = 1.0) -> Array:
    return special.rel_entr(x, c)


SELF_LOG = Operation("#0 log $0", r"#0 \log $0", _x_log, lambda z: -cp.entr(z), level=PRODUCT)
LOG_RATIO = Operation("#0 log(#0/$1)", r"#0 \log\frac{@0}{@1}", _x_log, cp.rel_entr, level=PRODUCT)
EXP_OVER = Operation(
    "#1 exp(#0/$1 − 1)",
    r"#1 \exp\left(\frac{@0}{@1} - 1\right)",
    lambda z, c: c * np.exp(z / c - 1),
    _exp_over,
    level=PRODUCT,
    bounded=True,
)
BLOCK_LOG_RATIO = on_blocks(
    "$0ᵀlog(#0/$1)",
    r"{$0}^\top \log\frac{@0}{@1}",
    lambda z, c: _x_log(z, c).sum(-1),
    row_by_row(lambda z, c: cp.sum(cp.rel_entr(z, c))),
    level=PRODUCT,
)


def log_ratio(x: Expr, c: Expr) -> Expr:
    """x·log(x/c)."""
    return SELF_LOG(x) if c is ONE else LOG_RATIO(x, c)
