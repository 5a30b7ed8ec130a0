"""The user's arrays and tables as finite floats, or an error that names the cell at fault."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix, dense
from convexreg.core.immutable import Immutable
from convexreg.core.labels import check_row_order, column_names, positions, schema_of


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
    matrix, names = as_matrix(X, name)
    check_finite(name, matrix, names)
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


def as_matrix(X: Any, name: str) -> tuple[Matrix, tuple[str, ...] | None]:
    names = check_columns(X, name)
    if sparse.issparse(X):
        _refuse_complex(name, X.dtype)
        # The copy keeps SciPy's in-place sorting and merging off the user's matrix.
        matrix = sparse.csc_array(X.reshape(-1, 1) if X.ndim == 1 else X, dtype=float, copy=True)
        matrix.sum_duplicates()
    elif names and hasattr(X, "sparse") and not any(kind.fill_value for kind in X.dtypes):
        matrix = sparse.csc_array(X.sparse.to_coo(), dtype=float)
    else:
        matrix = as_floats(name, X, names)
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
    vector = as_floats(name, dense(values), None)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.shape != (length,):
        raise ValueError(
            f"{name} has shape {vector.shape} but X has {length} {per}; "
            f"give one number for each, in shape ({length},)."
        )
    check_finite(name, vector[:, None], None, has_columns=False)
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


def as_floats(name: str, values: Any, names: tuple[str, ...] | None) -> Array:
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
def column_totals(matrix: Matrix) -> Array:
    return np.ones(matrix.shape[0]) @ matrix


def check_finite(
    name: str,
    matrix: Matrix,
    names: tuple[str, ...] | None,
    has_columns: bool = True,
    totals: Array | None = None,
) -> None:
    totals = column_totals(matrix) if totals is None else totals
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
