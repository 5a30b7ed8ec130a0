"""A scikit-learn transformer as a basis behaves as it does in scikit-learn's own Pipeline."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)
from support import regression

import convexreg as cr

ROWS, y = regression(40, 3)
X = pd.DataFrame(ROWS, columns=list("abc")).assign(town=np.arange(40) % 5)
COUNTS = np.arange(40) % 4


class Rescaler:
    """The least that counts as a transformer."""

    def fit(self, X, y, sample_weight=None):
        self.scale = np.average(np.abs(X), axis=0, weights=sample_weight)
        return self

    def transform(self, X):
        return X / self.scale


def by_column(*steps, **options):
    return make_column_transformer(*steps, remainder=StandardScaler(), **options)


WEIGHTED = {
    "plain object": Rescaler(),
    "pipeline": make_pipeline(StandardScaler(), "passthrough", PolynomialFeatures(2)),
    "nested": make_pipeline(make_pipeline(PolynomialFeatures(2), StandardScaler())),
    "union": make_union(StandardScaler(), FunctionTransformer(np.square)),
    "columns": by_column((make_pipeline(StandardScaler()), ["a"]), ("drop", ["b"])),
    "sparse": by_column((OneHotEncoder(), ["town"]), sparse_threshold=1),
    "tables": make_pipeline(
        by_column((StandardScaler(), ["a"])), by_column(("passthrough", ["standardscaler__a"]))
    ).set_output(transform="pandas"),
}


@pytest.mark.parametrize("basis", WEIGHTED.values(), ids=WEIGHTED)
def test_a_weight_of_2_is_the_row_twice(basis):
    model, repeated, before = cr.ridge(lam=20, basis=basis), X.index.repeat(COUNTS), repr(basis)
    weighted = pickle.loads(pickle.dumps(cr.solve(model, X, y, sample_weight=COUNTS)))
    expected = cr.solve(model, X.loc[repeated], y[repeated])
    np.testing.assert_allclose(weighted.predict(X), expected.predict(X), rtol=1e-7)
    assert weighted.feature_names == expected.feature_names
    assert repr(basis) == before


def test_a_selector_learns_from_the_weights():
    weights = np.where(np.arange(40) < 10, 100, 1)
    target = np.where(weights > 1, X.a, 3 * X.b)
    basis = SelectFromModel(Ridge(), max_features=1).set_output(transform="pandas")
    assert cr.solve(cr.ridge(basis=basis), X, target).feature_names == ("b",)
    assert cr.solve(cr.ridge(basis=basis), X, target, sample_weight=weights).feature_names == ("a",)


def test_a_target_encoder_does_not_leak_y():
    pairs, noise = np.arange(200) // 2, np.random.default_rng(0).normal(size=200)
    assert abs(cr.solve(cr.ridge(basis=TargetEncoder()), pairs, noise).coef[0]) < 0.5


def test_cross_fitted_features_are_those_of_a_pipeline():
    basis = ColumnTransformer(
        [("town", TargetEncoder(cv=KFold(3)), ["town"])], remainder=StandardScaler()
    )
    fit = cr.solve(cr.ridge(basis=basis), X, y, sample_weight=COUNTS > 0)
    theirs = make_pipeline(basis, Ridge()).fit(X[COUNTS > 0], y[COUNTS > 0])
    np.testing.assert_allclose(fit.predict(X), theirs.predict(X), rtol=1e-7)


@pytest.mark.parametrize(
    "basis",
    [by_column((TargetEncoder(), ["town"])), make_union(*[RBFSampler(n_components=3)] * 2)],
    ids=["encoder", "samplers"],
)
def test_an_unseeded_step_gives_every_verb_the_same_problem(basis):
    model, data = cr.ridge(basis=basis), {"X": X, "y": y, "sample_weight": COUNTS > 0}
    fit = cr.solve(model, **data)
    assert len(set(fit.coef.round(9))) == len(fit.coef)  # no two steps share a seed
    assert cr.certify(model, coef=fit.coef, **data).optimal
    assert cr.equivalence(model, **data).holds
    assert cr.compare(model, **data, methods=["clarabel", "closed_form"]).verdict == "agree"


@pytest.mark.parametrize("model", [cr.svr(0.5, C=1), cr.local(span=1.0)], ids=repr)
def test_other_families_take_cross_fitted_features(model):
    encoded = model.replace(basis=by_column((TargetEncoder(), ["town"])))
    assert cr.compare(encoded, X, y).verdict == "agree"


def test_a_frozen_step_is_neither_refitted_nor_seeded():
    sampler = RBFSampler(n_components=3)
    inner = make_pipeline(StandardScaler(), sampler).fit(X[:10])
    basis = make_union(FrozenEstimator(inner), FrozenEstimator(RBFSampler().fit(X)))
    fit = cr.solve(cr.ridge(basis=basis), X, y, sample_weight=COUNTS)
    expected = Ridge().fit(basis.transform(X), y, sample_weight=COUNTS).coef_
    np.testing.assert_allclose(fit.coef, expected, atol=1e-8)
    assert (sampler.random_state, basis.transformer_list[1][1].random_state) == (None, None)


def test_a_basis_that_sorts_the_rows_is_refused():
    with pytest.raises(ValueError, match="another order"):
        cr.solve(cr.ridge(basis=FunctionTransformer(lambda rows: rows.sort_values("a"))), X, y)
