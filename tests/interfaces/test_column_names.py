"""Whatever names the columns is matched with them by name, in any kind of table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from support import regression

import convexreg as cr
from convexreg.estimators import ConvexRegressor
from convexreg.penalties import (
    L1,
    GeneralizedLasso,
    GroupLasso,
    OverlappingGroupLasso,
    Slope,
    SparseGroupLasso,
    Tikhonov,
)

ROWS, y = regression(30, 4)
X = pd.DataFrame(ROWS, columns=list("abcd"))
C, WEIGHTS = [1, 4, 0.5, 2], {"c": 0.5, "a": 1, "d": 2, "b": 4}
GROUPS = {"d": "late", "a": "early", "b": "late", "c": "early"}
D = np.array([[1, -2, 0, 0], [0, 1, 3, -1]])
TABLE = pd.DataFrame(D, columns=list("abcd"))[list("cadb")]
KINDS = {
    "pandas": lambda table: table,
    "polars": lambda table: pl.DataFrame(table.to_dict("list")),
    "arrow": lambda table: pa.table(table.to_dict("list")),
}
PAIRS = {
    "dict": (L1(WEIGHTS), L1(C)),
    "pinned": (L1(pd.Series(WEIGHTS | {"a": np.inf})), L1([np.inf, *C[1:]])),
    "default index": (L1(pd.Series(C)), L1(C)),
    "group labels": (
        GroupLasso(GROUPS, {"early": 1, "late": 3}),
        GroupLasso([0, 1, 0, 1], [1, 3]),
    ),
    "numbered groups": (
        GroupLasso([1.0, 0.0, 1.0, 0.0], {0: 3, 1: 1}),
        GroupLasso([[0, 2], [1, 3]], [1, 3]),
    ),
    "series of groups": (SparseGroupLasso(pd.Series(GROUPS)), SparseGroupLasso([0, 1, 0, 1])),
    "lists of names": (
        OverlappingGroupLasso([["c", "a"], ["d", "b", "a"]], [1, 3]),
        OverlappingGroupLasso([[0, 2], [0, 1, 3]], [1, 3]),
    ),
    "named groups": (
        GroupLasso({"u": ["d"], "v": ["b", "c", "a"]}, pd.Series({"v": 1, "u": 9})),
        GroupLasso([[3], [0, 1, 2]], [9, 1]),
    ),
    "matrix": (GeneralizedLasso(TABLE), GeneralizedLasso(D)),
    "arrow matrix": (Tikhonov(KINDS["arrow"](TABLE)), Tikhonov(D)),
    "sum": (2 * L1(WEIGHTS) + GroupLasso(GROUPS) / 3, 2 * L1(C) + GroupLasso([0, 1, 0, 1]) / 3),
    "built": (cr.FromData(lambda X, y: L1(WEIGHTS)), L1(C)),
}
NAMED, PLACED = (cr.Penalized(penalty, 3) for penalty in PAIRS["sum"])


def assert_same(first, second):
    np.testing.assert_allclose(first, second, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(("named", "placed"), PAIRS.values(), ids=PAIRS)
def test_labels_are_matched(named, placed):
    model = pickle.loads(pickle.dumps(cr.Penalized(named.replace(), 5)))
    fit = cr.solve(model, X, y)
    assert_same(fit.coef, cr.solve(cr.Penalized(placed, 5), ROWS, y).coef)
    assert fit.model == model


VERBS = {
    "budget": lambda m, X: cr.solve(m.replace(s=4), X, y).coef,
    "third form": lambda m, X: cr.solve(cr.ResidualConstrained(m.penalty, 40), X, y).coef,
    "pilot": lambda m, X: cr.solve(cr.adaptive_lasso(pilot=m), X, y).coef,
    "lam_max": lambda m, X: cr.lam_max(m, X, y),
    "formulate": lambda m, X: cr.formulate(m, X, y).problem.solve(),
    "path": lambda m, X: cr.path(m, X, y, grid=[5, 1]).coef,
    "cross_validate": lambda m, X: cr.cross_validate(m, X, y, grid=[5, 1], cv=2).mean,
    "select": lambda m, X: cr.select(m, X, y, grid=[5, 1]).scores,
    "compare": lambda m, X: cr.compare(m, X, y, methods=["cvxpy", "admm"]).verdict == "agree",
    "equivalence": lambda m, X: cr.equivalence(m, X, y).holds,
    "certify": lambda m, X: cr.certify(m, X, y, [1, 2, 3, 4]).objective,
    "estimator": lambda m, X: clone(ConvexRegressor(m)).set_params(model__lam=2).fit(X, y).coef_,
    "derive": lambda m, X: cr.derive(m).dual_problem(X, y)[0].solve(),
}


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
def test_every_verb_matches_them(verb):
    assert_same(verb(NAMED, X), verb(PLACED, ROWS))


def test_a_fitted_model_can_be_fitted_to_another_order():
    fit = cr.solve(NAMED, X, y)
    for model in fit.model, cr.path(NAMED, X, y, grid=[3]).model:
        assert_same(cr.solve(model, X.iloc[:, ::-1], y).coef[::-1], fit.coef)
    assert "order c, a, d, b" in " ".join(str(fit).split())


def test_a_check_makes_data_in_the_order_of_the_labels():
    def exact(X, y, model):
        Z, root = X - X.mean(axis=0), model.penalty.matrix
        w = np.linalg.lstsq(Z.T @ Z + 2 * model.lam * root.T @ root, Z.T @ y)[0]
        return w, np.mean(y - X @ w)

    assert cr.check_solver(exact, cr.Penalized(Tikhonov(TABLE))).ok
    assert cr.check_solver(exact, cr.Penalized(Tikhonov(TABLE)), problems=[(X, y)]).ok
    c = np.array(list(WEIGHTS.values()))
    assert cr.check_prox(lambda v, t: v - np.clip(v, -t * c, t * c), L1(WEIGHTS)).ok
    assert cr.derive(L1(WEIGHTS)).prox is not None


def test_a_penalty_with_names_needs_them_on_w():
    assert L1(WEIGHTS).value(pd.Series([1, 0, 0, 0], list("bacd"))) == 4
    assert L1(pd.Series(C)).value([0, 1, 0, 0]) == 4
    with pytest.raises(ValueError, match="names its columns"):
        L1(WEIGHTS).value([1, 0, 0, 0])


def test_a_default_index_follows_columns_that_are_numbered():
    table, expected = pd.DataFrame(ROWS)[[2, 0, 3, 1]], cr.solve(cr.Penalized(L1(C), 5), ROWS, y)
    model = cr.Penalized(L1(pd.Series(C)), 5)
    assert_same(cr.solve(model, table, y).coef, expected.coef[[2, 0, 3, 1]])
    assert_same(cr.solve(model, ROWS, y).coef, expected.coef)


def test_under_a_basis_the_labels_are_those_of_the_features():
    weights = {"b^2": 1, "a": 2, "a b": 3, "b": 4, "a^2": 5}
    named, placed = (
        cr.Penalized(L1(c), basis=cr.PolynomialBasis(2)) for c in (weights, [2, 4, 5, 3, 1])
    )
    fit = cr.solve(named, X[["a", "b"]], y)
    assert_same(fit.coef, cr.solve(placed, ROWS[:, :2], y).coef)
    coef = pd.Series(fit.coef, fit.feature_names)[::-1]
    assert cr.certify(placed, X[["a", "b"]], y, coef).optimal


@pytest.mark.parametrize("centers", [7, X[:3][list("cadb")]], ids=["placed", "given"])
def test_radial_features_do_not_depend_on_the_order(centers):
    model = cr.ridge(basis=cr.RadialBasis(centers, 2))
    fits = [cr.solve(model, table, y) for table in (X, X[list("dbac")])]
    assert_same(fits[0].predict(X), fits[1].predict(X))
    assert cr.compare(model, X, y, methods=["cvxpy", "closed_form"]).verdict == "agree"


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_coefficients_are_matched(kind):
    coef = kind(dict(zip("dcba", cr.solve(PLACED, X, y).coef[::-1], strict=True)))
    assert cr.certify(PLACED, X, y, coef).optimal
    assert cr.kkt(PLACED, X, y, coef).ok


def solved(penalty, table=X, **options):
    return cr.solve(cr.Penalized(penalty, **options), table, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solved(L1({"a": 1, "b": 1, "c": 1, "e": 1})), r"missing \['d'\], unexp.*'e'"),
        (lambda: solved(GroupLasso([["a", "b"], ["c"]])), r"groups.*missing \['d'\]"),
        (lambda: solved(L1(WEIGHTS), X.set_axis(list("abca"), axis=1)), r"repeated \['a'\]"),
        (lambda: solved(L1(WEIGHTS), ROWS), "have no names"),
        (lambda: solved(L1(pd.Series(C).sort_values()), ROWS), "have no names"),
        (lambda: solved(L1(WEIGHTS), basis=np.tanh), "have any basis return one"),
        (lambda: solved(L1(WEIGHTS), basis=PCA()), r"missing \['pca0'"),
        (lambda: cr.certify(PLACED, ROWS, y, WEIGHTS), "coef has the labels"),
        (lambda: cr.kkt(PLACED, X, y, WEIGHTS | {"const": 1}), r"unexpected \['const'\]"),
        (lambda: GroupLasso(GROUPS, {"early": 1, "soon": 1}), r"missing \['late'\]"),
        (lambda: GroupLasso(pd.Series([0, np.nan, np.nan])), "missing value"),
        (lambda: GroupLasso(TABLE), "groups must be"),
        (lambda: GroupLasso([["a", "b"], ["b"]]), "column 'b' more than once"),
        (lambda: Slope(pd.Series({"a": 2, "b": 1})), "ranks"),
        (lambda: solved(L1(), KINDS["polars"](X).lazy()), "LazyFrame cannot be read"),
    ],
)
def test_what_cannot_be_matched_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_any_table_is_fitted_and_predicted_by_name(kind):
    model = NAMED.replace(basis=StandardScaler().set_output(transform="pandas"))
    expected = cr.solve(PLACED.replace(basis=StandardScaler()), ROWS, y).predict(ROWS)
    fit = cr.solve(model, kind(X), y)
    assert fit.feature_names == tuple("abcd")
    for fitted in fit, ConvexRegressor(model).fit(kind(X), y):
        assert_same(fitted.predict(kind(X[list("cadb")])), expected)
    assert cr.compare(model, kind(X), y, methods=["cvxpy", "admm"]).verdict == "agree"


def test_two_columns_may_have_one_name():
    table = X[["a", "a", "b"]]
    assert_same(*(cr.solve(cr.ridge(), t, y).predict(t) for t in (table, table.to_numpy())))


LEVELS = np.arange(30) % 3
CATEGORICAL = {
    "pandas": X.assign(town=pd.Categorical(LEVELS)),
    "ordered": X.assign(town=pd.Categorical(LEVELS, ordered=True)),
    "polars": pl.DataFrame({"a": X.a, "town": pl.Series(LEVELS.astype(str), dtype=pl.Categorical)}),
    "arrow": pa.table({"a": X.a, "town": pa.array(LEVELS).dictionary_encode()}),
}


@pytest.mark.parametrize("table", CATEGORICAL.values(), ids=CATEGORICAL)
def test_a_categorical_column_is_refused(table):
    for fit in lambda X, y: cr.solve(cr.ridge(), X, y), ConvexRegressor(cr.ridge()).fit:
        with pytest.raises(ValueError, match=r"'town' of X is categorical.*get_dummies"):
            fit(table, y)


def test_a_categorical_series_is_refused_and_the_remedy_works():
    town = CATEGORICAL["pandas"].town
    for column in town, town.array, CATEGORICAL["arrow"]["town"]:
        with pytest.raises(ValueError, match="X is categorical"):
            cr.solve(cr.ridge(), column, y)
    assert len(cr.solve(cr.ridge(), pd.get_dummies(town), y).coef) == 3


def test_a_column_may_have_the_name_of_a_result():
    path = cr.path(cr.lasso(), X.set_axis(["gap", "gap_", "lam", "intercept"], axis=1), y, grid=[2])
    frame = path.to_frame()
    assert_same(frame[["gap__", "gap_", "lam_", "intercept_"]], path.coef)
    assert (frame["lam"].item(), frame["gap"].item()) == (2, path.gap[0])


def test_labelled_weights_from_all_the_rows_are_still_a_leak():
    rng = np.random.default_rng(0)
    wide, noise = pd.DataFrame(rng.normal(size=(40, 200))).add_prefix("x"), rng.normal(size=40)
    fit = cr.solve(cr.ridge(lam=10), wide, noise)
    weights = pd.Series(1 / abs(fit.coef), wide.columns).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="FromData"):
        cr.cross_validate(cr.Penalized(L1(weights)), wide, noise, cv=3, grid=[1])


@pytest.mark.parametrize("kind", [float, pd.SparseDtype(float, 0)], ids=str)
def test_the_estimator_matches_columns_that_are_numbered(kind):
    table = pd.DataFrame(ROWS).astype(kind)
    fitted = ConvexRegressor(cr.ridge()).fit(table, y)
    assert_same(fitted.predict(table[[1, 0, 3, 2]]), fitted.predict(ROWS))
