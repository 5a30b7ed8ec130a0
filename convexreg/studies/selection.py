"""`select`: a choice along a path by an information criterion, with no held-out rows.

Akaike (1974), "A new look at the statistical model identification"; Schwarz (1978), "Estimating the
dimension of a model"; Mallows (1973), "Some comments on Cp"; Craven and Wahba (1979), "Smoothing
noisy data with spline functions".
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import EPS, Array
from convexreg.core.data import Dataset, check_data
from convexreg.core.model import check_model, models_only
from convexreg.core.results.path import Path
from convexreg.core.results.tuning import Selection
from convexreg.families.regularized.named import least_squares
from convexreg.studies import candidates
from convexreg.studies.candidates import Order
from convexreg.studies.parameters import find_parameter
from convexreg.studies.paths import trace
from convexreg.studies.validation import cross_validate
from convexreg.verbs import task_for

# Each takes RSS/σ², the degrees of freedom, n, and 1 if there is an intercept.
_CRITERIA: dict[str, Callable[[Array, Array, float, int], Array]] = {
    "aic": lambda rss, df, n, b: rss + 2 * df,
    "bic": lambda rss, df, n, b: rss + math.log(n) * df,
    "cp": lambda rss, df, n, b: rss - n + 2 * (df + b),
    "gcv": lambda rss, df, n, b: np.where(n - df - b > _SPARE, n * rss / (n - df - b) ** 2, np.inf),
}
_SPARE = 1e-6  # degrees of freedom: with fewer left, a fit interpolates and GCV is 0/0
_FEWEST_LEFT = 3  # degrees of freedom; σ from fewer can be wrong by a factor of ten
_FOLDS = 10
_ROUNDINGS = 100  # residuals within so many roundings of y are no noise

FIXED_WEIGHTS = (
    "df is that of the fit with its data-built parts, such as adaptive weights, held fixed. This "
    "is the usual criterion for the adaptive lasso; cross_validate also charges for making them."
)


@models_only
def select(
    model: Any,
    X: Any,
    y: Any,
    *,
    criterion: str = "bic",
    grid: Any = None,
    over: str | None = None,
    noise: float | None = None,
    method: str = "auto",
    sample_weight: Any = None,
    offset: Any = None,
) -> Selection:
    """Choose a parameter by a criterion such as BIC, and return a `Selection`.

    Each candidate is fitted to all the rows. Its score is its RSS with a charge for its degrees of
    freedom df, which for the lasso is the number of non-zero coefficients. Lower is better.

    criterion: "aic" is RSS/σ² + 2·df, "bic" is RSS/σ² + log(n)·df, "cp" is RSS/σ² − n + 2k, and
        "gcv" is (RSS/n)/(1 − k/n)², where k is df plus 1 for an intercept.
    grid, over, method: as in `cross_validate`.
    noise: σ, the standard deviation of the noise. By default it is estimated from least squares or,
        with too few rows for that, from the fit that cross-validation chooses. "gcv" needs none.
    """
    criterion = arguments.choice("criterion", criterion, _CRITERIA)
    noise = None if noise is None else arguments.number("noise", noise, positive=True)
    data = check_model(model).responses(check_data(X, y, sample_weight, offset))
    _require_freedom(model, data)
    if grid is None and over is None:
        find_parameter(model, None)  # refuses a model with nothing to choose
    listed = candidates.of_model(model, data, grid, over, trim=method == "auto")
    paths = [
        trace(line.model, data, line.parameter, line.grid, method, trim=line.trim)
        for line in listed.lines
        if line.parameter
    ]
    rss, df = np.stack([_measured(path, listed.lines[0].grid, data) for path in paths], axis=1)
    if not (kept := ~np.isnan(rss).any(axis=0)).all():
        listed = listed.keeping(kept, next(path.notes[0] for path in paths if path.notes))
    rss, df = (each[:, kept].ravel()[listed.order()] for each in (rss, df))
    models, order, notes = listed.models(), Order(listed), listed.notes
    if unknown := np.count_nonzero(np.isnan(df)):
        notes += (f"{unknown} of the candidates have no known df, and were skipped.",)
    if criterion != "gcv" and noise is None:
        options = {"grid": grid, "over": over, "method": method, "sample_weight": data.weights}
        tune = functools.partial(cross_validate, model, data.X, data.y, **options)
        noise, source = _noise(models[np.nanargmax(df)], data, tune)
        notes += (f"The noise was estimated from {source}.",)
    unit = 1.0 if criterion == "gcv" or noise is None else noise**2
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = _CRITERIA[criterion](rss / unit, df, data.n, int(model.intercept))
    best = order.best(np.where(np.isnan(scores), np.inf, scores))
    return Selection(
        best=models[best],
        best_index=best,
        models=models,
        over=listed.over,
        grid=listed.grid,
        strength=None if order.strength is None else listed.name,
        criterion=criterion,
        scores=scores,
        df=df,
        rss=rss,
        noise=None if criterion == "gcv" else noise,
        notes=notes + order.notes(best) + (FIXED_WEIGHTS,) * bool(model.without_labels().unbuilt),
    )


def _require_freedom(model: Any, data: Dataset) -> None:
    if task_for(model, data).freedom() is None:
        raise ValueError(
            "select needs degrees of freedom, which are known for a penalty under the squared "
            f"loss, and not for {model!r}. Use cr.cross_validate."
        )
    if data.n <= 1 + model.intercept:
        raise ValueError(
            f"select takes n to be the total weight of the rows, which is only {data.n:g}. "
            "Scale sample_weight so that it sums to the number of observations."
        )


def _measured(path: Path, grid: Any, data: Dataset) -> Array:
    """The RSS and df at each point of the grid, with NaN where the path has dropped the point."""
    if path.df is None:
        raise ValueError(f"These values of {path.over} give no degrees of freedom; choose others.")
    measured = np.full((2, len(grid)), np.nan)
    reached = np.isin(grid, path.grid) if len(path.grid) < len(grid) else slice(None)
    measured[:, reached] = (data.y - path.predict(data.X)) ** 2 @ data.u, path.df
    return measured


def _noise(richest: Any, data: Dataset, tune: Callable) -> tuple[float, str]:
    """√(RSS/(n − k)) of a fit with little bias, and which fit that is."""
    counted = np.count_nonzero(data.u)

    def estimate(model: Any) -> float | None:
        fit = task_for(model, data).solve("auto")
        used = (fit.df or 0.0) + model.intercept
        if min(counted, data.n) - used < _FEWEST_LEFT:
            return None
        return math.sqrt((data.y - fit.predict(data.X)) ** 2 @ data.u / (data.n - used))

    noise, source = None, "the residuals of least squares"
    if getattr(richest, "kernel", None) is None:
        noise = estimate(least_squares(basis=richest.basis, intercept=richest.intercept))
    if noise is None and counted > _FEWEST_LEFT:
        choice, source = tune(cv=min(_FOLDS, counted)), "the fit that cross-validation chooses"
        noise = estimate(choice.best) or (choice.one_se and estimate(choice.one_se))
    if noise is None or noise <= _ROUNDINGS * EPS * np.abs(data.y[data.u > 0]).max():
        raise ValueError(
            f"The noise cannot be estimated, since too little error is left in {source}. "
            "Pass its standard deviation as noise=, or use criterion='gcv'."
        )
    return noise, source
