"""A smooth loss to second order in η, whose entries are listed row by row."""

from __future__ import annotations

import contextlib
import functools

import numpy as np
from scipy import sparse

from convexreg.composite import Composite
from convexreg.composite.face import eigenpairs
from convexreg.core.arrays import Array, dense
from convexreg.core.errors import NotApplicableError
from convexreg.losses.on_data import LossOnData


def is_smooth(loss: LossOnData) -> bool:
    if loss.rowwise is not None or loss.latent or loss.loss.of_classes or loss.loss.of_risk_sets:
        return loss.is_smooth
    with contextlib.suppress(NotApplicableError):  # it may have no terms
        whole = loss.loss.terms(loss.y, loss.u)
        return whole.size == whole.p and all(term.atom.smooth for term in whole.terms)
    return False


class Expansion:
    """`terms` is the same loss, and serves where it ties entries of η together."""

    def __init__(self, loss: LossOnData, terms: Composite, eta: Array) -> None:
        self.loss, self.terms, self.eta = loss, terms, eta
        self.is_diagonal = loss.rowwise is not None

    @functools.cached_property
    def slopes(self) -> Array:
        if not self.is_diagonal:
            return self.terms.subgradient(self.eta)
        return self.loss.slopes(self.eta.reshape(self.loss.y.shape)).ravel()

    @functools.cached_property
    def diagonal(self) -> Array:
        """Of the Hessian, or of a diagonal matrix that is about as large."""
        if self.is_diagonal:
            return self.loss.second_derivatives(self.eta.reshape(self.loss.y.shape)).ravel()
        found = np.zeros(len(self.eta))
        for term, curvature in self._curvatures:
            found += term.map.squares.transposed_times(curvature.diagonal.ravel(), len(found))
        return found

    def times(self, moves: Array) -> Array:
        """The Hessian times each column."""
        if self.is_diagonal:
            return (moves.T * self.diagonal).T
        if moves.ndim > 1:
            return np.reshape([self.times(move) for move in moves.T], moves.T.shape).T
        bent = ((t, c.times(t.map.times(moves).reshape(t.shape))) for t, c in self._curvatures)
        return np.sum([t.map.transposed_times(z.ravel(), len(moves)) for t, z in bent], axis=0)

    def root_times(self, moves: Array) -> Array:
        """S·moves, where SᵀS is the Hessian and each column is a move of η."""
        if self.is_diagonal:
            return (moves.T * np.sqrt(self.diagonal)).T
        parts = []
        for term, curvature in self._curvatures:
            moved = term.map.times(moves[:, None] if moves.ndim == 1 else moves)
            if hasattr(curvature, "contrasts"):
                values, moved = curvature.weights, curvature.contrasts(moved)
            else:
                values, directions = eigenpairs(curvature)
                moved = directions @ moved
            parts.append(moved * np.sqrt(values)[:, None])
        return np.vstack(parts)[:, 0] if moves.ndim == 1 else np.vstack(parts)

    def blocks(self) -> Array:
        """The Hessian of each row, for a loss that does not tie rows together."""
        rows, k = len(self.loss.y), len(self.eta) // len(self.loss.y)
        if self.is_diagonal:
            return self.diagonal.reshape(rows, k, 1) * np.eye(k)
        found, axes = np.zeros((rows * k, k)), np.tile(np.eye(k), (rows, 1))
        for term, curvature in self._curvatures:
            moved = curvature.matrices() @ term.map.times(axes).reshape(*term.shape, k)
            found += dense(
                sparse.csr_array(term.map.widened(rows * k).matrix).T @ moved.reshape(-1, k)
            )
        return found.reshape(rows, k, k)

    @functools.cached_property
    def _curvatures(self) -> list:
        return [
            (
                t,
                t.atom.curvature(t.argument(self.eta)).between(
                    np.sqrt(t.weight)[:, None] * np.ones(t.shape)
                ),
            )
            for t in self.terms.terms
        ]
