"""Goes through a text's relations, and tells definitions and assumed equations from claims."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Iterator

from lark import Tree

from convexreg.checks.steps.claims import Claim, has_derivative, search_for
from convexreg.checks.steps.symbols import Symbols
from convexreg.symbolic.expressions import ZERO
from convexreg.symbolic.latex.chains import Chain, Step, chains, side_of
from convexreg.symbolic.latex.links import Link, link
from convexreg.symbolic.latex.scope import Definition, bare_letters
from convexreg.symbolic.latex.syntax import leaves, letter_of
from convexreg.symbolic.latex.tokens import Unreadable

ARROWS = ("⇒", "⇔")


class Derivation:
    """notes: what was defined, assumed, or read in one of several ways.

    premises: the equations that are being solved. All later lines may rest on them.
    """

    def __init__(self, text: str, symbols: Symbols) -> None:
        self.symbols, scope = symbols, symbols.scope()
        self.chains = chains(text, scope.words)
        sides = (side for chain in self.chains for side in chain.tokens)
        self.scope = dataclasses.replace(scope, bare=bare_letters(sides))
        self.premises: tuple[Link, ...] = ()
        self.notes: dict[str, None] = {}
        self._unsolved = False

    def claims(self) -> Iterator[Claim]:
        for k, chain in enumerate(self.chains):
            # A line that starts with a derivative works it out afresh.
            first = leaves(chain.sides[0])[0]
            fresh = not chain.lead and first in ("∇", "∂", "d") and not self.scope.knows(first)
            premises = () if fresh else self.premises
            solved = self._solved_for(chain, premises[-1]) if premises and self._unsolved else ""
            self._unsolved &= not solved
            for place, step in enumerate(chain.steps):
                if place == 0 and (new := self._definition(chain)):
                    yield from self._define(new, chain, solved)
                    continue
                found = link(self.scope, step, *chain.sides[place : place + 2])
                self.notes |= found.reader.notes
                if step.remark:
                    self.notes[f'The remark "{step.remark}" was not checked.'] = None
                claim = Claim(found, premises, first=place == 0)
                if step is chain.steps[-1] and not premises and self._assumes(claim, k):
                    self.premises, self._unsolved = (*self.premises, found), True
                    self.notes[f"Step {step.number} is assumed, as an equation to solve."] = None
                    continue
                yield claim
                if chain.lead == "⇔" and place == 0 and premises:
                    yield Claim(link(self.scope, step, *premises[-1].sides), (found,))
        for each in self.scope.definitions.values():  # one that is never used is read all the same
            if all(map(self.scope.knows, each.parameters)):
                link(self.scope.without(each.key), self._equals, each.body, each.body, sized=False)

    def _definition(self, chain: Chain) -> Definition | None:
        """A name with a shape is defined too, if it is not being solved for and there is more."""
        step, (left, right) = chain.steps[0], chain.sides[:2]
        new = self.scope.definition_in(left, right) if step.sign in "=≔" else None
        if new and step.sign == "=":
            taken = {*self.symbols.drawn, *(x for each in self.premises for x in each.reader.used)}
            taken |= {*self.scope.symbols} if len(self.chains) == len(chain.steps) == 1 else set()
            with contextlib.suppress(Unreadable):
                taken |= link(self.scope, step, right, right, sized=False).reader.used
            new = None if new.key in {*taken, *self.scope.definitions} else new
        if chain.lead == "where" and not new:
            words = "only a definition can follow where or with. Draw the symbols so instead."
            raise Unreadable(step.sign.start_pos, words)
        return new

    def _define(self, new: Definition, chain: Chain, solved: str) -> Iterator[Claim]:
        """It is false if its shapes do not fit, or if it is to be the solution and is not."""
        step, has_shape = chain.steps[0], new.key in self.scope.symbols and not new.parameters
        if solved:
            yield Claim(link(self.scope, step, self._side(solved), new.body), self.premises, False)
        with contextlib.suppress(Unreadable):  # its arguments need have no shapes as yet
            if (found := link(self.scope, step, chain.sides[not has_shape], new.body)).misfit:
                yield Claim(found)
        self.scope, self._equals = self.scope.defining(new), step
        self.notes[f"Step {step.number} defines {letter_of(new.key).text}."] = None

    def _side(self, key: str) -> Tree:
        return side_of(letter_of(key).latex, self.scope.words)

    def _solved_for(self, chain: Chain, premise: Link) -> str:
        """The premise's w, if the chain starts w = …, ŵ = … or w* = …, and w has its shape."""
        new = self.scope.definition_in(*chain.sides[:2])
        if not new or new.parameters or new.indices or chain.steps[0].sign != "=":
            return ""
        keys = [x for x in (new.key, new.key.split("_")[0]) if x in premise.reader.used]
        fitting = (x for x in keys if x in self.scope.symbols and premise.has_shape_of(x))
        return next(fitting, "")

    def _assumes(self, claim: Claim, k: int) -> bool:
        """Whether the relation that ends chain k is no identity, but an equation to be solved."""
        found, chain, later = claim.link, self.chains[k], self.chains[k + 1 :]
        start = found if claim.first else link(self.scope, found.step, *chain.sides[:2])
        is_zero = ZERO in (found.left.expr, found.right.expr)
        if found.misfit or (has_derivative(start) and not (is_zero and start.reader.stationary)):
            return False
        if not is_zero and (not claim.first or self._is_defined(found)):
            return False
        is_solved = found.sign == "=" and any(self._solved_for(each, found) for each in later)
        set_to_zero = has_derivative(start) and found.sign == "=" and not claim.first
        has_sequel = bool(later) and later[0].lead in ARROWS
        if not (set_to_zero or is_solved or has_sequel or chain.lead in ARROWS):
            return False
        if not search_for(Claim(found), self.symbols).run().failure:
            return False
        if set_to_zero or is_solved:
            return True
        if has_sequel:
            return not self._holds(later[0].steps[0], *later[0].sides[:2])
        if not found.left.axes:  # an equation between numbers is seldom one to solve
            return False
        raise Unreadable(
            found.step.sign.start_pos,
            r"this is not true of all values, and no equation before it is being solved. If it "
            r"comes of a gradient that is 0, write that first. If not, take out the arrow.",
        )

    def _is_defined(self, found: Link) -> bool:
        """Whether it starts with a name that has been defined, as J(w)."""
        name = self.scope.definition_in(*found.sides)
        return name is not None and name.key in self.scope.definitions

    def _holds(self, step: Step, left: Tree, right: Tree) -> bool:
        with contextlib.suppress(Unreadable):
            found = link(self.scope, step, left, right)
            return not found.misfit and search_for(Claim(found), self.symbols).run().holds
        return False

    def may_rest_on_remark(self, step: Step) -> bool:
        """Whether its remark states something, as XᵀX = I, that is not true of all values."""
        formula = re.sub("[<>]", lambda sign: "≤≥"[sign[0] == ">"], step.reason)
        try:
            (said,) = chains(formula, self.scope.words)
            return not self._holds(said.steps[0], *said.sides[:2])
        except (Unreadable, ValueError):
            return bool(step.remark)
