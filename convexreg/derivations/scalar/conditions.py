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
from convexreg.symbolic.expressions import Expr, Relation, as_number
from convexreg.symbolic.indices import index_of


@functools.lru_cache(64)
def _graph(atom: Atom, letters: tuple[tuple[sp.Symbol, float], ...]) -> list[Segment] | None:
    try:
        return formulas.Separable(atom, 1, letters=dict(letters)).graph
    except NoFormulaError:
        return None


def cases_of(piece: LagrangianTerm) -> Cases | None:
    """A parameter of the atom that is written as a letter stays one."""
    op = piece.call.op
    sizes = [k * np.sign(evaluate(k)) for k in op.facts.parameters if as_number(k) is None]
    letters = {sp.Symbol(f"p{j}", positive=True): size for j, size in enumerate(sizes)}
    graph = _graph(op.atom, tuple((symbol, evaluate(size)) for symbol, size in letters.items()))
    return None if graph is None else Cases(graph, piece, letters)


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
