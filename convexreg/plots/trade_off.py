"""The least loss at each budget s, and the λ that goes with it, by a sweep of solves."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from convexreg.checks.trial import loss_of
from convexreg.comparator.verbs import cross_check_for
from convexreg.core.arrays import Array, rounded
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.model import Model
from convexreg.core.results.comparison import Interval
from convexreg.families.margin.comparison import range_of_C_at
from convexreg.families.margin.models import Margin
from convexreg.families.regularized.models import Penalized, Regularized
from convexreg.families.regularized.residual_models import ResidualConstrained
from convexreg.penalties.elementwise import SquaredL2
from convexreg.studies.grids import default_grid
from convexreg.studies.parameters import Parameter
from convexreg.studies.paths import trace
from convexreg.verbs import task_for

_PRICE, _BUDGET = Parameter("lam"), Parameter("s")
_SLACK_PRICES = 10 ** np.arange(-3, 5, 0.1)  # times the C at which the rows begin to move the fit
_FAR_ENOUGH = 5  # times the budget of the model itself


class TradeOffCurve(NamedTuple):
    """The arrays have an entry for each solve, by rising budget. The last λ is 0, if reached."""

    solution: Any  # of the model itself, as one with a loss and a penalty
    s: Array
    loss: Array
    lam: Array  # NaN at a budget that no λ reaches
    lam_max: float
    skipped: tuple[tuple[Interval, float], ...] = ()  # budgets, and the λ that jumps over them
    whole: bool = False  # the budget is a count, so nothing lies between the entries

    def lam_ranges(self) -> list[tuple[float, Interval]]:
        """For a count: each budget that some λ reaches, with every λ that does."""
        with np.errstate(invalid="ignore"):
            slopes = -(self.loss[:, None] - self.loss) / (self.s[:, None] - self.s)
        lows = [slopes[k, k + 1 :].max(initial=0.0) for k in range(len(self.s))]
        highs = [slopes[k, :k].min(initial=np.inf) for k in range(len(self.s))]
        every = zip(self.s, lows, highs, self.lam, strict=True)
        return [(s, (low, max(low, high))) for s, low, high, lam in every if not np.isnan(lam)]

    def jump_over(self, s: float) -> float | None:
        return next((lam for (low, high), lam in self.skipped if low <= s <= high), None)


def trade_off(model: Model, data: Dataset) -> TradeOffCurve:
    """`data` is as the user gave it, before any basis. The sweep passes through the solution."""
    if isinstance(model, Margin):
        return _by_slack_prices(task_for(model, data), data)
    task = penalized_task(model, data)
    return (_by_prices if task.model.penalty.convex else _by_budgets)(task, data)


def _by_prices(task: Any, data: Dataset) -> TradeOffCurve:
    fit, model, lam_max = task.solve(), task.model.replace(lam=1.0), np.inf
    with contextlib.suppress(ConvergenceError):  # the flat end is then left out
        lam_max = task.lam_max()

    def descending(*prices: Any) -> Array:
        grid = np.unique(np.hstack(prices).clip(max=lam_max))[::-1]
        return grid[np.isfinite(grid)]

    grid = default_grid(model, data, _PRICE)
    # The default grid is geometric, which alone is coarse at the top of a linear axis.
    grid = descending(grid, np.linspace(0, grid.max(), len(grid) // 3), fit.lam or 0.0, lam_max)
    path = trace(model, data, _PRICE, grid)
    if path.knots:
        grid = descending(grid, [knot.lam for knot in path.knots])
        path = trace(model, data, _PRICE, grid)
    assert path.s is not None
    assert path.objective is not None
    s, lam, objective = path.s, grid, path.objective
    # One λ can have many solutions, all with one objective. Add two that a solve may have missed.
    for penalty_value, price in ((fit.s, fit.lam), (task.least_penalty(), lam_max)):
        if price and price in grid:
            objective = np.r_[objective, path.objective[grid == price]]
            s, lam = np.r_[s, penalty_value], np.r_[lam, price]
    order = np.lexsort((s, -lam))
    return TradeOffCurve(fit, s[order], (objective - lam * s)[order], lam[order], lam_max)


def _by_slack_prices(task: Any, data: Dataset) -> TradeOffCurve:
    """½‖w‖² + C·slack has the minimizer of slack + λ‖w‖², where λ = 1/(2C)."""
    own = task.solve("auto")
    loss = loss_of(task.model)  # for the labels
    if task.model.nu:
        task, loss = task.at(epsilon=own.epsilon), loss.replace(epsilon=rounded(own.epsilon, 4))

    def penalized(fit: Any) -> Any:
        lam = 1 / (2 * fit.model.C) if fit.model.C else 0.0
        twin = Penalized(SquaredL2(), lam, loss=loss)
        return replace(fit, model=twin, lam=lam, objective=data.u @ fit.slack + lam * fit.s)

    usual = default_grid(task.model.replace(C=1.0), data, Parameter("C"))[0]
    fits, mine = [], task.model.C or np.inf
    for C in np.union1d(10 * min(usual, 10 * mine) * _SLACK_PRICES, [mine] * (mine < np.inf)):
        fit = (at := task.at(C=C)).solve("auto")
        fits.append(penalized(fit))
        if range_of_C_at(at, fit)[1] == np.inf:  # no larger C changes it
            fits.append(replace(fits[-1], lam=0.0, objective=data.u @ fit.slack))
            break
        if mine <= C and fit.s > _FAR_ENOUGH * own.s > 0:
            break
    s, lam, objective = np.transpose([(fit.s, fit.lam, fit.objective) for fit in fits])
    return TradeOffCurve(penalized(own), s, objective - lam * s, lam, np.inf)


def _by_budgets(task: Any, data: Dataset) -> TradeOffCurve:
    """Below q = 1 only budgets reach every fit."""
    forms, model = cross_check_for(task).equivalence(), task.model.replace(s=1.0)
    skipped = tuple(zip(forms.skipped_budgets or (), forms.jumps or (), strict=True))
    grid = default_grid(model, data, _BUDGET)
    if not task.counts:
        ends = np.r_[0, np.ravel(forms.skipped_budgets or ()), grid[-1]]
        between = (ends[:-1] + ends[1:]) / 2
        grid = np.unique(np.r_[grid, ends, between, min(forms.solution.s or 0.0, grid[-1])])
    path = trace(model, data, _BUDGET, grid)
    assert path.objective is not None
    assert path.lam is not None
    lam = path.lam.copy()
    for (low, high), jump in () if task.counts else skipped:
        # A budget just inside can be slack, and so have the solution and the λ of the low end.
        lam[(low < grid) & (grid < high)] = np.nan
        lam[(grid == low) | (grid == high)] = jump
    lam_max, counts = task.lam_max(), task.counts
    return TradeOffCurve(forms.solution, grid, path.objective, lam, lam_max, skipped, counts)


def penalized_task(model: Model, data: Dataset) -> Any:
    if isinstance(model, ResidualConstrained):  # drawn at the budget that gives the same fit
        model = model.replace(s=task_for(model, data).solve("auto").s)
    if not isinstance(model, Regularized) or model.has_no_penalty:
        raise ValueError(
            f"model must have a penalty with a λ or a budget s, and both forms; got {model!r}. "
            "Pass one such as cr.lasso(s=1) or cr.Penalized(penalty, lam=1)."
        )
    return task_for(model, data)
