"""Slips that are small or show in few places, and correct functions that are only inexact."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.svm import SVR

import convexreg as cr
from convexreg import check_conjugate, check_dual, check_gradient, check_prox, check_solver

L1, NORM = cr.penalties.L1(), cr.Penalty(cp.norm2)
LOPSIDED = cr.Penalty(lambda w: cp.sum(3 * cp.pos(w) + cp.neg(w)))
QUANTILE = cr.lasso(loss=cr.losses.Quantile(0.3))
SOFT, RBF = cr.svr(0.1, C=1), cr.svr(0.1, C=1, kernel=cr.RBFKernel(0.5))


def soft(v, t):
    return v - np.clip(v, -t, t)


def solving(change=lambda model, n: model, then=lambda w, model: w):
    def solver(X, y, model):
        fit = cr.solve(change(model, len(y)), X, y, method="auto")
        w = then(fit.coef, model)
        return w, fit.intercept + X.mean(axis=0) @ (fit.coef - w)

    return solver


def priced(k):
    return solving(lambda model, n: model.replace(lam=k * model.lam))


def libsvm(times=1, gamma=0.5):
    def solver(X, y, model):
        kernel = "linear" if model.kernel is None else "rbf"
        fit = SVR(kernel=kernel, gamma=gamma, C=times * model.C, epsilon=model.epsilon).fit(X, y)
        beta = np.zeros(len(y))
        beta[fit.support_] = fit.dual_coef_[0]
        return X.T @ beta if model.kernel is None else beta, fit.intercept_[0]

    return solver


def svr_dual(cap=1, tube=1, half=0.5):
    def dual(X, y, model):
        beta = cp.Variable(len(y))
        value = y @ beta - tube * model.epsilon * cp.norm1(beta) - half * cp.sum_squares(X.T @ beta)
        problem = cp.Problem(cp.Maximize(value), [cp.sum(beta) == 0, cp.abs(beta) <= cap * model.C])
        return problem, lambda: X.T @ beta.value

    return dual


def gradient(of_loss, of_penalty):
    def f(X, y, w, b, model):
        pull = of_loss(y - X @ w - b, model)
        return of_penalty(w, model) - X.T @ pull, -pull.sum()

    return f


def latent_huber(w):
    sparse, dense = cp.Variable(w.size), cp.Variable(w.size)
    return cp.norm1(sparse) + cp.sum_squares(dense) / 2, [sparse + dense == w]


SLIPS = {
    "only where t is small": (check_prox, lambda v, t: soft(v, max(t, 1e-3)), L1),
    "only where t is large": (check_prox, lambda v, t: soft(v, min(t, 1000)), L1),
    "the two sides are swapped": (check_prox, lambda v, t: v - v.clip(-3 * t, t), LOPSIDED),
    "treats each entry alone": (check_prox, soft, NORM),
    "yours [2.00033], true [2]": (
        check_prox,
        lambda v, t: v * max(0, 1 - t / (np.linalg.norm(v) + 1e-3)),
        NORM,
    ),
    "np.ravel": (check_prox, lambda v, t: soft(v, t)[:, None], L1),
    "1e+10 stands in for np.inf": (check_conjugate, lambda z: 1e10 * (np.abs(z).max() > 1), L1),
    "the side constraints are ignored": (
        check_solver,
        solving(lambda model, n: cr.lasso(lam=model.lam)),
        cr.lasso(constraints=lambda w: [cp.abs(w) <= 100]),
    ),
    "on 1 of": (check_solver, solving(then=lambda w, m: w * (np.abs(w) > 0.01)), cr.ridge()),
    "rounded to multiples of 0.01": (
        check_solver,
        solving(then=lambda w, m: w.round(2)),
        cr.lasso(),
    ),
    "only where the budget is not used up": (
        check_solver,
        solving(then=lambda w, model: w * np.sqrt(model.s / (w @ w))),
        cr.ridge(s=1),
    ),
    "optimal for n·λ/(n − 1)": (
        check_solver,
        solving(lambda model, n: model.replace(lam=model.lam * n / (n - 1))),
        QUANTILE,
    ),
    "1 − τ in place of τ": (
        check_solver,
        solving(lambda model, n: model.replace(loss=cr.losses.Quantile(0.7))),
        QUANTILE,
    ),
    "wrong: optimal for 2·C": (check_solver, libsvm(times=2), RBF),
    "γ/2 in place of γ": (check_solver, libsvm(gamma=0.25), RBF),
    "C/2 and 2·ε": (check_dual, svr_dual(cap=0.5, tube=2), SOFT),
    "the factor ½ is missing": (check_dual, svr_dual(half=1), SOFT),
    "1 − α in place of α": (
        check_gradient,
        gradient(
            lambda r, m: r / len(r),
            lambda w, m: m.lam * (m.alpha * w + (1 - m.alpha) * np.sign(w)),
        ),
        cr.elastic_net(lam=1),
    ),
    "the factor [|r| − ε > 0] is missing": (
        check_gradient,
        gradient(lambda r, m: m.C * np.sign(r), lambda w, m: w),
        SOFT,
    ),
    "near |wⱼ| = 1.09": (
        check_gradient,
        gradient(lambda r, m: r, lambda w, m: m.lam * np.where(np.abs(w) <= 1.1, w, np.sign(w))),
        cr.Penalized(cr.Penalty(latent_huber)),
    ),
}


@pytest.mark.parametrize("words", SLIPS)
def test_slip_is_caught_and_named(words):
    check, f, subject = SLIPS[words]
    result = check(f, subject)
    assert not result.ok
    assert words in result.diagnosis
    assert "not converged" not in result.diagnosis


@pytest.mark.parametrize(
    ("model", "k"),
    [(cr.ridge(), 1.002), (QUANTILE, 1.02), (cr.bridge(0), 0.98), (cr.bridge(0), 1.1)],
)
def test_a_factor_near_one_is_found_exactly(model, k):
    result = check_solver(priced(k), model)
    assert not result.ok
    assert result.lam_factor == k


def test_libsvm_passes_at_its_default_tolerance():
    assert check_solver(libsvm(), SOFT)


def test_a_prox_may_be_inexact_at_its_threshold():
    def prox(v, t):
        return soft(v, t) + 3e-4 * v * (np.abs(v) == t) * (t == 0.25)

    assert check_prox(prox, L1)


@pytest.mark.parametrize("f", [priced(1.02), lambda X, y, model: (X[0] * np.nan, 0)])
def test_faint_slips_and_faults_get_a_small_counterexample(f):
    assert check_solver(f, cr.lasso()).counterexample["X"].size <= 4


def test_the_subgradient_shown_at_a_triple_tie_is_one():
    f = gradient(lambda r, m: r, lambda w, m: m.lam * np.sign(w) * (np.abs(w) == np.abs(w).max()))
    result = check_gradient(f, cr.Penalized(cr.Penalty(cp.norm_inf, size=3)))
    X, y, model, w, b, _, (dw, _) = result.counterexample.values()
    assert "only at kinks, such as w=[1, -1, 1]" in result.diagnosis
    shares = (dw + X.T @ (y - X @ w - b)) / model.lam * np.sign(w)
    assert shares.min() > -1e-5
    assert shares.sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("asked", "solved", "words"),
    [
        (1323, 3, "λ/(n − 1)"),  # not λ/n, which is within 0.3%
        (0.001, 0, "optimal for 0 in place of λ"),
    ],
)
def test_certify_names_the_price_that_it_found(asked, solved, words):
    X, y = load_diabetes(return_X_y=True)
    result = cr.certify(cr.ridge(lam=asked), X, y, cr.solve(cr.ridge(lam=solved), X, y).coef)
    assert result.lam == pytest.approx(solved)
    assert words in result.diagnosis
