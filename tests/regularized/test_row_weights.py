"""A weight of 2 is the row twice and a weight of 0 is no row, or the fit is refused."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    MinMaxScaler,
    PolynomialFeatures,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from support import regression

import convexreg as cr
from convexreg.losses import Huber, Loss, PredictionLoss, Squared
from convexreg.penalties import L1

X, y = regression(30, 3)
COUNTS = np.arange(30) % 4
SHARES = np.random.default_rng(0).uniform(0.2, 2, 30) * (COUNTS > 0)
y = np.where(COUNTS, y, -500)


def by_leverage(X, y):
    trust = 1 / (1 + ((X - X.mean(axis=0)) ** 2).sum(axis=1))
    return lambda r: cp.multiply(trust, cp.huber(r)) / r.size


def by_size(X, y):
    scale = 1 + abs(y - y.mean())
    return PredictionLoss(lambda eta, y: cp.square(y - eta) / scale)


def by_spread(X, y):
    return L1(X.std(axis=0))


MODELS = {
    "mean": cr.lasso(lam=0.3, loss=lambda r: cp.abs(r) / r.size + cp.square(r) / r.size),
    "root": cr.lasso(loss=lambda r: cp.huber(r) / np.sqrt(r.size)),
    "mean of predictions": cr.ridge(loss=PredictionLoss(lambda e, y: cp.square(y - e) / len(y))),
    "budget": cr.lasso(s=1, loss=lambda r: cp.square(r) / r.size),
    "third form": cr.ResidualConstrained(L1(), 3, loss=lambda r: cp.square(r) / r.size),
    "built loss": cr.lasso(loss=cr.FromData(lambda X, y: Huber(y.std() / 9))),
    "built mean": cr.lasso(loss=cr.FromData(lambda X, y: lambda r: cp.square(r) / len(y))),
    "a number a row": cr.lasso(lam=0.05, loss=cr.FromData(by_leverage)),
    "a number a prediction": cr.lasso(loss=cr.FromData(by_size)),
    "built penalty": cr.Penalized(cr.FromData(by_spread), 9),
    "built constraints": cr.ridge(constraints=cr.FromData(lambda X, y: lambda w: w <= X.std())),
    "adaptive": cr.adaptive_lasso(loss=Huber(0.5)),
    "components": cr.ridge(basis=make_pipeline(StandardScaler(), PCA(2))),
    "medians": cr.ridge(lam=9, basis=RobustScaler()),
    "knots": cr.ridge(basis=SplineTransformer(knots="quantile")),
    "centres": cr.ridge(basis=cr.RadialBasis(4, 2)),
}


@pytest.mark.parametrize("weights", [COUNTS, 1 * (COUNTS > 0)], ids=["counts", "mask"])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_weights_are_repeated_rows(model, weights):
    weighted = cr.solve(model, X, y, sample_weight=weights)
    repeated = cr.solve(model, X.repeat(weights, axis=0), y.repeat(weights))
    assert repeated.coef.any()
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-6)
    assert weighted.objective == pytest.approx(repeated.objective)


@pytest.mark.parametrize("name", ["mean", "mean of predictions", "a number a row"])
def test_both_sides_of_the_comparator_weigh_alike(name):
    assert cr.compare(MODELS[name], X, y, sample_weight=COUNTS).verdict == "agree"


def test_a_mean_loss_divides_by_the_total_weight():
    model = cr.lasso(lam=0.3, loss=lambda r: cp.square(r) / (2 * r.size))
    peer = Lasso(0.3, tol=1e-13).fit(X, y, sample_weight=SHARES)
    np.testing.assert_allclose(cr.solve(model, X, y, sample_weight=SHARES).coef, peer.coef_)


def test_a_function_that_takes_the_weights_gets_each_counted_row_once():
    def halved(X, y, sample_weight):
        assert len(y) == len(sample_weight) == np.count_nonzero(SHARES)
        return lambda r: cp.multiply(np.full(len(y), 0.5), cp.square(r))

    fits = [
        cr.solve(cr.lasso(loss=loss), X, y, sample_weight=SHARES)
        for loss in (cr.FromData(halved), None)
    ]
    np.testing.assert_allclose(fits[0].coef, fits[1].coef)


@pytest.mark.parametrize(
    "model",
    [
        cr.Penalized(cr.FromData(lambda X, y: L1(np.ptp(X, axis=0)))),
        cr.ridge(basis=make_pipeline(MinMaxScaler(), PolynomialFeatures(2))),
        cr.ridge(basis=make_pipeline(StandardScaler(), PolynomialFeatures(2))),
        cr.ridge(basis=np.tanh),
    ],
    ids=["range", "transformer", "takes weights", "function"],
)
def test_weights_need_not_be_whole_where_they_are_read_or_do_not_matter(model):
    halved = cr.solve(model.replace(lam=0.5), X, y, sample_weight=COUNTS / 2)
    repeated = cr.solve(model, X.repeat(COUNTS, axis=0), y.repeat(COUNTS))
    np.testing.assert_allclose(halved.coef, repeated.coef, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"loss": lambda r: cp.square(r) / (r.size - 1)}, COUNTS),
        ({"loss": lambda r: cp.huber(r, r.size / 10)}, COUNTS),
        ({"loss": lambda r: cp.square(r - cp.sum(r) / r.size / 2)}, COUNTS),
        ({"loss": lambda r: cp.square(np.tri(30) @ r)}, COUNTS),
        ({"loss": PredictionLoss(lambda eta, y: cp.square(y - eta) / y.var())}, COUNTS + 1),
        ({"loss": cr.FromData(by_leverage)}, SHARES),
        ({"penalty": cr.FromData(by_spread)}, SHARES),
        ({"penalty": cr.FromData(by_spread)}, COUNTS * 1e9),
        ({"basis": PCA(2)}, SHARES),
        ({"basis": make_pipeline(Binarizer(), TargetEncoder(target_type="continuous"))}, COUNTS),
        ({"basis": lambda X: X / X.std(axis=0)}, COUNTS),
    ],
)
def test_what_cannot_be_weighted_is_refused(options, weights):
    with pytest.raises(ValueError, match=r"sample_weight.*would not be the row twice"):
        cr.solve(cr.Penalized(L1()).replace(**options), X, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("loss", "growth"),
    [
        (Huber(), 1),
        (Squared(mean=True), 0),
        (Loss(cp.norm2), 0.5),
        (Loss(lambda r: cp.norm1(r) + 1e3), 1),
        (Loss(lambda r: cp.pos(cp.abs(r) - 50) / r.size), 0),
        (PredictionLoss(lambda e, y: (cp.exp(e) - cp.multiply(y, e - np.log(y))) / len(y)), 0),
    ],
)
def test_a_loss_says_how_it_grows_with_the_rows(loss, growth):
    assert loss.growth == growth


@pytest.mark.parametrize("name", ["mean of predictions", "built penalty", "built loss"])
def test_the_derived_dual_weighs_alike(name):
    dual, _ = cr.derive(MODELS[name], weighted=True).dual_problem(X, y, sample_weight=COUNTS)
    repeated = cr.solve(MODELS[name], X.repeat(COUNTS, axis=0), y.repeat(COUNTS))
    assert dual.solve(solver="CLARABEL") == pytest.approx(repeated.objective, rel=1e-5)
