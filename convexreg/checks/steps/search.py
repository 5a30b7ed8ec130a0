"""Looks for values at which a relation is false by more than rounding could make it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from convexreg.checks.shrinking import Arrays, shrunk
from convexreg.checks.steps.symbols import Point, Symbols
from convexreg.core.arrays import Array
from convexreg.symbolic.calculus import STEP
from convexreg.symbolic.evaluation import JITTER

MOST_WORK = 300_000  # nodes in one evaluation at the smallest sizes
_WORK = 120_000  # nodes in each stage of a search, which is about half a second
_DRAWS, _FEWEST = 40, 4  # that decide: as many as are wanted, and as many as a pass needs
_LONGEST = (4, 6, 4, 9, 5, 14, 4, 6, 40)  # the largest dimension of each draw in turn
_LONGEST_VECTOR = 300
_SCALES = (1.0, 50.0, 0.03, 5.0, 300.0, 1.0, 100.0, 1e-3, 20.0, 1000.0)  # of every other draw
_STARTS, _CLIMB = 8, 200  # of the search for the worst case, and the moves from each start
_SAME = 1e-9  # relative
_JITTER = 1e-13  # relative: some hundreds of roundings in each partial result
_BEYOND_NOISE = 30
_VAGUE = 1e-5  # noise so large, relative, that it could hide a difference
_PLAIN = 1e-3  # a relative difference that shows in four digits

Values = dict[str, Any]


class Statement(NamedTuple):
    """left sign right, for all values of the symbols `keys`.

    sides: at some values. They are NaN where they are undefined.
    work: about how many nodes that takes, for a largest dimension.
    settled: the values, changed so that what is assumed holds, or None.
    tame: it is tried only at values of ordinary size that are not 0, where derivatives exist.
    """

    sign: str
    keys: list[str]
    sides: Callable[[Values], tuple[Any, Any]]
    work: Callable[[int], int]
    settled: Callable[[Values], Values | None] = lambda values: values
    tame: bool = False


class Outcome(NamedTuple):
    """failure: a point where it is false. undefined: the number of draws that told nothing."""

    failure: Point | None
    draws: int
    undefined: int

    @property
    def holds(self) -> bool:
        return self.failure is None and self.draws >= _FEWEST


class Search:
    def __init__(self, symbols: Symbols, statement: Statement) -> None:
        self.symbols, self.statement = symbols, statement
        self.keys = symbols.with_needs(statement.keys)
        self.rng = np.random.default_rng(0)
        self.work = 0

    def values(self, point: Point) -> Values | None:
        self.last = point
        self.work += self.statement.work(max(point.sizes.values(), default=2))
        values = self.symbols.at(point, self.keys)
        return None if values is None else self.statement.settled(values)

    def _excess(self, values: Values | None) -> tuple[Array, float]:
        """What is at most 0 where it holds, or is 0 for an equation; and the size of the sides."""
        left, right = (np.nan, np.nan) if values is None else self.statement.sides(values)
        excess = (
            np.subtract(right, left) if self.statement.sign == "≥" else np.subtract(left, right)
        )
        return excess, float(np.max(np.abs(left) + np.abs(right)))

    def _worst(self, excess: Array) -> float:
        return float(np.max(np.abs(excess) if self.statement.sign == "=" else excess))

    def holds_at(self, point: Point, margin: float = _SAME) -> bool | None:
        """None where it is undefined, or where rounding leaves it open."""
        excess, size = self._excess(values := self.values(point))
        if values is None or not np.isfinite(size):
            return None
        if self._worst(excess) <= margin * size:
            return True
        noise = 0.0
        for seed, step in enumerate((2.0, 0.5, 1.4)):
            disturbed = {JITTER: _jitter(seed), STEP.name.text: step * STEP.value}
            with np.errstate(over="raise", under="raise"):  # which no jitter would show
                other, _ = self._excess(self.statement.settled(values | disturbed))
            noise = np.max(np.abs(other - excess), initial=noise)
        if self._worst(excess) > _BEYOND_NOISE * noise + _JITTER:
            return False
        return True if noise <= _VAGUE * (1 + size) else None

    def points(self, wild: bool = True, longest: tuple[int, ...] = _LONGEST) -> Iterator[Point]:
        """No two dimensions are equal, so that a wrong transpose shows."""
        names = self.symbols.dimensions
        has_matrix = any(len(self.symbols.shapes[key]) == 2 for key in self.keys)
        for k, top in enumerate(itertools.cycle(longest)):
            if top == _LONGEST[-1] and k % 2 and not (has_matrix or self.statement.tame):
                top = _LONGEST_VECTOR
            while top > 3 and self.statement.work(top) > _WORK / 20:
                top -= 1 + top // 10
            least = 1 if k % 5 == 4 else 2
            lengths = self.rng.permutation(np.arange(least, max(top, len(names) + 1) + 1))
            sizes = dict(zip(names, lengths.tolist(), strict=False))
            is_wild = wild and k % 2 and not self.statement.tame
            scale = _SCALES[k // 2 % len(_SCALES)] if is_wild else 0.0
            point = self.symbols.draw(self.rng, sizes, self.keys, scale)
            mild = (1.0, 0.3, 1.0, 3.0)[k % 4] if wild else 1.0
            yield point._replace(free={key: np.array(mild * x) for key, x in point.free.items()})

    def run(self) -> Outcome:
        draws = undefined = 0
        for point in itertools.islice(self.points(), 10 * _DRAWS):
            if (holds := self.holds_at(point)) is False:
                return Outcome(point, draws, undefined)
            draws += bool(holds) and 1 not in point.sizes.values()  # too much holds of 1 × 1
            undefined += holds is None
            if draws >= _DRAWS or self.work > _WORK * (1 if draws >= 3 * _FEWEST else 20):
                break
        if self.statement.sign != "=" and draws:
            self.work = 0
            return Outcome(next(self._worst_cases(), None), draws, undefined)
        return Outcome(None, draws, undefined)

    def _worst_cases(self) -> Iterator[Point]:
        """The worst of many draws, and then where a climb from each of those leads."""
        tried = []
        for point in itertools.islice(self.points(), 10 * _DRAWS):
            tried.append((self._score(point, relative=True), point))
            if tried[-1][0] > _SAME and self.holds_at(point) is False:
                yield point
            if self.work > _WORK:
                break
        # Where one entry is all there is, most inequalities are tight, and a climb leads nowhere.
        ranked = [
            point for score, point in sorted(tried, key=lambda x: -x[0]) if -np.inf < score < -_SAME
        ]
        for k, start in enumerate(
            [*ranked[: _STARTS // 2], *ranked[_STARTS :: len(ranked) // 4 + 1]]
        ):
            self.work = 0
            if self.holds_at(top := self._climbed(start, relative=k % 2 == 0)) is False:
                yield top

    def _score(self, point: Point, relative: bool) -> float:
        excess, size = self._excess(self.values(point))
        if not np.isfinite(size):
            return -np.inf
        return self._worst(excess) / (size if relative and size else 1.0)

    def _climbed(self, point: Point, relative: bool) -> Point:
        """A random move is kept if it is no worse, and its length follows its success."""
        best, reach = self._score(point, relative), 0.5
        for _ in range(_CLIMB):
            free = {}
            for key, x in point.free.items():
                move = reach * self.rng.standard_normal(x.shape) * (self.rng.random() < 0.7)
                x = x * np.exp(reach * self.rng.standard_normal() / 2)
                free[key] = np.array(x if key in self.symbols.positive else x + move * _rms(x))
            seed = point.seed + int(self.rng.integers(1, 2**20)) * (self.rng.random() < 0.2)
            moved = Point(point.sizes, free, seed)
            if better := (score := self._score(moved, relative)) >= best:
                point, best = moved, score
            reach = min(reach * (1.4 if better else 0.92), 1.0)
            if self.work > _WORK / 4 or best > _PLAIN:
                break
        return point

    def smallest(self, point: Point) -> Point:
        """A point where it fails, with few entries and few digits."""

        def as_point(arrays: Arrays) -> Point:
            sizes = {name: len(arrays[name]) for name in point.sizes}
            return Point(sizes, {key: np.array(arrays[key]) for key in point.free}, point.seed)

        def fails(arrays: Arrays) -> bool:
            smooth = not self.statement.tame or all(arrays[key].all() for key in point.free)
            return smooth and self.holds_at(as_point(arrays), margin) is False

        margin = _PLAIN if self.holds_at(point, _PLAIN) is False else _SAME
        axes = {
            x: [a if isinstance(a, str) else None for a in self.symbols.shapes[x]]
            for x in point.free
        }
        arrays = point.free | {name: np.zeros(n) for name, n in point.sizes.items()}
        axes |= {name: [name] for name in point.sizes}
        tries = np.clip(_WORK // self.statement.work(3), 20, 400)
        return as_point(shrunk(arrays, axes, fails, tries)) if arrays else point


def _rms(x: Array) -> float:
    return float(np.sqrt(np.mean(x**2))) or 1.0


def _jitter(seed: int) -> Callable[[Any], Any]:
    rng = np.random.default_rng(seed)

    def jitter(x: Any) -> Any:
        """Whole numbers, such as indices, are exact."""
        if not isinstance(x, float | np.ndarray):
            return x
        return x * (1 + _JITTER * rng.standard_normal(np.shape(x) or None))

    return jitter
