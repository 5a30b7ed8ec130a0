"""Bad data gets an error that names the cause, and odd data just works."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import regression

import convexreg as cr

X, y = regression()
FRAME = pd.DataFrame(X, columns=list("abcdef"))
MODELS = [cr.ridge(lam=5), cr.lasso(s=2), cr.elastic_net(lam=0.3), cr.bridge(1.5, s=2)]


def with_cell(array, index, value):
    changed = np.array(array, dtype=object if isinstance(value, str) else float)
    changed[index] = value
    return changed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": with_cell(X, (3, 2), np.nan)}, "X has NaN .* row 3, column 2"),
        ({"X": sparse.csr_array(with_cell(X, (3, 2), np.inf))}, "infinity at row 3, column 2"),
        ({"X": FRAME.assign(town="Oslo")}, r"text \('Oslo'\) at row 0, column 'town'"),
        ({"X": FRAME.assign(a=pd.array([None] * 40, "Int64"))}, "NaN .* column 'a'"),
        ({"X": X + 0j}, "complex"),
        ({"X": X[None]}, "X must be 2-D"),
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"X": X[:, :0]}, "no columns"),
        ({"y": y[:-1]}, r"y has shape \(39,\) but X has 40 rows"),
        ({"y": np.c_[y, y].T}, r"y has shape \(2, 40\) but X has 40 rows"),
        ({"y": with_cell(y, 5, -np.inf)}, "y has infinity at row 5"),
        ({"X": FRAME, "y": pd.Series(y)[::-1]}, "another order"),
        ({"sample_weight": with_cell(np.ones(40), 7, -1)}, "negative, got -1 at row 7"),
        ({"sample_weight": np.zeros(40)}, "zero for every row"),
        ({"model": cr.lasso}, "model must be a model"),
        ({"model": cr.Penalized(cr.penalties.L1([1, 2]))}, "size=2 but there are 6"),
        ({"method": "newton"}, "method must be one of"),
        (
            {"method": "closed_form"},
            "needs a quadratic penalty.* that do apply: .*coordinate_descent",
        ),
        ({"model": cr.bridge(1.7), "method": "osqp"}, "does not apply.*(?i:clarabel)"),
        ({"tol": 0}, "tol must be"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        cr.solve(**{"model": cr.lasso(), "X": X, "y": y} | changes)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:, :5], "5 columns but the model was fitted on 6"),
        (FRAME.rename(columns={"a": "z"}), r"missing \['a'\], unexpected \['z'\]"),
    ],
)
def test_predict_refuses_other_columns(rows, message):
    with pytest.raises(ValueError, match=message):
        cr.solve(cr.ridge(), FRAME, y).predict(rows)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_container_gives_the_same_fit(model):
    expected = cr.solve(model, X, y)
    containers = [
        (FRAME, pd.Series(y)),
        (X.tolist(), y[:, None]),
        (np.asfortranarray(X), pd.DataFrame({"y": y})),
        (sparse.csr_matrix(X), y),
        (sparse.coo_array(X), list(y)),
    ]
    for rows, target in containers:
        fit = cr.solve(model, rows, target)
        np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-8)
        np.testing.assert_allclose(fit.predict(rows), expected.predict(X), rtol=1e-8)
    assert cr.solve(model, FRAME, y).feature_names == tuple("abcdef")


@pytest.mark.parametrize("method", ["cvxpy", "auto"])
@pytest.mark.parametrize("model", [*MODELS, cr.lasso(loss=cr.losses.Huber())], ids=repr)
def test_a_weight_of_two_is_the_row_twice(model, method):
    counts = np.arange(40) % 3
    weighted = cr.solve(model, X, y, sample_weight=counts, method=method)
    repeated = cr.solve(model, X.repeat(counts, axis=0), y.repeat(counts), method=method)
    np.testing.assert_allclose(weighted.coef, repeated.coef, rtol=1e-6)
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-9)


ODD = {
    "a constant column": (np.c_[X, np.full(40, 0.1)], y),
    "a column of zeros": (np.c_[np.zeros(40), X], y),
    "a duplicated column": (np.c_[X, X[:, 0]], y),
    "one row": (X[:1], y[:1]),
    "one column": (X[:, 0], y),
    "more columns than rows": regression(8, 20),
    "a constant y": (X, np.full(40, 3.3)),
    "an exact fit": (X, X @ np.arange(6.0)),
}


@pytest.mark.parametrize("name", ODD)
@pytest.mark.parametrize(
    "model", [cr.least_squares(), cr.lasso(lam=0), cr.ridge(s=0), *MODELS], ids=repr
)
def test_odd_data_solves_and_both_sides_agree(model, name, capfd):
    reference = "coordinate_descent" if model.lam != 0 else "closed_form"
    report = cr.compare(model, *ODD[name], methods=["cvxpy", reference])
    assert report.verdict == "agree", report
    assert capfd.readouterr() == ("", "")


def test_the_arrays_are_neither_changed_nor_frozen():
    unsorted = sparse.csc_array(([1.0, 2, 3, 4], [2, 0, 0, 1], [0, 3, 4]), shape=(3, 2))
    rows, target, weights = X.copy(), y.copy(), np.linspace(1, 2, 40)
    cr.compare(cr.elastic_net(lam=0.1), rows, target, sample_weight=weights)
    cr.compare(cr.lasso(lam=0.1), unsorted, target[:3])
    assert unsorted.indices.tolist() == [2, 0, 0, 1]
    for given, original in ((rows, X), (target, y), (weights, np.linspace(1, 2, 40))):
        np.testing.assert_array_equal(given, original)
        assert given.flags.writeable


@pytest.mark.parametrize("method", ["cvxpy", "auto"])
def test_sparse_data_is_never_made_dense(method):
    rng = np.random.default_rng(0)
    where = rng.integers(3000, size=60_000), rng.integers(20_000, size=60_000)
    wide = sparse.csr_array((rng.uniform(1, 2, 60_000), where), shape=(3000, 20_000))
    target = 3 + 10 * wide[:, :5].sum(axis=1) + 0.1 * rng.standard_normal(3000)
    model = cr.lasso(lam=cr.lam_max(cr.lasso(), wide, target) / 3)
    cr.solve(cr.lasso(), X, y, method=method)  # so that imports are not counted
    tracemalloc.start()
    fit = cr.solve(model, wide, target, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.coef[:5].any()
    assert peak < 8 * np.prod(wide.shape) / 10


def test_work_past_the_limit_is_refused():
    huge = np.broadcast_to(np.arange(4000.0), (4000, 4000))
    with pytest.raises(ValueError, match=r"past its limit of 10,000,000.*method='auto'"):
        cr.solve(cr.ridge(), huge, huge[0], method="cvxpy")
    with pytest.raises(ValueError, match="past the limit"):
        cr.solve(cr.ridge(basis=cr.PolynomialBasis(60)), X, y)


@pytest.mark.parametrize(
    ("slip", "remedy"),
    [
        (lambda: cr.solve(cr.lasso, [1, 2], [1, 2]), "lasso without its parentheses"),
        (lambda: cr.solve([1, 2], [1, 2], cr.lasso()), "The model comes first"),
        (lambda: cr.solve(cr.svc(), [1, 2], ["M", "B"]), "pass y == 'M'"),
        (lambda: cr.solve(cr.lasso(), [1, 2], "price"), r"table\['price'\]"),
        (lambda: cr.solve(cr.lasso(loss=lambda y, p: y - p), [1, 2], [1, 2]), "PredictionLoss"),
        (lambda: cr.lasso(loss="huber"), r"cr\.losses\.Huber"),
        (lambda: cr.path(cr.svc(), [1, 2], [0, 1]), "with over=: C"),
    ],
)
def test_a_beginners_slip_gets_its_remedy(slip, remedy):
    with pytest.raises(ValueError, match=remedy):
        slip()
