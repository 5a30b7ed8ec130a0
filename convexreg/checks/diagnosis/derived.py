"""A prox or a conjugate that `derive` works out, as a tree to look for slips in."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from convexreg.atoms.base import Atom
from convexreg.checks.diagnosis.pieces import T
from convexreg.composite.entrywise import one_function_each
from convexreg.core.errors import ConvergenceError
from convexreg.derivations import proxes, subjects
from convexreg.derivations.calculus import VectorFunction
from convexreg.derivations.scalar import graph
from convexreg.derivations.scalar.entries import BEYOND_SYMPY
from convexreg.derivations.scalar.forms import as_tree
from convexreg.derivations.scalar.formulas import Separable
from convexreg.derivations.scalar.inversion import NoFormulaError
from convexreg.penalties.base import Penalty
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import Expr
from convexreg.symbolic.rewriting import substituted
from convexreg.symbolic.statements import AT_LEAST, AT_MOST, CASES, COMPARISONS, compared, given


def formulas(penalty: Penalty, p: int, x: Expr, conjugate: bool) -> Iterator[Expr]:
    """Of x. None is to be believed until it gives true answers."""
    with contextlib.suppress(ValueError, ConvergenceError, NoFormulaError, *BEYOND_SYMPY):
        subject = subjects.of_penalty(penalty, p)
        if subject.terms.size == p and (atom := one_function_each(subject.terms.terms, p)):
            yield from _by_cases(atom, x, conjugate)
        f = VectorFunction(subject)
        if not conjugate:
            of = proxes.ProxProblem(f, f.points()[0])
            trees = (offer.tree for rule in proxes.RULES for offer in rule(of) if offer.tree)
            yield from (substituted(tree, {of.v: x, of.t: T}) for tree in trees)
        elif not f.others and all(each.sign in COMPARISONS for each in f.domain):
            yield substituted(given(f.value, *map(compared, f.domain)), {f.z: x})


def _by_cases(atom: Atom, x: Expr, conjugate: bool) -> Iterator[Expr]:
    """First as for an even function, whose two sides take the same slip, and then in full."""
    f = Separable(atom, 1)
    cases = (graph.conjugate if conjugate else graph.prox)(f.graph, f.numbers)
    right_half = [case for case in cases if f.numbers.at(case.high) > 0]
    for some, point in ((right_half, ops.ABS(x)), (cases, x))[not right_half :]:
        value, *domain = _nested(some, point, bounded_below=point is x)
        if conjugate:
            yield given(ops.total(value), *domain)
        else:
            yield value if point is x else ops.SIGN(x) * value


def _nested(cases: Sequence[graph.Case], x: Expr, bounded_below: bool) -> list[Expr]:
    """The value, and the conditions under which it is finite."""

    def tree(formula: object) -> Expr:
        return as_tree(formula, {graph.v: x, graph.z: x, graph.t: T})

    value, domain = tree(cases[-1].formula), []
    for case in cases[-2::-1]:
        value = CASES(AT_MOST(x, tree(case.high)), tree(case.formula), value)
    if bounded_below and not cases[0].low.is_infinite:
        domain.append(AT_LEAST(x, tree(cases[0].low)))
    if not cases[-1].high.is_infinite:
        domain.append(AT_MOST(x, tree(cases[-1].high)))
    return [value, *domain]
