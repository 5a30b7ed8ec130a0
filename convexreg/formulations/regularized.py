"""Ridge, the lasso and their relatives, each with a price λ and with a budget s.

u holds the weights of the rows, or is None. These are the problems that get solved, on the user's
data or on smaller data with the same minimizer. If y has k columns, so has w, and a norm
such as ‖w‖₁ takes all its entries.
"""

import math

import cvxpy as cp

from convexreg.core.arrays import Array, Matrix, by_rows
from convexreg.formulations import Formulation, assemble, linear_predictor


def ridge(X: Matrix, y: Array, u: Array | None, intercept: bool, lam: float) -> Formulation:
    """min RSS + λ‖w‖₂²."""
    w, rss = coefficients_and_rss(X, y, u, intercept)
    return assemble(cp.Minimize(rss + lam * cp.sum_squares(w)), {})


def ridge_budget(X: Matrix, y: Array, u: Array | None, intercept: bool, s: float) -> Formulation:
    """min RSS subject to ‖w‖₂² ≤ s."""
    w, rss = coefficients_and_rss(X, y, u, intercept)
    return assemble(cp.Minimize(rss), {"budget": cp.sum_squares(w) <= s})


def lasso(X: Matrix, y: Array, u: Array | None, intercept: bool, lam: float) -> Formulation:
    """min ½ RSS + λ‖w‖₁."""
    w, rss = coefficients_and_rss(X, y, u, intercept)
    return assemble(cp.Minimize(0.5 * rss + lam * cp.norm1(w)), {})


def lasso_budget(X: Matrix, y: Array, u: Array | None, intercept: bool, s: float) -> Formulation:
    """min ½ RSS subject to ‖w‖₁ ≤ s."""
    w, rss = coefficients_and_rss(X, y, u, intercept)
    return assemble(cp.Minimize(0.5 * rss), {"budget": cp.norm1(w) <= s})


def bridge(
    X: Matrix, y: Array, u: Array | None, intercept: bool, lam: float, *, q: float
) -> Formulation:
    """min RSS + λΣ|wⱼ|^q."""
    w, rss = coefficients_and_rss(X, y, u, intercept)
    return assemble(cp.Minimize(rss + lam * sum_of_powers(w, q)), {})


def bridge_budget(
    X: Matrix, y: Array, u: Array | None, intercept: bool, s: float, *, q: float
) -> Formulation:
    """min RSS subject to Σ|wⱼ|^q ≤ s."""
    w, rss = coefficients_and_rss(X, y, u, intercept)
    return assemble(cp.Minimize(rss), {"budget": sum_of_powers(w, q) <= s})


def elastic_net(
    X: Matrix, y: Array, u: Array | None, intercept: bool, l1: float, *, l2: float
) -> Formulation:
    """min RSS + λ₂‖w‖₂² + λ₁‖w‖₁."""
    w, rss = coefficients_and_rss(X, y, u, intercept)
    return assemble(cp.Minimize(rss + l2 * cp.sum_squares(w) + l1 * cp.norm1(w)), {})


def elastic_net_budget(
    X: Matrix, y: Array, u: Array | None, intercept: bool, s: float, *, l2: float
) -> Formulation:
    """min RSS + λ₂‖w‖₂² subject to ‖w‖₁ ≤ s."""
    w, rss = coefficients_and_rss(X, y, u, intercept)
    return assemble(cp.Minimize(rss + l2 * cp.sum_squares(w)), {"budget": cp.norm1(w) <= s})


def penalized(
    loss: cp.Expression, penalty: cp.Expression, conditions: dict[str, cp.Constraint], lam: float
) -> Formulation:
    """min loss + λP(w), for any loss, penalty and side constraints."""
    return assemble(cp.Minimize(loss + lam * penalty), conditions)


def constrained(
    loss: cp.Expression, penalty: cp.Expression, conditions: dict[str, cp.Constraint], s: float
) -> Formulation:
    """min loss subject to P(w) ≤ s, for any loss, penalty and side constraints."""
    return assemble(cp.Minimize(loss), {"budget": penalty <= s, **conditions})


def coefficients_and_rss(
    X: Matrix, y: Array, u: Array | None, intercept: bool
) -> tuple[cp.Variable, cp.Expression]:
    """w, and RSS = Σuᵢ(yᵢ − xᵢᵀw − b)²."""
    w = cp.Variable((X.shape[1], *y.shape[1:]), name="w")
    r = y - linear_predictor(X, w, intercept)
    return w, cp.sum_squares(r if u is None else cp.multiply(by_rows(u**0.5, y), r))


def sum_of_powers(w: cp.Variable, q: float) -> cp.Expression:
    """Σ|wⱼ|^q for q ≥ 1, and max|wⱼ| for q = ∞. `approx=False` keeps CVXPY from rounding q."""
    norms = {1: cp.norm1, 2: cp.sum_squares, math.inf: lambda w: cp.sum(cp.norm_inf(w, axis=0))}
    return norms[q](w) if q in norms else cp.sum(cp.power(cp.abs(w), q, approx=False))


def residual_constrained(
    loss: cp.Expression, penalty: cp.Expression, conditions: dict[str, cp.Constraint], delta: float
) -> Formulation:
    """min P(w) subject to loss ≤ δ."""
    return assemble(cp.Minimize(penalty), {"fit": loss <= delta, **conditions})


def dantzig(X: Matrix, y: Array, u: Array, intercept: bool, lam: float, d: Array) -> Formulation:
    """min Σdⱼ|wⱼ| subject to |xⱼᵀr| ≤ λdⱼ and Σrᵢ = 0, where r = y − Xw − b. Usually d is 1."""
    w, r = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), name="r")
    f, weighted = linear_predictor(X, w, intercept), cp.multiply(u, r)
    return assemble(
        cp.Minimize(cp.norm1(cp.multiply(d, w))),
        {
            "residuals": r == y - f,
            "fit": cp.norm_inf((X[:, d > 0] / d[d > 0]).T @ weighted) <= lam,
            **({} if d.all() else {"unpenalized": X[:, d == 0].T @ weighted == 0}),
            **({"balance": u @ r == 0} if intercept else {}),
        },
    )
