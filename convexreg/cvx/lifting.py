"""Functions that hide an optimization problem, written out as variables and constraints.

CVXPY finds their values by a loose solve or a loose tolerance, or cannot find them at all.
Written out, they are solved and checked like any penalty with variables of its own.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

import cvxpy as cp
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.transforms.indicator import indicator
from cvxpy.transforms.partial_optimize import PartialProblem

from convexreg.cvx.conic_form import ConicForm, in_cones
from convexreg.cvx.tree import Node, nodes, operands, rewrite

Lifted = tuple[cp.Expression, list[cp.Constraint]]
_compiling = ContextVar("compiling", default=True)


@contextlib.contextmanager
def without_compiling() -> Iterator[None]:
    """Leaves a perspective as it is, for trees that are only to be looked at or read."""
    token = _compiling.set(False)
    try:
        yield
    finally:
        _compiling.reset(token)


def lifted(roots: Sequence[Node]) -> tuple[list[Node], list[cp.Constraint]]:
    """The expressions and constraints without such functions, and the constraints that it took."""
    added: list[cp.Constraint] = []

    def lift(node: Node) -> Node:
        if type(node) not in _LIFTS:
            return node
        expression, constraints = _LIFTS[type(node)](node)
        added.extend(constraints)
        return expression

    # Lifting is valid only in a convex problem, and would hide that one is not.
    if hides_a_problem(*roots) and all(map(_is_convex, roots)):
        return rewrite(roots, lift, operands), added
    return list(roots), added


def hides_a_problem(*roots: Node) -> bool:
    return any(type(node) in _LIFTS for node in nodes(*roots))


def _is_convex(root: Node) -> bool:
    return root.is_dcp() if isinstance(root, cp.Constraint) else root.is_convex()


def _indicator(node: indicator) -> Lifted:
    return cp.Constant(0.0), operands(node)


def _partial_problem(node: PartialProblem) -> Lifted:
    (problem,) = operands(node)
    return problem.objective.expr, problem.constraints


def _perspective(node: PerspectiveAtom) -> Lifted:
    if not _compiling.get():
        return node, []
    (s, *inputs), f = operands(node), node.f
    level, height = cp.Variable(), cp.Variable(nonneg=node.is_nonneg(), nonpos=node.is_nonpos())
    bound = f == level if f.is_affine() else f <= level if f.is_convex() else f >= level
    graph, added = lifted([bound])
    points = [*zip(f.variables(), inputs, strict=True), (level, height)]
    return cp.reshape(height, node.shape, order="F"), _compiled_perspective(
        graph + added, points, s
    )


def _support_function(node: SuppFuncAtom) -> Lifted:
    (direction,) = operands(node)
    # At a constant direction CVXPY would round it and solve loosely, so it stays a variable.
    variable, height = cp.Variable(direction.shape), cp.Variable()
    return height, [variable == direction, node.copy([variable]) <= height]


_LIFTS: dict[type, Callable[[Node], Lifted]] = {
    indicator: _indicator,
    PartialProblem: _partial_problem,
    PerspectiveAtom: _perspective,
    SuppFuncAtom: _support_function,
}


def _compiled_perspective(
    graph: list[cp.Constraint], points: list[tuple[cp.Variable, cp.Expression]], s: cp.Expression
) -> list[cp.Constraint]:
    """Says that `graph` holds with each variable in `points` set to its expression divided by s.

    If the graph is b − Av ∈ K, that is sb − A(sv) ∈ K, which holds in the limit at s = 0 too.
    CVXPY's own compilation gives wrong values where f needs several second-order cones at once, as
    Σ|xⱼ|^1.5 does, and cannot take power cones.
    """
    # A variable with attributes has no columns of its own, so each is tied to a plain one.
    plain = [cp.Variable(variable.size) for variable, _ in points]
    ties = [
        u == cp.vec(variable, order="F") for u, (variable, _) in zip(plain, points, strict=True)
    ]
    form = ConicForm(cp.Problem(cp.Minimize(0), graph + ties))
    A, b = form.data["A"], form.data["b"]
    scaled = cp.Variable(A.shape[1])
    constraints = in_cones(cp.sum(s) * b - A @ scaled, form.data["dims"])
    for u, (_, expression) in zip(plain, points, strict=True):
        first = form.first_column[u.id]
        constraints.append(scaled[first : first + u.size] == cp.vec(expression, order="F"))
    return constraints
