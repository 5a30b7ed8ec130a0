"""Goes up a CVXPY tree and builds its graph. Whatever has no rule is refused by name."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.cvx import tree
from convexreg.cvx.reader.affine import Affine
from convexreg.cvx.reader.conditions import CONDITIONS, new_variable
from convexreg.cvx.reader.errors import REFUSED, UnreadableError
from convexreg.cvx.reader.functions import FUNCTIONS
from convexreg.cvx.reader.graph import Graph
from convexreg.cvx.reader.linear import LINEAR
from convexreg.cvx.reader.lowering import lowered
from convexreg.cvx.reader.opaque import support_function, users_atom
from convexreg.cvx.reader.perspective import in_perspective
from convexreg.cvx.tree import Node


class Walk:
    def __init__(self, w: cp.Variable, simplify: bool = True) -> None:
        self.graph = Graph(simplify)
        self._domains_kept: set[int] = set()
        self._seen: dict[int, tuple[Node, Any]] = {}  # holding the node keeps its id in use
        self.value(w)

    def convex(self, expression: cp.Expression) -> Affine:
        _require_sound(expression, expression.is_convex())
        return Affine.of(self.value(expression))

    def require(self, constraint: cp.Constraint, name: str | None = None) -> None:
        rule = CONDITIONS.get(kind_of(constraint)) or _refuse(constraint)
        _require_sound(constraint, constraint.is_dcp())
        sides = [Affine.of(self.value(side)) for side in tree.operands(constraint)]
        atom, argument = rule(self.graph, constraint, *sides)
        self.graph.require(atom, argument, name)

    def value(self, root: cp.Expression) -> Any:
        """An `Affine`, or the array itself for a constant."""
        for node in tree.nodes(root, branches=self._unread):
            if id(node) not in self._seen:
                self._seen[id(node)] = node, self._read(node)
        return self._seen[id(root)][1]

    def stand_in(self, node: cp.Expression) -> Affine:
        """New columns for its entries, so that nothing below it is read."""
        self._seen[id(node)] = node, self.graph.free_columns(*node.shape)
        return self._seen[id(node)][1]

    def _unread(self, node: Node) -> list[Node]:
        done = id(node) in self._seen or kind_of(node) in OWN_OPERANDS or _is_constant(node)
        return [] if done else tree.operands(node)

    def _read(self, node: Node) -> Any:
        name = kind_of(node)
        if name in OWN_OPERANDS:
            return OWN_OPERANDS[name](self, node)
        if _is_constant(node):
            return _constant(node)
        operands = [self._seen[id(operand)][1] for operand in tree.operands(node)]
        if name in LINEAR:
            value = LINEAR[name](node, *operands)
            if self.graph.simplify:
                self._keep_domains(node, value)
        else:
            rule = FUNCTIONS.get(name) or (users_atom if "." in name else _refuse(node))
            value = rule(self.graph, node, *operands)
        return value.reshaped(*node.shape)

    def _keep_domains(self, node: Node, value: Affine) -> None:
        """CVXPY keeps w ≥ 0 even for the entries of log(w) that are dropped or multiplied by 0."""
        used = np.zeros(self.graph.size, dtype=bool)
        used[value.matrix.indices] = True
        for operand in tree.operands(node):
            if operand.is_affine() or id(operand) in self._domains_kept:
                continue
            if not used[self.value(operand).matrix.indices].all():
                self._domains_kept.add(id(operand))
                for limit in operand.domain:
                    if limit.variables() and limit.is_dcp():
                        self.require(limit)

    def _variable(self, node: cp.Variable) -> Affine:
        self.graph.variables.append((node.name(), x := new_variable(self.graph, node)))
        return x

    def _indicator(self, node: Node) -> Affine:
        for constraint in tree.operands(node):
            self.require(constraint)
        return Affine.of(0.0)

    def _partial_problem(self, node: Node) -> Affine:
        (problem,) = tree.operands(node)
        for constraint in problem.constraints:
            self.require(constraint)
        return Affine.of(self.value(problem.objective.expr))

    def _perspective(self, node: Node) -> Affine:
        """Inside it a function means something else, so only the variables are shared."""
        s, *inputs = (Affine.of(self.value(each)) for each in tree.operands(node))
        inner, pairs = copy.copy(self), zip(node.f.variables(), inputs, strict=True)
        inner._seen = {id(variable): (variable, value) for variable, value in pairs}
        value = in_perspective(self.graph, s, lambda: Affine.of(inner.value(node.f)))
        return value.reshaped(*node.shape)

    def _support_function(self, node: Node) -> Affine:
        (direction,), support = tree.operands(node), node.get_data()[0]
        inner = Walk(support.x)
        for constraint in support.constraints:
            inner.require(constraint)
        members = lowered(inner.graph, Affine.of(np.zeros(1)))[0]
        value = support_function(self.graph, members, Affine.of(self.value(direction)))
        return value.reshaped(*node.shape)


# The nodes that are not simply a function of the values of their operands.
OWN_OPERANDS: dict[str, Callable[[Walk, Node], Affine]] = {
    "Variable": Walk._variable,
    "indicator": Walk._indicator,
    "PerspectiveAtom": Walk._perspective,
    "PartialProblem": Walk._partial_problem,
    "SuppFuncAtom": Walk._support_function,
}


def kind_of(node: Node) -> str:
    """A class from outside CVXPY matches no rule, whatever it is called or derived from."""
    kind = type(node)
    ours = kind.__module__.startswith("cvxpy.")
    return kind.__name__ if ours else f"{kind.__module__}.{kind.__name__}"


def is_linear(node: Node) -> bool:
    """In those of its operands that vary."""
    name, varying = kind_of(node), [not part.is_constant() for part in tree.operands(node)]
    if name in ("multiply", "MulExpression", "DivExpression"):
        return not (varying[1] and (varying[0] or name == "DivExpression"))
    return name in LINEAR


def _refuse(node: Node) -> Any:
    raise UnreadableError(
        type(node).__name__,
        REFUSED.get(kind_of(node), "convexreg has no NumPy version of this function"),
    )


def _require_sound(root: Node, is_sound: bool) -> None:
    """An epigraph stands for a value only where CVXPY's rules of composition hold."""
    if not is_sound:
        culprit = tree.first_fault(root, lambda node: node.is_dcp())
        raise UnreadableError(type(culprit).__name__, f"{culprit} is not convex by CVXPY's rules")


def _is_constant(node: Node) -> bool:
    return node.is_constant() and not node.variables()


def _constant(node: Node) -> Any:
    value = node.value
    if value is None or np.iscomplexobj(value):
        raise UnreadableError(type(node).__name__, f"{node} must have a real value")
    return (
        sparse.csr_array(value, dtype=float) if sparse.issparse(value) else np.array(value, float)
    )
