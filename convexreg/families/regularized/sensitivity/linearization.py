"""A model near one of its fits: the active face, and the linear system on it.

Every form is treated as loss + λP(w). Under a budget or a bound on the loss, λ is one more unknown,
and the constraint is one more equation.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.atoms.interval import Interval
from convexreg.composite import AffineMap, Composite, Term
from convexreg.composite.face import UNPOLISHED, LossModel, face_at
from convexreg.composite.sensitivity import MIXED_NOISE, Directions, FaceSystem
from convexreg.core.arrays import EPS, Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.tolerances import DEFAULT_TOL, SAME_POINT
from convexreg.families.regularized.models import Regularized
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
    lam: float | Array  # NaN at a budget that no λ gives
    limit: float | Array  # the most that P(w) may be
    gap: float | Array

    def each(self) -> list[Point]:
        return [Point(*fields) for fields in zip(*self, strict=True)]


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
        self.loss = LossOnData(model.loss, data.y, data.u)
        self.design = Z = terms.predictor.matrix()
        squares = data.u @ Z.power(2) if data.is_sparse else np.einsum("i,ij,ij->j", data.u, Z, Z)
        seen = squares > 0
        self.squares = np.where(seen, squares, np.median(squares[seen]) if seen.any() else 1.0)
        offsets = 1 + data.n * self.centred.centres**2 / self.squares[: data.p]
        self.rounding = EPS * (max(Z.shape) + _ROUNDINGS * np.sqrt(offsets @ seen[: data.p]))
        self.penalty = Composite(model.penalty.terms(data.p).terms, terms.p + self._own)
        self.powers = None if terms.sides or self._own else self.penalty.powers
        powers = self.powers
        self.is_ridge = bool(powers and not (np.any(powers.l1) or powers.lq or np.ndim(model.l2)))

    @property
    def _own(self) -> int:
        return self.terms.penalty_variables.stop - self.terms.penalty_variables.start

    def points(self, coef: Array, intercept: Array, lam: Array, s: Array, gap: Array) -> Point:
        """From the fields of a path. `s` is ∞ where it is no budget."""
        x = np.column_stack([coef, intercept + coef @ self.centred.centres])
        lam = np.zeros(len(x)) if self.model.has_no_penalty else lam
        return Point(x[:, : self.terms.fitted], lam, s, gap)

    def at(self, point: Point) -> Linearization:
        return Linearization(self, point)

    def loss_model(self, x: Array, slopes: Array, curvature: Array) -> LossModel:
        usual = curvature.sum() / self.data.n or 1.0
        metric, counted = usual * self.squares, self.data.u > 0
        misfit = np.sum(slopes[counted] ** 2 / self.data.u[counted]) / usual
        reach = np.sqrt(max(metric[: self.data.p] @ x[: self.data.p] ** 2, misfit))
        return LossModel(x, slopes @ self.design, metric, reach)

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
        kinked[..., : self.data.p] = (steep > 0) & (lam > 0)
        largest = sizes[..., : self.data.p].max(axis=-1, keepdims=True)
        round_off = kinked & (sizes > 0) & (sizes <= UNPOLISHED * largest)
        priced = (point.gap <= DEFAULT_TOL) & (point.lam < np.inf) & (point.limit > 0)
        return ~kinked | (sizes > 0), priced & ~round_off.any(axis=-1)

    @functools.cached_property
    def ridge_system(self) -> tuple[Directions, Array, FaceSystem]:
        """With ‖w‖²/2 as the penalty. Under the squared loss, its multiples serve every λ."""
        basis = sparse.eye_array(self.terms.fitted, format="csc")
        directions = Directions(basis, None, 1.0 * (np.arange(self.terms.fitted) < self.data.p))
        image = self.image(directions)
        curvature = self.loss.second_derivatives(np.zeros(len(image)))
        A = image * np.sqrt(curvature)[:, None]
        return directions, image, FaceSystem(A, directions.stiffness, 0.0)

    @functools.cached_property
    def ridge_rows(self) -> tuple[Array, Array]:
        _, image, system = self.ridge_system
        return (rows := system.coordinates(image, seen=True)), rows**2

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
        seen = np.unique(columns[self.data.u[rows] > 0])
        return self.model.loss.is_squared and len(seen) == self.terms.size


class Linearization:
    """At one fit. `known` is False at a budget that no λ gives."""

    def __init__(self, of: Linearizer, point: Point) -> None:
        self.of, self.point, self.eta = of, point, of.design @ point.x
        self.slopes, self.curvature = of.loss.slopes(self.eta), of.loss.second_derivatives(self.eta)

    @functools.cached_property
    def loss(self) -> LossModel:
        return self.of.loss_model(self.point.x, self.slopes, self.curvature)

    @functools.cached_property
    def terms(self) -> list[Term] | None:
        return self.of.others(float(self.point.lam), float(self.point.limit))

    @functools.cached_property
    def _face(self) -> tuple[Array, Array, Directions]:
        """All the variables, the gradient of the terms other than the loss, and the directions."""
        of, point = self.of, self.point
        if of.powers and (found := of.supports(point))[1]:
            return self._face_of_powers(np.flatnonzero(found[0]))
        assert self.terms is not None
        if (face := face_at(self.terms, of.terms.size, self.loss)) is None:
            raise ConvergenceError(INEXACT)
        return face.x, face.gradient, Directions.of(face)

    def _face_of_powers(self, free: Array) -> tuple[Array, Array, Directions]:
        of, x, lam = self.of, self.point.x, self.point.lam
        assert of.powers
        (l1, l2, lq, q), w = of.powers, x[: of.data.p]
        squared, power = 2 * (of.model.l2 + lam * l2), np.zeros(len(w))
        if lam and lq:
            np.power(np.abs(w), q - 2, out=power, where=w != 0)
        gradient, second = np.zeros((2, len(x)))
        gradient[: len(w)] = lam * l1 * np.sign(w) + (squared + lam * lq * q * power) * w
        second[: len(w)] = squared + lam * lq * q * (q - 1) * power
        sizes = 1 / np.sqrt((self.curvature.sum() / of.data.n or 1.0) * of.squares[free])
        basis = sparse.csc_array((sizes, free, np.arange(len(free) + 1)), (len(x), len(free)))
        return x, gradient, Directions(basis, None, np.sqrt(second[free]) * sizes)

    @functools.cached_property
    def ridge(self) -> float:
        """The multiple of `ridge_system` that this system is, or 0 if it is none."""
        of = self.of
        if not (of.powers and of.is_ridge and of.model.loss.is_squared and self.point.limit):
            return 0.0
        return 2 * (of.model.l2 + float(self.point.lam) * of.powers.l2)

    @property
    def directions(self) -> Directions:
        return self.of.ridge_system[0] if self.ridge else self._face[2]

    @functools.cached_property
    def image(self) -> Array:
        return self.of.ridge_system[1] if self.ridge else self.of.image(self.directions)

    @functools.cached_property
    def system(self) -> FaceSystem:
        if self.ridge:
            return self.of.ridge_system[2].scaled(self.ridge)
        A, directions = self.image * np.sqrt(self.curvature)[:, None], self.directions
        return FaceSystem(A, directions.stiffness, max(self.of.rounding, directions.noise))

    @property
    def row_coordinates(self) -> tuple[Array, Array]:
        """Those of each row of Z in the system, and their squares."""
        if self.ridge:
            return self.of.ridge_rows
        seen = bool(self.curvature[self.of.data.u > 0].all())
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
        if penalty_value(self.of, self._face[0]) < self.point.limit * (1 - SAME_POINT):
            return None
        # P may be constant on the face, and then the budget holds nothing back.
        _, gradient, directions = self._face
        whole = np.linalg.norm(self.loss.gradient / np.sqrt(self.loss.metric))
        varies = np.linalg.norm(directions.restricted(gradient)) > MIXED_NOISE * whole
        return self.penalty_gradient if varies else None

    def degrees_of_freedom(self) -> float:
        """The trace of the hat matrix, without the intercept. NaN if the face is not known."""
        of, normal = self.of, self.normal if self.known else None
        if not self.known:
            return np.nan
        if not self.directions.stiffness.any() and of.is_a_signal:
            return float(len(self.directions.stiffness) - (normal is not None))
        total = self.system.trace() - (of.terms.fitted - of.data.p)
        if normal is None:
            return total
        v = self.system.solve(normal)
        return total - float(self.curvature @ (self.image @ v) ** 2 / (normal @ v))

    def rank(self) -> float:
        """Of the columns whose coefficient is not 0, after centring."""
        free = np.flatnonzero(
            (self.point.x != 0) | (np.arange(len(self.point.x)) >= self.of.data.p)
        )
        self._face = self._face_of_powers(free)
        return self.degrees_of_freedom()

    @property
    def known(self) -> bool:
        return self.point.lam < np.inf or self.terms is not None


def penalty_value(of: Linearizer, x: Array) -> float:
    """P(w), where x holds the best values of its own variables."""
    return sum(term.value(x) for term in of.terms.penalty if not term.atom.indicator)
