"""What each name means: a symbol with a shape, or a definition from an earlier line."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lark import Token, Tree

from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.algebra import Shaped
from convexreg.symbolic.latex.spellings import GREEK
from convexreg.symbolic.latex.syntax import Factor, Script, factors, items, lone

INDEX_LETTERS = set("ijklmnd")  # these may stand free, for every value that they can take


class Definition(NamedTuple):
    """key(parameters) = body, or key with these subscripts = body."""

    key: str
    body: Tree
    parameters: tuple[str, ...] = ()
    indices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Scope:
    """symbols, dimensions: by their keys.

    random: for each random symbol, the keys of its standard deviation and, unless that is 0, mean.
    bare: the letters that the text has somewhere with no subscript and no accent.
    """

    symbols: Mapping[str, Shaped]
    dimensions: Mapping[str, Shaped]
    random: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    bare: Collection[str] = ()
    definitions: Mapping[str, Definition] = field(default_factory=dict)

    @property
    def words(self) -> set[str]:
        """The runs of letters that are one name, and not a product."""
        own = {key.split("_")[0] for key in self.symbols}
        own |= {name for name, letter in GREEK.items() if letter in own}
        return {*own, *functions.NAMES, "argmin", "argmax", "arg"}

    def knows(self, key: str) -> bool:
        return key in self.symbols or key in self.definitions

    def defining(self, new: Definition) -> Scope:
        return dataclasses.replace(self, definitions={**self.definitions, new.key: new})

    def without(self, key: str) -> Scope:
        others = {name: each for name, each in self.definitions.items() if name != key}
        return dataclasses.replace(self, definitions=others)

    def definition_in(self, left: Tree, right: Tree) -> Definition | None:
        """If the left side is no more than a name, as J(w), ŵ or rᵢ."""
        head, *rest = factors(left)
        if not re.fullmatch(r"[^\W\d_]+", head.name) or not head.name[0].isalpha():
            return None
        if head.name in functions.NAMES - {"σ"} or not all(x.may_be_label for x in head.scripts):
            return None
        parameters = [lone(each) for bracket in rest for each in items(bracket.atom)]
        if rest and (len(rest) > 1 or rest[0].kind != "brackets" or rest[0].scripts):
            return None
        if not all(x and x.name and all(s.may_be_label for s in x.scripts) for x in parameters):
            return None
        used = {str(each) for each in right.scan_values(lambda _: True)}
        indexing = [x for x in head.scripts if set(x.text) <= INDEX_LETTERS & used]
        labels = [x for x in head.scripts if x not in indexing]
        key, plain = head.key(labels), head.key()
        is_part = any(x.text.isdigit() or x.text in {*INDEX_LETTERS, "′"} for x in labels)
        arrays = {name for name, each in self.symbols.items() if each.axes}
        arrays |= {name for name, each in self.definitions.items() if not each.parameters}
        of_array = {plain, plain.swapcase()} & arrays and head.scripts and not self.knows(key)
        if (of_array and (is_part or key == plain)) or (is_part and key == "I_" + key[2:]):
            return None
        if key in ("I", *self.dimensions) and not head.scripts and not rest:
            return None
        names = tuple(x.key(x.scripts) for x in parameters if x)
        return Definition(key, right, names, tuple("".join(x.text for x in indexing)))


def labellings(factor: Factor, indices: Collection[str]) -> Iterable[tuple[Script, ...]]:
    """The sets of its scripts that may be part of its name, the largest first."""
    labels = [x for x in factor.scripts if x.may_be_label and x.text not in indices][:3]
    sizes = range(len(labels), -1, -1)
    return itertools.chain.from_iterable(itertools.combinations(labels, k) for k in sizes)


def bare_letters(sides: Iterable[list[Token]]) -> set[str]:
    found = set()
    for side in sides:
        plain = [each for each in side if each not in ("{", "}")]
        for k, each in enumerate(plain):
            indexed = plain[k + 1 : k + 2] == ["_"] or plain[k + 1 : k + 3] == ["^", "("]
            if each.type == "NAME" and not indexed and not (k and plain[k - 1].type == "ACCENT"):
                found.add(str(each))
    return found
