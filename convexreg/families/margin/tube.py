"""A support vector model as numbers: an interval for each row's fit, and a price for missing it.

Regression asks for y − ε ≤ f ≤ y + ε, and classification for f ≥ 1 or f ≤ −1. In both, βᵢ is
positive where the lower edge holds the fit up and negative where the upper edge holds it down.
"""

from __future__ import annotations

import copy

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.data import Dataset
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.margin.models import Margin

_BETA_ROUNDING = 64 * EPS  # of the largest β: what a solve leaves of one that is 0 or at its cap
_EDGE_ROUNDING = 2 * EPS  # of y: centring it and adding ε round once each
_MOST_SNAPPED = 1e-9  # of its cap, so that a row of tiny weight keeps its β


class Tube:
    """Its heights are measured from `centre`, so that an offset in y costs no digits."""

    allowance: float | None = None  # the most that Σ|β| may be, which is the price of ε
    binds = False  # Σ|β| is held at the allowance

    def __init__(self, model: Margin, data: Dataset) -> None:
        self.intercept, self.hard = model.intercept, model.C is None
        self.centre = float(np.median(data.y)) if model.intercept and not model.classifies else 0.0
        self.y, self.epsilon = data.y - self.centre, model.epsilon or 0.0
        if model.classifies:
            self.lower = np.where(self.y > 0, 1.0, -np.inf)
            self.upper = np.where(self.y < 0, -1.0, np.inf)
        else:
            self.lower, self.upper = self.y - self.epsilon, self.y + self.epsilon
        self.caps = np.full(data.rows, np.inf) if model.C is None else model.C * data.u
        self.least = np.where(np.isfinite(self.upper), -self.caps, 0.0)  # of β
        self.most = np.where(np.isfinite(self.lower), self.caps, 0.0)
        # A median, because one wild y must not loosen the tolerances at the other rows.
        deviations = np.abs(self.y[self.y != 0])
        self.spread = float(np.median(deviations)) if len(deviations) else abs(self.centre) or 1.0

    def at(self, epsilon: float) -> Tube:
        if epsilon == self.epsilon:
            return self
        other = copy.copy(self)
        other.epsilon, other.lower, other.upper = epsilon, self.y - epsilon, self.y + epsilon
        return other

    def around(self, f: Array, beta: Array) -> Tube:
        """The tube that a nearly optimal fit and β point to."""
        return self

    def misses(self, f: Array | float) -> Array:
        """How far outside each fit lies; negative inside."""
        return np.maximum(self.lower - f, f - self.upper)

    def edges(self, beta: Array) -> Array:
        """The edge that each support vector pushes on."""
        return np.select([beta > 0, beta < 0], [self.lower, self.upper], 0.0)

    def free(self, beta: Array) -> Array:
        return (beta != 0) & (np.abs(beta) < self.caps)

    def unspent(self, beta: Array) -> float:
        """What is left of the allowance."""
        return 0.0 if self.allowance is None else self.allowance - float(np.abs(beta).sum())

    def fixed_sums(self, signs: Array) -> list[tuple[Array, float]]:
        """The equations gᵀβ = total that bind a β with these signs. No two g share a row."""
        if self.allowance is None or not self.binds:
            return [(np.ones(len(signs)), 0.0)] if self.intercept else []
        if not self.intercept:
            return [(signs, self.allowance)]
        return [(side * (signs == side), self.allowance / 2) for side in (1.0, -1.0)]

    def best_intercepts(self, f: Array) -> tuple[float, float]:
        """The interval of the b that are best for f + b. A hard tube that none fits gets one."""
        if not self.intercept:
            return 0.0, 0.0
        below, above = self.lower - f, self.upper - f
        if self.hard:
            low, high = float(below.max()), float(above.min())
            return (low, high) if low <= high else ((low + high) / 2,) * 2
        # The slack is a sum of distances to all the edges, so their weighted medians minimize it.
        return _quantiles(np.r_[below, above], np.tile(self.caps, 2), 0.5)

    def best_widths(self, f: Array) -> tuple[float, float]:
        """The interval of the ε that are best for this fit."""
        return self.epsilon, self.epsilon

    def holds_a_constant(self) -> bool:
        """Whether w = 0 needs no slack, which makes it the answer."""
        level = sum(self.best_intercepts(np.zeros(len(self.y)))) / 2
        return bool(self.misses(level).max() <= _EDGE_ROUNDING * np.abs(self.y + self.centre).max())

    def snapped(self, beta: Array) -> Array:
        """Within its bounds, and exactly at 0 or at its cap where only rounding parts them."""
        beta = beta.clip(self.least, self.most)
        sizes = np.abs(beta)
        noise = np.minimum(_BETA_ROUNDING * sizes.max(), _MOST_SNAPPED * self.caps)
        sizes = np.select([sizes <= noise, sizes >= self.caps - noise], [0.0, self.caps], sizes)
        return np.sign(beta) * sizes + 0.0


class ElasticTube(Tube):
    """The tube of ν-SVR, whose ε is a variable. At its best it leaves out a share ν of the rows.

    Schölkopf, Smola, Williamson and Bartlett (2000), "New support vector algorithms".
    """

    allowance: float

    def __init__(self, model: Margin, data: Dataset) -> None:
        super().__init__(model, data)
        assert model.nu is not None
        self.nu, self.allowance = model.nu, model.nu * float(self.caps.sum())

    def around(self, f: Array, beta: Array) -> Tube:
        """Of ε and the unspent allowance one is 0 at the optimum: the one that is now smaller."""
        epsilon = sum(self.best_widths(f)) / 2
        binds = epsilon / self.spread > self.unspent(beta) / self.allowance
        other = copy.copy(self.at(epsilon * binds))
        other.binds = binds
        return other

    def best_intercepts(self, f: Array) -> tuple[float, float]:
        """Each edge leaves out a share ν/2, and b lies midway between the two."""
        if not self.intercept:
            return 0.0, 0.0
        bottom = _quantiles(self.y - f, self.caps, self.nu / 2)
        minus_top = _quantiles(f - self.y, self.caps, self.nu / 2)
        return (bottom[0] - minus_top[1]) / 2, (bottom[1] - minus_top[0]) / 2

    def best_widths(self, f: Array) -> tuple[float, float]:
        # A last row at 0, as heavy as all the others, ends the interval there when ν = 1.
        sizes, weights = np.r_[np.abs(self.y - f), 0], np.r_[self.caps, self.caps.sum()]
        low, high = _quantiles(-sizes, weights, self.nu / 2)
        return 0.0 - high, 0.0 - low


def tube_for(model: Margin, data: Dataset) -> Tube:
    return Tube(model, data) if model.nu is None else ElasticTube(model, data)


def _quantiles(values: Array, weights: Array, share: float) -> tuple[float, float]:
    """The interval of the levels that have this share of the weight below them."""
    order = np.argsort(values)
    passed = np.cumsum(weights[order] / weights.max())
    tie = LAST_DIGITS * np.sqrt(len(values))
    low, high = values[order[np.searchsorted(passed, passed[-1] * share * np.r_[1 - tie, 1 + tie])]]
    return float(low), float(high)
