"""Degrees of freedom under the squared loss: Σ∂ŷᵢ/∂yᵢ, without the intercept.

Near a solution the fit moves with y as least squares on the active face does. So the divergence is
the trace of that problem's hat matrix, for any penalty and constraints and in both forms.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.atoms.interval import Interval
from convexreg.composite import AffineMap, Term
from convexreg.composite.face import Face, LossModel, face_at
from convexreg.core.arrays import EPS, Array, Matrix, dense
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.results.path import Path
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import EXACT_FIT, SAME_POINT
from convexreg.families.regularized.divergence import Design, divergence
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.families.regularized.terms import ModelTerms

MAX_ENTRIES = 100_000_000  # of the free columns as a full matrix: 800 MB
_ROUNDINGS = 4  # of an entry of X, that centring may leave


def require_unchanged(now: Any, then: Any, size: float) -> None:
    """X is too large to copy for each solve, so a change to it is caught through the loss."""
    if abs(now - then) > SAME_POINT * abs(then) + EXACT_FIT * size > 0:
        raise ValueError(
            "The data or coef was changed in place after the fit, so df can no longer be worked "
            "out. Read df before the change, or fit again."
        )


@dataclass(frozen=True, eq=False)
class FaceDegreesOfFreedom:
    """Holds what a result needs to work out its `df` when it is first read, and does no more."""

    model: Regularized
    data: Dataset  # after any basis

    @classmethod
    def of(cls, model: Regularized, data: Dataset) -> FaceDegreesOfFreedom | None:
        return cls(model, replace(data, y=data.y.copy())) if model.loss.is_squared else None

    def __call__(self, fit: Solution) -> float | None:
        faces = _Faces(self.model, self.data, self.model.form.budgeted, many=False)
        found = faces.divergence(np.asarray(fit.coef), fit.lam, fit.s, fit.objective)
        return None if np.isnan(found) else found

    def rank(self, w: Array) -> float:
        """Of the columns whose coefficient is not 0."""
        return _Faces(self.model, self.data, budgeted=False, many=False).rank(w)

    def along(self, path: Path) -> Array:
        faces = _Faces(self.model, self.data, path.over == "s", many=True)
        columns: Any = path.coef, path.lam, path.s, path.objective
        return np.array([faces.divergence(*point) for point in zip(*columns, strict=True)])


class _Faces:
    def __init__(self, model: Regularized, data: Dataset, budgeted: bool, many: bool) -> None:
        self.model, self.data, self.budgeted = model, data, budgeted
        of = ProblemData(model, data)
        self.f, self.side = f, _ = of.f, of.penalty
        self.stored, self.root = f.stored, f.root
        if many and not f.is_sparse and f.shape[0] > f.shape[1]:  # a triangle has the same traces
            self.stored, self.root = np.linalg.qr(f.stored, mode="r"), np.zeros(data.p)
        seen = f.squares > 0
        usual = np.median(f.squares[seen]) if seen.any() else 1.0
        self.metric = 2 * f.c * np.where(seen, f.squares, usual)  # the loss's curvature in each wⱼ
        offsets = np.sqrt(np.sum(f.raw_squares[seen] / f.squares[seen]))
        self.rounding = EPS * (max(f.shape) + _ROUNDINGS * offsets)

    def divergence(self, w: Array, lam: float | None, s: Any, objective: Any) -> float:
        """NaN at a budget whose face is not known, since no λ gives it."""
        price = 0.0 if self.model.has_no_penalty else np.nan if lam is None else lam
        penalty_term = 0 if self.budgeted or not price else price * s
        require_unchanged(self.f.value(w), objective - penalty_term, self.f.value(0 * w))
        if self.budgeted and s == 0 and self.side.definite:
            return 0.0
        if (terms := self._terms(price, s)) is None:
            return np.nan
        f, parts = self.f, self._parts
        reach = max(np.sqrt(self.metric @ w**2), np.sqrt(2 * f.value(0 * w)))
        loss = LossModel(w, f.gradient(w) - 2 * f.l2 * w, self.metric, reach)
        if (face := face_at(terms, parts.size, loss)) is None:
            raise ConvergenceError(
                "df (the degrees of freedom) depends on which terms of the penalty are exactly at "
                "a kink, as |w| is at 0, and these coefficients are too inexact to tell. If the "
                "fit used a loose tol, solve again with the default one."
            )
        normal = None
        if self.budgeted and price > 0:
            penalty_value = sum(
                term.value(face.x) for term in parts.penalty if not term.atom.indicator
            )
            if penalty_value >= s * (1 - SAME_POINT):
                normal = np.pad(f.gradient(w), (0, parts.size - len(w)))
        sees_all = self._is_a_signal and parts.size == len(w)
        return divergence(Design(self._times, self.rounding, sees_all), face, normal)

    def rank(self, w: Array) -> float:
        axes, sizes = sparse.eye_array(len(w), format="csr"), 1 / np.sqrt(self.metric)
        face = Face(w, axes[:, w != 0], axes[:0], axes[:0], sizes, sizes)
        return divergence(Design(self._times, self.rounding, self._is_a_signal), face)

    @functools.cached_property
    def _is_a_signal(self) -> bool:
        """Whether each column has a row to itself, and no intercept can stand in for them."""
        seen = AffineMap(self.f.stored).single_entries[1]
        return not self.model.intercept and len(np.unique(seen)) == self.data.p

    @functools.cached_property
    def _parts(self) -> ModelTerms:
        """With no intercept, which centring has dealt with, and no use for the loss's terms."""
        return ModelTerms(self.model.unnamed().replace(intercept=False), self.data)

    def _terms(self, price: float, s: float | None) -> list[Term] | None:
        """All but the loss. A budget of 0 for terms that are 0 only at 0 is a set of equations."""
        parts = self._parts
        costs = [term for term in parts.penalty if not term.atom.indicator]
        if self.budgeted and s == 0 and all(term.atom.definite for term in costs):
            equations = [Term(Interval(0.0, 0.0), term.map) for term in costs]
            own = [term for term in parts.penalty if term.atom.indicator]
            return [*parts.l2, *equations, *own, *parts.sides]
        return [*parts.l2, *parts.penalty_at(price), *parts.sides] if price < np.inf else None

    def _times(self, basis: Matrix) -> Array:
        """By the matrix whose Gram matrix is the Hessian of the loss."""
        f, rows = self.f, self.stored.shape[0]
        if rows * basis.shape[1] > MAX_ENTRIES:
            raise NotApplicableError(
                f"df needs the {basis.shape[1]:,} free columns of {rows:,} rows as a full matrix, "
                f"which is past the limit of {MAX_ENTRIES:,} entries. Use a stronger penalty."
            )
        used = np.flatnonzero(np.diff(basis.indptr)[: self.data.p] * f.squares)
        moves = basis[used]
        centred = dense(self.stored[:, used] @ moves) - np.outer(self.root, f.pending[used] @ moves)
        return np.sqrt(2 * f.c) * centred
