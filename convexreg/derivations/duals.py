"""A model's dual as one object, which both prints itself and builds itself in CVXPY."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array, dense
from convexreg.core.data import Dataset
from convexreg.core.model import Model
from convexreg.derivations import elimination
from convexreg.derivations.elimination import Maximization
from convexreg.derivations.lagrange import Lagrangian
from convexreg.derivations.statements import FromTheData, primal_of
from convexreg.symbolic import layout
from convexreg.symbolic.evaluation import Builder, Values, evaluate
from convexreg.symbolic.expressions import (
    MATMUL,
    ZERO,
    Call,
    Expr,
    Relation,
    Symbol,
    factored,
    name_of,
    nodes,
    rebuilt,
    variables,
)
from convexreg.symbolic.operations import GRAM, NORM2, ROOT_GRAM, SQUARES, spread, transposed
from convexreg.symbolic.rewriting import substituted
from convexreg.symbolic.writing import LONGEST_RUN, SIGNS, listed, relations


@dataclass(frozen=True)
class Dual:
    """max objective subject to constraints.

    coef: the coefficients in terms of the dual's variables, where there is such a formula.
    link: Xᵀu. In CVXPY it is a variable of its own, and w is the multiplier of its definition.
    kernel: the coefficients are one β for each row, with w = Xᵀβ.
    """

    objective: Expr
    constraints: tuple[Relation, ...]
    coef: Expr | None
    link: Call
    kernel: bool = False
    rows: Array | None = None  # which rows of the data count, where some have a weight of 0

    @property
    def variables(self) -> list[Symbol]:
        return variables(self.link, self.objective, *self.constraints)

    def formula(self) -> layout.Display:
        return layout.display(stated("max", self.variables, self.objective, self.constraints))

    def problem(self, build: Builder | None = None) -> tuple[cp.Problem, Callable[[], Array]]:
        """The problem, unsolved, and a function that gives the coefficients once it is solved."""
        build = build or Builder()
        if self.coef is None:
            image = build(self.link)
            build.built[self.link] = cp.Variable(image.shape, name="image")
            build.needed.append(image - build(self.link) == 0)
        problem = build.problem(cp.Maximize(build(self.objective)), self.constraints)

        def recover() -> Array:
            if not (solution := build.solution):
                raise ValueError(
                    "The dual has no solution yet. Call problem.solve(), then recover()."
                )
            if self.coef is not None:
                return self._for_all_rows(np.ravel(evaluate(self.coef, solution)) + 0.0)
            w = np.ravel(build.needed[0].dual_value) + 0.0
            if not self.kernel:
                return w
            return self._for_all_rows(np.linalg.lstsq(dense(evaluate(self.link.args[0])), w)[0])

        return problem, recover

    def _for_all_rows(self, coef: Array) -> Array:
        if not self.kernel or self.rows is None:
            return coef
        whole = np.zeros(len(self.rows))
        whole[self.rows] = coef
        return whole


class Dualization:
    """Every stage between a Lagrangian and the dual that is printed."""

    def __init__(self, lagrangian: Lagrangian) -> None:
        self.lagrangian, self.primal = lagrangian, lagrangian.primal
        primal, constraints = self.primal, lagrangian.split.constraints
        limits = lagrangian.shorthand + lagrangian.finite_where + lagrangian.signs
        self.raw = Maximization(lagrangian.least, limits)
        removable = [each.multiplier for each in constraints if not each.kept]
        self.steps = elimination.steps(self.raw, removable, primal.budget_multiplier)
        self.tidy = elimination.simplified(self.steps[-1].after if self.steps else self.raw)

    def reduced(self, expr: Expr) -> Expr:
        """In the variables that the dual keeps, and the budget's multiplier."""
        for step in self.steps:
            if step.multiplier is not self.primal.budget_multiplier:
                expr = substituted(expr, {step.multiplier: step.best})
        return expr

    def completed(self, solution: Values) -> dict[str, Array]:
        """Solutions of the primal and the dual, with the variables that neither of them keeps."""
        constraints = self.lagrangian.split.constraints
        point = {c.multiplier.name.text: np.zeros(c.multiplier.size) for c in constraints}
        point |= solution
        for multiplier, best, _ in reversed(self.steps):
            point[multiplier.name.text] = np.ravel(evaluate(spread(best, multiplier.size), point))
        for (v, _, argument), *_ in constraints[len(self.primal.constraints) :]:
            point[name_of(v)] = np.ravel(evaluate(argument, point))
        if self.primal.kernel and (coef := self.coefficients()):
            point["β"] = evaluate(coef[0], point)
        return point

    @property
    def link(self) -> Call:
        assert self.primal.X is not None
        across = transposed(self.primal.X)
        calls = (
            node
            for node in nodes(self.lagrangian.linear_part(self.primal.w))
            if isinstance(node, Call)
        )
        return next(call for call in calls if call.op == MATMUL and call.args[0] == across)

    def coefficients(self) -> tuple[Expr, bool] | None:
        """The formula for w, or for β with a kernel, and whether it holds at every dual optimum."""
        if (found := self.lagrangian.best(self.primal.w)) is None:
            return None
        best, weight = found
        if self.primal.kernel:
            best = _resized(best, self.link)
        return self.reduced(best), not variables(weight)

    def in_kernel(self, expr: Expr) -> Expr:
        """‖Xᵀβ‖² as βᵀKβ, for the models that can take a kernel."""
        if not (self.primal.kernel or self.primal.shorthand):
            return expr
        link, forms = self.link, {SQUARES: GRAM, NORM2: ROOT_GRAM}

        def change(node: Expr) -> Expr:
            if isinstance(node, Call) and node.op in forms and node.args == (link,):
                return forms[node.op](link.args[1], link)
            return node

        return rebuilt(expr, change)

    def dual(self) -> Dual:
        objective, constraints = self.tidy.mapped(self.in_kernel)
        coef, always = self.coefficients() or (None, False)
        primal = self.primal
        return Dual(
            objective,
            tuple(constraints),
            coef if always else None,
            self.link,
            primal.kernel,
            primal.rows,
        )


def _resized(best: Expr, link: Call) -> Expr:
    """w = k·Xᵀu/c as β = k·u/c."""
    factor, node = factored(best)
    if node == link:
        return link.args[1] * factor
    assert isinstance(node, Call)
    return node.op(link.args[1], *node.args[1:]) * factor


def stated(word: str, over: list[Symbol], objective: Expr, constraints: Any) -> list[layout.Row]:
    lead = layout.extreme(word, over) if over else layout.words("the number")
    signs = [x for x in over if x.number and Relation(x, "≥", ZERO) in constraints]
    signs = signs if len(signs) > LONGEST_RUN else []
    bodies = relations(
        [each for each in constraints if each.left not in signs or each[1:] != ("≥", ZERO)]
    )
    bodies += [listed(signs) + SIGNS["≥"] + "0"] * bool(signs)
    if symmetric := [x for x in over if x.symmetric]:
        bodies.append(layout.words("@ symmetric", listed(symmetric)))
    return layout.long_row(lead, objective) + layout.led_by(layout.SUBJECT_TO, bodies)


def working_of(model: Model, data: Dataset, letters: FromTheData | None = None) -> Dualization:
    return Dualization(Lagrangian(primal_of(model, data, letters)))
