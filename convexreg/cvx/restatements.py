"""The same problem as solvers take it best: power cones, sorting networks, a budget of 0."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, multiply
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm

from convexreg.core.arrays import Array, dense
from convexreg.core.errors import NotApplicableError
from convexreg.cvx.tree import Node, added_parts, nodes, operands, rewrite

_SMALLER_FROM = 40  # entries
MAX_SORTED = 1000  # at which a solve takes minutes
_Huber = type(cp.huber(0))  # cp.huber is a class in CVXPY 1.9 and a function in 1.10
_ZERO_ONLY_AT_ZERO = (cp.abs, cp.norm1, cp.norm_inf, cp.quad_over_lin, _Huber, Pnorm, Power)


def with_power_cones(expression: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
    """A variable in place of each power of an absolute value, and the cones that bound them.

    CVXPY would add a variable and two inequalities for |x|, and for a fraction q a tower of
    second-order cones. Both are degenerate wherever x is near 0, which defeats the polish.
    """
    cones: list[cp.Constraint] = []

    def lift(node: Node) -> Node:
        if not isinstance(node, Power) or node.p.value <= 1 or node.p.value == 2:
            return node
        (base,) = operands(node)
        if not isinstance(base, cp.abs) or base.is_constant():
            return node
        (x,) = operands(base)
        if not x.is_affine() or x.is_complex():
            return node
        height = cp.Variable(x.size)
        cones.append(cp.PowCone3D(height, np.ones(x.size), x.flatten(order="F"), 1 / node.p.value))
        return cp.reshape(height, x.shape, order="F")

    return rewrite([expression], lift, added_parts)[0], cones


def with_sorting_networks(expression: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
    """A network in place of each long `cp.dotsort` that is a summand, and its constraints.

    Σ cⱼ·x₍ⱼ₎, for falling weights c, then takes m·log²m constraints where CVXPY takes m². A
    sorting network is a fixed list of comparisons, each of which turns a pair (a, b) into (high,
    low). Ask only that high ≥ a, high ≥ b and high + low = a + b. The least value of cᵀ(outputs) is
    then reached by sorting, since spreading a pair further only adds to it: Goemans (2015),
    "Smallest compact formulation for the permutahedron".
    """
    constraints: list[cp.Constraint] = []

    def lift(node: Node) -> Node:
        if not isinstance(node, cp.dotsort) or node.is_constant():
            return node
        x, weights = operands(node)
        if x.size < _SMALLER_FROM or weights.parameters():
            return node
        c = np.pad(dense(weights.value).ravel(), (0, x.size - weights.size))
        if len(np.unique(c)) < _SMALLER_FROM:  # CVXPY takes m for each distinct weight
            return node
        if x.size > MAX_SORTED:
            raise NotApplicableError(
                f"CVXPY would have to sort {x.size:,} entries, past its limit of {MAX_SORTED:,}; "
                "use method='auto' for a reference method"
            )
        a, b, outputs = _wiring(x.size)
        wires, flat = cp.Variable(x.size + 2 * len(a)), x.flatten(order="F")
        inputs, high, low = wires[: x.size], wires[x.size :: 2], wires[x.size + 1 :: 2]
        constraints.append(inputs == flat if x.is_affine() else inputs >= flat)
        constraints.extend([high >= wires[a], high >= wires[b], high + low == wires[a] + wires[b]])
        return np.sort(c)[::-1] @ wires[outputs]

    return rewrite([expression], lift, added_parts)[0], constraints


def unlifted_size(problem: cp.Problem) -> int:
    """About how many entries CVXPY itself would write for the problem's sorted sums."""
    sums = (
        operands(node)
        for node in nodes(problem.objective, *problem.constraints)
        if isinstance(node, cp.dotsort)
    )
    return sum(3 * x.size * len(np.unique(dense(weights.value))) for x, weights in sums)


def _wiring(size: int) -> tuple[Array, Array, Array]:
    """The two wires that go into each comparison, and those that come out at the end.

    The inputs are the first wires. Comparison k puts out wires size + 2k and size + 2k + 1.
    """
    latest, count, pairs = np.arange(size), size, []
    for first, second in _layers(size):
        pairs.append([latest[first], latest[second]])
        latest[first] = count + 2 * np.arange(len(first))
        latest[second], count = latest[first] + 1, count + 2 * len(first)
    a, b = np.concatenate(pairs, axis=1)
    return a, b, latest


def _layers(size: int) -> Iterator[tuple[Array, Array]]:
    """The positions that are compared at each stage of an odd–even merge sort.

    Batcher (1968), "Sorting networks and their applications".
    """
    for power in range((size - 1).bit_length()):
        run = 2**power  # sorted runs of this length are merged in pairs
        for apart in run >> np.arange(power + 1):
            first = np.arange(apart % run, size - apart)
            leads = (first - apart % run) % (2 * apart) < apart
            first = first[leads & (first // (2 * run) == (first + apart) // (2 * run))]
            yield first, first + apart


def at_most_zero(expression: cp.Expression) -> list[cp.Constraint]:
    """Constraints that hold exactly where the convex `expression` is at most 0.

    ‖w‖² ≤ 0 has no interior and no multiplier, so solvers only creep towards it. w = 0 is easy.
    """
    reached = nodes(expression, branches=_vanishing_parts)
    return [constraint for node in reached for constraint in _constraints(node)]


def _vanishing_parts(node: Node) -> list[Node]:
    """Convex parts that are all at most 0 exactly where the node is, if it has such parts."""
    parts = operands(node)
    if node.is_affine() or not node.is_nonneg():
        return []
    if isinstance(node, AddExpression | Sum):
        return parts
    if isinstance(node, multiply | DivExpression):
        factor, rest = sorted(parts, key=lambda part: not part.is_constant())
        return [rest] if np.all(factor.value > 0) and rest.is_convex() else []
    if _is_zero_only_at_zero(node) and parts[0].is_convex() and not parts[0].is_affine():
        return parts[:1]
    return []


def _constraints(node: Node) -> list[cp.Constraint]:
    parts = operands(node)
    if _vanishing_parts(node):
        return []
    if isinstance(node, QuadForm) and parts[1].is_constant():
        return [parts[1] @ parts[0] == 0]
    if _is_zero_only_at_zero(node) and not node.is_affine() and parts[0].is_affine():
        return [parts[0] == 0]
    return [node <= 0]


def _is_zero_only_at_zero(node: Node) -> bool:
    vanishes = not isinstance(node, Power) or node.p.value > 0
    return isinstance(node, _ZERO_ONLY_AT_ZERO) and vanishes
