"""The one walk over CVXPY's trees, whose nodes are expressions, constraints and objectives."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.atom import Atom

Node = Any  # CVXPY has no public class that covers them all
Branches = Callable[[Node], Sequence[Node]]


def operands(node: Node) -> list[Node]:
    """What a function is applied to, or the sides of a constraint."""
    if isinstance(node, cp.Problem):  # as inside cp.partial_optimize
        return [node.objective, *node.constraints]
    return list(node.args)


def parts(node: Node) -> list[Node]:
    """The operands, then any expressions among the node's settings, such as Huber's knee."""
    settings = node.get_data() or []
    return operands(node) + [each for each in settings if isinstance(each, cp.Expression)]


def added_parts(node: Node) -> list[Node]:
    """It stops at a curved function, which might need to know that its argument is not negative."""
    return operands(node) if isinstance(node, Atom) and node.is_atom_affine() else []


def without_added_constants(node: Node) -> Node:
    """(f(x) + 5)/2 becomes f(x)/2. It is the same node if there are none."""
    given = added_parts(node)
    kept = [each for each in given if not (isinstance(node, AddExpression) and each.is_constant())]
    kept = [each if each.is_constant() else without_added_constants(each) for each in kept]
    if not kept or list(map(id, kept)) == list(map(id, given)):
        return node
    return functools.reduce(operator.add, kept) if len(kept) < len(given) else node.copy(kept)


def added_constant(node: Node) -> float:
    """What `without_added_constants` takes off a scalar."""

    def constant_part(part: Node) -> Node:
        return part if part.is_constant() else cp.Constant(np.zeros(part.shape))

    if (net := without_added_constants(node)) is node:
        return 0.0
    whole, rest = rewrite([node, net], constant_part, added_parts)
    return float(np.sum(whole.value - rest.value))


def nodes(*roots: Node, branches: Branches = parts) -> Iterator[Node]:
    """Each node once, after all that lie below it. `branches` says where to go from a node."""
    seen: set[int] = set()  # Python's ids: CVXPY's own repeat in a tree that was unpickled
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            pending.append((node, True))
            pending += [(below, False) for below in reversed(branches(node))]


def rewrite(
    roots: Sequence[Node], rule: Callable[[Node], Node], branches: Branches = parts
) -> list[Node]:
    """The trees with `rule(node)` in place of each node, from the leaves up.

    The rule meets a node with its branches already rewritten. A node that occurs twice is
    rewritten once, so the new trees share what the old ones shared. The old ones do not change.
    """
    new: dict[int, Node] = {}
    for node in nodes(*roots, branches=branches):
        changed = {id(old): new[id(old)] for old in branches(node) if new[id(old)] is not old}
        new[id(node)] = rule(_rebuilt(node, changed) if changed else node)
    return [new[id(root)] for root in roots]


def _rebuilt(node: Node, changed: dict[int, Node]) -> Node:
    inner = [changed.get(id(operand), operand) for operand in operands(node)]
    if isinstance(node, cp.Problem):
        return cp.Problem(inner[0], inner[1:])
    settings = node.get_data() or []
    if any(id(setting) in changed for setting in settings):
        return type(node)(*inner, *(changed.get(id(setting), setting) for setting in settings))
    return node.copy(inner)


def first_fault(root: Node, is_sound: Callable[[Node], bool]) -> Node:
    """The innermost node to blame: it is not sound, though all its operands are."""

    def unsound(node: Node) -> list[Node]:
        return [operand for operand in operands(node) if not is_sound(operand)]

    return next(nodes(root, branches=unsound))
