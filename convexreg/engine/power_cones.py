"""Gives |x|^q one power cone of its own.

CVXPY would add a variable and two inequalities for |x|, and for a fraction q a tower of
second-order cones. Both are degenerate wherever x is near 0, which defeats the polish.
"""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.power import Power

from convexreg.penalties.base import Penalty


def with_power_cones(penalty: Penalty) -> Penalty:
    """The same penalty, with a variable in place of each power of an absolute value."""

    def expression(w: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        whole, constraints = penalty._build(w)
        return _lift(whole, constraints), constraints

    return Penalty(expression)


def _lift(expression: cp.Expression, cones: list[cp.Constraint]) -> cp.Expression:
    if isinstance(expression, Power) and expression.p.value > 1 and expression.p.value != 2:
        base = expression.args[0]
        if isinstance(base, cp.abs) and base.args[0].is_affine() and not base.is_constant():
            height, x = cp.Variable(base.size), base.args[0].flatten(order="F")
            cones.append(cp.PowCone3D(height, np.ones(base.size), x, 1 / expression.p.value))
            return cp.reshape(height, base.shape, order="F")
    if not expression.args or not _only_adds(expression):
        return expression
    parts = [_lift(part, cones) for part in expression.args]
    unchanged = all(new is old for new, old in zip(parts, expression.args, strict=True))
    return expression if unchanged else expression.copy(parts)


def _only_adds(expression: cp.Expression) -> bool:
    """A curved function might need to know that its argument is not negative."""
    return expression.is_atom_affine() if hasattr(expression, "is_atom_affine") else False
