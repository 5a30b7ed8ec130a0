"""Replaces the data by smaller data on which the model has the same minimizer."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, lsmr

from convexreg.certificates.separation import Separation
from convexreg.core import precise
from convexreg.core.arrays import EPS, Array, Intercept, Matrix, as_intercept, by_response
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.core.predictor import LinearPredictor
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.presolve.far_rows import FarRows, split_off
from convexreg.losses import Squared

_GRAM_CONDITION = 1e-6  # the least reciprocal condition at which a Gram matrix keeps ten digits
_SPARSE_GRAM_COLUMNS, _FEW_ENTRIES = 2000, 5000
_ROWS_FOR_A_MEDIAN = 1000  # any centre gives the same problem, so a rough one will do
_BLOCK = 200_000  # entries centred at a time, which stay in the cache
_MAYBE_CONSTANT = 1e-9  # a constant column's mean is this near to its entries, at any n
_NEARLY_EXACT = 1e-4  # of yᵀy: a smaller residual loses digits in the Gram matrix


class Tilt(NamedTuple):
    """A linear term of the objective: its slopes in w and in b."""

    w: Array
    b: float = 0.0


@dataclass(frozen=True)
class Reduced:
    """The loss on the original data is the loss on `data`, plus `tilt` and `offset`."""

    model: Regularized
    data: Dataset
    offset: float = 0.0
    x_shift: Array | None = None
    y_shift: Intercept = 0.0
    rows: float = 0.0  # the total weight that `x_shift` was taken off
    far: FarRows | None = None  # rows that are not in `data`, and that the tilt stands for
    separation: Separation | None = None  # what the columns of `data` stand for, if not X's
    tilt: Tilt | None = None

    @property
    def predictor(self) -> LinearPredictor:
        return LinearPredictor(self.data, self.model.intercept)

    @property
    def norms(self) -> Array:
        """Of the columns before centring, which is what their rounding errors scale with."""
        shift = 0 if self.x_shift is None else self.x_shift
        return np.hypot(_column_norms(self.data.X), np.sqrt(self.rows) * shift)

    def intercept(self, w: Array, b: Intercept) -> Intercept:
        """The original problem's intercept, from the reduced problem's."""
        if self.x_shift is None:
            return b + self.y_shift
        return as_intercept(precise.affine(self.x_shift[None], -w, b, self.y_shift)[0])

    def predictions(self, found: Candidate) -> Array:
        """η on `data`, for a solution of the reduced problem."""
        return self.predictor(found.coef, found.intercept)

    def without_far_rows(self) -> Reduced | None:
        """None unless there are wild outliers, on which the loss is a straight line."""
        loss, zero = self.model.loss, np.zeros(self.data.rows)
        if self.data.k > 1:  # a row may be wild in only one of its responses
            return None
        if loss.is_squared or not loss.of_residuals or loss.by_row(zero, zero).size == 1:
            return None
        if loss.growth != 1:  # as for a mean, the other rows' terms would change
            return None
        parts = split_off(self.data, lambda r: loss.by_row(zero, r))
        if parts is None or not loss.fits(parts[0].y):
            return None
        near, far = parts
        tilt = Tilt(-(far.slopes @ far.data.X), -far.slopes.sum())
        return replace(self, data=near, far=far, offset=self.offset + far.at_zero, tilt=tilt)

    @property
    def scale(self) -> float:
        return self.model.loss.factor(1)

    @functools.cached_property
    def centred_norms(self) -> Array:
        X, u = self.data.X, self.data.u
        if not self.data.is_sparse:
            return np.sqrt(np.einsum("i,ij,ij->j", u, X, X))
        return np.sqrt((u @ X.power(2) - u.sum() * self.predictor.mean(X) ** 2).clip(0))

    def without_round_off(self) -> Dataset:
        """Entries that are rounding beside their column become 0, or they would mislead a scaling.

        A robust loss may have wild outliers, so there the median entry sets the level.
        """
        typical = np.max if self.model.loss.is_squared else np.median

        def swept(values: Array) -> Array:
            sizes = np.abs(values)
            return np.where(sizes > 4 * EPS * typical(sizes, axis=0), values, 0.0)

        X = self.data.X if self.data.is_sparse else swept(self.data.X)
        y = swept(self.data.y) if self.model.loss.of_residuals else self.data.y
        return Dataset(X, y, self.data.weights)

    def on(self, columns: Array) -> Reduced:
        """Some of the columns, as they are."""
        data = Dataset(self.data.X[:, columns], self.data.y, self.data.weights)
        tilt = Tilt(self.tilt.w[columns], self.tilt.b) if self.tilt else None
        return Reduced(self.model, data, tilt=tilt)

    def restrict(self, columns: Array) -> Reduced:
        """The same with the other coefficients held at zero, reduced again."""
        chosen = self.on(columns)
        inner = reduce(self.model, chosen.data)
        shift = sum(
            (part for part in (inner.x_shift, self._shift_of(columns)) if part is not None),
            np.zeros(len(columns)),
        )
        offset, y_shift = self.offset + inner.offset, self.y_shift + inner.y_shift
        return Reduced(inner.model, inner.data, offset, shift, y_shift, tilt=chosen.tilt)

    def _shift_of(self, columns: Array) -> Array | None:
        return None if self.x_shift is None else self.x_shift[columns]

    def negative_gradient(self, w: Array) -> Array:
        """Minus the gradient of the squared loss, with the best intercept."""
        residuals = self.predictor.centred(self.data.y - self.predictor(w))
        pull = 2 * (self.scale * self.predictor.correlations(residuals) - self.model.l2 * w)
        return pull - self.tilt.w if self.tilt else pull

    def least_norm(self, w: Array) -> Array:
        """The shortest coefficients that fit as w does."""
        if w.ndim > 1:
            return by_response(self.least_norm, w)
        X, u = self.data.X, self.data.u
        if self.data.is_sparse:
            means = self.predictor.mean(X)
            centred = LinearOperator(
                X.shape,
                lambda v: np.sqrt(u) * (X @ v - means @ v),
                lambda r: X.T @ (np.sqrt(u) * r) - means * (np.sqrt(u) @ r),
            )
            return lsmr(centred, centred @ w, atol=EPS, btol=EPS, conlim=0, maxiter=20 * len(w))[0]
        if not X.any():
            return 0 * w
        rows, _, _ = _triangular(np.column_stack([X, self.data.y]), self.norms)
        if len(rows) == len(w):
            return w
        # Largest columns first keeps the small ones accurate.
        order = np.argsort(-_column_norms(rows))
        Q, R, pivots = linalg.qr(rows.T[order], mode="economic", pivoting=True)
        shortest = np.zeros(len(w))
        for _ in range(3):
            missing = (rows @ (w - shortest))[pivots]
            shortest[order] += Q @ linalg.solve_triangular(R, missing, trans="T")
        return shortest


def reduce(model: Regularized, data: Dataset) -> Reduced:
    """Centre where there is an intercept, and compress tall data under a squared loss."""
    if not data.u.all() and model.loss.fits(data.y[data.u > 0]):
        data = data.take(np.flatnonzero(data.u))
    if not model.loss.is_squared:
        return _about_the_medians(model, data)
    centring = _Centring(data, model.intercept)
    scale = model.loss.factor(data.n)
    if scale != model.loss.factor(1):  # a mean, whose n the reduced data will not have
        model = model.unnamed().replace(loss=Squared(scale))
    tall = compresses(data)
    factor = _from_gram(centring) if tall else None
    if factor is None and data.is_sparse:
        return Reduced(model, Dataset(data.X, centring.y, data.weights), 0.0, None, centring.y_mean)
    if factor is None:
        whole = centring.block(slice(None))
        norms = _column_norms(data.X, data.u)
        factor = (
            _triangular(whole, norms) if tall else (whole[:, : data.p], whole[:, data.p :], 0.0)
        )
    X, y, unexplained = factor
    plain = model.replace(intercept=False) if model.intercept else model
    shifts = centring.x_mean, centring.y_mean, data.n
    return Reduced(plain, Dataset(X, y.reshape(-1, *data.shape[1:])), scale * unexplained, *shifts)


def compresses(data: Dataset) -> bool:
    """Whether a squared loss on this data comes down to a triangle with p rows."""
    smaller = data.p <= _SPARSE_GRAM_COLUMNS and data.p**2 / 2 <= max(data.X.size, _FEW_ENTRIES)
    return data.rows > data.p and (not data.is_sparse or smaller)


def _about_the_medians(model: Regularized, data: Dataset) -> Reduced:
    """One wild entry would drag a mean so far that subtracting it rounded the others away."""
    if not model.ignores_a_shift:
        return Reduced(model, data)
    sample = data.X[:: max(1, data.rows // _ROWS_FOR_A_MEDIAN)]
    x_shift = None if data.is_sparse else np.median(sample, axis=0)
    X = data.X if x_shift is None else data.X - x_shift
    y_shift = as_intercept(np.median(data.y, axis=0)) if model.loss.of_residuals else 0.0
    return Reduced(
        model,
        Dataset(X, data.y - y_shift if np.any(y_shift) else data.y, data.weights),
        0.0,
        x_shift if model.intercept else None,
        y_shift,
    )


class _Centring:
    def __init__(self, data: Dataset, intercept: bool) -> None:
        self.data = data
        self.x_mean, self.y_mean = np.zeros(data.p), 0.0
        if intercept:
            self.x_mean = _exact_where_constant(data.X, data.u @ data.X / data.n)
            y = data.y.reshape(data.rows, -1)
            means = _exact_where_constant(y, data.u @ y / data.n)
            self.y_mean = as_intercept(means.reshape(data.shape[1:]))
        self.y = data.y - self.y_mean

    def block(self, rows: slice) -> Array:
        """Rows of [X y], centred and weighted."""
        X = self.data.X[rows]
        block, p = np.empty((len(X), self.data.p + self.data.k)), self.data.p
        np.subtract(X, self.x_mean, out=block[:, :p])
        block[:, p:] = self.y[rows].reshape(len(X), -1)
        if self.data.weights is not None:
            block *= np.sqrt(self.data.weights[rows])[:, None]
        return block

    @functools.cached_property
    def gram(self) -> tuple[Array, Array]:
        """[X y]ᵀ[X y] once centred, and the diagonal that its rounding errors scale with."""
        data = self.data
        if data.is_sparse:
            whole = sparse.hstack([data.X, sparse.csc_array(np.c_[self.y])], format="csr")
            raw = (whole.T @ (whole * data.u[:, None])).toarray()
            means = np.pad(self.x_mean, (0, data.k))
            return raw - data.n * np.outer(means, means), raw.diagonal()
        step = max(_BLOCK // data.p, 4 * data.p)
        gram = np.zeros((data.p + data.k,) * 2)
        for start in range(0, data.rows, step):
            block = self.block(slice(start, start + step))
            gram += block.T @ block
        return gram, gram.diagonal()


def _exact_where_constant(X: Matrix, means: Array) -> Array:
    """A constant column must centre to zeros, not to rounding errors that could be fitted."""
    first = X[[0]].toarray()[0] if sparse.issparse(X) else X[0]
    for j in np.flatnonzero(
        (means != first) & (np.abs(means - first) < _MAYBE_CONSTANT * np.abs(first))
    ):
        if X[:, [j]].min() == X[:, [j]].max():
            means[j] = first[j]
    return means


def _column_norms(X: Array, u: Array | None = None) -> Array:
    squares = np.einsum("ij,ij->j", X, X) if u is None else np.einsum("i,ij,ij->j", u, X, X)
    return np.where(squares > 0, np.sqrt(squares), 1.0)


def _from_gram(centring: _Centring) -> tuple[Array, Array, float] | None:
    """The Cholesky factor, unless squaring the condition number would cost too many digits."""
    (gram, sizes), p = centring.gram, centring.data.p
    used = np.flatnonzero(gram.diagonal()[:p] > 0)
    if not len(used):
        return None
    norms = np.sqrt(sizes[used])
    unit = gram[np.ix_(used, used)] / np.outer(norms, norms)
    factor, failed = lapack.dpotrf(unit)
    if failed or lapack.dpocon(factor, max(1, np.abs(unit).sum(axis=0).max()))[0] < _GRAM_CONDITION:
        return None
    y = linalg.solve_triangular(
        factor, gram[used, p:] / norms[:, None], trans="T", check_finite=False
    )
    unexplained = gram.diagonal()[p:] - np.sum(y**2, axis=0)
    if np.any(unexplained < _NEARLY_EXACT * gram.diagonal()[p:]):
        return None
    X = np.zeros((len(used), p))
    X[:, used] = factor * norms
    return X, y, float(unexplained.sum())


def _triangular(whole: Array, norms: Array) -> tuple[Array, Array, float]:
    """From [X y], which is overwritten: a factor of X with one row for each unit of its rank."""
    rounding = 4 * EPS * np.sqrt(sum(whole.shape))
    if len(whole) > whole.shape[1]:
        whole = linalg.qr(whole, mode="raw", overwrite_a=True, check_finite=False)[1]
    columns, responses = np.hsplit(whole, [len(norms)])
    Q, R, order = linalg.qr(columns / norms, mode="economic", pivoting=True)
    rank = max(1, int((np.abs(R.diagonal()) > rounding).sum()))
    X = np.zeros((rank, len(norms)))
    X[:, order] = np.where(np.abs(R[:rank]) > EPS, R[:rank], 0)
    y = Q[:, :rank].T @ responses
    return X * norms, y, float(np.sum((responses - Q[:, :rank] @ y) ** 2))
