"""The mathematics in a text as tokens, with macros expanded and fonts and sizes taken out."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterator

from lark import Token

from convexreg.symbolic.latex import spellings
from convexreg.symbolic.latex.spellings import ACCENTS, GREEK, ONES

LONGEST = 200_000  # characters of a text, prose included
MOST_TOKENS = 20_000  # of mathematics, once its macros are expanded

_RAISED, _LOWERED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ᵀ", "₀₁₂₃₄₅₆₇₈₉₊ᵢⱼₖₘₙ"
_PIECE = re.compile(
    r"%[^\n]*|\\(?:begin|end)\s*\{\w+\*?\}"
    r"(?:(?<=array\})\{[lcr| ]+\}|(?<=at\})\{\d\}|(?<=at\*\})\{\d\})?"
    r"|\\\\\*?(?:\[-?[\d.]+ ?[a-z]{2}\])?|\\(?:operatorname|tag|hspace|norm|abs)\*|\\[a-zA-Z]+|\\."
    rf"|(?<=\d)e[-+]?\d|[a-zA-Z][\u0302-\u0304]|[a-zA-Z]+|[{_RAISED}]+|[{_LOWERED}]+|.[\u0302-\u0304]"
    r"|\$\$|<=>|[<>:=]=|=>|\|\||#\d|\^-\d+|[^\S\n]+|.",
    re.DOTALL,
)
_DISPLAY = r"equation|align|alignat|flalign|aligned|eqnarray|gather|gathered|multline|displaymath"
_ENVIRONMENT = re.compile(rf"\\(begin|end)\s*\{{({_DISPLAY}|split|array)\*?\}}.*")
_ARRAY = re.compile(r"\\(begin|end)\s*\{(?:([pb]?matrix)|d?cases)\}")
_DEFINERS = [r"\newcommand", r"\renewcommand", r"\providecommand", r"\DeclareMathOperator", r"\def"]
_ESCAPED = re.compile(r"[\a\b\f\v]|\t(?:op|heta|ext|frac|ilde|imes)|\nabla|\right")
_KINDS = {
    "SIGN": "+-",
    "TIMES": "·×∘*/",
    "SCRIPT": "^_",
    "RELATION": "=≤≥<>≠⪯⪰≔≈∝∈",
    "ARROW": "⇒⇔",
    "DIGIT": "0123456789",
    "NAME": "⊤†∞∇∂∑∏′:" + ONES,
}


class Unreadable(Exception):
    """Notation that is unknown or has two readings, at some place in the text."""

    def __init__(self, at: int | None, words: str) -> None:
        self.at, self.words = at or 0, words

    def pointing_into(self, text: str) -> ValueError:
        start = text.rfind("\n", 0, self.at) + 1
        line = text[max(start, self.at - 50) : self.at + 40]
        column = min(self.at - start, 50)
        shown = line[:column] + line[column:].partition("\n")[0]
        shown = "".join(c if c.isprintable() else " " for c in shown)
        place = f"line {line_of(text, self.at)}, column {self.at - start + 1}"
        return ValueError(f"{place}: {self.words}\n    {shown}\n    {' ' * column}^")


def line_of(text: str, at: int | None) -> int:
    return text.count("\n", 0, at) + 1


def token(kind: str, value: str, at: int | None) -> Token:
    return Token(kind, value, at, end_pos=at)


def tokens(text: str, words: Collection[str]) -> list[Token]:
    """words: the runs of letters that are one name, as tr is, and not a product.

    A token's kind is one of the grammar's, or ARROW, ROW, DISPLAY, TEXT, or MARK for any other.
    """
    if len(text) > LONGEST:
        raise Unreadable(LONGEST, f"the text is over {LONGEST:,} characters. Give a part of it.")
    if escaped := _ESCAPED.search(text):
        raise Unreadable(escaped.start(), 'Python has used up a backslash. Write r"..." for "...".')
    stream = _Stream(_pieces(text))
    stream.waiting = _mathematics(list(stream.without_definitions()))[::-1]
    found = []
    while stream.waiting:
        found += stream.next_tokens(words)
        if found[-2:] == ["{", "}"] and found[-3:-2] not in (["^"], ["_"], [r"\frac"]):
            del found[-2:]
        elif found[-2:-1] in (["^"], ["_"]) and found[-1].type in ("SIGN", "TIMES"):
            at = found[-1].start_pos  # as in (z)_+, which no term has to follow
            found[-1:] = token("MARK", "{", at), found[-1], token("MARK", "}", at)
    return found


def _pieces(text: str, at: int | None = None) -> list[Token]:
    found = (each for each in _PIECE.finditer(text) if each[0][0] != "%")
    return [token("MARK", each[0], each.start() if at is None else at) for each in found]


def _mathematics(pieces: list[Token]) -> list[Token]:
    """The displays; if there are none, what is between dollars; if nothing is, every line."""
    for is_edge in (
        lambda each: each in ("$$", r"\[", r"\]") or _ENVIRONMENT.match(each),
        lambda each: each in ("$", r"\(", r"\)"),
    ):
        opened: list[Token] = []
        found, in_text = [], 0
        for before, each in zip(["", *pieces], pieces, strict=False):
            in_text += (each == "{" and (in_text > 0 or before in spellings.TEXT)) - (
                each == "}" and in_text > 0
            )
            if not in_text and is_edge(each):
                if each.startswith((r"\end", r"\]", r"\)")) or (each[0] == "$" and each in opened):
                    if not opened:
                        raise Unreadable(each.start_pos, f"{each} closes nothing.")
                    opened.pop()
                else:
                    opened.append(each)
                found.append(token("DISPLAY", "", each.start_pos))
            elif opened:
                found.append(each)
        if opened:
            raise Unreadable(opened[-1].start_pos, f"{opened[-1]} is never closed.")
        if found:
            _refuse_loose_relations(pieces, found)
            return found
    has_rows = any(each.startswith("\\\\") for each in pieces)
    return [each.update("ROW") if each == "\n" and not has_rows else each for each in pieces]


def _refuse_loose_relations(pieces: list[Token], inside: list[Token]) -> None:
    """Prose is passed over, but a step that was left outside the display must not be."""
    places, dollars = {each.start_pos for each in inside}, 0
    if any(each.startswith(r"\begin{document") for each in pieces):
        return
    for each in (each for each in pieces if each.start_pos not in places):
        dollars += each in ("$", r"\(", r"\)")
        if each in ("=", r"\le", r"\leq", r"\ge", r"\geq") and dollars % 2 == 0:
            raise Unreadable(each.start_pos, "this relation is outside the displayed formulas.")


class _Stream:
    def __init__(self, pieces: list[Token]) -> None:
        self.waiting = pieces[::-1]
        self.macros = {name: (n, _pieces(body)) for name, (n, body) in spellings.MACROS.items()}
        self.count = 0

    def peek(self) -> str:
        while self.waiting and self.waiting[-1].isspace() and self.waiting[-1].type == "MARK":
            self.waiting.pop()
        return self.waiting[-1] if self.waiting else ""

    def argument(self, of: Token) -> list[Token]:
        """What is in the next braces, or else the next character or command."""
        if not self.peek():
            raise Unreadable(of.start_pos, f"{of} lacks an argument.")
        first, inside, depth = self.waiting.pop(), [], 1
        if first != "{":
            if first.isalpha() and first.isascii():
                self.waiting += _pieces(first[1:], (first.start_pos or 0) + 1)
                first = first.update(value=first[0])
            return [first]
        while self.waiting:
            inside.append(self.waiting.pop())
            if not (depth := depth + (inside[-1] == "{") - (inside[-1] == "}")):
                return inside[:-1]
        raise Unreadable(first.start_pos, "this { is never closed.")

    def without_definitions(self) -> Iterator[Token]:
        while self.waiting:
            if (each := self.waiting.pop()) not in _DEFINERS:
                yield each
                continue
            if self.peek() == "*":
                self.waiting.pop()
            name, head = "".join(self.argument(each)).strip(), ""
            while self.peek() not in ("{", ""):
                head += self.waiting.pop()
            body = self.argument(each)
            if each == r"\DeclareMathOperator":
                body = [*_pieces(r"\operatorname{"), *body, *_pieces("}")]
            if re.fullmatch(r"(\[\d\])?|(#\d)+", head):  # one with a default is left unknown
                self.macros[name] = int(head.strip("[]")[-1:] or 0), body
            else:
                self.macros.pop(name, None)

    def next_tokens(self, words: Collection[str]) -> list[Token]:
        each = self.waiting.pop()
        at, name = each.start_pos, each.rstrip("*") if each[1:2].isalpha() else str(each)
        self.count += not each.isspace()
        if self.count > MOST_TOKENS:
            raise Unreadable(at, f"the formulas are over {MOST_TOKENS:,} symbols. Give fewer.")
        if each.type != "MARK":
            return [each]
        if (expansion := self._expansion(each, name)) is not None:
            self.waiting += expansion[::-1]
            return []
        if name in spellings.FONTS + spellings.UPRIGHT + spellings.TEXT:
            return self._styled(each, name)
        if name in spellings.SIZES:
            return self._sized(each)
        if name.startswith("\\\\"):
            return [token("ROW", "\\\\", at)]
        if array := _ARRAY.match(name):
            opening = r"\matrix" if array[2] else r"\cases"
            return [token("MARK", opening if array[1] == "begin" else r"\end", at)]
        if name[1:] in ACCENTS and name[0] == "\\":
            return [token("ACCENT", name[1:], at)]
        if name.lstrip("\\") in words or re.fullmatch("RSS|[RM]*SE|SS[ERT]|[TE]SS", name):
            return [token("NAME", GREEK.get(name, name.lstrip("\\")), at)]
        if name.isalpha() and name != ONES:
            return [token("NAME", c, (at or 0) + k) for k, c in enumerate(name)]
        if name == "^" and self.peek().isalpha():  # X^Tr is Xᵀr, and has no trace in it
            self.waiting += self.argument(each)
        kind = next((kind for kind, every in _KINDS.items() if name in set(every)), "MARK")
        return [] if name.isspace() else [token(kind, name, at)]

    def _expansion(self, each: Token, name: str) -> list[Token] | None:
        at = each.start_pos
        if name in self.macros:
            count, body = self.macros[name]
            given = {f"#{k + 1}": self.argument(each) for k in range(count)}
            self.count += sum(len(given.get(piece, ())) for piece in body)
            return [x for piece in body for x in given.get(piece, [token("MARK", piece, at)])]
        if name in (r"\underbrace", r"\overbrace"):
            inside = self.argument(each)
            if self.peek() in ("_", "^"):
                self.argument(self.waiting.pop())
            return [*_pieces("{", at), *inside, *_pieces("}", at)]
        if name[0] in _RAISED + _LOWERED or name.startswith("^-"):
            script = "_" if name[0] in _LOWERED else "^"
            return _pieces(f"{script}{{{unicodedata.normalize('NFKC', name.lstrip('^'))}}}", at)
        letter, *marks = list(unicodedata.normalize("NFD", name))
        accent = next((word for word, mark in ACCENTS.items() if marks == [mark]), None)
        return _pieces(rf"\{accent} {letter}", at) if accent else None

    def _styled(self, command: Token, name: str) -> list[Token]:
        at, inside = command.start_pos, self.argument(command)
        content = "".join(inside)
        if name in spellings.FONTS and content.strip() == "1":
            return [token("NAME", ONES, at)]
        if name == r"\mathbb" and content.strip() in ("E", "V"):
            return [token("NAME", spellings.MOMENTS[content.strip()], at)]
        if name in spellings.TEXT and not re.fullmatch("[a-zA-Z]", content):
            return [token("TEXT", content, at)]
        if name in spellings.UPRIGHT and re.fullmatch("[a-zA-Z]+", word := content.strip()):
            return [token("NAME", word, at)]
        self.waiting += [*_pieces("{", at), *inside, *_pieces("}", at)][::-1]
        return []

    def _sized(self, size: Token) -> list[Token]:
        """A size is dropped, but says of a bar whether it opens or closes."""
        side = "l" if re.search("(left|gl)$", size) else "r" if re.search("(ht|gr)$", size) else ""
        bar = {"|": "vert", r"\vert": "vert", r"\|": "Vert", r"\Vert": "Vert"}.get(self.peek())
        if self.peek() == ".":
            self.waiting.pop()
        elif side and bar:
            return [token("MARK", f"\\{side}{bar}", self.waiting.pop().start_pos)]
        return []
