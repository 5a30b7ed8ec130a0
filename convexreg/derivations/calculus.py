"""The subdifferential and the conjugate of a function of a vector, by the rules of duality.

P*(z) is minus the least value of P(w) − zᵀw, which is the dual function of a problem in which z is
the multiplier of w = 0. So the rules that give a model's dual give these too.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from convexreg.conic.compiled import value_of
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.derivations import optimality
from convexreg.derivations.duals import Dualization
from convexreg.derivations.lagrange import Lagrangian, Primal
from convexreg.derivations.lowering import Lowering
from convexreg.derivations.optimality import headed, neighbourhood
from convexreg.derivations.subjects import Subject
from convexreg.derivations.verification import SAME_OPTIMUM, optimum
from convexreg.symbolic.evaluation import Builder
from convexreg.symbolic.expressions import (
    MATMUL,
    ZERO,
    Expr,
    Relation,
    Symbol,
    flat,
    nodes,
    terms,
    variables,
)
from convexreg.symbolic.layout import (
    BLANK,
    SUBJECT_TO,
    Display,
    Row,
    cases,
    display,
    extreme,
    indented,
    led_by,
    long_row,
    prose,
    words,
)
from convexreg.symbolic.operations import is_call
from convexreg.symbolic.writing import listed, relations, written

SIZES = 0.4, 4.0  # of the points at which a formula is checked: inside a unit ball, and far outside


class VectorFunction:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.letter, index = subject, subject.letter, "ij"[subject.argument == "w"]
        self.is_of_matrix = subject.primal is not None
        if (primal := subject.primal) is None:
            w = subject.names.symbol(subject.argument, subject.size, index)
            primal = Primal(subject.names, w, ZERO, splits="a")
            primal.objective = Lowering(primal, subject.terms, w).function()
        self.primal, self.w = primal, (w := primal.w)
        self.stated = list(primal.constraints)
        self.z = primal.require(Relation(w, "=", ZERO), "z", kept=True)
        self.working = Dualization(Lagrangian(primal))
        self.value, self.domain = -self.working.tidy.objective, self.working.tidy.constraints
        self.others = [x for x in variables(self.value, *self.domain) if x is not self.z]

    def function(self) -> Display:
        own = [x for x in self.primal.variables if x is not self.w]
        lead = self.letter + "(" + self.w.name + ")"
        constraints = [each.relation for each in self.stated]
        return _minimum(lead, self.primal.objective, own, constraints)

    def subdifferential(self) -> Display:
        whole = self.working.lagrangian
        sections = optimality.conditions(whole, self.stated)
        rows = [claim.row for claim in sections.pop("stationarity")] + headed(sections)
        some = [each.multiplier for each in whole.split.constraints] + self.primal.variables
        some = [x for x in some if x not in (self.z, self.w)]
        member = (
            self.z.name + Formula(" ∈ ∂", r" \in \partial ") + self.letter + "(" + self.w.name + ")"
        )
        head = words("@ if and only if", member)
        head += words(", for some @,", listed(some)) if some else BLANK
        return display([Row(BLANK, head), *indented(rows)])

    def conjugate(self) -> Display:
        lead = self.letter + Formula("*(@)", "^*(@)").of(self.z.name)
        return _minimum(lead, self.value, self.others, self.domain)

    def rules(self) -> Formula:
        """The names of those that were used."""
        whole, used = self.working.lagrangian, []
        if any(piece.call.op.atom and piece.call.op.atom.norm for piece in whole.pieces):
            used.append("the conjugate of a norm is 0 on the unit ball of its dual norm")
        if len(terms(self.primal.objective)) > 1:
            used.append("a sum shares its slope out among its terms (infimal convolution)")
        if any(is_call(node, MATMUL) for node in nodes(whole.expr)):
            used.append("a linear map passes a slope back through its transpose (the chain rule)")
        if self.stated:
            used.append("each constraint, or function inside another, has a Lagrange multiplier")
        used.append("a subgradient is a slope that meets the Fenchel-Young inequality exactly")
        return prose(f"Rules: {'; '.join(used)}.")

    def points(self) -> list[Array]:
        return [size * np.random.default_rng(0).standard_normal(self.w.size) for size in SIZES]

    def solved_prox(self, v: Array, t: float) -> tuple[Array, float]:
        """The minimizer and the minimum of ½‖w − v‖² + tP(w), from the CVXPY side."""
        w = cp.Variable(len(v))
        value, constraints = self.subject.build(w)
        least = optimum(cp.Problem(cp.Minimize(cp.sum_squares(w - v) / 2 + t * value), constraints))
        return value_of(w), least

    def holds(self) -> bool:
        """Moreau's identity: the least ½‖w − v‖² + P(w) and ½‖z − v‖² + P*(z) add up to ½‖v‖².

        P as it is printed must have the same least value, and z must be a subgradient at that w.
        """
        stated = [each.relation for each in self.stated]
        sections = optimality.conditions(self.working.lagrangian, self.stated).values()
        for v in self.points():
            least = self.solved_prox(v, 1.0)[1]
            printed, at_w = _envelope(v, self.w, self.primal.objective, stated)
            other, at_z = _envelope(v, self.z, self.value, self.domain)
            misses = np.abs([least + other - v @ v / 2, least - printed])
            if not np.all(misses <= SAME_OPTIMUM * (abs(least) + v @ v)):
                return False
            points = neighbourhood(self.working.completed(at_w | at_z))
            if any(claim.tested(points) is False for claim in itertools.chain(*sections)):
                return False
        return True


def _envelope(v: Array, x: Symbol, f: Expr, where: Sequence[Relation]) -> tuple[float, dict]:
    """The least ½‖x − v‖² + f, and the variables there."""
    build = Builder()
    goal = cp.Minimize(cp.sum_squares(flat(build(x)) - v) / 2 + build(f))
    return optimum(build.problem(goal, where)), build.solution


def _minimum(lead: Formula, value: Expr, over: list[Symbol], where: Sequence[Relation]) -> Display:
    bodies = relations(where)
    if over and terms(value):
        rows = long_row(lead + " = " + extreme("min", over), value)
        return display(rows + led_by(SUBJECT_TO, bodies))
    if not bodies:
        return display(long_row(lead + Formula(" =", " ={}"), value))
    conditions = [words("and @" if k else "if @", each) for k, each in enumerate(bodies)]
    conditions += [words("for some @", listed(over))] if over else []
    finite = [(BLANK if k else written(value), each) for k, each in enumerate(conditions)]
    return cases(lead, [*finite, (Formula("∞", r"\infty"), words("otherwise"))])
