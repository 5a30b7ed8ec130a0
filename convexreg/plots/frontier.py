"""The best loss at each budget, and the λ that goes with it, from a sweep of solves."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from convexreg.arrays import Array
from convexreg.data import Dataset
from convexreg.errors import ConvergenceError
from convexreg.results.equivalence import Equivalence, Interval
from convexreg.studies.grids import default_grid
from convexreg.studies.parameters import Parameter
from convexreg.studies.paths import trace

_PRICE, _BUDGET = Parameter("lam"), Parameter("s")


class Frontier(NamedTuple):
    """An entry for each solve, by rising budget. The last is the fit with no penalty."""

    s: Array
    loss: Array
    lam: Array  # NaN at a budget that no λ reaches
    lam_max: float
    whole: bool = False  # the budget is a count, so nothing lies between the entries

    def lam_ranges(self) -> list[tuple[float, Interval]]:
        """For a count: each budget that some λ reaches, with every λ that does."""
        with np.errstate(invalid="ignore"):
            slopes = -(self.loss[:, None] - self.loss) / (self.s[:, None] - self.s)
        lows = [slopes[k, k + 1 :].max(initial=0.0) for k in range(len(self.s))]
        highs = [slopes[k, :k].min(initial=np.inf) for k in range(len(self.s))]
        every = zip(self.s, lows, highs, self.lam, strict=True)
        return [(s, (low, max(low, high))) for s, low, high, lam in every if not np.isnan(lam)]


def frontier_of(task: Any, data: Dataset, forms: Equivalence) -> Frontier:
    """`data` is as the user gave it, before any basis. The sweep passes through the solution."""
    if task.model.penalty._convex:
        return _by_prices(task, data, forms)
    return _by_budgets(task, data, forms)


def _by_prices(task: Any, data: Dataset, forms: Equivalence) -> Frontier:
    model, lam_max = task.model.replace(lam=1.0), np.inf
    with contextlib.suppress(ConvergenceError):  # the flat end is then left out
        lam_max = task.lam_max()
    grid = default_grid(model, data, _PRICE)
    # The default grid is geometric, which alone is coarse at the top of a linear axis.
    even = np.linspace(0, grid.max(), len(grid) // 3)
    grid = np.unique(np.r_[grid, even, forms.solution.lam or 0.0, lam_max].clip(max=lam_max))
    grid = grid[np.isfinite(grid)][::-1]
    path = trace(model, data, _PRICE, grid)
    if path.knots:
        grid = np.unique(np.r_[grid, [knot.lam for knot in path.knots]].clip(max=lam_max))[::-1]
        path = trace(model, data, _PRICE, grid)
    assert path.s is not None
    assert path.objective is not None
    s, lam, objective = path.s, grid, path.objective
    # One λ can have many solutions, all with one objective. Add two that a solve may have missed.
    for spent, price in ((forms.solution.s, forms.solution.lam), (task.least_penalty(), lam_max)):
        if price and price in grid:
            objective = np.r_[objective, path.objective[grid == price]]
            s, lam = np.r_[s, spent], np.r_[lam, price]
    order = np.lexsort((s, -lam))
    return Frontier(s[order], (objective - lam * s)[order], lam[order], lam_max)


def _by_budgets(task: Any, data: Dataset, forms: Equivalence) -> Frontier:
    """Below q = 1 only budgets reach every fit."""
    model = task.model.replace(s=1.0)
    grid = default_grid(model, data, _BUDGET)
    skipped = forms.skipped_budgets if task.q and forms.skipped_budgets else ()
    if task.q:
        ends = np.r_[0, np.ravel(skipped), grid[-1]]
        between = (ends[:-1] + ends[1:]) / 2
        grid = np.unique(np.r_[grid, ends, between, min(forms.solution.s, grid[-1])])
    path = trace(model, data, _BUDGET, grid)
    assert path.objective is not None
    assert path.lam is not None
    lam = path.lam.copy()
    for (low, high), jump in zip(skipped, forms.jumps or (), strict=False):
        # A budget just inside can be slack, and so have the solution and the λ of the low end.
        lam[(low < grid) & (grid < high)] = np.nan
        lam[(grid == low) | (grid == high)] = jump
    return Frontier(grid, path.objective, lam, task.lam_max(), whole=not task.q)
