"""A loss may have variables and constraints of its own, and is then its least value over them."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import HuberRegressor

import convexreg as cr

rng = np.random.default_rng(4)
X = rng.standard_normal((20, 3))
y = X @ [2, 0, -1] + 3 + rng.standard_t(2, 20)


def concomitant(r):
    sigma = cp.Variable(name="sigma", nonneg=True)
    return cp.quad_over_lin(r, sigma) / (2 * r.size) + sigma / 2


def huber_with_scale(r):
    sigma, outliers = cp.Variable(name="sigma", nonneg=True), cp.Variable(r.size)
    return r.size * sigma + cp.quad_over_lin(r - outliers, sigma) + 2 * 1.35 * cp.norm1(outliers)


def frontier(r):
    return cp.square(r), [r >= 0]


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
def test_huber_with_its_scale_is_scikit_learns(method):
    peer = HuberRegressor(epsilon=1.35, alpha=0.5, tol=1e-12, max_iter=1000).fit(X, y)
    fit = cr.solve(cr.ridge(lam=0.5, loss=huber_with_scale), X, y, method=method)
    assert_allclose(fit.coef, peer.coef_, atol=1e-4)
    assert fit.variables["sigma"] == pytest.approx(peer.scale_, rel=1e-3)


def test_the_concomitant_lasso_is_the_lasso_at_its_own_noise_level():
    model = cr.lasso(lam=0.2, loss=concomitant)
    report = cr.compare(model, X, y, methods=["cvxpy", "reference"])
    assert (report.verdict, report.independent) == ("agree", True)
    for fit in report.solutions.values():
        sigma = float(fit.variables["sigma"])
        assert sigma == pytest.approx(np.sqrt(np.mean((y - fit.predict(X)) ** 2)))
        assert_allclose(fit.coef, cr.solve(cr.lasso(lam=0.2 * 20 * sigma), X, y).coef, atol=1e-7)
    assert cr.kkt(model, X, y).ok
    assert "Checked:" in str(cr.derive(model))


def test_a_row_of_weight_zero_does_not_constrain_the_fit():
    model, weights = cr.lasso(loss=frontier), np.arange(20) % 3
    weights[y.argmin()] = 0
    rows = np.repeat(np.arange(20), weights)
    report = cr.compare(model, X, y, sample_weight=weights, methods=["cvxpy", "reference"])
    assert (report.verdict, report.independent) == ("agree", True)
    w, b = cp.Variable(3), cp.Variable()
    r = y[rows] - X[rows] @ w - b
    cp.Problem(cp.Minimize(cp.sum_squares(r) + cp.norm1(w)), [r >= 0]).solve(cp.CLARABEL)
    assert_allclose(report.solutions["cvxpy"].coef, w.value, atol=1e-5)


def test_weights_are_refused_where_they_would_not_repeat_a_row():
    def shared_once(r):
        level = cp.Variable(nonneg=True)
        return cp.pos(cp.abs(r) - level) + level / r.size

    with pytest.raises(ValueError, match="would not be the row twice"):
        cr.solve(cr.lasso(loss=shared_once), X, y, sample_weight=1 + np.arange(20) % 3)


def test_constraints_that_no_fit_meets_are_reported():
    with pytest.raises(cr.InfeasibleError, match="the loss's constraints"):
        cr.solve(cr.lasso(loss=lambda r: (cp.square(r), [cp.abs(r) <= 0.01])), X, y)


def test_a_constraint_that_is_not_convex_is_refused():
    with pytest.raises(ValueError, match="not convex"):
        cr.solve(cr.lasso(loss=lambda r: (cp.square(r), [cp.abs(r) >= 0.01])), X, y)
