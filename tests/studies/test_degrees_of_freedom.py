"""df against the known cases, and against its definition by finite differences."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.sparse import csgraph
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import regression

import convexreg as cr
from convexreg.families.regularized.sensitivity import fits
from convexreg.penalties import L1, FusedLasso, GeneralizedLasso, GroupLasso, MaxNorm, Slope

X, y = regression(9, 5, seed=3)
WIDE, y_wide = regression(6, 9, seed=1)
GROUPS = GroupLasso([[0, 1], [2], [3, 4]])


def by_differences(model, X, y, **options):
    def fitted(moved):
        return cr.solve(model, X, moved, method="auto", **options).predict(X)

    start, step = fitted(y), 1e-4
    slopes = [(fitted(y + step * unit) - start) @ unit / step for unit in np.eye(len(y))]
    return sum(slopes) - model.intercept


def lava(w):
    dense = cp.Variable(w.size)
    return cp.norm1(w - dense) + cp.sum_squares(dense), []


@pytest.mark.parametrize("data", [regression(30, 8), regression(10, 30)], ids=["tall", "wide"])
def test_the_lasso_counts_its_non_zeros_and_a_budget_takes_one(data):
    path = cr.path(cr.lasso(), *data)
    counts = np.count_nonzero(path.coef, axis=1)
    np.testing.assert_allclose(path.df, counts, atol=1e-9)
    by_budget = cr.path(cr.lasso(), *data, over="s", grid=path.s)
    np.testing.assert_allclose(by_budget.df, np.maximum(counts - 1, 0), atol=1e-9)


def test_a_duplicated_or_constant_column_adds_nothing():
    more = np.c_[X, X[:, 0] + 1e3, np.full(len(y), 0.1)]
    assert cr.solve(cr.least_squares(), more, y).df == pytest.approx(5)
    assert cr.solve(cr.least_squares(intercept=False), more, y).df == pytest.approx(6)


@pytest.mark.parametrize("lam", [0.1, 3, 1e4])
def test_the_generalized_lasso_has_the_nullity_of_its_zero_rows(lam):
    rng, D = np.random.default_rng(0), np.diff(np.eye(15), 2, axis=0)
    signal = np.abs(np.arange(15) - 6.0) + rng.standard_normal(15)
    fit = cr.solve(cr.Penalized(GeneralizedLasso(D), lam, intercept=False), np.eye(15), signal)
    nullity = 15 - np.count_nonzero(np.abs(D @ fit.coef) < 1e-9)
    assert fit.df == pytest.approx(nullity)


def test_ridge_has_the_trace_of_its_hat_matrix():
    squares = linalg.svdvals(WIDE - WIDE.mean(axis=0)) ** 2
    written = cr.Penalized(cr.Penalty(lambda w: cp.quad_form(w, np.eye(9) / 2)), 3)
    for model in (cr.ridge(lam=3), written):
        assert cr.solve(model, WIDE, y_wide).df == pytest.approx(np.sum(squares / (squares + 3)))


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (cr.elastic_net(s=1.5, l2=2), (WIDE, y_wide)),
        (cr.ridge(s=1), (WIDE, y_wide)),
        (cr.bridge(1.5, lam=5, intercept=False), (X, y)),
        (cr.ridge(s=20, kernel=cr.RBFKernel(0.1)), (X, y)),
        (cr.bridge(0.5, s=2), (X[:, :3], y)),
        (cr.bridge(0, s=2), (X[:, :3], y)),
        (cr.mcp(lam=0.6, gamma=4), (X[:, :3], y)),
        (cr.Penalized(GROUPS, 6), (X, y)),
        (cr.Constrained(GROUPS + FusedLasso(), 5), (X, y)),
        (cr.Penalized(Slope(np.linspace(2, 1, 9)), 2), (WIDE, y_wide)),
        (cr.Penalized(cr.Penalty(lava), 4), (X, y)),
        (cr.Penalized(MaxNorm(), 9, constraints=lambda w: [cp.norm2(w[1:]) <= 1]), (X, y)),
        (cr.lasso(s=1, constraints=lambda w: [w >= 0, cp.sum(w) == 1]), (X, y)),
    ],
    ids=lambda given: repr(given)[:40] if hasattr(given, "intercept") else "",
)
def test_df_is_the_divergence(model, data):
    assert cr.solve(model, *data).df == pytest.approx(by_differences(model, *data), abs=1e-3)


def test_weights_and_sparse_rows():
    model, u = cr.Penalized(GROUPS, 6), np.array([0, 1, 2, 1, 3, 1, 1, 2, 1])
    fit = cr.solve(model, sparse.csr_array(X), y, sample_weight=u)
    assert fit.df == pytest.approx(by_differences(model, X, y, sample_weight=u), abs=1e-3)


def test_units_do_not_matter():
    units, D = np.array([1e-6, 1, 1e6, 1e3, 1e-3]), np.diff(np.eye(5), axis=0)
    plain = cr.solve(cr.Penalized(GeneralizedLasso(D), 12), X, y)
    scaled = cr.Penalized(GeneralizedLasso(D * units), 12e6)
    assert 1 < plain.df < 5
    assert cr.solve(scaled, X * units, 1e6 * y).df == pytest.approx(plain.df)


def test_a_budget_of_zero_leaves_the_null_space():
    smooth = cr.penalties.Tikhonov(np.diff(np.eye(5), 2, axis=0))
    for penalty, nullity in [(L1(), 0), (FusedLasso(), 1), (smooth, 2)]:
        assert cr.solve(cr.Constrained(penalty, 0), X, y).df == pytest.approx(nullity)


def test_df_costs_nothing_until_it_is_read_and_survives_pickling(monkeypatch):
    model = cr.Penalized(cr.Penalty(lambda w: cp.norm1(w)), 6)
    with monkeypatch.context() as patched:
        patched.setattr(fits, "Linearizer", None)
        results = cr.solve(model, X, y), cr.path(model, X, y, grid=[6])
        assert all(map(repr, results))
        fit, path = pickle.loads(pickle.dumps(results))
    assert fit.df == path.df[0] == len(fit.active) > 0
    np.testing.assert_array_equal(fit.active, np.flatnonzero(fit.coef))


def test_data_that_changed_after_the_fit_give_no_wrong_df():
    rows, responses = X.copy(), y.copy()
    first, second = (cr.solve(cr.ridge(lam=5), rows, responses) for _ in range(2))
    responses[:] = 0
    assert first.df == pytest.approx(cr.solve(cr.ridge(lam=5), X, y).df)
    rows /= rows.std(axis=0)
    with pytest.raises(ValueError, match="changed in place"):
        _ = second.df


@pytest.mark.parametrize(
    ("loss", "responses"),
    [(cr.losses.Huber(3), y), (cr.losses.Poisson(), np.exp(y / 9))],
    ids=["huber", "poisson"],
)
def test_under_a_smooth_loss_it_is_the_divergence_of_the_mean(loss, responses):
    model = cr.Constrained(GROUPS, 3 if loss.of_residuals else 0.2, loss=loss)
    fit, step = cr.solve(model, X, responses), 1e-4
    moved = [cr.solve(model, X, responses + step * unit).predict_mean(X) for unit in np.eye(9)]
    assert fit.df == pytest.approx(np.trace(moved - fit.predict_mean(X)) / step - 1, abs=1e-3)


def test_select_has_the_bic_of_a_likelihood():
    rows, signal = regression(80, 3, noise=6)
    labels, model = signal > np.median(signal), cr.lasso(loss=cr.losses.Logistic())
    choice = cr.select(model, rows, labels, grid=[0, 1e3])
    shares = LogisticRegression(C=np.inf, tol=1e-10).fit(rows, labels).predict_proba(rows)
    deviances = [2 * log_loss(labels, shares, normalize=False), 160 * np.log(2)]
    np.testing.assert_allclose(choice.scores, deviances + np.log(80) * np.array([3, 0]), rtol=1e-6)
    assert choice.rss is None


def test_select_under_hubers_loss_ignores_units_and_tends_to_the_squared_loss():
    rows, signal = regression(50, 5)

    def scores(loss, units=1):
        return cr.select(cr.lasso(loss=loss), rows, units * signal, grid=[9 * units]).scores

    assert scores(cr.losses.Huber(1e3)) == pytest.approx(scores(None))
    assert scores(cr.losses.Huber(50), 50) == pytest.approx(scores(cr.losses.Huber(1)))


def test_several_responses_add_up():
    both, model = np.c_[y, y[::-1]], cr.elastic_net(l1=3, l2=2)
    apart = sum(cr.solve(model, X, column).df for column in both.T)
    assert cr.solve(model, X, both).df == pytest.approx(apart)
    assert cr.path(model, X, both, grid=[3]).df == pytest.approx([apart])


def test_a_column_that_leaves_a_path_is_no_longer_counted():
    data, model = regression(12, 40, seed=4), cr.elastic_net(l2=0.1)
    path = cr.path(model, *data)
    assert any(knot.event == "leaves" for knot in path.knots)
    for w, df in zip(path.coef, path.df, strict=True):
        squares = np.linalg.svd((data[0] - data[0].mean(axis=0))[:, w != 0])[1] ** 2
        assert df == pytest.approx(np.sum(squares / (squares + 0.1)), abs=1e-9)


def test_a_loss_with_kinks_has_none():
    model = cr.lasso(loss=cr.losses.Absolute())
    assert cr.solve(model, X, y).df is None
    assert cr.path(model, X, y, grid=[1]).df is None


def square(w):
    return cp.reshape(w, (2, 2), order="C")


def test_two_kinks_that_hold_the_same_direction_count_once():
    """The zeros of one column keep the rank at 1 too."""
    rows = np.random.default_rng(5).standard_normal((7, 4))
    data = rows, rows @ [3, 0, -2, 0] + 0.05 * y[:7]
    model = cr.Penalized(cr.Penalty(lambda w: cp.normNuc(square(w)) + cp.norm1(w)), 1)
    fit = cr.solve(model, *data)
    assert np.abs(fit.coef[[1, 3]]).max() < 1e-6
    assert fit.df == pytest.approx(by_differences(model, *data), abs=1e-2)


@pytest.mark.parametrize(
    "penalty",
    [
        GROUPS + L1(),
        cr.Penalty(lambda w: cp.norm2(w[:3]) + cp.norm2(w[2:]) + cp.norm2(w[1:4])),
        cr.Penalty(lambda w: cp.tv(square(w[:4])) + cp.abs(w[4])),
        L1() + FusedLasso() + cr.penalties.SquaredL2(),
    ],
    ids=["sparse group", "overlapping groups", "total variation", "sparse fused"],
)
def test_sums_of_kinks_within_bounds(penalty):
    model = cr.Penalized(penalty, 2, constraints=lambda w: [w <= 1])
    assert cr.solve(model, X, y).df == pytest.approx(by_differences(model, X, y), abs=1e-3)


def differences(n, order):
    rows = sparse.eye_array(n, format="csr")
    for _ in range(order):
        rows = rows[1:] - rows[:-1]
    return rows


def noisy_wave(n):
    return np.sign(np.sin(np.linspace(0, 9, n))) + np.random.default_rng(2).standard_normal(n) / 2


@pytest.mark.parametrize(("n", "order", "lam"), [(5000, 1, 4), (600, 2, 20), (300, 4, 300)])
def test_a_long_signal_has_a_degree_for_each_knot(n, order, lam):
    D = differences(n, order)
    model = cr.Penalized(GeneralizedLasso(D), lam, intercept=False)
    fit = cr.solve(model, differences(n, 0), noisy_wave(n))
    assert fit.df == pytest.approx(order + np.count_nonzero(np.abs(D @ fit.coef) > 1e-9))


def test_an_image_has_one_for_each_level_patch():
    along, across = differences(12, 1), differences(12, 0)
    D = sparse.vstack([sparse.kron(along, across), sparse.kron(across, along)], "csr")
    fit = cr.solve(cr.Penalized(GeneralizedLasso(D), 0.3), np.eye(144), noisy_wave(144))
    joined = D[np.abs(D @ fit.coef) < 1e-9]
    patches = csgraph.connected_components(joined.T @ joined)[0]
    assert fit.df == pytest.approx(patches - 1)


def test_kinks_are_found_in_a_fit_that_was_not_polished():
    model, data = cr.Penalized(FusedLasso(), 2, intercept=False), (np.eye(80), noisy_wave(80))
    fit = cr.solve(model, *data)
    pieces = len(np.unique(fit.coef))
    rough = cr.solve(model, *data)
    rough.coef[:] += 1e-9 * np.random.default_rng(0).standard_normal(80)
    assert rough.df == pytest.approx(pieces)


def test_select_tunes_a_fused_signal():
    model, grid = cr.Penalized(FusedLasso(), intercept=False), [300, 3, 0.03]
    choice = cr.select(model, differences(1000, 0), noisy_wave(1000), criterion="gcv", grid=grid)
    assert choice.best.lam == 3


@pytest.mark.parametrize("lam", [1, 1e3])
def test_a_surface_whose_kinks_depend_on_one_another(lam):
    along, across = differences(14, 3), differences(14, 0)
    D = sparse.vstack([sparse.kron(along, across), sparse.kron(across, along)], "csr")
    model = cr.Penalized(GeneralizedLasso(D), lam, intercept=False)
    fit = cr.solve(model, np.eye(196), noisy_wave(196))
    level = D[np.abs(D @ fit.coef) < 1e-9].toarray()
    assert fit.df == pytest.approx(196 - np.linalg.matrix_rank(level))
