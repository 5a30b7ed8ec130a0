"""`path` for every kind of model and parameter."""

import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge, enet_path
from sklearn.preprocessing import SplineTransformer
from support import regression

import convexreg as cr
from convexreg.core.data import check_data
from convexreg.core.form import ConstrainedForm, PenalizedForm
from convexreg.families.regularized.certificate.batch import BatchGap
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.families.regularized.sweep import _moments
from convexreg.reference.homotopy import Homotopy

X, y = regression()
FUSED = cr.Penalty(lambda w: cp.norm1(cp.diff(w)))
FOLLOWED = [
    cr.lasso(),
    cr.lasso(s=1),
    cr.ridge(),
    cr.ridge(s=1),
    cr.elastic_net(l1=1, l2=2),
    cr.elastic_net(alpha=0.4),
    cr.elastic_net(s=1, alpha=0.4),
    cr.bridge(1.5),
]


@pytest.mark.parametrize(
    ("model", "over", "grid"),
    [
        *((model, None, [2, 0, 1e4, 0.3, 2]) for model in FOLLOWED),
        (cr.lasso(), "s", [1, 2]),
        (cr.lasso(loss=cr.losses.Huber()), None, [5, 1]),
        (cr.Penalized(FUSED), None, [1, 30]),
        (cr.Constrained(FUSED, 1), None, [3, 0, 1]),
        (cr.bridge(0, s=1), None, [2, 1]),
        (cr.bridge(2, lam=20), "q", [0, 1, 1.5, np.inf]),
        (cr.elastic_net(lam=0.3), "alpha", [0, 0.5, 1]),
        (cr.lasso(lam=5), "l2", [10, 0]),
        (cr.svr(0.5, C=1, kernel=cr.RBFKernel(0.1)), None, [10, 1]),
        (cr.svr(0.5, C=1), "epsilon", [0, 2]),
        (cr.local(bandwidth=1), None, [3, 9]),
    ],
    ids=repr,
)
def test_each_point_is_what_solve_gives(model, over, grid):
    path = cr.path(model, X, y, grid=grid, over=over)
    np.testing.assert_array_equal(path.grid, grid)
    assert np.all(path.gap <= 1e-8)
    for i, value in enumerate(grid):
        fit = cr.solve(model.replace(**{path.over: value}), X, y)
        np.testing.assert_allclose(path.predict(X[:5])[i], fit.predict(X[:5]), rtol=1e-6)
        assert (path.coef is None) == (fit.coef is None)
        for name in ("objective", "lam", "s"):
            if (expected := getattr(fit, name)) is not None:
                assert getattr(path, name)[i] == pytest.approx(expected, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("shape", [(40, 6), (20, 50)])
def test_the_elastic_net_matches_scikit_learn(shape):
    X, y = regression(*shape)
    path = cr.path(cr.elastic_net(alpha=0.3), X, y)
    centred = X - X.mean(axis=0), y - y.mean()
    coefs = enet_path(*centred, l1_ratio=0.3, alphas=path.grid, tol=1e-13, max_iter=100_000)[1]
    np.testing.assert_allclose(path.coef, coefs.T, atol=1e-7)
    assert path.knots is None


@pytest.mark.parametrize("shape", [(40, 6), (10, 30)])
def test_ridge_and_its_degrees_of_freedom(shape):
    X, y = regression(*shape)
    path, centred = cr.path(cr.ridge(), X, y), X - X.mean(axis=0)
    for i in (0, 40, 80):
        np.testing.assert_allclose(path.coef[i], Ridge(path.grid[i]).fit(X, y).coef_, rtol=1e-7)
        hat = centred @ np.linalg.solve(
            centred.T @ centred + path.grid[i] * np.eye(shape[1]), centred.T
        )
        assert path.df[i] == pytest.approx(np.trace(hat))
    assert path.df[0] < 0.01
    assert path.df[-1] == pytest.approx(min(shape[0] - 1, shape[1]), abs=0.01)


def test_no_finite_price_gives_ridge_a_budget_of_zero():
    path = cr.path(cr.ridge(s=1), X, y, grid=[0, 1e9])
    assert path.lam.tolist() == [np.inf, 0]
    assert path.df.tolist() == [0, 6]


@pytest.mark.parametrize(
    "model",
    [
        cr.lasso(),
        cr.lasso(s=1),
        cr.ridge(),
        cr.ridge(s=1),
        cr.bridge(1.5),
        cr.bridge(0),
        cr.ridge(loss=cr.losses.Absolute()),
        cr.svr(0, C=1),
    ],
    ids=repr,
)
def test_the_default_grid_spans_the_same_fits_in_any_units(model):
    X, y = regression(41)  # an odd count has one median
    fits = cr.path(model, X, y).predict(X)
    np.testing.assert_allclose(cr.path(model, X / 1e4, y * 1e7).predict(X / 1e4), 1e7 * fits, 1e-5)
    errors = np.mean((fits - y) ** 2, axis=1)
    least = np.mean((cr.solve(cr.least_squares(), X, y).predict(X) - y) ** 2)
    assert errors[0] > 0.95 * y.var()
    assert errors[-1] < 1.15 * least


def test_the_default_grid_starts_at_lam_max():
    path = cr.path(cr.lasso(), X, y)
    assert path.grid[0] == pytest.approx(cr.lam_max(cr.lasso(), X, y))
    assert not path.coef[0].any()
    assert path.coef[1].any()
    assert np.all(np.diff(path.s) > 0)


def test_the_default_tubes_of_a_hard_svr_all_fit():
    with pytest.raises(cr.InfeasibleError, match=r"At epsilon=0\.1") as refusal:
        cr.path(cr.svr(1), X, y, grid=[0.1])
    grid = cr.path(cr.svr(1), X, y).grid
    assert refusal.value.min_epsilon < grid.min() < 1.5 * refusal.value.min_epsilon


@pytest.mark.parametrize("model", FOLLOWED, ids=repr)
def test_weights_are_repeated_rows_and_sparse_is_dense(model):
    u, grid = np.arange(len(y)) % 3, [3, 0.5]
    repeated = cr.path(model, X.repeat(u, axis=0), y.repeat(u), grid=grid)
    path = cr.path(model, sparse.csr_array(X), y, grid=grid, sample_weight=u)
    np.testing.assert_allclose(path.coef, repeated.coef, rtol=1e-7)
    np.testing.assert_allclose(path.objective, repeated.objective, rtol=1e-9)


@pytest.mark.parametrize("model", FOLLOWED, ids=repr)
def test_a_constant_target_and_one_column(model):
    flat = cr.path(model, X[:, 0], np.full(len(y), 0.3))
    assert not flat.coef.any()
    np.testing.assert_allclose(flat.intercept, 0.3)


@pytest.mark.parametrize("model", [cr.lasso(), cr.elastic_net(alpha=0.5), cr.ridge()], ids=repr)
def test_sparse_rows_are_never_made_dense(model):
    rng = np.random.default_rng(0)
    wide = sparse.random_array((300, 40_000), density=5e-4, rng=rng, format="csr")
    cr.path(model, wide[:, :2000], np.arange(300), grid=[0.01])  # loads the compiled code
    tracemalloc.start()
    path = cr.path(model, wide, rng.standard_normal(300), grid=[1, 0.01])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.coef[1].any()
    assert peak < 8 * 300 * 40_000 / 3


def test_parameters_of_a_basis_and_of_a_kernel():
    x = X[:, :1]
    path = cr.path(cr.least_squares(basis=cr.PolynomialBasis(1)), x, y, over="degree", grid=[3, 1])
    assert path.coef is None
    np.testing.assert_allclose(path.predict(x)[0], np.polyval(np.polyfit(x[:, 0], y, 3), x[:, 0]))
    for model, over, value, twin in [
        (cr.ridge(basis=cr.RadialBasis(4, 1)), "width", 3, {"basis": cr.RadialBasis(4, 3)}),
        (cr.ridge(basis=SplineTransformer()), "n_knots", 3, {"basis": SplineTransformer(3)}),
        (
            cr.svr(1, C=5, kernel=cr.RBFKernel(1)),
            "kernel.gamma",
            0.1,
            {"kernel": cr.RBFKernel(0.1)},
        ),
    ]:
        expected = cr.solve(model.replace(**twin), x, y).predict(x)
        fits = cr.path(model, x, y, over=over, grid=[value]).predict(x)
        np.testing.assert_allclose(fits[0], expected, rtol=1e-6)


def test_a_path_on_wide_sparse_data_ends_at_the_shortest_exact_fit():
    A, b = regression(n=10, p=25)
    path = cr.path(cr.elastic_net(alpha=0.5), sparse.csr_array(A), b, grid=[1, 0])
    shortest = np.linalg.lstsq(A - A.mean(axis=0), b - b.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(path.coef[1], shortest, atol=1e-8)


def test_a_wrong_point_is_caught_and_solved_again(monkeypatch):
    expected = cr.path(cr.lasso(), X, y, grid=[20, 2])
    true_point = Homotopy.at_level
    monkeypatch.setattr(Homotopy, "at_level", lambda *given: 1.001 * true_point(*given))
    path = cr.path(cr.lasso(), X, y, grid=[20, 2])
    assert "homotopy" not in path.methods
    assert path.knots is None
    np.testing.assert_allclose(path.coef, expected.coef, rtol=1e-8)
    with pytest.raises(cr.ConvergenceError, match="At lam=20"):
        cr.path(cr.lasso(), X, y, grid=[20, 2], method="homotopy")


@pytest.mark.parametrize("from_gram", [False, True])
@pytest.mark.parametrize("budgeted", [False, True])
@pytest.mark.parametrize(
    "model", [cr.lasso(lam=9), cr.elastic_net(lam=0.3), cr.ridge(lam=9)], ids=repr
)
def test_a_gap_is_never_below_the_true_excess(model, budgeted, from_gram):
    fit, data, rng = cr.solve(model, X, y), check_data(X, y), np.random.default_rng(0)
    sizes = np.r_[0, np.geomspace(1e-7, 1, 29)]
    w = fit.coef + sizes[:, None] * rng.standard_normal((30, 6)) * (rng.random((30, 6)) < 0.5)
    b = y.mean() - w @ X.mean(axis=0) + sizes * rng.integers(0, 2, 30)
    moments = _moments(ProblemData(model, data).gram) if from_gram else None
    form = ConstrainedForm(np.full(30, fit.s)) if budgeted else PenalizedForm(np.full(30, fit.lam))
    powers = model.penalty.at(data.p).powers
    found = BatchGap(Objective(model, data, model.penalty.value), powers)(
        w, b, np.full(30, fit.lam), form, moments
    )
    penalty_value = np.array([model.penalty.value(one) for one in w])
    loss = model.loss.factor(40) * np.sum((y - w @ X.T - b[:, None]) ** 2, axis=1)
    values = loss + (not budgeted) * fit.lam * penalty_value
    np.testing.assert_allclose(found.objective, values, rtol=1e-10)
    assert np.all(found.gap >= (values - values[0]) / values - 1e-14)
    assert found.gap[0] < 1e-10
    assert not budgeted or np.isinf(found.gap[penalty_value > fit.s * (1 + 1e-8)]).all()


def test_a_point_that_defeats_cvxpy_goes_to_a_reference_method(monkeypatch):
    model = cr.Penalized(cr.penalties.ReverseHuber(), 20)
    expected = cr.solve(model, X, y)
    monkeypatch.setattr(
        "convexreg.families.regularized.presolve.driver.Presolver.iterates", lambda *given: iter(())
    )
    path = cr.path(model, X, y, grid=[20])
    assert path.methods[0] in ("proximal_gradient", "augmented_lagrangian")
    np.testing.assert_allclose(path.coef[0], expected.coef, rtol=1e-6)


def test_a_nearly_exact_fit_has_its_objective_from_the_rows():
    X, y = regression(200, 6, noise=1e-7)
    path = cr.path(cr.lasso(), X, y, grid=[1e-9])
    direct = np.sum((y - path.predict(X)[0]) ** 2) / 2 + 1e-9 * path.s[0]
    assert path.objective[0] == pytest.approx(direct, rel=1e-8, abs=0)


def test_results_keep_names_show_and_pickle():
    frame, grid = pd.DataFrame(X, columns=list("abcde<")), np.array([50.0, 0.01])
    path = pickle.loads(pickle.dumps(cr.path(cr.lasso(), frame, y, grid=grid)))
    assert path.feature_names == tuple("abcde<")
    assert "+a" in repr(path)
    assert "+&lt;" in path._repr_html_()
    assert len(repr(cr.path(cr.lasso(), X, y)).splitlines()) < 25
    np.testing.assert_allclose(path.predict(frame.iloc[:, ::-1]), path.predict(frame))


def test_a_later_change_to_the_grid_does_not_reach_the_result():
    grid = np.array([2.0, 1.0])
    path = cr.path(cr.lasso(), X, y, grid=grid)
    grid[:] = 0
    assert path.grid.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (cr.lasso(), {"grid": []}, "is empty"),
        (cr.lasso(), {"grid": 50}, "1-D sequence"),
        (cr.lasso(), {"grid": np.ones((2, 2))}, "1-D sequence"),
        (cr.lasso(), {"grid": [1, -1]}, "Each lam in grid.*-1"),
        (cr.lasso(), {"grid": [np.nan]}, "Each lam in grid.*nan"),
        (cr.lasso(), {"grid": range(10**12)}, "has more"),
        (cr.lasso(), {"over": "gamma"}, "over must name.*lam, s.*'gamma'"),
        (cr.lasso(), {"over": "intercept"}, "no default grid"),
        (cr.lasso(), {"method": "newton"}, "method must be one of"),
        (cr.lasso(), {"method": "closed_form"}, "quadratic penalty"),
        (cr.least_squares(), {}, "no λ or s to sweep"),
        (cr.elastic_net(), {"over": "alpha", "grid": [2]}, "alpha must be"),
        (
            cr.svr(1, C=1, kernel=cr.PolynomialKernel(2), basis=cr.PolynomialBasis(2)),
            {"over": "degree"},
            "'basis.degree' or 'kernel.degree'",
        ),
        ("lasso", {}, "model must be a model"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises(ValueError, match=message):
        cr.path(model, X, y, **options)


def test_too_many_coefficients_are_refused_before_they_are_stored():
    with pytest.raises(ValueError, match="shorter grid"):
        cr.path(cr.lasso(), sparse.eye_array(40, 100_000), y, grid=np.ones(10_000))
