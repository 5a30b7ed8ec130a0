"""The error by which held-out rows are scored, against scikit-learn's metrics and plain loops."""

import functools

import cvxpy as cp
import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import KFold
from support import regression

import convexreg as cr
from convexreg.estimators import ConvexRegressor
from convexreg.losses import Hinge, LogCosh, Logistic, Quantile

X, y = regression(30, 4, noise=2)
LABELS = y > np.median(y)
FOLDS = KFold(2)


def tuned(loss, y=y, **options):
    return cr.cross_validate(cr.lasso(loss=loss), X, y, **{"grid": [1], "cv": FOLDS} | options)


def pinball(r):
    return cp.maximum(0.9 * r, -0.1 * r)


@pytest.mark.parametrize(
    "loss",
    [
        Quantile(0.9),
        pinball,
        lambda r: pinball(r) / r.size,
        lambda r: cp.sum(pinball(r)),
        lambda r: cp.sum(pinball(r)) / r.size,
        cr.FromData(lambda X, y: Quantile(0.9)),
    ],
)
def test_a_quantile_is_scored_by_its_own_loss_however_it_is_written(loss):
    theirs = tuned(loss, scoring=functools.partial(metrics.mean_pinball_loss, alpha=0.9))
    np.testing.assert_allclose(tuned(loss).scores, 2 * theirs.scores)


@pytest.mark.parametrize(
    ("loss", "by_row"),
    [
        (lambda r: cp.square(r) + 3 * cp.square(cp.neg(r)), lambda r: r**2 * (1 + 3 * (r < 0))),
        (lambda r: cp.exp(r / 3) - r / 3, lambda r: np.expm1(r / 3) - r / 3),
    ],
)
def test_expectiles_and_linex_are_scored_by_themselves(loss, by_row):
    theirs = tuned(loss, scoring=lambda y, predicted: by_row(y - predicted).mean())
    np.testing.assert_allclose(tuned(loss).scores, 2 * theirs.scores)


def test_a_loss_with_a_number_for_each_row_scores_each_by_its_own():
    def by_size(X, y):
        return lambda r: cp.multiply(1 + X[:, 0] ** 2, pinball(r))

    u, expected = 1 + X[:, 0] ** 2, []
    for train, test in FOLDS.split(X):
        model = cr.lasso(lam=0.5, loss=Quantile(0.9))
        r = y[test] - cr.solve(model, X[train], y[train], sample_weight=u[train]).predict(X[test])
        expected.append(2 * np.mean(u[test] * np.maximum(0.9 * r, -0.1 * r)))
    np.testing.assert_allclose(tuned(cr.FromData(by_size)).scores[:, 0], expected, rtol=1e-6)
    with pytest.raises(ValueError, match=r"each of the 30 rows.*FromData"):
        tuned(by_size(X, y))


@pytest.mark.parametrize(
    ("loss", "grid"),
    [
        (Quantile(0.5), [1]),
        (LogCosh(), [1]),
        (cp.norm2, [1]),
        (Quantile(0.9), {"tau": [0.5, 0.9]}),
        (Quantile(0.9), {"lam": [1], "tau": [0.1, 0.9]}),
    ],
)
def test_a_model_with_no_aim_off_the_centre_is_scored_by_squared_error(loss, grid):
    assert tuned(loss, grid=grid).scoring == "mse"


def test_rivals_need_the_same_aim():
    upper = cr.lasso(lam=1, loss=Quantile(0.9))
    assert (
        cr.cross_validate([upper, cr.ridge(lam=1, loss=pinball)], X, y, cv=2).scoring == "deviance"
    )
    for rivals in ({"a": upper, "b": cr.ridge()}, [upper, upper.replace(loss=Quantile(0.1))]):
        with pytest.raises(ValueError, match="different losses"):
            cr.cross_validate(rivals, X, y, cv=2)


@pytest.mark.parametrize("loss", [Quantile(0.9), cr.FromData(lambda X, y: Quantile(0.9))])
def test_a_simulation_tunes_a_quantile_by_its_own_loss(loss):
    rng, model = np.random.default_rng(0), cr.lasso(loss=loss)
    x = rng.uniform(0, 4, (200, 1))
    fan = 2 * x[:, 0] * rng.standard_normal(200)  # its mean has no slope, but its quantiles do
    path = cr.path(model, x[:100], fan[:100])
    errors = [metrics.mean_pinball_loss(fan[100:], at, alpha=0.9) for at in path.predict(x[100:])]
    study = cr.compare_penalties(model, draw=lambda rng: (x, fan, [0]), repeats=2)
    assert 2 < study.scores["distance"].max() == pytest.approx(path.coef[np.argmin(errors), 0])


def test_the_estimator_scores_a_quantile_by_its_own_loss():
    u = np.arange(30) % 3
    fitted = ConvexRegressor(cr.lasso(loss=Quantile(0.9))).fit(X, y)
    theirs = metrics.d2_pinball_score(y.repeat(u), fitted.predict(X).repeat(u), alpha=0.9)
    assert fitted.score(X, y, u) == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize("loss", [Logistic(), Hinge(), cr.FromData(lambda X, y: Logistic())])
@pytest.mark.parametrize("coded", [LABELS, 1 * LABELS, 2 * LABELS - 1])
def test_a_scoring_function_does_not_see_how_classes_are_coded(loss, coded):
    ours = tuned(loss, LABELS, scoring="mse")
    theirs = tuned(loss, coded, scoring=metrics.mean_squared_error)
    np.testing.assert_allclose(theirs.scores, ours.scores)


@pytest.mark.parametrize("other", [cr.svc(C=1), cr.ridge(lam=1)])
def test_a_probability_and_a_margin_are_not_compared_by_squared_error(other):
    with pytest.raises(ValueError, match="cannot be compared"):
        cr.cross_validate([cr.ridge(loss=Logistic()), other], X, 2 * LABELS - 1, scoring="mse")
