"""One table of planted slips and one of correct derivations, through all five checks."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import brentq, isotonic_regression
from sklearn.linear_model import ElasticNet, Lasso
from sklearn.svm import SVR

import convexreg as cr
from convexreg import check_conjugate, check_dual, check_gradient, check_prox, check_solver

LASSO, RIDGE, NET = cr.lasso(), cr.ridge(), cr.elastic_net(l1=1, l2=1)
MIXED = cr.elastic_net(lam=1, alpha=0.5)
SOFT, HARD = cr.svr(0.5, C=1), cr.svr(0.5)
RBF = cr.svr(0.5, C=1, kernel=cr.RBFKernel(0.2))
L1, SQUARES = cr.penalties.L1(), cr.penalties.SquaredL2()
BERHU = cr.Penalty(
    lambda w: cp.norm1(w) + cp.sum_squares(cp.pos(cp.abs(w) - 1)) / 2, separable=True
)
NORM = cr.Penalty(cp.norm2)
WEIGHTS = np.array([2, 1.5, 1, 0.25])
SLOPE = cr.penalties.Slope(WEIGHTS)
POSITIVE = cr.Penalty(lambda w: (cp.sum(w), [w >= 0]))
HUBER = cr.ridge(loss=cr.losses.Huber())


def latent_huber(w):
    part = cp.Variable(w.size)
    return cp.norm1(part) + cp.sum_squares(w - part) / 2


def soft(v, t):
    return np.sign(v) * np.maximum(np.abs(v) - t, 0)


def berhu_prox(v, t, knee=None):
    return np.where(np.abs(v) <= (1 + t if knee is None else knee), soft(v, t), v / (1 + t))


def slope_prox(v, t, pool=True, ranks=lambda sizes: np.argsort(-sizes)):
    order, sizes = ranks(np.abs(v)), np.zeros(len(v))
    shrunk = np.abs(v)[order] - t * WEIGHTS
    sizes[order] = isotonic_regression(shrunk, increasing=False).x if pool else shrunk
    return np.sign(v) * np.maximum(sizes, 0)


def indicator(inside):
    return 0.0 if inside else np.inf


def closed_form(X, y, model, lam=lambda lam, n: lam):
    X -= (means := X.mean(axis=0))  # in place, which the checks must allow
    w = np.linalg.solve(X.T @ X + lam(model.lam, len(y)) * np.eye(X.shape[1]), X.T @ y)
    return w, y.mean() - means @ w


def column_of_ones(X, y, model):
    A = np.c_[X, np.ones(len(y))]
    solved = np.linalg.solve(A.T @ A + model.lam * np.eye(A.shape[1]), A.T @ y)
    return solved[:-1], solved[-1]


def standardized(X, y, model):
    w, b = closed_form(X / X.std(axis=0), y, model)
    return w / X.std(axis=0), b


def ridge_budget(X, y, model, budget=lambda s: s):
    def at(lam):
        return closed_form(X.copy(), y, model, lambda *_: lam)

    def excess(lam):
        return np.sum(at(lam)[0] ** 2) - budget(model.s)

    return at(0.0 if excess(0.0) <= 0 else brentq(excess, 0, 1e9))


def ista(X, y, model, prox=soft, steps=1000):
    A, w = X - X.mean(axis=0), np.zeros(X.shape[1])
    gram, pull, step = A.T @ A, A.T @ y, 1 / np.linalg.norm(A, 2) ** 2
    for _ in range(steps):
        w, last = prox(w - step * (gram @ w - pull), step * model.lam), w
        if np.abs(w - last).max() < 1e-9:
            break
    return w, np.mean(y - X @ w)


def short_steps(X, y, model):
    w, b = np.zeros(X.shape[1]), 0.0
    for _ in range(40):
        dw, db = ridge_gradient(X, y, w, b, model)
        w, b = w - 5e-4 * dw, b - 5e-4 * db
    return w, b


def fitted(estimator, X, y):
    estimator.fit(X, y)
    return np.ravel(estimator.coef_), estimator.intercept_


def sklearn_lasso(X, y, model, k=1.0, **options):
    return fitted(Lasso(k * model.lam / len(y), **{"tol": 1e-8} | options), X, y)


def sklearn_net(X, y, l1, l2):
    """For RSS + l2‖w‖² + l1‖w‖₁."""
    return fitted(ElasticNet((l1 / 2 + l2) / len(y), l1_ratio=l1 / (l1 + 2 * l2), tol=1e-9), X, y)


def libsvm(X, y, C, epsilon):
    return fitted(SVR(kernel="linear", C=C, epsilon=epsilon, tol=1e-7), X, y)


def default_cvxpy(X, y, model):
    literal = cr.formulate(model, X, y)
    literal.problem.solve()
    return literal.variables["w"].value, literal.variables["b"].value


def solving(change):
    def solver(X, y, model):
        fit = cr.solve(change(model), X, y, method="auto")
        return fit.coef, fit.intercept

    return solver


def gradient(X, y, w, b, model, penalty, loss=lambda r: r, on_b=0.0):
    slopes = loss(X @ w + b - y)
    return X.T @ slopes + model.lam * penalty(w), slopes.sum() + on_b * model.lam * b


ridge_gradient = partial(gradient, penalty=lambda w: 2 * w, loss=lambda r: 2 * r)


def svr_subgradient(X, y, w, b, model, tube=1.0):
    r = X @ w + b - y
    slopes = model.C * np.sign(r) * (np.abs(r) > tube * model.epsilon)
    return w + X.T @ slopes, slopes.sum()


def svr_dual(X, y, model, sign=1, cap=lambda C, n: C, balanced=True, half=0.5, negated=False):
    up, down = cp.Variable(len(y), nonneg=True), cp.Variable(len(y), nonneg=True)
    beta, K = up - down, X @ X.T if model.kernel is None else model.kernel(X, X)
    value = sign * y @ beta - model.epsilon * cp.sum(up + down) - half * cp.quad_form(beta, K)
    limits = [cp.sum(beta) == 0] * balanced
    if model.C is not None and cap is not None:
        limits += [up <= cap(model.C, len(y)), down <= cap(model.C, len(y))]
    problem = cp.Problem(cp.Minimize(-value) if negated else cp.Maximize(value), limits)
    return problem, lambda: X.T @ beta.value if model.kernel is None else beta.value


def lasso_dual(X, y, model, radius=1.0, centred=True, projection=False):
    theta = cp.Variable(len(y))
    above, below = X.T @ theta <= radius * model.lam, -X.T @ theta <= radius * model.lam
    objective = cp.Maximize(y @ theta - cp.sum_squares(theta) / 2)
    if projection:
        objective = cp.Minimize(cp.sum_squares(theta - y))
    problem = cp.Problem(objective, [above, below] + [cp.sum(theta) == 0] * centred)
    return problem, lambda: (above.dual_value - below.dual_value) / (1 + projection)


def net_dual(X, y, model, l1=None, l2=None, value=lambda value, theta: value):
    l1, l2 = (model.l1, model.l2) if l1 is None else (l1, l2 * model.lam)
    theta = cp.Variable(len(y))
    spill = cp.sum_squares(cp.pos(cp.abs(X.T @ theta) - l1)) / (4 * l2)
    objective = cp.Maximize(value(y @ theta - cp.sum_squares(theta) / 4 - spill, theta))
    return cp.Problem(objective, [cp.sum(theta) == 0]), lambda: soft(X.T @ theta.value, l1) / l2 / 2


def slip(check, f, subject, words):
    return pytest.param(check, f, subject, words, id=f"{check.__name__}: {words}")


SLIPS = [
    slip(check_solver, partial(sklearn_lasso, k=2), LASSO, "optimal for 2·λ"),
    slip(check_solver, partial(sklearn_lasso, k=1.05), LASSO, "optimal for 1.05·λ"),
    slip(check_solver, partial(closed_form, lam=lambda lam, n: lam / n), RIDGE, "for λ/n"),
    slip(check_solver, partial(closed_form, lam=lambda lam, n: lam**2), RIDGE, "for λ²"),
    slip(check_solver, partial(closed_form, lam=lambda lam, n: -lam), RIDGE, "sign is flipped"),
    slip(check_solver, partial(closed_form, lam=lambda lam, n: 3), RIDGE, "3 in place of λ"),
    slip(check_solver, column_of_ones, RIDGE, "the intercept is penalized"),
    slip(check_solver, standardized, RIDGE, "columns were standardized"),
    slip(check_solver, lambda X, y, m: (closed_form(X, y, m)[0], y.mean()), RIDGE, "is mean(y)"),
    slip(check_solver, partial(sklearn_lasso, positive=True), LASSO, "non-negative"),
    slip(check_solver, partial(ridge_budget, budget=np.square), cr.ridge(s=1), "optimal for s²"),
    slip(check_solver, partial(ridge_budget, budget=np.sqrt), cr.ridge(s=1), "optimal for √s"),
    slip(check_solver, solving(lambda m: m.replace(s=2 * m.s)), cr.lasso(s=1), "for 2·s"),
    slip(check_solver, lambda X, y, m: sklearn_net(X, y, m.l1, m.l2 / 2), NET, "for λ₂/2"),
    slip(
        check_solver,
        lambda X, y, m: fitted(ElasticNet(m.lam, l1_ratio=1 - m.alpha, tol=1e-9), X, y),
        MIXED,
        "λ(1 − α) in place of λα",
    ),
    slip(check_solver, lambda X, y, m: libsvm(X, y, m.C / len(y), m.epsilon), SOFT, "for C/n"),
    slip(check_solver, lambda X, y, m: libsvm(X, y, m.C, m.epsilon / 2), SOFT, "for ε/2"),
    slip(
        check_solver,
        lambda X, y, m: closed_form(X, y, m),
        cr.ridge(constraints=lambda w: [w <= 10]),
        "side constraints are ignored",
    ),
    slip(
        check_solver,
        partial(ista, prox=lambda v, t: soft(v, np.where(v < 0, 1.2 * t, t))),
        LASSO,
        "wrong, and no explanation",
    ),
    slip(check_solver, partial(ista, steps=5), LASSO, "not converged"),
    slip(check_solver, partial(sklearn_lasso, max_iter=1), LASSO, "not converged"),
    slip(check_solver, short_steps, RIDGE, "not converged"),
    slip(check_gradient, partial(ridge_gradient, penalty=lambda w: w), RIDGE, "optimal for λ/2"),
    slip(
        check_gradient,
        partial(gradient, penalty=np.sign, loss=lambda r: 2 * r),
        LASSO,
        "the loss term is doubled",
    ),
    slip(check_gradient, partial(gradient, penalty=lambda w: w), RIDGE, "the same minimizer"),
    slip(
        check_gradient,
        partial(gradient, penalty=np.sign, loss=np.negative),
        LASSO,
        "the sign is flipped on the loss",
    ),
    slip(check_gradient, partial(ridge_gradient, on_b=2), RIDGE, "the intercept is penalized"),
    slip(
        check_gradient, partial(gradient, penalty=np.sign, loss=lambda r: r / len(r)), LASSO, "by n"
    ),
    slip(
        check_gradient,
        partial(gradient, penalty=lambda w: np.where(w == 0, 1.5, np.sign(w))),
        LASSO,
        "only at kinks",
    ),
    slip(
        check_gradient,
        partial(ridge_gradient, loss=lambda r: np.where(np.abs(r) < 1.05, r, np.sign(r))),
        HUBER,
        "no explanation",
    ),
    slip(check_gradient, partial(svr_subgradient, tube=0.95), SOFT, "wrong"),
    slip(check_prox, lambda v, t: soft(v, t / 2), L1, "the prox for t/2"),
    slip(check_prox, lambda v, t: v * (np.abs(v) > t), L1, "does not shrink"),
    slip(check_prox, lambda v, t: np.maximum(v - t, 0), L1, "negative entries"),
    slip(check_prox, lambda v, t: v * max(1 - t / np.linalg.norm(v), -1), NORM, "wrong"),
    slip(check_prox, lambda v, t: soft(v, 1.05 * t), L1, "the prox for 1.05t"),
    slip(check_prox, lambda v, t: soft(v, t * t), L1, "the prox for t²"),
    slip(check_prox, lambda v, t: soft(v, t) + t * (v == t), L1, "exactly at a threshold"),
    slip(check_prox, partial(berhu_prox, knee=2), BERHU, "1 in place of the t in k + t"),
    slip(check_prox, lambda v, t: berhu_prox(v, t, 1.02 + t), BERHU, "beside a threshold"),
    slip(check_prox, partial(slope_prox, pool=False), SLOPE, "wrong"),
    slip(check_prox, soft, POSITIVE, "it is the prox of ‖w‖₁"),
    slip(check_prox, lambda v, t: soft(v, t) + np.sin(v) * (v < 0), L1, "only where v is negative"),
    slip(check_prox, lambda v, t: v * (np.abs(v) > np.sqrt(t)), cr.bridge(0).penalty, "for t/2"),
    slip(check_conjugate, lambda z: z @ z / 2, SQUARES, "‖z‖₂²/4 is doubled"),
    slip(check_conjugate, lambda z: indicator(np.abs(z).max() <= 1.05), L1, "of 1.05·P"),
    slip(check_conjugate, lambda z: indicator(np.abs(z).max() < 1), L1, "edge of the domain"),
    slip(check_conjugate, lambda z: indicator(z.max() <= 1), L1, "absolute value is missing"),
    slip(check_conjugate, lambda z: np.sum(z**2 - 1) / 2, BERHU, "positive part is missing"),
    slip(
        check_conjugate,
        lambda z: indicator(np.abs(np.cumsum(z)[:-1]).max() <= 1),
        cr.penalties.FusedLasso(),
        "finite where the conjugate is infinite",
    ),
    slip(check_dual, partial(svr_dual, sign=-1), SOFT, "the sign is flipped"),
    slip(check_dual, partial(svr_dual, cap=lambda C, n: 2 * C), RBF, "optimal for 2·C"),
    slip(check_dual, partial(svr_dual, balanced=False), SOFT, "the intercept is left out"),
    slip(check_dual, partial(svr_dual, cap=None), SOFT, "unbounded"),
    slip(check_dual, partial(svr_dual, half=1), HARD, "times 1/2"),
    slip(check_dual, partial(svr_dual, half=-0.5), HARD, "not convex"),
    slip(check_dual, partial(lasso_dual, radius=0.5), LASSO, "optimal for λ/2"),
    slip(check_dual, partial(net_dual, l1=0, l2=2), RIDGE, "optimal for 2·λ"),
]

CORRECT = {
    "ridge's closed form": (check_solver, closed_form, RIDGE),
    "ridge's budget by bisection": (check_solver, ridge_budget, cr.ridge(s=1)),
    "scikit-learn's lasso": (check_solver, sklearn_lasso, LASSO),
    "scikit-learn's net": (check_solver, lambda X, y, m: sklearn_net(X, y, m.l1, m.l2), NET),
    "libsvm": (check_solver, lambda X, y, m: libsvm(X, y, m.C, m.epsilon), SOFT),
    "ISTA on a new penalty": (check_solver, partial(ista, prox=berhu_prox), cr.Penalized(BERHU)),
    "default CVXPY on a budget": (check_solver, default_cvxpy, cr.lasso(s=1)),
    "default CVXPY on a hard tube": (check_solver, default_cvxpy, HARD),
    "ridge's gradient": (check_gradient, ridge_gradient, RIDGE),
    "sign(0) = 0": (check_gradient, partial(gradient, penalty=np.sign), LASSO),
    "sign(0) = 1": (check_gradient, partial(gradient, penalty=lambda w: 1 - 2 * (w < 0)), LASSO),
    "Huber's gradient": (
        check_gradient,
        partial(ridge_gradient, loss=lambda r: r.clip(-1, 1)),
        HUBER,
    ),
    "SVR's subgradient": (check_gradient, svr_subgradient, SOFT),
    "reverse Huber's prox": (check_prox, berhu_prox, BERHU),
    "SLOPE's prox": (check_prox, slope_prox, SLOPE),
    "a prox with a domain": (check_prox, lambda v, t: np.maximum(v - t, 0), POSITIVE),
    "a prox with latent variables": (
        check_prox,
        lambda v, t: v - t * np.clip(v / (1 + t), -1, 1),
        cr.Penalty(latent_huber, size=3),
    ),
    "hard thresholding": (check_prox, lambda v, t: v * (v**2 >= 2 * t), cr.bridge(0).penalty),
    "the dual ball": (check_conjugate, lambda z: indicator(np.linalg.norm(z) <= 1), NORM),
    "reverse Huber's conjugate": (
        check_conjugate,
        lambda z: np.maximum(z**2 - 1, 0).sum() / 2,
        BERHU,
    ),
    "a conjugate on a subspace": (
        check_conjugate,
        lambda z: indicator(abs(z.sum()) < 1e-9 and np.abs(np.cumsum(z)).max() <= 1),
        cr.penalties.FusedLasso(),
    ),
    "the hard tube's dual": (check_dual, svr_dual, HARD),
    "a kernel dual, minimized": (check_dual, partial(svr_dual, negated=True), RBF),
    "the lasso's dual as a projection": (check_dual, partial(lasso_dual, projection=True), LASSO),
    "the net's dual": (check_dual, net_dual, NET),
}


@pytest.mark.parametrize(("check", "f", "subject", "words"), SLIPS)
def test_slip_is_caught_and_named(check, f, subject, words):
    result = check(f, subject)
    assert not result.ok
    assert words in result.diagnosis
    assert ("not converged" in result.diagnosis) == (words == "not converged")
    assert result.counterexample
    assert len(repr(result)) <= 240  # beyond which pytest cuts it


@pytest.mark.parametrize(("check", "f", "subject"), CORRECT.values(), ids=CORRECT)
def test_correct_derivation_passes(check, f, subject):
    result = check(f, subject)
    assert result.ok, result
    assert result.counterexample is None
    assert result.lam_factor == (1 if check is check_solver else None)
