"""Support vector regression and classification, primal and dual.

u holds the weights of the rows. With a kernel, X stands for the features: any matrix with XXᵀ = K.
The duals write βᵀKβ as ‖w‖² with w = Xᵀβ, which CVXPY accepts even where rounding has given K a
negative eigenvalue.
"""

import cvxpy as cp

from convexreg.core.arrays import Array, Matrix
from convexreg.formulations import Formulation, assemble, linear_predictor


def hard_svr(X: Matrix, y: Array, epsilon: float, intercept: bool) -> Formulation:
    """min ½‖w‖² subject to y − ε ≤ Xw + b ≤ y + ε."""
    w = cp.Variable(X.shape[1], name="w")
    f = linear_predictor(X, w, intercept)
    return assemble(
        cp.Minimize(cp.sum_squares(w) / 2),
        {"lower": f >= y - epsilon, "upper": f <= y + epsilon},
    )


def soft_svr(
    X: Matrix, y: Array, epsilon: float, C: float, u: Array, intercept: bool
) -> Formulation:
    """min ½‖w‖² + CΣuξ subject to y − ε − ξ ≤ Xw + b ≤ y + ε + ξ and ξ ≥ 0."""
    w, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), name="xi")
    f = linear_predictor(X, w, intercept)
    return assemble(
        cp.Minimize(cp.sum_squares(w) / 2 + C * (u @ xi)),
        {"lower": f >= y - epsilon - xi, "upper": f <= y + epsilon + xi, "slack": xi >= 0},
    )


def hard_svr_dual(X: Matrix, y: Array, epsilon: float, intercept: bool) -> Formulation:
    """max yᵀβ − εΣ(α + α*) − ½βᵀKβ subject to β = α − α*, Σβ = 0 and α, α* ≥ 0."""
    alpha, alpha_star = cp.Variable(len(y), name="alpha"), cp.Variable(len(y), name="alpha_star")
    beta, w = cp.Variable(len(y), name="beta"), cp.Variable(X.shape[1], name="w")
    return assemble(
        cp.Maximize(y @ beta - epsilon * cp.sum(alpha + alpha_star) - cp.sum_squares(w) / 2),
        {
            "beta": beta == alpha - alpha_star,
            "w": w == X.T @ beta,
            **({"balance": cp.sum(beta) == 0} if intercept else {}),
            "alpha": alpha >= 0,
            "alpha_star": alpha_star >= 0,
        },
    )


def soft_svr_dual(
    X: Matrix, y: Array, epsilon: float, C: float, u: Array, intercept: bool
) -> Formulation:
    """The hard dual, and α + α* ≤ Cu. That cap is all that the slacks change."""
    hard = hard_svr_dual(X, y, epsilon, intercept)
    cap = hard.variables["alpha"] + hard.variables["alpha_star"] <= C * u
    return assemble(hard.problem.objective, hard.constraints | {"cap": cap})


def unconstrained_svr(
    X: Matrix, y: Array, epsilon: float, C: float, u: Array, intercept: bool
) -> Formulation:
    """min ½‖w‖² + CΣu·max(|r| − ε, 0). The one equation only names r; its multiplier is β."""
    w, r = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), name="r")
    f = linear_predictor(X, w, intercept)
    return assemble(
        cp.Minimize(cp.sum_squares(w) / 2 + C * (u @ cp.pos(cp.abs(r) - epsilon))),
        {"residuals": y - f - r == 0},
    )


def nu_svr(X: Matrix, y: Array, nu: float, C: float, u: Array, intercept: bool) -> Formulation:
    """min ½‖w‖² + C(nνε + Σuξ) subject to y − ε − ξ ≤ Xw + b ≤ y + ε + ξ and ξ, ε ≥ 0."""
    w, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), name="xi")
    epsilon, n = cp.Variable(name="epsilon"), u.sum()
    f = linear_predictor(X, w, intercept)
    return assemble(
        cp.Minimize(cp.sum_squares(w) / 2 + C * (n * nu * epsilon + u @ xi)),
        {
            "lower": f >= y - epsilon - xi,
            "upper": f <= y + epsilon + xi,
            "slack": xi >= 0,
            "epsilon": epsilon >= 0,
        },
    )


def nu_svr_dual(X: Matrix, y: Array, nu: float, C: float, u: Array, intercept: bool) -> Formulation:
    """The soft dual without its term in ε, and Σ(α + α*) ≤ Cnν, whose multiplier is ε."""
    soft = soft_svr_dual(X, y, 0.0, C, u, intercept)
    total = cp.sum(soft.variables["alpha"] + soft.variables["alpha_star"]) <= C * u.sum() * nu
    return assemble(soft.problem.objective, soft.constraints | {"total": total})


def hard_svc(X: Matrix, y: Array, intercept: bool) -> Formulation:
    """min ½‖w‖² subject to y(Xw + b) ≥ 1."""
    w = cp.Variable(X.shape[1], name="w")
    f = linear_predictor(X, w, intercept)
    return assemble(cp.Minimize(cp.sum_squares(w) / 2), {"margin": cp.multiply(y, f) >= 1})


def soft_svc(X: Matrix, y: Array, C: float, u: Array, intercept: bool) -> Formulation:
    """min ½‖w‖² + CΣuξ subject to y(Xw + b) ≥ 1 − ξ and ξ ≥ 0."""
    w, xi = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), name="xi")
    f = linear_predictor(X, w, intercept)
    return assemble(
        cp.Minimize(cp.sum_squares(w) / 2 + C * (u @ xi)),
        {"margin": cp.multiply(y, f) >= 1 - xi, "slack": xi >= 0},
    )


def hard_svc_dual(X: Matrix, y: Array, intercept: bool) -> Formulation:
    """max Σα − ½βᵀKβ subject to β = yα, Σβ = 0 and α ≥ 0."""
    alpha = cp.Variable(len(y), name="alpha")
    beta, w = cp.Variable(len(y), name="beta"), cp.Variable(X.shape[1], name="w")
    return assemble(
        cp.Maximize(cp.sum(alpha) - cp.sum_squares(w) / 2),
        {
            "beta": beta == cp.multiply(y, alpha),
            "w": w == X.T @ beta,
            **({"balance": cp.sum(beta) == 0} if intercept else {}),
            "alpha": alpha >= 0,
        },
    )


def soft_svc_dual(X: Matrix, y: Array, C: float, u: Array, intercept: bool) -> Formulation:
    """The hard dual, and α ≤ Cu."""
    hard = hard_svc_dual(X, y, intercept)
    cap = hard.variables["alpha"] <= C * u
    return assemble(hard.problem.objective, hard.constraints | {"cap": cap})


def unconstrained_svc(X: Matrix, y: Array, C: float, u: Array, intercept: bool) -> Formulation:
    """min ½‖w‖² + CΣu·max(yr, 0), the hinge loss, as yr = 1 − y(Xw + b)."""
    w, r = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y), name="r")
    f = linear_predictor(X, w, intercept)
    return assemble(
        cp.Minimize(cp.sum_squares(w) / 2 + C * (u @ cp.pos(cp.multiply(y, r)))),
        {"residuals": y - f - r == 0},
    )
