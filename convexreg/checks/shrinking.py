"""Makes a counterexample as small and as round as it can be while it stays one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from convexreg.core.arrays import Array

Arrays = dict[str, Array]
Axes = Mapping[str, Sequence[Hashable]]  # the name of each axis of each array, or None if fixed
_DECIMALS = range(4)
_HALVINGS = 3  # a long dimension is not worth trying place by place


def shrunk(
    arrays: Arrays,
    axes: Axes,
    fails: Callable[[Arrays], bool],
    tries: int,
    special: Callable[[Arrays], Iterator[Arrays]] = lambda arrays: iter(()),
) -> Arrays:
    """Takes any move that leaves it failing, until there is none or the tries are used up.

    special: moves of the caller's own, which are tried before any rounding.
    """
    seen: set[Hashable] = set()

    def is_better(moved: Arrays) -> bool:
        key = tuple((each.shape, each.tobytes()) for each in moved.values())
        if len(seen) >= tries or key in seen or _effort(moved) >= _effort(arrays):
            return False
        seen.add(key)
        return fails(moved)

    def coarse() -> Iterator[Arrays]:
        return itertools.chain(_shorter(arrays, axes), special(arrays), _rounder(arrays))

    while True:
        while moved := next(filter(is_better, coarse()), None):
            arrays = moved
        before = arrays
        for name, each in before.items():
            for place in np.ndindex(each.shape):
                arrays = next(filter(is_better, _plainer(arrays, name, place)), arrays)
        if arrays is before:
            return arrays


def _effort(arrays: Arrays) -> tuple[float, ...]:
    """Of reading it: the number of entries, then their digits, then their sizes."""
    entries = np.concatenate([np.ravel(each) for each in arrays.values()])
    digits = sum(np.count_nonzero(entries != entries.round(k)) for k in _DECIMALS)
    return len(entries), int(digits), np.abs(entries - 0.25).sum()


def _shorter(arrays: Arrays, axes: Axes) -> Iterator[Arrays]:
    """Without a half of some dimension, a quarter, or an eighth."""
    lengths = {x: each.shape[k] for name, each in arrays.items() for k, x in enumerate(axes[name])}
    for dimension, n in sorted(lengths.items(), key=lambda pair: pair[1]):
        widths = [n >> k for k in range(1, n.bit_length())] if dimension else []
        for width in widths[:_HALVINGS]:
            for start in range(0, n - width + 1, width):
                shorter = dict(arrays)
                for name in arrays:
                    for k in (k for k, x in enumerate(axes[name]) if x == dimension):
                        shorter[name] = np.delete(shorter[name], slice(start, start + width), k)
                yield shorter


def _rounder(arrays: Arrays) -> Iterator[Arrays]:
    for k in _DECIMALS:
        rounded = {name: np.array(each.round(k) + 0.0) for name, each in arrays.items()}
        yield rounded
        yield from (arrays | {name: each} for name, each in rounded.items())


def _plainer(arrays: Arrays, name: str, place: tuple[int, ...]) -> Iterator[Arrays]:
    """With this entry changed."""
    x = arrays[name][place]
    whole = [0.0, np.sign(x), np.trunc(x / 2), np.ceil(abs(x) - 1) * np.sign(x), x.round()]
    for new in [*whole, 1.0, *(x.round(k) for k in _DECIMALS[1:])]:
        changed = np.array(arrays[name])
        changed[place] = new + 0.0
        yield arrays | {name: changed}
