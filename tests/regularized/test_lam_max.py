"""λ_max of users' penalties, from the optimality conditions and with no search over budgets."""

import math

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from support import regression

import convexreg as cr
from convexreg.families.regularized import lambda_max, multipliers

X, y = regression(41)  # an odd count, so that a median is unique
RAW = X * np.logspace(-3, 3, 6) + 5, 1e4 * y


def written(expression, **options):
    return cr.Penalized(cr.Penalty(expression), **options)


@pytest.fixture(autouse=True)
def no_search(monkeypatch):
    monkeypatch.delattr(multipliers, "one_sided_limit")


def k_support(w):
    """The norm: the least (t + Σwⱼ²/θⱼ)/2 over θⱼ ≤ t and Σθⱼ ≤ 2t."""
    t, share = cp.Variable(), cp.Variable(w.size)
    squares = sum(cp.quad_over_lin(w[j], share[j]) for j in range(w.size))
    return (t + squares) / 2, [share <= t, cp.sum(share) <= 2 * t]


def squared_k_support(w):
    share = cp.Variable(w.size)
    squares = sum(cp.quad_over_lin(w[j], share[j]) for j in range(w.size))
    return squares, [share <= 1, cp.sum(share) <= 2]


def with_a_part(expression):
    return lambda w: (expression(w, cp.Variable(w.size)), [])


FINITE = {
    "below zero": written(lambda w: cp.norm1(cp.diff(w)) - 3),
    "a part that is not 0 at w = 0": written(
        with_a_part(lambda w, v: cp.norm1(w - v) + 2 * cp.norm2(v - 1) + 3 * cp.norm1(w))
    ),
    "sparse fused": written(lambda w: cp.norm1(w) + cp.norm1(cp.diff(w))),
    "nearly isotonic": written(lambda w: cp.sum(cp.pos(cp.diff(w)))),
    "toward a prior": written(lambda w: cp.norm1(w - np.arange(6))),
    "dead zone": written(lambda w: cp.sum(cp.pos(cp.abs(w) - 0.1))),
    "nested groups": written(lambda w: cp.norm2(w) + cp.norm2(w[3:])),
    "monotone": cr.lasso(constraints=lambda w: [cp.diff(w) >= 0, cp.norm2(w) <= 1e9]),
    "fused, absolute loss": cr.Penalized(cr.penalties.FusedLasso(), loss=cr.losses.Absolute()),
}


@pytest.mark.parametrize("data", [(X, y), RAW], ids=["standard", "raw"])
@pytest.mark.parametrize("name", FINITE)
def test_the_solution_stops_changing_there(name, data):
    model = FINITE[name]
    top = cr.lam_max(model, *data)
    below, above, far = (
        cr.solve(model.replace(lam=k * top), *data).predict(data[0]) / data[1].std()
        for k in (0.999, 1.001, 5)
    )
    np.testing.assert_allclose(above, far, atol=1e-9)
    assert np.abs(below - far).max() > 1e-7


@pytest.mark.parametrize(
    "expression",
    [
        lambda w: cp.sum(cp.huber(w)),
        lambda w: cp.square(cp.norm1(w)),
        lambda w: (-cp.sum(cp.entr(w)), [w >= 0]),
        lambda w: cp.log_sum_exp(cp.hstack([w, -w])),
        with_a_part(lambda w, v: cp.norm1(w - v) + cp.sum_squares(v)),
        squared_k_support,
    ],
    ids=["Huber", "a squared norm", "entropy", "soft maximum", "lava", "squared k-support"],
)
def test_a_penalty_that_is_flat_at_its_least_has_none(expression):
    assert cr.lam_max(written(expression), X, y) == math.inf


def test_that_of_the_k_support_norm_is_its_dual_norm():
    largest = np.sort(np.abs(X.T @ (y - y.mean())))[-2:]
    assert cr.lam_max(written(k_support), X, y) == pytest.approx(np.linalg.norm(largest))


def test_it_is_zero_where_the_constraints_fix_the_penalty():
    assert cr.lam_max(cr.lasso(constraints=lambda w: [w >= 0, cp.sum(w) == 1]), X, y) == 0


def test_separable_classes_have_one_though_no_fit_exists_at_zero():
    labels = X[:, 0] > 0
    expected = np.abs(X.T @ (labels - labels.mean())).max()
    assert cr.lam_max(cr.lasso(loss=cr.losses.Logistic()), X, labels) == pytest.approx(expected)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", [cr.losses.Logistic(), cr.losses.Poisson(), cr.losses.Huber(0.2)])
def test_a_smooth_loss_needs_only_its_gradient(loss, intercept, monkeypatch):
    monkeypatch.delattr(lambda_max, "lam_max")
    model, options = cr.lasso(loss=loss, intercept=intercept), {"sample_weight": np.arange(41) % 3}
    data = X + 5, 1.0 * (y > np.median(y))
    top = cr.lam_max(model, *data, **options)
    above, below = (cr.solve(model.replace(lam=k * top), *data, **options) for k in (1.001, 0.999))
    assert not above.coef.any()
    assert below.coef.any()


@pytest.mark.parametrize("loss", [cr.losses.Hinge(), cr.losses.Absolute()], ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_a_group_that_a_constraint_keeps_from_zero_never_stops_turning(loss, seed, monkeypatch):
    monkeypatch.undo()
    rows, target = regression(12, 5, seed=seed)
    groups = cr.penalties.GroupLasso([[0, 1], [2, 3, 4]])
    model = cr.Penalized(groups, loss=loss, constraints=lambda w: [cp.sum(w) == 1], intercept=False)
    assert cr.lam_max(model, rows, target > np.median(target)) == math.inf


@pytest.mark.parametrize("loss", [cr.losses.Hinge(), cr.losses.Logistic()], ids=repr)
def test_the_search_needs_no_fit_at_zero_either(loss, monkeypatch):
    monkeypatch.undo()
    model = written(cp.norm_inf, loss=loss, constraints=lambda w: [cp.sum(w) == 1])
    data = X[:, :3], X[:, 0] > 0
    top = cr.lam_max(model, *data)
    above, below = (cr.solve(model.replace(lam=k * top), *data).coef for k in (1.001, 0.999))
    np.testing.assert_allclose(above, 1 / 3)
    assert np.ptp(below) > 1e-6


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_long_trend_filter_has_the_largest_running_sum_of_its_polynomials_residuals(order):
    t = np.linspace(-1, 1, 3000)
    signal = np.sin(5 * t) + np.random.default_rng(0).standard_normal(len(t))
    sums = signal - np.polyval(np.polyfit(t, signal, order - 1), t)
    for _ in range(order):
        sums = np.cumsum(sums)
    model = cr.Penalized(cr.Penalty(lambda w: cp.norm1(cp.diff(w, order))), intercept=False)
    found = cr.lam_max(model, sparse.eye_array(len(t)), signal)
    assert found == pytest.approx(np.abs(sums).max(), rel=1e-6)
