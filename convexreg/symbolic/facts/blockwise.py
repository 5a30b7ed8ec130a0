"""The facts of the atoms that act on a whole block: norms, maxima, means and matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy
from scipy import sparse, special

from convexreg.atoms.eigenvalues import Eigenvalues
from convexreg.atoms.euclidean import Euclidean
from convexreg.atoms.geometric_mean import GeometricMean
from convexreg.atoms.latent_groups import LatentGroups
from convexreg.atoms.log_sum_exp import LogSumExp
from convexreg.atoms.max_norm import MaxNorm
from convexreg.atoms.maximum import Maximum
from convexreg.atoms.p_norm import PNorm
from convexreg.atoms.power_mean import PowerMean
from convexreg.atoms.relative_entropy import RelativeEntropy
from convexreg.atoms.sorted_l1 import SortedL1
from convexreg.atoms.sorted_sum import SortedSum
from convexreg.atoms.spectral import Spectral
from convexreg.atoms.square_over_linear import SquareOverLinear
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import (
    CLOSED,
    PRODUCT,
    Acts,
    Call,
    Expr,
    Groups,
    Operation,
    Relation,
    Symbol,
    added,
    as_factor,
    flat,
    group_index,
    matmul,
    raised,
)
from convexreg.symbolic.facts.record import Conjugate, Facts, facts_of
from convexreg.symbolic.layout import prose
from convexreg.symbolic.names import Names
from convexreg.symbolic.operations import (
    balanced,
    function,
    of_sizes,
    on_blocks,
    on_whole,
    row_by_row,
    total,
)
from convexreg.symbolic.perspectives import (
    BLOCK_LOG_RATIO,
    EXP_OVER,
    LOG_RATIO,
    eigenvalues,
    log_ratio,
    norm,
    norm_power_over,
    power_over,
    transposed_matrices,
)
from convexreg.symbolic.statements import AT_LEAST, CASES
from convexreg.symbolic.writing import written


def _ranks(v: Array) -> Array:
    return np.argsort(np.argsort(-np.abs(v), kind="stable"))


def _isotonic(x: Array) -> Array:
    return scipy.optimize.isotonic_regression(x, increasing=False).x


def _pooled(x: Array, v: Array) -> Array:
    """x, made to fall with the rank of |v| by averaging neighbours."""
    ranks = _ranks(v)
    return _isotonic(x[np.argsort(ranks)])[ranks]


BY_RANK = on_whole(
    "(@0 by the rank of |@1|)",
    r"(@0 \text{ by the rank of } |@1|)",
    lambda c, v: c[_ranks(v)],
    None,
)
POOLED = function("pool", 1, _pooled, acts=Acts.ON_WHOLE)
SORTED = function("sort", 1, lambda x: -np.sort(-x), acts=Acts.ON_WHOLE)
ISOTONIC = function("isotonic", 1, _isotonic, acts=Acts.ON_WHOLE)
UNSORTED = function("unsort", 1, lambda x, v: x[_ranks(v)], acts=Acts.ON_WHOLE)
LOG_SUM_EXP = on_blocks(
    "log(1ᵀexp(@0))",
    r"\log(\mathbf{1}^\top \exp(@0))",
    lambda v: special.logsumexp(v, axis=-1),
    lambda v: cp.log_sum_exp(v, axis=1),
    level=PRODUCT,
)
_V, _M = Symbol(Formula("v", "v"), 2), Formula("m", "m")  # as the notes call a vector and a rank


@dataclass(frozen=True)
class ByColumns(Spectral):
    """The same function, told of the transposed matrix, which is then filled column by column."""


def _norm(value: Operation, dual_norm: Operation, **more: Any) -> Facts:
    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        return Conjugate(domain=[Relation(of_sizes(dual_norm, z, groups), "≤", c)])

    return Facts(value, conjugate, **more)


def _parts(z: Expr) -> tuple[Expr, ...]:
    return z.args if isinstance(z, Call) and z.op == ops.STACK else (z,)


def _signs(z: Expr, sign: float) -> list[Relation]:
    return [balanced(part * -sign, "≤") for part in _parts(z)]


def _simplex(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
    return Conjugate(domain=[*_signs(z, 1), balanced(total(z, groups) - c, "=")])


def _ranked(text: str, latex: str, weights: Any, of_sizes: bool) -> Operation:
    """The first weight times the largest entry, or the largest absolute entry, and so on down."""

    def in_numpy(v: Array) -> Array:
        return np.sort(np.abs(v) if of_sizes else v)[::-1][: len(weights)] @ weights

    in_cvxpy = row_by_row(lambda v: cp.dotsort(cp.abs(v) if of_sizes else v, np.array(weights)))
    return on_blocks(text, latex, in_numpy, in_cvxpy, level=PRODUCT if "Σ" in text else CLOSED)


def _largest_sum(k: float) -> Operation:
    """A fraction of k takes that share of the next entry."""
    name = Formula.call("sum_largest", Formula("@0", "@0"), k)
    return _ranked(name.text, name.latex, np.minimum(k - np.arange(k), 1), False)


def _by_rank(weights: Sequence[float], names: Names, of_sizes: bool) -> tuple[Operation, Symbol]:
    gamma = names.array("γ", np.array(weights))
    entry = Formula("|@0|₍ₘ₎", "|@0|_{(m)}") if of_sizes else Formula("$0₍ₘ₎", "{$0}_{(m)}")
    shown = written(Operation(entry.text, entry.latex, acts=Acts.ON_BLOCKS)(_V))
    kind = "absolute entry" if of_sizes else "entry"
    names.explain(prose(f"@ is the {kind} of rank @, largest first", shown, _M))
    whole = Formula("Σₘ ", r"\sum_m ") + gamma.entry("m") + Formula("", " ") + entry
    return _ranked(whole.text, whole.latex, weights, of_sizes), gamma


@facts_of.register
def _euclidean(atom: Euclidean, names: Names) -> Facts:
    def proxes(v: Expr, t: Expr, groups: Groups | None = None) -> list[Expr]:
        length = ops.NORM2(v, groups=groups)
        return [ops.POSITIVE(1 - t / length) * v, ops.POSITIVE(length - t) * (v / length)]

    def slope(v: Expr, groups: Groups | None = None) -> Expr:
        return v / ops.NORM2(v, groups=groups)

    return _norm(ops.NORM2, ops.NORM2, slope=slope, proxes=proxes)


@facts_of.register
def _max_norm(atom: MaxNorm, names: Names) -> Facts:
    def slope(v: Expr, groups: Groups | None = None) -> Expr:
        return ops.SIGN(v) * CASES(AT_LEAST(ops.ABS(v), ops.NORM_INF(v, groups=groups)), 1, 0)

    def proxes(v: Expr, t: Expr, groups: Groups | None = None) -> list[Expr]:
        return [] if groups else [v - ops.ONTO_L1_BALL(v, t)]

    return _norm(ops.NORM_INF, ops.NORM1, slope=slope, proxes=proxes)


@facts_of.register
def _p_norm(atom: PNorm, names: Names) -> Facts:
    p = atom.p

    def slope(v: Expr, groups: Groups | None = None) -> Expr:
        return ops.SIGN(v) * ops.ABS(v) ** (p - 1) / norm(p)(v, groups=groups) ** (p - 1)

    return _norm(norm(p), norm(np.inf if p == 1 else p / (p - 1)), slope=slope)


@facts_of.register
def _sorted_l1(atom: SortedL1, names: Names) -> Facts:
    if set(atom.weights) == {0, 1}:
        return _largest_sizes(atom, names)
    (value, gamma), sums = _by_rank(atom.weights, names, True), np.cumsum(atom.weights)

    text, latex = gamma.entry("m").text, gamma.entry("m").latex

    def in_cvxpy(z: Any) -> Any:
        return cp.max(cp.hstack([cp.sum_largest(cp.abs(z), k + 1) / s for k, s in enumerate(sums)]))

    dual_norm = on_blocks(
        f"maxₗ (Σ_{{m≤l}} |@0|₍ₘ₎)/(Σ_{{m≤l}} {text})",
        rf"\max_l \frac{{\sum_{{m \le l}} |@0|_{{(m)}}}}{{\sum_{{m \le l}} {latex}}}",
        lambda z: np.max(np.cumsum(np.sort(np.abs(z))[::-1]) / sums),
        row_by_row(in_cvxpy),
        level=PRODUCT,
        even=True,
    )

    def proxes(v: Expr, t: Expr, groups: Groups | None = None) -> list[Expr]:
        in_order = UNSORTED(ISOTONIC(SORTED(ops.ABS(v)) - t * gamma), v)
        in_place = POOLED(ops.ABS(v) - t * BY_RANK(gamma, v), v)
        return [ops.SIGN(v) * ops.POSITIVE(sizes) for sizes in (in_order, in_place)]

    return _norm(
        value,
        dual_norm,
        slope=lambda v, groups=None: BY_RANK(gamma, v) * ops.SIGN(v),
        proxes=proxes,
    )


def _largest_sizes(atom: SortedL1, names: Names) -> Facts:
    k = names.scalar("k", sum(atom.weights))
    text, latex = f"‖@0‖_({written(k).text})", rf"\|@0\|_{{({written(k).latex})}}"
    value = _ranked(text, latex, atom.weights, True)
    names.explain(
        prose("@ is the sum of the @ largest absolute entries", written(value(_V)), written(k))
    )

    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        limits = (ops.NORM_INF, c), (ops.NORM1, c * k)
        return Conjugate(domain=[Relation(of_sizes(op, z, groups), "≤", to) for op, to in limits])

    return Facts(value, conjugate)


@facts_of.register
def _latent_groups(atom: LatentGroups, names: Names) -> Facts:
    own = names.groups(atom.groups)
    g = group_index(own)
    weights = names.array("c", np.array(atom.weights), g)
    part, weight = _V.entry(g), weights.entry(g)
    names.explain(prose("@ is 0 outside group @", part, Formula(g, g)))

    def in_cvxpy(v: Any) -> tuple[Any, list[cp.Constraint]]:
        parts = [cp.Variable(len(group)) for group in own]
        whole = sum(np.eye(v.size)[:, group] @ x for group, x in zip(own, parts, strict=True))
        return cp.hstack([*map(cp.norm2, parts)]) @ weights.value, [whole == flat(v)]

    value = on_blocks(
        f"min{{Σ {weight.text}‖{part.text}‖₂ : Σ {part.text} = @0}}",
        rf"\min_{{\sum_{g} {part.latex} = @0}} \sum_{g} {weight.latex} \|{part.latex}\|_2",
        lambda v: atom.value(v[None])[0],  # a minimum, which has no formula
        in_cvxpy,
        level=PRODUCT,
        bounded=True,
    )

    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        return Conjugate(domain=[Relation(of_sizes(ops.NORM2, z, own), "≤", c * weights)])

    return Facts(value, conjugate)


@facts_of.register
def _spectral(atom: Spectral, names: Names) -> Facts:
    order: Any = "F" if isinstance(atom, ByColumns) else "C"
    shape = atom.shape[::-1] if order == "F" else atom.shape
    way = {"C": "row by row", "F": "column by column"}[order]
    meaning = "@ fills a matrix of {} rows and {} columns, {}".format(*shape, way)
    mat = names.function("mat", (shape, order), meaning)
    matrix = Formula(mat.text + "(@0)", mat.latex + "(@0)")
    return singular_value_norm(atom.inner == MaxNorm(), shape, order, matrix, names)


def singular_value_norm(
    is_largest: bool, shape: tuple[int, int], order: Any, matrix: Formula, names: Names
) -> Facts:
    """The reader makes two: the largest, and the sum. `matrix` is the template of the argument."""

    def of_matrix(mark: Formula, kind: Any, in_cvxpy: Callable) -> Operation:
        return on_blocks(
            f"‖{matrix.text}‖{mark.text}",
            rf"\|{matrix.latex}\|{mark.latex}",
            lambda v: np.linalg.norm(np.reshape(v, shape, order=order), kind),
            row_by_row(lambda v: in_cvxpy(cp.reshape(v, shape, order=order))),
        )

    marks = Formula("_*", "_*"), Formula("_op", r"_{\mathrm{op}}")
    shown = (Formula("‖·‖", r"\|\cdot\|") + mark for mark in marks)
    names.explain(prose("@ is the sum of a matrix's singular values, and @ the largest", *shown))
    nuclear, largest = of_matrix(marks[0], "nuc", cp.normNuc), of_matrix(marks[1], 2, cp.sigma_max)
    return _norm(largest, nuclear) if is_largest else _norm(nuclear, largest)


@facts_of.register
def _maximum(atom: Maximum, names: Names) -> Facts:
    def slope(v: Expr, groups: Groups | None = None) -> Expr:
        return CASES(AT_LEAST(v, ops.LARGEST(v, groups=groups)), 1, 0)

    return Facts(ops.LARGEST, _simplex, slope=slope)


@facts_of.register
def _sorted_sum(atom: SortedSum, names: Names) -> Facts:
    weights, sums = np.array(atom.weights), np.cumsum(atom.weights)
    is_largest = np.array_equal(weights, np.clip(sums[-1] - np.arange(len(weights)), 0, 1))
    is_largest = is_largest and weights[0] == 1 and weights[-1] == 0

    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        """z/c must be an average of the weights in various orders."""
        domain = [balanced(total(z, groups) - c * float(sums[-1]), "=")]
        if is_largest:
            capped = Relation(ops.LARGEST(z, groups=groups), "≤", c)
            return Conjugate(domain=[*_signs(z, 1), capped, *domain])
        for k in range(1, len(weights)):
            domain.append(Relation(_largest_sum(k)(z, groups=groups), "≤", c * float(sums[k - 1])))
        return Conjugate(domain=domain)

    value = _largest_sum(sums[-1]) if is_largest else _by_rank(atom.weights, names, False)[0]
    return Facts(value, conjugate)


@facts_of.register
def _log_sum_exp(atom: LogSumExp, names: Names) -> Facts:
    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        if c.size == 1:
            value = added(total(log_ratio(part, c)) for part in _parts(z))
        else:
            value = total(BLOCK_LOG_RATIO(z, c, groups=groups))
        return Conjugate(value, _simplex(z, c, groups).domain)

    def slope(v: Expr, groups: Groups | None = None) -> Expr:
        return ops.EXP(v) / total(ops.EXP(v), groups)

    return Facts(LOG_SUM_EXP, conjugate, slope=slope)


def _mean(mean: Operation, dual_mean: Operation, least: float = 1.0) -> Facts:
    """Of minus a concave mean."""

    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        held = Relation(dual_mean(-z, groups=groups), "≥", c * least)
        return Conjugate(domain=[*_signs(z, -1), held])

    return Facts(lambda v, groups=None: -mean(v, groups=groups), conjugate)


@facts_of.register
def _geometric_mean(atom: GeometricMean, names: Names) -> Facts:
    weights = atom.weights
    shares = [Formula.array(weights)] if len(set(weights)) > 1 else []
    name = Formula.call("geo_mean", Formula("@0", "@0"), *shares)
    in_cvxpy = row_by_row(lambda v: cp.geo_mean(v, list(weights), approx=False))
    mean = on_blocks(name.text, name.latex, lambda v: np.prod(v**weights), in_cvxpy)
    return _mean(mean, mean, math.prod(a**a for a in weights))


@facts_of.register
def _power_mean(atom: PowerMean, names: Names) -> Facts:
    return _mean(norm(atom.p), norm(atom.p / (atom.p - 1)))


@facts_of.register
def _relative_entropy(atom: RelativeEntropy, names: Names) -> Facts:
    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        first, second = _parts(z)
        return Conjugate(domain=[Relation(EXP_OVER(first, c), "≤", -second)])

    return Facts(lambda v, groups=None: LOG_RATIO(*_parts(v)), conjugate, last_apart=True)


@facts_of.register
def _square_over_linear(atom: SquareOverLinear, names: Names) -> Facts:
    def squares_over(tops: Sequence[Expr], bottom: Expr, c: Expr, groups: Groups | None) -> Expr:
        plain, divided = ops.SQUARES, norm_power_over(2)
        if all(top.size == bottom.size for top in tops):
            plain, divided = raised(2), power_over(2)
        return added(
            plain(top, groups=groups) / c if as_factor(c) else divided(top, c, groups=groups)
            for top in tops
        )

    def value(v: Expr, groups: Groups | None = None) -> Expr:
        *tops, bottom = _parts(v)
        return squares_over(tops, bottom, bottom, groups)

    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        *tops, bottom = _parts(z)
        return Conjugate(domain=[Relation(squares_over(tops, bottom, c, groups) / 4, "≤", -bottom)])

    return Facts(value, conjugate, last_apart=True)


@facts_of.register
def _eigenvalues(atom: Eigenvalues, names: Names) -> Facts:
    """Each is the inner function's, of the eigenvalues."""
    inner, separable = facts_of(atom.inner, names), atom.inner.separable
    meaning = "@ lists the eigenvalues of @, where @ is square and has the entries of @"
    parts = Formula.call("eig", _V.name), Formula("(V + Vᵀ)/2", r"(V + V^\top)/2")
    names.explain(prose(meaning, *parts, Formula("V", "V"), _V.name))

    def decomposed(v: Expr, groups: Groups | None) -> tuple[Expr, Expr, Groups | None]:
        """The matrices end to end, their eigenvalues, and which of those belong together."""
        blocks = len(groups or [0])
        side = math.isqrt(v.size // blocks)
        if groups and np.any((order := np.concatenate(groups)) != np.arange(v.size)):
            ordered = sparse.eye_array(v.size, format="csr")[order]
            v = matmul(names.matrix(ordered, "Π", "kk", "lays the groups end to end"), v)
        own = tuple(map(tuple, np.arange(blocks * side).reshape(blocks, side).tolist()))
        return v, eigenvalues(side)(v, size=blocks * side), names.groups(own) if groups else None

    def value(v: Expr, groups: Groups | None = None) -> Expr:
        _, values, own = decomposed(v, groups)
        return total(inner.value(values), own) if separable else inner.on(own).value(values)

    def conjugate(z: Expr, c: Expr, groups: Groups | None = None) -> Conjugate:
        z, values, own = decomposed(z, groups)
        side = z.size // values.size
        if separable and c.size > 1:
            copies = sparse.kron(sparse.eye_array(c.size), np.ones((side, 1)), "csr")
            c = matmul(names.matrix(copies, "R", "kk", f"repeats each entry {side} times"), c)
        found = inner.on(None if separable else own).conjugate(values, c)
        symmetric = Relation(z, "=", transposed_matrices(side)(z, size=z.size))
        return Conjugate(found.value, [symmetric, *found.domain])

    return Facts(value, conjugate)
