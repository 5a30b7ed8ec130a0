"""`cross_validate`: the held-out error of many candidates, and the choice among them."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset, check_data
from convexreg.core.errors import located
from convexreg.core.model import Model, check_model, models_only
from convexreg.core.results.tuning import CrossValidation
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.core.y_readers import Responses
from convexreg.studies import candidates, leave_one_out
from convexreg.studies.candidates import Candidates, Line, choose, choose_among, rank
from convexreg.studies.folds import Fold, for_fold, is_approximate, is_rescaled, make_folds
from convexreg.studies.leaks import refuse_leaks, refuse_tied_losses
from convexreg.studies.parallel import run_each
from convexreg.studies.paths import along, followed, left_out, trace
from convexreg.studies.scoring import DEFAULT, Scoring, with_loss
from convexreg.verbs import effort_for, task_for

_LOCAL = "Some fits are local optima: no small change improves them, but a better fit may exist."


@models_only
def cross_validate(
    model_or_models: Model | Iterable[Model] | Mapping[Any, Model],
    X: Any,
    y: Any,
    *,
    grid: Any = None,
    over: str | None = None,
    cv: Any = 10,
    rescale: bool = True,
    seed: int = 0,
    scoring: Any = DEFAULT,
    method: str | None = "auto",
    n_jobs: int | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Any:
    """Choose a parameter, or a model, by the error on rows that were held out of the fit.

    The rows are split into folds, and each fold is predicted from a fit to the others. Parameters
    refer to the whole data. A fit to a fraction f of the rows uses f·λ, f·λ₂ and C/f, so that the
    penalty weighs the same against each row. A budget s is not scaled.

    model_or_models: one model, to tune over `grid`. Or a dict of models by name, each to tune and
        then rank. Or a list of models, to score as they are; any that was given no λ is tuned.
    grid, over: as in `path`, for one model. A dict such as {"lam": None, "gamma": [0, 1]} tries
        every combination, where None stands for that parameter's default grid. With a dict of
        models, `grid` maps a model's name to its grid, and the others get their default ones.
    cv: a number of folds, a scikit-learn splitter, or pairs of (training, held-out) row indices.
        Numbered folds are shuffled by `seed`, and keep the proportions of class labels. "alo" is
        approximate leave-one-out, from one path; it is refused where it cannot be trusted.
    rescale: False keeps λ, λ₂ and C as they are in each fold, as textbooks' formulas do.
    scoring: "mse", "mae", "deviance", "misclassification", or a function `error(y, predicted)` for
        which lower is better. Unless it is given, it is "mse", or "deviance" for labels,
        counts and any loss that aims off the centre of y, such as a quantile's. Over several
        responses, "deviance" is a sum and the others are means.
    method: as in `solve`, for the fits in the folds.
    n_jobs: the number of joblib workers.
    groups: a group for each row, which is passed to the splitter.
    """
    given = model_or_models
    method = "auto" if method is None else method
    several = isinstance(given, Iterable) and not isinstance(given, str)
    members: Any = given.values() if isinstance(given, Mapping) else given if several else [given]
    models = [*map(check_model, members)]
    table, read_y = any(m.takes_table for m in models), functools.partial(_read_by_all, models)
    data = check_data(X, y, sample_weight, offset, table=table, read_y=read_y)
    _check_models(models, data)
    refuse_tied_losses(models, data)
    folds, trim = _folds(cv, data, seed, groups, models), method == "auto"
    if isinstance(given, Mapping):
        grids, tried = candidates.grids_by_rival(given, grid, over), {}
        for name, model in given.items():
            with located(f"For {name}"):
                tried[name] = candidates.of_model(model, data, grids.get(name), None, trim)
    elif several:
        if not (grid is over is None):
            raise ValueError(
                "grid and over are for one model, but a list was given. Put every candidate in "
                "the list, with model.replace(...), or give a dict of models to tune each."
            )
        tried = dict(enumerate(candidates.of_list(models, data, trim)))
    else:
        tried = {0: candidates.of_model(models[0], data, grid, over, trim)}
    refuse_leaks([model for listed in tried.values() for model in listed.with_each_part()], data)
    families = [listed.with_each_loss() for listed in tried.values()]
    if several and not isinstance(given, Mapping):
        families = [[model] for model in models]
    training = folds[0].split(data, models[0])[0]
    score = Scoring(scoring, families, training, data.y[data.u > 0])
    rescale, results = arguments.flag("rescale", rescale), {}
    trial = _Trial(data, folds, score, method, n_jobs, rescale, is_approximate(cv))
    if len(tried) == 1 and not isinstance(given, Mapping):
        return trial.run(tried[0])
    for name, listed in tried.items():
        with located(f"For {name}" if isinstance(given, Mapping) else f"For model {name}"):
            results[name] = trial.run(listed)
    return (rank if isinstance(given, Mapping) else choose_among)(results, trial.sizes)


def _read_by_all(models: list[Model], y: Any, rows: int) -> Responses:
    if not models:
        raise ValueError("model_or_models is empty; give at least one model.")
    first, *others = (model.read_y(y, rows) for model in models)
    for model, read in zip(models[1:], others, strict=True):
        if read.y.shape != first.y.shape or read.y.dtype != first.y.dtype:
            raise ValueError(
                f"{models[0]!r} and {model!r} read y in different ways, so their errors cannot be "
                "compared. Give them the same kind of loss, or tune each on its own."
            )
    return first


def _check_models(models: list[Model], data: Dataset) -> None:
    for model in models:
        if model.pairwise and data.rows != data.p:
            raise ValueError(
                f"With kernel='precomputed', X must be the square kernel matrix of all the rows, "
                f"got shape {data.X.shape}."
            )


def _folds(cv: Any, data: Dataset, seed: Any, groups: Any, models: list[Model]) -> list[Fold]:
    """A loss says whether there are classes to spread over the folds, once it has been built."""
    folds = make_folds(cv, data, seed, groups, models)
    if isinstance(cv, numbers.Number) and any("loss" in model.unbuilt for model in models):
        built = [with_loss(model, folds[0].split(data, model)[0]) for model in models]
        return make_folds(cv, data, seed, groups, built)
    return folds


class _Scores(NamedTuple):
    errors: Array  # NaN for the candidates that were trimmed
    failure: str | None  # why the first of those failed
    local: bool  # some fit is only a local optimum


@dataclass(frozen=True)
class _Trial:
    """The folds and the score, which all candidates share."""

    data: Dataset
    folds: list[Fold]
    score: Scoring
    method: str
    n_jobs: int | None
    rescale: bool
    approximate: bool

    @property
    def sizes(self) -> Array:
        rows = [fold.held_out for fold in self.folds]
        return np.add.reduceat(
            self.data.u[np.concatenate(rows)], np.cumsum([0, *map(len, rows[:-1])])
        )

    def run(self, listed: Candidates) -> CrossValidation:
        listed, predicted = self._from_one_path(listed)
        lines = listed.lines
        scores = np.array([self._row_scores(*pair) for pair in zip(lines, predicted, strict=True)])
        left = list(zip(*np.nonzero(np.isnan(scores).any(axis=2)), strict=True))
        outcomes = run_each(
            functools.partial(_score_fold, self.data, self.score, self.method, self.rescale),
            [(lines[k], self.folds[i], i) for k, i in left],
            n_jobs=self.n_jobs,
            label="cross_validate",
        )
        for place, outcome in zip(left, outcomes, strict=True):
            scores[place] = outcome.errors
        if failures := [outcome for outcome in outcomes if outcome.failure]:
            kept = ~np.isnan(scores).any(axis=(0, 1))
            worst = str(max(failures, key=lambda outcome: np.isnan(outcome.errors).sum()).failure)
            if not kept.any():
                raise ValueError(f"No point of the default grid fits in every fold. {worst}")
            listed = listed.keeping(kept, left_out(kept.sum(), len(kept), worst))
            scores = scores[:, :, kept]
        if any(outcome.local for outcome in outcomes):
            listed = replace(listed, notes=(*listed.notes, _LOCAL))
        chosen = choose(listed, np.hstack(list(scores)), self.sizes, self.score.name)
        training = self.folds[0].split(self.data, lines[0].model)[0]
        tried = (line.at(k) for line in lines for k in {0, len(line) - 1})
        rescaled = self.rescale and any(is_rescaled(model, training) for model in tried)
        return replace(chosen, rescaled=rescaled, approximate=self.approximate)

    @functools.cached_property
    def _alone(self) -> dict[int, int]:
        """The folds that hold out one row and train on all the others, with that row."""
        folds = enumerate(self.folds)
        return {i: f.held_out[0] for i, f in folds if f.training is None and len(f.held_out) == 1}

    def _from_one_path(self, listed: Candidates) -> tuple[Candidates, list[Array | None]]:
        """The candidates that can be scored, and for each line any held-out predictions."""
        lines, data = listed.lines, self.data
        if not self.approximate:
            wanted = self._alone and self.method in ("auto", "closed_form")
            return listed, [
                leave_one_out.of_ridge(line, data, self.rescale) if wanted else None
                for line in lines
            ]
        found = [leave_one_out.approximate(line, data, self.method, self.rescale) for line in lines]
        kept = np.asarray(np.all([each.trusted for each in found], axis=0))
        if doubt := next((each.doubt for each in found if each.doubt), None):
            if not (lines[0].trim and kept.sum() > 1):
                raise ValueError(doubt)
            listed = listed.keeping(kept, left_out(kept.sum(), len(kept), doubt))
        return listed, [each.eta if kept.all() else each.eta[kept] for each in found]

    def _row_scores(self, line: Line, predicted: Array | None) -> Array:
        """A row for each fold, with NaN where the fold has to be fitted."""
        scores = np.full((len(self.folds), len(line)), np.nan)
        if predicted is not None:
            folds, rows = np.array([list(self._alone), list(self._alone.values())])
            known = np.isfinite(predicted[:, rows]).all(axis=(0, *range(2, predicted.ndim)))
            folds, rows = folds[known], rows[known]
            scores[folds] = self.score.of_each_row(line.model, self.data, rows, predicted[:, rows])
        return scores


def _score_fold(
    data: Dataset, score: Scoring, method: str, rescale: bool, piece: tuple[Line, Fold, int]
) -> _Scores:
    line, fold, index = piece
    training, held_out = fold.split(data, line.model)
    with located(f"In fold {index}"):
        share = training.n / data.n if rescale else 1.0
        predicted, failure, local = _predictions(line, training, held_out, share, method)
        errors, etas = np.full(len(line), np.nan), np.array(list(predicted.values()))
        errors[list(predicted)] = score(line.model, training, data, fold.held_out, etas)
    return _Scores(errors, failure and f"In fold {index}: {failure}", local)


def _predictions(
    line: Line, training: Dataset, held_out: Dataset, share: float, method: str
) -> tuple[dict[int, Array], str | None, bool]:
    """By candidate; why the first that was trimmed failed; and whether any fit is only local."""
    model, parameter, grid, gaps = line.model, line.parameter, line.grid, []

    def predict(candidate: Model) -> Array:
        scaled, _ = for_fold(candidate, training, share)
        fit = task_for(scaled, training).solve(method)
        gaps.append(fit.gap)
        return fit.predict(held_out.X, offset=held_out.offset)

    if parameter is None or grid is None:
        predicted, failure = {0: predict(model)}, None
    elif not parameter.is_swept_in(model):
        predicted, failure = along(
            lambda v: predict(parameter.set_in(model, v)), parameter, grid, line.trim
        )
    elif parameter.is_followed_in(model):
        scaled, factors = for_fold(model, training, share)
        task, effort = task_for(scaled, training), effort_for(None)
        fits, failure = followed(task, grid * factors["lam"], method, effort, line.trim)
        predicted = {k: fit.predict(held_out.X, offset=held_out.offset) for k, fit in fits.items()}
        gaps = [fit.gap for fit in fits.values()]
    else:
        scaled, factors = for_fold(model, training, share)
        path = trace(scaled, training, parameter, grid * factors.get(parameter.name, 1), method)
        etas = path.predict(held_out.X, offset=held_out.offset)
        predicted, failure, gaps = dict(enumerate(etas)), None, list(path.gap)
    # Any other fit that is not within the tolerance has raised.
    return predicted, failure, max(gaps) > DEFAULT_TOL
