import dataclasses

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import lars_path
from support import regression

import convexreg as cr

X, y = regression()
KERNEL_SVR = cr.svr(1, C=3, kernel=cr.RBFKernel(0.1))


def polynomial(degree):
    return cr.least_squares(basis=cr.PolynomialBasis(degree))


def stems(ax):
    return np.array(ax.collections[0].get_segments())[:, 1]


def test_a_solution_shows_its_coefficients_by_name(ax):
    fit = cr.solve(cr.lasso(lam=40), X, y)
    assert fit.plot(ax) is ax
    assert_allclose(stems(ax), np.c_[fit.coef, ax.get_yticks()])
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"x{j}" for j in range(6)]
    assert_array_equal(ax.lines[-1].get_ydata(), np.flatnonzero(fit.coef == 0))


def test_a_kernel_solution_shows_its_dual_coefficients(ax):
    fit = cr.solve(KERNEL_SVR, X, y)
    assert_allclose(stems(fit.plot(ax)), np.c_[np.arange(40), fit.dual_coef])


def test_an_unconverged_solution_says_so(ax):
    fit = cr.solve(cr.lasso(), X, y, method="subgradient", max_iter=3, strict=False)
    assert "NOT converged" in fit.plot(ax).get_title()


def test_an_equivalence_shows_each_form_from_its_own_solve(ax, drawn):
    forms = cr.equivalence(cr.lasso(s=100), X, y)
    other = dataclasses.replace(forms.twin, coef=forms.twin.coef + 1)
    dataclasses.replace(forms, twin=other).plot(ax)
    assert_allclose(drawn("given").get_xdata(), forms.solution.coef)
    assert_allclose(drawn("twin").get_xdata(), other.coef)
    assert ax.get_title().endswith(f"s ≥ {np.abs(forms.solution.coef).sum():.4g}, λ = 0")


def test_an_equivalence_that_fails_says_so(ax):
    forms = cr.equivalence(cr.bridge(0, s=1, intercept=False), [[1, 2], [0, 1]], [0, 5])
    assert forms.plot(ax).get_title() == "The equivalence does not hold\ns = 1, which no λ gives"


@pytest.mark.parametrize(
    ("over", "grid", "scale"),
    [
        ("lam", [1, 100, 10], "log"),
        ("lam", [0, 1, 100, 10], "symlog"),
        ("s", [0.1, 3, 0.2], "linear"),
    ],
)
def test_a_path_is_drawn_in_order_with_every_point(over, grid, scale, ax, drawn):
    cr.path(cr.lasso(), X, y, over=over, grid=grid).plot(ax)
    coef = np.array([cr.solve(cr.lasso(**{over: at}), X, y).coef for at in sorted(grid)])
    for j in range(6):
        assert_allclose(drawn(f"x{j}").get_xydata(), np.c_[sorted(grid), coef[:, j]], atol=1e-7)
    assert ax.get_xscale() == scale


@pytest.mark.parametrize("over", ["lam", "s"])
def test_a_lasso_path_marks_the_knots_of_scikit_learns_lars(over, ax, drawn):
    alphas, _, coef = lars_path(X - X.mean(axis=0), y - y.mean(), method="lasso")
    knots = np.sort((len(y) * alphas if over == "lam" else np.abs(coef).sum(axis=0))[:-1])
    grid = [(knots[1] + knots[2]) / 2, 1.01 * knots[-1]]  # which leaves two out of view
    cr.path(cr.lasso(), X, y, over=over, grid=grid).plot(ax)
    marked = np.array(drawn(f"{len(knots) - 2} knots").get_segments())
    assert_allclose(marked[:, 0, 0], knots[2:], rtol=1e-6)


@pytest.mark.parametrize(("model", "joined"), [(cr.lasso(), "-"), (cr.bridge(0), ":")], ids=repr)
def test_a_path_that_jumps_has_no_solid_line_between_its_fits(model, joined, ax):
    cr.path(model, X, y, grid=[1, 30, 300]).plot(ax)
    assert ax.lines[0].get_linestyle() == joined


def test_a_wide_path_names_the_largest_and_keeps_the_rest(ax, drawn):
    path = cr.path(cr.ridge(), *regression(n=200, p=100), grid=[1, 10])
    names = [text.get_text() for text in path.plot(ax).get_legend().get_texts()]
    assert names[:3] == ["x0", "x1", "x2"]
    assert names[8:] == ["92 others"]
    rest = np.delete(path.coef, [int(name[1:]) for name in names[:8]], axis=1)
    assert_allclose(np.array(drawn("92 others").get_segments())[:, :, 1], rest.T)


def test_a_kernel_path_shows_dual_coefficients(ax, drawn):
    cr.path(KERNEL_SVR, X[:8], y[:8], grid=[1, 3]).plot(ax)
    beta = cr.solve(KERNEL_SVR, X[:8], y[:8]).dual_coef
    assert_allclose([drawn(f"row {i}").get_ydata()[1] for i in range(8)], beta, atol=1e-7)


def test_a_local_path_shows_predictions(ax, drawn):
    path = cr.path(cr.local(span=1), X[:, 0], y, grid=[0.4, 0.8])
    path.plot(ax)
    assert_allclose(drawn("sample 1").get_ydata(), path.predict([X[:, 0].min()])[:, 0])


def test_a_path_over_features_shows_the_objective(ax, drawn):
    path = cr.path(polynomial(1), X[:, 0], y, over="degree", grid=[1, 2, 3])
    path.plot(ax)
    assert_allclose(drawn("objective").get_xydata(), np.c_[[1, 2, 3], path.objective])


def test_an_infinite_grid_value_keeps_its_place(ax):
    cr.path(cr.bridge(2), X, y, over="q", grid=[1, 2, np.inf]).plot(ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "∞"]


def test_a_comparison_shows_histories_and_answers(ax, drawn):
    report = cr.compare(cr.lasso(lam=10), X, y, methods=["proximal_gradient", "clarabel"])
    report.plot(ax)
    history = report.solutions["proximal_gradient"].history
    assert_allclose(ax.lines[0].get_xydata(), np.c_[history.iteration, history.gap])
    for name, fit in report.solutions.items():
        assert_allclose(drawn(name).get_xydata(), [(fit.iterations, fit.gap)])
    assert ax.get_title().endswith("verdict: agree")


def test_a_gap_of_zero_stays_in_view(ax):
    report = cr.compare(cr.local(span=0.5), X[:, 0], y, methods=["elimination", "closed_form"])
    exact = {name: dataclasses.replace(fit, gap=0.0) for name, fit in report.solutions.items()}
    dataclasses.replace(report, solutions=exact).plot(ax)
    assert (ax.lines[0].get_xdata() > ax.get_xlim()[0]).tolist() == [True, True]


def test_cross_validation_marks_both_choices(ax, drawn):
    study = cr.cross_validate(cr.lasso(), X, y, grid=[100, 30, 10, 3, 1], cv=4)
    study.plot(ax)
    bars = np.array(drawn("mean ±").lines[2][0].get_segments())[::-1]
    assert_allclose(bars[:, 0], np.c_[study.grid, study.mean - study.standard_error])
    assert_allclose(drawn("best:").get_xydata(), [(study.best.lam, study.mean.min())])
    assert_allclose(drawn("one_se:").get_xdata(), [study.one_se.lam])
    assert_allclose(drawn("best +").get_ydata(), bars[study.best_index, 1, 1])


def test_cross_validation_of_unrelated_models(ax, drawn):
    study = cr.cross_validate([cr.lasso(lam=200), cr.ridge(lam=1)], X, y, cv=4)
    study.plot(ax)
    ((score, row),) = drawn("best").get_xydata()
    assert score == study.mean.min()
    assert ax.get_yticklabels()[int(row)].get_text() == "ridge(lam=1)"


def test_bias_and_variance_as_curves(ax, drawn):
    study = cr.bias_variance(map(polynomial, (3, 1, 2)), X[:, 0], np.sin, 0.3, repeats=3)
    study.plot(ax)
    assert_allclose(drawn("bias²").get_xydata(), np.c_[[1, 2, 3], study.bias2[[1, 2, 0]]])
    assert_allclose(drawn("variance").get_ydata(), study.variance[[1, 2, 0]])
    assert_allclose(drawn("error").lines[0].get_ydata(), study.error[[1, 2, 0]])


def test_bias_and_variance_as_bars(ax, drawn):
    models = {"line": polynomial(1), "cubic": polynomial(3)}
    study = cr.bias_variance(models, X[:, 0], np.sin, 0.3, repeats=3)
    study.plot(ax)
    assert_allclose([bar.get_width() for bar in drawn("variance")], study.variance)
    assert_allclose([bar.get_x() for bar in drawn("variance")], study.noise_variance + study.bias2)


def test_the_penalty_study(ax, drawn):
    study = cr.compare_penalties([cr.ridge(), cr.lasso()], repeats=3)
    study.plot(ax)
    assert_allclose(drawn("ridge: 0 missed").lines[0].get_xydata(), [(7, study.error[0])])
    assert_allclose(drawn("lasso:").lines[0].get_xydata(), [(study.spurious[1], study.error[1])])


def smooth(**given):
    def expression(w, gamma):
        return cp.norm1(w) + gamma * cp.sum_squares(cp.diff(w))

    return cr.Penalty(expression, parameters={"gamma": 0.0}, **given)


@pytest.mark.parametrize(
    ("penalty", "over", "shown"),
    [
        (smooth(), "gamma", "P(w; γ)"),
        (smooth(), "penalty.gamma", "P(w; γ)"),
        (smooth(name="smooth"), "gamma", "smooth(w; γ)"),
        (smooth() + cr.penalties.L1(), "gamma", "P(w; γ)"),
        (cr.penalties.Power(1.5), "q", "P(w; q)"),
    ],
)
def test_a_title_gives_no_value_to_a_parameter_that_varies(penalty, over, shown):
    model = cr.Penalized(penalty)
    heat_map = cr.cross_validate(model, X, y, grid={"lam": [1, 2], over: [2, 3]}, cv=2).plot()
    path = cr.path(model, X, y, over=over, grid=[2, 3]).plot()
    assert heat_map.get_title() == f"Penalized({shown})"
    assert path.get_title() == heat_map.get_title()


def test_no_line_spans_either_jump_of_hard_thresholding(ax):
    cr.thresholding(cr.bridge(0).penalty).plot(ax)
    v, fitted = ax.lines[-1].get_data()
    assert np.isnan(v).sum() == 2
    assert np.nanmax(np.diff(fitted) - np.diff(v)) < 1e-9
