"""The graph of a subdifferential is a rising path of smooth stretches and vertical segments.

The prox inverts x + t·∂f(x) along it, and the conjugate inverts ∂f.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import sympy as sp

from convexreg.derivations.scalar.forms import derivative, tidied, with_signs
from convexreg.derivations.scalar.inversion import NoFormulaError, solutions, x
from convexreg.derivations.scalar.pieces import Numbers, PiecewiseFunction

v, z = sp.symbols("v z", real=True)
t = sp.Symbol("t", positive=True)
SAME_ROOT = 1e-7  # relative: a false root misses by far more, and a true one by far less
LONGEST_PIECE = 40  # operations; SymPy's limits can take seconds on more
LONGEST = 150  # operations in one piece of a formula that a person might still use


class Segment(NamedTuple):
    """x runs from low to high, and the slope from least to most. A vertical one has no `slope`."""

    low: sp.Expr
    high: sp.Expr
    least: sp.Expr
    most: sp.Expr
    value: sp.Expr
    slope: sp.Expr | None = None


class Case(NamedTuple):
    """The formula holds from low to high. `open` names the ends that it does not hold at."""

    low: sp.Expr
    high: sp.Expr
    formula: sp.Expr
    open: tuple[bool, bool] = False, False


def segments(f: PiecewiseFunction, numbers: Numbers) -> list[Segment]:
    found: list[Segment] = []

    def vertical(edge: sp.Expr, least: sp.Expr, most: sp.Expr, formula: sp.Expr, side: str) -> None:
        jumps = numbers.at(least) < numbers.at(most) and not _same(least, most, numbers)
        if jumps and not edge.is_infinite:
            found.append(Segment(edge, edge, least, most, _toward(formula, edge, side)))

    for formula, (low, high) in zip(f.formulas, itertools.pairwise(f.edges), strict=True):
        if sp.count_ops(formula) > LONGEST_PIECE:
            raise NoFormulaError("its pieces are too long to work with")
        slope = derivative(formula)
        least, most = _toward(slope, low, "+"), _toward(slope, high, "-")
        vertical(low, found[-1].most if found else -sp.oo, least, formula, "+")
        found.append(Segment(low, high, least, most, formula, slope))
    vertical(f.edges[-1], found[-1].most, sp.oo, f.formulas[-1], "-")
    return found


def prox(graph: list[Segment], numbers: Numbers) -> list[Case]:
    cases = []
    for each in graph:
        low, high = (
            end if end.is_infinite else sp.expand(end + t * slope)
            for end, slope in ((each.low, each.least), (each.high, each.most))
        )
        if each.slope is None:
            cases.append(Case(_plain(low), _plain(high), each.low))
        else:
            point = _inverse(x + t * each.slope, v, each, numbers)
            cases.append(Case(_plain(low), _plain(high), tidied(point)))
    return merged(cases)


def conjugate(graph: list[Segment], numbers: Numbers) -> list[Case]:
    """Where no case holds it is ∞."""
    cases: list[Case] = []
    for each in graph:
        if each.slope is None:
            cases.append(Case(each.least, each.most, tidied(z * each.low - each.value)))
        elif not _same(each.least, each.most, numbers):
            cases += _curved(each, numbers)
    if not cases:  # a straight line
        (line,) = graph
        return [Case(line.least, line.most, -line.value.subs(x, 0))]
    return merged(cases)


def _curved(stretch: Segment, numbers: Numbers) -> list[Case]:
    best = _inverse(stretch.slope, z, stretch, numbers)
    typical = numbers.inside(stretch.least, stretch.most)
    formula = with_signs(
        z * best - stretch.value.subs(x, best), lambda part: numbers.at(part.subs(z, typical))
    )

    def beyond(end: sp.Expr, slope: sp.Expr) -> list[Case]:
        """At a slope that x only reaches at ±∞ the supremum is a limit, which may need a case."""
        if not end.is_infinite or slope.is_infinite:
            return []
        value = sp.limit(slope * x - stretch.value, x, end)
        covered = not value.is_infinite and _same(formula.subs(z, slope), value, numbers)
        return [] if covered else [Case(slope, slope, value)]

    first, last = beyond(stretch.low, stretch.least), beyond(stretch.high, stretch.most)
    inner = Case(stretch.least, stretch.most, formula, (bool(first), bool(last)))
    return [case for case in (*first, inner, *last) if not case.formula.is_infinite]


def merged(cases: list[Case]) -> list[Case]:
    """Neighbours with one formula as one case."""
    runs = [list(run) for _, run in itertools.groupby(cases, key=lambda case: case.formula)]
    return [
        Case(a.low, b.high, a.formula, (a.open[0], b.open[1]))
        for a, b in ((r[0], r[-1]) for r in runs)
    ]


def _inverse(h: sp.Expr, target: sp.Symbol, stretch: Segment, numbers: Numbers) -> sp.Expr:
    points = [numbers.inside(stretch.low, stretch.high, share) for share in (0.1, 0.43, 0.9)]
    for root in solutions(h, target):
        found = (numbers.at(root.subs(target, numbers.at(h, point))) for point in points)
        pairs = zip(found, points, strict=True)
        if all(math.isclose(*pair, rel_tol=SAME_ROOT) for pair in pairs):
            if sp.count_ops(root) > LONGEST:
                break
            return root
    raise UnsolvedError(h.subs(stretch.slope, tidied(stretch.slope)), target)


class UnsolvedError(NoFormulaError):
    def __init__(self, left: sp.Expr, right: sp.Expr) -> None:
        super().__init__("no closed form was found for the solution of an equation")
        self.left, self.right = left, right


def _plain(end: sp.Expr) -> sp.Expr:
    """x + t·∞ is ∞."""
    return sp.oo if end.has(sp.oo) else -sp.oo if end.has(-sp.oo) else end


def _toward(expr: sp.Expr, point: sp.Expr, side: str) -> sp.Expr:
    value = sp.nan if point.is_infinite and expr.has(x) else expr.subs(x, point)
    if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        value = sp.limit(expr, x, point, side)
    return _plain(sp.expand(value))


def _same(first: sp.Expr, second: sp.Expr, numbers: Numbers) -> bool:
    return math.isclose(numbers.at(first), numbers.at(second), rel_tol=1e-11)
