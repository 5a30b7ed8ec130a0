"""`standardize=` and `unpenalized=`."""

import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, MultiTaskLasso, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import convexreg as cr
from convexreg.cli import main
from tests.support import regression

P = cr.penalties
X, y = regression(p=5)
X = X * 10.0 ** np.arange(-2, 3)
TABLE = pd.DataFrame(X, columns=list("abcde"))
WEIGHTS = np.random.default_rng(1).integers(0, 4, len(y))
BOTH = {"standardize": True, "unpenalized": ["c"]}
OTHERS = [0, 1, 3, 4]

MODELS = {
    "lasso": cr.lasso(lam=9),
    "ridge with a budget": cr.ridge(s=4),
    "elastic net": cr.elastic_net(lam=0.3),
    "two prices": cr.elastic_net(l1=8, l2=5),
    "a ridge term and a budget": cr.elastic_net(s=2, l2=5),
    "bridge": cr.bridge(1.5, lam=4),
    "adaptive": cr.adaptive_lasso(lam=9),
    "fused": cr.Penalized(P.FusedLasso(), 30),
    "own": cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) + cp.norm2(w)), 5, loss=cr.losses.Huber()),
    "third form": cr.ResidualConstrained(P.L1(), 90),
    "dantzig": cr.dantzig(lam=9),
}


def close(ours, theirs, rtol=1e-5):
    np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_standardizing_is_the_fit_to_scaled_columns_in_the_units_of_x(name):
    scales = StandardScaler().fit(X, sample_weight=WEIGHTS).scale_
    by_hand = cr.solve(MODELS[name], X / scales, y, sample_weight=WEIGHTS)
    fit = cr.solve(MODELS[name].replace(standardize=True), X, y, sample_weight=WEIGHTS)
    close(fit.coef * scales, by_hand.coef)
    close(fit.predict(X), by_hand.predict(X / scales))
    assert fit.model.standardize


@pytest.mark.parametrize("name", MODELS)
def test_an_unpenalized_column_is_one_that_was_regressed_out(name):
    free = np.c_[np.ones(len(y)), X[:, 2]]
    left = np.c_[X[:, OTHERS], y] - free @ np.linalg.lstsq(free, np.c_[X[:, OTHERS], y])[0]
    model = MODELS[name].replace(loss=None) if name == "own" else MODELS[name]
    fit = cr.solve(model.replace(unpenalized=["c"]), TABLE, y, method="auto")
    close(fit.coef[OTHERS], cr.solve(model, left[:, :-1], left[:, -1]).coef)


@pytest.mark.parametrize("name", ["a ridge term and a budget", "adaptive", "own", "dantzig"])
def test_both_options_are_refereed(name):
    model = MODELS[name].replace(**BOTH)
    report = cr.compare(model, TABLE, y, methods=["cvxpy", "reference"], sample_weight=WEIGHTS)
    assert (report.verdict, report.independent) == ("agree", True)
    assert cr.kkt(model, TABLE, y).ok
    assert not cr.certify(model, TABLE, y, cr.solve(MODELS[name], X, y).coef).optimal
    dual, _ = cr.derive(model).dual_problem(TABLE, y)
    close(dual.solve("CLARABEL"), cr.solve(model, TABLE, y).objective)


@pytest.mark.parametrize("model", [cr.mcp(lam=0.5), cr.Penalized(cr.bridge(0).penalty, 9, l2=2)])
def test_a_penalty_that_is_not_convex_takes_both_options(model):
    by_hand = cr.solve(model.replace(unpenalized=[2]), X / X.std(axis=0), y)
    report = cr.compare(model.replace(**BOTH), TABLE, y)
    assert (report.verdict, report.independent) == ("agree", True)
    close(report.solutions[report.best].coef * X.std(axis=0), by_hand.coef)


def test_a_budget_beside_a_ridge_term_that_leaves_a_column_out():
    model = cr.elastic_net(s=1e3, l2=5, unpenalized=[2])
    close(
        cr.solve(model, X, y, method="coordinate_descent").coef,
        cr.solve(model, X, y, method="cvxpy").coef,
    )


def test_compare_notices_a_wrong_standard_deviation(monkeypatch):
    where = "convexreg.families.regularized.building.column_scales"
    monkeypatch.setattr(where, lambda data: data.X.std(axis=0, ddof=1))
    report = cr.compare(cr.lasso(lam=9, standardize=True), X, y, methods=["cvxpy", "homotopy"])
    assert report.verdict == "disagree"
    assert "as you typed it" in report.reasons[0]


def test_constraints_stay_in_the_units_of_x():
    model = cr.lasso(standardize=True, constraints=lambda w: [w[0] <= 50])
    assert cr.solve(model, X, y).coef[0] == pytest.approx(50)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_constant_columns_get_no_coefficient(storage):
    wider = storage(np.c_[X, np.full(len(y), 0.1), np.zeros(len(y))])
    for model in cr.lasso(lam=9, standardize=True), cr.ridge(lam=9, standardize=True):
        close(cr.solve(model, wider, y).coef, [*cr.solve(model, X, y).coef, 0, 0])


def test_a_column_far_from_zero_keeps_its_digits():
    model, shifted = cr.lasso(lam=9, standardize=True), X.round(3) + np.eye(5)[3] * 1e9
    close(cr.solve(model, shifted, y).coef, cr.solve(model, X.round(3), y).coef)


def test_each_fold_has_its_own_standard_deviations():
    def errors(**options):
        return cr.cross_validate(cr.lasso(**options), X, y, cv=KFold(3), grid=[30, 3]).scores

    close(errors(standardize=True), errors(basis=StandardScaler()), 1e-9)


def test_the_methods_of_the_plain_penalty_follow_the_path():
    scaled = X / X.std(axis=0)
    for model in cr.lasso(), cr.ridge(), cr.elastic_net():
        ours, plain = cr.path(model.replace(standardize=True), X, y), cr.path(model, scaled, y)
        assert ours.methods == plain.methods
        close(ours.coef * X.std(axis=0), plain.coef)
        close(ours.df, plain.df)


def test_leaving_one_out_of_a_ridge_with_a_free_column_is_exact():
    model = cr.ridge(unpenalized=[2])
    quick, refitted = (cr.cross_validate(model, X, y, cv=cv, grid=[9]).mean for cv in ("alo", 40))
    close(quick, refitted)


def test_a_wide_ridge_with_free_columns_has_a_closed_form_bound():
    rows, target = regression(n=15, p=70)
    fit = cr.solve(cr.ridge(lam=3, unpenalized=[0, -1]), rows, target, method="coordinate_descent")
    centred, charged = rows - rows.mean(axis=0), np.r_[0, np.full(68, 3), 0]
    close(fit.coef, np.linalg.solve(centred.T @ centred + np.diag(charged), centred.T @ target))
    assert (fit.bound_kind, fit.unique) == ("closed-form", True)


def test_a_ridge_term_leaves_copies_of_a_free_column_undetermined():
    model = cr.elastic_net(l1=8, l2=5, unpenalized=[2, 5])
    assert cr.solve(model, np.c_[X, X[:, 2]], y).unique is False


def test_a_ridge_term_does_not_hide_a_free_column_that_separates_the_classes():
    model = cr.elastic_net(l1=1, l2=1, loss=cr.losses.Logistic(), unpenalized=[0])
    with pytest.raises(ValueError, match="separa"):
        cr.solve(model, X, X[:, 0] > np.median(X[:, 0]))


def test_a_matrix_of_coefficients_is_scaled_by_rows():
    Y = np.c_[y, X[:, 3] / 9 - y]
    peer = make_pipeline(StandardScaler(), MultiTaskLasso(0.5, tol=1e-12)).fit(X, Y)
    fit = cr.solve(cr.Penalized(P.MultiTask(), 20, standardize=True), TABLE, Y)
    close(fit.to_frame(), peer[1].coef_.T / peer[0].scale_[:, None])


def test_from_data_and_labels_see_the_columns_as_the_penalty_does():
    seen = cr.Penalized(cr.FromData(lambda X, y: P.L1(X.std(axis=0))), 9, **BOTH)
    named = cr.Penalized(P.L1(dict.fromkeys("edba", 1)), 9, **BOTH)
    for model in seen, named:
        close(cr.solve(model, TABLE, y).coef, cr.solve(cr.lasso(lam=9, **BOTH), TABLE, y).coef)


def test_check_solver_names_the_wrong_divisor():
    def by_sample_deviations(X, y, model):
        A = X - X.mean(axis=0)
        w = np.linalg.solve(A.T @ A + model.lam * np.diag(X.var(axis=0, ddof=1)), A.T @ y)
        return w, np.mean(y - X @ w)

    check = cr.check_solver(by_sample_deviations, cr.ridge(standardize=True))
    assert "n·λ/(n − 1)" in check.diagnosis


@pytest.mark.parametrize(
    "estimator",
    [Ridge(3), Lasso(0.2, tol=1e-12), ElasticNet(0.2, tol=1e-12), LogisticRegression(tol=1e-12)],
)
def test_a_scaler_in_a_pipeline_converts_both_ways(estimator):
    target = 1.0 * (y > np.median(y))
    peer = make_pipeline(StandardScaler(), estimator).fit(X, target)
    model = cr.from_sklearn(peer, X, target)
    close(cr.solve(model, X, target).coef, peer[1].coef_.ravel() / peer[0].scale_)
    back = cr.to_sklearn(model, X, target)
    back[1].set_params(tol=1e-12)
    close(back.fit(X, target)[1].coef_, peer[1].coef_)


def test_glmnet_gets_penalty_factors_that_average_to_one():
    model = cr.lasso(lam=20, **BOTH)
    parameters = cr.to_glmnet(model, TABLE, y)
    assert (parameters["standardize"], parameters["penalty.factor"]) == (True, [1, 1, 0, 1, 1])
    assert parameters["lambda"] == pytest.approx(20 / 40 * 4 / 5)
    close(cr.solve(cr.from_glmnet(parameters, X, y), X, y).coef, cr.solve(model, TABLE, y).coef)


def test_the_command_line_has_both_options(tmp_path, capsys):
    TABLE.assign(y=y).to_csv(file := tmp_path / "rows.csv", index=False)
    flags = "--target y --model lasso --lam 9 --standardize-penalty --unpenalized c --json"
    assert main(["solve", str(file), *flags.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    close(printed["coef"], cr.solve(cr.lasso(lam=9, **BOTH), TABLE, y).coef)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: cr.lasso(standardize="yes"), "standardize must be True or False"),
        (lambda: cr.lasso(unpenalized=[True, False]), "flatnonzero"),
        (lambda: cr.ridge(kernel=cr.RBFKernel(1), standardize=True), "basis=sklearn"),
        (lambda: cr.solve(cr.lasso(unpenalized=["z"]), TABLE, y), "'z', but none of the columns"),
        (lambda: cr.solve(cr.lasso(unpenalized=["c"]), X, y), "have no names"),
        (lambda: cr.solve(cr.lasso(unpenalized=[5]), X, y), "only 5 columns"),
        (lambda: cr.solve(cr.lasso(unpenalized=range(5)), X, y), "no column to penalize"),
        (
            lambda: cr.solve(cr.lasso(unpenalized=[1]), pd.DataFrame(X, columns=range(1, 6)), y),
            "a number is a position",
        ),
        (
            lambda: cr.solve(cr.Penalized(P.L1(np.ones(5)), unpenalized=[0]), X, y),
            "leaves it 4 of the 5 columns",
        ),
        (lambda: cr.to_sklearn(cr.lasso(unpenalized=[0]), X, y), "penalize every column"),
    ],
)
def test_bad_input_is_named(call, says):
    with pytest.raises(ValueError, match=says):
        call()
