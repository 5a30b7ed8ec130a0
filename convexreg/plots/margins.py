"""The tube of an SVR and the margin of a classifier, with their support vectors."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from convexreg.core.arrays import Array, dense
from convexreg.core.data import Dataset, check_data
from convexreg.core.errors import InfeasibleError
from convexreg.core.model import Model, models_only
from convexreg.core.results.base import labels
from convexreg.families.margin.models import svr
from convexreg.plots import lettering, style
from convexreg.plots.curves import POINTS, column_name, dot_size, less_offset, target_name
from convexreg.verbs import task_for

_WIDE = 1.3  # Axes with this ratio of width to height can spare their side for a long legend
_FLAT_FIT = 1e-9  # of the range of y: the fitted values differ by rounding alone
_ROOM = 1e-6  # of the least ε, at which a hard tube has no inside
_MESH = 150  # points along each side of the plane
_RINGED = {"facecolor": "white", "edgecolor": style.BLACK, "linewidth": 2, "zorder": 4}


@models_only
def tube(
    model: Model,
    X: Any,
    y: Any,
    *,
    ax: Axes | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Axes:
    """The ε-tube of an SVR, with its support vectors and their slacks ξ.

    With one column the x axis is that column. With more it is the fitted value. A hard tube that is
    too narrow is drawn around the fit that needs the least ε, with the rows that it leaves out.
    """
    if not isinstance(model, svr):
        raise ValueError(f"model must be an SVR such as cr.svr(0.1, C=1), got {model!r}.")
    data = less_offset([model], check_data(X, y, sample_weight, offset))
    fit, too_narrow = _fit_or_narrowest(model, data)
    rows, epsilon = np.flatnonzero(data.u), fit.epsilon if model.epsilon is None else model.epsilon
    fitted, target = fit.predict(data.X)[rows], data.y[rows]
    slack = np.maximum(np.abs(target - fitted) - epsilon, 0) if too_narrow else fit.slack[rows]
    outside = slack > 0
    if data.p == 1:
        x = dense(data.X)[rows, 0]
        grid = np.union1d(np.linspace(x.min(), x.max(), POINTS), x[outside][:POINTS])
        curve = fit.predict(grid)
    else:
        x, room = fitted, 0.03 * np.ptp(fitted)
        if room <= _FLAT_FIT * np.ptp(target):  # a flat fit puts every row at one x
            room = fit.epsilon or 1.0
        grid = curve = np.array([x.min() - room, x.max() + room])

    ax, size = style.axes(ax), dot_size(len(rows))
    name = "closest fit" if too_narrow else "fit"
    handles: list[Any] = ax.plot(grid, curve, label=name, **style.line(0))
    look: dict[str, Any] = {"facecolor": style.PALE_BLUE}
    look["label"] = f"tube, ε = {style.number(epsilon)}"
    handles.append(ax.fill_between(grid, curve - epsilon, curve + epsilon, **look))
    plain, square = (
        {"color": style.GREY, "s": size},
        {"color": style.ORANGE, "marker": "s", "s": size},
    )
    ringed = _RINGED | {"s": 30 + 2 * size}
    if too_narrow:
        look = style.line(1, color=style.PURPLE, label=f"least ε, {style.number(fit.epsilon)}")
        handles.append(ax.plot(grid, np.c_[curve - fit.epsilon, curve + fit.epsilon], **look)[0])
        groups = {
            "rows inside": (~outside, plain),
            "rows left out": (outside, square),
            "rows that force it": (
                np.isin(rows, too_narrow.points),
                ringed | {"facecolor": "none"},
            ),
        }
        verdict = "No fit keeps every row in this hard tube"
    else:
        support = fit.dual_coef[rows] != 0
        groups = {
            "other rows": (~support & ~outside, plain),
            "support vectors on the edge": (support & ~outside, ringed),
            "support vectors outside": (outside, square),
        }
        verdict = f"{support.sum()} of {len(rows)} rows are support vectors"
    handles += _scatter(ax, np.c_[x, target], groups)
    if outside.any():
        edge = target - np.sign(target - fitted) * slack
        look = {"color": style.ORANGE, "linewidth": np.sqrt(size) / 3}
        look["label"] = "miss" if too_narrow else "slack ξ"
        handles.append(ax.vlines(x[outside], edge[outside], target[outside], **look))
    across = column_name(data) if data.p == 1 else "fitted value"
    _finish(ax, f"{style.describe(model)}\n{verdict}", across, target_name(y), handles)
    return ax


@models_only
def margin(
    model: Model, X: Any, y: Any, *, ax: Axes | None = None, sample_weight: Any = None
) -> Axes:
    """The boundary that a classifier draws between two classes, in the plane of two columns.

    The boundary is where the fit f is 0. For `svc`, the margin between f = −1 and f = 1 is shaded,
    and the support vectors are ringed.
    """
    data = check_data(X, y, sample_weight)
    if not model.classifies or len(np.unique(data.y[data.u > 0])) > 2:
        raise ValueError(
            f"margin needs a classifier of two classes, such as cr.svc(C=1); got {model!r}. For an "
            "SVR, use cr.plots.tube."
        )
    if data.p != 2 or model.pairwise:
        raise ValueError(
            f"margin draws the plane of two columns, but X has {data.p}. Pass two, as in X[:, :2]."
        )
    fit: Any = task_for(model, data).solve("auto")
    rows = np.flatnonzero(data.u)
    points, second = dense(data.X)[rows], data.y[rows] > 0
    room = 0.1 * np.where(np.ptp(points, axis=0), np.ptp(points, axis=0), 1.0)
    mesh = np.meshgrid(*np.linspace(points.min(axis=0) - room, points.max(axis=0) + room, _MESH).T)
    f = fit.predict(np.reshape(mesh, (2, -1)).T).reshape(_MESH, _MESH)

    ax, size = style.axes(ax), dot_size(len(rows))
    ax.contour(*mesh, f, [0], colors=style.BLACK, linewidths=style.THICK)
    handles: list[Any] = [Line2D([], [], label="boundary", **style.line(0, color=style.BLACK))]
    title = style.describe(model)
    low, high = (f"y = {style.number(value)}" for value in (data.y[rows].min(), 1))
    groups: dict[str, tuple[Array, dict[str, Any]]] = {
        low: (~second, {"color": style.BLUE, "s": size}),
        high: (second, {"color": style.ORANGE, "marker": "s", "s": size}),
    }
    if fit.dual_coef is not None:
        ax.contourf(*mesh, f, [-1, 1], colors=[style.PALE_GREY], alpha=0.6)
        ax.contour(*mesh, f, [-1, 1], colors=style.GREY, linestyles="dashed")
        handles.append(Line2D([], [], label="margin, f = ±1", color=style.GREY, linestyle="--"))
        support = fit.dual_coef[rows] != 0
        groups["support vectors"] = support, _RINGED | {"facecolor": "none", "s": 40 + 4 * size}
        title += f"\n{support.sum()} of {len(rows)} rows are support vectors"
    handles += _scatter(ax, points, groups)
    across, up = labels(data.names, 2)
    _finish(ax, title, across, up, handles)
    return ax


def _fit_or_narrowest(model: svr, data: Dataset) -> tuple[Any, Any]:
    """For a hard tube that is too narrow, the fit at the least ε, and the error that gave it."""
    try:
        return task_for(model, data).solve("auto"), None
    except InfeasibleError as refusal:
        if refusal.min_epsilon is None:
            raise
        narrowest = model.replace(epsilon=refusal.min_epsilon * (1 + _ROOM))
        return task_for(narrowest, data).solve("auto"), refusal


def _scatter(ax: Axes, points: Array, groups: dict[str, Any]) -> list[Any]:
    """Each group is its rows and its look."""
    return [
        ax.scatter(*points[chosen].T, label=f"{name} ({chosen.sum()})", **{"zorder": 3} | look)
        for name, (chosen, look) in groups.items()
        if chosen.any()
    ]


def _finish(ax: Axes, title: str, x: str, y: str, handles: list[Any]) -> None:
    style.finish(ax, title, x, y)
    across, down = lettering.room(ax)
    style.legend(ax, handles, beside=across > _WIDE * down)
