import numpy as np
import pytest
from support import regression

import convexreg as cr


@pytest.mark.parametrize("q", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("rows", [1, 2, 9])
def test_no_point_of_a_dense_grid_is_better(q, rows):
    rng = np.random.default_rng(rows)
    X = rng.standard_normal((rows, 2)) + rng.standard_normal((rows, 1))
    y = X @ [1.5, -1.0] + 0.2 * rng.standard_normal(rows)
    axis = np.linspace(-4, 4, 401).round(12)
    W = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    losses, penalty_value = np.sum((W @ X.T - y) ** 2, axis=1), np.sum(np.abs(W) ** q, axis=1)
    for level in (0.1, 0.6, 1.2, 1.9):
        priced = cr.solve(cr.bridge(q, lam=level, intercept=False), X, y)
        assert priced.objective <= np.min(losses + level * penalty_value) + 1e-9
        limited = cr.solve(cr.bridge(q, s=level, intercept=False), X, y)
        assert limited.objective <= losses[penalty_value <= level].min() + 1e-9
        assert np.sum(np.abs(limited.coef) ** q) <= level * (1 + 1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_awkward_data_is_certified_and_matched_by_enumeration(seed):
    rng = np.random.default_rng(seed)
    X, y = regression(n=[3, 5, 30][seed % 3], p=4, seed=seed, noise=[1e-4, 1][seed % 2])
    X = [X, np.c_[X, X[:, 0]], np.c_[X, X.sum(axis=1)], X * [1e-5, 1, 1e3, 1e6]][seed // 6]
    model = cr.bridge(rng.choice([0.01, 0.3, 0.999]), lam=10 ** rng.uniform(-4, 1))
    fit = cr.solve(model, X, y)
    for each in (model, model.replace(s=fit.s), model.replace(s=0.7 * fit.s)):
        report = cr.compare(each, X, y, methods=["branch_and_bound", "enumeration"])
        assert report.solutions["branch_and_bound"].converged
        assert report.verdict == "agree"


def test_coefficients_are_polished_and_zeros_exact(diabetes):
    X, y = diabetes
    fit = cr.solve(cr.bridge(0.5, lam=2e4), X, y)
    on = fit.coef != 0
    assert np.flatnonzero(on).tolist() == [2, 3, 4, 5, 6]
    slopes = 2e4 * 0.5 * np.abs(fit.coef[on]) ** 0.5 / fit.coef[on]
    np.testing.assert_allclose(2 * X[:, on].T @ (y - fit.predict(X)), slopes, rtol=1e-9)


def test_a_budget_left_over_goes_to_a_small_coefficient():
    # Stationary on √a + √b = s: (y₁ − a)√a = (y₂ − b)√b, which holds at a = 4, b = 0.01.
    fit = cr.solve(cr.bridge(0.5, s=2.1, intercept=False), np.eye(2), [4.1, 2.01])
    np.testing.assert_allclose(fit.coef, [4, 0.01], rtol=1e-10)
    assert fit.lam is None


def test_mirror_images_with_the_same_signs_are_a_tie():
    fit = cr.solve(cr.bridge(0.5, s=2.1, intercept=False), np.eye(2), [4.1, 4.1])
    assert fit.unique is False


def test_a_slack_budget_gives_least_squares():
    X, y = regression()
    fit = cr.solve(cr.bridge(0.3, s=1e6), X, y)
    np.testing.assert_allclose(fit.coef, cr.solve(cr.least_squares(), X, y).coef, rtol=1e-9)
    assert (fit.lam, fit.unique) == (0, True)
    assert cr.solve(cr.bridge(0.3, s=1e6), X[:4], y[:4]).unique is False


def test_certify_measures_against_the_global_optimum():
    model = cr.bridge(0.5, lam=8.8, intercept=False)
    best, local = (cr.certify(model, [[1.0]], [4.0], [w]) for w in (0.0, 4.0))
    assert (best.objective, best.gap) == (16, pytest.approx(0, abs=1e-10))
    assert (local.objective, local.gap) == pytest.approx((17.6, 1.6 / 17.6))
    assert (
        "exceeds the budget" in cr.certify(cr.bridge(0, s=1), *regression(), np.ones(6)).diagnosis
    )
