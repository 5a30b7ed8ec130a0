"""Goes through a text's relations, and tells definitions and assumed equations from claims."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.checks.steps.search import MOST_WORK, Search, Statement, Values
from convexreg.checks.steps.symbols import Symbols
from convexreg.symbolic import calculus
from convexreg.symbolic.evaluation import JITTER
from convexreg.symbolic.expressions import ZERO, Expr, nodes
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.chains import Chain, chains
from convexreg.symbolic.latex.links import Link, link
from convexreg.symbolic.latex.reader import Reader
from convexreg.symbolic.latex.scope import Definition, bare_letters
from convexreg.symbolic.latex.spellings import GREEK
from convexreg.symbolic.latex.syntax import leaves, letter_of, lone
from convexreg.symbolic.latex.tokens import Unreadable

_NEWTON_STEPS = 15
_SOLVED = 1e-7  # a relative step or residual at which an equation counts as solved


class Claim(NamedTuple):
    """A relation that is to hold wherever the premises do. It may be the first of its chain."""

    link: Link
    premises: tuple[Link, ...] = ()
    first: bool = True


class Derivation:
    """notes: what was defined, assumed, or read in one of several ways."""

    def __init__(self, text: str, symbols: Symbols) -> None:
        self.symbols = symbols
        names = (part for key in symbols.names for part in key.split("_")[:1])
        self.words = {*names, *functions.NAMES, *GREEK, "argmin", "argmax", "arg"}
        self.chains = chains(text, self.words)
        self.scope = symbols.scope(bare_letters(x for each in self.chains for x in each.tokens))
        self.premises: tuple[Link, ...] = ()
        self.notes: dict[str, None] = {}

    def claims(self) -> Iterator[Claim]:
        for k, chain in enumerate(self.chains):
            # A line that starts with a derivative works it out afresh.
            fresh = not chain.lead and bool({*leaves(chain.sides[0])[:1]} & {"∇", "∂", "d"})
            premises = () if fresh else self.premises
            for place, step in enumerate(chain.steps):
                if place == 0 and (new := self._definition(chain)):
                    yield from self._define(new, chain)
                    continue
                found = link(self.scope, step, *chain.sides[place : place + 2])
                self.notes |= found.reader.notes
                claim = Claim(found, premises, first=place == 0)
                if step is chain.steps[-1] and not premises and self._assumes(claim, k):
                    self.premises = (*self.premises * fresh, found)
                    self.notes[f"Step {step.number} is assumed, as an equation to solve."] = None
                    continue
                yield claim
                if chain.lead == "⇔" and place == 0 and premises:
                    yield Claim(link(self.scope, step, *premises[-1].sides), (found,))

    def _definition(self, chain: Chain) -> Definition | None:
        """A name with a shape is defined too, if it stands alone and is not being solved for."""
        step, (left, right) = chain.steps[0], chain.sides[:2]
        new = self.scope.definition_in(left, right) if step.sign in "=≔" else None
        if new and step.sign == "=":
            taken = {*self.symbols.drawn, *(x for each in self.premises for x in each.reader.used)}
            with contextlib.suppress(Unreadable):
                taken |= link(self.scope, step, right, right).reader.used
            new = None if new.key in {*taken, *self.scope.definitions} else new
        if chain.lead == "where" and not new:
            words = "only a definition can follow where or with. Draw the symbols so instead."
            raise Unreadable(step.sign.start_pos, words)
        return new

    def _define(self, new: Definition, chain: Chain) -> Iterator[Claim]:
        """It is false only if its shapes do not fit. Its arguments need have none as yet."""
        step, has_shape = chain.steps[0], new.key in self.scope.symbols and not new.parameters
        with contextlib.suppress(Unreadable):
            if (found := link(self.scope, step, chain.sides[not has_shape], new.body)).misfit:
                yield Claim(found)
        self.scope = self.scope.defining(new)
        self.notes[f"Step {step.number} defines {letter_of(new.key).text}."] = None

    def _assumes(self, claim: Claim, k: int) -> bool:
        """Whether the relation that ends chain k is no identity, but an equation to be solved."""
        found, later = claim.link, self.chains[k + 1 :]
        is_zero = ZERO in (found.left.expr, found.right.expr)
        plain = (
            claim.first and not has_derivative(found) and not self.scope.definition_in(*found.sides)
        )
        start = link(self.scope, found.step, *[self.chains[k].sides[0]] * 2) if is_zero else found
        set_to_zero = is_zero and start.reader.stationary and found.sign == "=" and not claim.first
        solved = (
            self._name_of(each) in found.reader.used & {*self.scope.symbols} for each in later
        )
        followed = any(each.lead in ("⇒", "⇔") for each in later[:1]) or (
            found.sign == "=" and any(solved)
        )
        if found.misfit or not (set_to_zero or (followed and (is_zero or plain))):
            return False
        if has_derivative(start) and not start.reader.stationary:
            return False
        return search_for(Claim(found), self.symbols).run().failure is not None

    def _name_of(self, chain: Chain) -> str:
        """The key of its left side, if that is one name."""
        factor = lone(chain.sides[0])
        if not factor or not all(each.may_be_label for each in factor.scripts):
            return ""
        return Reader(self.scope, {}).key_of(factor)[0]


def has_derivative(found: Link) -> bool:
    return any(map(calculus.has_derivative, nodes(found.left.expr, found.right.expr)))


def computed(found: Link, trees: Sequence[Expr], values: Values) -> list[Any]:
    """NaN where they are undefined."""
    named = {_text(key): _squeezed(x) for key, x in values.items()}
    try:
        return [np.asarray(found.value(each, values | named), dtype=float) for each in trees]
    except (ArithmeticError, IndexError, ValueError, TypeError):
        return [np.nan] * len(trees)


@functools.cache
def _text(key: str) -> str:
    return letter_of(key).text


def _squeezed(x: Any) -> Any:
    return x[()] if isinstance(x, np.ndarray) else x


def search_for(claim: Claim, symbols: Symbols) -> Search:
    found, links = claim.link, (claim.link, *claim.premises)
    trees = {each: each.compared(each.left.expr, each.right.expr) for each in links}
    keys = [key for key in symbols.names if any(key in each.reader.used for each in links)]
    fixed = max((x for key in keys for x in symbols.shapes[key] if isinstance(x, int)), default=1)

    @functools.cache
    def work(length: int) -> int:
        each = [sum(calculus.cost(x, max(length, fixed)) for x in trees[one]) for one in links]
        return each[0] + 10 * length * sum(each[1:])

    if work(3) > MOST_WORK:
        words = "this step has too many sums and derivatives within each other. Split it."
        raise Unreadable(found.step.sign.start_pos, words)
    statement = Statement(
        found.sign,
        keys,
        lambda values: tuple(computed(found, trees[found], values)),
        work,
        tame=any(map(has_derivative, links)) or bool(claim.premises),
    )
    if not claim.premises:
        return Search(symbols, statement)
    premises = {each: trees[each] for each in claim.premises}
    for unknowns in itertools.islice(_unknowns(claim.premises, symbols), 20):
        settled = functools.partial(_settled, premises, unknowns)
        search = Search(symbols, statement._replace(settled=settled))
        if any(search.values(x) is not None for x in itertools.islice(search.points(), 12)):
            return search
    words = "no values were found that meet this, so what follows from it cannot be checked."
    raise Unreadable(claim.premises[-1].step.sign.start_pos, words)


def _unknowns(premises: Sequence[Link], symbols: Symbols) -> Iterator[list[str]]:
    """A symbol to solve each equation for. One of the equation's own shape is the likeliest."""

    def candidates(premise: Link) -> list[str]:
        scope, axes = premise.reader.scope, premise.left.axes or premise.right.axes
        axes = [x.dimension for x in premise.reader.free.values()] + axes
        axes = [premise.reader.algebra.resolved(each) for each in axes]

        def unlikely(key: str) -> tuple[bool, bool, int]:
            term = scope.symbols[key]
            return key in symbols.positive, term.axes != axes, term.size

        used = (key for key in symbols.names if key in premise.reader.used)
        return sorted((key for key in used if key not in symbols.drawn), key=unlikely)

    every = itertools.product(*(candidates(each) for each in premises if each.sign == "="))
    return (list(dict.fromkeys(each)) for each in every)


def _settled(
    premises: dict[Link, tuple[Expr, Expr]], unknowns: list[str], values: Values
) -> Values | None:
    """By Newton's method. Under jitter it takes one step, which shows how firm the solution is."""
    ends = np.cumsum([np.size(values[key]) for key in unknowns])

    def at(x: Any) -> Values:
        parts = zip(unknowns, np.split(x, ends), strict=False)
        return values | {key: part.reshape(np.shape(values[key])) for key, part in parts}

    def gaps(at: Values, signs: str) -> Any:
        sides = {
            each: computed(each, premises[each], at) for each in premises if each.sign in signs
        }
        each = (np.ravel(b - a if x.sign == "≥" else a - b) for x, (a, b) in sides.items())
        return np.concatenate([[0.0], *each])

    x = np.concatenate([[], *(np.ravel(values[key]) for key in unknowns)])
    for _ in range(_NEWTON_STEPS if unknowns else 0):
        residuals = gaps(at(x), "=")
        try:
            slopes = calculus.differences(lambda z: gaps(at(z), "="), x, 1e-4).T
        except ValueError:  # it is undefined at some of the points only
            return None
        if not np.isfinite(slopes).all() or not np.isfinite(residuals).all():
            return None
        move = np.linalg.lstsq(slopes, residuals, rcond=_SOLVED)[0]
        x = x - move
        if JITTER in values:
            return at(x)
        if np.abs(move).max() <= _SOLVED**1.25 * (1 + np.abs(x).max()):
            if np.abs(residuals).max() > _SOLVED:
                return None
            break
    else:
        if unknowns:
            return None
    return at(x) if gaps(at(x), "≤≥").max() <= 0 else None
