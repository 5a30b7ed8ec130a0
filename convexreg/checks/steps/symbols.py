"""The symbols of a derivation with their shapes, and random values for them."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.symbolic.expressions import Symbol, parameter
from convexreg.symbolic.latex.algebra import UNIT, Shaped
from convexreg.symbolic.latex.scope import Scope
from convexreg.symbolic.latex.spellings import GREEK
from convexreg.symbolic.latex.syntax import key_of, letter_of

LONGEST_FIXED = 30  # a dimension that is given as a number
MOST_DIMENSIONS = 8
_PROBES = (47, 43, 41, 37, 31, 29, 23, 19), (53, 46, 44, 38, 35, 33, 26, 22)
_EXAMPLE = '{"X": ("n", "p"), "w": ("p",), "lambda": ()}'

Shape = tuple[str | int, ...]


class Point(NamedTuple):
    """free: the symbols that no function draws. Those that one does come from the seed."""

    sizes: dict[str, int]
    free: dict[str, Array]
    seed: int


class Symbols:
    """All by their keys. `names` has the user's spelling of each."""

    def __init__(self, shapes: Any, random: Any = ()) -> None:
        if not isinstance(shapes, Mapping) or not all(isinstance(x, str) for x in shapes):
            raise ValueError(f"shapes must be a dict such as {_EXAMPLE}, got {shapes!r}.")
        self.names: dict[str, str] = {}
        for name in shapes:
            if not (key := key_of(name))[:1].isalpha() or key in self.names:
                clash = f"is {self.names[key]!r} again" if key in self.names else "is no name"
                raise ValueError(f"shapes has {name!r}, which {clash}. Write {_EXAMPLE}.")
            self.names[key] = name
        self.drawn = {key: shapes[x] for key, x in self.names.items() if callable(shapes[x])}
        given = {key: name for key, name in self.names.items() if key not in self.drawn}
        self.shapes = {key: _shape(name, shapes[name]) for key, name in given.items()}
        self.needs = {key: self.arguments_of(f, first="rng") for key, f in self.drawn.items()}
        lengths = [x for shape in self.shapes.values() for x in shape if isinstance(x, str)]
        asked = [x for needs in self.needs.values() for x in needs if x not in ("rng", *self.names)]
        self.dimensions = list(dict.fromkeys(lengths + asked))
        for key in self.names.keys() & self.dimensions:
            raise ValueError(f"shapes has {key} both as a symbol and as a dimension. Rename one.")
        if len(self.dimensions) > MOST_DIMENSIONS:
            raise ValueError(f"shapes has over {MOST_DIMENSIONS} dimensions: {self.dimensions}.")
        self.positive = {x for x, shape in self.shapes.items() if not shape and _is_greek(x)}
        self.shapes |= self._shapes_of_draws()
        names = [random] if isinstance(random, str) else random
        if not isinstance(names, Collection) or not all(key_of(str(x)) in given for x in names):
            raise ValueError(
                f"random must list symbols that have dimensions in shapes; got {random!r}."
            )
        self.random = {key: self._moments(key) for key in map(key_of, names)}

    def _moments(self, key: str) -> tuple[str, ...]:
        """Adds symbols for its standard deviation and its mean. Noise, ε, has mean 0."""
        self.positive.discard(key)
        is_noise = key.split("_")[0] == "ε"
        if is_noise and self.shapes.get("σ") == ():
            return ("σ",)
        name, moments = (
            self.names[key],
            {"sd": ()} | ({} if is_noise else {"mean": self.shapes[key]}),
        )
        for word, shape in moments.items():
            self.names[f"{word}_{key}"], self.shapes[f"{word}_{key}"] = f"{word} of {name}", shape
        self.positive.add(f"sd_{key}")
        return tuple(f"{word}_{key}" for word in moments)

    def arguments_of(self, f: Callable, first: str = "") -> list[str]:
        """The keys that its parameters name. `first` is the first's, unless that names a symbol."""
        every = inspect.signature(f).parameters.values()
        keys = [key_of(each.name) for each in every if each.default is each.empty]
        keys = [
            "λ" + x[3:] if x not in self.names and x.split("_")[0] == "lam" else x for x in keys
        ]
        known = {*self.names, *(x for shape in self.shapes.values() for x in shape)}
        return [first, *keys[1:]] if first and keys and keys[0] not in known else keys

    def _shapes_of_draws(self) -> dict[str, Shape]:
        """Read from two draws, in which each dimension has a length of its own."""
        rng = np.random.default_rng(0)
        probes = [dict(zip(self.dimensions, each, strict=False)) for each in _PROBES]
        one, two = (self._completed(self.draw(rng, x, self.shapes), self.drawn) for x in probes)
        lengths: dict[Any, str | int] = {(probes[0][x], probes[1][x]): x for x in self.dimensions}
        lengths |= {(k, k): k for k in range(1, LONGEST_FIXED + 1)}
        found = {key: [*zip(one[key].shape, two[key].shape, strict=False)] for key in self.drawn}
        for key, pairs in found.items():
            if len(pairs) > 2 or not set(pairs) <= set(lengths):
                raise ValueError(
                    f"shapes[{self.names[key]!r}] drew an array of shape {one[key].shape} for "
                    f"{probes[0]}. Draw a number, vector or matrix whose lengths are dimensions."
                )
        return {key: tuple(lengths[pair] for pair in pairs) for key, pairs in found.items()}

    def scope(self) -> Scope:
        def term(key: str, shape: Shape) -> Shaped:
            axes = [(x,) if isinstance(x, str) else UNIT * x for x in shape]
            symbol = Symbol(letter_of(key), 2 ** sum(x != UNIT for x in axes), index="")
            return Shaped.along(parameter(symbol) if key in self.positive else symbol, axes)

        lengths = {x: Symbol(Formula(x, letter_of(x).latex), index="") for x in self.dimensions}
        symbols = {key: term(key, shape) for key, shape in self.shapes.items()}
        dimensions = {x: Shaped(parameter(each)) for x, each in lengths.items()}
        return Scope(symbols, dimensions, self.random)

    def with_needs(self, keys: Iterable[str]) -> list[str]:
        """These symbols, and those that their draws are made from."""
        found = set(keys)
        for key in reversed(self.drawn):
            found |= set(self.needs[key] if key in found else ())
        return [key for key in self.names if key in found]

    def lengths(self, key: str, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(sizes[x] if isinstance(x, str) else x for x in self.shapes[key])

    def draw(
        self, rng: Any, sizes: dict[str, int], keys: Iterable[str], wild: float = 0.0
    ) -> Point:
        """wild: a scale, around which they then vary, with the ties and zeros of tight cases."""
        free = {}
        for key in (each for each in keys if each not in self.drawn):
            x = np.array(rng.standard_normal(self.lengths(key, sizes)))
            if wild:
                styles = x, x, np.sign(x), np.abs(x), x**0, x * (np.abs(x) > 1), x * (x == x.max())
                scale = wild ** (rng.random() < 0.8) * 10 ** rng.normal(0, 0.5)
                x = scale * styles[rng.integers(len(styles)) * bool(x.ndim)]
            free[key] = np.array(np.abs(x) + 0.05 * (not wild) if key in self.positive else x)
        return Point(sizes, free, int(rng.integers(2**31)))

    def _completed(self, point: Point, keys: Collection[str]) -> dict[str, Any]:
        values: dict[str, Any] = {**point.sizes, **point.free}
        for k, (key, f) in enumerate(self.drawn.items()):
            if key in keys:
                given = {**values, "rng": np.random.default_rng([point.seed, k])}
                try:
                    drawn = f(*(_copy(given[x]) for x in self.needs[key]))
                    values[key] = np.array(drawn, dtype=float)
                except Exception as error:
                    raise ValueError(
                        f"shapes[{self.names[key]!r}] raised {error!r} for {point.sizes}. It takes "
                        "a generator, and by name any dimensions and earlier symbols, as in "
                        "lambda rng, n: rng.choice([-1, 1], n)."
                    ) from error
        return values

    def at(self, point: Point, keys: Collection[str]) -> dict[str, Any] | None:
        """The dimensions and symbols, unless a draw has no result here, as QR has for n < p."""
        try:
            values = self._completed(point, keys)
        except ValueError:
            return None
        fit = all(values[key].shape == self.lengths(key, point.sizes) for key in keys)
        return values if fit and all(values[x] > 0 for x in self.positive & {*keys}) else None

    def assumptions(self, keys: Collection[str]) -> str:
        """How these were drawn, in words."""
        groups: dict[str, list[str]] = {}
        moments = {x for each in self.random.values() for x in each} - {"σ"}
        for key in (each for each in self.names if each in keys and each not in moments):
            how = "positive" if key in self.positive else "of either sign"
            if own := self.random.get(key):
                variance = "variance σ²" if own[0] == "σ" else "any variance"
                how = f"random, with {'any mean' if own[1:] else 'mean 0'} and {variance}"
            how = "drawn as given" if key in self.drawn else how
            groups.setdefault(how, []).append(letter_of(key).text)
        return "; ".join(f"{', '.join(each)} {how}" for how, each in groups.items())


def _copy(value: Any) -> Any:
    return value.copy()[()] if isinstance(value, np.ndarray) else value


def _is_greek(key: str) -> bool:
    return key.split("_")[0] in set(GREEK.values()) - {"ℓ"}


def _shape(name: str, given: Any) -> Shape:
    def is_length(x: Any) -> bool:
        if isinstance(x, str):
            return x.isidentifier() and key_of(x)[:1].isalpha()
        return isinstance(x, numbers.Integral) and 1 <= int(x) <= LONGEST_FIXED

    if not isinstance(given, tuple | list) or len(given) > 2 or not all(map(is_length, given)):
        raise ValueError(
            f"shapes[{name!r}] must be a function that draws it, or a tuple of at most two "
            f"dimensions, each a name or a length up to {LONGEST_FIXED}, as in {_EXAMPLE}; got "
            f"{given!r}."
        )
    return tuple(key_of(x) if isinstance(x, str) else int(x) for x in given)
