"""The exact mean and variance of predictions that are linear in y."""

from dataclasses import replace

import numpy as np

from convexreg.core.arrays import Array, Matrix, dense
from convexreg.core.data import Dataset
from convexreg.core.model import Model
from convexreg.families.regularized.models import Penalized
from convexreg.families.regularized.problem_data import ProblemData
from convexreg.solving.method import Effort
from convexreg.verbs import task_for

MAX_SOLVES = 1000
MAX_ENTRIES = 25_000_000
_EFFORT = Effort(tol=1e-5)  # these fits are exact ones, whose gaps are relative to a small floor


def exact_moments(model: Model, truth: Dataset, queries: Matrix) -> tuple[Array, Array] | None:
    """At each query, the mean prediction and its variance under noise of variance 1.

    None if the model is not known to be linear in y, or is too large. NaN if rounding wins.
    """
    if hasattr(model.basis, "fit") or model.without_labels().unbuilt:  # each may use y
        return None
    task = task_for(model, truth)
    features = queries if task.inputs.basis is None else task.inputs.basis(queries)
    if moments := task.exact_moments(features):
        return moments
    data = task.data
    too_large = min(data.rows, data.p) > MAX_SOLVES or data.rows * data.p > MAX_ENTRIES
    if too_large or not _is_quadratic(task.model, data):
        return None

    def predictions(y: Array) -> Array:
        fit = task_for(model, replace(truth, y=y)).solve("auto", _EFFORT, strict=False)
        return fit.predict_features(features) + (0 if fit.converged else np.nan)

    # The fit sees y only through Σuy and Xᵀ(uy), so only the noise in those directions reaches it.
    X = dense(data.X)
    seen = np.column_stack([np.ones(data.rows), X - X.mean(axis=0)]) * data.u[:, None]
    variance = sum(predictions(direction) ** 2 for direction in np.linalg.qr(seen)[0].T)
    return predictions(truth.y), np.asarray(variance)


def _is_quadratic(model: Model, data: Dataset) -> bool:
    return (
        isinstance(model, Penalized)
        and model.loss.is_squared
        and model.constraints is None
        and (
            (of := ProblemData(model, data)).penalty.root is not None or of.ridge_weight is not None
        )
    )
