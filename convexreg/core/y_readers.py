"""The ways to read y: as one response, as several, as classes, or as times and events."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexreg.core.arrays import Array, dense
from convexreg.core.inputs import (
    as_floats,
    check_columns,
    check_finite,
    check_vector,
)
from convexreg.core.labels import column_names
from convexreg.core.responses import records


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
    values = as_floats("y", dense(y), names)
    if values.ndim != 2 or values.shape[1] < 2:
        return Responses(check_vector("y", values, rows))
    if len(values) != rows:
        raise ValueError(
            f"y has shape {values.shape} but X has {rows} rows; give y a row for each of those, "
            "and a column for each response."
        )
    check_columns(y, "y")
    check_finite("y", values, names)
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
