"""The user's names as they are, and letters for everything else that keep clear of them."""

from __future__ import annotations

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array, Matrix
from convexreg.core.formula import Formula
from convexreg.cvx.tree import Node
from convexreg.symbolic.expressions import (
    MATMUL,
    ONE,
    Expr,
    Grid,
    Groups,
    Symbol,
    factored,
    group_index,
    index_for,
    parameter,
)
from convexreg.symbolic.indices import index_of
from convexreg.symbolic.layout import prose
from convexreg.symbolic.matrices import has_symmetric_entries, transpose
from convexreg.symbolic.names import Entry, Names, as_letter, as_name
from convexreg.symbolic.operations import DOT, is_call

_VECTORS, _MATRICES = "bcdhapqrs", "ABCFHMNQR"
# What stands in for a letter that is taken.
_SPARES = {
    **dict.fromkeys("abcdy", _VECTORS),
    **dict.fromkeys("ABCDEP", _MATRICES),
    **{"λ": "μρσπ", "μ": "λρσπ", "ν": "κηω", "z": "uζχ", "v": "qψ", "t": "τ", "θ": "ψ"},
    **{"Λ": "ΓΞΩ", "Y": "ΨΥΩ", "Z": "UWΣ", "V": "ΦΔ", "I": "J", "x": "ywu", "X": "YWU", "γ": "αβδ"},
}
_FOR_A_MATRIX = {"λ": "Λ", "μ": "Λ", "ν": "Y", "z": "Z", "v": "V", "t": "T", "x": "X"}
_STARTS_WITH = 3  # entries by which the notes tell one array from another


def given_name(leaf: Node) -> str | None:
    """Of a variable, a parameter or a constant, unless CVXPY made it up."""
    name = vars(leaf).get("_name") if isinstance(leaf, cp.Constant) else leaf.name()
    made_up = not name or not name.strip() or re.fullmatch(r"(var|param)\d+", name)
    return None if made_up else name


def is_lettered(node: Node) -> bool:
    """Whether it is data that the user means to see as a letter."""
    is_named = isinstance(node, cp.Constant) and bool(given_name(node))
    return is_named or isinstance(node, cp.Parameter)


class Letters(Names):
    """numbered: letters that so many things need that each gets a number.

    standing: trees for the numbers that a function is being read with, such as Huber's knee.
    """

    def __init__(self, given: Iterable[str]) -> None:
        super().__init__()
        self._reserved = {as_name(name).name.text for name in given}
        self._taken: set[str] = set()
        self._data: list[tuple[Array, Symbol]] = []
        self.numbered: set[str] = set()
        self.standing: dict[float, Expr] = {}

    def is_free(self, name: str) -> bool:
        return name not in self._taken and name not in self._reserved

    def symbol(self, letter: str, size: int = 1, index: str = "k", value: Any = None) -> Symbol:
        letter = _FOR_A_MATRIX.get(letter, letter) if isinstance(index, Grid) else letter
        counted = letter in self.numbered
        plain = (
            [] if counted else [Symbol(as_letter(x)) for x in (letter, *_SPARES.get(letter, ""))]
        )
        every = itertools.chain(plain, _numbered(Symbol(as_letter(letter)), 2 - counted))
        return self._take(next(x for x in every if self.is_free(x.name.text)), size, index, value)

    def named(self, name: str, size: int, index: str, value: Any = None) -> Symbol:
        """The second thing of one name gets a number."""
        first = as_name(name)
        others = (each for each in _numbered(first, 2) if self.is_free(each.name.text))
        chosen = next(others) if first.name.text in self._taken else first
        return self._take(chosen, size, index, value)

    def scalar(self, letter: str, value: float) -> Expr:
        found = self.standing.get(value) if letter == "δ" else None
        return found or super().scalar(letter, value)

    def constant(self, leaf: Node, values: Array, letter: str, place: str) -> Expr:
        """A number with no name stays a number. All other data gets a letter."""
        name, entries = given_name(leaf), values.ravel()
        is_parameter, index = isinstance(leaf, cp.Parameter), index_for(values.shape, "k")
        if not (name or is_parameter) and (known := self._recognized(values)):
            return known
        value = entries if len(entries) > 1 else float(entries[0])
        given = len(entries), index, value
        symbol = self.named(name, *given) if name else self.symbol(letter, *given)
        where = "" if name else f" in {place}"
        if len(entries) == 1:
            meaning = " is the parameter" + where if where else ""
            self.explain(prose("@" + meaning, symbol.name + " = " + Formula.number(entries[0])))
            if not entries[0]:
                sentence = "a term with @ below the line is then 0 if its top is, and else infinite"
                self.explain(prose(sentence, symbol.name))
            # A factor is taken to be positive wherever it is brought out of a norm.
            return parameter(symbol) if entries[0] > 0 and leaf.is_nonneg() else symbol
        kind = f"vector of {len(entries)} numbers"
        if isinstance(index, Grid):
            symmetric = len({*values.shape}) == 1 and has_symmetric_entries(entries)
            symbol = dataclasses.replace(symbol, symmetric=symmetric)
            kind = "symmetric " * symmetric + "matrix of {} rows and {} columns".format(
                *values.shape
            )
        self.constants[symbol.name.text] = values.copy()
        if name:
            self.explain(prose(f"@ is a {kind}", symbol.name))
        else:
            start = Formula.listed([float(f"{x:.3g}") + 0.0 for x in entries[:_STARTS_WITH]])
            start += Formula(", …", r",\ \dots") if len(entries) > _STARTS_WITH else ""
            self.explain(prose(f"@ is the {kind}{where} (@)", symbol.name, start))
        self._data += [(values, symbol)] * (not name and not is_parameter)
        return symbol

    def of_a_sample(self, meanings: Mapping[str, str]) -> None:
        """Says what these letters mean, in place of their sizes and values."""
        for key in list(self.entries):
            if (letter := key.split()[0]) in meanings:
                sentence = prose(meanings[letter], as_name(letter).name)
                self.entries[key] = Entry(sentence, sentence)
                self.constants.pop(letter, None)

    def unit(self, shape: tuple[int, ...], place: int) -> Symbol:
        """The array with a 1 at this place among its entries."""
        if (key := (shape, place)) not in self.known:
            index = index_for(shape, "k")
            meaning = "@ with a subscript is 1 at that place, counted from 0, and 0 elsewhere"
            letter = self.function("E" if isinstance(index, Grid) else "e", None, meaning)
            at = [
                k for k, side in zip(np.unravel_index(place, shape), shape, strict=True) if side > 1
            ]
            entries = 1.0 * (np.arange(math.prod(shape)) == place)
            self.known[key] = Symbol(letter, len(entries), entries, index, ",".join(map(str, at)))
        return self.known[key]

    def image(self, matrix: Matrix, x: Expr) -> Expr:
        image = super().image(matrix, x)
        if isinstance(index_of(x), Grid) and is_call(factored(image)[1], MATMUL, DOT):
            self.explain(prose("a matrix in the place of a vector lists its entries row by row"))
        return image

    def groups(self, groups: Groups, named_as: Groups | None = None) -> Groups:
        """They are the rows or the columns of a matrix, as a rule."""
        before = dict(self.constants)
        lettered = super().groups(groups, named_as)
        count, width, letter = len(groups), len(groups[0]), group_index(lettered)
        places = np.arange(count * width)
        lines = {"row": places.reshape(count, -1), "column": places.reshape(-1, count).T}
        for line, own in lines.items():
            if count > 1 and not named_as and list(map(list, groups)) == own.tolist():
                sentence = prose(f"the subscript @ picks a {line}", Formula(letter, letter))
                self.entries[letter], self.constants = Entry(sentence, sentence), before
        return lettered

    def _take(self, name: Symbol, size: int, index: str, value: Any) -> Symbol:
        self._taken.add(name.name.text)
        return dataclasses.replace(name, size=size, index=index, value=value)

    def _recognized(self, values: Array) -> Expr | None:
        """As one number, a multiple of I, or data that has a letter already."""
        first = float(values.flat[0])
        if np.all(values == first):
            return ONE * first
        if values.ndim == 2 and np.array_equal(values, first * np.eye(len(values))):
            return self.identity(len(values)) * first
        for (known, symbol), sign in itertools.product(self._data, (1.0, -1.0)):
            if np.array_equal(values.squeeze(), sign * known.squeeze()):
                return symbol * sign
            if known.ndim == 2 and np.array_equal(values, sign * known.T):
                return transpose(symbol, known.shape) * sign
        return None


def _numbered(name: Symbol, start: int) -> Iterable[Symbol]:
    return (dataclasses.replace(name, number=str(k)) for k in itertools.count(start))
