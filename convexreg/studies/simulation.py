"""`bias_variance`: the error of a model, split into noise, bias² and variance."""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import Array, Matrix, dense
from convexreg.core.data import Dataset, check_data
from convexreg.core.errors import located
from convexreg.core.inputs import check_matrix, check_new_rows, check_vector, is_table
from convexreg.core.labels import check_row_order
from convexreg.core.model import Model, models_only
from convexreg.core.results.simulation import BiasVariance
from convexreg.families.regularized.models import Penalized
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.families.regularized.sensitivity.jacobian import learns_parts
from convexreg.solving.method import Effort
from convexreg.studies.candidates import named_models
from convexreg.studies.parallel import run_each
from convexreg.verbs import task_for

MAX_PREDICTIONS = 50_000_000  # of one model, which are held together
_REPEATS_A_PIECE = 10
_MOST_SOLVES, _MOST_ENTRIES = 1000, 25_000_000  # for the exact moments
_EFFORT = Effort(tol=1e-5)  # these fits are exact ones, whose gaps are relative to a small floor


@dataclass(frozen=True, eq=False)
class _Experiment:
    truth: Dataset  # the training rows, with y free of noise
    queries: Matrix
    targets: Array  # the truth at the queries
    shares: Array  # of each query in a mean
    noise: float
    seed: int

    def draw(self, repeat: int) -> tuple[Array, Array]:
        """The noise on the training rows, and the fresh noise at the queries."""
        rng = generator(self.seed, repeat)
        training = rng.normal(0, self.noise, self.truth.rows)
        return training, rng.normal(0, self.noise, len(self.targets))

    def errors(self, model: Model, repeats: range) -> Array:
        """Predictions less the truth, a row for each repeat."""
        rows = []
        for repeat in repeats:
            data = replace(self.truth, y=self.truth.y + self.draw(repeat)[0])
            fit = task_for(model, data).solve("auto")
            rows.append(fit.predict_mean(self.queries) - self.targets)
        return np.array(rows)


@models_only
def bias_variance(
    models: Any,
    X: Any,
    truth: Any,
    noise: float,
    *,
    at: Any = None,
    repeats: int = 200,
    seed: int = 0,
    n_jobs: int | None = None,
    sample_weight: Any = None,
) -> BiasVariance:
    """Split the error into its parts: E(y − ŷ)² = noise² + (truth − Eŷ)² + Var ŷ.

    It simulates y = truth(X) + noise many times, refits each model, and returns a `BiasVariance`.

    models: one model, a list, or a dict by name. All see the same simulated data.
    X: the training rows, which stay fixed.
    truth: a function from rows to their true values. Without `at`, the values at X will do.
    noise: the standard deviation of the Gaussian noise.
    at: the points at which to measure the error; by default the rows of X, with their weights.
    repeats, seed: the number of simulated data sets, and the seed of their noise.
    n_jobs: the number of joblib workers.
    """
    names, listed = named_models(models)
    repeats = arguments.whole_number("repeats", repeats, at_least=3)
    noise, seed = arguments.number("noise", noise), arguments.whole_number("seed", seed)
    table = is_table(X) and any(model.takes_table for model in listed)
    count = len(X) if table else check_matrix(X)[0].shape[0]
    data = check_data(X, _true_values(truth, X, count), sample_weight, table=table)
    if at is None:
        queries = data.take(np.flatnonzero(data.u))
    elif callable(truth):
        try:
            rows = check_new_rows(at, data.p, data.names, table=table)
        except ValueError as error:
            raise ValueError(f"at must be rows like those of X. As rows: {error}") from None
        queries = Dataset(rows, _true_values(truth, at, rows.shape[0]))
    else:
        raise ValueError("With at=, truth must be a function of the rows, not their values at X.")
    if repeats * queries.rows > MAX_PREDICTIONS:
        raise ValueError(
            f"repeats={repeats:,} at {queries.rows:,} query points is past the limit of "
            f"{MAX_PREDICTIONS:,} predictions. Use fewer repeats, or fewer points through at=."
        )
    experiment = _Experiment(data, queries.X, queries.y, queries.u / queries.n, noise, seed)
    fresh = np.array([experiment.draw(repeat)[1] for repeat in range(repeats)])
    pieces = [range(repeats)[k : k + _REPEATS_A_PIECE] for k in range(0, repeats, _REPEATS_A_PIECE)]

    figures = []
    for name, model in zip(names, listed, strict=True):
        with located(f"For {name}"):
            simulate = functools.partial(experiment.errors, model)
            errors = np.vstack(run_each(simulate, pieces, n_jobs=n_jobs, label=name))
            figures.append(_split(errors, fresh, experiment.shares) | _exact(model, experiment))
    drawn = fresh**2 @ experiment.shares
    return BiasVariance(
        names=names,
        models=listed,
        repeats=repeats,
        noise_variance=float(drawn.mean()),
        noise_variance_se=float(standard_error(drawn)),
        **{key: np.array([one[key] for one in figures]) for key in figures[0]},
    )


def _true_values(truth: Any, X: Any, rows: int) -> Array:
    if not callable(truth):
        check_row_order(X=X, truth=truth)
        return check_vector("truth", truth, rows)
    given = np.array(X, dtype=float) if isinstance(X, list | tuple | range) else copy.deepcopy(X)
    values = truth(given)
    check_row_order(X=X, **{"truth(X)": values})
    return check_vector("truth(X)", values, rows)


def _split(errors: Array, fresh: Array, shares: Array) -> dict[str, Any]:
    """The standard errors of bias² and variance are the jackknife's, over the repeats.

    Efron and Stein (1981), "The jackknife estimate of variance".
    """
    count, bias = len(errors), errors.mean(axis=0)
    scatter = (errors - bias) ** 2 @ shares
    variance = scatter.sum() / (count - 1)
    variances = (scatter.sum() - scatter * count / (count - 1)) / (count - 2)
    # The square of a mean of noisy predictions is too large by the variance of that mean.
    biases = (bias - (errors - bias) / (count - 1)) ** 2 @ shares - variances / (count - 1)
    totals, remainders = (fresh - errors) ** 2 @ shares, -2 * fresh * errors @ shares
    return {
        "bias2": bias**2 @ shares - variance / count,
        "bias2_se": (count - 1) * standard_error(biases),
        "variance": variance,
        "variance_se": (count - 1) * standard_error(variances),
        "error": totals.mean(),
        "error_se": standard_error(totals),
        "remainder": remainders.mean(),
        "remainder_se": standard_error(remainders),
    }


def _exact(model: Model, experiment: _Experiment) -> dict[str, Any]:
    moments = _exact_moments(model, experiment.truth, experiment.queries)
    mean, variance = moments or (np.full(len(experiment.targets), np.nan),) * 2
    return {
        "exact_bias2": (mean - experiment.targets) ** 2 @ experiment.shares,
        "exact_variance": experiment.noise**2 * variance @ experiment.shares,
    }


def _exact_moments(model: Model, truth: Dataset, queries: Matrix) -> tuple[Array, Array] | None:
    """At each query, the mean prediction and its variance under noise of variance 1.

    None if the model is not known to be linear in y, or is too large. NaN if rounding wins.
    """
    if model.takes_table or learns_parts(model):  # each may use y
        return None
    task = task_for(model, truth)
    features = task.inputs.features(queries)
    if moments := task.exact_moments(features):
        return moments
    data = task.data
    too_large = min(data.rows, data.p) > _MOST_SOLVES or data.rows * data.p > _MOST_ENTRIES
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
        and model.penalty.convex
        and model.loss.is_squared
        and model.constraints is None
        and (
            (of := ProblemData(model, data)).penalty.root is not None or of.ridge_weight is not None
        )
    )


def generator(seed: int, repeat: int) -> np.random.Generator:
    """The same for every model and on every worker."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(repeat,)))


def standard_error(samples: Array) -> Array:
    """Of the mean along the first axis."""
    return np.std(samples, axis=0, ddof=1) / np.sqrt(len(samples))
