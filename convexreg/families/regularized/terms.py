"""A model on its data as one `Composite`, made without CVXPY's compiler.

x is w, then b if there is an intercept, then any variables of the loss, of the penalty and of the
side constraints, in that order.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms.domain import Domain
from convexreg.atoms.interval import Interval
from convexreg.atoms.square import Square
from convexreg.composite import AffineMap, Composite, PrimalDual, Term, at_most, domain
from convexreg.core import precise
from convexreg.core.arrays import Array, Intercept, Matrix, dense
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.core.errors import NotApplicableError
from convexreg.core.form import Form
from convexreg.core.predictor import LinearPredictor
from convexreg.cvx.adoption import Argument
from convexreg.cvx.reader import UnreadableError, read
from convexreg.families.regularized.literal import side_constraints_as_written
from convexreg.families.regularized.models import Regularized
from convexreg.penalties.elementwise import on_each

Role = Literal["loss", "l2", "penalty", "budget", "side"]


class Problem(Composite):
    """`roles[k]` says where term k comes from. A side constraint's term also has its name.

    Under a budget, P's terms are inside the one "budget" term. "penalty" then marks only the
    constraints that belong to P. Under a bound on the loss, the same goes for the loss.
    """

    def __init__(self, terms: dict[Role, Sequence[Term]], size: int) -> None:
        super().__init__([term for group in terms.values() for term in group], size)
        self.roles = tuple(role for role, group in terms.items() for _ in group)

    def positions(self, role: Role) -> list[int]:
        return [k for k, each in enumerate(self.roles) if each == role]


class ModelTerms:
    """The parts of the model, each as terms over x. Raises `UnreadableError` if one has none."""

    def __init__(self, model: Regularized, data: Dataset) -> None:
        self.model, self.rows, self.p = model, data.y.size, data.p * data.k  # entries of η and w
        self.fitted = self.p + data.k * model.intercept  # the entries of x that the data see
        self.of_predictions = model.loss.terms(data.y, data.u)
        self.predictor = LinearPredictor(data, model.intercept)
        self.l2 = on_each(Square(), self.p, np.broadcast_to(model.l2, data.shape).ravel())
        self.size = self.fitted + self.of_predictions.size - self.rows
        first_of_penalty = self.size
        self.penalty = self._added(model.penalty.terms(data.shape))
        self.penalty_variables = slice(first_of_penalty, self.size)
        self.sides: list[Term] = []
        self.shapes: dict[Any, tuple[int, ...]] = {}  # of each side constraint, by its name
        if model.constraints is not None:
            self._read_sides()

    @functools.cached_property
    def loss(self) -> list[Term]:
        design = self.predictor.matrix()
        return [_on_data(term, design) for term in self.of_predictions.terms]

    def on_columns(self, X: Matrix) -> ModelTerms:
        """The same model with another X of the same shape."""
        other = copy.copy(self)
        vars(other).pop("loss", None)
        other.predictor = self.predictor._replace(data=replace(self.predictor.data, X=X))
        return other

    def declared(self) -> Problem:
        """In the model's own form."""
        return self.model.form.stated(self)

    def penalized(self, lam: float) -> Problem:
        """loss + l2·‖w‖² + λP(w)."""
        return self._problem({"penalty": self.penalty_at(lam)})

    def penalty_at(self, lam: float) -> list[Term]:
        """λP(w). At λ = 0, w must still lie where P is finite."""
        return [term.scaled(lam) for term in self.penalty] if lam else _domains(self.penalty)

    def constrained(self, s: Any) -> Problem:
        """loss + l2·‖w‖² subject to P(w) ≤ s."""
        budget, *own = at_most(self.penalty, AffineMap.constant(s))
        return self._problem({"budget": [budget], "penalty": own})

    def residual_constrained(self, delta: float) -> Problem:
        """P(w) subject to loss ≤ δ. At δ = 0 only equations have multipliers."""
        if not delta and all(term.atom.definite for term in self.loss):
            return self._least_penalty(
                {"loss": [Term(Interval(0.0, 0.0), t.map) for t in self.loss]}
            )
        limit, *own = at_most(self.loss, AffineMap.constant(delta))
        return self._least_penalty({"budget": [limit], "loss": own})

    def dantzig(self, lam: float) -> Problem:
        """P(w) = Σdⱼ|wⱼ| subject to |c − Gw| ≤ λd, with the covariances G and c; Σr = 0 fixes b."""
        data, intercept = self.predictor
        X, y, u = data.X, data.y, data.u
        means, level = self.predictor.mean(X), self.predictor.mean(y)
        centred = X if sparse.issparse(X) else X - means
        gram = dense(centred.T @ (centred * u[:, None]))
        gram -= sparse.issparse(X) * u.sum() * np.outer(means, means)
        d = sum((term.subgradient(np.ones(data.p)) for term in self.penalty), np.zeros(data.p))
        unit = np.where(d > 0, d, 1.0)
        both = AffineMap(-gram / unit[:, None], (u * (y - level)) @ centred / unit)
        limits = (Interval(-lam, lam), d > 0), (Interval(0.0, 0.0), d == 0)
        fit = [Term(limit, both).only(rows) for limit, rows in limits if rows.any()]
        balance = Term(Interval(0.0, 0.0), AffineMap(-np.r_[means, 1.0][None], np.array([level])))
        return self._least_penalty({"loss": fit + [balance] * intercept})

    def vanishing(self) -> Problem | None:
        """The budget P(w) ≤ 0 as equations, if P is 0 only where all its arguments are.

        A sum of squares that is at most 0 has no multiplier, while its equations do.
        """
        if not all(term.atom.indicator or term.atom.definite for term in self.penalty):
            return None
        held = [t if t.atom.indicator else Term(Interval(0.0, 0.0), t.map) for t in self.penalty]
        return self._problem({"penalty": held})

    def coefficients(self, x: Array) -> tuple[Array, Intercept]:
        """w and b."""
        return self.predictor.split(x)

    def loss_dual(self, duals: Sequence[Array]) -> Array:
        """Minus the slope of the loss in each ηᵢ, sample weight included: uᵢrᵢ under ½RSS."""
        size, pairs = self.of_predictions.size, zip(self.of_predictions.terms, duals, strict=False)
        slopes = sum((t.map.transposed_times(z.ravel(), size) for t, z in pairs), np.zeros(size))
        return 0.0 - slopes[: self.rows].reshape(self.predictor.data.y.shape)

    def multipliers(self, problem: Problem, point: PrimalDual) -> dict[str, Array]:
        """Of the side constraints, by name, with CVXPY's signs and shapes."""
        found: dict[Any, Array] = {}
        for k in problem.positions("side"):
            term, z = problem.terms[k], point.duals[k]
            if term.name in self.shapes:
                entries = term.atom.multipliers(z) + 0.0
                shape = self.shapes[term.name]
                fits = entries.size == np.prod(shape)
                found[term.name] = entries.reshape(shape) if fits else entries
        return found

    def price(self, problem: Problem, point: PrimalDual) -> float | None:
        """The multiplier of the budget, or of the bound on the loss, if there is one."""
        prices = (0.0 - float(point.duals[k][0, -1]) for k in problem.positions("budget"))
        return next(prices, None)

    def _problem(self, middle: dict[Role, Sequence[Term]]) -> Problem:
        return Problem({"loss": self.loss, "l2": self.l2, **middle, "side": self.sides}, self.size)

    def _least_penalty(self, fit: dict[Role, Sequence[Term]]) -> Problem:
        return Problem({**fit, "penalty": self.penalty, "side": self.sides}, self.size)

    def _added(self, part: Composite) -> list[Term]:
        """Terms over w and their own variables, which are given the next places in x."""
        skipped, self.size = self.size - self.p, self.size + part.size - self.p
        return [term.on(term.map.skipping(self.p, skipped)) for term in part.terms]

    def _read_sides(self) -> None:
        w = cp.Variable(self.predictor.data.shape, name="w")
        written = side_constraints_as_written(self.model, w)
        try:
            copies = Argument(w, "w").copies(list(written.values()))
        except ValueError as error:
            raise ValueError(f"The constraints cannot be used: {error}") from error
        named = dict(zip(written, copies, strict=True))
        self.sides = self._added(read(w, named=named).composite)
        self.shapes = {name: constraint.shape for name, constraint in named.items()}


class CentredTerms:
    """The same on centred columns, made when first needed. It serves every λ and s."""

    def __init__(self, model: Regularized, data: Dataset) -> None:
        self.model, self.data = model, data

    @functools.cached_property
    def read(self) -> ModelTerms | UnreadableError:
        try:
            return ModelTerms(self.model, self.data)
        except UnreadableError as refusal:
            return refusal.with_traceback(None)

    @functools.cached_property
    def terms(self) -> ModelTerms:
        """On centred columns, so that x holds b + centresᵀw in place of b."""
        if isinstance(self.read, UnreadableError):
            raise NotApplicableError(str(self.read))
        terms = self.read.on_columns(self._centred[0])
        if self.model.intercept and self.model.loss.of_classes:  # of the equally good b, take one
            total = AffineMap(np.r_[np.zeros(terms.p), np.ones(self.data.k)][None])
            terms.sides = [*terms.sides, Term(Interval(0.0, 0.0), total)]
        return terms

    def problem(self, form: Form) -> Problem:
        if form.limit == 0 and (at_zero := self.terms.vanishing()):
            return at_zero
        return form.stated(self.terms)

    def penalty_value(self, point: Candidate, form: Form) -> float | None:
        """P(w) at the point's own values of P's variables. None if it breaks a constraint."""
        x = np.r_[self.with_intercept(point.coef, point.intercept, +1), point.auxiliary]
        if domain.objective(self.problem(form), x) == np.inf:
            return None
        return domain.objective(Composite(self.terms.penalty, self.terms.size), x)

    @property
    def centres(self) -> Array:
        return self._centred[1]

    def with_intercept(self, w: Array, b: Intercept, sign: int) -> Array:
        """w, and b + sign·centresᵀw to its last digit."""
        if not self.model.intercept:
            return w.ravel()
        return np.append(w, precise.affine(sign * self.centres[None, :], w, b))

    @functools.cached_property
    def _centred(self) -> tuple[Matrix, Array]:
        X, centres = self.data.X, np.zeros(self.data.p)
        if not self.model.ignores_a_shift:
            return X, centres
        if not self.data.is_sparse:
            return X - (centres := _exact_centres(X)), centres
        counts = np.diff(X.indptr)  # a column with a zero in it is near enough to centred
        centres[counts == X.shape[0]] = _exact_centres(dense(X[:, counts == X.shape[0]]))
        entries = X.data - np.repeat(centres, counts), X.indices, X.indptr
        return sparse.csc_array(entries, shape=X.shape), centres


def _on_data(term: Term, design: Any) -> Term:
    """A term over (η, the loss's own variables), with Xw + b put in for η."""
    rows = design.shape[0]
    whole = sparse.csr_array(term.map.widened(max(term.map.columns, rows)).matrix)
    matrix, on_own = whole[:, :rows] @ design, whole[:, rows:]
    if on_own.shape[1]:
        matrix = sparse.hstack([sparse.csr_array(matrix), on_own])
    return term.on(AffineMap(matrix, term.map.offset))


def _domains(terms: Sequence[Term]) -> list[Term]:
    return [
        term if term.atom.indicator else Term(Domain(term.atom), term.map, width=term.width)
        for term in terms
        if not (term.atom.smooth or term.atom.norm or term.atom.exponent or term.atom.opaque)
    ]


def _exact_centres(X: Array) -> Array:
    """The middle of each column that lies far from 0. Subtracting it rounds nothing (Sterbenz)."""
    low, high = X.min(axis=0), X.max(axis=0)
    middle = (low + high) / 2
    return np.where(np.abs(middle) <= 2 * np.minimum(np.abs(low), np.abs(high)), middle, 0.0) * (
        low * high > 0
    )
