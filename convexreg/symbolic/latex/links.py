"""One relation of a chain, read in the first way in which its shapes fit."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from lark import Tree

from convexreg.symbolic.evaluation import evaluate
from convexreg.symbolic.expressions import ZERO, Expr, Relation
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.algebra import UNIT, Shaped
from convexreg.symbolic.latex.chains import Step
from convexreg.symbolic.latex.reader import Reader
from convexreg.symbolic.latex.scope import Scope
from convexreg.symbolic.latex.syntax import letter_of, place
from convexreg.symbolic.latex.tokens import Unreadable

_MOST_READINGS = 64
_INSTEAD = {"<": r"\le", ">": r"\ge"}


@dataclass(frozen=True, eq=False)
class Link:
    """left, right: as they are written. An index that no sum binds stands for all its values."""

    step: Step
    sides: tuple[Tree, Tree]
    left: Shaped
    right: Shaped
    reader: Reader

    @property
    def sign(self) -> str:
        return {"≔": "=", "⪯": "≤", "⪰": "≥"}.get(self.step.sign, str(self.step.sign))

    @property
    def is_semidefinite(self) -> bool:
        """Between vectors, ⪯ is ≤ in each entry."""
        return self.step.sign in "⪯⪰" and 4 in (self.left.size, self.right.size)

    @property
    def misfit(self) -> str:
        return self.reader.algebra.misfit

    def has_shape_of(self, key: str) -> bool:
        """Whether it is as many equations as this symbol has entries."""
        axes = [x.dimension for x in self.reader.free.values()] + (
            self.left.axes or self.right.axes
        )
        return [*map(self.reader.algebra.resolved, axes)] == self.reader.scope.symbols[key].axes

    @functools.cached_property
    def compared(self) -> tuple[Expr, Expr]:
        """Its sides as the numbers that the sign is to hold between."""
        left, right, free = self.left.expr, self.right.expr, list(self.reader.free.values())
        if self.is_semidefinite and (larger := Relation(right, self.sign, left).excess) != ZERO:
            least = functions.LEAST_EIGENVALUE(larger)
            left, right = (least, ZERO) if self.sign == "≥" else (ZERO, least)
        if free and left.size != right.size:  # a number beside a vector, in each row of the table
            left, right = left - right, ZERO
        left, right = (x if x == ZERO else self.reader.tabulated(x, free) for x in (left, right))
        return left, right

    def completed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values of the symbols and dimensions by their keys, as `evaluate` needs them."""
        own = {}
        for key, term in self.reader.scope.symbols.items():
            if key in values:  # a matrix of one row or column is held as a vector
                axes = zip(np.shape(values[key]), (term.rows, term.columns), strict=False)
                own[letter_of(key).text] = values[key].reshape([n for n, x in axes if x != UNIT])[
                    ()
                ]
        return {**values, **own, **self.reader.algebra.constants(values)}

    def values(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """Of its two sides. They are NaN where a number is out of range, or an index is."""
        values = self.completed(values)
        try:
            left, right = (np.asarray(evaluate(x, values), dtype=float) for x in self.compared)
        except (ArithmeticError, IndexError, ValueError):
            return np.nan, np.nan
        return left, right


def link(scope: Scope, step: Step, left: Tree, right: Tree, *, sized: bool = True) -> Link:
    """sized: the size of each I and the range of each sum must be known."""
    if step.sign not in "=≔≤≥⪯⪰":
        instead = f" Write {_INSTEAD[step.sign]}." if step.sign in _INSTEAD else ""
        raise Unreadable(step.sign.start_pos, f"only =, ≤ and ≥ can be checked.{instead}")
    waiting: list[dict[Hashable, int]] = [{}]
    failures: list[Link | Unreadable] = []
    for picks in waiting:
        reader = Reader(scope, picks)
        try:
            found = _read(reader, step, left, right)
            if sized and not found.misfit:
                reader.algebra.refuse_unknowns()
            if not found.misfit and all(each.firm for each in reader.strained):
                return found
            failures.append(found)
        except Unreadable as error:
            failures.append(error)
        except OverflowError:
            raise Unreadable(step.sign.start_pos, "a number in this step is too large.") from None
        for what, count in reader.choices.items():
            others = [picks | {what: k} for k in range(1, count) if what not in picks]
            waiting += [x for x in others if x not in waiting and len(waiting) < _MOST_READINGS]
    if isinstance(first := failures[0], Unreadable):
        raise first
    if first.reader.doubt is not None:
        words = f"this has several readings, and in ours the shapes do not fit: {first.misfit}."
        raise Unreadable(first.reader.doubt, words)
    return first


def _read(reader: Reader, step: Step, *sides: Tree) -> Link:
    terms = []
    for reader.side, side in enumerate(sides):
        reader.free_here, reader.bound_here = set(), set()
        terms.append(reader.read(side))
        for letter in sorted(reader.free_here & reader.bound_here):
            words = f"{letter} is both inside a sum and outside it. Put brackets around its terms."
            raise Unreadable(place(side), words)
    left, right = terms
    algebra, at = reader.algebra, step.sign.start_pos
    found = Link(step, (sides[0], sides[1]), left, right, reader)
    if found.is_semidefinite:
        algebra.square(algebra.broadest(left, right, "compared"), "eigenvalues")
        return found
    if found.sign != "=" and 4 in (left.size, right.size):
        raise Unreadable(at, r"between matrices this has two readings. Write \preceq, or entries.")
    if (left.either_way or right.either_way) and left.is_column != right.is_column:
        right = right.transposed
    algebra.may_spread &= found.sign != "=" and not reader.unsure_of_vectors
    algebra.broadest(left, right, "equal" if found.sign == "=" else "compared")
    return found
