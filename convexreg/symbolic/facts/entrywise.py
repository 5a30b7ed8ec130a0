"""The facts of the atoms that are functions of one number."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from math import inf
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.dead_zone import DeadZone
from convexreg.atoms.entropy import Entropy
from convexreg.atoms.exponential import Exponential
from convexreg.atoms.falling_power import FallingPower
from convexreg.atoms.huber import Huber
from convexreg.atoms.linear import Linear
from convexreg.atoms.log_cosh import LogCoshAtom
from convexreg.atoms.negative_log import NegativeLog
from convexreg.atoms.pinball import Pinball
from convexreg.atoms.positive_power import PositivePower
from convexreg.atoms.power import Power
from convexreg.atoms.pseudo_huber import PseudoHuber
from convexreg.atoms.reverse_huber import ReverseHuber
from convexreg.atoms.softplus import Softplus
from convexreg.atoms.square import Square
from convexreg.atoms.times_exponential import TimesExponential
from convexreg.core.formula import Formula
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import (
    ONE,
    PRODUCT,
    Expr,
    Operation,
    Relation,
    Symbol,
    as_factor,
    flat,
    parameter,
    raised,
    variables,
)
from convexreg.symbolic.facts.record import Conjugate, Facts, facts_of
from convexreg.symbolic.layout import prose
from convexreg.symbolic.names import Names, as_letter
from convexreg.symbolic.operations import balanced, of_sizes, soft, total
from convexreg.symbolic.perspectives import (
    EXP_OVER,
    SELF_LOG,
    log_ratio,
    power,
    power_over,
    powers_over,
    weighted_mean,
)
from convexreg.symbolic.rewriting import substituted
from convexreg.symbolic.statements import AT_LEAST, AT_MOST, CASES
from convexreg.symbolic.writing import written

SOFTPLUS = Operation(
    "log(1 + exp(@0))",
    r"\log(1 + \exp(@0))",
    lambda x: np.logaddexp(0, x),
    cp.logistic,
    level=PRODUCT,
)
LOG_COSH = Operation(
    "log cosh(@0)",
    r"\log \cosh(@0)",
    lambda x: np.logaddexp(x, -x) - np.log(2),
    lambda x: cp.logistic(2 * x) - x - np.log(2),
    level=PRODUCT,
)


def within(z: Expr, c: Expr) -> Relation:
    """|zᵢ| ≤ cᵢ."""
    return Relation(of_sizes(ops.NORM_INF if c.size == 1 < z.size else ops.ABS, z), "≤", c)


def _named(name: str, letter: str, numpy: Callable, cvxpy: Callable) -> Callable[..., Expr]:
    """Writes name(v; letter=number), or name(v; letter) where the number is that letter."""

    def call(v: Expr, number: Expr) -> Expr:
        own = as_letter(letter)
        label = Formula("", "") if written(number).text == letter else own + "="
        text = f"{name}(@0; {label.text}@1)"
        latex = rf"\operatorname{{{name}}}(@0;\ {label.latex}@1)"
        return Operation(text, latex, numpy, lambda x, k: cvxpy(x, float(k.value)))(v, number)

    return call


def _explain(names: Names, call: Callable, letter: str, pieces: Callable) -> None:
    """Says what an even function of one or two pieces is, from the pieces that are checked."""
    v, k = Symbol(Formula("v", "v")), parameter(Symbol(as_letter(letter), value=1.0))
    inner = (
        substituted(each, {ops.ABS(v) ** 2: v**2}) for each in pieces(None, ops.ABS(v), k)[1:-1]
    )
    first, *rest = map(written, inner)
    said = prose("@ is @", written(call(v, k)), first)
    if rest:
        said += prose(" up to @, and @ beyond", Formula("|v| = ", "|v| = ") + rest[0], rest[1])
    names.explain(said)


@facts_of.register
def _linear(atom: Linear, names: Names) -> Facts:
    return Facts(lambda v: v, pieces=lambda sp, x: [-inf, x, inf])


@facts_of.register
def _absolute(atom: Absolute, names: Names) -> Facts:
    return Facts(
        value=ops.ABS,
        conjugate=lambda z, c: Conjugate(domain=[within(z, c)]),
        pieces=lambda sp, x: [0, x, inf],
        slope=ops.SIGN,
        proxes=lambda v, t: [
            soft(v, t),
            CASES(AT_LEAST(v, t), v - t, CASES(AT_MOST(v, -t), v + t, 0)),
            CASES(AT_MOST(ops.ABS(v), t), 0, v - t * ops.SIGN(v)),
            ops.POSITIVE(v - t) - ops.POSITIVE(-v - t),
        ],
    )


@facts_of.register
def _square(atom: Square, names: Names) -> Facts:
    return Facts(
        value=raised(2),
        conjugate=lambda z, c: Conjugate(powers_over(z, c, 2) / 4, best=z / c / 2),
        pieces=lambda sp, x: [-inf, x**2, inf],
        slope=lambda v: 2 * v,
        proxes=lambda v, t: [v / (1 + 2 * t)],
    )


@facts_of.register
def _power(atom: Power, names: Names) -> Facts:
    q = atom.q

    def conjugate(z: Expr, c: Expr) -> Conjugate:
        value = powers_over(z, c, q / (q - 1)) * ((q - 1) * q ** (q / (1 - q)))
        return Conjugate(value, best=ops.SIGN(z / c / q) * power(1 / (q - 1))(z / c / q))

    return Facts(
        value=power(q),
        conjugate=conjugate,
        pieces=lambda sp, x, q: [0, x**q, inf],
        parameters=(ONE * q,),
        slope=lambda v: q * ops.SIGN(v) * ops.ABS(v) ** (q - 1),
    )


@facts_of.register
def _positive_power(atom: PositivePower, names: Names) -> Facts:
    q, even = atom.q, facts_of(atom.of_magnitudes(), names).conjugate
    return Facts(
        value=lambda v: ops.POSITIVE(v) ** q,
        conjugate=lambda z, c: Conjugate(even(z, c).value, [balanced(-z, "≤")]),
        pieces=lambda sp, x, q: [-inf, 0, 0, x**q, inf],
        parameters=(ONE * q,),
        slope=lambda v: q * ops.POSITIVE(v) ** (q - 1),
    )


@facts_of.register
def _falling_power(atom: FallingPower, names: Names) -> Facts:
    q, sign = atom.q, float(np.sign(atom.q))

    def conjugate(z: Expr, c: Expr) -> Conjugate:
        each: Expr = power_over(1 / (1 - q))(c, -z) if q > 0 else weighted_mean(q / (q - 1))(-z, c)
        if as_factor(c):
            each = (-z) ** (q / (q - 1)) * c ** (1 / (1 - q))
        front = sign * (1 - q) * abs(q) ** (q / (1 - q))
        return Conjugate(total(each) * front, [balanced(z, "≤")])

    return Facts(
        value=lambda v: -sign * v**q,
        conjugate=conjugate,
        pieces=lambda sp, x, q: [0, -sp.sign(q) * x**q, inf],
        parameters=(ONE * q,),
        slope=lambda v: -abs(q) * v ** (q - 1),
    )


@facts_of.register
def _huber(atom: Huber, names: Names) -> Facts:
    delta = names.scalar("δ", atom.delta)
    huber = _named("huber", "δ", lambda x, d: special.huber(d, x), lambda x, d: cp.huber(x, d) / 2)

    def pieces(sp: Any, x: Any, delta: Any) -> list[Any]:
        return [0, x**2 / 2, delta, delta * x - delta**2 / 2, inf]

    _explain(names, huber, "δ", pieces)
    return Facts(
        value=lambda v: huber(v, delta),
        conjugate=lambda z, c: Conjugate(powers_over(z, c, 2) / 2, [within(z, c * delta)]),
        pieces=pieces,
        parameters=(delta,),
        slope=lambda v: CASES(AT_MOST(ops.ABS(v), delta), v, delta * ops.SIGN(v)),
        proxes=lambda v, t: [
            CASES(AT_MOST(ops.ABS(v), delta * (1 + t)), v / (1 + t), v - t * delta * ops.SIGN(v)),
            v - t * ops.CLIP(v / (1 + t), -delta, delta),
        ],
    )


@facts_of.register
def _reverse_huber(atom: ReverseHuber, names: Names) -> Facts:
    knee = names.scalar("k", atom.knee)
    berhu = _named(
        "berhu",
        "k",
        lambda x, k: np.abs(x) + np.maximum(np.abs(x) - k, 0) ** 2 / (2 * k),
        lambda x, k: cp.abs(x) + cp.pos(cp.abs(x) - k) ** 2 / (2 * k),
    )

    def conjugate(z: Expr, c: Expr) -> Conjugate:
        squares = z**2 / c if as_factor(c) else power_over(2)(z, c)
        return Conjugate(total(ops.POSITIVE(squares - c)) * knee / 2)

    def pieces(sp: Any, x: Any, k: Any) -> list[Any]:
        return [0, x, k, (x**2 + k**2) / (2 * k), inf]

    _explain(names, berhu, "k", pieces)
    return Facts(
        value=lambda v: berhu(v, knee),
        conjugate=conjugate,
        pieces=pieces,
        parameters=(knee,),
        slope=lambda v: CASES(AT_MOST(ops.ABS(v), knee), ops.SIGN(v), v / knee),
        proxes=lambda v, t: [CASES(AT_MOST(ops.ABS(v), knee + t), soft(v, t), v / (1 + t / knee))],
    )


@facts_of.register
def _dead_zone(atom: DeadZone, names: Names) -> Facts:
    epsilon = names.scalar("ε", atom.epsilon)

    def proxes(v: Expr, t: Expr) -> list[Expr]:
        beyond = CASES(AT_MOST(ops.ABS(v), epsilon + t), epsilon * ops.SIGN(v), v - t * ops.SIGN(v))
        return [CASES(AT_MOST(ops.ABS(v), epsilon), v, beyond)]

    return Facts(
        value=lambda v: ops.POSITIVE(ops.ABS(v) - epsilon),
        conjugate=lambda z, c: Conjugate(of_sizes(ops.NORM1, z) * epsilon, [within(z, c)]),
        pieces=lambda sp, x, epsilon: [0, 0, epsilon, x - epsilon, inf],
        parameters=(epsilon,),
        slope=lambda v: ops.SIGN(v) * ops.IS_POSITIVE(ops.ABS(v) - epsilon),
        proxes=proxes,
    )


@facts_of.register
def _pinball(atom: Pinball, names: Names) -> Facts:
    left, right = ONE * atom.left, ONE * atom.right
    if atom.left and math.isclose(atom.right - atom.left, 1):  # a quantile
        left = (right := names.scalar("τ", atom.right)) - 1

    def conjugate(z: Expr, c: Expr) -> Conjugate:
        return Conjugate(domain=[balanced(c * left - z, "≤"), balanced(z - c * right, "≤")])

    return Facts(
        value=lambda v: ops.GREATER(right * v, left * v) if atom.left else ops.POSITIVE(right * v),
        conjugate=conjugate,
        pieces=lambda sp, x, left, right: [-inf, left * x, 0, right * x, inf],
        parameters=(left, right),
        slope=lambda v: CASES(AT_LEAST(v, 0), right, left),
        proxes=lambda v, t: [v - ops.CLIP(v, t * left, t * right)],
    )


@facts_of.register
def _entropy(atom: Entropy, names: Names) -> Facts:
    def conjugate(z: Expr, c: Expr) -> Conjugate:
        best = ops.EXP(z / c - 1)
        return Conjugate(total(c * best if as_factor(c) else EXP_OVER(z, c)), best=best)

    return Facts(
        SELF_LOG, conjugate, lambda sp, x: [0, x * sp.log(x), inf], slope=lambda v: ops.LOG(v) + 1
    )


@facts_of.register
def _exponential(atom: Exponential, names: Names) -> Facts:
    def conjugate(z: Expr, c: Expr) -> Conjugate:
        return Conjugate(total(log_ratio(z, c) - z), [balanced(-z, "≤")], ops.LOG(z / c))

    return Facts(ops.EXP, conjugate, lambda sp, x: [-inf, sp.exp(x), inf], slope=ops.EXP)


@facts_of.register
def _times_exponential(atom: TimesExponential, names: Names) -> Facts:
    return Facts(lambda v: v * ops.EXP(v), pieces=lambda sp, x: [0, x * sp.exp(x), inf])


@facts_of.register
def _negative_log(atom: NegativeLog, names: Names) -> Facts:
    def conjugate(z: Expr, c: Expr) -> Conjugate:
        each = -ops.LOG(-z) if c is ONE else log_ratio(c, -z)
        return Conjugate(total(each - c), [balanced(z, "≤")], c / -z)

    return Facts(
        value=lambda v: -ops.LOG(v),
        conjugate=conjugate,
        pieces=lambda sp, x: [0, -sp.log(x), inf],
        slope=lambda v: -ONE / v,
        proxes=lambda v, t: [(v + (v**2 + 4 * t) ** 0.5) / 2],
    )


@facts_of.register
def _softplus(atom: Softplus, names: Names) -> Facts:
    def conjugate(z: Expr, c: Expr) -> Conjugate:
        domain = [balanced(-z, "≤"), balanced(z - c, "≤")]
        return Conjugate(total(log_ratio(z, c) + log_ratio(c - z, c)), domain, ops.LOG(z / (c - z)))

    return Facts(
        SOFTPLUS, conjugate, lambda sp, x: [-inf, sp.log(1 + sp.exp(x)), inf], slope=ops.SIGMOID
    )


@facts_of.register
def _log_cosh(atom: LogCoshAtom, names: Names) -> Facts:
    def conjugate(z: Expr, c: Expr) -> Conjugate:
        value = total(log_ratio(c + z, c) + log_ratio(c - z, c)) / 2
        return Conjugate(value, [within(z, c)], ops.LOG((c + z) / (c - z)) / 2)

    def pieces(sp: Any, x: Any) -> list[Any]:
        return [-inf, sp.log(1 + sp.exp(2 * x)) - x - sp.log(2), inf]

    return Facts(LOG_COSH, conjugate, pieces, slope=ops.function("tanh", 1, np.tanh))


@facts_of.register
def _pseudo_huber(atom: PseudoHuber, names: Names) -> Facts:
    delta = names.scalar("δ", atom.delta)

    def in_cvxpy(x: Any, d: float) -> Any:
        return d * (cp.norm(cp.vstack([flat(x), np.full(x.size, d)]), 2, axis=0) - d)

    def pieces(sp: Any, x: Any, delta: Any) -> list[Any]:
        return [-inf, delta * (delta**2 + x**2) ** Fraction(1, 2) - delta**2, inf]

    def conjugate(z: Expr, c: Expr) -> Conjugate:
        top = c * delta
        root = _LEG(top, z) if variables(c) else (top**2 - z**2) ** 0.5
        return Conjugate(total(delta * (top - root)), [within(z, top)], delta * z / root)

    named = _named("pseudo_huber", "δ", lambda x, d: special.pseudo_huber(d, x), in_cvxpy)
    _explain(names, named, "δ", pieces)
    return Facts(
        value=lambda v: named(v, delta),
        conjugate=conjugate,
        pieces=pieces,
        parameters=(delta,),
        slope=lambda v: v / (1 + (v / delta) ** 2) ** 0.5,
    )


def _leg(hypotenuse: Any, z: Any) -> tuple[Any, list[cp.Constraint]]:
    """√(a² − z²) is concave in a too, which CVXPY sees only as a cone."""
    leg = cp.Variable(z.size)
    return leg, [cp.norm(cp.vstack([leg, flat(z)]), 2, axis=0) <= hypotenuse]


_LEG = Operation(
    "√($0² − $1²)", r"\sqrt{{$0}^2 - {$1}^2}", lambda a, z: np.sqrt(a**2 - z**2), _leg, bounded=True
)
