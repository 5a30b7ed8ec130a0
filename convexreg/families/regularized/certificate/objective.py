"""The objective and the feasibility of given coefficients."""

import functools
from collections.abc import Callable

import cvxpy as cp
import numpy as np

from convexreg.certificates.columns import norms
from convexreg.composite import operations
from convexreg.core import precise
from convexreg.core.arrays import EPS, Array, Intercept, by_rows, used_rows
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.core.form import Form
from convexreg.core.predictor import LinearPredictor
from convexreg.core.responses import observed
from convexreg.core.tolerances import EXACT_FIT, FEASIBILITY, LAST_DIGITS
from convexreg.cvx.reader import read
from convexreg.families.regularized.literal import penalty_and_conditions
from convexreg.families.regularized.models import Regularized
from convexreg.losses.on_data import LossOnData, NullFit

_ROUNDINGS = 8  # random ones, of which the worst stands for what rounding can cost
_SHRUNK = 10.0 ** -np.arange(5)  # shares of the residuals, to one past the root of EXACT_FIT
_EXACT_AT_A_KINK = 1e-4  # for EXACT_FIT, where rounding in η counts in the first order
_JITTER = 1e-14  # the rounding that a solve leaves in a coefficient

# CVXPY finds the distance to these cones by a solve, whose error is more than is allowed here.
_MEASURED_BY_A_SOLVE = cp.ExpCone, cp.PowCone3D, cp.PowConeND


class Objective:
    """`penalty` evaluates P, which takes a solve where P has variables of its own."""

    def __init__(self, model: Regularized, data: Dataset, penalty: Callable[[Array], float]):
        self.model, self.data, self.penalty = model, data, penalty
        self.predictor = LinearPredictor(data, model.intercept)
        self.on_data = LossOnData(model.loss, data.y, data.u)
        # Taking y off both η and y keeps the digits that cancel, where the loss allows it.
        self._origin = data.y if model.loss.of_residuals else np.zeros(data.y.shape)
        self._y = np.zeros(data.y.shape) if model.loss.of_residuals else data.y

    def residuals(self, w: Array, b: Intercept) -> Array:
        """What `loss` takes: y − Xw − b, but with 0 for y unless the loss is one of residuals.

        It has extra digits where it is a small difference of large terms.
        """
        data, support = self.data, used_rows(w)
        X, used = (data.X[:, support], w[support]) if 32 * len(support) < len(w) else (data.X, w)
        residuals = self._origin - b - X @ used
        terms = np.sum(self.column_sizes @ np.abs(w) + abs(b))
        if (
            not precise.HARMLESS_CANCELLATION * np.sum(data.u @ np.abs(residuals))
            < data.n * terms
            < np.inf
        ):
            return residuals
        return precise.affine(X, -used, self._origin, -b)

    @functools.cached_property
    def column_sizes(self) -> Array:
        """Root mean squares."""
        return norms(self.data.X, self.data.u) / np.sqrt(self.data.n)

    def terms(self, w: Array) -> Array:
        """The usual size of each xⱼwⱼ."""
        return np.abs(w) * by_rows(self.column_sizes, w)

    def rounding_of_sums(self, z: Array) -> Array:
        """What rounding may add to each entry of Xᵀz, where z is 0 on rows of weight 0."""
        u = by_rows(self.data.u, z)
        squares = np.divide(z**2, u, out=np.zeros(z.shape), where=u > 0).sum(axis=0)
        return np.multiply.outer(self.column_sizes, LAST_DIGITS * np.sqrt(self.data.n * squares))

    def loss(self, w: Array, residuals: Array) -> float:
        if self.on_data.latent and self.model.loss.of_residuals:
            fit = self.on_data.latent(residuals)[1]
        elif self.model.loss.of_residuals:
            fit = self.model.loss.value(-residuals, self._y, self.data.u)
        else:
            fit = self.on_data.value(-residuals)
        return fit + float(np.vdot(w, self.model.l2 * w))

    def loss_at(self, w: Array, b: Intercept) -> float:
        return self.loss(w, self.residuals(w, b))

    def variables(self, fit: Candidate) -> list[tuple[str, Array]]:
        """The loss's own, at their best for this fit."""
        if not (latent := self.on_data.latent):
            return []
        r = self.residuals(fit.coef, fit.intercept)
        return latent.variables(r if self.model.loss.of_residuals else -r)

    def rise(self, start: Candidate, end: Candidate) -> float:
        """The loss at `end` less that at `start`, with no digits lost to a constant or an outlier.

        By convexity each row's rise lies between what its slopes at the two ends would make it.
        """
        loss, y = self.model.loss, self._y
        r0, r1 = (self.residuals(at.coef, at.intercept) for at in (start, end))
        if loss.is_squared or self.on_data.rowwise is None:
            return self.loss(end.coef, r1) - self.loss(start.coef, r0)
        move = precise.affine(self.data.X, end.coef - start.coef, end.intercept, -start.intercept)
        low, high = (self.on_data.slopes(self._origin - r) * move for r in (r0, r1))
        low, high = (each.reshape(len(y), -1).sum(axis=1) for each in (low, high))
        rows = self.on_data.weights * (loss.by_row(-r1, y) - loss.by_row(-r0, y))
        ridge = float(np.vdot(end.coef - start.coef, self.model.l2 * (end.coef + start.coef)))
        return float(np.fmin(np.fmax(rows, low), high)[self.data.u > 0].sum()) + ridge

    def size(self, loss: float) -> float:
        """Of a value of the loss, leaving out what even a perfect fit would pay."""
        return min(abs(loss), abs(loss - self._least))

    @functools.cached_property
    def least_penalty(self) -> float:
        """A constant in P: the sum of its terms' least values, or else P(0)."""
        if (
            self.model.penalty.built_in
            or (side := self.model.penalty.at(self.data.shape)).least_at_zero
        ):
            return 0.0
        with np.errstate(all="ignore"):
            if np.isfinite(least := side.floor()):
                return least
            return float(np.nan_to_num(self.penalty(np.zeros(self.data.shape)), posinf=0.0))

    @functools.cached_property
    def _least(self) -> float:
        loss = self.model.loss
        if loss.built_in and loss.deviance() is loss:
            return loss.least(self.data.y, self.data.u)
        if not loss.of_residuals and self.on_data.rowwise is None:
            return 0.0
        return np.nan_to_num(self.on_data.value(self._best))

    @functools.cached_property
    def _best(self) -> Array:
        """Each row's best η, where it has one."""
        loss, y = self.model.loss, self.data.y
        return y if loss.of_residuals else loss.best_for(y, self.null.intercept)

    @functools.cached_property
    def null(self) -> NullFit:
        return self.on_data.null_fit(self.model.intercept)

    @functools.cached_property
    def floor(self) -> float:
        """Moves with the units, and stays above rounding even where y is constant."""
        floor = (
            self._floor_of_residuals() if self.model.loss.of_residuals else self._floor_of_rows()
        )
        return floor if np.isfinite(floor) else 0.0

    def _floor_of_rows(self) -> float:
        """The rows' losses may have either sign, and their sum may pass through 0."""
        if self.on_data.risk_sets or self.on_data.latent:
            return EXACT_FIT * self.null.worth
        loss, y, counted = self.model.loss, self.data.y, self.data.u > 0
        weights, null = self.on_data.weights[counted], np.full(y.shape, self.null.intercept)
        size = float(weights @ np.abs(loss.by_row(null, y)[counted]))
        share, noise = EXACT_FIT if self.on_data.is_smooth else _EXACT_AT_A_KINK, 0.0
        if not loss.built_in and self.on_data.rowwise is not None:
            best = self._best
            least = loss.by_row(best, y)[counted]
            above = _at_most_quadratic(
                lambda k: weights @ (loss.by_row(best + k * (null - best), y)[counted] - least)
            )
            size, noise = float(np.fmin(size, above)), 8 * EPS * float(weights @ np.abs(least))
        elif not loss.classifies:  # a deviance is 0 where y is constant
            noise = (
                (8 * EPS) ** 2
                * float(np.sum(weights @ np.abs(observed(y)[counted])))
                * max(np.max(null[0] ** 2), 1)
            )
        return max(share * size, 1e10 * noise if noise > size else 0)

    def _floor_of_residuals(self) -> float:
        y, u, zero = self.data.y, self.data.u, np.zeros(self.data.shape)
        if self.model.loss.is_squared:  # the mean is the best centre, and there is no kink
            centred = self.predictor.centred(y)
            null, noise = (
                self.model.loss.factor(self.data.n) * float(np.sum(u @ r**2))
                for r in (centred, 8 * EPS * y)
            )
            return max(EXACT_FIT * null, 1e10 * noise if noise > null else 0)
        centres = [np.average(y, 0, u), np.median(y[u > 0], 0)] if self.model.intercept else [0]
        if self.on_data.latent:  # each value takes a solve, and a lower floor is safe
            return self.size(self.loss(zero, _EXACT_AT_A_KINK * (y - centres[-1])))
        null, near = (
            min(self.size(self.loss(zero, k * (y - c))) for c in centres)
            for k in (1, _EXACT_AT_A_KINK)
        )
        noise = abs(self.loss(zero, 8 * EPS * y) - self.loss(zero, 0 * y))
        noise += 8 * EPS * abs(self._least)
        near = min(near, _EXACT_AT_A_KINK * null)
        tamed = _at_most_quadratic(
            lambda k: min(self.size(self.loss(zero, k * (y - c))) for c in centres)
        )
        return max(EXACT_FIT * tamed, near, 1e10 * noise if not null or noise > null else 0)

    def rounding_cost(self, w: Array, b: Intercept) -> float:
        """How far the loss can move when w and b change by half of their last digit."""
        r, data = self.residuals(w, b), self.data
        both = np.append(w, np.broadcast_to(b, w.shape[1:])).reshape(data.p + 1, *w.shape[1:])
        shifts = np.random.default_rng(0).uniform(-0.5, 0.5, (_ROUNDINGS, *both.shape))
        moved = []
        for shift in shifts * np.spacing(np.abs(both)):
            change = self.predictor.centred(self.predictor(shift[:-1])) + shift[-1]
            moved.append(self.loss(w, r + change))
        return float(np.max(np.abs(np.array(moved) - self.loss(w, r))))

    def infeasibility(self, w: Array, form: Form, penalty_value: float) -> str | None:
        """Which constraint w breaks, where P(w) is `penalty_value`, and by how much."""
        if not np.isfinite(penalty_value) and not self.model.penalty.built_in:
            return "they lie outside the penalty's domain"
        if not form.allows(penalty_value, self.least_penalty):
            # At a budget of 0, as for the differences of equal coefficients, rounding remains.
            nearby = [abs(self.penalty(other) - penalty_value) for other in _jittered(w, _JITTER)]
            if not penalty_value - form.limit <= max([0, *filter(np.isfinite, nearby)]):
                return f"P(w) = {penalty_value:.10g} exceeds the budget s = {form.limit:.10g}"
        if self.model.constraints is None and self.model.penalty.built_in:
            return None
        for name, (missed, allowed) in self._side_infeasibilities(w).items():
            if not np.all(missed <= allowed):
                return f"the constraint {name} is missed by {np.max(missed):.3g}"
        return None

    def _side_infeasibilities(self, w: Array) -> dict[str, tuple[Array, Array]]:
        variable, constraints = self._sides
        found = {}
        for name, constraint in constraints.items():
            if any(other is not variable for other in constraint.variables()):
                continue  # it has variables of its own, which the caller settles by a solve
            if isinstance(constraint, _MEASURED_BY_A_SOLVE) and _is_met(constraint, variable, w):
                continue
            violation = functools.partial(_violation, constraint, variable)
            with np.errstate(all="ignore"):
                if not np.any(violation(self._without_noise(w))):
                    continue
                missed, allowed = violation(w), np.zeros(())
                for other in _jittered(w, FEASIBILITY) if np.any(missed) else ():
                    allowed = np.fmax(allowed, np.abs(violation(other) - missed))
            found[name] = missed, allowed
        return found

    def _without_noise(self, w: Array) -> Array:
        """A term xⱼwⱼ at the rounding level of the largest is a zero, whatever its sign."""
        terms, unseen = self.terms(w), by_rows(self.column_sizes == 0, w)
        return np.where((terms > 10 * EPS * terms.max()) | unseen, w, 0.0)

    @functools.cached_property
    def _sides(self) -> tuple[cp.Variable, dict[str, cp.Constraint]]:
        variable = cp.Variable(self.data.shape)
        return variable, penalty_and_conditions(self.model, variable)[1]


def _jittered(w: Array, size: float) -> list[Array]:
    """Each entry moves by a share of itself, since another's size says nothing about its units."""
    shifts = size * w * np.random.default_rng(0).uniform(-1, 1, (2, *w.shape))
    return [*(w + shifts), *(w - shifts)]


@np.errstate(all="ignore")
def _at_most_quadratic(loss_at: Callable[[float], float]) -> float:
    """The loss of the residuals times 1, had it grown no faster than a square from smaller ones.

    A millionth of Σ exp rᵢ can still dwarf the minimum, and would let any fit pass.
    """
    losses = np.abs([loss_at(share) for share in _SHRUNK])
    telling = np.r_[True, losses[2:] > 0, False]  # not at the edge of a zone of no loss
    return float(np.fmin.reduce((losses / _SHRUNK**2)[telling]))


def _is_met(constraint: cp.Constraint, variable: cp.Variable, w: Array) -> bool:
    return operations.value(read(variable, constraints=[constraint]).composite, w.ravel()) == 0


def _violation(constraint: cp.Constraint, variable: cp.Variable, w: Array) -> Array:
    variable.value = w
    try:
        return constraint.violation()
    except np.linalg.LinAlgError:  # CVXPY inverts a matrix even at the edge of an atom's domain
        return np.array(0.0 if _is_met(constraint, variable, w) else np.inf)
