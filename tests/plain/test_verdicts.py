"""`kkt`, `compare` and `unique` neither accuse a right answer nor pass a wrong one."""

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr


def test_the_conditions_hold_at_a_completed_matrix():
    """Only the nuclear norm reads an entry that is missing, so its slope is 0 with no rival."""
    rng = np.random.default_rng(0)
    full, known = rng.normal(size=(6, 2)) @ rng.normal(size=(2, 5)), rng.random((6, 5)) < 0.7
    U = cp.Variable((6, 5))
    problem = cp.Problem(cp.Minimize(cp.normNuc(U)), [U[known] == full[known]])
    cr.solve(problem).assign()
    assert cr.kkt(problem).ok
    U.value = U.value + 0.05 * ~known
    assert any(row.kind == "variable" for row in cr.kkt(problem).failing)


@pytest.mark.parametrize(("error", "ok"), [(1e-8, True), (1e-3, False)])
def test_an_entry_at_its_target_is_judged_by_its_relative_error(error, ok):
    x = cp.Variable(3, value=[2 + error, 0, 1])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - [2, -1, 1])), [x >= 0])
    assert cr.kkt(problem).ok == ok


def test_a_point_outside_the_domain_has_no_small_gap():
    x = cp.Variable(3, value=[-1, 1, 1])
    found = cr.kkt(cp.Problem(cp.Maximize(cp.sum(cp.log(x))), [x <= 1]))
    assert "gap" in [row.kind for row in found.failing]


def test_a_portfolio_with_no_risk_is_no_disagreement():
    returns = np.random.default_rng(0).normal(size=(5, 12)) / 100
    x = cp.Variable(12)
    risk = cp.quad_form(x, np.cov(returns.T))
    problem = cp.Problem(cp.Minimize(risk), [cp.sum(x) == 1, x >= 0])
    assert cr.compare(problem, methods=["clarabel", "reference"]).verdict == "agree"


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
def test_a_faint_square_beside_a_large_one_is_not_called_flat(method):
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - [1e6, 1e-4, -1e-7])), [x >= 0, x[0] <= 10])
    assert cr.solve(problem, method=method).unique is not False


def test_the_conditions_hold_for_an_entry_that_only_constraints_read():
    x = cp.Variable(2)
    problem = cp.Problem(cp.Maximize(1e8 * x[0]), [2e6 * x[0] <= 300, 1e-8 * x[1] == 0.01])
    cr.solve(problem).assign()
    assert cr.kkt(problem).ok
    x.value = x.value * [0.99, 1]
    assert not cr.kkt(problem).ok


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
def test_a_constraint_on_an_empty_slice_asks_nothing(method):
    x = cp.Variable(3, name="x")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [x[3:] >= 0, x[:1] <= 0])
    fit = cr.solve(problem, method=method)
    assert fit.variables["x"] == pytest.approx([0, 1, 1])
    assert [z.tolist() for z in fit.multipliers] == [[], [pytest.approx(2)]]


def test_a_point_that_gains_by_missing_a_constraint_refutes_no_bound():
    """The optimum is 5e-5 and the multiplier 1, so a miss of 1e-10 shows in the sixth digit."""
    x, costs = cp.Variable(4), np.array([0, 10, 20, 30])
    problem = cp.Problem(cp.Maximize(cp.sum(cp.entr(x)) - costs @ x), [cp.sum(x) == 1])
    report = cr.compare(problem)
    assert report.verdict == "agree"
    optimum = np.log1p(np.exp(-costs[1:]).sum())
    assert report.solutions[report.best].objective == pytest.approx(optimum, rel=1e-8)


def test_a_power_cone_s_three_multipliers_are_not_taken_for_one():
    x = cp.Variable(3, name="x")
    rules = [cp.PowCone3D(x[0], x[1], x[2], 0.5), x[0] + x[1] == 2]
    assert cr.solve(cp.Problem(cp.Maximize(x[2]), rules)).variables["x"] == pytest.approx([1, 1, 1])
