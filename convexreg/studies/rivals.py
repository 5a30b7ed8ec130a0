"""The rivals of `compare_penalties`: each is fitted on some rows, and tuned on others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.arrays import EPS, Array, dense
from convexreg.core.data import Dataset
from convexreg.core.model import Model
from convexreg.families.local.models import Local
from convexreg.families.margin.models import KernelModel
from convexreg.families.regularized.named import least_squares
from convexreg.studies.designs import Sample
from convexreg.studies.parameters import main_parameter
from convexreg.studies.paths import trace
from convexreg.studies.scoring import DEFAULT, Scoring
from convexreg.verbs import task_for

_PROBED_AT_ONCE = 500  # rows, each as long as w
_LINEAR = 1e-6  # of the predictions' size: what a linear estimator may miss by, in single precision


class Fit(NamedTuple):
    error: float  # on the tuning rows
    model: Any
    coef: Array
    intercept: float


def check_rival(rival: Any) -> Any:
    """A model, an estimator, or a list of them to choose among."""
    for one in _candidates(rival) or [rival]:
        estimator = all(hasattr(one, name) for name in ("fit", "predict", "get_params"))
        if isinstance(one, type) or not (estimator or _has_a_coefficient_a_column(one)):
            raise ValueError(
                "models must be penalized or constrained regressions with no basis, such as "
                "cr.lasso(), or scikit-learn estimators, such as LassoCV(), so that there is "
                f"one coefficient for each column; got {one!r}."
            )
    return rival


def tuned(rival: Any, sample: Sample, seed: int) -> Fit:
    """The fit that does best on the tuning rows. Of equal ones, the first."""
    candidates, training, tuning = _candidates(rival), sample.training, sample.tuning
    # An estimator predicts y itself, so it is scored as least squares is.
    models = [one if isinstance(one, Model) else least_squares() for one in candidates]
    scoring = Scoring(DEFAULT, [[model] for model in models], training, np.r_[training.y, tuning.y])
    fits = []
    for candidate, model in zip(candidates, models, strict=True):
        score = functools.partial(scoring, model, training, tuning, np.arange(tuning.rows))
        if candidate is model:
            fits.append(_along_its_path(model, sample, score))
        else:
            fits.append(_as_it_is(candidate, sample, score, seed))
    return min(fits, key=lambda fit: fit.error)


def _candidates(rival: Any) -> list[Any]:
    return list(rival) if isinstance(rival, list | tuple) else [rival]


def _has_a_coefficient_a_column(model: Any) -> bool:
    other = isinstance(model, KernelModel | Local)
    return isinstance(model, Model) and not other and model.basis is None


def _along_its_path(model: Any, sample: Sample, score: Callable) -> Fit:
    training, tuning = sample.training, sample.tuning
    if getattr(model, "unpenalized", False) or (parameter := main_parameter(model)) is None:
        fit: Any = task_for(model, training).solve("auto")
        return Fit(score(fit.predict(tuning.X)[None])[0], model, fit.coef, fit.intercept)
    path: Any = trace(model, training, parameter, None)
    errors = score(path.predict(tuning.X))
    best = errors.argmin()
    chosen = parameter.set_in(model, path.grid[best])
    return Fit(errors[best], chosen, path.coef[best], path.intercept[best])


def _as_it_is(estimator: Any, sample: Sample, score: Callable, seed: int) -> Fit:
    from sklearn.base import clone

    training, tuning, fitted = sample.training, sample.tuning, clone(estimator)
    settings = fitted.get_params()
    unseeded = [key for key in settings if key.endswith("random_state") and settings[key] is None]
    # Copies, because an estimator may write into its input, which the other rivals share.
    fitted.set_params(**dict.fromkeys(unseeded, seed)).fit(training.X.copy(), training.y.copy())
    predicted = np.ravel(fitted.predict(tuning.X.copy()))
    coef = np.ravel(dense(fitted.coef_)) if hasattr(fitted, "coef_") else _slopes(fitted, tuning)
    if coef.shape != (tuning.p,) or not np.isfinite(np.r_[coef, predicted]).all():
        raise ValueError(f"{estimator!r} did not give a finite coefficient for each column.")
    intercept = float(np.mean(predicted - tuning.X @ coef))
    return Fit(score(predicted[None])[0], estimator, coef, intercept)


def _slopes(fitted: Any, data: Dataset) -> Array:
    """Read from the predictions, so that a pipeline's are in the units of the original columns."""
    sizes = np.ravel(dense(abs(data.X).max(axis=0)))
    sizes = np.where(sizes > 0, sizes, 1.0)
    at_zero, predicted = (np.ravel(fitted.predict(X)) for X in (0 * data.X[[0]], data.X.copy()))
    probes = (
        sizes * np.eye(min(_PROBED_AT_ONCE, data.p - first), data.p, first)
        for first in range(0, data.p, _PROBED_AT_ONCE)
    )
    changes = np.concatenate([np.ravel(fitted.predict(rows)) for rows in probes]) - at_zero
    size = np.abs(changes).sum() + np.abs(at_zero[0])
    slopes = np.where(np.abs(changes) > 16 * EPS * size, changes, 0.0) / sizes
    if not np.abs(data.X @ slopes + at_zero - predicted).max() <= _LINEAR * size:
        raise ValueError(
            f"{type(fitted).__name__} has no coef_ and does not predict Xw + b, so it has no "
            "coefficients to compare with the true ones. Use a linear estimator."
        )
    return slopes
