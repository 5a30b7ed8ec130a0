"""A CVXPY problem as a `Primal`, node by node, so that its letters and its matrices stay."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Matrix, dense
from convexreg.core.errors import NotApplicableError
from convexreg.core.formula import Formula
from convexreg.cvx.reader import UnreadableError
from convexreg.cvx.reader.linear import LINEAR
from convexreg.cvx.reader.walk import kind_of
from convexreg.cvx.repairs import without_infinite_bounds
from convexreg.cvx.tree import Node, nodes, operands
from convexreg.derivations.lagrange import Primal
from convexreg.derivations.plain import curved, linear
from convexreg.derivations.plain.letters import Letters, given_name, is_lettered
from convexreg.families.plain.problem import PlainProblem
from convexreg.symbolic.expressions import (
    ONE,
    ZERO,
    Expr,
    Grid,
    Relation,
    Symbol,
    factored,
    index_for,
    variables,
)
from convexreg.symbolic.layout import prose
from convexreg.symbolic.matrices import Shape, is_affine
from convexreg.symbolic.operations import TOTAL, is_call, spread

MOST_ENTRIES = 4_000_000  # of one array of data, which is held as a dense one
MOST_LETTERS = 4  # for multipliers of one kind; more of them get numbers
_SIGNS = {"Inequality": "≤", "NonPos": "≤", "NonNeg": "≥", "Equality": "=", "Zero": "=", "PSD": "⪰"}


class Transcription:
    """A tree of one entry may stand for an array of copies of it. The problem is only read."""

    def __init__(self, problem: PlainProblem) -> None:
        stated = [problem.given_objective.expr, *problem.given_constraints]
        bounds = [end for x in problem.given_variables for end in x.bounds or ()]
        every = nodes(*stated, *(end for end in bounds if isinstance(end, cp.Expression)))
        leaves = [x for x in every if isinstance(x, cp.Variable | cp.Parameter | cp.Constant)]
        self.names = names = Letters(filter(None, map(given_name, leaves)))
        self.place, self._trees = "the objective", dict[int, tuple[Node, Expr]]()
        self.slices: dict[Expr, tuple[Expr, Matrix, Shape]] = {}  # what each is a part of, and how
        alone = all(x.size == 1 for x in problem.given_variables)
        pairs = list(zip(problem.given_variables, problem.names, strict=True))
        self.variables = [self._variable(*pair, "ji"[k > 0], alone) for k, pair in enumerate(pairs)]
        self.primal = primal = Primal(names, self.variables[0], ZERO, sense=problem.sense)
        if not names.is_free("L"):
            primal.letter = Formula("ℒ", r"\mathcal{L}")
        signs = [_SIGNS.get(kind_of(each)) for each in problem.given_constraints]
        counts = {"ν": signs.count("="), "λ": signs.count("≤") + signs.count("≥")}
        names.numbered = {letter for letter, count in counts.items() if count > MOST_LETTERS}
        names.numbered |= {*"aAb"} if names.numbered else set()
        with self._within("the objective"):
            primal.objective = self.tree(stated[0]) * float(problem.sense)
        for k, constraint in enumerate(problem.given_constraints):
            with self._within(f"constraints[{k}]"):
                self.require(constraint)
        for variable, symbol in zip(problem.given_variables, self.variables, strict=True):
            with self._within("a variable's attributes"):
                for constraint in _implied(variable):
                    self.require(constraint)
            if not variables(primal.objective, *(c.relation for c in primal.constraints)).count(
                symbol
            ):
                primal.remarks.append(prose("Nothing depends on @.", symbol.name))
        for leaf in leaves:
            if id(leaf) not in self._trees and is_lettered(leaf):
                name = Formula.words(given_name(leaf) or "a parameter")
                primal.remarks.append(
                    prose(
                        "@ has no letter here: its value is part of a number or of a map.",
                        name,
                    )
                )

    def tree(self, node: Node, user: Node = None) -> Expr:
        """user: the node that takes it, which suggests a letter for data that has none."""
        if id(node) not in self._trees:
            self._trees[id(node)] = node, self._new(node, user)  # the node keeps its id in use
        return self._trees[id(node)][1]

    def whole(self, node: Node, user: Node = None) -> Expr:
        return spread(self.tree(node, user), node.size)

    def broadcast(self, node: Node, shape: Shape, user: Node) -> Expr:
        if node.size in (1, math.prod(shape)):
            return self.tree(node, user)
        return self.tree(cp.broadcast_to(node, shape))

    def require(self, constraint: cp.Constraint) -> None:
        constraint = _where_finite(constraint) if kind_of(constraint) in _SIGNS else constraint
        if not constraint.variables() and constraint.value():
            return
        if (sign := _SIGNS.get(kind_of(constraint))) is None:
            curved.require_cone(self, constraint)
            return
        shape = constraint.shape
        left, right, *_ = (
            *(self.broadcast(x, shape, constraint) for x in operands(constraint)),
            ZERO,
        )
        if sign == "⪰":
            if len(shape) > 2:
                raise UnreadableError("PSD", "it holds several matrices; state one at a time")
            left = linear.as_matrix(self, left, shape)
            sign = "⪰" if left.size > 1 else "≥"
        elif not variables(left):
            left, sign, right = right, {"≤": "≥"}.get(sign, sign), left
        stated = Relation(left, sign, right)
        self.primal.require(stated, {"=": "ν", "⪰": "Z"}.get(sign, "λ"), not _is_auxiliary(stated))

    @contextlib.contextmanager
    def _within(self, place: str) -> Iterator[None]:
        self.place = place
        try:
            yield
        except UnreadableError as error:
            raise NotApplicableError(
                f"The dual cannot be written, because of {error.atom} in {place}: {error.reason}."
            ) from error

    def _variable(self, variable: cp.Variable, known_as: str, letter: str, alone: bool) -> Symbol:
        """alone: the problem's variables are all numbers."""
        name, index = given_name(variable), index_for(variable.shape, letter)
        if name:
            symbol = self.names.named(name, variable.size, index)
        else:
            symbol = self.names.symbol(
                "x" if variable.size > 1 or alone else "t", variable.size, index
            )
            self.names.explain(prose("@ is the variable @", symbol.name, Formula.words(known_as)))
        symmetric = any(variable.attributes[kind] for kind in ("symmetric", "PSD", "NSD", "diag"))
        symbol = dataclasses.replace(symbol, symmetric=symmetric and isinstance(index, Grid))
        self._trees[id(variable)] = variable, symbol
        return symbol

    def _new(self, node: Node, user: Node) -> Expr:
        if isinstance(node, cp.Parameter | cp.Constant):
            return self.data(node, user)
        if node.size == 1 and not node.variables() and not any(map(is_lettered, nodes(node))):
            return ONE * float(np.sum(node.value))
        return (linear.tree if kind_of(node) in LINEAR else curved.tree)(self, node, user)

    def data(self, node: Node, user: Node) -> Expr:
        """A letter for the value of a constant expression."""
        if node.size > MOST_ENTRIES:
            raise UnreadableError(
                "an array",
                f"it has {node.size:,} entries, and derive takes {MOST_ENTRIES:,}. The formulas "
                "do not depend on the size, so derive a smaller problem of the same form",
            )
        values = np.array(dense(node.value), dtype=float).reshape(node.shape)
        if not np.isfinite(values).all():
            raise UnreadableError("a parameter", "it holds an infinity; leave that bound out")
        leaf = node if isinstance(node, cp.Parameter | cp.Constant) else cp.Constant(values)
        return self.names.constant(leaf, values, self._letter(values, kind_of(user)), self.place)

    def _letter(self, values: np.ndarray, role: str) -> str:
        """As in min cᵀx + xᵀPx subject to Ax = b."""
        is_matrix = isinstance(index_for(values.shape, "k"), Grid)
        if values.size == 1 or role == "QuadForm":
            return "P" if is_matrix else "γ"
        if role not in ("MulExpression", "multiply"):
            return "B" if is_matrix else "b"
        if is_matrix:
            return "C" if role == "multiply" and self.place == "the objective" else "A"
        return "y" if np.all(np.abs(values) == 1) else "c" if self.place == "the objective" else "a"


def _where_finite(constraint: cp.Constraint) -> cp.Constraint:
    """An infinite bound is no bound, so those entries are left out."""
    sides = operands(constraint)
    data = [np.broadcast_to(dense(x.value), constraint.shape) for x in sides if not x.variables()]
    if kind_of(constraint) != "Inequality" or not data or (finite := np.isfinite(data[0])).all():
        return without_infinite_bounds(constraint)
    if not finite.any():
        return cp.Constant(0) <= 1
    left, right = (
        cp.broadcast_to(x, finite.shape)[finite] if x.variables() else cp.Constant(data[0][finite])
        for x in sides
    )
    return left <= right


def _is_auxiliary(stated: Relation) -> bool:
    """Whether a textbook rids the dual of its multiplier: a sign, a norm's limit, or 1ᵀx = 1."""
    if stated.sign == "=":
        return is_call(stated.left, TOTAL) and not variables(stated.right)
    is_sign = isinstance(factored(stated.left)[1], Symbol) and stated.right == ZERO
    return is_sign or not is_affine(stated.excess)


def _implied(x: cp.Variable) -> Iterator[cp.Constraint]:
    """What its attributes ask for, other than symmetry."""
    given = x.attributes
    if given["diag"] or given["sparsity"] is not False:
        outside = np.ones(x.shape)
        outside[np.diag_indices(x.shape[0]) if given["diag"] else tuple(x.sparse_idx)] = 0
        yield cp.multiply(outside, x) == 0
    if given["nonneg"] or given["pos"]:
        yield x >= 0
    if given["nonpos"] or given["neg"]:
        yield x <= 0
    if given["PSD"] or given["NSD"]:
        yield cp.PSD(x if given["PSD"] else -x)
    if given["bounds"] is not None:
        low, high = (end if isinstance(end, cp.Expression) else dense(end) for end in x.bounds)
        yield from (x >= low, x <= high)
