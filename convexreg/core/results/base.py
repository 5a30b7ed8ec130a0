"""How a result shows itself: a few lines and tables, as text or as HTML."""

import dataclasses
import html
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple, dataclass_transform

import numpy as np

from convexreg.core import results
from convexreg.core.arrays import Array
from convexreg.core.console import printable

MAX_ROWS = 20
WIDTH = 100  # of a printed result
_CELL_LINES = 5  # a longer cell loses its middle
_NARROWEST = 24  # no column is squeezed below this, so no number is ever broken


Column = tuple[str, Array]  # with its heading


class Table(NamedTuple):
    header: Sequence[str]  # empty for a list of labelled values
    rows: Sequence[Sequence[Any]]


def facts(**values: Any) -> Table:
    """Labelled values, without those that do not apply."""
    return Table((), [(label, value) for label, value in values.items() if value is not None])


def show(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.6g}"
    if isinstance(value, tuple | list | np.ndarray):
        return f"[{', '.join(map(show, value))}]"
    return str(value)


def labels(names: Sequence[str] | None, p: int, letter: str = "x") -> list[str]:
    return [f"{letter}{j}" for j in range(p)] if names is None else list(names)


def entry_labels(
    names: Sequence[str] | None, responses: Sequence[str] | None, shape: tuple[int, ...]
) -> list[str]:
    """Of each coefficient. Those of a matrix go row by row, as in "age: y0"."""
    rows = labels(names, shape[0])
    if len(shape) == 1:
        return rows
    return [f"{row}: {column}" for row in rows for column in labels(responses, shape[1], "y")]


def by_name(responses: Sequence[str] | None, coef: Array, title: str = "coef") -> list[Column]:
    """A vector under this title, or each column of a matrix under the name of its response."""
    if coef.ndim == 1:
        return [(title, coef)]
    return list(zip(labels(responses, coef.shape[1], "y"), coef.T, strict=True))


def coefficient_blocks(names: Sequence[str] | None, columns: list[Column]) -> list[str | Table]:
    """Coefficient vectors side by side; of long ones, the largest entries."""
    values = np.column_stack([column for _, column in columns])
    sizes, every = np.abs(values).max(axis=1), labels(names, len(values))
    shown = np.arange(len(values))
    if len(values) > MAX_ROWS:
        shown = np.sort(np.argsort(-sizes, kind="stable")[: min(MAX_ROWS, np.count_nonzero(sizes))])
    table = Table(["", *(title for title, _ in columns)], [(every[j], *values[j]) for j in shown])
    if len(shown) == len(values):
        return [table]
    what = "coefficients" if len(columns) == 1 else "rows"
    counts = f"{np.count_nonzero(sizes)} of {len(values)} {what} are non-zero"
    return [table, f"{counts}; the largest {len(shown)} are shown."]


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class Result:
    """Each subclass is a frozen, keyword-only dataclass that says in `_blocks` what to show."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    def _blocks(self) -> list[str | Table]:
        raise NotImplementedError

    def plot(self, ax: Any = None) -> Any:
        """Draws this result on a matplotlib Axes, or on a new one, and returns it."""
        return results.draw(self, ax)

    def __repr__(self) -> str:
        return "\n".join(
            _wrapped(printable(block)) if isinstance(block, str) else _as_text(block)
            for block in self._blocks()
        )

    def _repr_html_(self) -> str:
        body = "\n".join(
            f"<p>{html.escape(block)}</p>"
            if isinstance(block, str)
            else _render(block.header, _cells(block), "html")
            for block in self._blocks()
        )
        # The classes keep a notebook from typesetting a name that holds dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _cells(table: Table) -> list[list[str]]:
    return [[show(value) for value in row] for row in table.rows]


def _wrapped(text: str) -> str:
    return "\n".join(map(_broken, text.split("\n")))


def _broken(line: str) -> str:
    """A formula breaks first before its settings, and then between them."""
    if len(line) <= WIDTH:
        return line
    formula, lead, settings = line.partition("   with ")
    if not lead:
        return _fill(line, WIDTH, indent="  ")
    first, *others = re.split(r"(?<=,) (?=\S+ = )", settings)
    lines = [formula, f"  with {first}"]
    for setting in others:
        fits = len(lines[-1]) + len(setting) < WIDTH
        lines[-1:] = [f"{lines[-1]} {setting}"] if fits else [lines[-1], f"  {setting}"]
    return "\n".join(_fill(each, WIDTH, indent="  ") for each in lines)


def _fill(text: str, width: int, indent: str = "") -> str:
    return textwrap.fill(text, width, subsequent_indent=indent, break_on_hyphens=False)


def _as_text(table: Table) -> str:
    """Cells are spelled before they are laid out, so that the columns line up.

    The widest columns give way first. Columns that still do not fit go on in a table below.
    """
    header, *rows = ([printable(cell) for cell in row] for row in (table.header, *_cells(table)))
    columns = list(zip(*filter(None, [header, *rows]), strict=True))
    widths = [max(map(len, column)) for column in columns]

    def laid_out(chosen: list[int], cap: int) -> str:
        first, *body = ([_fitted(row[j], cap) for j in chosen if row] for row in (header, *rows))
        return _render(first, body, "simple" if header else "plain")

    def span(chosen: list[int], cap: int) -> int:
        # tabulate keeps two spaces beside each heading, and two between columns.
        headings = [min(len(header[j]), cap) + 2 if header else 0 for j in chosen]
        cells = [min(widths[j], cap) for j in chosen]
        return sum(map(max, headings, cells)) + 2 * (len(chosen) - 1)

    pages: list[list[int]] = [[0] if columns else []]
    for j in range(1, len(columns)):
        if span([*pages[-1], j], _NARROWEST) > WIDTH:
            pages.append([0])
        pages[-1].append(j)
    caps = range(WIDTH, _NARROWEST - 1, -1)
    return "\n\n".join(
        laid_out(page, next(cap for cap in caps if span(page, cap) <= WIDTH)) for page in pages
    )


def _fitted(cell: str, width: int) -> str:
    """Keeps both ends, since names often differ only in their last letters."""
    if len(cell) <= width:
        return cell
    if len(cell) > _CELL_LINES * width:
        kept = _CELL_LINES * width // 2 - 2
        cell = cell[:kept] + printable("…") + cell[-kept:]
    return _fill(cell, width)


def _render(header: Sequence[str], rows: list[list[str]], style: str) -> str:
    from tabulate import tabulate

    return str(tabulate(rows, header, tablefmt=style, disable_numparse=True))
