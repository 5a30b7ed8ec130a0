"""Names for printing a model, whose parts share one `Legend`.

Every number that a formula depends on shows, or has a line there. So no two functions print alike.
"""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.core.arrays import Array, Matrix, dense
from convexreg.core.formula import Formula, Legend
from convexreg.symbolic.expressions import Expr, Groups, Symbol, added, group_index
from convexreg.symbolic.factors import exponent
from convexreg.symbolic.facts import facts_of
from convexreg.symbolic.layout import words
from convexreg.symbolic.names import Names, as_letter, blank, order_of_differences
from convexreg.symbolic.operations import on_whole, total
from convexreg.symbolic.writing import written

MOST_SLICES = 4  # in one entry, that read better one by one than as a matrix


class InLegend(Names):
    def __init__(self, shared: Legend) -> None:
        super().__init__()
        self.shared = shared

    def array(self, letter: str, values: Array, index: str = "k") -> Symbol:
        name = self.shared.define(_plain(letter), Formula.array(values))
        return Symbol(name, len(values), values, index)

    def matrix(self, values: Matrix, letter: str, index: str, meaning: str = "") -> Symbol:
        if (order := order_of_differences(values)) == 0:
            return dataclasses.replace(self.array("A", dense(values)), index=index)
        step, entry = Formula("vⱼ₊₁ − vⱼ", "v_{j+1} - v_j"), Formula("(@v)ⱼ", "(@v)_j")
        name = self.shared.define("D", step, entry) + exponent(order)
        return Symbol(name, values.shape[0], values, index)

    def function(self, letter: str, key: Any, meaning: str) -> Formula:
        remark = words(meaning.replace("@", "@, which"), Formula("@", "@"))
        return self.shared.define(as_letter(letter), Formula("", ""), remark)

    def groups(self, groups: Groups, named_as: Groups | None = None) -> Groups:
        lettered, each = super().groups(groups), Formula.ragged(groups)
        letter = Formula("", "") + group_index(lettered)
        self.shared.entries.append((words("the groups @", letter), each))
        return lettered

    def image(self, matrix: Matrix, x: Expr) -> Expr:
        """With entries of x picked out as in Python, where that is shorter than a matrix."""
        entries, (rows, columns) = dense(matrix), matrix.shape
        factor = float(entries.flat[np.flatnonzero(entries)[-1]])
        if np.all(entries == factor):
            return factor * total(x)
        is_multiple = np.array_equal(entries, factor * np.eye(columns))
        if is_multiple or (rows > 1 and order_of_differences(matrix / factor)):
            return super().image(matrix, x)
        if (slices := _as_slices(entries)) is not None:
            return added(k * self._picked(x, places) for k, places in slices)
        if rows == 1 and set(entries[0]) == {0, factor}:
            return factor * total(self._picked(x, np.flatnonzero(entries)))
        if set(np.count_nonzero(entries, axis=1)) == {1} and rows != columns:
            places = np.nonzero(entries)[1]
            return self.vector(entries.sum(axis=1), "c") * self._picked(x, places)
        return super().image(matrix, x)

    def _picked(self, x: Expr, places: Array) -> Expr:
        steps = set(np.diff(places))
        if steps <= {0}:
            index, places = Formula.number(places[0]), places[:1]
        elif len(steps) == 1 and (step := steps.pop()) > 0:
            index = Formula("", "") + f"{places[0]}:{places[-1] + 1}" + f":{step}" * int(step > 1)
        else:
            index = self.array("J", places).name
        pick = operator.itemgetter(places)
        return on_whole(f"$0[{index.text}]", f"{{$0}}[{index.latex}]", pick, pick)(
            x, size=len(places)
        )


def _plain(letter: str) -> Formula | str:
    """As the catalogue of penalties has it, so that the legend tells two of one letter apart."""
    return letter if letter.isascii() else as_letter(letter)


def _as_slices(matrix: Array) -> list[tuple[float, Array]] | None:
    """Factors k and positions J, where matrix·v = Σ k·v[J]."""
    counts = np.count_nonzero(matrix, axis=1)
    if not 0 < counts[0] <= MOST_SLICES or np.any(counts != counts[0]):
        return None
    places = np.nonzero(matrix)[1].reshape(len(matrix), -1)
    factors = np.take_along_axis(matrix, places, axis=1)
    return list(zip(factors[0], places.T, strict=True)) if np.all(factors == factors[0]) else None


def summed_over(atom: Atom, letter: str, legend: Legend) -> Formula:
    """The atom of w or of r, summed over the entries if it is a function of each."""
    x = blank(letter, "j" if letter == "w" else "i")
    return written(total(facts_of(atom, InLegend(legend)).value(x)))
