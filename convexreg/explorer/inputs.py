"""The data and the penalties that a page shows, checked before any work."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.arrays import Array, dense
from convexreg.core.data import Dataset, check_data
from convexreg.core.formula import Legend
from convexreg.core.results.base import labels
from convexreg.families.regularized.models import Regularized
from convexreg.penalties.base import Penalty

_NEGLIGIBLE = 1e-6  # as the sine or cosine of an angle between centred columns


class PageData(NamedTuple):
    data: Dataset  # dense, and without rows of weight 0
    columns: list[str]
    target: str
    about: str


def noisy_copies() -> PageData:
    """Two columns that predict y much better together than alone, so that q = 0 skips s = 1.

    Their coefficients differ in size, so that the lasso rests on a corner for a while.
    """
    rows, rng = 40, np.random.RandomState(4)  # its numbers are the same in every NumPy
    X = rng.standard_normal((rows, 1)) + 0.65 * rng.standard_normal((rows, 2))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = X @ [3, -2.3] + 0.7 * rng.standard_normal(rows)
    about = (
        f"{rows} simulated rows: x₁ and x₂ are noisy copies of one variable, standardized, "
        "and y = 3x₁ − 2.3x₂ + noise."
    )
    return PageData(check_data(X, y), ["x₁", "x₂"], "y", about)


def two_columns(data: Dataset, target: Any) -> PageData:
    """The user's data, if its loss has ellipses around a point other than 0."""
    if data.p != 2:
        raise ValueError(
            f"X must have two columns, one for each axis, got {data.p}. "
            "Choose two, as in X[:, :2] or X[['age', 'income']]."
        )
    data = replace(data, X=dense(data.X))
    data, columns = data.take(np.flatnonzero(data.u)), labels(data.names, 2)
    if data.rows < 3:
        raise ValueError(
            f"X has {data.rows} rows that count, but two coefficients and an intercept need 3. "
            "Give more rows."
        )
    for name, column in zip(columns, data.X.T, strict=True):
        if not np.ptp(column):
            raise ValueError(
                f"The column {name!r} of X is constant at {column[0]:g}, so the loss has no "
                "ellipses. Choose another column; the intercept is fitted already."
            )
    if not np.ptp(data.y):
        raise ValueError(f"y is constant at {data.y[0]:g}, so every w is 0. Give a y that varies.")
    root = _triangular_factor(data)
    directions = root / np.linalg.norm(root, axis=0)
    if abs(directions[1, 1]) < _NEGLIGIBLE:
        raise ValueError(
            f"The columns {columns[0]!r} and {columns[1]!r} of X are duplicates, up to a scale and "
            "an offset, so the loss has no ellipses. Replace one of them."
        )
    if np.linalg.norm(directions[:2, 2]) < _NEGLIGIBLE:
        raise ValueError(
            f"y is uncorrelated with both {columns[0]!r} and {columns[1]!r}, so every w is 0. "
            "Choose other columns of X."
        )
    weighted = "" if data.weights is None else " weighted"
    about = f"{data.rows:,}{weighted} rows."
    shown = columns if data.names else ["x₁", "x₂"]  # to go with w₁ and w₂
    return PageData(data, shown, "y" if target is None else str(target), about)


def condensed(data: Dataset) -> Dataset:
    """Six rows with the same n and, at the best intercept, the same RSS for every w."""
    rows = _triangular_factor(data) * np.sqrt(3 / data.n)
    table = np.vstack([rows, -rows])
    return Dataset(table[:, :2], table[:, 2], np.full(6, data.n / 6))


def _triangular_factor(data: Dataset) -> Array:
    """R, where RᵀR holds the centred and weighted products of the two columns and y."""
    table = np.column_stack([data.X, data.y])
    table -= np.average(table, axis=0, weights=data.u)
    return np.asarray(np.linalg.qr(table * np.sqrt(data.u)[:, None], mode="r"))


def formula_of(penalty: Penalty) -> str:
    """With the page's names for the coefficients, which count from 1."""
    legend = Legend(length=2)
    formula = penalty.written(legend)
    if penalty.name:  # its button has the name, so its definition takes the name's place
        formula = legend.entries.pop()[1]
    text = formula.where(*legend.entries).text
    for place, below in ("[0]", "₁"), ("[1]", "₂"):
        for before, after in ("|w|", f"|w{below}|"), ("w", f"w{below}"), (")", f"){below}"):
            text = text.replace(before + place, after)
    return text


def named_penalties(penalties: Any) -> dict[str, Penalty]:
    if penalties is None:
        return {}
    if isinstance(penalties, Mapping):
        given = list(penalties.items())
    else:
        listed = penalties if isinstance(penalties, list | tuple) else [penalties]
        given = [(None, penalty) for penalty in listed]
    named: dict[str, Penalty] = {}
    for key, penalty in given:
        if not isinstance(penalty, Penalty):
            remedy = "Use cr.Penalty(lambda w: ...) or an entry of cr.penalties."
            raise ValueError(
                "penalties must be a Penalty, a list of them or a dict of them by name, got "
                f"{penalty!r}. "
                + ("Pass its .penalty." if isinstance(penalty, Regularized) else remedy)
            )
        penalty.without_labels().check_size(2)
        name = (penalty.name or formula_of(penalty)) if key is None else str(key)
        while name in named:
            name += "′"
        named[name] = penalty
    return named
