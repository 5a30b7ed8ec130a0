"""An array whose entries are affine in the columns of a graph. Entries are kept in C order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.composite import AffineMap
from convexreg.core.arrays import Array, Matrix, dense

Axis = int | tuple[int, ...] | None


@dataclass(frozen=True)
class Affine:
    matrix: Matrix  # sparse, with a row for each entry; it may stop short of the later columns
    offset: Array
    shape: tuple[int, ...]

    @classmethod
    def of(cls, value: Affine | Matrix | float) -> Affine:
        if isinstance(value, Affine):
            return value
        values = np.asarray(dense(value), dtype=float)
        return cls(sparse.csr_array((values.size, 1)), values.ravel(), values.shape)

    @classmethod
    def columns(cls, positions: Array) -> Affine:
        picked = AffineMap.selection(positions)
        return cls(picked.matrix, picked.offset, positions.shape)

    @classmethod
    def stacked(cls, parts: Sequence[Affine]) -> Affine:
        """The entries of each part in turn, as a vector."""
        if len(parts) == 1:
            return parts[0].reshaped(-1)
        width = max(part.matrix.shape[1] for part in parts)
        matrix = sparse.vstack([part.widened(width) for part in parts], format="csr")
        return cls(matrix, np.concatenate([part.offset for part in parts]), (matrix.shape[0],))

    @classmethod
    def arranged(cls, arrange: Callable[..., Any], *parts: Affine | Matrix | float) -> Affine:
        """What a NumPy function that only moves entries, or fills in zeros, makes of the parts."""
        affines = [cls.of(part) for part in parts]
        starts = np.cumsum([1, *(part.size for part in affines)])
        labels = [
            start + np.arange(part.size).reshape(part.shape)
            for start, part in zip(starts, affines, strict=False)
        ]
        placed = np.asarray(arrange(*labels))
        if placed.all():
            return cls.stacked(affines).take(placed - 1)
        return cls.stacked([cls.of(0.0), *affines]).take(placed)

    @classmethod
    def beside(cls, *parts: Affine | Matrix | float) -> Affine:
        """Blocks that hold one entry of each part, after broadcasting."""
        together = cls.arranged(lambda *a: np.stack(np.broadcast_arrays(*a), axis=-1), *parts)
        return together.reshaped(-1, len(parts))

    @classmethod
    def joined(cls, *parts: Affine) -> Affine:
        """Blocks side by side."""
        return cls.arranged(lambda *blocks: np.column_stack(blocks), *parts)

    @property
    def size(self) -> int:
        return len(self.offset)

    @property
    def is_constant(self) -> bool:
        return not self.matrix.nnz

    @property
    def counts(self) -> Array:
        """How many columns each entry depends on."""
        return np.diff(self.matrix.indptr)

    @property
    def map(self) -> AffineMap:
        return AffineMap(self.matrix, self.offset)

    def widened(self, width: int) -> Matrix:
        return self.matrix if width == self.matrix.shape[1] else self.map.widened(width).matrix

    def take(self, entries: Array) -> Affine:
        flat = entries.ravel()
        if np.array_equal(flat, np.arange(self.size)):
            return self.reshaped(*entries.shape)
        return Affine(self.matrix[flat], self.offset[flat], entries.shape)

    def __getitem__(self, key: Any) -> Affine:
        return self.take(np.asarray(np.arange(self.size).reshape(self.shape)[key]))

    def reshaped(self, *shape: int) -> Affine:
        if -1 in shape:
            shape = tuple(self.size // -math.prod(shape) if k == -1 else k for k in shape)
        return Affine(self.matrix, self.offset, shape)

    def broadcast(self, shape: tuple[int, ...]) -> Affine:
        if shape == self.shape:
            return self
        return self.take(np.broadcast_to(np.arange(self.size).reshape(self.shape), shape))

    def blocks(self, axis: Axis, order: Any = "C") -> Affine:
        """A row for each slice along the axes. With no axis, one row of everything."""
        ndim = len(self.shape)
        axes = list(range(ndim) if axis is None or not ndim else np.atleast_1d(axis))
        axes = axes[::-1] if order == "F" else axes
        moved = np.moveaxis(np.arange(self.size).reshape(self.shape), axes, range(-len(axes), 0))
        outer = math.prod(moved.shape[: ndim - len(axes)])
        return self.take(moved.reshape(outer, math.prod(self.shape[k] for k in axes)))

    def mapped(self, matrix: Matrix) -> Affine:
        """The matrix times the entries, as a vector."""
        matrix = sparse.csr_array(matrix)
        return _tidy(matrix @ self.matrix, matrix @ self.offset, (matrix.shape[0],))

    def summed(self, axis: Axis = None) -> Affine:
        rows = self.blocks(axis)
        count, width = rows.shape
        entries = np.ones(rows.size), np.arange(rows.size), width * np.arange(count + 1)
        return rows.mapped(sparse.csr_array(entries, shape=(count, rows.size)))

    def only(self, columns: Array) -> Affine:
        """The part that depends on the columns where a mask is true, without the offset."""
        matrix = self.matrix.copy()
        matrix.data *= columns[matrix.indices]
        return _tidy(matrix, np.zeros(self.size), self.shape)

    def __add__(self, other: Affine | Matrix | float) -> Affine:
        shape = np.broadcast_shapes(self.shape, (other := Affine.of(other)).shape)
        left, right = self.broadcast(shape), other.broadcast(shape)
        if right.is_constant:
            return Affine(left.matrix, left.offset + right.offset, shape)
        width = max(left.matrix.shape[1], right.matrix.shape[1])
        return _tidy(left.widened(width) + right.widened(width), left.offset + right.offset, shape)

    def __mul__(self, factor: Array | float) -> Affine:
        if np.ndim(factor) == 0 and (factor == 1 or self.is_constant):
            return Affine(self.matrix, self.offset * factor, self.shape)
        whole = self.broadcast(np.broadcast_shapes(self.shape, np.shape(factor)))
        factors, matrix = np.broadcast_to(factor, whole.shape).ravel(), whole.matrix.copy()
        matrix.data *= np.repeat(factors, whole.counts)
        return _tidy(matrix, whole.offset * factors, whole.shape)

    def __neg__(self) -> Affine:
        return self * -1.0

    def __sub__(self, other: Affine | Matrix | float) -> Affine:
        return self + -Affine.of(other)


def _tidy(matrix: Matrix, offset: Array, shape: tuple[int, ...]) -> Affine:
    """With no stored zeros, so that the stored entries say what depends on what."""
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return Affine(matrix, offset, shape)
