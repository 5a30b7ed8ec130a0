"""The training rows as points in a feature space: given outright, or known through a kernel.

Each space has its kind of fitted function, which a solution keeps for `predict`.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from convexreg.core import precise
from convexreg.core.arrays import EPS, Array, Matrix, dense
from convexreg.families.margin.kernel_algebra import Kernel
from convexreg.families.margin.matrices import as_bytes, blocks, entries, refuse_invalid, spectrum
from convexreg.families.margin.models import KernelModel

MAX_FACTORED_ROWS = 2_000  # of a kernel matrix that is factored into features
MAX_CHECKED_ROWS = 4_000  # of a kernel matrix that is checked whole, not block by block
MAX_WIDTH, _MAX_FEATURE_ENTRIES = 1_000, 5_000_000  # of a kernel's features, to write them out
_CLEAR = 1e-9  # an eigenvalue above this share of the largest is clear of rounding
_CANCELLED = 8 * EPS  # of the sizes of its terms: a sum this small may be exactly 0
FIT_ROUNDING = 16 * EPS  # of the sizes of the terms behind one fit, or one entry of K
_FEATURES_AT_ONCE = 5_000_000  # entries


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """x ↦ φ(x)ᵀw + b. Where φ is at hand, this keeps digits that Σβk(x, z) would cancel."""

    kernel: Kernel | None
    w: Array
    intercept: float

    def __call__(self, X: Matrix) -> Array:
        if self.kernel is None:
            return X @ self.w + self.intercept
        width = int(self.kernel._width(X.shape[1])) + 1
        parts = blocks(X.shape[0], width, _FEATURES_AT_ONCE)
        return (
            np.concatenate([self.kernel._features(X[p]) @ self.w for p in parts]) + self.intercept
        )


@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """x ↦ Σ k(x, zⱼ)·βⱼ + intercept. With a precomputed kernel, z holds column numbers."""

    kernel: Kernel | None
    z: Matrix
    beta: Array
    intercept: float

    def __call__(self, X: Matrix) -> Array:
        total = np.zeros(X.shape[0])
        for rows in blocks(X.shape[0], len(self.beta)) if len(self.beta) else ():
            total[rows] = entries(self.kernel, X[rows], self.z) @ self.beta
        return total + self.intercept


class Space:
    """`coef` is what a fit is linear in: w for explicit features, and β under a kernel."""

    X: Matrix
    features: Matrix  # Φ, with ΦΦᵀ = K
    universal = False  # a fit can take any values at any distinct rows
    factorable = True
    partly_checked = False  # K is known to be valid only on blocks of its rows

    @functools.cached_property
    def diagonal(self) -> Array:
        """Of K."""
        return (self.features * self.features).sum(axis=1)

    @property
    def plain_features(self) -> Matrix:
        """Φ before any centring, so that the intercept is the user's."""
        return self.features

    @property
    def plain_diagonal(self) -> Array:
        """Of K before any centring."""
        return self.diagonal

    def gram(self, rows: Array) -> Array:
        """K at these rows, before any centring."""
        raise NotImplementedError

    def validate(self) -> None:
        """Refuses a kernel that is none. It takes time, so it waits until a method is to run."""

    def coef(self, w: Array, beta: Array) -> Array:
        """Of the two, the one that this space works in."""
        return w

    def coef_of(self, w: Array) -> Array:
        """The coefficients whose fit is `features` @ w."""
        return w

    def fit(self, coef: Array) -> Array:
        """The fit at each row, less `offset` and the intercept."""
        raise NotImplementedError

    def norm(self, coef: Array, fit: Array) -> float:
        """‖w‖², where `fit` is that of these coefficients."""
        return float(abs(coef @ fit))

    def norm_rounding(self, beta: Array) -> float:
        """What the rounding of K leaves uncertain in βᵀKβ, where the norm is made from K."""
        return float(EPS * beta**2 @ self.diagonal)

    def drift(self, coef: Array, beta: Array) -> float:
        """‖w − Φᵀβ‖."""
        return 0.0

    def offset(self, coef: Array) -> np.longdouble:
        return np.longdouble(0)

    def function(self, coef: Array, intercept: float) -> Callable[[Matrix], Array]:
        """The whole fit, at any rows."""
        raise NotImplementedError

    def sizes(self, coef: Array) -> Array:
        """The size of the terms behind each row's fit, which sets its rounding."""
        raise NotImplementedError

    def span(self) -> Matrix | None:
        """Columns that span all fits, or None where rounding hides some of them."""
        raise NotImplementedError

    @functools.cached_property
    def groups(self) -> Array:
        """For each row, the first row that is identical to it."""
        first: dict[bytes, int] = {}
        digests = (hashlib.blake2b(row, digest_size=16).digest() for row in as_bytes(self.X))
        return np.array([first.setdefault(digest, i) for i, digest in enumerate(digests)])


class ExplicitSpace(Space):
    def __init__(self, kernel: Kernel | None, rows: Matrix, intercept: bool) -> None:
        self.kernel, self._rows = kernel, rows
        X = rows if kernel is None else kernel._features(rows)
        self.X = self.features = sparse.csr_array(X) if sparse.issparse(X) else X
        self.shift = np.zeros(X.shape[1])
        if intercept and sparse.issparse(X):
            self._centre_full_columns()
        elif intercept:
            self.shift = np.median(X, axis=0)  # unlike a mean, it zeroes a constant column exactly
            self.features = X - self.shift

    def _centre_full_columns(self) -> None:
        """Only a column with no zeros can have an offset that dwarfs its spread."""
        self.features = self.X.copy()
        full = np.bincount(self.X.indices, minlength=len(self.shift)) == self.X.shape[0]
        self.shift[full] = np.median(self.X[:, full].toarray(), axis=0)
        self.features.data -= self.shift[self.features.indices]

    @property
    def plain_features(self) -> Matrix:
        return self.X

    @property
    def plain_diagonal(self) -> Array:
        return (self.X * self.X).sum(axis=1)

    def gram(self, rows: Array) -> Array:
        return dense(self.X[rows] @ self.X[rows].T)

    def fit(self, coef: Array) -> Array:
        """With extra digits, and from X itself, where it is a small difference of large terms."""
        fit, terms = self.features @ coef, self._largest @ np.abs(coef)
        if not precise.HARMLESS_CANCELLATION * np.abs(fit).max() < terms < np.inf:
            return fit
        high = float(offset := self.offset(coef))
        return precise.affine(self.X, coef, -high, float(high - offset))

    @functools.cached_property
    def _largest(self) -> Array:
        return dense(abs(self.features).max(axis=0)).ravel()

    def norm(self, coef: Array, fit: Array) -> float:
        return float(coef @ coef)

    def norm_rounding(self, beta: Array) -> float:
        return 0.0

    def drift(self, coef: Array, beta: Array) -> float:
        return float(np.linalg.norm(coef - self.features.T @ beta))

    def offset(self, coef: Array) -> np.longdouble:
        return (self.shift.astype(np.longdouble) * coef).sum()

    def sizes(self, coef: Array) -> Array:
        return abs(self.X) @ np.abs(coef) + abs(self.features) @ np.abs(coef)

    def function(self, coef: Array, intercept: float) -> Hyperplane:
        return Hyperplane(self.kernel, coef, intercept)

    def span(self) -> Matrix:
        return self.X if self.kernel is None else self.kernel._span(self._rows)

    def without_noise(self, w: Array, beta: Array, spread: float) -> Array:
        """Zero where the sum Σβx cancels to rounding and no fit depends on what is left."""
        sizes = abs(self.features)
        cancelled = np.abs(w) <= _CANCELLED * (sizes.T @ np.abs(beta))
        unfelt = np.abs(w) * dense(sizes.max(axis=0)).ravel() <= _CANCELLED * spread
        return np.where((cancelled & unfelt) | (sizes.sum(axis=0) == 0), 0.0, w)


class KernelSpace(Space):
    """`kernel` is None where X is the matrix. `columns` then names the rows that count."""

    def __init__(self, kernel: Kernel | None, X: Matrix, columns: Array) -> None:
        self.kernel, self.X = kernel, sparse.csr_array(X) if sparse.issparse(X) else X
        self._z = columns if kernel is None else self.X
        self.rows = X.shape[0]
        self.universal = kernel is not None and kernel._universal
        self.factorable = self.rows <= MAX_FACTORED_ROWS
        self._unchecked = kernel is None or not kernel._trusted
        self.partly_checked = self._unchecked and self.rows > MAX_CHECKED_ROWS

    def validate(self) -> None:
        for rows in blocks(self.rows, 1, MAX_CHECKED_ROWS) if self._unchecked else ():
            refuse_invalid(self.block(rows, rows), rows, self.partly_checked)
        self._unchecked = False

    @functools.cached_property
    def diagonal(self) -> Array:
        parts = [self.block(rows, rows).diagonal().clip(0) for rows in blocks(self.rows, 1, 64)]
        return np.concatenate(parts)

    def coef(self, w: Array, beta: Array) -> Array:
        return beta

    def block(self, rows: Array | slice, columns: Array | slice = slice(None)) -> Array:
        return entries(self.kernel, self.X[rows], self._z[columns])

    def gram(self, rows: Array) -> Array:
        return self.block(rows, rows)

    def function(self, coef: Array, intercept: float) -> KernelExpansion:
        """It keeps the support vectors and nothing else."""
        support = np.flatnonzero(coef)
        return KernelExpansion(self.kernel, self._z[support], coef[support], intercept)

    def fit(self, coef: Array) -> Array:
        if self.kernel is None or not self.kernel._trusted:
            return self.function(coef, 0.0)(self.X)
        # K is exactly symmetric, so among the support vectors each entry serves twice.
        support, others = np.flatnonzero(coef), np.flatnonzero(coef == 0)
        order = np.r_[support, others]
        X, beta, total = self.X[order], coef[order], np.zeros(self.rows)
        for rows in blocks(len(support), 1, 200):
            for columns in blocks(self.rows, 1, 2_000, rows.start):
                K = self.kernel._between(X[rows], X[columns])
                total[columns] += beta[rows] @ K
                later = max(rows.stop - columns.start, 0)
                total[rows] += K[:, later:] @ beta[columns][later:]
        return total[np.argsort(order)]

    def sizes(self, coef: Array) -> Array:
        lengths = np.sqrt(self.diagonal)
        return lengths * (lengths @ np.abs(coef))

    @functools.cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return spectrum(self.block(slice(None)))

    @functools.cached_property
    def features(self) -> Array:
        values, vectors = self._spectrum
        return vectors * np.sqrt(values) if len(values) else np.zeros((self.rows, 1))

    def coef_of(self, w: Array) -> Array:
        """The shortest β with Φᵀβ = w."""
        values, vectors = self._spectrum
        return vectors @ (w[: len(values)] / np.sqrt(values))

    def span(self) -> Matrix | None:
        if self.universal or not self.factorable:
            return None
        # A spectrum that fades into rounding, as an RBF kernel's does, may go on below it.
        values = self._spectrum[0]
        return self.features if np.all(values > _CLEAR * values.max(initial=0)) else None

    @functools.cached_property
    def groups(self) -> Array:
        if self.kernel is not None:
            return super().groups
        first = np.zeros(self.rows, dtype=int)
        for rows in blocks(self.rows, self.rows):
            sizes = self.diagonal[rows, None] + self.diagonal
            same = sizes - 2 * self.block(rows) <= FIT_ROUNDING * sizes
            first[rows] = same.argmax(axis=1)
        return first


def space_for(model: KernelModel, X: Matrix, counted: Array) -> Space:
    """X holds the rows that count, and `counted` their numbers among all the training rows."""
    kernel = model.kernel_function
    width = 0 if kernel is None else kernel._width(X.shape[1])
    if model.pairwise or width > MAX_WIDTH or width * X.shape[0] > _MAX_FEATURE_ENTRIES:
        return KernelSpace(kernel, X, counted)
    return ExplicitSpace(kernel, X, model.intercept)
