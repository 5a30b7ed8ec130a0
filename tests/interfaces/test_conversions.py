import inspect

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import kernel_ridge, linear_model, svm
from support import regression

import convexreg as cr
from convexreg.certificates.columns import spreads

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


@pytest.mark.parametrize("kind", ["LinearRegression", "Ridge", "Lasso", "ElasticNet"])
def test_positive_goes_there_and_back(kind):
    given = getattr(linear_model, kind)(positive=True)
    model = cr.from_sklearn(given, X, y)
    back = cr.to_sklearn(model, X, y)
    assert (type(back), back.positive) == (type(given), True)
    assert model == cr.from_sklearn(given, X, y)
    np.testing.assert_allclose(back.fit(X, y).coef_, cr.solve(model, X, y).coef, atol=1e-2)


@pytest.mark.parametrize("constraints", [lambda w: w >= np.zeros(6), lambda w: [cp.NonNeg(w)]])
def test_a_users_own_sign_constraint_is_positive(constraints):
    assert cr.to_sklearn(cr.lasso(constraints=constraints), X, y).positive


@pytest.mark.parametrize("unit", [1e-11, 1e7, 1e11])
def test_least_squares_keeps_columns_of_any_size(unit):
    units = np.r_[unit, np.ones(5)]
    theirs = cr.to_sklearn(cr.least_squares(), X * units, y).fit(X * units, y)
    expected = linear_model.LinearRegression().fit(X, y).coef_
    np.testing.assert_allclose(theirs.coef_ * units, expected, rtol=1e-4)


def test_least_squares_tells_dependent_columns_from_lost_ones():
    dependent = np.c_[X, X[:, 0] + X[:, 1], np.full(40, 0.1), np.zeros(40)]
    theirs = cr.to_sklearn(cr.least_squares(), dependent, y).fit(dependent, y)
    assert theirs.rank_ == 6
    with pytest.raises(ValueError, match="ignore the small ones"):
        cr.to_sklearn(cr.least_squares(), X * np.r_[1e17, np.ones(5)], y)


LABELS, COUNTS = y > np.median(y), np.round(3 * np.exp(y / y.std() / 2 - y.mean() / y.std() / 2))
TAKES = {
    kind: kind().get_params()
    for kind in (linear_model.LogisticRegression, linear_model.PoissonRegressor)
}


def assert_same_fit(model, estimator, target):
    estimator.set_params(tol=1e-10, max_iter=100_000).fit(X, target, sample_weight=WEIGHTS)
    fit = cr.solve(model, X, target, sample_weight=WEIGHTS)
    np.testing.assert_allclose(fit.coef, estimator.coef_.ravel(), atol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # each release retires some of these
@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (linear_model.LogisticRegression, {}),
        (linear_model.LogisticRegression, {"C": 0.2, "fit_intercept": False}),
        (linear_model.LogisticRegression, {"alpha": 5}),
        (linear_model.LogisticRegression, {"alpha": 5, "l1_ratio": 0.4}),
        (linear_model.LogisticRegression, {"penalty": "l1", "l1_ratio": 1, "solver": "saga"}),
        (linear_model.PoissonRegressor, {"alpha": 0.3}),
        (linear_model.PoissonRegressor, {"alpha": 0.3, "l1_ratio": 0.4}),
        (linear_model.PoissonRegressor, {"alpha": 0.3, "l1_ratio": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore:l1_ratio parameter is only used")
def test_each_release_spells_its_penalty_in_its_own_way(kind, given):
    if not given.keys() <= TAKES[kind].keys():
        pytest.skip("this release of scikit-learn has no such parameter")
    target = LABELS if kind is linear_model.LogisticRegression else COUNTS
    model = cr.from_sklearn(kind(**given), X, target, sample_weight=WEIGHTS)
    assert_same_fit(model, kind(**given), target)


@pytest.mark.parametrize("maker", [cr.ridge, cr.lasso, cr.elastic_net])
def test_a_logistic_model_gives_an_estimator_that_fits_with_no_warning(maker):
    model = maker(lam=3, loss=cr.losses.Logistic())
    assert_same_fit(model, cr.to_sklearn(model, X, LABELS, sample_weight=WEIGHTS), LABELS)


def test_a_poisson_lasso_converts_where_scikit_learn_has_one():
    model = cr.lasso(lam=20, loss=cr.losses.Poisson())
    if "l1_ratio" in TAKES[linear_model.PoissonRegressor]:
        assert_same_fit(model, cr.to_sklearn(model, X, COUNTS, sample_weight=WEIGHTS), COUNTS)
    else:
        with pytest.raises(ValueError, match="only with a ridge penalty"):
            cr.to_sklearn(model, X, COUNTS)


@pytest.mark.parametrize(
    "kind",
    [
        *(linear_model.LinearRegression, linear_model.Ridge, linear_model.Lasso),
        *(linear_model.ElasticNet, *TAKES, kernel_ridge.KernelRidge, svm.SVR, svm.NuSVR, svm.SVC),
    ],
)
def test_a_parameter_of_a_later_release_is_refused_unless_at_its_default(kind, monkeypatch):
    expected, estimator = cr.from_sklearn(kind(), X, LABELS), kind()
    signature = inspect.signature(kind.__init__)
    added = inspect.Parameter("floor", inspect.Parameter.KEYWORD_ONLY, default=None)
    longer = signature.replace(parameters=[*signature.parameters.values(), added])
    monkeypatch.setattr(kind.__init__, "__signature__", longer, raising=False)
    estimator.floor = None
    assert cr.from_sklearn(estimator, X, LABELS) == expected
    with pytest.raises(ValueError, match=rf"{kind.__name__} with floor=array.*Leave floor out"):
        cr.from_sklearn(estimator.set_params(floor=np.zeros(6)), X, LABELS)


def test_how_the_minimum_is_found_does_not_change_the_model():
    tuned = linear_model.Lasso(0.5, tol=1, max_iter=3, selection="random", precompute=X.T @ X)
    assert cr.from_sklearn(tuned, X, y) == cr.lasso(lam=20)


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


def glmnet_coef(rows, weights, **given):
    model = cr.from_glmnet(
        {"lambda": 1.5, "alpha": 0.4} | given, rows, TARGET, sample_weight=weights
    )
    return cr.solve(model, rows, TARGET, sample_weight=weights).coef


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(("standardize", "intercept", "weights", "expected"), FROM_R)
def test_glmnet_leaves_out_constant_columns(standardize, intercept, weights, expected, form):
    rows = form(np.c_[SMALL, np.full(8, 0.1), np.full(8, 30), np.zeros(8)])
    coef = glmnet_coef(rows, weights, standardize=standardize, intercept=intercept)
    np.testing.assert_allclose(coef, [*expected[1:], 0, 0, 0], rtol=1e-7)


@pytest.mark.parametrize(
    ("standardize", "expected"),  # from glmnet 5.0
    [
        (False, [1.7980533028, 2.3279318569, 0, 2.2918839689]),
        (True, [1.9792968674, 2.8234399657, 0.87323701993, 0]),
    ],
)
def test_a_column_that_varies_only_in_a_row_of_weight_zero(standardize, expected):
    rows, weights = np.c_[SMALL, [5, *[2] * 7]], [0, *U[1:]]
    coef = glmnet_coef(rows, weights, standardize=standardize, intercept=False)
    np.testing.assert_allclose(coef, expected, rtol=1e-7)


def test_glmnet_standardizes_a_column_with_an_offset():
    np.testing.assert_allclose(glmnet_coef(SMALL + np.r_[1e8, 0, 0], U), FROM_R[5][3][1:], 1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array], ids=["dense", "sparse"])
def test_an_offset_does_not_change_a_spread(form):
    expected = SMALL.repeat(U, axis=0).std(axis=0)
    np.testing.assert_allclose(spreads(form(SMALL + np.r_[1e10, 0, 0]), np.array(U)), expected)


def test_what_glmnet_would_treat_otherwise_is_refused():
    with pytest.raises(ValueError, match="such as column 6"):
        cr.to_glmnet(cr.lasso(intercept=False), np.c_[X, np.ones(40)], y)
    with pytest.raises(ValueError, match="y is constant"):
        cr.to_glmnet(cr.ridge(), SMALL[:3], [0.1] * 3)


@pytest.mark.parametrize(
    ("convert", "given", "message"),
    [
        (cr.to_sklearn, cr.bridge(1.5), "no counterpart"),
        (cr.to_sklearn, cr.bridge(0.5), "no counterpart"),
        (cr.to_sklearn, cr.svr(1), "needs a C"),
        (cr.to_sklearn, cr.ridge(s=0), "no λ gives .* s=0"),
        (cr.to_sklearn, cr.lasso(constraints=lambda w: [w >= 1]), "constraints="),
        (cr.to_sklearn, cr.lasso(constraints=lambda w: [w <= 0]), "constraints="),
        (cr.to_sklearn, cr.lasso(constraints=lambda w: [w[0] >= 0]), "constraints="),
        (cr.to_sklearn, cr.lasso(constraints=lambda w: [w >= 0, w <= 1]), "constraints="),
        (cr.to_glmnet, cr.lasso(constraints=lambda w: [w >= 0]), "lower.limits"),
        (cr.to_glmnet, cr.lasso(basis=cr.PolynomialBasis(2)), "basis="),
        (cr.from_sklearn, svm.LinearSVR(), "penalizes its intercept"),
        (cr.from_glmnet, {"lam": 1}, "'lambda'"),
        (cr.from_glmnet, {"lambda": 1, "lower.limits": 0}, "lower.limits=0"),
        (cr.to_sklearn, cr.svr(1, C=1, intercept=False), "intercept=False"),
        (cr.to_sklearn, cr.svr(1, C=1, basis=cr.PolynomialBasis(2)), "basis="),
        (cr.from_sklearn, svm.SVR(kernel="sigmoid"), "'sigmoid'"),
        (cr.from_sklearn, linear_model.LogisticRegression(C=0), "C must be above 0"),
    ],
)
def test_what_has_no_counterpart_is_refused(convert, given, message):
    with pytest.raises(ValueError, match=message):
        convert(given, X, y)
