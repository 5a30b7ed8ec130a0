"""A user's CVXPY problem as a model: a private copy, with the parameters at their values."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import cvxpy as cp
import numpy as np
from cvxpy.atoms.quad_form import QuadForm

from convexreg.core.arrays import Array, dense
from convexreg.core.formula import Formula
from convexreg.core.model import Model
from convexreg.cvx.adoption import Argument, variables_in
from convexreg.cvx.fingerprint import by_name
from convexreg.cvx.silence import quietly
from convexreg.cvx.spelling import shown
from convexreg.cvx.tree import Node, added_constant, first_fault, nodes, operands, rewrite
from convexreg.cvx.tree import without_added_constants as net


class PlainProblem(Model):
    """min `objective` + `constant` subject to `constraints`, all in the copy's `variables`.

    `sense` is −1 if the user maximizes, and the objective is then minus theirs.
    """

    family = "plain"
    unpickled = False  # if so, the `given_` parts are no longer the user's own objects

    def __init__(self, problem: cp.Problem) -> None:
        # Not the problem itself, which cannot be pickled once a solver has run.
        self.given_objective, self.given_constraints = problem.objective, problem.constraints
        given = [problem.objective.expr, *problem.constraints]
        self.given_variables = variables_in(*given)
        self.sense = -1 if isinstance(problem.objective, cp.Maximize) else 1
        _require_real(given, self.given_variables)
        with quietly():
            try:
                copies = Argument(cp.Variable(), "x").copies([*given, *self.given_variables])
            except ValueError as error:
                _require_numbers(given)
                raise ValueError(f"The problem cannot be used: {error}") from error
            whole, self.constraints = (
                copies[0] if self.sense > 0 else -copies[0],
                copies[1 : len(given)],
            )
            _require_convex(
                [problem.objective, *given[1:]], [cp.Minimize(whole), *self.constraints]
            )
            self.objective, self.constant = net(whole), added_constant(whole)
        self.variables: list[cp.Variable] = copies[len(given) :]
        self.names = list(by_name((each.name(), None) for each in self.given_variables))

    def with_parts(self, **parts: Any) -> PlainProblem:
        """The same variables, with another objective or other constraints."""
        other = object.__new__(PlainProblem)
        vars(other).update(copy.copy(vars(self)), **parts)
        return other

    def replace(self, **changes: Any) -> NoReturn:
        raise ValueError("A CVXPY problem has no arguments to replace; write a new cp.Problem.")

    def __getstate__(self) -> bytes:
        """The recorded call holds the problem itself."""
        return Model.__getstate__(self.with_parts(_call=None, unpickled=True))

    def named(self, entries: Array) -> dict[str, Array]:
        """From the entries of all the variables in a row, each variable by its name."""
        pieces = np.split(entries, np.cumsum([each.size for each in self.variables])[:-1])
        shaped = (piece.reshape(v.shape) for piece, v in zip(pieces, self.variables, strict=True))
        return dict(zip(self.names, shaped, strict=True))

    @property
    def labels(self) -> tuple[str, ...]:
        """Of those entries, as in W[0, 2]."""
        return tuple(
            name + (f"[{', '.join(map(str, index))}]" if index else "")
            for name, variable in zip(self.names, self.variables, strict=True)
            for index in np.ndindex(variable.shape)
        )

    def formula(self) -> Formula:
        return Formula.words(repr(self))

    def __repr__(self) -> str:
        shapes = (" × ".join(map(str, variable.shape)) for variable in self.variables)
        over = (
            f"{name} ({size})" if size else name
            for name, size in zip(self.names, shapes, strict=True)
        )
        count = len(self.constraints)
        subject = f", subject to {count} constraint{'s' * (count > 1)}" if count else ""
        return f"{'minimize' if self.sense > 0 else 'maximize'} over {', '.join(over)}{subject}"

    __hash__, __eq__ = object.__hash__, object.__eq__


def entries_of(variables: Iterable[cp.Variable]) -> Array:
    """In a row. A variable that the problem does not depend on is given as zero."""
    with quietly():
        values = (np.zeros(v.shape) if v.value is None else dense(v.value) for v in variables)
        return np.concatenate([np.ravel(value) + 0.0 for value in values])


def substituted(root: Node, values: dict[int, Array]) -> Node:
    """With constants in place of the variables, which `values` holds by their Python ids."""
    return rewrite(
        [root], lambda node: cp.Constant(values[id(node)]) if id(node) in values else node
    )[0]


def value_at(expression: cp.Expression, values: dict[int, Array]) -> Array:
    with quietly():
        return np.asarray(dense(substituted(expression, values).value), dtype=float)


def _require_real(roots: Sequence[Node], variables: Sequence[cp.Variable]) -> None:
    if not variables:
        raise ValueError("The problem has no variables, so there is nothing to solve for.")
    for place, root in zip(_places(roots), roots, strict=True):
        for node in nodes(root):
            if isinstance(node, cp.Variable) and (
                node.attributes["integer"] or node.attributes["boolean"]
            ):
                raise ValueError(
                    f"The problem is not convex: {node}, in {place}, takes only integer values. "
                    "Drop integer= or boolean= from it to check the convex relaxation."
                )
            if isinstance(node, cp.Expression) and not operands(node) and node.is_complex():
                raise ValueError(
                    f"The problem must be real, but {shown(node)}, in {place}, is complex. Write "
                    "its real and imaginary parts as separate real arrays."
                )


def _require_numbers(roots: Sequence[Node]) -> None:
    for place, root in zip(_places(roots), roots, strict=True):
        for node in nodes(root):
            if isinstance(node, cp.Parameter) and node.value is None:
                raise ValueError(f"The parameter {node}, in {place}, has no value. Set its .value.")
            if isinstance(node, cp.Constant) and np.isnan(abs(node.value).max()):
                raise ValueError(
                    f"The data {shown(node)}, in {place}, holds a NaN. Drop or fill in what is "
                    "missing; multiplying it by 0 is not enough."
                )


def _require_convex(given: Sequence[Node], copies: Sequence[Node]) -> None:
    """The copies decide, since a parameter's value may settle a sign. The user's are shown."""
    for place, theirs, ours in zip(_places(given), given, copies, strict=True):
        if ours.is_dcp():
            continue
        culprit = first_fault(ours if theirs.is_dcp() else theirs, lambda part: part.is_dcp())
        parts = ", ".join(
            f"{shown(part)} is {part.curvature.lower()}" for part in operands(culprit)
        )
        raise ValueError(
            f"The problem is not convex by CVXPY's rules (DCP). In {place} they fail at "
            f"{shown(culprit)}, where {parts}. {_remedy(given, culprit)}"
        )


def _remedy(given: Sequence[Node], culprit: Node) -> str:
    if isinstance(culprit, QuadForm) and operands(culprit)[0].is_affine():
        return (
            "The matrix of cp.quad_form must be a semidefinite constant. If yours has a negative "
            "eigenvalue only by rounding, pass cp.psd_wrap(matrix)."
        )
    if all(root.is_dgp() for root in given):
        return "It is a geometric program: write it in the logarithms of its variables."
    return (
        "Minimize something convex or maximize something concave, subject to (convex) <= (concave) "
        "and to linear equations. The rules miss some convex functions: write cp.norm2(x) for "
        "sqrt(sum_squares(x)), for example."
    )


def _places(roots: Sequence[Node]) -> list[str]:
    return ["the objective", *(f"constraints[{k}]" for k in range(len(roots) - 1))]
