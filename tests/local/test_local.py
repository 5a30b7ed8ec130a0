import pickle

import numpy as np
import pandas as pd
import pytest
from planting import plant, result
from scipy import sparse
from statsmodels.nonparametric.smoothers_lowess import lowess

import convexreg as cr


def curve(n=60, p=1):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 5, (n, p))
    return X, np.sin(X).sum(axis=1) + 0.2 * rng.standard_normal(n)


KERNELS = [{"bandwidth": 0.9}, {"span": 0.6}]


@pytest.mark.parametrize("span", [0.1, 0.35, 2 / 3, 1.0])
@pytest.mark.parametrize("digits", [1, 15])
def test_it_is_lowess_without_robustness_steps(span, digits):
    X, y = curve(100)
    x = X[:, 0].round(digits)
    fit, grid = cr.solve(cr.local(span=span), x, y), np.linspace(-0.2, 5.2, 23) + 0.013
    want = lowess(y, x, frac=span, it=0, return_sorted=False)
    np.testing.assert_allclose(fit.predict(x), want, atol=1e-9)
    np.testing.assert_allclose(fit.predict(grid), lowess(y, x, span, it=0, xvals=grid), atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_the_literal_problem_gives_the_prediction(kernel, degree):
    (X, y), at, model = curve(p=2), np.array([2.0, 3.0]), cr.local(**kernel, degree=degree)
    u = 1 + np.arange(60) % 3
    literal = cr.formulate(model, X, y, at=at, sample_weight=u)
    literal.problem.solve(solver="CLARABEL")
    value = literal.variables["alpha"].value
    if degree:
        value = value + cr.PolynomialBasis(degree)(at[None])[0] @ literal.variables["beta"].value
    for method in ("cvxpy", "closed_form"):
        fit = cr.solve(model, X, y, sample_weight=u, method=method)
        assert fit.predict([at])[0] == pytest.approx(float(value), abs=1e-6)


def test_the_gaussian_kernel_has_its_half():
    fit = cr.solve(cr.local(bandwidth=2, degree=0), [0.0, 2.0], [0.0, 1.0])
    assert fit.predict([0.0]) == pytest.approx(1 / (1 + np.exp(0.5)))


@pytest.mark.parametrize("kernel", KERNELS)
class TestEitherKernel:
    def test_a_weight_of_two_is_the_row_twice(self, kernel):
        (X, y), u, model = curve(p=2), np.arange(60) % 3, cr.local(**kernel)
        repeated = cr.solve(model, X.repeat(u, axis=0), y.repeat(u))
        weighted = cr.solve(model, sparse.csr_array(X), y, sample_weight=u)
        np.testing.assert_allclose(weighted.predict(sparse.csr_array(X)), repeated.predict(X))
        normalized = cr.solve(model, X, y, sample_weight=np.full(60, 1 / 60))
        np.testing.assert_allclose(normalized.predict(X), cr.solve(model, X, y).predict(X))

    @pytest.mark.parametrize("unit", [1e-170, 1e170])
    def test_units_do_not_matter(self, kernel, unit):
        (X, y), model = curve(), cr.local(**kernel, degree=2)
        other = model.replace(bandwidth=0.9 * unit) if model.bandwidth else model
        fit = cr.solve(other, (X + 1000) * unit, y * 1e9)
        want = cr.solve(model, X, y).predict(X)
        np.testing.assert_allclose(fit.predict((X + 1000) * unit) / 1e9, want, atol=1e-9)

    def test_a_far_query_extrapolates_a_line(self, kernel):
        x, far = curve()[0], np.array([-1e3, 1e9])
        fit = cr.solve(cr.local(**kernel), x, 3 * x + 1)
        np.testing.assert_allclose(fit.predict(far), 3 * far + 1, rtol=1e-9)

    def test_dependent_columns_matter_only_off_their_plane(self, kernel):
        X, y = curve()
        wider = np.c_[0.6 * X, 0.8 * X + 1000, np.full(60, 0.1)]
        fit = cr.solve(cr.local(**kernel, degree=2), wider, y)
        want = cr.solve(cr.local(**kernel, degree=2), X, y).predict(X)
        np.testing.assert_allclose(fit.predict(wider), want, atol=1e-9)
        with pytest.raises(ValueError, match=r"row 1 of X.*not determined"):
            fit.predict(np.add(wider[:2], [[0, 0, 0], [0, 0.1, 0]]))

    def test_the_methods_agree(self, kernel):
        report = cr.compare(
            cr.local(**kernel), *curve(), methods=["cvxpy", "clarabel", "closed_form"]
        )
        assert (report.verdict, report.independent) == ("agree", True)
        assert all(fit.converged for fit in report.solutions.values())


def test_weights_that_underflow_still_decide_the_slope():
    x, y = [0, 0, 1, 1, 1, 2.5, 4], [1, 3, 5, 6, 7, 0, 9]
    fit = cr.solve(cr.local(bandwidth=1e-3), x, y)
    np.testing.assert_allclose(fit.predict([0.25, 1, 2, 50]), [3, 6, 2, 285])
    with pytest.raises(ValueError, match="Every kernel weight is 0"):
        cr.formulate(fit.model, x, y, at=50)
    with pytest.raises(cr.ConvergenceError, match="default method"):
        cr.solve(fit.model, x, y, method="closed_form").predict([0.01])


def test_a_column_of_two_values_has_no_square_of_its_own(diabetes):
    X, y = diabetes[0][:, :3], diabetes[1]
    fits = [
        cr.solve(cr.local(bandwidth=5, degree=2), X, y, method=m) for m in ("auto", "closed_form")
    ]
    assert fits[0].method == "elimination"
    np.testing.assert_allclose(fits[0].predict(X[:40]), fits[1].predict(X[:40]), rtol=1e-10)


def test_ties_give_their_mean_or_an_error():
    x, y = np.repeat([0.0, 1.0], 5), np.arange(10.0)
    fit = cr.solve(cr.local(span=0.3), x, y)
    np.testing.assert_allclose(fit.predict([0, 1]), [2, 7])
    for query in (0.2, 1e300):
        with pytest.raises(ValueError, match="not determined"):
            fit.predict([query])


def test_compare_catches_a_wrong_kernel(monkeypatch):
    plant(monkeypatch, "local.reference:gaussian", result(np.square))
    report = cr.compare(cr.local(bandwidth=0.5), *curve(), methods=["cvxpy", "closed_form"])
    assert report.verdict == "disagree"


def test_a_fit_keeps_its_own_rows_and_pickles():
    X, y = curve()
    fit, queries = cr.solve(cr.local(span=0.5), X, y), X.copy()
    before = fit.predict(queries)
    X[:], y[:] = 0, 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(queries), before)
    assert fit.coef is None


def test_a_query_may_be_a_row_of_a_dataframe():
    X, y = curve(p=2)
    frame, model = pd.DataFrame(X, columns=["a", "b"]), cr.local(span=0.5)
    row = frame.iloc[3]
    values = [cr.formulate(model, frame, y, at=at).problem.solve() for at in (X[3], row, row[::-1])]
    assert values[1:] == pytest.approx([values[0]] * 2)
    for at in (row.rename({"a": "c"}), X[:2], 1.0):
        with pytest.raises(ValueError, match="at must be one"):
            cr.formulate(model, frame, y, at=at)
    with pytest.raises(ValueError, match="at=x0"):
        cr.formulate(model, frame, y)


def test_distances_are_measured_on_a_basis():
    X, y = curve()
    fit = cr.solve(cr.local(bandwidth=0.3, basis=np.sqrt), X, y)
    want = cr.solve(cr.local(bandwidth=0.3), np.sqrt(X), y).predict(np.sqrt(X))
    np.testing.assert_array_equal(fit.predict(X), want)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({}, "one of bandwidth"),
        ({"span": 0.5, "bandwidth": 1}, "one of bandwidth"),
        ({"span": 1.5}, "span must"),
        ({"bandwidth": 0}, "bandwidth must"),
        ({"span": 0.5, "degree": 3}, "degree must"),
    ],
)
def test_bad_settings_are_refused(settings, says):
    with pytest.raises(ValueError, match=says):
        cr.local(**settings)


def test_replace_switches_kernel():
    assert cr.local(span=0.5).replace(bandwidth=2) == cr.local(bandwidth=2)
    assert repr(cr.local(span=0.5, degree=2)) == "local(span=0.5, degree=2)"


def test_too_many_terms_are_refused():
    with pytest.raises(ValueError, match="past the limit"):
        cr.solve(cr.local(span=1, degree=2), *curve(p=50))
