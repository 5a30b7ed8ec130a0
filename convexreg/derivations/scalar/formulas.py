"""A separable function's subdifferential, prox and conjugate: derived, checked and written out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy as sp

from convexreg.atoms.base import Atom
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.derivations.scalar import graph
from convexreg.derivations.scalar.forms import tidied, written
from convexreg.derivations.scalar.graph import Case, Segment, t, v, z
from convexreg.derivations.scalar.inversion import NoFormulaError, x
from convexreg.derivations.scalar.pieces import Numbers, between, exact, pieces_of
from convexreg.symbolic.expressions import ONE, Expr
from convexreg.symbolic.layout import Display, cases, words
from convexreg.symbolic.writing import SIGNS, joined

AGREEMENT = 1e-7  # relative; the atoms' own root searches leave about 1e-12
ERROR_AT_ZERO = 1e-12  # what they leave where the value is 0
STEPS = 0.3, 1.7
SHARES = 0.02, 0.31, 0.77, 0.98  # of the way through each case, at which it is checked
_FAILED = "what SymPy gave failed the numerical check"


def as_number(values: Array) -> Expr:
    if np.ptp(values):
        raise NoFormulaError("its constants differ from one entry to the next")
    return ONE * values[0]


class Separable:
    """An atom with one block for each of `size` entries, whose constants may differ among them."""

    def __init__(
        self, atom: Atom, size: int, tree_for: Callable[[Array], Expr] = as_number
    ) -> None:
        self.atom, self.size, self.numbers = atom, size, Numbers(tree_for)
        self.numbers.typical[t] = 0.83
        self.pieces = pieces_of(atom, self.numbers)

    @functools.cached_property
    def graph(self) -> list[Segment]:
        found = graph.segments(self.pieces, self.numbers)
        for each in found:
            if each.slope is None:  # every slope between its ends makes this the prox
                vertical = Case(each.low + t * each.least, each.low + t * each.most, each.low)
                self._check([vertical], v, vertical.formula, self._prox)
            else:
                stretch = [Case(each.low, each.high, each.value)]
                self._check(stretch, x, each.value, lambda at, _: self.atom.value(at))
                self._check(stretch, x, each.slope, lambda at, _: self.atom.subgradient(at))
        return found

    def function(self, lead: Formula, argument: sp.Symbol) -> Display:
        smooth = [each for each in self.graph if each.slope is not None]
        found = [Case(each.low, each.high, tidied(each.value)) for each in smooth]
        found = [
            case._replace(formula=case.formula.subs(x, argument)) for case in graph.merged(found)
        ]
        return _written(lead, found, argument, self._in_numbers(_piecewise(found, argument)))

    def subdifferential(self, lead: Formula, argument: sp.Symbol) -> Display:
        rows, branches = [], []
        for each, case in zip(self.graph, places(self.graph), strict=True):
            if each.slope is None:
                ends = (
                    (Formula(*"(("), Formula(*"[["))[not each.least.is_infinite],
                    written(each.least),
                )
                shown = ends[0] + ends[1] + ", " + written(each.most)
                shown += ")" if each.most.is_infinite else "]"
                members = sp.Interval(each.least, each.most)
            else:
                slope = tidied(each.slope).subs(x, argument)
                shown, members = Formula("{@}", r"\{@\}").of(written(slope)), sp.FiniteSet(slope)
            rows.append((shown, _condition(case, argument)))
            branches.append((self._in_numbers(members), self._in_numbers(_holds(case, argument))))
        if not (self.graph[0].low.is_infinite and self.graph[-1].high.is_infinite):
            rows.append((Formula("∅", r"\emptyset"), words("otherwise")))
        return cases(lead, rows, sp.Piecewise(*branches, (sp.EmptySet, True), evaluate=False))

    def prox(self, lead: Formula) -> Display:
        found = graph.prox(self.graph, self.numbers)
        self._check(found, v, expr := _piecewise(found, v), self._prox)
        return _written(lead, found, v, self._in_numbers(expr))

    def conjugate(self, lead: Formula) -> Display:
        found = graph.conjugate(self.graph, self.numbers)
        beyond = [Case(-sp.oo, found[0].low, sp.oo), Case(found[-1].high, sp.oo, sp.oo)]
        everywhere = found + [case for case in beyond if case.low != case.high]
        expr = _piecewise(found, z)
        self._check(everywhere, z, expr, lambda at, _: self.atom.conjugate(at))
        return _written(lead, found, z, self._in_numbers(expr))

    def _prox(self, at: Array, step: float) -> Array:
        return self.atom.prox(at, np.full(at.shape, step))

    def _in_numbers(self, expr: sp.Basic) -> sp.Basic:
        """With each parameter's value, and a plain symbol for each array."""
        values = {
            letter: sp.Symbol(own.letter.text + own.number, **letter.assumptions0)
            if np.ndim(own.value)
            else exact(own.value)
            for letter, own in self.numbers.symbols.items()
        }
        return expr.xreplace(values)

    @np.errstate(all="ignore")
    def _check(
        self,
        within: Sequence[Case],
        argument: sp.Symbol,
        formula: sp.Expr,
        truth: Callable[[Array, float], Array],
    ) -> None:
        """Against the atom's own arithmetic, inside every case and for every entry."""
        ends = [(case.low, case.high) for case in within]
        letters = self.numbers.symbols
        values = [np.asarray(each.value, dtype=float) for each in letters.values()]
        compute = sp.lambdify([argument, t, *letters], formula, "scipy", dummify=True)
        limits = sp.lambdify([t, *letters], ends, "scipy", dummify=True)
        for step in STEPS if argument == v else STEPS[:1]:
            for pair in limits(step, *values):
                low, high = (np.broadcast_to(np.real(end), self.size) for end in pair)
                low = np.where(np.isnan(low), high, low)  # a weight of 0 times an infinite slope
                high = np.where(np.isnan(high), low, high)
                spans = list(zip(low, high, strict=True))
                points = [np.array([between(*span, share) for span in spans]) for share in SHARES]
                # A formula such as (√(1 + z²) − 1)/z fails at 0 alone.
                for at in [*points, np.where((low < 0) & (high > 0), 0.0, points[0])]:
                    ours = np.real(compute(at, step, *values)) + np.zeros(self.size)
                    theirs = np.ravel(truth(at[:, None], step))
                    scale = AGREEMENT * (np.abs(at) + np.abs(points[1])) * (argument == v)
                    scale += ERROR_AT_ZERO * (1 + np.abs(at))
                    if not np.isclose(ours, theirs, AGREEMENT, scale).all():
                        raise NoFormulaError(_FAILED)


def places(path: Sequence[Segment]) -> list[Case]:
    """Where each segment applies. No stretch holds a kink, or an edge of infinite slope."""
    found = []
    for k, each in enumerate(path):
        next_is_vertical = k + 1 < len(path) and path[k + 1].slope is None
        ends = (
            bool(k > 0 or each.least.is_infinite),
            bool(next_is_vertical or each.most.is_infinite),
        )
        found.append(
            Case(each.low, each.high, each.value, (False, False) if each.slope is None else ends)
        )
    return found


def bounds(case: Case, argument: Any) -> list[tuple[Any, str, Any]]:
    """The chain of relations that says where the case holds."""
    if case.low == case.high:
        return [(argument, "=", case.low)]
    if case.high.is_infinite:
        return [] if case.low.is_infinite else [(argument, "≥>"[case.open[0]], case.low)]
    upper = argument, "≤<"[case.open[1]], case.high
    return [upper] if case.low.is_infinite else [(case.low, "≤<"[case.open[0]], argument), upper]


def _condition(case: Case, argument: sp.Symbol) -> Formula:
    if not (links := bounds(case, argument)):
        return Formula("", "")
    rest = [SIGNS[sign] + written(side) for _, sign, side in links]
    return words("if @", joined([written(links[0][0]), *rest]))


def _holds(case: Case, argument: sp.Symbol) -> sp.Basic:
    relations = {"=": sp.Eq, "≤": sp.Le, "<": sp.Lt, "≥": sp.Ge, ">": sp.Gt}
    return sp.And(*(relations[sign](a, b) for a, sign, b in bounds(case, argument)))


def _piecewise(found: Sequence[Case], argument: sp.Symbol) -> sp.Expr:
    """Each case is tested at its upper end alone, so that rounding can leave no gap between two."""
    branches = []
    if not (first := found[0]).low.is_infinite:
        branches.append((sp.oo, (sp.Le if first.open[0] else sp.Lt)(argument, first.low)))
    branches += [(case.formula, _holds(case._replace(low=-sp.oo), argument)) for case in found]
    return sp.Piecewise(*branches, (sp.oo, True))


def _written(lead: Formula, found: Sequence[Case], argument: sp.Symbol, expr: sp.Expr) -> Display:
    rows = [(written(case.formula), _condition(case, argument)) for case in found]
    if not (found[0].low.is_infinite and found[-1].high.is_infinite):
        rows.append((Formula("∞", r"\infty"), words("otherwise")))
    return cases(lead, rows, expr)
