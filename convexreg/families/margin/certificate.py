"""The duality gaps of the kernel models, as sums of terms that are at least 0 and so cannot cancel.

A candidate's `dual` is β. Its `coef` is w where the features are at hand, and else β again.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from convexreg.certificates.columns import Columns
from convexreg.core.arrays import Array, dense
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.tolerances import EXACT_FIT, FEASIBILITY
from convexreg.families.margin.matrices import orthonormal
from convexreg.families.margin.models import KernelRidge
from convexreg.families.margin.spaces import FIT_ROUNDING, ExplicitSpace, Space
from convexreg.families.margin.tube import Tube

_BALANCED = 1e-12  # |Σβ| against Σ|β|: the rounding of a long sum, and it is charged to the gap
_PROJECTION_ERROR = 1 + 1e-8  # far from the optimum, a bound is a small difference of huge numbers


@dataclass(frozen=True)
class PrimalPoint:
    """Coefficients and an intercept, as the primal problem sees them."""

    intercept: float
    intercept_range: tuple[float, float]  # of the best intercepts for these coefficients
    tube: Tube  # at the best ε for them, where ε is a variable
    pinned: bool  # no other intercept or ε is as good
    f: Array  # from the tube's centre
    slack: Array  # zero where a miss is only rounding
    tolerance: Array  # a fit this near an edge is on it
    rounding_cost: float  # what those misses would cost, which the objective includes
    norm: float  # ‖w‖²
    objective: float
    infeasibility: str | None


@dataclass(frozen=True, kw_only=True)
class MarginEvidence(Evidence):
    primal: PrimalPoint


class MarginGap:
    """For any w, b and any feasible β, with f the fit and e the edge that βᵢ pushes on,

        primal − dual = ½‖w − Φᵀβ‖² + Σ [Cuᵢξᵢ + βᵢ(fᵢ − eᵢ)].

    Where ε is a variable, ε(Cnν − Σ|β|) is added.
    """

    def __init__(self, space: Space, tube: Tube) -> None:
        self.space, self.tube, self.spread = space, tube, tube.spread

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
    ) -> PrimalPoint:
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
        tolerance = noise + FEASIBILITY * tube.spread
        if high - low <= tolerance.min():
            low = high = middle
        narrowest, widest = tube.best_widths(f)
        pinned = bool(low == high and widest - narrowest <= tolerance.min())
        if tube.allowance is not None:
            tube = tube.at((narrowest + widest) / 2 if widest > np.median(noise) else 0.0)
        misses = tube.misses(f)
        slack = np.where(misses <= (tolerance if tube.hard else noise), 0.0, misses)
        infeasibility = None
        if tube.hard and slack.any():
            infeasibility = f"a row misses its constraint by {slack.max():.3g}"
        prices = np.abs(beta).max() if tube.hard else tube.caps * np.abs(beta / tube.caps).max()
        rounding_cost = float(np.sum(prices * (misses.clip(0) - slack)))
        objective = norm / 2 + rounding_cost + (0.0 if tube.hard else float(tube.caps @ slack))
        objective += (tube.allowance or 0.0) * tube.epsilon
        return PrimalPoint(
            b,
            (low, high),
            tube,
            pinned,
            f,
            slack,
            tolerance,
            rounding_cost,
            norm,
            objective,
            infeasibility,
        )

    def __call__(self, candidate: Candidate, fit: Array | None = None) -> MarginEvidence:
        if isinstance(self.space, ExplicitSpace) and fit is None:
            w = self.space.without_noise(candidate.coef, candidate.dual, self.tube.spread)
            candidate = replace(candidate, coef=w)
        primal = self.primal(candidate.coef, None, candidate.dual, fit)
        absolute_gap = np.inf if primal.infeasibility else self._excess(candidate, primal)
        candidate = replace(candidate, intercept=primal.intercept)
        return MarginEvidence(
            candidate,
            primal.objective,
            absolute_gap,
            floor=self.floor,
            infeasibility=primal.infeasibility,
            primal=primal,
        )

    def _excess(self, candidate: Candidate, primal: PrimalPoint) -> float:
        space, tube, beta = self.space, primal.tube, candidate.dual
        unspent = tube.unspent(beta)
        imbalance = abs(beta.sum()) * tube.intercept + max(-unspent, 0.0)
        bounded = np.all((tube.least <= beta) & (beta <= tube.most))
        if not (bounded and imbalance <= _BALANCED * np.abs(beta).sum()):
            return np.inf
        terms = beta * (primal.f - tube.edges(beta))
        if not tube.hard:
            terms += tube.caps * primal.slack
        total = np.abs(terms).sum() + primal.rounding_cost + tube.epsilon * abs(unspent)
        total += space.drift(candidate.coef, beta) ** 2 / 2 + space.norm_rounding(beta)
        total += imbalance * (np.abs(primal.f).max() + tube.spread)
        return float(total)


class RidgeGap:
    """At λ > 0, for any w and b with residuals r, and any β with Σβ = 0,

        primal − dual = Σ (uᵢrᵢ − λβᵢ)²/uᵢ + λ‖w − Φᵀβ‖².

    A budget adds λ(s − ‖w‖²). In both forms, λ is the candidate's `multiplier`.
    """

    def __init__(self, model: KernelRidge, space: Space, data: Dataset) -> None:
        self.model, self.space, self.u = model, space, data.u
        self.centre = float(np.median(data.y)) if model.intercept else 0.0
        self.y = data.y - self.centre  # so that an offset in it costs no digits
        self.spread = float(np.abs(self.y).max()) or abs(self.centre) or 1.0
        self.floor = EXACT_FIT * (float(self.u @ self.centred(self.y) ** 2) or self.spread**2)

    def centred(self, values: Array) -> Array:
        """Less what the intercept takes up."""
        return values - self.model.intercept * np.average(values, axis=0, weights=self.u)

    def primal(self, point: Candidate, b: float | None) -> tuple[Evidence, Array]:
        """The objective and the residuals. An intercept b of None stands for the best."""
        model, space, coef = self.model, self.space, point.coef
        fit, origin = space.fit(coef), self.centre - space.offset(coef)
        if b is None:
            b = model.intercept * float(origin + np.average(self.y - fit, weights=self.u)) + 0.0
        r, norm = self.y - fit - float(b - origin), space.norm(coef, fit)
        objective, infeasibility = float(self.u @ r**2) + model.form.penalty_term(norm), None
        if not model.form.allows(norm - space.norm_rounding(coef)):
            infeasibility = f"βᵀKβ = {norm:.10g} exceeds the budget s = {model.s:.10g}"
        point = replace(point, intercept=b)
        return Evidence(
            point, objective, floor=self.floor, infeasibility=infeasibility, penalty_value=norm
        ), r

    def __call__(self, candidate: Candidate) -> Evidence:
        found, r = self.primal(candidate, None)
        if (lam := candidate.multiplier) is None:  # at a budget of 0, only b is free
            absolute_gap = float(self.u @ (r - self.centred(r)) ** 2)
        elif not lam:
            absolute_gap = self._left_to_fit(r)
        elif isinstance(self.space, ExplicitSpace):
            absolute_gap = self._at_best_beta(lam, candidate.coef, r)
        else:
            absolute_gap = self._at_its_beta(lam, candidate.dual, r)
        if lam:
            absolute_gap += lam * abs(self.model.form.s(found.penalty_value) - found.penalty_value)
        return replace(found, absolute_gap=absolute_gap * _PROJECTION_ERROR)

    def _at_its_beta(self, lam: float, beta: Array, r: Array) -> float:
        imbalance = abs(beta.sum()) * self.model.intercept
        if not imbalance <= _BALANCED * np.abs(beta).sum():
            return np.inf
        rounding = self.space.norm_rounding(beta) + 2 * imbalance * self.spread
        return float(np.sum((self.u * r - lam * beta) ** 2 / self.u) + lam * rounding)

    def _at_best_beta(self, lam: float, w: Array, r: Array) -> float:
        """Φᵀβ may cancel to nothing, but the least gap over all β is the length of a projection."""
        # Not the centred features, whose rounding can swamp the difference of two columns.
        columns, u = np.r_[dense(self.space.X), np.eye(len(w))], np.r_[self.u, lam + 0 * w]
        if self.model.intercept:
            columns = np.c_[np.arange(len(u)) < len(r), columns]
        if not (whole := Columns(columns, u, False)).far_apart and (apart := whole.separation):
            if not apart.resolved:
                return np.inf
            columns = apart.Z
        return _explained(np.sqrt(u)[:, None] * columns, np.sqrt(u) * np.r_[r, -w])

    def _left_to_fit(self, r: Array) -> float:
        """Without a penalty. Where rounding hides the span, only identical rows limit a fit."""
        span, u = self.space.span(), self.u
        if span is None:
            members = np.unique(self.space.groups, return_inverse=True)[1]
            return float(np.sum(np.bincount(members, u * r) ** 2 / np.bincount(members, u)))
        root = np.sqrt(u)
        return _explained(root[:, None] * orthonormal(span, self.model.intercept), root * r)


def _explained(columns: Array, values: Array) -> float:
    """The squared length of the part of `values` that these independent columns span."""
    return float(np.sum((values @ linalg.qr(columns, mode="economic")[0]) ** 2))
