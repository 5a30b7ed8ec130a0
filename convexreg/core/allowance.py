"""A limit on the work of a method, so that one that runs far too long can give way to another.

Work is counted in seconds, but estimated from the size of each step and never timed. So a result
does not depend on the machine or on its load.
"""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar

_left = ContextVar("seconds_left", default=math.inf)


class OverrunError(Exception):
    """It reaches only the code that set the allowance."""


@contextlib.contextmanager
def allowance(seconds: float) -> Iterator[None]:
    """An allowance of ∞ leaves one that is already set in force."""
    token = _left.set(seconds) if seconds < math.inf else None
    try:
        yield
    finally:
        if token:
            _left.reset(token)


def lift_allowance() -> None:
    """For a method that has as good as finished."""
    _left.set(math.inf)


def spend(seconds: float) -> None:
    """Called before each step of an iteration."""
    _left.set(_left.get() - seconds)
    if _left.get() < 0:
        raise OverrunError
