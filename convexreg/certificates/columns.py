"""Linear algebra on a few centred, weighted columns, to the precision that X itself has."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import qdldl
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, lsmr

from convexreg.certificates.separation import Separation, separate
from convexreg.core import fill, precise
from convexreg.core.arrays import EPS, Array, Matrix, dense, standard_deviations, thinned

DENSE_UP_TO = 10_000_000  # entries of a sparse block that may be made dense
_GRAM_UP_TO = 2000  # sparse columns
_SPARSE_GRAM_FROM, _FILL_A_COLUMN = 300, 100  # from so many columns, if its factor stays so thin
_REFINEMENTS = 4
_EXTRA_DIGITS = 1e-24  # of the terms of a sum: a miss that no coefficient we can store would feel
_HALF_THE_DIGITS = 1e-8  # the reciprocal condition below which a Gram matrix is not trusted


def rounding(X: Matrix) -> float:
    """Errors in a sum over the rows of X stay below this, relative to the sizes of its terms."""
    return 16 * EPS * float(np.sqrt(sum(X.shape)))


def norms(X: Matrix, u: Array) -> Array:
    if not isinstance(X, np.ndarray):
        return np.sqrt(u @ X.power(2))
    return np.sqrt(
        np.einsum("ij,ij->j", X, X) if np.all(u == 1) else np.einsum("i,ij,ij->j", u, X, X)
    )


def spreads(X: Matrix, u: Array) -> Array:
    """Standard deviations of the columns, or sizes where a column is constant."""
    sizes, deviations = norms(X, u) / np.sqrt(u.sum()), standard_deviations(X, u)
    return np.where(deviations > rounding(X) * sizes, deviations, sizes)


class Columns:
    """M = √u·(X − means)/norms. The norms are those before centring, so rounding in M is ~eps."""

    def __init__(self, X: Matrix, u: Array, centre: bool) -> None:
        self.X, self.u, self.centre, self.root = X, u, centre, np.sqrt(u)
        self.norms = norms(X, u)
        self.norms[self.norms == 0] = 1
        self.means = u @ X / u.sum() if centre else np.zeros(X.shape[1])

    def correlations(self, rho: Array) -> Array:
        """Xᵀ(u·ρ) with extra digits, for ρ centred exactly."""
        return self._precise_sums(self.u * rho)

    def aimed(self, rho: Array, target: Array) -> tuple[Array, Array]:
        """The residuals nearest to ρ whose correlations Xᵀ(u·ρ) are the target; and their own.

        The correlations are exact for residuals within rounding of those returned. They differ
        from the target where no residuals reach it, and are NaN where that cannot be told.
        """
        if self.far_apart:
            return self._refined(rho, target, self._by_gram)
        if (apart := self.separation) is None:
            return self._by_iteration(rho, target)
        if not apart.resolved:
            return rho, np.full(len(target), np.nan)
        kept, counted = ~apart.dependent, self.u > 0
        rho, of_Z = rho.copy(), precise.product(apart.T.T, target)[kept]
        Z = self._separated
        rho[counted], reached = Z._refined(rho[counted], of_Z, Z._by_qr)
        implied = np.where(kept, target, -precise.product(apart.T.T, target * kept))
        return rho, implied if np.isfinite(reached).all() else np.full(len(target), np.nan)

    def independent(self) -> bool | None:
        """None where that cannot be told, as when they are sparse and too many."""
        if self.X.shape[1] > np.count_nonzero(self.u):
            return False
        if self.far_apart:
            return True
        if (apart := self.separation) is None:
            return None
        return False if apart.dependent.any() else apart.resolved or None

    @property
    def far_apart(self) -> bool:
        return not self.X.shape[1] or self._gram_inverse is not None

    @functools.cached_property
    def separation(self) -> Separation | None:
        """On the rows of positive weight. None where they are sparse and too many."""
        if not isinstance(self.X, np.ndarray) and np.prod(self.X.shape) > DENSE_UP_TO:
            return None
        counted = np.flatnonzero(self.u)
        return separate(dense(self.X[counted]), self.u[counted], self.centre)

    def dense(self) -> Array:
        if isinstance(self.X, np.ndarray):
            matrix = self.X - self.means
        else:
            matrix = self.X @ np.eye(self.X.shape[1]) - self.means
        matrix *= self.root[:, None]
        matrix /= self.norms
        return matrix

    def _refined(
        self, rho: Array, target: Array, preimage: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """For columns so far apart that a miss of a few roundings takes as slight a move."""
        noise = 0.0
        for _ in range(_REFINEMENTS):
            noise = max(noise, rounding(self.X) * np.sqrt(self.u @ rho**2))
            miss = target / self.norms - self._transposed_times(self.root * rho)
            if np.all(np.abs(miss) <= noise):
                return rho, target
            rho = rho + self._unweighted(preimage(miss))
        return rho, np.full(len(target), np.nan)

    def _by_iteration(self, rho: Array, target: Array) -> tuple[Array, Array]:
        """Nothing is known of the columns here, so the miss must vanish in the extra digits too."""
        transposed = LinearOperator(self.X.shape[::-1], self._transposed_times, self._times)
        limit, moves = 200 + 10 * min(self.X.shape), [rho]
        nothing = _EXTRA_DIGITS * (abs(self.X).T @ np.abs(self.u * rho))
        for _ in range(_REFINEMENTS):
            miss = self._precise_sums(*(-self.u * move for move in moves), plus=target)
            if np.all(np.abs(miss) <= nothing):
                return sum(moves[1:], rho), target
            step = lsmr(transposed, miss / self.norms, atol=EPS, btol=EPS, conlim=0, maxiter=limit)
            moves.append(self._unweighted(step[0]))
        return sum(moves[1:-1], rho), target - miss

    def _precise_sums(self, *parts: Array, plus: Array | float = 0.0) -> Array:
        """Xᵀz + plus, where z is the centred sum of the parts.

        Rounding leaves a centred z a tiny sum, which a column's offset would multiply.
        """
        for part in parts:
            plus = precise.product(self.X.T, part, plus)
        return plus - self.means * math.fsum(np.concatenate(parts))

    def _by_gram(self, miss: Array) -> Array:
        assert self._gram_inverse
        return self._times(self._gram_inverse(miss))

    def _by_qr(self, miss: Array) -> Array:
        Q, R = self._qr
        return Q @ linalg.solve_triangular(R, miss, trans="T")

    def _unweighted(self, weighted: Array) -> Array:
        return np.divide(weighted, self.root, out=np.zeros(len(self.u)), where=self.root > 0)

    def _times(self, v: Array) -> Array:
        v = v / self.norms
        return self.root * (self.X @ v - self.means @ v)

    def _transposed_times(self, r: Array) -> Array:
        return (self.X.T @ (self.root * r) - self.means * (self.root @ r)) / self.norms

    @functools.cached_property
    def _gram_inverse(self) -> Callable[[Array], Array] | None:
        """The cheap way, where the columns are far from dependent."""
        (rows, count), X = self.X.shape, thinned(self.X)
        if not 0 < count <= rows:
            return None
        if (
            sparse.issparse(X)
            and count >= _SPARSE_GRAM_FROM
            and fill.fill(X) <= _FILL_A_COLUMN * count
        ):
            return self._sparse_gram_inverse(X)
        if sparse.issparse(self.X) and count > _GRAM_UP_TO:
            return None
        weighted = self.X if np.all(self.u == 1) else self.X * self.root[:, None]
        gram = dense(weighted.T @ weighted) - self.u.sum() * np.outer(self.means, self.means)
        factor, failed = linalg.lapack.dpotrf(gram / np.outer(self.norms, self.norms))
        if failed or linalg.lapack.dpocon(factor, 1.0)[0] < _HALF_THE_DIGITS:
            return None
        return functools.partial(linalg.cho_solve, (factor, False))

    def _sparse_gram_inverse(self, X: Matrix) -> Callable[[Array], Array] | None:
        """Centring would fill the matrix in, so a column of ones stands for it."""
        count, ones = (
            len(self.norms),
            np.full((len(self.u), int(self.centre)), self.u.sum() ** -0.5),
        )
        M = sparse.hstack([X / self.norms, sparse.csc_array(ones)]) * self.root[:, None]
        try:
            factors = qdldl.Solver(sparse.csc_matrix(M.T @ M))
        except (RuntimeError, ValueError):  # a zero pivot
            return None

        def solve(right: Array) -> Array:
            return factors.solve(np.pad(right, (0, int(self.centre))))[:count]

        probe = np.random.default_rng(0).standard_normal(count)
        with np.errstate(all="ignore"):
            for _ in range(_REFINEMENTS):  # inverse iteration, for one over the least eigenvalue
                probe = solve(probe / np.linalg.norm(probe))
            return solve if np.linalg.norm(probe) * _HALF_THE_DIGITS <= 1 else None

    @functools.cached_property
    def _qr(self) -> tuple[Array, Array]:
        return linalg.qr(self.dense(), mode="economic", overwrite_a=True)

    @functools.cached_property
    def _separated(self) -> Columns:
        assert self.separation is not None
        Z = self.separation.Z[:, ~self.separation.dependent]
        return Columns(Z, self.u[self.u > 0], self.centre)
