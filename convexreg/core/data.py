"""The user's arrays, checked once and never changed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix
from convexreg.core.inputs import (
    as_matrix,
    check_finite,
    check_offset,
    check_vector,
    column_totals,
    is_table,
    rows_of,
)
from convexreg.core.labels import RowLabels, check_row_order, column_names
from convexreg.core.responses import apart, as_columns
from convexreg.core.y_readers import Responses, one_response


@dataclass(frozen=True, eq=False)
class Dataset:
    X: Matrix  # float64: dense and read-only, or CSC. For a transformer, the user's own table
    y: Array
    weights: Array | None = None  # None when every row counts once
    names: tuple[str, ...] | None = None
    row_labels: tuple[RowLabels, ...] = ()  # to hold further arguments to the same order
    offset: Array | None = None  # added to η. `Model.responses` moves it into y for a fit
    response_names: tuple[str, ...] | None = None  # of the columns of y, if it has several
    classes: Array | None = None  # sorted labels. y then has a column of 0s and 1s for each

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    @property
    def p(self) -> int:
        return self.X.shape[1]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the coefficients: (p,), or (p, k) where y, and so η, has k columns."""
        return self.p, *self.y.shape[1:]

    @property
    def k(self) -> int:
        """The number of responses, or of classes."""
        return self.y[0].size

    @property
    def given_y(self) -> Array:
        """A copy for the user's functions, with classes as their labels."""
        return as_columns(self.y) if self.classes is None else self.classes[self.y.argmax(axis=1)]

    @functools.cached_property
    def u(self) -> Array:
        return np.ones(self.rows) if self.weights is None else self.weights

    @property
    def n(self) -> float:
        """The number of rows, counting a weight of 2 as the row twice."""
        return float(self.u.sum())

    @functools.cached_property
    def totals(self) -> Array:
        """The sum of each column, without the weights."""
        return column_totals(self.X)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    def take(self, rows: Array) -> Dataset:
        weights, offset = (
            each if each is None else each[rows] for each in (self.weights, self.offset)
        )
        X, y = rows_of(self.X, rows), self.y[rows]
        return replace(self, X=X, y=y, weights=weights, offset=offset, row_labels=())

    def on_columns(self, columns: Array) -> Dataset:
        names = self.names and tuple(self.names[j] for j in columns)
        return replace(self, X=self.X[:, columns], names=names)

    def counted(self) -> Dataset:
        """Without the rows of weight 0."""
        kept = self if self.u.all() else self.take(np.flatnonzero(self.u))
        return replace(kept, weights=None) if np.all(kept.u == 1) else kept

    def as_classes(self) -> Dataset:
        """With the labels −1 and 1 as 0 and 1, the one coding that parts are built from."""
        return replace(self, y=np.where(self.y == -1, 0.0, self.y))

    def as_given(self) -> Dataset:
        """With the offset beside y again, if `Model.responses` has moved it in."""
        y, offset = apart(self.y)
        return self if offset is None else replace(self, y=y, offset=offset)

    def less_offset(self) -> Dataset:
        """With y − offset as y, which is the same problem under a loss of residuals."""
        return self if self.offset is None else replace(self, y=self.y - self.offset, offset=None)


def check_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    table: bool = False,
    read_y: Callable[[Any, int], Responses] = one_response,
) -> Dataset:
    """Validate a training set. A one-dimensional X is one column.

    table: leave a table as it is, for a transformer to read. `expand` checks it for any other use.
    read_y: a model's own way, if it takes several responses or labels.
    """
    if table and is_table(X):
        matrix, names, totals = X, column_names(X), None
    else:
        matrix, names = as_matrix(X, "X")
        check_finite("X", matrix, names, totals=(totals := column_totals(matrix)))
    target, responses, classes = read_y(y, matrix.shape[0])
    labels = check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
    offset = None if offset is None else check_offset(offset, target.shape, responses)
    rest = names, labels, offset, responses, classes
    if sample_weight is None:
        data = Dataset(matrix, target, None, *rest)
        if totals is not None:  # on tall data, one more pass over X shows in a path's time
            vars(data)["totals"] = totals
        return data
    weights = check_vector("sample_weight", sample_weight, matrix.shape[0])
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight must not be negative, got {weights.min():g} at row {weights.argmin()}. "
            "A weight of 0 leaves a row out."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; give some row a positive weight.")
    return Dataset(matrix, target, None if (weights == 1).all() else weights, *rest)
