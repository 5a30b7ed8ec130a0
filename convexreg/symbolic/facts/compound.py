"""The facts of the constraints, and the values of the atoms that are made of other atoms."""

from __future__ import annotations

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.combination import Combination, Summand
from convexreg.atoms.composition import Composition
from convexreg.atoms.eigenvalues import Semidefinite
from convexreg.atoms.interval import Interval
from convexreg.atoms.one_variable import OneVariable
from convexreg.atoms.total import Total
from convexreg.symbolic.expressions import ONE, ZERO, Expr, Groups, Relation, added
from convexreg.symbolic.facts.record import Facts, facts_of
from convexreg.symbolic.names import Names
from convexreg.symbolic.operations import balanced, stacked, total


@facts_of.register
def _interval(atom: Interval, names: Names) -> Facts:
    def holds(v: Expr) -> list[Relation]:
        if atom.low == atom.high:
            return [balanced(v - names.scalar("d", atom.low), "=")]
        ends = [(end, sign) for end, sign in ((atom.low, -1), (atom.high, 1)) if np.isfinite(end)]
        return [balanced((v - names.scalar("d", end)) * sign, "≤") for end, sign in ends]

    ends = ONE * atom.low, ONE * atom.high
    return Facts(pieces=lambda sp, x, low, high: [low, 0, high], parameters=ends, holds=holds)


@facts_of.register
def _semidefinite(atom: Semidefinite, names: Names) -> Facts:
    return Facts(holds=lambda v: [Relation(v, "⪰" if v.size > 1 else "≥", ZERO)])


@facts_of.register
def _combination(atom: Combination, names: Names) -> Facts:
    def term(each: Summand, v: Expr, slope: bool = False) -> Expr:
        weight, stretch = (names.vector(k[:, 0], "c") for k in (each.weight, each.stretch))
        facts, argument = facts_of(each.atom, names), names.shifted(stretch * v, each.shift[:, 0])
        return weight * (stretch * facts.slope(argument) if slope else facts.value(argument))

    def slope(v: Expr) -> Expr:
        return added(term(each, v, slope=True) for each in atom.summands)

    known = all(facts_of(each.atom, Names()).slope for each in atom.summands)
    return Facts(lambda v: added(term(x, v) for x in atom.summands), slope=slope if known else None)


@facts_of.register
def _one_variable(atom: OneVariable, names: Names) -> Facts:
    def value(v: Expr) -> Expr:
        levels = [facts_of(inner, names).value(v) for inner in atom.inners]
        whole, groups = (levels[0], None) if atom.outer.separable else stacked(levels)
        return facts_of(atom.outer, names).on(groups).value(whole)

    return Facts(value)


@facts_of.register
def _composition(atom: Composition, names: Names) -> Facts:
    outer, inner = (facts_of(each, names) for each in (atom.outer, atom.inner))

    def value(v: Expr, groups: Groups | None = None) -> Expr:
        return outer.value(inner.on(groups).value(v))

    def slope(v: Expr, groups: Groups | None = None) -> Expr:
        return outer.slope(inner.on(groups).value(v)) * inner.on(groups).slope(v)

    return Facts(value, slope=outer.slope and inner.slope and slope)


@facts_of.register
def _total(atom: Total, names: Names) -> Facts:
    (inner, weight, width), *others = atom.parts
    if others or width > 1:
        return facts_of.dispatch(Atom)(atom, names)
    each = facts_of(inner, names)
    return Facts(
        lambda v, groups=None: total(names.vector(weight, "c") * each.value(v), groups),
        slope=each.slope and (lambda v, groups=None: names.vector(weight, "c") * each.slope(v)),
    )
