import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler
from support import regression

import convexreg as cr

X, y = regression(50, 2)
NEW = 1.5 * regression(7, 2, seed=1)[0]


def test_polynomial_features_are_those_of_scikit_learn():
    frame = pd.DataFrame(X, columns=["a", "b"])
    theirs = make_pipeline(PolynomialFeatures(3, include_bias=False), Ridge(2)).fit(frame, y)
    fit = cr.solve(cr.ridge(lam=2, basis=cr.PolynomialBasis(3)), frame, y)
    np.testing.assert_allclose(fit.coef, theirs[-1].coef_, rtol=1e-7)
    assert fit.feature_names == tuple(theirs[0].get_feature_names_out())


def test_radial_features_are_gaussians_of_the_stated_width():
    theirs = Ridge(0.1).fit(rbf_kernel(X, X[:5], gamma=1 / 8), y)
    fit = cr.solve(cr.ridge(lam=0.1, basis=cr.RadialBasis(X[:5], width=2)), X, y)
    np.testing.assert_allclose(fit.predict(NEW), theirs.predict(rbf_kernel(NEW, X[:5], 1 / 8)))


@pytest.mark.parametrize("transformer", [StandardScaler(), SplineTransformer()], ids=repr)
def test_a_transformer_learns_from_the_training_rows_alone(transformer):
    fit = cr.solve(cr.ridge(lam=2, basis=transformer), X, y)
    assert not hasattr(transformer, "n_features_in_")
    expected = make_pipeline(transformer, Ridge(2)).fit(X, y).predict(NEW)
    np.testing.assert_allclose(fit.predict(NEW), expected, rtol=1e-8)


def test_a_function_may_write_to_its_argument():
    def squared(rows):
        rows **= 2
        return rows

    rows = X.copy()
    fit = cr.solve(cr.ridge(basis=squared), rows, y)
    np.testing.assert_array_equal(rows, X)
    np.testing.assert_allclose(fit.predict(NEW), Ridge().fit(X**2, y).predict(NEW**2))


def test_a_high_degree_on_raw_years_is_solved():
    years = np.linspace(1950, 2020, 40)
    wave = np.sin(years / 12)
    fit = cr.solve(cr.least_squares(basis=cr.PolynomialBasis(3)), years, wave)
    expected = np.polynomial.Polynomial.fit(years, wave, 3)(years)
    np.testing.assert_allclose(fit.predict(years), expected, atol=1e-6)


def test_features_that_only_rounding_tells_apart_come_with_a_note():
    x = np.linspace(0, 1, 50)
    narrow, wide = (cr.least_squares(basis=cr.RadialBasis(x[::5], width)) for width in (0.1, 30))
    assert not cr.solve(narrow, x, y).notes
    assert "within rounding" in repr(cr.solve(wide, x, y, strict=False))


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        (lambda rows: rows[:3], "one row of features for each row"),
        (lambda rows: np.where(rows > 0, rows, np.nan), r"basis\(X\) has NaN"),
        (cr.RadialBasis([[0, 0, 0]], 1), "X has 2 columns"),
        (cr.RadialBasis(99, 1), "50 distinct training rows"),
    ],
)
def test_a_bad_basis_is_named(basis, message):
    with pytest.raises(ValueError, match=message):
        cr.solve(cr.ridge(basis=basis), X, y)
