import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse
from support import regression

import convexreg as cr
from convexreg.families.nonconvex.search import subsets


def least_losses(X, y):
    """The least RSS of each size, by trying every subset."""
    X, y = X - X.mean(axis=0), y - y.mean()

    def loss(subset):
        columns = X[:, list(subset)]
        return np.sum((y - columns @ np.linalg.lstsq(columns, y, rcond=1e-10)[0]) ** 2)

    p = X.shape[1]
    return np.array([min(map(loss, itertools.combinations(range(p), k))) for k in range(p + 1)])


def awkward(kind):
    X, y = regression(n=6 if kind == "wide" else 25, p=8, seed=3, noise=3.0)
    if kind == "duplicate":
        X[:, 5] = X[:, 0]
    if kind == "sum":
        X[:, 7] = X[:, 0] - X[:, 1]
    if kind == "constant":
        X[:, 2] = 0.1
    return X, y


@pytest.mark.parametrize("kind", ["plain", "wide", "duplicate", "sum", "constant"])
def test_both_forms_match_a_trial_of_every_subset(kind):
    X, y = awkward(kind)
    losses = least_losses(X, y)
    for k in range(9):
        fit = cr.solve(cr.bridge(0, s=k), X, y)
        assert np.count_nonzero(fit.coef) <= k
        assert fit.objective == pytest.approx(losses[k], abs=1e-10 * losses[0])
        assert fit.lower_bound <= losses[k] + 1e-10 * losses[0]
    for lam in losses[0] * np.geomspace(1e-4, 1, 6):
        best = np.min(losses + lam * np.arange(9))
        assert cr.solve(cr.bridge(0, lam=lam), X, y).objective == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_compiled_search_matches_enumeration(seed, monkeypatch):
    monkeypatch.setattr(subsets, "_PATIENCE", 2)
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((30, 11)) + rng.standard_normal((30, 1))
    y = X @ rng.choice([-1, 1], 11) + 2 * rng.standard_normal(30)
    for model in [
        *(cr.bridge(0, s=k) for k in (2, 4, 7)),
        cr.bridge(0, lam=15),
        cr.bridge(0, lam=40),
    ]:
        fit, every = cr.solve(model, X, y), cr.solve(model, X, y, method="enumeration")
        np.testing.assert_allclose(fit.coef, every.coef, rtol=1e-9)


def test_thirty_columns_of_equal_effect_are_certified():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 30)) + rng.standard_normal((200, 1))
    y = X @ rng.choice([-1, 1], 30) + rng.standard_normal(200)
    fit = cr.solve(cr.bridge(0, s=8), X, y)
    assert (fit.method, np.count_nonzero(fit.coef)) == ("branch_and_bound", 8)
    assert fit.gap < 1e-10


def test_a_pair_is_found_among_many_columns_where_neither_helps_alone():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((20, 150))
    X[:, 90] = X[:, 7] + 0.01 * X[:, 90]
    fit = cr.solve(cr.bridge(0, s=2), X, 100 * (X[:, 90] - X[:, 7]))
    assert np.flatnonzero(fit.coef).tolist() == [7, 90]


def test_an_exact_fit_leaves_spare_budget_unused():
    X, y = regression(noise=0.0)
    fit = cr.solve(cr.bridge(0, s=5), X, y)
    np.testing.assert_allclose(fit.coef, [2, -1.5, 0.8, 0, 0, 0], rtol=1e-12)
    assert (fit.lam, fit.unique) == (0, True)


@pytest.mark.parametrize("q", [0, 0.5])
@pytest.mark.parametrize("form", ["lam", "s"])
class TestEitherEnd:
    def model(self, q, form, **options):
        return cr.bridge(q, **{form: 12.0 if form == "lam" else 2.5}, **options)

    def test_units_do_not_matter(self, q, form):
        X, y = regression()
        model, (c, d) = self.model(q, form), (1e9, 1e-5)
        factor = c ** (2 - q) * d**q if form == "lam" else (c / d) ** q
        other = cr.solve(model.replace(**{form: getattr(model, form) * factor}), X * d, y * c)
        np.testing.assert_allclose(other.coef, cr.solve(model, X, y).coef * c / d, rtol=1e-9)

    def test_a_weight_of_two_is_the_row_twice(self, q, form):
        X, y = regression()
        u, model = np.arange(40) % 3, self.model(q, form)
        weighted = cr.solve(model, sparse.csr_array(X), y, sample_weight=u)
        repeated = cr.solve(model, X.repeat(u, axis=0), y.repeat(u))
        np.testing.assert_allclose(weighted.coef, repeated.coef, rtol=1e-8)
        assert weighted.intercept == pytest.approx(repeated.intercept)

    def test_a_duplicate_of_a_used_column_is_reported(self, q, form):
        X, y = regression()
        assert cr.solve(self.model(q, form), X, y).unique
        assert cr.solve(self.model(q, form), np.c_[X, X[:, 5]], y).unique
        fit = cr.solve(self.model(q, form), np.c_[X, -X[:, 0]], y)
        assert fit.unique is False
        assert "not unique" in str(fit)

    def test_the_methods_agree(self, q, form):
        X, y = regression(p=5)
        model = self.model(q, form, intercept=False).replace(l2=0.5)
        report = cr.compare(model, X, y, methods=["cvxpy", "enumeration"])
        assert (report.verdict, report.independent) == ("agree", True)

    def test_the_local_method_says_so_and_its_gap_is_honest(self, q, form):
        X, y = regression(noise=3.0)
        model = self.model(q, form)
        fit, best = cr.solve(model, X, y, method="reweighted_l1"), cr.solve(model, X, y)
        assert not fit.converged
        assert "local optimum" in str(fit)
        assert fit.lower_bound <= best.objective <= fit.objective * (1 + 1e-12)
        assert fit.objective < 1.1 * best.objective
        assert model.penalty.value(fit.coef) <= fit.s * (1 + 1e-12)

    def test_constant_data_gives_zeros(self, q, form):
        X, y = regression()
        for data in [(X, np.full(40, 0.1)), (np.full((40, 2), 0.1), y), (X[:1], y[:1])]:
            fit = cr.solve(self.model(q, form), *data)
            assert not fit.coef.any()
            assert fit.intercept == pytest.approx(data[1].mean())
            assert cr.lam_max(self.model(q, form), *data) == 0


def test_orthogonal_columns_of_equal_effect_tie_without_a_long_search():
    X = linalg.hadamard(32)[:, 1:31].astype(float)
    fit = cr.solve(cr.bridge(0, s=15), X, X.sum(axis=1))
    assert fit.objective == pytest.approx(15 * 32)
    assert fit.unique is False


def test_names_and_a_basis_survive_a_pickle():
    x = pd.DataFrame({"dose": np.linspace(-1, 2, 30)})
    model = cr.bridge(0, s=1, basis=cr.PolynomialBasis(5))
    fit = pickle.loads(pickle.dumps(cr.solve(model, x, 1 + 2 * x["dose"] ** 3)))
    assert fit.feature_names[np.flatnonzero(fit.coef).item()] == "dose^3"
    assert fit.predict(pd.DataFrame({"dose": [3.0]})) == pytest.approx(55)


def test_a_scaled_count_buys_whole_columns():
    X, y = regression()
    fit = cr.solve(cr.Constrained(0.1 * cr.bridge(0).penalty, s=0.3), X, y)
    assert np.count_nonzero(fit.coef) == 3


@pytest.mark.parametrize("q", [0, 0.5])
def test_a_search_that_is_cut_short_raises_and_keeps_a_true_bound(q):
    X, y = regression(n=30, p=12, noise=10.0)
    model = cr.bridge(q, s=5)
    with pytest.raises(cr.ConvergenceError, match="reweighted_l1") as caught:
        cr.solve(model, X, y, max_iter=2)
    last = caught.value.solution
    assert last.lower_bound < cr.solve(model, X, y).objective <= last.objective
    assert last.unique is None


@pytest.mark.parametrize("model", [cr.bridge(0, s=12), cr.bridge(0.5, lam=10)])
def test_past_the_limit_it_points_to_the_local_method_which_works(model):
    X, y = regression(n=60, p=200, noise=0.3)
    with pytest.raises(ValueError, match=r"at most \d+ columns.*reweighted_l1"):
        cr.solve(model, X, y)
    assert cr.solve(model, X, y, method="reweighted_l1").coef[:3].all()


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"loss": cr.losses.Absolute()}, "squared loss"),
        ({"constraints": lambda w: [w >= 0]}, "Drop"),
    ],
)
def test_a_best_subset_refuses_what_its_search_cannot_take(options, says):
    with pytest.raises(ValueError, match=says):
        cr.solve(cr.bridge(0, **options), *regression())


def test_formulate_explains_that_there_is_no_convex_problem():
    with pytest.raises(ValueError, match="No convex problem"):
        cr.formulate(cr.bridge(0.5), *regression())


def test_compare_catches_a_bound_that_prunes_too_much(monkeypatch):
    monkeypatch.setattr(
        subsets, "_deletion_bounds", lambda R, k: (np.arange(k), np.full(k + 1, 9.0))
    )
    methods = ["branch_and_bound", "enumeration"]
    assert cr.compare(cr.bridge(0, s=3), *regression(), methods=methods).verdict == "disagree"
