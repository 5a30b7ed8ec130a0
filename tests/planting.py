"""Plants a fault in the library by a public name, whichever file holds that name."""

import inspect
import sys
from dataclasses import replace


def plant(monkeypatch, where, fault):
    """Puts `fault(original)` in the place of "function", "Class.method" or "module:function".

    A module is named by any part of its path. "Class.*" is each method with which a class fills in
    its base class, but for the formula and the second route that `compare` takes.
    """
    module, _, path = where.rpartition(":")
    name, _, member = path.partition(".")
    holders = [
        one
        for key, one in list(sys.modules.items())
        if key.startswith(("convexreg.", "sklearn.cluster")) and module in key and name in vars(one)
    ]
    assert holders, f"No module has {name}."
    if not member:
        for holder in holders:
            monkeypatch.setattr(holder, name, fault(getattr(holder, name)))
        return
    for owner in {getattr(holder, name) for holder in holders}:
        for method in _overrides(owner) if member == "*" else [member]:
            monkeypatch.setattr(owner, method, fault(getattr(owner, method)))


def _overrides(owner):
    return [
        name
        for name, value in vars(owner).items()
        if inspect.isfunction(value) and hasattr(owner.__base__, name)
        if not name.startswith("__") and name not in ("formula", "recomputed")
    ]


def result(change):
    """A fault in what a function returns."""
    return lambda original: lambda *args, **options: change(original(*args, **options))


def times(factor):
    return result(lambda value: factor * value)


def fields(**changes):
    """A fault in some fields of the dataclass that a function returns."""
    return result(lambda old: replace(old, **{k: f(getattr(old, k)) for k, f in changes.items()}))


def given(position, change):
    """A function that gets one of its arguments wrong."""

    def fault(original):
        def broken(*args, **options):
            changed = change(args[position])
            return original(*args[:position], changed, *args[position:][1:], **options)

        return broken

    return fault


def doubled(position):
    return given(position, lambda value: 2 * value)


def declared(**changes):
    """A method that runs as if its object had other arguments."""
    return given(0, lambda self: self.replace(**changes))


def as_for(other):
    """A method that gives the answer of `other(self)`, which is of another class."""
    return lambda original: lambda self, *args: getattr(other(self), original.__name__)(*args)


def afterwards(change):
    """An `__init__` that leaves its object in a wrong state."""

    def fault(original):
        def broken(self, *args, **options):
            original(self, *args, **options)
            change(self)

        return broken

    return fault
