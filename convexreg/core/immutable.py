"""The base of models, penalties, losses, kernels and bases: values that never change."""

import functools
import inspect
import io
from collections.abc import Callable
from typing import Any, Self

import cloudpickle
import numpy as np

from convexreg.core import calls
from convexreg.core.arguments import Unchosen
from convexreg.core.console import printable
from convexreg.core.formula import Formula, Legend


class _Declared(type):
    """Keeps the call that makes a value of ours, and freezes any value once it is made."""

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if cls.__module__.startswith("convexreg."):
            cls._signature = cls.__signature__
            for method in namespace.keys() & {"replace", *calls.OPERATORS}:
                setattr(cls, method, namespace[method])

    def __setattr__(cls, name: str, value: Any) -> None:
        if name == "replace":
            value = calls.recorded_replace(value)
        elif name in calls.OPERATORS:
            value = calls.recorded(value, calls.OPERATORS[name])
        super().__setattr__(name, value)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        ours = cls.__module__.startswith("convexreg.")
        call = calls.snapshot(cls, args, kwargs) if ours else None
        instance = super().__call__(*args, **kwargs)
        vars(instance).update(_frozen=True, _call=call)
        return instance

    @property
    def __signature__(cls) -> inspect.Signature:
        # Without this, help() would show the catch-all signature of __call__ above.
        if "_signature" in vars(cls):
            return cls._signature
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        return signature.replace(parameters=list(signature.parameters.values())[1:])


@functools.cache
def defaults_of(maker: Any) -> dict[str, Any]:
    """The parameters of a class or function, with their defaults."""
    return {name: p.default for name, p in inspect.signature(maker).parameters.items()}


def is_ours(value: object) -> bool:
    """Whether its class is the library's own. A user's subclass may have changed anything."""
    return type(value).__module__.startswith("convexreg.")


class BuiltIn:
    """Marks a loss or a penalty of the catalogue, which is written three times from its arguments:

    `expression` in CVXPY, `by_hand` as atoms, and `symbols` as a formula.
    A user's subclass may have changed the expression, so there the other two are read from it.
    """

    symbols: Callable[[Legend], Formula]

    def __init__(self) -> None:
        pass

    @property
    def built_in(self) -> bool:
        return is_ours(self)

    def written(self, legend: Legend | None) -> Formula:
        if is_ours(self):
            return self.symbols(legend or Legend())
        return super().written(legend)  # type: ignore[misc]


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[name], b[name]) for name in a)
    return bool(a == b)


def _given(value: Any, default: Any) -> bool:
    """A λ that was chosen is shown, even if it equals the one that stands in for no choice."""
    if isinstance(default, Unchosen):
        return not isinstance(value, Unchosen)
    return not _same(value, default)


def _shown(value: Any) -> str:
    return value.__name__ if inspect.isfunction(value) else repr(value)


class Immutable(metaclass=_Declared):
    """Keeps each argument of `__init__` as an attribute of the same name."""

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        """The call that makes this value: its class or function, and the arguments."""
        return type(self), {name: getattr(self, name) for name in defaults_of(type(self))}

    def settings(self) -> dict[str, Any]:
        """What `replace` can change, with the present values."""
        return self.declaration()[1]

    def replace(self, **changes: Any) -> Self:
        """A new value with some arguments changed, validated like any other."""
        maker, arguments = self.declaration()
        for name in changes.keys() - arguments.keys():
            raise ValueError(
                f"{maker.__name__} has no argument {name!r}; it has {', '.join(self.settings())}."
            )
        return maker(**arguments | changes)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_frozen" in vars(self):
            raise AttributeError(f"{self!r} is immutable; use .replace({name}=...) for a new one.")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{self!r} is immutable; use .replace({name}=...) for a new one.")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Immutable):
            return NotImplemented
        (maker, ours), (other_maker, theirs) = self.declaration(), other.declaration()
        return maker is other_maker and all(_same(ours[name], theirs[name]) for name in ours)

    def __hash__(self) -> int:
        maker, arguments = self.declaration()
        return hash((maker, *(v for v in arguments.values() if isinstance(v, float | str))))

    def __repr__(self) -> str:
        maker, arguments = self.declaration()
        defaults = defaults_of(maker)
        with np.printoptions(threshold=8, edgeitems=2):
            given = [f"{k}={_shown(v)}" for k, v in arguments.items() if _given(v, defaults[k])]
        return printable(f"{maker.__name__}({', '.join(given)})")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    # cloudpickle lets a value that holds a lambda pass through plain pickle.
    def __getstate__(self) -> bytes:
        state = io.BytesIO()
        _NestedPickler(state).dump(vars(self))
        return state.getvalue()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


class _NestedPickler(cloudpickle.Pickler):
    """Writes the values inside a value in the same pass, so that what they share stays shared."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Immutable):
            return object.__new__, (type(obj),), vars(obj), None, None, _restore
        return super().reducer_override(obj)


def _restore(value: Immutable, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)
