"""What the second view draws: support vector regression on the first column, at each ε and C."""

from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np

from convexreg.core.arrays import rounded
from convexreg.core.data import Dataset
from convexreg.core.errors import InfeasibleError, located
from convexreg.core.results.solution import Solution
from convexreg.explorer.stops import round_stops
from convexreg.families.margin.models import svr
from convexreg.verbs import solve

MAX_ROWS = 40  # more points would hide their slacks
WIDTHS, PRICES = 21, 17
_DIGITS = 4  # of each ε
_PLACES = {"inside": "i", "on": "e", "outside": "o"}


def tube_view(data: Dataset) -> dict[str, Any]:
    shown = _few_rows(data)
    x, y = shown.X[:, 0], shown.y
    height = np.ptp(y) or np.ptp(data.y)
    step = rounded(0.5 * height / (WIDTHS - 1), 2)
    widths = round_stops(step * np.arange(WIDTHS), digits=_DIGITS)
    least, forcing = _narrowest(shown)
    # Rounded up, the least ε is a stop of its own: the first at which the hard tube fits.
    first_fit = float(Context(_DIGITS, ROUND_CEILING).create_decimal(repr(least)))
    widths = np.union1d(widths, first_fit)
    # |w| is at most CΣu|x − x̄|, so near this C the line can first climb the whole picture.
    pull = shown.u @ np.abs(x - np.average(x, weights=shown.u))
    prices = round_stops(height / np.ptp(x) / pull * np.geomspace(0.05, 100, PRICES), digits=2)
    return {
        "x": x.tolist(),
        "y": y.tolist(),
        "rows": data.rows,
        "weighted": shown.weights is not None,
        "minEpsilon": least,
        "forcing": forcing,
        "narrowest": widths.tolist().index(first_fit),
        "epsilon": widths.tolist(),
        "C": [*prices.tolist(), None],
        "frames": [[_frame(shown, epsilon, C) for C in (*prices, None)] for epsilon in widths],
    }


def _few_rows(data: Dataset) -> Dataset:
    """The middle row of each of some equal runs along x. The extremes would own the picture."""
    order, count = np.argsort(data.X[:, 0], kind="stable"), min(data.rows, MAX_ROWS)
    rows = order[((np.arange(count) + 0.5) * data.rows / count).astype(int)]
    if not np.ptp(data.X[rows, 0]):  # as for a rare indicator
        rows[[0, -1]] = order[[0, -1]]
    return data.take(rows)


def _narrowest(data: Dataset) -> tuple[float, list[int]]:
    """The least ε at which a hard tube holds every row, and the rows that force it."""
    try:
        _fit(data, 0.0, None)
    except InfeasibleError as error:
        if error.min_epsilon is None or error.points is None:
            raise
        return float(error.min_epsilon), error.points.tolist()
    return 0.0, []


def _fit(data: Dataset, epsilon: float, C: float | None) -> Solution:
    model = svr(epsilon, C=C)
    with located(f"For {model!r}"):
        return solve(model, data.X[:, :1], data.y, method="auto", sample_weight=data.weights)


def _frame(data: Dataset, epsilon: float, C: float | None) -> dict[str, Any] | None:
    """None where no line fits a hard tube."""
    try:
        fit = _fit(data, epsilon, C)
    except InfeasibleError:
        return None
    assert fit.coef is not None
    assert fit.place is not None
    assert fit.support_indices is not None
    return {
        "w": fit.coef[0],
        "b": fit.intercept,
        "bRange": None if fit.unique else fit.intercept_range,
        "slack": 0.0 if fit.slack is None else float(data.u @ fit.slack),
        "objective": fit.objective,
        "gap": fit.gap,
        "support": fit.support_indices.tolist(),
        "place": "".join(_PLACES[place] for place in fit.place),
    }
