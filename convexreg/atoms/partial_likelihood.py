"""f(v) = Σₘ cₘ·log((1 − qₘ)·S[lastₘ] + qₘ·S[beforeₘ]) − eᵀv,  where S[j] = Σᵢ≤ⱼ uᵢ exp vᵢ.

The entries are in order of falling time, so each risk set is a run from the start. Efron's rule
mixes two such runs: with the tied events, and without them.

Entry j joins those before it with the share pⱼ = uⱼ exp vⱼ/S[j]. That makes f a chain of logistic
choices, and everything here takes a few passes along it.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from convexreg.atoms.base import Atom
from convexreg.atoms.curvature import Factored
from convexreg.atoms.softplus import Softplus
from convexreg.core.arrays import Array, Matrix, dense
from convexreg.core.errors import NotApplicableError
from convexreg.core.tolerances import LAST_DIGITS

MAX_ENTRIES = 100_000_000  # of the contrasts of a matrix, which are dense: 800 MB
_RANGE = 300.0  # of v, within which exp neither overflows nor underflows


@dataclass(frozen=True, eq=False)
class PartialLikelihood(Atom):
    """It has one block. No change in f comes of adding one number to every entry."""

    weights: Array  # u
    events: Array  # e: u where the entry is an event, and else 0
    counts: Array  # c
    last: Array
    before: Array  # −1 where there is no entry before the tied events
    mixed: Array  # q, which is 0 where `before` is of no account

    smooth = searches = True
    unit = 1.0

    @property
    def least(self) -> float:
        """The limit of f as the events of each time dwarf all that come before them."""
        totals = np.r_[np.cumsum(self.events), 0.0]
        tied = np.fmax(totals[self.last] - totals[self.before], self.counts)
        return float(self.counts @ np.log((1 - self.mixed) * tied))

    def at(self, v: Array) -> Chain:
        return Chain(self, v.ravel())

    def value(self, v: Array) -> Array:
        return np.array([self.at(v).value])

    def subgradient(self, v: Array) -> Array:
        return self.at(v).slopes[None]

    def prox(self, v: Array, t: Array) -> Array:
        """A smooth atom needs one only under a bound, which a search on λ can stand in for."""
        raise NotApplicableError(
            "it needs the proximal operator of the Cox loss, and has no formula"
        )

    def curvature(self, v: Array) -> Factored:  # type: ignore[override]
        chain = self.at(v)
        return Factored(chain.expected[None], chain.contrasts, chain.second_derivatives)


class Chain:
    """f at one point. Near it, f is a weighted sum of squares of `contrasts`."""

    def __init__(self, f: PartialLikelihood, v: Array) -> None:
        self.f, self.v = f, v - v.max()
        # Sums are held in units of exp(level), and the level rises by steps as the entries do.
        levels = _RANGE * np.ceil(np.maximum.accumulate(self.v) / _RANGE)
        self._steps = np.flatnonzero(np.diff(levels) > 0) + 1
        self._carries = np.exp(-np.diff(levels)[self._steps - 1])
        self._masses = f.weights * np.exp(self.v - levels)
        self._sums = _carried_sums(self._masses.copy(), self._steps, self._carries)
        self.logs = np.log(self._sums) + levels  # of S
        self.tied = np.flatnonzero(f.mixed)
        before, mixed = f.before[self.tied], f.mixed[self.tied]
        without = mixed * np.exp(
            np.append(self.logs, -np.inf)[before] - self.logs[f.last[self.tied]]
        )
        self._kept = 1 - mixed + without  # a mixed term's sum, as a share of S[last]
        self._splits = without / self._kept  # the share of its slope that goes to S[before]

    @property
    def value(self) -> float:
        f = self.f
        whole = f.counts @ self.logs[f.last] + f.counts[self.tied] @ np.log(self._kept)
        return float(whole - f.events @ self.v)

    @functools.cached_property
    def flows(self) -> Array:
        """The slope of f in each log S[j]: the events that are expected up to entry j."""
        f, size = self.f, len(self.v)
        moved = f.counts[self.tied] * self._splits
        direct = np.bincount(f.last, f.counts, size) - np.bincount(f.last[self.tied], moved, size)
        direct += np.bincount(f.before[self.tied] % size, moved, size)
        hazards = (direct / self._sums)[::-1]
        return (
            self._sums * _carried_sums(hazards, size - self._steps[::-1], self._carries[::-1])[::-1]
        )

    @functools.cached_property
    def _shares(self) -> tuple[Array, Array]:
        """p and 1 − p, each to its last digits."""
        return self._masses / self._sums, np.exp(-np.diff(self.logs, prepend=-np.inf))

    @functools.cached_property
    def expected(self) -> Array:
        """The events that each entry is expected to have. The Hessian is at most this diagonal."""
        return self.flows * self._shares[0]

    @functools.cached_property
    def slopes(self) -> Array:
        return self.expected - self.f.events

    def contrasts(self, A: Matrix, order: Array | None = None) -> Array:
        """Each row less the mean of those before it, by their shares; then the mixed terms'.

        order: the row of A for each entry, unless they are in order.
        """
        if np.prod(A.shape) > MAX_ENTRIES:
            raise NotApplicableError(
                f"under the Cox loss it needs {A.shape[1]:,} columns of {A.shape[0]:,} rows as a "
                f"full matrix, past its limit of {MAX_ENTRIES:,} entries"
            )
        A = dense(A).T.take(np.arange(len(self.v)) if order is None else order, axis=-1)
        A -= A[..., :1].copy()  # so that a constant column gives exact zeros
        means = _carried_sums(A * self._masses, self._steps, self._carries)
        means /= self._sums
        before, last = (means[..., at[self.tied]] for at in (self.f.before, self.f.last))
        A[..., 1:] -= means[..., :-1]
        return (np.concatenate([A, before - last], axis=-1) if len(self.tied) else A).T

    @property
    def second_derivatives(self) -> Array:
        """Of f in each contrast. It has no mixed ones."""
        of_mixed = self.f.counts[self.tied] * self._splits * (1 - self._splits)
        return np.r_[self.expected * self._shares[1], of_mixed]

    @property
    def contrast_slopes(self) -> Array:
        (own, others), before = self._shares, np.cumsum(self.slopes) - self.slopes
        return np.r_[others * self.slopes - own * before, np.zeros(len(self.tied))]

    @np.errstate(all="ignore")
    def fenchel_gap(self, change: Array) -> float:
        """At least f(v) + f*(z) − zᵀv, where z is the slopes plus a change that adds up to 0.

        z sends other flows along the chain. Each choice adds its own gap, times its flow.
        """
        through, own = self.flows + np.cumsum(change), self.expected + change
        rounding = LAST_DIGITS * np.sqrt(len(own)) * self.f.events.sum()  # of the running sums
        if not min(own.min(), (through - own).min(), -abs(change.sum())) >= -rounding:
            return np.inf
        shares = np.nan_to_num(own / through).clip(0, 1)[1:]
        logits = (self.v + np.log(self.f.weights))[1:] - self.logs[:-1]
        gaps = np.logaddexp(0, logits) + Softplus().conjugate(shares[:, None]) - shares * logits
        return float(np.abs(through[1:]) @ np.abs(gaps))


def _carried_sums(values: Array, steps: Array, carries: Array) -> Array:
    """Running sums along the last axis, in place. At each step, the sum so far is multiplied."""
    parts = np.split(values, steps, axis=-1)
    np.cumsum(parts[0], axis=-1, out=parts[0])
    for before, part, carry in zip(parts, parts[1:], carries, strict=False):
        part[..., 0] += carry * before[..., -1]
        np.cumsum(part, axis=-1, out=part)
    return values
