"""A function of x as smooth stretches between edges. Past its first and last edge it is ∞."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from convexreg.atoms.base import Atom
from convexreg.atoms.combination import Combination
from convexreg.atoms.euclidean import Euclidean
from convexreg.atoms.log_sum_exp import LogSumExp
from convexreg.atoms.max_norm import MaxNorm
from convexreg.atoms.maximum import Maximum
from convexreg.atoms.one_variable import OneVariable
from convexreg.core.arrays import Array
from convexreg.derivations.scalar.forms import letter_for
from convexreg.derivations.scalar.inversion import NoFormulaError, solutions, x
from convexreg.symbolic.evaluation import evaluate
from convexreg.symbolic.expressions import ONE, Expr, Symbol, terms
from convexreg.symbolic.factors import SAME_NUMBER, as_fraction
from convexreg.symbolic.facts.record import facts_of
from convexreg.symbolic.names import Names

MOST_PIECES = 24  # more are no use to a reader, and each costs SymPy some hundredths of a second
SAME_EDGE = 1e-12  # relative: two edges this close are one


class PiecewiseFunction(NamedTuple):
    edges: Sequence[sp.Expr]
    formulas: Sequence[sp.Expr]  # one fewer


class Numbers:
    """Writes each number or array in SymPy. A symbol has a typical value, to choose cases by.

    tree_for: gives the numbers as a sum of multiples of symbols.
    """

    def __init__(self, tree_for: Callable[[Array], Expr]) -> None:
        self.tree_for = tree_for
        self.typical: dict[sp.Symbol, float] = {}
        self.symbols: dict[sp.Symbol, Symbol] = {}

    def __call__(self, numbers: Any) -> sp.Expr:
        if np.isinf(values := np.ravel(numbers)).all():
            return exact(values[0])
        found = []
        for factor, node in terms(self.tree_for(values)):
            powers = [*factor.powers, *[(node, 1)] * (node is not ONE)]
            each = (self._letter(symbol) ** sp.Rational(k) for symbol, k in powers)
            found.append(sp.Mul(exact(factor.number), *each))
        return sp.Add(*found)

    def _letter(self, symbol: Expr) -> sp.Symbol:
        if not isinstance(symbol, Symbol):
            raise NoFormulaError("its constants are products of letters of either sign")
        self.symbols[letter := letter_for(symbol)] = symbol
        self.typical[letter] = float(np.max(symbol.value))
        return letter

    def at(self, expr: sp.Expr, point: float | None = None) -> float:
        """NaN where it is not real."""
        values = self.typical if point is None else self.typical | {x: point}
        value = sp.sympify(expr).xreplace({k: sp.Float(v) for k, v in values.items()}).evalf()
        return float(value) if value.is_extended_real and value.is_number else math.nan

    def inside(self, low: sp.Expr, high: sp.Expr, share: float = 0.43) -> float:
        return between(self.at(low), self.at(high), share)

    def in_order(self, edges: Sequence[sp.Expr]) -> list[sp.Expr]:
        kept: list[sp.Expr] = []
        for edge in sorted(edges, key=self.at):
            if not kept or not math.isclose(self.at(kept[-1]), self.at(edge), rel_tol=SAME_EDGE):
                kept.append(edge)
        return kept


def between(low: float, high: float, share: float) -> float:
    if math.isinf(low) and math.isinf(high):
        return 2 * share - 1
    if math.isinf(low) or math.isinf(high):
        end, side = (high, -1) if math.isinf(low) else (low, 1)
        return end + side * 2 * share * (abs(end) or 1.0)
    return low + share * (high - low)


def exact(number: float) -> sp.Expr:
    """The fraction or decimal that the user will have typed."""
    if math.isinf(number):
        return sp.oo * np.sign(number)
    if (fraction := as_fraction(number)) is not None:
        return sp.Rational(fraction.numerator, fraction.denominator)
    if math.isclose(abs(number), math.log(2), rel_tol=SAME_NUMBER):
        return sp.log(2) * int(np.sign(number))
    short = math.isclose(float(f"{number:.6g}"), number, rel_tol=SAME_NUMBER)
    return sp.Rational(f"{number:.6g}") if short else sp.Float(number)


def whole(*alternating: Any) -> PiecewiseFunction:
    """From formula, edge, formula and so on, on the whole line."""
    parts = [sp.sympify(each) for each in alternating]
    return PiecewiseFunction([-sp.oo, *parts[1::2], sp.oo], parts[::2])


def _formula_at(f: PiecewiseFunction, point: float, numbers: Numbers) -> sp.Expr | None:
    ends = itertools.pairwise(map(numbers.at, f.edges))
    holding = (g for g, (low, high) in zip(f.formulas, ends, strict=True) if low <= point <= high)
    return next(holding, None)


def _assembled(
    edges: Sequence[sp.Expr], rule: Callable[[float], Any], numbers: Numbers
) -> PiecewiseFunction:
    """`rule` gives the formula around a point, or None outside the domain."""
    if len(edges := numbers.in_order(edges)) > MOST_PIECES:
        raise NoFormulaError(f"it has more than {MOST_PIECES} pieces")
    kept: list[sp.Expr] = []
    formulas: list[sp.Expr] = []
    for low, high in itertools.pairwise(edges):
        if (formula := rule(point := numbers.inside(low, high))) is None:
            continue
        for bars in formula.atoms(sp.Abs):  # as from √(x²)
            formula = formula.subs(
                bars, bars.args[0] * int(np.sign(numbers.at(bars.args[0], point)))
            )
        # A higher power keeps its edge, since its slope has another root on each side.
        if (
            formulas
            and formulas[-1] == formula
            and all(
                p.exp in (2, -1) or p.exp.q > 1 for p in formula.atoms(sp.Pow) if p.exp.is_Rational
            )
        ):
            kept[-1] = high
        else:
            kept, formulas = [*(kept or [low]), high], [*formulas, formula]
    if not formulas:
        raise NoFormulaError("it is finite at no more than one point")
    return PiecewiseFunction(kept, formulas)


def combined(
    rule: Callable[..., sp.Expr], parts: Sequence[PiecewiseFunction], numbers: Numbers
) -> PiecewiseFunction:
    def around(point: float) -> sp.Expr | None:
        formulas = [_formula_at(part, point, numbers) for part in parts]
        return None if any(each is None for each in formulas) else rule(*formulas)

    return _assembled([edge for part in parts for edge in part.edges], around, numbers)


def composed(
    outer: PiecewiseFunction, inner: PiecewiseFunction, numbers: Numbers
) -> PiecewiseFunction:
    """It has an edge wherever the inner function crosses an edge of the outer one."""
    edges = list(inner.edges)
    for h, (low, high) in zip(inner.formulas, itertools.pairwise(inner.edges), strict=True):
        for level in (edge for edge in outer.edges if edge.is_finite is not False and h.has(x)):
            for root in solutions(h, level):
                if numbers.at(low) < numbers.at(root) < numbers.at(high):
                    edges.append(root)

    def around(point: float) -> sp.Expr | None:
        h = _formula_at(inner, point, numbers)
        g = None if h is None else _formula_at(outer, numbers.at(h, point), numbers)
        return None if g is None else g.subs(x, h)

    for low, high in itertools.pairwise(map(numbers.at, numbers.in_order(edges))):
        if len({around(point) for point in _probes(low, high)}) > 1:
            raise NoFormulaError("the point where two of its pieces meet has no closed form")
    return _assembled(edges, around, numbers)


def _probes(low: float, high: float) -> list[float]:
    """Points all over a stretch, out to where a crossing would no longer matter."""
    if math.isinf(low) and math.isinf(high):
        return [*_probes(low, 0.0), *_probes(0.0, high)]
    bounded = math.isfinite(high - low)
    return [
        between(low, high, share)
        for share in ((1e-3, 0.43, 0.999) if bounded else (1e-3, 0.43, 3, 100))
    ]


def larger(
    first: PiecewiseFunction, second: PiecewiseFunction, numbers: Numbers
) -> PiecewiseFunction:
    excess = composed(
        whole(0, 0, x), combined(lambda a, b: a - b, [first, second], numbers), numbers
    )
    return combined(sp.Add, [second, excess], numbers)


def _even(*right_half: Any) -> PiecewiseFunction:
    """From the formulas and edges to the right of 0."""
    right = [sp.sympify(each) for each in right_half]
    left = [-each if k % 2 else each.subs(x, -x) for k, each in enumerate(right)]
    return whole(*left[::-1], 0, *right)


@functools.singledispatch
def pieces_of(atom: Atom, numbers: Numbers) -> PiecewiseFunction:
    if (facts := facts_of(atom, Names())).pieces is None:
        raise NoFormulaError(f"{type(atom).__name__} is known only numerically")
    write = exact if hasattr(atom, "q") else numbers  # an exponent stays a number
    parameters = [write(evaluate(each)) for each in facts.parameters]
    parts = [sp.sympify(each) for each in facts.pieces(sp, x, *parameters)]
    plain = (
        _even(*parts[1:-1])
        if atom.even and parts[0] == 0
        else PiecewiseFunction(parts[::2], parts[1::2])
    )
    return combined(sp.Add, [plain], numbers)


@pieces_of.register
def _combination(atom: Combination, numbers: Numbers) -> PiecewiseFunction:
    parts = []
    for inner, weight, stretch, shift in atom.summands:
        if inner.exponent and not shift.any():
            weight, stretch = weight * np.abs(stretch) ** inner.exponent, np.ones(1)
        line = whole(numbers(stretch) * x + numbers(shift))
        edges, formulas = composed(pieces_of(inner, numbers), line, numbers)
        parts.append(PiecewiseFunction(edges, [numbers(weight) * formula for formula in formulas]))
    return combined(sp.Add, parts or [whole(0)], numbers)


@pieces_of.register
def _one_variable(atom: OneVariable, numbers: Numbers) -> PiecewiseFunction:
    outer, inners = atom.outer, [pieces_of(inner, numbers) for inner in atom.inners]
    if outer.separable:
        return composed(pieces_of(outer, numbers), inners[0], numbers)
    if outer.even:
        inners = [composed(_even(x), inner, numbers) for inner in inners]
    if outer in (Maximum(), MaxNorm()):
        return functools.reduce(lambda first, second: larger(first, second, numbers), inners)
    if outer == Euclidean():
        return combined(lambda *h: sp.sqrt(sum(each**2 for each in h)), inners, numbers)
    if outer == LogSumExp():
        return combined(lambda *h: sp.log(sum(map(sp.exp, h))), inners, numbers)
    raise NoFormulaError(f"{type(outer).__name__} is not written piece by piece")
