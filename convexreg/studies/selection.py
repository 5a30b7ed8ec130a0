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
from convexreg.core.data import Dataset
from convexreg.core.model import check_model, models_only
from convexreg.core.results.path import Path
from convexreg.core.results.tuning import Selection
from convexreg.families.regularized.named import least_squares
from convexreg.families.regularized.sensitivity.jacobian import learns_parts
from convexreg.losses import Loss, Squared
from convexreg.losses.on_data import LossOnData
from convexreg.studies import candidates
from convexreg.studies.candidates import Order
from convexreg.studies.parameters import find_parameter
from convexreg.studies.paths import trace
from convexreg.studies.scoring import loss_of, total_deviance
from convexreg.studies.validation import cross_validate
from convexreg.verbs import data_for, task_for

# Each takes the deviance over σ², the degrees of freedom, n, and the number of intercepts.
_CRITERIA: dict[str, Callable[[Array, Array, float, int], Array]] = {
    "aic": lambda d, df, n, b: d + 2 * df,
    "bic": lambda d, df, n, b: d + math.log(n) * df,
    "cp": lambda d, df, n, b: d - n + 2 * (df + b),
    "gcv": lambda d, df, n, b: np.where(n - df - b > _SPARE, n * d / (n - df - b) ** 2, np.inf),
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
    method: str | None = "auto",
    sample_weight: Any = None,
    offset: Any = None,
) -> Selection:
    """Choose a parameter by a criterion such as BIC, and return a `Selection`.

    Each candidate is fitted to all the rows. Its score is its RSS with a charge for its degrees of
    freedom df, which for the lasso is the number of non-zero coefficients. Lower is better.

    criterion: "aic" is RSS/σ² + 2·df, "bic" is RSS/σ² + log(n)·df, "cp" is RSS/σ² − n + 2k, and
        "gcv" is (RSS/n)/(1 − k/n)², where k is df plus 1 for an intercept. Under another
        smooth loss, its deviance takes the place of the RSS.
    grid, over, method: as in `cross_validate`.
    noise: σ, the standard deviation of the noise. By default it is estimated from least squares or,
        with too few rows for that, from the fit that cross-validation chooses. "gcv" needs none,
        and for labels and counts it is 1.
    """
    method = "auto" if method is None else method
    criterion = arguments.choice("criterion", criterion, _CRITERIA)
    noise = None if noise is None else arguments.number("noise", noise, positive=True)
    data = check_model(model).responses(data_for(model, X, y, sample_weight, offset))
    loss = _smooth_loss(model, data)
    if grid is None and over is None:
        find_parameter(model, None)  # refuses a model with nothing to choose
    listed = candidates.of_model(model, data, grid, over, trim=method == "auto")
    if any(loss_of(each, data) != loss for each in listed.with_each_loss()) and not model.unbuilt:
        raise ValueError(
            "The candidates have different losses, whose deviances cannot be compared. Use "
            "cr.cross_validate, with an error such as scoring='mae'."
        )
    paths = [
        trace(line.model, data, line.parameter, line.grid, method, trim=line.trim)
        for line in listed.lines
        if line.parameter
    ]
    values = listed.lines[0].grid
    deviances, df = np.stack([_measured(path, loss, values, data) for path in paths], axis=1)
    if not (kept := ~np.isnan(deviances).any(axis=0)).all():
        listed = listed.keeping(kept, next(path.notes[0] for path in paths if path.notes))
    deviances, df = (each[:, kept].ravel()[listed.order()] for each in (deviances, df))
    models, order, notes = listed.models(), Order(listed), listed.notes
    if unknown := np.count_nonzero(np.isnan(df)):
        notes += (f"{unknown} of the candidates have no known df, and were skipped.",)
    if noise is None and not loss.of_residuals:  # minus a log-likelihood, which has its own scale
        noise = 1.0
    if criterion != "gcv" and noise is None:
        options = {"grid": grid, "over": over, "method": method, "sample_weight": data.weights}
        tune = functools.partial(cross_validate, model, data.X, data.y, **options)
        noise, source = _noise(models[np.nanargmax(df)], loss, data, tune)
        notes += (f"The noise was estimated from {source}.",)
    unit = 1.0 if criterion == "gcv" or noise is None else noise**2
    with np.errstate(divide="ignore", invalid="ignore"):
        responses = 1 if loss.of_classes else data.k
        intercepts = model.intercept * (data.k - loss.of_classes)
        scores = _CRITERIA[criterion](deviances / unit, df, data.n * responses, intercepts)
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
        deviance=deviances,
        rss=deviances if loss.is_squared else None,
        noise=None if criterion == "gcv" else noise,
        notes=notes + order.notes(best) + (FIXED_WEIGHTS,) * learns_parts(model),
    )


def _smooth_loss(model: Any, data: Dataset) -> Loss:
    if task_for(model, data).sensitivity() is None:
        raise ValueError(
            "select needs degrees of freedom, which are known for a penalty under a smooth loss, "
            f"such as Squared(), Huber() or Logistic(), and not for {model!r}. Use "
            "cr.cross_validate."
        )
    if data.n <= 1 + model.intercept:
        raise ValueError(
            f"select takes n to be the total weight of the rows, which is only {data.n:g}. "
            "Scale sample_weight so that it sums to the number of observations."
        )
    return loss_of(model, data)


def _measured(path: Path, loss: Loss, grid: Any, data: Dataset) -> Array:
    """The deviance and df at each point of the grid, with NaN where the path has none."""
    if path.df is None:
        raise ValueError(f"These values of {path.over} give no degrees of freedom; choose others.")
    measured = np.full((2, len(grid)), np.nan)
    reached = np.isin(grid, path.grid) if len(path.grid) < len(grid) else slice(None)
    measured[:, reached] = (
        total_deviance(_unscaled(loss), data.y, data.u, path.predict(data.X)),
        path.df,
    )
    return measured


def _unscaled(loss: Loss) -> Loss:
    """However the squared loss is scaled, its deviance is the RSS."""
    return Squared() if loss.is_squared else loss


def _noise(richest: Any, loss: Loss, data: Dataset, tune: Callable) -> tuple[float, str]:
    """From a fit with little bias, and which fit that is.

    σ² is Σℓ′²/Σℓ″·n/(n − k), which under the squared loss is RSS/(n − k). Ronchetti (1985), "Robust
    model selection in regression".
    """
    counted, loss = np.count_nonzero(data.u), _unscaled(loss)
    if (rows := LossOnData(loss, data.y, data.u)).rowwise is None:
        raise ValueError(
            "select cannot estimate the noise under a loss that ties the residuals together. Pass "
            "noise=, or use criterion='gcv' or cr.cross_validate."
        )

    def estimate(model: Any) -> float | None:
        fit = task_for(model, data).solve("auto")
        used = (fit.df or 0.0) / data.k + model.intercept
        if min(counted, data.n) - used < _FEWEST_LEFT:
            return None
        eta = fit.predict(data.X)
        slopes = np.divide(rows.slopes(eta).T, rows.weights, out=0 * eta.T, where=data.u > 0)
        curvature = rows.second_derivatives(eta).sum() / rows.weights.sum()
        variance = loss.factor(1) * np.sum(slopes**2 @ data.u) / (data.n - used)
        return math.sqrt(variance / curvature) if curvature else None

    noise, source = None, "the residuals of least squares"
    source = source if loss.is_squared else "the residuals of the fit without a penalty"
    if getattr(richest, "kernel", None) is None:
        noise = estimate(least_squares(basis=richest.basis, intercept=richest.intercept, loss=loss))
    if noise is None and counted > _FEWEST_LEFT:
        choice, source = tune(cv=min(_FOLDS, counted)), "the fit that cross-validation chooses"
        noise = estimate(choice.best) or (choice.one_se and estimate(choice.one_se))
    if noise is None or noise <= _ROUNDINGS * EPS * np.abs(data.y[data.u > 0]).max():
        raise ValueError(
            f"The noise cannot be estimated, since too little error is left in {source}. "
            "Pass its standard deviation as noise=, or use criterion='gcv'."
        )
    return noise, source
