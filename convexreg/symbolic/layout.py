"""Lines of mathematics set under one another, in at most 100 columns and a page's width."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from convexreg.core.console import printable
from convexreg.core.formula import Formula
from convexreg.symbolic.expressions import Expr, Symbol
from convexreg.symbolic.writing import joined, listed, summands

# A term's text is about as wide as its typeset form, and a page takes about so many characters.
LINE = 62
NO_BREAK = "\u00a0"  # a space at which a line of text is not to be broken
BLANK = Formula("", "")
SUBJECT_TO = Formula("s.t.", r"\text{s.t.}")


@dataclass(frozen=True, repr=False)
class Display(Formula):
    """A formula that prints as text, and shows as LaTeX in a notebook.

    latex: goes between \\[ and \\], and needs the package amsmath.
    sympy: the same formula in SymPy, where it is a function of single numbers.
    """

    sympy: Any = field(default=None, compare=False)

    def __repr__(self) -> str:
        return printable(self.text)

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex}\n$$"


class Row(NamedTuple):
    lead: Formula
    body: Formula
    remark: Formula = BLANK


def display(rows: Sequence[Row], sympy: Any = None) -> Display:
    lead = max(len(row.lead.text) for row in rows)
    body = max((len(row.body.text) for row in rows if row.remark.text), default=0)
    text = [
        f"{row.lead.text:>{lead}}{' ' * bool(lead)}{line:<{body}}   {row.remark.text}"
        for row in rows
        for line in row.body.text.split("\n")
    ]
    remarks = any(row.remark.text for row in rows)
    latex = [
        f"{row.lead.latex}\\ & {_unary(row.body).latex}".removeprefix("\\ ")
        + (f" && {row.remark.latex}" if remarks and row.remark.text else "")
        for row in rows
    ]
    aligned = "\\begin{aligned}\n" + " \\\\\n".join(latex) + "\n\\end{aligned}"
    return Display("\n".join(line.rstrip() for line in text), aligned, sympy)


def long_row(lead: Formula, expr: Expr) -> list[Row]:
    """A sum, broken between its terms where it is too long for one line."""
    lines: list[list[Formula]] = [[]]
    for part in summands(expr):
        if lines[-1] and len(joined([*lines[-1], part]).text) > LINE:
            lines.append([Formula("", r"\quad {}")])
        lines[-1].append(part)
    return [Row(BLANK if k else lead, joined(line)) for k, line in enumerate(lines)]


def extreme(word: str, over: Sequence[Symbol]) -> Formula:
    """min or max, over these variables."""
    names = listed(over)
    return Formula(f"{word} over {names.text}: ", rf"\{word}_{{{names.latex}}}\ ")


def indented(rows: Sequence[Row]) -> list[Row]:
    """As one row, so that a long sentence above them does not push their remarks aside."""
    inner = display([row._replace(lead=BLANK) for row in rows])
    return [Row(BLANK, Formula(textwrap.indent(inner.text, "  "), rf"\quad {inner.latex}"))]


def led_by(lead: Formula, bodies: Sequence[Formula]) -> list[Row]:
    return [Row(BLANK if k else lead + Formula(" ", r"\ "), body) for k, body in enumerate(bodies)]


def words(sentence: str, *parts: Formula) -> Formula:
    """Our own words within a formula, with the parts in turn in place of each @."""
    latex = "@".join(rf"\text{{{piece}}}" if piece else "" for piece in sentence.split("@"))
    return Formula(sentence, latex).of(*map(_unary, parts))


def _unary(part: Formula) -> Formula:
    """After & or a word, TeX would space a leading minus as if it subtracted."""
    return Formula(part.text, re.sub("^-", "{-}", part.latex))


def prose(sentence: str, *parts: Formula) -> Formula:
    """A sentence of a paragraph, with formulas in place of each @."""
    return Formula(sentence, sentence.replace("@", r"\(@\)")).of(*map(_unbroken, parts))


def _unbroken(part: Formula) -> Formula:
    short = len(part.text) <= LINE
    return Formula(part.text.replace(" ", NO_BREAK), part.latex) if short else part


def cases(lead: Formula, rows: Sequence[tuple[Formula, Formula]], sympy: Any = None) -> Display:
    """lead = one value or another, each with its condition."""
    lead += " ="
    text = display([Row(BLANK if k else lead, *row) for k, row in enumerate(rows)]).text
    if len(rows) == 1:
        return Display(text, f"{lead.latex} {rows[0][0].latex}", sympy)
    lines = " \\\\\n".join(f"{value.latex} & {where.latex}" for value, where in rows)
    return Display(text, f"{lead.latex} \\begin{{cases}}\n{lines}\n\\end{{cases}}", sympy)
