"""The default grid of each parameter, in the units of the data."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.bases import expand
from convexreg.core.data import Dataset
from convexreg.core.errors import InfeasibleError
from convexreg.core.form import Price
from convexreg.families.margin.kernels import PolynomialKernel
from convexreg.families.margin.models import KernelModel
from convexreg.families.regularized.family import RegularizedFamily
from convexreg.families.regularized.sweep import Sweep
from convexreg.reference.quadratic import Quadratic
from convexreg.solving.method import Effort
from convexreg.studies import price_grids
from convexreg.studies.parallel import with_progress
from convexreg.studies.parameters import Parameter
from convexreg.verbs import task_for

POINTS = 15
_MAX_DEGREE = 10
_POWERS = (1, 1.1, 1.25, 1.5, 1.75, 2, 3, 4)  # the penalty `Power` takes all but the first
_USUAL = {("adaptive_lasso", "gamma"): (0.5, 1.0, 2.0)}  # values that are free of units, by model
_SAMPLE = 200  # rows that give a kernel's scale


def default_grid(
    model: Any, data: Dataset, parameter: Parameter, sweep: Sweep | None = None
) -> Array:
    """`sweep` lends what it has already worked out about the data."""
    # Finding λ_max can take many solves, so this step has a bar of its own.
    (grid,) = [_grid(model, data, parameter, sweep) for _ in with_progress([0], 1, "grid")]
    return grid


def _grid(model: Any, data: Dataset, parameter: Parameter, sweep: Sweep | None) -> Array:
    if model.follows and parameter.holder is None:
        return task_for(model, data).default_grid(parameter.name)
    if form := parameter.form_in(model):
        if not model.penalty.convex:
            return price_grids.nonconvex_levels(model, data, form)
        sweep = sweep or Sweep(RegularizedFamily(model, data), Effort())
        return price_grids.prices(sweep) if form == "lam" else price_grids.budgets(sweep)
    owner = getattr(model, parameter.holder) if parameter.holder else model
    if owner is model and (rule := _OWN_RULES.get((model.family, parameter.name))):
        return rule(Sweep(RegularizedFamily(model.twin, data), Effort()))
    if owner is model and (key := (model.declaration()[0].__name__, parameter.name)) in _USUAL:
        return np.array(_USUAL[key])
    # A transformer's "alpha", like a user's, is not the elastic net's.
    foreign = parameter.foreign or hasattr(owner, "get_params")
    foreign |= parameter.name in ("lam", "s", "nu") and not isinstance(owner, KernelModel)
    if parameter.name not in _RULES or foreign:
        raise ValueError(
            f"There is no default grid for over={parameter.name!r}; pass its values as grid=."
        )
    return _RULES[parameter.name](model, data, parameter.holder)


def _features(model: Any, data: Dataset) -> Dataset:
    return expand(model.basis, data, model.classifies).data.take(np.flatnonzero(data.u))


def _deviation(data: Dataset) -> float:
    mean = np.average(data.y, weights=data.u)
    return math.sqrt(np.average((data.y - mean) ** 2, weights=data.u)) or abs(mean) or 1.0


def _lengths(data: Dataset) -> Array:
    """From a few times the spread of the rows down to about the distance between neighbours."""
    spread = math.sqrt(Quadratic(data.X, data.y, data.u, True).squares.sum() / data.n) or 1.0
    return spread * np.geomspace(4, np.clip(data.n ** (-1 / data.p), 0.02, 0.2), POINTS)


def _slack_prices(model: Any, data: Dataset, holder: str | None) -> Array:
    """A row moves the fit by up to C·K(x, x): from all the rows moving it little, to each a lot."""
    unit = 1.0 if model.classifies else _deviation(data)
    return unit / _kernel_size(model, data) * np.geomspace(0.1 / data.n, 100, POINTS)


def _kernel_prices(model: Any, data: Dataset, holder: str | None) -> Array:
    """From far above the largest eigenvalue that K can have, down to a close fit."""
    return _kernel_size(model, data) * np.geomspace(100 * data.n, 1e-4, 2 * POINTS)


def _kernel_budgets(model: Any, data: Dataset, holder: str | None) -> Array:
    """What the default prices spend."""
    task: Any = task_for(model, data)
    fits = (
        task.at(Price(lam)).solve("auto", strict=False) for lam in _kernel_prices(model, data, None)
    )
    return np.unique([fit.s for fit in fits])


def _kernel_size(model: Any, data: Dataset) -> float:
    """The mean of k(x, x), less what an intercept takes up."""
    kept = _features(model, data)
    sample = np.linspace(0, kept.rows - 1, min(kept.rows, _SAMPLE)).astype(int)
    rows = kept.X[sample]
    if model.pairwise:
        K = rows[:, np.flatnonzero(data.u)[sample]]
    else:
        K = None if model.kernel_function is None else model.kernel_function(rows, rows)
    if K is None:
        size = Quadratic(kept.X, kept.y, kept.u, model.intercept).squares.sum() / kept.n
    else:
        size = K.diagonal().mean() - model.intercept * K.mean()
    return size if size > 0 else 1.0


def _tubes(model: Any, data: Dataset, holder: str | None) -> Array:
    if holder or model.C is not None:
        return _deviation(data) * np.geomspace(2, 0.01, POINTS)
    counted = data.y[data.u > 0]
    widest = (np.ptp(counted) / 2 if model.intercept else np.abs(counted).max()) or 1.0
    narrowest = widest / 100
    try:
        task_for(model.replace(epsilon=narrowest), data).solve("auto", strict=False)
    except InfeasibleError as error:
        narrowest = error.min_epsilon or narrowest
    # The narrowest tube itself has no interior.
    return np.linspace(widest, narrowest, POINTS + 1)[:-1]


def _degrees(model: Any, data: Dataset, holder: str | None) -> Array:
    if holder != "basis":
        return np.arange(3) if holder is None else np.arange(1, 5)
    degrees = np.arange(1, _MAX_DEGREE + 1)
    counts = np.array([math.comb(data.p + degree, degree) for degree in degrees.tolist()])
    return degrees[(counts <= min(data.n, 1000)) | (degrees <= 2)]


def _gammas(model: Any, data: Dataset, holder: str | None) -> Array:
    kept = _features(model, data)
    if not isinstance(model.kernel, PolynomialKernel):
        return 1 / (2 * _lengths(kept) ** 2)
    size = Quadratic(kept.X, kept.y, kept.u, False).squares.sum() / kept.n or 1.0
    return (model.kernel.coef0 or 1.0) / size * np.geomspace(0.01, 10, POINTS)


def _spans(model: Any, data: Dataset, holder: str | None) -> Array:
    """The narrowest still has a few rows for each coefficient."""
    rows = 3 * model.terms(_features(model, data).p) + 3
    return np.geomspace(1, np.clip(rows / data.n, 0.02, 0.9), POINTS)


# From the sweep of the penalized model with the same loss and penalty.
_OWN_RULES: dict[tuple[str, str], Callable[[Sweep], Array]] = {
    ("residual", "delta"): price_grids.losses,
    ("dantzig", "lam"): price_grids.few_prices,
}
_RULES: dict[str, Callable[[Any, Dataset, str | None], Array]] = {
    "C": _slack_prices,
    "alpha": lambda model, data, holder: np.linspace(0, 1, 11),
    "bandwidth": lambda model, data, holder: _lengths(_features(model, data)),
    "degree": _degrees,
    "delta": lambda model, data, holder: _deviation(data) * np.geomspace(3, 0.01, POINTS),
    "epsilon": _tubes,
    "gamma": _gammas,
    "l2": lambda model, data, holder: price_grids.ridge_terms(model, data),
    "lam": _kernel_prices,
    "nu": lambda model, data, holder: np.linspace(0.1, 1, 10),
    "q": lambda model, data, holder: np.array(_POWERS[bool(holder) :]),
    "s": _kernel_budgets,
    "span": _spans,
    "tau": lambda model, data, holder: np.linspace(0.1, 0.9, 9),
    "width": lambda model, data, holder: _lengths(data),
}
