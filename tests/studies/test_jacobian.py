"""`jacobian` against formulas from the textbook, and against differences of refits."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from support import regression

import convexreg as cr
from convexreg.losses import Absolute, Huber, Logistic, Multinomial, Poisson
from convexreg.penalties import L1, FusedLasso, GroupLasso, MaxNorm, MultiTask, Slope

pytestmark = pytest.mark.filterwarnings("error:.*one-sided")

X, y = regression(24, 6, seed=2)
WIDE = regression(8, 14, seed=1)
RAW = X * [1e-3, 1, 1e3, 1e2, 1e-2, 10] + [0, 1e3, 1e6, 0, 0, 50]
WEIGHTS = {"sample_weight": np.arange(24) % 3}
COUNTS, CLASSES = np.exp(y / 8), np.digitize(y, np.quantile(y, [0.3, 0.6]))
GROUPS = GroupLasso([[0, 1], [2, 3], [4, 5]])


def lava(w, gamma):
    dense = cp.Variable(w.size)
    return cp.norm1(w - dense) + gamma * cp.sum_squares(dense), []


LAVA = cr.Penalty(lava, parameters={"gamma": 2.0})
AROUND = cr.Penalty(lambda w, centre: cp.norm1(w - centre), parameters={"centre": 0.2})
NUCLEAR = cr.Penalty(lambda w: cp.normNuc(cp.reshape(w, (2, 3), order="C")))
ON_A_BALL = cr.Penalized(MaxNorm(), 25, constraints=lambda w: [cp.norm2(w[1:]) <= 1])


def coefficients(model, X, y, **options):
    fit = cr.solve(model, X, y, method="auto", **options)
    return fit.dual_coef if fit.coef is None else fit.coef


def assert_close(found, expected, tol=2e-5):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=tol * np.abs(expected).max())


def test_the_lasso_moves_by_the_inverse_of_its_active_gram_matrix():
    fit = cr.solve(cr.lasso(lam=9), X, y)
    active = (X - X.mean(axis=0))[:, fit.active]
    slopes = -np.linalg.solve(active.T @ active, np.sign(fit.coef[fit.active]))
    assert 0 < len(fit.active) < 6
    assert_close(fit.jacobian("lam")[fit.active], slopes, 1e-10)
    assert_close(fit.jacobian("y")[fit.active], np.linalg.pinv(active), 1e-10)
    assert_close(fit.jacobian("s")[fit.active], slopes / (np.sign(fit.coef[fit.active]) @ slopes))
    assert not np.delete(pickle.loads(pickle.dumps(fit)).jacobian("lam"), fit.active).any()


@pytest.mark.parametrize(
    ("model", "name", "value", "data", "options"),
    [
        (cr.ridge(s=0.5), "s", 0.5, WIDE, {}),
        (cr.elastic_net(l1=2, l2=1), "l2", 1, WIDE, {}),
        (cr.bridge(1.5, s=1), "q", 1.5, (X, y), {}),
        (cr.Penalized(GROUPS, 12), "lam", 12, (sparse.csr_array(X), y), WEIGHTS),
        (cr.Penalized(Slope(np.linspace(2, 1, 14)), 1), "lam", 1, WIDE, {}),
        (cr.Penalized(NUCLEAR, 40), "lam", 40, (X, y), {}),
        (ON_A_BALL, "lam", 25, (X, y), {}),
        (cr.Constrained(LAVA, 1.5), "gamma", 2, (X, y), {}),
        (cr.Constrained(AROUND, 2), "centre", 0.2, (X, y), {}),
        (cr.ResidualConstrained(L1(), 30), "delta", 30, (X, y), {}),
        (cr.ResidualConstrained(AROUND, 22, loss=Huber()), "centre", 0.2, (X, y), {}),
        (cr.Penalized(GROUPS, 3, loss=Logistic()), "lam", 3, (RAW, y > 6), {"offset": X[:, 0]}),
        (cr.Penalized(LAVA, 3, standardize=True, unpenalized=[2]), "gamma", 2, (RAW, y), {}),
        (cr.Penalized(MultiTask(), 3, loss=Multinomial()), "lam", 3, (X, CLASSES), WEIGHTS),
        (cr.ridge(s=10, kernel=cr.RBFKernel(0.1)), "s", 10, (X, y), WEIGHTS),
        (cr.adaptive_lasso(lam=2), "gamma", 1, (X, y), {}),
    ],
    ids=lambda given: repr(given)[:30] if hasattr(given, "intercept") else "",
)
def test_along_a_number(model, name, value, data, options):
    step = 3e-4 * value
    above, below = (
        coefficients(model.replace(**{name: value + k * step}), *data, **options) for k in (1, -1)
    )
    assert_close(cr.solve(model, *data, **options).jacobian(name), (above - below) / (2 * step))


@pytest.mark.parametrize(
    ("model", "responses", "options"),
    [
        (cr.Constrained(GROUPS + FusedLasso(), 4, loss=Huber(2)), y, WEIGHTS),
        (cr.lasso(s=0.2, loss=Poisson()), COUNTS, {"offset": X[:, 3] / 9}),
        (cr.ResidualConstrained(GROUPS, 30), y, {}),
        (cr.Penalized(MultiTask(), 12), np.c_[y, y - X[:, 4]], {}),
        (cr.ridge(lam=0.3, kernel=cr.RBFKernel(0.1)), y, WEIGHTS),
    ],
    ids=["huber", "poisson", "third form", "two responses", "kernel"],
)
def test_along_y(model, responses, options):
    change = 1e-4 * np.random.default_rng(0).standard_normal(responses.shape)
    above, below = (coefficients(model, X, responses + k * change, **options) for k in (1, -1))
    found = cr.solve(model, X, responses, **options).jacobian("y")
    assert_close(np.tensordot(found, change, change.ndim), (above - below) / 2)


@pytest.mark.parametrize("name", ["lam", "s"])
def test_at_a_knot_it_is_the_slope_as_the_number_rises(name):
    knot = getattr(cr.path(cr.lasso(), X, y).knots[2], name)
    fit, step = cr.solve(cr.lasso(**{name: knot}), X, y), 1e-3 * knot
    with pytest.warns(UserWarning, match=f"one-sided.*{name} rises"):
        found = fit.jacobian(name)
    assert_close(found, (coefficients(cr.lasso(**{name: knot + step}), X, y) - fit.coef) / step)
    with pytest.warns(UserWarning, match="one-sided"):
        assert not fit.jacobian("y")[np.abs(fit.coef) < 1e-9].any()


def test_at_the_ends_of_a_range():
    fit, centred = cr.solve(cr.ridge(lam=0), X, y), X - X.mean(axis=0)
    with pytest.warns(UserWarning, match="lam rises"):
        assert_close(fit.jacobian("lam"), -np.linalg.solve(centred.T @ centred, fit.coef), 1e-4)
    model = cr.elastic_net(lam=0.3, alpha=1)
    fit = cr.solve(model, X, y)
    with pytest.warns(UserWarning, match="alpha falls"):
        found = fit.jacobian("alpha")
    assert_close(found, (fit.coef - coefficients(model.replace(alpha=0.9999), X, y)) / 1e-4, 1e-3)


def test_an_infinite_slope_is_no_number():
    """Ridge's w grows as √s."""
    with pytest.raises(cr.ConvergenceError, match="infinitely fast"):
        cr.solve(cr.ridge(s=0), X, y).jacobian("s")


@pytest.mark.parametrize(
    ("model", "name", "data", "message"),
    [
        (cr.lasso(lam=3), "lam", (np.c_[X, X[:, 0]], y), "not unique"),
        (cr.lasso(lam=3), "gamma", (X, y), "'lam', 's'.*got 'gamma'"),
        (cr.lasso(loss=Absolute()), "lam", (X, y), "smooth loss"),
        (cr.dantzig(), "lam", (X, y), "penalized form"),
        (cr.adaptive_lasso(), "y", (X, y), "FromData"),
        (cr.lasso(basis=StandardScaler()), "y", (X, y), "transformer"),
        (cr.ridge(loss=Multinomial()), "y", (X, CLASSES), "classes"),
        (cr.ridge(kernel=cr.RBFKernel(1)), "gamma", (X, y), "With a kernel"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_refusals_say_why(model, name, data, message):
    fit = cr.solve(model, *data)
    with pytest.raises(ValueError, match=message):
        fit.jacobian(name)


def test_a_loss_that_ties_the_rows_moves_as_on_whitened_data():
    whiten = np.eye(24)[1:] - 0.5 * np.eye(24)[:-1]
    model = cr.ridge(lam=3, loss=lambda r: cp.sum_squares(whiten @ r), intercept=False)
    plain = cr.ridge(lam=3, intercept=False)
    fit, known = cr.solve(model, X, y), cr.solve(plain, whiten @ X, whiten @ y)
    np.testing.assert_allclose(fit.jacobian("lam"), known.jacobian("lam"), atol=1e-8)
    np.testing.assert_allclose(fit.jacobian("y"), known.jacobian("y") @ whiten, atol=1e-8)
    tried = {"grid": [30, 3], "noise": 1}
    np.testing.assert_allclose(
        cr.select(model, X, y, **tried).df, cr.select(plain, whiten @ X, whiten @ y, **tried).df
    )
    with pytest.raises(ValueError, match="Pass noise="):
        cr.select(model, X, y, grid=[30, 3])


def test_an_intercept_that_the_loss_cannot_see_is_not_taken_off_df():
    fit = cr.solve(cr.lasso(lam=5, loss=lambda r: cp.sum_squares(cp.diff(r))), X, y)
    assert fit.df == pytest.approx(len(fit.active))
