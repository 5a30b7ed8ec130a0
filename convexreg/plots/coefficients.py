"""The coefficients of one solution, of a model and its twin, and along a path."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from convexreg.core.arrays import Array, used_rows
from convexreg.core.results.base import MAX_ROWS, entry_labels, labels
from convexreg.core.results.comparison import Equivalence, Interval
from convexreg.core.results.path import Path
from convexreg.core.results.solution import Solution
from convexreg.families.local.models import Local
from convexreg.plots import style
from convexreg.plots.lettering import shorten

_MAX_NAMED_CURVES = 12
_LETTERS_ACROSS = 60  # that the names under a matrix may have between them
_MAX_DOTS = 40  # up to this many points of a path are marked, to show where it was solved
_MAX_KNOT_LINES = 30  # more would hide the curves, so they become ticks along the bottom
_ON_A_KNOT = 1e-9  # a default grid ends on the first knot, to within this share


def of_solution(fit: Solution, ax: Axes | None) -> Axes:
    if isinstance(fit.model, Local):
        raise ValueError(
            f"{fit.model!r} has no coefficients to draw. For one column, draw "
            "cr.plots.local_weights(model, X, y, at=x0) or cr.plots.fits(model, X, y)."
        )
    title = style.describe(fit.model) + ("" if fit.converged else "\nNOT converged")
    if fit.rank is not None:
        return _heat_map(style.axes(ax), title, fit)
    return _stems(style.axes(ax), title, {"": fit})


def of_both_forms(forms: Equivalence, ax: Axes | None) -> Axes:
    given, twin = forms.solution, forms.twin
    fits = {f"given: {style.describe(given.model)}": given}
    if twin is not None and (twin.coef is not None or twin.dual_coef is not None):
        fits[f"twin: {style.describe(twin.model)}"] = twin
    price = _within("C", forms.C_range) or _within("λ", forms.lam_range)
    verdict = f"The equivalence {'holds' if forms.holds else 'does not hold'}"
    if forms.s_range is not None:  # a constraint with many entries has no one budget
        verdict += f"\n{_within('s', forms.s_range)}, {price or 'which no λ gives'}"
    return _stems(style.axes(ax), verdict, fits)


def along_path(path: Path, ax: Axes | None) -> Axes:
    values, names, measure = _traces(path)
    ax = style.axes(ax)
    places = style.place_grid(ax, path.over, path.grid)
    order = np.argsort(places)
    places, values = places[order], values[order]
    sizes = np.abs(values).max(axis=0)
    named = np.arange(len(names))
    if len(names) > _MAX_NAMED_CURVES:
        # Those that are large for much of the path, rather than only at its unpenalized end.
        ranked = np.argsort(-np.abs(values).mean(axis=0), kind="stable")
        named = np.sort(ranked[: min(8, max(np.count_nonzero(sizes), 1))])
    # Below q = 1 the solution jumps, so a line between two solves would be an invention.
    jumps = not getattr(getattr(path.model, "penalty", None), "convex", True)

    handles: list[Any] = []
    for index, column in enumerate(named):
        look = style.line(index)
        if jumps or len(places) <= _MAX_DOTS:
            look |= {"marker": style.marker(index)["marker"], "markersize": 6}
        if jumps:
            look |= {"linestyle": ":", "linewidth": 0.8}
        handles += ax.plot(places, values[:, column], label=names[column], **look)
    if len(others := np.setdiff1d(np.flatnonzero(sizes), named)):
        curves = [np.c_[places, values[:, column]] for column in others]
        rest = LineCollection(curves, color="0.75", linewidth=1, zorder=1)
        rest.set_label(f"{len(others):,} others")
        handles.append(ax.add_collection(rest))
        ax.autoscale_view()
    handles += _mark_knots(ax, path)
    if "coefficient" in measure or measure == "value":
        ax.axhline(0, color=style.GREY, linewidth=1, zorder=0)
    style.finish(ax, style.family(path.model, path.over), style.symbol(path.over), measure)
    if names != [measure]:
        style.legend(ax, handles, beside=True)
    return ax


def _mark_knots(ax: Axes, path: Path) -> list[Any]:
    """A line wherever a coefficient leaves 0 or returns to it. Returns the legend's entry."""
    if not path.knots:
        return []
    places = np.unique([knot.s if path.over == "s" else knot.lam for knot in path.knots])
    low, high = path.grid.min() * (1 - _ON_A_KNOT), path.grid.max() * (1 + _ON_A_KNOT)
    places = places[(low <= places) & (places <= high)]
    if not len(places):
        return []
    height = 1 if len(places) <= _MAX_KNOT_LINES else 0.04
    look: dict[str, Any] = {"color": style.GREY, "linewidth": 0.8, "zorder": 0}
    look |= {"label": f"{len(places):,} knot{'s' * (len(places) > 1)}"}
    lines = LineCollection([[(x, 0), (x, height)] for x in places], **look)
    lines.set_transform(ax.get_xaxis_transform())
    return [ax.add_collection(lines, autolim=False)]


def _traces(path: Path) -> tuple[Array, list[str], str]:
    """A column for each curve to draw, the curves' names, and what they measure."""
    if path.coef is not None:
        return path.entries, path.entry_names, _words(path)[0]
    fits: Any = path.fits
    if all(fit.dual_coef is not None for fit in fits):
        duals = np.array([fit.dual_coef for fit in fits])
        return duals, [f"row {i}" for i in range(duals.shape[1])], "dual coefficient β"
    if path.objective is not None:
        return path.objective[:, None], ["objective"], "objective"
    probed = [fit.function.at_probes for fit in fits]
    if len(set(map(len, probed))) > 1:
        raise ValueError(
            f"A local model's path over={path.over!r} has no rows in common to draw. "
            "Draw cr.plots.fits(models, X, y) or cr.cross_validate(...).plot()."
        )
    names = [f"sample {k + 1}" for k in range(len(probed[0]))]
    return np.array(probed), names, "prediction at a training row"


def _stems(ax: Axes, title: str, fits: dict[str, Solution]) -> Axes:
    """By name where there are few. A kernel fit has one dual coefficient for each row."""
    first = next(iter(fits.values()))
    dual = first.coef is None
    values: Array = np.array(
        [np.asarray(fit.dual_coef if dual else fit.coef).ravel() for fit in fits.values()]
    )
    count = values.shape[1]
    measure, position = ("dual coefficient β", "row") if dual else _words(first)
    by_name = count <= MAX_ROWS and not dual
    places = (
        style.name_rows(
            ax,
            entry_labels(first.feature_names, first.response_names, np.asarray(first.coef).shape),
        )
        if by_name
        else np.arange(count)
    )

    (ax.axvline if by_name else ax.axhline)(0, color=style.GREY, linewidth=1)
    (ax.hlines if by_name else ax.vlines)(places, 0, values[0], color=style.BLUE, linewidth=2)
    size, handles = 9 if by_name else 5, []
    looks: tuple[dict[str, Any], ...] = (
        {"marker": "o", "color": style.BLUE, "markersize": size},
        style.marker(1, color=style.ORANGE, markersize=size + 5),
    )
    for name, row, look in zip(fits, values, looks, strict=False):
        shown = (row != 0) | by_name
        points = (row, places) if by_name else (places[shown], row[shown])
        handles += ax.plot(*points, linestyle="", label=name, **look)
    if by_name:  # hollow, to tell 0 from a small number
        zeros = places[values[0] == 0]
        ax.plot(0 * zeros, zeros, "o", color="white", markersize=size - 3)
    else:
        ax.set_xlim(-0.02 * count - 0.5, 1.02 * count - 0.5)
        ax.locator_params(axis="x", integer=True)
    tally = f"{np.count_nonzero(values[0]):,} of {count:,} non-zero"
    if by_name:
        style.finish(ax, title, f"{measure} ({tally})", "")
    else:
        style.finish(ax, title, f"{position} ({tally})", measure)
    if all(fits):
        style.legend(ax, handles)
    return ax


def _heat_map(ax: Axes, title: str, fit: Solution) -> Axes:
    """A matrix of coefficients. Exact zeros are grey, to tell them from small numbers."""
    coef = np.asarray(fit.coef)
    (p, k), top = coef.shape, np.abs(coef).max() or 1.0
    colours = colormaps["RdBu_r"].with_extremes(bad=style.PALE_GREY)
    look: dict[str, Any] = {"vmin": -top, "vmax": top, "aspect": "auto", "interpolation": "nearest"}
    image = ax.imshow(np.ma.masked_equal(coef, 0), colours, **look)
    ax.figure.colorbar(image, ax=ax, label="coefficient (grey is exactly 0)")
    rows, columns = labels(fit.feature_names, p), labels(fit.response_names, k, "y")
    if p <= MAX_ROWS:
        style.name_rows(ax, rows)
    if k <= MAX_ROWS:
        short = [shorten(name, _LETTERS_ACROSS // k) for name in columns]
        ax.set_xticks(range(k), short, **style.TEXT)
    tally = f"rank {fit.rank}, {len(used_rows(coef)):,} of {p:,} rows non-zero"
    style.finish(
        ax, title, f"{'response' if fit.classes is None else 'class'} ({tally})", "feature"
    )
    ax.grid(False)
    return ax


def _words(result: Solution | Path) -> tuple[str, str]:
    """For a number in `coef`, and for its position."""
    return ("value", "entry") if result.model.family == "plain" else ("coefficient", "column")


def _within(name: str, interval: Interval | None) -> str:
    if interval is None:
        return ""
    low, high = map(style.number, interval)
    if low == high:
        return f"{name} = {low}"
    return f"{name} ≥ {low}" if interval[1] == np.inf else f"{low} ≤ {name} ≤ {high}"
