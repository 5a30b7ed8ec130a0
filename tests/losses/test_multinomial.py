"""The multinomial loss, against scikit-learn's logistic regression."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import convexreg as cr
from convexreg.estimators import ConvexClassifier
from convexreg.losses import Logistic, Multinomial

rng = np.random.default_rng(3)
X = rng.standard_normal((70, 4))
CODES = np.argmax(X[:, :3] + rng.gumbel(size=(70, 3)), axis=1)
LABELS = np.array(["ash", "elm", "oak"])[CODES]
RIDGE, LASSO = cr.ridge(lam=2, loss=Multinomial()), cr.lasso(lam=2, loss=Multinomial())


def theirs(y=LABELS, **rows):
    return LogisticRegression(C=1 / 4, solver="newton-cholesky", tol=1e-13).fit(X, y, **rows)


@pytest.mark.parametrize("y", [LABELS, CODES, 10.0 - 3 * CODES, list(LABELS)])
def test_any_labels(y):
    fit, other = cr.solve(RIDGE, X, y), theirs(y)
    assert list(fit.classes) == list(other.classes_)
    assert_allclose(fit.coef, other.coef_.T, atol=1e-7)
    assert_allclose(fit.predict_mean(X), other.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("method", ["cvxpy", "truncated_newton", "augmented_lagrangian"])
def test_weights(method):
    weights = np.arange(70) % 4 / 2
    fit = cr.solve(RIDGE, X, LABELS, sample_weight=weights, method=method)
    assert_allclose(fit.intercept, theirs(sample_weight=weights).intercept_, atol=1e-7)


def test_two_classes_give_the_logistic_fit():
    y = CODES == 0
    fit, binary = cr.solve(LASSO, X, y), cr.solve(LASSO.replace(loss=Logistic()), X, y)
    assert fit.objective == pytest.approx(binary.objective)
    assert_allclose(fit.coef[:, 1] - fit.coef[:, 0], binary.coef, atol=1e-6)


def test_the_lasso_is_refereed_and_meets_its_conditions():
    report, fit = cr.compare(LASSO, X, LABELS), cr.solve(LASSO, X, LABELS)
    assert (report.verdict, report.independent) == ("agree", True)
    slopes = X.T @ (np.eye(3)[CODES] - fit.predict_mean(X))
    assert_allclose(slopes[fit.coef != 0], 2 * np.sign(fit.coef[fit.coef != 0]), atol=1e-7)
    assert np.abs(slopes).max() <= 2 + 1e-7


def test_on_many_rows_with_an_offset_the_intercepts_match_the_counts():
    codes = np.random.default_rng(0).choice(5, 2000, p=[0.1, 0.15, 0.2, 0.25, 0.3])
    x, offset = np.cos(np.arange(2000.0))[:, None], np.tile(np.arange(5.0), (2000, 1))
    fit = cr.solve(LASSO.replace(lam=1e4), x, codes, offset=offset)
    assert_allclose(softmax(fit.intercept + offset[0]), np.bincount(codes) / 2000)


def test_the_classifier():
    ours, other = ConvexClassifier(RIDGE).fit(X, LABELS), theirs()
    assert np.array_equal(ours.predict(X), other.predict(X))
    assert_allclose(ours.predict_proba(X), other.predict_proba(X), atol=1e-7)
    assert_allclose(ours.coef_, other.coef_, atol=1e-7)


def test_a_class_that_a_fold_lacks_is_named():
    y = np.r_[["yew"], LABELS[1:]]
    with pytest.raises(ValueError, match="yew"):
        cr.cross_validate(RIDGE, X, y, grid=[1], cv=[(np.arange(9, 70), np.arange(9))])


def test_separated_classes_need_a_penalty():
    with pytest.raises(ValueError, match="separa"):
        cr.solve(RIDGE.replace(lam=0), X, X[:, :3].argmax(axis=1))


def test_the_coefficients_of_an_unpenalized_column_add_up_to_zero():
    model = LASSO.replace(unpenalized=[2])
    fit, path = cr.solve(model, X + 2, LABELS), cr.path(model, X + 2, LABELS, grid=[6, 2])
    assert_allclose(fit.coef[2].sum(), 0, atol=1e-12)
    assert_allclose(path.coef[1, 2], fit.coef[2], atol=1e-6)
