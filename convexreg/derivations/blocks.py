"""Regroups terms as a person would write them: one term for all groups, one for each constraint."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.base import Atom
from convexreg.atoms.composition import Composition
from convexreg.atoms.epigraph import Epigraph
from convexreg.atoms.euclidean import Euclidean
from convexreg.atoms.max_norm import MaxNorm
from convexreg.atoms.p_norm import PNorm
from convexreg.atoms.total import Total
from convexreg.composite import AffineMap, Term
from convexreg.core.arrays import Array
from convexreg.symbolic.expressions import Groups
from convexreg.symbolic.names import selected

MOST_RUNS = 4  # of rows that read better as terms of their own than as one matrix
ONE_NORM = PNorm(1.0)


class RaggedTerm(NamedTuple):
    """A term whose blocks may differ in width."""

    atom: Atom
    map: AffineMap
    widths: Array
    weight: Array
    name: Any = None

    @classmethod
    def of(cls, term: Term) -> RaggedTerm:
        widths = np.full(term.shape[0], term.width)
        return cls(_any_width(term.atom), term.map, widths, term.weight, term.name)

    @property
    def groups(self) -> Groups:
        """The rows of each block."""
        ends = itertools.pairwise([0, *np.cumsum(self.widths).tolist()])
        return tuple(tuple(range(*pair)) for pair in ends)

    def column(self, k: int) -> AffineMap:
        """Entry k of each block, or with k = −1 the last."""
        ends = np.cumsum(self.widths)
        return self.map.take(ends - 1 if k < 0 else ends - self.widths + k)

    def without_last(self, atom: Atom) -> RaggedTerm:
        rows = np.delete(np.arange(self.map.rows), np.cumsum(self.widths) - 1)
        return RaggedTerm(atom, self.map.take(rows), self.widths - 1, self.weight)


def regrouped(terms: Sequence[Term], size: int) -> list[RaggedTerm]:
    """Norms of groups of several sizes become one term. w is the first `size` variables."""
    every = [RaggedTerm.of(term) for term in terms]
    in_groups = [_picked(each) for each in every if each.atom == Euclidean()]
    grouped = np.concatenate([[], *(places for places in in_groups if places is not None)])
    like: dict[Any, list[RaggedTerm]] = {}
    for position, each in enumerate(every):
        places = _picked(each)
        single = each.atom == Absolute() and len(grouped) and grouped.max() < size
        if single and places is not None and not np.isin(places, grouped).any():  # groups of one
            each = each._replace(atom=Euclidean())
        merges = places is not None and _takes_any_width(each.atom)
        like.setdefault((each.atom, each.name) if merges else position, []).append(each)
    return [_as_one(group) for group in like.values()]


def runs(blocks: RaggedTerm) -> list[RaggedTerm]:
    """A function of single entries, cut where its rows start a new pattern."""
    matrix = sparse.csr_array(blocks.map.matrix)
    if not blocks.atom.separable or not np.diff(matrix.indptr).all():
        return [blocks]
    if blocks.atom.for_blocks(np.zeros(1, dtype=int)) != blocks.atom:
        return [blocks]
    restarts = np.diff(matrix.indices[matrix.indptr[:-1]]) < 0
    shapes = [matrix.data[a:b].tobytes() for a, b in itertools.pairwise(matrix.indptr)]
    changes = np.array([a != b for a, b in itertools.pairwise(shapes)], dtype=bool)
    for cuts in (restarts | changes, restarts):
        parts = np.split(np.arange(matrix.shape[0]), np.flatnonzero(cuts) + 1)
        if len(parts) <= MOST_RUNS and max(map(len, parts)) > MOST_RUNS:
            return [_rows(blocks, rows) for rows in parts]
    return [blocks]


def with_scales_as_weights(blocks: RaggedTerm, size: int) -> RaggedTerm:
    """Σ|aⱼxⱼ|^q as Σcⱼ|xⱼ|^q on the first variables. For q = 1, those left out get cⱼ = 0."""
    matrix, q = sparse.csr_array(blocks.map.matrix), blocks.atom.exponent
    if q is None or blocks.map.offset.any() or np.any(np.diff(matrix.indptr) != 1):
        return blocks
    weights = np.bincount(matrix.indices, blocks.weight * np.abs(matrix.data) ** q, size)
    kept = np.arange(size) if q == 1 and len(weights) == size else np.flatnonzero(weights)
    widths = np.ones(len(kept), dtype=int)
    return RaggedTerm(blocks.atom, AffineMap.selection(kept), widths, weights[kept])


def _rows(blocks: RaggedTerm, rows: Array) -> RaggedTerm:
    parts = blocks.map.take(rows), blocks.widths[rows], blocks.weight[rows]
    return RaggedTerm(blocks.atom, *parts, blocks.name)


def _picked(blocks: RaggedTerm) -> Array | None:
    return None if blocks.map.offset.any() else selected(blocks.map.matrix)


def _any_width(atom: Atom) -> Atom:
    """A sum of so many absolute values is the 1-norm, whatever their number."""
    if isinstance(atom, Composition):
        return Composition(atom.outer, _any_width(atom.inner))
    if isinstance(atom, Epigraph):
        return Epigraph(_any_width(atom.atom))
    if isinstance(atom, Total) and len(atom.parts) == 1:
        (part,) = atom.parts
        if part.atom == Absolute() and len(part.weight) > 1 and np.all(part.weight == 1):
            return ONE_NORM
    return atom


def _takes_any_width(atom: Atom) -> bool:
    if isinstance(atom, Composition):
        same_for_all = atom.outer.for_blocks(np.zeros(1, dtype=int)) == atom.outer
        return same_for_all and _takes_any_width(atom.inner)
    if isinstance(atom, Epigraph):
        return _takes_any_width(atom.atom)
    return isinstance(atom, Euclidean | MaxNorm | PNorm)


def _as_one(group: Sequence[RaggedTerm]) -> RaggedTerm:
    """With the blocks in the order of their first entries."""
    if len(group) == 1:
        return group[0]
    whole = RaggedTerm(
        group[0].atom,
        AffineMap.stacked([each.map for each in group]),
        np.concatenate([each.widths for each in group]),
        np.concatenate([each.weight for each in group]),
        group[0].name,
    )
    order = np.argsort(whole.column(0).matrix.indices, kind="stable")
    groups = whole.groups
    rows = np.concatenate([groups[g] for g in order])
    return whole._replace(
        map=whole.map.take(rows), widths=whole.widths[order], weight=whole.weight[order]
    )
