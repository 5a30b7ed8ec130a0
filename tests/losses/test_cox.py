"""The Cox loss, against statsmodels and against identities that must hold."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from planting import plant
from scipy import sparse
from sklearn.model_selection import KFold

import convexreg as cr
from convexreg.losses import Cox

RULES = ["breslow", "efron"]
rng = np.random.default_rng(5)
X = rng.standard_normal((48, 4)) + 2
TIME, EVENT = np.ceil(4 * rng.exponential(np.exp(X[:, 2] - X[:, 0]))), rng.random(48) < 0.7
y = np.c_[TIME, EVENT]
COUNTS, OFFSET = rng.integers(0, 4, 48), rng.standard_normal(48) / 2


def peer(rows=slice(None), ties="breslow", **options):
    return sm.PHReg(TIME[rows], X[rows], EVENT[rows], ties=ties, **options)


@pytest.mark.parametrize("method", ["cvxpy", "proximal_newton", "augmented_lagrangian"])
@pytest.mark.parametrize("ties", RULES)
def test_it_maximizes_the_partial_likelihood(ties, method):
    theirs = peer(ties=ties, offset=OFFSET).fit(tol=1e-12)
    fit = cr.solve(cr.least_squares(loss=Cox(ties)), X, y, offset=OFFSET, method=method)
    assert_allclose(fit.coef, theirs.params, atol=1e-7)
    assert fit.objective == pytest.approx(-theirs.llf, rel=1e-10)
    assert (fit.intercept, fit.unique) == (0, True)
    assert_allclose(fit.predict_mean(X), np.exp(X @ theirs.params), rtol=1e-5)


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
@pytest.mark.parametrize("ties", RULES)
def test_a_weight_of_two_is_the_row_twice(ties, method):
    theirs = peer(np.repeat(np.arange(48), COUNTS), ties).fit(tol=1e-12)
    fit = cr.solve(cr.least_squares(loss=Cox(ties)), X, y, sample_weight=COUNTS, method=method)
    assert_allclose(fit.coef, theirs.params, atol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        cr.lasso(lam=3, loss=Cox()),
        cr.Constrained(cr.penalties.FusedLasso(), 1, loss=Cox("efron")),
    ],
    ids=["lasso", "fused"],
)
def test_every_referee_takes_it(model):
    rows = {"sample_weight": 0.7 * COUNTS, "offset": OFFSET}
    report = cr.compare(model, X, y, **rows)
    assert (report.verdict, report.independent) == ("agree", True), report
    assert cr.kkt(model, X, y, **rows).ok
    assert cr.equivalence(model, X, y, **rows).holds


def test_a_bound_on_the_loss_gives_the_penalized_fit():
    fit = cr.solve(cr.lasso(lam=3, loss=Cox()), X, y)
    bounded = cr.ResidualConstrained(cr.penalties.L1(), fit.objective - 3 * fit.s, loss=Cox())
    assert_allclose(cr.solve(bounded, X, y, method="reference").coef, fit.coef, atol=1e-6)


def test_a_slip_in_one_sides_rule_for_ties_is_caught(monkeypatch):
    plant(monkeypatch, "Cox.terms", lambda terms: lambda _, y, u: terms(Cox("breslow"), y, u))
    model = cr.lasso(lam=3, loss=Cox("efron"))
    assert cr.compare(model, X, y, methods=["clarabel", "proximal_newton"]).verdict == "disagree"


def test_certify_names_the_other_rule_for_ties():
    coef = cr.solve(cr.lasso(lam=3, loss=Cox()), X, y).coef
    assert "Breslow" in cr.certify(cr.lasso(lam=3, loss=Cox("efron")), X, y, coef).diagnosis


@pytest.mark.parametrize("ties", RULES)
def test_the_gap_of_an_unfinished_fit_is_no_less_than_its_error(ties):
    model = cr.lasso(lam=1, loss=Cox(ties))
    best = cr.solve(model, X, y).objective
    for steps in (1, 2, 3):
        rough = cr.solve(model, X, y, method="proximal_newton", max_iter=steps, strict=False)
        assert -np.inf < rough.lower_bound <= best < rough.objective


@pytest.mark.parametrize("ties", RULES)
def test_the_derived_dual_has_the_same_optimum(ties):
    model = cr.lasso(lam=3, loss=Cox(ties))
    derivation = cr.derive(model)
    assert "Checked:" in str(derivation)
    value = derivation.dual_problem(X, y)[0].solve(cp.CLARABEL)
    assert value == pytest.approx(cr.solve(model, X, y).objective, rel=1e-6)


@pytest.mark.parametrize("ties", RULES)
def test_the_formulation_grows_linearly(ties):
    def entries(n):
        rows = np.c_[np.arange(n) % (n // 2), np.arange(n) % 3 > 0]
        problem = cr.formulate(cr.ridge(loss=Cox(ties)), np.cos(np.arange(n)), rows).problem
        return problem.get_problem_data(cp.CLARABEL)[0]["A"].nnz

    assert entries(600) < 10.5 * entries(60)


@pytest.mark.parametrize("penalty", [cr.penalties.L1(), cr.penalties.FusedLasso()], ids=repr)
def test_newtons_steps_on_many_rows_reach_the_same_fit(penalty):
    rng = np.random.default_rng(0)
    tall = rng.standard_normal((1300, 8))
    rows = np.c_[rng.exponential(np.exp(tall[:, 0])).round(1), rng.random(1300) < 0.7]
    model = cr.Penalized(penalty, 20, loss=Cox("efron"))
    ours, other = (cr.solve(model, tall, rows, method=m) for m in ("cvxpy", "reference"))
    assert_allclose(ours.coef, other.coef, atol=1e-8)
    assert max(ours.gap, other.gap) < 1e-11


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
def test_only_the_order_of_times_and_the_differences_of_rows_matter(method):
    model = cr.lasso(lam=3, loss=Cox())
    expected = cr.solve(model, X, y).coef
    moved = cr.solve(model, X + 1e6, np.c_[TIME**3 / 7, EVENT], method=method)
    assert_allclose(moved.coef, expected, atol=1e-7)
    assert moved.unique
    assert_allclose(cr.solve(model, sparse.csr_array(X), y, method=method).coef, expected)


def test_a_row_whose_hazard_would_overflow_changes_nothing_if_it_goes_first():
    wild, first = np.r_[X, [[1e4, 0, 0, 0]]], np.r_[y, [[0.5, 1]]]
    fit = cr.solve(cr.least_squares(loss=Cox()), wild, first, method="reference")
    assert_allclose(fit.coef, peer().fit(tol=1e-12).params, atol=1e-7)


def test_tables_and_records_say_which_column_is_the_event():
    model = cr.ridge(loss=Cox())
    records = np.rec.fromarrays([EVENT, TIME], names=["died", "days"])
    for given in pd.DataFrame({"event": EVENT, "time": TIME}), records:
        assert_allclose(cr.solve(model, X, given).coef, cr.solve(model, X, y).coef)
        assert cr.compare(model, X, given, methods=["cvxpy", "reference"]).independent


def test_a_path_starts_at_the_largest_score():
    path = cr.path(cr.lasso(loss=Cox()), X, y)
    assert path.grid[0] == pytest.approx(np.abs(peer().score(np.zeros(4))).max(), rel=1e-5)
    assert (path.coef[0].any(), path.coef[1].any()) == (False, True)
    assert path.gap.max() <= 1e-8


def test_folds_are_scored_by_the_held_out_partial_likelihood():
    tuned = cr.cross_validate(cr.lasso(loss=Cox()), X, y, grid=[1e3, 3], cv=KFold(3))
    for scores, (train, test) in zip(tuned.scores, KFold(3).split(X), strict=True):
        w = cr.solve(cr.lasso(lam=2, loss=Cox()), X[train], y[train]).coef
        gain = peer(test).loglike(w) - peer(test).loglike(0 * w)
        assert scores[0] - scores[1] == pytest.approx(2 * gain / len(test))


def test_folds_share_out_the_events():
    seen = []

    def error(held_out, hazards):
        seen.append(held_out[:, 1].sum())
        return 0.0

    rare = np.c_[TIME, np.arange(48) < 6]
    cr.cross_validate(cr.ridge(loss=Cox()), X, rare, grid=[1], cv=6, scoring=error)
    assert seen[-6:] == [1] * 6


def test_the_estimator_scores_by_the_share_of_deviance_explained():
    unique_times = np.c_[np.argsort(np.argsort(TIME)), EVENT]
    estimator = cr.estimators.ConvexRegressor(cr.ridge(loss=Cox())).fit(X, unique_times)
    likelihood = sm.PHReg(unique_times[:, 0], X, EVENT).loglike
    expected = 1 - likelihood(estimator.coef_) / likelihood(np.zeros(4))
    assert estimator.score(X, unique_times) == pytest.approx(expected)


def test_scad_leaves_a_large_effect_unshrunk():
    fit = cr.solve(cr.scad(lam=0.12, loss=Cox()), X, y)
    theirs = sm.PHReg(TIME, X[:, [0, 2]], EVENT).fit(tol=1e-12).params
    assert_allclose(fit.coef, [theirs[0], 0, theirs[1], 0], atol=1e-6)


def test_a_gradient_is_checked():
    def of_the_textbook(X, y, w, b, model):
        shares = (y[:, 0] >= y[:, :1]) * np.exp(X @ w - np.max(X @ w))
        return y[:, 1] @ (shares @ X / shares.sum(axis=1)[:, None] - X) + model.lam * w, 0.0

    assert "λ" in cr.check_gradient(of_the_textbook, cr.ridge(loss=Cox())).diagnosis


def test_glmnet_averages_it_over_the_rows():
    assert cr.to_glmnet(cr.lasso(lam=12, loss=Cox()), X, y)["lambda"] == 0.25
    with pytest.raises(ValueError, match="scikit-learn has no counterpart"):
        cr.to_sklearn(cr.ridge(loss=Cox()), X, y)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (TIME, r"needs \(48, 2\)"),
        (np.c_[TIME - 2, EVENT], "negative time -1"),
        (np.c_[EVENT, TIME], "The time comes first"),
        (np.c_[TIME, EVENT + 1], "status == 2"),
        (np.c_[TIME, 0 * TIME], "no events"),
        (np.c_[np.arange(48), np.arange(48) == 47], "another row at risk"),
        (np.c_[np.exp(X[:, 1]), EVENT], "monotone: by column"),
    ],
)
def test_bad_responses_are_refused_with_their_cause(given, message):
    with pytest.raises(ValueError, match=message):
        cr.solve(cr.least_squares(loss=Cox()), X, given)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"scoring": "mse"}, "predicts no time"), ({"cv": 48}, "holds out only one")],
)
def test_scores_that_mean_nothing_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cr.cross_validate(cr.ridge(loss=Cox()), X, y, grid=[1], **options)


def test_the_intercept_returns_with_another_loss():
    penalty, squared = cr.penalties.L1(), cr.losses.Squared()
    for model in (
        cr.lasso(lam=1, loss=Cox()),
        cr.Penalized(penalty, 1, loss=Cox()).replace(s=2),
        cr.ResidualConstrained(penalty, 99, loss=Cox()),
    ):
        assert not model.intercept
        assert model.replace(loss=squared).intercept
