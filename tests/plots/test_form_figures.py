import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import regression

import convexreg as cr

# With orthonormal columns, the lasso soft-thresholds Z and ridge divides it by 1 + λ.
Z = np.array([4.0, -2.5, 1.0])
Q = np.linalg.qr(np.random.default_rng(0).standard_normal((10, 3)))[0]


def test_lam_vs_s_of_the_lasso_with_its_knots_and_flat_ends(ax, drawn):
    cr.plots.lam_vs_s(cr.lasso(s=2.5, intercept=False), Q, Q @ Z, ax=ax)
    s, lam = drawn("the same solution").get_data()
    between = np.linspace(0, 4, 777)
    exact = np.maximum(np.abs(Z) - between[:, None], 0).sum(axis=1)
    assert_allclose(np.interp(between, lam[::-1], s[::-1]), exact, atol=1e-9)
    assert_allclose(drawn("λ = 0 from").get_xydata(), [(7.5, 0), (ax.get_xlim()[1], 0)])
    assert_allclose(drawn("s = 0 from").get_xydata(), [(0, 4), (0, ax.get_ylim()[1])], atol=1e-12)
    assert_allclose(drawn("s = 2.5, λ = 2").get_xydata(), [(2.5, 2)])


def test_ridge_has_no_lam_for_a_budget_of_zero(ax, drawn):
    cr.plots.lam_vs_s(cr.ridge(s=0, intercept=False), Q, Q @ Z, ax=ax)
    s, lam = drawn("the same solution").get_data()
    assert_allclose(s, Z @ Z / (1 + lam) ** 2)
    assert drawn("s = 0").get_label() == "s = 0, which no λ gives"


def test_the_flat_end_starts_at_the_least_budget_where_lam_max_has_many_solutions(ax, drawn):
    X, y = regression(n=15, p=1)
    model = cr.lasso(lam=1, loss=cr.losses.Absolute())
    cr.plots.lam_vs_s(model, X, y, ax=ax)
    assert_allclose(drawn("s = 0 from").get_xydata()[0], (0, cr.lam_max(model, X, y)))


def test_a_lam_far_past_the_end_is_said_to_be_out_of_view(ax, drawn):
    cr.plots.lam_vs_s(cr.lasso(lam=1e9, intercept=False), Q, Q @ Z, ax=ax)
    assert drawn("s = 0, λ").get_label().endswith("(out of view)")
    assert ax.get_ylim()[1] < 10


def test_a_count_holds_over_a_range_of_lam(ax, drawn):
    cr.plots.lam_vs_s(cr.bridge(0, s=1, intercept=False), Q, Q @ Z, ax=ax)
    runs = drawn("the same solution").get_xydata().reshape(4, 3, 2)
    assert_allclose(runs[:, 0, 0], [0, 1, 2, 3])
    assert_allclose(runs[:, 0, 1], [*Z**2, 0], atol=1e-9)
    assert_allclose(runs[1:, 1, 1], Z**2)


def test_no_line_crosses_a_skipped_budget(ax, drawn):
    # In one dimension at q = ½, w jumps from 0 to ⅔ of z, at λ = (⅔z)^(3/2).
    cr.plots.lam_vs_s(cr.bridge(0.5, s=1, intercept=False), Q[:, :1], Q @ Z, ax=ax)
    s, lam = drawn("the same solution").get_data()
    landing, band = np.sqrt(8 / 3), drawn("no λ reaches")
    assert_allclose([band.get_x(), band.get_width()], [0, landing], atol=1e-6)
    assert np.isnan(lam[(s > 0) & (s < landing - 1e-6)]).all()
    reached = s > landing - 1e-6
    assert_allclose(lam[reached], 4 * s[reached] * (4 - s[reached] ** 2), atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        cr.lasso(s=2),
        cr.ridge(lam=50),
        cr.elastic_net(l1=90, l2=5),
        cr.lasso(s=6),
        cr.bridge(0, s=2),
    ],
    ids=repr,
)
def test_the_line_supports_the_best_loss_at_the_solution(model, ax, drawn):
    (X, y), u = regression(p=3), 1 + np.arange(40) % 3
    cr.plots.loss_vs_penalty(model, X, y, ax=ax, sample_weight=u)
    fit = cr.solve(model, X, y, sample_weight=u)
    s, loss = drawn("best loss").get_data()
    for k in (0, len(s) // 2, -1):
        best = cr.solve(model.replace(s=s[k]), X, y, sample_weight=u)
        assert loss[k] == pytest.approx(best.objective)
    ends, heights = drawn("slope").get_data()
    assert np.diff(heights) / np.diff(ends) == pytest.approx(-fit.lam)
    assert (loss >= np.interp(s, ends, heights) * (1 - 1e-9)).all()
    ((penalty_value, at_solution),) = drawn("s = ").get_xydata()
    assert penalty_value == pytest.approx(fit.s)
    assert at_solution == pytest.approx(np.interp(penalty_value, ends, heights))


def test_the_line_passes_under_a_skipped_budget(ax, drawn):
    # The best losses with 0, 1 and 2 variables are 25, 20 and 0.
    model = cr.bridge(0, s=1, intercept=False)
    cr.plots.loss_vs_penalty(model, [[1, 2], [0, 1]], [0, 5], ax=ax)
    assert_allclose(drawn("best loss").get_ydata(), [25, 20, 0], atol=1e-9)
    assert_allclose(np.interp([0, 1, 2], *drawn("slope").get_data()), [25, 12.5, 0], atol=1e-6)
    assert_allclose(drawn("s = 1, which no λ gives").get_xydata(), [(1, 20)])
    band = drawn("no λ reaches")
    assert 0 < band.get_x() < 1 < band.get_x() + band.get_width() < 2


def test_a_lam_that_was_not_found_is_not_said_not_to_exist(ax, monkeypatch):
    def fail(task):
        raise cr.ConvergenceError("The solves were too inexact.")

    monkeypatch.setattr("convexreg.families.regularized.family.RegularizedFamily.lam_max", fail)
    cr.plots.geometry(cr.lasso(s=0), Q[:, :2], Q @ Z, ax=ax)
    assert ax.get_title().endswith("s = 0, λ unknown")


@pytest.mark.parametrize("figure", ["lam_vs_s", "loss_vs_penalty"])
def test_the_third_form_is_drawn_at_its_budget(ax, drawn, figure):
    model = cr.ResidualConstrained(cr.penalties.L1(), delta=(4 + 4 + 1) / 2, intercept=False)
    getattr(cr.plots, figure)(model, Q, Q @ Z, ax=ax)
    assert drawn("s = 2.5, λ = 2").get_xdata() == pytest.approx([2.5])
