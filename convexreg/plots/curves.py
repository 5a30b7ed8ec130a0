"""Fitted curves among the data. A row with a weight of 0 is left out of the picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from convexreg.core import arguments
from convexreg.core.arrays import Array, dense
from convexreg.core.data import Dataset, check_data
from convexreg.core.errors import located
from convexreg.core.inputs import check_vector
from convexreg.core.model import Model, models_only
from convexreg.core.results.solution import Solution
from convexreg.families.local.models import Local, kernel_weights
from convexreg.plots import style
from convexreg.studies.candidates import named_models
from convexreg.studies.parameters import only_difference
from convexreg.verbs import task_for

POINTS = 400  # along a curve
_VISIBLE = 0.01  # of the largest weight: the local fit is drawn as far as the rows above this


def fits(
    models: Any,
    X: Any,
    y: Any,
    *,
    truth: Any = None,
    ax: Axes | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Axes:
    """The curves that some models fit to one column, to show under- and overfitting.

    models: one model, a list, or a dict by name.
    truth: a function from a vector of x to the true values, to draw as well.
    """
    names, listed = named_models(models)
    data = less_offset(listed, check_data(X, y, sample_weight, offset))
    x, kept = one_column("fits", data)
    grid, curves = np.linspace(x.min(), x.max(), POINTS), []
    for name, model in zip(names, listed, strict=True):
        with located(f"For {name}"):
            fit = task_for(model, data).solve("auto")
            curves.append(_in_units_of(kept.y, fit.model, _along(fit, grid)))
    true_values = np.zeros(0)
    if truth is not None:
        arguments.function("truth", truth, "np.sin")
        true_values = check_vector("truth(x)", truth(grid), POINTS, per="points on its curve")

    ax = style.axes(ax)
    size = dot_size(kept.rows)
    handles: list[Any] = [ax.scatter(x, kept.y, size, color=style.GREY, zorder=3, label="data")]
    if truth is not None:
        handles += ax.plot(grid, true_values, color=style.PALE_GREY, linewidth=8, label="truth")
    title, shown = ("", list(names)) if isinstance(models, Mapping) else _told_apart(listed)
    for index, (name, curve) in enumerate(zip(shown, curves, strict=True)):
        handles += ax.plot(grid, curve, label=name, **style.line(index))
    _keep_near(ax, np.r_[kept.y, true_values])
    style.finish(ax, title, column_name(data), target_name(y))
    style.legend(ax, handles)
    return ax


@models_only
def local_weights(
    model: Model,
    X: Any,
    y: Any,
    *,
    at: Any,
    ax: Axes | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Axes:
    """Local regression on one column: the whole curve, and the weights and the fit at x₀ = `at`."""
    if not isinstance(model, Local) or model.basis is not None:
        raise ValueError(
            f"model must be a local model with no basis, such as cr.local(span=0.3), got {model!r}."
        )
    data = less_offset([model], check_data(X, y, sample_weight, offset))
    x, kept = one_column("local_weights", data)
    task = task_for(model, data)
    task.formulate_at(at)  # refuses a query that is no number, or that no row reaches
    x0, fit = float(np.ravel(at)[0]), task.solve()
    weights, (prediction,) = kernel_weights(model, kept, np.array([x0])), fit.predict([x0])
    weights = weights / weights.max()
    grid = np.linspace(min(x.min(), x0), max(x.max(), x0), POINTS)
    heavy = np.r_[x[weights >= _VISIBLE], x0]
    near = np.linspace(heavy.min(), heavy.max(), 50)
    # In powers of x − x₀ the constant is the prediction, which leaves the other terms to fit.
    powers, unit = np.arange(1, model.degree + 1), np.ptp(heavy) or 1.0
    design = np.sqrt(weights)[:, None] * ((x[:, None] - x0) / unit) ** powers
    terms = np.linalg.lstsq(design, np.sqrt(weights) * (kept.y - prediction))[0]
    piece = prediction + ((near[:, None] - x0) / unit) ** powers @ terms
    curve = _along(fit, grid)

    ax = style.axes(ax)
    size = dot_size(kept.rows)
    ax.scatter(x, kept.y, size / 2, color=style.GREY)
    look: dict[str, Any] = {"color": style.ORANGE, "alpha": 0.6, "linewidth": 0}
    handles: list[Any] = [
        ax.scatter(x, kept.y, 5 * size * weights, label="weight, as area", **look)
    ]
    order, floor = np.argsort(x), ax.get_xaxis_transform()
    look = {"facecolor": style.PALE_GREY, "transform": floor, "zorder": 0}
    heights = 0.15 * weights[order]
    handles.append(ax.fill_between(x[order], 0, heights, label="weight, as height", **look))
    handles += ax.plot(grid, curve, label="fit at every x", **style.line(0))
    look = style.line(1, color=style.BLACK)
    handles += ax.plot(near, piece, label=f"local fit at {style.number(x0)}", **look)
    handles.append(style.mark(ax, x0, prediction, f"prediction {style.number(prediction)}"))
    _keep_near(ax, np.r_[kept.y, prediction], below=0.25)
    style.finish(ax, style.describe(model), column_name(data), target_name(y))
    style.legend(ax, handles)
    return ax


def _told_apart(models: tuple[Model, ...]) -> tuple[str, list[str]]:
    """A title for what the models share, and a name for each."""
    if varied := only_difference(models):
        name, values = varied[0].name, varied[1]
        names = [f"{style.symbol(name)} = {style.number(value)}" for value in values]
        return style.family(models[0], name), names
    return "", [style.describe(model) for model in models]


def less_offset(models: Any, data: Dataset) -> Dataset:
    """With an offset, the points are y less it."""
    if data.offset is not None and not all(model.of_residuals for model in models):
        raise ValueError(
            "With this loss and an offset, each row has a curve of its own, so there is no one "
            "curve to draw. Plot fit.predict_mean(X, offset=offset) against y."
        )
    return data.less_offset()


def one_column(figure: str, data: Dataset) -> tuple[Array, Dataset]:
    """The column as a vector, and the data that count."""
    if data.p != 1:
        raise ValueError(
            f"{figure} draws y against one column, but X has {data.p}. Pass one, such as X[:, 0]."
        )
    kept = data.take(np.flatnonzero(data.u))
    column = dense(kept.X)
    return column[:, 0], Dataset(column, kept.y, kept.weights)


def _along(fit: Solution, grid: Array) -> Array:
    """Predictions, with a gap wherever too few rows determine a local fit."""
    try:
        return fit.predict(grid)
    except ValueError:
        if not isinstance(fit.model, Local):
            raise
    if len(grid) == 1:
        return np.array([np.nan])
    return np.concatenate([_along(fit, half) for half in np.array_split(grid, 2)])


def _in_units_of(y: Array, model: Model, eta: Array) -> Array:
    """The mean of y that η stands for. A model that has none, as with the hinge loss, shows η."""
    try:
        mean = model.mean_of(eta)
    except ValueError:
        return eta
    return y.min() + np.ptp(y) * mean if model.classifies else mean  # labels may be −1 and 1


def _keep_near(ax: Axes, values: Array, below: float = 0.12) -> None:
    """An overfitted curve leaves the view, where otherwise it would flatten the data."""
    spread = np.ptp(values) or abs(values[0]) or 1.0
    bottom, top = ax.get_ylim()
    bottom = max(min(bottom, values.min() - below * spread), values.min() - 0.4 * spread)
    ax.set_ylim(bottom, min(max(top, values.max() + 0.05 * spread), values.max() + 0.4 * spread))


def dot_size(rows: int) -> float:
    return float(np.clip(300 / np.sqrt(rows), 4, 45))


def column_name(data: Dataset) -> str:
    return data.names[0] if data.names else "x"


def target_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return "y" if name is None else str(name)
