"""Keeps the call that made each model, penalty, loss, kernel or basis, as the user typed it.

Only `compare` reads it, to check a fit against arguments that no constructor has touched.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable)
OPERATORS = {"__add__": "+", "__radd__": "+", "__mul__": "*", "__rmul__": "*", "__truediv__": "/"}
_UNCHANGING = {type(None), bool, int, float, np.float64, str}


class TypedCall(NamedTuple):
    maker: Any  # a class, a function such as `lasso`, or the sign of an operator
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    changes: tuple[dict[str, Any], ...] = ()  # those of each `replace` since


def call_of(value: Any) -> TypedCall | None:
    return vars(value).get("_call")


def snapshot(maker: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> TypedCall | None:
    """With copies of any arrays, which the user may change later. None if one has no copy."""
    if _UNCHANGING.issuperset(map(type, (*args, *kwargs.values()))):
        return TypedCall(maker, args, kwargs)
    try:
        return TypedCall(maker, tuple(map(_kept, args)), {k: _kept(v) for k, v in kwargs.items()})
    except TypeError:  # a generator, for one
        return None


def _kept(value: Any) -> Any:
    """Functions, transformers and problems are used as they stand at the time of the fit."""
    acts = callable(value) or hasattr(value, "fit") or hasattr(value, "solve")
    as_it_is = acts or type(value) in _UNCHANGING
    return value if as_it_is else copy.deepcopy(value)


def recorded(function: F, sign: str | None = None) -> F:
    """For a function that returns a model, or for the operator with this sign."""

    @functools.wraps(function)
    def recording(*args: Any, **kwargs: Any) -> Any:
        call = snapshot(sign or recording, args, kwargs)
        return _made_by(call, function(*args, **kwargs))

    return recording  # type: ignore[return-value]


def recorded_replace(replace: Callable) -> Callable:
    @functools.wraps(replace)
    def recording(self: Any, **changes: Any) -> Any:
        call, step = call_of(self), snapshot(None, (), changes)
        if call is None or step is None:
            return _made_by(None, replace(self, **changes))
        # A loop that sets the same arguments again and again leaves only its last step.
        repeats = call.changes and call.changes[-1].keys() == changes.keys()
        steps = (*call.changes[: -1 if repeats else None], step.kwargs)
        return _made_by(call._replace(changes=steps), replace(self, **changes))

    return recording


def _made_by(call: TypedCall | None, value: Any) -> Any:
    """A copy, since the value may be one that another call made."""
    if value is NotImplemented:
        return value
    twin = object.__new__(type(value))
    vars(twin).update(vars(value), _call=call)
    return twin
