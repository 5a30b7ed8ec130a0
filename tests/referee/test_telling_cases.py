"""No check passes without a case that could fail it, and no rule is printed that only fits."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import xlogy
from sklearn.linear_model import Lasso

import convexreg as cr

MIXING = np.random.default_rng(0).standard_normal((2, 4))


def indicator(inside):
    return 0.0 if inside else np.inf


def on_simplex(z, radius):
    """The simplex, shrunk or grown about its centre."""
    return z.sum() == 1 and z.min() >= (1 - radius) / len(z)


def image_of_ball(D, order):
    """The conjugate of ‖Dw‖ is 0 where z = Dᵀu for some u in the dual ball."""

    def conjugate(z, radius):
        u = np.linalg.lstsq(D(len(z)).T, z)[0]
        on_plane = np.abs(D(len(z)).T @ u - z).max() < 1e-12
        return indicator(on_plane and np.linalg.norm(u, order) <= radius)

    return conjugate


def differences(k):
    return lambda p: np.diff(np.eye(p), k, axis=0)


THIN = {
    "log-sum-exp": (
        cr.Penalty(cp.log_sum_exp, size=3),
        lambda z, r: xlogy(z, z).sum() if on_simplex(z, r) else np.inf,
    ),
    "max": (cr.Penalty(cp.max), lambda z, r: indicator(on_simplex(z, r))),
    "differences": (
        cr.Penalty(lambda w: cp.norm1(cp.diff(w))),
        image_of_ball(differences(1), np.inf),
    ),
    "second differences": (
        cr.Penalty(lambda w: cp.norm1(cp.diff(w, 2)), size=5),
        image_of_ball(differences(2), np.inf),
    ),
    "null space": (
        cr.Penalty(lambda w: cp.norm2(MIXING @ w), size=4),
        image_of_ball(lambda p: MIXING, 2),
    ),
    "one pair": (
        cr.Penalty(lambda w: 0.3 * cp.abs(w[0] - w[1]), size=3),
        lambda z, r: indicator(z[0] == -z[1] and z[2] == 0 and abs(z[0]) <= 0.3 * r),
    ),
}


@pytest.mark.parametrize(("penalty", "conjugate"), THIN.values(), ids=THIN)
def test_a_thin_domain_is_probed_from_inside(penalty, conjugate):
    assert cr.check_conjugate(lambda z: conjugate(z, 1), penalty)
    assert not cr.check_conjugate(lambda z: conjugate(z, 0.8), penalty)
    nowhere = cr.check_conjugate(lambda z: np.inf, penalty)
    assert "infinite everywhere" in nowhere.diagnosis
    assert nowhere.counterexample["true"] < np.inf


def test_a_domain_of_one_point():
    linear = cr.Penalty(lambda w: 0.3 * cp.sum(w), size=3)
    assert cr.check_conjugate(lambda z: indicator((z == 0.3).all()), linear)
    assert not cr.check_conjugate(lambda z: np.inf, linear)


def test_a_huge_number_is_not_infinity():
    result = cr.check_conjugate(
        lambda z: 1e300 * (np.abs(z).max() > 1), cr.Penalty(cp.norm1, size=2)
    )
    assert "stands in for np.inf" in result.diagnosis


def soft(v, t):
    return v - np.clip(v, -t, t)


def dead_zone(width):
    return cr.Penalty(lambda w: cp.sum(cp.pos(cp.abs(w) - width)), size=3)


@pytest.mark.parametrize(
    ("penalty", "prox"),
    [
        (cr.Penalty(lambda w: 1e-12 * cp.norm1(w), size=3), lambda v, t: soft(v, 1e-12 * t)),
        (dead_zone(1e8), lambda v, t: v - np.clip(soft(v, 1e8), -t, t)),
    ],
)
def test_a_prox_is_probed_where_the_penalty_shows(penalty, prox):
    assert cr.check_prox(prox, penalty)
    assert not cr.check_prox(lambda v, t: v, penalty)


def solving(**changes):
    def solver(X, y, model):
        fit = cr.solve(model.replace(**changes), X, y)
        return fit.coef, fit.intercept

    return solver


def loss_gradient(X, y, w, b, model):
    r = 2 * model.loss.factor(len(y)) * (X @ w + b - y)
    return X.T @ r, r.sum()


DROWNED = cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) + 1e12, size=3))


@pytest.mark.parametrize(
    ("check", "model"),
    [
        (cr.check_solver, cr.ridge(constraints=lambda w: [w == 0])),
        (cr.check_dual, cr.ridge(constraints=lambda w: [w == 0])),
        (cr.check_solver, DROWNED),
        (cr.check_gradient, DROWNED),
        (cr.check_gradient, cr.Penalized(dead_zone(1e8))),
    ],
)
def test_a_check_that_could_not_fail_says_so(check, model):
    with pytest.raises(ValueError, match="cannot judge f"):
        check(loss_gradient, model)


def test_a_large_constant_hides_no_wrong_answer():
    model = cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) + 1e5, size=3))
    assert not cr.check_solver(lambda X, y, model: (0 * X[0], 0.0), model)


def test_a_constraint_that_seldom_binds_cannot_be_ignored_unseen():
    model = cr.ridge(constraints=lambda w: [w[0] <= 1e7])
    assert cr.check_solver(solving(), model)
    assert not cr.check_solver(solving(constraints=None), model)


def ista_without_the_step_in_its_threshold(X, y, model):
    A, w = X - X.mean(axis=0), np.zeros(X.shape[1])
    step = 1 / np.linalg.norm(A, 2) ** 2
    for _ in range(500):
        w = soft(w + step * A.T @ (y - A @ w), model.lam)
    return w, np.mean(y - X @ w)


def test_a_step_left_out_of_the_threshold_is_named():
    result = cr.check_solver(ista_without_the_step_in_its_threshold, cr.lasso())
    assert "the step is left out of the threshold" in result.diagnosis
    assert result.lam_factor is None


def lasso_at(factor, X, y, model):
    fit = Lasso(factor(X) * model.lam / len(y), tol=1e-10).fit(X, y)
    return fit.coef_, fit.intercept_


@pytest.mark.parametrize(
    "factor",
    [
        lambda X: np.sum(X**2),
        lambda X: 2 + (len(X) > 41),
    ],
)
def test_a_factor_that_follows_no_known_rule_gets_none(factor):
    result = cr.check_solver(partial(lasso_at, factor), cr.lasso())
    assert "by no rule" in result.diagnosis or "no explanation" in result.diagnosis
    assert result.lam_factor is None


def test_a_gradient_rule_must_hold_on_fresh_problems():
    def gradient(X, y, w, b, model):
        dw, db = loss_gradient(X, y, w, b, model)
        return dw + (2 + (len(y) > 41)) * model.lam * np.sign(w), db

    assert "no explanation" in cr.check_gradient(gradient, cr.lasso()).diagnosis
