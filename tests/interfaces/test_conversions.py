import numpy as np
import pytest
from sklearn import linear_model, svm
from support import regression

import convexreg as cr

X, y = regression()
WEIGHTS = 1.0 + np.arange(40) % 3


def tightly_fitted(estimator, weights):
    own = estimator.get_params()
    tight = {"tol": 1e-12, "max_iter": 10**7} if own.get("max_iter") else {}
    return estimator.set_params(**tight).fit(X, y, sample_weight=weights)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "model",
    [
        cr.least_squares(),
        cr.ridge(lam=30, intercept=False),
        cr.ridge(s=2),
        cr.lasso(lam=30),
        cr.bridge(1, lam=30),
        cr.elastic_net(s=2, l2=20),
        cr.elastic_net(lam=0.5, alpha=0.3),
        cr.svr(0.5, C=0.2),
        cr.svr(0.5, C=3, kernel=cr.RBFKernel(0.05)),
        cr.svr(0.5, C=0.3, kernel=cr.PolynomialKernel(2, gamma=0.05)),
    ],
    ids=repr,
)
def test_scikit_learn_fits_the_same_there_and_back(model, weights):
    expected = cr.solve(model, X, y, sample_weight=weights).predict(X)
    estimator = cr.to_sklearn(model, X, y, sample_weight=weights)
    back = cr.from_sklearn(estimator, X, y, sample_weight=weights)
    # libsvm keeps its kernel in single precision.
    error = 1e-3 if isinstance(estimator, svm.SVR) else 1e-8
    np.testing.assert_allclose(tightly_fitted(estimator, weights).predict(X), expected, atol=error)
    np.testing.assert_allclose(cr.solve(back, X, y, sample_weight=weights).predict(X), expected)


@pytest.mark.parametrize(
    "estimator",
    [svm.SVR(), svm.SVR(gamma="auto"), linear_model.Lasso(0.1, positive=True)],
    ids=repr,
)
def test_the_options_of_an_estimator_carry_over(estimator):
    ours = cr.solve(cr.from_sklearn(estimator, X, y), X, y).predict(X)
    np.testing.assert_allclose(ours, tightly_fitted(estimator, None).predict(X), atol=1e-4)


SMALL = np.array([[1, 2, 3, 4, 5, 7, 2, 9], [2, 1, 5, 3, 3, 8, 0, 4], [0, 1, 0, 1, 1, 0, 1, 3]]).T
TARGET, U = [13, 11, 24, 18, 21, 35, 9, 30], [1, 2, 1, 1, 3, 1, 1, 2]
# standardize, intercept, weights, and coef(glmnet(..., alpha = 0.4, lambda = 1.5)) in glmnet 4.1.6.
FROM_R = [
    (False, True, None, [6.719317664, 1.446664708, 2.288673973, 0]),
    (False, True, U, [6.614062887, 1.540778776, 2.200788958, 0]),
    (False, False, None, [0, 1.905789172, 3.055108493, 0.7443580857]),
    (False, False, U, [0, 2.276443046, 2.782079255, 0]),
    (True, True, None, [7.977840446, 1.322831721, 2.058608833, 0]),
    (True, True, U, [7.966959278, 1.35397897, 2.034638494, 0]),
    (True, False, None, [0, 1.450740569, 3.302255687, 1.790155971]),
    (True, False, U, [0, 1.537911409, 3.281669605, 1.529878986]),
]


@pytest.mark.parametrize(("standardize", "intercept", "weights", "expected"), FROM_R)
def test_glmnet_in_r_finds_the_same(standardize, intercept, weights, expected):
    given = {"lambda": 1.5, "alpha": 0.4, "standardize": standardize, "intercept": intercept}
    model = cr.from_glmnet(given, SMALL, TARGET, sample_weight=weights)
    fit = cr.solve(model, SMALL, TARGET, sample_weight=weights)
    np.testing.assert_allclose([fit.intercept, *fit.coef], expected, rtol=1e-8)
    if not standardize:
        for form in (model, model.replace(s=fit.s)):
            assert cr.to_glmnet(form, SMALL, TARGET, sample_weight=weights) == pytest.approx(given)


@pytest.mark.parametrize(
    ("convert", "given", "message"),
    [
        (cr.to_sklearn, cr.bridge(1.5), "no counterpart"),
        (cr.to_sklearn, cr.bridge(0.5), "no counterpart"),
        (cr.to_sklearn, cr.svr(1), "needs a C"),
        (cr.to_sklearn, cr.ridge(s=0), "no λ gives s=0"),
        (cr.to_glmnet, cr.lasso(basis=cr.PolynomialBasis(2)), "basis="),
        (cr.from_sklearn, svm.LinearSVR(), "penalizes its intercept"),
        (cr.from_glmnet, {"lam": 1}, "'lambda'"),
    ],
)
def test_what_has_no_counterpart_is_refused(convert, given, message):
    with pytest.raises(ValueError, match=message):
        convert(given, X, y)
