"""What the first view draws: for each penalty, a ball, an ellipse and a solution at every stop."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.core.arrays import Array, rounded
from convexreg.core.data import Dataset
from convexreg.core.errors import located
from convexreg.core.results.solution import Solution
from convexreg.explorer.inputs import condensed, formula_of
from convexreg.explorer.stops import IdlePenaltyError, Stops
from convexreg.families.margin.models import ridge
from convexreg.families.regularized.models import Penalized, Regularized
from convexreg.families.regularized.named import bridge, elastic_net, lasso
from convexreg.penalties.base import Penalty
from convexreg.plots.outline import QuadraticLoss, ball_outline

GRAIN = 10_000  # outlines are stored as whole numbers, of which this many make the reach
_SAG = 2e-3  # of a ball's size, which is under a pixel
_SAME_UNITS = 4  # past this ratio of the columns' spreads, the ball or the ellipse is a needle
_SAME_BALL = 1e-4  # of a budget: two balls this near share their pixels

_IN_WORDS = {
    "q = 0": "counts the coefficients that are not 0.",
    "q = 0.5": "adds each |wⱼ| to the power q, here its square root.",
    "q = 1, lasso": "adds each |wⱼ| to the power q, here 1.",
    "q = 2, ridge": "adds each |wⱼ| to the power q, here its square.",
    "q = ∞": "is the larger of |w₁| and |w₂|.",
    "elastic net": "mixes those of the lasso and ridge.",
}


def ball_views(data: Dataset, own: dict[str, Penalty]) -> list[dict[str, Any]]:
    """The data as given, after its standardized twin where the columns' spreads are far apart."""
    data = condensed(data)  # so that the time does not grow with n
    spreads, units = _spreads(data), {"own": data}
    if not _alike(spreads):
        units = {"standardized": replace(data, X=data.X / spreads)} | units
    solved: dict[str, dict[str, Stops]] = {unit: {} for unit in units}
    for name, penalty in own.items():  # first, since these can be refused
        while name in _IN_WORDS or any(name in families for families in solved.values()):
            name += "′"
        for unit, stops in _where_it_acts(name, penalty, units).items():
            solved[unit][name] = stops
    return [
        _view(columns, solved[unit])
        | {"units": unit, "divisors": None if unit == "own" else spreads.tolist()}
        for unit, columns in units.items()
    ]


def _where_it_acts(name: str, penalty: Penalty, units: dict[str, Dataset]) -> dict[str, Stops]:
    """A penalty can suit only the units that it was written for, so one of the two is enough."""
    found = {}
    for unit, data in units.items():
        try:
            with located(f"For the penalty {name!r}" + f", in {unit} units" * (len(units) > 1)):
                found[unit] = Stops(Penalized(penalty), data)
        except IdlePenaltyError:
            if unit == "own" and not found:
                raise
    return found


def _spreads(data: Dataset) -> Array:
    """Standard deviations. Condensed rows are centred and weigh the same."""
    return np.asarray(np.std(data.X, axis=0))


def _alike(spreads: Array) -> bool:
    return bool(spreads.max() <= _SAME_UNITS * spreads.min())


def _view(data: Dataset, own: dict[str, Stops]) -> dict[str, Any]:
    loss = QuadraticLoss(ridge(), data)  # whose loss is RSS itself
    lectures = zip(_IN_WORDS, _lecture_models(loss.centre), strict=True)
    families = {name: Stops(model, data) for name, model in lectures} | own
    low, high = _window(np.vstack([stops.coefs for stops in families.values()]), data)
    reach = 1.05 * np.maximum(-low, high)
    described = []
    for name, stops in families.items():
        with located(f"For the penalty {name!r}"):
            words = {"name": name, "inWords": _IN_WORDS.get(name, "is your own.")}
            described.append(words | _family(stops, loss, high - low, reach))
    return {
        "window": np.c_[low, high].tolist(),
        "stretched": not _alike(_spreads(data)),
        "unit": (reach / GRAIN).tolist(),
        "centre": loss.centre.tolist(),
        "ellipse": (loss.ellipse(1.0, reach) - loss.centre).tolist(),
        "families": described,
        "first": next(iter(own), "q = 1, lasso"),
        "rows": data.n,
    }


def _lecture_models(least_squares: Array) -> list[Regularized]:
    # This α makes the elastic net's two terms equal at least squares, whatever the units.
    odds = least_squares @ least_squares / (2 * np.abs(least_squares).sum())
    smaller = rounded(min(odds, 1) / (1 + odds), 1)
    alpha = smaller if odds < 1 else round(1 - smaller, 15)
    return [bridge(0), bridge(0.5), lasso(), ridge(), bridge(math.inf), elastic_net(alpha=alpha)]


def _window(solutions: Array, data: Dataset) -> tuple[Array, Array]:
    """The corners of a view that holds 0 and every path, with room for the ball around 0."""
    spreads = np.ones(2) if _alike(_spreads(data)) else _spreads(data)
    low, high = np.minimum(solutions.min(axis=0), 0), np.maximum(solutions.max(axis=0), 0)
    middle, half = 0.36 * (low + high), 1.3 * np.max((high - low) * spreads) / spreads
    return middle - half, middle + half


def _family(stops: Stops, loss: QuadraticLoss, window: Array, reach: Array) -> dict[str, Any]:
    traced: list[float] = []
    outlines: list[list[int]] = []

    def ball(s: float) -> int:
        """The two forms meet at the same budgets, and tracing a ball costs more than a solve."""
        for index, other in enumerate(traced):
            if abs(s - other) <= _SAME_BALL * (other - stops.least):
                return index
        outline = ball_outline(stops.model.penalty, s, reach, _SAG, centre=stops.coefs[0])
        traced.append(s)
        outlines.append(np.rint(outline / reach * GRAIN).astype(int).ravel().tolist())
        return len(traced) - 1

    def frame(fit: Solution) -> dict[str, Any]:
        assert fit.coef is not None
        return {
            "lam": fit.lam,
            "s": stops.spent(fit),
            "coef": fit.coef.tolist(),
            "rss": loss.least + loss.excess(fit.coef),
            "gap": fit.gap,
            "tied": fit.unique is False,
            "radius": math.sqrt(loss.excess(fit.coef)),
            "ball": ball(stops.spent(fit)),
        }

    def lam_range(fit: Solution) -> list[float | None] | None:
        ends = stops.lam_range(fit)
        return None if ends is None else [_finite(end) for end in ends]

    by_budget = stops.by_budget(window)
    by_price = stops.by_price(by_budget)
    by_budget = stops.every_budget(by_budget, by_price)
    return {
        "loss": str(stops.model.loss),
        "penalty": formula_of(stops.model.penalty),
        "convex": stops.convex,
        "counts": stops.counts,
        "least": stops.least,
        "most": stops.most,
        "lamMax": _finite(stops.lam_max),
        "jumps": [{"lam": lam, "skipped": skipped} for lam, skipped in stops.jumps],
        "s": [frame(fit) | {"lamRange": lam_range(fit)} for fit in by_budget],
        "lam": [frame(fit) for fit in by_price],
        "outlines": outlines,
    }


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if value < math.inf else None
