"""A transformer as `basis=` gets the user's table as it is."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import convexreg as cr

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": np.r_[np.nan, rng.standard_normal(29)],
        "town": rng.choice(["Oslo", "Rome"], 30),
        "grade": pd.Categorical(rng.choice([1, 2, 3], 30)),
    },
    index=rng.permutation(30),
)
y = rng.standard_normal(30) + (TABLE["town"] == "Rome").to_numpy()
ENCODER = make_column_transformer(
    (SimpleImputer(), ["x"]), (OneHotEncoder(), ["town", "grade"]), verbose_feature_names_out=False
)
MODEL, PEER = cr.ridge(lam=2, basis=ENCODER), make_pipeline(ENCODER, Ridge(2))


@pytest.mark.parametrize("table", [TABLE, pl.DataFrame(TABLE.to_dict("list"))], ids=["pd", "pl"])
def test_text_categories_and_gaps_reach_the_transformer(table):
    fit = cr.solve(MODEL, table, y)
    names = ["x", "town_Oslo", "town_Rome", "grade_1", "grade_2", "grade_3"]
    assert list(fit.to_frame().index) == names
    np.testing.assert_allclose(fit.to_frame()["coef"], PEER.fit(TABLE, y)[1].coef_)
    np.testing.assert_allclose(fit.predict(table[["grade", "x", "town"]]), PEER.predict(TABLE))


def test_a_weight_is_the_row_repeated_also_where_a_step_passes_text_on():
    weights = np.arange(30) % 3
    steps = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False)
    )
    model, rows = cr.ridge(basis=steps), np.repeat(np.arange(30), weights)
    fit = cr.solve(model, TABLE[["town"]], y, sample_weight=weights)
    np.testing.assert_allclose(fit.coef, cr.solve(model, TABLE[["town"]].iloc[rows], y[rows]).coef)


def test_every_verb_takes_the_table():
    report = cr.compare(MODEL, TABLE, y, methods=["cvxpy", "reference"])
    assert (report.verdict, report.independent) == ("agree", True)
    assert cr.kkt(MODEL, TABLE, y).ok
    assert cr.equivalence(MODEL, TABLE, y).holds
    assert cr.path(MODEL, TABLE, y, grid=[2]).predict(TABLE).shape == (1, 30)
    by_hand = cr.select(cr.ridge(), ENCODER.fit_transform(TABLE), y, grid=[1, 9])
    np.testing.assert_allclose(cr.select(MODEL, TABLE, y, grid=[1, 9]).scores, by_hand.scores)
    ours = cr.cross_validate(MODEL, TABLE, y, grid=[2], cv=KFold(3), rescale=False).scores
    estimator = cr.estimators.ConvexRegressor(MODEL)
    for each in PEER, estimator:
        theirs = cross_val_score(each, TABLE, y, cv=KFold(3), scoring="neg_mean_squared_error")
        np.testing.assert_allclose(ours[:, 0], -theirs)


def test_a_simulation_takes_the_table():
    rows = [(MODEL, TABLE), (cr.ridge(lam=2), ENCODER.fit_transform(TABLE))]
    ours, by_hand = (cr.bias_variance(model, X, y, 1.0, repeats=3).error for model, X in rows)
    np.testing.assert_allclose(ours, by_hand)


def test_a_rival_without_a_transformer_gets_numbers():
    rivals = {"scaled": cr.ridge(basis=StandardScaler()), "plain": cr.ridge(standardize=True)}
    grid = {name: [5] for name in rivals}
    ranking = cr.cross_validate(rivals, TABLE[["x"]].fillna(0), y, grid=grid, cv=3)
    np.testing.assert_allclose(*ranking.mean)


@pytest.mark.parametrize("column", ["town", "grade"])
@pytest.mark.parametrize("basis", [None, cr.PolynomialBasis(2)])
def test_without_one_the_column_is_refused_with_that_remedy(column, basis):
    with pytest.raises(ValueError, match=f"'{column}'.*transformer as basis="):
        cr.solve(cr.ridge(basis=basis), TABLE[[column]], y)


def test_a_fit_with_no_coefficients_has_no_frame():
    with pytest.raises(ValueError, match="no coefficient for each feature"):
        cr.solve(cr.ridge(kernel=cr.RBFKernel(1)), np.arange(30), y).to_frame()
