"""Numbers that were made from all the rows are refused in cross-validation, and honest ones not."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.preprocessing import FunctionTransformer
from support import regression

import convexreg as cr
from convexreg.penalties import L1, GroupLasso, OverlappingGroupLasso, Tikhonov

rng = np.random.default_rng(5)
X, NOISE = rng.standard_normal((50, 120)), rng.standard_normal(50)
PILOT = Ridge(10).fit(X, NOISE).coef_
C = 1 / (np.abs(PILOT) + 0.01)
BEST_FIRST = np.argsort(-np.abs(np.corrcoef(X.T, NOISE)[-1, :-1]))
GROUPS = np.arange(120).reshape(-1, 4)
BY_GROUP = 1 / np.linalg.norm(PILOT[GROUPS], axis=1)
with np.errstate(divide="ignore"):
    SPARSE_PILOT = 1 / np.abs(Lasso(0.15).fit(X, NOISE).coef_)


def run(model, X=X, y=NOISE, **options):
    return cr.cross_validate(model, X, y, **{"grid": [5], "cv": 2} | options)


def penalized(expression):
    return cr.Penalized(cr.Penalty(expression))


def by_groups(w):
    return sum(c * cp.norm2(w[group]) for c, group in zip(BY_GROUP, GROUPS, strict=True))


LEAKY = {
    "ridge pilot": cr.Penalized(L1(C)),
    "lasso pilot": cr.Penalized(L1(SPARSE_PILOT)),
    "budget": cr.Constrained(L1(C), 1),
    "in a sum": cr.Penalized(L1() + 2 * Tikhonov(np.diag(C))),
    "groups": cr.Penalized(GroupLasso(GROUPS.tolist(), BY_GROUP)),
    "latent groups": cr.Penalized(OverlappingGroupLasso(GROUPS.tolist(), BY_GROUP)),
    "groups in a loop": penalized(by_groups),
    "largest": penalized(lambda w: cp.max(cp.multiply(C, cp.abs(w)))),
    "towards a pilot": penalized(lambda w: cp.norm1(w - PILOT)),
    "best ones free": penalized(lambda w: cp.norm1(w[BEST_FIRST[10:]])),
    "best three kept": cr.ridge(constraints=lambda w: [w[BEST_FIRST[3:]] == 0]),
    "bounds": cr.ridge(constraints=lambda w: [cp.abs(w[j]) <= 1 / C[j] for j in range(120)]),
    "signs": cr.ridge(constraints=lambda w: [w[PILOT > 0] >= 0, w[PILOT < 0] <= 0]),
    "a basis that picks": cr.ridge(basis=lambda X: X[:, BEST_FIRST[:10]]),
    "a basis that mixes": cr.ridge(basis=lambda X: X @ PILOT),
    "groups in a constraint": cr.ridge(constraints=lambda w: [by_groups(w) <= 1]),
}


@pytest.mark.parametrize("kind", LEAKY)
def test_numbers_from_all_the_rows_are_refused(kind):
    with pytest.raises(ValueError, match=r"correlations with y.*FromData"):
        run(LEAKY[kind])


def test_they_are_refused_however_the_model_and_the_data_come():
    leaky, units = LEAKY["ridge pilot"], np.geomspace(1e-3, 1e3, 120)
    table = pd.DataFrame(X).add_prefix("x")
    for call in (
        lambda: run(cr.Penalized(L1(pd.Series(C, table.columns).sort_values())), table),
        lambda: run(leaky, sparse.csr_array(X)),
        lambda: run(leaky, np.r_[X, X], np.r_[NOISE, -NOISE], sample_weight=np.arange(100) < 50),
        lambda: run(cr.Penalized(L1(C * units)), X * units + 7),
        lambda: run(leaky.replace(basis=np.square), np.sqrt(X + 9)),
        lambda: run(cr.Penalized(L1()), over="penalty", grid=[L1(), L1(C)]),
        lambda: run({"plain": cr.lasso(), "weighted": leaky}, grid=None),
        lambda: run([cr.lasso(lam=1), leaky], grid=None),
    ):
        with pytest.raises(ValueError, match="FromData"):
            call()


@pytest.mark.parametrize(("n", "p"), [(40, 30), (24, 4)])
def test_a_least_squares_pilot_is_refused_on_few_columns_too(n, p):
    rows, y = regression(n, p)
    with pytest.raises(ValueError, match="FromData"):
        run(cr.Penalized(L1(LinearRegression().fit(rows, y).coef_ ** -2)), rows, y)


def test_the_responses_themselves_are_refused():
    rows, y = regression(24, 4)
    for model in (
        penalized(lambda w: cp.sum_squares(rows @ w - y)),
        penalized(lambda w: sum(cp.abs(row @ w - v) for row, v in zip(rows, y, strict=True))),
        cr.lasso(constraints=lambda w: [rows @ w <= y + 9]),
    ):
        with pytest.raises(ValueError, match=r"follow y.*FromData"):
            run(model, rows, y)


def test_built_in_the_folds_they_leave_noise_unpredictable():
    fair = cr.FromData(lambda X, y: L1(1 / (np.abs(Ridge(10).fit(X, y).coef_) + 0.01)))
    assert run(cr.Penalized(fair), grid=None, cv=5).mean.min() > 0.9 * NOISE.var()


def test_a_basis_passes_if_it_is_blind_to_y_or_is_a_transformer():
    blind = run(cr.ridge(basis=lambda X: X[:, :10]))
    np.testing.assert_allclose(blind.mean, run(cr.ridge(), X[:, :10]).mean)
    vouched = run(cr.ridge(basis=FunctionTransformer(lambda X: X[:, BEST_FIRST[:10]])))
    np.testing.assert_allclose(vouched.mean, run(cr.ridge(), X[:, BEST_FIRST[:10]]).mean)


def test_from_data_vouches_for_weights_that_were_known():
    known = run(cr.Penalized(cr.FromData(lambda X, y: L1(C))), cv=[(range(25), range(25, 50))])
    fit = cr.solve(cr.Penalized(L1(C), 2.5), X[:25], NOISE[:25])
    assert known.mean[0] == pytest.approx(np.mean((fit.predict(X[25:]) - NOISE[25:]) ** 2))


@pytest.mark.parametrize("seed", range(4))
def test_honest_weights_pass(seed):
    rng = np.random.default_rng(seed)
    spectra = np.cumsum(rng.standard_normal((60, 80)), axis=1)
    scaled = rng.standard_normal((60, 80)) * rng.uniform(0.1, 10, 80)
    plain, noise = rng.standard_normal((200, 80)), rng.standard_normal(200)
    for weights, rows, y in (
        (np.arange(1, 81), spectra, noise[:60]),
        (scaled.std(axis=0), scaled, scaled.sum(axis=1) + noise[:60]),
        (np.arange(80) >= 6, plain, plain[:, :6].sum(axis=1) + noise),
    ):
        assert np.isfinite(run(cr.Penalized(L1(1.0 * weights)), rows, y).mean).all()
