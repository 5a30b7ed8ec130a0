"""Where the λ and s sliders stop, and the solution at each stop."""

import functools
import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from convexreg.comparator.verbs import equivalence
from convexreg.core.arrays import Array, rounded
from convexreg.core.data import Dataset
from convexreg.core.form import FORMS
from convexreg.core.results.comparison import Interval
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.regularized.models import Regularized
from convexreg.studies.paths import path
from convexreg.verbs import lam_max, task_for

ALONG_THE_PATH = 48  # stops
ACROSS_PRICES = 24
ON_A_FLAT_END = 8
ROUND = 1, 2, 5  # times each power of ten: stops that a link or a slide can name
OVERSHOOT = 1.2  # how far each slider runs past the point where the solution stops changing
SAME_BUDGET = 1e-6  # of the range of s: budgets this near differ only by a solver's error
BESIDE_A_JUMP = 1e-3  # of its λ: far enough to break the tie, and too near to see


class IdlePenaltyError(ValueError):
    """The penalty is at its least at least squares, so no λ or s changes the solution."""


def round_stops(values: Array | list[float], digits: int = 3) -> Array:
    """Ascending, distinct, and short enough to type into a call of `solve`."""
    return np.unique([rounded(value, digits) for value in values])


class Stops:
    """One model in both forms."""

    def __init__(self, model: Regularized, data: Dataset) -> None:
        self.task = cast(Any, task_for(model, data))
        model = self.task.model  # with any `FromData` built
        self.model, self.data, self.convex = model, data, model.penalty.convex
        self.counts = not self.convex and self._cost_of(1) == self._cost_of(2)  # as q = 0 does
        self.least: float = self.task.least_penalty() if self.convex else 0.0
        if self.least < 0:
            raise ValueError(
                f"P(w) goes down to {self.least:g}, but a budget s cannot be negative. "
                "Add a constant to the penalty, so that it is at least 0."
            )
        self.free = self._solve(lam=0.0)
        self.most = self.free.s or 0.0  # any larger budget is slack
        if self.most <= self.least * (1 + SAME_BUDGET):
            raise IdlePenaltyError(
                f"P(w) is already at its least, {self.least:g}, when λ is 0, so neither slider "
                "would move anything. Make the penalty act on coefficients such as "
                f"{self.free.coef}."
            )
        self.lam_max = lam_max(model, data.X, data.y, sample_weight=data.weights)
        scouted = path(model, data.X, data.y, sample_weight=data.weights)
        assert self.free.coef is not None
        assert scouted.coef is not None
        assert scouted.s is not None
        order = np.argsort(-scouted.grid)
        self.coefs = np.vstack([scouted.coef[order], self.free.coef])  # as λ falls to 0
        self._penalty_value = np.r_[scouted.s[order], self.most]

    def _solve(self, **level: float) -> Solution:
        ((name, value),) = level.items()
        fit: Solution = self.task.at(FORMS[name](value)).solve("auto")
        return fit

    def spent(self, fit: Solution) -> float:
        """P(w), without what rounding leaves of a 0."""
        s = penalty_value(fit)
        return s if s > LAST_DIGITS * self.most else 0.0

    def _cost_of(self, coefficient: float) -> float:
        return float(self.model.penalty.value(np.array([coefficient, 0.0])))

    def by_budget(self, window: Array) -> list[Solution]:
        """Stops that lie evenly along the path, as it looks in a window of that size."""
        if self.counts:
            return [self._solve(s=self._cost_of(1) * k) for k in range(4)]
        steps = np.linalg.norm(np.diff(self.coefs, axis=0) / window, axis=1)
        travelled = np.r_[0, np.cumsum(steps)]
        even = np.linspace(0, travelled[-1], ALONG_THE_PATH + 1)[1:-1]
        inside = self._typable(np.interp(even, travelled, self._penalty_value))
        inside = np.union1d(inside, _round_numbers(inside))
        inside = inside[(inside > self.least) & (inside < self.most)]
        slack = self._typable(self.least + _flat_end(self.most - self.least))
        budgets = [0.0] * (not self.least) + [*inside, self.most, *slack]
        # A solver's multiplier of a slack budget is 0 only to within its tolerance.
        fits = [(s, self._solve(s=s)) for s in budgets]
        return [replace(fit, lam=0.0) if s >= self.most else fit for s, fit in fits]

    def _typable(self, budgets: Array) -> Array:
        """With more digits where P starts far above 0."""
        return round_stops(budgets, 3 + int(math.log10(self.most / (self.most - self.least))))

    def by_price(self, by_budget: list[Solution]) -> list[Solution]:
        """The multipliers of those budgets, so that the sliders move in step, and the rest of λ."""
        prices = [fit.lam for fit in by_budget if fit.lam is not None and (fit.s or self.convex)]
        if self.lam_max < math.inf:
            # Where the solution rests or jumps, no budget supplies a stop.
            even, step = np.linspace(0, self.lam_max, ACROSS_PRICES, endpoint=False, retstep=True)
            prices += [*round_stops([lam for lam in even if min(abs(lam - prices)) > step])]
            prices += [*round_stops(_flat_end(self.lam_max))]
        prices += _round_numbers(prices)
        # At a jump itself two solutions tie, so the slider stops on either side of it.
        for jump, _ in self.jumps:
            sides = [jump * (1 - BESIDE_A_JUMP), jump * (1 + BESIDE_A_JUMP)]
            prices += [*round_stops(sides, digits=4)]
        return [self._solve(lam=lam) for lam in np.unique(prices)]

    def every_budget(self, by_budget: list[Solution], by_price: list[Solution]) -> list[Solution]:
        """Adds the budget that each λ spends, so that the s slider can follow to every λ.

        A penalized solution is also the best one within the budget that it spends.
        """
        fits, near = list(by_budget), SAME_BUDGET * (self.most - self.least)
        shared = {fit.lam for fit in by_budget}
        for fit in by_price:
            if fit.lam not in shared and all(
                abs(penalty_value(fit) - penalty_value(one)) > near for one in fits
            ):
                fits.append(fit)
        return sorted(fits, key=penalty_value)

    def lam_range(self, fit: Solution) -> Interval | None:
        """The λ that give the solution of a budget."""
        if self.counts:
            data = self.data
            return equivalence(fit.model, data.X, data.y, sample_weight=data.weights).lam_range
        at_least = penalty_value(fit) - self.least <= SAME_BUDGET * self.least
        if at_least and self.lam_max < math.inf:
            return self.lam_max, math.inf
        if not fit.s:
            return None
        return None if fit.lam is None else (fit.lam, fit.lam)

    @functools.cached_property
    def jumps(self) -> list[tuple[float, Interval]]:
        """Each λ at which the penalized form skips budgets, with those budgets."""
        if self.convex:
            return []
        data = self.data
        forms = equivalence(self.free.model, data.X, data.y, sample_weight=data.weights)
        return list(zip(forms.jumps or (), forms.skipped_budgets or (), strict=True))


def penalty_value(fit: Solution) -> float:
    assert fit.s is not None
    return fit.s


def _round_numbers(stops: Array | list[float]) -> list[float]:
    """Those that lie among the positive stops, over the top four powers of ten."""
    top = max(stops, default=0.0)
    low = min((stop for stop in stops if stop > 0), default=math.inf)
    powers = math.floor(math.log10(top or 1)) - np.arange(4)
    return [x for power in powers for k in ROUND if low < (x := float(f"{k}e{power}")) < top]


def _flat_end(start: float) -> Array:
    return start * np.linspace(1, OVERSHOOT, ON_A_FLAT_END + 1)[1:]
