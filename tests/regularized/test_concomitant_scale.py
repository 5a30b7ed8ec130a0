"""A penalty with a scale of its own is least at the tip of a cone, where x²/t is 0/0."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from support import regression

import convexreg as cr
from convexreg.conic.compiled import minimum
from convexreg.families.regularized import lambda_max
from convexreg.families.regularized.evaluation import ExpressionValue


def reverse_huber(w):
    scale, excess = cp.Variable(nonneg=True), cp.Variable(w.size)
    cost = w.size * scale + cp.norm1(w) + cp.quad_over_lin(excess, 2 * scale)
    return cost + 0.1 * cp.sum_squares(w), [excess >= cp.abs(w) - scale, excess >= 0]


@pytest.mark.parametrize("p", [2, 5, 8])
def test_its_least_value_is_exactly_zero(p):
    assert ExpressionValue(cr.Penalty(reverse_huber), p)(np.zeros(p)) == 0
    assert minimum(*reverse_huber(cp.Variable(p))) == 0


def test_the_origin_is_not_taken_where_it_is_forbidden():
    w = cp.Variable(2)
    assert minimum(cp.norm1(w), [w >= 1]) == pytest.approx(2)
    assert minimum(cp.norm1(w), [cp.norm2(w - [3, 0]) <= 1]) == pytest.approx(2)


def test_lam_max_is_refused_without_the_least_value(monkeypatch):
    monkeypatch.setattr("convexreg.families.regularized.family.minimum", lambda *_: np.nan)
    model = cr.Penalized(cr.Penalty(lambda w: cp.norm1(w - 1)))
    with pytest.raises(cr.ConvergenceError, match="least value"):
        cr.lam_max(model, *regression(20))


def k_support_and_lasso(w):
    shares = cp.Variable(w.size)
    squares = cp.hstack([cp.quad_over_lin(w[j], shares[j]) for j in range(w.size)])
    return cp.sum(squares) + cp.norm1(w), [shares >= 0, shares <= 1, cp.sum(shares) <= 3]


def test_a_square_adds_nothing_to_lam_max():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    lasso = cr.lasso(constraints=lambda w: [w[2] >= w[3], cp.sum(w[4:8]) == 0])
    both = lasso.replace(penalty=cr.Penalty(k_support_and_lasso))
    assert cr.lam_max(both, X, y) == pytest.approx(cr.lam_max(lasso, X, y), rel=1e-9)


def test_a_rough_way_down_does_not_overshoot_lam_max(monkeypatch):
    model, data = cr.lasso(constraints=lambda w: [w >= 0]), regression(20)
    top, exact = cr.lam_max(model, *data), lambda_max._way_down
    monkeypatch.setattr(lambda_max, "_way_down", lambda *given: 1.5 * exact(*given))
    assert cr.lam_max(model, *data) == pytest.approx(top, rel=1e-4)
