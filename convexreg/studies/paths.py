"""`path`: one model at many values of one parameter."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, located
from convexreg.core.model import Model, check_model
from convexreg.core.results.base import show
from convexreg.core.results.path import SHOWN_POINTS, Path
from convexreg.core.results.solution import Solution
from convexreg.families.regularized.sweep import Sweep, check_path_size
from convexreg.solving.method import Effort
from convexreg.studies.grids import default_grid
from convexreg.studies.parallel import Outcome, with_progress
from convexreg.studies.parameters import Parameter, check_grid, find_parameter
from convexreg.studies.problem_paths import along_parameter
from convexreg.verbs import data_for, effort_for, task_for


def path(
    model: Model | cp.Problem,
    X: Any = None,
    y: Any = None,
    *,
    grid: Any = None,
    over: str | cp.Parameter | None = None,
    method: str | None = "auto",
    tol: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Path:
    """Fit a model at each value of one parameter, usually λ, and return the fits as a `Path`.

    grid: the values, in any order. By default they are chosen from the data, and a note lists any
        that could not be fitted.
    over: the name of the parameter; by default the model's λ, s or C. It may belong to the model's
        basis, kernel, penalty or loss, as "degree" and "gamma" do. For a CVXPY problem, it is one
        of its `Parameter`s, and `variables[name]` of the result has a row for each value.
    method, tol: as in `solve`. A fit whose gap stays above tol raises ConvergenceError.

    >>> cr.path(cr.lasso(), [1, 2, 3], [2, 4, 6], grid=[4, 2, 0]).coef.round(6).tolist()
    [[0.0], [1.0], [2.0]]
    """
    method = "auto" if method is None else method
    if isinstance(model, cp.Problem):
        if any(given is not None for given in (X, y, sample_weight, offset)):
            raise ValueError("A CVXPY problem holds its own data; give over= and grid= by name.")
        return along_parameter(model, over, grid, method, effort_for(tol))
    parameter = find_parameter(check_model(model), over)
    values = None if grid is None else check_grid(grid, parameter, model)
    data, trim = data_for(model, X, y, sample_weight, offset), grid is None and method == "auto"
    return trace(model, data, parameter, values, method, tol, trim=trim)


def trace(
    model: Model,
    data: Dataset,
    parameter: Parameter,
    grid: Array | None,
    method: str = "auto",
    tol: float | None = None,
    *,
    trim: bool = False,
) -> Path:
    """`path`, on arguments that have been checked.

    A default grid is a guess, whose ends may be past what the data or the methods allow. With
    `trim`, points that are solved one by one are dropped if they fail.
    """
    effort, watch = effort_for(tol), functools.partial(with_progress, label="path")
    task: Any = task_for(model, data) if parameter.is_swept_in(model) else None
    if parameter.is_followed_in(model):
        grid = task.lam_grid() if grid is None else grid
    elif task:
        sweep = Sweep(task, effort, watch)
        grid = default_grid(model, data, parameter, sweep) if grid is None else grid
        return replace(sweep.run(parameter.name, grid, method), model=model.reported(task.model))
    grid = default_grid(model, data, parameter) if grid is None else grid

    def fit(value: Any) -> Solution:
        point = task_for(parameter.set_in(model, value), data)
        check_path_size(len(grid), point.data.p)
        return point.solve(method, effort)

    if parameter.is_followed_in(model):
        fits, failure = followed(task, grid, method, effort, trim)
    else:
        fits, failure = along(fit, parameter, grid, trim)
    notes = () if failure is None else (left_out(len(fits), len(grid), failure),)
    return _collect(model, parameter, grid[list(fits)], list(fits.values()), notes)


def followed(
    family: Any, grid: Array, method: str, effort: Effort, trim: bool
) -> tuple[dict[int, Solution], str | None]:
    """As `along`, for a family that starts each fit from the one at the next larger λ."""
    check_path_size(len(grid), family.data.p)
    falling = np.argsort(-grid, kind="stable")
    fits, failure = along(family.follower(method, effort), Parameter("lam"), grid[falling], trim)
    return dict(sorted((int(falling[k]), fit) for k, fit in fits.items())), failure


def along(
    work: Callable[[Any], Outcome], parameter: Parameter, grid: Array, trim: bool
) -> tuple[dict[int, Outcome], str | None]:
    """`work(value)` by place in the grid, and why the first that was trimmed failed."""
    outcomes: dict[int, Outcome] = {}
    failures, reasons = [], []
    for i, value in enumerate(with_progress(grid, len(grid), "path")):
        try:
            with located(place := f"At {parameter.name}={show(value)}"):
                outcomes[i] = work(value)
        except (ValueError, ConvergenceError) as failure:
            if not trim:
                raise
            failures.append(failure)
            reason = getattr(failure, "reason", None)  # which leaves out the remedies for one solve
            reasons.append(f"{place}: {reason}" if reason else str(failure))
            if parameter.direction:  # it only gets harder, and failing is slow
                break
    if failures and len(outcomes) < 2:
        raise failures[0]
    return outcomes, reasons[0] if reasons else None


def left_out(kept: int, total: int, failure: str) -> str:
    return f"Only {kept} of the {total} points of the default grid are kept. {failure.rstrip('.')}."


def _collect(
    model: Model,
    parameter: Parameter,
    grid: Array,
    fits: Sequence[Solution],
    notes: tuple[str, ...],
) -> Path:
    def column(name: str) -> Array | None:
        values = [getattr(fit, name) for fit in fits]
        return None if all(value is None for value in values) else np.array(values, dtype=float)

    features = {None if fit.coef is None else (fit.coef.shape, fit.feature_names) for fit in fits}
    comparable = len(features) == 1 and None not in features
    return Path(
        model=model.reported(fits[0].model),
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
        response_names=fits[0].response_names,
        classes=fits[0].classes,
        notes=notes + _notes(parameter, grid, fits),
        _solutions=tuple(fits),
    )


def _notes(parameter: Parameter, grid: Array, fits: Sequence[Solution]) -> tuple[str, ...]:
    """Each note once, with the points that it is about."""
    places: dict[str, list[str]] = {}
    for value, fit in zip(grid, fits, strict=True):
        for note in fit.notes:
            places.setdefault(note, []).append(show(value))

    def where(at: list[str]) -> str:
        if len(at) > SHOWN_POINTS:
            return f"At {len(at)} of the points, from {parameter.name}={at[0]} to {at[-1]}"
        return f"At {parameter.name}={', '.join(at)}"

    return tuple(
        note if len(at) == len(grid) else f"{where(at)}: {note}" for note, at in places.items()
    )
