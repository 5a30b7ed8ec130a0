"""A y with several columns, against scikit-learn and against fits known in closed form."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Lasso, MultiTaskElasticNet, MultiTaskLasso, Ridge
from sklearn.model_selection import KFold, cross_val_score

import convexreg as cr
from convexreg.estimators import ConvexRegressor
from convexreg.penalties import MultiTask, Nuclear

rng = np.random.default_rng(7)
N, P, K = 40, 6, 3
X = rng.standard_normal((N, P)) + 1
Y = X[:, :2] @ rng.standard_normal((2, K)) + rng.standard_normal((N, K)) + [0, 5, -3]
TASKS = cr.Penalized(MultiTask(), 12)


def theirs(lam=12, X=X, Y=Y):
    return MultiTaskLasso(lam / len(X), tol=1e-14, max_iter=10**5).fit(X, Y)


def shrink_singular_values(V, t):
    left, values, right = np.linalg.svd(V, full_matrices=False)
    return left * np.maximum(values - t, 0) @ right


@pytest.mark.parametrize("method", ["cvxpy", "truncated_newton", "augmented_lagrangian"])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_the_multi_task_lasso_is_scikit_learns(method, stored):
    fit, other = cr.solve(TASKS, stored(X), Y, method=method), theirs()
    assert_allclose(fit.coef, other.coef_.T, atol=1e-7)
    assert_allclose(fit.predict(X), other.predict(X), atol=1e-6)
    assert np.array_equal(fit.coef == 0, other.coef_.T == 0)


def test_wide_data_reaches_the_same_fit():
    wide = np.random.default_rng(0).standard_normal((150, 900))
    responses = wide[:, :K] + np.random.default_rng(1).standard_normal((150, K))
    fit = cr.solve(TASKS.replace(lam=8), wide, responses, method="truncated_newton")
    assert fit.coef.any(axis=1).sum() > 150
    assert_allclose(fit.coef, theirs(8, wide, responses).coef_.T, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "other"), [(cr.lasso(lam=8), Lasso(8 / N, tol=1e-14)), (cr.ridge(lam=8), Ridge(16))]
)
def test_a_penalty_on_entries_fits_each_response_alone(model, other):
    alone = np.column_stack([cr.solve(model, X, y).coef for y in Y.T])
    fit = cr.solve(model, X, Y)
    assert_allclose(fit.coef, alone, atol=1e-8)
    assert_allclose(fit.coef, cr.to_sklearn(model, X, Y).fit(X, Y).coef_.T, atol=1e-4)
    assert type(cr.to_sklearn(model, X, Y)) is type(other)


@pytest.mark.parametrize("method", ["cvxpy", "reference"])
@pytest.mark.parametrize("rank", [0, 1, 2])
def test_on_orthonormal_columns_the_nuclear_norm_shrinks_singular_values(method, rank):
    Q = np.linalg.qr(X)[0]
    lam = 1.05 * np.linalg.svd(Q.T @ Y, compute_uv=False)[rank]
    fit = cr.solve(cr.Penalized(Nuclear(), lam, intercept=False), Q, Y, method=method)
    assert_allclose(fit.coef, shrink_singular_values(Q.T @ Y, lam), atol=1e-7)
    assert fit.rank == np.linalg.matrix_rank(fit.coef) == rank
    assert ["rank", str(rank)] in [line.split() for line in str(fit).splitlines()]


def test_a_penalty_and_constraints_of_ones_own_get_the_matrix():
    def rules(W):
        return [W[0] >= 0, cp.sum(W, axis=1) <= 1]

    def penalty(W):
        return cp.mixed_norm(W, 2, 1) + cp.norm1(W[:, 0] - W[:, 1])

    W, b = cp.Variable((P, K)), cp.Variable((1, K))
    loss = cp.sum_squares(Y - X @ W - np.ones((N, 1)) @ b) / 2
    least = cp.Problem(cp.Minimize(loss + 5 * penalty(W)), rules(W)).solve(cp.CLARABEL)
    model = cr.Penalized(cr.Penalty(penalty), 5, constraints=rules)
    assert cr.solve(model, X, Y).objective == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("penalty", [MultiTask(), Nuclear()])
def test_both_forms_are_refereed(penalty):
    model = cr.Penalized(penalty, 12)
    report = cr.compare(model, X, Y)
    assert (report.verdict, report.independent) == ("agree", True)
    assert cr.kkt(model, X, Y).ok
    fit = cr.solve(model, X, Y)
    twin = cr.solve(cr.Constrained(penalty, fit.s), X, Y)
    assert twin.lam == pytest.approx(12, rel=1e-6)
    assert_allclose(twin.coef, fit.coef, atol=1e-6)


def test_the_third_form_has_the_same_fit_and_rank():
    fit = cr.solve(cr.Penalized(Nuclear(), 20), X, Y)
    third = cr.solve(cr.ResidualConstrained(Nuclear(), fit.objective - 20 * fit.s), X, Y)
    assert_allclose(third.coef, fit.coef, atol=1e-6)
    assert third.rank == fit.rank < K


def test_the_nuclear_norm_on_many_columns_meets_its_conditions():
    wide = np.random.default_rng(0).standard_normal((N, 400))
    fit = cr.solve(cr.Penalized(Nuclear(), 30), wide, Y)
    slopes = wide.T @ (Y - fit.predict(wide))
    assert np.linalg.norm(slopes, 2) == pytest.approx(30)
    assert np.vdot(slopes, fit.coef) == pytest.approx(30 * np.linalg.norm(fit.coef, "nuc"))


def test_certify_tells_a_right_matrix_from_a_wrong_one():
    right, wrong = theirs(12), theirs(24)
    assert cr.certify(TASKS, X, Y, right.coef_.T, right.intercept_).optimal
    assert "2·λ" in cr.certify(TASKS, X, Y, wrong.coef_.T, wrong.intercept_).diagnosis
    with pytest.raises(ValueError, match=r"coef_\.T"):
        cr.certify(TASKS, X, Y, right.coef_)


def test_weights_repeat_rows_and_an_offset_is_taken_from_y():
    counts, offset = np.arange(N) % 3, np.cos(np.arange(N * K)).reshape(N, K)
    fit = cr.solve(TASKS, X, Y, sample_weight=counts, offset=offset)
    other = theirs(12, X.repeat(counts, axis=0), (Y - offset).repeat(counts, axis=0))
    assert_allclose(fit.coef, other.coef_.T, atol=1e-7)


def test_standardize_and_unpenalized_act_on_the_rows_of_w():
    raw = X * [1e3, 1, 1e-2, 1, 1, 1]
    fit = cr.solve(TASKS.replace(standardize=True, unpenalized=[5]), raw, Y)
    kept = np.linalg.qr(np.c_[np.ones(N), raw[:, 5]])[0]
    rest, spreads = np.eye(N) - kept @ kept.T, raw[:, :5].std(axis=0)
    other = theirs(12, rest @ raw[:, :5] / spreads, rest @ Y)
    assert_allclose(fit.coef[:5] * spreads[:, None], other.coef_.T, atol=1e-7)


def test_a_path_starts_where_the_first_row_enters():
    path = cr.path(TASKS, X, Y)
    entering = np.linalg.norm(X.T @ (Y - Y.mean(0)), axis=1).max()
    assert cr.lam_max(TASKS, X, Y) == pytest.approx(entering)
    assert not path.coef[0].any()
    assert_allclose(path.coef[30], theirs(path.lam[30]).coef_.T, atol=1e-6)


def test_cross_validation_averages_over_the_responses():
    folds = KFold(4)
    ours = cr.cross_validate(TASKS, X, Y, grid=[12], cv=folds)
    other = MultiTaskLasso(12 / N, tol=1e-14)
    scores = cross_val_score(other, X, Y, cv=folds, scoring="neg_mean_squared_error")
    assert ours.mean[0] == pytest.approx(-scores.mean(), rel=1e-6)


def test_the_estimator_and_the_conversions_have_scikit_learns_shapes():
    other = MultiTaskElasticNet(0.3, l1_ratio=0.6, tol=1e-14).fit(X, Y)
    ours = ConvexRegressor(cr.from_sklearn(other, X, Y)).fit(X, Y)
    assert_allclose(ours.coef_, other.coef_, atol=1e-7)
    assert ours.score(X, Y) == pytest.approx(other.score(X, Y))


def test_names_label_both_sides_of_w():
    table, responses = pd.DataFrame(X, columns=[*"abcdef"]), pd.DataFrame(Y, columns=[*"uvw"])
    fit = cr.solve(TASKS, table, responses)
    assert fit.to_frame().loc["b", "v"] == fit.coef[1, 1] != 0


def test_derive_writes_matrices():
    assert "‖XᵀZ‖_op ≤ λ" in str(cr.derive(cr.Penalized(Nuclear())))
    assert "singular value" in str(cr.derive(Nuclear()))


def test_the_checks_take_matrices():
    def shrink_rows(V, t):
        return V * (1 - t / np.maximum(np.linalg.norm(V, axis=1, keepdims=True), t))

    assert cr.check_prox(shrink_rows, MultiTask()).ok

    def solver(X, Y, model, factor=1):
        other = theirs(model.lam * factor, X, Y)
        return other.coef_.T, other.intercept_

    assert cr.check_solver(solver, TASKS, problems=[(X, Y)]).ok
    doubled = cr.check_solver(lambda X, Y, model: solver(X, Y, model, 2), TASKS)
    assert "2·λ" in doubled.diagnosis


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        (TASKS, Y.T, {}, "rows"),
        (TASKS, Y, {"offset": Y[:, :2]}, "offset"),
        (cr.svr(epsilon=0.1), Y, {}, "only one"),
    ],
)
def test_errors_name_the_cause(model, y, options, message):
    with pytest.raises(ValueError, match=message):
        cr.solve(model, X, y, **options)


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("classes", [False, True])
def test_a_wide_fit_is_unique_unless_a_column_in_it_has_a_copy(classes, copied):
    wide = np.random.default_rng(0).standard_normal((40, 300))
    if copied:
        wide[:, -1] = wide[:, 0]
    model, y = TASKS.replace(lam=4), wide[:, :K]
    if classes:
        model, y = model.replace(loss=cr.losses.Multinomial()), y.argmax(axis=1)
    fit = cr.solve(model, wide, y, method="truncated_newton")
    assert fit.unique is (not copied)


def test_the_general_methods_size_limit_counts_every_response():
    wide = np.random.default_rng(0).standard_normal((300, 5000))
    with pytest.raises(ValueError, match="at most 4000 variables"):
        cr.solve(TASKS, wide, wide[:, :10], method="augmented_lagrangian")
