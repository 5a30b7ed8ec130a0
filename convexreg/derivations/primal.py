"""A minimization in which every function is a plain atom of something linear."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.symbolic.expressions import Expr, Relation, Symbol, variables
from convexreg.symbolic.names import Names
from convexreg.symbolic.writing import index_of


class Constraint(NamedTuple):
    """The Lagrangian gains multiplierᵀ·relation.excess."""

    relation: Relation
    multiplier: Symbol
    stays: bool = False  # the dual is to be written in this multiplier, not to do without it


@dataclass
class Primal:
    names: Names
    w: Symbol
    objective: Expr
    constraints: list[Constraint] = field(default_factory=list)
    X: Symbol | None = None
    kernel: bool = False  # X stands for features that are known only through K = XXᵀ
    shorthand: tuple[Symbol, Expr] | None = None  # such as β = α − α*
    price: Symbol | None = None  # the multiplier of a budget
    splits: str = "z"  # the letter for the multiplier of an equation that names an argument
    rows: Array | None = None  # which rows of the data count, where some have a weight of 0
    remarks: list[Formula] = field(default_factory=list)

    def require(self, relation: Relation, letter: str = "", stays: bool = False) -> Symbol:
        letter = letter or ("ν" if relation.sign == "=" else "μ")
        excess = relation.excess
        multiplier = self.names.symbol(letter, excess.size, index_of(excess) or "k")
        self.constraints.append(Constraint(relation, multiplier, stays))
        return multiplier

    @property
    def variables(self) -> list[Symbol]:
        found = variables(self.objective, *(each.relation for each in self.constraints))
        return list(dict.fromkeys([self.w, *sorted(found, key=lambda x: x.letter.text != "b")]))
