"""The rules that give the prox of a function of a vector. Each offers a formula to be checked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.atoms.euclidean import Euclidean
from convexreg.conic.compiled import value_of
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.derivations.calculus import VectorFunction
from convexreg.derivations.lagrange import coefficients
from convexreg.derivations.subjects import prox_of
from convexreg.derivations.verification import optimum
from convexreg.symbolic.evaluation import GROUPS, Builder, evaluate
from convexreg.symbolic.expressions import (
    MATMUL,
    ONE,
    ZERO,
    Call,
    Expr,
    Symbol,
    added,
    factored,
    flat,
    group_index,
    groups_in,
    parameter,
    subscript,
    variables,
)
from convexreg.symbolic.layout import Display, Row, display, led_by, words
from convexreg.symbolic.operations import (
    CLIP,
    INVERSE,
    NORM1,
    NORM2,
    NORM_INF,
    ONTO_L1_BALL,
    SOFT,
    SQUARES,
    is_call,
    transposed,
)
from convexreg.symbolic.rewriting import parts
from convexreg.symbolic.statements import AT_MOST, CASES
from convexreg.symbolic.writing import alone, listed, relations, written

STEP = 0.7  # the t of the check
SAME_POINT = 1e-4  # relative; a projection is solved for, and its error is the root of the gap


class ProxFormula(NamedTuple):
    rule: str
    formula: Display
    value: Array  # at the v and t that the rule was given
    tree: Expr | None = None  # where it needs no words


class ProxProblem:
    def __init__(self, f: VectorFunction, v: Array) -> None:
        self.f, self.point = f, v
        self.v = Symbol(Formula(*("VV" if f.is_of_matrix else "vv")), len(v), v, f.w.index)
        self.t = parameter(Symbol(Formula("t", "t"), value=STEP))
        weights: dict[Expr, list[Expr]] = {}
        for leaf, weight in coefficients(f.primal.objective, self.t):
            weights.setdefault(leaf, []).append(weight)
        weights.pop(ONE, None)
        plain = not f.stated and all(isinstance(leaf, Call) for leaf in weights)
        # Each function with t times its weight, if there is nothing else.
        self.calls = {c: added(w) for c, w in weights.items() if plain and isinstance(c, Call)}


def checked_prox(f: VectorFunction) -> ProxFormula | None:
    settings = [ProxProblem(f, v) for v in f.points()]
    truths = [f.solved_prox(each.point, STEP)[0] for each in settings]
    for rule in RULES:
        offers = [offer for each in settings for offer in rule(each)]
        misses = (
            np.abs(offer.value - truth).max() / np.abs(each.point).max()
            for offer, truth, each in zip(offers, truths, settings, strict=True)
        )
        if len(offers) == len(settings) and all(miss <= SAME_POINT for miss in misses):
            return offers[0]
    return None


def _shrunk_in_groups(of: ProxProblem) -> Iterator[ProxFormula]:
    """The norms of disjoint groups, with or without ‖w‖₁ and ‖w‖², and around any centre."""
    arguments = {call.args for call in of.calls}
    norms = [call for call in of.calls if call.op.atom == Euclidean()]
    powers = {call.op.atom.exponent: c for call, c in of.calls.items() if call.op.atom}
    if len(arguments) != 1 or len(norms) != 1 or len(of.calls) != 1 + len(powers.keys() & {1, 2}):
        return
    (norm,), shift = norms, norms[0].args[0] - of.f.w
    if variables(shift) or len(norm.args) > 1 or powers.get(2, ONE).size > 1:
        return
    point, rule = of.v + shift, "each group shrinks toward 0 as a whole (block soft thresholding)"
    if 1 in powers:
        point, rule = SOFT(point, powers[1]), f"soft-threshold each entry first; then {rule}"
    shrunk = norm.op.facts.on(norm.groups).proxes(point, of.calls[norm])[0]
    if 2 in powers:
        shrunk, rule = shrunk / (1 + 2 * powers[2]), rule + "; the square then divides"
    yield _prox_formula(of, rule, shrunk - shift)


def _of_one_function(of: ProxProblem) -> Iterator[ProxFormula]:
    """A multiple of one function of w whose prox is in the books, as SLOPE's is."""
    for call, weight in of.calls.items() if len(of.calls) == 1 else ():
        if call.args == (of.f.w,) and not call.groups and call.op.facts.proxes:
            rule = (
                "soft-threshold the singular values"
                if of.f.is_of_matrix
                else "it has a closed form"
            )
            yield _prox_formula(of, rule, call.op.facts.proxes(of.v, weight)[0])


def _solved_linearly(of: ProxProblem) -> Iterator[ProxFormula]:
    """Σ c‖Aw‖²."""
    if of.f.is_of_matrix:
        return
    w = of.f.w
    identity = Symbol(Formula("I", "I"), w.size, np.eye(w.size), "jj")
    hessians = []
    for call, weight in of.calls.items():
        factor, argument = factored(call.args[0])
        A, x = parts(argument) if is_call(argument, MATMUL) else (None, argument)
        if not (call.op.atom and call.op.atom.quadratic) or weight.size > 1 or x is not w:
            return
        hessians.append(weight * (transposed(A) @ A if A else identity) * (factor**2 * 2.0))
    if hessians:
        rule = "for a quadratic, setting the gradient to 0 gives a linear system"
        yield _prox_formula(of, rule, INVERSE(identity + added(hessians)) @ of.v)


@np.errstate(all="ignore")
def _prox_formula(of: ProxProblem, rule: str, prox: Expr) -> ProxFormula:
    groups = groups_in(prox)
    lead = prox_of(of.v.name) + subscript(group_index(groups)) + Formula(" =", " ={}")
    return ProxFormula(
        rule, display([Row(lead, alone(prox))]), evaluate(prox, {GROUPS: groups}), prox
    )


def _projected(of: ProxProblem) -> Iterator[ProxFormula]:
    """P* is r times a norm, so P holds w in the ball of radius r in the dual norm."""
    (factor, norm), v, z = factored(of.f.value), of.v, of.f.z
    r = ONE * factor
    balls = {
        NORM1(z): CLIP(v, -r, r),
        NORM2(z): CASES(AT_MOST(NORM2(v), r), v, r * v / NORM2(v)),
        NORM_INF(z): ONTO_L1_BALL(v, r),
    }
    if norm in balls and not of.f.domain:
        yield _prox_formula(
            of, "the prox of a constraint is the projection on its set", balls[norm]
        )


def _by_moreau(of: ProxProblem) -> Iterator[ProxFormula]:
    """P* is c‖z‖² on a set. c is 0 for a norm, and positive for one smoothed by a square."""
    f, (c, node) = of.f, factored(of.f.value)
    if not f.domain or node not in (ZERO, SQUARES(f.z)):
        return
    target = of.v / (of.t + (ZERO if node == ZERO else ONE * c * 2.0))
    rule = "take away a projection on the set where the conjugate is finite (Moreau's identity)"
    (size, sign, limit), *more = f.domain
    if size == NORM_INF(f.z) and sign == "≤" and not (more or f.others):
        yield _prox_formula(of, rule, of.v - of.t * CLIP(target, -limit, limit))
        return
    build = Builder()
    optimum(
        build.problem(cp.Minimize(cp.sum_squares(flat(build(f.z)) - evaluate(target))), f.domain)
    )
    nearest = words("@ is the point nearest to @", f.z.name, written(target))
    some = [words("for some @", listed(f.others))] if f.others else []
    rows = [
        Row(
            prox_of(of.v.name) + Formula(" =", " ={}"),
            Formula("@ − t@", "@ - t@").of(of.v.name, f.z.name),
        ),
        *led_by(words("where"), [nearest]),
        *led_by(words("with"), relations(f.domain) + some),
    ]
    yield ProxFormula(rule, display(rows), of.point - STEP * value_of(build(f.z)).ravel())


RULES: tuple[Callable[[ProxProblem], Iterator[ProxFormula]], ...] = (
    _shrunk_in_groups,
    _of_one_function,
    _solved_linearly,
    _projected,
    _by_moreau,
)
