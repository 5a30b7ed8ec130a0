"""Parts that are built from the rows being fitted."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from support import regression

import convexreg as cr
from convexreg.losses import Huber, Logistic, Squared
from convexreg.penalties import L1, SquaredL2

X, y = regression(24, 4)
TRAIN, TEST = np.arange(18), np.arange(18, 24)
SPLIT = [(TRAIN, TEST)]


def by_spread(X, y):
    return L1(X.std(axis=0))


def nearby(X, y):
    return lambda w: [cp.abs(X @ w - (X @ w)[0] - y + y[0]) <= np.ptp(y) / 2]


def robust(X, y):
    return Huber(y.std() / 10)


def held_out_error(model):
    return np.mean((cr.solve(model, X[TRAIN], y[TRAIN]).predict(X[TEST]) - y[TEST]) ** 2)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_the_adaptive_lasso_is_a_lasso_on_rescaled_columns(gamma):
    scales = np.abs(LinearRegression().fit(X, y).coef_) ** gamma
    peer = Lasso(3 / len(y), tol=1e-14, max_iter=100_000).fit(X * scales, y)
    fit = cr.solve(model := cr.adaptive_lasso(lam=3, gamma=gamma), X, y)
    np.testing.assert_allclose(fit.coef, scales * peer.coef_, atol=1e-9)
    assert fit.model == model == pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(cr.solve(model.replace(s=fit.s), X, y).lam, 3, rtol=1e-6)


def test_a_zero_of_the_pilot_stays_zero():
    pilot = cr.lasso(lam=40)
    kept = cr.solve(pilot, X, y).active
    fit = cr.solve(cr.adaptive_lasso(lam=0, pilot=pilot), X, y)
    assert 0 < len(kept) == fit.df < 4
    np.testing.assert_array_equal(fit.active, kept)
    np.testing.assert_allclose(fit.coef[kept], LinearRegression().fit(X[:, kept], y).coef_)
    path = cr.path(cr.adaptive_lasso(pilot=pilot), X[:, ::-1], y)
    assert sorted(3 - knot.column for knot in path.knots) == list(kept)
    np.testing.assert_array_equal(path.df, np.count_nonzero(path.coef, axis=1))
    again = cr.solve(path.model.replace(lam=path.grid[20]), X[:, ::-1], y)
    np.testing.assert_allclose(path.predict(X)[20], again.predict(X))
    assert not cr.path(cr.adaptive_lasso(pilot=cr.lasso(lam=1e9)), X, y).coef.any()


def test_without_an_intercept_a_column_of_ones_is_not_pinned():
    fit = cr.solve(cr.adaptive_lasso(lam=1, intercept=False), np.c_[np.ones(24), X], y)
    assert fit.coef[0] > 3


@pytest.mark.parametrize("level", [{"lam": 2}, {"s": 1}, {"s": 0}])
def test_an_infinite_weight_is_a_column_left_out(level):
    pinned, rest = (cr.Penalized(L1(c)).replace(**level) for c in ([np.inf, 1, 0, 2], [1, 0, 2]))
    fit, without = cr.solve(pinned, X, y), cr.solve(rest, X[:, 1:], y)
    assert fit.coef[0] == 0
    np.testing.assert_allclose(fit.coef[1:], without.coef, atol=1e-9)
    assert pinned.penalty.value([1, 0, 0, 0]) == np.inf
    assert not cr.certify(pinned, X, y, fit.coef + np.eye(4)[0] * 1e-3).optimal


@pytest.mark.parametrize(
    ("part", "function"), [("penalty", by_spread), ("loss", robust), ("constraints", nearby)]
)
def test_each_part_sees_the_training_rows_alone(part, function):
    seen = set()

    def recorded(X, y):
        seen.add(len(y))
        return function(X, y)

    model = cr.Penalized(L1(), 40).replace(**{part: cr.FromData(recorded)})
    scores = cr.cross_validate(model, X, y, grid=[40], cv=SPLIT).scores
    by_hand = cr.Penalized(L1(), 30).replace(**{part: function(X[TRAIN], y[TRAIN])})
    assert seen == {18}
    assert scores.item() == pytest.approx(held_out_error(by_hand))
    assert "recorded(" in str(model)


def test_a_mean_loss_from_data_keeps_its_price_in_a_fold():
    model = cr.lasso(loss=cr.FromData(lambda X, y: Squared(mean=True)))
    scores = cr.cross_validate(model, X, y, grid=[1], cv=SPLIT).scores
    assert scores.item() == pytest.approx(held_out_error(cr.lasso(loss=Squared(mean=True))))


def test_a_classifier_from_data_is_split_scored_and_read_as_one():
    labels, plain = y > np.median(y), cr.ridge(loss=Logistic())
    model = plain.replace(loss=cr.FromData(lambda X, y: Logistic()))
    ours, theirs = (cr.cross_validate(m, X, labels, grid=[1], cv=2) for m in (model, plain))
    np.testing.assert_allclose(ours.scores, theirs.scores)
    assert 0 < cr.solve(model, X, labels).predict_mean(X).min() < 0.5


def test_every_verb_builds_it():
    model = cr.Penalized(2 * cr.FromData(by_spread) + SquaredL2(), 3)
    built = cr.Penalized(2 * by_spread(X, y) + SquaredL2(), 3)
    coef = cr.solve(built, X, y).coef
    assert cr.lam_max(model, X, y) == pytest.approx(cr.lam_max(built, X, y))
    assert cr.formulate(model, X, y).problem.solve() == pytest.approx(
        cr.solve(built, X, y).objective
    )
    np.testing.assert_allclose(cr.path(model, X, y, grid=[3]).coef[0], coef, atol=1e-8)
    assert cr.certify(model, X, y, coef).optimal
    assert not cr.certify(model, X, y, 1.1 * coef).optimal
    assert cr.equivalence(model, X, y).holds
    assert cr.compare(model, X, y, methods=["clarabel", "proximal_gradient"]).verdict == "agree"
    scaled = cr.to_sklearn(cr.Penalized(cr.FromData(lambda X, y: len(y) * L1())), X, y)
    assert scaled.alpha == pytest.approx(1)


def test_the_estimator_builds_it_in_each_of_scikit_learns_folds():
    estimator = cr.estimators.ConvexRegressor(cr.adaptive_lasso()).set_params(model__lam=2)
    theirs = cross_val_score(estimator, X, y, cv=KFold(4), scoring="neg_mean_squared_error")
    assert -theirs[-1] == pytest.approx(held_out_error(cr.adaptive_lasso(lam=2)))


def test_it_gets_the_features_of_a_basis_and_the_weights_that_it_names():
    calls, u = [], np.r_[0, np.full(23, 2.0)]

    def recorded(X, y, sample_weight):
        calls.append((X.shape, sample_weight.sum()))
        X[:] = y[:] = 0
        return L1()

    model = cr.Penalized(cr.FromData(recorded), basis=cr.PolynomialBasis(2))
    assert cr.solve(model, X, y, sample_weight=u).coef.any()
    assert calls == [((23, 14), 46)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cr.FromData(L1()), "must be a function"),
        (lambda: cr.FromData(lambda w: w), r"callable as f\(X, y\)"),
        (lambda: cr.FromData(by_spread).value([1.0]), "built from the data"),
        (lambda: cr.solve(cr.Penalized(cr.FromData(lambda X, y: X[0])), X, y), "for a penalty"),
        (lambda: cr.solve(cr.lasso(loss=cr.FromData(by_spread)), X, y), "for a loss"),
        (lambda: cr.adaptive_lasso(pilot=LinearRegression()), "pilot must be a model"),
        (lambda: cr.solve(cr.adaptive_lasso(pilot=cr.local(span=1)), X, y), "has none"),
        (lambda: cr.adaptive_lasso(gamma=-1), "gamma must be"),
        (lambda: L1([1, np.nan]), "weights must be"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
