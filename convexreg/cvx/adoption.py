"""Turns what a user's function returns into trees that are safe to solve.

The function may hold CVXPY objects that were made outside it. CVXPY tells objects apart by a
counter that restarts in each process, so an unpickled one can pass for another. It also stores
solutions in them, where two threads would overwrite each other. So we solve a private copy.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import cvxpy as cp
from cvxpy.atoms.suppfunc import SuppFuncAtom

from convexreg.cvx.lifting import lifted
from convexreg.cvx.repairs import is_finite, with_exact_power, without_infinite_bounds
from convexreg.cvx.tree import Node, nodes, operands, rewrite

_MODEL_NAMES = ("w", "b")  # a formulation finds the coefficients and the intercept by these


@contextlib.contextmanager
def parameters_set_to(values: Sequence[tuple[cp.Parameter, Any]]) -> Iterator[None]:
    """For as long as it takes to copy a problem. A bound or a callback may read them too."""
    saved = [(parameter, dict(vars(parameter))) for parameter, _ in values]
    try:
        for parameter, value in values:
            parameter.value = value
        yield
    finally:
        for parameter, state in saved:
            vars(parameter).update(state)


class Argument:
    """What a user's function is applied to, such as the coefficients or the residuals.

    Call the function on `variable`, and pass its result to `adopt`. It always gets a plain
    variable, because cp.perspective and cp.partial_optimize mean something else on anything else.
    """

    def __init__(self, expression: cp.Expression, name: str) -> None:
        self._expression = expression
        is_plain = isinstance(expression, cp.Variable)
        self.variable = expression if is_plain else cp.Variable(expression.shape, name=name)

    def adopt(self, what: object, roots: Sequence[Node]) -> tuple[list[Node], list[cp.Constraint]]:
        """Copies of these expressions and constraints, and further constraints that they need.

        The copies have exact exponents, finite numbers, and the values of any parameters.
        `what` names the function in errors.
        """
        try:
            copies, added = lifted(self.copies(roots))
        except ValueError as error:
            raise ValueError(f"{what} cannot be used: {error}") from error
        if self.variable is self._expression:
            return copies, added
        applied = rewrite([*copies, *added], self._applied, operands)
        return applied[: len(copies)], applied[len(copies) :]

    def _applied(self, node: Node) -> Node:
        return self._expression if node is self.variable else node

    def copies(self, roots: Sequence[Node]) -> list[Node]:
        """As `adopt` makes them, but still on `variable`, and with nothing compiled or lifted."""
        copies = rewrite(roots, self._copy)
        for copy in copies:
            if not is_finite(copy):
                raise ValueError(
                    f"{copy} holds a NaN or an infinity. Every number must be finite, except "
                    "the bound of an inequality, as in w <= np.inf."
                )
        return copies

    def _copy(self, node: Node) -> Node:
        _require_continuous(node)
        if isinstance(node, cp.Variable):
            return node if node is self.variable else _new_variable(node)
        if isinstance(node, cp.Parameter):
            return _value_of(node)
        if isinstance(node, SuppFuncAtom):  # its set is no part of the tree
            support = node.get_data()[0]
            (point, *stated), added = lifted(self.copies([support.x, *support.constraints]))
            return cp.suppfunc(point, stated + added)(*operands(node))
        node = without_infinite_bounds(with_exact_power(node))
        return _new_constraint(node) if isinstance(node, cp.Constraint) else node


def variables_in(*roots: Node) -> list[cp.Variable]:
    """Unlike CVXPY's own list, this one keeps apart two variables that have the same id."""
    return [node for node in nodes(*roots) if isinstance(node, cp.Variable)]


def is_users(variable: cp.Variable) -> bool:
    """Whether an adopted variable is a copy of the user's, whose name it keeps, or one we added."""
    return variable.name() != f"var{variable.id}"


def _require_continuous(node: Node) -> None:
    if isinstance(node, cp.FiniteSet):
        raise ValueError(
            "cp.FiniteSet is not convex, since it leaves out the points between its values. "
            "Use a range such as w >= 0, w <= 5, or fit once for each value."
        )
    for kind in ("boolean", "integer", "complex", "imag", "hermitian"):
        if isinstance(node, cp.Variable) and node.attributes[kind]:
            raise ValueError(
                f"it is not convex in real numbers, since its variable {node} is {kind}. "
                f"Drop {kind}= from the variable."
            )


def _new_variable(old: cp.Variable) -> cp.Variable:
    attributes = dict(old.attributes)
    if attributes["bounds"] is not None:
        attributes["bounds"] = [
            _value_of(bound).value if isinstance(bound, cp.Expression) else bound
            for bound in attributes["bounds"]
        ]
    name = f"own_{old.name()}" if old.name() in _MODEL_NAMES else old.name()
    return cp.Variable(old.shape, name=name, **attributes)


def _new_constraint(old: cp.Constraint) -> cp.Constraint:
    new = old.copy()
    new.id = cp.Variable().id  # the next number from CVXPY's counter
    return new


def _value_of(fixed: cp.Expression) -> cp.Expression:
    if fixed.value is None:
        raise ValueError(f"it has the parameter {fixed} with no value; give it one.")
    value = cp.Constant(fixed.value)
    declared_semidefinite = isinstance(fixed, cp.Parameter) and fixed.attributes["PSD"]
    # CVXPY's own test of a constant rejects most Gram matrices.
    return cp.psd_wrap(value) if declared_semidefinite else value
