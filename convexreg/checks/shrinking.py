"""Makes a counterexample as small and as round as it can be while it stays one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from convexreg.core.arrays import Array

Arrays = dict[str, Array]
Axes = Mapping[str, Sequence[Hashable]]  # the name of each axis of each array, or None if fixed
_DECIMALS = range(4)


def shrunk(arrays: Arrays, axes: Axes, fails: Callable[[Arrays], bool], tries: int) -> Arrays:
    """Takes any move that leaves it failing, until there is none or the tries are used up."""
    seen = set()
    while True:
        before = arrays
        for moves in (_shorter, _rounder, _plainer):
            k = 0  # after a success, the move in that place is another one
            while (moved := _nth(moves(arrays, axes), k)) is not None and len(seen) < tries:
                key = tuple((each.shape, each.tobytes()) for each in moved.values())
                if key not in seen and _effort(moved) < _effort(arrays):
                    seen.add(key)
                    if fails(moved):
                        arrays = moved
                        continue
                k += 1
        if arrays is before:
            return arrays


def _nth(moves: Iterator[Arrays], k: int) -> Arrays | None:
    return next((each for place, each in enumerate(moves) if place == k), None)


def _effort(arrays: Arrays) -> tuple[float, ...]:
    """Of reading it: the number of entries, then their digits, then their sizes."""
    entries = np.concatenate([np.ravel(each) for each in arrays.values()])
    digits = sum(np.count_nonzero(entries != entries.round(k)) for k in _DECIMALS)
    return len(entries), digits, np.abs(entries - 0.25).sum()


def _shorter(arrays: Arrays, axes: Axes) -> Iterator[Arrays]:
    """Without a half of some dimension, a quarter, and so on down to one place."""
    lengths = {
        x: n for name, each in arrays.items() for x, n in zip(axes[name], each.shape, strict=True)
    }
    for share in range(1, max(lengths.values(), default=1).bit_length() + 1):
        for dimension, n in lengths.items():
            width = n >> share
            for start in range(0, n, width) if dimension and width else ():
                kept = np.r_[0:start, min(start + width, n) : n]
                yield {
                    name: each[
                        np.ix_(
                            *(
                                kept if x == dimension else range(k)
                                for x, k in zip(axes[name], each.shape, strict=True)
                            )
                        )
                    ]
                    if each.ndim
                    else each
                    for name, each in arrays.items()
                }


def _rounder(arrays: Arrays, axes: Axes) -> Iterator[Arrays]:
    for k in _DECIMALS:
        yield {name: each.round(k) + 0.0 for name, each in arrays.items()}
        for name, each in arrays.items():
            yield arrays | {name: each.round(k) + 0.0}


def _plainer(arrays: Arrays, axes: Axes) -> Iterator[Arrays]:
    """With one entry changed."""
    for name, each in arrays.items():
        for place, x in np.ndenumerate(each):
            nearby = [np.floor(x), np.ceil(x), np.trunc(x / 2), x.round() - np.sign(x)]
            for new in [0.0, 1.0, -1.0, *nearby, *(x.round(k) for k in _DECIMALS[1:])]:
                changed = np.array(each)
                changed[place] = new + 0.0
                yield arrays | {name: changed}
