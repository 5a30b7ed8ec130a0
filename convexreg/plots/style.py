"""What the figures share: colours, labels, scales and the Axes to draw on.

No global setting is changed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from convexreg.core.arrays import Array
from convexreg.core.immutable import Immutable, defaults_of
from convexreg.families.plain.problem import PlainProblem
from convexreg.losses import Squared
from convexreg.penalties.base import Penalty
from convexreg.plots import lettering
from convexreg.plots.lettering import letters, shorten, wrap

# From Okabe and Ito's palette, without its green and its red.
BLUE, ORANGE, PURPLE, SKY, BLACK, GREY = "#0072B2", "#E69F00", "#CC79A7", "#56B4E9", "k", "#8C8C8C"
PALE_BLUE, PALE_GREY = "#CCE3F0", "#DDDDDD"
THICK = 2.5
TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a name is shown as it was typed

_COLOURS = (BLUE, ORANGE, BLACK, PURPLE, SKY)
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)))
_MARKERS = "osD^v<>PXph"
_ALONG_Y = 0.7  # of the height: what the title and the legend leave for the y label
_LEVELS = ("lam", "l1", "s")
_SYMBOLS = {
    "lam": "λ",
    "l1": "λ₁",
    "l2": "λ₂",
    "epsilon": "ε",
    "nu": "ν",
    "alpha": "α",
    "gamma": "γ",
}


def axes(ax: Axes | None, size: tuple[float, float] = (8, 5)) -> Axes:
    """Call it after the solves, so that an error leaves no empty figure behind."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=np.multiply(size, lettering.growth()), layout="constrained")[
            1
        ]
    if not isinstance(ax, Axes):
        raise ValueError(
            f"ax must be one matplotlib Axes, such as plt.subplots()[1], or None; got {ax!r}."
        )
    return ax


def line(index: int, **changes: Any) -> dict[str, Any]:
    """Twenty looks, of which neighbours differ in both colour and dashes."""
    colour, dashes = _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)]
    return {"color": colour, "linestyle": dashes, "linewidth": THICK} | changes


def marker(index: int, **changes: Any) -> dict[str, Any]:
    """Hollow, so that points in one place do not hide each other."""
    shape = _MARKERS[index % len(_MARKERS)]
    hollow = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 2}
    return {"marker": shape} | hollow | changes


def mark(ax: Axes, x: float, y: float, label: str) -> Any:
    """The point that a figure is about."""
    look: dict[str, Any] = {"color": BLACK, "markeredgecolor": "white", "markersize": 12}
    return ax.plot(x, y, "o", zorder=5, label=label, **look)[0]


def finish(ax: Axes, title: str, x: str, y: str) -> Axes:
    small = lettering.size()
    width, height = lettering.across(ax), _ALONG_Y * lettering.room(ax)[1]
    labels: list[tuple[Any, str, float, int]] = [
        (ax.set_title, title, width, 3),
        (ax.set_xlabel, x, width, 2),
        (ax.set_ylabel, y, height, 2),
    ]
    for write, text, length, lines in labels:
        fitted, font = lettering.heading(text, length, lines)
        write(fitted, fontsize=font, **TEXT)
    ax.tick_params(which="both", labelsize=small)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(small)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, handles: Sequence[Any], *, beside: bool = False) -> None:
    """Below or beside the data where the figure's layout makes room, and else among them."""
    inside = ax.figure.get_layout_engine() is None
    outside = lettering.legend_beside if beside else lettering.legend_below
    arrange = lettering.legend_inside if inside else outside
    size, columns, names = arrange(ax, [handle.get_label() for handle in handles])
    place: dict[str, Any] = {"fontsize": size, "ncols": columns, "handlelength": lettering.HANDLE}
    if inside:
        place |= {"loc": "best"}
    elif beside:
        ax.title.set(x=0, ha="left")  # centred on the narrowed Axes, it could leave the figure
        place |= {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
    else:
        place |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "frameon": False}
        lines = 2 + ax.get_xlabel().count("\n")  # of the ticks and of the label
        clear_of_label = (1.45 * lines * lettering.size() + 12) / size  # in the legend's own ems
        place |= {"borderaxespad": clear_of_label, "columnspacing": lettering.BETWEEN_COLUMNS}
    # Matplotlib drops a label that starts with an underscore, so the names go in afterwards.
    box = ax.legend(handles, ["name"] * len(names), **place)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **TEXT)


def name_rows(ax: Axes, names: Sequence[str]) -> Array:
    """Labels the y axis from the top down, and returns each name's height."""
    rows = np.arange(len(names))
    width = letters(0.42 * lettering.room(ax)[0], lettering.size())
    lines = 3 if len(names) <= 6 else 1
    ax.set_yticks(rows, [wrap(name, width, lines) for name in names], **TEXT)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return rows


def place_grid(ax: Axes, parameter: str | None, grid: Array) -> Array:
    """Where each value of a parameter goes on the x axis, whose scale this sets."""
    if grid.dtype.kind not in "iuf" or not np.isfinite(grid).all():
        places = np.arange(len(grid))
        ax.set_xticks(places, [shorten(describe(value), 20) for value in grid], **TEXT)
        return places
    values = np.unique(grid)
    positive, steps = values[values > 0], np.diff(values)
    wide = len(positive) > 1 and positive[-1] > 15 * positive[0] and steps.max() > 3 * steps.min()
    if wide and parameter != "s":  # a lasso's path is straight in s
        if values[0] > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])))
    elif np.all(values == values.round()):
        ax.locator_params(axis="x", integer=True)
    return grid


def number(value: float) -> str:
    text = f"{value + 0.0:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value + 0.0:.4g}"
    return text.replace("inf", "∞")


def symbol(parameter: str) -> str:
    return _SYMBOLS.get(parameter, parameter)


def describe(value: Any, without: Sequence[str | None] = ()) -> str:
    """Like `repr`, with short numbers, a penalty by name or formula, and no memory addresses."""
    if isinstance(value, float):
        return number(value)
    if isinstance(value, Penalty):
        # The formula holds one value of each parameter, which is untrue of one that varies.
        names = (name.rpartition(".")[2] for name in without if name and name not in _LEVELS)
        if varied := [symbol(name) for name in names if name in value.settings()]:
            return f"{value.name or 'P'}(w; {', '.join(varied)})"
        return value.label if value.name else str(value)
    if not isinstance(value, Immutable) or isinstance(value, PlainProblem):
        return "…" if callable(value) or isinstance(value, np.ndarray) else str(value)
    maker, arguments = value.declaration()
    inner = [name for name in without if name not in arguments]
    if arguments.get("loss") == Squared() and "penalty" in arguments:  # filled in for None
        arguments = arguments | {"loss": None}
    given = [
        ("" if name == "penalty" else f"{name}=") + describe(argument, inner)
        for name, argument in arguments.items()
        if name not in without and not np.array_equal(argument, defaults_of(maker)[name])
    ]
    return f"{maker.__name__}({', '.join(given)})" if given else maker.__name__


def family(model: Any, over: str | None = "lam") -> str:
    """A model without the parameter that a figure varies. λ and s count as one."""
    return describe(model, _LEVELS if over in _LEVELS else (over,))
