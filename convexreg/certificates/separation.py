"""Pulls nearly dependent columns apart, and tells them from those that are dependent.

The columns `start` and `end` of a short event are almost equal, and ordinary rounding hides their
difference from a solver and from a bound. In the columns `start` and `end − start` it is plain to
see. So each column that the others nearly explain is replaced by the part that they do not, which
is worked out with extra digits.

A column counts as dependent only if each entry of that part is within a few roundings of the
entries that it was made from. Neither the number of rows nor their weights enter that test.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from convexreg.core import precise
from convexreg.core.arrays import EPS, TINY, Array, Intercept, Matrix, as_intercept

ROUNDINGS = 3 * EPS  # of the terms of one row: what a computed total can miss its parts by
# A dual equation holds to 1e-14 of its terms. If columns differ by less than this, that can hide
# the gradient of rows that make up 1e-8 of the objective.
HIDDEN = 1e-6
_CENTRED_AWAY = 1e-4  # an offset is harmless until it leaves a column this times HIDDEN of its size
_NEARLY_EXPLAINED = 1e-3  # of a column's length; solvers cope with columns that are further apart
_NEGLIGIBLE = 1e-3  # a share of the new column; leaving such terms out keeps the change sparse
_NOISE = 64 * EPS  # of its terms: a part this short may be a fit's error rather than the data's
_REFITS = 4


@dataclass(frozen=True)
class Separation:
    """Z = (X − centre)T, so coefficients v for Z stand for w = Tv. A dependent column of Z is 0."""

    T: Matrix
    centre: Array
    Z: Array
    dependent: Array  # for each column, whether it is a mix of the others and of the intercept
    hidden: Array  # whether what it adds to the others is too slight for a bound on X to see
    faintest: float  # the least that a column adds to the others, as a share of their sizes
    resolved: bool  # whether the columns of Z, at least, are far enough apart for a bound

    def coefficients(self, v: Array) -> Array:
        return precise.product(self.T, v)

    def intercept(self, w: Array, b: Intercept) -> Intercept:
        """For X, from the intercept for Z. It makes up for the rounding of w at the centre."""
        return as_intercept(precise.affine(self.centre[None], -w, b)[0])

    def within(self, X: Array, columns: Array) -> Separation:
        """As a change of all of X, of which it was made for these columns."""
        p = X.shape[1]
        place = sparse.eye_array(p, format="csc")[:, columns]
        T = sparse.eye_array(p) + place @ (self.T - sparse.eye_array(len(columns))) @ place.T
        Z = X.copy()
        Z[:, columns] = self.Z
        dependent, hidden = place @ self.dependent > 0, place @ self.hidden > 0
        centre = place @ self.centre
        return replace(self, T=T.tocsc(), centre=centre, Z=Z, dependent=dependent, hidden=hidden)


def separate(X: Array, u: Array, intercept: bool) -> Separation:
    """For rows whose weights u are all positive."""
    columns = _GramSchmidt(X, u, intercept)
    while len(columns.waiting):
        columns.drop_dependent(columns.subtract_kept())
        columns.keep_far_apart()
    return columns.separation()


class _GramSchmidt:
    """Column j of Z is xⱼ + X[:, kept] @ mixes[:, j], measured from the centre."""

    def __init__(self, X: Array, u: Array, intercept: bool) -> None:
        self.X, self.shares, self.intercept = X, u / u.sum(), intercept
        p = X.shape[1]
        self.centre = intercept * _central_row(X, self.shares)
        self.Z, self.mixes = X - self.centre, np.zeros((0, p))
        self.lengths, self.sizes = _lengths(self._weighted(self.Z)), np.sqrt(self.shares @ X**2)
        self.kept, self.waiting = np.arange(0), np.arange(p)
        self.Q, self.R = np.zeros((len(X), 0)), np.zeros((0, 0))  # of the kept columns, weighted
        self.dependent, self.resolved = np.zeros(p, bool), True
        self.added, self.terms = np.full(p, np.inf), self.sizes.copy()  # as each column is kept

    def subtract_kept(self) -> Array:
        """Returns the mixes without the terms that may be only the noise of the fit."""
        before = self.mixes[:, self.waiting]
        if not len(self.kept):
            return before
        fitted = np.zeros(before.shape)
        for _ in range(2):  # the first time leaves the rounding of the fit
            weighted = self._weighted(self.Z[:, self.waiting])
            fitted += linalg.solve_triangular(self.R, self.Q.T @ weighted)
            self._mix(before - self._in_columns_of_X(fitted))
        left = _lengths(self._weighted(self.Z[:, self.waiting]))
        if not (felt := np.abs(fitted) * _lengths(self.R)[:, None] > _NEGLIGIBLE * left).all():
            self._mix(before - self._in_columns_of_X(fitted * felt))
        noise = np.outer(_lengths(np.linalg.inv(self.R).T), np.fmax(left, EPS * self._terms()))
        return before - self._in_columns_of_X(fitted * (np.abs(fitted) > noise))

    def drop_dependent(self, mixes: Array) -> None:
        if len(self.kept) + self.intercept >= len(self.X):  # the kept ones span every column
            found = self.waiting
        else:
            short = _lengths(self._weighted(self.Z[:, self.waiting])) <= _NOISE * self._terms()
            suspects = zip(self.waiting[short], mixes.T[short], strict=True)
            found = np.array([j for j, mix in suspects if self._is_dependent(j, mix)], dtype=int)
        self.dependent[found], self.Z[:, found] = True, 0.0
        self.waiting = self.waiting[~self.dependent[self.waiting]]

    def keep_far_apart(self) -> None:
        """At least one. Those that stand highest above their own rounding go first."""
        if not len(self.waiting):
            return
        weighted, terms = self._weighted(self.Z[:, self.waiting]), self._terms()
        rest = weighted - self.Q @ (self.Q.T @ weighted)
        R, order = linalg.qr(rest / terms, mode="r", pivoting=True)
        order = order[: min(len(self.X) - self.intercept - len(self.kept), len(order))]
        left, lengths = np.abs(R.diagonal()[: len(order)]) * terms[order], _lengths(weighted)[order]
        apart = (left > _NEARLY_EXPLAINED * lengths) & (left > _NOISE * terms[order])
        apart[0] = True
        self.resolved &= bool(left[0] > HIDDEN * lengths[0])
        chosen = self.waiting[order[apart]]
        self.added[chosen], self.terms[chosen] = left[apart], terms[order[apart]]
        self.kept, self.waiting = np.r_[self.kept, chosen], np.setdiff1d(self.waiting, chosen)
        self.mixes = np.vstack([self.mixes, np.zeros((len(chosen), self.X.shape[1]))])
        if len(self.waiting) and self.resolved:
            self.Q, self.R = linalg.qr(self._weighted(self.Z[:, self.kept]), mode="economic")
        else:
            self.waiting = self.waiting[:0]

    def separation(self) -> Separation:
        """A total hides a part that is tiny beside the others, as `end` does the duration."""
        parts = np.abs(self.mixes) * self.lengths[self.kept, None]
        least_part = parts.min(axis=0, where=parts > 0, initial=np.inf)
        added = np.where(self.dependent, least_part, self.added)
        hidden = added < HIDDEN * np.fmax(self.lengths, _CENTRED_AWAY * self.terms)
        faintest = float(np.min(added[hidden] / self.terms[hidden], initial=1.0))
        identity = sparse.eye_array(self.X.shape[1], format="csc")
        T = identity + identity[:, self.kept] @ sparse.csc_array(self.mixes)
        return Separation(T, self.centre, self.Z, self.dependent, hidden, faintest, self.resolved)

    def _weighted(self, columns: Array) -> Array:
        for _ in range(2 * self.intercept):
            columns = columns - self.shares @ columns
        return np.sqrt(self.shares)[:, None] * columns

    def _terms(self) -> Array:
        """For each waiting column, the size of what it is made of, and so of its rounding."""
        of_kept = self.sizes[self.kept] @ np.abs(self.mixes[:, self.waiting])
        return np.fmax(self.sizes[self.waiting] + of_kept, TINY)

    def _in_columns_of_X(self, of_kept: Array) -> Array:
        return of_kept + self.mixes[:, self.kept] @ of_kept

    def _mix(self, mixes: Array) -> None:
        self.mixes[:, self.waiting] = mixes
        used = np.r_[self.kept, self.waiting]
        # X − centre as a rounded part and what the rounding lost (Knuth's two-sum)
        X, centre = self.X[:, used], self.centre[used]
        rounded = X - centre
        lost = (X - (rounded - (rounded - X))) - (centre + (rounded - X))
        kept, own = slice(len(self.kept)), slice(len(self.kept), None)
        small = lost[:, own] + lost[:, kept] @ mixes
        self.Z[:, self.waiting] = precise.product(rounded[:, kept], mixes, rounded[:, own]) + small

    def _is_dependent(self, j: int, mix: Array) -> bool:
        """If so, keeps the mix that shows it, refitted so that small rows count as much."""
        column, used = self.X[:, j], np.flatnonzero(mix)
        parts = np.c_[self.X[:, self.kept[used]], np.ones(len(column))]
        mix = np.r_[mix[used], -self.intercept * np.median(column + parts[:, :-1] @ mix[used])]
        for _ in range(_REFITS):
            terms = np.fmax(np.abs(column) + np.abs(parts) @ np.abs(mix), TINY)
            misses = (column + parts @ mix) / terms
            if np.abs(misses).max() <= ROUNDINGS:
                self.mixes[:, j] = np.bincount(used, mix[:-1], len(self.kept))
                return True
            shares = np.linalg.lstsq(parts * mix / terms[:, None], misses)[0]
            mix = np.where(np.abs(1 - shares) > _NEGLIGIBLE, mix - mix * shares, 0.0)
        return False


def _central_row(X: Array, shares: Array) -> Array:
    """Unlike the mean or the median, a row obeys every relation among the columns unrounded."""
    squares = (X - shares @ X) ** 2
    distances = np.sum(squares / np.fmax(shares @ squares, TINY), axis=1)
    return X[np.argmax(shares / (1 + distances))]


def _lengths(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))
