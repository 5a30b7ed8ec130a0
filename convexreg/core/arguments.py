"""Checks of single arguments. Each error names the argument, the value and the remedy."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from convexreg.core.arrays import Array


class Unchosen(float):
    """A default value, which a study may replace with a better one, as it would not a user's."""


DEFAULT_LAM = Unchosen(1)


def number(
    name: str, value: Any, *, positive: bool = False, at_most: float = math.inf, finite: bool = True
) -> float:
    """`value` as a float that is at least 0."""
    if isinstance(value, Unchosen):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if real and 0 <= value <= at_most and (value or not positive):
        as_float = float(value) + 0.0
        if math.isfinite(as_float) or not finite:
            return as_float
    allowed = "above 0" if positive else "of at least 0"
    if at_most < math.inf:
        allowed += f" and at most {at_most:g}"
    kind = "a finite number" if finite else "a number"
    raise ValueError(f"{name} must be {kind} {allowed}, got {value!r}.")


def whole_number(name: str, value: Any, *, at_least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < at_least:
        raise ValueError(f"{name} must be a whole number of at least {at_least}, got {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}.")
    return value


def function(name: str, value: Any, example: str) -> Any:
    if not callable(value):
        raise ValueError(f"{name} must be a function such as {example}, got {value!r}.")
    return value


def frozen_array(
    name: str, value: Any, *, ndim: int, nonnegative: bool = False, finite: bool = True
) -> Array:
    """A read-only copy, so that a later change to the user's array cannot reach a model."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers, got {value!r}.") from error
    if array.ndim != ndim or not array.size:
        raise ValueError(f"{name} must be a non-empty {ndim}-D array, got shape {array.shape}.")
    bad = np.isnan(array) | (np.isinf(array) & finite) | ((array < 0) & nonnegative)
    if bad.any():
        allowed = ("finite" if finite else "a number") + " and at least 0" * nonnegative
        raise ValueError(f"Every entry of {name} must be {allowed}, got {array[bad][0]}.")
    array.flags.writeable = False
    return array
