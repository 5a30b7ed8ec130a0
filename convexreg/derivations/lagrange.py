"""From a primal to its Lagrangian, and to the least value of that over the primal's variables.

Each function is first left with variables of its own, by giving names to arguments. Then

    L = constant + Σ [c·f(ax + d) − θᵀx]   and   min L = constant − Σ [(cf)*(θ/a) − dᵀθ/a],

where c, θ and the constant are linear in the multipliers. A variable in no function needs θ = 0.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from convexreg.atoms.geometric_mean import GeometricMean
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.symbolic import perspectives
from convexreg.symbolic.expressions import (
    MATMUL,
    ONE,
    OVER,
    TIMES,
    ZERO,
    Call,
    Expr,
    Relation,
    Symbol,
    added,
    factored,
    matmul,
    nodes,
    over,
    rebuilt,
    summed,
    terms,
    times,
    variables,
)
from convexreg.symbolic.facts.record import Conjugate, atom_of
from convexreg.symbolic.indices import index_of
from convexreg.symbolic.matrices import is_symmetric, symmetric_part
from convexreg.symbolic.names import Names
from convexreg.symbolic.operations import TOTAL, balanced, collected, dot, spread, total, transposed


class Constraint(NamedTuple):
    """The Lagrangian gains multiplierᵀ·excess."""

    relation: Relation
    multiplier: Symbol
    kept: bool = False  # the dual is to be written in this multiplier, not to do without it
    sign: int = 1  # −1 turns an equation round

    @property
    def excess(self) -> Expr:
        return self.relation.excess * float(self.sign)


@dataclass
class Primal:
    """A minimization in which every function is a plain atom of something linear."""

    names: Names
    w: Symbol
    objective: Expr
    constraints: list[Constraint] = field(default_factory=list)
    X: Symbol | None = None
    kernel: bool = False  # X stands for features that are known only through K = XXᵀ
    shorthand: tuple[Symbol, Expr] | None = None  # such as β = α − α*
    budget_multiplier: Symbol | None = None
    splits: str = "z"  # the letter for the multiplier of an equation that names an argument
    rows: Array | None = None  # which rows of the data count, where some have a weight of 0
    remarks: list[Formula] = field(default_factory=list)
    sense: int = 1  # −1 if it is shown as the maximization of minus the objective
    letter: Formula = field(default=Formula("L", "L"))  # of the Lagrangian

    def require(self, relation: Relation, letter: str = "", kept: bool = False) -> Symbol:
        letter = letter or ("ν" if relation.sign == "=" else "μ")
        multiplier = self.names.like(letter, relation.excess, relation.sign == "⪰" or None)
        sign = self.sense if relation.sign == "=" else 1
        self.constraints.append(Constraint(relation, multiplier, kept, sign))
        return multiplier

    @property
    def variables(self) -> list[Symbol]:
        found = variables(self.objective, *(each.relation for each in self.constraints))
        return list(dict.fromkeys([self.w, *sorted(found, key=lambda x: x.letter.text != "b")]))


class ScaledVariable(NamedTuple):
    """a∘x + d."""

    x: Symbol
    a: Expr
    d: Expr

    def divided(self, expr: Expr) -> Expr:
        signs = factored(self.a)[1]
        if isinstance(signs, Symbol) and np.all(np.abs(signs.value) == 1):
            return times(signs, expr) * factored(self.a)[0] ** -1
        return over(expr, self.a)


class LagrangianTerm(NamedTuple):
    """c·f(arguments) − θᵀx, with `slopes` = θ/a for each argument.

    call: as the primal states it, before any argument got a name.
    """

    call: Call
    weight: Expr
    arguments: list[ScaledVariable]
    slopes: list[Expr]
    conjugate: Conjugate


class Lagrangian:
    def __init__(self, primal: Primal) -> None:
        self.primal = primal
        split, self._stated = _with_own_variables(primal)
        self.split = split
        self.expr = added(
            [split.objective, *(dot(each.multiplier, _excess(each)) for each in split.constraints)]
        )
        found: dict[Expr, list[Expr]] = {}
        weighted = [(each.excess, each.multiplier) for each in split.constraints]
        for expr, multiplier in [(split.objective, ONE), *weighted]:
            for leaf, coefficient in coefficients(expr, multiplier):
                found.setdefault(leaf, []).append(coefficient)
        self._coefficients = {leaf: self._short(added(parts)) for leaf, parts in found.items()}
        self.pieces = [self._piece(leaf) for leaf in found if isinstance(leaf, Call)]
        held = {each.x for piece in self.pieces for each in piece.arguments}
        self.free = [x for x in split.variables if x not in held]

    def linear_part(self, x: Symbol) -> Expr:
        """θ, which multiplies −x in the Lagrangian."""
        linear_part = -self._coefficients.get(x, ZERO)
        linear_part = _as_seen_by(x, linear_part)
        return spread(linear_part, x.size) if terms(linear_part) else ZERO

    @property
    def shorthand(self) -> list[Relation]:
        short = self.primal.shorthand
        return [Relation(short[0], "=", short[1])] if short else []

    @property
    def least(self) -> Expr:
        parts = [self._coefficients.get(ONE, ZERO)]
        for piece in self.pieces:
            pairs = zip(piece.arguments, piece.slopes, strict=True)
            parts += [*(dot(each.d, slope) for each, slope in pairs), -piece.conjugate.value]
        return added(parts)

    @property
    def finite_where(self) -> list[Relation]:
        domains = [relation for piece in self.pieces for relation in piece.conjugate.domain]
        return [*domains, *self.stationary]

    @property
    def stationary(self) -> list[Relation]:
        return [balanced(self.linear_part(x), "=") for x in self.free if terms(self.linear_part(x))]

    @property
    def signs(self) -> list[Relation]:
        """What each multiplier must meet."""
        found = []
        for (_, sign, _), multiplier, *_ in self.split.constraints:
            if sign == "⪰" and not multiplier.symmetric:
                flip = perspectives.transposed_matrices(round(multiplier.size**0.5))
                found.append(Relation(multiplier, "=", flip(multiplier, size=multiplier.size)))
            if sign != "=":
                found.append(Relation(multiplier, "⪰" if sign == "⪰" else "≥", ZERO))
        return found

    def best(self, x: Symbol) -> tuple[Expr, Expr] | None:
        """The x that minimizes L, if there is a formula, and the weight that it divides by."""
        for piece in self.pieces:
            if piece.arguments[0].x is x and piece.conjugate.best is not None:
                (each,) = piece.arguments
                return each.divided(piece.conjugate.best - each.d), piece.weight
        return None

    def _piece(self, call: Call) -> LagrangianTerm:
        arguments = [each for each in map(_scaled_variable, call.args) if each]
        slopes = [spread(each.divided(self.linear_part(each.x)), each.x.size) for each in arguments]
        weight = self._coefficients[call]
        weight = _as_seen_by(arguments[0].x, weight) if call.size > 1 else weight
        found = call.op.facts.conjugate_of(call, slopes, weight)
        return LagrangianTerm(self._stated[call], weight, arguments, slopes, found)

    def _short(self, expr: Expr) -> Expr:
        if self.primal.shorthand is None:
            return collected(expr)
        short, long = self.primal.shorthand
        return rebuilt(collected(expr), lambda node: short if node == long else node)


def coefficients(expr: Expr, multiplier: Expr) -> Iterator[tuple[Expr, Expr]]:
    """multiplierᵀ·expr, as each variable or function with what multiplies it. ONE gets the rest."""
    size = max(expr.size, multiplier.size)
    for factor, node in terms(expr):
        m = multiplier * factor
        if node.size == 1 < size:
            m = total(m) if m.size > 1 else m * size
        if not variables(node):
            yield ONE, dot(node, m)
        elif not isinstance(node, Call) or atom_of(node):
            yield node, m
        elif node.op == MATMUL:
            image = matmul(transposed(node.args[0]), spread(m, node.size))
            yield from coefficients(node.args[1], image)
        elif node.op == TOTAL:
            yield from coefficients(node.args[0], m)
        elif node.op.adjoint:
            for argument, passed in node.op.adjoint(spread(m, node.size), *node.args):
                yield from coefficients(argument, passed)
        elif node.op == OVER:
            yield from coefficients(node.args[0], over(m, node.args[1]))
        else:  # a product, entry by entry or summed
            constant, varying = sorted(node.args, key=lambda arg: bool(variables(arg)))
            yield from coefficients(varying, times(constant, m))


def _as_seen_by(x: Symbol, coefficient: Expr) -> Expr:
    """Against a symmetric matrix, only the symmetric part of another one counts."""
    return (
        symmetric_part(coefficient, getattr(x.index, "shape", ())) if x.symmetric else coefficient
    )


def _keeps_symmetry(call: Call) -> bool:
    """Whether its arguments are symmetric matrices, and it has a symmetric slope at any such."""
    orderly = call.groups or isinstance(call.op.atom, GeometricMean)
    shapes = {getattr(index_of(arg), "shape", ()) for arg in call.args}
    return not orderly and len(shapes) == 1 and all(map(is_symmetric, call.args))


def _excess(constraint: Constraint) -> Expr:
    return spread(constraint.excess, constraint.multiplier.size)


def _scaled_variable(argument: Expr) -> ScaledVariable | None:
    varying = [(factor, node) for factor, node in terms(argument) if variables(node)]
    if len(varying) != 1:
        return None
    ((factor, node),) = varying
    a, x = ONE * factor, node
    if isinstance(node, Call) and node.op == TIMES:
        scales, inner = node.args
        if isinstance(scales, Symbol) and scales.value is not None and np.all(scales.value):
            a, x = scales * factor, inner
    whole = isinstance(x, Symbol) and x.size == argument.size
    return (
        ScaledVariable(x, a, argument - summed(varying))
        if whole and isinstance(x, Symbol)
        else None
    )


def _priority(call: Call) -> int:
    """Who keeps a variable that several functions read. A square gives a formula for it."""
    atom = atom_of(call)
    assert atom is not None
    return 0 if atom.quadratic else 3 if atom.exponent == 1 else 2 if atom.norm else 1


def _with_own_variables(primal: Primal) -> tuple[Primal, dict[Expr, Call]]:
    """The problem with a new variable v for each argument that needs one, and the old calls."""
    roots: list[Expr | Relation] = [
        primal.objective,
        *(each.relation for each in primal.constraints),
    ]
    calls = dict.fromkeys(
        node for node in nodes(*roots) if isinstance(node, Call) and atom_of(node)
    )
    split = dataclasses.replace(primal, constraints=[], sense=1)
    taken: set[Symbol] = set()
    renamed: dict[Expr, Expr] = {}
    for call in sorted(calls, key=_priority):
        args, symmetric = [], _keeps_symmetry(call)
        for argument in call.args:
            own = _scaled_variable(argument)
            if own and own.x not in taken and own.x.symmetric == symmetric:
                taken.add(own.x)
            else:
                v = primal.names.like("v", argument, symmetric)
                split.require(Relation(v, "=", argument), primal.splits)
                argument = v
            args.append(argument)
        renamed[call] = dataclasses.replace(call, args=tuple(args))

    def rename(expr: Expr) -> Expr:
        return rebuilt(expr, lambda node: renamed.get(node, node))

    stated = [each._replace(relation=each.relation.mapped(rename)) for each in primal.constraints]
    split.objective, split.constraints = rename(primal.objective), stated + split.constraints
    return split, {renamed[call]: call for call in calls}
