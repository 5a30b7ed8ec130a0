"""The search for a small change that makes a false step of a derivation true."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convexreg.checks.diagnosis import mutations
from convexreg.checks.diagnosis.search import Case, WrittenForm, find_slip
from convexreg.checks.steps.derivation import Claim, Derivation, computed, search_for
from convexreg.checks.steps.search import Values
from convexreg.checks.steps.symbols import Point
from convexreg.core.formula import Formula
from convexreg.symbolic import calculus
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import MATMUL, ZERO, Expr, Relation, Symbol, factored, terms
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.chains import Step, side_of
from convexreg.symbolic.latex.links import link
from convexreg.symbolic.latex.tokens import Unreadable
from convexreg.symbolic.rewriting import all_parts, parts
from convexreg.symbolic.writing import relation, written

_POINTS = 4
_SLACK = 1e-6  # relative
_SEARCHES = 12  # full ones, of mended steps that pass at the first few points
# The parts of a side times the nodes of an evaluation: for one change, and for two.
_QUICK, _THOROUGH = 60_000, 5_000
_REVERSED = {"≤": "≥", "≥": "≤", "⪯": "⪰", "⪰": "⪯"}


class Mend(NamedTuple):
    words: str
    yours: str
    text: str
    latex: str


def mend(claim: Claim, derivation: Derivation, failure: Point | None) -> Mend | None:
    """The right side is suspected first. The left one is, only if no step before vouches for it."""
    mending, found = _Mending(claim, derivation, failure), claim.link
    sides = found.left.expr, found.right.expr
    if (
        (other := _REVERSED.get(found.step.sign))
        and not found.misfit
        and mending.holds(sides, other)
    ):
        return mending.shown("the inequality is reversed", sides, other)
    suspects = [k for k in (1, 0)[: 1 + claim.first] if sides[k] != ZERO] or [0]
    for stage, k in itertools.product(range(3), suspects):
        if (tree := mending.mended(k, stage)) is not None:
            both = (sides[0], tree) if k else (tree, sides[1])
            return mending.shown(mending.slip(tree, sides[k]), both, found.step.sign)
    return None


class _Mending:
    def __init__(self, claim: Claim, derivation: Derivation, failure: Point | None) -> None:
        self.claim, self.link, self.derivation = claim, claim.link, derivation
        self.sides = claim.link.left.expr, claim.link.right.expr
        self.symbols, scope = derivation.symbols, claim.link.reader.scope
        self.search = search_for(claim, self.symbols)
        self.search.keys = self.symbols.with_needs(self.symbols.names)  # a mend may bring in any
        self.searches = 0
        numbers = [
            x.expr
            for key, x in scope.symbols.items()
            if not x.axes and key in claim.link.reader.used
        ]
        self.parameters = numbers + [each.expr for each in scope.dimensions.values()]
        self.points = list(itertools.islice(self.search.points(False, (3, 4)), 3 * _POINTS))
        if failure and self.link.sign != "=":
            self.points.insert(0, self._completed(failure))

    def _completed(self, point: Point) -> Point:
        others = self.symbols.draw(self.search.rng, point.sizes, self.search.keys).free
        return point._replace(free=others | point.free)

    def holds(self, sides: Sequence[Expr], sign: str) -> bool:
        """As it is printed: so it is read back, and checked as the user's own step was."""
        step = Step(self.link.step.sign.update(value=sign), self.link.step.number)
        try:
            parsed = [
                own if tree is old else side_of(written(tree).latex, self.derivation.words)
                for tree, old, own in zip(sides, self.sides, self.link.sides, strict=True)
            ]
            found = link(self.link.reader.scope, step, *parsed)
            if found.misfit or self.searches >= _SEARCHES:
                return False
            self.searches += 1
            return search_for(self.claim._replace(link=found), self.symbols).run().holds
        except Unreadable:
            return False

    def mended(self, k: int, stage: int) -> Expr | None:
        """Side k after one change, or with something put back, or after two changes."""
        tree = self.sides[k]
        work = calculus.cost(tree, 3) * len(list(itertools.islice(all_parts(tree), _QUICK)))
        if work > (_THOROUGH if stage == 2 else _QUICK) or (stage == 2 and self.link.sign != "="):
            return None

        def with_side(new: Expr) -> tuple[Expr, Expr]:
            return (self.sides[0], new) if k else (new, self.sides[1])

        every = (x for point in self.points if (x := self.search.values(point)) is not None)
        known = [(x, case) for x in every if (case := self._case(k, x))][:_POINTS]
        cases: list[Case] = [case for _, case in known]
        if self.link.misfit and not cases:  # the other side is the same, or does not fit either
            return None
        cases.append(
            lambda new: (
                0.0 if new != ZERO and self.holds(with_side(new), self.link.step.sign) else np.inf
            )
        )
        form = WrittenForm(tree, cases, self.parameters, known[0][0] if known else {})
        if stage == 1:
            forms = [
                form._replace(tree=x, slip="put back", mutable=False) for x in self._put_back(k)
            ]
            slip = find_slip(forms, thorough=False)
        else:
            slip = find_slip([form], thorough=stage == 2)
        return slip and slip.tree

    def _case(self, k: int, values: Values) -> Case | None:
        """How far a tree in place of side k is from meeting the other side, at these values."""
        if self.link.step.sign in "⪯⪰":
            return None
        free = list(self.link.reader.free.values())

        def value(tree: Expr) -> np.ndarray:
            return computed(self.link, [self.link.reader.tabulated(tree, free)], values)[0]

        other = value(self.sides[1 - k])
        slack = _SLACK * (np.abs(other).max() or 1.0)
        sign = 1.0 if (self.link.sign == "≤") == (k == 0) else -1.0

        def misfit(tree: Expr) -> np.ndarray:
            excess = np.nan_to_num(sign * (value(tree) - other) / slack, nan=np.inf)
            return excess if self.link.sign == "=" else np.maximum(excess, 0)

        return misfit if np.isfinite(other).all() else None

    def _put_back(self, k: int) -> Iterator[Expr]:
        """A mutation mostly leaves something out, so a mend must also be able to put it in."""
        reader, other = self.link.reader, self.sides[1 - k]
        arrays = [
            x.expr for key, x in reader.scope.symbols.items() if x.axes and key in reader.used
        ]
        eyes = [reader.identity((name,)).expr for name in reader.scope.dimensions]
        lost = dict.fromkeys(y for x in all_parts(other) if len(terms(x)) > 1 for y in parts(x))
        for node, put, *_ in mutations.sites(self.sides[k]):
            new = [
                node + sign * term
                for term in lost
                for sign in (1.0, -1.0)
                if term.size == node.size
            ]
            if node.size == 1:
                new += [node * each for each in eyes + arrays]
            else:
                factor, rest = factored(node)
                new += [ops.TRANSPOSE(rest, size=rest.size) * factor]
                new += [functions.INVERSE(node, size=4)] * (node.size == 4)
                new += [
                    each for each in arrays if isinstance(node, Symbol) and each.size == node.size
                ]
                for x in (
                    y for each in arrays for y in (each, ops.TRANSPOSE(each, size=each.size))
                ):
                    size = min(x.size, node.size)
                    new += [MATMUL(a, b, size=size) * factor for a, b in ((x, rest), (rest, x))]
            yield from map(put, new)

    def slip(self, mended: Expr, yours: Expr) -> str:
        """The mutation that leads from the mended side back to the user's, in words."""
        text = written(yours).text
        form = WrittenForm(
            mended, [lambda x: 0.0 if written(x).text == text else np.inf], self.parameters, {}
        )
        if back := find_slip([form], thorough=False):
            return back.words
        while len(ours := parts(mended)) == len(theirs := parts(yours)):
            unlike = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
            if len(unlike) != 1 or getattr(mended, "op", None) != getattr(yours, "op", None):
                break
            mended, yours = unlike[0]
        return f"it has {written(yours).text} in place of {written(mended).text}"

    def shown(self, words: str, sides: Sequence[Expr], sign: str) -> Mend:
        def whole(sides: Sequence[Expr], sign: str) -> Formula:
            return relation(Relation(sides[0], sign.replace("≔", "="), sides[1]), index="")

        right = whole(sides, sign)
        return Mend(words, whole(self.sides, self.link.step.sign).text, right.text, right.latex)
