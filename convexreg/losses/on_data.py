"""A loss with its responses and weights, as a function of the predictions η alone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse

from convexreg.atoms.partial_likelihood import Chain
from convexreg.atoms.roots import REACH, scalar_root
from convexreg.atoms.scalar import Scalar
from convexreg.composite import Composite, Term
from convexreg.core.arrays import Array, Intercept, Matrix, by_rows
from convexreg.core.errors import NotApplicableError
from convexreg.core.responses import apart
from convexreg.losses.base import Loss
from convexreg.losses.latent import Latent, best_moves


class NullFit(NamedTuple):
    """The best fit with w = 0, and the sizes that it shows. They change with the units."""

    intercept: Intercept
    spread: float  # how far η has to move to fit a typical row
    worth: float  # about what such moves could take off the loss


class Contrasts(NamedTuple):
    """Near η, the loss is about its value plus Σ gᵢ(TΔ)ᵢ + ½Σ hᵢ(TΔ)ᵢ², for a move Δ.

    Where each row has a term of its own, T is the identity.
    """

    of: Callable[[Matrix], Matrix]  # Δ ↦ TΔ, also for each column of a matrix
    slopes: Array  # g
    second_derivatives: Array  # h


class LossOnData:
    def __init__(self, loss: Loss, y: Array, u: Array) -> None:
        self.loss, self.y, self.u = loss, y, u
        self.weights = loss.factor(u.sum()) * u
        self._chain: tuple[Array, Chain] | None = None  # the last, with its η

    @functools.cached_property
    def rowwise(self) -> Scalar | None:
        return self.loss.rowwise(self.y)

    @functools.cached_property
    def latent(self) -> Latent | None:
        return self.loss.latent(self.y, self.u)

    @functools.cached_property
    def risk_sets(self) -> Term | None:
        """The Cox loss, as its one term."""
        return self.loss.terms(self.y, self.u).terms[0] if self.loss.of_risk_sets else None

    @functools.cached_property
    def terms(self) -> Composite:
        return self.loss.terms(self.y, self.u)

    @property
    def is_smooth(self) -> bool:
        if self.loss.of_classes:
            return self.loss.built_in
        return self.loss.of_risk_sets or (self.rowwise is not None and self.rowwise.smooth)

    def value(self, eta: Array) -> float:
        if self.risk_sets:
            return self.chain(eta).value
        if self.latent:
            return self.latent(self.loss.argument_at(eta, self.y))[1]
        return self.loss.value(eta, self.y, self.u)

    def chain(self, eta: Array) -> Chain:
        assert self.risk_sets is not None
        if self._chain is None or not np.array_equal(self._chain[0], eta):
            self._chain = eta.copy(), Chain(self.risk_sets.atom, self.risk_sets.map(eta))  # type: ignore[arg-type]
        return self._chain[1]

    def contrasts(self, eta: Array) -> Contrasts:
        if (term := self.risk_sets) is None:
            return Contrasts(lambda moves: moves, self.slopes(eta), self.second_derivatives(eta))
        chain, order = self.chain(eta), term.map.matrix.indices
        return Contrasts(
            lambda moves: chain.contrasts(moves, order),
            chain.contrast_slopes,
            chain.second_derivatives,
        )

    def slopes(self, eta: Array) -> Array:
        """Of each row's weighted loss. It needs one that is `rowwise` or smooth."""
        if self.risk_sets:
            return self.risk_sets.map.transposed_times(self.chain(eta).slopes, len(eta))
        assert self.rowwise is not None
        return self._weighted(self.rowwise.subgradient(eta.reshape(-1, 1)).reshape(eta.shape))

    def second_derivatives(self, eta: Array) -> Array:
        if self.rowwise is None:
            raise NotApplicableError(
                f"This needs a loss with a term for each row, and {self.loss!r} ties the rows."
            )
        return self._weighted(self.rowwise.second_derivative(eta.reshape(-1, 1)).reshape(eta.shape))

    @np.errstate(all="ignore")
    def best_shift(self, eta: Array) -> Intercept:
        """The b at which the loss of η + b is least."""
        if self.risk_sets:
            return 0.0
        if eta.ndim > 1:
            return self._best_shifts(eta)
        if self.latent:
            return float(self._best_shifts(eta[:, None])[0])
        if self.rowwise is None:
            return float(scipy.optimize.minimize_scalar(lambda b: self.value(eta + b)).x)
        return _root(lambda b: self.slopes(eta + b).sum())

    def _best_shifts(self, eta: Array) -> Array:
        """One for each response."""
        axes = np.eye(eta.shape[1])
        if self.rowwise is not None:
            return np.array(
                [_root(lambda b, e=e: np.sum(self.slopes(eta + b * e) * e)) for e in axes]
            )
        has_offset = apart(self.y)[1] is not None
        if self.loss.of_classes and self.is_smooth and not (has_offset or eta.any()):
            return (logs := np.log(self.u @ self.y)) - logs.mean()
        axes = axes[:, int(self.loss.of_classes) :]  # moving all classes alike changes nothing
        on_rows = sparse.kron(np.ones((len(eta), 1)), axes, "csr")
        b = axes @ best_moves(self.terms, eta, on_rows)
        return b - self.loss.of_classes * b.mean()

    @np.errstate(all="ignore")
    def null_fit(self, intercept: bool) -> NullFit:
        zero = np.zeros(self.y.shape)
        b = self.best_shift(zero) if intercept else 0.0
        if self.loss.of_residuals:
            spread = np.sqrt(np.average((self.y - b) ** 2, 0, self.u).mean())
            return NullFit(b, float(spread), self.value(zero + b) - self.value(self.y))
        if self.loss.of_classes or self.risk_sets:  # η is a log of a ratio, which has no units
            return NullFit(b, 1.0, self.value(zero + b) - self.loss.least(self.y, self.u))
        if self.latent:  # it has no term for each row to try moves on
            return NullFit(b, 1.0, abs(self.value(zero + b + 1) - self.value(zero + b)))
        at_null = self._by_row(zero + b)

        @functools.cache
        def gain(h: float) -> float:
            """What the loss would fall by if each row's η could move by h, to either side."""
            moved = np.fmin(*(self._by_row(zero + b + side * h) for side in (-1, 1)))
            return float(self._weighted(np.fmax(at_null - moved, 0)).sum())

        def still_straight(h: float) -> float:
            """Twice the move gains twice as much, until rows arrive. Rounding ends the search."""
            return np.round(4 * gain(2 * h) / gain(h) - 6) if gain(h) else -1.0

        spread = scalar_root(still_straight, 1.0)
        spread = spread if 1 / REACH < spread < REACH and gain(spread) else 1.0
        return NullFit(b, spread, gain(spread))

    def _by_row(self, eta: Array) -> Array:
        """Up to a constant. A user's expression is far slower to evaluate than its atoms."""
        if self.rowwise is None:
            return self.loss.by_row(eta, self.y)
        return self.rowwise.value(eta.reshape(-1, 1)).reshape(eta.shape)

    def _weighted(self, each: Array) -> Array:
        weights = by_rows(self.weights, each)
        return weights * np.where(weights, each, 0.0)


def _root(slope: Callable[..., float]) -> float:
    """Of a rising function."""
    if not (side := -np.sign(slope(0.0))):
        return 0.0
    return side * scalar_root(lambda b: -side * slope(side * b), 1.0)
