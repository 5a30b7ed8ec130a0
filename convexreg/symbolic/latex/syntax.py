"""The parts of a parse, and the name that a letter makes with its accents and labels."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lark import Token, Tree

from convexreg.core.formula import Formula
from convexreg.symbolic.expressions import SUBSCRIPTS
from convexreg.symbolic.latex.spellings import ACCENTS, FONTS, GREEK, TEXT, UPRIGHT
from convexreg.symbolic.latex.tokens import Unreadable

Node = Any  # a token, or a tree of lark's
_MARKS = {"*": "star", "'": "prime", "′": "prime", "widehat": "hat", "overline": "bar"}
_SUFFIX = re.compile(r"(?<=[^\W_])(?<!wide)(hat|bar|tilde|star|prime)\b")
_STYLES = re.compile("|".join(re.escape(each) + r"\b" for each in FONTS + UPRIGHT + TEXT))
_COMMANDS = {letter: name for name, letter in reversed(GREEK.items())} | {"′": "prime"}
_RAISED = {"star": "*", "prime": "′"}


class Script(NamedTuple):
    kind: str  # ^ or _
    node: Node

    @property
    def text(self) -> str:
        return "".join(leaves(self.node))

    @property
    def in_brackets(self) -> bool:
        """As the (i) of x^{(i)}."""
        inside = lone(self.node)
        return bool(inside and inside.kind == "brackets" and not inside.scripts)

    @property
    def may_be_label(self) -> bool:
        """A power or a transpose is no part of a name."""
        is_operation = re.fullmatch(r"[-\d./]+|-?[T⊤]", self.text) and self.text != "-"
        return self.kind == "_" or self.in_brackets or not is_operation


class Factor(NamedTuple):
    """One factor of a product, with needless braces taken off."""

    atom: Node
    accents: tuple[str, ...] = ()
    scripts: tuple[Script, ...] = ()

    @property
    def kind(self) -> str:
        return self.atom.type if isinstance(self.atom, Token) else str(self.atom.data)

    @property
    def name(self) -> str:
        return str(self.atom) if self.kind == "NAME" else ""

    @property
    def at(self) -> int:
        return place(self.atom)

    def key(self, labels: Sequence[Script] = ()) -> str:
        return key_of(" ".join([self.name, *self.accents, *(each.text for each in labels)]))

    def script(self, kind: str) -> Script | None:
        return next((each for each in self.scripts if each.kind == kind), None)

    def written(self, labels: Sequence[Script] = ()) -> Formula:
        return letter_of(self.key(labels))


def key_of(name: str) -> str:
    r"""One spelling of a name: w_hat, what and \hat{w} all give w_hat, and lambda1 gives λ_1."""
    found = re.findall(r"[^\W\d_]+|\d+|[^\s\\{}()_^,]", _SUFFIX.sub(r" \1", _STYLES.sub("", name)))
    words = [_MARKS.get(word) or GREEK.get(word, word) for word in found]
    return "_".join(sorted(words, key=lambda word: word * (word in ACCENTS or word in _RAISED)))


@functools.lru_cache(1024)
def letter_of(key: str) -> Formula:
    name, *marks = key.split("_")
    text, latex = name, _latex(name)
    for accent in (each for each in marks if each in ACCENTS):
        text, latex = unicodedata.normalize("NFC", text + ACCENTS[accent]), rf"\{accent}{{{latex}}}"
    if labels := [each for each in marks if each not in ACCENTS and each not in _RAISED]:
        label = "".join(labels)
        text += label.translate(SUBSCRIPTS) if label.isdigit() else f"_{label}"
        latex += "_{" + "".join(map(_latex, labels)) + "}"
    for mark in (_RAISED[each] for each in marks if each in _RAISED):
        text, latex = text + mark, f"{latex}^{{{_latex(mark)}}}"
    return Formula(text, f"{{{latex}}}" if marks else latex)


def _latex(name: str) -> str:
    if name in _COMMANDS:
        return rf"{{\{_COMMANDS[name]}}}"
    return rf"\mathrm{{{name}}}" if len(name) > 1 and name.isalpha() else name


def leaves(node: Node) -> list[Token]:
    return list(node.scan_values(lambda _: True)) if isinstance(node, Tree) else [node]


def place(node: Node) -> int:
    return leaves(node)[0].start_pos or 0


def items(node: Node) -> list[Node]:
    """What is listed in braces or brackets."""
    return (
        node.children if isinstance(node, Tree) and node.data in ("braces", "brackets") else [node]
    )


def factors(node: Node) -> list[Factor]:
    """Of a product, with its signs of multiplication. Anything else is its own one factor."""
    if isinstance(node, Tree) and node.data in ("braces", "sum") and len(node.children) == 1:
        return factors(node.children[0])
    if isinstance(node, Tree) and node.data == "product":
        return [each for child in node.children for each in _unbraced(child, len(node.children))]
    if isinstance(node, Tree) and node.data == "accented":
        accent, inside = node.children
        if not (letter := lone(inside)) or not letter.name:
            raise Unreadable(place(accent), "an accent can stand only on a letter.")
        return [letter._replace(accents=(*letter.accents, str(accent)))]
    return [Factor(node)]


def _unbraced(node: Node, among: int) -> Iterator[Factor]:
    if isinstance(node, Token):
        yield Factor(node)
        return
    atom, *scripts = node.children
    *others, last = factors(atom)
    is_call = len(others) == 1 and others[0].name and last.kind == "brackets"
    if (others and scripts and not is_call) or (last.kind == "sum" and (scripts or among > 1)):
        raise Unreadable(place(atom), "braces do not show in print. Put brackets here.")
    yield from others
    yield last._replace(scripts=(*last.scripts, *(Script(*each.children) for each in scripts)))


def lone(node: Node) -> Factor | None:
    """The one factor that it consists of."""
    first, *others = factors(node)
    return None if others else first


def all_of(rest: list[Factor], sign: Factor) -> list[Factor]:
    """Takes the rest of a product, which a sign such as Σ applies to."""
    if not rest:
        raise Unreadable(sign.at, f"{sign.name} needs a formula after it.")
    taken, rest[:] = rest[:], []
    return taken
