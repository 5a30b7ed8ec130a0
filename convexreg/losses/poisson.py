"""The loss of Poisson regression: minus the log-likelihood of the counts, but for a constant."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy

from convexreg.atoms.combination import Summand
from convexreg.atoms.exponential import Exponential
from convexreg.atoms.scalar import Scalar
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.losses.prediction import PredictionLoss


class Poisson(BuiltIn, PredictionLoss):
    """Σ(exp ηᵢ − yᵢηᵢ), where η = Xw + b: the loss of Poisson regression.

    The counts y must be at least 0, but need not be whole. A fit's `predict_mean` gives exp η.
    """

    def expression(self, eta: cp.Expression, y: Array) -> cp.Expression:
        return cp.exp(eta) - cp.multiply(y, eta)

    def by_hand(self, y: Array) -> Summand:
        return Summand.of(PoissonAtom(y[:, None]))

    def symbols(self, legend: Legend) -> Formula:
        return Formula("Σ[exp ηᵢ − yᵢηᵢ]", r"\sum_i [\exp \eta_i - y_i \eta_i]")

    def deviance(self) -> Poisson:
        return PoissonDeviance()

    def mean_of(self, eta: Array) -> Array:
        """The rate: the expected count."""
        return np.exp(eta)

    def check(self, y: Array) -> None:
        if y.min() < 0:
            raise ValueError(
                f"Poisson() needs counts, but y has {np.count_nonzero(y < 0)} negative values, "
                f"down to {y.min():g}. Pass the counts as they are, not centred. If y is not a "
                "count, use another loss, such as Squared()."
            )


class PoissonDeviance(Poisson):
    """Σ(exp ηᵢ − yᵢηᵢ − yᵢ + yᵢ log yᵢ), which is half the deviance."""

    def expression(self, eta: cp.Expression, y: Array) -> cp.Expression:
        return super().expression(eta, y) - _least(y)

    def by_hand(self, y: Array) -> Summand:
        return Summand.of(DevianceAtom(y[:, None]))


@dataclass(frozen=True, eq=False)
class PoissonAtom(Scalar):
    """f(v) = exp v − yv, with a count y for each block."""

    counts: Array

    smooth = True
    unit = 1.0

    def value(self, v: Array) -> Array:
        return Exponential().value(v) - (self.counts * v)[:, 0]

    def subgradient(self, v: Array) -> Array:
        return Exponential().subgradient(v) - self.counts

    def second_derivative(self, v: Array) -> Array:
        return Exponential().second_derivative(v)

    def prox(self, v: Array, t: Array) -> Array:
        return Exponential().prox(v + t * self.counts, t)

    def conjugate(self, z: Array) -> Array:
        return Exponential().conjugate(z + self.counts)

    def for_blocks(self, chosen: Array) -> PoissonAtom:
        return type(self)(self.counts[chosen])


class DevianceAtom(PoissonAtom):
    """The same less its least value. As y·(exp d − 1 − d), with d = v − log y, nothing cancels."""

    @np.errstate(all="ignore")
    def value(self, v: Array) -> Array:
        d = v - self._logs
        return np.where(self.counts > 0, self.counts * (np.expm1(d) - d), np.exp(v))[:, 0]

    def conjugate(self, z: Array) -> Array:
        return super().conjugate(z) + _least(self.counts[:, 0])

    @functools.cached_property
    def _logs(self) -> Array:
        return np.log(np.where(self.counts > 0, self.counts, 1.0))


def _least(y: Array) -> Array:
    return y - scipy.special.xlogy(y, y)
