"""Proves that a function of t ≥ 0 is concave and rising, and gives it as a `Curve`.

The function is cut wherever a max or an abs changes sides, and wherever one of its first three
derivatives changes sign. One point of each piece then shows the signs on all of it. The changes are
found by Rolle's theorem: between two turns of a function it has at most one.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import mpmath
import sympy

from convexreg.atoms.concave import Curve, Piece
from convexreg.atoms.concave.curve import Tree

T = sympy.Symbol("t", positive=True)
Pieces = list[tuple[float, Any]]  # the end of each, and its formula in T

_DIGITS = 250
_LEAST, _MOST = 1e-60, 1e60  # the sizes between which changes of sign are looked for
_SAME = 1e-12  # two numbers this close differ by the rounding of the user's constants
_DEPTH = 8  # of derivatives, before a search for the changes of sign gives up


class UnprovedError(ValueError):
    """Its message says what the function was not shown to be."""


def _exact(number: Any) -> Any:
    if not math.isfinite(number := float(number)):
        raise UnprovedError("finite")
    return sympy.Rational(repr(number))


def _function(name: str, by_mpmath: Callable, slope: Callable, **facts: bool) -> Any:
    """SymPy would rewrite its own powers and exponentials, which with long fractions never ends."""

    def evaluated(cls: Any, *arguments: Any) -> Any:
        if not arguments[0].is_Number:
            return None
        with mpmath.workdps(_DIGITS):
            value = by_mpmath(*(mpmath.mpf(sympy.Float(each, _DIGITS)) for each in arguments))
            if isinstance(value, mpmath.mpc) or not mpmath.isfinite(value):
                raise UnprovedError("finite")
            return sympy.Float(value, _DIGITS) if arguments[0].is_Float else _exact(value)

    members = {"eval": classmethod(evaluated), "fdiff": lambda f, k=1: slope(f, *f.args)}
    return type(name, (sympy.Function,), members | facts)


_POWER = _function(
    "power",
    lambda x, q: x**q if x >= 0 else mpmath.nan,
    lambda f, x, q: q * f / x,
    is_positive=True,
)
_EXP = _function("exp", mpmath.exp, lambda f, x: f, is_positive=True)
_LOG = _function("log", mpmath.log, lambda f, x: 1 / x, is_real=True)
_ATAN = _function("atan", mpmath.atan, lambda f, x: 1 / (1 + x**2), is_real=True)


def _sum(*parts: Any) -> Any:
    """Like terms that cancel but for rounding are left out, so that a plateau is level."""
    like: dict[Any, list[Any]] = {}
    for part in parts:
        part = part.expand() if part.is_polynomial(T) else part
        for term, factor in part.as_coefficients_dict().items():
            like.setdefault(term, []).append(factor)
    kept = (
        term for term, each in like.items() if abs(sum(each)) > _SAME / 10 * max(map(abs, each))
    )
    return sympy.Add(*(sum(like[term]) * term for term in kept))


# By CVXPY's names. Those with kinks are made of `maximum`, in `_pieces`.
SMOOTH: dict[str, Callable[..., Any]] = {
    "AddExpression": _sum,
    "NegExpression": operator.neg,
    "multiply": operator.mul,
    "DivExpression": operator.truediv,
    "Power": lambda x, q: x**q if q.is_Integer and abs(q) <= 8 else _POWER(x, q),
    "exp": _EXP,
    "log": _LOG,
    "log1p": lambda x: _LOG(1 + x),
    "logistic": lambda x: _LOG(1 + _EXP(x)),
    "atan": _ATAN,
    "tanh": lambda x: 2 / (1 + _EXP(-2 * x)) - 1,
    "asinh": lambda x: _LOG(x + _POWER(1 + x**2, sympy.S.Half)),
}


@functools.lru_cache(512)
def curve_of(tree: Tree, either_sign: bool, of_square: bool) -> tuple[Curve, float]:
    """p and f(0), where f(x) = f(0) + p(|x|), or with `of_square`, f(0) + p(x²).

    tree: f, in CVXPY's names for its functions, with "x" for its argument.
    either_sign: x may be negative, so f must be even.
    """
    size = _POWER(T, sympy.S.Half) if of_square else T
    try:
        pieces = _pieces(tree, size)
        if either_sign and _pieces(tree, -size) != pieces:
            raise UnprovedError("the same for both signs")
        constant = _exact(pieces[0][1].xreplace({T: sympy.S.Zero}))
        return _proved([(end, _sum(formula, -constant)) for end, formula in pieces]), float(
            constant
        )
    except (ZeroDivisionError, TypeError):  # how mpmath and SymPy say that a value is not real
        raise UnprovedError("finite") from None


def _pieces(root: Tree, size: Any) -> Pieces:
    @functools.cache
    def of(tree: Tree) -> Pieces:
        match tree:
            case "x":
                return [(math.inf, size)]
            case ("abs", x):
                return of(("maximum", x, ("NegExpression", x)))
            case ("minimum", *parts):
                return of(("NegExpression", ("maximum", *(("NegExpression", x) for x in parts))))
            case ("HuberAtom", x, knee):
                inside = ("minimum", ("abs", x), knee)
                twice = ("multiply", 2.0, ("abs", x))
                return of(("multiply", inside, ("AddExpression", twice, ("NegExpression", inside))))
            case ("maximum", *parts):
                return functools.reduce(lambda *two: _joined(_greater(*two)), map(of, parts))
            case (name, *parts):
                shared = _side_by_side(*map(of, parts))
                return _joined((end, SMOOTH[name](*each)) for _, end, each in shared)
        return [(math.inf, _exact(tree))]

    return of(root)


def _side_by_side(*functions: Pieces) -> Iterator[tuple[float, float, list[Any]]]:
    """Each stretch on which they are all smooth, with their formulas there."""
    ends = [end for pieces in functions for end, _ in pieces]
    for start, end in _stretches(0.0, ends, math.inf):
        inside = _inside(start, end)
        yield start, end, [next(f for last, f in pieces if last > inside) for pieces in functions]


def _greater(left: Pieces, right: Pieces) -> Iterator[tuple[float, Any]]:
    for low, high, (one, other) in _side_by_side(left, right):
        lead = _sum(one, -other)
        for start, end in _stretches(low, _sign_changes(lead, low, high), high):
            yield end, one if _at(lead, _inside(start, end)) > 0 else other


def _joined(pieces: Any) -> Pieces:
    runs = itertools.groupby(pieces, key=operator.itemgetter(1))
    return [list(run)[-1] for _, run in runs]


def _stretches(low: float, cuts: list[float], high: float) -> Iterator[tuple[float, float]]:
    """Cuts that differ by rounding are one."""
    ends = [low]
    for cut in sorted(cuts):
        if ends[-1] * (1 + _SAME) < cut < high * (1 - _SAME):
            ends.append(cut)
    return itertools.pairwise([*ends, high])


def _inside(start: float, end: float) -> float:
    return (start + end) / 2 if end < math.inf else 2 * start or 1.0


def _at(formula: Any, t: float) -> Any:
    return sympy.Float(formula.xreplace({T: sympy.Float(t, _DIGITS)}), _DIGITS)


def _sign_changes(formula: Any, low: float, high: float, depth: int = _DEPTH) -> list[float]:
    """Every t between the two at which a factor of the formula changes sign."""
    found: list[float] = []
    for factor in sympy.Mul.make_args(sympy.factor(formula)) if formula.has(T) else ():
        base = factor.as_base_exp()[0]
        if base.is_number or base.is_positive or base.is_negative:
            continue
        if not depth:
            raise UnprovedError("concave: the signs of its derivatives could not be settled")
        slope = base.diff(T)
        if slope.is_number:
            found += [float(T - base / slope)] if slope and base.is_polynomial(T) else []
            continue
        turns = _sign_changes(slope, low, high, depth - 1)
        stretches = _stretches(max(low, _LEAST), turns, min(high, _MOST))
        # It may also change sign across a turn, as at a pole.
        ends = [t for a, b in stretches for t in (a * (1 + _SAME / 4), b * (1 - _SAME / 4))]
        found += [t for a, b in itertools.pairwise(ends) for t in _root(base, a, b)]
    return [t for t in found if low < t < high]


def _root(monotone: Any, low: float, high: float) -> list[float]:
    if (first := _at(monotone, low) > 0) == (_at(monotone, high) > 0):
        return []
    while low < (middle := math.sqrt(low * high)) < high:
        low, high = (middle, high) if (_at(monotone, middle) > 0) == first else (low, middle)
    return [high]


def _proved(smooth: Pieces) -> Curve:
    pieces: list[Piece] = []
    formulas: list[list[Any]] = []  # of each piece: p and its first three derivatives
    for low, high, (value,) in _side_by_side(smooth):
        chain = [value]
        for _ in range(3):
            chain.append(sympy.factor(chain[-1].diff(T)))
        cuts = [t for formula in chain[1:] for t in _sign_changes(formula, low, high)]
        for start, end in _stretches(low, cuts, high):
            _, slope, second, third = (_at(formula, _inside(start, end)) for formula in chain)
            if slope < 0 or second > 0:
                raise UnprovedError("rising" if slope < 0 else "concave")
            if start:
                _require_no_upward_kink(formulas[-1], chain, start)
            formulas.append(chain)
            if value.is_polynomial(T) and not chain[3]:
                a, b, c = (float(value.coeff(T, k)) for k in range(3))
                pieces.append(Piece(end, (a, b, c)))
            else:
                trees = tuple(map(_tree, chain[:3]))
                pieces.append(Piece(end, trees=trees, straightens=bool(third >= 0)))
    near, nearer = (_at(formulas[0][1], t) for t in (_LEAST, _LEAST**2))
    return Curve(tuple(pieces), math.inf if nearer > near * (1 + _SAME) else float(nearer))


def _require_no_upward_kink(left: list[Any], right: list[Any], t: float) -> None:
    (value, slope), (next_value, next_slope) = ([_at(f, t) for f in s[:2]] for s in (left, right))
    if (
        abs(next_value - value) > 100 * _SAME * value
        or next_slope > slope + 100 * _SAME * value / t
    ):
        raise UnprovedError("concave")


def _tree(formula: Any) -> Tree:
    """As `Curve` takes it."""
    if formula.is_number or formula == T:
        return "t" if formula == T else float(formula)
    if formula.is_Add and (shift := formula.as_coeff_Add()[0]):
        for term in formula.args:  # log(c + x) − log c would lose the digits of a small x
            factor, inner = term.as_coeff_Mul()
            c, x = inner.args[0].as_coeff_Add() if inner.func == _LOG else (0, 0)
            if c > 0 and c != 1:
                rest = formula - term - shift + factor * _LOG(1 + x / c)
                return _tree(rest + _sum(shift, factor * _LOG(c)))
    if formula.func == _LOG and formula.args[0].as_coeff_Add()[0] == 1:
        return "log1p", _tree(formula.args[0] - 1)
    names = {sympy.Add: "plus", sympy.Mul: "times", sympy.Pow: "power"}
    name, (first, *others) = (
        names.get(formula.func, formula.func.__name__),
        map(_tree, formula.args),
    )
    return functools.reduce(lambda a, b: (name, a, b), others, first) if others else (name, first)
