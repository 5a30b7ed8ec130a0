"""Columns count as dependent only where each entry is within a few roundings of being so."""

import numpy as np
import pandas as pd
import planted
import pytest
import twins
from scipy import sparse
from support import regression

import convexreg as cr

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def says_dependent(fit):
    return any("dependent to within rounding" in note for note in fit.notes)


def events(rows):
    """Start and end in whole microseconds, the duration, and y."""
    rng = np.random.default_rng(4)
    start, duration = 1.7e15 + rng.integers(0, 10**11, rows), rng.integers(1, 200, rows)
    return np.c_[start, start + duration], duration, duration + rng.standard_normal(rows)


@FORMS
@pytest.mark.parametrize("rows", [50, 20_000])
def test_ridge_finds_the_duration_however_many_rows_there_are(rows, form):
    X, duration, y = events(rows)
    fit = cr.solve(cr.ridge(lam=1), form(X), y, tol=1e-2)
    assert fit.coef == pytest.approx([-1, 1], abs=0.01)
    assert fit.lower_bound <= np.sum((y - duration) ** 2) + 2
    assert not says_dependent(fit)


def test_a_fit_that_ignores_the_duration_is_refuted():
    X, _, y = events(10_000)
    assert not cr.certify(cr.ridge(lam=1), X, y, [0, 0]).optimal
    assert not cr.kkt(cr.ridge(lam=1), X, y, [0, 0]).ok


def test_a_path_has_no_false_gap():
    X, duration, y = events(2_000)
    reached = np.sum((y - duration) ** 2) + 2
    assert cr.path(cr.ridge(), X, y, grid=[1], tol=1e-2).objective[0] <= reached


@FORMS
@pytest.mark.parametrize("weight", [1e-6, 1e-12])
def test_light_rows_tell_two_columns_apart(weight, form):
    x, y = np.random.default_rng(5).standard_normal((2, 30))
    X, u = np.c_[x, x + 2.0**-40 * (np.arange(30) < 3)], np.r_[np.full(3, weight), np.ones(27)]
    y[:3] += 10 / np.sqrt(weight)
    apart = cr.solve(cr.least_squares(), np.c_[x, np.arange(30) < 3], y, sample_weight=u)
    fit = cr.solve(cr.least_squares(), form(X), y, sample_weight=u, strict=False)
    assert fit.lower_bound <= apart.objective * (1 + 1e-9)
    assert not says_dependent(fit)


@pytest.mark.parametrize("model", [m for m in twins.MODELS if m != "support vectors"])
@pytest.mark.parametrize(("seed", "shape"), [(1, "sparse"), (2, "weighted"), (3, "wide")])
def test_no_bound_overlooks_what_parts_two_columns(model, seed, shape):
    problem = twins.twins(seed, model, shape, most_rows=40)
    fit = planted.fit(problem, "reference" if seed == 2 else "cvxpy", max_iter=50, tol=0.1)
    assert fit is None or fit.lower_bound <= problem.value * (1 + planted.ROUNDING)


@pytest.mark.parametrize(("seed", "shape"), [(14, "dense"), (39, "weighted"), (68, "weighted")])
def test_centring_a_kernels_features_does_not_lift_its_bound(seed, shape):
    problem = twins.twins(seed, "linear kernel", shape, most_rows=60)
    fit = planted.fit(problem, "reference")
    assert fit.lower_bound <= problem.value * (1 + planted.ROUNDING)


def with_a_total(rows):
    """Amounts of very different sizes, many of them 0."""
    rng = np.random.default_rng(6)
    parts = rng.lognormal(size=(rows, 3)) * [1e4, 1, 0.1] * (rng.random((rows, 3)) < 0.7)
    table = pd.DataFrame(parts, columns=["rent", "fees", "tips"])
    table["age"], table["total"] = rng.uniform(20, 60, rows), parts.sum(axis=1)
    return table, table.fees + table.age / 10 + rng.standard_normal(rows)


@pytest.mark.parametrize("rows", [12, 5_000])
@pytest.mark.parametrize("method", ["cvxpy", "reference"])
@pytest.mark.parametrize(
    "model",
    [cr.least_squares(), cr.ridge(lam=1e-9), cr.ridge(lam=1), cr.lasso(lam=0.1), cr.lasso(s=1)],
    ids=repr,
)
def test_a_computed_total_is_dependent_and_the_fit_says_so(model, method, rows):
    table, y = with_a_total(rows)
    weights = np.geomspace(1e-3, 1e3, rows)
    assert says_dependent(cr.solve(model, table, y, method=method, sample_weight=weights))


def test_a_total_adds_nothing_to_least_squares():
    table, y = with_a_total(300)
    fit, without = (
        cr.solve(cr.least_squares(), t, y) for t in (table, table.drop(columns="total"))
    )
    assert fit.objective == pytest.approx(without.objective, rel=1e-9)
    assert fit.unique is False
    assert not says_dependent(without)


def test_a_total_that_was_rounded_for_a_file_is_named():
    X, y = regression(p=2)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "total": X.sum(axis=1).round(13)})
    with pytest.raises(cr.ConvergenceError, match=r"explain nearly all of (a|b|total), but not"):
        cr.solve(cr.least_squares(), table, y)
    assert cr.solve(cr.lasso(lam=1), table, y).converged


def test_sparse_dummies_too_many_to_separate_are_solved():
    rng = np.random.default_rng(7)
    level, y = rng.permutation(np.arange(12_000) % 900), rng.standard_normal(12_000)
    X = sparse.csc_array((np.ones(12_000), (np.arange(12_000), level)))
    fit = cr.solve(cr.least_squares(), X, y, method="reference")
    means = np.bincount(level, y) / np.bincount(level)
    assert fit.objective == pytest.approx(np.sum((y - means[level]) ** 2) / 2, rel=1e-9)
