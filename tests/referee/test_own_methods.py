"""`compare(also=)`."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge

import convexreg as cr
from tests.support import regression

X, y = regression()
RIDGE = cr.ridge(lam=9)


def ridge(X, y, model, sample_weight=None, factor=1):
    fitted = Ridge(factor * model.lam).fit(X, y, sample_weight)
    return fitted.coef_, fitted.intercept_


def compared(f, model=RIDGE, X=X, **options):
    return cr.compare(model, X, y, methods=["cvxpy", "reference"], also={"mine": f}, **options)


def test_a_right_method_has_a_row_and_a_solution():
    report = compared(ridge, sample_weight=np.arange(40) % 3)
    assert (report.verdict, report.rows[-1].method) == ("agree", "mine")
    mine, best = report.solutions["mine"], report.solutions[report.best]
    assert mine.converged
    np.testing.assert_allclose(mine.predict(X), best.predict(X))


@pytest.mark.parametrize("factor", [2, 1.002])
def test_a_slip_is_named_however_faint(factor):
    report = compared(lambda X, y, model: ridge(X, y, model, factor=factor))
    assert report.verdict == "disagree"
    assert f"For mine: wrong: optimal for {factor}·λ" in report.reasons[-1]


def test_a_usual_stopping_rule_contradicts_nothing():
    def lasso(X, y, model):
        fitted = Lasso(model.lam / len(y)).fit(X, y)
        return fitted.coef_, fitted.intercept_

    report = compared(lasso, cr.lasso(lam=9), tol=1e-12)
    assert (report.verdict, report.rows[-1].status) == ("agree", "not converged")


def test_a_kernel_method_gives_a_coefficient_for_each_row():
    def kernel_ridge(X, y, model):
        return KernelRidge(model.lam, kernel="rbf", gamma=0.1).fit(X, y).dual_coef_, 0.0

    report = compared(kernel_ridge, cr.ridge(kernel=cr.RBFKernel(0.1), intercept=False))
    assert report.verdict == "agree"
    assert report.rows[-1].distance < 1e-8


@pytest.mark.parametrize(("shift", "verdict"), [(0, "agree"), (0.3, "disagree")])
def test_a_method_for_a_problem_that_is_not_convex_need_only_be_locally_optimal(shift, verdict):
    model = cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) - cp.norm2(w)), 9)
    fit = cr.solve(model, X, y)
    report = compared(lambda X, y, model: (fit.coef + shift, fit.intercept), model)
    assert report.verdict == verdict
    assert "local optimum" in report.reasons[-1]


def test_it_gets_copies_as_arrays_with_positions_for_names():
    seen, table = [], pd.DataFrame(X.copy(), columns=list("abcdef"))

    def spoiler(X, y, model):
        seen.append(model.unpenalized)
        X[:], y[:] = 0, 0
        return np.zeros(6), 0.0

    assert compared(spoiler, cr.lasso(unpenalized=["c"]), table).verdict == "disagree"
    assert seen == [(2,)]
    assert np.array_equal(table, X)


@pytest.mark.parametrize(
    ("f", "verdict", "says"),
    [
        (lambda X, y, model: 1 / 0, "inconclusive", "ZeroDivisionError"),
        (lambda X, y, model: (np.full(6, np.nan), 0), "disagree", "NaN"),
    ],
)
def test_a_method_with_no_answer_is_never_agreed_with(f, verdict, says):
    report = compared(f)
    assert report.verdict == verdict
    assert says in report.left_out["mine"]


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: cr.compare(RIDGE, X, y, also=ridge), "also must be a dict"),
        (lambda: cr.compare(RIDGE, X, y, also={"clarabel": ridge}), "no method of ours"),
        (lambda: compared(ridge, offset=y), "would not be told of offset"),
        (lambda: cr.compare(cr.local(span=0.5), X, y, also={"mine": ridge}), "one set of coef"),
        (
            lambda: cr.compare(cp.Problem(cp.Minimize(cp.abs(cp.Variable()))), also={"a": ridge}),
            r"cr.certify\(problem\)",
        ),
    ],
)
def test_bad_input_is_named(call, says):
    with pytest.raises(ValueError, match=says):
        call()
