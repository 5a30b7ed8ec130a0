"""Rids a dual of the multipliers whose best value can be written down, as a textbook does.

Each rule is exact. It gives the multiplier's best value, and the problem without it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from convexreg.symbolic import operations as ops
from convexreg.symbolic import perspectives
from convexreg.symbolic.evaluation import Builder, evaluate
from convexreg.symbolic.expressions import (
    MATMUL,
    ONE,
    TIMES,
    ZERO,
    Acts,
    Call,
    Expr,
    Relation,
    Symbol,
    factored,
    groups_in,
    nodes,
    over,
    rebuilt,
    summed,
    terms,
    variables,
)
from convexreg.symbolic.factors import Factor
from convexreg.symbolic.facts.blockwise import LOG_SUM_EXP
from convexreg.symbolic.indices import is_linear
from convexreg.symbolic.matrices import is_symmetric
from convexreg.symbolic.operations import balanced, is_call, of_sizes, spread, total
from convexreg.symbolic.rewriting import parts, substituted, with_part


class Maximization(NamedTuple):
    objective: Expr
    constraints: Sequence[Relation]

    def without(self, *dropped: Relation) -> Maximization:
        return self._replace(constraints=[each for each in self.constraints if each not in dropped])

    def mapped(self, change: Callable[[Expr], Expr]) -> Maximization:
        return Maximization(change(self.objective), [c.mapped(change) for c in self.constraints])

    def with_value(self, old: Expr, new: Expr) -> Maximization:
        return self.mapped(lambda expr: substituted(expr, {old: new}))

    def holding(self, m: Symbol) -> list[Relation]:
        return [each for each in self.constraints if m in variables(each)]


class Elimination(NamedTuple):
    multiplier: Symbol
    best: Expr
    after: Maximization


def steps(
    problem: Maximization, removable: Sequence[Symbol], budget_multiplier: Symbol | None
) -> list[Elimination]:
    """The later multipliers go first, and a budget's goes last."""
    taken: list[Elimination] = []
    while step := _next_step(problem, removable) or (
        budget_multiplier and _by_optimizing(problem, budget_multiplier)
    ):
        taken.append(step)
        problem = step.after
    return taken


def _next_step(problem: Maximization, removable: Sequence[Symbol]) -> Elimination | None:
    present = variables(problem.objective, *problem.constraints)
    for rule in (_by_equation, _by_projection, _by_optimizing, _inside_exponentials, _as_slack):
        for m in reversed(removable):
            step = rule(problem, m) if m in present else None
            # A formula that is not symmetric would drop that condition on m.
            if step and (not m.symmetric or is_symmetric(step.best, getattr(m.index, "shape", ()))):
                return step
    return None


def _by_optimizing(problem: Maximization, m: Symbol) -> Elimination | None:
    return _by_lower_bound(problem, m) or _by_stationarity(problem, m)


def _apart(expr: Expr, m: Symbol) -> tuple[Factor, Expr] | None:
    """k and the rest, where expr = k·m + a rest that is free of m."""
    own = [factor for factor, node in terms(expr) if node is m]
    rest = summed((factor, node) for factor, node in terms(expr) if node is not m)
    fits = len(own) == 1 and m.size == expr.size and m not in variables(rest)
    return (own[0], rest) if fits else None


def _by_equation(problem: Maximization, m: Symbol) -> Elimination | None:
    """An equation gives m outright."""
    for equation in problem.holding(m):
        if equation.sign == "=" and is_linear(equation.excess):
            found = _apart(equation.excess, m)
            if found and not any(isinstance(n, Call) and n.op.bounded for n in nodes(equation)):
                best = spread(-found[1] * found[0] ** -1, m.size)
                return Elimination(m, best, problem.without(equation).with_value(m, best))
    return None


def _by_projection(problem: Maximization, m: Symbol) -> Elimination | None:
    """m keeps to a box or a sign, and only serves to make the entries of a + km small."""
    for limit in problem.holding(m):
        is_box = is_call(limit.left, ops.NORM_INF, ops.ABS) and limit.left == with_part(
            limit.left, 0, m
        )
        if not (limit == Relation(m, "≥", ZERO) or (is_box and m not in variables(limit.right))):
            continue
        rest = problem.without(limit)
        calls = (n for n in nodes(rest.objective, *rest.constraints) if isinstance(n, Call))
        for call in calls:
            if not (call.op.even and (found := _apart(call.args[0], m)) and terms(found[1])):
                continue
            k, a = found
            if not is_linear(a) or a.size != m.size:
                continue
            if is_box:
                level = limit.right * abs(k)
                left: Expr = ops.SOFT(a, level)
                size = ops.POSITIVE(of_sizes(ops.ABS, a) - level)
            else:
                sign = float(np.sign(k.number))
                left, size = ops.POSITIVE(a * sign) * sign, ops.POSITIVE(a * sign)
            after = rest.with_value(call, with_part(call, 0, size))
            if m not in variables(after.objective, *after.constraints):
                return Elimination(m, (left - a) * k**-1, after)
    return None


def _by_lower_bound(problem: Maximization, m: Symbol) -> Elimination | None:
    """m must be at least some norm, and everything else wants it small."""
    rest = problem.without(Relation(m, "≥", ZERO))
    floors = [each for each in rest.holding(m) if each.sign != "≤" or m in variables(each.right)]
    if len(floors) != 1 or floors[0].sign != "≤" or m in variables(floors[0].left):
        return None
    (front, size), (factor, scaled) = factored(floors[0].left), factored(floors[0].right)
    if not (isinstance(size, Call) and size.op.even and min(front.number, factor.number) > 0):
        return None
    best: Expr = size
    if isinstance(scaled, Call) and scaled.op == TIMES and m in scaled.args:
        weights = scaled.args[scaled.args[0] is m]
        if variables(weights) or np.min(evaluate(weights)) <= 0:
            return None
        best = over(size, weights)
    elif scaled is not m:
        return None
    best = (ops.LARGEST(best) if m.size == 1 < best.size else best) * (front * factor**-1)
    rest = rest.without(floors[0])
    costs = [-rest.objective, *(each.left for each in rest.holding(m))]
    if best.size == m.size and all(_rises(each, m) for each in costs):
        return Elimination(m, best, rest.with_value(m, best))
    return None


def _rises(expr: Expr, m: Symbol) -> bool:
    """Whether it can be seen to rise with m, for m ≥ 0."""
    for factor, node in terms(expr):
        if m not in variables(node) or (node is m and factor.value >= 0):
            continue
        if factor.value < 0 or not isinstance(node, Call):
            return False
        inner = [arg for arg in node.args if m in variables(arg)]
        others = [arg for arg in node.args if m not in variables(arg)]
        if node.op in (ops.DOT, TIMES, ops.TOTAL):
            fixed = all(not variables(a) and np.min(evaluate(a)) >= 0 for a in others)
            rises = fixed and all(_rises(arg, m) for arg in inner)
        else:
            rises = node.op.even and inner == [m] and node.args[0] is m
        if not rises:
            return False
    return True


def _by_stationarity(problem: Maximization, m: Symbol) -> Elimination | None:
    """Am + B‖z‖ₐ^a/m^(a − 1) is least at m = ((a − 1)B/A)^(1/a)·‖z‖ₐ."""
    rest = problem.without(Relation(m, "≥", ZERO))
    costs = [(k * -1.0, node) for k, node in terms(rest.objective) if m in variables(node)]
    if rest.holding(m) or len(costs) != 2 or m.size > 1:
        return None
    (A, plain), (B, call) = sorted(costs, key=lambda part: part[1] is not m)
    if plain is not m or not isinstance(call, Call) or not (a := call.op.power):
        return None
    if call.args[1] is not m or m in variables(call.args[0]) or A.value < 0 or B.value <= 0:
        return None
    best = perspectives.norm(a)(call.args[0]) * (B * A**-1 * (a - 1)) ** (1 / a)
    objective = rest.objective + m * A + call * B - best * (A * (a / (a - 1)))
    return Elimination(m, best, rest._replace(objective=objective))


def _as_slack(problem: Maximization, m: Symbol) -> Elimination | None:
    """m ≥ 0, or m ⪰ 0, only tightens inequalities of its own kind and lowers the objective."""
    signs = "⪰" if Relation(m, "⪰", ZERO) in problem.constraints else "≥≤"
    rest = problem.without(signed := Relation(m, signs[0], ZERO))
    costs = [each.excess if each.sign in signs else ZERO for each in rest.holding(m)]
    for k, node in terms(rest.objective):
        if m in variables(node):
            rises = isinstance(node, Call) and node.op.rising and signs == "⪰"
            costs.append(parts(node)[0] * (k * -1.0) if rises else ZERO)
    found = [_apart(each, m) for each in costs]
    if signed in problem.constraints and found and all(x and x[0].number > 0 for x in found):
        return Elimination(m, ZERO, rest.with_value(m, ZERO))
    return None


def _inside_exponentials(problem: Maximization, m: Symbol) -> Elimination | None:
    """In Am − BΣexp(a + km), a number m is best where that sum is A/Bk. With A = 0, m ≥ 0 is 0."""
    rest = problem.without(signed := Relation(m, "≥", ZERO))
    holding = [
        (k, node) for k, node in terms(rest.objective) if m in variables(node) and node is not m
    ]
    if rest.holding(m) or len(holding) != 1 or not is_call(holding[0][1], ops.TOTAL):
        return None
    B, (each,) = holding[0][0] * -1.0, parts(holding[0][1])
    if not is_call(each, ops.EXP) or B.number <= 0 or groups_in(holding[0][1]):
        return None
    (exponent,) = parts(each)
    own = [k for k, node in terms(exponent) if node is m]
    a = summed((k, node) for k, node in terms(exponent) if node is not m)
    gains = [k for k, node in terms(rest.objective) if node is m]
    if len(own) != 1 or m in variables(a) or a.size != exponent.size:
        return None
    if signed in problem.constraints:
        is_cost = own[0].number > 0 and not gains
        return Elimination(m, ZERO, rest.with_value(exponent, a)) if is_cost else None
    if m.size > 1 or len(gains) != 1 or (share := gains[0] * (B * own[0]) ** -1).number <= 0:
        return None
    level = summed(term for term in terms(a) if term[1].size == 1)
    log_share = ZERO if share == Factor() else ops.LOG(ONE * share)
    best = (log_share - level - LOG_SUM_EXP(a - level)) * own[0] ** -1
    others = rest.objective - m * gains[0] + holding[0][1] * B
    objective = others + (best - ONE * own[0] ** -1) * gains[0]
    return Elimination(m, best, rest._replace(objective=objective))


def simplified(problem: Maximization) -> Maximization:
    """Cosmetics: signs inside norms, the sides of constraints, and constraints that say nothing."""
    problem = problem.mapped(lambda expr: rebuilt(expr, _without_sign))
    constraints = []
    for each in problem.constraints:
        if is_call(each.left, ops.NORM_INF, ops.ABS) and isinstance(each.left, Call):
            inner = each.left.args[0]
            if isinstance(inner, Call) and inner.op == ops.POSITIVE and not variables(each.right):
                each = Relation(inner.args[0], "≤", each.right)
        if (
            each.sign != "⪰"
            and not isinstance(each.left, Symbol)
            and all(map(_is_plain, nodes(each)))
        ):
            each = balanced(each.excess, "=" if each.sign == "=" else "≤")
        if (
            variables(each)
            or (built := Builder().constraint(each)).variables()
            or not built.value()
        ):
            constraints.append(each)
    return Maximization(problem.objective, list(dict.fromkeys(constraints)))


def _is_plain(node: Expr) -> bool:
    linear = ops.DOT, TIMES, ops.TOTAL, MATMUL, ops.TRANSPOSE
    return not isinstance(node, Call) or node.op in linear or bool(node.op.adjoint)


def _without_sign(node: Expr) -> Expr:
    """Also without bars that the operation ignores, and with no norm of a list of norms."""
    if not (isinstance(node, Call) and node.op.even and terms(first := node.args[0])):
        return node
    if isinstance(first, Call) and first.op == ops.ABS:
        return with_part(node, 0, first.args[0])
    is_norm = isinstance(first, Call) and first.op.even and first.op.acts is Acts.ON_BLOCKS
    if is_norm and node.op == ops.ABS:
        return first
    if isinstance(first, Call) and first.groups and node.op == ops.SQUARES and not node.groups:
        return total(perspectives.power(2)(first))
    return with_part(node, 0, -first) if all(k.number < 0 for k, _ in terms(first)) else node
