"""Mends what CVXPY would take wrongly: exponents, infinite bounds and semidefinite matrices."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.power import Power, PowerApprox
from cvxpy.atoms.geo_mean import GeoMean, GeoMeanApprox
from cvxpy.atoms.pnorm import Pnorm, PnormApprox
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Inequality, NonNeg, NonPos
from scipy import sparse

from convexreg.core.arrays import Array, dense
from convexreg.cvx.tree import Node, nodes, operands, rewrite

_SAME_EXPONENT = 1e-14  # a double such as 4/3 differs from its fraction by rounding alone
_EXACT_TWIN: dict[type, Callable] = {
    PowerApprox: Power,
    PnormApprox: Pnorm,
    GeoMeanApprox: GeoMean,
}
_BY_QUADRATURE = (cp.RelEntrConeQuad, cp.OpRelEntrConeQuad)
_ADDITIVE = (AddExpression, NegExpression, Promote, broadcast_to)
_SIGN_THAT_MAKES_IT_AT_MOST_ZERO = {Inequality: 1, NonPos: 1, NonNeg: -1}
_ZERO_EIGENVALUE = 1e-10  # of the largest: far more than forming XXᵀ in doubles can lose


def with_exact_power(node: Node) -> Node:
    """A rule for `rewrite`: power cones wherever the fraction is not the exponent.

    CVXPY rounds an exponent to a fraction by default, which changes the problem in silence.
    An exact fraction stays, since more solvers take it. Any other approximation is refused.
    """
    kind = type(node)
    if kind in _EXACT_TWIN:
        if node.approx_error <= _SAME_EXPONENT:
            return node
        return _EXACT_TWIN[kind](*operands(node), *node.get_data())
    if kind not in _EXACT_TWIN.values() and _may_be_approximate(node):
        raise ValueError(
            f"CVXPY only approximates {kind.__name__}, so it would solve another problem than "
            "the one written. Use functions that it solves exactly, such as cp.rel_entr or "
            "cp.power(x, p, approx=False)."
        )
    return node


def _may_be_approximate(node: Node) -> bool:
    """Goes by every sign that CVXPY gives, so that an atom we do not know is refused too."""
    signs = ("approx_error", "max_denom", "quad_approx")
    named = "Approx" in type(node).__name__
    return named or isinstance(node, _BY_QUADRATURE) or any(vars(node).get(s) for s in signs)


def entries(constant: cp.Constant) -> Array:
    """The numbers that a constant stores, which for a sparse one are its non-zeros."""
    value = constant.value
    return value.data if sparse.issparse(value) else np.asarray(value)


def is_finite(root: Node) -> bool:
    constants = (node for node in nodes(root) if isinstance(node, cp.Constant))
    return all(np.isfinite(entries(constant)).all() for constant in constants)


def without_infinite_bounds(node: Node) -> Node:
    """A rule for `rewrite`: each entry f ≤ ∞ becomes 0 ≤ 1, so the multipliers keep their shape.

    An infinite bound is no bound, but CVXPY hands the ∞ on to a solver, which cannot take it.
    """
    sign = _SIGN_THAT_MAKES_IT_AT_MOST_ZERO.get(type(node))
    if sign is None or is_finite(node):
        return node
    with np.errstate(invalid="ignore"):
        (constant_part,) = rewrite([node.expr], _constants_only, _summands)
        offset = sign * dense(constant_part.value)
        (finite,) = rewrite([node.expr], _finite_part, _summands)
    if np.any(offset == np.inf):
        raise ValueError(
            f"no number can meet {node}. Where there is no bound, write -np.inf for a lower one "
            "and np.inf for an upper one."
        )
    free = offset == -np.inf
    if np.isnan(offset).any() or not free.any():
        return node  # what is not finite here is no bound, and is refused with the like of it
    if free.all():
        return cp.Constant(np.zeros(node.shape)) <= np.ones(node.shape)
    return cp.multiply(~free * 1.0, finite if sign > 0 else -finite) <= free * 1.0


def _summands(node: Node) -> list[Node]:
    return operands(node) if isinstance(node, _ADDITIVE) else []


def _constants_only(summand: Node) -> Node:
    return cp.Constant(np.zeros(summand.shape)) if summand.variables() else summand


def _finite_part(summand: Node) -> Node:
    if summand.variables():
        return summand
    return cp.Constant(np.nan_to_num(dense(summand.value), posinf=0.0, neginf=0.0))


def with_trusted_matrices(root: Node) -> Node:
    """The same tree, with each matrix that is semidefinite up to rounding marked as such.

    CVXPY's own test rejects most Gram matrices, for a rounded eigenvalue.
    """
    return rewrite([root], _trusted, operands)[0]


def _trusted(node: Node) -> Node:
    if not isinstance(node, QuadForm):
        return node
    x, constant = operands(node)
    if isinstance(constant, cp.Constant) and np.isfinite(matrix := dense(constant.value)).all():
        for sign in (1, -1):
            values = np.linalg.eigvalsh(sign * matrix)
            if values[0] >= -_ZERO_EIGENVALUE * values[-1]:
                return sign * QuadForm(x, cp.psd_wrap(sign * (matrix + matrix.T) / 2))
    return node
