"""The third form and the Dantzig selector, against scikit-learn and SciPy's linear programs."""

import math

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import Lasso
from support import regression

import convexreg as cr
from convexreg.losses import Huber, Logistic
from convexreg.penalties import L1, FusedLasso, SquaredL2

X, y = regression()
WEIGHTS = np.arange(len(y)) % 3
SIDES = pytest.mark.parametrize("method", ["cvxpy", "reference"])


def least_l1(A, low, high):
    """min ‖w‖₁ subject to low ≤ Aw ≤ high, by HiGHS."""
    both = np.hstack([A, -A])
    rows, limits = np.vstack([both, -both]), np.r_[high, -low]
    parts = optimize.linprog(np.ones(both.shape[1]), rows, limits).x
    return parts[: A.shape[1]] - parts[A.shape[1] :]


@SIDES
@pytest.mark.parametrize("unit", [1, 1e6])
def test_the_third_form_gives_the_lasso_and_its_price(method, unit):
    peer = Lasso(30 / WEIGHTS.sum(), tol=1e-14).fit(X, y, sample_weight=WEIGHTS)
    delta = WEIGHTS @ (y - peer.predict(X)) ** 2 / 2
    model = cr.ResidualConstrained(L1(), delta * unit**2)
    fit = cr.solve(model, X + 100, unit * y, method=method, sample_weight=WEIGHTS)
    np.testing.assert_allclose(fit.coef / unit, peer.coef_, rtol=1e-7)  # so zeros are exact
    assert (fit.lam / unit, fit.s / unit) == pytest.approx((30, np.abs(peer.coef_).sum()))


@pytest.mark.parametrize(
    ("twin", "target"),
    [
        (cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) + cp.norm1(cp.diff(w))), 8), y),
        (cr.lasso(lam=5, loss=Huber(), constraints=lambda w: [cp.sum(w) == 0]), y),
        (cr.lasso(lam=2, loss=Logistic(), basis=np.tanh), y > np.median(y)),
    ],
    ids=["expression", "constraints", "logistic"],
)
def test_the_three_forms_meet(twin, target):
    there = cr.equivalence(twin, X, target)
    options = {name: getattr(twin, name) for name in ("loss", "constraints", "basis")}
    model = cr.ResidualConstrained(twin.penalty, there.delta_range[0], **options)
    back = cr.equivalence(model, X, target)
    assert back.holds
    assert back.solution.lam == pytest.approx(twin.lam)
    assert back.s_range == pytest.approx(there.s_range)
    np.testing.assert_allclose(back.twin.predict(X), there.solution.predict(X), atol=1e-7)
    report = cr.compare(model, X, target, methods=["clarabel", "reference"])
    assert (report.verdict, report.independent) == ("agree", True), report


@SIDES
def test_nearly_equal_columns(method):
    twins = np.c_[X[:, 0] + 1e-6 * X[:, 1], X[:, 0], X[:, 2:]]
    budgeted = cr.solve(cr.Constrained(FusedLasso(), 2), twins, y)
    fit = cr.solve(
        cr.ResidualConstrained(FusedLasso(), budgeted.objective), twins, y, method=method
    )
    assert fit.s == pytest.approx(2)


@SIDES
def test_a_delta_of_zero_is_basis_pursuit(method):
    A = np.random.default_rng(0).standard_normal((12, 30))
    b = A[:, :6].sum(axis=1)
    fit = cr.solve(cr.ResidualConstrained(L1(), 0, intercept=False), A, b, method=method)
    np.testing.assert_allclose(fit.coef, least_l1(A, b, b), atol=1e-9)


@SIDES
@pytest.mark.parametrize("penalty", [L1(), FusedLasso()], ids=str)
def test_a_loose_delta_belongs_to_lam_max(penalty, method):
    fit = cr.solve(cr.ResidualConstrained(penalty, 1e9), X, y, method=method)
    assert fit.s == 0
    assert fit.lam == pytest.approx(cr.lam_max(cr.Penalized(penalty), X, y))
    assert cr.equivalence(fit.model, X, y).delta_range[1] == math.inf


@SIDES
def test_a_delta_below_the_least_loss_names_it(method):
    least = cr.solve(cr.least_squares(), X, y).objective
    with pytest.raises(cr.InfeasibleError, match=f"{least:.6g}"[:5]):
        cr.solve(cr.ResidualConstrained(L1(), 0.9 * least), X, y, method=method)


@SIDES
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_dantzig_matches_its_linear_program(method, stored):
    rows, target = (np.repeat(each, WEIGHTS, axis=0) for each in (X, y))
    centred = rows - rows.mean(axis=0)
    expected = least_l1(centred.T @ centred, centred.T @ target - 20, centred.T @ target + 20)
    fit = cr.solve(cr.dantzig(lam=20), stored(X), y, method=method, sample_weight=WEIGHTS)
    np.testing.assert_allclose(fit.coef, expected, rtol=1e-7)
    assert np.mean(target - fit.predict(rows)) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("model", [cr.dantzig(lam=20), cr.ResidualConstrained(L1(), 60)], ids=repr)
def test_every_verb_takes_them(model):
    fit, written = cr.solve(model, X, y), cr.formulate(model, X, y)
    assert written.problem.solve("CLARABEL") == pytest.approx(fit.objective, rel=1e-6)
    assert cr.compare(model, X, y).verdict == "agree"
    path = cr.path(model, X, y)
    assert not path.coef[0].any()
    assert path.coef[-1].all()
    tuned = cr.cross_validate(model, X, y, cv=2, grid=path.grid[:6:2])
    assert tuned.mean[-1] < tuned.mean[0]
    assert cr.select(model, X, y, grid=path.grid[:6:2]).best_index == 2


@pytest.mark.parametrize(
    "model",
    [
        cr.dantzig(lam=20),
        cr.ResidualConstrained(SquaredL2(), 6),
        cr.ResidualConstrained(L1(), 6),
        cr.ResidualConstrained(FusedLasso(), 6),
        cr.ResidualConstrained(cr.Penalty(lambda w: cp.norm1(cp.diff(w))), 1e9),
    ],
    ids=repr,
)
def test_df_is_the_divergence_by_finite_differences(model):
    rows, target, step = X[:12], y[:12], 1e-5
    fit = cr.solve(model, rows, target)
    nudged = [cr.solve(model, rows, target + step * one).predict(rows) for one in np.eye(12)]
    divergence = np.trace(nudged - fit.predict(rows)) / step
    assert fit.df == pytest.approx(divergence - 1, abs=1e-3)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: cr.ResidualConstrained(L1(), "1"), "delta must be"),
        (lambda: cr.ResidualConstrained(cr.bridge(0.5).penalty, 1), "convex penalty"),
        (lambda: cr.dantzig(lam=-1), "lam must be"),
    ],
)
def test_bad_arguments(declare, message):
    with pytest.raises(ValueError, match=message):
        declare()


@pytest.mark.parametrize("twin", [False, True])
def test_dantzig_on_a_working_set_matches_the_whole_linear_program(twin):
    rng = np.random.default_rng(5)
    X, u = rng.standard_normal((30, 260)) + 3, rng.integers(0, 3, 30)
    y = X[:, [7, 100, 200]] @ [3, -2, 1] + rng.standard_normal(30)
    X[:, 259] = X[:, 7] if twin else X[:, 259]
    centred = X - np.average(X, axis=0, weights=u)
    G, c = centred.T * u @ centred, centred.T * u @ y
    rows = np.block([[G, -G], [-G, G]])
    least = optimize.linprog(np.ones(520), rows, np.r_[c + 6, 6 - c]).fun
    fit = cr.solve(cr.dantzig(lam=6), X, y, sample_weight=u)
    assert fit.objective == pytest.approx(least, rel=1e-8)
    assert least * (1 - 1e-8) <= fit.lower_bound <= least * (1 + 1e-11)
    assert fit.unique is not twin
