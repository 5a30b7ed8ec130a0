"""Errors on new data: cross-validation, information criteria, and the simulations."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from convexreg.core.arrays import Array
from convexreg.core.model import Model
from convexreg.core.results.simulation import BiasVariance, PenaltyComparison
from convexreg.core.results.tuning import SHOWN_POINTS, CrossValidation, Ranking, Selection
from convexreg.plots import style
from convexreg.studies.parameters import only_difference

# The colours end at this quantile, so that a few hopeless candidates do not hide the valley.
_TOP_QUANTILE = 0.6
_LOG_RATIO = 50  # errors that differ by more than this go on a log axis
_LOG_CRITERIA = 20  # and so do information criteria that differ by more than this
_MOST_TICKS = 6  # along the x axis, where labels stand side by side


def of_validation(study: CrossValidation, ax: Axes | None) -> Axes:
    if not isinstance(study.grid, Mapping):
        return _held_out(study, ax)
    marks = {"best": study.best_index, "one_se": study.one_se_index}
    return _heat_map(study, study.mean, f"held-out {study.scoring}", marks, ax)


def of_selection(study: Selection, ax: Axes | None) -> Axes:
    criterion = "Cp" if study.criterion == "cp" else study.criterion.upper()
    if isinstance(study.grid, Mapping):
        return _heat_map(study, study.scores, criterion, {"best": study.best_index}, ax)
    ax, best, over = style.axes(ax), study.best_index, style.symbol(study.over)
    places = style.place_grid(ax, study.over, study.grid)
    order = np.argsort(places)
    handles = ax.plot(places[order], study.scores[order], label=criterion, **style.line(0))
    if study.scores.max() > _LOG_CRITERIA * study.scores.min() > 0:
        ax.set_yscale("log")
    label = f"best: {over} = {style.describe(study.grid[best])}, df = {study.df[best]:.3g}"
    handles.append(style.mark(ax, places[best], study.scores[best], label))
    style.finish(ax, style.family(study.best, study.over), over, criterion)
    style.legend(ax, handles)
    return ax


def of_ranking(study: Ranking, ax: Axes | None) -> Axes:
    ax = style.axes(ax)
    rows = style.name_rows(ax, [str(name) for name in study.names])
    label = "mean" if study.difference_se is None else "mean ± one paired standard error"
    look: dict[str, Any] = {"color": style.BLUE, "ecolor": style.SKY, "label": label}
    handle = ax.errorbar(study.difference, rows, xerr=study.difference_se, fmt="o", **look)
    ax.axvline(0, color=style.GREY, linestyle="--")
    style.finish(
        ax, "each tuned on the same folds", f"held-out {study.scoring}, above the best", ""
    )
    style.legend(ax, [handle])
    return ax


def _heat_map(
    study: CrossValidation | Selection,
    values: Array,
    measure: str,
    marks: dict[str, int | None],
    ax: Axes | None,
) -> Axes:
    """The strength runs across, and one more parameter upward. Any others stay at their best."""
    ax, names = style.axes(ax), list(study.grid)
    shape = tuple(len(each) for each in study.grid.values())
    across, upward, *rest = sorted(range(len(names)), key=lambda k: names[k] != study.strength)
    best = np.unravel_index(study.best_index, shape)
    cut: Any = (slice(None), slice(None), *(best[k] for k in rest))
    cells = values.reshape(shape).transpose(upward, across, *rest)[cut]
    finite = cells[np.isfinite(cells)]
    top = np.quantile(finite, _TOP_QUANTILE) if finite.size > SHOWN_POINTS else finite.max()
    image = ax.imshow(
        cells, "cividis_r", vmax=top, origin="lower", aspect="auto", interpolation="none"
    )
    bar = ax.figure.colorbar(image, ax=ax, extend="max" if top < finite.max() else "neither")
    bar.set_label(measure, fontsize="x-large", **style.TEXT)
    bar.ax.tick_params(labelsize="large")
    for axis, k, most in ((ax.xaxis, across, _MOST_TICKS), (ax.yaxis, upward, SHOWN_POINTS + 1)):
        ticks = np.unique(np.linspace(0, shape[k] - 1, min(shape[k], most)).round().astype(int))
        labels = [style.shorten(style.describe(v), 20) for v in study.grid[names[k]][ticks]]
        axis.set_ticks(ticks, labels, **style.TEXT)
    handles = []
    for form, (name, index) in enumerate(marks.items()):
        if index is not None:
            at = np.unravel_index(index, shape)
            look = style.marker(form, color=style.BLACK, markerfacecolor="white", linestyle="")
            label = f"{name}: {_settings(study.grid, at, [across, upward])}"
            handles += ax.plot(at[across], at[upward], label=label, **look)
    title = style.describe(study.best, [*names, "lam", "l1", "s"])
    title += f"\nat {_settings(study.grid, best, rest)}" if rest else ""
    style.finish(ax, title, style.symbol(names[across]), style.symbol(names[upward]))
    style.legend(ax, handles)
    return ax


def _settings(grid: Mapping[str, Array], at: Any, shown: list[int]) -> str:
    pairs = list(grid.items())
    return ", ".join(
        f"{style.symbol(pairs[k][0])} = {style.describe(pairs[k][1][at[k]])}" for k in shown
    )


def _held_out(study: CrossValidation, ax: Axes | None) -> Axes:
    ax = style.axes(ax)
    mean, spread = study.mean, study.standard_error
    label = "mean" if spread is None else "mean ± one standard error"
    look: dict[str, Any] = {"color": style.BLUE, "ecolor": style.SKY, "label": label}
    score = f"held-out {study.scoring}"
    if study.grid is None:
        places = style.name_rows(ax, [style.describe(model) for model in study.models])
        points, axis_names, title = np.c_[mean, places], (score, ""), ""
        handles: list[Any] = [ax.errorbar(mean, places, xerr=spread, fmt="o", **look)]
    else:
        places, over = style.place_grid(ax, study.over, study.grid), style.symbol(str(study.over))
        points, axis_names, order = np.c_[places, mean], (over, score), np.argsort(places)
        title = style.family(study.best, study.over) + "\n"
        bars = None if spread is None else spread[order]
        handles = [ax.errorbar(places[order], mean[order], bars, fmt="o-", markersize=4, **look)]
    if mean.max() > _LOG_RATIO * mean.min() > 0:
        (ax.set_xscale if study.grid is None else ax.set_yscale)("log")
    if study.one_se_index is not None and spread is not None:
        level = mean[study.best_index] + spread[study.best_index]
        rule = ax.axvline if study.grid is None else ax.axhline
        handles.append(rule(level, color=style.GREY, ls="--", label="best + one standard error"))
    choices = (
        ("best", study.best_index, style.BLACK),
        ("one_se", study.one_se_index, style.ORANGE),
    )
    for shape, (name, index, colour) in enumerate(choices):
        if index is not None:
            if study.grid is not None:
                name += f": {over} = {style.describe(study.grid[index])}"
            look = style.marker(shape, color=colour, markersize=15, markeredgewidth=3)
            handles += ax.plot(*points[index], linestyle="", label=name, zorder=4, **look)
    folds = len(study.scores)
    style.finish(ax, f"{title}cross-validation, {folds} fold{'s' * (folds > 1)}", *axis_names)
    style.legend(ax, handles)
    return ax


def split_error(study: BiasVariance, ax: Axes | None) -> Axes:
    """Curves where the models differ in one number, and else a stack of bars for each."""
    ax = style.axes(ax)
    noise = np.full(len(study.models), study.noise_variance)
    parts = {"noise": noise, "bias²": study.bias2, "variance": study.variance}
    total: dict[str, Any] = {"color": style.BLACK, "label": "error on fresh y", "capsize": 4}
    varied = only_difference(study.models) if len(study.models) > 2 else None
    handles: list[Any] = []
    if varied and study.names == tuple(map(repr, study.models)):
        parameter, grid = varied
        places = style.place_grid(ax, parameter.name, grid)
        order = np.argsort(places)
        looks = (style.line(2, color=style.GREY), style.line(0), style.line(1))
        for (name, values), look in zip(parts.items(), looks, strict=True):
            handles += ax.plot(places[order], values[order], label=name, **look)
        errors = study.error[order], study.error_se[order]
        handles.append(ax.errorbar(places[order], *errors, fmt="o-", lw=style.THICK, **total))
        if study.error.max() > _LOG_RATIO * study.error.min() > 0:
            # Linear near 0, since the estimate of bias² can be negative.
            ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(study.error.min())))
        title = style.family(study.models[0], parameter.name)
        style.finish(ax, title, style.symbol(parameter.name), "mean squared error")
    else:
        rows, left = style.name_rows(ax, _names(study, style.describe)), np.zeros(len(noise))
        fills = ((style.PALE_GREY, ""), (style.SKY, "//"), (style.ORANGE, ""))
        for (name, values), (colour, hatch) in zip(parts.items(), fills, strict=True):
            look = {"color": colour, "hatch": hatch, "edgecolor": style.BLACK, "label": name}
            handles.append(ax.barh(rows, values, 0.6, left, **look))
            left = left + values
        handles.append(ax.errorbar(study.error, rows, xerr=study.error_se, fmt="o", **total))
        style.finish(ax, f"{study.repeats} repeats", "mean squared error", "")
    style.legend(ax, handles)
    return ax


def recovery(study: PenaltyComparison, ax: Axes | None) -> Axes:
    ax, handles = style.axes(ax), []
    score = "error" if "error" in study.scores else study.metrics[0]
    for i, name in enumerate(_names(study, style.family)):  # λ or s was tuned in each repeat
        found = f"{study.missed[i]:.2g} missed, exact support in {study.recovered[i]:.0%}"
        look = style.marker(i, color=style.line(i)["color"], linestyle="")
        point = study.spurious[i], study.mean[score][i]
        spread = study.standard_error[score][i], study.spurious_se[i]
        handles.append(ax.errorbar(*point, *spread, label=f"{name}: {found}", **look))
    if score not in study.metrics:
        ax.axhline(1, color=style.GREY, linestyle="--")
        score += " (the truth scores 1)"
    ax.margins(0.1)
    style.finish(ax, study.setting, "spurious variables", score)
    style.legend(ax, handles)
    return ax


def _names(study: BiasVariance | PenaltyComparison, describe: Callable) -> list[str]:
    """Those that the user gave, or else short descriptions."""
    pairs = zip(study.names, study.models, strict=True)
    return [
        describe(model) if isinstance(model, Model) and name == repr(model) else name
        for name, model in pairs
    ]
