"""The trace of the hat matrix of least squares on a face: min ½‖Aδ − dy‖² + ½‖Rδ‖²."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from convexreg.composite.face import FIXED, Face
from convexreg.composite.null_space import product, require_few, triangle
from convexreg.core.arrays import EPS, Array, Matrix

# Directions that come out of an SVD, of rows that may come from differences, are no more exact.
MIXED_NOISE = 1e-8


class Design(NamedTuple):
    """A, with a column for each variable. Those of the penalty's own variables are 0."""

    times: Callable[[Matrix], Array]  # N ↦ AN for a sparse N, or any matrix with its Gram matrix
    rounding: float  # the error in a column, relative to its length
    sees_all: bool  # Aδ = 0 only at δ = 0, as is plain for a signal, whose X is the identity


def divergence(design: Design, face: Face, normal: Array | None = None) -> float:
    """With `normal`, the moves must also keep normalᵀδ = 0, as a budget that binds asks."""
    if not face.basis.shape[1]:
        return 0.0
    basis, noise = _of_length_one(face.basis, face.sizes), design.rounding
    hessian_root, turn = product(face.hessian_root, basis), None
    if face.fixed.shape[0] or np.diff(hessian_root.indptr).max(initial=0) > 1:
        turn, stiffness = _diagonalized(face, basis, hessian_root)
    else:
        stiffness = np.sqrt(hessian_root.power(2).sum(axis=0))
    if turn is not None or np.diff(basis.indptr).max() > 1:
        noise = max(noise, MIXED_NOISE)
    pull = None
    if normal is not None:
        along = normal @ basis if turn is None else normal @ basis @ turn
        # P may be constant on the face, and then the budget holds nothing back.
        pull = (
            along if linalg.norm(along) > MIXED_NOISE * linalg.norm(normal * face.sizes) else None
        )
    if design.sees_all and not stiffness.any():
        return float(len(stiffness) - (pull is not None))
    A = design.times(basis)
    return _trace(A if turn is None else A @ turn, stiffness, noise, pull)


def _of_length_one(basis: Matrix, units: Array) -> Matrix:
    return sparse.csr_array(basis * (1 / _lengths(basis, units)))


def _lengths(basis: Matrix, units: Array) -> Array:
    return np.sqrt(units**-2 @ basis.power(2))


def _diagonalized(face: Face, basis: Matrix, hessian_root: Matrix) -> tuple[Array, Array]:
    """Orthonormal mixes of the basis, with Cδ = 0 and RᵀR diagonal; and that diagonal's root."""
    require_few(size := basis.shape[1])
    turn = np.eye(size)
    if face.fixed.shape[0]:
        # In the units of X's columns, distinct rows of C could look parallel. And a row is measured
        # whole: where other kinks hold its direction already, only its rounding is left.
        lengths = _lengths(basis, face.units)
        rows = _of_length_one(face.fixed.T, 1 / face.units).T @ basis
        _, values, right = np.linalg.svd(triangle(rows.toarray() / lengths))
        turn = np.linalg.qr(right[np.count_nonzero(values > FIXED) :].T / lengths[:, None])[0]
    stiffness = np.zeros(turn.shape[1])
    if hessian_root.shape[0] and turn.shape[1]:
        _, values, right = np.linalg.svd(triangle(hessian_root @ turn))
        rounding = EPS * size * linalg.norm(hessian_root.data)
        stiffness[: len(values)] = np.where(values > max(rounding, MIXED_NOISE), values, 0)
        turn = turn @ right.T
    return turn, stiffness


def _trace(A: Array, stiffness: Array, noise: float, pull: Array | None) -> float:
    """Flat directions count by their rank, and the others as in ridge regression, Σσ²/(σ² + 1).

    Holding δ to pullᵀδ = 0 takes away ‖Aδ‖²/pullᵀδ, where δ = (AᵀA + RᵀR)⁺·pull.
    """
    flat = stiffness == 0
    left, values, right = np.linalg.svd(A[:, flat], full_matrices=False)
    kept = values > noise
    left, values, right = left[:, kept], values[kept], right[kept]
    curved = A[:, ~flat] / stiffness[~flat]
    overlap = left.T @ curved
    _, sigma, directions = np.linalg.svd(curved - left @ overlap, full_matrices=False)
    shares = sigma**2 / (1 + sigma**2)
    total = len(values) + shares.sum()
    if pull is None:
        return float(total)
    through_flat = right @ pull[flat] / values
    rest = pull[~flat] / stiffness[~flat] - overlap.T @ through_flat
    along = directions @ rest
    parts, unseen = along**2 / (1 + sigma**2), np.sum((rest - along @ directions) ** 2)
    direct = through_flat @ through_flat
    return float(total - (direct + parts @ shares) / (direct + parts.sum() + unseen))
