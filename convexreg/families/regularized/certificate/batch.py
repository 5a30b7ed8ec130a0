"""The gaps of many fits at once, for c·RSS + λ₂‖w‖² + λΣ(aⱼ|wⱼ| + k·wⱼ²).

With μ = λ₂ + λk, and h = 2c·Xᵀ(uρ) − 2μw for the centred residuals ρ, two dual points are tried.

- (ρ, w), shrunk by the largest θ ≤ 1 that leaves every θ|hⱼ| ≤ λaⱼ. Its gap is
  (1 − θ)²(c·Σuρ² + μ‖w‖²) + Σ(λaⱼ|wⱼ| − θhⱼwⱼ).
- ρ itself, where μ > 0. Its gap is at most Σ(hⱼ − zⱼ)²/4μ, for any z in λ∂(Σaⱼ|wⱼ|).

An intercept that is off by δ adds c·n·δ² to both.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convexreg.certificates.columns import rounding
from convexreg.composite.entrywise import Powers
from convexreg.composite.face import TIE
from convexreg.core.arrays import EPS, Array
from convexreg.core.form import Form
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.models import Regularized

_BLOCK = 2_000_000  # entries of the residuals, or of the correlations, that are held at once


class Moments(NamedTuple):
    """Weighted sums of products of the centred data."""

    gram: Array
    correlations: Array  # of the columns with y
    square: float  # of y
    x_mean: Array
    y_mean: float
    norms: Array  # of the columns as they were multiplied, which set the rounding of the rest


class Bounds(NamedTuple):
    objective: Array
    penalty_value: Array  # P(w)
    gap: Array
    tied: Array  # whether a zero coefficient is on its bound, and so might move at no cost


class _Fits(NamedTuple):
    """What the gaps need of the data. The last two bound the rounding of the first two."""

    squares: Array  # Σuρ²
    correlations: Array  # Xᵀ(uρ)
    offset: Array  # the mean residual
    squares_error: Array | float
    correlations_error: Array


def applies(model: Regularized, terms: Powers | None) -> bool:
    squared = model.loss.is_squared and model.constraints is None
    return squared and terms is not None and not (terms.lq or np.ndim(terms.l2 + model.l2))


class BatchGap:
    def __init__(self, objective: Objective, terms: Powers) -> None:
        self.objective, self.model, self.data = objective, objective.model, objective.data
        self.c, self.terms = self.model.loss.factor(self.data.n), terms

    def __call__(
        self, w: Array, b: Array, lam: Array, form: Form, moments: Moments | None = None
    ) -> Bounds:
        """A row of w and a level of `form` for each fit. For budgets, `lam` holds multipliers."""
        data, parts = self.data, []
        step = max(1, _BLOCK // (max(data.X.shape) if moments is None else data.p))
        with np.errstate(all="ignore"):
            for start in range(0, len(w), step):
                rows = slice(start, start + step)
                used = np.asarray(w[rows].any(axis=0))
                if moments is None:
                    fits = self._from_data(w[rows], b[rows], used)
                else:
                    fits = self._from_moments(w[rows], b[rows], moments)
                parts.append(
                    self._bounds(w[rows], used, lam[rows], form.at(form.level[rows]), fits)
                )
        return Bounds(*map(np.concatenate, zip(*parts, strict=True)))

    def _from_data(self, w: Array, b: Array, used: Array) -> _Fits:
        X, u = self.data.X, self.data.u
        fitted = w[:, used] @ X[:, used].T if 2 * used.sum() < len(used) else w @ X.T
        rho, offset = self.data.y - b[:, None] - fitted, np.zeros(len(w))
        for _ in range(2 if self.model.intercept else 0):
            mean = rho @ u / self.data.n
            rho -= mean[:, None]
            offset += mean
        weighted = rho * u
        squares, norms = np.einsum("ki,ki->k", weighted, rho), self.objective.column_sizes
        error = np.outer(LAST_DIGITS * np.sqrt(self.data.n * squares), norms)
        # The residuals' own rounding, which is much where large terms cancel
        noise = LAST_DIGITS * np.sqrt(self.data.n) * (np.abs(w) @ norms + np.abs(b))
        noise *= noise + np.sqrt(squares / self.data.rows)
        return _Fits(squares, weighted @ X, offset, noise, error)

    def _from_moments(self, w: Array, b: Array, of: Moments) -> _Fits:
        correlations = of.correlations - w @ of.gram
        squares = of.square - np.einsum("kj,kj->k", w, of.correlations + correlations)
        size, unit = np.sqrt(of.square) + np.abs(w) @ of.norms, rounding(self.data.X)
        offset = np.abs(of.y_mean - w @ of.x_mean - b)
        offset += (4 * EPS + unit) * (abs(of.y_mean) + np.abs(w) @ np.abs(of.x_mean))
        return _Fits(squares, correlations, offset, unit * size**2, np.outer(unit * size, of.norms))

    def _bounds(self, w: Array, used: Array, lam: Array, form: Form, fits: _Fits) -> Bounds:
        c, prices = self.c, np.broadcast_to(self.terms.l1, self.data.p)
        # A column that is zero and within its bound in every fit adds nothing to any gap.
        reach = np.abs(fits.correlations)
        reach += fits.correlations_error
        reach *= (2 * c / lam)[:, None]
        kept = used | ~(reach.max(axis=0) <= (1 - TIE) * prices)
        w, prices, ridge = w[:, kept], prices[kept], self.model.l2 + lam * self.terms.l2
        error = 2 * c * fits.correlations_error[:, kept]
        h = 2 * c * fits.correlations[:, kept] - 2 * ridge[:, None] * w
        limits, sizes, length = np.outer(lam, prices), np.abs(w), np.einsum("kj,kj->k", w, w)

        theta = np.fmin.reduce(limits / (np.abs(h) + error), axis=1, initial=1.0)
        slack = limits * sizes - theta[:, None] * (h * w - error * sizes)
        absolute_gap = (1 - theta) ** 2 * (c * fits.squares + ridge * length) + np.abs(slack).sum(
            axis=1
        )
        if ridge.any():
            z = np.where(w != 0, limits * np.sign(w), np.clip(h, -limits, limits))
            absolute_gap = np.fmin(
                absolute_gap, np.sum((np.abs(h - z) + error) ** 2, axis=1) / (4 * ridge)
            )

        missed = c * self.data.n * fits.offset**2
        penalty_value = sizes @ prices + self.terms.l2 * length
        objective = c * fits.squares + missed + self.model.l2 * length
        objective += form.price * penalty_value
        absolute_gap += lam * np.abs(form.s(penalty_value) - penalty_value)
        # No objective is below 0, which bounds an exact fit.
        absolute_gap = np.minimum(absolute_gap + missed, np.abs(objective))
        absolute_gap += 2 * c * fits.squares_error + 4 * EPS * objective
        gap = np.where(
            absolute_gap == 0, 0.0, absolute_gap / np.maximum(objective, self.objective.floor)
        )
        feasible = form.allows(penalty_value)
        tied = np.any((w == 0) & (np.abs(h) >= (1 - TIE) * limits), axis=1) & (ridge == 0)
        return Bounds(objective, penalty_value, np.where((gap >= 0) & feasible, gap, np.inf), tied)
