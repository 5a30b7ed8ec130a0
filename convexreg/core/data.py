"""The user's arrays, checked once and never changed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix, dense
from convexreg.core.immutable import Immutable
from convexreg.core.labels import RowLabels, check_row_order, column_names, positions, schema_of
from convexreg.core.responses import apart, as_columns, records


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
        return _totals(self.X)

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


class Responses(NamedTuple):
    """y as it has been read, which has the shape of η."""

    y: Array
    names: tuple[str, ...] | None = None
    classes: Array | None = None


def one_response(y: Any, rows: int, why: str = "this function takes only one") -> Responses:
    if (read := several_responses(y, rows)).y.ndim > 1:
        raise ValueError(
            f"y has shape {read.y.shape}, which is {read.y.shape[1]} responses, but {why}. Pass "
            f"one column of y at a time, in shape ({rows},)."
        )
    return read


def several_responses(y: Any, rows: int) -> Responses:
    """A vector, or a matrix with a column for each response."""
    names = column_names(y)
    values = _as_floats("y", dense(y), names)
    if values.ndim != 2 or values.shape[1] < 2:
        return Responses(check_vector("y", values, rows))
    if len(values) != rows:
        raise ValueError(
            f"y has shape {values.shape} but X has {rows} rows; give y a row for each of those, "
            "and a column for each response."
        )
    check_columns(y, "y")
    _check_finite("y", values, names)
    return Responses(values, names)


def class_indicators(y: Any, rows: int) -> Responses:
    """From labels of any kind, a column for each class that is 1 in its rows and else 0."""
    import pandas as pd

    labels = np.asarray(y)
    labels = labels[:, 0] if labels.shape == (rows, 1) else labels
    if labels.shape != (rows,):
        raise ValueError(
            f"y has shape {labels.shape} but X has {rows} rows; give one label for each, in shape "
            f"({rows},). If y has a column of 0s and 1s for each class, pass y.argmax(axis=1)."
        )
    # As objects, since NumPy turns a NaN that stands among texts into the text "nan".
    missing = np.ravel(y.mask if np.ma.is_masked(y) else pd.isna(np.asarray(y, dtype=object)))
    if missing.any():
        raise ValueError(f"y has no label at row {missing.argmax()}. Drop that row or label it.")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(
            f"The labels of y cannot be sorted ({error}). Make them all text, or all numbers."
        ) from error
    if len(classes) == 1:
        raise ValueError(f"y has a single class, {classes.tolist()[0]!r}; it needs two or more.")
    if labels.dtype.kind == "f" and np.any(classes % 1) and 2 * len(classes) > rows:
        raise ValueError(
            f"y has {len(classes)} different numbers in {rows} rows, so it holds amounts rather "
            "than labels. Cut it into classes, or use a loss such as Squared()."
        )
    indicators = 1.0 * (codes[:, None] == np.arange(len(classes)))
    return Responses(indicators, tuple(map(str, classes)), classes)


def times_and_events(y: Any, rows: int) -> Responses:
    """Two columns that are one response. Records are taken too, as scikit-survival has them."""
    names = column_names(y)
    if fields := getattr(getattr(y, "dtype", None), "names", None):
        names = tuple(sorted(fields, key=lambda name: y.dtype[name].kind == "b"))
        y = np.column_stack([y[name] for name in names])
    if np.shape(y) != (rows, 2):
        raise ValueError(
            f"y has shape {np.shape(y)}, but the Cox loss needs ({rows}, 2): for each row of X, "
            "the time and then 1 for an event or 0 if censored. Pass np.c_[time, event]."
        )
    time, event = several_responses(y, rows).y.T
    if [name.lower() for name in names or ()] == ["event", "time"]:
        time, event = event, time
    if (other := ~np.isin(event, (0, 1))).any():
        raise ValueError(
            f"The second column of y must be 1 for an event and 0 for a censored row, but it has "
            f"{event[other][0]:g} at row {other.argmax()}. The time comes first. If the events are "
            "coded otherwise, pass a test such as status == 2."
        )
    if time.min() < 0:
        raise ValueError(
            f"y has the negative time {time.min():g} at row {time.argmin()}. Give the times as "
            "they were measured, not centred or as logarithms, with the censoring in the second "
            "column."
        )
    return Responses(records(time=time, event=event))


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
        matrix, names = _as_matrix(X, "X")
        _check_finite("X", matrix, names, totals=(totals := _totals(matrix)))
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


def is_table(X: Any) -> bool:
    """Whether its columns need not be numbers: a data frame, or an array that can hold text."""
    if isinstance(X, np.ndarray):
        return X.ndim == 2 and X.size > 0 and X.dtype.kind in "OU"
    return bool(schema_of(X)) and len(X) > 0 and not hasattr(X, "sparse")


def rows_of(X: Any, rows: Array, axis: int = 0) -> Any:
    """These rows of a matrix or a table, or along axis 1 these columns."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[:, rows] if axis else X[rows]
    from sklearn.utils import _safe_indexing  # public, despite its name

    return _safe_indexing(X, rows, axis=axis)


def check_matrix(X: Any, name: str = "X") -> tuple[Matrix, tuple[str, ...] | None]:
    """A finite two-dimensional array, and its column names if it has any."""
    matrix, names = _as_matrix(X, name)
    _check_finite(name, matrix, names)
    return matrix, names


def check_columns(X: Any, name: str = "X") -> tuple[str, ...] | None:
    """The names of a table's columns. Levels that are numbers would pass for one slope."""
    if isinstance(X, np.ndarray | list | tuple) or sparse.issparse(X):
        return None
    import narwhals.stable.v2 as nw

    schema, column = schema_of(X), nw.from_native(X, series_only=True, pass_through=True)
    kinds = [(column.name, column.dtype)] if isinstance(column, nw.Series) else schema or []
    if hasattr(type(X), "categories") or hasattr(type(X), "dictionary"):  # a column's bare array
        kinds = [(name, nw.Categorical)]
    for label, kind in kinds:
        if kind in (nw.Categorical, nw.Enum):
            place = name if schema is None else f"The column {label!r} of {name}"
            raise ValueError(
                f"{place} is categorical, and its levels are not amounts. If they are, convert it "
                f"to numbers. Otherwise give each level a column of 0s and 1s{_by_encoder(name)}."
            )
    return None if schema is None else tuple(label for label, _ in schema)


def _as_matrix(X: Any, name: str) -> tuple[Matrix, tuple[str, ...] | None]:
    names = check_columns(X, name)
    if sparse.issparse(X):
        _refuse_complex(name, X.dtype)
        # The copy keeps SciPy's in-place sorting and merging off the user's matrix.
        matrix = sparse.csc_array(X.reshape(-1, 1) if X.ndim == 1 else X, dtype=float, copy=True)
        matrix.sum_duplicates()
    elif names and hasattr(X, "sparse") and not any(kind.fill_value for kind in X.dtypes):
        matrix = sparse.csc_array(X.sparse.to_coo(), dtype=float)
    else:
        matrix = _as_floats(name, X, names)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-D, rows by columns, got shape {matrix.shape}.")
    if 0 in matrix.shape:
        missing = "rows" if not matrix.shape[0] else "columns"
        raise ValueError(
            f"{name} is empty: it has no {missing} (shape {matrix.shape}). Give at least one."
        )
    return matrix, names


def check_vector(name: str, values: Any, length: int, per: str = "rows") -> Array:
    """A finite vector with one entry for each of X's rows (or columns)."""
    vector = _as_floats(name, dense(values), None)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.shape != (length,):
        raise ValueError(
            f"{name} has shape {vector.shape} but X has {length} {per}; "
            f"give one number for each, in shape ({length},)."
        )
    _check_finite(name, vector[:, None], None, has_columns=False)
    return vector


def check_offset(offset: Any, shape: tuple[int, ...], responses: tuple[str, ...] | None) -> Array:
    """In the shape of η. With several responses, one number for a row goes to all of them."""
    if len(shape) == 1:
        return check_vector("offset", offset, shape[0])
    matrix, names = check_matrix(offset, "offset")
    if matrix.shape not in (shape, (shape[0], 1)):
        raise ValueError(
            f"offset has shape {np.shape(offset)}, but there are {shape[0]} rows and {shape[1]} "
            f"responses or classes; give it the shape {shape}, or one number for each row."
        )
    if names and responses and matrix.shape == shape:
        matrix = matrix[:, positions("offset", names, responses, of="responses")]
    return np.broadcast_to(dense(matrix), shape)


def plus_offset(eta: Array, X: Any, offset: Any, responses: tuple[str, ...] | None = None) -> Array:
    """Predictions at the rows of X, with the user's offset."""
    if offset is None:
        return eta
    check_row_order(X=X, offset=offset)
    offset = [offset] * len(eta) if np.isscalar(offset) else offset
    return eta + check_offset(offset, eta.shape, responses)


def check_new_rows(X: Any, p: int, names: tuple[str, ...] | None, *, table: bool = False) -> Matrix:
    """Rows to predict at, which must have the columns that were fitted, in any order if named."""
    matrix, new_names = (X, column_names(X)) if table and is_table(X) else check_matrix(X)
    if names is not None and new_names is not None and new_names != names:
        matrix = rows_of(matrix, fitted_order(new_names, names), axis=1)
    if matrix.shape[1] != p:
        raise ValueError(
            f"X has {matrix.shape[1]} columns but the model was fitted on {p}. "
            f"Pass the same columns; a single row has shape (1, {p})."
        )
    return matrix


def fitted_order(names: tuple[str, ...], fitted: tuple[str, ...]) -> Array:
    """Where each column that was fitted stands in a new table."""
    missing, extra = sorted({*fitted} - {*names}), sorted({*names} - {*fitted})
    if missing or extra:
        remedy = "Add or rename the missing ones, and pass" if missing else "Pass"
        raise ValueError(
            f"X does not have the columns that were fitted (missing {missing}, unexpected "
            f"{extra}). {remedy} X[X_train.columns], where X_train is the table that was fitted."
        )
    return positions("X", names, fitted, of="fitted columns")


def _as_floats(name: str, values: Any, names: tuple[str, ...] | None) -> Array:
    if values is None:
        raise ValueError(f"{name} is None; give an array of numbers.")
    if isinstance(values, str):
        raise ValueError(
            f"{name} is the text {values!r}; give the numbers themselves, as in table[{values!r}]."
        )
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; drop or fill them first.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of unequal length; give every row the same number of entries."
        ) from error
    _refuse_complex(name, array.dtype)
    if array.dtype.kind not in "biuf":
        array = _cells_as_floats(name, array, names)
    view = array.astype(float, copy=False).view()
    view.flags.writeable = False
    return view


def _cells_as_floats(name: str, array: Array, names: tuple[str, ...] | None) -> Array:
    import pandas as pd

    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations; convert them to numbers first.")
    cells = np.where(pd.isna(array), np.nan, array.astype(object))
    for index, cell in np.ndenumerate(cells):
        if isinstance(cell, str | bytes | complex) or not hasattr(cell, "__float__"):
            kind = "text" if isinstance(cell, str) else f"a {type(cell).__name__}"
            raise ValueError(
                f"{name} must be numeric, but has {kind} ({cell!r}){_place(index, names)}. "
                f"{_remedy(cell, name, in_table=names is not None)}"
            )
    return cells.astype(float)


def _remedy(cell: Any, name: str, in_table: bool) -> str:
    if isinstance(cell, Immutable):
        return "The model comes first, as in cr.solve(model, X, y)."
    if not isinstance(cell, str):
        return "Drop it or convert it to a number."
    try:
        float(cell)
    except ValueError:
        if name == "y":
            return (
                f"If y holds class labels, say which is class 1: pass y == {str(cell)!r}. To fit "
                "all the classes, use a penalty with loss=cr.losses.Multinomial()."
            )
        how = _by_encoder(name) if in_table else ""
        return f"Drop it or encode it as numbers{how}."
    how = f"{name}.astype(float)" if in_table else f"numpy.array({name}, dtype=float)"
    return f"If every entry is a number written as text, pass {how}."


def _by_encoder(name: str) -> str:
    if name == "basis(X)":
        return ", with a OneHotEncoder for it in the basis"
    return (
        ": give the model a scikit-learn transformer as basis=, such as a ColumnTransformer of a "
        f"OneHotEncoder, which gets the table as it is; or pass pandas.get_dummies({name})"
    )


def _refuse_complex(name: str, dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise ValueError(f"{name} is complex; give real numbers.")


@np.errstate(all="ignore")
def _totals(matrix: Matrix) -> Array:
    return np.ones(matrix.shape[0]) @ matrix


def _check_finite(
    name: str,
    matrix: Matrix,
    names: tuple[str, ...] | None,
    has_columns: bool = True,
    totals: Array | None = None,
) -> None:
    totals = _totals(matrix) if totals is None else totals
    for column in np.flatnonzero(~np.isfinite(totals)):
        cells = (
            matrix[:, [column]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, column]
        )
        for row in np.flatnonzero(~np.isfinite(cells)):
            kind = "NaN (a missing value)" if np.isnan(cells[row]) else "infinity"
            place = _place((row, column) if has_columns else (row,), names)
            raise ValueError(f"{name} has {kind}{place}. Drop that row or fill the value in.")


def _place(index: tuple[Any, ...], names: tuple[str, ...] | None) -> str:
    if len(index) < 2:
        return f" at row {index[0]}" if index else ""
    return f" at row {index[0]}, column {repr(names[index[1]]) if names else index[1]}"
