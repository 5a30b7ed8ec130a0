"""CVXPY's convex and concave functions, and its cones, as trees.

The reader takes one function at a time, with new columns standing in for its operands. So its rules
and the lowering's serve here too, while the operands keep their letters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.eigenvalues import Eigenvalues
from convexreg.atoms.interval import Interval
from convexreg.atoms.linear import Linear
from convexreg.atoms.spectral import Spectral
from convexreg.atoms.square import Square
from convexreg.composite import Term
from convexreg.core.arrays import Array
from convexreg.cvx.reader import UnreadableError
from convexreg.cvx.reader.affine import Affine
from convexreg.cvx.reader.graph import FREE, Graph, Step
from convexreg.cvx.reader.walk import Walk, kind_of
from convexreg.cvx.tree import Node, nodes, operands, parts
from convexreg.derivations.blocks import RaggedTerm
from convexreg.derivations.lagrange import Primal
from convexreg.derivations.lowering import Lowering, bounded, values
from convexreg.derivations.plain.letters import is_lettered
from convexreg.derivations.plain.linear import as_matrix, unflattened
from convexreg.symbolic.evaluation import evaluate
from convexreg.symbolic.expressions import (
    ZERO,
    Call,
    Expr,
    as_factor,
    as_number,
    factored,
    rebuilt,
)
from convexreg.symbolic.facts.matrices import OfMatrix, OfSymmetric, QuadraticForm, matrix_power
from convexreg.symbolic.facts.record import applied, facts_of, has_facts
from convexreg.symbolic.matrices import is_symmetric, product, symmetric_part
from convexreg.symbolic.names import blank
from convexreg.symbolic.operations import spread, total

if TYPE_CHECKING:
    from convexreg.derivations.plain.transcription import Transcription

INVERTIBLE = 1e-7  # the least eigenvalue of a matrix with a diagonal of ones, for P⁻¹ to be of use
_NORMS = "Pnorm", "PnormApprox"
_ORDER_FREE = *_NORMS, "norm1", "norm_inf", "quad_over_lin", "max", "min", "log_sum_exp"
_READ_TOGETHER = *_NORMS, "abs", "maximum"  # with the function around them, as in ‖x‖₂² or (x)₊²
_WEIGHTED_BY_DATA = "dotsort", "MatrixFrac"  # their rules need the numbers


def tree(source: Transcription, node: Node, user: Node) -> Expr:
    rule = RULES.get(kind_of(node))
    if rule and (found := rule(source, node, *operands(node))) is not None:
        return found
    if kind_of(node) in _ORDER_FREE and node.axis is None:
        node = node.copy([unflattened(node.args[0]), *node.args[1:]])
    if node.variables():
        return _Reading(source, node).tree()
    try:
        return _of_constants(source, node)
    except UnreadableError:
        return source.data(node, user)


def require_cone(source: Transcription, cone: cp.Constraint) -> None:
    """As an inequality between functions, such as ‖x‖₂ ≤ t."""
    _Reading(source, cone).tree()


def _of_constants(source: Transcription, node: Node) -> Expr:
    """It needs no conjugate and no new variable, so only its formula is kept."""
    given = {id(x): x for x in operands(node) if as_number(source.tree(x, node)) is None}
    blanks = {key: cp.Variable(x.shape) for key, x in given.items()}
    standing = {id(blanks[key]): source.whole(x) for key, x in given.items()}
    try:
        copy = node.copy([blanks.get(id(x), x) for x in operands(node)])
    except (ValueError, TypeError) as error:  # that operand has to be a constant
        raise UnreadableError(kind_of(node), str(error)) from error
    if kind_of(node) in (*_WEIGHTED_BY_DATA, "QuadForm") or not given:
        raise UnreadableError(kind_of(node), "it has no formula in its data")
    unused = Primal(source.names, source.primal.w, ZERO)  # for the limits of its domain
    found = _Reading(source, copy, standing, unused).tree()
    return rebuilt(found, lambda x: x.definition or x if isinstance(x, Call) else x)


class _Reading(Lowering):
    """Of one function or cone. Its `variables` are the trees that the graph's columns stand for."""

    def __init__(
        self,
        source: Transcription,
        root: Node,
        standing: dict[int, Expr] | None = None,
        primal: Primal | None = None,
    ) -> None:
        self.source, self.root, self.primal = source, root, primal or source.primal
        self.names, self.x, self.variables = source.names, blank("x", size=0), []
        walk, self.operands = Walk(cp.Variable()), []
        for node, user in self._stand_ins(root):
            own = (standing or {}).get(id(node)) or source.whole(node, user)
            self.operands.append((own, walk.stand_in(node).matrix.indices))
        self.result = Affine.of(0.0)
        if isinstance(root, cp.Constraint):
            walk.require(root)
        else:
            self.result = Affine.of(walk.value(root))
        self.graph, self.size = walk.graph, walk.graph.size

    def tree(self) -> Expr:
        graph, conditions = self.graph, self._conditions()
        settings = [x for x in parts(self.root)[len(operands(self.root)) :] if x.size == 1]
        if kind_of(self.root) in ("huber", "HuberAtom"):
            self.source.names.standing = {float(x.value): self.source.tree(x) for x in settings}
        outer = _columns(graph, [self.result, *(each.argument for each in conditions)])
        inner = np.zeros(self.size, dtype=bool)  # the columns that a function takes
        steps: list[Step] = []
        for step in reversed(graph.steps):
            if (outer | inner)[step.columns].any():
                steps.insert(0, step)
                inner |= _columns(graph, [step.argument])
        plain: list[tuple[Expr, Array]] = []

        def add(expr: Expr, columns: Array) -> None:
            plain.append((expr := spread(expr, len(columns)), columns))
            self.variables += (
                [(bounded(self.primal, expr), columns)] if inner[columns].any() else []
            )

        own = (graph.owner == FREE) & (outer | inner)
        for expr, columns in self.operands:
            add(expr, columns)
            own[columns] = False
        if own.any():
            add(self.names.symbol("θ", int(own.sum())), np.flatnonzero(own))
        for step in steps:
            add(self._values(_blocks(step.atom, step.argument)), step.columns)
        self.variables, self.source.names.standing = plain, {}
        for atom, argument, _ in conditions:
            values(atom, _blocks(atom, argument), self)
        return self.affine(self.result.map)

    def _stand_ins(self, root: Node) -> list[tuple[Node, Node]]:
        """Each operand that is to keep its own tree, with the function that takes it."""
        found, takes_data = {}, kind_of(root) not in _WEIGHTED_BY_DATA

        def below(node: Node) -> list[Node]:
            for x in operands(node):
                if x.variables() and kind_of(x) in _READ_TOGETHER and _is_plain(x):
                    continue
                if x.variables() or (takes_data and as_number(self.source.tree(x, node)) is None):
                    found[id(x)] = x, node
            return [x for x in operands(node) if id(x) not in found and x.variables()]

        list(nodes(root, branches=below))
        return list(found.values())

    def _conditions(self) -> Sequence:
        """A function of eigenvalues asks for a symmetric matrix, which this may be already."""
        of_matrix = kind_of(self.root) != "PerspectiveAtom" and self.operands
        is_met = of_matrix and is_symmetric(self.operands[-1][0])
        return [c for c in self.graph.conditions if not (is_met and c.atom == Interval(0, 0))]

    def _values(self, blocks: RaggedTerm) -> Expr:
        atom, count, width = blocks.atom, len(blocks.widths), int(blocks.widths[0])
        if atom.opaque:
            raise UnreadableError(kind_of(self.root), "there is no formula for its conjugate")
        if isinstance(atom, Eigenvalues) and width == 1:
            inner = atom.inner if atom.inner.separable else Linear()
            return values(inner, blocks._replace(atom=inner), self)
        if isinstance(atom, Spectral | Eigenvalues) and count == 1:
            side = round(width**0.5)
            shape = getattr(atom, "shape", (side, side))
            matrix = as_matrix(self.source, self.affine(blocks.map), shape)
            if isinstance(atom, Eigenvalues):
                atom, matrix = OfSymmetric(atom.inner, side), symmetric_part(matrix, shape)
            else:
                atom = OfMatrix(atom.inner, atom.shape)
            return applied(atom, self.names, [matrix], blocks.groups)
        read = np.isin(np.arange(self.size), blocks.map.matrix.indices)
        is_whole = any(read[own].all() and len(own) == blocks.map.rows for _, own in self.variables)
        takes_columns = has_facts(atom) and not (atom.separable or hasattr(atom, "inner"))
        is_mixed = takes_columns and not is_whole and width <= len(self.variables) + 1
        if is_mixed and not facts_of(atom, self.names).last_apart:  # as max(a, b), entry by entry
            return applied(atom, self.names, [self.affine(blocks.column(k)) for k in range(width)])
        return values(atom, blocks, self)


def _is_plain(node: Node) -> bool:
    """Whether it is a function of one operand as that stands, with nothing to take off first."""
    first, *others = operands(node)
    numbers = all(isinstance(x, cp.Constant) and x.size == 1 and not x.value for x in others)
    return numbers and unflattened(first) is first


def _blocks(atom: Atom, argument: Affine) -> RaggedTerm:
    return RaggedTerm.of(Term(atom, argument.map, 1.0, argument.shape[1]))


def _columns(graph: Graph, arrays: Sequence[Affine]) -> Array:
    return np.isin(np.arange(graph.size), np.concatenate([x.matrix.indices for x in arrays]))


def _quadratic_form(source: Transcription, node: Node, x: Node, matrix: Node) -> Expr | None:
    """xᵀPx, or ‖P^½x‖² where P has no inverse."""
    v, P, side = source.whole(x, node), source.whole(matrix, node), x.size
    if not x.variables():
        return product(v, product(P, v, (side, side, 1)), (1, side, 1))
    if side == 1:
        return P * source.tree(cp.sum_squares(x))
    if np.array_equal(evaluate(factored(P)[1]), np.eye(side).ravel()) and not is_lettered(matrix):
        return source.tree(cp.sum_squares(x)) * factored(P)[0]
    entries = np.reshape(evaluate(P), (side, side))
    sign = -1.0 if np.trace(entries) < 0 else 1.0
    units = np.sqrt(np.maximum(sign * entries.diagonal(), np.finfo(float).tiny))
    v = bounded(source.primal, v)
    if np.linalg.eigvalsh(sign * entries / units / units[:, None])[0] > INVERTIBLE:
        return applied(QuadraticForm(P * sign), source.names, [v], (tuple(range(side)),)) * sign
    root = product(matrix_power(side, 0.5)(P * sign), v, (side, side, 1))
    return total(applied(Square(), source.names, [root])) * sign


def _matrix_fraction(source: Transcription, node: Node, x: Node, matrix: Node) -> Expr | None:
    """xᵀP⁻¹x, for data P."""
    if matrix.variables() or not x.variables() or x.size == 1 or x.size != matrix.shape[0]:
        return None
    scale, P = factored(source.whole(matrix, node))
    form = QuadraticForm(matrix_power(x.size, -1)(P) * scale**-1)
    return applied(form, source.names, [source.whole(x, node)], (tuple(range(x.size)),))


def _relative_entropy(source: Transcription, node: Node, x: Node, y: Node) -> Expr | None:
    """With data on one side, x·log(x/y) is a function of the other alone."""
    fixed = [each for each in (x, y) if not each.variables()]
    if len(fixed) != 1 or not np.all(fixed[0].value > 0):
        return None
    parts = -cp.entr(x) - cp.multiply(x, cp.log(y))
    return source.tree(parts - x + y if kind_of(node) == "kl_div" else parts)


def _power(source: Transcription, node: Node, base: Node) -> Expr | None:
    """Of a positive parameter, as in γ² or √γ."""
    if base.variables() or not isinstance(node.p, cp.Constant):
        return None
    factor = as_factor(found := source.tree(base, node))
    return found ** float(node.p.value) if factor and factor.number > 0 else None


def _indicator(source: Transcription, node: Node, *constraints: cp.Constraint) -> Expr:
    for each in constraints:
        source.require(each)
    return ZERO


def _partial_problem(source: Transcription, node: Node, problem: cp.Problem) -> Expr:
    return _indicator(source, node, *problem.constraints) + source.tree(problem.objective.expr)


RULES: dict[str, Callable[..., Expr | None]] = {
    "QuadForm": _quadratic_form,
    "MatrixFrac": _matrix_fraction,
    **dict.fromkeys(("rel_entr", "kl_div"), _relative_entropy),
    **dict.fromkeys(("Power", "PowerApprox"), _power),
    "indicator": _indicator,
    "PartialProblem": _partial_problem,
}
