"""One relation of a chain, read in the first way in which its shapes fit."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from lark import Tree

from convexreg.symbolic.evaluation import evaluate
from convexreg.symbolic.expressions import ZERO, Expr
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.algebra import Shaped
from convexreg.symbolic.latex.chains import Step
from convexreg.symbolic.latex.reader import Reader
from convexreg.symbolic.latex.scope import Scope
from convexreg.symbolic.latex.syntax import place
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
    def misfit(self) -> str:
        return self.reader.algebra.misfit

    def compared(self, left: Expr, right: Expr) -> tuple[Expr, Expr]:
        """Two trees in place of its sides, as the numbers that the sign is to hold between."""
        if self.step.sign in "⪯⪰":
            larger = left - right if self.sign == "≥" else right - left
            least = functions.LEAST_EIGENVALUE(larger) if larger != ZERO else ZERO
            left, right = (least, ZERO) if self.sign == "≥" else (ZERO, least)
        free = list(self.reader.free.values())
        if free and left.size != right.size:  # a number beside a vector, in each row of the table
            left, right = left - right, ZERO
        left, right = (x if x == ZERO else self.reader.tabulated(x, free) for x in (left, right))
        return left, right

    def value(self, expr: Expr, values: Mapping[str, Any]) -> Any:
        """values: of the symbols and of the dimensions."""
        return evaluate(expr, {**values, **self.reader.algebra.constants(values)})


def link(scope: Scope, step: Step, left: Tree, right: Tree) -> Link:
    if step.sign not in "=≔≤≥⪯⪰":
        instead = f" Write {_INSTEAD[step.sign]}." if step.sign in _INSTEAD else ""
        raise Unreadable(step.sign.start_pos, f"only =, ≤ and ≥ can be checked.{instead}")
    waiting: list[dict[Hashable, int]] = [{}]
    failures: list[Link | Unreadable] = []
    for picks in waiting:
        reader = Reader(scope, picks)
        try:
            found = _read(reader, step, left, right)
            if not found.misfit and all(each.firm for each in reader.strained):
                return found
            failures.append(found)
        except Unreadable as error:
            failures.append(error)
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
    if step.sign in "⪯⪰":
        algebra.square(algebra.broadest(left, right, "compared"), "eigenvalues")
    elif step.sign in "≤≥" and 2 in (len(left.axes), len(right.axes)):
        raise Unreadable(at, r"between matrices this has two readings. Write \preceq, or entries.")
    else:
        turned = left.either_way or right.either_way
        algebra.may_spread &= step.sign in "≤≥" and not reader.unsure_of_vectors
        algebra.broadest(
            left,
            right.transposed if turned and _crossed(left, right) else right,
            "equal" if step.sign in "=≔" else "compared",
        )
    found = Link(step, (sides[0], sides[1]), left, right, reader)
    found.compared(left.expr, right.expr)
    if not algebra.misfit:
        algebra.refuse_unknowns()
    return found


def _crossed(left: Shaped, right: Shaped) -> bool:
    return left.size == right.size == 2 and left.is_column != right.is_column
