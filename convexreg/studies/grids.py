"""The default grid of each parameter, in the units of the data."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.core.arrays import Array, by_rows
from convexreg.core.bases import expand
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, InfeasibleError, NotApplicableError
from convexreg.core.form import ConstrainedForm, PenalizedForm
from convexreg.core.immutable import defaults_of
from convexreg.core.responses import observed
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.margin.kernels import PolynomialKernel
from convexreg.families.margin.models import KernelModel, ridge
from convexreg.families.nonconvex.models import Folded
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.family import RegularizedFamily
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.families.regularized.sweep import Sweep
from convexreg.penalties.base import Penalty
from convexreg.reference.quadratic import Quadratic
from convexreg.solving.method import Effort
from convexreg.studies.parallel import with_progress
from convexreg.studies.parameters import Parameter
from convexreg.verbs import task_for

POINTS = 15
_MAX_DEGREE = 10
_POWERS = (1, 1.1, 1.25, 1.5, 1.75, 2, 3, 4)  # the penalty `Power` takes all but the first
_USUAL = {("adaptive_lasso", "gamma"): (0.5, 1.0, 2.0)}  # values that are free of units, by model
_SAMPLE = 200  # rows that give a kernel's scale
FOLLOWED_POINTS = 100  # where a method follows the path
SOLVED_POINTS = 30  # where each point is a solve of its own
_DISTINCT = 1e-4  # a δ nearer than this share to the least loss leaves too thin a set of fits
# At λ_max itself a coefficient is just leaving 0, and rounding may put it on either side.
_PAST_THE_END = 1e-6
_NEAR_LEAST = 1e-6  # of the range of budgets: a solve finds the least one no more closely
_DEPTH_TALL, _DEPTH_WIDE = 1e-4, 1e-2  # the last λ over the first, as in glmnet
_FAR_ABOVE = 30  # times the λ at which the penalty and the loss break even
_LEAST_TOP, _MOST_TOP = 10, 1e6  # times that λ: where a grid with no λ_max may start
_STRETCHES = 10.0 ** np.arange(16)
_SHORT_STEP = 0.01  # of a step of steepest descent: a fit that is nearly flat


def default_grid(
    model: Any, data: Dataset, parameter: Parameter, sweep: Sweep | None = None
) -> Array:
    """`sweep` lends what it has already worked out about the data."""
    data = data.less_offset() if model.of_residuals else data
    # Finding λ_max can take many solves, so this step has a bar of its own.
    (grid,) = [_grid(model, data, parameter, sweep) for _ in with_progress([0], 1, "grid")]
    return grid


def _grid(model: Any, data: Dataset, parameter: Parameter, sweep: Sweep | None) -> Array:
    if parameter.is_followed_in(model):
        return _nonconvex_prices(task_for(model, data))
    if isinstance(model, Folded) and parameter == Parameter(model.width[0]):
        # From nearly the least that is allowed, past the usual value, to nearly the lasso.
        least, usual = model.width[1], defaults_of(type(model))[parameter.name]
        return least + (usual - least) * 2.0 ** np.arange(-2, 5)
    if form := parameter.form_in(model):
        if not model.penalty.convex:
            return _nonconvex_budgets(task_for(model, data))
        sweep = sweep or Sweep(RegularizedFamily(model, data), Effort())
        return _lam_grid(sweep) if form == "lam" else _s_grid(sweep)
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
    mean = np.average(data.y, 0, data.u)
    return (
        math.sqrt(np.average((data.y - mean) ** 2, 0, data.u).mean()) or np.abs(mean).max() or 1.0
    )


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
        task.at(PenalizedForm(lam)).solve("auto", strict=False)
        for lam in _kernel_prices(model, data, None)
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


def _lam_grid(sweep: Sweep) -> Array:
    task, count = sweep.task, FOLLOWED_POINTS if sweep.solvers else SOLVED_POINTS
    if sweep.closed_form and len(values := sweep.closed_form.ridge.spectrum.values):
        # From under 1% of a degree of freedom for each direction to over 99% of every one.
        unit = sweep.closed_form.f.c / sweep.closed_form.ridge.weight
        return unit * np.geomspace(1e3 * values.max() ** 2, 1e-3 * values.min() ** 2, count)
    grid = _from_lam_max(sweep.lam_max, task.evaluation.objective, count)
    if not sweep.homotopy:
        grid[0] *= 1 + _PAST_THE_END
    return grid


def _short_lam_grid(sweep: Sweep) -> Array:
    grid = _lam_grid(sweep)
    return np.geomspace(grid[0], grid[-1], SOLVED_POINTS)


def _delta_grid(sweep: Sweep) -> Array:
    """For δ: what the default prices leave of the loss, but for any too near the least to tell."""
    path = sweep.run("lam", _short_lam_grid(sweep))
    assert path.s is not None
    left = np.unique(path.objective - path.grid * path.s)[::-1]
    return left[left - left[-1] >= _DISTINCT * min(abs(left[-1]), np.ptp(left))]


def _s_grid(sweep: Sweep) -> Array:
    """What the default prices spend, so that both forms cover the same fits."""
    task = sweep.task
    penalty_value, least = sweep.run("lam", _lam_grid(sweep)).s, task.least_penalty()
    assert penalty_value is not None
    if sweep.solvers or task.evaluation.has_closed_form(ConstrainedForm(0.0)):
        return np.unique(penalty_value)
    # The least budget has no interior, and a solve finds it only to within its tolerance.
    inside = penalty_value[penalty_value - least > _NEAR_LEAST * (penalty_value.max() - least)]
    if not len(inside):
        return np.array([2 * penalty_value.max() or 1.0])
    starts_at_zero = least == 0 and penalty_value[0] <= LAST_DIGITS * penalty_value.max()
    return np.unique(np.r_[inside, [0.0] * bool(starts_at_zero)])


def _l2_grid(model: Regularized, data: Dataset) -> Array:
    """For l2: the prices of the ridge regression with the same loss."""
    shared = "loss", "basis", "intercept", "standardize", "unpenalized"
    twin = ridge(**{name: getattr(model, name) for name in shared})
    task: Any = task_for(twin, data)
    grid = _lam_grid(Sweep(task, Effort()))
    return np.geomspace(grid[0], grid[-1], SOLVED_POINTS)


def _nonconvex_prices(task: Any) -> Array:
    if task.insists:  # at λ_max itself the empty fit ties with another
        return (1 + _PAST_THE_END) * _from_lam_max(task.lam_max, task.objective, SOLVED_POINTS)
    if (grid := task.lam_grid()) is not None:
        return grid
    sweeps = [Sweep(RegularizedFamily(one, task.data), Effort()) for one in task.first_majorants()]
    widest = max(sweeps, key=lambda sweep: np.nan_to_num(sweep.lam_max(), posinf=0))
    return _short_lam_grid(widest) / task.rows


def _nonconvex_budgets(task: Any) -> Array:
    if task.unsearchable:  # what the default prices spend
        fits = map(task.follower("auto", Effort()), _nonconvex_prices(task))
        return np.unique([fit.s for fit in fits if fit.s >= 0])
    if task.counts:
        return task.problem.weight * np.arange(task.problem.rank + 1.0)
    free = task_for(ridge(lam=0, intercept=task.model.intercept), task.data).solve("auto").coef
    return np.unique(
        np.linspace(task.penalty.least, task.penalty.value(free), SOLVED_POINTS).clip(0)
    )


def _from_lam_max(lam_max: Callable[[], float], objective: Objective, count: int) -> Array:
    """From λ_max down by 10⁴, or by 10² on wide data, and further if the columns' units differ."""
    data = objective.data
    f = ProblemData(objective.model, replace(data, y=_targets(objective))).f
    correlations, norms = f.transposed_times(f.t) * by_rows(f.squares > 0, f.t), np.sqrt(f.squares)
    top = np.inf
    with contextlib.suppress(ConvergenceError, NotApplicableError):
        top = lam_max()
    tall = f.shape[0] > data.p
    depth = _DEPTH_TALL if tall else _DEPTH_WIDE
    if not np.delete(correlations, objective.model.penalty.pinned, axis=0).any():
        return (top if 0 < top < np.inf else 1.0) * np.geomspace(1, depth, count)
    varying = norms[norms > 0]
    spread = min(
        1.0,
        (varying.min() if tall else np.median(varying))
        / norms[np.abs(correlations).argmax() // data.k],
    )
    # Of steepest descent from w = 0.
    step = correlations * np.vdot(correlations, correlations) / np.sum(f.times(correlations) ** 2)
    natural = _break_even(objective, f.x_mean, step)
    if 0 < top < np.inf:
        # Where a small share of the penalty makes the zeros, λ_max is far above the rest.
        bottom = min(top, _FAR_ABOVE * natural) * spread * depth
    else:
        flat = _break_even(objective, f.x_mean, _SHORT_STEP * step)
        top = np.clip(flat, _LEAST_TOP * natural, _MOST_TOP * natural)
        bottom = natural * spread**2 * _DEPTH_TALL
    return np.geomspace(top, bottom, count)


def _targets(objective: Objective) -> Array:
    """Where each row would like its η to go from the best constant, in the units of η."""
    data, loss = objective.data, objective.on_data
    if objective.model.loss.of_classes:
        return data.k * observed(data.y)
    if loss.risk_sets:
        return -loss.slopes(np.zeros(data.rows)) / np.where(data.u, data.u, 1)
    if objective.model.loss.of_residuals or loss.rowwise is None:
        return observed(data.y)
    slopes = loss.rowwise.subgradient(
        np.full(data.y.shape, objective.null.intercept).reshape(-1, 1)
    )
    slopes = slopes.reshape(data.y.shape)
    return (
        -slopes * objective.null.spread / (np.sqrt(np.average(slopes**2, 0, data.u).mean()) or 1.0)
    )


def _break_even(objective: Objective, means: Array, w: Array) -> float:
    """The λ at which w costs as much as the loss that a move of its size is worth."""
    data, zero = objective.data, np.zeros(w.shape)
    penalty: Penalty = objective.model.penalty
    shifts = objective.model.intercept and objective.model.loss.of_residuals
    level = np.average(data.y, 0, data.u) if shifts else objective.null.intercept
    centred = objective.residuals(zero, level)
    moved = centred - (data.X @ w - means @ w)
    with np.errstate(all="ignore"):
        null = objective.loss(zero, centred)
        worth = abs(null - objective.loss(zero, moved)) or abs(null) or 1.0
        # The penalty may leave w itself free, or forbid it, or begin only further out.
        trials = w, np.abs(w), np.abs(w).max() * np.cos(np.arange(w.size) ** 2).reshape(w.shape)
        for stretch, trial in itertools.product(_STRETCHES, trials):
            cost = abs(objective.penalty(stretch * trial) - objective.penalty(zero)) / stretch
            if 0 < worth / np.float64(cost) < np.inf:
                return float(worth / cost)
    raise ValueError(
        f"There is no default grid of λ: the penalty {penalty} was constant or infinite at each w "
        "that was tried. Pass the values of λ as grid=."
    )


# From the sweep of the penalized model with the same loss and penalty.
_OWN_RULES: dict[tuple[str, str], Callable[[Sweep], Array]] = {
    ("residual", "delta"): _delta_grid,
    ("dantzig", "lam"): _short_lam_grid,
}
_RULES: dict[str, Callable[[Any, Dataset, str | None], Array]] = {
    "C": _slack_prices,
    "alpha": lambda model, data, holder: np.linspace(0, 1, 11),
    "bandwidth": lambda model, data, holder: _lengths(_features(model, data)),
    "degree": _degrees,
    "delta": lambda model, data, holder: _deviation(data) * np.geomspace(3, 0.01, POINTS),
    "epsilon": _tubes,
    "gamma": _gammas,
    "l2": lambda model, data, holder: _l2_grid(model, data),
    "lam": _kernel_prices,
    "nu": lambda model, data, holder: np.linspace(0.1, 1, 10),
    "q": lambda model, data, holder: np.array(_POWERS[bool(holder) :]),
    "s": _kernel_budgets,
    "span": _spans,
    "tau": lambda model, data, holder: np.linspace(0.1, 0.9, 9),
    "width": lambda model, data, holder: _lengths(data),
}
