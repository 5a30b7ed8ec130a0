"""CVXPY rounds an exponent to a fraction by default, which changes the problem in silence."""

import cvxpy as cp
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm


def with_exact_powers(expression: cp.Expression) -> cp.Expression:
    """The same expression, with power cones wherever the fraction is not the exponent."""
    parts = [with_exact_powers(part) for part in expression.args]
    if getattr(expression, "approx_error", 0) > 1e-14:
        if isinstance(expression, Power):
            return Power(parts[0], expression.p.value)
        if isinstance(expression, Pnorm):
            return Pnorm(parts[0], *expression.get_data())
    unchanged = all(new is old for new, old in zip(parts, expression.args, strict=True))
    return expression if unchanged else expression.copy(parts)
