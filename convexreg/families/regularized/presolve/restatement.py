"""A problem with the same solutions, written as the solvers take it best.

`name` is that of the constraint "expression ≤ level", if the problem has one.
"""

import cvxpy as cp

from convexreg.cvx.restatements import at_most_zero, with_power_cones, with_sorting_networks
from convexreg.cvx.tree import operands
from convexreg.formulations import Formulation, assemble


def lifted(written: Formulation, name: str | None) -> Formulation:
    """With one power cone for each |x|^q, and a sorting network for each long sorted sum."""
    constraints = dict(written.constraints)
    objective, cones = _lift(written.problem.objective.expr)
    if name in constraints:
        expression, level = operands(constraints[name])
        expression, more = _lift(expression)
        constraints[name], cones = expression <= level, cones + more
    lifts = {f"penalty_cone_{k}": cone for k, cone in enumerate(cones)}
    return assemble(cp.Minimize(objective), constraints | lifts)


def _lift(expression: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
    expression, cones = with_power_cones(expression)
    expression, comparisons = with_sorting_networks(expression)
    return expression, cones + comparisons


def at_zero(written: Formulation, name: str) -> Formulation:
    """A level of 0 leaves a solver no interior, so it is restated in linear constraints."""
    constraints = dict(written.constraints)
    expression, _ = operands(constraints.pop(name))
    if not expression.is_nonneg():
        return written
    restated = {f"penalty_zero_{k}": linear for k, linear in enumerate(at_most_zero(expression))}
    return assemble(written.problem.objective, constraints | restated)
