"""slope ∈ c·∂f(argument), case by case, for the KKT conditions of a model."""

from __future__ import annotations

import functools
import itertools

import numpy as np
import sympy as sp

from convexreg.atoms.base import Atom
from convexreg.derivations.lagrange import LagrangianTerm
from convexreg.derivations.optimality import Claim
from convexreg.derivations.scalar import forms, formulas
from convexreg.derivations.scalar.graph import Segment
from convexreg.derivations.scalar.inversion import NoFormulaError, x
from convexreg.symbolic.evaluation import evaluate
from convexreg.symbolic.expressions import Expr, Relation, parameter
from convexreg.symbolic.indices import index_of


@functools.lru_cache(64)
def _graph(atom: Atom, parameters: tuple[Expr, ...]) -> tuple[list[Segment], dict] | None:
    """With what each of its letters stands for."""
    trees = iter(parameters)
    try:
        f = formulas.Separable(atom, 1, lambda values: next(trees, formulas.as_number(values)))
        letters = f.numbers.symbols.items()
        return f.graph, {k: parameter(own) if k.is_positive else own for k, own in letters}
    except NoFormulaError:
        return None


def cases_of(piece: LagrangianTerm) -> Cases | None:
    """A parameter of the atom that is written as a letter stays one."""
    op = piece.call.op
    found = _graph(op.atom, tuple(k for k in op.facts.parameters if np.isfinite(evaluate(k))))
    return found and Cases(found[0], piece, found[1])


class Cases:
    def __init__(
        self, graph: list[Segment], piece: LagrangianTerm, letters: dict[sp.Symbol, Expr]
    ) -> None:
        self.graph, self.weight, self.slope = graph, piece.weight, piece.slopes[0]
        self.argument = piece.call.args[0]
        self.index, self.trees = index_of(self.argument), letters | {x: self.argument}

    def by_argument(self) -> list[Claim]:
        """The slope, for each place where the argument may be."""
        found = []
        for each, case in zip(self.graph, formulas.places(self.graph), strict=True):
            body = self._between(each, "≤") if each.slope is None else self._equation(each)
            links = formulas.bounds(case, x)
            when = [Relation(self._tree(a), sign, self._tree(b)) for a, sign, b in links]
            found.append(Claim(body, when, self.index))
        return found

    def by_slope(self) -> list[Claim]:
        """The argument, wherever the slope determines it."""
        found = []
        for each in (each for each in self.graph if each.least != each.most):
            if each.slope is None:
                body = [Relation(self.argument, "=", self._tree(each.low))]
            else:
                body = self._equation(each)
            found.append(Claim(body, self._between(each, "<"), self.index))
        return found

    def _equation(self, stretch: Segment) -> list[Relation]:
        return [Relation(self.slope, "=", self.weight * self._tree(forms.tidied(stretch.slope)))]

    def _between(self, each: Segment, sign: str) -> list[Relation]:
        low, high = (
            [] if end.is_infinite else [self.weight * self._tree(end)]
            for end in (each.least, each.most)
        )
        return [Relation(a, sign, b) for a, b in itertools.pairwise([*low, self.slope, *high])]

    def _tree(self, expr: sp.Expr) -> Expr:
        return forms.as_tree(expr, self.trees)
