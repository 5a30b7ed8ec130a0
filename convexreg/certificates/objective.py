"""The objective and the feasibility of given coefficients."""

import functools
from collections.abc import Callable

import cvxpy as cp
import numpy as np

from convexreg.arrays import EPS, Array
from convexreg.data import Dataset
from convexreg.formulations.regularized import penalty_and_conditions
from convexreg.losses import NumpyLoss, Squared
from convexreg.models.regularized import Regularized

FEASIBILITY = 1e-9  # a constraint may be missed by what this relative change of w would mend
EXACT_FIT = 1e-6  # of the objective at w = 0: the floor under a gap's divisor


def relative(excess: float, objective: float, floor: float) -> float:
    """An absolute gap as a relative one."""
    divisor = max(abs(objective), floor)
    if not np.isfinite(excess + divisor):
        return np.inf
    return excess / divisor if divisor else np.inf if excess else 0.0


class Objective:
    """`penalty` evaluates P, which takes a solve where P has variables of its own."""

    def __init__(self, model: Regularized, data: Dataset, penalty: Callable[[Array], float]):
        self.model, self.data, self.penalty = model, data, penalty

    def residuals(self, w: Array, b: float) -> Array:
        support = np.flatnonzero(w)
        if 8 * len(support) < len(w):
            return self.data.y - b - self.data.X[:, support] @ w[support]
        return self.data.y - b - self.data.X @ w

    def loss(self, w: Array, residuals: Array) -> float:
        loss, data = self.model.loss, self.data
        if isinstance(loss, Squared):
            fit = loss.factor(data.n) * float(data.u @ residuals**2)
        elif isinstance(loss, NumpyLoss):
            fit = loss.value(residuals, data.u)
        else:
            fit = float(loss._total(cp.Constant(residuals), data.weights).value)
        return fit + self.model.l2 * float(w @ w)

    @functools.cached_property
    def floor(self) -> float:
        """Moves with the units, and stays above rounding even where y is constant."""
        y, u, zero = self.data.y, self.data.u, np.zeros(self.data.p)
        centres = [np.average(y, weights=u), np.median(y[u > 0])] if self.model.intercept else [0]
        null, near = (min(abs(self.loss(zero, k * (y - c))) for c in centres) for k in (1, 1e-4))
        noise = abs(self.loss(zero, 8 * EPS * y) - self.loss(zero, 0 * y))
        # Under a loss with a kink at 0, rounding in the residuals counts in the first order.
        near = min(abs(near - abs(self.loss(zero, 0 * y))), 1e-4 * null)
        floor = max(EXACT_FIT * null, near, 1e10 * noise if not null or noise > null else 0)
        return floor if np.isfinite(floor) else 0.0

    def breach(self, w: Array, s: float | None, spent: float) -> str | None:
        """Which constraint w breaks, where P(w) is `spent`, and by how much."""
        if not np.isfinite(spent) and not self.model.penalty._built_in:
            return "they lie outside the penalty's domain"
        if s is not None and spent > s * (1 + FEASIBILITY):
            # At a budget of 0, as for the differences of equal coefficients, rounding remains.
            nearby = [abs(self.penalty(other) - spent) for other in _jittered(w, 1e-14)]
            if not spent - s <= max([0, *filter(np.isfinite, nearby)]):
                return f"P(w) = {spent:.10g} exceeds the budget s = {s:.10g}"
        if self.model.constraints is None and self.model.penalty._built_in:
            return None
        for name, (missed, allowed) in self._side_breaches(w).items():
            if not np.all(missed <= allowed):
                return f"the constraint {name} is missed by {np.max(missed):.3g}"
        return None

    def _side_breaches(self, w: Array) -> dict[str, tuple[Array, Array]]:
        variable, constraints = self._sides
        found = {}
        for name, constraint in constraints.items():
            if any(other is not variable for other in constraint.variables()):
                continue  # it has variables of its own, which the caller settles by a solve
            variable.value = w
            with np.errstate(all="ignore"):
                missed, allowed = constraint.violation(), np.zeros(())
                for other in _jittered(w, FEASIBILITY) if np.any(missed) else ():
                    variable.value = other
                    allowed = np.fmax(allowed, np.abs(constraint.violation() - missed))
            found[name] = missed, allowed
        return found

    @functools.cached_property
    def _sides(self) -> tuple[cp.Variable, dict[str, cp.Constraint]]:
        variable = cp.Variable(self.data.p)
        return variable, penalty_and_conditions(self.model, variable)[1]


def _jittered(w: Array, size: float) -> list[Array]:
    reach = size * np.abs(w) + 10 * EPS * np.abs(w).max()
    shifts = reach * np.random.default_rng(0).uniform(-1, 1, (2, len(w)))
    return [*(w + shifts), *(w - shifts)]
