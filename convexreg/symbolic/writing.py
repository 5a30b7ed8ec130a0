"""A tree as text and as LaTeX: whole, or one entry of it, such as xⱼᵀu for Xᵀu."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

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
from convexreg.symbolic.operations import is_call

SIGNS = {
    "≤": Formula(" ≤ ", r" \le "),
    "≥": Formula(" ≥ ", r" \ge "),
    **{sign: Formula(f" {sign} ", f" {sign} ") for sign in "=<>"},
    "≠": Formula(" ≠ ", r" \ne "),
    "⪰": Formula(" ⪰ ", r" \succeq "),
}
GROUPED = "G"  # the letter of a matrix that lays overlapping groups of entries end to end
_ROWS = {"X": Formula("x", "x"), "Φ": Formula("φ", r"\phi")}
_SLOT = re.compile(r"([@#$])(\d+)")
_OPEN_ENDED = re.compile(r"(/|log )(\w+|\([^()]*\))$")  # would seem to take in the next factor
_NOTHING = Formula("", "")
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
    return joined([each.name for each in symbols], Formula(", ", r",\,"))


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
    return Formula(f" for all {index}", rf" \quad \text{{for all }} {index}") if index else _NOTHING


def is_linear(expr: Expr) -> bool:
    """Whether it reads well as a vector, with no function applied to each entry or block."""
    return all(
        not isinstance(node, Call)
        or node.size == 1
        or node.op.acts is Acts.ON_WHOLE
        or (node.op == TIMES and all(map(is_linear, node.args)))
        or (node.op == OVER and node.args[1].size == 1 and is_linear(node.args[0]))
        for _, node in terms(expr)
    )


def index_of(expr: Expr) -> str:
    """The letter that runs over its entries."""
    if expr.size == 1:
        return ""
    if isinstance(expr, Symbol):
        return expr.index[:1]
    if isinstance(expr, Sum):
        return min(filter(None, (index_of(node) for _, node in expr.terms)), default="k")
    assert isinstance(expr, Call)
    if expr.groups:
        first = expr.args[0]
        if isinstance(first, Call) and first.op == ops.STACK:
            return min(filter(None, map(index_of, first.args)), default="k")
        return group_index(expr.groups)
    if expr.op == MATMUL:
        matrix = _matrix_in(expr.args[0])
        return matrix.index[matrix is not expr.args[0] :][:1] if matrix else "k"
    if expr.op.acts is Acts.ON_WHOLE:
        return "k"
    return min(filter(None, map(index_of, expr.args)), default="k")


def _terms(expr: Expr, index: str) -> list[tuple[bool, Printed]]:
    """Whether each term is negative, and its size. A positive one leads, if there is one."""
    parts, every = [], list(terms(expr))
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
        whole += Formula(gap, r" \cdot " if part.latex[0].isdigit() else " ") + part
    return Formula(whole.text.replace("  ", " ").strip(), whole.latex)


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
        return Printed(_product(shown[: 1 if index and shown[1].text == "1" else 2]), PRODUCT)
    if op == ops.TOTAL and not node.groups and not is_linear(args[0]):
        return _summation(args[0])
    if op == ops.DOT and not all(map(is_linear, args)):
        return _summation(times(*args))
    if op == ops.LARGEST and not node.groups and not is_linear(args[0]):
        each = index_of(args[0])
        lead = Formula("max", r"\max") + subscript(each) + " "
        return Printed(lead + write(args[0], each).at_least(PRODUCT), PRODUCT)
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
        is_call(inner, MATMUL, OVER)
        if op == TIMES
        else entrywise and op in (MATMUL, ops.DOT, ops.TOTAL)
    )
    return part._replace(level=SUM) if mixed and not index else part


def _summation(each: Expr) -> Printed:
    if isinstance(each, Call) and each.op.atom and each.op.atom.exponent in (1, 2):
        return write((ops.NORM1 if each.op.atom.exponent == 1 else ops.SQUARES)(each.args[0]))
    index = index_of(each)
    sign = Formula("Σ", r"\sum") + subscript(index) + " "
    body = write(each, index)
    shown = body.formula if body.level > SUM else Formula("[@]", r"\bigl[@\bigr]").of(body.formula)
    return Printed(sign + shown, PRODUCT)


def _matrix_in(expr: Expr) -> Symbol | None:
    """The letter, if it is no more than a letter or its transpose."""
    matrix = expr.args[0] if isinstance(expr, Call) and expr.op == ops.TRANSPOSE else expr
    return matrix if isinstance(matrix, Symbol) else None


def _matrix_product(node: Call, index: str) -> Printed | None:
    """The products that books have a notation for: a row or a column of X, and groups."""
    operator, vector = node.args
    if (matrix := _matrix_in(operator)) is None:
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

    rest = [f"@{k}" for k in range(1, len(parts))]
    return Formula(
        _SLOT.sub(lambda slot: part(slot).text, text.replace("@*", ", ".join(rest))),
        _SLOT.sub(lambda slot: part(slot).latex, latex.replace("@*", r",\ ".join(rest))),
    )
