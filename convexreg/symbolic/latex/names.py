"""Which symbol a letter with its accents and subscripts is, and which entry or row of it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from convexreg.core.formula import Formula
from convexreg.symbolic import calculus
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import ONE, ZERO, Expr, as_expr
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.algebra import Algebra, Dimension, Shaped
from convexreg.symbolic.latex.scope import INDEX_LETTERS, Scope, labellings
from convexreg.symbolic.latex.spellings import ONES
from convexreg.symbolic.latex.syntax import (
    Factor,
    Node,
    Script,
    factors,
    items,
    leaves,
    lone,
    place,
)
from convexreg.symbolic.latex.tokens import Unreadable
from convexreg.symbolic.layout import BLANK
from convexreg.symbolic.writing import written

DEEPEST_DEFINITION = 12  # definitions within definitions
_OF_ROWS = ("i", "n")  # indices that run over the rows of the data, unless they are seen not to
_ROW_COUNTS = {("n",), ("N",), ("m",)}
_MEAN = ops.on_whole("", "", lambda x: np.mean(x, axis=0), None)


@dataclass
class Index:
    """firm: its dimension is known from more than a choice between rows and columns."""

    expr: Expr
    dimension: Dimension
    last: Expr = ONE
    letter: str = ""
    firm: bool = False


class Names:
    """picks: for each place that has several readings, the one to take if not the first.

    doubt: the place of notation that may be meant otherwise, if the shapes turn out not to fit.
    stationary: a derivative is taken at the variable itself, and so can be set to 0.
    """

    def __init__(self, scope: Scope, picks: Mapping[Hashable, int]) -> None:
        self.scope, self.picks, self.algebra = scope, picks, Algebra()
        self.choices: dict[Hashable, int] = {}
        self.used: set[str] = set()
        self.notes: dict[str, None] = {}
        self.doubt: int | None = None
        self.stationary = self.unsure_of_vectors = False
        self.side = 0
        self.indices: dict[str, Index] = {}
        self.free: dict[str, Index] = {}
        self.free_here: set[str] = set()
        self.bound_here: set[str] = set()
        self.strained: list[Index] = []  # those of _OF_ROWS that have been taken for columns
        self._by_rows: set[tuple[int, str]] = set()  # beside xᵢ, xⱼ is a row too
        self._local: dict[str, Shaped] = {}
        self._expanding: list[str] = []

    def read(self, node: Node) -> Shaped:
        raise NotImplementedError

    def choose(self, what: Hashable, count: int) -> int:
        self.choices[self.side, what] = count
        return self.picks.get((self.side, what), 0)

    def knows(self, key: str) -> bool:
        return key in self._local or key in self.scope.symbols or self._is_defined(key)

    def _is_defined(self, key: str) -> bool:
        return key in self.scope.definitions and key not in (*self._expanding, *self._local)

    def parameters_of(self, key: str) -> tuple[str, ...]:
        return self.scope.definitions[key].parameters if self._is_defined(key) else ()

    def key_of(self, factor: Factor) -> tuple[str, Sequence[Script]]:
        """Its key, and the scripts that are part of its name, as that of λ₁ is."""
        for labels in labellings(factor, self.indices) if factor.name else ():
            if self.knows(factor.key(labels)):
                return factor.key(labels), labels
        return factor.key(), ()

    @contextlib.contextmanager
    def meaning(self, terms: Mapping[str, Shaped]) -> Iterator[None]:
        before, self._local = self._local, {**self._local, **terms}
        yield
        self._local = before

    @contextlib.contextmanager
    def indexed(self, indices: Mapping[str, Index], alone: bool = False) -> Iterator[None]:
        before, self.indices = self.indices, {**({} if alone else self.indices), **indices}
        yield
        self.indices = before

    def variable(self, letter: Formula, like: Shaped) -> Shaped:
        return Shaped(self.algebra.symbol(letter, like.size), like.rows, like.columns)

    def index(self, letter: str, at: int) -> Index:
        words = (
            rf"nothing says how far {letter} runs. Give its limits, as in \sum_{{{letter}=1}}^n."
        )
        symbol = self.algebra.symbol(Formula(letter, letter))
        dimension = self.algebra.unknown(at, words)
        return Index(symbol, dimension, self.algebra.length(dimension), letter)

    def unknown(self, factor: Factor) -> Unreadable:
        name = factor.key([x for x in factor.scripts if x.kind == "^" and x.text in "*′"])
        if name.startswith("arg"):
            return Unreadable(factor.at, "argmin is not read. Write that the gradient is 0 there.")
        name = name or str(leaves(factor.atom)[0])
        words = f"{name} has no shape and no definition. Add it to the shapes, or write {name} = …"
        return Unreadable(factor.at, words + " on an earlier line.")

    def own(self, parameters: Sequence[str], at: int) -> list[Shaped]:
        """The arguments of a function that is written without them."""
        for key in parameters:
            if not self.knows(key):
                raise Unreadable(at, f"its argument {key} has no shape. Add it to the shapes.")
        return [self.expansion(x) if self._is_defined(x) else self._given(x) for x in parameters]

    def _given(self, key: str) -> Shaped:
        self.used.add(key)
        return self._local.get(key) or self.scope.symbols[key]

    def expansion(self, key: str, indices: Sequence[Index] = ()) -> Shaped:
        definition = self.scope.definitions[key]
        if len(self._expanding) >= DEEPEST_DEFINITION:
            words = f"the definitions are over {DEEPEST_DEFINITION} deep."
            raise Unreadable(place(definition.body), words)
        self._expanding.append(key)
        bound = set(self.bound_here)
        with self.indexed(dict(zip(definition.indices, indices, strict=True)), alone=True):
            term = self.read(definition.body)
        self.bound_here = bound
        self._expanding.pop()
        return term

    def value_of(self, factor: Factor, key: str, labels: Sequence[Script]) -> Shaped:
        """The whole of what a known name stands for."""
        if not self._is_defined(key):
            return self._given(key)
        indices = [self.index(x, factor.at) for x in self.scope.definitions[key].indices]
        term = self.expansion(key, indices)
        if len(axes := [each.dimension for each in indices] + term.axes) > 2:
            raise Unreadable(factor.at, f"{key} needs its subscripts here.")
        if indices:
            term = Shaped.along(self.tabulated(term.expr, indices), axes)
        return functions.named(factor.written(labels), term)

    def tabulated(self, expr: Expr, indices: Sequence[Index]) -> Expr:
        for each in reversed(indices):
            table = calculus.over_index("", each.expr)
            expr = table(expr, ONE, each.last, size=2 * expr.size)
        return expr

    def symbol(
        self, factor: Factor, key: str, labels: Sequence[Script]
    ) -> tuple[Shaped, list[Script]]:
        """What a name and its subscripts stand for, and the scripts that are left."""
        scripts = [each for each in factor.scripts if each not in labels]
        below = [x for x in scripts if x.kind == "_" and x.text != "+"]
        below = [x for x in scripts if x.in_brackets and x.text in INDEX_LETTERS] + below
        others = [each for each in scripts if each not in below]
        if not self.knows(key) and (constant := self._constant(factor, below)):
            return constant, others
        if not below:
            if self.knows(key):
                return self.value_of(factor, key, labels), others
            return self._stand_in(factor, key), others
        indices = self._places(below)
        if self._is_defined(key) and len(self.scope.definitions[key].indices) == len(indices):
            name = factor.written(labels) + _below(indices)
            return functions.named(name, self.expansion(key, [x for x in indices if x])), others
        term = self._array(factor, key, labels, len(indices))
        if len(indices) == 2 and scripts[0] in others and re.search("[-⊤T]", scripts[0].text):
            raise Unreadable(factor.at, "is the entry taken first or last? Put brackets.")
        if len(term.axes) == len(indices):
            return self._picked(term, indices, factor.at, factor.written(labels)), others
        return self._line(term, indices[0], factor, labels), others

    def _constant(self, factor: Factor, below: Sequence[Script]) -> Shaped | None:
        name, at = factor.key(), factor.at
        if name in self.indices or name in self.free:
            if name in self.scope.dimensions:
                raise Unreadable(at, f"{name} is both an index and a dimension here. Rename one.")
            return Shaped((self.indices.get(name) or self.free[name]).expr)
        if name in self.scope.dimensions and not below:
            return self.scope.dimensions[name]
        if name in ("π", "e") and not below:
            return functions.named(
                factor.written(), Shaped(as_expr(np.pi if name == "π" else np.e))
            )
        if factor.name not in ("I", ONES) or factor.accents:
            return None
        words = r"nothing says how large this is. Give its size, as in I_p or \mathbf{1}_n."
        size, mark = self.algebra.unknown(at, words), BLANK
        for each in below:
            length = each.text.removesuffix("×" + (each.text[0] if name == "I" else "1"))
            if length not in self.scope.dimensions:
                raise Unreadable(place(each.node), f"{length} is not a dimension of the shapes.")
            size, mark = (length,), Formula("", f"_{{{length}}}")
        if name == "I":
            return self.identity(size, mark)
        return Shaped(self.algebra.blank(Formula("𝟏", r"\mathbf{1}") + mark, np.ones, size), size)

    def identity(self, size: Dimension, mark: Formula = BLANK) -> Shaped:
        return Shaped(self.algebra.blank(Formula("I", "I") + mark, np.eye, size, size), size, size)

    def _stand_in(self, factor: Factor, key: str) -> Shaped:
        """ȳ is the mean of y. But it, or Y, may be the vector y, if y is seen only as yᵢ."""
        letter, options = factor.name, []
        for each in (letter, letter.swapcase()):
            if (
                not self.knows(each)
                or not (term := self.value_of(factor._replace(accents=()), each, ())).axes
            ):
                continue
            if factor.accents == ("bar",):
                mean = Shaped.along(_MEAN(term.expr, size=term.size // 2), term.axes[1:])
                options.append((functions.named(factor.written(), mean), f"the mean of {each}"))
            if (
                factor.accents in ((), ("bar",))
                and len(term.axes) == 1
                and each not in self.scope.bare
            ):
                options.append((functions.named(factor.written(), term), f"the vector {each}"))
                self.algebra.may_spread &= not factor.accents
            break
        if not options:
            raise self.unknown(factor)
        term, words = options[self.choose(key, len(options))]
        self.notes[f"{factor.written().text} is read as {words}."] = None
        self.doubt = factor.at if options[1:] else self.doubt
        return term

    def _array(self, factor: Factor, key: str, labels: Sequence[Script], count: int) -> Shaped:
        """What takes the subscripts: for xᵢ, x or else X; for yᵢ, y or else Y or ȳ."""
        other = key[0].swapcase() + key[1:]
        keys = [each for each in (key, other) if self.knows(each)]
        keys = keys or [each for each in (key + "_bar",) if self.knows(each)]
        terms = [self.value_of(factor, each, labels) for each in keys]
        if not terms:
            raise self.unknown(factor)
        if not (fitting := [each for each in terms if len(each.axes) >= count]):
            words = f"{self.algebra.described(terms[0])}, which cannot take this subscript. If it"
            raise Unreadable(factor.at, words + " is part of the name, give that name a shape.")
        twins = [key + "_bar", *[other] * (other in self.scope.bare)] * (key not in self.scope.bare)
        for twin in twins if key in self.scope.symbols else ():
            if twin in self.scope.symbols and self.scope.symbols[twin].axes == terms[0].axes:
                words = f"is this an entry of {key} or of {twin}? If they are one, give one shape."
                raise Unreadable(factor.at, words)
        if fitting[1:] and fitting[0].axes == fitting[1].axes:
            return fitting[0]
        return fitting[self.choose(key, len(fitting))]

    def _places(self, below: Sequence[Script]) -> list[Index | None]:
        """The indices of ij, of i,j and of j + 1. None is the : of a whole row or column."""
        found: list[Index | None] = []
        for script in below:
            inside = lone(script.node) if script.in_brackets else None
            for item in items(inside.atom if inside else script.node):
                parts = (
                    [Factor(x) for x in leaves(item)] if script.text.isdigit() else factors(item)
                )
                found += [self._place(each) for each in parts]
        if len(found) > 2 or not any(found):
            raise Unreadable(place(below[0].node), "this is no index, and no part of a known name.")
        return found

    def _place(self, factor: Factor) -> Index | None:
        if factor.name == ":":
            return None
        for each in leaves(factor.atom):
            letter = str(each)
            is_length = letter in self.scope.dimensions and letter not in INDEX_LETTERS
            if each.type != "NAME" or letter in self.indices or is_length:
                continue
            if letter not in INDEX_LETTERS or self.knows(letter) or self._expanding:
                raise Unreadable(factor.at, f"{letter} is no index, and no part of a known name.")
            if letter not in self.free:
                self.free[letter] = self.index(letter, factor.at)
            self.free_here.add(letter)
            self.doubt = self.doubt if letter in "ij" else factor.at  # wₖ may be an iterate
        if not factor.scripts and (index := (self.free | self.indices).get(factor.name)):
            return index
        if factor.scripts or factor.kind not in ("NAME", "DIGIT", "number", "sum"):
            raise Unreadable(factor.at, "this is no index, and no part of a known name.")
        if (expr := self.read(factor.atom).expr) == ZERO:
            raise Unreadable(
                factor.at, "entries count from 1. Give the one with a 0 its own shape."
            )
        self.doubt = factor.at if factor.kind != "sum" else self.doubt  # w₁ may be a vector
        return Index(expr, ())

    def runs_to(self, index: Index, dimension: Dimension, words: str, firm: bool = True) -> None:
        if index.dimension and not self.algebra.same(index.dimension, dimension):
            words = f"{index.letter} runs to {self.algebra.spelled(index.dimension)}, but {words}"
            self.algebra.misfit = self.algebra.misfit or words
        index.firm |= firm

    def entry(self, term: Shaped, below: Sequence[Script], axis: int | None = None) -> Shaped:
        """Of a formula, as (Xw)ᵢ. With an axis, one index picks along that axis of a matrix."""
        indices = self._places(below) + [None] * (axis == 0)
        if len(indices) != len(term.axes):
            words = f"{self.algebra.described(term)}, which cannot take this subscript."
            raise Unreadable(place(below[0].node), words)
        picked = self._picked(term, indices, place(below[0].node), Formula("(@0)", "(@0)"))
        return picked._replace(rows=picked.axes[0], columns=("1",)) if axis == 0 else picked

    def _picked(
        self,
        term: Shaped,
        indices: Sequence[Index | None],
        at: int,
        name: Formula,
        firm: bool = True,
    ) -> Shaped:
        given = [(axis, each) for axis, each in enumerate(indices) if each]
        for axis, each in given:
            self.runs_to(each, term.axes[axis], self.algebra.described(term), firm)
        left = [term.axes[axis] for axis, each in enumerate(indices) if not each]
        below = _below([each for each in indices if each or firm])
        op = functions.entry(name + below, tuple(axis for axis, _ in given))
        picked = Shaped.along(op(term.expr, *(x.expr for _, x in given), size=2 ** len(left)), left)
        # A row of X may be meant as a row, unless it is written in lower case.
        if (
            left
            and indices[0]
            and (firm or name.text.isupper())
            and self.choose(name.text + "ᵀ", 2)
        ):
            return Shaped(picked.expr, picked.columns, picked.rows)
        return picked

    def _line(
        self, term: Shaped, index: Index | None, factor: Factor, labels: Sequence[Script]
    ) -> Shaped:
        """xᵢ is a row of X and xⱼ a column, unless the shapes fit only the other way."""
        assert index is not None
        if self.algebra.resolved(term.rows) == self.algebra.resolved(term.columns):
            raise Unreadable(factor.at, "is this a row or a column? Write A_{i:} or A_{:j}.")
        rows = int(term.columns in _ROW_COUNTS and term.rows not in _ROW_COUNTS)
        of_rows = index.letter in (*_OF_ROWS, "") or (self.side, factor.name) in self._by_rows
        if index.letter in _OF_ROWS:
            self._by_rows.add((self.side, factor.name))
        turned = self.choose((factor.name, index.letter), 2)
        axis = (rows + (not of_rows) + turned) % 2
        self.strained += [index] * (turned and index.letter in _OF_ROWS)
        indices = [None, index] if axis else [index, None]
        line = self._picked(term, indices, factor.at, factor.written(labels), firm=False)
        kind = "column" if axis else "row"
        self.notes[f"{written(line.expr).text} is a {kind} of {written(term.expr).text}."] = None
        return line


def _below(indices: Sequence[Index | None]) -> Formula:
    parts = [written(each.expr) if each else Formula(":", ":") for each in indices]
    latex = ",".join(each.latex for each in parts)
    text = "".join(each.text for each in parts)
    short = text.translate(str.maketrans("123456789ijklmn", "₁₂₃₄₅₆₇₈₉ᵢⱼₖₗₘₙ"))
    listed = ",".join(each.text for each in parts)
    return Formula(f"_({listed})" if re.search("[ -~]", short) else short, f"_{{{latex}}}")
