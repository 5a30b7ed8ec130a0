"""The options `standardize=` and `unpenalized=`: which columns a penalty sees, in what units."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.certificates.columns import norms, spreads
from convexreg.core.arrays import Array, by_rows
from convexreg.core.data import Dataset
from convexreg.core.precise import HARMLESS_CANCELLATION
from convexreg.penalties.columns import OnColumns

Unpenalized = tuple[str | int, ...] | None


def check_unpenalized(given: Any) -> Unpenalized:
    if given is None:
        return None
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    listed = list(given) if several else [given]
    if any(isinstance(one, bool) or not isinstance(one, str | numbers.Integral) for one in listed):
        raise ValueError(
            "unpenalized must be a list of the columns' names or positions, such as ['age', 0], "
            f"got {reprlib.repr(given)}. For a mask, pass numpy.flatnonzero(mask)."
        )
    return tuple(str(one) if isinstance(one, str) else int(one) for one in listed) or None


def penalized_columns(unpenalized: Unpenalized, data: Dataset) -> Array:
    """The positions of the others."""
    columns = np.delete(np.arange(data.p), [position(one, data) for one in unpenalized or ()])
    if not len(columns):
        raise ValueError(
            f"unpenalized={reprlib.repr(unpenalized)} leaves no column to penalize. For a fit with "
            "no penalty, use cr.least_squares()."
        )
    return columns


def position(column: str | int, data: Dataset) -> int:
    names = data.names or ()
    named = [j for j, name in enumerate(names) if name == str(column)]
    if isinstance(column, str) and len(named) == 1:
        return named[0]
    if isinstance(column, str):
        fault = f"{len(named) or 'none'} of the columns {reprlib.repr(list(names))} have that name"
        fault = fault if names else "the columns have no names"
        fault += ". Give its position, or name each column once, as in a DataFrame"
    elif named not in ([], [column]):
        fault = f"a number is a position, and another column has that name. Write '{column}' for it"
    elif not -data.p <= column < data.p:
        fault = f"there are only {data.p} columns. Give a position from 0 to {data.p - 1}"
    else:
        return column % data.p
    raise ValueError(f"unpenalized has {column!r}, but {fault}.")


def column_scales(data: Dataset) -> Array:
    """Standard deviations. A constant column has none, so it is scaled to 1s, or left at 0."""
    scales = spreads(data.X, data.u)
    return np.where(scales > 0, scales, 1.0)


def divided(data: Dataset, scales: Array) -> Dataset:
    if not data.is_sparse:
        return replace(data, X=data.X / scales)
    X = sparse.csc_array(data.X, copy=True)
    X.data /= np.repeat(scales, np.diff(X.indptr))
    return replace(data, X=X)


def on_scaled_columns(model: Any, data: Dataset) -> tuple[Any, Dataset] | None:
    """A built model in the units of its penalty, where it has every shortcut of the plain one.

    None where nothing is gained, or where rounding X/scales would blur a column far from 0.
    """
    penalty = model.penalty
    if not (isinstance(penalty, OnColumns) and penalty.rescales) or model.constraints is not None:
        return None
    if np.any(norms(data.X, data.u) > HARMLESS_CANCELLATION * np.sqrt(data.n) * penalty.scales):
        return None
    plain, first = penalty.on_scaled_columns(), penalty.columns[0]
    l2 = np.broadcast_to(np.ravel(model.l2), data.p)[first] / penalty.scales[first] ** 2
    changes = {"penalty": plain, "l2": ridge_weights(l2, plain, data), "basis": None}
    return model.replace(**changes), divided(data, penalty.scales)


def ridge_weights(l2: float, penalty: Any, data: Dataset) -> float | Array:
    """l2·‖Dw‖², for the penalty's D, as a weight on each wⱼ²."""
    if not (l2 and isinstance(penalty, OnColumns)):
        return l2
    return l2 * by_rows(penalty.matrix.power(2).sum(axis=0), data.y)
