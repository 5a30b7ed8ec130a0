"""`check_dual` on two CVXPY problems."""

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr

rng = np.random.default_rng(1)
A = cp.Parameter((9, 4), name="A", value=rng.standard_normal((9, 4)))
b = cp.Parameter(9, name="b", value=rng.standard_normal(9))
lam = cp.Parameter(nonneg=True, name="lam", value=1.0)
x, u = cp.Variable(4), cp.Variable(9)
LASSO = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) / 2 + lam * cp.norm1(x)))
GAIN, BOX = b @ u - cp.sum_squares(u) / 2, [cp.norm_inf(A.T @ u) <= lam]


def most(objective, constraints=()):
    return cp.Problem(cp.Maximize(objective), list(constraints))


def test_a_right_dual_passes_and_nothing_is_changed():
    before = [each.value for each in (A, b, lam)]
    result = cr.check_dual(most(GAIN, BOX), LASSO, strict=True)
    assert result.ok
    assert "correct on 25 problems" in result.diagnosis
    assert all(p.value is old for p, old in zip((A, b, lam), before, strict=True))
    assert x.value is None
    assert u.value is None


def test_the_negative_may_be_minimized_unless_strict():
    turned = cp.Problem(cp.Minimize(-GAIN), BOX)
    assert cr.check_dual(turned, LASSO).ok
    assert not cr.check_dual(turned, LASSO, strict=True).ok


def test_a_dual_that_is_right_only_at_the_present_values_fails():
    result = cr.check_dual(most(GAIN, [cp.norm_inf(A.T @ u) <= cp.sqrt(lam)]), LASSO)
    assert not result.ok
    assert "agree at the parameters' present values" in result.diagnosis
    at = result.counterexample
    there = cr.solve(cr.lasso(lam=at["lam"], intercept=False), at["A"], at["b"])
    assert at["true"] == pytest.approx(there.objective) != at["yours"]


@pytest.mark.parametrize(
    ("dual", "words"),
    [
        (most(2 * GAIN, BOX), "2 times"),
        (most(GAIN + 3, BOX), "constant -3"),
        (most(b @ u + cp.sum_squares(u) / 2, BOX), "not convex"),
        (most(b @ u, BOX), "unbounded"),
        (most(GAIN, [*BOX, u >= 0]), "too tight"),
        (LASSO, "the primal again"),
    ],
)
def test_a_wrong_dual_fails_with_a_cause(dual, words):
    result = cr.check_dual(dual, LASSO)
    assert not result.ok
    assert words in result.diagnosis.replace("−", "-")


def test_a_semidefinite_parameter_stays_so():
    S = cp.Parameter((4, 4), PSD=True, name="S", value=np.cov(A.value.T))
    T, U = cp.Variable((4, 4), symmetric=True), cp.Variable((4, 4), symmetric=True)
    primal = most(cp.log_det(T) - cp.trace(S @ T) - lam * cp.sum(cp.abs(T)))
    right = cp.Problem(cp.Minimize(-cp.log_det(S + U) - 4), [cp.abs(U) <= lam])
    assert cr.check_dual(right, primal).ok
    assert not cr.check_dual(cp.Problem(right.objective, [cp.abs(U) <= lam, U >= 0]), primal).ok


def test_a_feasibility_problem_needs_the_right_alternative():
    primal = cp.Problem(cp.Minimize(0), [A @ x <= b + 1])
    assert cr.check_dual(most(-(b + 1) @ u, [A.T @ u == 0, u >= 0]), primal).ok
    assert not cr.check_dual(most(-(b + 1) @ u, [A.T @ u == 0, u == 0]), primal).ok


def test_it_says_when_there_is_nothing_to_vary():
    result = cr.check_dual(cr.derive(LASSO).dual_problem(), LASSO)
    assert result.ok
    assert "share no cp.Parameter" in result.diagnosis


def test_a_problem_and_a_model_do_not_go_together():
    with pytest.raises(ValueError, match="two CVXPY problems"):
        cr.check_dual(most(GAIN, BOX), cr.lasso())


def test_a_large_constant_hides_no_fault():
    primal = cp.Problem(cp.Minimize(LASSO.objective.expr + 1e9))
    assert cr.check_dual(most(GAIN + 1e9, BOX), primal).ok
    assert not cr.check_dual(most(1.01 * GAIN + 1e9, BOX), primal).ok
