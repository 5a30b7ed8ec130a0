"""Restates P(w) ≤ 0 with linear constraints where it can.

‖w‖² ≤ 0 has no interior and no multiplier, so solvers only creep towards it. w = 0 is easy.
"""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, multiply
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm

_Huber = type(cp.huber(0))  # cp.huber is a class in CVXPY 1.9 and a function in 1.10
_ZERO_ONLY_AT_ZERO = (cp.abs, cp.norm1, cp.norm_inf, cp.quad_over_lin, _Huber, Pnorm, Power)


def at_most_zero(expression: cp.Expression) -> list[cp.Constraint]:
    """Constraints that hold exactly where the convex `expression` is at most 0."""
    parts = expression.args
    if isinstance(expression, QuadForm) and parts[1].is_constant():
        return [parts[1] @ parts[0] == 0]
    if expression.is_affine() or not expression.is_nonneg():
        return [expression <= 0]
    if isinstance(expression, AddExpression | Sum):
        return [constraint for part in parts for constraint in at_most_zero(part)]
    if isinstance(expression, multiply | DivExpression):
        factor, rest = sorted(parts, key=lambda part: not part.is_constant())
        if np.all(factor.value > 0) and rest.is_convex():
            return at_most_zero(rest)
    vanishes = not isinstance(expression, Power) or expression.p.value > 0
    if isinstance(expression, _ZERO_ONLY_AT_ZERO) and vanishes:
        if parts[0].is_affine():
            return [parts[0] == 0]
        if parts[0].is_convex():
            return at_most_zero(parts[0])
    return [expression <= 0]
