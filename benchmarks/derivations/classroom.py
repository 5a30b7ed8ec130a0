"""Slips of the kind that homework has: a convention of another book, or one line gone astray."""

import cvxpy as cp
import numpy as np
from numpy.linalg import inv, norm, solve
from scipy.special import expit, xlogy

import convexreg as cr
from derivations.common import GROUP, GROUPS, Derivation, block, by_group, soft
from derivations.conjugates import where
from derivations.gradients import gradient, ridge, twice
from derivations.solvers import (
    centred,
    coordinate_descent,
    eye,
    half_rss,
    program,
    proximal_gradient,
)

L, P = cr.losses, cr.penalties
NET = cr.elastic_net(lam=1, alpha=0.3)


def on_scores(slope, penalty=ridge):
    def f(X, y, w, b, m):
        each = slope(X @ w + b, y)
        return X.T @ each + penalty(w, m), each.sum()

    return f


def descent(slope, steps=400):
    """Newton's method for logistic ridge, which comes to rest where `slope` is 0."""

    def fit(X, y, m):
        A, x = np.c_[X, np.ones(len(y))], np.zeros(X.shape[1] + 1)
        curvature = inv(A.T @ A / 4 + 2 * m.lam * np.diag(np.r_[np.ones(X.shape[1]), 0]))
        for _ in range(steps * 20):
            x = x - (move := curvature @ np.append(*slope(X, y, x[:-1], x[-1], m)))
            if not np.abs(move).max() > 1e-9:
                break
        return x[:-1], x[-1]

    return fit


def dual(value, limits):
    def f(X, y, m):
        u = cp.Variable(len(y))
        return cp.Problem(cp.Maximize(value(X, y, u, m)), [cp.sum(u) == 0, *limits(X, u, m)])

    return f


def gain(X, y, u, m):
    return y @ u - cp.sum_squares(u) / 2


def ball(X, u, m):
    return [cp.norm_inf(X.T @ u) <= m.lam]


def net_dual(level, weight):
    def value(X, y, u, m):
        spill = cp.sum_squares(cp.pos(cp.abs(X.T @ u) - level(m)))
        return y @ u - len(y) * cp.sum_squares(u) / 2 - spill / (2 * weight(m))

    return dual(value, lambda X, u, m: [])


def svc_dual(X, y, m, balance=lambda a, y: y @ a, quadratic=0.5):
    a = cp.Variable(len(y), nonneg=True)
    value = cp.sum(a) - quadratic * cp.sum_squares(X.T @ cp.multiply(a, y))
    return cp.Problem(cp.Maximize(value), [balance(a, y) == 0, a <= m.C])


def svc(X, y, m, margin=lambda Xw, b, y: cp.multiply(y, Xw + b)):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    value = cp.sum_squares(w) / 2 + m.C * cp.sum(cp.pos(1 - margin(X @ w, b, y)))
    cp.Problem(cp.Minimize(value)).solve("CLARABEL")
    return w.value, b.value


LOGISTIC = on_scores(lambda eta, y: expit(eta) - y)

DERIVATIONS = [
    Derivation("class: logistic", cr.check_gradient, cr.ridge(loss=L.Logistic()), LOGISTIC, {
        "the formula for labels ±1": on_scores(lambda eta, y: -y * expit(-y * eta)),
        "the predicted class for its probability": on_scores(lambda eta, y: (eta > 0) - y),
        "a mean": on_scores(lambda eta, y: (expit(eta) - y) / len(y)),
        "1 − p for p": on_scores(lambda eta, y: 1 - expit(eta) - y),
    }),
    Derivation("class: hinge", cr.check_gradient, cr.svc(C=1), lambda X, y, w, b, m: on_scores(lambda eta, y: -m.C * y * (y * eta < 1), lambda w, m: w)(X, y, w, b, m), {
        "the test without the label": lambda X, y, w, b, m: on_scores(lambda eta, y: -m.C * y * (eta < 1), lambda w, m: w)(X, y, w, b, m),
    }),
    Derivation("class: ridge", cr.check_gradient, cr.ridge(), gradient(twice, ridge), {
        "λ‖w‖² in place of its gradient": gradient(twice, lambda w, m: m.lam * (w @ w) + 0 * w),
        "no 2 in db": gradient(twice, ridge, db=lambda s: s.sum() / 2),
        "the lasso's slope": gradient(twice, lambda w, m: m.lam * np.sign(w)),
    }),
    Derivation("class: elastic net", cr.check_gradient, NET, gradient(lambda r, m: r / len(r), lambda w, m: m.lam * (m.alpha * np.sign(w) + (1 - m.alpha) * w)), {
        "λ on the first term only": gradient(lambda r, m: r / len(r), lambda w, m: m.lam * m.alpha * np.sign(w) + (1 - m.alpha) * w),
    }),
    Derivation("class: Huber", cr.check_gradient, cr.lasso(loss=L.Huber(2)), gradient(lambda r, m: r.clip(-2, 2), lambda w, m: m.lam * np.sign(w)), {
        "δr in the tails": gradient(lambda r, m: np.where(np.abs(r) <= 2, r, 2 * r), lambda w, m: m.lam * np.sign(w)),
        "one test for all rows": gradient(lambda r, m: r if norm(r) <= 2 else 2 * np.sign(r), lambda w, m: m.lam * np.sign(w)),
    }),
    Derivation("class: log cosh", cr.check_gradient, cr.ridge(loss=L.LogCosh()), gradient(lambda r, m: np.tanh(r), ridge), {
        "no inner derivative": gradient(lambda r, m: 1 / np.cosh(r), ridge),
    }),
    Derivation("class: ridge", cr.check_solver, cr.ridge(), centred(lambda X, y, m: solve(X.T @ X + m.lam * eye(X), X.T @ y)), {
        "λ on the diagonal's own size": centred(lambda X, y, m: solve(X.T @ X + m.lam * np.diag((X**2).sum(0)), X.T @ y)),
        "the covariance for XᵀX": centred(lambda X, y, m: solve(X.T @ X / (len(y) - 1) + m.lam * eye(X), X.T @ y)),
        "b from centred data": centred(lambda X, y, m: solve(X.T @ X + m.lam * eye(X), X.T @ y), lambda X, y, w: 0.0),
    }),
    Derivation("class: lasso by coordinates", cr.check_solver, cr.lasso(), coordinate_descent(lambda rho, z, m, n: soft(rho, m.lam) / z), {
        "ridge's denominator": coordinate_descent(lambda rho, z, m, n: soft(rho, m.lam) / (z + m.lam)),
        "λ taken off on both sides": coordinate_descent(lambda rho, z, m, n: (rho - m.lam) / z * (abs(rho) > m.lam)),
    }),
    Derivation("class: lasso by ISTA", cr.check_solver, cr.lasso(), proximal_gradient(lambda w, g, t, lam: soft(w - t * g(w), t * lam)), {
        "no λ in the threshold": proximal_gradient(lambda w, g, t, lam: soft(w - t * g(w), t)),
    }),
    Derivation("class: logistic ridge", cr.check_solver, cr.ridge(loss=L.Logistic()), descent(LOGISTIC), {
        "no 2 on λw": descent(on_scores(lambda eta, y: expit(eta) - y, lambda w, m: m.lam * w)),
    }),
    Derivation("class: SVC", cr.check_solver, cr.svc(C=1), svc, {
        "b outside the label": {"margin": lambda Xw, b, y: cp.multiply(y, Xw) + b},
    }),
    Derivation("class: lasso in CVXPY", cr.check_solver, cr.lasso(), program(lambda r, w, m: half_rss(r) + m.lam * cp.norm1(w)), {
        "the norm of r not squared": program(lambda r, w, m: cp.norm2(r) / 2 + m.lam * cp.norm1(w)),
        "the sum, then the absolute value": program(lambda r, w, m: half_rss(r) + m.lam * cp.abs(cp.sum(w))),
    }),
    Derivation("class: the 1-norm", cr.check_prox, P.L1(), soft, {
        "no t": lambda v, t: soft(v, 1),
        "t outside": lambda v, t: t * soft(v, 1),
        "keeps small entries": lambda v, t: np.where(np.abs(v) > t, v - t * np.sign(v), v),
    }),
    Derivation("class: the 2-norm", cr.check_prox, cr.Penalty(cp.norm2), block, {
        "the ratio upside down": lambda v, t: v * max(1 - norm(v) / t, 0),
    }),
    Derivation("class: elastic net", cr.check_prox, P.ElasticNet(0.3), lambda v, t: soft(v, 0.3 * t) / (1 + 0.7 * t), {
        "no t below the line": lambda v, t: soft(v, 0.3 * t) / 1.7,
    }),
    Derivation("class: non-negative", cr.check_prox, cr.Penalty(lambda w: (cp.sum(w), [w >= 0])), lambda v, t: np.maximum(v - t, 0), {
        "projects first": lambda v, t: np.maximum(v, 0) - t,
    }),
    Derivation("class: hinge", cr.check_prox, L.Hinge(), lambda v, t: v + np.clip(1 - v, 0, t), {
        "no middle piece": lambda v, t: np.where(v < 1, v + t, v),
    }),
    Derivation("class: groups", cr.check_prox, GROUP, by_group, {
        "the norm of all of v": lambda v, t: np.concatenate([v[g] * max(1 - t * len(g) ** 0.5 / (norm(v) or 1), 0) for g in GROUPS]),
    }),
    Derivation("class: a multiple", cr.check_conjugate, 3 * P.L1(), lambda z: where(np.abs(z) <= 3), {
        "z times 3": lambda z: where(np.abs(3 * z) <= 1),
    }),
    Derivation("class: entropy", cr.check_conjugate, cr.Penalty(lambda w: -cp.sum(cp.entr(w))), lambda z: np.exp(z - 1).sum(), {
        "no −1": lambda z: np.exp(z).sum(),
    }),
    Derivation("class: barrier", cr.check_conjugate, cr.Penalty(lambda w: -cp.sum(cp.log(w))), lambda z: where(z < 0, np.sum(-1 - np.log(np.abs(z)))), {
        "no constant": lambda z: where(z < 0, -np.log(np.abs(z)).sum()),
    }),
    Derivation("class: square", cr.check_conjugate, P.SquaredL2(), lambda z: z @ z / 4, {
        "the maximizer for the maximum": lambda z: z.sum() / 2,
    }),
    Derivation("class: logistic", cr.check_conjugate, cr.Penalty(lambda w: cp.sum(cp.logistic(w))), lambda z: where((z >= 0) & (z <= 1), np.sum(xlogy(z, z) + xlogy(1 - z, 1 - z))), {
        "one of the two terms": lambda z: where((z >= 0) & (z <= 1), np.sum(xlogy(z, z))),
    }),
    Derivation("class: the largest entry", cr.check_conjugate, cr.Penalty(cp.max), lambda z: where(z.min() >= 0 and abs(z.sum() - 1) < 1e-9), {
        "no signs": lambda z: where(abs(z.sum() - 1) < 1e-9),
    }),
    Derivation("class: lasso", cr.check_dual, cr.lasso(), dual(gain, ball), {
        "the ball on u": dual(gain, lambda X, u, m: [cp.norm_inf(u) <= m.lam]),
        "the constraint as a penalty": dual(lambda X, y, u, m: gain(X, y, u, m) - m.lam * cp.norm_inf(X.T @ u), lambda X, u, m: []),
        "u ≥ 0 for an equation's multiplier": lambda X, y, m: (lambda u: cp.Problem(cp.Maximize(gain(X, y, u, m)), [u >= 0, *ball(X, u, m)]))(cp.Variable(len(y))),
    }),
    Derivation("class: elastic net", cr.check_dual, NET, net_dual(lambda m: m.lam * m.alpha, lambda m: m.lam * (1 - m.alpha)), {
        "no α in the threshold": net_dual(lambda m: m.lam, lambda m: m.lam * (1 - m.alpha)),
    }),
    Derivation("class: Huber lasso", cr.check_dual, cr.lasso(loss=L.Huber(0.5)), dual(gain, lambda X, u, m: [*ball(X, u, m), cp.abs(u) <= 0.5]), {
        "a ball for the box": dual(gain, lambda X, u, m: [*ball(X, u, m), cp.norm2(u) <= 0.5]),
    }),
    Derivation("class: SVC", cr.check_dual, cr.svc(C=1), svc_dual, {
        "no ½": {"quadratic": 1.0},
    }),
]  # fmt: skip
