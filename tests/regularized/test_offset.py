"""offset= adds a known number to each row's η, in every verb."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import convexreg as cr
from convexreg.losses import Hinge, Huber, Logistic, Poisson, PredictionLoss

rng = np.random.default_rng(3)
X = rng.standard_normal((50, 4))
OFFSET = np.log(rng.uniform(0.2, 30, 50))
SIGNAL = X[:, 0] / 2 - X[:, 2] / 3
Y = SIGNAL + rng.standard_normal(50)
COUNTS = rng.poisson(np.exp(SIGNAL + OFFSET))
LABELS = rng.random(50) < 1 / (1 + np.exp(1.5 - 2 * SIGNAL - OFFSET))
OWN_POISSON = PredictionLoss(lambda eta, y: cp.exp(eta) - cp.multiply(y, eta), mean=np.exp)


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
@pytest.mark.parametrize(
    ("loss", "y", "family"),
    [
        (Poisson(), COUNTS, sm.families.Poisson()),
        (OWN_POISSON, COUNTS, sm.families.Poisson()),
        (Logistic(), LABELS, sm.families.Binomial()),
    ],
)
def test_it_gives_the_fit_of_statsmodels(loss, y, family, method):
    peer = sm.GLM(1.0 * y, sm.add_constant(X), family, offset=OFFSET).fit(tol=1e-13)
    fit = cr.solve(cr.least_squares(loss=loss), X, y, offset=OFFSET, method=method)
    assert_allclose(np.r_[fit.intercept, fit.coef], peer.params, atol=1e-6)
    assert_allclose(fit.predict_mean(X, offset=OFFSET), peer.mu, rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        cr.lasso(lam=4),
        cr.adaptive_lasso(lam=1),
        cr.ridge(loss=cr.FromData(lambda X, y: Huber(y.std() / 2))),
        cr.svr(0.1, C=1),
        cr.scad(lam=0.1),
        cr.dantzig(lam=5),
        cr.local(span=0.9),
    ],
    ids=lambda model: repr(model)[:14],
)
def test_under_a_loss_of_residuals_it_is_taken_off_y(model):
    fit = cr.solve(model, X, Y + OFFSET, offset=OFFSET)
    expected = cr.solve(model, X, Y).predict(X) + OFFSET
    assert_allclose(fit.predict(X, offset=OFFSET), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (cr.lasso(s=0.4), Y + OFFSET),
        (cr.lasso(lam=30, loss=Poisson()), COUNTS),
        (cr.adaptive_lasso(lam=3, loss=Poisson()), COUNTS),
        (cr.ridge(lam=2, loss=Hinge()), LABELS),
    ],
    ids=["squares", "counts", "adaptive", "hinge"],
)
def test_every_referee_takes_it(model, y):
    report = cr.compare(model, X, y, offset=OFFSET)
    assert report.verdict == "agree", report.reasons
    assert report.independent, report.shared
    assert cr.equivalence(model, X, y, offset=OFFSET).holds
    right, without = (cr.solve(model, X, y, offset=offset).coef for offset in (OFFSET, None))
    assert cr.kkt(model, X, y, right, offset=OFFSET).ok
    assert cr.certify(model, X, y, right, offset=OFFSET).optimal
    assert "offset is left out" in cr.certify(model, X, y, without, offset=OFFSET).diagnosis


def test_a_path_starts_where_the_offset_alone_is_best():
    model = cr.lasso(loss=Poisson())
    rates = np.exp(OFFSET) * COUNTS.sum() / np.exp(OFFSET).sum()
    top = np.abs(X.T @ (COUNTS - rates)).max()
    assert cr.lam_max(model, X, COUNTS, offset=OFFSET) == pytest.approx(top)
    path = cr.path(model, X, COUNTS, offset=OFFSET)
    assert path.grid[0] == pytest.approx(top)
    assert_allclose(path.predict_mean(X, offset=OFFSET)[0], rates, rtol=1e-6)


def test_it_follows_its_rows_into_the_folds():
    model, deviances = cr.lasso(lam=20, loss=Poisson()), np.zeros(50)
    for train, test in KFold(5).split(X):
        fit = cr.solve(model.replace(lam=16), X[train], COUNTS[train], offset=OFFSET[train])
        rates = fit.predict_mean(X[test], offset=OFFSET[test])
        deviances[test] = sm.families.Poisson().resid_dev(COUNTS[test], rates) ** 2
    tuned = cr.cross_validate(model, X, COUNTS, grid=[20], cv=KFold(5), offset=OFFSET)
    assert tuned.mean[0] == pytest.approx(deviances.mean(), rel=1e-6)


def test_leave_one_out_and_select_see_y_less_the_offset():
    shifted, plain = (
        (
            cr.cross_validate(cr.ridge(), X, y, cv=50, offset=o).mean,
            cr.select(cr.lasso(), X, y, offset=o).scores,
        )
        for y, o in ((Y + OFFSET, OFFSET), (Y, None))
    )
    for ours, expected in zip(shifted, plain, strict=True):
        assert_allclose(ours, expected, rtol=1e-6)


def test_an_offset_that_cannot_be_used_is_refused():
    with pytest.raises(ValueError, match=r"svc.*takes no offset.*Hinge"):
        cr.solve(cr.svc(C=1), X, LABELS, offset=OFFSET)
    with pytest.raises(ValueError, match="offset has shape"):
        cr.solve(cr.lasso(), X, Y, offset=OFFSET[1:])
    with pytest.raises(ValueError, match="offset has infinity at row 0"):
        cr.solve(cr.lasso(), X, Y, offset=np.r_[-np.inf, OFFSET[1:]])
    with pytest.raises(ValueError, match="offset has the row labels of X in another order"):
        cr.solve(cr.lasso(), pd.DataFrame(X), Y, offset=pd.Series(OFFSET)[::-1])
    with pytest.raises(ValueError, match="offset must be left"):
        cr.solve(cp.Problem(cp.Minimize(cp.Variable() ** 2)), offset=OFFSET)


def test_the_derived_dual_takes_it():
    model = cr.lasso(lam=30, loss=Poisson())
    problem, _ = cr.derive(model).dual_problem(X, COUNTS, offset=OFFSET)
    assert problem.solve() == pytest.approx(cr.solve(model, X, COUNTS, offset=OFFSET).objective)


def test_an_estimator_that_was_fitted_with_one_needs_one_to_predict():
    model = cr.ridge(loss=Poisson())
    estimator = cr.estimators.ConvexRegressor(model).fit(X, COUNTS, offset=OFFSET)
    rates = cr.solve(model, X, COUNTS, offset=OFFSET).predict_mean(X)
    assert_allclose(estimator.predict(X, offset=0), rates)
    assert_allclose(estimator.predict(X, offset=OFFSET), rates * np.exp(OFFSET))
    with pytest.raises(ValueError, match="these rows need one too"):
        estimator.score(X, COUNTS)


def test_a_printed_fit_says_that_it_had_one():
    model = cr.ridge(lam=1)
    assert "offset" in str(cr.solve(model, X, Y, offset=OFFSET))
    assert "offset" not in str(cr.solve(model, X, Y))


def test_a_concave_penalty_takes_one_under_the_logistic_loss():
    """At so small a λ, MCP is flat at every coefficient of the plain fit."""
    theirs = sm.GLM(1.0 * LABELS, sm.add_constant(X), sm.families.Binomial(), offset=OFFSET).fit()
    fit = cr.solve(cr.mcp(lam=1e-3, loss=Logistic()), X, LABELS, offset=OFFSET)
    assert_allclose(fit.coef, theirs.params[1:], atol=1e-5)
