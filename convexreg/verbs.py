"""`solve`, `formulate` and `lam_max`. Each finds the model's family and asks it."""

import pkgutil
from dataclasses import replace
from typing import Any

import cvxpy as cp

from convexreg.core import arguments
from convexreg.core.data import Dataset, check_data
from convexreg.core.model import Model, check_model, models_only
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.families.regularized.family import RegularizedFamily
from convexreg.formulations import Formulation
from convexreg.solving.family import Family
from convexreg.solving.method import Effort

# Each but the first is loaded when a model first needs it, which keeps the import quick.
FAMILIES = {
    "regularized": f"{RegularizedFamily.__module__}:RegularizedFamily",
    "nonconvex": "convexreg.families.nonconvex.family:NonconvexFamily",
    "margin": "convexreg.families.margin.family:MarginFamily",
    "local": "convexreg.families.local.family:LocalFamily",
    "residual": "convexreg.families.regularized.least_penalty:ThirdForm",
    "dantzig": "convexreg.families.regularized.least_penalty:Dantzig",
    "kernel_ridge": "convexreg.families.margin.ridge:KernelRidgeFamily",
}


def task_for(model: Model, data: Dataset) -> Family:
    family: type[Family] = pkgutil.resolve_name(FAMILIES[check_model(model).family])
    return family(model, data)


def data_for(model: Model, X: Any, y: Any, sample_weight: Any, offset: Any) -> Dataset:
    """Checked, and read as this model takes them."""
    table = check_model(model).takes_table
    return check_data(X, y, sample_weight, offset, table=table, read_y=model.read_y)


def program_for(
    model: Model | cp.Problem, X: Any, y: Any, sample_weight: Any = None, offset: Any = None
) -> Any:
    """The `Program` of a model on its data, or of a CVXPY problem, which holds its own."""
    if not isinstance(model, cp.Problem):
        return task_for(model, data_for(model, X, y, sample_weight, offset))
    if any(given is not None for given in (X, y, sample_weight, offset)):
        raise ValueError(
            "A CVXPY problem holds its own data, so X, y, sample_weight and offset must be left "
            "out. Give other options by name, as in solve(problem, method='reference')."
        )
    from convexreg.families.plain.program import PlainProblem, PlainProgram

    return PlainProgram(PlainProblem(model))


def effort_for(tol: float | None, max_iter: int | None = None, history: bool = False) -> Effort:
    return Effort(
        DEFAULT_TOL if tol is None else arguments.number("tol", tol, positive=True),
        None if max_iter is None else arguments.whole_number("max_iter", max_iter, at_least=1),
        arguments.flag("history", history),
    )


def solve(
    model: Model | cp.Problem,
    X: Any = None,
    y: Any = None,
    *,
    method: str | None = None,
    tol: float | None = None,
    strict: bool = True,
    sample_weight: Any = None,
    offset: Any = None,
    max_iter: int | None = None,
    history: bool = False,
) -> Solution:
    """Fit a model to the data, and return a `Solution` with a proof that it is optimal.

    The proof is the duality gap: no other w lowers the objective by more than that fraction.

    model: one of ours, or any convex `cvxpy.Problem`, which takes no X and y and is not changed.
    X, y: a row of features and a response for each observation. X may be an array, a DataFrame or a
        sparse matrix. y may have a column for each of several responses.
    method: "cvxpy", or one of its solvers: "clarabel", "osqp", "ecos" or "scs". "reference" is the
        best method that uses none of those, and you can name one, such as "coordinate_descent".
        "auto" takes the one that should be quickest, and a note says why. By default a small
        problem goes through CVXPY, and a large one is left to "auto".
    tol: the largest gap that counts as converged; 1e-8 by default.
    strict: what to do if the gap stays larger. True raises ConvergenceError, and False returns the
        best point found.
    sample_weight: a weight for each row. A weight of 2 counts the row twice.
    offset: a known number for each row, which is added to η = Xw + b, such as a log exposure.
    max_iter, history: limit a reference method's iterations, and keep a record of them.

    >>> fit = cr.solve(cr.ridge(lam=5), [1, 2, 3, 4], [2, 4, 6, 8])
    >>> fit.coef.round(6).tolist(), fit.predict([10]).round(6).tolist(), fit.converged
    ([1.0], [12.5], True)
    """
    effort, strict = effort_for(tol, max_iter, history), arguments.flag("strict", strict)
    task = program_for(model, X, y, sample_weight, offset)
    method = task.meaning(method)
    fit = task.explained(method, task.solve(method, effort, strict))
    return replace(fit, model=model.reported(fit.model)) if getattr(model, "unbuilt", ()) else fit


@models_only
def formulate(
    model: Model, X: Any, y: Any, *, at: Any = None, sample_weight: Any = None, offset: Any = None
) -> Formulation:
    """The CVXPY problem exactly as the model's formula states it, for you to read or solve.

    The result has `problem`, and the dicts `variables` and `constraints`.

    at: the query point, for a local model.

    >>> literal = cr.formulate(cr.lasso(s=1), [1, 2, 3], [2, 4, 6])
    >>> list(literal.variables), list(literal.constraints)
    (['w', 'b'], ['budget'])
    """
    task = task_for(model, data_for(model, X, y, sample_weight, offset))
    return task.formulate() if at is None else task.formulate_at(at)


@models_only
def lam_max(
    model: Model, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None
) -> float:
    """The smallest λ past which the solution no longer changes. For the lasso, w = 0 from there.

    It is infinity if the solution never stops changing, as in ridge.

    >>> round(cr.lam_max(cr.lasso(), [1, 2, 3], [2, 4, 6]), 6)
    4.0
    """
    return task_for(model, data_for(model, X, y, sample_weight, offset)).lam_max()
