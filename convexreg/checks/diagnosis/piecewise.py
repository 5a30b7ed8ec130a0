"""The prox and the conjugate of any function of one number, as trees of cases. It loads SymPy."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from convexreg.atoms.base import Atom
from convexreg.checks.diagnosis.pieces import T
from convexreg.derivations.scalar import graph
from convexreg.derivations.scalar.entries import BEYOND_SYMPY
from convexreg.derivations.scalar.forms import as_tree
from convexreg.derivations.scalar.formulas import Separable
from convexreg.derivations.scalar.inversion import NoFormulaError
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import Expr
from convexreg.symbolic.statements import AT_LEAST, AT_MOST, CASES, given


def by_cases(atom: Atom, x: Expr, conjugate: bool) -> Iterator[Expr]:
    """First as for an even function, whose two sides take the same slip, and then in full."""
    with contextlib.suppress(NoFormulaError, *BEYOND_SYMPY):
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
