"""The formula of a user's function, which is known only by calling it on some length."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.core.formula import Formula, Legend
from convexreg.cvx.adoption import Argument
from convexreg.cvx.fingerprint import fingerprint
from convexreg.cvx.reader.affine import Affine
from convexreg.cvx.tree import nodes

USUAL_LENGTH = 12  # it splits into halves, thirds and quarters
# For a function that fits only some lengths and does not say. A single entry is broadcast, so
# it fits almost any function.
SEARCHED_LENGTHS = *range(2, 65), 1
LONG_LENGTHS = 120, 1200, 12_000  # for one that picks entries from lists of positions
LONGEST_WRITTEN = 2000  # past this a matrix on w is too large to hold dense
LONGEST_FITTED = 100  # a result writes its own length up to here, where that is still quick

# Takes the variable, and gives the scalar (or None) and the constraints.
Build = Callable[[cp.Variable], tuple[Any, list[cp.Constraint]]]


class Written(NamedTuple):
    value: Formula | None
    conditions: list[Formula]
    own: list[Formula]  # its variables, other than the argument

    def as_conditions(self) -> list[Formula]:
        """Of constraints alone. If they could not be read, `value` stands for them."""
        conditions = [self.value] if self.value else list(self.conditions)
        if self.own:
            some = Formula("@ for some @", r"@ \text{ for some } @")
            return [some.of(Formula.listed(conditions), Formula.listed(self.own))]
        return conditions

    def as_function(self) -> Formula:
        """The value, at its least over the other variables and subject to the conditions."""
        whole = self.value or Formula("0", "0")
        if self.conditions:
            listed = Formula.listed(self.conditions)
            whole = Formula("@ : @", r"@ \,:\, @").of(whole, listed)
        if self.own:
            least = Formula("min[@, over @]", r"\min\left[@, \text{ over } @\right]")
            return least.of(whole, Formula.listed(self.own))
        return Formula("[@]", r"\left[@\right]").of(whole) if self.conditions else whole


class Sampled(NamedTuple):
    """A function that a user wrote, with how to call it and what to call its argument."""

    function: Callable
    build: Build
    argument: str
    size: int | None = None

    def length(self) -> int | None:
        """A length that it works on, and that is long enough to show where its slices end."""
        if self.size:
            return self.size
        indexed = [_usual_past(k) for k in _integers_in(self.function)]
        pairs = itertools.combinations(_integers_in(self.function)[:8], 2)
        indexed += [a * b for a, b in pairs if a * b < LONG_LENGTHS[-1]]  # as for a reshape
        tries = (
            USUAL_LENGTH,
            *_lengths_in(self.function),
            *SEARCHED_LENGTHS,
            *indexed,
            *LONG_LENGTHS,
        )
        for length in tries:
            if (roots := self._roots(length)) is not None:
                longer = _usual_past(reach := max(_counts_in(roots), default=0))
                return longer if reach > length and self._roots(longer) is not None else length
        return None

    def written(self, legend: Legend) -> Written:
        if legend.shape:
            return self._of_a_matrix(legend)
        length = self.length()
        if length is None or (roots := self._roots(length)) is None:
            return self._as_words(f"function {_checksum_of(self.function)}", legend)
        varies = self._changes_with_length(length)
        actual = legend.length if varies and self.argument == "w" else None
        known = actual is not None and actual <= LONGEST_FITTED and self._roots(actual) is not None
        try:
            written = self._at(actual if actual and known else length, legend)
        except ValueError:  # it has an atom that the reader refuses
            shown = ", ".join(str(root) for root in roots[1:])
            return self._as_words(f"{shown}; checksum {fingerprint(*roots)[:8]}", legend)
        if varies and not known:  # two functions can be alike at one length, and not at others
            others = (self._roots(k) or roots for k in (length + 1, 2 * length, 5 * length))
            checksum = zlib.crc32("".join(fingerprint(*each) for each in others).encode())
            shown = f"{length} as an example (checksum of other lengths {checksum:08x})"
            legend.entries.append((Formula.words(f"len({self.argument})"), Formula.words(shown)))
        return written

    def _of_a_matrix(self, legend: Legend) -> Written:
        """As a function of its entries, in the true shape if that is small or is the only one."""
        assert legend.shape is not None
        name, k = self.argument, legend.shape[1]
        shapes = [(USUAL_LENGTH, k)] if name != "w" else [legend.shape, (USUAL_LENGTH, k)]
        for shape in sorted(shapes, key=lambda shape: math.prod(shape) > LONGEST_FITTED):
            with contextlib.suppress(ValueError):
                written = self._at(shape, legend) if self._roots(shape) is not None else None
                if written:
                    example = ", as an example" * (shape != legend.shape)
                    listed = f"the {shape[0]} × {k} matrix row by row{example}"
                    legend.entries.append((Formula(name, name), Formula.words(listed)))
                    return written
        return self._as_words(f"function {_checksum_of(self.function)}", legend)

    def _at(self, length: Any, legend: Legend) -> Written:
        from convexreg.cvx.reader.to_tree import Trees, spelled_out  # these load every atom
        from convexreg.cvx.reader.walk import Walk
        from convexreg.symbolic.writing import relations, written

        if np.prod(length) > LONGEST_WRITTEN:
            raise ValueError(f"A formula is written for at most {LONGEST_WRITTEN} entries.")
        variable, scalar, constraints = self._called(length)
        argument, walk = Argument(variable, self.argument), Walk(variable, simplify=False)
        copies = argument.copies([*constraints, *scalar])
        spelled = spelled_out(walk, copies[-1]) if scalar else {}
        value = Affine.of(walk.value(copies.pop())) if scalar else None
        for constraint in copies:
            walk.require(constraint)
        trees = Trees(walk.graph, legend, spelled)
        formula = None if value is None else written(trees.vector(value))
        stated = [each for one in walk.graph.conditions for each in trees.conditions(one)]
        return Written(formula, relations(stated), trees.own)

    def _changes_with_length(self, length: int) -> bool:
        if self.size or self._roots(2 * length) is None:
            return False
        first, second = Legend(), Legend()
        try:
            return (self._at(length, first), first) != (self._at(2 * length, second), second)
        except ValueError:
            return True

    def _called(self, length: Any) -> tuple[cp.Variable, list[Any], list[cp.Constraint]]:
        variable = cp.Variable(length, name=self.argument)
        scalar, constraints = self.build(variable)
        return variable, [] if scalar is None else [scalar], constraints

    def _roots(self, length: Any) -> list[Any] | None:
        try:
            variable, scalar, constraints = self._called(length)
        except Exception:  # a user's function may refuse a length in any way
            return None
        return [variable, *scalar, *constraints]

    def _as_words(self, words: str, legend: Legend) -> Written:
        symbol = legend.define("f", Formula.words(words))
        return Written(Formula("@(@)", "@(@)").of(symbol, Formula(*[self.argument] * 2)), [], [])


def _captured(function: Callable) -> list[Any]:
    """The values that a function takes from outside its own text."""
    if not inspect.isfunction(function):
        return []
    found = inspect.getclosurevars(function)
    return [*found.nonlocals.values(), *found.globals.values(), *(function.__defaults__ or ())]


def _lengths_in(function: Callable) -> Iterator[int]:
    for value in _captured(function):
        shape = getattr(value, "shape", ())
        yield from reversed(shape) if isinstance(shape, tuple) else ()


def _integers_in(function: Callable) -> list[int]:
    constants = getattr(getattr(function, "__code__", None), "co_consts", ())
    found = (k for k in (*constants, *_captured(function)) if isinstance(k, int))
    return sorted(abs(k) for k in found if abs(k) < LONGEST_WRITTEN)


def _usual_past(count: int) -> int:
    return USUAL_LENGTH * (count // USUAL_LENGTH + 1)


def _counts_in(roots: list[Any]) -> Iterator[int]:
    """The ends of slices and the k of "k largest", which a short vector would hide."""
    for node in nodes(*roots):
        if type(node).__name__ == "index" and isinstance(key := node.get_data()[1], slice):
            yield from (abs(int(end)) for end in (key.start, key.stop) if end is not None)
        elif type(node).__name__ == "sum_largest":
            yield int(node.k) + 1


def _checksum_of(function: Callable) -> str:
    code = getattr(function, "__code__", None)
    facts = (code.co_code, code.co_consts, code.co_names) if code else function
    return f"{zlib.crc32(repr((facts, _captured(function))).encode()):08x}"
