"""Reads what runs over an index, as Σᵢ does, or over the outcomes of random symbols, as E does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from convexreg.core.formula import Formula
from convexreg.symbolic import calculus
from convexreg.symbolic.expressions import ONE, ZERO, Expr, nodes
from convexreg.symbolic.latex import functions
from convexreg.symbolic.latex.algebra import Shaped
from convexreg.symbolic.latex.names import Index
from convexreg.symbolic.latex.syntax import (
    Factor,
    Node,
    Script,
    factors,
    items,
    lone,
    place,
)
from convexreg.symbolic.latex.tokens import Unreadable

if TYPE_CHECKING:
    from convexreg.symbolic.latex.reader import Reader

SIGNS = {"∑": "Σ", "∏": "Π", "max": "max", "min": "min"}


def moment(reader: Reader, factor: Factor, rest: list[Factor]) -> Shaped:
    """An expectation, a variance or a covariance, over all the random symbols."""
    if not reader.scope.random:
        raise Unreadable(factor.at, 'say which symbols are random, as in random=["epsilon"].')
    if factor.scripts or not rest:
        raise Unreadable(factor.at, r"write it as \mathbb{E}[…] or \mathrm{Var}(…).")
    inside, is_mean = rest.pop(0), factor.name[0] == "𝔼"
    if inside.kind != "brackets":
        listed, scripts = [[inside]], inside.scripts[:0]
    else:
        listed, scripts = [factors(each) for each in items(inside.atom)], inside.scripts
    reaches = factor.name == "𝔼" and (scripts or (rest and inside.kind != "brackets"))
    if reaches or len(listed) > 1 + (factor.name.lower() == "cov"):
        raise Unreadable(factor.at, "it is not clear what this is of. Put square brackets.")
    args = [reader.product(each) for each in listed]
    whole = args[0]
    if not is_mean:
        first, last = (
            reader.algebra.added(x, _mean(reader, x).scaled(-ONE)) for x in args[:1] + args[-1:]
        )
        whole = reader.algebra.product([first, last.transposed])
    word = "E" if is_mean else factor.name
    slots = ", ".join(f"@{k + 1}" for k in range(len(args)))
    name = Formula(word, rf"\mathrm{{{word}}}") + f"[{slots}]"
    return reader.scripted(
        functions.named(name, _mean(reader, whole), *(x.expr for x in args)), scripts
    )


def _mean(reader: Reader, term: Shaped) -> Shaped:
    for key, moments in reader.scope.random.items():
        if (symbol := reader.scope.symbols[key]).expr in nodes(term.expr):
            deviation, *mean = (x.expr for x in reader.own(moments, 0))
            zero = reader.algebra.whole(symbol._replace(expr=ZERO)).expr
            term = term.under(calculus.expectation(symbol.expr), *mean or [zero], deviation)
    return term


def over_an_index(reader: Reader, factor: Factor, body: list[Factor]) -> Shaped:
    sign, below, above = SIGNS[factor.name], factor.script("_"), factor.script("^")
    letters, first, conditions = [], None, []
    for each in items(below.node) if below else ():
        if getattr(each, "data", "") != "condition":
            letters += factors(each)
        elif each.children[1] == "=" and len(each.children) == 3:
            letters, first = letters + factors(each.children[0]), reader.number(each.children[2])
        elif each.children[1::2] == ["≤", "≤"]:
            low, letter, high = each.children[::2]
            letters, first, above = (
                letters + factors(letter),
                reader.number(low),
                Script("^", high),
            )
        elif (
            each.children[1] == "∈"
            and (n := lone(each.children[2]))
            and len(items(n.atom)) == 1
            and n.kind == "brackets"
        ):
            letters, above = letters + factors(each.children[0]), Script("^", items(n.atom)[0])
        elif sign == "Σ" and each.children[1] in "≠<>≤≥":
            conditions.append(each)
        else:
            raise Unreadable(place(each), "these limits cannot be read.")
    if conditions and not letters:
        letters = list(_new_letters(reader, conditions[0]))
    for each in letters:
        if len(each.name) != 1 or each.scripts or each.accents or each.name in reader.scope.symbols:
            words = f"{factor.name} is read only over an index, such as i. To check a minimizer"
            raise Unreadable(each.at, words + ", write that the gradient is 0 there.")
    indices = {each.name: reader.index(each.name, each.at) for each in letters}
    free = set(reader.free)
    with reader.indexed(indices):
        term = reader.product(body)
        for each in conditions:
            term = term.scaled(reader.number(each))
    if not indices:  # as in Σ|βⱼ|
        indices = {name: reader.free.pop(name) for name in sorted(reader.free.keys() - free)}
        reader.free_here -= set(indices)
        if len(indices) != 1:
            raise Unreadable(factor.at, r"say which index this runs over, as in \sum_i.")
    reader.bound_here |= set(indices)
    for index in reversed(indices.values()):
        term = _run_through(reader, sign, index, term, first, above)
    return term


def _new_letters(reader: Reader, condition: Node) -> Iterator[Factor]:
    """Σ_{k≠j} runs over k, and over j too unless j is in use."""
    letters = [x for side in condition.children[::2] if (x := lone(side)) and x.name]
    in_use = {*reader.indices, *reader.free, *reader.scope.dimensions}
    return (x for k, x in enumerate(letters) if x.name not in in_use or (not k and not in_use))


def _run_through(
    reader: Reader, sign: str, index: Index, term: Shaped, first: Expr | None, above: Script | None
) -> Shaped:
    limit = lone(above.node) if above else None
    alone = reader.algebra.resolved(index.dimension) == index.dimension  # no entry has it
    names = [] if not limit or limit.scripts else [limit.name, limit.name.swapcase()]
    if name := next((x for x in names if x in reader.scope.dimensions), None):
        reader.runs_to(index, (name,), f"the sum runs to {name}")
        last = reader.scope.dimensions[name].expr
    else:
        last = reader.number(above.node) if above else index.last
        if above and alone:  # its own dimension is then of no use
            reader.algebra.same(index.dimension, ("1", "1"))
    partial = first not in (None, ONE) or (above is not None and name is None)
    op = calculus.over_index(sign, index.expr, partial or alone)
    return term.under(op, ONE if first is None else first, last)
