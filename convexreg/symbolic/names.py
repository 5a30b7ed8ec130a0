"""Gives letters to variables and to arrays of numbers, and remembers what each stands for."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from convexreg.core.arrays import Array, Matrix, dense
from convexreg.core.formula import Formula
from convexreg.symbolic.evaluation import evaluate
from convexreg.symbolic.expressions import (
    GROUP_LETTERS,
    ONE,
    Expr,
    Grid,
    Groups,
    Lettered,
    Symbol,
    group_index,
    matmul,
    parameter,
    terms,
    times,
)
from convexreg.symbolic.factors import SAME_NUMBER, as_fraction
from convexreg.symbolic.indices import index_of
from convexreg.symbolic.layout import prose
from convexreg.symbolic.matrices import is_symmetric
from convexreg.symbolic.operations import dot, spread, total
from convexreg.symbolic.writing import GROUPED, WORD, written

GREEK = {
    **{"α": "alpha", "β": "beta", "δ": "delta", "ε": "varepsilon", "η": "eta", "θ": "theta"},
    **{"κ": "kappa", "λ": "lambda", "μ": "mu", "ν": "nu", "ξ": "xi", "ω": "omega", "Φ": "Phi"},
    **{"γ": "gamma", "Π": "Pi", "ι": "iota", "υ": "upsilon", "φ": "phi", "Υ": "Upsilon"},
    **{"Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Σ": "Sigma"},
    **{"Ψ": "Psi", "Ω": "Omega"},
    **{"ζ": "zeta", "π": "pi", "ρ": "rho", "σ": "sigma", "τ": "tau", "χ": "chi", "ψ": "psi"},
}
_BY_NAME = {name: letter for letter, name in GREEK.items()} | {"epsilon": "ε"}
RESERVED = "XywbrηuλsnωvtzLPfIijg"  # a user's parameter with one of these names gets a subscript 0
# A second μ is not called μ₂, which would read as an entry of the first.
SPARES = {
    **{"μ": "ρσπ", "ν": "κ", "z": "ζχ", "a": "ζχ"},
    **{"v": "q", "t": "τ", "θ": "ψ", "c": "m", "d": "e"},
}
MOST_LISTED = 12  # numbers that a legend writes out; of more, it says where to find them
HIGHEST_DIFFERENCE = 4
_FROM_THE_DATA = "@ is worked out from the data"


class Entry(NamedTuple):
    """A line of the legend. `unknown` replaces it where the value comes from the data."""

    sentence: Formula
    unknown: Formula
    value: Any = None


class Dependence(NamedTuple):
    """A factor |θ + shift|^power, where θ is the parameter at this position."""

    parameter: int
    shift: float
    power: float


class Parameters(NamedTuple):
    """values: each name with its value. rules: the factors of each number in `Names.seen`."""

    values: Sequence[tuple[str, Any]] = ()
    rules: Mapping[int, Sequence[Dependence]] = {}


class Names:
    """of_data: every vector and matrix comes from a sample, so its values are left out.

    varying: the places in `numbers` of those that change with the data. Each has the power of n
        that it goes with, or else 0.
    """

    def __init__(self, of_data: bool = False, varying: Mapping[int, float] | None = None) -> None:
        self.of_data, self.varying = of_data, varying or {}
        self.n: Expr = ONE
        self.seen: list[float] = []  # each number, and an entry of each array, as it was given
        self.numbers: list[float] = []  # each single number, less the parameters in it
        self._rules: Mapping[int, Sequence[Dependence]] = {}
        self._declared: list[Symbol] = []
        self.constants: dict[str, Any] = {}
        self.entries: dict[str, Entry] = {}
        self._used: Counter[str] = Counter()
        self._vectors: list[Symbol] = []
        self._matrices: list[Symbol] = []
        self.known: dict[Any, Any] = {}  # the symbol for a number, an array or a function
        self._groups: dict[Groups, str] = {}

    @property
    def legend(self) -> list[Formula]:
        return [entry.sentence for entry in self.entries.values()]

    def explain(self, sentence: Formula) -> None:
        self.entries[sentence.text] = Entry(sentence, sentence)

    def symbol(self, letter: str, size: int = 1, index: str = "k", value: Any = None) -> Symbol:
        """A new one. A letter that is in use gives way to its spares, and then gets a number."""
        for own in (each for each in self._declared if isinstance(each.value, np.ndarray)):
            if own.value.shape == np.shape(value) and _same(own.value, dense(value)):
                return dataclasses.replace(own, size=size, value=value, index=index)
        letter = next((x for x in (letter, *SPARES.get(letter, "")) if not self._used[x]), letter)
        self._used[letter] += 1
        count = self._used[letter]
        return Symbol(as_letter(letter), size, value, index, str(count) if count > 1 else "")

    def like(self, letter: str, expr: Expr, symmetric: bool | None = None) -> Symbol:
        """A new variable of its shape. Unless told, it is symmetric if the expression is."""
        index = index_of(expr) or "k"
        symmetric = isinstance(index, Grid) and (
            is_symmetric(expr) if symmetric is None else symmetric
        )
        return dataclasses.replace(self.symbol(letter, expr.size, index), symmetric=symmetric)

    def identity(self, side: int) -> Symbol:
        if (key := ("I", side)) not in self.known:
            letter = self.function("I", None, "@ is the identity matrix")
            entries = np.eye(side).ravel()
            self.known[key] = Symbol(letter, side**2, entries, Grid((side, side)), symmetric=True)
        return self.known[key]

    def number(self, letter: str, value: float, subscript: str = "") -> Expr:
        """A parameter of the model, such as λ."""
        symbol = Symbol(as_letter(letter), value=value, number=subscript)
        self._used[letter] += 1
        self.explain(prose("@", symbol.name + " = " + Formula.number(value)))
        return parameter(symbol)

    def declare(self, parameters: Parameters, reserved: str = RESERVED) -> None:
        """Gives the parameters their letters, before anything else can take them."""
        self._rules, taken = parameters.rules, {*reserved, "λ₁", "λ₂"}
        for name, value in parameters.values:
            own = dataclasses.replace(as_name(name), value=value)
            number = 0 if own.letter.text in reserved else 2
            while own.name.text in taken:
                own, number = dataclasses.replace(own, number=str(number)), number + 1
            taken.add(own.name.text)
            self._declared.append(own)
            if (letter := own.letter.text) not in reserved:
                self._used[letter] = max(self._used[letter] + 1, int(own.number or 0))

    def _parameters_in(self, number: float) -> tuple[Expr, float]:
        """The factor in letters that a number has, and the value of that factor."""
        rule = self._rules.get(len(self.seen), ())
        self.seen.append(float(number))
        front = math.prod((self._base(*each[:2]) ** each.power for each in rule), start=ONE)
        return (front, value) if 0 < abs(value := evaluate(front)) < np.inf else (ONE, 1.0)

    def _base(self, position: int, shift: float) -> Expr:
        """θ, or a bracket such as (1 − θ), which is then one symbol."""
        own = self._declared[position]
        self.explain(prose("@", own.name + " = " + Formula.number(own.value)))
        if shift and (own, shift) not in self.known:
            inside = (ONE * shift + own) * (1.0 if own.value + shift > 0 else -1.0)
            name = Formula("(@)", "(@)").of(written(inside))
            self.known[own, shift] = Symbol(name, value=evaluate(inside))
        base = self.known[own, shift] if shift else own
        return parameter(base) if base.value >= 0 else base  # a factor is taken to be positive

    def scalar(self, letter: str, value: float) -> Expr:
        front, size = self._parameters_in(value)
        rest = value if front is ONE else as_fraction(value / size) or value / size
        return front * self._plain(letter, float(rest))

    def _plain(self, letter: str, value: float) -> Expr:
        """The number itself, unless it changes with the data. Only an offset d may change sign."""
        power = self.varying.get(len(self.numbers))
        self.numbers.append(value)
        if power is None:
            return ONE * value
        if power:
            return self.n**power * (value / evaluate(self.n) ** power)
        if (key := (letter == "d", abs(value))) not in self.known:
            symbol = self.symbol(letter, value=value if letter == "d" else abs(value))
            self.explain(prose(_FROM_THE_DATA, symbol.name))
            self.known[key] = symbol if letter == "d" else parameter(symbol)
        return self.known[key] * (1.0 if evaluate(self.known[key]) == value else -1.0)

    def function(self, letter: str, key: Any, meaning: str) -> Formula:
        """A name for each key. The meaning has an @ for it."""
        if (letter, key) not in self.known:
            self.known[letter, key] = name = self.symbol(letter).name
            self.entries[name.text] = Entry(prose(meaning, name), prose(_FROM_THE_DATA, name))
        return self.known[letter, key]

    def array(self, letter: str, values: Array, index: str = "k") -> Symbol:
        """A letter for these numbers, whatever they are."""
        if (key := (letter, index, values.tobytes())) not in self.known:
            self.known[key] = self.symbol(letter, len(values), index, values)
            self._define(self.known[key], f"a vector of {len(values)} numbers")
        return self.known[key]

    def data(self, letter: str, values: Array) -> Symbol:
        """A vector with an entry for each row, which `vector` then recognizes."""
        self._vectors.append(self.symbol(letter, len(values), "i", values))
        return self._vectors[-1]

    def vector(self, values: Array, letter: str, index: str = "k") -> Expr:
        """A number if the entries agree, else in terms of a known vector, else a new letter."""
        if _same(values, values[0]):
            return self.scalar(letter, values[0])
        front, size = self._parameters_in(np.abs(values).max())
        return front * self._varied(values / size, letter, index)

    def _varied(self, values: Array, letter: str, index: str) -> Expr:
        known: list[Expr] = [each for each in self._vectors if each.size == len(values)]
        arrays = [each.value for each in self._vectors if each.size == len(values)]
        if len(known) > 1:  # such as the responses times the sample weights
            known, arrays = [*known, times(known[1], known[0])], [*arrays, arrays[0] * arrays[1]]
        for expr, array in zip(known, arrays, strict=True):
            if (line := _line_through(array, values)) is not None:
                return self.scalar("c", line[0]) * expr + self.scalar("d", line[1])
        self._vectors.append(self.array(letter, values, index))
        return self._vectors[-1]

    def image(self, matrix: Matrix, x: Expr) -> Expr:
        """matrix·x, in the plainest form that fits."""
        matrix = sparse.csr_array(matrix)
        (rows, columns), index = matrix.shape, index_of(x) or "k"
        if columns == 1:
            return spread(times(x, self.vector(dense(matrix)[:, 0], "c")), rows)
        if rows == 1:
            entries = self.vector(dense(matrix)[0], "c", index)
            return dot(entries, x) if entries.size > 1 else times(entries, total(x))
        if rows == columns and matrix.count_nonzero() == np.count_nonzero(matrix.diagonal()):
            return times(self.vector(matrix.diagonal(), "c", index), x)
        factor = float(matrix.data[np.flatnonzero(matrix.data)[-1]])
        if order := order_of_differences(matrix / factor):
            which = ["first", "second", "third", "fourth"][order - 1]
            letter, meaning = "D", f"takes the {which} differences of neighbouring entries"
        elif (places := selected(matrix / factor)) is not None:
            letter, meaning = "E", f"picks the entries {_listed(places.tolist())}, counted from 0"
        else:
            (front, size), letter = self._parameters_in(factor), "A" if self._used["D"] else "D"
            return front * matmul(self.matrix(matrix / size, letter, "k" + index), x)
        plain = self.matrix(matrix / factor, letter, "k" + index, meaning)
        return self.scalar("c", factor) * matmul(plain, x)

    def shifted(self, linear: Expr, offset: Array) -> Expr:
        """As w − d or d − w, which a reader expects of a centre or a bound."""
        sign = -1.0 if terms(linear) and terms(linear)[0][0].number > 0 else 1.0
        return linear + self.vector(sign * offset, "d", index_of(linear) or "k") * sign

    def matrix(self, values: Matrix, letter: str, index: str, meaning: str = "") -> Symbol:
        for known in self._matrices:
            alike = known.value.shape == values.shape and known.letter.text == letter
            if alike and not (known.value != values).nnz:
                return known
        self._matrices.append(symbol := self.symbol(letter, values.shape[0], index, values))
        if meaning:
            self.constants[symbol.name.text] = values
            sentence = prose(f"@ {meaning}", symbol.name)
            unknown = prose(_FROM_THE_DATA, symbol.name) if re.search(r"\d", meaning) else sentence
            self.entries[symbol.name.text] = Entry(sentence, unknown, values)
        else:
            self._define(symbol, "a matrix of {} rows and {} columns".format(*values.shape))
        return symbol

    def overlapping(self, selection: Matrix, x: Expr, groups: Groups) -> Expr:
        """Groups of entries of x, end to end."""
        meaning = "lays the groups end to end, and a sum of groups puts each back in its place"
        index = group_index(self.groups(groups)) + index_of(x)
        return matmul(self.matrix(selection, GROUPED, index, meaning), x)

    def groups(self, groups: Groups, named_as: Groups | None = None) -> Groups:
        """With a letter. `named_as` are the groups of x that these blocks are copies of."""
        if (key := named_as or groups) not in self._groups and len(key) > 1:
            self._groups[key] = letter = GROUP_LETTERS[len(self._groups) % len(GROUP_LETTERS)]
            shown = _listed([_listed(list(group)) for group in key], most=6)
            if "..." in shown:
                self.constants[letter] = [list(group) for group in key]
            known, unknown = (
                prose(f"the groups @ are {what}", Formula(letter, letter))
                for what in (shown, "worked out from the data")
            )
            self.entries[letter] = Entry(known, unknown, np.hstack([[*group, -1] for group in key]))
        lettered = Lettered(groups)
        lettered.letter = self._groups.get(key, "g")
        return lettered

    def unlike(self, other: Names) -> list[str]:
        """The names of ours that stand for something else there."""

        def same(ours: Entry, theirs: Entry | None) -> bool:
            if theirs is None or ours.sentence != theirs.sentence:
                return False
            return ours.value is None or np.array_equal(dense(ours.value), dense(theirs.value))

        return [k for k, entry in self.entries.items() if not same(entry, other.entries.get(k))]

    def leave_to_the_data(self, names: Sequence[str]) -> None:
        """Their values here are those of a sample, and so of no use to a reader."""
        for name in self.entries.keys() & names:
            unknown = self.entries[name].unknown
            self.entries[name] = Entry(unknown, unknown)
            self.constants.pop(name, None)

    def _define(self, symbol: Symbol, kind: str) -> None:
        self.constants[symbol.name.text] = symbol.value
        sentence = prose(f"@ is {kind}", symbol.name)
        if np.prod(symbol.value.shape) <= MOST_LISTED:
            rounded = np.vectorize(lambda x: float(f"{x:.4g}"))(dense(symbol.value))
            sign = Formula(" = ", " = ")
            if not _same(rounded, dense(symbol.value)):
                sign = Formula(" ≈ ", r" \approx ")
            shown = Formula.array(rounded)
            entries = Formula(
                shown.text, shown.latex.replace(r",\ ", r",\) \(")
            )  # so that a line can break
            sentence = prose("@", symbol.name + sign + entries)
        unknown = prose(_FROM_THE_DATA, symbol.name)
        self.entries[symbol.name.text] = Entry(sentence, unknown, symbol.value)
        self.leave_to_the_data([symbol.name.text] * self.of_data)


@functools.cache
def blank(name: str, index: str = "j", size: int = 2) -> Symbol:
    """A symbol that gets its value when it is evaluated, and then fits vectors of any length.

    index: as for any `Symbol`. With none, the name takes no subscript.
    """
    return Symbol(Formula(name, name), size, index=index)


def blank_number(name: str) -> Expr:
    return parameter(blank(name, "", 1))


def selected(matrix: Matrix) -> Array | None:
    """The entry that each row picks, if that is all that the matrix does."""
    matrix = sparse.csr_array(matrix)
    picks = np.all(np.diff(matrix.indptr) == 1) and np.all(matrix.data == 1)
    return matrix.indices if picks else None


def as_letter(letter: str) -> Formula:
    if len(letter) > 2:
        return Formula(letter, rf"\operatorname{{{letter}}}")
    latex = "\\" + GREEK[letter[0]] if letter[0] in GREEK else letter[0]
    return Formula(letter, f"{{{latex}^*}}" if letter.endswith("*") else f"{{{latex}}}")


def as_name(name: str) -> Symbol:
    """gamma is γ, and gamma_1 is γ₁. Any other name stays as it was typed."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    stem, number = re.fullmatch(r"(.*?)_?([0-9]*)", name).groups()  # type: ignore[union-attr]
    if (letter := _BY_NAME.get(stem, stem)) in GREEK:
        return Symbol(as_letter(letter), number=number)
    if re.fullmatch("[A-Za-z]", name):
        return Symbol(as_letter(name))
    if not any(map(str.isalpha, name)):  # it would pass for a number or a sign
        name = f"'{name}'"
    return Symbol(Formula(name, rf"{WORD}{{{Formula.words(name).latex}}}"))


def _same(values: Array, others: Any) -> bool:
    return bool(np.all(np.abs(values - others) <= SAME_NUMBER * np.abs(values)))


def _line_through(known: Array, values: Array) -> tuple[float, float] | None:
    """k and m with values = k·known + m, where m is 0 or a simple number."""
    low, high = np.argmin(known), np.argmax(known)
    if known[low] == known[high]:
        return None
    largest = np.argmax(np.abs(known))
    if _same(values, (slope := values[largest] / known[largest]) * known):
        return float(slope), 0.0
    slope = (values[high] - values[low]) / (known[high] - known[low])
    level = as_fraction(float(f"{values[low] - slope * known[low]:.12g}"))
    if level and np.allclose(values, slope * known + float(level), SAME_NUMBER, SAME_NUMBER):
        return (float(slope), float(level)) if len(known) > 2 else None
    return None


def order_of_differences(matrix: Matrix) -> int:
    rows, columns = matrix.shape
    if not 0 < (order := columns - rows) <= HIGHEST_DIFFERENCE:
        return 0
    steps = np.arange(order + 1)
    stencil = special.comb(order, steps) * (-1.0) ** (order - steps)
    banded = sparse.diags_array([*stencil], offsets=steps, shape=matrix.shape)
    return 0 if (banded != matrix).nnz else int(order)


def _listed(entries: list[Any], most: int = MOST_LISTED) -> str:
    shown = entries if len(entries) <= most else [*entries[:3], "...", entries[-1]]
    return f"({', '.join(map(str, shown))})"
