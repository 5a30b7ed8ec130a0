"""A tree as text and as LaTeX: whole, or one entry of it, such as xⱼᵀu for Xᵀu."""

from __future__ import annotations

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.formula import Formula
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import (
    CLOSED,
    GROUP_LETTERS,
    MATMUL,
    ONE,
    OVER,
    PRODUCT,
    STATEMENT,
    SUM,
    TIMES,
    Acts,
    Call,
    Expr,
    Grid,
    Operation,
    Relation,
    Sum,
    Symbol,
    factored,
    group_index,
    groups_in,
    subscript,
    summed,
    terms,
    times,
)
from convexreg.symbolic.factors import Factor, is_short
from convexreg.symbolic.indices import common_index, index_of, is_linear, matrix_in
from convexreg.symbolic.operations import is_call

SIGNS = {
    "≤": Formula(" ≤ ", r" \le "),
    "≥": Formula(" ≥ ", r" \ge "),
    **{sign: Formula(f" {sign} ", f" {sign} ") for sign in "=<>"},
    "≠": Formula(" ≠ ", r" \ne "),
    "⪰": Formula(" ⪰ ", r" \succeq "),
    "⪯": Formula(" ⪯ ", r" \preceq "),
}
GROUPED = "G"  # the letter of a matrix that lays overlapping groups of entries end to end
LONGEST_RUN = 4  # of numbered symbols that are all written out
_ROWS = {"X": Formula("x", "x"), "Φ": Formula("φ", r"\phi")}
_SLOT = re.compile(r"([@#$])(\d+)")
_OPEN_ENDED = re.compile(r"(/|log )(\w+|\([^()]*\))$")  # would seem to take in the next factor
WORD = r"\mathord"  # marks a user's name of several letters in LaTeX, and changes nothing there
_NOTHING = Formula("", "")
_DOT = Formula("·", r" \cdot ")
_PLUS, _MINUS = Formula(" + ", " + "), Formula(" − ", " - ")


class Printed(NamedTuple):
    formula: Formula
    level: int = CLOSED
    below: Printed | None = None  # a denominator, which is not yet part of the formula

    def at_least(self, level: int) -> Formula:
        tall = r"\frac" in self.formula.latex
        brackets = Formula("(@)", r"\left(@\right)" if tall else "(@)")
        return self.formula if self.level >= level else brackets.of(self.formula)


def written(expr: Expr, index: str = "") -> Formula:
    formula, level, _ = write(expr, index)
    return dataclasses.replace(formula, is_sum=level <= SUM)


def write(expr: Expr, index: str = "") -> Printed:
    factor, *others = [abs(each) for each, _ in terms(expr)] or [Factor()]
    if set(others) == {factor} and (factor.powers or factor.number < 1):
        return _scaled(
            factor, write(summed((Factor(np.sign(k.number)), e) for k, e in terms(expr)), index)
        )
    parts = _terms(expr, index if expr.size > 1 else "")
    if len(parts) == 1 and not parts[0][0]:
        return parts[0][1]
    return Printed(joined(summands(expr, index)), SUM)


def summands(expr: Expr, index: str = "") -> list[Formula]:
    """Each term with its sign, so that a long sum can be broken between them."""
    parts = []
    for k, (negative, part) in enumerate(_terms(expr, index if expr.size > 1 else "")):
        sign = (_MINUS if negative else _PLUS) if k else Formula("−" * negative, "-" * negative)
        parts.append(sign + part.at_least(PRODUCT if negative else SUM))
    return parts or [Formula("0", "0")]


def joined(parts: Sequence[Formula], gap: Formula = _NOTHING) -> Formula:
    return Formula(
        gap.text.join(part.text for part in parts), gap.latex.join(part.latex for part in parts)
    )


def listed(symbols: Iterable[Symbol]) -> Formula:
    """A long run of numbered ones is cut short, as in λ₁, …, λ₉."""
    names = []
    for _, group in itertools.groupby(enumerate(symbols), lambda pair: _run_of(*pair)):
        run = [each.name for _, each in group]
        names += [run[0], Formula("…", r"\dots"), run[-1]] if len(run) > LONGEST_RUN else run
    return joined(names, Formula(", ", r",\,"))


def _run_of(place: int, symbol: Symbol) -> tuple[str, int] | int:
    return (symbol.letter.text, int(symbol.number) - place) if symbol.number.isdigit() else place


def relation(*links: Relation, index: str | None = None) -> Formula:
    """A chain, in which each link starts with the side that the one before ends with.

    With no index given, it is between vectors if all sides are linear, and else for each entry.
    """
    sides, tail = [links[0].left, *(each.right for each in links)], _NOTHING
    if index is None:
        index = "" if all(map(is_linear, sides)) else index_of(links[-1].excess)
        tail = for_all(index)
    rest = [SIGNS[each.sign] + written(each.right, index) for each in links]
    return joined([written(sides[0], index), *rest, tail])


def chains(stated: Sequence[Relation]) -> list[tuple[Relation, ...]]:
    """With a lower and an upper bound on the same thing as one chain."""
    floors = {each.left: each for each in stated if each.sign == "≥"}
    pairs = {c: floors.pop(c.left) for c in stated if c.sign == "≤" and c.left in floors}
    rest = (each for each in dict.fromkeys(stated) if each not in pairs.values())
    return [(Relation(pairs[c].right, "≤", c.left), c) if c in pairs else (c,) for c in rest]


def relations(stated: Sequence[Relation]) -> list[Formula]:
    return [relation(*chain) for chain in chains(stated)]


def for_all(index: str) -> Formula:
    index = ", ".join(index)
    return Formula(f" for all {index}", rf" \quad \text{{for all }} {index}") if index else _NOTHING


def _terms(expr: Expr, index: str) -> list[tuple[bool, Printed]]:
    """Whether each term is negative, and its size. A positive one leads, if there is one."""
    parts, every = [], [_with_sign_in_front(*term) for term in terms(expr)]
    if lead := next((k for k, (factor, _) in enumerate(every) if factor.number > 0), 0):
        every.insert(0, every.pop(lead))
    for factor, node in every:
        is_one = node is ONE or (index and isinstance(node, Symbol) and node.letter.text == "1")
        part = _scaled(factor, None if is_one else _node(node, index * (node.size > 1)))
        if node.size < expr.size and not index:
            number = "" if part.formula.text == "1" else part.formula.latex
            part = Printed(Formula(part.formula.text, number + r"\mathbf{1}"), PRODUCT)
        parts.append((bool(factor.number < 0), part))
    return parts


def _with_sign_in_front(factor: Factor, node: Expr) -> tuple[Factor, Expr]:
    """A concave function is held as minus a convex atom, but −Σ[−log v] is to read Σ log v."""
    if not isinstance(node, Call):
        return factor, node
    if node.definition and factored(node.definition)[0] == Factor(-1.0):
        return factor * -1.0, -node.definition
    if node.op in (ops.TOTAL, ops.DOT, TIMES):
        sign, last = _with_sign_in_front(Factor(), node.args[-1])
        if sign.number < 0:
            return factor * -1.0, dataclasses.replace(node, args=(*node.args[:-1], last))
    return factor, node


def _scaled(factor: Factor, node: Printed | None) -> Printed:
    if not (node or factor.powers) and is_short(size := abs(factor.number)):
        return Printed(Formula.number(size) if size < np.inf else Formula("∞", r"\infty"))
    above, below = factor.written()
    if node and node.below:
        rest = [node.at_least(PRODUCT)] * (node.formula.text != "1")
        top = _product(above + rest) if above else node.formula
        bottom = _product([*below, node.below.at_least(PRODUCT if below else SUM)])
        text = _product(above + rest).text + _under([*below, node.below.at_least(CLOSED)])
        latex = rf"\frac{{{top.latex}}}{{{bottom.latex}}}"
        return Printed(Formula(text, latex), PRODUCT)
    if node and not above and not below:
        return node
    body = [node.at_least(PRODUCT)] if node else []
    if not below:
        return Printed(_product(above + body), PRODUCT if len(above + body) > 1 else CLOSED)
    top, bottom = _product(above), _product(below)
    text = _product(above + body).text + _under(below)
    if body and (top.text, bottom.text) == ("1", "2"):
        text = "½" + body[0].text
    elif body and body[0].text.startswith("Σ"):
        text = f"({top.text}{_under(below)}) {body[0].text}"
    latex = rf"\tfrac{{{top.latex}}}{{{bottom.latex}}}" + "".join(" " + b.latex for b in body)
    return Printed(Formula(text, latex), PRODUCT)


def _under(parts: list[Formula]) -> str:
    text = _product(parts).text
    return f"/({text})" if len(parts) > 1 else f"/{text}"


def _product(parts: Sequence[Formula]) -> Formula:
    whole = parts[0] if parts else Formula("1", "1")
    for part in parts[1:]:
        if _OPEN_ENDED.search(whole.text):
            whole = Formula("(@)", "(@)" if r"\log" in whole.latex else "@").of(whole)
        word = re.match(r"[a-z]{3}", part.text) or re.search(r"(_[a-z]|√.|₊|\^[\w.]+)$", whole.text)
        gap = "·" if part.text[0].isdigit() else " " * bool(word)
        gap_here = Formula(gap, r" \cdot " if part.latex[0].isdigit() else " ")
        whole += (_DOT if _would_run_together(whole, part) else gap_here) + part
    return Formula(whole.text.replace("  ", " ").strip(), whole.latex)


def _would_run_together(left: Formula, right: Formula) -> bool:
    """Whether a name of several letters would seem to take in its neighbour."""
    if not left.text[-1].isalnum() or left.text[-1] == "ᵀ":
        return False
    return right.latex.lstrip("{").startswith(WORD) or (
        WORD in left.latex and right.text[0].isalnum()
    )


def _node(node: Expr, index: str) -> Printed:
    if isinstance(node, Symbol):
        return Printed(node.entry(index) if node.index else node.letter)
    assert isinstance(node, Call)
    op, args = node.op, node.args
    if plain := node.definition:
        return write(plain, index) if isinstance(plain, Sum) else _node(plain, index)
    if op.level == STATEMENT and op.acts is Acts.ON_WHOLE:
        return _statement(node)
    if op == ops.STACK:
        listed = Formula.listed([written(arg, index) for arg in args])
        return Printed(Formula("(@)", "(@)").of(listed))
    if op == ops.SQUARES and args[0].size == 1:
        return Printed(Formula("@²", "{@}^2").of(write(args[0]).at_least(CLOSED)), PRODUCT)
    if op == TIMES and (index or args[0].size == 1):
        shown = [write(arg, index).at_least(PRODUCT) for arg in args]
        if is_call(args[0], ops.DOT, ops.TOTAL) and args[0].size < node.size:
            shown[0] = write(args[0]).at_least(CLOSED)
        return Printed(_product(shown[: 1 if index and shown[1].text == "1" else 2]), PRODUCT)
    if op == ops.TOTAL and not node.groups and not is_linear(args[0]):
        return _summation(args[0])
    if op == ops.DOT and not all(map(is_linear, args)):
        return _summation(times(*args))
    if op == ops.LARGEST and not node.groups and not is_linear(args[0]):
        each = index_of(args[0])
        lead = Formula("max", r"\max") + subscript(each) + " "
        return Printed(lead + write(args[0], each).at_least(PRODUCT), PRODUCT)
    if op.acts is Acts.ON_BLOCKS and not node.groups and isinstance(index_of(args[0]), Grid):
        op = _of_a_matrix(op)
    if op == ops.DOT and isinstance(common_index(args), Grid):
        return Printed(_trace(*args))
    if op == MATMUL and (special := _matrix_product(node, index)):
        return special
    if op.acts is Acts.ON_WHOLE and index:
        return Printed(write(node).at_least(CLOSED) + subscript(index))
    inner = index or index_of(node) if node.groups else index if op.acts is Acts.ON_ENTRIES else ""
    parts = [_operand(arg, op, inner) for arg in args]
    if op == ops.LARGEST and is_call(args[0], ops.STACK, ops.JOINED):
        return Printed(Formula("max", r"\max") + parts[0].formula)
    if op == OVER:
        return parts[0]._replace(below=parts[1])
    below = Printed(_filled(*op.below, parts)) if op.below else None
    return Printed(_filled(op.text, op.latex, parts), op.level, below)


def _of_a_matrix(op: Operation) -> Operation:
    """‖M‖₂ would be the largest singular value, and 1ᵀM a row of sums."""
    if op == ops.TOTAL:
        return dataclasses.replace(op, text="1ᵀ$0·1", latex=r"\mathbf{1}^\top $0 \mathbf{1}")
    text, latex = op.text.replace("‖₂", "‖_F"), op.latex.replace(r"\|_2", r"\|_F")
    return dataclasses.replace(op, text=text, latex=latex)


def _trace(left: Expr, right: Expr) -> Formula:
    """The inner product of two matrices, with no more transposes than it needs."""

    def turned(x: Expr) -> Expr | None:
        if isinstance(x, Call) and x.op.text == ops.TRANSPOSE.text:
            return x.args[0]
        return x if isinstance(x, Symbol) and x.symmetric else None

    if isinstance(left, Symbol) and left.letter.text == "I" and _is_identity(left.value):
        return Formula.call("tr", written(right))
    if first := turned(left):
        template, both = ("#0#1", "#0 #1"), (first, right)
    elif second := turned(right):
        template, both = ("#0#1", "#0 #1"), (left, second)
    else:
        template, both = (ops.DOT.text, ops.DOT.latex), (left, right)
    return Formula.call("tr", _filled(*template, [_operand(x, ops.DOT) for x in both]))


def _is_identity(entries: Any) -> bool:
    return np.array_equal(entries, np.eye(math.isqrt(np.size(entries))).ravel())


def alone(expr: Expr) -> Formula:
    """On a line of its own, where a formula with groups is written for one of them."""
    return written(expr, group_index(groups_in(expr)) * (expr.size > 1))


def _statement(node: Call) -> Printed:
    parts = [Printed(alone(arg)) for arg in node.args]
    text, latex = node.op.text, node.op.latex
    if len(parts) == 1:  # with no conditions
        text, latex = (each[: each.index("@0") + 2] for each in (text, latex))
    return Printed(_filled(text, latex, parts), STATEMENT)


def _operand(arg: Expr, op: Operation, index: str = "") -> Printed:
    """∘ and a product with a matrix have no agreed order, so either is bracketed in the other."""
    part, (_, inner) = write(arg, index), factored(arg)
    both = inner.args if isinstance(inner, Call) and inner.op in (TIMES, OVER) else [ONE]
    entrywise = all(each.size > 1 for each in both)
    mixed = (
        is_call(inner, OVER) or (isinstance(inner, Call) and _multiplies(inner.op))
        if op == TIMES
        else entrywise and (_multiplies(op) or op in (ops.DOT, ops.TOTAL))
    )
    return part._replace(level=SUM) if mixed and not index else part


def _multiplies(op: Operation) -> bool:
    return op.acts is Acts.ON_WHOLE and op.level == PRODUCT


def _summation(each: Expr) -> Printed:
    if isinstance(each, Call) and each.op.atom and each.op.atom.exponent in (1, 2):
        return write((ops.NORM1 if each.op.atom.exponent == 1 else ops.SQUARES)(each.args[0]))
    index = index_of(each)
    sign = Formula("Σ", r"\sum") + subscript(index) + " "
    body = write(each, index)
    shown = body.formula if body.level > SUM else Formula("[@]", r"\bigl[@\bigr]").of(body.formula)
    return Printed(sign + shown, PRODUCT)


def _matrix_product(node: Call, index: str) -> Printed | None:
    """The products that books have a notation for: a row or a column of X, and groups."""
    operator, vector = node.args
    if (matrix := matrix_in(operator)) is None or not matrix.index:
        return None
    by_group, own = index in GROUP_LETTERS, matrix.index[:1]
    if matrix.letter.text == GROUPED and operator is matrix and index == own:
        return write(vector, own)
    if matrix.letter.text == GROUPED and operator is not matrix and not index:
        sign = Formula("Σ", r"\sum") + subscript(own) + " "
        return Printed(sign + write(vector, own).at_least(PRODUCT), PRODUCT)
    if matrix.name.text not in _ROWS or not index or (operator is matrix and by_group):
        return None
    line = (matrix.letter if by_group else _ROWS[matrix.name.text]) + subscript(index)
    rest = _operand(vector, MATMUL).at_least(PRODUCT)
    return Printed(line + Formula("ᵀ", r"^\top ") + rest, PRODUCT)


def _filled(text: str, latex: str, parts: Sequence[Printed]) -> Formula:
    def part(slot: re.Match[str]) -> Formula:
        return parts[int(slot[2])].at_least("@#$".index(slot[1]))

    def parted(pair: re.Match[str]) -> str:
        left, right = (
            part(slot) for slot in _SLOT.finditer(pair.string, pair.start(), pair.end(2))
        )
        gap = _DOT.latex if pair[1].endswith(" ") else _DOT.text
        is_function = right.latex.startswith(r"\operatorname") and left.text[-1] != "ᵀ"
        return pair[1] + gap * (is_function or _would_run_together(left, right))

    rest = [f"@{k}" for k in range(1, len(parts))]
    text, latex = (re.sub(r"(#\d ?)(?=([#$]\d))", parted, each) for each in (text, latex))
    return Formula(
        _SLOT.sub(lambda slot: part(slot).text, text.replace("@*", ", ".join(rest))),
        _SLOT.sub(lambda slot: part(slot).latex, latex.replace("@*", r",\ ".join(rest))),
    )
