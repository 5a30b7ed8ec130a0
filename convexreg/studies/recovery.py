"""`compare_penalties`: how near each rival comes to the true coefficients of simulated data."""

from __future__ import annotations

import functools
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import EPS, Array, dense
from convexreg.core.data import Dataset, check_data
from convexreg.core.errors import located
from convexreg.core.inputs import check_vector
from convexreg.core.labels import by_name
from convexreg.core.model import Model
from convexreg.core.results.simulation import LABELS, PenaltyComparison
from convexreg.families.local.models import Local
from convexreg.families.margin.models import KernelModel
from convexreg.families.regularized.named import least_squares
from convexreg.studies.candidates import Line, grids_by_rival, label_of, named_models, of_model
from convexreg.studies.parallel import run_each
from convexreg.studies.parameters import check_grid, find_parameter, main_parameter
from convexreg.studies.paths import trace
from convexreg.studies.scoring import DEFAULT, Scoring
from convexreg.studies.simulation import generator
from convexreg.verbs import task_for

Metric = Callable[[Array, Array], Any]

_SUPPORT: dict[str, Metric] = {
    "recovered": lambda w, truth: np.array_equal(w != 0, truth != 0),
    "missed": lambda w, truth: np.sum((w == 0) & (truth != 0)),
    "spurious": lambda w, truth: np.sum((w != 0) & (truth == 0)),
}
_DISTANCE: dict[str, Metric] = {"distance": lambda w, truth: np.linalg.norm(w - truth)}
_MOST_DRAWN = 25_000_000  # entries of a simulated X
_PROBED_AT_ONCE = 500  # rows, each as long as w
_LINEAR = 1e-6  # of the predictions' size: what a linear estimator may miss by, in single precision


def compare_penalties(
    models: Any,
    *,
    grid: Mapping | None = None,
    draw: Callable | None = None,
    metrics: Mapping[str, Metric] | None = None,
    n: int = 50,
    p: int = 10,
    nonzeros: int = 3,
    correlation: float = 0.5,
    snr: float = 5.0,
    repeats: int = 20,
    seed: int = 0,
    n_jobs: int | None = None,
) -> PenaltyComparison:
    """Simulate data whose true coefficients are known, and see how near each model comes to them.

    In each repeat, every model is fitted to the same rows, and its λ or s is chosen by the error on
    as many further rows. It returns a `PenaltyComparison`. A fit that fails is counted in its
    `failed`, and the others go on.

    models: one model, a list, or a dict by name. A scikit-learn estimator is fitted as it is,
        and so is a function `f(X, y)` that returns `(coef, intercept)`. An entry that is itself a
        list counts as one rival, whose best member is taken in each repeat.
    grid: as in `cross_validate`. With a dict of models it maps a model's name to its grid, such as
        {"fused": {"lam": None, "gamma": [0, 1]}}. With one model it is that model's grid.
    draw: your own design. `draw(rng)` returns `(X, y, true_coef)`. The first half of the rows is
        fitted, and the second half tunes.
    metrics: your own scores, by name. Each is a function `f(coef, true_coef)` that gives a number.
    n, p, nonzeros, correlation, snr: the design without `draw`. Of p true coefficients, `nonzeros`
        are ±1 and the rest are 0. There are n Gaussian rows to fit and n to tune. Columns j and k
        have the correlation `correlation`^|j − k|. `snr` is the variance of the signal divided by
        that of the noise.
    repeats, seed: the number of simulated data sets, and the seed of their random numbers.
    n_jobs: the number of joblib workers.
    """
    names, rivals = named_models(models, _check_rival)
    design = _design(draw, SparseDesign(n, p, nonzeros, correlation, snr))
    own = _check_metrics(metrics) or (_DISTANCE if draw else {})
    repeats = arguments.whole_number("repeats", repeats, at_least=2)
    study = _Study(
        design, rivals, _grids(models, rivals, grid), own, arguments.whole_number("seed", seed)
    )
    rows = run_each(study.run, range(repeats), n_jobs=n_jobs, label="repeats")

    def table(entry: Callable[[_Outcome], Any], kind: type = object) -> Array:
        return np.array([[entry(outcome) for outcome in row] for row in rows], dtype=kind)

    measured = next((one.scores for row in rows for one in row if not one.failure), None)
    if measured is None:
        raise ValueError(f"Every fit failed. For {names[0]}: {rows[0][0].failure}")
    return PenaltyComparison(
        names=names,
        models=rivals,
        repeats=repeats,
        setting=str(design),
        scores={name: table(functools.partial(_score, name), float) for name in measured},
        metrics=tuple(own),
        chosen=table(lambda outcome: outcome.chosen),
        failures=table(lambda outcome: outcome.failure),
    )


class _Outcome(NamedTuple):
    """Of one rival in one repeat."""

    scores: dict[str, float]
    chosen: str | None = None
    failure: str | None = None


def _score(name: str, outcome: _Outcome) -> float:
    return outcome.scores.get(name, np.nan)


@dataclass(frozen=True)
class _Study:
    design: SparseDesign | OwnDesign
    rivals: tuple[Any, ...]
    grids: list[Any]  # of each rival; None stands for the default one
    metrics: dict[str, Metric]
    seed: int

    def run(self, repeat: int) -> list[_Outcome]:
        rng = generator(self.seed, repeat)
        with located(f"In the data of repeat {repeat}"):
            replicate = self.design.replicate(rng)
        seed = int(rng.integers(2**31))
        entries = zip(self.rivals, self.grids, strict=True)
        return [self._outcome(rival, grid, replicate, seed) for rival, grid in entries]

    def _outcome(self, rival: Any, grid: Any, replicate: Replicate, seed: int) -> _Outcome:
        stage = ""
        try:
            fit, scores = _tuned(rival, grid, replicate, seed), {}
            for name, metric in (_SUPPORT | self.metrics).items():
                stage = f" in the metric {name!r}, which must give one number"
                scores[name] = float(metric(fit.coef.copy(), replicate.truth.copy()))
        except Exception as error:  # a user's estimator or metric can raise anything
            return _Outcome({}, failure=f"{type(error).__name__}{stage}: {error}")
        if replicate.error:
            scores.setdefault("error", replicate.error(fit.coef, fit.intercept))
        return _Outcome(scores, label_of(fit.model))


def _grids(models: Any, rivals: tuple[Any, ...], grid: Any) -> list[Any]:
    """A slip in a grid is refused here, since in a repeat it would count as a fit that failed."""
    if grid is None:
        return [None] * len(rivals)
    if isinstance(models, Model):
        models, grid = {repr(models): models}, {repr(models): grid}
    if not isinstance(models, Mapping):
        raise ValueError(
            "grid needs one model, or a dict of models by name, as in "
            "compare_penalties({'mine': model}, grid={'mine': {'lam': [1, 10]}})."
        )
    for name, own in grids_by_rival(models, grid, None).items():
        for one in _candidates(models[name]):
            with located(f"For {name}"):
                if not isinstance(one, Model):
                    raise ValueError(
                        f"grid is for models, and {label_of(one)} is fitted as it is. To tune it, "
                        "give a list with one member for each setting."
                    )
                for over, values in own.items() if isinstance(own, Mapping) else [(None, own)]:
                    parameter = find_parameter(one, over)
                    if values is not None:
                        check_grid(values, parameter, one)
    return [grid.get(name) for name in models]


def _design(draw: Any, ours: SparseDesign) -> SparseDesign | OwnDesign:
    if draw is None:
        return ours
    for name, default in asdict(SparseDesign()).items():
        if getattr(ours, name) != default:
            raise ValueError(
                f"{name}={getattr(ours, name)!r} describes the built-in design, which draw "
                f"replaces. Drop {name}=, and set it inside draw."
            )
    return OwnDesign(arguments.function("draw", draw, "lambda rng: (X, y, true_coef)"))


def _check_metrics(metrics: Any) -> dict[str, Metric]:
    example = "lambda coef, true_coef: abs(coef - true_coef).max()"
    if metrics is None:
        return {}
    if not isinstance(metrics, Mapping):
        raise ValueError(f"metrics must be a dict such as {{'worst': {example}}}, got {metrics!r}.")
    for name in metrics.keys() & set(LABELS):
        raise ValueError(f"metrics has the name {name!r}, which to_frame() uses; choose another.")
    return {
        str(name): arguments.function(f"metrics[{name!r}]", metric, example)
        for name, metric in metrics.items()
    }


class Replicate(NamedTuple):
    training: Dataset
    tuning: Dataset
    truth: Array
    # (w, b) ↦ the expected squared error on a fresh row, in noise variances, if the design is known
    error: Callable[[Array, float], float] | None = None


@dataclass(frozen=True)
class SparseDesign:
    """±1 at random places, and Gaussian rows with the correlation `correlation`^|j − k|."""

    n: int = 50
    p: int = 10
    nonzeros: int = 3
    correlation: float = 0.5
    snr: float = 5.0

    def __post_init__(self) -> None:
        arguments.whole_number("n", self.n, at_least=2)
        arguments.whole_number("p", self.p, at_least=1)
        arguments.whole_number("nonzeros", self.nonzeros, at_least=1)
        arguments.number("correlation", self.correlation, at_most=0.999)
        arguments.number("snr", self.snr, positive=True)
        if self.nonzeros > self.p:
            raise ValueError(f"nonzeros must be at most p={self.p}, got {self.nonzeros}.")
        if int(self.n) * int(self.p) > _MOST_DRAWN:
            raise ValueError(
                f"n={self.n:,} by p={self.p:,} is past the limit of {_MOST_DRAWN:,} entries; "
                "simulate less."
            )

    def __str__(self) -> str:
        return (
            f"n={self.n}, p={self.p}, {self.nonzeros} non-zeros, "
            f"correlation {self.correlation:g}, signal-to-noise ratio {self.snr:g}"
        )

    def variance_along(self, w: Array) -> float:
        """wᵀΣw, the variance of xᵀw, without forming Σ."""
        from scipy.signal import lfilter

        carried = lfilter([1.0], [1.0, -self.correlation], w)
        return float(w @ (2 * carried - w))

    def rows(self, rng: np.random.Generator, w: Array, noise: float) -> Dataset:
        X = rng.standard_normal((self.n, self.p))
        for j in range(1, self.p):
            X[:, j] = self.correlation * X[:, j - 1] + np.sqrt(1 - self.correlation**2) * X[:, j]
        return Dataset(X, X @ w + rng.normal(0, noise, self.n))

    def replicate(self, rng: np.random.Generator) -> Replicate:
        truth = np.zeros(self.p)
        truth[rng.choice(self.p, self.nonzeros, replace=False)] = rng.choice([-1, 1], self.nonzeros)
        noise = np.sqrt(self.variance_along(truth) / self.snr)

        def error(w: Array, b: float) -> float:
            return 1 + (self.variance_along(w - truth) + b**2) / noise**2

        return Replicate(self.rows(rng, truth, noise), self.rows(rng, truth, noise), truth, error)


@dataclass(frozen=True)
class OwnDesign:
    draw: Callable[[np.random.Generator], Any]

    def __str__(self) -> str:
        return "data from draw(rng)"

    def replicate(self, rng: np.random.Generator) -> Replicate:
        drawn = self.draw(rng)
        if not (several := isinstance(drawn, tuple | list)) or len(drawn) != 3:
            got = f"{len(drawn)} values" if several else type(drawn).__name__
            raise ValueError(f"draw must return (X, y, true_coef), got {got}.")
        data = check_data(*drawn[:2])
        truth = by_name("true_coef", drawn[2], data.names)
        truth = check_vector("true_coef", truth, data.p, per="columns")
        if data.rows < 2:
            raise ValueError("draw must return at least 2 rows, one half to fit and one to tune.")
        training, tuning = map(data.take, np.array_split(np.arange(data.rows), 2))
        return Replicate(training, tuning, truth)


class Fit(NamedTuple):
    error: float  # on the tuning rows
    model: Any
    coef: Array
    intercept: float


def _check_rival(rival: Any) -> Any:
    """A model, an estimator, a function, or a list of them to choose among."""
    for one in _candidates(rival) or [rival]:
        estimator = all(hasattr(one, name) for name in ("fit", "predict", "get_params"))
        if isinstance(one, type) or not (estimator or _is_function(one) or _is_linear(one)):
            raise ValueError(
                "models must be penalized or constrained regressions with no basis, such as "
                "cr.lasso(), scikit-learn estimators, such as LassoCV(), or functions f(X, y) "
                "that return (coef, intercept), so that there is one coefficient for each column; "
                f"got {one!r}."
            )
    return rival


def _tuned(rival: Any, grid: Any, replicate: Replicate, seed: int) -> Fit:
    """The fit that does best on the tuning rows. Of equal ones, the first."""
    candidates, training, tuning = _candidates(rival), replicate.training, replicate.tuning
    # An estimator predicts y itself, so it is scored as least squares is.
    models = [one if isinstance(one, Model) else least_squares() for one in candidates]
    scoring = Scoring(DEFAULT, [[model] for model in models], training, np.r_[training.y, tuning.y])
    fits = []
    for candidate, model in zip(candidates, models, strict=True):
        score = functools.partial(scoring, model, training, tuning, np.arange(tuning.rows))
        if candidate is model:
            fits += [_best_on(line, replicate, score) for line in _lines(model, grid, training)]
        elif _is_function(candidate):
            fits.append(_called(candidate, replicate, score))
        else:
            fits.append(_as_it_is(candidate, replicate, score, seed))
    return min(fits, key=lambda fit: fit.error)


def _candidates(rival: Any) -> list[Any]:
    return list(rival) if isinstance(rival, list | tuple) else [rival]


def _is_function(rival: Any) -> bool:
    """One of ours, such as `cr.lasso`, is a model that lacks its parentheses."""
    ours = (getattr(rival, "__module__", None) or "").startswith("convexreg.")
    return callable(rival) and not (ours or hasattr(rival, "fit"))


def _is_linear(model: Any) -> bool:
    other = isinstance(model, KernelModel | Local)
    return isinstance(model, Model) and not other and model.basis is None


def _lines(model: Any, grid: Any, training: Dataset) -> list[Line]:
    if grid is None:  # the path makes its default grid from what it has worked out anyway
        return [Line(model, None if getattr(model, "has_no_penalty", 0) else main_parameter(model))]
    return of_model(model, training, grid, None).lines


def _best_on(line: Line, replicate: Replicate, score: Callable) -> Fit:
    model, training, tuning = line.model, replicate.training, replicate.tuning
    if (parameter := line.parameter) is None:
        fit: Any = task_for(model, training).solve("auto")
        return Fit(score(fit.predict(tuning.X)[None])[0], model, fit.coef, fit.intercept)
    path: Any = trace(model, training, parameter, line.grid, trim=line.trim)
    errors = score(path.predict(tuning.X))
    best = errors.argmin()
    chosen = parameter.set_in(model, path.grid[best])
    return Fit(errors[best], chosen, path.coef[best], path.intercept[best])


def _called(function: Callable, replicate: Replicate, score: Callable) -> Fit:
    training = replicate.training
    returned = function(training.X.copy(), training.y.copy())
    if not isinstance(returned, tuple | list) or len(returned) != 2 or not np.ndim(returned[0]):
        raise ValueError(
            f"{label_of(function)} must return (coef, intercept), got {reprlib.repr(returned)}."
        )
    coef = by_name("coef", returned[0], training.names)
    coef = check_vector("coef", coef, training.p, per="columns").copy()
    intercept = float(check_vector("intercept", np.ravel(returned[1]), 1, per="intercept")[0])
    return Fit(score((replicate.tuning.X @ coef + intercept)[None])[0], function, coef, intercept)


def _as_it_is(estimator: Any, replicate: Replicate, score: Callable, seed: int) -> Fit:
    from sklearn.base import clone

    training, tuning, fitted = replicate.training, replicate.tuning, clone(estimator)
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
