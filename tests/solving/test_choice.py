"""What method="auto" chooses, and the problems on which a plain conic solve runs out of memory."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import QuantileRegressor, Ridge

import convexreg as cr
from convexreg.certificates.columns import Columns
from convexreg.conic import solvers
from convexreg.core import fill
from convexreg.core.data import check_data
from convexreg.cvx.restatements import with_sorting_networks
from convexreg.families.regularized import costs
from convexreg.solving.method import Cost
from convexreg.verbs import task_for


def data(n, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X[:, :3].sum(axis=1) + rng.standard_normal(n)


def scattered(side, per_row):
    rng = np.random.default_rng(0)
    X = sparse.random_array((side, side), density=per_row / side, rng=rng, format="csr")
    return X, rng.standard_normal(side)


def slope(p):
    return cr.Penalized(cr.penalties.Slope(np.linspace(2, 1, p)), 5.0)


FUSED = cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) + cp.norm1(cp.diff(w))), 5.0)


@pytest.mark.parametrize(
    ("model", "shape", "asked", "first"),
    [
        (cr.lasso(lam=5), (50, 8), "auto", "homotopy"),
        (cr.ridge(lam=5), (50, 8), "auto", "closed_form"),
        (cr.lasso(lam=0), (200, 20_000), "auto", "closed_form"),
        (cr.ResidualConstrained(cr.penalties.L1(), 9), (200, 5000), "auto", "homotopy"),
        (cr.svr(0.5, C=1), (50_000, 3), "auto", "clarabel"),
        (slope(8), (50, 8), "auto", "proximal_gradient"),
        (slope(600), (600, 600), "auto", "proximal_gradient"),
        (FUSED, (3000, 40), "auto", "clarabel"),
        (FUSED, (100, 2000), "auto", "augmented_lagrangian"),
        (FUSED, (100, 2000), "cvxpy", "clarabel"),
        (cr.bridge(1.5, lam=5), (100, 2000), "cvxpy", "scs"),
        (cr.bridge(1.5, lam=5), (50, 8), "cvxpy", "clarabel"),
    ],
)
def test_the_first_method_follows_the_model_and_the_shape(model, shape, asked, first):
    assert task_for(model, check_data(*data(*shape))).chain(asked)[0] == first


@pytest.mark.parametrize(
    ("model", "shape", "method"),
    [
        (FUSED, (50, 8), "clarabel"),
        (FUSED, (3000, 40), "clarabel"),
        (FUSED, (100, 1000), "augmented_lagrangian"),
        (cr.svr(0.5, C=1, kernel=cr.RBFKernel(0.5)), (30, 3), "clarabel"),
        (cr.svr(0.5, C=1, kernel=cr.RBFKernel(0.5)), (300, 3), "smo"),
        (cr.ridge(lam=1, kernel=cr.RBFKernel(0.5)), (300, 3), "closed_form"),
    ],
)
def test_with_no_method_only_a_large_problem_leaves_cvxpy_and_says_so(model, shape, method):
    X, y = data(*shape)
    fit = cr.solve(model, X, y)
    assert fit.method == method
    assert any("was chosen" in note for note in fit.notes) == (method != "clarabel")
    assert cr.estimators.ConvexRegressor(model).fit(X, y).solution_.method == method


@pytest.mark.parametrize("size", [500, 2000, 20_000])
def test_the_choice_sees_that_a_signal_keeps_cvxpy_sparse(size):
    signal = check_data(sparse.eye_array(size), np.sin(np.arange(size)))
    assert task_for(FUSED.replace(intercept=False), signal).chain("auto")[0] == "clarabel"


def test_newton_steps_give_way_and_get_another_turn_if_the_rest_fail(monkeypatch):
    model, (X, y) = FUSED.replace(lam=0.5), data(40, 60)
    exact = cr.solve(model, X, y)
    monkeypatch.setattr(costs, "augmented_lagrangian", lambda *_: Cost(1e-4, "it is misjudged"))
    fit = cr.solve(model, X, y, method="auto")
    assert fit.notes[-1].startswith("augmented_lagrangian stopped, as it took far more steps")
    assert fit.method == "clarabel"
    monkeypatch.setattr(solvers, "refusal", lambda *_: "it is broken")
    fit = cr.solve(model, X, y, method="auto")
    assert "far more steps" in fit.notes[0]
    assert fit.method == "augmented_lagrangian"
    assert fit.coef == pytest.approx(exact.coef, abs=1e-9)


def test_only_a_solution_whose_method_was_chosen_says_why():
    X, y = data(50, 8)
    (note,) = cr.solve(cr.lasso(lam=5), X, y, method="auto").notes
    assert note.startswith("homotopy was chosen")
    assert "coordinate_descent would take" in note
    assert cr.solve(cr.lasso(lam=5), X, y, method="homotopy").notes == ()


@pytest.mark.parametrize("model", [cr.lasso(lam=0), cr.least_squares()])
def test_without_a_penalty_the_choice_still_gives_the_shortest_minimizer(model):
    X, y = data(150, 900)
    shortest = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    assert cr.solve(model, X, y, method="auto").coef == pytest.approx(shortest, abs=1e-9)


@pytest.mark.parametrize("twin", [False, True])
def test_gradient_steps_tell_whether_the_minimizer_is_unique(twin):
    X, y = data(30, 80)
    X[:, 4:6] = X[:, :2] if twin else X[:, 4:6]
    groups = cr.Penalty(lambda w: cp.norm1(w) + cp.mixed_norm(w.reshape((40, 2), order="C"), 2, 1))
    fit = cr.solve(cr.Penalized(groups, 3.0), X, y, method="proximal_gradient")
    assert fit.unique is not twin


def test_an_image_with_missing_pixels_gets_a_bound():
    rng = np.random.default_rng(0)
    image = np.pad(np.ones((12, 12)), 6).ravel() + 0.3 * rng.standard_normal(576)
    seen, w = rng.random(576) < 0.6, cp.Variable(576)

    def variation(w):
        return cp.tv(w.reshape((24, 24), order="C"))

    model = cr.Penalized(cr.Penalty(variation), 0.2, intercept=False)
    fit = cr.solve(model, sparse.eye_array(576, format="csr")[seen], image[seen], method="clarabel")
    plain = cp.Problem(cp.Minimize(cp.sum_squares((w - image)[seen]) / 2 + 0.2 * variation(w)))
    assert fit.objective == pytest.approx(plain.solve(cp.CLARABEL), rel=1e-7)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_signal_has_the_same_fit_with_its_identity_stored_in_full(intercept):
    signal = np.repeat([0.0, 3, 1], 120) + np.random.default_rng(0).standard_normal(360)
    model = FUSED.replace(intercept=intercept)
    full, thin = (cr.solve(model, X, signal) for X in (np.eye(360), sparse.eye_array(360)))
    assert full.method == "clarabel"
    assert full.objective == pytest.approx(thin.objective, rel=1e-10)


@pytest.mark.parametrize("centre", [False, True])
def test_a_thin_gram_matrix_shows_nearly_dependent_columns(centre):
    band = (sparse.eye_array(500, 400) + sparse.eye_array(500, 400, k=-1) / 2).tocsc()
    close = sparse.hstack([band, band[:, [7]] + 1e-7 * sparse.eye_array(500, 1, k=-450)], "csc")
    indicators = sparse.eye_array(400, format="csr")[np.arange(500) % 400].tocsc()
    found = [Columns(X, np.ones(500), centre).far_apart for X in (band, close, indicators)]
    assert found == [True, False, not centre]


def test_a_loss_with_a_kink_on_large_sparse_data_matches_a_linear_program():
    X, y = scattered(250, 30)
    fit = cr.solve(cr.lasso(lam=1, loss=cr.losses.Absolute()), X, y, method="cvxpy")
    theirs = QuantileRegressor(alpha=1 / 500).fit(X, y)
    assert fit.coef == pytest.approx(theirs.coef_, abs=1e-7)


def test_a_path_chooses_as_a_solve_does():
    assert set(cr.path(slope(8), *data(50, 8), grid=[9, 3]).methods) == {"proximal_gradient"}


def test_gradient_steps_give_way_on_columns_where_they_crawl():
    X, y = data(50, 8)
    X = X * np.geomspace(1, 1e4, 8)
    fit = cr.solve(slope(8), X, y, method="auto")
    assert fit.method != "proximal_gradient"
    assert "proximal_gradient stopped" in fit.notes[-1]
    assert fit.coef == pytest.approx(cr.solve(slope(8), X, y).coef, rel=1e-6)


@pytest.mark.parametrize("size", [41, 64, 77])
def test_a_sorting_network_has_the_value_of_the_sorted_sum(size):
    x, weights = np.random.default_rng(size).standard_normal((2, size))
    v = cp.Variable(size)
    expression, comparisons = with_sorting_networks(2 * cp.dotsort(v, weights))
    assert 0 < sum(each.size for each in comparisons) < 2 * size * np.log2(size) ** 2
    least = cp.Problem(cp.Minimize(expression), [v == x, *comparisons]).solve(cp.CLARABEL)
    assert least == pytest.approx(2 * np.sort(x) @ np.sort(weights), rel=1e-6)


@pytest.mark.parametrize("shape", [(80, 50), (60, 300)])
def test_slope_through_a_network_matches_gradient_steps(shape):
    X, y = data(*shape)
    by_cvxpy, by_steps = (cr.solve(slope(shape[1]), X, y, method=m) for m in ("cvxpy", "auto"))
    assert by_cvxpy.coef == pytest.approx(by_steps.coef, abs=1e-7)


def test_sparse_data_that_would_fill_in_goes_to_an_iteration():
    X, y = scattered(5000, 10)
    fit = cr.solve(cr.ridge(lam=2), X, y)
    assert "was chosen as the quickest" in fit.notes[-1]
    assert fit.coef == pytest.approx(Ridge(2, tol=1e-12).fit(X, y).coef_, abs=1e-7)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (cr.ridge(lam=2, loss=cr.losses.Absolute()), None),
        (cr.ResidualConstrained(cr.penalties.L1(), 9), None),
        (cr.svr(0.5, C=1), "cvxpy"),
        (cr.ridge(lam=2), "cvxpy"),
    ],
)
def test_it_is_refused_where_no_iteration_may_stand_in(model, method):
    with pytest.raises(ValueError, match="past its limit of 4e"):
        cr.solve(model, *scattered(20_000, 10), method=method)


def test_a_long_sorted_sum_is_refused_and_left_out_of_the_unaided_row():
    with pytest.raises(ValueError, match="sort 1,200 entries"):
        cr.solve(slope(1200).replace(loss=cr.losses.Huber()), *data(10, 1200), method="cvxpy")
    assert "cvxpy unaided" in cr.compare(slope(200), *data(10, 200)).left_out


def test_a_local_optimum_is_still_returned_where_no_search_applies():
    assert cr.solve(cr.scad(lam=0.3), *data(30, 40), method="auto").method == "coordinate_descent"


def test_the_fill_covers_the_gram_matrix_and_sees_a_shuffled_band():
    X, _ = scattered(300, 2)
    X = X + sparse.eye_array(300)
    assert sparse.tril(X.T @ X, -1).nnz <= fill.fill(X, 0) <= 300**2 / 2
    band = sparse.csr_array(sparse.eye_array(20_000) + sparse.eye_array(20_000, k=1))
    assert fill.fill(band[:, np.random.default_rng(0).permutation(20_000)], 0) < 50_000
