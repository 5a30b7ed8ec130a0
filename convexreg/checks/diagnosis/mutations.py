"""The small changes that a slip makes to a formula. None of them knows what the formula is for."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import (
    MATMUL,
    ONE,
    OVER,
    PRODUCT,
    SUM,
    TIMES,
    ZERO,
    Acts,
    Call,
    Expr,
    Operation,
    Sum,
    Symbol,
    added,
    as_expr,
    as_number,
    factored,
    groups_in,
    nodes,
    raised,
    terms,
    times,
    variables,
)
from convexreg.symbolic.facts.blockwise import BY_RANK, ISOTONIC, POOLED, SORTED, UNSORTED
from convexreg.symbolic.facts.entrywise import SOFTPLUS
from convexreg.symbolic.indices import index_of, is_linear
from convexreg.symbolic.names import blank
from convexreg.symbolic.perspectives import SELF_LOG
from convexreg.symbolic.rewriting import (
    all_parts,
    factors,
    parts,
    substituted,
    with_part,
    with_parts,
)
from convexreg.symbolic.statements import (
    AT_LEAST,
    AT_MOST,
    CASES,
    COMPARISONS,
    EQUAL,
    GIVEN,
    MAXIMIZE,
    MINIMIZE,
    given,
    steps,
)
from convexreg.symbolic.writing import alone, written

# How readily a change is tried and believed. Of two that fit, the likelier is named.
COMMON, LIKELY, POSSIBLE, RARE = range(4)

# Operations that only a slip, or a way of writing that invites one, brings into a formula.
_NEGATIVE = Operation(
    "min(@0, 0)", r"\min(@0, 0)", lambda x: np.minimum(x, 0), lambda x: -cp.neg(x)
)
_LESSER = ops.function("min", 2, np.minimum, cp.minimum)
_RISING = ops.function("ascending", 1, np.sort, acts=Acts.ON_WHOLE)
_ACROSS = ops.on_whole("($0·1)", "($0 1)", lambda A: A.sum(-1), None)
_MEAN = ops.function("mean", 1, np.mean, cp.mean, acts=Acts.TO_NUMBER)
_DIAGONAL = ops.function("diag", 1, lambda A: np.diag(np.diag(A)), acts=Acts.ON_WHOLE)
_RECIPROCALS = ops.on_whole("(1/$0, entry by entry)", "(1/$0)", lambda A: 1 / A, None)
BOTH = ops.on_whole("@0, @1", "@0, @1", np.append, lambda x, y: cp.hstack([x, y]), level=SUM)
QUADRATIC = ops.to_number(
    "$0ᵀ#1$0",
    r"$0^\top #1 $0",
    lambda x, K: x @ K @ x,
    lambda x, K: cp.quad_form(x, cp.psd_wrap(K)),
    level=PRODUCT,
)
# What a loop over the entries leaves of a vector, if its range is off or it has = for +=.
_RANGES = {
    "the first entry of {old} is left out": ("without_first", slice(1, None)),
    "the last entry of {old} is left out": ("without_last", slice(-1)),
    "only the first entry of {old} counts": ("only_first", slice(1)),
    "only the last entry of {old} counts, as with = for +=": ("only_last", slice(-1, None)),
}
_SIGMA = dataclasses.replace(ops.TOTAL, text="Σ$0")  # 1ᵀu would need a note, and a verdict has none
_WITH_CONDITIONS = GIVEN, MAXIMIZE, MINIMIZE

_IN_PLACE, _MISSING = "it has {new} in place of {old}", "{old} is missing"
_FACTOR_WORDS: dict[float | None, str] = {
    -1: "the sign is flipped on {old}",
    2: "{old} is doubled",
    0.5: "{old} is halved",
}
# What to call an operation when it is left out, which leaves its first argument.
_NAMES = {
    ops.ABS: "the absolute value",
    ops.SIGN: "the sign function",
    ops.POSITIVE: "the positive part",
    ops.CLIP: "the clipping",
    ops.EXP: "the exp",
    ops.SIGMOID: "the sigmoid",
    ops.TOTAL: "the sum",
    ops.TRANSPOSE: "the transpose",
    ops.INVERSE: "the inverse",
    ops.LOG: "the log",
    **dict.fromkeys((BY_RANK, SORTED), "the sorting"),
    **dict.fromkeys((POOLED, ISOTONIC), "the pooling of entries that are out of order"),
    UNSORTED: "the return to the first order",
}
_SLOPES = {ops.EXP: lambda f: f, ops.SIGMOID: lambda f: f * (1 - f)}
_NORMS = ops.NORM1, ops.NORM2, ops.NORM_INF
_BALLS = ops.ONTO_L1_BALL, ops.ONTO_L2_BALL, ops.ONTO_CUBE
# The operations that each gets mistaken for.
_RELATIVES: dict[Operation, tuple[Operation, ...]] = {
    **dict.fromkeys(
        (*_NORMS, ops.SQUARES), (*_NORMS, ops.SQUARES, ops.ABS, ops.TOTAL, ops.LARGEST)
    ),
    **dict.fromkeys(_BALLS, _BALLS),
    **dict.fromkeys(COMPARISONS.values(), (AT_MOST, AT_LEAST, EQUAL)),
    ops.TOTAL: (_MEAN, ops.LARGEST, ops.SQUARES, ops.NORM1, ops.NORM2),
    ops.LARGEST: (ops.TOTAL,),
    ops.ABS: (ops.POSITIVE, ops.NORM1, ops.NORM2),
    ops.SIGN: (ops.IS_POSITIVE, ops.ABS),
    ops.POSITIVE: (_NEGATIVE, ops.ABS, ops.IS_POSITIVE),
    ops.IS_POSITIVE: (ops.POSITIVE, ops.SIGN),
    ops.EXP: (ops.LOG, ops.SIGMOID),
    ops.LOG: (ops.EXP,),
    ops.SIGMOID: (ops.EXP, ops.IS_POSITIVE),
    ops.GREATER: (_LESSER,),
    SORTED: (_RISING,),
    ops.INVERSE: (_RECIPROCALS,),
    SOFTPLUS: (ops.EXP, ops.POSITIVE),
    SELF_LOG: (ops.LOG,),
    MATMUL: (TIMES,),
}
# What it means to take one operation for another.
_MEANINGS = {
    **dict.fromkeys(itertools.permutations(_NORMS, 2), "the norm is the wrong one"),
    (ops.NORM2, ops.ABS): "it treats each entry alone",
    (ops.NORM2, ops.SQUARES): "the norm is squared",
    (ops.SQUARES, ops.NORM2): "the norm is not squared",
    (ops.NORM_INF, ops.LARGEST): "the absolute value is missing",
    (ops.NORM1, ops.TOTAL): "the absolute value is missing",
    (ops.TOTAL, ops.SQUARES): "the terms are squared",
    (ops.TOTAL, ops.LARGEST): "only the largest term counts",
    (ops.SIGN, ops.IS_POSITIVE): "negative entries give 0",
    (ops.SIGMOID, ops.IS_POSITIVE): "the predicted class stands for its probability",
    (ops.TOTAL, _MEAN): "it takes a mean, not a sum",
    (ops.POSITIVE, _NEGATIVE): "it takes the min, not the max",
    (SORTED, _RISING): "it sorts the wrong way",
    (EQUAL, AT_MOST): "an equation has become an inequality",
    (EQUAL, AT_LEAST): "an equation has become an inequality",
    (AT_MOST, AT_LEAST): "the inequality is reversed",
    (AT_LEAST, AT_MOST): "the inequality is reversed",
}


@dataclass(frozen=True)
class _Label(Operation):
    words: str = ""


def called(node: Expr, words: str) -> Expr:
    """The node as one part, which the words stand for in a sentence."""
    return _Label("@0", "@0", lambda x: x, lambda x: x, words=words)(node)


def _label(node: Expr) -> str:
    op = _op(factored(node)[1])
    return op.words if isinstance(op, _Label) else ""


def _op(node: Expr) -> Any:
    return node.op if isinstance(node, Call) else None


def shown(tree: Expr, index: str = "") -> str:
    """With no labels, so that signs and brackets come out as usual."""

    def bare(node: Expr) -> Expr:
        inner, op = [bare(part) for part in parts(node)], _op(node)
        if isinstance(op, _Label):
            return inner[0]
        if op is ops.TOTAL and is_linear(inner[0]) and not groups_in(node):
            return _SIGMA(inner[0])
        return with_parts(node, inner) if inner else node

    return (written(bare(tree), index) if index else alone(bare(tree))).text


class Change(NamedTuple):
    old: Expr
    new: Expr
    rank: float
    words: str = _IN_PLACE
    part: Expr = ONE  # the piece that the words speak of, beside the old and the new
    within: Expr | None = None  # tells which of several copies of the old part it is

    def __str__(self) -> str:
        old, part = (_label(each) or shown(each) for each in (self.old, self.part))
        if self.within is not None:
            old = f"the {old.removeprefix('−')} in {_label(self.within) or shown(self.within)}"
        words = self.words.format(old=old, new=shown(self.new), part="½" if part == "0.5" else part)
        return words.replace("flipped on −", "flipped on ").replace("the term −", "the term ")


Put = Callable[[Expr], Expr]  # the whole tree, with another node in some place


class Site(NamedTuple):
    node: Expr
    put: Put
    scalable: bool  # a factor here is not the same as one further up
    within: Expr | None = None  # the nearest part that holds more than it


def sites(tree: Expr) -> Iterator[Site]:
    """All the copies of a repeated part at once, and then each place by itself."""
    for node, count in Counter(all_parts(tree)).items():
        if count > 1 and as_number(node) is None:
            everywhere = functools.partial(_everywhere, tree, node)
            yield Site(node, everywhere, _takes_a_factor(node))
    yield from _places(tree, lambda new: new, True)


def _everywhere(tree: Expr, old: Expr, new: Expr) -> Expr:
    return substituted(tree, {old: new})


def _swapped(tree: Expr, one: Expr, other: Expr) -> Expr:
    return substituted(tree, {one: other, other: one})


def _places(node: Expr, put: Put, scalable: bool, within: Expr | None = None) -> Iterator[Site]:
    op = _op(node)
    yield Site(node, put, scalable and _takes_a_factor(node), within)
    within = node if len(parts(node)) > 1 or op else within
    passes_factors = _is_product(node) or op in (OVER, MATMUL, ops.DOT, ops.TOTAL) or _label(node)
    for k, part in enumerate(parts(node)):
        if k or op is not ops.APPLY:  # what comes first there is a name
            inner = lambda new, k=k: put(with_part(node, k, new))  # noqa: E731
            yield from _places(part, inner, not passes_factors, within)


def _takes_a_factor(node: Expr) -> bool:
    op = _op(node)
    return not (op and (op.binds or op in (*COMPARISONS.values(), *_WITH_CONDITIONS, BOTH)))


def _is_product(node: Expr) -> bool:
    return _op(node) == TIMES or (isinstance(node, Sum) and len(node.terms) == 1)


def _summands(node: Expr) -> tuple[Expr, ...]:
    """Its terms, if it has several."""
    return parts(node) if len(terms(node)) > 1 else ()


def changes_to(tree: Expr, parameters: Sequence[Expr]) -> Iterator[tuple[Change, Put]]:
    """Each change, and what puts its new part in the tree. Few are ever tried, so none is made.

    parameters: the symbols that are single numbers, such as λ and n.
    """
    every = Counter(all_parts(tree))
    present = [each for each in parameters if each in every]
    for each in present:  # of two changes that do the same, one to a parameter is the plainer
        for change in _factors(each, parameters):
            if change.rank >= LIKELY:
                yield change, functools.partial(_everywhere, tree, each)
        if _takes_a_factor(tree):
            moved = each * _everywhere(tree, each, ONE)
            words = "{part} multiplies the whole result, and is missing inside"
            yield Change(tree, moved, LIKELY, words, each), lambda new: new
    for one, other in itertools.combinations(present, 2):
        swap = functools.partial(_swapped, tree, one)
        yield Change(one, other, LIKELY, "{old} and {new} are swapped"), swap
    divisors = [parts(node)[1] for node in every if _op(node) == OVER]
    divisors += [term for each in divisors for term in _summands(each)]
    divisors = [d for d in dict.fromkeys(divisors) if as_number(d) is None and d not in present]
    vectors = [each for each in every if isinstance(each, Symbol) and each.size > 1]
    for node, put, scalable, within in sites(tree):
        changes = [_left_out(node), _reordered(node), _mistaken(node), _replaced(node, parameters)]
        changes += [_factors(node, parameters)] * scalable + [_confused(node, vectors)]
        # A rescaling may reach the wrong part.
        rescaled = [
            change
            for each in divisors * (node in present)
            for change in (multiplied(node, each, POSSIBLE), _divided(node, each))
        ]
        is_copy = every[node] > 1 and len(parts(node)) < 2 and not _op(node)
        for change in itertools.chain(rescaled, *changes):
            if (
                is_copy and within is not None
            ):  # a 1 in place of one copy is no longer the lack of it
                words = _IN_PLACE if change.words == _MISSING else change.words
                change = change._replace(within=within, words=words)
            yield change, put


def multiplied(node: Expr, factor: Expr, rank: float) -> Change:
    words = _FACTOR_WORDS.get(as_number(factor), "{old} is multiplied by {part}")
    return Change(node, factor * node, rank, words, factor)


def _factors(node: Expr, parameters: Sequence[Expr]) -> Iterator[Change]:
    flip = COMMON if factored(node)[0].number < 0 else COMMON + 0.5  # a minus is sooner lost
    for number, rank in ((-1, flip), (2, LIKELY), (0.5, LIKELY), (4, RARE), (0.25, RARE)):
        yield multiplied(node, as_expr(number), rank)
    for each in parameters:
        yield multiplied(node, each, RARE)
        yield _divided(node, each)


def _divided(node: Expr, divisor: Expr) -> Change:
    return Change(node, node / divisor, POSSIBLE, "{old} is divided by {part}", divisor)


def _left_out(node: Expr) -> Iterator[Change]:
    op, args = _op(node), parts(node)
    for k, part in enumerate(args):
        rest = args[:k] + args[k + 1 :]
        if _summands(node):
            words = "{part} is missing" if _label(part) else "the term {part} is missing from {old}"
            yield Change(node, added(rest), COMMON, words, part)
        elif (op == OVER and k) or (isinstance(node, Sum) and factors(node)[k][1] < 0):
            yield Change(
                node, with_part(node, k, ONE), COMMON, "the division by {part} is missing", part
            )
        elif _is_product(node) and rest:
            what = "the identity matrix" if part is blank("I", "jj") else "the factor"
            words = what + " {part} is missing from {old}"
            yield Change(node, with_part(node, k, ONE), COMMON, words, part)
        elif op in _WITH_CONDITIONS and k:
            kept = given(*rest) if op is GIVEN else op(*rest)
            yield Change(node, kept, COMMON, "the constraint {part} is missing", part)
        elif op is ops.GREATER:
            yield Change(node, rest[0], COMMON, "the side {part} is missing from {old}", part)
        elif op is BOTH:
            yield Change(node, rest[0], COMMON, "the bound on {part} is missing", part)
        elif op is CASES and k:
            yield Change(node, part, COMMON, "a case is missing: {old} is taken to be {new}")
        elif op and op.binds:
            yield Change(node, steps(op.binds, *rest), COMMON, "the step {part} is missing", part)
    if isinstance(node, Sum) and not _summands(node) and len(args) > 2:
        factor, bare = factored(node)
        words = "the factor {part} is missing from {old}"
        yield Change(node, bare * np.sign(factor.number), LIKELY, words, ONE * abs(factor))
    if op is ops.CLIP:
        for new in (ops.GREATER(*args[:2]), _LESSER(args[0], args[2])):
            yield Change(node, new, LIKELY, "it clips on one side only: " + _IN_PLACE)
    if isinstance(op, _Label):
        yield Change(node, ZERO, LIKELY, _MISSING)
        yield from (change._replace(old=node) for change in _left_out(args[0]))
    if op is GIVEN:
        yield Change(node, with_part(node, 0, ZERO), COMMON, "the term {part} is missing", args[0])
    if op in _NAMES:
        rank = LIKELY if op is ops.SIGN else COMMON
        yield Change(node, args[0], rank, _NAMES[op] + " is missing from {old}")
    if isinstance(node, Call) and node.groups:
        yield Change(node, op(*args), COMMON, "the split into groups is missing from {old}")
    if op == MATMUL:
        yield Change(node, args[1], LIKELY, "the matrix {part} is missing from {old}", args[0])


def _reordered(node: Expr) -> Iterator[Change]:
    op, args = _op(node), parts(node)
    for k in range(1, len(args)) if op and op.binds else ():
        before, (first, last), after = args[: k - 1], args[k - 1 : k + 1], args[k + 1 :]
        words = "two steps are in the other order: {part} comes first"
        yield Change(node, steps(op.binds, *before, last, first, *after), COMMON, words, last)
        words = "two steps are added up, not taken one after the other"
        yield Change(node, steps(op.binds, *before, first + last, *after), POSSIBLE, words)
    if op is CASES:
        yield Change(node, op(args[0], args[2], args[1]), LIKELY, "the two cases are swapped")
    if op is ops.CLIP:
        mirrored = op(args[0], -args[2], -args[1])
        yield Change(node, mirrored, COMMON, "the two sides are swapped in {old}")
    if op == MATMUL:
        yield Change(node, args[1] @ args[0], LIKELY)
    if op in (MATMUL, ops.DOT):
        sums = _ACROSS(args[0], size=node.size) * ops.TOTAL(args[1])
        yield Change(node, sums, RARE, "a sum of products is taken as a product of sums: {new}")
    if op in (MAXIMIZE, GIVEN):
        yield from _other_boxes(node)
    if op is MAXIMIZE:
        for x in variables(node):
            words = "{part} ≥ 0 is required, though {part} may have either sign"
            yield Change(node, op(*args, AT_LEAST(x, 0)), LIKELY, words, x)
    if _is_function(node) and _is_function(inner := _unlabelled(args[-1])):
        outside = with_part(
            inner, len(parts(inner)) - 1, with_part(node, len(args) - 1, parts(inner)[-1])
        )
        yield Change(node, outside, POSSIBLE, "two operations are in the other order: " + _IN_PLACE)
    if _is_function(node) and op != MATMUL and len(each := terms(args[0])) > 1:
        apart = added(np.sign(k.number) * with_part(node, 0, e * abs(k)) for k, e in each)
        yield Change(node, apart, POSSIBLE, "a function of a sum is taken term by term: {new}")
    for k, inner in enumerate(args if _takes_a_factor(node) else ()):
        for term in _summands(inner):
            words = "a bracket is misplaced: " + _IN_PLACE
            yield Change(node, with_part(node, k, inner - term) + term, POSSIBLE, words)


def _is_function(node: Expr) -> bool:
    """Of one argument, as a product with a matrix is of its vector."""
    op = _op(node)
    is_matrix = op is ops.TRANSPOSE
    return bool(op) and not (is_matrix or _label(node)) and (len(parts(node)) == 1 or op == MATMUL)


def _unlabelled(node: Expr) -> Expr:
    return parts(node)[0] if isinstance(_op(node), _Label) else node


def _other_boxes(problem: Expr) -> Iterator[Change]:
    """For a lower and an upper bound on the same thing."""
    for (j, floor), (k, cap) in itertools.permutations(enumerate(parts(problem)), 2):
        if _op(floor) is AT_LEAST and _op(cap) is AT_MOST and parts(floor)[0] == parts(cap)[0]:
            (x, low), high = parts(floor), parts(cap)[1]
            for ends in ((-high, -low), (-high, high), (low, -low)):
                new = with_part(with_part(problem, j, AT_LEAST(x, ends[0])), k, AT_MOST(x, ends[1]))
                words = "the box is from {} to {} in place of {} to {}"
                words = words.format(*map(shown, (*ends, low, high))) + ", for {part}"
                rank = LIKELY if ends[1] == ZERO else COMMON  # few would put the box below 0
                yield Change(problem, new, rank, words, x)


def _mistaken(node: Expr) -> Iterator[Change]:
    """One operation, taken for another."""
    for inner in _summands(node):
        if slope := _SLOPES.get(_op(inner)):
            words = "the chain rule is used once too often: {old} is multiplied by {part}"
            yield Change(node, node * slope(inner), LIKELY, words, slope(inner))
    if _op(ratio := factored(node)[1]) == OVER:
        turned = parts(ratio)[1] / parts(ratio)[0] * factored(node)[0] ** -1
        yield Change(node, turned, LIKELY, "a fraction is upside down: " + _IN_PLACE)
    if not isinstance(node, Call):
        return
    op, args = node.op, node.args
    is_norm = op.family and op.acts is Acts.ON_BLOCKS
    for other in (*_NORMS, ops.SQUARES) if is_norm else _RELATIVES.get(op, ()):
        meaning = _MEANINGS.get((ops.NORM1 if is_norm else op, other))
        if (op, other) == (ops.TOTAL, ops.SQUARES) and _label(args[0]):
            meaning = f"{_label(args[0])} is squared"
        words = ": ".join(filter(None, [meaning, _IN_PLACE]))
        if other != op:
            yield Change(node, other(*args, groups=node.groups), COMMON, words)
    if op.family:
        make, q = op.family
        for k in dict.fromkeys([1, 2, q - 1, q + 1, q / (q - 1) if q > 1 else 1]):
            power = args[0] ** k if make is raised else make(k)(*args, groups=node.groups)
            yield Change(node, power, COMMON if k in (1, q + 1) else POSSIBLE)
    if op == OVER:
        yield Change(node, times(*args), LIKELY, "it multiplies by {part}, not divides", args[1])
    if op is ops.POSITIVE and _summands(args[0]):
        hard = _summands(args[0])[0] * ops.IS_POSITIVE(args[0])
        yield Change(node, hard, COMMON, "it thresholds but does not shrink")
    if op is GIVEN:
        yield Change(node, parts(args[1])[0], LIKELY, "it returns {new} itself, and is never ∞")
    if op is AT_MOST and as_number(args[1]) is None:
        for new in (op(ops.TOTAL(args[0]), args[1]), op(ops.TOTAL(args[0] / args[1]), 1)):
            yield Change(node, new, LIKELY, "a sum is bounded in place of each entry: {new}")
    if op is QUADRATIC:
        yield Change(node, ops.SQUARES(args[1] @ args[0]), COMMON)
        yield Change(node, ops.SQUARES(args[0]), COMMON)
    if op is ops.INVERSE:
        yield Change(node, op(_DIAGONAL(*args)), LIKELY, "only the diagonal is inverted")


def _kept(name: str, some: slice) -> Operation:
    """These entries, with 0 in place of the others."""

    def mask(x: Any) -> Any:
        return np.isin(np.arange(x.size), np.arange(x.size)[some]).reshape(x.shape)

    return ops.function(name, 1, lambda x: mask(x) * x, lambda x: cp.multiply(mask(x), x))


def _confused(node: Expr, vectors: Sequence[Symbol]) -> Iterator[Change]:
    """One vector of the formula, where another belongs."""
    for other in vectors:
        if node in vectors and other is not node and index_of(node) == index_of(other):
            yield Change(node, other, LIKELY)
            yield multiplied(node, other, RARE)
        if _op(node) is CASES and other in nodes(parts(node)[0]):
            for k, value in enumerate(parts(node)[1:], 1):
                words = f"one case gives {{part}} in place of {shown(value)}"
                yield Change(node, with_part(node, k, other), LIKELY, words, other)


def _replaced(node: Expr, parameters: Sequence[Expr]) -> Iterator[Change]:
    """A number, a letter or any other value, with something else in its place."""
    if node in parameters:
        yield Change(node, ONE, COMMON, _MISSING)
        yield Change(node, 1 - node, COMMON)
        yield from (Change(node, new, LIKELY) for new in (ZERO, node**2, node**0.5, ONE / node))
        yield from (Change(node, other, POSSIBLE) for other in parameters if other != node)
    elif (number := as_number(node)) is not None:
        powers = [node**q for q in (-1, 2, 0.5) if 0 < number < np.inf and number != 1]
        yield from (Change(node, new, POSSIBLE) for new in (ONE, ZERO, *parameters, *powers))
    elif _takes_a_factor(node):
        yield Change(node, ONE, LIKELY, "the factor {old} is missing")
        yield Change(node, ops.ABS(node), POSSIBLE, "the sign of {old} is lost, as in {new}")
        yield Change(node, node**2, COMMON if _label(node) else POSSIBLE, "{old} is squared")
        yield Change(node, ops.POSITIVE(node), RARE, "negative entries of {old} are set to 0")
        if isinstance(node, Symbol):
            wrapped = (each(node) for each in (ops.TOTAL, ops.SIGN, ops.TRANSPOSE))
            yield from (Change(node, new, RARE) for new in (*wrapped, ONE / node, node**0.5))
            yield from (
                Change(node, _kept(*_RANGES[x])(node), RARE, x) for x in _RANGES if node.size > 1
            )
            yield Change(node, node @ node, POSSIBLE)
            yield Change(node, node / ops.NORM2(node), LIKELY)
            yield from (Change(node, other, RARE) for other in parameters)
