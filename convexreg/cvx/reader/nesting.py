"""Rules that make one atom of a function of functions, so that it needs no new variables.

Each takes an atom and its blocks, and gives the values, or None where it does not apply.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil

import numpy as np
from scipy import sparse

from convexreg import atoms
from convexreg.atoms.absolute import Absolute
from convexreg.atoms.base import Atom
from convexreg.atoms.combination import Combination, Summand
from convexreg.atoms.composition import Composition
from convexreg.atoms.dead_zone import DeadZone
from convexreg.atoms.euclidean import Euclidean
from convexreg.atoms.linear import Linear
from convexreg.atoms.one_variable import OneVariable
from convexreg.atoms.pinball import Pinball
from convexreg.atoms.positive_power import PositivePower
from convexreg.atoms.scalar import Scalar
from convexreg.atoms.square import Square
from convexreg.atoms.total import Part, Total
from convexreg.core.arrays import EPS, Array
from convexreg.cvx.reader.affine import Affine
from convexreg.cvx.reader.graph import FREE, Graph

WIDEST_SCALAR_BLOCK = 12  # wider blocks are seldom functions of one number, and slow to search
PROPORTIONAL = 4 * EPS  # two rows that differ by the rounding of one product are the same row


def apply(graph: Graph, atom: Atom, blocks: Affine) -> Affine:
    """The atom's value on each row of the blocks."""
    if not blocks.size:
        return Affine.of(np.zeros(blocks.shape[0]))
    if blocks.is_constant:
        return Affine.of(atom.value(blocks.offset.reshape(blocks.shape)))
    if graph.instead:
        return graph.instead(atom, blocks)
    if (values := _spelled_out(graph, atom, blocks)) is not None:
        return values
    if not graph.simplify:  # but two pairs of bars, as in ||v||³, would read as a norm
        barred = (
            atom.exponent and len(graph.owners_in(blocks)) and _of_magnitudes(graph, atom, blocks)
        )
        return barred or graph.add_step(atom, blocks)
    nested = len(graph.owners_in(blocks))
    for rule in _RULES if nested else [_of_one_number]:
        if (values := rule(graph, atom, blocks)) is not None:
            return values
    return graph.add_step(atom, gathered(graph, blocks) if nested else blocks)


def gathered(graph: Graph, affine: Affine) -> Affine:
    """The same entries, with each sum of several values made the value of one step."""
    part = graph.nonlinear_part(affine)
    patterns: dict[tuple[bytes, bytes], list[int]] = {}
    for row in np.flatnonzero(part.counts > 1):
        span = slice(*part.matrix.indptr[row : row + 2])
        pattern = graph.owner[part.matrix.indices[span]].tobytes(), part.matrix.data[span].tobytes()
        patterns.setdefault(pattern, []).append(int(row))
    if not patterns:
        return affine
    totals = [_totals(graph, part.take(np.array(rows))) for rows in patterns.values()]
    places = sparse.eye_array(affine.size, format="csc")[:, np.concatenate([*patterns.values()])]
    kept = graph.linear_part(affine) + part * (part.counts == 1).reshape(part.shape)
    return kept + Affine.stacked(totals).mapped(places).reshaped(*affine.shape)


def _totals(graph: Graph, sums: Affine) -> Affine:
    """Sums that have the same weights on the same steps, as one new step."""
    columns, weights = (
        each.reshape(sums.size, -1) for each in (sums.matrix.indices, sums.matrix.data)
    )
    sign = np.sign(weights[0, 0])
    if np.any(sign * weights < 0):
        return sums  # neither convex nor concave, which the lowering refuses
    like: dict[tuple[Atom, int], list[tuple[Array, Affine]]] = {}
    for owner in np.unique(owners := graph.owner[columns[0]]):
        atom, blocks = graph.steps[owner].for_columns(columns[:, owners == owner].ravel())
        piece = sign * weights[0, owners == owner], blocks.reshaped(sums.size, -1)
        like.setdefault((atom, blocks.shape[1]), []).append(piece)
    parts = [
        Part(atom, np.concatenate([weight for weight, _ in pieces]), width)
        for (atom, width), pieces in like.items()
    ]
    argument = Affine.joined(*(blocks for pieces in like.values() for _, blocks in pieces))
    return graph.add_step(Total(parts), argument) * sign


def _spelled_out(graph: Graph, atom: Atom, blocks: Affine) -> Affine | None:
    """Where only one entry of a block varies, an atom of one number may say that it is meant."""
    varies = blocks.counts.reshape(blocks.shape).any(axis=0)
    if varies.size == 1 or varies.sum() != 1:
        return None
    entry, fixed = blocks[:, varies].reshaped(-1), blocks.offset.reshape(blocks.shape)[:, ~varies]
    sizes = np.abs(entry.matrix.data)
    slope = float(sizes[0]) if np.all(sizes == sizes[0]) else 1.0
    for kind in _scalar_atoms():
        if found := kind.standing_for(atom, fixed, slope):
            argument = (entry * (found.stretch / slope)).reshaped(-1, 1)
            return apply(graph, found.atom, argument) * found.weight + found.constant
    return None


@functools.cache
def _scalar_atoms() -> list[type[Scalar]]:
    for module in pkgutil.iter_modules(atoms.__path__, atoms.__name__ + "."):
        importlib.import_module(module.name)
    return Scalar.__subclasses__()


def _of_magnitudes(graph: Graph, atom: Atom, blocks: Affine) -> Affine | None:
    """f(|v|). A function that ignores signs does not need the bars."""
    outer, first = atom.of_magnitudes(), blocks.matrix.indptr[:-1].clip(max=blocks.matrix.nnz - 1)
    columns, factors = blocks.matrix.indices[first], blocks.matrix.data[first]
    bars = [k for k in graph.owners_in(blocks) if graph.steps[k].atom == Absolute()]
    bare = (blocks.counts == 1) & (blocks.offset == 0) & np.isin(graph.owner[columns], bars)
    zero = (blocks.counts == 0) & (blocks.offset == 0)
    if outer is None or not bare.any() or not (atom.even or np.all(bare & (factors > 0) | zero)):
        return None
    insides = Affine.stacked([graph.steps[k].argument for k in bars])
    position = np.searchsorted(np.concatenate([graph.steps[k].columns for k in bars]), columns)
    opened = insides.take(position * bare) * (factors * bare) + blocks.reshaped(-1) * ~bare
    return apply(graph, outer, opened.reshaped(*blocks.shape))


def _known_pair(graph: Graph, atom: Atom, blocks: Affine) -> Affine | None:
    """The pairs g(c·f(v) + d) that have a simpler form."""
    if not atom.separable or (found := _of_one_value(graph, blocks)) is None:
        return None
    (inner, inside, factors), shifts = found, blocks.offset
    if (atom, inner) == (Square(), Euclidean()) and not shifts.any():
        squares = apply(graph, Square(), inside.reshaped(-1, 1))
        return squares.reshaped(*inside.shape).summed(1) * factors**2
    if inner == Pinball() and atom.exponent and not shifts.any():
        power = PositivePower(atom.exponent) if atom.exponent > 1 else inner
        return apply(graph, power, inside) * np.abs(factors) ** atom.exponent
    if (atom, inner) == (Pinball(), Absolute()) and np.all(factors > 0):
        reach = -shifts / factors
        if reach[0] > 0 and np.all(reach == reach[0]):
            return apply(graph, DeadZone(float(reach[0])), inside) * factors
    return None


def _of_one_number(graph: Graph, atom: Atom, blocks: Affine) -> Affine | None:
    """g(h₁(v), …, hₖ(v)), where the entries of a block all depend on the same number v."""
    width, owners = blocks.shape[1], graph.owners_in(blocks)
    if width > WIDEST_SCALAR_BLOCK or (width == 1 and not len(owners)):
        return None
    if not all(graph.steps[k].atom.separable for k in owners):
        return None
    number, inners = None, []
    for entry in (blocks[:, j] for j in range(width)):
        pieces = [
            graph.one_value_each(entry.only(graph.owner == k)) for k in graph.owners_in(entry)
        ]
        if (linear := graph.linear_part(entry)).offset.any() or not linear.is_constant:
            pieces.append((Linear(), linear, np.ones(1)))
        summands = []
        for piece in pieces:
            if piece is None:
                return None
            inner, inside = piece[0], piece[1].reshaped(-1)
            number = inside if number is None and not inside.is_constant else number
            if (change := _as_function_of(inside, number)) is None:
                return None
            assert isinstance(inner, Scalar)
            summands.append(Summand.of(inner, piece[2], *change))
        if not summands:  # the entry is 0
            return None
        inners.append(Combination(tuple(summands)))
    assert number is not None
    return graph.add_step(OneVariable(atom, tuple(inners)), number.reshaped(-1, 1))


def _as_function_of(affine: Affine, number: Affine | None) -> tuple[Array, Array] | None:
    """a and d with affine = a·number + d, entry by entry."""
    if number is None or affine.is_constant:
        return np.zeros(1), affine.offset
    ours, theirs = affine.matrix, number.matrix
    if not np.array_equal(ours.indptr, theirs.indptr) or np.any(ours.indices != theirs.indices):
        return None
    ratios, stretch = ours.data / theirs.data, np.zeros(affine.size)
    rows = np.repeat(np.arange(affine.size), affine.counts)
    stretch[rows] = ratios
    if np.any(np.abs(ratios - stretch[rows]) > PROPORTIONAL * np.abs(ratios)):
        return None
    return stretch, affine.offset - stretch * number.offset


def _composed(graph: Graph, atom: Atom, blocks: Affine) -> Affine | None:
    """g(c·f(v) + d) for a g of one number and any f, such as the square of a norm."""
    if not isinstance(atom, Scalar) or not blocks.only(graph.owner == FREE).is_constant:
        return None
    if atom.norm:  # at its kink, the search for the prox would have to bisect
        return None
    if (found := _of_one_value(graph, gathered(graph, blocks))) is None:
        return None
    inner, inside, factors = found
    if inner.opaque or inner.searches:  # under a budget, that would be three searches deep
        return None
    outer = Combination((Summand.of(atom, 1.0, factors, blocks.offset),))
    return graph.add_step(Composition(outer, inner), inside)


def _of_one_value(graph: Graph, affine: Affine) -> tuple[Atom, Affine, Array] | None:
    return graph.one_value_each(affine) if np.all(affine.counts == 1) else None


_RULES = (_of_magnitudes, _known_pair, _of_one_number, _composed)
