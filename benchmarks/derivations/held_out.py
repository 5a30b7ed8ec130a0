"""Written last, and run once. Nothing was changed for them, so they show how new slips fare."""

import cvxpy as cp
import numpy as np
from numpy.linalg import inv, norm, solve
from scipy.special import expit

import convexreg as cr
from derivations.classroom import ball, dual, gain, on_scores
from derivations.common import GAMMA, GROUP, GROUPS, PRIOR, Derivation, soft
from derivations.conjugates import where
from derivations.gradients import gradient, once, ridge
from derivations.solvers import centred, coordinate_descent, eye, half_rss, program

L, P = cr.losses, cr.penalties


def squared_hinge(factor):
    return on_scores(lambda eta, y: -factor(y) * np.maximum(1 - y * eta, 0))


def shrunk_groups(square):
    return lambda X, u, m: [
        square(cp.norm2(X[:, g].T @ u)) <= m.lam * len(g) ** 0.5 for g in GROUPS
    ]


def tube_dual(X, y, m, linear=lambda y, beta: y @ beta):
    beta = cp.Variable(len(y))
    value = linear(y, beta) - m.epsilon * cp.norm1(beta) - cp.sum_squares(X.T @ beta) / 2
    return cp.Problem(cp.Maximize(value), [cp.sum(beta) == 0, cp.abs(beta) <= m.C])


def one_sided(X, y, m):
    problem = tube_dual(X, y, m)
    (beta,) = problem.variables()
    return cp.Problem(problem.objective, [cp.sum(beta) == 0, beta <= m.C])


def net(rho, z, m, n):
    return soft(rho / n, m.lam * m.alpha) / (z / n + m.lam * (1 - m.alpha))


DERIVATIONS = [
    Derivation("held out: ridge", cr.check_solver, cr.ridge(), centred(lambda X, y, m: solve(X.T @ X + m.lam * eye(X), X.T @ y)), {
        "λ left off the first coefficient": centred(lambda X, y, m: solve(X.T @ X + m.lam * np.diag(np.arange(X.shape[1]) > 0), X.T @ y)),
        "λ on the right side too": centred(lambda X, y, m: solve(X.T @ X + m.lam * eye(X), X.T @ y + m.lam)),
    }),
    Derivation("held out: elastic net", cr.check_solver, cr.elastic_net(lam=1, alpha=0.5), coordinate_descent(net), {
        "no λ below the line": coordinate_descent(lambda rho, z, m, n: soft(rho / n, m.lam * m.alpha) / (z / n + 1 - m.alpha)),
    }),
    Derivation("held out: fused lasso", cr.check_solver, cr.Penalized(P.FusedLasso()), program(lambda r, w, m: half_rss(r) + m.lam * cp.norm1(cp.diff(w))), {
        "differences squared": program(lambda r, w, m: half_rss(r) + m.lam * cp.sum_squares(cp.diff(w))),
    }),
    Derivation("held out: logistic lasso", cr.check_gradient, cr.lasso(loss=L.Logistic()), on_scores(lambda eta, y: expit(eta) - y, lambda w, m: m.lam * np.sign(w)), {
        "the log-likelihood's gradient": on_scores(lambda eta, y: y - expit(eta), lambda w, m: m.lam * np.sign(w)),
    }),
    Derivation("held out: squared hinge", cr.check_gradient, cr.ridge(loss=L.PredictionLoss(lambda eta, y: cp.square(cp.pos(1 - cp.multiply(y, eta))))), squared_hinge(lambda y: 2 * y), {
        "no inner derivative": squared_hinge(lambda y: 2),
    }),
    Derivation("held out: toward a prior", cr.check_gradient, cr.Penalized(cr.Penalty(lambda w: cp.sum_squares(w - PRIOR), size=3)), gradient(once, lambda w, m: 2 * m.lam * (w - PRIOR)), {
        "no bracket": gradient(once, lambda w, m: 2 * m.lam * w - PRIOR),
    }),
    Derivation("held out: root of the RSS", cr.check_gradient, cr.ridge(loss=cp.norm2), gradient(lambda r, m: r / norm(r), ridge), {
        "a 2 from the root": gradient(lambda r, m: r / (2 * norm(r)), ridge),
    }),
    Derivation("held out: half a square", cr.check_prox, P.SquaredL2() / 2, lambda v, t: v / (1 + t), {
        "the convention with 1/t": lambda v, t: t * v / (1 + t),
    }),
    Derivation("held out: Tikhonov", cr.check_prox, P.Tikhonov(GAMMA), lambda v, t: solve(np.eye(3) + 2 * t * GAMMA.T @ GAMMA, v), {
        "the inverse on the wrong part": lambda v, t: v + inv(2 * t * GAMMA.T @ GAMMA) @ v,
    }),
    Derivation("held out: non-negative square", cr.check_prox, cr.Penalty(lambda w: (cp.sum_squares(w), [w >= 0])), lambda v, t: np.maximum(v, 0) / (1 + 2 * t), {
        "reflects": lambda v, t: np.abs(v) / (1 + 2 * t),
    }),
    Derivation("held out: a tilted 1-norm", cr.check_prox, cr.Penalty(lambda w: cp.norm1(w) + PRIOR @ w, size=3), lambda v, t: soft(v - t * PRIOR, t), {
        "tilts afterwards": lambda v, t: soft(v, t) - t * PRIOR,
    }),
    Derivation("held out: weighted squares", cr.check_conjugate, cr.Penalty(lambda w: np.abs(PRIOR) @ cp.square(w), size=3), lambda z: np.sum(z**2 / np.abs(PRIOR)) / 4, {
        "times the weights": lambda z: np.sum(z**2 * np.abs(PRIOR)) / 4,
    }),
    Derivation("held out: a constant added", cr.check_conjugate, cr.Penalty(lambda w: cp.sum_squares(w) / 2 + 3), lambda z: z @ z / 2 - 3, {
        "its sign": lambda z: z @ z / 2 + 3,
    }),
    Derivation("held out: the max norm", cr.check_conjugate, P.MaxNorm(), lambda z: where(norm(z, 1) <= 1), {
        "1 inside, not 0": lambda z: where(norm(z, 1) <= 1, 1.0),
    }),
    Derivation("held out: elastic net", cr.check_conjugate, P.ElasticNet(0.3), lambda z: np.sum(soft(z, 0.3) ** 2) / 1.4, {
        "squares inside the positive part": lambda z: np.maximum(z**2 - 0.09, 0).sum() / 1.4,
    }),
    Derivation("held out: groups", cr.check_dual, cr.Penalized(GROUP), dual(gain, shrunk_groups(lambda x: x)), {
        "the norm squared": dual(gain, shrunk_groups(cp.square)),
    }),
    Derivation("held out: SVR in β", cr.check_dual, cr.svr(0.5, C=1), tube_dual, {
        "no lower bound": one_sided,
    }),
    Derivation("held out: least absolute", cr.check_dual, cr.lasso(loss=L.Absolute()), dual(lambda X, y, u, m: y @ u, lambda X, u, m: [*ball(X, u, m), cp.abs(u) <= 1]), {
        "the square of the other loss kept": dual(gain, lambda X, u, m: [*ball(X, u, m), cp.abs(u) <= 1]),
    }),
    Derivation("held out: lasso with a mean", cr.check_dual, cr.lasso(loss=L.Squared(0.5, mean=True)), dual(lambda X, y, u, m: y @ u - len(y) * cp.sum_squares(u) / 2, ball), {
        "n below the line": dual(lambda X, y, u, m: y @ u - cp.sum_squares(u) / (2 * len(y)), ball),
    }),
]  # fmt: skip
