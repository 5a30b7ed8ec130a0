"""A piece of mathematics as plain text and as LaTeX."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from convexreg.core.console import printable

_LONGEST_IN_FULL = 12  # entries of an array that still fit on a line
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")

# Math-mode spellings, because MathJax and KaTeX disagree about escapes inside \text{}.
_SPECIAL = {
    "\\": r"\backslash{}",
    "^": r"\hat{\ }",
    "~": r"\sim{}",
    "<": r"\lt{}",
    ">": r"\gt{}",
    **{character: "\\" + character for character in "{}$&#%_"},
}


@dataclass(frozen=True)
class Formula:
    text: str
    latex: str
    is_sum: bool = field(
        default=False, compare=False, kw_only=True
    )  # it needs brackets as a factor

    @classmethod
    def words(cls, words: str) -> Formula:
        """A user's text, which stays text in LaTeX."""
        words = " ".join(words.split())
        escaped = "".join(f"}}{_SPECIAL[c]}\\text{{" if c in _SPECIAL else c for c in words)
        return cls(words, rf"\text{{{escaped}}}".replace(r"\text{}", ""))

    @classmethod
    def number(cls, value: float) -> Formula:
        text = f"{value:.10g}"
        mantissa, _, exponent = text.partition("e")
        return cls(text, rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else text)

    def __add__(self, other: Formula | str) -> Formula:
        """Joined end to end. A plain string reads the same in both notations."""
        other = Formula(other, other) if isinstance(other, str) else other
        return Formula(self.text + other.text, self.latex + other.latex)

    def of(self, *parts: Formula | float) -> Formula:
        """With the parts, in turn, in place of each @."""
        texts, latexes = self.text.split("@"), self.latex.split("@")
        whole = Formula(texts[0], latexes[0])
        for part, text, latex in zip(parts, texts[1:], latexes[1:], strict=True):
            whole += part if isinstance(part, Formula) else Formula.number(part)
            whole += Formula(text, latex)
        return whole

    @classmethod
    def call(cls, name: str, *parts: Formula | float) -> Formula:
        """name(part, part), for a function that has no symbol."""
        upright = name.replace("_", r"\_")
        return cls(f"{name}(@)", rf"\operatorname{{{upright}}}(@)").of(cls.listed(parts))

    @classmethod
    def listed(cls, parts: Sequence[Formula | float]) -> Formula:
        slots = ["@"] * len(parts)
        return cls(", ".join(slots), r",\ ".join(slots)).of(*parts)

    @classmethod
    def array(cls, values: Any) -> Formula:
        """Every entry of a short array. A long one ends in a checksum, to tell it from others."""
        values = np.asarray(values, dtype=float) + 0.0
        if values.size > _LONGEST_IN_FULL:
            checksum = f"{zlib.crc32(values.tobytes()):08x}"
            start = cls.listed([cls.number(each) for each in values.ravel()[:3]])
            size = cls.words(f"{'×'.join(map(str, values.shape))} numbers, checksum {checksum}")
            return cls("[@, …; @]", r"[@,\ \dots;\ @]").of(start, size)
        each = cls.array if values.ndim > 1 else cls.number
        return cls("[@]", "[@]").of(cls.listed([each(entry) for entry in values]))

    @classmethod
    def ragged(cls, lists: Sequence[Sequence[int]]) -> Formula:
        """Lists of unequal lengths, cut short as an array is."""
        if sum(map(len, lists)) <= _LONGEST_IN_FULL:
            return cls("[@]", "[@]").of(cls.listed([cls.array(each) for each in lists]))
        size = cls.words(f"{len(lists)} lists, checksum {zlib.crc32(repr(lists).encode()):08x}")
        return cls("[@, …; @]", r"[@,\ \dots;\ @]").of(cls.array(lists[0]), size)

    @classmethod
    def sum(cls, parts: Sequence[Formula]) -> Formula:
        """Of two or more, with a minus in place of "plus a negative"."""
        whole, *rest = parts
        for part in rest:
            negative = part.text.startswith("−")
            whole += (
                cls(" − " + part.text[1:], " - " + part.latex[1:])
                if negative
                else cls(" + ", " + ") + part
            )
        return cls(whole.text, whole.latex, is_sum=True)

    def times(self, factor: float) -> Formula:
        """With a factor before it, unless that is 1."""
        return self if factor == 1 else Formula("@ @", r"@\,@").of(factor, self.as_factor())

    def as_factor(self) -> Formula:
        """In brackets if it is a sum or starts with a minus."""
        loose = self.is_sum or self.text.startswith("−")
        return Formula("(@)", r"\left(@\right)").of(self) if loose else self

    def where(self, *settings: tuple[Formula, float | Formula]) -> Formula:
        """Followed by the values of its symbols, and by any remarks, whose value is blank."""
        whole, lead = self, Formula("   with ", r" \qquad \text{with } ")
        for symbol, value in settings:
            shown = value if isinstance(value, Formula) else Formula.number(value)
            whole += lead + symbol + " = " * bool(shown.text) + shown
            lead = Formula(", ", r",\ ")
        return whole


_ITSELF = Formula("@", "@")


@dataclass
class Legend:
    """The symbols that stand for something longer, shared by all the parts of one formula."""

    entries: list[tuple[Formula, Formula]] = field(default_factory=list)
    length: int | None = None  # of w, once there is data to tell
    shape: tuple[int, ...] | None = None  # of W, where there are several responses
    _used: Counter[Formula] = field(default_factory=Counter)
    _defined: dict[tuple[Formula | str, Formula], Formula] = field(default_factory=dict)

    def symbol(self, letter: Formula | str) -> Formula:
        """The letter, with a number if it is already in use."""
        letter = Formula("", "") + letter
        self._used[letter] += 1
        if (count := self._used[letter]) == 1:
            return letter
        return letter + Formula(str(count).translate(_SUBSCRIPTS), f"_{{{count}}}")

    def define(self, letter: Formula | str, meaning: Formula, use: Formula = _ITSELF) -> Formula:
        """One symbol for each meaning. Its line reads `use` = `meaning`, with the symbol for @."""
        if (key := (letter, meaning if meaning.text else use)) not in self._defined:
            self._defined[key] = self.symbol(letter)
            self.entries.append((use.of(self._defined[key]), meaning))
        return self._defined[key]


class HasFormula:
    """Prints as its formula, and shows as LaTeX in a notebook."""

    def formula(self) -> Formula:
        raise NotImplementedError

    def __str__(self) -> str:
        return printable(self.formula().text)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.formula().latex}$"
