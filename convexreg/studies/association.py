"""Whether a vector follows the noise in y too closely for chance.

The test is a correlation of ranks. A vector with an entry for each row is compared with y. One with
an entry for each column is compared with the columns' correlations with y, alone and beside the
other columns. `benchmarks/leaks.py` measures its power and its false alarms.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse

from convexreg.core.arrays import Array, dense
from convexreg.core.data import Dataset
from convexreg.losses import Cox
from convexreg.losses.on_data import LossOnData

LEVEL = 1e-5  # the p-value below which an association is taken to be no accident
_FALSE_DISCOVERIES = 0.05  # the share of noise among the columns that count as clear signals
_MOST_SIGNALS = 50
_DRAWS = 200  # of pure noise, which show how much chance can do with these columns
_MAX_WORK = 2e9  # of an SVD; past it, each column is only taken alone
_EXACT = 1e-6  # what is left of a vector, relative to its spread, that is an exact function


def follows_rows(vector: Array, data: Dataset) -> bool:
    counted = data.u > 0
    vector, y = vector[counted], _amounts(data)[counted]
    return _p_value(_correlation(vector, y, np.zeros(len(y))), len(y), vector) < LEVEL


def _amounts(data: Dataset) -> Array:
    """y; for survival, each row's event less the events that it is expected to have at w = 0."""
    if not data.y.dtype.names:
        return data.y
    return -LossOnData(Cox(), data.y, data.u).slopes(np.zeros(data.rows)) / np.where(
        data.u, data.u, 1
    )


class NormalizedColumns:
    """X's columns, centred and scaled to length 1, in the inner product of the rows' weights."""

    def __init__(self, data: Dataset) -> None:
        data = data.take(np.flatnonzero(data.u))
        self.X, self.names, self.root = data.X, data.names, np.sqrt(data.u / data.n)
        self.y = self.root * (_amounts(data) - np.average(_amounts(data), weights=data.u))
        self.means = self.root**2 @ data.X
        if sparse.issparse(data.X):
            variances = self.root**2 @ data.X**2 - self.means**2
        else:
            variances = self.root**2 @ (data.X - self.means) ** 2
        self.varying = variances > (_EXACT**2 * self.means) ** 2
        self.spreads = np.sqrt(np.where(self.varying, variances, np.inf))

    def are_followed_by(self, vector: Array) -> bool:
        """In sign or in size. Columns that plainly matter are left out.

        Weights that favour those may be knowledge, and every fold would find them anyway.
        """
        if not self.y.any() or np.count_nonzero(self.varying) < 4 or len(np.unique(vector)) < 2:
            return False
        if any(self._is_a_power(vector, fit) for fit in self._fits(self.y)):
            return True
        return any(
            self._is_beyond_chance(pairing, y, k)
            for y, kept in self._noise
            for pairing in _pairings(vector, kept, self.spreads)
            for k in range(len(self._fits(y)))
        )

    def _is_beyond_chance(self, pairing: _Pairing, y: Array, k: int) -> bool:
        def correlation(y: Array) -> float:
            return _correlation(pairing.values, pairing.of_fit(self._fits(y)[k]), pairing.spreads)

        found, count = correlation(y), len(pairing.values)
        if _p_value(found, count, pairing.values) >= LEVEL:
            return False
        # Columns that are alike count as fewer. On pure noise the mean square is 1/(count − 1).
        rng = np.random.default_rng(0)
        by_chance = [correlation(self.root * rng.standard_normal(len(y))) for _ in range(_DRAWS)]
        effective = 1 + 1 / np.mean(np.square(by_chance))
        return _p_value(found, min(count, effective), pairing.values) < LEVEL

    def _is_a_power(self, vector: Array, fit: Array) -> bool:
        """Whether |vⱼ| is exactly c·|fitⱼ|^a·spreadⱼ^b, which ranks cannot show on few columns."""
        with np.errstate(divide="ignore"):
            logs = np.log(np.abs([vector, fit, self.spreads]))
        own, other, spreads = logs[:, np.isfinite(logs).all(axis=0)]
        if len(np.unique(_rounded(own))) < 4:
            return False
        return 1 - abs(_partial_correlation(own, other, spreads.round(9))) < _EXACT**2

    @functools.cached_property
    def _noise(self) -> list[tuple[Array, Array]]:
        """y, and what its clear signals leave of it, each with the columns that are not those."""
        chances = self._chances(self.y, len(self.y))
        unclear = scipy.stats.false_discovery_control(chances) > _FALSE_DISCOVERIES
        views, chosen, left = [(self.y, unclear & self.varying)], [], self.y
        for count in range(1, min(_MOST_SIGNALS, len(left) // 2, len(chances))):
            if chances.min() > _FALSE_DISCOVERIES * count / len(chances):
                break
            chosen.append(chances.argmin())
            signals = self._standardized(np.array(chosen))
            left = self.y - signals @ np.linalg.lstsq(signals, self.y, None)[0]
            if np.linalg.norm(left) <= _EXACT * np.linalg.norm(self.y):
                return []
            chances = self._chances(left, len(left) - count)
        if chosen:
            views.append((left, self.varying & ~np.isin(np.arange(len(chances)), chosen)))
        return [(y, kept) for y, kept in views if np.count_nonzero(kept) >= 4]

    def _chances(self, y: Array, rows: int) -> Array:
        return _two_sided(self._correlations(y) / np.linalg.norm(y), max(rows - 2, 1))

    def _correlations(self, y: Array) -> Array:
        weighted = self.root * y
        return (weighted @ self.X - weighted.sum() * self.means) / self.spreads

    def _fits(self, y: Array) -> Array:
        """Rows of coefficients: each column's alone, then those of ridge and of least squares."""
        alone = self._correlations(y)
        if self._svd is None:
            return alone[None]
        squares, Vt = self._svd
        rotated = Vt @ alone
        return np.array(
            [alone, *(rotated / (squares + lam) @ Vt for lam in (np.median(squares), 0))]
        )

    @functools.cached_property
    def _svd(self) -> tuple[Array, Array] | None:
        n, p = self.X.shape
        if n * p * max(min(n, p), 100) > _MAX_WORK:
            return None
        _, values, Vt = np.linalg.svd(self._standardized(np.arange(p)), full_matrices=False)
        kept = values > _EXACT * values[0]
        return values[kept] ** 2, Vt[kept]

    def _standardized(self, columns: Array) -> Array:
        centred = dense(self.X[:, columns]) - self.means[columns]
        return self.root[:, None] * centred / self.spreads[columns]


class _Pairing(NamedTuple):
    """Numbers of a vector, and how to get the matching ones from a fit's coefficients."""

    values: Array
    of_fit: Callable[[Array], Array]
    spreads: Array  # honest weights may follow the columns' units, and so may the fit


def _pairings(vector: Array, kept: Array, spreads: Array) -> Iterator[_Pairing]:
    """By sign, by size, and by group, where columns that share a number are a group."""
    vector, spreads = vector[kept], spreads[kept]
    levels, group, sizes = np.unique(_rounded(vector), return_inverse=True, return_counts=True)

    def by_group(values: Array) -> Array:
        return np.bincount(group, values) / sizes

    yield _Pairing(vector, lambda fit: fit[kept], spreads)
    yield _Pairing(np.abs(vector), lambda fit: np.abs(fit[kept]), spreads)
    if len(levels) < len(vector):
        yield _Pairing(levels, lambda fit: by_group(fit[kept] ** 2), by_group(spreads))


def _correlation(vector: Array, other: Array, known: Array) -> float:
    """Of the ranks as normal scores (van der Waerden's), beyond what both share with `known`."""
    ranks = scipy.stats.rankdata(_rounded(np.array([vector, other, known])), axis=1)
    correlation = _partial_correlation(*scipy.special.ndtri(ranks / (len(vector) + 1)))
    # With ties, as in a mask, even a perfect order has a correlation well under 1.
    steps = np.sign(correlation) * np.diff(ranks[0, np.argsort(other)])
    in_order = np.all(steps >= 0) and len(np.unique(ranks[1])) == len(other)
    return float(np.sign(correlation)) if in_order else correlation


def _partial_correlation(first: Array, second: Array, known: Array) -> float:
    both, basis = np.c_[first, second], np.c_[np.ones(len(known)), known]
    left = both - basis @ np.linalg.lstsq(basis, both, None)[0]
    lengths = np.linalg.norm(left, axis=0)
    if np.any(lengths <= _EXACT * np.linalg.norm(both, axis=0)):
        return 0.0
    return float(left[:, 0] @ left[:, 1] / lengths.prod())


def _p_value(correlation: float, count: float, vector: Array) -> float:
    """No less than the chance of one arrangement of the vector's entries, or of its reverse."""
    if count < 4:
        return 1.0
    ties = np.unique(_rounded(vector), return_counts=True)[1]
    arrangements = scipy.special.gammaln(len(vector) + 1) - scipy.special.gammaln(ties + 1).sum()
    least = 2 * np.exp(-arrangements * count / len(vector))
    return max(float(_two_sided(np.array(correlation), count - 3)), least)


def _two_sided(correlation: Array, df: float) -> Array:
    """The p-value of a correlation, by Student's t."""
    return scipy.special.betainc(df / 2, 0.5, np.clip(1 - correlation**2, 0, 1))


def _rounded(values: Array) -> Array:
    """To 30 bits, so that entries which differ only by rounding are ties."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.round(mantissas * 2**30), exponents - 30)
