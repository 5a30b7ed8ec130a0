"""The table of optimality conditions, at right coefficients and at wrong ones."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.svm import SVR
from support import regression

import convexreg as cr
from convexreg import losses, penalties

X, y = regression(30, 5)
LABELS = np.where((y > np.median(y)) ^ (np.arange(30) % 6 == 0), 1.0, -1.0)
COUNTS = np.round(3 * np.exp((y - y.mean()) / (2 * y.std())))
RBF = cr.RBFKernel(0.05)
LOOSE_FIT = 0.3 * len(y) * y.var() / 2


def lava(w):
    part = cp.Variable(w.size)
    return cp.norm1(part) + cp.sum_squares(w - part)


MODELS = {
    "least squares": (cr.least_squares(), y),
    "lasso": (cr.lasso(lam=8), y),
    "no intercept": (cr.lasso(lam=8, intercept=False), y),
    "ridge budget": (cr.ridge(s=1), y),
    "lasso budget": (cr.lasso(s=2), y),
    "no budget": (cr.lasso(s=50), y),
    "glmnet": (cr.elastic_net(lam=0.3, alpha=0.5), y),
    "adaptive": (cr.adaptive_lasso(lam=3), y),
    "groups": (cr.Penalized(penalties.GroupLasso([[0, 1], [2, 3], [4]]), 20), y),
    "own": (cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) + cp.norm1(cp.diff(w))), 8), y),
    "own variables": (cr.Penalized(cr.Penalty(lava), 8), y),
    "simplex": (cr.ridge(constraints=lambda w: [w >= 0, cp.sum(w) == 1]), y),
    "ball": (cr.lasso(constraints=lambda w: [cp.norm2(w) <= 1]), y),
    "quantile": (cr.lasso(loss=losses.Quantile(0.3)), y),
    "own loss": (cr.ridge(loss=lambda r: cp.abs(r) ** 3), y),
    "logistic": (cr.lasso(loss=losses.Logistic()), LABELS),
    "hinge": (cr.ridge(loss=losses.Hinge()), LABELS),
    "Poisson": (cr.lasso(loss=losses.Poisson()), COUNTS),
    "soft SVR": (cr.svr(0.5, C=0.2), y),
    "hard SVR": (cr.svr(6), y),
    "ν-SVR": (cr.svr(nu=0.4, C=0.2), y),
    "SVC": (cr.svc(C=0.5), LABELS),
    "kernel SVR": (cr.svr(0.5, C=2, kernel=RBF), y),
    "kernel ν-SVR": (cr.svr(nu=0.4, C=2, kernel=RBF), y),
    "kernel SVC": (cr.svc(C=2, kernel=RBF), LABELS),
    "kernel ridge": (cr.ridge(lam=0.5, kernel=RBF), y),
    "kernel budget": (cr.ridge(s=9, kernel=RBF), y),
    "third form": (cr.ResidualConstrained(penalties.L1(), LOOSE_FIT), y),
    "dantzig": (cr.dantzig(lam=8), y),
}


@pytest.mark.parametrize(("model", "y"), MODELS.values(), ids=MODELS)
def test_the_solution_passes_and_a_changed_one_does_not(model, y):
    weights = 1.0 + np.arange(len(y)) % 3 / 4
    table = cr.kkt(model, X, y, sample_weight=weights)
    assert table.ok, table
    assert table.dual.shape == y.shape
    assert max(map(len, repr(table).splitlines())) <= 100
    assert cr.certify(model, X, y, table.coef, sample_weight=weights)
    changed = np.where(np.abs(table.coef) == np.abs(table.coef).max(), 0.9, 1) * table.coef
    wrong = cr.kkt(model, X, y, changed, table.intercept, sample_weight=weights)
    assert {row.kind for row in wrong.failing} - {"gap"}, wrong


def test_the_lassos_rows_are_the_ones_made_by_hand():
    fit = Lasso(20 / len(y), tol=1e-12).fit(X, y)
    residuals = y - fit.predict(X)
    for columns in (X, sparse.csr_array(X)):
        table = cr.kkt(cr.lasso(lam=20), columns, y, fit.coef_, fit.intercept_)
        rows = table.to_frame()[:5]
        assert table.ok
        assert table.dual == pytest.approx(residuals)
        assert rows["left"].to_numpy() == pytest.approx(X.T @ residuals)
        assert rows["right"].to_numpy() == pytest.approx(20 * np.sign(X.T @ residuals))


def test_the_multipliers_of_a_tube_are_libsvms():
    fit = SVR(kernel="linear", C=0.2, epsilon=0.5, tol=1e-9).fit(X, y)
    table = cr.kkt(cr.svr(0.5, C=0.2), X, y, fit.coef_[0], fit.intercept_[0])
    assert table.ok, table
    assert table.dual[fit.support_] == pytest.approx(fit.dual_coef_[0], abs=1e-4)
    inside = [row.condition.startswith("inside") for row in table.rows if row.kind == "point"]
    assert not np.array(inside)[fit.support_].any()


def test_the_dual_point_of_a_logistic_fit_is_label_minus_probability():
    fit = LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(X, LABELS, sample_weight=0.5)
    table = cr.kkt(cr.ridge(loss=losses.Logistic()), X, LABELS, fit.coef_[0], fit.intercept_[0])
    assert table.ok
    assert table.dual == pytest.approx((LABELS > 0) - fit.predict_proba(X)[:, 1])


@pytest.mark.parametrize("delta", [0, 1e6])
def test_a_fit_that_is_exact_or_free_has_its_rows(delta):
    model = cr.ResidualConstrained(penalties.L1(), delta)
    table = cr.kkt(model, X[:4], y[:4])
    assert table.ok, table
    assert len(cr.kkt(model, X[:4], y[:4], table.coef + 0.1).failing) > 1


def test_a_budget_and_its_third_form_have_one_price():
    fit = cr.solve(cr.lasso(lam=8), X, y)
    delta = np.sum((y - fit.predict(X)) ** 2) / 2
    for model in (cr.lasso(s=fit.s), cr.ResidualConstrained(penalties.L1(), delta)):
        assert cr.kkt(model, X, y, fit.coef).lam == pytest.approx(8, rel=1e-4)


def test_certify_names_a_wrong_zero():
    frame, model = pd.DataFrame(X, columns=list("abcde")), cr.lasso(lam=8)
    coef = cr.solve(model, X, y).coef
    lost = np.abs(coef).argmax()
    refitted = np.insert(cr.solve(model, np.delete(X, lost, axis=1), y).coef, lost, 0)
    for wrong in (np.where(np.arange(5) == lost, 0, coef), refitted):
        diagnosis = cr.certify(model, frame, y, wrong).diagnosis
        assert diagnosis.startswith(f"not optimal: {'abcde'[lost]} should not be 0.")
        assert "longer" not in diagnosis


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (cr.local(bandwidth=1), {}, "one for each point"),
        (cr.ridge(s=0), {}, "no multiplier"),
        (cr.lasso(), {"intercept": 1.0}, "without coef"),
        (cr.lasso(), {"coef": np.ones(3)}, "coef has shape"),
        (cr.lasso(), {"tol": 0}, "tol"),
    ],
)
def test_bad_input_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        cr.kkt(model, X, y, **options)
