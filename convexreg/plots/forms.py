"""How the price λ and the budget s determine each other."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from convexreg.core.model import Model, models_only
from convexreg.core.results.solution import Solution
from convexreg.families.regularized.family import LAM_UNKNOWN
from convexreg.plots import style
from convexreg.plots.trade_off import TradeOffCurve, trade_off
from convexreg.verbs import data_for

_OUT_OF_VIEW = " (out of view)"
_FAR = 3  # a λ or s this many times past its flat end would squash the curve, so it is not drawn
_FLAT_CURVE = 1e-9  # the losses differ by rounding alone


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

    Every budget that is not used up has λ = 0, and every λ past λ_max has the smallest budget. For
    `svr` and `svc`, the budget is for ‖w‖², and λ is 1/(2C).
    """
    data = data_for(model, X, y, sample_weight, offset)
    curve = trade_off(model, data)
    fit, price = curve.solution, curve.solution.model.price_symbol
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
        dots = "" if fit.model.penalty.convex and fit.model.loss.is_squared else "o"
        look["markersize"] = 4
        handles = ax.plot(curve.s, curve.lam, marker=dots, **look)
    slack = f"{price} = 0 from s = {style.number(curve.s[-1])}"
    if not curve.lam[-1] > 0:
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
    in_C = " = 1/(2C)" * hasattr(model, "C")
    style.finish(ax, style.family(model), "budget s", f"price {price}{in_C}")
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
    curve = trade_off(model, data)
    fit, price = curve.solution, curve.solution.model.price_symbol
    assert fit.s is not None
    assert fit.objective is not None
    loss = fit.objective - (fit.model.lam or 0.0) * fit.s
    right = _right_edge(curve, fit.s)
    left = min(curve.s[0], fit.s)

    ax = style.axes(ax)
    look = style.line(0, label="best loss within the budget")
    if curve.whole:
        look.update(linestyle="", marker="s", markersize=8)
        handles: list[Any] = ax.plot(curve.s, curve.loss, **look)
        ax.locator_params(axis="x", integer=True)
    else:
        flat = np.nan if curve.lam[-1] > 0 else curve.loss[-1]
        handles = ax.plot(np.r_[curve.s, right], np.r_[curve.loss, flat], **look)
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
    measure = f"{fit.model.loss.label}{' + λ₂‖w‖₂²' if np.any(fit.model.l2) else ''}"
    style.finish(
        ax, style.family(model), f"budget s for {fit.model.penalty.label}", f"loss, {measure}"
    )
    style.legend(ax, handles)
    return ax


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
