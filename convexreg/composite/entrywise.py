"""Terms in which each entry of the argument reads one variable, so that their prox is direct."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import sparse

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.base import Atom
from convexreg.atoms.combination import Combination, Summand
from convexreg.atoms.linear import Linear
from convexreg.atoms.scalar import TINY, Scalar
from convexreg.composite.term import Term
from convexreg.core.arrays import EPS, Array


class Blocks(NamedTuple):
    """Σ c·g(a∘w[columns] + d): a term in which each entry reads one coefficient."""

    atom: Atom
    weight: Array  # c, of shape (blocks, 1); the others are (blocks, width)
    columns: Array
    factors: Array
    offsets: Array

    @classmethod
    def of(cls, term: Term) -> Blocks | None:
        if not term.map.is_sparse and np.count_nonzero(term.map.matrix) != term.map.rows:
            return None
        matrix = sparse.csr_array(term.map.matrix)
        if np.any(np.diff(matrix.indptr) != 1) or not matrix.data.all():
            return None
        entries = matrix.indices, matrix.data, term.map.offset
        return cls(term.atom, term.weight[:, None], *(each.reshape(term.shape) for each in entries))

    def argument(self, w: Array) -> Array:
        return self.factors * w[self.columns] + self.offsets

    def prox(self, v: Array, t: Array | float) -> Array:
        steps = t[self.columns[:, :1]] if isinstance(t, np.ndarray) and t.ndim else t
        steps = np.maximum(steps * self.weight * self.factors[:, :1] ** 2, TINY)
        return (self.atom.prox(self.argument(v), steps) - self.offsets) / self.factors

    def conjugate(self, z: Array) -> Array:
        slopes = z[self.columns] / self.factors
        own = self.weight[:, 0] * self.atom.conjugate(slopes / self.weight)
        return own - np.sum(slopes * self.offsets, axis=1)

    def dual_norm(self, z: Array) -> Array:
        return self.atom.dual_norm(z[self.columns] / (self.factors * self.weight))

    def per_column(self, p: int) -> Array:
        """The weight on each |wⱼ|^q, for an atom that is a power."""
        weights = self.weight * np.abs(self.factors) ** self.atom.exponent
        return np.bincount(self.columns.ravel(), weights.ravel(), p)


def one_function_each(terms: Sequence[Term], p: int) -> Combination | None:
    """The terms as one atom with a block for each coefficient, if they are all entrywise."""
    summands = []
    for term in terms:
        if term.atom == Linear():
            slopes = term.map.transposed_times(term.weight, p)
            summands.append(Summand.of(Linear(), 1.0, slopes, term.weight @ term.map.offset / p))
        elif isinstance(term.atom, Scalar) and (blocks := Blocks.of(term)) is not None:
            summands += _by_coefficient(term.atom, blocks, p)
        else:
            return None
    return Combination(tuple(summands))


def _by_coefficient(atom: Scalar, blocks: Blocks, p: int) -> list[Summand]:
    """A coefficient that the term reads twice is in two summands."""
    summands, left = [], np.arange(len(blocks.columns))
    while len(left):
        columns, first = np.unique(blocks.columns[left, 0], return_index=True)
        chosen, present = np.full(p, left[0]), np.zeros((p, 1))
        chosen[columns], present[columns] = left[first], 1.0
        numbers = present * blocks.weight[chosen], blocks.factors[chosen], blocks.offsets[chosen]
        summands.append(Summand.of(atom.for_blocks(chosen), *numbers))
        left = np.delete(left, first)
    return summands


class Powers(NamedTuple):
    """P(w) = Σ l1·|wⱼ| + l2·wⱼ² + lq·|wⱼ|^q, the form that coordinate methods need."""

    l1: float | Array = 0.0
    l2: Any = 0.0  # a number, or like l1 one for each coefficient
    lq: float = 0.0
    q: float = 2.0


class Layers:
    """P(w) = Σ l1ⱼ·|wⱼ| + Σ l2ⱼ·wⱼ² + Σ g(a block of w), with blocks that do not overlap.

    If g ignores signs, the prox soft-thresholds, then divides by 1 + 2t·l2, then applies g's own:
    Yu (2013), "On decomposing the proximal map".
    """

    def __init__(self, l1: Array, l2: Array, blocks: Sequence[Blocks]) -> None:
        self.l1, self.l2, self.blocks = _compact(l1), _compact(l2), blocks
        self.has_l1, self.has_l2, self.p = bool(l1.any()), bool(l2.any()), len(l1)
        self.bare = np.ones(self.p, dtype=bool)  # in no block
        for each in blocks:
            self.bare[each.columns] = False

    @classmethod
    def of(cls, terms: Sequence[Term], p: int) -> Layers | None:
        weights, blocks = {1.0: np.zeros(p), 2.0: np.zeros(p)}, []
        for term in terms:
            if (each := Blocks.of(term)) is None:
                return None
            if each.atom.exponent in weights and not each.offsets.any():
                weights[each.atom.exponent] += each.per_column(p)
            else:
                blocks.append(each)
        l1, l2 = weights.values()
        used = np.concatenate([np.zeros(0, dtype=int), *(b.columns.ravel() for b in blocks)])
        disjoint = np.bincount(used, minlength=1).max() <= 1
        return cls(l1, l2, blocks) if disjoint and all(_fits(b, l1, l2) for b in blocks) else None

    def prox(self, v: Array, t: Array | float) -> Array:
        u = _soft_threshold(v, t * self.l1) if self.has_l1 else np.array(v, dtype=float)
        if self.has_l2:
            u, t = u / (1 + 2 * t * self.l2), t / (1 + 2 * t * self.l2)
        for each in self.blocks:
            u[each.columns] = each.prox(u, t)
        return u

    @np.errstate(divide="ignore", invalid="ignore")
    def conjugate(self, z: Array) -> float:
        """NaN where a block's atom has no formula."""
        z, l2 = _soft_threshold(z, self.l1), np.broadcast_to(self.l2, self.p)
        total = np.sum(z**2 / (4 * l2), where=self.bare & (z != 0))
        for each in self.blocks:
            curved = l2[each.columns[:, 0]] > 0
            if not curved.all():
                total += each.conjugate(z).sum(where=~curved)
            if curved.any():  # the square makes the best w a prox
                steps, best = 1 / (2 * np.where(l2 > 0, l2, 1)), np.zeros(self.p)
                best[each.columns] = each.prox(z * steps, steps)
                gains = (best * (z - l2 * best))[each.columns].sum(axis=1)
                costs = each.weight[:, 0] * each.atom.value(each.argument(best))
                total += (gains - costs).sum(where=curved)
        return float(total)

    @np.errstate(divide="ignore", invalid="ignore")
    def dual_norm(self, z: Array) -> float:
        """For a penalty that is least at 0. The square has no slope there, so it plays no part."""
        sizes = np.abs(z) / self.l1
        largest = [np.fmax.reduce(sizes, where=self.bare, initial=0.0)]
        for each in self.blocks:
            if not self.has_l1:
                largest.append(each.dual_norm(z).max())
            elif each.atom.separable:  # the two kinks add up
                both = 1 / (1 / sizes[each.columns[:, 0]] + 1 / each.dual_norm(z))
                largest.append(np.fmax.reduce(both, initial=0.0))
        if self.has_l1 and (wide := [each for each in self.blocks if not each.atom.separable]):
            largest.append(self._least_threshold(wide, z))
        return float(np.max(largest))

    def powers(self) -> Powers | None:
        if len(self.blocks) > 1:
            return None
        if not self.blocks:
            return Powers(self.l1, self.l2)
        (each,) = self.blocks
        if (q := each.atom.exponent) is None or q < 1 or each.offsets.any():
            return None
        lq = _compact(each.per_column(self.p))
        return None if np.ndim(lq) else Powers(self.l1, self.l2, float(lq), q)

    def _least_threshold(self, norms: Sequence[Blocks], z: Array) -> float:
        """The least k at which the blocks can take what soft-thresholding by k leaves of z."""

        def surplus(k: float) -> float:
            left = _soft_threshold(z, k * self.l1)
            return max(float(each.dual_norm(left).max()) for each in norms) - k

        if not 0 < (top := surplus(0.0)) < np.inf:
            return top
        return scipy.optimize.brentq(surplus, 0, 2 * top, xtol=TINY, rtol=4 * EPS, maxiter=500)


def _soft_threshold(v: Array, t: float | Array) -> Array:
    return Absolute().prox(v, np.asarray(t))


def _fits(blocks: Blocks, l1: Array, l2: Array) -> bool:
    """Whether one step serves each block, and soft-thresholding may come first."""
    one_step = all(np.all(x == x[:, :1]) for x in (np.abs(blocks.factors), l2[blocks.columns]))
    ignores_signs = blocks.atom.even and not blocks.offsets.any()
    return one_step and (ignores_signs or not l1[blocks.columns].any())


def _compact(values: Array) -> Array | float:
    return float(values[0]) if np.all(values == values[0]) else values
