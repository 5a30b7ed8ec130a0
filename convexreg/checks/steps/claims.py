"""A relation as a statement to be searched, at values that meet the equations that it assumes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from convexreg.checks.steps.search import MOST_WORK, Search, Statement, Values
from convexreg.checks.steps.symbols import Symbols
from convexreg.symbolic import calculus
from convexreg.symbolic.evaluation import JITTER
from convexreg.symbolic.expressions import nodes
from convexreg.symbolic.latex.links import Link
from convexreg.symbolic.latex.tokens import Unreadable

_NEWTON_STEPS = 15
_SOLVED = 1e-7  # a relative step or residual at which an equation counts as solved


class Claim(NamedTuple):
    """A relation that is to hold wherever the premises do. It may be the first of its chain."""

    link: Link
    premises: tuple[Link, ...] = ()
    first: bool = True


def has_derivative(found: Link) -> bool:
    return any(map(calculus.has_derivative, nodes(found.left.expr, found.right.expr)))


def search_for(claim: Claim, symbols: Symbols) -> Search:
    found, links = claim.link, (claim.link, *claim.premises)
    keys = [key for key in symbols.names if any(key in each.reader.used for each in links)]
    fixed = max((x for key in keys for x in symbols.shapes[key] if isinstance(x, int)), default=1)

    @functools.cache
    def work(length: int, axes: int = 1) -> int:
        """axes: the most that a symbol has which is solved for."""
        each = [sum(calculus.cost(x, max(length, fixed)) for x in one.compared) for one in links]
        return each[0] + 20 * max(length, fixed) ** axes * sum(each[1:])

    if work(3) > MOST_WORK:
        words = "this step has too many sums and derivatives within each other. Split it."
        raise Unreadable(found.step.sign.start_pos, words)
    statement = Statement(
        found.sign,
        keys,
        lambda values: found.values(values),
        work,
        tame=any(map(has_derivative, links)) or bool(claim.premises),
    )
    if not claim.premises:
        return Search(symbols, statement)
    for unknowns in itertools.islice(_unknowns(claim.premises, symbols), 20):
        settled = functools.partial(_settled, claim.premises, unknowns)
        axes = max((len(symbols.shapes[key]) for key in unknowns), default=0)
        solving = statement._replace(settled=settled, work=functools.partial(work, axes=axes))
        search = Search(symbols, solving)
        if any(search.values(x) is not None for x in itertools.islice(search.points(), 12)):
            return search
    words = "no values were found that meet this, so what follows from it cannot be checked."
    raise Unreadable(claim.premises[-1].step.sign.start_pos, words)


def _unknowns(premises: Sequence[Link], symbols: Symbols) -> Iterator[list[str]]:
    """A symbol to solve each equation for. One of the equation's own shape is the likeliest."""

    def candidates(premise: Link) -> list[str]:
        def unlikely(key: str) -> tuple[bool, bool, int]:
            return key in symbols.positive, not premise.has_shape_of(key), len(symbols.shapes[key])

        used = (key for key in symbols.names if key in premise.reader.used)
        return sorted((key for key in used if key not in symbols.drawn), key=unlikely)

    every = itertools.product(*(candidates(each) for each in premises if each.sign == "="))
    return (list(dict.fromkeys(each)) for each in every)


def _settled(premises: Sequence[Link], unknowns: list[str], values: Values) -> Values | None:
    """By Newton's method. Under jitter it takes one step, which shows how firm the solution is."""
    ends = np.cumsum([np.size(values[key]) for key in unknowns])

    def at(x: Any) -> Values:
        parts = zip(unknowns, np.split(x, ends), strict=False)
        return values | {key: part.reshape(np.shape(values[key])) for key, part in parts}

    def gaps(at: Values, signs: str) -> Any:
        sides = {each: each.values(at) for each in premises if each.sign in signs}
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
