"""Default grids of λ and s, from the strongest penalty that matters to almost none."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.form import Budget
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.problem_data import ProblemData
from convexreg.families.regularized.sweep import Sweep
from convexreg.families.ridge.models import ridge
from convexreg.penalties.base import Penalty
from convexreg.solving.method import Effort
from convexreg.verbs import task_for

FOLLOWED_POINTS = 100  # where a method follows the path
SOLVED_POINTS = 30  # where each point is a solve of its own
_DISTINCT = 1e-4  # a δ nearer than this share to the least loss leaves too thin a set of fits
# At λ_max itself a coefficient is just leaving 0, and rounding may put it on either side.
_PAST_THE_END = 1e-6
_NEAR_LEAST = 1e-6  # of the range of budgets: a solve finds the least one no more closely
_DEPTH_TALL, _DEPTH_WIDE = 1e-4, 1e-2  # the last λ over the first, as in glmnet
_FAR_ABOVE = 30  # times the λ at which the penalty and the loss break even
_LEAST_TOP, _MOST_TOP = 10, 1e6  # times that λ: where a grid with no λ_max may start
_SHORT_STEP = 0.01  # of a step of steepest descent: a fit that is nearly flat


def prices(sweep: Sweep) -> Array:
    task, count = sweep.task, FOLLOWED_POINTS if sweep.solvers else SOLVED_POINTS
    if sweep.closed_form and len(values := sweep.closed_form.ridge.spectrum.values):
        # From under 1% of a degree of freedom for each direction to over 99% of every one.
        unit = sweep.closed_form.f.c / sweep.closed_form.ridge.weight
        return unit * np.geomspace(1e3 * values.max() ** 2, 1e-3 * values.min() ** 2, count)
    grid = _prices(sweep.lam_max, task.judge.objective, count)
    if not sweep.homotopy:
        grid[0] *= 1 + _PAST_THE_END
    return grid


def few_prices(sweep: Sweep) -> Array:
    grid = prices(sweep)
    return np.geomspace(grid[0], grid[-1], SOLVED_POINTS)


def losses(sweep: Sweep) -> Array:
    """For δ: what the default prices leave of the loss, but for any too near the least to tell."""
    path = sweep.run("lam", few_prices(sweep))
    assert path.s is not None
    left = np.unique(path.objective - path.grid * path.s)[::-1]
    return left[left - left[-1] >= _DISTINCT * min(abs(left[-1]), np.ptp(left))]


def budgets(sweep: Sweep) -> Array:
    """What the default prices spend, so that both forms cover the same fits."""
    task = sweep.task
    spent, least = sweep.run("lam", prices(sweep)).s, task.least_penalty()
    assert spent is not None
    if sweep.solvers or task.judge.has_closed_form(Budget(0.0)):
        return np.unique(spent)
    # The least budget has no interior, and a solve finds it only to within its tolerance.
    inside = spent[spent - least > _NEAR_LEAST * (spent.max() - least)]
    if not len(inside):
        return np.array([2 * spent.max() or 1.0])
    starts_at_zero = least == 0 and spent[0] <= LAST_DIGITS * spent.max()
    return np.unique(np.r_[inside, [0.0] * bool(starts_at_zero)])


def ridge_terms(model: Regularized, data: Dataset) -> Array:
    """For l2: the prices of the ridge regression with the same loss."""
    twin = ridge(loss=model.loss, basis=model.basis, intercept=model.intercept)
    task: Any = task_for(twin, data)
    grid = prices(Sweep(task, Effort()))
    return np.geomspace(grid[0], grid[-1], SOLVED_POINTS)


def nonconvex_levels(model: Regularized, data: Dataset, form: str) -> Array:
    task: Any = task_for(model, data)
    if form == "lam":
        # At λ_max itself the empty fit ties with another.
        return (1 + _PAST_THE_END) * _prices(task.lam_max, task.objective, SOLVED_POINTS)
    if not task.q:
        most = min(task.data.p, np.count_nonzero(data.u) - model.intercept)
        return task.weight * np.arange(most + 1.0)
    free = task_for(ridge(lam=0, intercept=model.intercept), task.data).solve("auto").coef
    return np.unique(np.linspace(0, model.penalty.value(free), SOLVED_POINTS))


def _prices(lam_max: Callable[[], float], objective: Objective, count: int) -> Array:
    """From λ_max down by 10⁴, or by 10² on wide data, and further if the columns' units differ."""
    data = objective.data
    f = ProblemData(objective.model, replace(data, y=_targets(objective))).f
    correlations, norms = f.transposed_times(f.t) * (f.squares > 0), np.sqrt(f.squares)
    top = np.inf
    with contextlib.suppress(ConvergenceError, NotApplicableError):
        top = lam_max()
    tall = f.shape[0] > data.p
    depth = _DEPTH_TALL if tall else _DEPTH_WIDE
    if not np.delete(correlations, objective.model.penalty.pinned).any():
        return (top if 0 < top < np.inf else 1.0) * np.geomspace(1, depth, count)
    varying = norms[norms > 0]
    spread = min(
        1.0, (varying.min() if tall else np.median(varying)) / norms[np.abs(correlations).argmax()]
    )
    # Of steepest descent from w = 0.
    step = correlations * (correlations @ correlations) / np.sum(f.times(correlations) ** 2)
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
    if objective.model.loss.of_residuals or loss.rowwise is None:
        return data.y
    slopes = loss.rowwise.subgradient(np.full((data.rows, 1), objective.null.intercept))[:, 0]
    return -slopes * objective.null.spread / (np.sqrt(np.average(slopes**2, weights=data.u)) or 1.0)


def _break_even(objective: Objective, means: Array, w: Array) -> float:
    """The λ at which w costs as much as the loss that a move of its size is worth."""
    data, zero = objective.data, np.zeros(len(w))
    penalty: Penalty = objective.model.penalty
    shifts = objective.model.intercept and objective.model.loss.of_residuals
    level = np.average(data.y, weights=data.u) if shifts else objective.null.intercept
    centred = objective.residuals(zero, level)
    moved = centred - (data.X @ w - means @ w)
    with np.errstate(all="ignore"):
        null = objective.loss(zero, centred)
        worth = abs(null - objective.loss(zero, moved)) or abs(null) or 1.0
        # The penalty may leave w itself free, or forbid it.
        for trial in (w, np.abs(w), np.abs(w).max() * np.cos(np.arange(len(w)) ** 2)):
            cost = abs(objective.penalty(trial) - objective.penalty(zero))
            if 0 < worth / np.float64(cost) < np.inf:
                return float(worth / cost)
    raise ValueError(
        f"There is no default grid of λ: the penalty {penalty} was constant or infinite at each w "
        "that was tried. Pass the values of λ as grid=."
    )
