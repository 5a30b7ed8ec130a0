"""`path`: one model at many values of one parameter."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from convexreg.arrays import Array
from convexreg.data import Dataset, check_data
from convexreg.dispatch.regularized import RegularizedTask
from convexreg.dispatch.sweep import Sweep, check_path_size, located
from convexreg.dispatch.verbs import effort_for, task_for
from convexreg.models.base import Model, check_model
from convexreg.results.base import show
from convexreg.results.path import Path
from convexreg.results.solution import Solution
from convexreg.studies.grids import default_grid
from convexreg.studies.parallel import with_progress
from convexreg.studies.parameters import Parameter, check_grid, find_parameter


def path(
    model: Model,
    X: Any,
    y: Any,
    *,
    grid: Any = None,
    over: str | None = None,
    method: str = "auto",
    tol: float | None = None,
    sample_weight: Any = None,
) -> Path:
    """Fit a model at each value of one parameter, with a duality gap at each.

    grid: the values, in any order. By default they are chosen from the data.
    over: the parameter; by default the model's λ, s or C. It may belong to the model's basis,
        kernel, penalty or loss, as "degree" and "gamma" do.
    method, tol: as in `solve`. A point that cannot be certified raises ConvergenceError.
    """
    parameter = find_parameter(check_model(model), over)
    values = None if grid is None else check_grid(grid, parameter, model)
    return trace(model, check_data(X, y, sample_weight), parameter, values, method, tol)


def trace(
    model: Model,
    data: Dataset,
    parameter: Parameter,
    grid: Array | None,
    method: str = "auto",
    tol: float | None = None,
) -> Path:
    """`path`, on arguments that have been checked."""
    effort, watch = effort_for(tol), functools.partial(with_progress, label="path")
    form = parameter.form_in(model)
    if form and isinstance(task := task_for(model, data), RegularizedTask):
        sweep = Sweep(task, effort, watch)
        grid = default_grid(model, data, parameter, sweep) if grid is None else grid
        return sweep.run(parameter.name, grid, method)
    grid = default_grid(model, data, parameter) if grid is None else grid
    solutions = []
    for value in watch(grid, len(grid)):
        with located(f"At {parameter.name}={value}"):
            point = task_for(parameter.set_in(model, value), data)
            check_path_size(len(grid), point.data.p)
            solutions.append(point.solve(method, effort))
    return _collect(model, parameter, grid, solutions)


def _collect(model: Model, parameter: Parameter, grid: Array, fits: Sequence[Solution]) -> Path:
    def column(name: str) -> Array | None:
        values = [getattr(fit, name) for fit in fits]
        return None if all(value is None for value in values) else np.array(values, dtype=float)

    features = {None if fit.coef is None else (len(fit.coef), fit.feature_names) for fit in fits}
    comparable = len(features) == 1 and None not in features
    return Path(
        model=model,
        over=parameter.name,
        grid=grid,
        coef=column("coef") if comparable else None,
        intercept=column("intercept"),
        objective=column("objective"),
        gap=np.array([fit.gap for fit in fits]),
        methods=tuple(fit.method for fit in fits),
        lam=column("lam"),
        s=column("s"),
        feature_names=fits[0].feature_names if comparable else None,
        notes=_notes(parameter, grid, fits),
        _solutions=tuple(fits),
    )


def _notes(parameter: Parameter, grid: Array, fits: Sequence[Solution]) -> tuple[str, ...]:
    """Each note once, with the points that it is about."""
    places: dict[str, list[str]] = {}
    for value, fit in zip(grid, fits, strict=True):
        for note in fit.notes:
            places.setdefault(note, []).append(show(value))
    return tuple(
        note if len(at) == len(grid) else f"At {parameter.name}={', '.join(at)}: {note}"
        for note, at in places.items()
    )
