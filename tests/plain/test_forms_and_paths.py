"""Any inequality as a penalty, and a path along any parameter."""

import math

import cvxpy as cp
import numpy as np
import pytest
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import lasso_path
from support import regression

import convexreg as cr

X, y = regression(30, 5)
w = cp.Variable(5, name="w")
FIT = cp.sum_squares(y - X @ w) / 60


def test_a_budget_has_the_lam_of_the_lasso_that_spends_it():
    coef = lasso_path(X, y, alphas=[0.4], tol=1e-14)[1][:, 0]
    budget = cp.norm1(w) <= np.abs(coef).sum()
    match = cr.equivalence(cp.Problem(cp.Minimize(FIT), [budget]), budget)
    assert match.holds
    assert match.lam_range == pytest.approx((0.4, 0.4))
    assert match.s_range == pytest.approx([np.abs(coef).sum()] * 2)
    assert match.twin.variables["w"] == pytest.approx(coef, rel=1e-7, abs=0)
    assert "twin" in repr(match)


def test_a_slack_constraint_costs_nothing():
    budget = cp.norm1(w) <= 1e3
    match = cr.equivalence(cp.Problem(cp.Maximize(-FIT), [budget]), constraint=budget)
    assert match.lam_range == (0, 0)
    assert match.s_range == (pytest.approx(np.abs(np.linalg.lstsq(X, y)[0]).sum()), math.inf)


def test_at_a_corner_every_multiplier_of_a_range_serves():
    """The second hour is worth 3, and the third only 1."""
    hours = cp.Variable(2, bounds=[0, 2])
    limit = cp.sum(hours) <= 2
    match = cr.equivalence(cp.Problem(cp.Maximize(np.array([3, 1]) @ hours), [limit]), limit)
    assert match.holds
    assert match.lam_range == pytest.approx((1, 3))


def test_with_no_room_every_large_multiplier_serves():
    budget = cp.norm1(w) <= 0
    match = cr.equivalence(cp.Problem(cp.Minimize(FIT), [budget]), budget)
    assert match.lam_range == pytest.approx((np.abs(X.T @ y).max() / 30, math.inf), rel=1e-5)


def test_an_inequality_with_many_entries():
    signs = w >= 0
    match = cr.equivalence(cp.Problem(cp.Minimize(FIT), [signs]), signs)
    assert match.holds
    assert match.distance < 1e-8
    assert match.solution.multipliers[0].max() > 0


def test_the_constraint_must_be_an_inequality_of_the_problem():
    problem = cp.Problem(cp.Minimize(FIT), [cp.sum(w) == 1])
    with pytest.raises(ValueError, match="must be an inequality"):
        cr.equivalence(problem, problem.constraints[0])
    with pytest.raises(ValueError, match="one of the problem's own"):
        cr.equivalence(problem, w >= 0)


def test_a_path_matches_scikit_learn_and_leaves_the_parameter_alone():
    alpha, grid = cp.Parameter(nonneg=True, name="alpha"), [1.5, 0.4, 0.01]
    problem = cp.Problem(cp.Minimize(FIT + alpha * cp.norm1(w)))
    path = cr.path(problem, over=alpha, grid=grid)
    assert path.variables["w"] == pytest.approx(
        lasso_path(X, y, alphas=grid, tol=1e-14)[1].T, rel=1e-7, abs=0
    )
    assert path.to_frame()["alpha"].tolist() == grid
    assert "alpha, 3 points" in repr(path)
    with pytest.raises(ValueError, match=r"At alpha=-1.*nonnegative"):
        cr.path(problem, over="alpha", grid=[1, -1])
    assert alpha.value is None
    assert w.value is None


def test_a_path_needs_a_parameter_and_a_grid():
    alpha = cp.Parameter(nonneg=True, name="alpha")
    problem = cp.Problem(cp.Minimize(FIT + alpha * cp.norm1(w)))
    with pytest.raises(ValueError, match=r"parameters \(alpha\)"):
        cr.path(problem, over=cp.Parameter(name="alpha"), grid=[1])
    with pytest.raises(ValueError, match="grid must list finite values of alpha"):
        cr.path(problem, over=alpha)


def test_a_grid_of_the_wrong_shape_is_refused_and_not_reshaped():
    centre = cp.Parameter(5, name="centre")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w - centre)))
    grid = np.arange(10.0).reshape(2, 5)
    assert cr.path(problem, grid=grid).variables["w"] == pytest.approx(grid)
    for wrong in (grid.T, grid.ravel(), 3):
        with pytest.raises(ValueError, match=r"each of shape \(5,\)"):
            cr.path(problem, grid=wrong)


def test_a_parameter_of_one_entry_takes_a_list_of_numbers():
    problem = cp.Problem(cp.Minimize(cp.sum(w)), [w >= cp.Parameter(1, name="floor")])
    assert cr.path(problem, grid=[1, 2]).to_frame()["floor"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "pinned", [cp.sum_squares(w) <= 0, cp.sum_squares(w - 1) <= 0, cp.square(w) <= 0], ids=range(3)
)
def test_a_smooth_constraint_with_no_room_has_no_multiplier(pinned):
    """Ridge reaches w = 0 at no finite λ."""
    match = cr.equivalence(cp.Problem(cp.Minimize(FIT), [pinned]), pinned)
    assert not match.holds
    assert match.lam_range is None
    assert "No finite λ" in repr(match)


def test_the_levels_of_a_lower_limit_are_those_of_its_constant():
    x = cp.Variable(2)
    binding, slack = x[0] >= 3, x[1] >= 0.5
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - 2)), [binding, slack])
    assert cr.equivalence(problem, binding).s_range == pytest.approx((3, 3))
    assert cr.equivalence(problem, slack).s_range == pytest.approx((-math.inf, 2))


def test_a_budget_on_a_matrix_has_the_lam_of_the_graphical_lasso():
    covariance, S = np.cov(X.T), cp.Variable((5, 5), PSD=True)
    precision = graphical_lasso(covariance, 0.1, tol=1e-10, enet_tol=1e-12)[1]
    outside = 1 - np.eye(5)
    budget = cp.norm1(cp.multiply(outside, S)) <= np.abs(outside * precision).sum()
    problem = cp.Problem(cp.Maximize(cp.log_det(S) - cp.trace(S @ covariance)), [budget])
    match = cr.equivalence(problem, budget)
    assert match.holds
    assert match.lam_range == pytest.approx((0.1, 0.1), rel=1e-4)


def test_a_slack_limit_on_a_matrix_costs_exactly_nothing():
    S = cp.Variable((2, 2), PSD=True)
    cap = cp.trace(S) <= 5
    problem = cp.Problem(cp.Maximize(cp.log_det(S) - cp.trace(S)), [cap])
    assert cr.equivalence(problem, cap).lam_range == (0, 0)
