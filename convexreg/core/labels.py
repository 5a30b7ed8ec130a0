"""The rules for labels.

Rows pair up by position, so the same labels in another order are surely a mistake, and are
refused. Row labels that have nothing to do with each other say nothing about the order.

Columns pair up by name. The labels 0, 1, 2, … in that order are what pandas gives by default, so
they stand for positions unless the columns have just those names.
"""

import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.core.immutable import Immutable

Names = tuple[str, ...]
_SHOWN = 6  # names in a formula


class RowLabels(NamedTuple):
    owner: str  # the argument that they came with
    labels: Any  # a pandas Index


def labels_of(values: Any) -> Any:
    """The index of a Series or a DataFrame, and None for anything else."""
    return values.index if hasattr(values, "iloc") else None


def is_reordering(index: Any, labels: Any) -> bool:
    """Whether a pandas Index holds just these labels, in another order."""
    import pandas as pd

    return not index.equals(pd.Index(labels)) and Counter(index) == Counter(labels)


def check_row_order(earlier: tuple[RowLabels, ...] = (), /, **given: Any) -> tuple[RowLabels, ...]:
    """Holds each argument to those before it, and returns all the labels met so far."""
    for name, values in given.items():
        if (index := labels_of(values)) is None:
            continue
        for owner, labels in earlier:
            if is_reordering(index, labels):
                reordered = (
                    f"Pass {name}.loc[{owner}.index]"
                    if index.is_unique
                    else f"Some labels repeat, so take both from the same table as {owner}"
                )
                raise ValueError(
                    f"{name} has the row labels of {owner} in another order. {reordered}, "
                    f"or pass {name}.to_numpy() to pair them by position."
                )
        earlier += (RowLabels(name, index),)
    return earlier


def schema_of(table: Any) -> list[tuple[str, Any]] | None:
    """The name and the narwhals type of each column, and None for anything but a table."""
    if isinstance(table, np.ndarray | list | tuple) or sparse.issparse(table):
        return None
    import narwhals.stable.v2 as nw

    try:
        frame = nw.from_native(table, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:  # pandas lets two columns have one name
        if labels_of(table) is None:
            raise
        numbered = schema_of(table.set_axis(range(table.shape[1]), axis=1)) or []
        return [(str(name), kind) for name, (_, kind) in zip(table.columns, numbered, strict=True)]
    if isinstance(frame, nw.DataFrame):
        return [(str(name), kind) for name, kind in frame.schema.items()]
    if hasattr(type(table), "columns"):
        raise ValueError(
            f"The columns of a {type(table).__name__} cannot be read. Convert it to a pandas or "
            "polars DataFrame, or to an Arrow Table."
        )
    return None


def column_names(table: Any) -> Names | None:
    return None if (schema := schema_of(table)) is None else tuple(name for name, _ in schema)


def as_names(labels: Iterable[Any]) -> Names:
    return tuple(map(str, labels))


def are_default(labels: Names) -> bool:
    return labels == as_names(range(len(labels)))


@dataclass(frozen=True, eq=False)
class Labelled:
    """A checked argument, with the names of the columns that it is for."""

    values: Any
    labels: Names

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labelled) or self.labels != other.labels:
            return False
        if isinstance(self.values, np.ndarray):
            return np.array_equal(self.values, other.values)
        return bool(self.values == other.values)

    def __repr__(self) -> str:
        return f"<{self.values!r} for the columns {reprlib.repr(list(self.labels))}>"


def split_vector(given: Any) -> tuple[Any, Names | None]:
    """The entries, and their labels if it is a dict or a Series."""
    if isinstance(given, Labelled):
        return given.values, given.labels
    if isinstance(given, Mapping):
        return list(given.values()), as_names(given)
    index = labels_of(given)
    return (given, None) if index is None else (given.to_numpy(), as_names(index))


def split_matrix(given: Any) -> tuple[Any, Names | None]:
    """The entries, and the names of their columns if it is a table."""
    if isinstance(given, Labelled):
        return given.values, given.labels
    return given, column_names(given)


def positions(name: str, labels: Names, columns: Names | None, of: str = "columns") -> Array:
    """For each of the columns, its place among the labels of the argument `name`."""
    labels, columns = _plain(labels), columns and _plain(columns)
    if labels == columns or (are_default(labels) and set(labels) != set(columns or ())):
        return np.arange(len(labels))
    by_position = f"or give {name} with no labels, as a list or an array, to pair by position."
    if columns is None:
        remedy = f"Name the {of}"
        if of == "columns":
            remedy = "Pass X as a DataFrame, and have any basis return one"
        raise ValueError(
            f"{name} has the labels {reprlib.repr(list(labels))}, but the {of} have no names. "
            f"{remedy}, {by_position}"
        )
    place = {label: k for k, label in enumerate(labels)}
    faults = {
        "missing": [column for column in columns if column not in place],
        "unexpected": list(Counter(labels).keys() - set(columns)),
        "repeated": [n for each in (labels, columns) for n, k in Counter(each).items() if k > 1],
    }
    if found := [f"{kind} {reprlib.repr(sorted(set(n)))}" for kind, n in faults.items() if n]:
        raise ValueError(
            f"{name} is matched with the {of} by name, but has {', '.join(found)}. Give it one "
            f"label for each of {reprlib.repr(list(columns))}, {by_position}"
        )
    return np.array([place[column] for column in columns])


def _plain(names: Names) -> Names:
    """The labels 1.0 and 1 are the same."""
    return tuple(re.sub(r"^(-?\d+)\.0$", r"\1", name) for name in names)


def by_name(name: str, given: Any, columns: Names | None, of: str = "columns") -> Any:
    """A vector in the order of the columns."""
    values, labels = split_vector(given)
    return values if labels is None else [values[k] for k in positions(name, labels, columns, of)]


class ByColumn(Immutable):
    """A value with one argument that has something for each column, and may name the columns."""

    by_column: str  # that argument
    column_labels: Names | None = None

    def in_order_of(self, columns: Names | None) -> Any:
        """The same with no labels, for these columns."""
        if self.column_labels is None:
            return self
        order = positions(self.by_column, self.column_labels, columns)
        return self.replace(**{self.by_column: self.reordered(order)})

    def reordered(self, order: Array) -> Any:
        return getattr(self, self.by_column)[..., order]

    def with_labels(self, written: Formula) -> Formula:
        if self.column_labels is None or are_default(self.column_labels):
            return written
        shown = ", ".join(self.column_labels[:_SHOWN]) + ", …" * (len(self.column_labels) > _SHOWN)
        return written + Formula(" ", r"\ ") + Formula.words(f"(columns in the order {shown})")

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        maker, given = super().declaration()
        if self.column_labels is not None and self.by_column in given:
            given[self.by_column] = Labelled(getattr(self, self.by_column), self.column_labels)
        return maker, given
