"""The optimality conditions on the active face, to first order: (AᵀA + RᵀR)v = force.

v is a move along the face. AᵀA is the Hessian of the loss there, and RᵀR that of the other terms.
Jacobians, degrees of freedom and leave-one-out predictions all come from this one linear system.
Vaiter, Deledalle, Fadili, Peyré and Dossal (2017), "The degrees of freedom of partly smooth
regularizers".
"""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from convexreg.composite.face import FIXED, Face
from convexreg.composite.null_space import product, require_few, triangle
from convexreg.core.arrays import EPS, Array, Matrix, dense
from convexreg.core.svd import svd

# Directions that come out of an SVD, of rows that may come from differences, are no more exact.
MIXED_NOISE = 1e-8
# A Gram matrix is far quicker than an SVD, and keeps ten digits down to this share of its top.
GRAM_RCOND = 1e-6


class Directions(NamedTuple):
    """Coordinates v of a face, in which RᵀR is diagonal. The move is δ = basis·turn·v."""

    basis: Matrix
    turn: Array | None
    stiffness: Array  # the diagonal of R
    noise: float = 0.0  # their error, relative to their length

    @classmethod
    def of(cls, face: Face) -> Directions:
        if not face.basis.shape[1]:
            return cls(face.basis, None, np.zeros(0))
        basis = _of_length_one(face.basis, face.sizes)
        hessian_root = product(face.hessian_root, basis)
        if face.fixed.shape[0] or np.diff(hessian_root.indptr).max(initial=0) > 1:
            return cls(basis, *_diagonalized(face, basis, hessian_root), MIXED_NOISE)
        noise = MIXED_NOISE * (np.diff(basis.indptr).max() > 1)
        return cls(basis, None, np.sqrt(hessian_root.power(2).sum(axis=0)), noise)

    def move(self, v: Array) -> Array:
        return self.basis @ (v if self.turn is None else self.turn @ v)

    def restricted(self, rows: Matrix) -> Array:
        """Linear functions of the first entries of δ, as functions of v."""
        basis, count = self.basis, rows.shape[-1]
        if basis.format == "csc" and basis.shape[0] == count and basis.nnz == basis.shape[1]:
            along = dense(rows[..., basis.indices]) * basis.data  # each moves one variable
        else:
            basis = sparse.csr_array(basis)[:count]
            used = np.flatnonzero(np.diff(basis.indptr))
            along = dense(rows[..., used] @ basis[used])
        return along if self.turn is None else along @ self.turn


class FaceSystem:
    """Flat directions, which R does not see, are solved as in least squares. The rest are a ridge.

    It is kept diagonalized, so another multiple of RᵀR costs no new factorization. Where it is
    singular, it gives one of the solutions.
    """

    scale: float | Array = 1.0  # of RᵀR

    def __init__(self, A: Array, stiffness: Array, noise: float) -> None:
        self._flat = flat = stiffness == 0
        self._stiffness = stiffness[~flat]
        orthonormal, self._whitening = _orthonormalized(A if flat.all() else A[:, flat], noise)
        self.rank = orthonormal.shape[1]
        self.nullity = np.count_nonzero(flat) - self.rank
        curved = A[:, ~flat]
        curved /= self._stiffness
        self._overlap = orthonormal.T @ curved
        self._squares, self._axes = _spectrum(curved - orthonormal @ self._overlap)

    def scaled(self, scale: float | Array) -> FaceSystem:
        """With this multiple of RᵀR. A column of multiples gives one to each row of forces."""
        other = copy.copy(self)
        other.scale = scale
        return other

    def trace(self) -> float:
        """Of the hat matrix A(AᵀA + RᵀR)⁻¹Aᵀ."""
        return float(self.rank + np.sum(self._squares / (self._squares + self.scale)))

    def coordinates(self, forces: Array, seen: bool = False) -> Array:
        """Of each row, such that fᵀ(AᵀA + RᵀR)⁻¹g is Σ compliance·coordinates(f)·coordinates(g).

        `seen` promises that the rows are combinations of A's, which saves time on wide data.
        """
        through_flat = forces[..., self._flat] @ self._whitening
        if self._flat.all():
            return through_flat
        rest = forces[..., ~self._flat] / self._stiffness - through_flat @ self._overlap
        along = rest @ self._axes
        whole = seen or self._axes.shape[0] == self._axes.shape[1]
        unseen = [] if whole else [rest - along @ self._axes.T]
        return np.concatenate([through_flat, along, *unseen], axis=-1)

    def compliance(self, count: int) -> Array:
        """The inverse of the system, for so many coordinates."""
        squares = np.zeros(count)
        squares[: self.rank], squares[self.rank :][: len(self._squares)] = 1, self._squares
        return 1 / (squares + self.scale * (np.arange(count) >= self.rank))

    def solve(self, forces: Array) -> Array:
        """A row of v for each row of forces."""
        found = self.coordinates(forces)
        cuts = [self.rank, self.rank + len(self._squares)]
        through_flat, along, unseen = np.split(found * self.compliance(found.shape[-1]), cuts, -1)
        rest = along @ self._axes.T + (unseen if unseen.size else 0)
        v = np.empty(forces.shape)
        v[..., ~self._flat] = rest / self._stiffness
        v[..., self._flat] = (through_flat - rest @ self._overlap.T) @ self._whitening.T
        return v


def _orthonormalized(A: Array, noise: float) -> tuple[Array, Array]:
    """Q = AT, whose columns are an orthonormal basis for those of A; and T."""
    if not A.size:
        return A, np.zeros((0, 0))
    gram = A.T @ A
    factor, order, rank, _ = linalg.lapack.dpstrf(gram, tol=GRAM_RCOND * gram.diagonal().max())
    if rank and factor[rank - 1, rank - 1] > noise:
        whitening = np.zeros((A.shape[1], rank))
        whitening[order[:rank] - 1] = np.triu(linalg.lapack.dtrtri(factor[:rank, :rank])[0])
        orthonormal, others = A @ whitening, A[:, order[rank:] - 1]
        if linalg.norm(others - orthonormal @ (orthonormal.T @ others)) <= noise:
            return orthonormal, whitening
    left, values, right = np.linalg.svd(A, full_matrices=False)
    kept = values > noise
    return left[:, kept], right[kept].T / values[kept]


def _spectrum(A: Array) -> tuple[Array, Array]:
    """The squares of its singular values, and its right singular vectors."""
    if len(A) > A.shape[1]:
        squares, axes = np.linalg.eigh(A.T @ A)
        if np.all(squares >= GRAM_RCOND * squares.max(initial=0)):
            return squares, axes
    _, values, axes = svd(A)
    return values**2, axes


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
