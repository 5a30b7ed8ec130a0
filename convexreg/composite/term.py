"""One term c·f(Ax + d), and its map x ↦ Ax + d."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.base import Atom
from convexreg.atoms.epigraph import Epigraph
from convexreg.atoms.total import Part, Total
from convexreg.core import precise
from convexreg.core.arrays import Array, Matrix, dense

# Up to so many entries, a full matrix is quicker than a sparse one.
SMALL = 5000
# Parts this much larger than their sum still leave it 14 digits.
CANCELLATION = 100


class AffineMap:
    """A is dense or sparse. It reads the first entries of x, so x may have more than A has columns.

    That lets a term be written before the later terms have added their own variables.
    """

    def __init__(self, matrix: Matrix, offset: Array | float = 0.0) -> None:
        self.is_sparse = sparse.issparse(matrix)
        convert = sparse.csr_array if self.is_sparse else np.asarray
        self.matrix: Matrix = convert(matrix, dtype=float)
        self.rows, self.columns = self.matrix.shape
        self.offset: Array = np.broadcast_to(np.asarray(offset, dtype=float), self.rows)

    @classmethod
    def identity(cls, size: int) -> AffineMap:
        return cls.selection(np.arange(size))

    @classmethod
    def selection(cls, positions: Array | Sequence[int]) -> AffineMap:
        """x ↦ x[positions]."""
        chosen = np.ravel(positions).astype(int)
        entries = np.ones(len(chosen)), chosen, np.arange(len(chosen) + 1)
        return cls(sparse.csr_array(entries, shape=(len(chosen), chosen.max(initial=0) + 1)))

    @classmethod
    def constant(cls, values: Array | float) -> AffineMap:
        return cls(sparse.csr_array((np.size(values), 1)), np.ravel(values))

    @classmethod
    def stacked(cls, maps: Sequence[AffineMap]) -> AffineMap:
        """The rows of each map in turn."""
        columns = max(each.columns for each in maps)
        matrices = [sparse.csr_array(each.widened(columns).matrix) for each in maps]
        return cls(sparse.vstack(matrices), np.concatenate([each.offset for each in maps]))

    def __call__(self, x: Array) -> Array:
        return self.times(x) + self.offset

    def times(self, x: Array) -> Array:
        return self.quickest @ x[: self.columns]

    def transposed_times(self, z: Array, size: int, exact: bool = False) -> Array:
        """Aᵀz, as a vector of `size` entries. `exact` keeps the digits that cancel, slowly."""
        product = np.zeros(size)
        transposed = self._transposed
        product[: self.columns] = precise.product(transposed, z) if exact else transposed @ z
        return product

    def take(self, rows: Array) -> AffineMap:
        return AffineMap(self.matrix[rows], self.offset[rows])

    def skipping(self, start: int, count: int) -> AffineMap:
        """The same map of an x that has `count` more variables put in at `start`."""
        if not count or self.columns <= start:
            return self
        A = sparse.csr_array(self.matrix)
        entries = A.data, A.indices + count * (A.indices >= start), A.indptr
        shape = self.rows, self.columns + count
        return AffineMap(sparse.csr_array(entries, shape=shape), self.offset)

    def widened(self, columns: int) -> AffineMap:
        """The same map, with columns of zeros added to make so many."""
        if columns == self.columns:
            return self
        if not self.is_sparse:
            return AffineMap(
                np.pad(self.matrix, [(0, 0), (0, columns - self.columns)]), self.offset
            )
        entries = self.matrix.data, self.matrix.indices, self.matrix.indptr
        return AffineMap(sparse.csr_array(entries, shape=(self.rows, columns)), self.offset)

    @functools.cached_property
    def quickest(self) -> Matrix:
        """A, in the storage that is quickest to multiply by."""
        return dense(self.matrix) if self.rows * self.columns <= SMALL else self.matrix

    @functools.cached_property
    def magnitudes(self) -> AffineMap:
        """|A| and |d|, which say how large the rounding errors in Ax + d and Aᵀz can be."""
        return AffineMap(abs(self.quickest), np.abs(self.offset))

    @functools.cached_property
    def squares(self) -> AffineMap:
        """A with each entry squared."""
        return AffineMap(self.quickest * self.quickest)

    @functools.cached_property
    def single_entries(self) -> tuple[Array, Array, Array]:
        """The row, column and value of each entry that is alone in its row."""
        rows = np.flatnonzero((self.quickest != 0).sum(axis=1) == 1)
        within, columns, entries = sparse.find(self.quickest[rows])
        return rows[within], columns, entries

    @functools.cached_property
    def _transposed(self) -> Matrix:
        return self.quickest.T


class Term:
    """Σᵢ cᵢ·f(block i of Ax + d). Block i is rows i·width to (i + 1)·width.

    weight: c, positive; one number, or one for each block.
    width: by default 1 for a separable atom, and all the rows for any other.
    name: of a constraint whose multiplier is to be reported.
    """

    def __init__(
        self,
        atom: Atom,
        map: AffineMap,
        weight: Array | float = 1.0,
        width: int | None = None,
        name: str | None = None,
    ) -> None:
        self.atom, self.map, self.name = atom, map, name
        self.width = width or (1 if atom.separable else map.rows)
        self.shape = map.rows // self.width, self.width
        self.weight: Array = np.broadcast_to(np.asarray(weight, dtype=float), self.shape[0])
        if map.rows % self.width or not np.all((self.weight > 0) & (self.weight < np.inf)):
            raise ValueError(
                f"A term needs whole blocks and positive, finite weights; got {map.rows} rows in "
                f"blocks of {self.width}, and weight={weight}. Leave out the blocks of weight 0."
            )

    def argument(self, x: Array) -> Array:
        """Ax + d, with a row for each block."""
        return self.map(x).reshape(self.shape)

    def magnitudes(self, x: Array) -> Array:
        """|A||x| + |d|: the size of what the argument is made of, and so of its rounding."""
        return self.map.magnitudes(np.abs(x)).reshape(self.shape)

    def exact_argument(self, x: Array) -> Array:
        """The argument, with extra digits where its parts cancel."""
        argument = self.argument(x)
        parts, whole = self.magnitudes(x).ravel(), np.abs(argument).ravel()
        if parts.sum() <= CANCELLATION * whole.sum() or not np.isfinite(parts).all():
            return argument
        matrix, offset = self.map.quickest, self.map.offset
        return precise.affine(matrix, x[: self.map.columns], offset).reshape(self.shape)

    def value(self, x: Array) -> float:
        return float(self.weight @ self.atom.value(self.argument(x)))

    def subgradient(self, x: Array) -> Array:
        slopes = self.weight[:, None] * self.atom.subgradient(self.argument(x))
        return self.map.transposed_times(slopes.ravel(), len(x))

    def scaled(self, factor: float) -> Term:
        """factor·(this term). A constraint stays as it is."""
        if self.atom.indicator:
            return self
        return Term(self.atom, self.map, factor * self.weight, self.width, self.name)

    def on(self, map: AffineMap) -> Term:
        """The same function of another argument."""
        return Term(self.atom, map, self.weight, self.width, self.name)

    def on_each_column(self, k: int) -> Term:
        """Of a matrix with k columns, held row by row: the sum of this term of each column."""
        blocks = np.repeat(np.arange(self.shape[0]), k)
        order = np.arange(self.map.rows * k).reshape(*self.shape, k).mT.ravel()
        matrix = sparse.kron(self.map.matrix, sparse.eye_array(k), "csr")
        map = AffineMap(matrix, np.repeat(self.map.offset, k)).take(order)
        return Term(self.atom.for_blocks(blocks), map, self.weight[blocks], self.width)

    def only(self, blocks: Array) -> Term:
        """The sum over the blocks that are marked True."""
        map = self.map if blocks.all() else self.map.take(np.repeat(blocks, self.width))
        atom = self.atom.for_blocks(np.flatnonzero(blocks))
        return Term(atom, map, self.weight[blocks], self.width)


def at_most(terms: Sequence[Term], bound: AffineMap, name: str | None = None) -> list[Term]:
    """Σ terms ≤ bound(x): the inequality, and then the constraints that were among the terms.

    `bound` has one row. The inequality's multiplier is minus the last entry of its dual point.
    """
    constraints = [term for term in terms if term.atom.indicator]
    summed = [term for term in terms if not term.atom.indicator]
    if not summed:
        summed = [Term(Absolute(), AffineMap.constant(0.0))]
    total = Total([Part(term.atom, term.weight, term.width) for term in summed])
    stacked = AffineMap.stacked([*(term.map for term in summed), bound])
    return [Term(Epigraph(total), stacked, name=name), *constraints]
