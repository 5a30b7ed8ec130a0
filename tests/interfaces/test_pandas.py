"""The same row labels in another order are refused everywhere, and each remedy works as written."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold
from support import regression

import convexreg as cr
from convexreg.estimators import ConvexRegressor

ROWS, TARGET = regression(24, 2)
LABELS = np.random.default_rng(0).permutation(24)
X, y = pd.DataFrame(ROWS, LABELS, ["a", "b"]), pd.Series(TARGET, LABELS)
WEIGHTS = pd.Series(1.0 + np.arange(24) % 3, LABELS)
GROUPS = pd.Series(np.arange(24) // 8, LABELS)
RIDGE, KERNEL = cr.ridge(), cr.svr(0.5, C=1, kernel=cr.RBFKernel(1))


def estimator():
    return ConvexRegressor(RIDGE)


def validated(**options):
    return cr.cross_validate([RIDGE], X, y, **options).mean


def simulated(truth):
    return cr.bias_variance(RIDGE, X, truth, 1, repeats=3).bias2


def refusal(call, *given):
    with pytest.raises(ValueError, match=r"(?i)pass|get_dummies") as caught:
        call(*given)
    return str(caught.value)


PAIRINGS = {
    "solve": ("y", y, lambda v: cr.solve(RIDGE, X, v).coef),
    "weights beside an array": (
        "sample_weight",
        WEIGHTS,
        lambda v: cr.solve(RIDGE, ROWS, y, sample_weight=v).coef,
    ),
    "fit": ("y", y, lambda v: estimator().fit(X, v).coef_),
    "fit weights": ("sample_weight", WEIGHTS, lambda v: estimator().fit(X, y, v).coef_),
    "score": ("y", y, lambda v: estimator().fit(X, y).score(X, v)),
    "score weights": ("sample_weight", WEIGHTS, lambda v: estimator().fit(X, y).score(X, y, v)),
    "groups": ("groups", GROUPS, lambda v: validated(cv=GroupKFold(3), groups=v)),
    "masks": ("mask", GROUPS > 0, lambda v: validated(cv=[(v, ~v)])),
    "truth": ("truth", y, simulated),
    "beta": ("coef", y / 100, lambda v: cr.certify(KERNEL, X, y, v).objective),
    "plot": ("y", y, lambda v: cr.plots.fits(RIDGE, X.a, v).lines[0].get_ydata()),
}


@pytest.mark.parametrize(("name", "aligned", "call"), PAIRINGS.values(), ids=PAIRINGS)
def test_rows_in_another_order_are_refused_with_a_remedy(name, aligned, call):
    shuffled = aligned.sort_index()
    remedy = re.search(rf"another order. Pass ({name}\.loc\[.*?\])", refusal(call, shuffled))[1]
    mended = eval(remedy, {"X": X, "y": y, name: shuffled})
    np.testing.assert_allclose(call(mended), call(aligned.to_numpy()))


def test_a_function_for_the_truth_must_keep_the_order():
    assert "another order" in refusal(simulated, lambda rows: rows.a.sort_values())


def test_repeated_labels_are_held_to_their_order_too():
    rows, target = X.set_axis(LABELS // 2), y.set_axis(LABELS // 2)
    assert "Some labels repeat" in refusal(cr.solve, RIDGE, rows, target[::-1])
    np.testing.assert_allclose(cr.solve(RIDGE, rows, target).coef, cr.solve(RIDGE, X, y).coef)


def test_unrelated_labels_pair_by_position():
    fitted = estimator().fit(X, y.set_axis(range(100, 124)))
    np.testing.assert_allclose(fitted.coef_, cr.solve(RIDGE, ROWS, TARGET).coef)


@pytest.mark.parametrize("columns", [["a", "b"], [0, 1], [("x", 1), ("x", 2)]], ids=str)
@pytest.mark.parametrize("model", [RIDGE, cr.ridge(basis=cr.PolynomialBasis(2)), KERNEL], ids=repr)
def test_the_remedy_for_other_columns_works(model, columns):
    table = X.set_axis(pd.Index(columns), axis=1)
    for fit in cr.solve(model, table, y), cr.path(model, table, y, grid=[1]):
        wrong = pd.concat([table, y.rename("price")], axis=1)
        remedy = re.search(r"Pass (\S+),", refusal(fit.predict, wrong))[1]
        for mended in eval(remedy, {"X": wrong, "X_train": table}), table.iloc[:, ::-1]:
            np.testing.assert_allclose(fit.predict(mended), fit.predict(ROWS))


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (X.astype(str), ROWS),
        (ROWS.astype(str).tolist(), ROWS),
        (X.assign(town=np.where(y > 0, "Oslo", "Rome")), np.c_[ROWS, y > 0, y <= 0]),
    ],
    ids=["numbers as text", "lists of text", "categories"],
)
def test_the_remedy_for_text_works(table, expected):
    remedy = re.search(r"(?:pass|with) (\S+\(.*\))\.$", refusal(cr.solve, RIDGE, table, y))[1]
    mended = eval(remedy, {"X": table, "numpy": np, "pandas": pd})
    fits = [cr.solve(RIDGE, rows, y).predict(rows) for rows in (mended, expected)]
    np.testing.assert_allclose(*fits)
