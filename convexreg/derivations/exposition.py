"""The parts of a model's derivation as a reader sees them, and the sentences between."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from convexreg.core.formula import Formula
from convexreg.derivations import optimality
from convexreg.derivations.duals import Dualization, stated
from convexreg.derivations.elimination import simplified
from convexreg.derivations.lagrange import LagrangianTerm
from convexreg.derivations.optimality import Claim, claims, headed
from convexreg.symbolic.expressions import (
    ONE,
    ZERO,
    Expr,
    Relation,
    Symbol,
    added,
    factored,
    matmul,
    summed,
    terms,
    times,
    variables,
)
from convexreg.symbolic.layout import BLANK, Display, Row, display, indented, long_row, prose, words
from convexreg.symbolic.operations import dot, transposed
from convexreg.symbolic.rewriting import substituted
from convexreg.symbolic.writing import SIGNS, joined, listed, relation, relations, written

_L, _W = Formula("L", "L"), Formula("w", "w")
_AND = Formula(" and ", r"\) and \(")


@functools.lru_cache(4)  # they are compared with those of other samples, and then shown
class _Words(NamedTuple):
    extreme: str
    bound: str
    side: str
    infinity: Formula


_WORDS = {
    1: _Words("min", "infimum", "below", Formula("−∞", r"-\infty")),
    -1: _Words("max", "supremum", "above", Formula("∞", r"\infty")),
}
SLATER = prose(
    "The KKT conditions are sufficient for an optimum. They are also necessary if some feasible "
    "point meets the nonlinear inequalities strictly (Slater's condition)."
)


def formulas(working: Dualization) -> dict[str, Display]:
    """Of a model."""
    return conditions(working) | {"dual": working.dual().formula(), "recovery": recovery(working)}


def conditions(working: Dualization) -> dict[str, Display]:
    return {
        "primal": primal(working),
        "lagrangian": lagrangian(working),
        "kkt": display(
            headed(optimality.conditions(working.lagrangian, working.primal.constraints))
        ),
    }


def claims_in(working: Dualization) -> list[Claim]:
    """All that those formulas say of a solution of the primal and one of the dual."""
    problem, dual = working.primal, working.dual()
    found = at_the_optimum(working, dual.objective, dual.constraints)
    found += itertools.chain(*_recovered(working))
    if problem.kernel and (coef := working.coefficients()):  # what f(x) = Σ βᵢk(xᵢ, x) says
        expansion = Relation(problem.w, "=", matmul(working.link.args[0], coef[0]))
        found.append(Claim([expansion], if_positive(problem.w, working)))
    return found


def at_the_optimum(working: Dualization, dual: Expr, limits: Sequence[Relation]) -> list[Claim]:
    """The values agree, the dual's limits hold, and so do the KKT conditions."""
    problem = working.primal
    kkt = optimality.conditions(working.lagrangian, problem.constraints).values()
    values = (Relation(problem.objective, "=", each) for each in (working.lagrangian.expr, dual))
    return [*claims([*values, *limits]), *itertools.chain(*kkt)]


def primal(working: Dualization) -> Display:
    problem = working.primal
    constraints = [each.relation for each in problem.constraints]
    word, objective = _WORDS[problem.sense].extreme, problem.objective * problem.sense
    return display(stated(word, problem.variables, objective, constraints))


def lagrangian(working: Dualization) -> Display:
    lead = working.primal.letter + Formula(" =", " ={}")
    rows = long_row(lead, working.lagrangian.expr * working.primal.sense)
    named = []
    for held, multiplier, *_ in working.lagrangian.split.constraints:
        sign = "" if held.sign == "=" else "⪰" if held.sign == "⪰" else "≥"
        name = multiplier.name + (SIGNS[sign] + "0" if sign else "")
        named.append(Row(BLANK, name, words("for @", relation(held))))
    heading = words("with the multiplier" + "s" * (len(named) > 1))
    return display([*rows, Row(BLANK, heading), *indented(named)] if named else rows)


def steps(working: Dualization) -> list[Formula]:
    """From the Lagrangian to the dual, a sentence at a time."""
    whole, problem, said = working.lagrangian, working.primal, []
    names = [relation(each) for each in whole.shorthand]
    if problem.kernel or problem.shorthand:
        X = written(working.link.args[0])
        names.append(Formula("K = ", "K = ") + written(transposed(working.link.args[0])) + X)
        said.append(prose("Write @.", joined(names, _AND)))
    said += [_least_of(piece, working) for piece in whole.pieces]
    present = (x for x in whole.free if terms(whole.linear_part(x)))
    for x, equation in zip(present, whole.stationary, strict=True):
        sentence = f"The terms in @ are bounded {_WORDS[problem.sense].side} only if @."
        said.append(prose(sentence, x.name, relation(equation)))
    for multiplier, best, _ in working.steps:
        if multiplier is not problem.budget_multiplier:
            solved = relation(Relation(multiplier, "=", best))
            said.append(prose("Eliminate @ by putting @.", multiplier.name, solved))
    return said


def _least_of(piece: LagrangianTerm, working: Dualization) -> Formula:
    shifts = added(dot(a.d, z) for a, z in zip(piece.arguments, piece.slopes, strict=True))
    said_as = _WORDS[sense := working.primal.sense]
    value = written(working.in_kernel(shifts - piece.conjugate.value) * sense)
    over = listed(each.x for each in piece.arguments)
    said = prose(f"The terms in @ have the {said_as.bound} @", over, value)
    if domain := piece.conjugate.domain:
        finite = joined(relations(domain), _AND)
        return said + prose(" if @, and @ otherwise.", finite, said_as.infinity)
    if best := working.lagrangian.best(x := piece.arguments[0].x):
        return said + prose(", at @.", relation(Relation(x, "=", best[0])))
    return said + "."


def equivalence(working: Dualization) -> list[Formula]:
    """Why the multiplier of a budget, on the penalty or on the loss, gives the penalized form."""
    if (budget_multiplier := working.primal.budget_multiplier) is None:
        return []
    (budget,) = (
        c.relation for c in working.primal.constraints if c.multiplier is budget_multiplier
    )
    name, penalty_term, limit = (
        budget_multiplier.name,
        times(budget_multiplier, budget.left),
        times(budget_multiplier, budget.right),
    )
    said = [
        prose(
            "For a fixed @, @ is the Lagrangian of the problem that adds @ to the objective in "
            "place of the constraint, less the constant @. So a solution of this problem also "
            "solves that one when @ is the constraint's multiplier, which is 0 if the constraint "
            "has room.",
            *(name, _L, written(penalty_term), written(limit), name),
        )
    ]
    if working.primal.w not in variables(budget):
        inverse = Formula("λ = 1/", r"\lambda = 1/") + name
        said[0] += prose(
            " Divided by @, that is the penalized form with @.", name + " > 0", inverse
        )
    if working.steps and (last := working.steps[-1]).multiplier is budget_multiplier:
        before = simplified(working.steps[-2].after if len(working.steps) > 1 else working.raw)
        before = before.mapped(working.in_kernel)
        said.append(prose("The dual so far maximizes @", written(before.objective)))
        if holding := relations(before.holding(budget_multiplier)):
            said[-1] += prose(" subject to @", joined(holding, _AND))
        best = written(working.in_kernel(last.best))
        said[-1] += prose(". The best @ is @, which gives the dual below.", name, best)
    return said


def recovery(working: Dualization) -> Display:
    given, implied = ([claim.row for claim in part] for part in _recovered(working))
    if not working.coefficients():
        head = words("@ solves the KKT conditions at this dual point. In particular,", _W)
        return display([*given, Row(BLANK, head), *indented(implied)])
    return display([*given, *[Row(BLANK, _expansion(working))] * working.primal.kernel, *implied])


def _recovered(working: Dualization) -> tuple[list[Claim], list[Claim]]:
    """The formulas for multipliers and coefficients, and what else the dual point implies."""
    problem, found = working.primal, working.coefficients()
    given = [
        Claim([Relation(step.multiplier, "=", working.in_kernel(step.best))])
        for step in reversed(working.steps)
        if step.multiplier is problem.budget_multiplier or not found
    ]
    if not found:
        of_w = (piece for piece in working.lagrangian.pieces if problem.w in variables(piece.call))
        return given, _fit(working) + [
            claim for each in of_w for claim in optimality.implied_by_slope(each)
        ]
    name = problem.w
    if problem.kernel:  # this defines β
        name = Symbol(Formula("β", r"\beta"), found[0].size, index="i")
    if written(found[0]).text != name.name.text:
        given.append(Claim([Relation(name, "=", found[0])], if_positive(problem.w, working)))
    return given, _fit(working)


def if_positive(x: Symbol, working: Dualization) -> list[Relation]:
    """A formula for x that divides by a multiplier holds only where that is not 0."""
    _, weight = working.lagrangian.best(x) or (ONE, ONE)
    shown = factored(working.reduced(weight))[1]
    return [Relation(shown, ">", ZERO)] if variables(weight) else []


def _expansion(working: Dualization) -> Formula:
    fit = Formula("f(x) = Σᵢ βᵢk(xᵢ, x)", r"f(x) = \sum_i \beta_i k(x_i, x)")
    return fit + " + b" * any(x.letter.text == "b" for x in working.primal.variables)


def _fit(working: Dualization) -> list[Claim]:
    """What the dual point says of the fitted values, which fixes b."""
    whole = working.lagrangian
    first = whole.split.constraints[0]
    if working.primal.shorthand:
        edges = [each for each in whole.split.constraints if each.kept]
        slack = [x for x in variables(first.relation) if x.letter.text == "ξ"]
        return [_on_edge(working, each.relation, each.multiplier, slack) for each in edges]
    x = next((side for side in first.relation[::2] if side in whole.primal.variables), None)
    if isinstance(x, Symbol) and (best := whole.best(x)):
        excess = substituted(first.relation.excess, {x: working.reduced(best[0])})
        fit = -summed(
            (k, e) for k, e in terms(excess) if set(variables(e)) & {*whole.split.variables}
        )
        return [Claim([Relation(fit, "=", excess + fit)], if_positive(x, working))]
    held = [c.relation for c in whole.primal.constraints if x in variables(c.relation)]
    equations = [each for each in held if each.sign == "="] or [
        whole.primal.constraints[0].relation
    ]
    own = (piece for piece in whole.pieces if x in variables(piece.call))
    return claims(equations) + [
        claim for piece in own for claim in optimality.implied_by_slope(piece)
    ]


def _on_edge(
    working: Dualization, edge: Relation, multiplier: Symbol, slack: list[Symbol]
) -> Claim:
    """A row whose multiplier is neither 0 nor at its cap lies on the edge."""
    free = [Relation(ZERO, "<", multiplier)]
    for xi in slack:
        edge = edge.mapped(functools.partial(substituted, changes={xi: ZERO}))
        cap = [
            (k, node)
            for k, node in terms(-working.lagrangian.linear_part(xi))
            if not variables(node)
        ]
        free.append(Relation(multiplier, "<", summed(cap)))
    return Claim([edge._replace(sign="=")], free, "i")
