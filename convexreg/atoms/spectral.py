"""f(V) = g(the singular values of V), for an even g that ignores their order.

A block holds V row by row. The sum of absolute values as g gives the nuclear norm.
"""

from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Curvature
from convexreg.core.arrays import Array

SAME_VALUE = 1e-8  # two values this close, relative to the largest, have no usable quotient


@np.errstate(all="ignore")
def quotients(values: Array, images: Array, jacobian: Array, sign: float) -> Array:
    """(uᵢ + sign·uⱼ)/(σᵢ + sign·σⱼ) for each pair, or its limit where that is 0/0."""
    rise, run = (each[:, :, None] + sign * each[:, None, :] for each in (images, values))
    limit = np.diagonal(jacobian, axis1=1, axis2=2)[:, :, None] + sign * jacobian
    close = np.abs(run) <= SAME_VALUE * np.abs(values).max(axis=1)[:, None, None]
    return np.clip(np.where(close, limit, rise / run), 0, 1)


def outer_products(left: Array, right: Array) -> Array:
    """Entry [block, i, j] is column i of left times column j of right, as a flat matrix."""
    products = np.einsum("bri,bcj->bijrc", left, right)
    return products.reshape(*products.shape[:3], -1)


def along_values(products: Array, jacobian: Array) -> tuple[Array, Array]:
    """The directions that change only the values, and their strengths."""
    strengths, mixes = np.linalg.eigh(jacobian)
    each = np.arange(jacobian.shape[1])
    return mixes.mT @ products[:, each, each], strengths


@dataclass(frozen=True)
class Spectral(Atom):
    inner: Atom
    shape: tuple[int, int]

    def __post_init__(self) -> None:
        vars(self).update(norm=self.inner.norm, definite=self.inner.definite)

    def value(self, v: Array) -> Array:
        return self.inner.value(self._values(v))

    def subgradient(self, v: Array) -> Array:
        left, values, right = np.linalg.svd(v.reshape(-1, *self.shape), full_matrices=False)
        return (left * self.inner.subgradient(values)[:, None, :] @ right).reshape(v.shape)

    def prox(self, v: Array, t: Array) -> Array:
        left, values, right = np.linalg.svd(v.reshape(-1, *self.shape), full_matrices=False)
        return (left * self.inner.prox(values, t)[:, None, :] @ right).reshape(v.shape)

    def prox_jacobian(self, v: Array, t: Array) -> Curvature:
        left, values, right = np.linalg.svd(v.reshape(-1, *self.shape))
        images, jacobian = (
            self.inner.prox(values, t),
            self.inner.prox_jacobian(values, t).matrices(),
        )
        products, k = outer_products(left, right.mT), values.shape[1]
        parts, (i, j) = [along_values(products, jacobian)], np.triu_indices(k, 1)
        for sign in (1, -1):
            turns = (products[:, i, j] - sign * products[:, j, i]) / np.sqrt(2)
            parts.append((turns, quotients(values, images, jacobian, sign)[:, i, j]))
        # The rows or columns past the last singular value shrink in proportion.
        i, j = np.nonzero(np.maximum(*np.indices(self.shape)) >= k)
        shares = np.diagonal(quotients(values, images, jacobian / 2, 1), axis1=1, axis2=2)
        parts.append((products[:, i, j], shares[:, np.minimum(i, j)]))
        vectors, strengths = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        return Curvature(np.zeros(v.shape), vectors, strengths)

    def conjugate(self, z: Array) -> Array:
        return self.inner.conjugate(self._values(z))

    def dual_norm(self, z: Array) -> Array:
        return self.inner.dual_norm(self._values(z))

    def _values(self, v: Array) -> Array:
        return np.linalg.svd(v.reshape(-1, *self.shape), compute_uv=False)
