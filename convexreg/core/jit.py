"""The ways in which the package asks Numba to compile a function.

Loading Numba takes half a second and compiling takes several, which is longer than Python needs
for a small problem. So a `compiled_loop` runs uncompiled on small arguments, until that has cost
about as much. Both ways give the same bits there, so no result depends on what ran before.
"""

import functools
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg.core.arrays import Array

Function = Callable[..., Any]

PATIENCE = 0.5  # CPU seconds that the loops of one module may spend uncompiled

# By module, since its loops serve one method: a problem that is large for one of them is large.
_penalty_value: defaultdict[str, float] = defaultdict(float)
_unregistered: list[tuple[Function, Function, dict[str, Any]]] = []
_registering = threading.Lock()


def jit(**options: Any) -> Callable[[Function], Any]:
    """`numba.njit(**options)`, cached on disk wherever Numba finds a folder that it may write."""

    def decorate(function: Function) -> Any:
        from numba import njit

        _register_helpers()
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # a read-only install and home: each process compiles for itself
            return njit(**options)(function)

    return decorate


def helper(by_numpy: Function | None = None, **options: Any) -> Callable[[Function], Function]:
    """For a function that compiled code calls. Python calls `by_numpy` in its place, if given."""

    def decorate(function: Function) -> Function:
        _unregistered.append((by_numpy or function, function, options))
        return by_numpy or function

    return decorate


def compiled_loop(is_small: Callable[..., bool]) -> Callable[[Function], "CompiledLoop"]:
    """For a loop that Python calls. `is_small` takes the same arguments."""
    return lambda function: CompiledLoop(function, is_small)


class CompiledLoop:
    def __init__(self, function: Function, is_small: Callable[..., bool]) -> None:
        self.function, self.is_small = function, is_small

    def __call__(self, *arguments: Any) -> Any:
        module = self.function.__module__
        if _penalty_value[module] >= PATIENCE or not self.is_small(*arguments):
            _penalty_value[module] = PATIENCE
            return self.compiled(*arguments)
        started = time.thread_time()
        with np.errstate(all="ignore"):
            result = self.function(*arguments)
        _penalty_value[module] += time.thread_time() - started
        return result

    @functools.cached_property
    def compiled(self) -> Any:
        return jit()(self.function)

    @property
    def _numba_type_(self) -> Any:
        """So that one loop can call another."""
        return self.compiled._numba_type_


def _register_helpers() -> None:
    from numba.extending import overload

    with _registering:
        while _unregistered:
            called, loop, options = _unregistered.pop()
            overload(called, jit_options=options, strict=False)(_always(loop))


def _always(loop: Function) -> Function:
    return lambda *types: loop


SHORT = 128  # entries; adding so few one by one costs little more than adding them in parallel


@helper(lambda a, b: np.add.accumulate(a * b)[-1] if len(a) else 0.0, fastmath=False)
def dot_in_order(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper(fastmath={"reassoc", "contract"})
def _dot_in_parallel(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper()
def dot(a: Array, b: Array, in_order: bool) -> float:
    """Only a sum `in_order` rounds alike in Python and in compiled code."""
    return dot_in_order(a, b) if in_order else _dot_in_parallel(a, b)


@helper(lambda total, factor, values: np.add(total, factor * values, out=total))
def add_scaled(total: Array, factor: float, values: Array) -> None:
    for i in range(len(total)):
        total[i] += factor * values[i]
