"""How large a figure's text is, and how much of it fits.

Sizes follow `font.size`. Lengths are estimated from the count of letters, since a figure may
have no renderer yet.
"""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes

LEGIBLE = 12.0  # points: a smaller font is enlarged towards this, so that defaults suit a slide
HEADING = 1.2  # a title or an axis label, as a multiple of the other text
HANDLE, BETWEEN_COLUMNS = 2.4, 1.2  # of a legend, in ems

_LETTER, _LINE = 0.57, 1.55  # ems: the mean width of a letter, and the height of a legend's row
_TICKS = 5  # ems that the labels of an axis take from the Axes
_BELOW, _BESIDE, _INSIDE = 0.2, 0.35, 0.5  # the most of the height or width that a legend takes
_JOINT = "\v"  # textwrap breaks a line at it, as at a space
_SHRINKING = (1.0, 0.9, 0.8, 0.7, 0.6)  # of a legend that would take more
_SMALLEST = 9.0  # points: no legend shrinks past this


class LegendLayout(NamedTuple):
    size: float
    columns: int
    names: list[str]


def size() -> float:
    """Of tick labels and legends, in points."""
    given = float(rcParams["font.size"])
    return max(given, min(HEADING * given, LEGIBLE))


def growth() -> float:
    """How much a new figure grows with the font: enough for the text, which still looks larger."""
    return float(np.sqrt(max(size() / LEGIBLE, 1)))


def room(ax: Axes) -> tuple[float, float]:
    """The width and the height, in points, that this Axes and its labels have to themselves."""
    cell, shares = ax.get_subplotspec(), tuple(ax.get_position().size)
    if cell is not None:
        rows, columns = cell.get_geometry()[:2]
        shares = len(cell.colspan) / columns, len(cell.rowspan) / rows
    width, height = np.multiply(shares, ax.figure.bbox.size) / ax.figure.dpi * 72
    return width, height


def across(ax: Axes) -> float:
    """The width, in points, of text centred on the Axes: what the y axis's labels leave."""
    names = [label.get_text() for label in ax.get_yticklabels() if not label.get_parse_math()]
    return room(ax)[0] - max(_TICKS, _longest(names) * _LETTER + 1) * size()


def letters(length: float, font: float) -> int:
    """How many fit in that many points."""
    return int(length / (_LETTER * font))


def heading(text: str, length: float, lines: int) -> tuple[str, float]:
    """A title or a label, and its size. It shrinks to the size of the ticks before it wraps."""
    parts = text.split("\n")
    fitting = length / (_LETTER * (_longest(parts) + 1))
    font = float(np.clip(fitting, size(), HEADING * size()))
    return "\n".join(wrap(part, letters(length, font), lines) for part in parts), font


def legend_below(ax: Axes, names: Sequence[str]) -> LegendLayout:
    """As few rows as fit the width, in smaller letters if they would squeeze the picture."""
    width, height = across(ax), room(ax)[1]
    for font in _legend_sizes():
        wrapped = [wrap(name, letters(width - HANDLE * font, font), 2) for name in names]
        for count in range(len(names), 0, -1):
            columns = np.array_split(np.array(wrapped), count)  # as matplotlib fills them
            ems = sum(_longest(one) * _LETTER + HANDLE + 0.8 + BETWEEN_COLUMNS for one in columns)
            if (ems - BETWEEN_COLUMNS) * font <= width:
                break
        if max(map(_lines, columns)) * _LINE * font <= _BELOW * height:
            break
    return LegendLayout(font, count, wrapped)


def legend_beside(ax: Axes, names: Sequence[str]) -> LegendLayout:
    width, height = room(ax)
    return _one_column(names, _BESIDE * width, height - _TICKS * size())


def legend_inside(ax: Axes, names: Sequence[str]) -> LegendLayout:
    width, height = room(ax)
    return _one_column(names, _INSIDE * width, _INSIDE * height)


def _one_column(names: Sequence[str], width: float, height: float) -> LegendLayout:
    """In smaller letters if it would be too tall, or if a name would lose its middle."""
    for font in _legend_sizes():
        wrapped = [wrap(name, letters(width - HANDLE * font, font), 2) for name in names]
        whole = "".join(wrapped).count("…") == "".join(names).count("…")
        if whole and _lines(wrapped) * _LINE * font <= height:
            break
    return LegendLayout(font, 1, wrapped)


def _legend_sizes() -> list[float]:
    return [max(share * size(), min(size(), _SMALLEST)) for share in _SHRINKING]


def shorten(text: str, width: int = 45) -> str:
    """Keeps both ends, since names often differ only in their last letters."""
    kept = max(width // 2, 4)
    return text if len(text) <= 2 * kept + 1 else f"{text[:kept]}…{text[-kept:]}"


def wrap(text: str, width: int, lines: int = 3) -> str:
    width = max(width, 12)
    if len(text) <= width or lines == 1:
        return shorten(text, width)
    # A call with no spaces, such as ridge(basis=PolynomialBasis(degree=3)), breaks at its joints.
    jointed = re.sub(r"(?<=\w[(_])", _JOINT, shorten(text, lines * width - 2 * lines))
    return textwrap.fill(jointed, width + 1, replace_whitespace=False).replace(_JOINT, "")


def _longest(names: Sequence[str] | np.ndarray) -> int:
    return max((len(line) for name in names for line in name.split("\n")), default=0)


def _lines(names: Sequence[str] | np.ndarray) -> int:
    return sum(name.count("\n") + 1 for name in names)
