"""The models that a study tries, as lines along which one parameter varies, and its choice.

The one-standard-error rule is from Breiman, Friedman, Olshen and Stone (1984), "Classification and
regression trees".
"""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from convexreg.core.arguments import Unchosen
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.model import Model, check_model
from convexreg.core.results.tuning import CrossValidation, Ranking
from convexreg.studies.grids import default_grid
from convexreg.studies.parameters import (
    MAX_POINTS,
    Parameter,
    check_grid,
    find_parameter,
    main_parameter,
    only_difference,
)

_POOLED = 2  # default grids that differ from line to line become one of at most twice their length


@dataclass(frozen=True)
class Line:
    """A model at each value of a parameter, or just as it is."""

    model: Model
    parameter: Parameter | None = None
    grid: Array | None = None
    trim: bool = False  # the grid is a default one, so points that fail may be dropped

    def __len__(self) -> int:
        return 1 if self.grid is None else len(self.grid)

    def at(self, k: int) -> Model:
        if self.parameter is None or self.grid is None:
            return self.model
        return self.parameter.set_in(self.model, self.grid[k])

    def models(self) -> list[Model]:
        return [self.at(k) for k in range(len(self))]


@dataclass(frozen=True)
class Candidates:
    """Lines that follow the same grid of one parameter: one for each combination of the others."""

    lines: list[Line]
    others: dict[str, Array] = field(default_factory=dict)  # the values that differ between lines
    name: str | None = None  # of the parameter that the lines follow
    place: int = 0  # of that name among all, as they were given
    notes: tuple[str, ...] = ()

    @property
    def axes(self) -> dict[str, Any]:
        """The values of each parameter that varies."""
        axes: list[tuple[str, Any]] = list(self.others.items())
        if self.name is not None:
            axes.insert(self.place, (self.name, self.lines[0].grid))
        return dict(axes)

    @property
    def over(self) -> Any:
        return tuple(self.axes) if self.others else self.name

    @property
    def grid(self) -> Any:
        return self.axes if self.others else self.lines[0].grid

    def order(self) -> Array:
        """For each candidate as it is reported, its position in the lines laid end to end.

        As in itertools.product, the last parameter that was given varies fastest.
        """
        positions = np.arange(len(self.lines) * len(self.lines[0]))
        if not self.others:
            return positions
        by_line = positions.reshape(*map(len, self.others.values()), -1)
        return np.moveaxis(by_line, -1, self.place).ravel()

    def models(self) -> tuple[Model, ...]:
        listed = [model for line in self.lines for model in line.models()]
        return tuple(listed[i] for i in self.order())

    def model(self, index: int) -> Model:
        line, k = divmod(int(self.order()[index]), len(self.lines[0]))
        return self.lines[line].at(k)

    def with_each_loss(self) -> list[Model]:
        """Enough of the candidates to show whether their losses differ."""
        parameter = self.lines[0].parameter
        if parameter and "loss" in (parameter.holder, parameter.name):
            return list(self.models())
        return [line.model for line in self.lines]

    def with_each_part(self) -> list[Model]:
        """The points of a line differ in a number, unless its grid holds whole parts."""
        return [
            model
            for line in self.lines
            for model in (line.models() if np.asarray(line.grid).dtype == object else [line.model])
        ]

    def keeping(self, kept: Array, note: str) -> Candidates:
        """With only some points of each line."""
        lines = [replace(line, grid=np.asarray(line.grid)[kept]) for line in self.lines]
        return replace(self, lines=lines, notes=(*self.notes, note))


def named_models(
    models: Any, check: Callable[[Any], Any] = check_model
) -> tuple[tuple[str, ...], tuple[Any, ...]]:
    """From one model, a list of them, or a dict by name."""
    if isinstance(models, Mapping):
        names, listed = tuple(map(str, models)), tuple(map(check, models.values()))
    else:
        # An ensemble of scikit-learn can be iterated over, and is still one estimator.
        several = isinstance(models, Iterable) and not isinstance(models, str)
        several &= not hasattr(models, "fit")
        listed = tuple(map(check, models if several else [models]))
        names = tuple(" ".join(label_of(model).split()) for model in listed)
    if not listed:
        raise ValueError(f"models is empty, got {models!r}; give a model, a list or a dict.")
    return names, listed


def label_of(rival: Any) -> str:
    """A function goes by its name, since its repr holds an address that changes with each run."""
    if isinstance(rival, list | tuple):
        return f"[{', '.join(map(label_of, rival))}]"
    if isinstance(rival, functools.partial):
        settings = [*map(repr, rival.args), *(f"{k}={v!r}" for k, v in rival.keywords.items())]
        return f"{label_of(rival.func)}({', '.join(settings)})"
    return rival.__name__ if inspect.isroutine(rival) else repr(rival)


def grids_by_rival(rivals: Mapping, grid: Any, over: str | None) -> Mapping:
    grids = {} if grid is None else grid
    if over is not None or not isinstance(grids, Mapping) or grids.keys() - rivals.keys():
        raise ValueError(
            "With a dict of models, grid must hold a grid under the name of each model that needs "
            f"one, as in {{{next(iter(rivals))!r}: {{'lam': [1, 10]}}}}, and over is not used; got "
            f"grid={reprlib.repr(grid)} and over={over!r}."
        )
    return grids


def of_list(models: Sequence[Model], data: Dataset, trim: bool) -> list[Candidates]:
    """All the models as they are; or, if some were given no λ, each on its own, to tune those."""
    difference = only_difference(models)
    untuned = [isinstance(getattr(model, "lam", None), Unchosen) for model in models]
    along_lam = difference is not None and difference[0] == main_parameter(models[0])
    if any(untuned) and len(models) > 1 and not along_lam:
        return [
            of_model(model, data, None, None, trim) if tune else Candidates([Line(model)])
            for model, tune in zip(models, untuned, strict=True)
        ]
    if difference:
        return [Candidates([Line(models[0], *difference)], name=difference[0].name)]
    return [Candidates([Line(model) for model in models])]


def of_model(model: Model, data: Dataset, grid: Any, over: Any, trim: bool = True) -> Candidates:
    """`trim` lets the points of a default grid be dropped where they fail."""
    if isinstance(grid, Mapping):
        if over is not None or not grid:
            raise ValueError(
                "A grid that is a dict names its own parameters, as in {'lam': None, 'gamma': "
                f"[0, 1]}}, and takes no over=; got grid={grid!r} and over={over!r}."
            )
        if len(grid) > 1:
            return _of_combinations(model, data, grid, trim)
        ((over, grid),) = grid.items()
    if over is None and grid is None and main_parameter(model) is None:
        return Candidates([Line(model)])
    parameter = find_parameter(model, over)
    values = _values(model, data, parameter, grid)
    return Candidates([Line(model, parameter, values, trim and grid is None)], name=parameter.name)


def _values(model: Model, data: Dataset, parameter: Parameter, grid: Any) -> Array:
    if grid is None:
        return default_grid(model, data, parameter)
    return check_grid(grid, parameter, model)


def _of_combinations(model: Model, data: Dataset, grid: Mapping, trim: bool) -> Candidates:
    """The lines follow the strength, since one sweep takes all its values."""
    found = {name: find_parameter(model, name) for name in grid}
    _require_distinct(model, found)
    name = max(found, key=lambda one: (bool(found[one].form_in(model)), abs(found[one].direction)))
    along = found.pop(name)
    others = {one: _values(model, data, found[one], grid[one]) for one in found}
    given = None if grid[name] is None else check_grid(grid[name], along, model)
    count = math.prod(map(len, others.values())) * (1 if given is None else len(given))
    if count > MAX_POINTS:
        raise ValueError(f"grid has {count:,} combinations, past the limit of {MAX_POINTS:,}.")
    models = []
    for values in itertools.product(*others.values()):
        models.append(model)
        for parameter, value in zip(found.values(), values, strict=True):
            models[-1] = parameter.set_in(models[-1], value)
    shared = _pooled([default_grid(m, data, along) for m in models]) if given is None else given
    lines = [Line(each, along, shared, trim and given is None) for each in models]
    return Candidates(lines, others, name, list(grid).index(name))


def _require_distinct(model: Model, found: dict[str, Parameter]) -> None:
    for (first, one), (second, other) in itertools.combinations(found.items(), 2):
        if one == other or (one.form_in(model) and other.form_in(model)):
            raise ValueError(
                f"grid has both {first!r} and {second!r}, and each would undo the other; keep one."
            )


def _pooled(grids: list[Array]) -> Array:
    """One grid that has the ends of them all, and is densest where most of them are."""
    every = np.unique(np.concatenate(grids))
    count = min(len(every), _POOLED * max(map(len, grids)))
    chosen = every[np.linspace(0, len(every) - 1, count).round().astype(int)]
    return chosen[::-1] if grids[0][0] > grids[0][-1] else chosen


class Order:
    """Which candidates are simpler than which: those further along the same line."""

    def __init__(self, candidates: Candidates) -> None:
        line, self.name = candidates.lines[0], candidates.name
        self.line_of, point = np.divmod(candidates.order(), len(line))
        self.strength: Array | None = None
        direction = line.parameter.direction if line.parameter else 0
        if direction and line.grid is not None and line.grid.dtype != object:
            self.strength = direction * line.grid[point]

    def simplest(self, scores: Array, beside: int, limit: float) -> int | None:
        """On the line of `beside`, among the scores up to the limit. None with no such order."""
        if self.strength is None:
            return None
        within = (scores <= limit) & (self.line_of == self.line_of[beside])
        return int(np.where(within, self.strength, -np.inf).argmax())

    def best(self, scores: Array) -> int:
        """The least score, and of equal ones the simplest."""
        least = int(scores.argmin())
        simplest = self.simplest(scores, least, scores[least])
        return least if simplest is None else simplest

    def notes(self, best: int) -> tuple[str, ...]:
        if self.strength is None or len(np.unique(self.strength)) <= 2:
            return ()
        if self.strength[best] == self.strength.min() != 0:
            return (
                f"The best {self.name} is at the end of the grid, so a wider grid may do better.",
            )
        return ()


def choose(candidates: Candidates, scores: Array, sizes: Array, scoring: str) -> CrossValidation:
    """`scores` has a row for each fold, and the lines end to end along it."""
    scores, order = scores[:, candidates.order()], Order(candidates)
    mean, error = _over_folds(scores, sizes)
    best = order.best(mean)
    one_se = None if error is None else order.simplest(mean, best, mean[best] + error[best])
    return CrossValidation(
        best=candidates.model(best),
        one_se=None if one_se is None else candidates.model(one_se),
        best_index=best,
        one_se_index=one_se,
        _models=candidates.models,
        over=candidates.over,
        grid=candidates.grid,
        strength=None if order.strength is None else candidates.name,
        mean=mean,
        standard_error=error,
        scores=scores,
        scoring=scoring,
        notes=candidates.notes + order.notes(best),
    )


def choose_among(by_place: dict[int, CrossValidation], sizes: Array) -> CrossValidation:
    """Among the members of a list, each at its own best."""
    results = list(by_place.values())
    notes = [f"Model {k} was given no λ, so it was tuned." for k in by_place if by_place[k].over]
    notes += [f"For model {k}: {note}" for k in by_place for note in by_place[k].notes]
    listed = Candidates([Line(result.best) for result in results], notes=tuple(notes))
    return replace(
        choose(listed, _at_their_best(results), sizes, results[0].scoring), **_how(results)
    )


def _how(results: list[CrossValidation]) -> dict[str, Any]:
    return {
        "rescaled": any(each.rescaled for each in results),
        "approximate": results[0].approximate,
    }


def _at_their_best(results: list[CrossValidation]) -> Array:
    return np.column_stack([result.scores[:, result.best_index] for result in results])


def rank(by_name: dict[Any, CrossValidation], sizes: Array) -> Ranking:
    """The rivals met the same folds, so their differences are taken fold by fold."""
    names = tuple(sorted(by_name, key=lambda name: by_name[name].mean.min()))
    results = [by_name[name] for name in names]
    scores = _at_their_best(results)
    mean, error = _over_folds(scores, sizes)
    difference, difference_se = _over_folds(scores - scores[:, :1], sizes)
    return Ranking(
        best=results[0].best,
        one_se=results[0].one_se,
        names=names,
        models=tuple(result.best for result in results),
        by_name=by_name,
        mean=mean,
        standard_error=error,
        difference=difference,
        difference_se=difference_se,
        scores=scores,
        scoring=results[0].scoring,
        notes=tuple(f"For {name}: {note}" for name in names for note in by_name[name].notes),
        **_how(results),
    )


def _over_folds(scores: Array, sizes: Array) -> tuple[Array, Array | None]:
    """Folds count by their held-out weight, so the mean of "mse" is that of all held-out rows."""
    mean = sizes @ scores / sizes.sum()
    if len(scores) == 1:
        return mean, None
    scatter = sizes @ (scores - mean) ** 2 / sizes.sum()
    return mean, np.sqrt(scatter / (len(scores) - 1))
