"""The data of one repeat of `compare_penalties`: from our sparse design, or from the user's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset, check_data, check_vector
from convexreg.core.labels import by_name

MAX_ENTRIES = 25_000_000


class Sample(NamedTuple):
    training: Dataset
    tuning: Dataset
    truth: Array
    # (w, b) ↦ the expected squared error on a fresh row, in noise variances, if the design is known
    error: Callable[[Array, float], float] | None = None


@dataclass(frozen=True)
class SparseDesign:
    """±1 at random places, and Gaussian rows with the correlation `correlation`^|j − k|."""

    n: int = 50
    p: int = 10
    nonzeros: int = 3
    correlation: float = 0.5
    snr: float = 5.0

    def __post_init__(self) -> None:
        arguments.whole_number("n", self.n, at_least=2)
        arguments.whole_number("p", self.p, at_least=1)
        arguments.whole_number("nonzeros", self.nonzeros, at_least=1)
        arguments.number("correlation", self.correlation, at_most=0.999)
        arguments.number("snr", self.snr, positive=True)
        if self.nonzeros > self.p:
            raise ValueError(f"nonzeros must be at most p={self.p}, got {self.nonzeros}.")
        if int(self.n) * int(self.p) > MAX_ENTRIES:
            raise ValueError(
                f"n={self.n:,} by p={self.p:,} is past the limit of {MAX_ENTRIES:,} entries; "
                "simulate less."
            )

    def __str__(self) -> str:
        return (
            f"n={self.n}, p={self.p}, {self.nonzeros} non-zeros, "
            f"correlation {self.correlation:g}, signal-to-noise ratio {self.snr:g}"
        )

    def variance_along(self, w: Array) -> float:
        """wᵀΣw, the variance of xᵀw, without forming Σ."""
        from scipy.signal import lfilter

        carried = lfilter([1.0], [1.0, -self.correlation], w)
        return float(w @ (2 * carried - w))

    def rows(self, rng: np.random.Generator, w: Array, noise: float) -> Dataset:
        X = rng.standard_normal((self.n, self.p))
        for j in range(1, self.p):
            X[:, j] = self.correlation * X[:, j - 1] + np.sqrt(1 - self.correlation**2) * X[:, j]
        return Dataset(X, X @ w + rng.normal(0, noise, self.n))

    def sample(self, rng: np.random.Generator) -> Sample:
        truth = np.zeros(self.p)
        truth[rng.choice(self.p, self.nonzeros, replace=False)] = rng.choice([-1, 1], self.nonzeros)
        noise = np.sqrt(self.variance_along(truth) / self.snr)

        def error(w: Array, b: float) -> float:
            return 1 + (self.variance_along(w - truth) + b**2) / noise**2

        return Sample(self.rows(rng, truth, noise), self.rows(rng, truth, noise), truth, error)


@dataclass(frozen=True)
class OwnDesign:
    draw: Callable[[np.random.Generator], Any]

    def __str__(self) -> str:
        return "data from draw(rng)"

    def sample(self, rng: np.random.Generator) -> Sample:
        drawn = self.draw(rng)
        if not (several := isinstance(drawn, tuple | list)) or len(drawn) != 3:
            got = f"{len(drawn)} values" if several else type(drawn).__name__
            raise ValueError(f"draw must return (X, y, true_coef), got {got}.")
        data = check_data(*drawn[:2])
        truth = by_name("true_coef", drawn[2], data.names)
        truth = check_vector("true_coef", truth, data.p, per="columns")
        if data.rows < 2:
            raise ValueError("draw must return at least 2 rows, one half to fit and one to tune.")
        training, tuning = map(data.take, np.array_split(np.arange(data.rows), 2))
        return Sample(training, tuning, truth)
