"""The terms of an expression and its constraints, and its value in NumPy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.core.arrays import Array, Matrix
from convexreg.cvx.reader.affine import Affine
from convexreg.cvx.reader.graph import FREE, Graph


class Reading:
    """`composite` is a function of x = (w, `own` other variables, the values of nested atoms).

    Its least value over all but w is the expression's, or ∞ where the constraints rule w out.
    """

    def __init__(self, graph: Graph, objective: Affine) -> None:
        from convexreg.cvx.reader.lowering import lowered  # it loads many atoms

        self.graph, self.objective = graph, objective
        self.composite, self._columns = lowered(graph, objective)
        self.free = int(np.sum(graph.owner == FREE))
        self.own = self.free - graph.variables[0][1].size

    def completed(self, x: Array) -> Array:
        """The whole of x, with the nested values worked out from its variables."""
        return self._evaluated(x)[self._columns]

    def value(self, x: Array) -> float:
        """The expression at these variables, whether or not they meet the constraints."""
        return float(self.objective.map(self._evaluated(x))[0])

    @np.errstate(all="ignore")
    def subgradient(self, x: Array) -> Array:
        return self.graph.slopes(self.objective, self._evaluated(x))

    def variables(self, x: Array) -> list[tuple[str, Array]]:
        """The variables other than w, each with its name in CVXPY."""
        columns, others = self._evaluated(x), self.graph.variables[1:]
        return [(name, each.map(columns).reshape(each.shape)) for name, each in others]

    def entries(self, count: int) -> Matrix:
        """The matrix that takes the start of x to the entries of the first so many variables."""
        arrays = [each for _, each in self.graph.variables[:count]]
        matrix = sparse.vstack([each.widened(self.graph.size) for each in arrays], format="csr")
        return matrix[:, : matrix.indices.max() + 1]

    @np.errstate(all="ignore")
    def _evaluated(self, x: Array) -> Array:
        return self.graph.evaluated(x[: self.free])


@np.errstate(all="ignore")  # a number that is not finite is refused at the end
def read(
    w: cp.Variable,
    expression: cp.Expression | None = None,
    constraints: Iterable[cp.Constraint] = (),
    named: Mapping[str, cp.Constraint] | None = None,
    others: Iterable[cp.Variable] = (),
) -> Reading:
    """A convex scalar of w, with constraints. Raises `UnreadableError`, which names the atom.

    Each constraint in `named` becomes one term of that name, with a block for each entry.
    The variables in `others` come straight after w in x.
    """
    from convexreg.cvx.reader.walk import Walk  # it loads every atom, which built-ins do not need

    walk = Walk(w)
    for variable in others:
        walk.value(variable)
    objective = Affine.of(0.0) if expression is None else walk.convex(expression)
    for constraint in constraints:
        walk.require(constraint)
    for name, constraint in (named or {}).items():
        walk.require(constraint, name)
    return Reading(walk.graph, objective.reshaped(1))
