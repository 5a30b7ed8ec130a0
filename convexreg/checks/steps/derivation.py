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
_EQUATION_OR_SLIP = (
    "this is not true of all values. Is it an equation to solve? If so, write it alone, with "
    r"\Rightarrow before the next line. If not, check it with no arrow and no line after it."
)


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
            if new := self._definition(chain):
                yield from self._define(new, chain, solved)
            steps = list(enumerate(chain.steps))[bool(new) :]
            links = [link(self.scope, step, *chain.sides[j : j + 2]) for j, step in steps]
            equation = None if premises or not links else self._equation(links, k)
            for found in links:
                self.notes |= found.reader.notes
                if remark := found.step.remark:
                    self.notes[f'The remark "{remark}" was not checked.'] = None
                if found is not equation:
                    yield Claim(found, premises, first=found.step is chain.steps[0])
            if equation:
                self.premises, self._unsolved = (*self.premises, equation), True
                self.notes[f"Step {equation.step.number} is assumed, as an equation to solve."] = (
                    None
                )
            if chain.lead == "⇔" and premises and links and not new:
                yield Claim(link(self.scope, chain.steps[0], *premises[-1].sides), (links[0],))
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
        """The premise's w, if the chain has w, ŵ or w* alone at one end, and w has its shape."""
        names = map(self.scope.definition_in, (chain.sides[0], chain.sides[-1]), chain.sides[1::-1])
        plain = (x.key for x in names if x and not x.parameters and not x.indices)
        keys = (x for key in plain for x in (key, key.split("_")[0]) if x in premise.reader.used)
        fitting = (x for x in keys if x in self.scope.symbols and premise.has_shape_of(x))
        return next(fitting, "") if chain.steps[0].sign == "=" else ""

    def _equation(self, links: list[Link], k: int) -> Link | None:
        """The relation of chain k that is no identity, but an equation to be solved."""
        chain, later = self.chains[k], self.chains[k + 1 :]
        has_arrow = bool(later) and later[0].lead in ARROWS
        zeros = [x for x in (links[-1], links[0]) if ZERO in (x.left.expr, x.right.expr)]
        is_solved = links[0].sign == "=" and any(self._solved_for(x, links[0]) for x in later)
        if any(each.misfit for each in links):
            return None
        if any(map(has_derivative, links)):  # a gradient is set to 0, or else only worked out
            is_set = any(each.reader.stationary for each in links)
            goes_on = has_arrow or is_solved or (links[1:] and links[-1].sign == "=")
            return next(filter(self._fails, zeros[:1] if is_set and goes_on else []), None)
        is_plain = len(links) == len(chain.steps) and not self._is_defined(links[0])
        candidates = zeros[:1] or links * (is_plain and (is_solved or len(links) == 1))
        may_be = later or chain.lead in ARROWS
        if not may_be or not (failing := [*filter(self._fails, candidates)]):
            return None
        found, *others = failing
        if is_solved and not others:
            return found
        if not others and later and self._holds(later[0]):
            return None  # nothing rests on it, and so an arrow means "therefore"
        if not others and has_arrow:
            return found
        # An equation between numbers is seldom one to solve.
        is_used = found.left.axes and later and self._holds(later[0], found)
        if others or is_used or (found.left.axes and chain.lead in ARROWS):
            raise Unreadable(found.step.sign.start_pos, _EQUATION_OR_SLIP)
        return None

    def _fails(self, found: Link) -> bool:
        return search_for(Claim(found), self.symbols).run().failure is not None

    def _is_defined(self, found: Link) -> bool:
        """Whether it starts with a name that has been defined, as J(w)."""
        name = self.scope.definition_in(*found.sides)
        return name is not None and name.key in self.scope.definitions

    def _holds(self, chain: Chain, *premises: Link) -> bool:
        """Of its first relation."""
        with contextlib.suppress(Unreadable):
            found = link(self.scope, chain.steps[0], *chain.sides[:2])
            return not found.misfit and search_for(Claim(found, premises), self.symbols).run().holds
        return False

    def may_rest_on_remark(self, step: Step) -> bool:
        """Whether its remark states something, as XᵀX = I, that is not true of all values."""
        formula = re.sub("[<>]", lambda sign: "≤≥"[sign[0] == ">"], step.reason)
        try:
            (said,) = chains(formula, self.scope.words)
            return not self._holds(said)
        except (Unreadable, ValueError):
            return bool(step.remark)
