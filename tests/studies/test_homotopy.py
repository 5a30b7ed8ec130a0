"""The exact path, against published figures, scikit-learn and the optimality conditions."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import lars_path
from support import regression

import convexreg as cr
from convexreg.reference import gram


def assert_optimal(path, X, y, prices=1.0):
    """The conditions of ½RSS + λΣaⱼ|wⱼ|, worked out here, at every point."""
    for w, b, lam in zip(path.coef, path.intercept, path.lam, strict=True):
        r = y - X @ w - b
        pull, bound = X.T @ r, lam * prices * np.ones(len(w))
        noise = 1e-10 * np.linalg.norm(X, axis=0) * np.linalg.norm(y)
        assert abs(r.sum()) <= 1e-9 * np.abs(y).sum()
        assert np.all(np.abs(pull) <= bound + noise)
        assert np.all(np.abs(pull - bound * np.sign(w))[w != 0] <= noise[w != 0])


def assert_knots_tell_the_supports(model, X, y, path):
    """Replaying the events must give the support in the middle of every stretch."""
    levels = np.unique([knot.lam for knot in path.knots] + [path.lam.min()])[::-1]
    middles = cr.path(model, X, y, grid=(levels[:-1] + levels[1:]) / 2)
    for level, w in zip(levels, middles.coef, strict=False):
        net = np.zeros(len(w))
        for knot in path.knots:
            net[knot.column] += (knot.lam >= level) * (1 if knot.event == "enters" else -1)
        np.testing.assert_array_equal(net, w != 0)


@pytest.fixture(scope="module")
def efron(diabetes):
    X, y = diabetes
    centred = X - X.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0), y


def test_efron_order_of_entry_and_the_variable_that_returns(efron):
    path = cr.path(cr.lasso(), *efron)
    steps = [(knot.column + 1) * (1 if knot.event == "enters" else -1) for knot in path.knots]
    assert steps == [3, 9, 4, 7, 2, 10, 5, 8, 6, 1, -7, 7]
    assert len({knot.lam for knot in path.knots}) == 12


def test_efron_budgets(efron):
    path = cr.path(cr.lasso(s=1), *efron, grid=[1000, 1e9])
    assert (np.flatnonzero(path.coef[0]) + 1).tolist() == [3, 4, 7, 9]
    assert np.abs(path.coef[1]).sum() == pytest.approx(3460.00, abs=0.03)
    assert path.lam[1] == 0


@pytest.mark.parametrize(("n", "p"), [(60, 12), (25, 60), (70, 700)])
def test_knots_and_coefficients_match_lars(n, p):
    X, y = regression(n, p, seed=p)
    lowest = cr.lam_max(cr.lasso(), X, y) / 2000
    alphas, _, coefs = lars_path(
        X - X.mean(axis=0), y - y.mean(), method="lasso", alpha_min=lowest / n
    )
    path = cr.path(cr.lasso(), X, y, grid=n * alphas)
    assert set(path.methods) == {"homotopy"}
    np.testing.assert_allclose([knot.lam for knot in path.knots], n * alphas[:-1], rtol=1e-7)
    np.testing.assert_allclose(path.coef, coefs.T, atol=1e-8)
    assert p < n or any(knot.event == "leaves" for knot in path.knots)


def test_columns_outside_the_working_set_are_not_missed(monkeypatch):
    X, y = regression(50, 500, seed=3)
    monkeypatch.setattr(gram, "WHOLE_UP_TO", 500)
    whole = cr.path(cr.lasso(), X, y, grid=[0.05])
    monkeypatch.setattr(gram, "WHOLE_UP_TO", 0)
    monkeypatch.setattr("convexreg.reference.homotopy._CANDIDATES", 2)
    staged = cr.path(cr.lasso(), X, y, grid=[0.05], method="homotopy")
    assert [knot[2:] for knot in staged.knots] == [knot[2:] for knot in whole.knots]
    np.testing.assert_allclose(staged.coef, whole.coef, atol=1e-10)


def test_tied_columns_enter_at_one_knot():
    y = np.array([3.0, -3, 3, 1, 0])
    path = cr.path(cr.lasso(intercept=False), np.eye(5), y, grid=[2, 0.5, 0])
    assert [(knot.lam, knot.column) for knot in path.knots] == [(3, 0), (3, 1), (3, 2), (1, 3)]
    np.testing.assert_allclose(path.coef, [[1, -1, 1, 0, 0], [2.5, -2.5, 2.5, 0.5, 0], y])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("shape", [(8, 14), (14, 8)])
def test_small_whole_numbers_tie_everywhere(shape, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 2, shape).astype(float), rng.integers(0, 3, shape[0]).astype(float)
    path = cr.path(cr.lasso(), X, y, grid=np.r_[np.geomspace(5, 1e-3, 20), 0], method="homotopy")
    assert_optimal(path, X, y)
    assert_knots_tell_the_supports(cr.lasso(), X, y, path)


def test_duplicated_and_constant_columns_change_no_fit():
    X, y = regression()
    padded = np.column_stack([X, X[:, 0], -X[:, 1], np.full(len(y), 0.1), np.zeros(len(y))])
    plain = cr.path(cr.lasso(), X, y)
    path = cr.path(cr.lasso(), padded, y, grid=plain.grid, method="homotopy")
    np.testing.assert_allclose(path.predict(padded), plain.predict(X), atol=1e-9)
    assert len(path.knots) == len(plain.knots)
    assert not path.coef[:, -2:].any()
    assert "not unique" in repr(path)
    assert not plain.notes


def test_wide_data_ends_at_an_exact_fit():
    X, y = regression(15, 40)
    path = cr.path(cr.lasso(), X, y, grid=[1, 0])
    np.testing.assert_allclose(path.predict(X)[1], y, atol=1e-9)
    assert np.count_nonzero(path.coef[1]) == 14
    assert_knots_tell_the_supports(cr.lasso(), X, y, path)


def test_a_noiseless_truth_is_recovered_with_exact_zeros():
    X, y = regression(noise=0)
    w = cr.path(cr.lasso(), X, y, grid=[0]).coef[0]
    np.testing.assert_allclose(w, [2, -1.5, 0.8, 0, 0, 0], rtol=1e-10, atol=0)


def test_graded_columns_all_enter_on_the_default_grid():
    X, y = regression()
    X = X * np.logspace(-6, 6, 6)
    path = cr.path(cr.lasso(), X, y)
    assert set(path.methods) == {"homotopy"}
    assert path.coef[-1].all()
    assert_optimal(path, X, y)


def test_nearly_dependent_columns_keep_their_digits():
    x = np.linspace(0, 1, 50)
    X, truth = x[:, None] ** np.arange(1, 9), np.cos(np.arange(8.0))
    fit = cr.solve(cr.lasso(lam=0), X, X @ truth, method="homotopy")
    np.testing.assert_allclose(fit.coef, truth, atol=1e-8)


def test_weights_on_the_coefficients_and_free_ones():
    X, y = regression()
    prices = np.array([0, 1, 3, 0.5, 0, 2])
    path = cr.path(cr.Penalized(cr.penalties.L1(prices)), X, y, method="homotopy")
    assert_optimal(path, X, y, prices)
    np.testing.assert_array_equal(path.coef[0] != 0, prices == 0)
    assert np.count_nonzero(path.coef[1]) > 2
    assert {knot.column for knot in path.knots} == {1, 2, 3, 5}


def test_the_elastic_net_is_a_lasso_on_more_rows():
    X, y = regression(10, 30)
    path = cr.path(cr.elastic_net(l1=1, l2=4, intercept=False), X, y)
    longer = np.vstack([X, 2 * np.eye(30)]), np.r_[y, np.zeros(30)]
    twin = cr.path(cr.lasso(intercept=False), *longer, grid=path.grid / 2)
    np.testing.assert_allclose(path.coef, twin.coef, atol=1e-10)
    np.testing.assert_allclose([k.lam for k in path.knots], [2 * k.lam for k in twin.knots])
    assert np.count_nonzero(path.coef[-1]) > 10


def test_a_step_limit_leaves_the_last_knot(efron):
    fit = cr.solve(cr.lasso(lam=1), *efron, method="homotopy", max_iter=4, strict=False)
    assert not fit.converged
    assert (np.flatnonzero(fit.coef) + 1).tolist() == [3, 4, 9]


def test_past_its_limit_other_methods_take_over(monkeypatch):
    X, y = regression(30, 450)
    model = cr.elastic_net(l1=1, l2=500)
    expected = cr.path(model, X, y, grid=np.geomspace(1000, 1, 8))
    monkeypatch.setattr(gram, "MAX_COLUMNS", 250)
    path = cr.path(model, X, y, grid=expected.grid)
    assert (path.methods[0], path.methods[-1]) == ("homotopy", "dual_newton")
    np.testing.assert_allclose(path.coef, expected.coef, atol=1e-10)
    assert path.knots == expected.knots[: len(path.knots)]
    assert "knots end" in repr(path)
    with pytest.raises(ValueError, match="at most 250 columns"):
        cr.path(model, X, y, grid=expected.grid, method="homotopy")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(40, 6), (15, 40)])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (cr.lasso(lam=5), "homotopy"),
        (cr.lasso(s=1), "homotopy"),
        (cr.lasso(s=0), "homotopy"),
        (cr.elastic_net(s=2, l2=3), "homotopy"),
        (cr.elastic_net(lam=0.1, alpha=0.3), "homotopy"),
        (cr.elastic_net(s=0.3, alpha=0.3), "homotopy"),
        (cr.elastic_net(lam=0.01, alpha=0.1), "dual_newton"),
        (cr.elastic_net(l1=3, l2=1e-3, intercept=False), "dual_newton"),
    ],
    ids=repr,
)
def test_solve_agrees_with_cvxpy(model, method, shape, storage):
    X, y = regression(*shape)
    u = np.arange(len(y)) % 3
    fit = cr.solve(model, storage(X), y, sample_weight=u, method=method)
    expected = cr.solve(model, X, y, sample_weight=u)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-6, atol=0)
    assert fit.lam == pytest.approx(expected.lam, rel=1e-6)
