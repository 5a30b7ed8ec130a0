import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, Ridge
from support import regression

import convexreg as cr

X, y = regression()
N = len(y)
BERHU = cr.Penalty(lambda w: cp.norm1(w) + cp.sum_squares(cp.pos(cp.abs(w) - 1)) / 2)
PENALIZED = {
    "lasso": cr.lasso(lam=8),
    "ridge": cr.ridge(lam=8),
    "expression": cr.Penalized(BERHU, 8),
    "huber": cr.lasso(lam=4, loss=cr.losses.Huber()),
    "side constraint": cr.ridge(lam=8, constraints=lambda w: [w >= 0]),
    "basis": cr.ridge(lam=8, basis=cr.PolynomialBasis(2)),
    "no intercept": cr.lasso(lam=8, intercept=False),
}
OTHERS = {
    "least squares": cr.least_squares(),
    "budget": cr.lasso(s=2),
    "expression budget": cr.Constrained(BERHU, 2),
    "quantile": cr.lasso(lam=1, loss=cr.losses.Quantile(0.3)),
    "user's loss": cr.ridge(lam=1, loss=lambda r: cp.abs(r)),
}


@pytest.mark.parametrize("model", (PENALIZED | OTHERS).values(), ids=PENALIZED | OTHERS)
def test_our_solution_is_optimal_with_its_intercept_or_the_best(model):
    u = np.arange(N) % 3
    fit = cr.solve(model, X, y, sample_weight=u)
    for intercept in (fit.intercept, None):
        result = cr.certify(model, X, y, fit.coef, intercept, sample_weight=u)
        assert result, result
        assert result.gap <= 1e-8
        assert result.lam == (fit.lam and pytest.approx(fit.lam, rel=1e-6))


@pytest.mark.parametrize("model", PENALIZED.values(), ids=PENALIZED)
def test_finds_the_lam_that_coefficients_belong_to(model):
    other, true = cr.solve(model.replace(lam=2 * model.lam), X, y), cr.solve(model, X, y)
    result = cr.certify(model, X, y, other.coef, other.intercept)
    assert not result
    assert result.lam == pytest.approx(2 * model.lam, rel=1e-5)
    assert "optimal for 2·λ" in result.diagnosis
    assert result.gap == pytest.approx(1 - true.objective / result.objective, rel=1e-5)


def ridge_with_ones():
    A = np.c_[X, np.ones(N)]
    solved = np.linalg.solve(A.T @ A + 8 * np.eye(7), A.T @ y)
    return solved[:-1], solved[-1]


def fitted(estimator, columns=X, scale=1.0):
    estimator.fit(columns, y)
    return estimator.coef_ / scale, estimator.intercept_


@pytest.mark.parametrize(
    ("model", "answer", "words"),
    [
        (cr.lasso(lam=0.3), lambda: fitted(Lasso(0.3, tol=1e-12)), "optimal for n·λ"),
        (cr.ridge(lam=8), lambda: fitted(Ridge(8 / N)), "optimal for λ/n"),
        (cr.ridge(lam=8), lambda: fitted(Ridge(8 * 1.37)), "optimal for 1.37·λ"),
        (cr.ridge(lam=8), ridge_with_ones, "the intercept is penalized"),
        (cr.ridge(lam=8), lambda: fitted(Ridge(8), X / X.std(0), X.std(0)), "were standardized"),
        (cr.ridge(lam=8), lambda: fitted(Ridge(8), scale=-1.0), "the sign is flipped"),
        (cr.ridge(lam=8), lambda: (fitted(Ridge(8))[0], y.mean()), "the intercept is mean(y)"),
        (cr.lasso(lam=8), lambda: fitted(Lasso(8 / N, tol=1e-2)), "not converged"),
        (cr.lasso(lam=8), lambda: (np.arange(6.0), None), "no explanation"),
        (cr.lasso(s=3), lambda: (cr.solve(cr.lasso(s=3**0.5), X, y).coef, None), "optimal for √s"),
    ],
)
def test_names_the_slip(model, answer, words):
    result = cr.certify(model, X, y, *answer())
    assert not result.optimal
    assert words in result.diagnosis


def test_infeasible_coefficients_are_never_optimal():
    larger = cr.solve(cr.lasso(s=3), X, y)
    result = cr.certify(cr.lasso(s=1.5), X, y, larger.coef, tol=1e6)
    assert (result.optimal, result.gap) == (False, np.inf)
    assert result.lam == pytest.approx(larger.lam)
    assert result.diagnosis.startswith("infeasible: optimal for 2·s")

    free = cr.solve(cr.ridge(), X, y)
    signed = cr.certify(cr.ridge(constraints=lambda w: [w >= 0]), X, y, free.coef)
    assert "side constraints are ignored" in signed.diagnosis
    assert not signed
    assert signed.lam is None
    assert not cr.certify(cr.ridge(intercept=False), X, y, free.coef, free.intercept)


def test_zero_belongs_to_lam_max():
    result = cr.certify(cr.lasso(lam=1), X, y, np.zeros(6))
    assert not result
    assert result.lam == pytest.approx(cr.lam_max(cr.lasso(), X, y))


def test_tol_decides():
    coef = cr.solve(cr.ridge(), X, y).coef + 1e-4
    assert not cr.certify(cr.ridge(), X, y, coef)
    assert cr.certify(cr.ridge(), X, y, coef, tol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_units_and_sparse_columns_do_not_matter(unit):
    coef, intercept = ridge_with_ones()
    result = cr.certify(
        cr.ridge(lam=8), sparse.csr_array(X), unit * y, unit * coef, unit * intercept
    )
    assert "the intercept is penalized" in result.diagnosis
    assert result.gap == pytest.approx(cr.certify(cr.ridge(lam=8), X, y, coef, intercept).gap)


def test_any_minimizer_is_optimal():
    coef = cr.solve(cr.lasso(lam=8), X, y).coef
    shared = np.r_[0.3 * coef[0], coef[1:], 0.7 * coef[0]]
    assert cr.certify(cr.lasso(lam=8), np.c_[X, X[:, 0]], y, shared)


def test_bad_input_is_named():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    for coef, intercept, message in [
        (np.zeros(5), None, "coef has shape"),
        (np.full(6, np.nan), None, "coef has NaN"),
        (np.zeros(6), "1", "intercept must be a finite number"),
        (pd.Series(0.0, index=list("abcdez")), None, "'z'"),
    ]:
        with pytest.raises(ValueError, match=message):
            cr.certify(cr.lasso(), frame, y, coef, intercept)


def test_result_pickles_and_shows():
    result = pickle.loads(pickle.dumps(cr.certify(cr.Penalized(BERHU), X, y, np.ones(6))))
    assert " ".join(repr(result).split()).startswith(" ".join(result.diagnosis.split()))
    assert "<table>" in result._repr_html_()
