"""The results of `cross_validate` and `select`, and how they lay out their candidates."""

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.results.base import MAX_ROWS, Result, Table, facts

SHOWN_POINTS = 10


def spread_over(count: int) -> list[int]:
    """The few points of a grid that a table shows."""
    if count <= MAX_ROWS:
        return list(range(count))
    return np.linspace(0, count - 1, SHOWN_POINTS).round().astype(int).tolist()


def settings_of(over: Any, grid: Any, models: Sequence[Any]) -> dict[str, Any]:
    """For each parameter that varies, its value at each candidate."""
    if grid is None:
        return {"model": [repr(model) for model in models]}
    if not isinstance(grid, Mapping):
        return {over: grid}
    places = np.indices([len(values) for values in grid.values()]).reshape(len(grid), -1)
    return {name: values[at] for (name, values), at in zip(grid.items(), places, strict=True)}


def best_of_each_line(grid: Any, strength: str | None, scores: Array) -> Array:
    """Every candidate; or, of a long grid over several names, the best along each strength."""
    positions = np.arange(len(scores))
    if not isinstance(grid, Mapping) or strength is None or len(scores) <= MAX_ROWS:
        return positions
    shaped = positions.reshape([len(values) for values in grid.values()])
    lines = np.moveaxis(shaped, list(grid).index(strength), -1).reshape(-1, len(grid[strength]))
    return lines[np.arange(len(lines)), scores[lines].argmin(axis=1)]


def candidate_table(
    columns: Sequence[tuple[str, Any]], among: Array, marks: dict[str, int | None]
) -> Table:
    """A few of the candidates, and those that are marked."""
    chosen = {index for index in marks.values() if index is not None}
    rows = [
        [
            *(None if values is None else values[i] for _, values in columns),
            ", ".join(mark for mark, index in marks.items() if index == i),
        ]
        for i in sorted(chosen.union(among[spread_over(len(among))]))
    ]
    return Table([*(name for name, _ in columns), ""], rows)


def as_frame(columns: Sequence[tuple[str, Any]]) -> Any:
    """A DataFrame of the columns that apply. A name that is taken gets underscores after it."""
    import pandas as pd

    named: dict[str, Any] = {}
    given = {name for name, _ in columns}
    for name, values in columns:
        if name in named:
            while name in named or name in given:
                name += "_"
        named[name] = values
    return pd.DataFrame({name: values for name, values in named.items() if values is not None})


class CrossValidation(Result):
    """What `cross_validate` returns: each candidate's error on held-out rows. Lower is better.

    best: the model with the least mean error, ready for `solve` on all the rows.
    one_se: the simplest model within one standard error of the best. It is None with one fold, or
        if the candidates have no order from simple to complex.
    models, best_index, one_se_index: the candidates, and the positions of those two.
    over, grid: the parameter and its values; None for a list of unrelated models. With several
        parameters, their names and a dict of their values. The candidates are then every
        combination, with the last name varying fastest.
    strength: the parameter along which `one_se` is sought.
    scores: the errors, with a row for each fold and a column for each candidate.
    mean, standard_error: those of each candidate's errors. One fold has no standard error.
    rescaled: whether the folds' λ was scaled with their share of the rows.
    approximate: whether the errors are those of cv="alo".
    """

    best: Any
    one_se: Any
    best_index: int
    one_se_index: int | None
    _models: Callable[[], tuple[Any, ...]]  # making them all can take longer than a path
    over: Any
    grid: Any
    strength: str | None = None
    mean: Array
    standard_error: Array | None
    scores: Array
    scoring: str
    rescaled: bool = False
    approximate: bool = False
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def models(self) -> tuple[Any, ...]:
        return self._models()

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each candidate."""
        errors = [("mean", self.mean), ("standard_error", self.standard_error)]
        return as_frame([*self._settings(), *errors])

    def _settings(self) -> list[tuple[str, Any]]:
        return list(settings_of(self.over, self.grid, self.models).items())

    def _blocks(self) -> list[str | Table]:
        summary = facts(
            folds=_folds(self),
            candidates=len(self.models),
            best=repr(self.best),
            one_se=None if self.one_se is None else repr(self.one_se),
        )
        table = candidate_table(
            [*self._settings(), (self.scoring, self.mean), ("standard error", self.standard_error)],
            best_of_each_line(self.grid, self.strength, self.mean),
            {"best": self.best_index, "one_se": self.one_se_index},
        )
        return [summary, table, *self.notes]


class Ranking(Result):
    """What `cross_validate` returns for a dict of models: each tuned on the same folds, and ranked.

    `names`, `models` and the arrays are in order of rank, the best first. Lower errors are better.

    best, one_se: the winner at its best parameter, and at its own `one_se`.
    names, models: each model's name, and the model at its best parameter.
    by_name: each model's own `CrossValidation`.
    scores: the errors, with a row for each fold and a column for each model.
    mean, standard_error: those of each model's errors. One fold has no standard error.
    difference, difference_se: each mean minus the winner's, and the standard error of that, from
        the differences in each fold.
    rescaled, approximate: as in `CrossValidation`.
    """

    best: Any
    one_se: Any
    names: tuple[Any, ...]
    models: tuple[Any, ...]
    by_name: dict[Any, CrossValidation]
    mean: Array
    standard_error: Array | None
    difference: Array
    difference_se: Array | None
    scores: Array
    scoring: str
    rescaled: bool = False
    approximate: bool = False
    notes: tuple[str, ...] = ()

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each rival."""
        fields = ("mean", "standard_error", "difference", "difference_se")
        named = [("name", list(self.names)), ("model", [repr(model) for model in self.models])]
        return as_frame([*named, *((field, getattr(self, field)) for field in fields)])

    def _blocks(self) -> list[str | Table]:
        missing = [None] * len(self.names)
        columns: dict[str, Any] = {
            "rival": [str(name) for name in self.names],
            "tuned": [_tuned(self.by_name[name]) for name in self.names],
            self.scoring: self.mean,
            "standard error": missing if self.standard_error is None else self.standard_error,
            "above best": [None, *self.difference[1:]],
            "paired error": missing
            if self.difference_se is None
            else [None, *self.difference_se[1:]],
        }
        table = Table(list(columns), list(zip(*columns.values(), strict=True)))
        return [facts(folds=_folds(self), best=repr(self.best)), table, *self.notes]


def _folds(result: CrossValidation | Ranking) -> str:
    kind = " (approximate leave-one-out)" * result.approximate
    rescaled = ", each with λ rescaled to its share of the rows" * result.rescaled
    return f"{len(result.scores)}{kind}{rescaled}"


def _tuned(result: CrossValidation) -> str | None:
    if result.grid is None:
        return None
    axes = result.grid if isinstance(result.grid, dict) else {result.over: result.grid}
    places = np.unravel_index(result.best_index, [len(values) for values in axes.values()])
    best = {name: values[k] for (name, values), k in zip(axes.items(), places, strict=True)}
    return ", ".join(
        f"{name}={value:.4g}" if isinstance(value, numbers.Real) else f"{name}={value!r}"
        for name, value in best.items()
    )


class Selection(Result):
    """What `select` returns: a criterion such as BIC for each candidate. Lower is better.

    best, best_index: the model with the least score, and its position in `models`.
    over, grid: the parameter and its values, as in `CrossValidation`.
    strength: the parameter along which the fits get simpler.
    scores, deviance, df: each candidate's criterion, its deviance, and its degrees of freedom
        without the intercept.
    rss: under the squared loss, the residual sum of squares, which is its deviance.
    noise: the σ that was used; None for "gcv".
    """

    best: Any
    best_index: int
    models: tuple[Any, ...]
    over: Any
    grid: Any
    strength: str | None
    criterion: str
    scores: Array
    df: Array
    deviance: Array
    rss: Array | None
    noise: float | None
    notes: tuple[str, ...] = ()

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each candidate."""
        return as_frame(self._columns())

    def _columns(self) -> list[tuple[str, Any]]:
        settings = settings_of(self.over, self.grid, self.models)
        return [
            *settings.items(),
            ("df", self.df),
            ("deviance" if self.rss is None else "rss", self.deviance),
            (self.criterion, self.scores),
        ]

    def _blocks(self) -> list[str | Table]:
        summary = facts(candidates=len(self.models), noise=self.noise, best=repr(self.best))
        among = best_of_each_line(self.grid, self.strength, self.scores)
        table = candidate_table(self._columns(), among, {"best": self.best_index})
        return [summary, table, *self.notes]
