"""Pictures in the plane of two coefficients."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.model import Model, models_only
from convexreg.core.results.base import labels
from convexreg.families.regularized.literal import penalty_and_conditions
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.named import bridge
from convexreg.penalties.base import Penalty
from convexreg.plots import lettering, style
from convexreg.plots.forms import both_levels
from convexreg.plots.outline import QuadraticLoss, ball_outline
from convexreg.plots.trade_off import penalized_task
from convexreg.verbs import data_for

_RINGS = (1 / 3, 2 / 3, 4 / 3)  # the other ellipses, as multiples of the one that touches
_MAX_STRETCH = 20  # past this ratio of width to height, equal scales would show a needle
_WINDOW = 1.3  # around a unit ball
_AT_THE_CENTRE = 1e-12  # of the loss at 0: the ellipse through the fit has shrunk to a point
_ON_THE_WINDOW = 1e-6  # a traced vertex is this near to the window that cut it


@models_only
def geometry(
    model: Model,
    X: Any,
    y: Any,
    *,
    ax: Axes | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Axes:
    """Ellipses of equal loss, and the set P(w) ≤ s that one of them touches at the solution.

    X must have two columns. For a model with a λ, s is the P(w) of its solution.
    """
    task = penalized_task(model, data_for(model, X, y, sample_weight, offset))
    data = task.data
    if data.k > 1:
        raise ValueError(
            f"geometry draws the plane of two coefficients, but with {data.k} responses there are "
            f"{data.p * data.k}. Pass one column of y, or draw cr.solve(model, X, y).plot()."
        )
    if data.p != 2:
        count = f"X has {data.p}" if task.model.basis is None else f"the basis makes {data.p}"
        raise ValueError(
            f"geometry draws the plane of two coefficients, so it needs two columns, but {count}. "
            "Pass two, such as X[:, :2], or draw cr.path(model, X, y).plot()."
        )
    if not task.model.loss.is_squared:
        raise ValueError(
            f"Only the squared loss has ellipses, got loss={task.model.loss!r}. "
            "Drop loss=, or draw loss_vs_penalty."
        )
    fit, loss = task.solve(), QuadraticLoss(task.model, data)
    w, excess = fit.coef, loss.excess(fit.coef)
    touches = excess > _AT_THE_CENTRE * loss.excess(np.zeros(2))
    ring = excess if touches else loss.excess(np.zeros(2)) / 4

    scale = _scale(loss, w, ring)
    reach = 8 * scale
    outline = ball_outline(_region(task.model), fit.s, reach)
    touching = loss.ellipse(ring, reach)

    ax = style.axes(ax, (6, 6.5))
    ax.axhline(0, color=style.GREY, linewidth=1, zorder=1.5)
    ax.axvline(0, color=style.GREY, linewidth=1, zorder=1.5)
    limits = "" if task.model.constraints is None else " and the constraints"
    handles = [_draw_ball(ax, outline, reach, f"{task.model.penalty.label} ≤ s{limits}")]
    for multiple in _RINGS if touches else (*_RINGS, 1):
        faint = _draw_ellipse(ax, loss.ellipse(ring * multiple, reach), 1.2, "equal loss")
    handles.append(_draw_ellipse(ax, touching, 3, "loss at the solution") if touches else faint)
    free = "no penalty" if np.any(task.model.l2) else "least squares"
    free += ", least norm" if len(loss.flat) else ""
    handles += ax.plot(*loss.centre, "+", color=style.BLACK, ms=18, mew=2, zorder=6, label=free)
    handles.append(style.mark(ax, w[0], w[1], f"w = ({style.number(w[0])}, {style.number(w[1])})"))

    near: list[Any] = [outline.clip(-1.3 * scale, 1.3 * scale), [loss.centre, w, (0, 0)]]
    if not len(loss.flat):
        near.append(touching.clip(-1.9 * scale, 1.9 * scale))
    _frame(ax, np.vstack(near), scale)
    first, second = (f"coefficient of {name}" for name in labels(data.names, 2))
    style.finish(ax, f"{style.family(model)}\n{both_levels(fit)}", first, second)
    style.legend(ax, handles)
    return ax


def unit_balls(penalties: Any = (0, 0.5, 1, 2, 4, np.inf), *, ax: Axes | None = None) -> Axes:
    """The sets P(w) ≤ 1 for two coefficients, side by side and on one scale.

    penalties: each is a `Penalty`, or a number q for the penalty Σ|wⱼ|^q of `bridge(q)`.
    """
    several = isinstance(penalties, Iterable) and not isinstance(penalties, str)
    named = [_named_penalty(entry) for entry in (penalties if several else [penalties])]
    if not named:
        raise ValueError(f"penalties is empty, got {penalties!r}; give some, such as [0.5, 1, 2].")
    sizes = [np.abs(ball_outline(penalty, 1, 100)).max(initial=0) for _, penalty in named]
    half = _WINDOW * max([size for size in sizes if 0 < size < 99], default=1.0)
    outlines = [ball_outline(penalty, 1, half) for _, penalty in named]

    ax = style.axes(ax, (max(1.9 * len(named), 4), 2.9))
    centres = 2.2 * half * np.arange(len(named))
    for centre, outline, (name, _) in zip(centres, outlines, named, strict=True):
        cross = centre + half * np.array([-1, 1, np.nan, 0, 0]), half * np.array([0, 0, 0, -1, 1])
        ax.plot(*cross, color=style.GREY, linewidth=1, zorder=1.5)
        _draw_ball(ax, outline, half, name, shift=centre)
    style.finish(ax, "P(w) ≤ 1", "", "")
    width = lettering.letters(0.85 * lettering.room(ax)[0] / len(named), lettering.size())
    ax.set_xticks(centres, [lettering.wrap(name, width) for name, _ in named], **style.TEXT)
    ax.tick_params(axis="x", length=0)
    ax.locator_params(axis="y", nbins=3)
    ax.spines["bottom"].set_visible(False)
    ax.set(xlim=(-1.1 * half, centres[-1] + 1.1 * half), ylim=(-1.05 * half, 1.05 * half), aspect=1)
    return ax


def _named_penalty(entry: Any) -> tuple[str, Penalty]:
    if isinstance(entry, Penalty):
        if entry.size not in (None, 2):
            raise ValueError(
                f"penalties has {entry} with size={entry.size}, but a ball is drawn in the plane. "
                "Declare it for two coefficients."
            )
        return entry.name or str(entry), entry.without_labels()
    q = arguments.number("Each entry of penalties that is not a Penalty", entry, finite=False)
    return f"q = {style.number(q)}", bridge(q).penalty


def _region(model: Regularized) -> Penalty:
    """A penalty whose ball is the feasible set."""
    if model.constraints is None:
        return model.penalty

    def restricted(w: Any) -> tuple[Any, list[Any]]:
        penalty_value, conditions = penalty_and_conditions(model, w)
        return penalty_value, list(conditions.values())

    return Penalty(restricted)


def _scale(loss: QuadraticLoss, w: Array, ring: float) -> Array:
    """How far from the origin the picture goes along each axis: equally far, if that is legible."""
    far = np.abs([loss.centre, w]).max(axis=0)
    if not len(loss.flat):
        widths = np.ptp(loss.ellipse(ring, far), axis=0)
        if widths.max() > _MAX_STRETCH * widths.min():
            return np.maximum(far, widths / 2)
    return np.full(2, far.max() or 1.0)


def _frame(ax: Axes, points: Array, scale: Array) -> None:
    """Through the data limits, so that Axes which share theirs show both pictures whole."""
    middle, half = (points.max(axis=0) + points.min(axis=0)) / 2, np.ptp(points, axis=0) / 2
    half = scale * max(np.max(half / scale), 0.5)
    ax.update_datalim([middle - half, middle + half])
    ax.autoscale_view()
    ax.locator_params(nbins=5)
    if scale[0] == scale[1]:
        # Shrinking the box misleads constrained layout, but Axes that share both limits must.
        shared = ax.get_shared_x_axes(), ax.get_shared_y_axes()
        ax.set_aspect(1, "box" if all(ax in group for group in shared) else "datalim")


def _draw_ball(ax: Axes, outline: Array, reach: Any, label: str, shift: float = 0.0) -> Any:
    """Returns the legend's entry. Where the window cuts the ball, it goes on and has no edge."""
    placed = np.add(outline, (shift, 0))
    ax.add_artist(Polygon(placed, facecolor=style.PALE_BLUE, label=label))
    sides = np.sign(outline) * (np.abs(outline) >= reach * (1 - _ON_THE_WINDOW))
    along_window = (sides[:-1] * sides[1:] > 0).any(axis=1)
    edge = np.insert(placed, np.flatnonzero(along_window) + 1, np.nan, axis=0)
    dot = "o" if len(outline) == 2 else ""  # a ball of one point
    ax.add_artist(Line2D(*edge.T, color=style.BLUE, linewidth=3, marker=dot, markersize=17))
    return Patch(facecolor=style.PALE_BLUE, edgecolor=style.BLUE, linewidth=2, label=label)


def _draw_ellipse(ax: Axes, outline: Array, width: float, label: str) -> Line2D:
    dashes: Any = "-" if width > 2 else "--"
    ellipse = Line2D(*outline.T, color=style.ORANGE, linewidth=width, linestyle=dashes, label=label)
    ax.add_artist(ellipse)
    return ellipse
