"""`path`, for a plain CVXPY problem along one of its parameters."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.results.base import show
from convexreg.core.results.problem import ProblemPath
from convexreg.cvx.adoption import parameters_set_to
from convexreg.families.regularized.sweep import check_path_size, located
from convexreg.solving.method import Effort
from convexreg.studies.parallel import with_progress
from convexreg.verbs import program_for


def along_parameter(
    problem: cp.Problem, over: Any, grid: Any, method: str, effort: Effort
) -> ProblemPath:
    parameter, fits = _parameter(problem, over), []
    name, values = parameter.name(), _values(grid, parameter)
    check_path_size(len(values), sum(variable.size for variable in problem.variables()))
    for k, value in enumerate(with_progress(values, len(values), "path")):
        with located(f"At {name}={show(value)}" if parameter.size == 1 else f"At grid[{k}]"):
            with parameters_set_to([(parameter, value)]):
                program = program_for(problem, None, None)
            fits.append(program.solve(method, effort))
    ambiguous = [k for k, fit in enumerate(fits) if fit.unique is False]
    return ProblemPath(
        model=fits[0].model,
        over=name if parameter.size == 1 else "point",
        grid=values.ravel() if parameter.size == 1 else np.arange(len(values)),
        coef=np.array([fit.coef for fit in fits]),
        intercept=None,
        objective=np.array([fit.objective for fit in fits]),
        gap=np.array([fit.gap for fit in fits]),
        methods=tuple(fit.method for fit in fits),
        feature_names=fits[0].feature_names,
        notes=(f"The solution is not unique at the points {ambiguous}.",) if ambiguous else (),
        variables={
            key: np.array([fit.variables[key] for fit in fits]) for key in fits[0].variables
        },
    )


def _parameter(problem: cp.Problem, over: Any) -> cp.Parameter:
    own = problem.parameters()
    chosen = [each for each in own if over is None or each is over or each.name() == str(over)]
    chosen = [each for each in chosen if each is over or not isinstance(over, cp.Parameter)]
    if len(chosen) != 1:
        listed = ", ".join(each.name() for each in own) or "it has none; use a cp.Parameter"
        raise ValueError(f"over must be one of the problem's parameters ({listed}), got {over!r}.")
    return chosen[0]


def _values(grid: Any, parameter: cp.Parameter) -> Any:
    try:
        values = np.array([np.reshape(v, parameter.shape) if np.size(v) == 1 else v for v in grid])
        values = values.astype(float)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if not len(values) or values.shape[1:] != parameter.shape or not np.isfinite(values).all():
        raise ValueError(
            f"grid must list finite values of {parameter.name()}, each of shape "
            f"{parameter.shape}, as in grid=[first, second]; got {grid!r}."
        )
    return values
