"""The reference side: each model as a `Composite`, solved with no conic solver."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.interval import Interval
from convexreg.certificates.duality import fenchel_bound
from convexreg.composite import AffineMap, Composite, PrimalDual, Term, at_most, lagrangian
from convexreg.composite.substitution import Substitution, substitutions
from convexreg.composite.uniqueness import is_unique
from convexreg.core import precise
from convexreg.core.arrays import Array, dense
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.families.regularized.terms import ModelTerms, Problem
from convexreg.families.residual.models import ResidualConstrained, ResidualModel, dantzig

MAX_DANTZIG_COLUMNS = 2000  # XᵀX is held as a full matrix


class Lowered:
    """`problem` is on centred data, and its first term says that the fit is good enough."""

    problem: Composite
    on_data: Term  # a term whose map holds the columns of the data

    def __init__(self, model: ResidualModel, data: Dataset) -> None:
        self.centres, self.level = np.zeros(data.p), 0.0
        if model.intercept and not data.is_sparse:
            self.centres = np.average(data.X, axis=0, weights=data.u)
        if model.intercept and model.loss.of_residuals:
            self.level = float(np.median(data.y))
        X = data.X if data.is_sparse else data.X - self.centres
        self.data = replace(data, X=X, y=data.y - self.level)

    def candidates(self, limit: int | None) -> Iterator[Candidate]:
        """As it stands, and then in a basis that makes the columns orthonormal."""
        origin = np.zeros(self.problem.size)
        for change in substitutions(self.problem, self.on_data, origin):
            yield self._solved(change, limit)

    def _solved(self, change: Substitution, limit: int | None) -> Candidate:
        *_, point = lagrangian.iterates(change.problem, limit or lagrangian.MAX_STEPS)
        found = self._read(change.original(point))
        b = precise.affine(self.centres[None], -found.coef, found.intercept, self.level)[0]
        bound = fenchel_bound(change.problem, point).lower_bound
        return replace(
            found,
            intercept=float(b),
            iterations=point.iterations,
            settled=point.settled,
            bound=bound,
            unique=is_unique(change.problem, point, self.data.p) if point.settled else None,
        )

    def _read(self, point: PrimalDual) -> Candidate:
        raise NotImplementedError


class ThirdForm(Lowered):
    problem: Problem

    def __init__(self, model: ResidualConstrained, data: Dataset) -> None:
        super().__init__(model, data)
        self.terms = terms = ModelTerms(model.twin, self.data)
        self.on_data = terms.loss[0]
        # A sum of squares that is at most 0 has no multiplier, while its equations do.
        self.exact = not model.delta and all(term.atom.definite for term in terms.loss)
        if self.exact:
            fit = [Term(Interval(0.0, 0.0), term.map) for term in terms.loss]
        else:
            fit = at_most(terms.loss, AffineMap.constant(model.delta))
        self.problem = Problem(
            {"loss": fit, "penalty": terms.penalty, "side": terms.sides}, terms.size
        )

    def _read(self, point: PrimalDual) -> Candidate:
        return Candidate(
            *self.terms.coefficients(point.x + 0.0),
            multiplier=None if self.exact else 0.0 - float(point.duals[0][0, -1]),
            side_multipliers=self.terms.multipliers(self.problem, point),
        )


class Dantzig(Lowered):
    """Σr = 0 fixes b, which leaves ‖c − Gw‖∞ ≤ λ with the covariances G and c."""

    def __init__(self, model: dantzig, data: Dataset) -> None:
        super().__init__(model, data)
        X, y, u = self.data.X, self.data.y, self.data.u
        self.means: Array = model.intercept * (u @ X) / u.sum()
        self.mean = model.intercept * float(u @ y) / u.sum()
        gram = dense(X.T @ (X * u[:, None])) - u.sum() * np.outer(self.means, self.means)
        correlations = AffineMap(-gram, (u * (y - self.mean)) @ X)
        self.on_data = fit = Term(Interval(-model.lam, model.lam), correlations)
        self.problem = Composite([fit, Term(Absolute(), AffineMap.identity(data.p))], data.p)

    def _read(self, point: PrimalDual) -> Candidate:
        b, multiplier = self.mean - self.means @ point.x, np.abs(point.duals[0]).sum()
        return Candidate(point.x + 0.0, b, multiplier=float(multiplier))
