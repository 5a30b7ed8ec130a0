"""The Karush–Kuhn–Tucker (KKT) conditions. Each row is one object, which is printed and tested."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convexreg.atoms.euclidean import Euclidean
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.derivations.blocks import ONE_NORM
from convexreg.derivations.lagrange import Constraint, Lagrangian, LagrangianTerm
from convexreg.symbolic.evaluation import GROUPS, Values, evaluate
from convexreg.symbolic.expressions import (
    ZERO,
    Call,
    Expr,
    Groups,
    Operation,
    Relation,
    added,
    group_index,
    variables,
)
from convexreg.symbolic.indices import index_of
from convexreg.symbolic.layout import BLANK, Row, words
from convexreg.symbolic.operations import ABS, NORM2, dot, total, without_sign
from convexreg.symbolic.perspectives import spectrum
from convexreg.symbolic.writing import chains, for_all, relation, written

if TYPE_CHECKING:
    from convexreg.derivations.scalar.conditions import Cases

# A solution is taken to be this accurate, relative to each variable's largest entry or to 1.
ACCURACY = 1e-4
NEIGHBOURS = 4  # points that far away, which show how much a relation's sides can be off
SAFETY = 4  # on what so few points show
EXACTLY = 1e-7  # of that error. A condition such as w = 0 has to hold to within rounding


class Claim(NamedTuple):
    """The chain of relations holds wherever the chain `when` does.

    each: the letter that runs over the entries, or the `groups`, of which it is said. With none
        it is said of whole vectors.
    """

    chain: Sequence[Relation]
    when: Sequence[Relation] = ()
    each: str = ""
    groups: Groups | None = None

    @property
    def row(self) -> Row:
        body = relation(*self.chain, index=self.each or None)
        if not self.when:
            return Row(BLANK, body + for_all(self.each))
        return Row(BLANK, body, words("if @", relation(*self.when, index=self.each or None)))

    @np.errstate(all="ignore")
    def tested(self, points: Sequence[Values]) -> bool | None:
        """At the first of the `neighbourhood`. None if nothing there meets the condition."""
        applies, broken = np.array(True), np.array(False)
        for link in self.when:
            excess, error = self._measured(link, points)
            if link.sign == "≠":
                met = self._anywhere(excess > error)
            elif link.sign in "<>":
                met = ~self._anywhere(~(excess < -error))
            else:
                met = ~self._anywhere(~(excess <= error * (EXACTLY if link.sign == "=" else -1)))
            applies = applies & met
        for link in self.chain:
            broken = broken | self._anywhere(np.greater(*self._measured(link, points)))
        return not np.any(applies & broken) if applies.any() else None

    def _measured(self, link: Relation, points: Sequence[Values]) -> tuple[Array, Array]:
        """By how much it is broken, and how far that can be off. NaN at the edge of a domain."""
        points = [{**at, GROUPS: self.groups} for at in points]
        sides = [[evaluate(x, at) for at in points] for x in (link.left, link.right)]
        left, right = (np.reshape(each, (len(points), -1)) for each in sides)
        error = SAFETY * (np.abs(left - left[0]).max(0) + np.abs(right - right[0]).max(0))
        excess = left[0] - right[0]
        if link.sign == "⪰":
            side = math.isqrt(len(excess))
            return -spectrum(excess, side)[-1:], side * error.max(keepdims=True)
        return np.abs(excess) if link.sign in "=≠" else excess * (
            1 if link.sign in "≤<" else -1
        ), error

    def _anywhere(self, flags: Array) -> Array:
        """For each value of the index."""
        if not self.each:
            return np.array(flags.any())
        if self.groups and len(flags) == sum(map(len, self.groups)):
            return np.array([flags[list(group)].any() for group in self.groups])
        return flags


def claims(stated: Sequence[Relation]) -> list[Claim]:
    return [Claim(chain) for chain in chains(stated)]


def headed(sections: Mapping[str, Sequence[Claim]]) -> list[Row]:
    return [
        claim.row._replace(lead=BLANK if k else words(heading + ": "))
        for heading, section in sections.items()
        for k, claim in enumerate(section)
    ]


def neighbourhood(point: Values) -> list[Values]:
    """The point, and then others that a solver could have given in its place."""
    rng = np.random.default_rng(0)

    def moved(x: Array) -> Array:
        return x + ACCURACY * max(1, np.abs(x).max()) * rng.standard_normal(np.shape(x))

    return [point, *({name: moved(x) for name, x in point.items()} for _ in range(NEIGHBOURS))]


def conditions(lagrangian: Lagrangian, constraints: Sequence[Constraint]) -> dict[str, list[Claim]]:
    """Under their headings. `constraints` are those that the reader has been shown."""
    slopes = [claim for piece in lagrangian.pieces for claim in subgradient(piece)]
    return {
        "stationarity": slopes + claims(lagrangian.stationary) + claims(lagrangian.shorthand),
        "feasibility": claims([each.relation for each in constraints]),
        "dual feasibility": claims(lagrangian.signs),
        "complementarity": [_slackness(each) for each in constraints if each.relation.sign != "="],
    }


def subgradient(piece: LagrangianTerm) -> list[Claim]:
    """Says that the piece's slope is a subgradient of its function."""
    call, c, atom = piece.call, piece.weight, piece.call.op.atom
    assert atom is not None
    (slope, *others), argument = piece.slopes, call.args[0]
    if call.op.facts.gradient:
        gradient = c * call.op.facts.gradient(argument)
        sign = 1.0 if without_sign(gradient) == gradient else -1.0
        return claims([Relation(slope * sign, "=", gradient * sign)])
    if atom.quadratic:
        return claims([Relation(slope, "=", c * argument * 2.0)])
    if cases := _cases(piece):
        return cases.by_argument()
    if atom == Euclidean() and not others:
        each = group_index(call.groups), call.groups
        moved = Relation(slope, "=", c * (argument / NORM2(argument, groups=call.groups)))
        return [
            Claim([moved], [Relation(argument, "≠", ZERO)], *each),
            Claim(piece.conjugate.domain, [Relation(argument, "=", ZERO)], *each),
        ]
    # Fenchel and Young: z is a subgradient of f at v just when zᵀv = f(v) + f*(z).
    paired = added(dot(z, v) for z, v in zip(piece.slopes, call.args, strict=True))
    tight = Relation(paired, "=", total(c * call) + piece.conjugate.value)
    return claims([*piece.conjugate.domain, tight])


def implied_by_slope(piece: LagrangianTerm) -> list[Claim]:
    """What a slope inside the conjugate's domain says of the argument, such as that it is 0."""
    call, atom = piece.call, piece.call.op.atom
    if cases := _cases(piece):
        return cases.by_slope()
    if not (atom and atom.norm and len(call.args) == len(piece.conjugate.domain) == 1):
        return []
    zero = Relation(call.args[0], "=", ZERO)
    if atom == ONE_NORM:  # each entry has the lasso's rule, with its group's weight
        limit = _of_its_group(piece.weight, call) if call.groups else piece.weight
        inside = Relation(ABS(without_sign(piece.slopes[0])), "<", limit)
        return [Claim([zero], [inside], index_of(call.args[0]))]
    if any(each.size == call.size for each in variables(piece.weight)):
        return []  # a multiplier of its own makes the slope's limit tight
    inside = piece.conjugate.domain[0]._replace(sign="<")
    return [Claim([zero], [inside], group_index(call.groups), call.groups)]


def _of_its_group(weight: Expr, call: Call) -> Expr:
    """A number for each group, as one for each entry of the call's argument."""
    groups, (argument,) = call.groups or (), call.args
    if weight.size == 1:
        return weight
    owners = np.repeat(np.arange(len(groups)), [*map(len, groups)])[np.argsort(np.hstack(groups))]
    g, j = (Formula(x, x) for x in (group_index(groups), index_of(argument)))
    name = words("@, where @ is in group @", written(weight, g.text), j, g)
    return Operation(name.text, name.latex, lambda c, _: c[owners])(weight, argument)


def _cases(piece: LagrangianTerm) -> Cases | None:
    if not (piece.call.op.atom and piece.call.op.atom.separable):
        return None
    from convexreg.derivations.scalar.conditions import cases_of  # it loads SymPy

    return cases_of(piece)


def _slackness(constraint: Constraint) -> Claim:
    room, m = -constraint.relation.excess, constraint.multiplier
    if constraint.relation.sign == "⪰":
        return Claim([Relation(dot(m, room), "=", ZERO)])
    return Claim([Relation(m * room, "=", ZERO)], each=index_of(m))
