import math

import numpy as np
import pytest
from support import regression

import convexreg as cr


def test_on_diabetes_no_lam_selects_four_variables(diabetes):
    report = cr.equivalence(cr.bridge(0, s=4), *diabetes)
    assert (report.holds, report.lam_range, report.solution.lam) == (False, None, None)
    assert report.skipped_budgets == ((4, 4),)
    sizes = [cr.solve(cr.bridge(0, lam=report.jumps[0] * k), *diabetes).s for k in (0.999, 1.001)]
    assert sizes == [5, 3]


@pytest.mark.parametrize("seed", range(4))
def test_lam_ranges_are_the_slopes_of_the_hull(seed):
    X, y = regression(n=12, p=7, seed=seed, noise=6.0)
    losses = [cr.solve(cr.bridge(0, s=k), X, y, method="enumeration").objective for k in range(8)]
    for k in range(8):
        low = max([0, *((losses[k] - losses[j]) / (j - k) for j in range(k + 1, 8))])
        high = min([math.inf, *((losses[j] - losses[k]) / (k - j) for j in range(k))])
        report = cr.equivalence(cr.bridge(0, s=k + 0.5), X, y)
        assert report.holds == (low <= high)
        assert report.holds != any(a <= k <= b for a, b in report.skipped_budgets)
        assert report.s_range == (k, k if k < 7 else math.inf)
        if report.holds:
            assert report.lam_range == pytest.approx((low, high), rel=1e-8)
            assert report.distance < 1e-9
            back = cr.equivalence(report.twin.model, X, y)
            assert back.lam_range == pytest.approx((low, high), rel=1e-8)


def test_the_jump_of_one_coefficient_is_where_algebra_puts_it():
    # (y − w)² + λ√w ties with y² at w = 2y/3, where λ = 2(2y/3)^1.5.
    report = cr.equivalence(cr.bridge(0.5, s=1, intercept=False), [[1.0]], [6.0])
    assert not report.holds
    assert report.jumps == pytest.approx((16,), rel=1e-10)
    assert report.skipped_budgets == (pytest.approx((0, 2), rel=1e-10),)
    assert cr.lam_max(cr.bridge(0.5, intercept=False), [[1.0]], [6.0]) == pytest.approx(16, 1e-12)


def test_a_budget_has_a_lam_exactly_when_it_is_not_skipped():
    X, y = regression(p=4, noise=3.0)
    report = cr.equivalence(cr.bridge(0.5, lam=30), X, y)
    assert report.holds
    assert report.distance < 1e-9
    reached = 0
    for s in np.linspace(0.1, 4.5, 45):
        fit = cr.solve(cr.bridge(0.5, s=s), X, y)
        assert (fit.lam is None) == any(low < s < high for low, high in report.skipped_budgets)
        if fit.lam:
            reached += 1
            twin = cr.solve(cr.bridge(0.5, lam=fit.lam), X, y)
            np.testing.assert_allclose(twin.coef, fit.coef, rtol=1e-7)
    assert reached


@pytest.mark.parametrize("q", [0, 0.1])
def test_lam_max_sees_a_pair_that_only_works_together(q):
    X, _ = regression(p=3)
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    y = X[:, 1] - X[:, 0]
    top = cr.lam_max(cr.bridge(q), X, y)
    assert not cr.solve(cr.bridge(q, lam=top * (1 + 1e-6)), X, y).coef.any()
    assert np.count_nonzero(cr.solve(cr.bridge(q, lam=top * (1 - 1e-6)), X, y).coef) == 2
    assert cr.equivalence(cr.bridge(q, s=0), X, y).lam_range == (top, math.inf)


def test_many_exact_fits_are_not_a_jump():
    X, y = regression(n=4, p=5)
    report = cr.equivalence(cr.bridge(0.5, s=1e3), X, y)
    assert (report.lam_range, report.s_range[1]) == ((0, 0), math.inf)
    assert min(report.jumps) > 1e-6
