"""The duality gap of kernel ridge regression.

At a price λ > 0, for any w and b with residuals r, and any β with Σβ = 0,

    primal − dual = Σ (uᵢrᵢ − λβᵢ)²/uᵢ + λ‖w − Φᵀβ‖².

A budget adds λ(s − ‖w‖²), where λ is its multiplier. A candidate's `dual` is β, and its
`multiplier` is λ in both forms. Its `coef` is w where the features are at hand, and else β again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from convexreg.certificates.columns import Columns
from convexreg.core.arrays import Array, dense
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.tolerances import EXACT_FIT
from convexreg.families.margin.certificate import BALANCED
from convexreg.families.margin.limits import orthonormal
from convexreg.families.margin.spaces import ExplicitSpace, Space
from convexreg.families.ridge.models import KernelRidge

_PROJECTION_ERROR = 1 + 1e-8  # far from the optimum, a bound is a small difference of huge numbers


class Primal(NamedTuple):
    intercept: float
    residuals: Array
    norm: float  # ‖w‖²
    objective: float
    breach: str | None


@dataclass(frozen=True, kw_only=True)
class Certified(Evidence):
    primal: Primal


class RidgeGap:
    """y is measured from `centre`, so that an offset in it costs no digits."""

    def __init__(self, model: KernelRidge, space: Space, data: Dataset) -> None:
        self.model, self.space, self.u = model, space, data.u
        self.centre = float(np.median(data.y)) if model.intercept else 0.0
        self.y = data.y - self.centre
        self.spread = float(np.abs(self.y).max()) or abs(self.centre) or 1.0
        self.floor = EXACT_FIT * (float(self.u @ self.centred(self.y) ** 2) or self.spread**2)

    def centred(self, values: Array) -> Array:
        """Less what the intercept takes up."""
        return values - self.model.intercept * np.average(values, axis=0, weights=self.u)

    def primal(self, coef: Array, intercept: float | None) -> Primal:
        """`intercept` None takes the best one."""
        model, space = self.model, self.space
        fit, origin = space.fit(coef), self.centre - space.offset(coef)
        if intercept is None:
            intercept = model.intercept * float(origin + np.average(self.y - fit, weights=self.u))
        residuals, norm = self.y - fit - float(intercept - origin), space.norm(coef, fit)
        objective, breach = float(self.u @ residuals**2) + model.form.charge(norm), None
        if not model.form.allows(norm - space.norm_rounding(coef)):
            breach = f"βᵀKβ = {norm:.10g} exceeds the budget s = {model.s:.10g}"
        return Primal(intercept + 0.0, residuals, norm, objective, breach)

    def __call__(self, candidate: Candidate) -> Certified:
        primal = self.primal(candidate.coef, None)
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
        lam, form, r = candidate.multiplier, self.model.form, primal.residuals
        if lam is None:  # at a budget of 0, only b is free
            total = float(self.u @ (r - self.centred(r)) ** 2)
        elif not lam:
            total = self._left_to_fit(r)
        elif isinstance(self.space, ExplicitSpace):
            total = self._at_best_beta(lam, candidate.coef, r)
        else:
            total = self._at_own_beta(lam, candidate.dual, r)
        if lam:
            total += lam * abs(form.s(primal.norm) - primal.norm)
        return total * _PROJECTION_ERROR

    def _at_own_beta(self, lam: float, beta: Array, r: Array) -> float:
        imbalance = abs(beta.sum()) * self.model.intercept
        if not imbalance <= BALANCED * np.abs(beta).sum():
            return np.inf
        rounding = self.space.norm_rounding(beta) + 2 * imbalance * self.spread
        return float(np.sum((self.u * r - lam * beta) ** 2 / self.u) + lam * rounding)

    def _at_best_beta(self, lam: float, w: Array, r: Array) -> float:
        """Φᵀβ may cancel to nothing, but the least gap over all β is the length of a projection."""
        columns, u = np.r_[dense(self.space.features), np.eye(len(w))], np.r_[self.u, lam + 0 * w]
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
