"""What the checks do with broken functions and bad input, and what their results hold."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from support import regression

import convexreg as cr

L1 = cr.penalties.L1()


def soft(v, t):
    return v - np.clip(v, -t, t)


def solving(k):
    def solver(X, y, model):
        fit = cr.solve(model.replace(lam=k(len(y)) * model.lam), X, y, method="auto")
        return fit.coef, fit.intercept

    return solver


@pytest.mark.parametrize(
    ("check", "f", "subject", "words"),
    [
        (cr.check_solver, lambda X, y, m: 1 / 0, cr.lasso(), "raised ZeroDivisionError"),
        (cr.check_solver, lambda X, y, m: X[0], cr.lasso(), "must return (coef, intercept)"),
        (cr.check_solver, lambda X, y, m: (y, 0), cr.lasso(), "coef must have shape (4,)"),
        (cr.check_solver, lambda X, y, m: (X[0], None), cr.lasso(), "intercept must be real"),
        (cr.check_gradient, lambda X, y, w, b, m: (w * np.nan, b), cr.ridge(), "dw has NaN"),
        (cr.check_prox, lambda v, t: v / np.abs(v), L1, "has NaN, at v=[0, 0, 0, 0]"),
        (cr.check_prox, lambda v: v, L1, "raised TypeError"),
        (cr.check_conjugate, lambda z: z, L1, "must have shape ()"),
        (cr.check_dual, lambda X, y, m: (None, None), cr.ridge(), "a cvxpy.Problem"),
    ],
)
def test_a_broken_function_gets_a_verdict(check, f, subject, words):
    result = check(f, subject)
    assert not result
    assert words in result.diagnosis
    assert result.counterexample


@pytest.mark.parametrize(
    ("check", "f", "subject", "message"),
    [
        (cr.check_solver, 3, cr.lasso(), "f must be a function"),
        (cr.check_solver, soft, L1, "model must be a model"),
        (cr.check_gradient, soft, cr.svr(1), "Give svr a C"),
        (cr.check_prox, soft, cr.lasso(), "penalty must be a Penalty"),
        (cr.check_prox, soft, cr.Penalty(lambda w: -cp.norm1(w)), "not convex"),
        (cr.check_conjugate, soft, cr.bridge(0.5).penalty, "needs a convex penalty"),
        (cr.check_dual, soft, cr.bridge(0), "needs a convex model"),
    ],
)
def test_bad_input_is_refused(check, f, subject, message):
    with pytest.raises(ValueError, match=message):
        check(f, subject)


def test_lam_factor_is_one_constant_or_none():
    assert cr.check_solver(solving(lambda n: 0.37), cr.lasso()).lam_factor == 0.37
    assert cr.check_solver(solving(lambda n: 1 / n), cr.lasso()).lam_factor is None
    assert cr.check_solver(solving(lambda n: 2), cr.bridge(0)).lam_factor == 2


def test_the_counterexample_is_small_round_and_real():
    result = pickle.loads(pickle.dumps(cr.check_solver(solving(lambda n: 2), cr.ridge())))
    X, y, model, yours, true = result.counterexample.values()
    assert X.size <= 4
    assert not (np.c_[X, y] % 1).any()
    assert cr.certify(model, X, y, *true)
    assert not cr.certify(model, X, y, *yours)
    assert "counterexample" in str(result)
    assert "<table>" in result._repr_html_()


def test_an_assertion_shows_the_diagnosis_even_if_the_penalty_carries_the_slip():
    def doubled(v, t):
        return soft(v, 2 * t)

    with pytest.raises(AssertionError, match=r"the prox for 2t. At v=\[\d\], t=1: yours"):
        assert cr.check_prox(doubled, cr.Penalty(cp.norm1, prox=doubled))


def test_a_primal_is_no_dual():
    def primal(X, y, model):
        literal = cr.formulate(model, X, y)
        return literal.problem, lambda: literal.variables["w"].value

    assert "the primal and not its dual" in cr.check_dual(primal, cr.ridge()).diagnosis


@pytest.mark.parametrize("kernel", [None, cr.RBFKernel(0.05)])
def test_certify_covers_support_vectors(kernel):
    X, y = regression(25, 3)
    model = cr.svr(0.5, C=0.2, kernel=kernel)
    right, other = (cr.solve(each, X, y) for each in (model, model.replace(C=0.4)))
    field = "coef" if kernel is None else "dual_coef"
    assert cr.certify(model, X, y, getattr(right, field))
    result = cr.certify(model, X, y, getattr(other, field), other.intercept)
    assert "optimal for 2·C" in result.diagnosis


def test_certify_covers_hard_tubes_and_counts():
    X, y = regression(25, 3)
    wider = cr.solve(cr.svr(6), X, y)
    assert cr.certify(cr.svr(6), X, y, wider.coef)
    assert "infeasible: optimal for 2·ε" in cr.certify(cr.svr(3), X, y, wider.coef).diagnosis
    best = cr.solve(cr.bridge(0, s=2), X, y)
    assert cr.certify(cr.bridge(0, s=2), X, y, best.coef)
    assert not cr.certify(cr.bridge(0, s=3), X, y, best.coef)
