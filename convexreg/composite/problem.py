"""minimize Σₖ cₖ·fₖ(Aₖx + dₖ), where x is w, then any other variables, such as b."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from convexreg.atoms.combination import Combination
from convexreg.atoms.max_norm import MaxNorm
from convexreg.composite.entrywise import Blocks, Layers, Powers, one_function_each
from convexreg.composite.mixing import Prox, fused_prox, quadratic_prox, root_of
from convexreg.composite.term import AffineMap, Term
from convexreg.core.arrays import Array, Matrix

FAR_SLOPE = 1e100  # a conjugate that is finite here is finite everywhere


class ProxPart(NamedTuple):
    """One summand Q(Mw) of a penalty, with Q's prox. No matrix means M = I."""

    matrix: Matrix | None
    prox: Prox
    value: Callable[[Array], float]

    def scaled(self, k: float) -> ProxPart:
        return ProxPart(self.matrix, lambda v, t: self.prox(v, k * t), lambda v: k * self.value(v))


class Composite:
    """The sum of some terms, as a function of `size` variables. The loss, if any, comes first.

    A penalty P(w) is the least value of such a sum over all but its first `p` variables. Methods
    ask it for its structure, and get None or False where the terms do not show it. A matrix W is
    held row by row, and may be passed as it is.
    """

    _given_prox: Prox | None = None

    def __init__(self, terms: Sequence[Term], size: int, p: int | None = None) -> None:
        self.terms, self.size, self.p = tuple(terms), size, size if p is None else p
        self.maps = [term.map for term in self.terms]

    def value(self, x: Array) -> float:
        return sum((term.value(x.ravel()) for term in self.terms), 0.0)

    def subgradient(self, x: Array) -> Array:
        slopes = (term.subgradient(x.ravel()) for term in self.terms)
        return sum(slopes, np.zeros(self.size)).reshape(x.shape)

    def prox(self, v: Array, t: Array | float) -> Array:
        """argmin ½‖w − v‖² + tP(w), where `has_prox`."""
        if v.ndim > 1:
            return np.reshape(self.prox(v.ravel(), np.ravel(t) if np.ndim(t) else t), v.shape)
        return (self._given_prox or self._direct_prox)(v, t)  # type: ignore[misc, arg-type]

    def conjugate(self, z: Array) -> float:
        """sup zᵀw − P(w). NaN where there is no formula."""
        z = z.ravel()
        if self.layers and not np.isnan(direct := self.layers.conjugate(z)):
            return direct
        return float(self.entrywise.conjugate(z[:, None]).sum()) if self.entrywise else np.nan

    def dual_norm(self, z: Array) -> float:
        """The least λ with z ∈ λ∂P(0), where `has_dual_norm`."""
        if not (self.layers and self.has_dual_norm):
            raise ValueError(f"This penalty has no formula for its dual norm at length {len(z)}.")
        return self.layers.dual_norm(z.ravel())

    def floor(self) -> float:
        """The sum of each term's own least value. It is NaN where that has no formula."""
        priced = [term for term in self.terms if not term.atom.indicator]
        return -sum(float(t.weight @ t.atom.conjugate(np.zeros(t.shape))) for t in priced)

    def variables(self, x: Array) -> list[tuple[str, Array]]:
        """Those that the user declared beside w, each with its name."""
        return []

    def with_prox(self, prox: Prox) -> Self:
        """The same terms, with the user's prox in place of ours."""
        same = copy.copy(self)
        same._given_prox = prox
        return same

    @cached_property
    def explicit(self) -> bool:
        """P is a formula of w, with no constraints or variables of its own to solve for."""
        return self.size == self.p and not any(term.atom.indicator for term in self.terms)

    @property
    def has_prox(self) -> bool:
        """Whether it has one that is quick enough to call at each iteration."""
        return (self._given_prox or self._direct_prox) is not None

    @cached_property
    def has_dual_norm(self) -> bool:
        """Whether formulas for `dual_norm` and `conjugate` can bound an optimum. P is least at 0.

        A bound gets into a conjugate's domain by shrinking, which suits only a norm's.
        """
        if not (self.layers and self.least_at_zero):
            return False
        return all(
            not (atom.searches or atom.opaque)
            and atom.definite
            and (atom.norm or atom.exponent or atom.conjugate(FAR_SLOPE * factors[:1]) < np.inf)
            for atom, _, _, factors, _ in self.layers.blocks
        )

    def parts(self) -> list[ProxPart] | None:
        """P as a sum of parts with a quick prox, for splitting methods."""
        if self.has_prox:
            return [ProxPart(None, self.prox, self.value)]
        if not self._all_have_prox:
            return None
        parts = []
        for term in self.terms:
            shift = AffineMap(AffineMap.identity(term.map.rows).matrix, term.map.offset)
            outer = Composite([term.on(shift)], term.map.rows)
            parts.append(ProxPart(term.map.widened(self.p).matrix, outer.prox, outer.value))
        return parts

    @cached_property
    def layers(self) -> Layers | None:
        return Layers.of(self.terms, self.p) if self.size == self.p else None

    @cached_property
    def entrywise(self) -> Combination | None:
        """P as one function of each coefficient, which may differ from one to the next."""
        return one_function_each(self.terms, self.p) if self.terms and self.size == self.p else None

    @cached_property
    def powers(self) -> Powers | None:
        return self.layers.powers() if self.layers else None

    @cached_property
    def root(self) -> Array | None:
        """Γ, where P(w) = ‖Γw‖² and is not simply a ridge."""
        plain = self.powers and not np.ndim(self.powers.l2)
        return root_of(self.terms, self.p) if self.size == self.p and not plain else None

    @cached_property
    def separable(self) -> bool:
        """P is one term, the same for each coefficient, summed."""
        if self.powers:
            return not np.ndim(self.powers.l1 + self.powers.l2)
        return self.entrywise is not None and self.entrywise.is_uniform

    @cached_property
    def least_at_zero(self) -> bool:
        """P(0) = 0 and P ≥ 0, with no constraints."""
        return (self.explicit and self.size == self.p) and all(
            (term.atom.even or term.atom.norm or term.atom.definite)
            and not term.map.offset.any()
            and not term.value(np.zeros(self.p))
            for term in self.terms
        )

    @cached_property
    def definite(self) -> bool:
        """P(w) = 0 at w = 0 and is positive elsewhere."""
        if not self.least_at_zero or any(t.atom.indicator or t.atom.opaque for t in self.terms):
            return False
        held = np.zeros(self.p, dtype=bool)
        for term in self.terms:
            if term.atom.definite and (blocks := Blocks.of(term)) is not None:
                held[blocks.columns] = True
        return bool(held.all())

    @cached_property
    def box_weight(self) -> float | None:
        """k, where P(w) = k·max|wⱼ|."""
        layers = self.layers
        if not layers or layers.has_l1 or layers.has_l2 or layers.bare.any():
            return None
        (atom, weight, columns, factors, offsets), *others = layers.blocks
        whole = atom == MaxNorm() and len(columns) == 1 and not others and not offsets.any()
        return weight.item() * abs(factors[0, 0]) if whole else None

    @property
    def _all_have_prox(self) -> bool:
        """The terms are finite functions of w alone, whose atoms have a formula for their prox."""
        slow = (t.atom.indicator or t.atom.opaque or t.atom.searches for t in self.terms)
        return self.size == self.p and not any(slow)

    @cached_property
    def _direct_prox(self) -> Prox | None:
        if not self._all_have_prox:
            return None
        if self.layers:
            return self.layers.prox
        return fused_prox(self.terms, self.p) if self.root is None else quadratic_prox(self.root)


class WeightedSum(Composite):
    """Σ kᵢ·Pᵢ(w), for kᵢ > 0. The variables of each penalty follow those of the one before."""

    def __init__(self, *summands: tuple[float, Composite]) -> None:
        p = size = summands[0][1].p
        terms = []
        for k, each in summands:
            terms += [term.on(term.map.skipping(p, size - p)).scaled(k) for term in each.terms]
            size += each.size - p
        super().__init__(terms, size, p)
        self.summands, self.explicit = summands, all(each.explicit for _, each in summands)
        if len(summands) == 1 and each._given_prox:
            self._given_prox = lambda v, t: each.prox(v, k * t)

    def value(self, w: Array) -> float:
        return sum(k * each.value(w) for k, each in self.summands)

    def subgradient(self, w: Array) -> Array:
        return sum((k * each.subgradient(w) for k, each in self.summands), np.zeros(w.shape))

    def variables(self, x: Array) -> list[tuple[str, Array]]:
        found = []
        for _, each in self.summands:
            found += each.variables(x)
            x = np.delete(x, slice(self.p, each.size))
        return found

    def parts(self) -> list[ProxPart] | None:
        """Those of each summand, so that a given prox is used."""
        found = [(k, each.parts()) for k, each in self.summands]
        if not all(parts for _, parts in found):
            return None
        return [part.scaled(k) for k, parts in found for part in parts or ()]


@dataclass(frozen=True)
class PrimalDual:
    """A point x, and a dual point: for each term a zₖ, shaped like its argument.

    They are optimal when Σ Aₖᵀzₖ = 0 and each zₖ is in cₖ·∂fₖ(Aₖx + dₖ).
    """

    x: Array
    duals: Sequence[Array]
    iterations: int = 0
    stationary: bool = False  # the method holds the point to be optimal
    runaway: bool = False  # x is on its way to ∞, as when the objective has no lower limit
    distance: float = np.inf  # of the arguments from the points of their proxes, as a share
