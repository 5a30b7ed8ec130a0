"""The problems as they stand on the slides: no scaling, no solver options, no branches."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Matrix


@dataclass(frozen=True, repr=False)
class Formulation:
    """What `formulate` returns: a model on its data, as CVXPY objects.

    problem: the `cvxpy.Problem`, not yet solved.
    variables, constraints: its parts by name. After a solve, read `.value` and `.dual_value`.
    """

    problem: cp.Problem
    variables: dict[str, cp.Variable]
    constraints: dict[str, cp.Constraint]

    def __repr__(self) -> str:
        variables = ", ".join(
            f"{name} ({' by '.join(map(str, var.shape))} numbers)" if var.shape else name
            for name, var in self.variables.items()
        )
        sense = type(self.problem.objective).__name__.lower()
        return (
            f"A CVXPY problem, in .problem: {sense} over {variables}\n"
            f"constraints: {', '.join(self.constraints) or 'none'}"
        )


def linear_predictor(X: Matrix, w: cp.Variable, intercept: bool) -> cp.Expression:
    """Xw + b, where the intercept b is a new variable; or Xw alone."""
    if not intercept:
        return X @ w
    b = cp.Variable(w.shape[1:], name="b")  # with several responses, one for each
    return X @ w + (cp.outer(np.ones(X.shape[0]), b) if b.ndim else b)


def assemble(
    objective: cp.Minimize | cp.Maximize, constraints: dict[str, cp.Constraint]
) -> Formulation:
    problem = cp.Problem(objective, list(constraints.values()))
    return Formulation(problem, {var.name(): var for var in problem.variables()}, constraints)
