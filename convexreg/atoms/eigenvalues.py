"""f(V) = g(the eigenvalues of (V + Vᵀ)/2), for a g that ignores their order.

A block holds a square V row by row. A separable g is summed over the eigenvalues.
"""

import math
from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.atoms.interval import Interval
from convexreg.atoms.ranks import SUM_ROUNDING
from convexreg.atoms.spectral import along_values, outer_products, quotients
from convexreg.atoms.total import Total
from convexreg.core.arrays import Array

NONNEGATIVE = Interval(low=0.0)


@dataclass(frozen=True)
class Eigenvalues(Atom):
    inner: Atom

    def value(self, v: Array) -> Array:
        return self._of_values(v).value(_spectrum(v)[0])

    @np.errstate(invalid="ignore")
    def subgradient(self, v: Array) -> Array:
        values, vectors = _spectrum(v)
        return _assembled(self._of_values(v).subgradient(values), vectors)

    def prox(self, v: Array, t: Array) -> Array:
        values, vectors = _spectrum(v)
        return _skew(v) + _assembled(self._of_values(v).prox(values, t), vectors)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        """The identity, less what the prox takes from each symmetric direction."""
        values, vectors = _spectrum(v)
        images, jacobian = (
            self._of_values(v).prox(values, t),
            self._of_values(v).prox_jacobian(values, t).matrices(),
        )
        products, (i, j) = outer_products(vectors, vectors), np.triu_indices(values.shape[1], 1)
        along, strengths = along_values(products, jacobian)
        turns = (products[:, i, j] + products[:, j, i]) / np.sqrt(2)
        kept = np.hstack([strengths, quotients(values, images, jacobian, -1)[:, i, j]])
        return Curvature(np.ones(v.shape), np.concatenate([along, turns], axis=1), kept - 1)

    def conjugate(self, z: Array) -> Array:
        return np.where(_is_symmetric(z), self._of_values(z).conjugate(_spectrum(z)[0]), np.inf)

    def _of_values(self, v: Array) -> Atom:
        return Total.of(self.inner, math.isqrt(v.shape[1])) if self.inner.separable else self.inner


@dataclass(frozen=True)
class Semidefinite(Eigenvalues):
    """The constraint that V + Vᵀ has no negative eigenvalue."""

    inner: Atom = NONNEGATIVE

    indicator = True

    def subgradient(self, v: Array) -> Array:
        return np.zeros(v.shape)

    def multipliers(self, z: Array) -> Array:
        return -z

    def conjugate(self, z: Array) -> Array:
        return np.where(_is_symmetric(z), self.value(-z), np.inf)


def _is_symmetric(z: Array) -> Array:
    return np.abs(_skew(z)).max(axis=1) <= SUM_ROUNDING * z.shape[1] * np.abs(z).max(axis=1)


def _matrices(v: Array) -> Array:
    side = math.isqrt(v.shape[1])
    return v.reshape(-1, side, side)


def _skew(v: Array) -> Array:
    return (v - _matrices(v).mT.reshape(v.shape)) / 2


def _spectrum(v: Array) -> tuple[Array, Array]:
    """An eigenvalue within rounding of 0 counts as 0, since its sign is an accident."""
    values, vectors = np.linalg.eigh(_matrices(v - _skew(v)))
    noise = SUM_ROUNDING * values.shape[1] * np.abs(v).max(axis=1, keepdims=True)
    return np.where((values < 0) & (values >= -noise), 0.0, values), vectors


def _assembled(values: Array, vectors: Array) -> Array:
    return (vectors * values[:, None, :] @ vectors.mT).reshape(len(values), -1)
