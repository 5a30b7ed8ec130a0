"""The duality gap of a support vector model.

For any w, b and any feasible β, with f the fit and e the edge that βᵢ pushes on,

    primal − dual = ½‖w − Φᵀβ‖² + Σ [Cuᵢξᵢ + βᵢ(fᵢ − eᵢ)].

Where ε is a variable, ε(Cnν − Σ|β|) is added. Every term is at least 0, so the sum loses no
digits to cancellation.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.tolerances import EXACT_FIT, FEASIBILITY
from convexreg.families.margin.spaces import FIT_ROUNDING, ExplicitSpace, Space
from convexreg.families.margin.tube import Tube

BALANCED = 1e-12  # |Σβ| against Σ|β|: the rounding of a long sum, and it is charged to the gap


@dataclass(frozen=True)
class Primal:
    """Coefficients and an intercept, as the primal problem sees them."""

    intercept: float
    intercept_range: tuple[float, float]  # of the best intercepts for these coefficients
    tube: Tube  # at the best ε for them, where ε is a variable
    pinned: bool  # no other intercept or ε is as good
    f: Array  # from the tube's centre
    slack: Array  # zero where a miss is only rounding
    blur: Array  # a fit this near an edge is on it
    forgiven: float  # what those misses would cost, which the objective includes
    norm: float  # ‖w‖²
    objective: float
    breach: str | None


@dataclass(frozen=True, kw_only=True)
class Certified(Evidence):
    primal: Primal


class MarginGap:
    def __init__(self, space: Space, tube: Tube) -> None:
        self.space, self.tube = space, tube

    @functools.cached_property
    def floor(self) -> float:
        """The objective at w = 0 grows with C without end, so it alone would make a lax floor."""
        tube, reach = self.tube, float(self.space.diagonal.max())
        half_norm = tube.spread**2 / reach / 2 if reach else np.inf  # to move a fit by the spread
        price = min(float(tube.caps.min()), tube.allowance or np.inf)
        scale = min(tube.spread * price, half_norm)
        return EXACT_FIT * scale if scale < np.inf else 0.0

    def best_intercepts(self, coef: Array, fit: Array | None = None) -> tuple[float, float]:
        origin = self.tube.centre - self.space.offset(coef)
        low, high = self.tube.best_intercepts(self.space.fit(coef) if fit is None else fit)
        return float(origin + low), float(origin + high)

    def primal(
        self, coef: Array, intercept: float | None, beta: Array, fit: Array | None = None
    ) -> Primal:
        """`intercept` None takes the best one. `fit` spares working out `space.fit(coef)`.

        A miss that is only rounding costs what β says slack is worth, which is Cu unless no β
        reaches its cap. Else a huge C would turn the last digit of the fit into the objective.
        """
        space, tube = self.space, self.tube
        fit = space.fit(coef) if fit is None else fit
        norm = space.norm(coef, fit)
        origin = tube.centre - space.offset(coef)
        low, high = self.best_intercepts(coef, fit)
        middle = (low + high) / 2
        b = middle if intercept is None else intercept
        f = fit + float(b - origin)
        noise = FIT_ROUNDING * (np.abs(tube.y) + abs(tube.centre) + abs(b) + space.sizes(coef))
        blur = noise + FEASIBILITY * tube.spread
        if high - low <= blur.min():
            low = high = middle
        narrowest, widest = tube.best_widths(f)
        pinned = bool(low == high and widest - narrowest <= blur.min())
        if tube.allowance is not None:
            tube = tube.at((narrowest + widest) / 2 if widest > np.median(noise) else 0.0)
        misses = tube.misses(f)
        slack = np.where(misses <= (blur if tube.hard else noise), 0.0, misses)
        breach = None
        if tube.hard and slack.any():
            breach = f"a row misses its constraint by {slack.max():.3g}"
        prices = np.abs(beta).max() if tube.hard else tube.caps * np.abs(beta / tube.caps).max()
        forgiven = float(np.sum(prices * (misses.clip(0) - slack)))
        objective = norm / 2 + forgiven + (0.0 if tube.hard else float(tube.caps @ slack))
        objective += (tube.allowance or 0.0) * tube.epsilon
        return Primal(
            b, (low, high), tube, pinned, f, slack, blur, forgiven, norm, objective, breach
        )

    def __call__(self, candidate: Candidate, fit: Array | None = None) -> Certified:
        if isinstance(self.space, ExplicitSpace) and fit is None:
            w = self.space.without_noise(candidate.coef, candidate.dual, self.tube.spread)
            candidate = replace(candidate, coef=w)
        primal = self.primal(candidate.coef, None, candidate.dual, fit)
        excess = np.inf if primal.breach else self._excess(candidate, primal)
        candidate = replace(candidate, intercept=primal.intercept)
        return Certified(
            candidate,
            primal.objective,
            excess,
            floor=self.floor,
            breach=primal.breach,
            primal=primal,
        )

    def _excess(self, candidate: Candidate, primal: Primal) -> float:
        space, tube, beta = self.space, primal.tube, candidate.dual
        unspent = tube.unspent(beta)
        imbalance = abs(beta.sum()) * tube.intercept + max(-unspent, 0.0)
        bounded = np.all((tube.least <= beta) & (beta <= tube.most))
        if not (bounded and imbalance <= BALANCED * np.abs(beta).sum()):
            return np.inf
        terms = beta * (primal.f - tube.edges(beta))
        if not tube.hard:
            terms += tube.caps * primal.slack
        total = np.abs(terms).sum() + primal.forgiven + tube.epsilon * abs(unspent)
        total += space.drift(candidate.coef, beta) ** 2 / 2 + space.norm_rounding(beta)
        total += imbalance * (np.abs(primal.f).max() + tube.spread)
        return float(total)
