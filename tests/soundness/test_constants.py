"""Adding a constant to the objective makes no fit look better."""

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from support import regression

import convexreg as cr

L = cr.losses
X, y = regression(50, 4)
TYPED_POISSON = L.PredictionLoss(lambda eta, y: cp.exp(eta) - cp.multiply(y, eta))
FUSED = cr.Penalty(lambda w: cp.norm1(w) + cp.norm1(cp.diff(w)))


def counts(level, coef):
    features = np.random.default_rng(8).standard_normal((80, 4))
    return features, 1.0 * np.random.default_rng(9).poisson(level * np.exp(features @ coef))


def glm(features, observed):
    fit = sm.GLM(observed, sm.add_constant(features), sm.families.Poisson()).fit(tol=1e-3)
    return fit.params[1:], fit.params[0]


@pytest.mark.parametrize("loss", [L.Poisson(), TYPED_POISSON], ids=["built in", "typed"])
@pytest.mark.parametrize("level", [1e4, 1e7, 1e9])
def test_large_counts_neither_hide_a_worse_fit_nor_spoil_the_best(loss, level):
    features, observed = counts(level, [0.4, -0.2, 1 / np.sqrt(level), 0])
    model, (short, b) = cr.least_squares(loss=loss), glm(features[:, [0, 1, 3]], observed)
    assert not cr.certify(model, features, observed, np.insert(short, 2, 0), b).optimal
    assert not cr.kkt(model, features, observed, np.insert(short, 2, 0), b).ok
    assert cr.certify(model, features, observed, *glm(features, observed)).optimal


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
@pytest.mark.parametrize(
    "model",
    [
        cr.lasso(loss=L.Poisson()),
        cr.lasso(loss=TYPED_POISSON),
        cr.Penalized(FUSED, loss=L.Poisson()),
    ],
    ids=["lasso", "typed", "fused"],
)
def test_large_counts_give_no_false_zeros(model, method):
    features, observed = counts(1e9, [0.4, -0.2, 0, 0])
    fit = cr.solve(model, features, observed, method=method)
    assert fit.coef == pytest.approx(glm(features, observed)[0], rel=1e-2, abs=0)
    eta = fit.predict(features)
    assert fit.objective == pytest.approx(np.sum(np.exp(eta) - observed * eta), rel=1e-12)


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
@pytest.mark.parametrize("constant", [1e9, -1e12])
@pytest.mark.parametrize("each", [cp.square, cp.abs, cp.huber], ids=["square", "abs", "huber"])
def test_a_constant_in_a_loss_changes_only_the_objective(each, constant, method):
    model = cr.lasso(lam=3, loss=lambda r: (each(r) + constant) / 2)
    plain = cr.solve(model.replace(loss=lambda r: each(r) / 2), X, y)
    fit = cr.solve(model, X, y, method=method)
    assert fit.coef == pytest.approx(plain.coef, rel=1e-6, abs=0)
    assert fit.objective == pytest.approx(plain.objective + 25 * constant, rel=1e-14)
    assert cr.certify(model, X, y, plain.coef).optimal
    assert not cr.certify(model, X, y, 0.99 * plain.coef).optimal


@pytest.mark.parametrize(
    "model",
    [
        cr.lasso(loss=lambda r: cp.maximum(r + 1e9, 1e9 - r)),
        cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) + 1e12), loss=L.Absolute()),
    ],
    ids=["inside a function", "in the penalty"],
)
def test_a_constant_that_takes_the_digits_is_named(model):
    with pytest.raises(cr.ConvergenceError, match="mostly a constant"):
        cr.solve(model, X, y)
    best = cr.solve(cr.lasso(loss=L.Absolute()), X, y).coef
    assert not cr.certify(model, X, y, 0.9 * best).optimal


def test_a_constant_in_the_penalty_does_not_stretch_the_budget():
    model = cr.Constrained(cr.Penalty(lambda w: cp.norm1(w) + 1e9), s=1e9 + 1)
    over = cr.solve(cr.lasso(s=1.5), X, y).coef
    assert "infeasible" in cr.certify(model, X, y, over).diagnosis


def test_a_constant_in_the_loss_does_not_stretch_a_bound_on_it():
    delta = np.sum((y - cr.solve(cr.lasso(lam=2), X, y).predict(X)) ** 2) + 50 * 1e7
    model = cr.ResidualConstrained(cr.penalties.L1(), delta, loss=lambda r: cp.square(r) + 1e7)
    shrunk = cr.solve(cr.lasso(lam=2.2), X, y)
    assert "infeasible" in cr.certify(model, X, y, shrunk.coef).diagnosis


@pytest.mark.parametrize("loss", [L.Absolute(), L.Huber(1)], ids=repr)
def test_a_wild_outlier_does_not_excuse_the_other_rows(loss):
    model, wild = cr.lasso(loss=loss), np.r_[1e15, y[1:]]
    best = cr.solve(model, X, np.r_[1e3, y[1:]])
    assert cr.certify(model, X, wild, best.coef, best.intercept).optimal
    assert not cr.certify(model, X, wild, 0.9 * best.coef, best.intercept).optimal
