"""The normal equations and ridge's closed form, w = (AᵀA + λI)⁻¹Aᵀt, through one SVD of A."""

import numpy as np
from scipy import linalg

from convexreg.core.arrays import EPS, Array, by_rows
from convexreg.core.svd import svd
from convexreg.reference.quadratic import Quadratic

MAX_SPARSE_SIDE = 3000  # sparse data goes through a dense Gram matrix of its shorter side
_WELL_CONDITIONED = 1e6  # of AᵀA + shift·I, up to which a solution needs no refinement


class Spectrum:
    """A = U·diag(values)·Vᵀ, without the values that are only rounding."""

    def __init__(self, f: Quadratic) -> None:
        self.f, (rows, p) = f, f.shape
        self._U: Array | None = None
        self._V: Array | None = None
        if f.is_sparse and p > rows:
            squares, vectors = np.linalg.eigh(f.row_gram(slice(None), np.ones(p)))
            kept = squares > 16 * EPS * f.raw_squares.sum()
            self._U, self.values = vectors[:, kept], np.sqrt(squares[kept])
            return
        varying = f.squares > 0
        sizes = np.sqrt(f.raw_squares[varying])
        if not varying.any():
            self._U, values, V = np.zeros((rows, 0)), sizes, np.zeros((0, 0))
        elif f.is_sparse:  # Any factor of the Gram matrix has A's singular values and its V.
            squares, vectors = np.linalg.eigh(f.gram(varying) / np.outer(sizes, sizes))
            kept = squares > 16 * EPS * p
            _, values, V = svd((vectors[:, kept] * np.sqrt(squares[kept])).T * sizes)
        else:
            U, values, V = svd(f.stored if varying.all() else f.stored[:, varying])
            kept = values > 4 * EPS * np.sqrt(rows + p) * np.sqrt(sizes**2 @ V**2)
            self._U, values, V = U[:, kept], values[kept], V[:, kept]
        self.values, self._V = values, np.zeros((p, len(values)))
        self._V[varying] = V

    def left(self, r: Array) -> Array:
        """Uᵀr."""
        if self._U is not None:
            return self._U.T @ r
        return self.right(self.f.transposed_times(r)) / by_rows(self.values, r)

    def left_rows(self, rows: Array) -> Array:
        """These rows of U, which is not stored where the data is sparse and tall."""
        if self._U is not None:
            return self._U[rows]
        f = self.f
        images = f.stored[rows] @ self._V - np.outer(f.root[rows], f.pending @ self._V)
        return images / self.values

    def right(self, w: Array) -> Array:
        """Vᵀw."""
        return (
            self.left(self.f.times(w)) / by_rows(self.values, w)
            if self._V is None
            else self._V.T @ w
        )

    def combine(self, weights: Array) -> Array:
        """V·weights."""
        if self._V is not None:
            return self._V @ weights
        assert self._U is not None
        return self.f.transposed_times(self._U @ (weights / by_rows(self.values, weights)))

    def ridge(self, lam: float) -> Array:
        """The minimizer of f + λ‖w‖² of least norm. The second and third passes refine it."""
        f, w, values = self.f, self.f.zero(), by_rows(self.values, self.f.t)
        shift = (lam + f.l2) / f.c
        for _ in range(3):
            negative_gradient = values * self.left(f.t - f.times(w)) - shift * self.right(w)
            w += self.combine(negative_gradient / (values**2 + shift))
        return w


class RidgeSystem:
    """For P(w) = weight·‖w‖², which at weight 0 is least squares. One SVD serves every λ."""

    def __init__(self, f: Quadratic, weight: float) -> None:
        self.f, self.weight, self.spectrum = f, weight, Spectrum(f)
        values = by_rows(self.spectrum.values, f.t)
        self._squares, self._correlations = values**2, values * self.spectrum.left(f.t)

    def shift(self, lam: float) -> float:
        """What λ adds to the diagonal of AᵀA."""
        return (lam * self.weight + self.f.l2) / self.f.c

    def solution(self, lam: float) -> Array:
        return self.spectrum.ridge(lam * self.weight)

    def quick_solution(self, lam: float) -> Array:
        """Refined only where many digits may be lost."""
        shifted = self._squares + self.shift(lam)
        if shifted.max(initial=0) > _WELL_CONDITIONED * shifted.min(initial=np.inf):
            return self.solution(lam)
        return self.spectrum.combine(self._correlations / shifted)

    def penalty_at(self, lam: float) -> float:
        """The left side of the secular equation, weight·Σ(σᵢ·uᵢᵀt/(σᵢ² + shift))² = s."""
        rotated = self._correlations / (self._squares + self.shift(lam))
        return float(self.weight * np.vdot(rotated, rotated))

    def at_zero_budget(self) -> Array:
        return self.f.zero() if self.weight else self.solution(0.0)

    def degrees_of_freedom(self, lam: Array) -> Array:
        each = [np.sum(self._squares / (self._squares + self.shift(one))) for one in lam]
        return self.f.t[0].size * np.array(each)


class TikhonovSystem:
    """For P(w) = ‖Γw‖², where `root` is Γ: least squares with the rows √λ·Γ added."""

    def __init__(self, f: Quadratic, root: Array) -> None:
        self.root, p = root, f.shape[1]
        factor = np.linalg.qr(np.column_stack([f.stored, f.t]), mode="r") * np.sqrt(f.c)
        self.rows = np.vstack([factor[:, :-1], np.sqrt(f.l2) * np.eye(p)[: p if f.l2 else 0]])
        self.target = np.r_[factor[:, -1], np.zeros(len(self.rows) - len(factor))]

    def solution(self, lam: float) -> Array:
        stacked = np.vstack([np.sqrt(lam) * self.root, self.rows])
        return _least_squares(stacked, np.r_[np.zeros(len(self.root)), self.target])

    def penalty_at(self, lam: float) -> float:
        return float(np.sum((self.root @ self.solution(lam)) ** 2))

    def at_zero_budget(self) -> Array:
        if not (free := linalg.null_space(self.root)).size:
            return np.zeros(len(free))
        return free @ _least_squares(self.rows @ free, self.target)


def _least_squares(A: Array, t: Array) -> Array:
    return Spectrum(Quadratic(A, t, np.ones(len(t)), intercept=False)).ridge(0.0)
