"""A penalty on p coefficients without CVXPY: its terms, and all that follows from their atoms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from convexreg.atoms.combination import Combination
from convexreg.atoms.max_norm import MaxNorm
from convexreg.composite import Composite, Term
from convexreg.composite.entrywise import Blocks, one_function_each
from convexreg.core.arrays import Array, Matrix
from convexreg.cvx.reader import UnreadableError
from convexreg.penalties import faces, mixing
from convexreg.penalties.layers import Layers, Powers

FAR_SLOPE = 1e100  # a conjugate that is finite here is finite everywhere
REMEMBERED = 32  # penalties, for each way of making one


class Part(NamedTuple):
    """One summand Q(Mw) of a penalty, with Q's prox. No matrix means M = I."""

    matrix: Matrix | None
    prox: Callable[[Array, float], Array]
    value: Callable[[Array], float]


def _no_variables(x: Array) -> list[tuple[str, Array]]:
    return []


@dataclass(frozen=True, eq=False)
class NumpySide:
    """An operation that is None has no direct method here. `Penalty` then finds it by iteration.

    `value` and `subgradient` are None where P has constraints or variables of its own.
    """

    p: int
    terms: Composite | UnreadableError
    value: Any = None  # w ↦ P(w)
    subgradient: Any = None  # w ↦ an element of ∂P(w)
    given: Part | None = None  # the whole penalty, with the user's prox
    summands: tuple[NumpySide, ...] = ()  # of a sum, each of which may have a given prox
    variables: Callable[[Array], list[tuple[str, Array]]] = _no_variables  # x ↦ P's own, named

    @classmethod
    def of(cls, terms: list[Term], p: int) -> NumpySide:
        """For terms on w alone."""
        whole = Composite(terms, p)
        return cls(p, whole, whole.value, whole.subgradient)

    @property
    def explicit(self) -> bool:
        return self.value is not None

    @property
    def has_dual_norm(self) -> bool:
        return self._has_simple_dual

    @functools.cached_property
    def prox(self) -> Any:
        """(v, t) ↦ argmin ½‖w − v‖² + tP(w), if it is quick enough to call at each iteration."""
        if self.given:
            return self.given.prox
        if not self.value or len(self._plain_terms) < len(self._terms_on_w or ()):
            return None
        if self.layers:
            return (
                None if any(term.atom.searches for term in self._plain_terms) else self.layers.prox
            )
        return mixing.quadratic_prox(self.root) if self.root is not None else self._fused_prox()

    @property
    def conjugate(self) -> Any:
        """z ↦ sup zᵀw − P(w), if it is a formula that can bound an optimum with `dual_norm`."""
        return self.layers.conjugate if self.layers and self._has_simple_dual else None

    @property
    def dual_norm(self) -> Any:
        """z ↦ the least λ with z ∈ λ∂P(0). Where there is one, P(0) = 0 and P ≥ 0."""
        return self.layers.dual_norm if self.layers and self._has_simple_dual else None

    @functools.cached_property
    def parts(self) -> list[Part] | None:
        """The penalty as a sum of parts with a quick prox, for splitting methods."""
        if self.summands:
            each = [side.parts for side in self.summands]
            return [part for parts in each for part in parts or []] if all(each) else None
        if self.prox:
            return [self.given or Part(None, self.prox, self.value)]
        if self._plain_terms and not any(term.atom.searches for term in self._plain_terms):
            return [_as_part(term, self.p) for term in self._plain_terms]
        return None

    @functools.cached_property
    def layers(self) -> Layers | None:
        return None if self._terms_on_w is None else Layers.of(self._terms_on_w, self.p)

    @functools.cached_property
    def entrywise(self) -> Combination | None:
        """P as one function of each coefficient, which may differ from one to the next."""
        return None if self._terms_on_w is None else one_function_each(self._terms_on_w, self.p)

    @functools.cached_property
    def powers(self) -> Powers | None:
        return self.layers.powers() if self.layers else None

    @functools.cached_property
    def root(self) -> Array | None:
        """Γ, where P(w) = ‖Γw‖² and is not simply a ridge."""
        return None if self.powers else mixing.root_of(self._plain_terms, self.p)

    @functools.cached_property
    def separable(self) -> bool:
        """P is one term, the same for each coefficient, summed."""
        if self.powers:
            return not np.ndim(self.powers.l1)
        return self.entrywise is not None and self.entrywise.is_uniform

    @functools.cached_property
    def least_at_zero(self) -> bool:
        """P(0) = 0 and P ≥ 0, with no constraints."""
        if self.value is None or self._terms_on_w is None:
            return False
        atoms_are = all(t.atom.even or t.atom.norm or t.atom.definite for t in self._terms_on_w)
        centred = atoms_are and not any(term.map.offset.any() for term in self._terms_on_w)
        return centred and not any(term.value(np.zeros(self.p)) for term in self._terms_on_w)

    @functools.cached_property
    def definite(self) -> bool:
        """P(w) = 0 at w = 0 and is positive elsewhere."""
        held = np.zeros(self.p, dtype=bool)
        for term in self._plain_terms:
            if term.atom.definite and (blocks := Blocks.of(term)) is not None:
                held[blocks.columns] = True
        return self.least_at_zero and bool(held.all())

    @functools.cached_property
    def box_weight(self) -> float | None:
        """k, where P(w) = k·max|wⱼ|."""
        layers = self.layers
        if not layers or layers.has_l1 or layers.has_l2 or layers.bare.any():
            return None
        (atom, weight, columns, factors, offsets), *others = layers.blocks
        whole = atom == MaxNorm() and len(columns) == 1 and not others and not offsets.any()
        return weight.item() * abs(factors[0, 0]) if whole else None

    @functools.cached_property
    def flat_directions(self) -> Any:
        """(w, g) ↦ the directions along which P keeps the slope g; see `faces`."""
        if (powers := self.powers) is None:
            return self.box_weight and functools.partial(faces.of_max_norm, self.box_weight)
        if powers.l2 or powers.lq:
            return faces.of_strictly_convex
        return functools.partial(faces.of_l1, powers.l1)

    @property
    def _terms_on_w(self) -> tuple[Term, ...] | None:
        terms = self.terms
        return terms.terms if isinstance(terms, Composite) and terms.size == self.p else None

    @property
    def _plain_terms(self) -> tuple[Term, ...]:
        """The terms, if they are convex functions of w alone with no constraint among them."""
        terms = self._terms_on_w or ()
        return () if any(t.atom.indicator or t.atom.opaque for t in terms) else terms

    @functools.cached_property
    def _has_simple_dual(self) -> bool:
        """A bound gets into a conjugate's domain by shrinking, which suits only a norm's."""
        if not (self.layers and self.least_at_zero):
            return False
        return all(
            not (atom.searches or atom.opaque)
            and atom.definite
            and (atom.norm or atom.exponent or atom.conjugate(FAR_SLOPE * factors[:1]) < np.inf)
            for atom, _, _, factors, _ in self.layers.blocks
        )

    def _fused_prox(self) -> Any:
        """Soft-thresholding and a ridge keep fused coefficients fused, so they may come after."""
        mixed = [term for term in self._plain_terms if Blocks.of(term) is None]
        rest = Layers.of([term for term in self._plain_terms if term not in mixed], self.p)
        if len(mixed) != 1 or not rest or rest.blocks or np.ndim(rest.l1) or np.ndim(rest.l2):
            return None
        fused = mixing.fused_prox(mixed[0], self.p)
        return fused and (lambda v, t: rest.prox(fused(v, t), t))


def _as_part(term: Term, p: int) -> Part:
    offset, weight = term.map.offset.reshape(term.shape), term.weight

    def prox(v: Array, t: float) -> Array:
        if not t:
            return v
        return (
            term.atom.prox(v.reshape(term.shape) + offset, t * weight[:, None]) - offset
        ).ravel()

    def value(v: Array) -> float:
        return float(weight @ term.atom.value(v.reshape(term.shape) + offset))

    return Part(term.map.widened(p).matrix, prox, value)


@functools.lru_cache(REMEMBERED)
def scaled(side: NumpySide, k: float) -> NumpySide:
    """k·P, for k > 0."""
    terms, given = side.terms, side.given
    if isinstance(terms, Composite):
        terms = Composite([term.scaled(k) for term in terms.terms], terms.size)
    return NumpySide(
        side.p,
        terms,
        side.value and (lambda w: k * side.value(w)),
        side.subgradient and (lambda w: k * side.subgradient(w)),
        given and Part(None, lambda v, t: given.prox(v, k * t), lambda w: k * given.value(w)),
        tuple(scaled(each, k) for each in side.summands),
        side.variables,
    )


@functools.lru_cache(REMEMBERED)
def added(left: NumpySide, right: NumpySide) -> NumpySide:
    first, second, p = left.terms, right.terms, left.p
    terms, skipped = second if isinstance(first, Composite) else first, 0
    if isinstance(first, Composite) and isinstance(second, Composite):
        skipped = first.size - p
        later = [term.on(term.map.skipping(p, skipped)) for term in second.terms]
        terms = Composite([*first.terms, *later], second.size + skipped)

    def variables(x: Array) -> list[tuple[str, Array]]:
        return left.variables(x) + right.variables(np.r_[x[:p], x[p + skipped :]])

    side = NumpySide(p, terms, summands=(left, right), variables=variables)
    if not (left.value and right.value):
        return side
    return replace(
        side,
        value=lambda w: left.value(w) + right.value(w),
        subgradient=lambda w: left.subgradient(w) + right.subgradient(w),
    )
