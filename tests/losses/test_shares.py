"""Under the logistic loss, a share with its trials as weight is those trials one by one."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import convexreg as cr
from convexreg.losses import Hinge, Logistic

rng = np.random.default_rng(2)
X, TRIALS = rng.standard_normal((30, 3)), rng.integers(1, 9, 30)
SUCCESSES = rng.binomial(TRIALS, 1 / (1 + np.exp(X[:, 1] - 2 * X[:, 0])))
SHARES = SUCCESSES / TRIALS
ROWS = np.repeat(np.arange(30), TRIALS)
LABELS = np.concatenate([np.arange(n) < k for k, n in zip(SUCCESSES, TRIALS, strict=True)])
MODEL = cr.lasso(lam=4, loss=Logistic())


@pytest.mark.parametrize("method", ["cvxpy", "proximal_newton", "augmented_lagrangian"])
def test_it_is_binomial_regression(method):
    outcomes = np.c_[SUCCESSES, TRIALS - SUCCESSES]
    peer = sm.GLM(outcomes, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-13)
    fit = cr.solve(MODEL.replace(lam=0), X, SHARES, sample_weight=TRIALS, method=method)
    assert_allclose(fit.predict_mean(X), peer.mu, atol=1e-7)


def test_the_referee_and_the_dual_agree_with_the_trials_one_by_one():
    expected = cr.solve(MODEL, X[ROWS], LABELS).objective
    report = cr.compare(MODEL, X, SHARES, sample_weight=TRIALS)
    assert (report.verdict, report.independent) == ("agree", True)
    assert report.solutions[report.best].objective == pytest.approx(expected)
    dual, _ = cr.derive(MODEL).dual_problem(X, SHARES, sample_weight=TRIALS)
    assert dual.solve() == pytest.approx(expected, rel=1e-6)


def test_misclassification_counts_each_trial():
    folds = list(KFold(3).split(X))
    by_trial = [[np.flatnonzero(np.isin(ROWS, part)) for part in fold] for fold in folds]
    options = {"grid": [4, 20], "scoring": "misclassification"}
    tuned = cr.cross_validate(MODEL, X, SHARES, sample_weight=TRIALS, cv=folds, **options)
    expected = cr.cross_validate(MODEL, X[ROWS], LABELS, cv=by_trial, **options)
    assert_allclose(tuned.mean, expected.mean)


def test_the_entropy_of_many_trials_hides_no_error():
    trials, model = np.full(30, 1e8), cr.least_squares(loss=Logistic())
    shares = rng.binomial(10**8, 1 / (1 + np.exp(X[:, 0]))) / trials
    coef = cr.solve(model, X, shares, sample_weight=trials).coef
    assert not cr.certify(model, X, shares, coef + 1e-5, sample_weight=trials, tol=1e-6).optimal


def test_what_is_no_share_is_refused():
    with pytest.raises(ValueError, match="successes/trials"):
        cr.solve(MODEL, X, 100 * SHARES)
    with pytest.raises(ValueError, match="two classes"):
        cr.solve(cr.ridge(loss=Hinge()), X, SHARES)
    with pytest.raises(ValueError, match="labels and not shares"):
        cr.to_sklearn(MODEL, X, SHARES)
