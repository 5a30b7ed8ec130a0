"""Trees with their shapes, and the sums and products that the shapes allow.

A row and a column are both held as a plain vector. A tree's `size` is that for dimensions of 2.
"""

from __future__ import annotations

import dataclasses
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.formula import Formula
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import (
    MATMUL,
    PRODUCT,
    SUM,
    ZERO,
    Expr,
    Operation,
    Symbol,
    factored,
    over,
    times,
)
from convexreg.symbolic.latex.tokens import Unreadable
from convexreg.symbolic.writing import written

# The lengths that add up to a dimension: ("n", "p") is n + p, and ("1", "1") is 2. One that starts
# with ? is yet to be found, as that of I is.
Dimension = tuple[str, ...]
UNIT: Dimension = ("1",)


def multiplied(left: Expr, right: Expr, *, outer: bool = False) -> Expr:
    """Of two vectors or matrices. Two vectors are a row and a column, unless it is `outer`."""
    (k, a), (m, b) = factored(left), factored(right)
    size = 4 if outer else max(a.size * b.size // 4, 1)
    return (_OUTER if outer else PRODUCT_OF_ARRAYS)(a, b, size=size) * (k * m)


PRODUCT_OF_ARRAYS = dataclasses.replace(MATMUL, tidied=multiplied)
_OUTER = ops.on_whole("#0#1", "#0 {}#1", np.outer, None, level=PRODUCT)  # {} tells it from MATMUL
_FILLED_OUT = ops.on_whole("#0", "#0 @1", operator.mul, None, level=PRODUCT)
_ENTRYWISE = Operation("$0∘$1", r"$0 \circ $1", operator.mul, level=SUM)
_BRACKETED = ops.to_number("⟨@0, @1⟩", r"\langle @0, @1 \rangle", np.vdot, None)


class Shaped(NamedTuple):
    """either_way: it is ∂f/∂w, which some write as a column and some as a row."""

    expr: Expr
    rows: Dimension = UNIT
    columns: Dimension = UNIT
    either_way: bool = False

    @classmethod
    def along(cls, expr: Expr, axes: Sequence[Dimension]) -> Shaped:
        """A number, a column or a matrix."""
        rows, columns, *_ = *axes, UNIT, UNIT
        return cls(expr, rows, columns)

    @property
    def axes(self) -> list[Dimension]:
        return [each for each in (self.rows, self.columns) if each != UNIT]

    @property
    def size(self) -> int:
        return 2 ** len(self.axes)

    @property
    def is_column(self) -> bool:
        return self.columns == UNIT != self.rows

    def under(self, op: Operation, *more: Expr | float) -> Shaped:
        """The result of an operation that keeps its shape."""
        return Shaped(op(self.expr, *more, size=self.size), self.rows, self.columns)

    def scaled(self, number: Expr) -> Shaped:
        return Shaped(times(number, self.expr), self.rows, self.columns)

    @property
    def transposed(self) -> Shaped:
        k, node = factored(self.expr)
        turned = ops.transposed(node) * k if self.axes else self.expr
        return Shaped(turned, self.columns, self.rows)


class Algebra:
    """Notes the first misfit of shapes and goes on, so that there is a tree to mend."""

    def __init__(self) -> None:
        self.misfit = ""
        self.may_spread = True  # a number may stand for a vector of copies, as b does in Xw + b
        self._found: dict[str, Dimension] = {}
        self._unknown: dict[str, Unreadable] = {}
        self._blanks: list[tuple[Symbol, Callable, Sequence[Dimension]]] = []
        self._count = 0

    def symbol(self, letter: Formula, size: int = 1) -> Symbol:
        """A new one, which is apart from any other that prints the same."""
        self._count += 1
        return Symbol(letter, size, index="", number=f"#{id(self)}.{self._count}")

    def unknown(self, at: int, words: str) -> Dimension:
        """words: the complaint, if nothing turns out to settle it."""
        self._unknown[name := f"?{len(self._unknown)}"] = Unreadable(at, words)
        return (name,)

    def blank(self, letter: Formula, make: Callable, *axes: Dimension) -> Symbol:
        """A constant whose value is make(*lengths)."""
        self._blanks.append((symbol := self.symbol(letter, 2 ** len(axes)), make, axes))
        return symbol

    def length(self, dimension: Dimension) -> Symbol:
        self._blanks.append((symbol := self.symbol(Formula("n", "n")), int, [dimension]))
        return symbol

    def constants(self, sizes: Mapping[str, int]) -> dict[str, Any]:
        def length(dimension: Dimension) -> int:
            return sum(sizes.get(name, 1) for name in self.resolved(dimension))

        return {x.name.text: make(*map(length, axes)) for x, make, axes in self._blanks}

    def refuse_unknowns(self) -> None:
        for _, _, axes in self._blanks:
            for name in self.resolved(sum(axes, ())):
                if name in self._unknown:
                    raise self._unknown[name]

    def resolved(self, dimension: Dimension) -> Dimension:
        found = (self.resolved(self._found[x]) if x in self._found else (x,) for x in dimension)
        return sum(found, ())

    def same(self, one: Dimension, other: Dimension) -> bool:
        """Whether they can be equal. If so they are, from now on."""
        ours, theirs = Counter(self.resolved(one)), Counter(self.resolved(other))
        left, right = tuple((ours - theirs).elements()), tuple((theirs - ours).elements())
        for name, value in (left, right), (right, left):
            if len(name) == 1 and name[0] in self._unknown and value and UNIT not in (one, other):
                self._found[name[0]] = value
                return True
        return not left and not right

    def alike(self, one: Shaped, other: Shaped) -> bool:
        return self.same(one.rows, other.rows) and self.same(one.columns, other.columns)

    def spelled(self, dimension: Dimension) -> str:
        counts = Counter(self.resolved(dimension))
        parts = [str(k) if x == "1" else f"{k}{x}" if k > 1 else x for x, k in counts.items()]
        parts = ["?" if "?" in part else part for part in parts]
        return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"

    def described(self, term: Shaped) -> str:
        shape = f"{self.spelled(term.rows)} × {self.spelled(term.columns)}"
        return f"{written(term.expr).text} is {shape if term.axes else 'a number'}"

    def clash(self, words: str, *terms: Shaped) -> None:
        self.misfit = self.misfit or f"{' and '.join(map(self.described, terms))}, {words}"

    def whole(self, term: Shaped) -> Shaped:
        """A vector stays one where its terms cancel, as in w − w."""
        if term.expr.size >= term.size or self.misfit:
            return term
        marks = [self.spelled(axis).replace("?", "") for axis in (term.rows, term.columns)]
        column, row = (rf"\mathbf{{1}}_{{{x}}}".removesuffix("_{}") * (x != "1") for x in marks)
        letter = Formula("𝟏", column + row + r"^\top" * bool(row))
        ones = self.blank(letter, lambda *lengths: np.ones(lengths), *term.axes)
        return term._replace(expr=_FILLED_OUT(term.expr, ones, size=term.size))

    def broadest(self, one: Shaped, other: Shaped, verb: str) -> Shaped:
        """Of two that meet entry by entry, the one whose shape the result has."""
        small, large = sorted((one, other), key=lambda each: each.size)
        spreads = small.expr == ZERO or (self.may_spread and (small.size, large.size) == (1, 2))
        if not spreads and not self.alike(one, other):
            self.clash(f"so they cannot be {verb}", one, other)
        return Shaped(large.expr, large.rows, large.columns)

    def added(self, one: Shaped, other: Shaped) -> Shaped:
        return self.whole(self.broadest(one, other, "added")._replace(expr=one.expr + other.expr))

    def entrywise(self, one: Shaped, other: Shaped) -> Shaped:
        if not (one.axes and other.axes):
            return self.product([one, other])
        (k, a), (m, b) = factored(one.expr), factored(other.expr)
        return self.broadest(one, other, "multiplied")._replace(expr=_ENTRYWISE(a, b) * (k * m))

    def divided(self, top: Shaped, bottom: Shaped, at: int) -> Shaped:
        if len(bottom.axes) == 2 or (bottom.axes and len(top.axes) == 2):
            words = f"{self.described(bottom)}, and dividing by it has several readings."
            raise Unreadable(at, words + " Write an inverse, as A^{-1}.")
        large = self.broadest(top, bottom, "divided") if top.axes and bottom.axes else top
        return (large if large.axes else bottom)._replace(expr=over(top.expr, bottom.expr))

    def product(self, terms: Sequence[Shaped]) -> Shaped:
        """From the left, but a part that comes to a number may stand anywhere, as in A xᵀy."""
        stack: list[Shaped] = []
        for term in terms:
            while stack and self._fit(stack[-1], term):
                term = self._multiplied(stack.pop(), term)
            stack.append(term)
        whole = stack[0]
        for term in stack[1:]:
            self.clash("so they cannot be multiplied", whole, term)
            whole = self._multiplied(whole, term)
        return whole

    def _fit(self, left: Shaped, right: Shaped) -> bool:
        return not left.axes or not right.axes or self.same(left.columns, right.rows)

    def _multiplied(self, left: Shaped, right: Shaped) -> Shaped:
        if not left.axes or not right.axes:
            return self.whole(left.scaled(right.expr) if left.axes else right.scaled(left.expr))
        expr = multiplied(left.expr, right.expr, outer=left.columns == right.rows == UNIT)
        return Shaped(expr, left.rows, right.columns)

    def inner(self, one: Shaped, other: Shaped) -> Shaped:
        if not self.alike(one, other):
            self.clash("so they have no inner product", one, other)
        (k, a), (m, b) = factored(one.expr), factored(other.expr)
        return Shaped(_BRACKETED(a, b) * (k * m) if one.axes else one.expr * other.expr)

    def square(self, term: Shaped, words: str) -> Shaped:
        if not self.same(term.rows, term.columns):
            self.clash(f"so it has no {words}", term)
        return term

    def blocks(self, rows: Sequence[Sequence[Shaped]], at: int) -> Shaped:
        """A matrix of blocks, in which a 0 is as large as it needs to be."""
        if len({len(row) for row in rows}) > 1:
            raise Unreadable(at, "the rows of this matrix have unequal numbers of entries.")

        def shared(line: Sequence[Shaped], axis: str) -> Dimension:
            sized = [each for each in line if each.expr != ZERO]
            for each in sized[1:]:
                if not self.same(getattr(sized[0], axis), getattr(each, axis)):
                    self.clash("so they are no blocks of one matrix", sized[0], each)
            words = r"the size of a block of zeros is not known. Write \mathbf{0}_p."
            return getattr(sized[0], axis) if sized else self.unknown(at, words)

        heights = [shared(row, "rows") for row in rows]
        widths = [shared(column, "columns") for column in zip(*rows, strict=True)]
        result = Shaped(ZERO, sum(heights, ()), sum(widths, ()))
        layout = self.blank(Formula("", ""), lambda *lengths: lengths, *heights, *widths)

        def numpy(lengths: Sequence[int], *cells: Any) -> Any:
            shapes = [(h, w) for h in lengths[: len(rows)] for w in lengths[len(rows) :]]
            full = [np.resize(cell, shape) for cell, shape in zip(cells, shapes, strict=True)]
            whole = np.block([full[k : k + len(widths)] for k in range(0, len(full), len(widths))])
            return whole if len(result.axes) == 2 else whole.ravel() if result.axes else whole.sum()

        slots = [
            [f"@{1 + i * len(widths) + j}" for j in range(len(widths))] for i in range(len(rows))
        ]
        text = "[" + "; ".join(", ".join(row) for row in slots) + "]"
        latex = r" \\ ".join(" & ".join(row) for row in slots)
        op = ops.on_whole(text, rf"\begin{{bmatrix}} {latex} \end{{bmatrix}}", numpy, None)
        cells = (each.expr for row in rows for each in row)
        return result._replace(expr=op(layout, *cells, size=result.size))
