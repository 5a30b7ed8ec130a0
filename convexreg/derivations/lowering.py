"""Terms, which hold numbers, as trees, which hold letters.

A function inside another gets a variable t of its own, with the constraint inner ≤ t.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from convexreg.atoms.base import Atom
from convexreg.atoms.combination import Combination
from convexreg.atoms.composition import Composition
from convexreg.atoms.eigenvalues import Semidefinite
from convexreg.atoms.epigraph import Epigraph
from convexreg.atoms.euclidean import Euclidean
from convexreg.atoms.interval import Interval
from convexreg.atoms.linear import Linear
from convexreg.atoms.log_sum_exp import LogSumExp
from convexreg.atoms.max_norm import MaxNorm
from convexreg.atoms.maximum import Maximum
from convexreg.atoms.one_variable import OneVariable
from convexreg.atoms.p_norm import PNorm
from convexreg.atoms.partial_likelihood import PartialLikelihood
from convexreg.atoms.power_mean import PowerMean
from convexreg.atoms.relative_entropy import RelativeEntropy
from convexreg.atoms.sorted_l1 import SortedL1
from convexreg.atoms.sorted_sum import SortedSum
from convexreg.atoms.spectral import Spectral
from convexreg.atoms.square import Square
from convexreg.atoms.square_over_linear import SquareOverLinear
from convexreg.atoms.times_exponential import TimesExponential
from convexreg.atoms.total import Total
from convexreg.composite import AffineMap, Composite, Term
from convexreg.core.arrays import Array
from convexreg.derivations.blocks import (
    MOST_RUNS,
    RaggedTerm,
    regrouped,
    runs,
    with_scales_as_weights,
)
from convexreg.derivations.lagrange import Primal, coefficients
from convexreg.symbolic.evaluation import evaluate
from convexreg.symbolic.expressions import (
    ONE,
    ZERO,
    Expr,
    Groups,
    Relation,
    Symbol,
    added,
    matmul,
    nodes,
    terms,
    times,
)
from convexreg.symbolic.facts.blockwise import ByColumns
from convexreg.symbolic.facts.record import applied, atom_of, facts_of
from convexreg.symbolic.indices import index_of
from convexreg.symbolic.layout import prose
from convexreg.symbolic.names import selected
from convexreg.symbolic.operations import dot, spread, total

# These read well with the entries of a narrow block written out, as in ‖(aᵢ, bᵢ)‖₂.
ENTRY_BY_ENTRY = (Euclidean(), MaxNorm(), Maximum(), LogSumExp())
MOST_AT_RISK = 1_000_000
ORDER_FREE = Euclidean, MaxNorm, Maximum, LogSumExp, PNorm, PowerMean, SortedL1, SortedSum


class Lowering:
    """Of one `Composite`, whose first variables are x. Its constraints go to the primal."""

    def __init__(self, primal: Primal, composite: Composite, x: Symbol) -> None:
        self.primal, self.names, self.x, self.size = primal, primal.names, x, composite.size
        self.terms = regrouped(composite.terms, x.size)
        self.variables: list[tuple[Expr, Array]] = [(x, np.arange(x.size)), *self._own_variables()]

    def function(self) -> Expr:
        return added([self.summed(each) for each in self.terms])

    def summed(self, whole: RaggedTerm) -> Expr:
        parts = []
        for blocks in runs(with_scales_as_weights(whole, self.x.size)):
            each = values(blocks.atom, blocks, self)
            parts.append(total(self.weighted(blocks.weight, each)) if terms(each) else ZERO)
        return added(parts)

    def weighted(self, weights: Array, each: Expr) -> Expr:
        weight = self.names.vector(np.ravel(weights), "c", index_of(each) or "k")
        return spread(times(weight, each), max(np.size(weights), each.size))

    def affine(self, map: AffineMap) -> Expr:
        matrix = sparse.csc_array(map.widened(self.size).matrix)
        parts = [(matrix[:, columns], x) for x, columns in self.variables]
        linear = added(self.names.image(part, x) for part, x in parts if part.count_nonzero())
        return spread(self.names.shifted(linear, map.offset), map.rows)

    def grouped(self, blocks: RaggedTerm) -> tuple[Expr, Groups]:
        """The argument, as the variable itself where the blocks only divide it up."""
        places, groups = selected(blocks.map.matrix), blocks.groups
        for x, columns in self.variables:
            if places is None or not np.isin(places, columns).all():
                continue
            within = np.argsort(columns)[np.searchsorted(np.sort(columns), places)]
            own = tuple(tuple(within[list(group)].tolist()) for group in groups)
            if len(places) == len(np.unique(places)) == x.size:
                if isinstance(blocks.atom, ORDER_FREE):
                    own = tuple(tuple(sorted(group)) for group in own)
                if len(own) == 1 and own[0] != tuple(range(x.size)):
                    break  # with no groups to list, the order would not show
                offset = blocks.map.offset[np.argsort(within)]
                return self.names.shifted(x, offset), self.names.groups(own)
            if len(groups) > 1 and not blocks.map.offset.any():
                selection = AffineMap.selection(within).widened(x.size).matrix
                return self.names.overlapping(selection, x, own), self.names.groups(groups, own)
        return self.affine(blocks.map), self.names.groups(groups)

    def _own_variables(self) -> list[tuple[Symbol, Array]]:
        """Columns that the same terms read make one variable."""
        if self.size == self.x.size:
            return []
        reads = [self._columns(each.map) for each in self.terms]
        bounds = [each.column(-1) for each in self.terms if isinstance(each.atom, Epigraph)]
        heights = sum((self._columns(each) for each in bounds), np.zeros(self.size))
        alike: dict[bytes, list[int]] = {}
        for column in range(self.x.size, self.size):
            alike.setdefault(bytes(bool(each[column]) for each in reads), []).append(column)
        found = []
        for columns in alike.values():
            letter = "t" if heights[columns].all() else "θ"
            index = self.x.index if len(columns) == self.x.size else "k"
            if letter == "t":  # in the order of the blocks that they bound
                order = np.concatenate([sparse.csr_array(each.matrix).indices for each in bounds])
                columns = [column for column in dict.fromkeys(order) if column in columns]
            found.append((self.names.symbol(letter, len(columns), index), np.array(columns)))
        return found

    def _columns(self, map: AffineMap) -> Array:
        return np.ravel(abs(map.widened(self.size).matrix).sum(axis=0))


def bounded(primal: Primal, inner: Expr) -> Expr:
    """A variable that stands for a convex or concave function. A linear one needs none."""
    if (sign := _curvature(inner)) == 0:
        return inner
    t = primal.names.like("t", inner)
    primal.require(Relation(inner, "≤" if sign > 0 else "≥", t))
    return t


def _curvature(expr: Expr) -> float:
    """1 if it is convex, −1 if it is concave and 0 if it is linear."""
    if not any(map(atom_of, nodes(expr))):
        return 0
    weights = [weight for leaf, weight in coefficients(expr, ONE) if atom_of(leaf)]
    return float(np.sign(sum(np.sum(evaluate(weight)) for weight in weights)))


@functools.singledispatch
def values(atom: Atom, blocks: RaggedTerm, lowering: Lowering) -> Expr:
    """The atom's value on each block, before any weight. A constraint's is 0."""
    if atom.separable:
        return of_entries(atom, lowering.affine(blocks.map), lowering)
    width = int(blocks.widths[0])
    narrow = len(blocks.widths) > 1 and 1 < width <= MOST_RUNS and np.all(blocks.widths == width)
    if narrow and selected(blocks.map.matrix) is None and atom in ENTRY_BY_ENTRY:
        return applied(
            atom, lowering.names, [lowering.affine(blocks.column(k)) for k in range(width)]
        )
    argument, groups = lowering.grouped(blocks)
    return applied(atom, lowering.names, [argument], groups)


@values.register(SquareOverLinear)
@values.register(RelativeEntropy)
def _of_two(atom: Atom, blocks: RaggedTerm, lowering: Lowering) -> Expr:
    first, last = blocks.without_last(Euclidean()), lowering.affine(blocks.column(-1))
    if np.all(first.widths == 1):
        return applied(atom, lowering.names, [lowering.affine(first.map), last])
    argument, groups = lowering.grouped(first)
    return applied(atom, lowering.names, [argument, last], groups)


@values.register
def _spectral(atom: Spectral, blocks: RaggedTerm, lowering: Lowering) -> Expr:
    """The matrix is said to be filled by columns, if that takes the entries in their order."""
    by_columns = np.arange(blocks.map.rows).reshape(-1, *atom.shape).mT.ravel()
    turned = blocks._replace(map=blocks.map.take(by_columns))
    places = selected(turned.map.matrix)
    if places is not None and np.all(np.diff(places) > 0):
        atom, blocks = ByColumns(atom.inner, atom.shape[::-1]), turned
    argument, groups = lowering.grouped(blocks)
    return applied(atom, lowering.names, [argument], groups)


@values.register
def _partial_likelihood(atom: PartialLikelihood, blocks: RaggedTerm, lowering: Lowering) -> Expr:
    """As books write it: a log-sum-exp over each risk set, less the η of the events."""
    names, widths = lowering.names, atom.last + 1
    if widths.sum() > MOST_AT_RISK:
        raise ValueError(
            f"This dual has a variable for each row of each risk set, and here those are "
            f"{widths.sum():,}, past the limit of {MOST_AT_RISK:,}. Use fewer rows."
        )
    rows = np.concatenate([np.arange(width) for width in widths])
    tied = rows > np.repeat(atom.before, widths)
    logs = np.log(atom.weights[rows] * (1 - tied * np.repeat(atom.mixed, widths)))
    sets = RaggedTerm(LogSumExp(), blocks.map.take(rows), widths, atom.counts)
    meaning = "lists the risk sets as groups: at each event, the rows that have lasted that long"
    argument = matmul(names.matrix(sets.map.matrix, "R", "ki", meaning), lowering.x)

    def explained(letter: str, numbers: Array, index: str | None, meaning: str) -> Symbol:
        symbol = names.symbol(letter, len(numbers), index or "k", numbers)
        names.explain(prose(f"@ {meaning}", symbol.name))
        return symbol

    if logs.any():
        meaning = "holds the log of the weight that each row has in each risk set"
        meaning += ", which Efron's rule lowers for tied events" * bool(atom.mixed.any())
        argument += explained("a", logs, index_of(argument), meaning)
    each = applied(LogSumExp(), names, [argument], names.groups(sets.groups))
    if np.any(atom.counts != 1):
        each = times(explained("d", atom.counts, index_of(each), "counts each set's events"), each)
    events = blocks.map.transposed_times(atom.events, lowering.x.size)
    meaning = "is the weight of a row that ends in the event, and 0 for a censored one"
    return total(each) - dot(explained("e", events, "i", meaning), lowering.x)


@values.register
def _composition(atom: Composition, blocks: RaggedTerm, lowering: Lowering) -> Expr:
    inner = values(atom.inner, blocks._replace(atom=atom.inner), lowering)
    return of_entries(atom.outer, bounded(lowering.primal, inner), lowering)


@values.register
def _total(atom: Total, blocks: RaggedTerm, lowering: Lowering) -> Expr:
    count, start, sums = len(blocks.widths), 0, []
    places = np.arange(blocks.map.rows).reshape(count, -1)
    parts: list[Term] = []
    for inner, weight, width in atom.parts:
        rows, start = places[:, start : start + len(weight) * width], start + len(weight) * width
        parts.append(Term(inner, blocks.map.take(rows.ravel()), np.tile(weight, count), width))
    if count == 1:
        return added(map(lowering.summed, regrouped(parts, lowering.x.size)))
    for part in map(RaggedTerm.of, parts):
        each = lowering.weighted(part.weight, values(part.atom, part, lowering))
        if each.size > count:
            adding = sparse.kron(sparse.eye_array(count), np.ones((1, each.size // count)), "csr")
            meaning = f"adds up each {each.size // count} entries in turn"
            each = matmul(lowering.names.matrix(adding, "B", "kk", meaning), each)
        sums.append(each)
    return added(sums)


@values.register
def _epigraph(atom: Epigraph, blocks: RaggedTerm, lowering: Lowering) -> Expr:
    inner = values(atom.atom, blocks.without_last(atom.atom), lowering)
    lowering.primal.require(Relation(inner, "≤", lowering.affine(blocks.column(-1))))
    return ZERO


@values.register
def _semidefinite(atom: Semidefinite, blocks: RaggedTerm, lowering: Lowering) -> Expr:
    for rows in blocks.groups:
        matrix = lowering.affine(blocks.map.take(np.array(rows)))
        for each in facts_of(atom, lowering.names).holds(matrix):
            lowering.primal.require(each, "Z")
    return ZERO


@functools.singledispatch
def of_entries(atom: Atom, argument: Expr, lowering: Lowering) -> Expr:
    """A function of one number, on each entry."""
    return applied(atom, lowering.names, [argument])


@of_entries.register
def _linear(atom: Linear, argument: Expr, lowering: Lowering) -> Expr:
    return argument


@of_entries.register
def _interval(atom: Interval, argument: Expr, lowering: Lowering) -> Expr:
    for each in facts_of(atom, lowering.names).holds(argument):
        lowering.primal.require(each)
    return ZERO


@of_entries.register
def _combination(atom: Combination, argument: Expr, lowering: Lowering) -> Expr:
    parts = []
    for inner, weight, stretch, shift in atom.summands:
        scale = lowering.names.vector(stretch[:, 0], "c", index_of(argument) or "k")
        moved = lowering.names.shifted(scale * argument, shift[:, 0])
        each = of_entries(inner, spread(moved, argument.size), lowering)
        parts.append(lowering.weighted(weight, each))
    return spread(added(parts), argument.size)


@of_entries.register
def _one_variable(atom: OneVariable, argument: Expr, lowering: Lowering) -> Expr:
    levels = [
        bounded(lowering.primal, of_entries(each, argument, lowering)) for each in atom.inners
    ]
    return _of_columns(atom.outer, levels, lowering)


def _of_columns(atom: Atom, columns: Sequence[Expr], lowering: Lowering) -> Expr:
    return (
        of_entries(atom, columns[0], lowering)
        if atom.separable
        else applied(atom, lowering.names, columns)
    )


@of_entries.register
def _times_exponential(atom: TimesExponential, argument: Expr, lowering: Lowering) -> Expr:
    """v·exp v ≤ t says that v·log(v/t) + v² ≤ 0."""
    t = lowering.names.symbol("t", argument.size, index_of(argument) or "k")
    excess = applied(RelativeEntropy(), lowering.names, [argument, t]) + applied(
        Square(), lowering.names, [argument]
    )
    lowering.primal.require(Relation(excess, "≤", ZERO))
    return t
