"""SCAD and MCP."""

import numpy as np
import pytest
from scipy import sparse
from support import regression

import convexreg as cr
from convexreg.families.nonconvex import task
from convexreg.penalties import nonconvex

both = pytest.mark.parametrize("kind", [cr.scad, cr.mcp])


def slope(model, t):
    """p′(t), which is how Fan and Li and how Zhang define their penalties."""
    lam = model.lam
    if isinstance(model, cr.mcp):
        return lam * np.maximum(1 - t / (model.gamma * lam), 0)
    return np.where(t <= lam, lam, np.maximum(model.a * lam - t, 0) / (model.a - 1))


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize(
    "method", ["branch_and_bound", "reweighted_l1", "enumeration", "coordinate_descent"]
)
def test_orthogonal_columns_give_the_thresholding_rules(method):
    z = np.array([0.5, 1.5, -2.5, 3.2, 5.0])
    X = np.linalg.qr(standardized(regression(20, 5)[0]))[0] * np.sqrt(20)
    soft = np.sign(z) * np.maximum(abs(z) - 1, 0)
    middle = (2.7 * z - np.sign(z) * 3.7) / 1.7
    rules = {
        cr.mcp(): np.where(abs(z) <= 3, soft / (1 - 1 / 3), z),
        cr.scad(): np.select([abs(z) <= 2, abs(z) <= 3.7], [soft, middle], z),
    }
    for model, expected in rules.items():
        fit = cr.solve(model, X, X @ z + 7, method=method)
        np.testing.assert_allclose(fit.coef, expected, rtol=1e-9)
        assert (fit.converged, fit.unique, fit.intercept) == (True, True, pytest.approx(7))


@both
@pytest.mark.parametrize("size", [0.2, 0.6, 2])
def test_no_point_of_a_dense_grid_is_better(kind, size):
    rng = np.random.default_rng(1)
    X = size * (rng.standard_normal((9, 2)) + 2 * rng.standard_normal((9, 1)))
    y, axis = X @ [1.5, -1.0] + 0.1 * rng.standard_normal(9), np.linspace(0, 3, 151)
    W = np.stack(np.meshgrid(*[np.r_[-axis, axis]] * 2), axis=-1)
    losses = np.mean((W @ X.T - y) ** 2, axis=-1) / 2
    for lam in (0.02, 0.1, 0.2, 0.6):  # the knots are on the grid, or nearly
        model = kind(lam=lam, intercept=False)
        p = np.tile(np.r_[0, np.cumsum(slope(model, axis[1:] - 0.01)) * 0.02], 2)
        least = np.min(losses + p + p[:, None])
        assert least - 2e-3 <= cr.solve(model, X, y).objective <= least + 2e-5


# From skglm 0.5, by AndersonCD(tol=1e-12), on the standardized diabetes data.
SKGLM = {
    cr.scad(lam=8): [0, 0, 31.813149, 2.527835, 0, 0, 0, 0, 27.674922, 0],
    cr.mcp(lam=8): [0, 0, 31.021173, 3.966146, 0, 0, 0, 0, 28.175313, 0],
    cr.scad(lam=3): [
        0,
        -11.081113,
        25.093093,
        15.542309,
        -1.836893,
        0,
        -13.096683,
        0,
        23.653295,
        0,
    ],
}


@pytest.mark.parametrize("model", SKGLM, ids=repr)
def test_the_fit_is_that_of_skglm(model, diabetes):
    fit = cr.solve(model, standardized(diabetes[0]), diabetes[1])
    np.testing.assert_allclose(fit.coef, SKGLM[model], rtol=1e-6)


def test_where_skglm_stops_at_a_local_optimum_ours_is_lower(diabetes):
    X, y = standardized(diabetes[0]), diabetes[1]
    theirs = [0, -11.01581, 25.225896, 15.556828, 0, -2.347282, -13.79702, 0, 23.099752, 0]

    def objective(w):
        t = np.minimum(np.abs(w), 9)
        return np.mean((y - y.mean() - X @ w) ** 2) / 2 + np.sum(3 * t - t**2 / 6)

    fit = cr.solve(cr.mcp(lam=3), X, y)
    assert fit.objective == pytest.approx(objective(fit.coef))
    assert fit.objective < objective(theirs) - 0.1


@pytest.mark.parametrize("seed", range(30))
def test_awkward_data_in_any_units_is_certified_and_matched_by_enumeration(seed):
    rng = np.random.default_rng(seed)
    X, y = regression(n=[3, 5, 30][seed % 3], p=4, seed=seed, noise=[1e-4, 1][seed % 2])
    shapes = [X, np.c_[X, X[:, 0]], np.c_[X, X.sum(axis=1), 0 * y], X * [1e-5, 1, 1e3, 1e6], X / 10]
    unit = rng.choice([1e-8, 1, 1e9])
    model = [cr.scad, cr.mcp][rng.integers(2)](lam=unit * 10 ** rng.uniform(-2, 0.5))
    methods = ["branch_and_bound", "enumeration", "coordinate_descent"]
    report = cr.compare(model, shapes[seed // 6], unit * y, methods=methods)
    assert (report.verdict, report.independent) == ("agree", True)
    assert all(report.solutions[name].converged for name in methods[:2])


@both
def test_no_bound_without_a_search_is_above_the_optimum(kind):
    proved = []
    for seed in range(40):
        X, y = regression(n=12, p=4, seed=seed)
        model, X = kind(lam=0.05 * (1 + seed % 8) ** 1.5), standardized(X)
        local, best = (
            cr.solve(model, X, y, method=m) for m in ("coordinate_descent", "enumeration")
        )
        assert local.lower_bound <= best.objective * (1 + 1e-12)
        proved.append(local.converged)
    assert any(proved)
    assert not all(proved)


def test_the_global_optimum_beats_a_local_one_and_certify_tells_them_apart(diabetes):
    X, y, model = standardized(diabetes[0]), diabetes[1], cr.mcp(lam=1)
    best, local = cr.solve(model, X, y), cr.solve(model, X, y, method="coordinate_descent")
    assert best.objective < 0.995 * local.objective
    assert not local.converged
    assert "local optimum" in local.notes[0]
    assert cr.certify(model, X, y, best.coef).optimal
    assert "not the global minimum" in cr.certify(model, X, y, local.coef).diagnosis
    assert "intercept" in cr.certify(model, X, y, best.coef, 0.0).diagnosis
    doubled = cr.solve(cr.mcp(lam=6), X, y).coef
    assert "for 2·λ" in cr.certify(cr.mcp(lam=3), X, y, doubled).diagnosis


def test_a_wrong_penalty_on_the_numpy_side_is_a_disagreement(monkeypatch):
    curve = nonconvex._levelling_off(0.0, 2.0)
    monkeypatch.setattr(nonconvex, "_levelling_off", lambda start, end: curve)
    report = cr.compare(cr.mcp(lam=0.5), *regression(p=3), methods=["cvxpy", "enumeration"])
    assert report.verdict == "disagree"


def test_copies_of_a_column_are_not_unique():
    X, y = regression(p=3)
    for method in ("branch_and_bound", "enumeration"):
        assert cr.solve(cr.scad(lam=0.1), np.c_[X, X[:, 0]], y, method=method).unique is False


@pytest.mark.parametrize("p", [5, 60])
def test_a_weight_counts_a_row_that_often_in_sparse_data_too(p):
    X, y = regression(30, p)
    counts = np.arange(30) % 3
    repeated = cr.solve(cr.scad(lam=0.4), X.repeat(counts, axis=0), y.repeat(counts))
    weighted = cr.solve(cr.scad(lam=0.4), sparse.csr_array(X), y, sample_weight=counts)
    np.testing.assert_allclose(weighted.coef, repeated.coef, rtol=1e-7)
    assert weighted.objective == pytest.approx(repeated.objective)


@both
@pytest.mark.parametrize("size", [0.05, 1, 20])
def test_lam_max_is_where_the_first_coefficients_enter(kind, size):
    rng = np.random.default_rng(0)
    X = size * (rng.standard_normal((20, 1)) + 0.1 * rng.standard_normal((20, 3)))
    y = X[:, 0] - X[:, 1]  # no column helps alone, but two do together
    top = cr.lam_max(kind(), X, y)
    above, below = (cr.solve(kind(lam=top * k), X, y, method="enumeration") for k in (1.001, 0.999))
    assert (above.coef.any(), below.coef.any()) == (False, True)


def test_a_path_on_few_columns_is_global_and_starts_at_zero():
    X, y = regression(7, 5)
    path = cr.path(cr.mcp(), standardized(X), y)
    exact = cr.path(cr.mcp(), standardized(X), y, grid=path.grid[::-1], method="enumeration")
    np.testing.assert_allclose(path.coef, exact.coef[::-1], rtol=1e-7)
    assert (path.coef[0].any(), path.coef[-1].all(), path.notes) == (False, True, ())
    assert set(path.methods) == {"coordinate_descent", "branch_and_bound"}


@both
def test_a_path_on_many_columns_is_stationary_and_labelled_local(kind):
    X, y = regression(40, 450)
    X = X * np.geomspace(0.1, 10, 450)
    path = cr.path(kind(), X, y)
    for lam, w, fitted in zip(path.grid, path.coef, path.predict(X), strict=True):
        pull, slopes = X.T @ (y - fitted) / 40, slope(kind(lam=lam), abs(w))
        assert np.all(np.where(w, abs(pull - np.sign(w) * slopes), abs(pull) - lam) < 1e-6 * lam)
    assert "local optimum" in path.notes[0]
    np.testing.assert_allclose(cr.solve(kind(lam=path.grid[50]), X, y).coef, path.coef[50], 1e-6)


def test_a_fit_on_many_tall_columns_is_proved_without_a_search():
    fit = cr.solve(cr.scad(lam=0.3), *regression(400, 50))
    assert (fit.converged, np.flatnonzero(fit.coef).tolist()) == (True, [0, 1, 2])


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(task, "WORK", 1000)
    X, y = regression(8, 12)
    fit = cr.solve(cr.scad(lam=0.1), X, y)
    assert not fit.converged
    assert "local optimum" in fit.notes[0]
    for asked in ({"method": "branch_and_bound"}, {"max_iter": 5}):
        with pytest.raises(cr.ConvergenceError, match="coordinate_descent"):
            cr.solve(cr.scad(lam=0.1), X, y, **asked)


def test_a_fold_keeps_lam_since_the_loss_is_a_mean():
    X, y = regression()
    train, test, grid = np.arange(15), np.arange(15, 40), [2, 0.7]
    scores = cr.cross_validate(cr.mcp(), X, y, grid=grid, cv=[(train, test)]).scores
    fits = [cr.solve(cr.mcp(lam=lam), X[train], y[train]) for lam in grid]
    np.testing.assert_allclose(scores[0], [np.mean((f.predict(X) - y)[test] ** 2) for f in fits])
    assert cr.path(cr.mcp(), X, y, over="gamma").grid.tolist() == [1.5, 2, 3, 5, 9, 17, 33]


def test_cross_validation_says_when_its_fits_are_local():
    few, many = (cr.cross_validate(cr.scad(), *regression(20, p), grid=[1], cv=2) for p in (3, 40))
    assert ["local optima" in " ".join(each.notes) for each in (few, many)] == [False, True]


def test_mcp_keeps_fewer_spurious_columns_than_the_lasso():
    study = cr.compare_penalties([cr.mcp(), cr.lasso()], p=60, snr=10, repeats=4)
    assert study.spurious[0] < study.spurious[1] / 2
    assert study.error[0] < study.error[1]


def test_the_formula_has_every_constant():
    assert str(cr.mcp(lam=2)).startswith("min  RSS/2n + Σp(|wⱼ|)   with λ = 2, γ = 3")
    assert "a = 3.7" in cr.scad()._repr_latex_()
    assert repr(cr.scad(lam=2).replace(a=3)) == "scad(lam=2.0, a=3.0)"


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda X, y: cr.scad(a=2), "a must be above 2"),
        (lambda X, y: cr.mcp(gamma=1), "gamma must be above 1"),
        (lambda X, y: cr.mcp(lam=-1), "lam must be"),
        (lambda X, y: cr.formulate(cr.scad(), X, y), "No convex problem"),
        (lambda X, y: cr.equivalence(cr.scad(), X, y), "no constrained form"),
        (lambda X, y: cr.check_dual(print, cr.scad()), "not convex"),
        (lambda X, y: cr.certify(cr.scad(), X, y, X[0]), "at most 30 columns"),
        (lambda X, y: cr.lam_max(cr.scad(), X, y), "at most 30 columns"),
        (lambda X, y: cr.solve(cr.scad(), X, y, method="branch_and_bound"), "at most 30"),
        (
            lambda X, y: cr.solve(cr.mcp(), X[:, :1] + 1e-8 * X[:, :2], y, method="enumeration"),
            "nearly dependent",
        ),
    ],
)
def test_what_does_not_apply_is_named(call, says):
    with pytest.raises(ValueError, match=says):
        call(*regression(10, 40))
