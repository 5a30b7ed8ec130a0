"""Takes a tree apart as a reader would, and puts it together again with other parts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from convexreg.symbolic.expressions import (
    MATMUL,
    ONE,
    OVER,
    TIMES,
    Call,
    Expr,
    Operation,
    Sum,
    added,
    as_number,
    factored,
    matmul,
    nodes,
    over,
    parameter,
    summed,
    terms,
    times,
)
from convexreg.symbolic.operations import DOT, TRANSPOSE, dot, transposed


@functools.lru_cache(4096)  # a search asks again for each change that it tries
def parts(expr: Expr) -> tuple[Expr, ...]:
    """A call's arguments, a sum's terms, or a term's number, parameters and node."""
    if isinstance(expr, Call):
        return expr.args
    if not isinstance(expr, Sum):
        return ()
    if len(expr.terms) != 1:
        return tuple(summed([term]) for term in expr.terms)
    found = tuple(part for part, _ in factors(expr))
    return () if found == (expr,) or as_number(expr) is not None else found


@functools.lru_cache(4096)
def factors(term: Expr) -> list[tuple[Expr, float]]:
    """Each with its power. Their product is the term, but for its sign."""
    factor, node = factored(term)
    named = [(parameter(symbol), float(power)) for symbol, power in factor.powers]
    every = [(ONE * abs(factor.number), 1.0), *named, (node, 1.0)]
    return [pair for pair in every if pair[0] is not ONE]


def with_parts(expr: Expr, new: Sequence[Expr]) -> Expr:
    if isinstance(expr, Call):
        if tidy := expr.op.tidied or _TIDY.get(expr.op):
            return tidy(*new)
        return expr.op(*new, groups=expr.groups, size=expr.size)
    if len(terms(expr)) > 1:
        return added(new)
    whole = ONE * float(np.sign(factored(expr)[0].number))
    for part, (_, power) in zip(new, factors(expr), strict=True):
        whole = whole * part**power if power > 0 else whole / part**-power
    return whole


def with_part(expr: Expr, k: int, new: Expr) -> Expr:
    old = parts(expr)
    return with_parts(expr, (*old[:k], new, *old[k + 1 :]))


def all_parts(expr: Expr) -> Iterator[Expr]:
    """Itself, its parts, and theirs."""
    yield expr
    for part in parts(expr):
        yield from all_parts(part)


def named_numbers(expr: Expr) -> list[Expr]:
    sums = (node for node in nodes(expr) if isinstance(node, Sum))
    found = (symbol for each in sums for factor, _ in each.terms for symbol, _ in factor.powers)
    return [parameter(symbol) for symbol in dict.fromkeys(found)]


def substituted(expr: Expr, changes: Mapping[Expr, Expr]) -> Expr:
    """All the changes at once."""
    if expr in changes:
        return changes[expr]
    new = tuple(substituted(part, changes) for part in parts(expr))
    return expr if new == parts(expr) else with_parts(expr, new)


_TIDY: dict[Operation, Callable[..., Expr]] = {
    TIMES: times,
    OVER: over,
    MATMUL: matmul,
    DOT: dot,
    TRANSPOSE: transposed,
}
