"""A model near one of its fits: the active face, and the linear system on it.

Every form is treated as loss + λP(w). Under a budget or a bound on the loss, λ is one more unknown,
and the constraint is one more equation.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convexreg.atoms.interval import Interval
from convexreg.composite import AffineMap, Composite, Term
from convexreg.composite.face import UNPOLISHED, LossModel, face_at
from convexreg.composite.sensitivity import MIXED_NOISE, Directions, FaceSystem
from convexreg.core.arrays import EPS, Array, dense
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.tolerances import DEFAULT_TOL, SAME_POINT
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.sensitivity.loss import Expansion
from convexreg.families.regularized.terms import CentredTerms
from convexreg.losses.on_data import LossOnData

MAX_ENTRIES = 100_000_000  # of the free columns as a full matrix: 800 MB
_ROUNDINGS = 4  # of an entry of X, that centring may leave

INEXACT = (
    "How a fit moves depends on which terms of the penalty are exactly at a kink, as |w| is at 0, "
    "and these coefficients are too inexact to tell. If the fit used a loose tol, solve again with "
    "the default one."
)


class Point(NamedTuple):
    """A fit. Along a path, each field has a row for each fit."""

    x: Array  # w, and the intercept on centred columns
    lam: Any  # NaN at a budget that no λ gives
    limit: Any  # the most that P(w) may be
    gap: Any

    def at(self, k: int) -> Point:
        return Point(*(field[k] for field in self))


@dataclass
class Ridge:
    """The squared loss on some columns, with the penalty ‖w‖²/2."""

    directions: Directions
    image: Array
    system: FaceSystem

    @functools.cached_property
    def row_coordinates(self) -> tuple[Array, Array]:
        return (rows := self.system.coordinates(self.image, seen=True)), rows**2


class Linearizer:
    """What all the fits of a model to these rows share."""

    def __init__(self, model: Regularized, data: Dataset) -> None:
        self.model, self.data = model, data
        self.centred = CentredTerms(model, data)
        self.terms = terms = self.centred.terms
        if any(term.atom.opaque for term in (*terms.penalty, *terms.sides)):
            raise NotApplicableError(
                "How a fit moves depends on second derivatives, and this model has a function of "
                "which only the value and slope are known. Write it with other CVXPY functions."
            )
        self.loss, self.p = LossOnData(model.loss, data.y, data.u), terms.p
        self.responses = k = data.k
        self.u, self.l2 = np.repeat(data.u, k), np.broadcast_to(model.l2, data.shape).ravel()
        # Where only differences of η count, one intercept has no effect.
        self.intercepts = terms.fitted - terms.p - (model.intercept and model.loss.of_classes)
        Z = terms.predictor.matrix()
        self.design = Z = Z if sparse.issparse(Z) else np.asfortranarray(Z)
        squares = self.u @ Z**2
        seen = squares > 0
        self.squares = np.where(seen, squares, np.median(squares[seen]) if seen.any() else 1.0)
        offsets = 1 + data.n * np.repeat(self.centred.centres**2, k) / self.squares[: self.p]
        self.rounding = EPS * (max(Z.shape) + _ROUNDINGS * np.sqrt(offsets @ seen[: self.p]))
        plain = not terms.sides and terms.size == terms.fitted
        self.powers = powers = Composite(terms.penalty, self.p).powers if plain else None
        # Then the system on each support is a multiple of one, whatever λ.
        self.is_elastic_net = bool(
            powers
            and not powers.lq
            and not (np.ndim(model.l2) or np.ndim(powers.l2))
            and model.loss.is_squared
        )
        self._latest: Ridge | None = None

    def points(self, coef: Array, intercept: Array, lam: Array, s: Array, gap: Array) -> Point:
        """From the fields of a path. `s` is ∞ where it is no budget."""
        shift = self.centred.centres @ coef.reshape(len(coef), self.data.p, -1)
        x = np.hstack([coef.reshape(len(coef), -1), intercept.reshape(len(coef), -1) + shift])
        lam = np.zeros(len(x)) if self.model.has_no_penalty else lam
        return Point(x[:, : self.terms.fitted], lam, s, gap)

    def at(self, point: Point) -> Linearization:
        return Linearization(self, point)

    def expansion(self, eta: Array) -> Expansion:
        return Expansion(self.loss, self.terms.of_predictions, eta)

    @functools.cached_property
    def at_zero(self) -> Expansion:
        """The squared loss has this Hessian everywhere."""
        return self.expansion(np.zeros(len(self.u)))

    def others(self, lam: float, limit: float) -> list[Term] | None:
        """All but the loss. A budget of 0 for terms that are 0 only at 0 is a set of equations."""
        if limit == 0 and all(t.atom.indicator or t.atom.definite for t in self.terms.penalty):
            held = Interval(0.0, 0.0)
            penalty = [t if t.atom.indicator else Term(held, t.map) for t in self.terms.penalty]
        elif lam < np.inf:
            penalty = self.terms.penalty_at(lam)
        else:
            return None
        return [*self.terms.l2, *penalty, *self.terms.sides]

    def supports(self, point: Point) -> tuple[Array, Array]:
        """For a penalty with `powers`: the free entries of x, and whether they are certain."""
        assert self.powers
        sizes, lam = np.abs(point.x) * np.sqrt(self.squares), np.expand_dims(point.lam, -1)
        kinked = np.zeros(point.x.shape, dtype=bool)
        steep = self.powers.l1 + self.powers.lq * (self.powers.q < 2)
        kinked[..., : self.p] = (steep > 0) & (lam > 0)
        largest = sizes[..., : self.p].max(axis=-1, keepdims=True)
        round_off = kinked & (sizes > 0) & (sizes <= UNPOLISHED * largest)
        priced = (point.gap <= DEFAULT_TOL) & (point.lam < np.inf) & (point.limit > 0)
        return ~kinked | (sizes > 0), priced & ~round_off.any(axis=-1)

    def ridge_on(self, free: Array) -> Ridge:
        """The last one again, while the free columns stay the same."""
        if self._latest is None or not np.array_equal(free, self._latest.directions.basis.indices):
            directions = _axes(free, len(self.squares), np.ones(len(free)), free < self.p)
            image = self.image(directions)
            system = FaceSystem(self.at_zero.root_times(image), directions.stiffness, 0.0)
            self._latest = Ridge(directions, image, system)
        return self._latest

    def image(self, directions: Directions) -> Array:
        """How η moves with each of the face's coordinates."""
        rows, count = self.design.shape[0], directions.basis.shape[1]
        if rows * count > max(MAX_ENTRIES, self.design.size):
            raise NotApplicableError(
                f"How the fit moves needs its {count:,} free columns of {rows:,} rows as a full "
                f"matrix, which is past the limit of {MAX_ENTRIES:,} entries. Use a stronger "
                "penalty."
            )
        return directions.restricted(self.design)

    @functools.cached_property
    def is_a_signal(self) -> bool:
        """Whether each column has a row to itself, so that every move shows in the loss."""
        rows, columns, _ = AffineMap(self.design).single_entries
        seen = np.unique(columns[self.u[rows] > 0])
        return self.model.loss.is_squared and len(seen) == self.terms.size


class Linearization:
    """At one fit."""

    def __init__(self, of: Linearizer, point: Point) -> None:
        self.of, self.point = of, point

    @property
    def known(self) -> bool:
        """False at a budget that no λ gives."""
        return self.point.lam < np.inf or self.terms is not None

    @functools.cached_property
    def expansion(self) -> Expansion:
        return self.of.expansion(self.of.design @ self.point.x)

    @functools.cached_property
    def usual_curvature(self) -> float:
        return self.expansion.diagonal.sum() / self.of.u.sum() or 1.0

    @functools.cached_property
    def loss(self) -> LossModel:
        of, x, slopes = self.of, self.point.x, self.expansion.slopes
        metric, counted = self.usual_curvature * of.squares, of.u > 0
        misfit = np.sum(slopes[counted] ** 2 / of.u[counted]) / self.usual_curvature
        reach = np.sqrt(max(metric[: of.p] @ x[: of.p] ** 2, misfit))
        return LossModel(x, slopes @ of.design, metric, reach)

    @functools.cached_property
    def terms(self) -> list[Term] | None:
        return self.of.others(float(self.point.lam), float(self.point.limit))

    @functools.cached_property
    def _support(self) -> Array | None:
        """The free entries of x, where they are all that there is to know of the face."""
        if self.of.powers and (found := self.of.supports(self.point))[1]:
            return np.flatnonzero(found[0])
        return None

    @functools.cached_property
    def _face(self) -> tuple[Array, Array, Directions]:
        """All the variables, the gradient of the terms other than the loss, and the directions."""
        if self._support is not None:
            return self._face_of_powers(self._support)
        assert self.terms is not None
        if (face := face_at(self.terms, self.of.terms.size, self.loss)) is None:
            raise ConvergenceError(INEXACT)
        return face.x, face.gradient, Directions.of(face)

    def _face_of_powers(self, free: Array) -> tuple[Array, Array, Directions]:
        of, x, lam = self.of, self.point.x, self.point.lam
        assert of.powers
        (l1, l2, lq, q), w = of.powers, x[: of.p]
        squared, power = 2 * (of.l2 + lam * l2), np.zeros(of.p)
        if lam and lq:
            np.power(np.abs(w), q - 2, out=power, where=(w != 0) | (q >= 2))
        gradient, second = np.zeros((2, len(x)))
        gradient[: of.p] = lam * l1 * np.sign(w) + (squared + lam * lq * q * power) * w
        second[: of.p] = squared + lam * lq * q * (q - 1) * power
        sizes = 1 / np.sqrt(self.usual_curvature * of.squares[free])
        return x, gradient, _axes(free, len(x), sizes, second[free])

    @functools.cached_property
    def ridge_weight(self) -> float:
        """The multiple of a `Ridge` that this system is, or 0 if it is none."""
        if not (self.of.powers and self.of.is_elastic_net) or self._support is None:
            return 0.0
        return 2 * (self.of.model.l2 + float(self.point.lam) * self.of.powers.l2)

    @functools.cached_property
    def _ridge(self) -> Ridge | None:
        return self.of.ridge_on(np.asarray(self._support)) if self.ridge_weight else None

    @property
    def directions(self) -> Directions:
        return self._ridge.directions if self._ridge else self._face[2]

    @functools.cached_property
    def image(self) -> Array:
        return self._ridge.image if self._ridge else self.of.image(self.directions)

    @functools.cached_property
    def system(self) -> FaceSystem:
        if self._ridge:
            return self._ridge.system.scaled(self.ridge_weight)
        noise = max(self.of.rounding, self.directions.noise)
        return FaceSystem(self.expansion.root_times(self.image), self.directions.stiffness, noise)

    @property
    def row_coordinates(self) -> tuple[Array, Array]:
        """Those of each row of Z in the system, and their squares."""
        if self._ridge:
            return self._ridge.row_coordinates
        seen = self.expansion.is_diagonal and bool(self.expansion.diagonal[self.of.u > 0].all())
        return (rows := self.system.coordinates(self.image, seen)), rows**2

    @functools.cached_property
    def penalty_gradient(self) -> Array:
        """λ∇P along the face."""
        x, gradient, _ = self._face
        ridge = sum((term.subgradient(x) for term in self.of.terms.l2), np.zeros(len(x)))
        return self.directions.restricted(gradient - ridge)

    @functools.cached_property
    def normal(self) -> Array | None:
        """λ∇P, if a budget holds the moves to λ∇Pᵀv = 0."""
        if not (self.point.lam > 0 and 0 < self.point.limit < np.inf):
            return None
        x, gradient, directions = self._face
        if penalty_value(self.of, x) < self.point.limit * (1 - SAME_POINT):
            return None
        # P may be constant on the face, and then the budget holds nothing back.
        whole = np.linalg.norm(self.loss.gradient / np.sqrt(self.loss.metric))
        varies = np.linalg.norm(directions.restricted(gradient)) > MIXED_NOISE * whole
        return self.penalty_gradient if varies else None

    @property
    def intercepts(self) -> int:
        """How many of them count. A loss of the differences between residuals sees none."""
        of = self.of
        if self.expansion.is_diagonal or not (of.intercepts and of.model.loss.of_residuals):
            return of.intercepts
        seen = self.expansion.root_times(dense(of.design[:, of.p :]))
        noise = MIXED_NOISE * np.sqrt(np.abs(self.expansion.diagonal).sum())
        return int(np.linalg.matrix_rank(seen, noise))

    def degrees_of_freedom(self) -> float:
        """The trace of the hat matrix, without the intercept. NaN if the face is not known."""
        if not self.known:
            return np.nan
        of, normal = self.of, self.normal
        if not self.directions.stiffness.any() and of.is_a_signal:
            return float(len(self.directions.stiffness) - (normal is not None))
        total = self.system.trace() - self.intercepts
        if normal is None:
            return total
        v = self.system.solve(normal)
        return total - float(np.sum(self.expansion.root_times(self.image @ v) ** 2) / (normal @ v))

    def rank(self) -> float:
        """Of the columns whose coefficient is not 0, after centring."""
        x = self.point.x
        self._support = np.flatnonzero((x != 0) | (np.arange(len(x)) >= self.of.p))
        return self.degrees_of_freedom()


def _axes(free: Array, size: int, lengths: Array, second_derivatives: Array) -> Directions:
    basis = sparse.csc_array((lengths, free, np.arange(len(free) + 1)), (size, len(free)))
    return Directions(basis, None, np.sqrt(second_derivatives, dtype=float) * lengths)


def penalty_value(of: Linearizer, x: Array) -> float:
    """P(w), where x holds the best values of its own variables."""
    return sum(term.value(x) for term in of.terms.penalty if not term.atom.indicator)
