"""The search for a small change that makes a false step of a derivation true."""

from __future__ import annotations

import contextlib
import difflib
import functools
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
from convexreg.symbolic.expressions import (
    MATMUL,
    ZERO,
    Call,
    Expr,
    Relation,
    Symbol,
    factored,
    terms,
)
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.algebra import multiplied
from convexreg.symbolic.latex.chains import Step, side_of
from convexreg.symbolic.latex.links import link
from convexreg.symbolic.latex.tokens import Unreadable
from convexreg.symbolic.rewriting import all_parts, parts
from convexreg.symbolic.writing import relation, written

_POINTS = 6
_SLACK = 1e-6  # relative
_SEARCHES = 8  # full ones, of mended steps that pass at the first few points
_WORK = 60_000  # nodes that one stage may evaluate
_PATIENCE = 80  # changes that are tried after one fits, in case a smaller one does too
_LOOSE = 1.0  # a relative margin, at the counterexample, past which a bound is another one
_CHANGED, _PUT_BACK, _CHANGED_TWICE = range(3)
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
    once = (_PUT_BACK, _CHANGED) if found.misfit else (_CHANGED, _PUT_BACK)
    twice = [(k, _CHANGED_TWICE) for k in suspects if sign == "=" and not found.misfit]
    for k, stage in [*itertools.product(suspects, once), *twice]:
        for tree in mending.candidates(k, stage):
            both = (sides[0], tree) if k else (tree, sides[1])
            if written(both[0]) != written(both[1]) and mending.holds(both, sign):
                words = _slip(tree, sides[k], mending.parameters)
                return Mend(words, _line(sides, sign), _line(both, sign))
    return None


class _Enough(Exception):
    """Ends a search."""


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
        points = [failure] if failure and self.link.sign != "=" else []
        points += itertools.islice(search.points(wild=False, longest=(3, 4)), 4 * _POINTS)
        every = (self.link.completed(values) for values in map(search.values, points) if values)
        self.points = list(itertools.islice(every, 2 * _POINTS))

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

    def candidates(self, k: int, stage: int) -> list[Expr]:
        """Changes of side k that hold at a few points, the least changed first."""
        tree, is_equation, found = self.sides[k], self.link.sign == "=", {}
        margins = list(itertools.islice(self._margins(k), _POINTS))
        left = _WORK // calculus.cost(tree, 3)
        if not margins or left < len(list(all_parts(tree))):
            return []

        def case(margin: Case) -> Case:
            def misfit(new: Expr) -> Any:
                nonlocal left
                if (left := left - 1) < 0:
                    raise _Enough
                return np.minimum(np.nan_to_num(margin(new)), np.inf if is_equation else 0)

            return misfit

        def kept(new: Expr) -> float:
            nonlocal left
            least = _SLACK * np.array([np.min(margin(new)) for margin in margins])
            if np.isfinite(least).any() and not least[0] > _LOOSE and new not in (ZERO, tree):
                found[new] = np.nanmin(least)
                left = min(left, _PATIENCE) if is_equation and not self.link.misfit else left
            return np.inf

        form = WrittenForm(tree, [*map(case, margins), kept], self.parameters, self.points[0])
        with contextlib.suppress(_Enough):
            if stage != _PUT_BACK:
                find_slip([form], thorough=stage == _CHANGED_TWICE)
            for new in self._put_back(k) if stage == _PUT_BACK else ():
                find_slip([form._replace(tree=new, mutable=False)], thorough=False)
        edits = {new: _edits(written(tree).latex, written(new).latex) for new in found}
        shown = (new for new in found if edits[new])  # one within a definition does not show
        return sorted(shown, key=lambda new: edits[new] + 10 * found[new])

    def _margins(self, k: int) -> Iterator[Case]:
        """For each point: by how much the step holds with a tree in place of side k."""
        reader, sign = self.link.reader, 1.0 if (self.link.sign == "≥") == (k == 0) else -1.0

        def value(tree: Expr, values: Values) -> Any:
            return evaluate(reader.tabulated(tree, list(reader.free.values())), values)

        def margin(values: Values, other: Any, new: Expr) -> Any:
            return sign * (value(new, values) - other) / (_SLACK * (np.abs(other).max() or 1.0))

        for values in self.points if not self.link.is_semidefinite else ():
            with contextlib.suppress(*SENSELESS):
                if np.isfinite(other := value(self.sides[1 - k], values)).all():
                    yield functools.partial(margin, values, other)

    def _put_back(self, k: int) -> Iterator[Expr]:
        """A mutation mostly leaves something out, so a mend must also be able to put it in."""
        sums = [parts(each) for each in all_parts(self.sides[1 - k]) if len(terms(each)) > 1]
        pairs = (pair for each in sums for pair in itertools.combinations(each[:4], 2))
        crossed = (_inner(a, b) for a, b in pairs)
        lost = dict.fromkeys([*itertools.chain(*sums), *(2 * each for each in crossed)])
        arrays = [x for each in self.arrays for x in (each, ops.TRANSPOSE(each, size=each.size))]
        sites = sorted(mutations.sites(self.sides[k]), key=lambda x: calculus.cost(x.node, 1))
        for node, put, *_ in sites:
            factor, rest = factored(node)
            new = [node + term for term in lost if term.size == node.size]
            if isinstance(rest, Call) and rest.op.text == MATMUL.text:
                new += [multiplied(*rest.args[::-1], outer=x) * factor for x in (False, True)]
            if node.size == 1:
                new += [node * each for each in self.identities + self.arrays]
            else:
                new += [ops.TRANSPOSE(rest, size=rest.size) * factor]
                new += [functions.INVERSE(node, size=4)] * (node.size == 4)
                new += [x for x in self.arrays if isinstance(node, Symbol) and x.size == node.size]
                for x in arrays if rest is node else ():
                    new += [multiplied(x, node), multiplied(node, x)]
            yield from map(put, new)


def _inner(one: Expr, other: Expr) -> Expr:
    factor, rest = factored(one)
    return (
        multiplied(ops.transposed(rest), other) * factor
        if one.size == other.size > 1
        else one * other
    )


def _edits(one: str, other: str) -> int:
    """The places that are changed, and the characters that are put there."""
    edits = difflib.SequenceMatcher(None, one, other, autojunk=False).get_opcodes()
    return sum(2 + end - start for kind, _, _, start, end in edits if kind != "equal")


def _slip(mended: Expr, yours: Expr, parameters: Sequence[Expr]) -> str:
    """The mutation that leads from the mended side back to the user's, in words."""
    text, changes = written(yours).text, mutations.changes_to(mended, parameters)
    for each, put in sorted(changes, key=lambda pair: (pair[0].rank, pair[0].old in parameters)):
        if written(put(each.new)).text == text:
            return str(each)
    if len(terms(lost := mended - yours)) == 1 and set(terms(lost)) <= set(terms(mended)):
        return f"the term {written(lost).text} is missing"
    while len(ours := parts(mended)) == len(theirs := parts(yours)):
        unlike = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
        if len(unlike) != 1 or getattr(mended, "op", None) != getattr(yours, "op", None):
            break
        mended, yours = unlike[0]
    return f"it has {written(yours).text} in place of {written(mended).text}"


def _line(sides: Sequence[Expr], sign: str) -> Formula:
    return relation(Relation(sides[0], sign.replace("≔", "="), sides[1]), index="")
