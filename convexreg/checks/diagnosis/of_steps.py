"""The search for a small change that makes a false step of a derivation true."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.checks.diagnosis import mutations
from convexreg.checks.diagnosis.search import SENSELESS, Case, WrittenForm, find_slip
from convexreg.checks.steps.claims import Claim, search_for
from convexreg.checks.steps.symbols import Point, Symbols
from convexreg.core.formula import Formula
from convexreg.symbolic import calculus
from convexreg.symbolic import operations as ops
from convexreg.symbolic.evaluation import Values, evaluate
from convexreg.symbolic.expressions import ZERO, Expr, Relation, Symbol, factored, terms
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.algebra import PRODUCTS
from convexreg.symbolic.latex.chains import Step, side_of
from convexreg.symbolic.latex.links import link
from convexreg.symbolic.latex.tokens import Unreadable
from convexreg.symbolic.rewriting import all_parts, parts
from convexreg.symbolic.writing import relation, written

_POINTS = 6
_SLACK = 1e-6  # relative
_SEARCHES = 8  # full ones, of mended steps that pass at the first few points
# The parts of a side times the nodes of an evaluation: for one change, and for two.
_QUICK, _THOROUGH = 30_000, 1_500
_REVERSED = {"≤": "≥", "≥": "≤", "⪯": "⪰", "⪰": "⪯"}


class Mend(NamedTuple):
    words: str
    yours: Formula
    right: Formula


def mend(claim: Claim, symbols: Symbols, failure: Point | None) -> Mend | None:
    """The left side is suspected too, unless a step before vouches for it."""
    found, mending = claim.link, _Mending(claim, symbols, failure)
    sides, sign = mending.sides, str(found.step.sign)
    if sign in _REVERSED and not found.misfit and mending.holds(sides, _REVERSED[sign]):
        return Mend("the inequality is reversed", _line(sides, sign), _line(sides, _REVERSED[sign]))
    suspects = [k for k in (1, 0)[: 1 + claim.first] if sides[k] != ZERO] or [0]
    for thorough, k in itertools.product((False, True), suspects):
        for tree in mending.candidates(k, thorough):
            if mending.holds(both := (sides[0], tree) if k else (tree, sides[1]), sign):
                words = _slip(tree, sides[k], mending.parameters)
                return Mend(words, _line(sides, sign), _line(both, sign))
    return None


class _Mending:
    def __init__(self, claim: Claim, symbols: Symbols, failure: Point | None) -> None:
        self.claim, self.link, self.symbols = claim, claim.link, symbols
        self.sides, self.searches = (claim.link.left.expr, claim.link.right.expr), 0
        reader = claim.link.reader
        used = [term for key, term in reader.scope.symbols.items() if key in reader.used]
        lengths = {name for term in used for axis in term.axes for name in axis}
        lengths &= set(reader.scope.dimensions)
        self.parameters = [term.expr for term in used if not term.axes]
        self.parameters += [reader.scope.dimensions[name].expr for name in sorted(lengths)]
        self.arrays = [term.expr for term in used if term.axes]
        self.identities = [reader.identity((name,)).expr for name in sorted(lengths)]
        search = search_for(claim, symbols)
        points = itertools.islice(search.points(wild=False, longest=(3, 4)), 2 * _POINTS)
        every = map(
            search.values, [failure, *points] if failure and self.link.sign != "=" else points
        )
        self.points = [self.link.completed(values) for values in every if values]

    def holds(self, sides: Sequence[Expr], sign: str) -> bool:
        """As it is printed: so it is read back, and checked as the user's own step was."""
        step = Step(self.link.step.sign.update(value=sign), self.link.step.number)
        scope = self.link.reader.scope
        try:
            parsed = [
                own if tree is old else side_of(written(tree).latex, scope.words)
                for tree, old, own in zip(sides, self.sides, self.link.sides, strict=True)
            ]
            if self.searches >= _SEARCHES or (found := link(scope, step, *parsed)).misfit:
                return False
            self.searches += 1
            return search_for(self.claim._replace(link=found), self.symbols).run().holds
        except Unreadable:
            return False

    def candidates(self, k: int, thorough: bool) -> list[Expr]:
        """Changes of side k that hold at a few points: the tightest, and then the least changed."""
        tree, is_equation = self.sides[k], self.link.sign == "="
        work = calculus.cost(tree, 3) * len(list(itertools.islice(all_parts(tree), _QUICK)))
        margins = list(itertools.islice(self._margins(k), _POINTS))
        if not margins or work > (_THOROUGH * is_equation if thorough else _QUICK):
            return []
        found: dict[Expr, float] = {}

        def case(margin: Case) -> Case:
            return lambda new: np.nan_to_num(margin(new)).clip(max=None if is_equation else 0)

        def kept(new: Expr) -> float:
            """The search is to go on, unless it has come to its costly stages."""
            least = np.array([np.min(margin(new)) for margin in margins])
            if np.isfinite(least).sum() > 1 and new != ZERO:
                found[new] = 0.0 if is_equation else np.round(_SLACK * np.nanmean(least), 3)
            return 0.0 if thorough and new in found and new != tree else np.inf

        form = WrittenForm(tree, [*map(case, margins), kept], self.parameters, self.points[0])
        more = () if thorough else self._put_back(k)
        others = [form._replace(tree=each, slip="put back", mutable=False) for each in more]
        find_slip([form, *others], thorough)
        text = written(tree).text
        return sorted(found, key=lambda new: (found[new], _edits(text, written(new).text)))

    def _margins(self, k: int) -> Iterator[Case]:
        """For each point: by how much the step holds with a tree in place of side k."""
        reader, sign = self.link.reader, 1.0 if (self.link.sign == "≥") == (k == 0) else -1.0

        def value(tree: Expr, values: Values) -> Any:
            return evaluate(reader.tabulated(tree, list(reader.free.values())), values)

        for values in self.points if self.link.step.sign not in "⪯⪰" else ():
            try:
                other = value(self.sides[1 - k], values)
            except SENSELESS:
                continue
            if np.isfinite(other).all():
                unit = sign * _SLACK * (np.abs(other).max() or 1.0)
                yield lambda new, at=values, other=other, unit=unit: (value(new, at) - other) / unit

    def _put_back(self, k: int) -> Iterator[Expr]:
        """A mutation mostly leaves something out, so a mend must also be able to put it in."""
        sums = (each for each in all_parts(self.sides[1 - k]) if len(terms(each)) > 1)
        lost = dict.fromkeys(term for each in sums for term in parts(each))
        arrays = [x for each in self.arrays for x in (each, ops.TRANSPOSE(each, size=each.size))]
        for node, put, *_ in mutations.sites(self.sides[k]):
            factor, rest = factored(node)
            new = [node + term for term in lost if term.size == node.size]
            if getattr(rest, "op", None) in PRODUCTS:
                new += [op(*parts(rest)[::-1], size=size) * factor for op, size in _PRODUCTS]
            if node.size == 1:
                new += [node * each for each in self.identities + self.arrays]
            else:
                new += [ops.TRANSPOSE(rest, size=rest.size) * factor]
                new += [functions.INVERSE(node, size=4)] * (node.size == 4)
                new += [x for x in self.arrays if isinstance(node, Symbol) and x.size == node.size]
                for x in arrays if rest is node else ():
                    size = min(x.size, node.size)
                    new += [PRODUCTS[0](*pair, size=size) for pair in ((x, node), (node, x))]
            yield from map(put, new)


_PRODUCTS = [(PRODUCTS[0], 2), (PRODUCTS[0], 4), (PRODUCTS[1], 1), (PRODUCTS[2], 4)]


def _edits(one: str, other: str) -> int:
    same = difflib.SequenceMatcher(None, one, other, autojunk=False).get_matching_blocks()
    return len(one) + len(other) - 2 * sum(block.size for block in same)


def _slip(mended: Expr, yours: Expr, parameters: Sequence[Expr]) -> str:
    """The mutation that leads from the mended side back to the user's, in words."""
    text, changes = written(yours).text, mutations.changes_to(mended, parameters)
    fitting = [each for each, put in changes if written(put(each.new)).text == text]
    if fitting:
        return str(min(fitting, key=lambda each: (each.rank, each.old in parameters)))
    while len(ours := parts(mended)) == len(theirs := parts(yours)):
        unlike = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
        if len(unlike) != 1 or getattr(mended, "op", None) != getattr(yours, "op", None):
            break
        mended, yours = unlike[0]
    return f"it has {written(yours).text} in place of {written(mended).text}"


def _line(sides: Sequence[Expr], sign: str) -> Formula:
    return relation(Relation(sides[0], sign.replace("≔", "="), sides[1]), index="")
