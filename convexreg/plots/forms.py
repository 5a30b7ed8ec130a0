"""How the price λ and the budget s determine each other."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from convexreg.comparator.verbs import cross_check_for
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.model import Model, models_only
from convexreg.core.results.comparison import Interval
from convexreg.core.results.solution import Solution
from convexreg.families.regularized.family import LAM_UNKNOWN
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.residual_models import ResidualConstrained
from convexreg.plots import style
from convexreg.studies.grids import default_grid
from convexreg.studies.parameters import Parameter
from convexreg.studies.paths import trace
from convexreg.verbs import data_for, task_for

_OUT_OF_VIEW = " (out of view)"
_FAR = 3  # a λ or s this many times past its flat end would squash the curve, so it is not drawn
_FLAT_CURVE = 1e-9  # the losses differ by rounding alone
_PRICE, _BUDGET = Parameter("lam"), Parameter("s")


@models_only
def lam_vs_s(
    model: Model,
    X: Any,
    y: Any,
    *,
    ax: Axes | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Axes:
    """The curve of the pairs (s, λ) that give the same solution, with the model's own marked.

    Every budget that is not used up has λ = 0, and every λ past λ_max has the smallest budget.
    """
    data = data_for(model, X, y, sample_weight, offset)
    task = penalized_task(model, data)
    curve = _trade_off(task, data)
    fit, price = curve.solution, task.model.price_symbol
    assert fit.s is not None
    right, top = _right_edge(curve, fit.s), _top_edge(curve, fit.lam or 0.0)
    knee = _knee(curve, top)
    top *= 4 if knee else 1

    ax = style.axes(ax)
    look = style.line(0, label="the same solution")
    if curve.whole:
        runs = [
            [(s, low), (s, min(high, 2 * top)), (s, np.nan)]
            for s, (low, high) in curve.lam_ranges()
        ]
        handles: list[Any] = ax.plot(*np.vstack(runs).T, marker="o", **look)
        ax.locator_params(axis="x", integer=True)
    else:
        # Where the curve can have steps between two solves, show where they were.
        dots = "" if task.model.penalty.convex and task.model.loss.is_squared else "o"
        look["markersize"] = 4
        handles = ax.plot(curve.s, curve.lam, marker=dots, **look)
    slack = f"{price} = 0 from s = {style.number(curve.s[-1])}"
    handles += ax.plot([curve.s[-1], right], [0, 0], label=slack, **style.line(1))
    if curve.lam_max < np.inf:
        least = f"s = {style.number(curve.s[0])} from {price} = {style.number(curve.lam_max)}"
        look = style.line(2, color=style.PURPLE, linewidth=4)
        handles += ax.plot([curve.s[0]] * 2, [curve.lam_max, top], label=least, **look)
    handles += _shade_skipped(ax, curve)
    if fit.lam is None:
        handles.append(ax.axvline(fit.s, color=style.BLACK, linewidth=2, label=both_levels(fit)))
    else:
        beyond = _OUT_OF_VIEW if fit.s > right or fit.lam > top else ""
        handles.append(style.mark(ax, fit.s, fit.lam, both_levels(fit) + beyond))

    if knee:
        ax.set_yscale("symlog", linthresh=knee)
        decades = int(np.log10(top / knee)) + 1
        ax.set_yticks([0, *knee * 10.0 ** np.arange(0, decades, decades // 7 + 1)])
    ax.set_ylim(-0.2 * knee if knee else -0.04 * top, top)
    ax.set_xlim(curve.s[0] - 0.03 * (right - curve.s[0]), right)
    style.finish(ax, style.family(model), "budget s", f"price {price}")
    style.legend(ax, handles)
    return ax


@models_only
def loss_vs_penalty(
    model: Model,
    X: Any,
    y: Any,
    *,
    ax: Axes | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Axes:
    """The least loss at each budget s, and the line of slope −λ that touches it at the solution.

    Below q = 1 the curve is not convex. The budgets that no such line touches are shaded.
    """
    data = data_for(model, X, y, sample_weight, offset)
    task = penalized_task(model, data)
    curve = _trade_off(task, data)
    fit, price = curve.solution, task.model.price_symbol
    assert fit.s is not None
    assert fit.objective is not None
    loss = fit.objective - (task.model.lam or 0.0) * fit.s
    right = _right_edge(curve, fit.s)
    left = min(curve.s[0], fit.s)

    ax = style.axes(ax)
    look = style.line(0, label="best loss within the budget")
    if curve.whole:
        look.update(linestyle="", marker="s", markersize=8)
        handles: list[Any] = ax.plot(curve.s, curve.loss, **look)
        ax.locator_params(axis="x", integer=True)
    else:
        handles = ax.plot(np.r_[curve.s, right], np.r_[curve.loss, curve.loss[-1]], **look)
    ends = np.array([left - 0.03 * (right - left), right])
    lam = fit.lam if fit.lam is not None else curve.jump_over(fit.s)
    if lam is not None:
        lowest = min(np.min(curve.loss + lam * curve.s), loss + lam * fit.s)
        label = f"slope −{price}, {price} = {style.number(lam)}"
        handles += ax.plot(ends, lowest - lam * ends, label=label, zorder=1.9, **style.line(1))
    handles += _shade_skipped(ax, curve)
    beyond = _OUT_OF_VIEW if fit.s > right else ""
    handles.append(style.mark(ax, fit.s, loss, both_levels(fit) + beyond))

    low, high = curve.loss.min(), max(curve.loss.max(), loss)
    room = (high - low if high - low > _FLAT_CURVE * abs(high) else abs(high)) or 1.0
    ax.set(xlim=ends, ylim=(low - 0.15 * room, high + 0.06 * room))
    measure = f"{task.model.loss.label}{' + λ₂‖w‖₂²' if task.model.l2 else ''}"
    style.finish(
        ax, style.family(model), f"budget s for {task.model.penalty.label}", f"loss, {measure}"
    )
    style.legend(ax, handles)
    return ax


def penalized_task(model: Model, data: Dataset) -> Any:
    if isinstance(model, ResidualConstrained):  # drawn at the budget that gives the same fit
        model = model.replace(s=task_for(model, data).solve("auto").s)
    if not isinstance(model, Regularized) or model.has_no_penalty:
        raise ValueError(
            f"model must have a penalty with a λ or a budget s, and both forms; got {model!r}. "
            "Pass one such as cr.lasso(s=1) or cr.Penalized(penalty, lam=1)."
        )
    return task_for(model, data)


def both_levels(fit: Solution) -> str:
    assert fit.s is not None
    budget, price = f"s = {style.number(fit.s)}", fit.model.price_symbol
    if fit.lam is None:
        unknown = any(note.startswith(LAM_UNKNOWN) for note in fit.notes)
        return f"{budget}, {price} unknown" if unknown else f"{budget}, which no {price} gives"
    return f"{budget}, {price} = {style.number(fit.lam)}"


def _right_edge(curve: TradeOffCurve, s: float) -> float:
    least = curve.s[0]
    span = curve.s[-1] - least if curve.s[-1] > least else max(s - least, 0) or 1.0
    return least + max(1.2 * span, 1.08 * (s - least) * (s - least <= _FAR * span))


def _top_edge(curve: TradeOffCurve, lam: float) -> float:
    if curve.lam_max < np.inf:
        end = curve.lam_max or lam or 1.0
        return max(1.25 * end, 1.1 * lam * (lam <= _FAR * end))
    # λ grows without bound as the budget nears its least; stop at 3% of the way from there.
    penalty_value = curve.s - curve.s[0] >= 0.03 * (curve.s[-1] - curve.s[0])
    return 1.1 * max(curve.lam[penalty_value].max(), lam) or 1.0


def _knee(curve: TradeOffCurve, top: float) -> float | None:
    """Where a linear λ axis would hide half the curve: the λ from which it turns logarithmic."""
    first_half = (curve.lam > 0) & (curve.s <= (curve.s[0] + curve.s[-1]) / 2)
    halfway = curve.lam[first_half].min(initial=top)
    return 10 ** np.floor(np.log10(halfway) - 1) if halfway < top / 40 else None


def _shade_skipped(ax: Axes, curve: TradeOffCurve) -> list[Any]:
    """Returns the legend's entry, if there is one."""
    room = 0.3 * (curve.s[1] - curve.s[0]) if curve.whole and len(curve.s) > 1 else 0.0
    look: dict[str, Any] = {
        "facecolor": style.PALE_GREY,
        "zorder": 0,
        "label": "no λ reaches these",
    }
    spans = [ax.axvspan(low - room, high + room, **look) for (low, high), _ in curve.skipped]
    return spans[:1]


class TradeOffCurve(NamedTuple):
    """The arrays have an entry for each solve, by rising budget, up to the fit with no penalty."""

    solution: Solution  # of the model itself
    s: Array
    loss: Array
    lam: Array  # NaN at a budget that no λ reaches
    lam_max: float
    skipped: tuple[tuple[Interval, float], ...] = ()  # budgets, and the λ that jumps over them
    whole: bool = False  # the budget is a count, so nothing lies between the entries

    def lam_ranges(self) -> list[tuple[float, Interval]]:
        """For a count: each budget that some λ reaches, with every λ that does."""
        with np.errstate(invalid="ignore"):
            slopes = -(self.loss[:, None] - self.loss) / (self.s[:, None] - self.s)
        lows = [slopes[k, k + 1 :].max(initial=0.0) for k in range(len(self.s))]
        highs = [slopes[k, :k].min(initial=np.inf) for k in range(len(self.s))]
        every = zip(self.s, lows, highs, self.lam, strict=True)
        return [(s, (low, max(low, high))) for s, low, high, lam in every if not np.isnan(lam)]

    def jump_over(self, s: float) -> float | None:
        return next((lam for (low, high), lam in self.skipped if low <= s <= high), None)


def _trade_off(task: Any, data: Dataset) -> TradeOffCurve:
    """`data` is as the user gave it, before any basis. The sweep passes through the solution."""
    return (_by_prices if task.model.penalty.convex else _by_budgets)(task, data)


def _by_prices(task: Any, data: Dataset) -> TradeOffCurve:
    fit, model, lam_max = task.solve(), task.model.replace(lam=1.0), np.inf
    with contextlib.suppress(ConvergenceError):  # the flat end is then left out
        lam_max = task.lam_max()

    def descending(*prices: Any) -> Array:
        grid = np.unique(np.hstack(prices).clip(max=lam_max))[::-1]
        return grid[np.isfinite(grid)]

    grid = default_grid(model, data, _PRICE)
    # The default grid is geometric, which alone is coarse at the top of a linear axis.
    grid = descending(grid, np.linspace(0, grid.max(), len(grid) // 3), fit.lam or 0.0, lam_max)
    path = trace(model, data, _PRICE, grid)
    if path.knots:
        grid = descending(grid, [knot.lam for knot in path.knots])
        path = trace(model, data, _PRICE, grid)
    assert path.s is not None
    assert path.objective is not None
    s, lam, objective = path.s, grid, path.objective
    # One λ can have many solutions, all with one objective. Add two that a solve may have missed.
    for penalty_value, price in ((fit.s, fit.lam), (task.least_penalty(), lam_max)):
        if price and price in grid:
            objective = np.r_[objective, path.objective[grid == price]]
            s, lam = np.r_[s, penalty_value], np.r_[lam, price]
    order = np.lexsort((s, -lam))
    return TradeOffCurve(fit, s[order], (objective - lam * s)[order], lam[order], lam_max)


def _by_budgets(task: Any, data: Dataset) -> TradeOffCurve:
    """Below q = 1 only budgets reach every fit."""
    forms, model = cross_check_for(task).equivalence(), task.model.replace(s=1.0)
    skipped = tuple(zip(forms.skipped_budgets or (), forms.jumps or (), strict=True))
    grid = default_grid(model, data, _BUDGET)
    if task.q:
        ends = np.r_[0, np.ravel(forms.skipped_budgets or ()), grid[-1]]
        between = (ends[:-1] + ends[1:]) / 2
        grid = np.unique(np.r_[grid, ends, between, min(forms.solution.s or 0.0, grid[-1])])
    path = trace(model, data, _BUDGET, grid)
    assert path.objective is not None
    assert path.lam is not None
    lam = path.lam.copy()
    for (low, high), jump in skipped if task.q else ():
        # A budget just inside can be slack, and so have the solution and the λ of the low end.
        lam[(low < grid) & (grid < high)] = np.nan
        lam[(grid == low) | (grid == high)] = jump
    lam_max, counts = task.lam_max(), not task.q
    return TradeOffCurve(forms.solution, grid, path.objective, lam, lam_max, skipped, counts)
