"""The results of `solve` and `path`, for a plain CVXPY problem."""

from typing import Any

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array
from convexreg.core.results.base import MAX_ROWS, Table, coefficient_blocks, facts
from convexreg.core.results.path import Path
from convexreg.core.results.solution import Solution

_NO_DATA = "A CVXPY problem has no X to predict from; read its solution from .variables."


class ProblemSolution(Solution):
    """What `solve` returns for a `cvxpy.Problem`: its solution, and the proof that it is optimal.

    objective, bound: the value at this solution, and a number that no solution can beat. The bound
        lies below when minimizing, and above when maximizing.
    gap, converged, unique, method, notes: as in a `Solution`.
    variables: each variable's value, by its name. Those with no name are var0, var1 and so on.
    multipliers: one for each constraint, in their order, as CVXPY's `dual_value` would be.

    What belongs to a regression, such as `df`, `lam` and `intercept`, is None.
    """

    model: Any
    variables: dict[str, Array]
    multipliers: list[Any]  # type: ignore[assignment]
    net_bound: float  # on the objective as minimized and without its constant, which keeps digits

    @property
    def bound(self) -> float:
        return self.model.sense * (self.net_bound + self.model.constant) + 0.0

    def assign(self) -> None:
        """Sets the `value` of each of your variables, and the `dual_value` of each constraint."""
        if self.model.unpickled:
            raise ValueError(
                "This solution was pickled, so it no longer knows your variables. Set them from "
                'its .variables, as in x.value = solution.variables["x"].'
            )
        for variable, value in zip(
            self.model.given_variables, self.variables.values(), strict=True
        ):
            diagonal = variable.attributes["diag"]  # CVXPY keeps those sparse
            variable.save_value(sparse.dia_array(value) if diagonal else value.copy())
        for constraint, z in zip(self.model.given_constraints, self.multipliers, strict=True):
            for dual, value in zip(
                constraint.dual_variables, z if isinstance(z, list) else [z], strict=True
            ):
                dual.save_value(np.array(value)[()])

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each entry of each variable."""
        import pandas as pd

        return pd.DataFrame({"value": self.coef}, index=list(self.feature_names or ()))

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        raise ValueError(_NO_DATA)

    def _blocks(self) -> list[str | Table]:
        summary = facts(
            method=self.method if self.converged else f"{self.method} (NOT converged)",
            objective=self.objective,
            bound=self.bound,
            gap=f"{self.gap:.1e}",
            unique=self.unique,
        )
        return [repr(self.model), summary, *self._values(), *self.notes]

    def _values(self) -> list[str | Table]:
        """Many entries are summed up by variable, so that none of the variables is left out."""
        if len(entries := np.asarray(self.coef)) <= MAX_ROWS:
            return coefficient_blocks(self.feature_names, [("value", entries)])
        rows = [
            (name, value.size, np.count_nonzero(value), value.min(), value.max())
            for name, value in self.variables.items()
        ]
        table = Table(["variable", "entries", "non-zeros", "least", "largest"], rows[:MAX_ROWS])
        more = f"{len(rows) - MAX_ROWS} more variables are not shown. " * (len(rows) > MAX_ROWS)
        return [table, f"{more}The values are in .variables and .to_frame()."]


class ProblemPath(Path):
    """What `path` returns for a `cvxpy.Problem`: a solution at each value of a parameter.

    over, grid: the name of the parameter, and its values. If it has several entries, they are
        "point" and 0, 1, 2 and so on.
    variables: by name, each variable with a row for each value.
    objective, gap, methods: as in each solution.
    """

    variables: dict[str, Array]

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        raise ValueError(_NO_DATA)
