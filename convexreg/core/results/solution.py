"""The result of `solve`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.arrays import Array, Intercept, Matrix, rank_of, used_rows
from convexreg.core.candidate import Candidate
from convexreg.core.inputs import check_new_rows, plus_offset
from convexreg.core.model import Model
from convexreg.core.results.base import Result, Table, by_name, coefficient_blocks, facts, labels


class History(NamedTuple):
    """An iterative method's progress, at iterations that are evenly spaced on a log scale."""

    iteration: Array
    objective: Array
    gap: Array


@dataclass(frozen=True)
class Inputs:
    """The columns that a model was fitted on, and the fitted basis that expands them."""

    p: int
    names: tuple[str, ...] | None
    basis: Callable[[Matrix], Matrix] | None
    had_offset: bool = False

    def features(self, X: Any) -> Matrix:
        table = getattr(self.basis, "like", None) is not None
        rows = check_new_rows(X, self.p, self.names, table=table)
        return rows if self.basis is None else self.basis(rows)


class Sensitivity:
    """Works out how a solution moves, when that is first asked. It must survive pickling."""

    def degrees_of_freedom(self, fit: "Solution") -> float | None:
        return None

    def jacobian(self, fit: "Solution", name: str) -> Array:
        raise ValueError(
            "jacobian is for a converged fit of a convex or separable penalty, or of kernel ridge, "
            "under a smooth loss such as Squared(), Huber() or Logistic(). This fit is not one: "
            "solve at two nearby values, and take the difference."
        )


class Solution(Result):
    """What `solve` returns: a fitted model, and the proof that it is optimal.

    A field that does not apply is None.

    coef, intercept: w and b. In a model without an intercept, b is 0.
        With k responses or classes, `coef` is p × k and `intercept` has k entries.
    feature_names, response_names: the name of each row of `coef`, and of each column.
    classes: under `Multinomial`, the sorted labels, which the columns follow.
    objective, lower_bound: the value at this fit, and a number that no fit can go below.
    gap: (objective − lower_bound)/|objective|. The divisor leaves out any constant in the
        objective, and a tiny one is replaced by a small floor.
    converged: whether the gap is at most `tol`.
    bound_kind: where the lower bound came from: "closed-form", "numerical" or "branch and bound".
    lam, s: the λ and the budget that give this solution.
    unique: whether no other w or b is as good. It is None if that could not be decided.
    multipliers: the Lagrange multipliers, under the names that `formulate` gives the constraints.
    variables: the values of the penalty's own variables, by their names in CVXPY.
    dual_coef, support_indices: with a kernel or in SVR, β and the rows where it is not 0.
    place, slack: in SVR, whether each row is "inside", "on" or "outside" the tube, and how far out.
    epsilon, intercept_range: in SVR, the half-width of the tube, and every optimal b.
    method, iterations, seconds, history: what ran, for how long, and its progress if recorded.
    notes: anything else that you should know about this fit.
    """

    model: Model
    coef: Array | None
    intercept: Intercept
    objective: float | None
    gap: float
    method: str
    converged: bool
    lam: float | None = None
    s: float | None = None
    lower_bound: float | None = None
    bound_kind: str | None = None
    unique: bool | None = None
    multipliers: dict[str, Array] | None = None
    variables: dict[str, Array] | None = None
    slack: Array | None = None
    dual_coef: Array | None = None
    support_indices: Array | None = None
    intercept_range: tuple[float, float] | None = None
    epsilon: float | None = None
    place: Array | None = None
    feature_names: tuple[str, ...] | None = None
    response_names: tuple[str, ...] | None = None
    classes: Array | None = None
    iterations: int | None = None
    seconds: float = 0.0
    history: History | None = None
    notes: tuple[str, ...] = ()
    _inputs: Inputs
    _function: Callable[[Matrix], Array] | None = None  # features ↦ predictions, unless Xw + b
    _sensitivity: Sensitivity | None = None
    _stationary: bool = field(default=False)  # the method itself holds this point to be optimal

    @functools.cached_property
    def df(self) -> float | None:
        """The degrees of freedom Σ∂ŷᵢ/∂yᵢ, without the intercept, under any smooth loss."""
        return (self._sensitivity or Sensitivity()).degrees_of_freedom(self)

    def jacobian(self, name: str) -> Array:
        """How fast `coef` changes with "lam", "s", "delta", "y" or another number of the model.

        It is shaped like `coef`, or with a kernel like `dual_coef`. For "y" it has one more axis,
        for the rows. At a knot, where a coefficient is about to leave 0 or reach it, the derivative
        is one-sided, and a warning says which side. It raises if the solution is not unique.

        >>> cr.solve(cr.lasso(lam=1), [1, 2, 3], [2, 4, 6]).jacobian("lam").round(6).tolist()
        [-0.5]
        """
        return (self._sensitivity or Sensitivity()).jacobian(self, name)

    @property
    def sensitivity(self) -> Any:
        """For the studies: what works out how the fit moves, or None."""
        return self._sensitivity

    @property
    def bound(self) -> float | None:
        """The number that no solution can beat, which for a model is `lower_bound`."""
        return self.lower_bound

    @property
    def active(self) -> Array | None:
        """The positions of the coefficients that are not 0; in a matrix, of such rows."""
        return None if self.coef is None else used_rows(self.coef)

    @property
    def rank(self) -> int | None:
        """Of `coef`, where that is a matrix."""
        return rank_of(self.coef) if self.coef is not None and self.coef.ndim > 1 else None

    @property
    def point(self) -> Candidate:
        """For the families: w and b."""
        return Candidate(np.asarray(self.coef), 0.0 if self.intercept is None else self.intercept)

    @property
    def stationary(self) -> bool:
        return self._stationary

    @property
    def function(self) -> Callable[[Matrix], Array] | None:
        """For the families: the fit as a function of features, where it is not Xw + b."""
        return self._function

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predictions at new rows, which must have the columns that were fitted.

        offset: a number to add for each of these rows. None is 0, whatever the fit was given.
        """
        return plus_offset(
            self.predict_features(self._inputs.features(X)), X, offset, self.response_names
        )

    def predict_mean(self, X: Any, *, offset: Any = None) -> Array:
        """The probability under `Logistic`, and the rate under `Poisson`. `predict` gives η."""
        return self.model.mean_of(self.predict(X, offset=offset))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each feature: its `coef`, or one for each response."""
        import pandas as pd

        if self.coef is None:
            raise ValueError(
                f"A fit of {self.model!r} has no coefficient for each feature. Use predict(X), or "
                "with a kernel dual_coef."
            )
        rows = pd.Index(labels(self.feature_names, len(self.coef)), name="feature")
        columns = [name for name, _ in by_name(self.response_names, self.coef)]
        return pd.DataFrame(self.coef, rows, columns, copy=True)

    def predict_features(self, features: Matrix) -> Array:
        if self._function is not None:
            return self._function(features)
        return features @ self.coef + self.intercept

    def _blocks(self) -> list[str | Table]:
        support = None if self.support_indices is None else len(self.support_indices)
        had_offset = self._inputs is not None and self._inputs.had_offset
        summary = facts(
            method=self.method if self.converged else f"{self.method} (NOT converged)",
            objective=self.objective,
            gap=f"{self.gap:.1e}",
            lam=self.lam,
            s=self.s,
            intercept=self.intercept,
            offset="given; pass it to predict too" if had_offset else None,
            intercept_range=self.intercept_range,
            rank=self.rank,
            epsilon=self.epsilon,
            support_vectors=support,
        )
        blocks: list[str | Table] = [self.model.formula_for(self.coef).text, summary]
        if self.coef is not None:
            blocks += coefficient_blocks(
                self.feature_names, by_name(self.response_names, self.coef)
            )
        return [*blocks, *self.notes]
