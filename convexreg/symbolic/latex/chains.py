"""Finds where each chain of relations starts and ends among the rows, and parses its sides."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from lark import Lark, Token, Tree, UnexpectedToken

from convexreg.symbolic.latex.spellings import MEAN_IN_BRACKETS
from convexreg.symbolic.latex.tokens import Unreadable, token, tokens

DEEPEST = 20  # brackets within brackets
LONGEST_SIDE = 600  # tokens
MOST_STEPS = 200

_OPENING = {"(", "[", "{", r"\{", r"\langle", r"\matrix", r"\cases"}
_CLOSING = {")", "]", "}", r"\}", r"\rangle", r"\end"}
_BARS = {"|": (r"\lvert", r"\rvert"), "‖": (r"\lVert", r"\rVert")}
_GAPS, _STOPS = ("&", r"\quad"), (",", ";", ".")
# Words that join two chains, and what each stands for.
_JOINING = {"and": ",", "where": "where", "with": "where"}
_JOINING |= dict.fromkeys(["so", "hence", "thus", "therefore"], "⇒")
_CONDITION = re.compile(r"\W*(if|when|for(?! (all|any|each|every))|assum|provided|given|s\.t|subj)")
_REASON = re.compile(rf"{_CONDITION.pattern}|\W*(since|because|as|by|using|use|for|where|with)\b")


@dataclass
class Step:
    """A sign of relation, with what is said beside it.

    remark: as text, if it may limit where the relation holds. `reason` is the formula in it.
    """

    sign: Token
    number: int
    remark: str = ""
    reason: str = ""

    def note(self, remark: list[Token]) -> None:
        said = " ".join(" ".join(remark).split())
        states = set(said) & set("=<>≤≥≠⪰∈") and not re.search(r"…|∈ \{ R", said)
        if states or _CONDITION.match(said):
            inline = (re.findall(r"\$(.*?)\$", x) if x.type == "TEXT" else [x] for x in remark)
            self.remark, self.reason = said, " ".join(itertools.chain(*inline)).strip("∀ ")


@dataclass
class Chain:
    """lead: ⇒ or ⇔, if it is said to follow from the one before."""

    lead: str
    tokens: list[list[Token]] = field(default_factory=lambda: [[]])
    steps: list[Step] = field(default_factory=list)

    @functools.cached_property
    def sides(self) -> list[Tree]:
        for side, step in zip(self.tokens, [self.steps[0], *self.steps], strict=True):
            if not side:
                raise Unreadable(step.sign.start_pos, f"{step.sign} needs a formula on each side.")
        return [_parsed(side) for side in self.tokens]


def chains(text: str, words: Collection[str]) -> list[Chain]:
    """In the order in which they are to be read: "where H = ..." before the chain that uses H."""
    found: list[Chain] = []
    count, lead, alone = itertools.count(1), "", []
    for row, is_display in _rows(tokens(text, words)):
        row, remark = _without_remark(row, words)
        for k, (gap, piece) in enumerate(_pieces(row)):
            lead = gap if gap in ("⇒", "⇔", "where") else lead or ("," if gap in _STOPS else "")
            if not piece:
                continue
            if not found or not _continues(found[-1], piece, lead, row if k == 0 else []):
                inherited = "where" * (lead == "," and bool(found) and found[-1].lead == "where")
                found.append(Chain(inherited or lead.strip(",")))
                alone += found[-1:] * is_display
            for each, depth in _depths(piece):
                if each.type == "RELATION" and not depth:
                    found[-1].steps.append(Step(each, next(count)))
                    found[-1].tokens.append([])
                else:
                    found[-1].tokens[-1].append(each)
            lead = ""
        if remark and found and found[-1].steps:
            found[-1].steps[-1].note(remark)
    ordered: list[Chain] = []
    for chain in found:
        if chain.steps:
            if chain.steps[-1].number > MOST_STEPS:
                at = chain.steps[-1].sign.start_pos
                raise Unreadable(at, f"there are over {MOST_STEPS} relations. Give fewer.")
            ordered.insert(len(ordered) - (chain.lead == "where"), chain)
        elif not any(chain is each for each in alone):
            raise Unreadable(
                chain.tokens[0][0].start_pos,
                r"this is in no relation. To go on from the line before, start with =, + or \cdot.",
            )
    return ordered


def side_of(text: str, words: Collection[str]) -> Tree:
    return _parsed(tokens(text, words))


def _depths(row: list[Token]) -> Iterator[tuple[Token, int]]:
    """Each token, with the number of brackets around it."""
    depth = 0
    for each in row:
        depth = 0 if each.type == "DISPLAY" else max(depth - (each in _CLOSING), 0)
        yield each, depth
        depth += each in _OPENING


def _rows(every: list[Token]) -> Iterator[tuple[list[Token], bool]]:
    """Each with whether it is a whole display, which may well hold no relation."""
    row: list[Token] = []
    before = "ROW"
    for each, depth in _depths([*every, token("DISPLAY", "end", None)]):
        if each.type in ("ROW", "DISPLAY") and not depth:
            yield row, before == each.type == "DISPLAY"
            row, before = [], each.type
        else:
            row.append(each)


def _without_remark(row: list[Token], words: Collection[str]) -> tuple[list[Token], list[Token]]:
    """A remark runs to the end of its row. Other words are names, or join two chains."""
    kept: list[Token] = []
    row = [each for k, each in enumerate(row) if each not in _GAPS or row[k - 1] != each or not k]
    for k, (each, depth) in enumerate(_depths(row)):
        if depth or each in _GAPS:
            kept.append(each)
            continue
        rest = row[k : k + LONGEST_SIDE]
        after = [x for x in rest[1:4] if x not in _GAPS]
        last = next((x for x in reversed(kept) if x not in _GAPS), None)
        after_gap = last is not None and kept[-1] in _GAPS + _STOPS and not _is_open(last)
        if each.type == "TEXT" and each.strip() not in words:
            word = each.lower().strip(" ,").removeprefix("and ")
            if word in _JOINING and after and not _is_aside(rest[rest.index(after[0], 1) :]):
                each = token("MARK", _JOINING[word], each.start_pos)
            elif not each.isalpha() and after and after[0].type == "RELATION":
                continue
            elif (
                not each.isalpha()
                or word in _JOINING
                or _REASON.fullmatch(word)
                or (after_gap and not after)
            ):
                if not _REASON.match(word) and not _is_aside(rest[1:]) and _relates(rest):
                    doubt = "is what follows a step, or a reason? Take out the words, or say since."
                    raise Unreadable(each.start_pos, doubt)
                return kept, rest
        elif each == "∀" or (after_gap and _is_aside(rest)):
            return kept, rest
        kept.append(each)
    return kept, []


def _is_aside(rest: list[Token]) -> bool:
    """Such as (3), (by Hölder), λ > 0 or i = 1, …, n."""
    if not rest or rest[0].type in ("RELATION", "SIGN", "TIMES", "ARROW"):
        return False
    in_brackets = rest[0] == "(" and rest[-1] == ")" and rest[1].type in ("TEXT", "DIGIT")
    start = itertools.takewhile(lambda x: x.type != "TEXT" and x != r"\quad", rest)
    first = "".join(start)
    return (in_brackets and not _relates(rest)) or bool(re.match(r"[^=≤≥]*[<>∈∀]|.*,…", first))


def _relates(row: list[Token]) -> bool:
    return any(each.type == "RELATION" and not depth for each, depth in _depths(row))


def _pieces(row: list[Token]) -> Iterator[tuple[str, list[Token]]]:
    """What lies between its gaps, each with the gap before it."""
    gap = ""
    piece: list[Token] = []
    for k, (each, depth) in enumerate(_depths(row)):
        if each == "." and row[k + 1 : k + 2] and row[k + 1].type == "DIGIT":
            each = each.update("POINT")
        elif not depth and (each in (*_GAPS, *_STOPS, "⇒", "⇔", "where")):
            yield gap, piece
            gap, piece = each, []
            continue
        piece.append(each)
    yield gap, piece


def _is_open(last: Token) -> bool:
    return last.type in ("RELATION", "SIGN", "TIMES")


def _continues(chain: Chain, piece: list[Token], lead: str, row: list[Token]) -> bool:
    """row: the piece's row, if the piece is at its very start."""
    if piece[0].type in ("RELATION", "TIMES"):
        return lead in ("", ",")
    if lead:
        return False
    if not chain.tokens[-1] or _is_open(chain.tokens[-1][-1]):
        return True
    if piece[0] == "-" and chain.steps and _relates(row):
        if "&" in row:
            return False
        raise Unreadable(
            piece[0].start_pos,
            "this line may go on from the last or start anew. End the last with − or a comma.",
        )
    return piece[0].type == "SIGN"


def _paired(side: list[Token]) -> Iterator[Token]:
    """With each bar as an opening or a closing one, and the layout of rows only in a matrix."""
    opened: list[str] = []
    last, waiting = token("SIGN", "", None), side[::-1]
    while waiting:
        each, inside = waiting.pop(), opened[-1] if opened else ""
        ends_a_formula = not (_is_open(last) or last == inside)
        following = waiting[-1] if waiting else ""
        if each == "||" and inside == r"\lvert" and ends_a_formula:
            waiting += [each.update(value="|")] * 2
            continue
        if bars := _BARS.get("‖" if each == "||" else each):
            each = each.update(value=bars[inside == bars[0] and ends_a_formula])
        elif each == r"\quad" or (each.type == "ROW" and following == r"\end"):
            continue
        elif each == "&" or each.type == "ROW":
            if inside not in (r"\matrix", r"\cases") or each == "\n":
                continue
        elif inside == r"\cases" and (each.strip(" ,") in ("", "if", "for", "when") or each == "."):
            continue
        elif each == "·" and (last in ("{", ",") or following in ("}", ",")):
            each = token("NAME", ":", each.start_pos)  # as in the column X_{·j}
        elif each in ("E", "𝔼") and following == "[":
            each = each.update(value=MEAN_IN_BRACKETS)
        elif each == ";":
            each = each.update(value=",")
        if each.type == "TEXT" and each.strip(" .").isalpha():
            each = token("NAME", each.strip(" ."), each.start_pos)
        if last.type == "SCRIPT" and each.type == "DIGIT" and _runs_on(each, following):
            raise Unreadable(each.start_pos, "LaTeX takes only one digit here. Use braces.")
        if each in _OPENING or each in (r"\lvert", r"\lVert"):
            opened.append(each)
        elif opened and (each in _CLOSING or each in (r"\rvert", r"\rVert")):
            opened.pop()
        if len(opened) > DEEPEST:
            raise Unreadable(each.start_pos, f"the brackets are over {DEEPEST} deep.")
        yield (last := each)


def _runs_on(digit: Token, following: Any) -> bool:
    return following in set("0123456789") and following.start_pos - 1 == digit.start_pos


@functools.cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", __file__, parser="lalr", lexer="basic", start="sum")


def _parsed(side: list[Token]) -> Tree:
    if len(side) > LONGEST_SIDE:
        raise Unreadable(side[0].start_pos, f"this side is over {LONGEST_SIDE} symbols long.")
    marks = {each.pattern.value: each.name for each in _parser().terminals}
    parser, run = _parser().parse_interactive(""), 0
    try:
        for each in _paired(side):
            run = run + 1 if each.type == "ACCENT" or each in (r"\frac", r"\sqrt") else 0
            if run > DEEPEST:
                raise Unreadable(each.start_pos, f"the formula is over {DEEPEST} deep.")
            if each.type in ("MARK", "ROW", "TEXT", "ARROW"):
                if each not in marks:
                    raise Unreadable(each.start_pos, f"{each} is not notation that can be read.")
                each = each.update(marks[each])
            parser.feed_token(each)
        return parser.feed_eof(side[-1])
    except UnexpectedToken as error:
        if error.token.type == "$END":
            words = "the formula ends too soon. Is a bracket or a bar left open?"
            raise Unreadable(side[-1].start_pos, words) from None
        raise Unreadable(error.token.start_pos, f"{error.token} cannot stand here.") from None
