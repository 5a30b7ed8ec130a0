"""The Karush–Kuhn–Tucker (KKT) conditions of a Lagrangian."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from convexreg.atoms.euclidean import Euclidean
from convexreg.derivations.claims import Claim, claims
from convexreg.derivations.lagrange import Lagrangian, Piece
from convexreg.derivations.primal import Constraint
from convexreg.symbolic.expressions import ZERO, Relation, added, group_index, variables
from convexreg.symbolic.operations import NORM2, dot, total
from convexreg.symbolic.writing import index_of

if TYPE_CHECKING:
    from convexreg.derivations.scalar.conditions import Cases


def conditions(lagrangian: Lagrangian, constraints: Sequence[Constraint]) -> dict[str, list[Claim]]:
    """Under their headings. `constraints` are those that the reader has been shown."""
    slopes = [claim for piece in lagrangian.pieces for claim in subgradient(piece)]
    return {
        "stationarity": slopes + claims(lagrangian.stationary) + claims(lagrangian.shorthand),
        "feasibility": claims([each.relation for each in constraints]),
        "dual feasibility": claims(lagrangian.signs),
        "complementarity": [_slackness(each) for each in constraints if each.relation.sign != "="],
    }


def subgradient(piece: Piece) -> list[Claim]:
    """Says that the piece's slope is a subgradient of its function."""
    call, c, atom = piece.call, piece.weight, piece.call.op.atom
    assert atom is not None
    (slope, *others), argument = piece.slopes, call.args[0]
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


def revealed(piece: Piece) -> list[Claim]:
    """What a slope inside the conjugate's domain says of the argument, such as that it is 0."""
    call, atom = piece.call, piece.call.op.atom
    if cases := _cases(piece):
        return cases.by_slope()
    if not (atom and atom.norm and len(call.args) == len(piece.conjugate.domain) == 1):
        return []
    if variables(piece.weight) and not call.groups:  # the multiplier makes the slope's limit tight
        return []
    inside = piece.conjugate.domain[0]._replace(sign="<")
    zero = Relation(call.args[0], "=", ZERO)
    return [Claim([zero], [inside], group_index(call.groups), call.groups)]


def _cases(piece: Piece) -> Cases | None:
    if not (piece.call.op.atom and piece.call.op.atom.separable):
        return None
    from convexreg.derivations.scalar.conditions import cases_of  # it loads SymPy

    return cases_of(piece)


def _slackness(constraint: Constraint) -> Claim:
    room, m = -constraint.relation.excess, constraint.multiplier
    if constraint.relation.sign == "⪰":
        return Claim([Relation(dot(m, room), "=", ZERO)])
    return Claim([Relation(m * room, "=", ZERO)], each=index_of(m))
