"""Hard margins that cannot be met, and the range of C over which a solution lasts."""

import pickle
import re

import numpy as np
import pytest
from scipy import sparse
from support import regression

import convexreg as cr

X, y = regression(25, 3)
RBF = cr.RBFKernel(1)


def refusal(model, rows, targets, **options):
    with pytest.raises(cr.InfeasibleError) as caught:
        cr.solve(model, rows, targets, **options)
    return pickle.loads(pickle.dumps(caught.value))


@pytest.mark.parametrize("method", ["primal", "dual", "smo"])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_least_epsilon_is_chebyshevs(kind, method):
    """The best line to x² on [−1, 1] misses by ½, at both ends and in the middle."""
    x = np.linspace(-1, 1, 11)
    error = refusal(cr.svr(0.4e6), kind(x[:, None] + 1e3), 1e6 * x**2, method=method)
    assert error.min_epsilon == pytest.approx(0.5e6, rel=1e-10)
    assert list(error.points) == [0, 5, 10]


@pytest.mark.parametrize(
    "kernel",
    [cr.PolynomialKernel(2), 3 * cr.PolynomialKernel(2) + cr.LinearKernel(), "function"],
    ids=str,
)
def test_a_quadratic_kernel_misses_a_cubic_by_a_quarter(kernel):
    x = np.linspace(-1, 1, 21)
    offset, kernel = (0, lambda A, B: (A @ B.T + 1) ** 2) if kernel == "function" else (1e3, kernel)
    error = refusal(cr.svr(0.1, kernel=kernel), x + offset, x**3)
    assert error.min_epsilon == pytest.approx(0.25, rel=1e-9)
    assert list(error.points) == [0, 5, 15, 20]


@pytest.mark.parametrize("kernel", [RBF, RBF + cr.LinearKernel(), "precomputed"], ids=str)
def test_under_rbf_only_identical_rows_force_a_width(kernel):
    rows = np.array([0, 1, 1, 1, 2, 2, 1.0])[:, None]
    data = RBF(rows, rows) if kernel == "precomputed" else rows
    u, targets = [0, 1, 1, 1, 1, 1, 0], [0, 1, 4, 2, 0, 1, 50]
    error = refusal(cr.svr(1, kernel=kernel), data, targets, sample_weight=u)
    assert error.min_epsilon == pytest.approx(1.5)
    assert list(error.points) == [1, 2]


@pytest.mark.parametrize("method", ["primal", "dual", "smo"])
def test_the_least_epsilon_fits_and_a_hair_less_does_not(method):
    error = refusal(cr.svr(0), X, y)
    printed = float(re.search(r"fits is ([\d.]+),", str(error))[1])
    for epsilon in (error.min_epsilon, printed):
        fit = cr.solve(cr.svr(epsilon), X, y, method=method)
        assert np.abs(fit.predict(X) - y).max() == pytest.approx(epsilon)
    refusal(cr.svr(error.min_epsilon * (1 - 1e-10)), X, y, method=method)


@pytest.mark.parametrize("precomputed", [False, True])
def test_a_feasible_tube_that_rounding_defeats_is_not_called_infeasible(precomputed):
    rows = np.linspace(0, 1, 25)[:, None]
    model = cr.svr(0.01, kernel="precomputed" if precomputed else RBF)
    with pytest.raises(cr.ConvergenceError, match="rounding"):
        cr.solve(model, RBF(rows, rows) if precomputed else rows, y, method="smo")


def test_the_rows_that_force_a_width_are_found_among_many():
    """x⁴ misses its best cubic by ⅛ at five Chebyshev nodes, and least squares misses elsewhere."""
    x = np.cos(np.linspace(0, np.pi, 2001))
    x = np.r_[x, np.linspace(0.9, 0.99, 3000)]
    error = refusal(cr.svr(0.1, basis=cr.PolynomialBasis(3)), x, x**4)
    assert error.min_epsilon == pytest.approx(1 / 8, rel=1e-10)
    assert list(error.points) == [0, 500, 1000, 1500, 2000]


def test_inseparable_classes_name_the_rows_that_clash():
    error = refusal(cr.svc(), [0, 1, 2], [1, -1, 1])
    assert "not separable" in str(error)
    assert (list(error.points), error.min_epsilon) == ([0, 1, 2], None)
    assert list(refusal(cr.svc(kernel=RBF), [0, 1, 2, 1], [1, -1, 1, 1]).points) == [1, 3]


def test_classes_a_hair_apart_are_not_called_inseparable():
    fit = cr.solve(cr.svc(), [0, 1, 1 + 1e-11, 3], [-1, -1, 1, 1])
    assert fit.coef == pytest.approx([2e11], rel=1e-4)
    assert list(fit.support_indices) == [1, 2]


def test_the_range_of_c_by_hand():
    """Two rows: w = min(C, 1.8), since β = ±w and the tube is met at a slope of 1.8."""
    rows, targets = [0, 1], [0, 2]
    soft, hard = (cr.equivalence(cr.svr(0.1, C=C), rows, targets) for C in (0.5, 5))
    assert (*soft.C_range, *soft.s_range) == pytest.approx((0.5, 0.5, 0.25, 0.25))
    assert (*hard.C_range, *hard.s_range) == pytest.approx((1.8, np.inf, 1.8**2, np.inf))
    assert soft.hard_from == hard.hard_from == pytest.approx(1.8)
    assert soft.holds
    assert soft.twin.lam == pytest.approx(soft.lam_range[0]) == 1


def test_identical_rows_share_the_multiplier_that_sets_hard_from():
    report = cr.equivalence(cr.svr(0.1), [0, 0, 1, 1], [0, 0, 2, 2], sample_weight=[1, 2, 1, 3])
    assert report.hard_from == pytest.approx(1.8 / 3)
    assert report.holds


def test_a_solution_lasts_over_its_range_of_c_and_no_further():
    model = cr.svr(0.3, C=2)
    report = cr.equivalence(model, X, y)
    low, high = report.C_range
    assert low < 2 < high
    assert report.hard_from is None
    for C, same in [(low, True), (high, True), (0.99 * low, False), (1.01 * high, False)]:
        coef = cr.solve(model.replace(C=C), X, y, method="smo").coef
        assert np.allclose(coef, report.solution.coef, rtol=1e-9) == same


@pytest.mark.parametrize("kernel", [cr.RBFKernel(0.3), cr.PolynomialKernel(4)], ids=str)
def test_a_kernel_twin_predicts_the_same_at_new_rows(kernel):
    report = cr.equivalence(cr.svr(0.3, C=0.01, kernel=kernel), X / 3, y)
    hard = cr.solve(cr.svr(0.3, kernel=kernel), X / 3, y)
    new = X / 3 + 0.1
    assert report.twin.predict(new) == pytest.approx(report.solution.predict(new), rel=1e-6)
    assert report.hard_from == pytest.approx(np.abs(hard.dual_coef).max())
