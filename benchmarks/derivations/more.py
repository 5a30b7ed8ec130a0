"""More models and penalties, with one or two slips each."""

import cvxpy as cp
import numpy as np
from numpy.linalg import norm, solve

import convexreg as cr
from derivations.common import PRIOR, Derivation, soft
from derivations.solvers import (
    centred,
    coordinate_descent,
    eye,
    program,
    proximal_gradient,
)

NEAR_PRIOR = cr.Penalty(lambda w: cp.sum_squares(w - PRIOR), size=3)
WEIGHTS = np.array([2, 1.5, 1, 0.25])


def hinge(X, y, w, b, m, active=lambda margin: margin < 1, label=lambda y: y):
    each = -m.C * label(y) * active(y * (X @ w + b))
    return w + X.T @ each, each.sum()


def absolute(X, y, w, b, m, pull=lambda X, r: X.T @ np.sign(r)):
    r = y - X @ w - b
    return 2 * m.lam * w - pull(X, r), -np.sign(r).sum()


def svc_dual(X, y, m, cap=lambda a, C: [a <= C], image=lambda a, y: cp.multiply(a, y)):
    a = cp.Variable(len(y), nonneg=True)
    return cp.Problem(
        cp.Maximize(cp.sum(a) - cp.sum_squares(X.T @ image(a, y)) / 2), [y @ a == 0, *cap(a, m.C)]
    )


def max_norm_dual(X, y, m, ball=cp.norm1):
    u = cp.Variable(len(y))
    return cp.Problem(
        cp.Maximize(y @ u - cp.sum_squares(u) / 2), [ball(X.T @ u) <= m.lam, cp.sum(u) == 0]
    )


def hard_dual(X, y, m, tube=cp.norm1):
    beta = cp.Variable(len(y))
    return cp.Problem(
        cp.Maximize(y @ beta - m.epsilon * tube(beta) - cp.sum_squares(X.T @ beta) / 2),
        [cp.sum(beta) == 0],
    )


def dantzig(X, y, m, ball=cp.norm_inf):
    w = cp.Variable(X.shape[1])
    cp.Problem(cp.Minimize(cp.norm1(w)), [ball(X.T @ (y - X @ w)) <= m.lam]).solve("CLARABEL")
    return w.value, 0.0


def quantile(below):
    return program(
        lambda r, w, m: cp.sum(0.3 * cp.pos(r) + below * cp.neg(r)) + m.lam * cp.sum_squares(w)
    )


DERIVATIONS = [
    Derivation("more: ridge toward a prior", cr.check_solver, cr.Penalized(NEAR_PRIOR), centred(lambda X, y, m: solve(X.T @ X + 2 * m.lam * eye(X), X.T @ y + 2 * m.lam * PRIOR)), {
        "the prior without its λ": centred(lambda X, y, m: solve(X.T @ X + 2 * m.lam * eye(X), X.T @ y + PRIOR)),
        "the prior with a minus": centred(lambda X, y, m: solve(X.T @ X + 2 * m.lam * eye(X), X.T @ y - 2 * m.lam * PRIOR)),
    }),
    Derivation("more: weighted lasso", cr.check_solver, cr.Penalized(cr.penalties.L1(WEIGHTS)), proximal_gradient(lambda w, g, t, lam: soft(w - t * g(w), t * lam * WEIGHTS)), {
        "weights squared": proximal_gradient(lambda w, g, t, lam: soft(w - t * g(w), t * lam * WEIGHTS**2)),
    }),
    Derivation("more: ridge by coordinates", cr.check_solver, cr.ridge(), coordinate_descent(lambda rho, z, m, n: rho / (z + m.lam)), {
        "λ times the length": coordinate_descent(lambda rho, z, m, n: rho / (z + m.lam * np.sqrt(z))),
    }),
    Derivation("more: quantile ridge", cr.check_solver, cr.ridge(loss=cr.losses.Quantile(0.3)), quantile(0.7), {
        "1 + τ below": quantile(1.3),
    }),
    Derivation("more: Dantzig", cr.check_solver, cr.dantzig(intercept=False), dantzig, {
        "the 2-norm": {"ball": cp.norm2},
    }),
    Derivation("more: hinge", cr.check_gradient, cr.svc(C=1), hinge, {
        "only misclassified points": {"active": lambda margin: margin < 0},
        "no label": {"label": np.ones_like},
    }),
    Derivation("more: absolute loss", cr.check_gradient, cr.ridge(loss=cr.losses.Absolute()), absolute, {
        "the sign outside Xᵀ": {"pull": lambda X, r: np.sign(X.T @ r)},
    }),
    Derivation("more: soft SVC", cr.check_dual, cr.svc(C=1), svc_dual, {
        "no labels in the quadratic": {"image": lambda a, y: a},
        "a cap of 1/C": {"cap": lambda a, C: [a <= 1 / C]},
    }),
    Derivation("more: max norm", cr.check_dual, cr.Penalized(cr.penalties.MaxNorm()), max_norm_dual, {
        "its own norm": {"ball": cp.norm_inf},
    }),
    Derivation("more: hard tube", cr.check_dual, cr.svr(0.5), hard_dual, {
        "ε‖β‖²": {"tube": cp.sum_squares},
    }),
    Derivation("more: positive part", cr.check_prox, cr.Penalty(lambda w: cp.sum(cp.pos(w))), lambda v, t: v - np.clip(v, 0, t), {
        "negative entries lost": lambda v, t: np.maximum(v - t, 0),
    }),
    Derivation("more: square toward a prior", cr.check_prox, NEAR_PRIOR, lambda v, t: (v + 2 * t * PRIOR) / (1 + 2 * t), {
        "no 2 above the line": lambda v, t: (v + t * PRIOR) / (1 + 2 * t),
    }),
    Derivation("more: twice the norm", cr.check_conjugate, cr.Penalty(lambda w: 2 * cp.norm2(w)), lambda z: 0.0 if norm(z) <= 2 else np.inf, {
        "the norm squared": lambda z: 0.0 if z @ z <= 2 else np.inf,
    }),
]  # fmt: skip
