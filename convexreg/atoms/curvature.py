"""One symmetric matrix for each block, kept as  diag(d) + Σᵣ sᵣ·qᵣqᵣᵀ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from convexreg.core.arrays import Array, Matrix


@dataclass(frozen=True)
class Curvature:
    diagonal: Array  # d, of shape (blocks, width)
    vectors: Array  # q, of shape (blocks, rank, width)
    strengths: Array  # s, of shape (blocks, rank) and of either sign

    @classmethod
    def of_diagonal(cls, diagonal: Array) -> Curvature:
        blocks, width = diagonal.shape
        return cls(diagonal.astype(float), np.zeros((blocks, 0, width)), np.zeros((blocks, 0)))

    @classmethod
    def of_matrices(cls, matrices: Array) -> Curvature:
        """From full matrices, of shape (blocks, width, width)."""
        strengths, columns = np.linalg.eigh((matrices + matrices.mT) / 2)
        return cls(np.zeros(strengths.shape), columns.mT, strengths)

    @property
    def is_diagonal(self) -> bool:
        return not self.strengths.any()

    def plus(self, strength: Array | float, vector: Array) -> Curvature:
        """With s·qqᵀ added: one strength and one vector for each block."""
        strengths = np.broadcast_to(np.reshape(strength, (-1, 1)), (len(vector), 1))
        return Curvature(
            self.diagonal,
            np.concatenate([self.vectors, vector[:, None, :]], axis=1),
            np.concatenate([self.strengths, strengths], axis=1),
        )

    def between(self, scales: Array) -> Curvature:
        """S·M·S for S = diag(scales)."""
        vectors = self.vectors * scales[:, None, :]
        return Curvature(self.diagonal * scales**2, vectors, self.strengths)

    def complement(self) -> Curvature:
        """I − M."""
        return Curvature(1 - self.diagonal, self.vectors, -self.strengths)

    def times(self, v: Array) -> Array:
        along = self.strengths * np.einsum("brw,bw->br", self.vectors, v)
        return self.diagonal * v + np.einsum("br,brw->bw", along, self.vectors)

    def sensitivity(self, v: Array) -> Array:
        """How far the slopes move for each relative change in v, as by its rounding."""
        return np.abs(self.times(v))

    def matrices(self) -> Array:
        low_rank = (self.vectors.mT * self.strengths[:, None, :]) @ self.vectors
        return low_rank + self.diagonal[:, :, None] * np.eye(self.diagonal.shape[1])


@dataclass(frozen=True)
class Factored:
    """Tᵀ·diag(weights)·T on a single block, where T is quick to apply but too large to hold."""

    diagonal: Array  # of a diagonal matrix that is no smaller
    contrasts: Callable[[Matrix], Array]  # A ↦ TA
    weights: Array

    is_diagonal = False

    def between(self, scales: Array) -> Factored:
        """For scales that are all the same."""
        return Factored(self.diagonal * scales**2, self.contrasts, self.weights * scales[0, 0] ** 2)

    def sensitivity(self, v: Array) -> Array:
        return self.diagonal * (1 + np.abs(v))
