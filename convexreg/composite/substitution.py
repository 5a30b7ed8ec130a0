"""The same problem in other variables, which has the same optimum and the same dual points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from convexreg.composite.hessian import DEPENDENT
from convexreg.composite.problem import Composite, PrimalDual
from convexreg.composite.term import AffineMap, Term
from convexreg.core import precise
from convexreg.core.arrays import EPS, Array, dense

# A new basis makes every matrix dense, and multiplies them with extra digits.
MAX_NEW_BASIS_COLUMNS, MAX_NEW_BASIS_ENTRIES = 300, 2_000_000


class Substitution:
    """x = origin + basis·x′. The basis is invertible, and None stands for the identity."""

    def __init__(self, given: Composite, origin: Array, basis: Array | None = None) -> None:
        self.origin, self.basis = origin, basis
        self.problem = Composite([self._substituted(term) for term in given.terms], given.size)
        self._moved = [term.map.times(origin).any() for term in given.terms]

    def original(self, point: PrimalDual) -> PrimalDual:
        moved = point.x if self.basis is None else precise.product(self.basis, point.x)
        return replace(point, x=self.origin + moved)

    def new(self, point: PrimalDual) -> PrimalDual:
        moved = point.x - self.origin
        return replace(point, x=moved if self.basis is None else np.linalg.solve(self.basis, moved))

    def rounding(self, point: PrimalDual) -> float:
        """How far the optimum can have moved when the new offsets were rounded."""
        each = zip(self.problem.terms, point.duals, self._moved, strict=True)
        worths = (np.abs(z).ravel() @ np.abs(term.map.offset) for term, z, moved in each if moved)
        return EPS * float(sum(worths))

    def _substituted(self, term: Term) -> Term:
        matrix, offset = term.map.matrix, term.map(self.origin)
        if self.basis is not None:
            matrix = precise.product(dense(matrix), self.basis[: term.map.columns])
        elif not np.any(offset != term.map.offset):
            return term
        return term.on(AffineMap(matrix, offset))


def substitutions(problem: Composite, term: Term, origin: Array) -> Iterator[Substitution]:
    """The move to `origin` alone. Then with this term's columns orthonormal, if they are few."""
    yield Substitution(problem, origin)
    if takes_a_basis(problem):
        yield Substitution(problem, origin, orthogonalizing(term, problem.size))


def takes_a_basis(problem: Composite) -> bool:
    entries = problem.size * sum(each.map.rows for each in problem.terms)
    return problem.size <= MAX_NEW_BASIS_COLUMNS and entries <= MAX_NEW_BASIS_ENTRIES


def centre(term: Term, column: int, size: int) -> Array:
    """The x, 0 but in this column, that brings the term's middle row to 0."""
    origin = np.zeros(size)
    if column < term.map.columns:
        slopes = term.map.times(np.eye(1, size, column)[0])
        if len(rows := np.flatnonzero(slopes)):
            origin[column] = np.median(-term.map.offset[rows] / slopes[rows])
    return origin


def orthogonalizing(term: Term, size: int) -> Array:
    """A basis in which the term's columns are orthonormal, however nearly they were dependent."""
    roots = np.repeat(np.sqrt(term.weight), term.width)
    matrix = term.map.matrix
    matrix = roots[:, None] * (matrix.toarray() if sparse.issparse(matrix) else matrix)
    lengths = np.linalg.norm(matrix, axis=0)
    lengths[lengths == 0] = 1.0
    triangle, order = linalg.qr(matrix / lengths, mode="r", pivoting=True)
    rank = int(np.sum(np.abs(triangle.diagonal()) > DEPENDENT * np.sqrt(len(order))))
    kept, basis = order[:rank], np.eye(size)
    inverse = linalg.solve_triangular(triangle[:rank, :rank], np.eye(rank))
    basis[np.ix_(kept, kept)] = inverse / lengths[kept, None]
    return basis
