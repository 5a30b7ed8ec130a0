"""Small seeded problems: to write a derivation before there is data, and to check it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.formula import Formula
from convexreg.cvx.reader import Sampled
from convexreg.cvx.reader.samples import USUAL_LENGTH
from convexreg.families.margin.kernels import LinearKernel
from convexreg.families.regularized.literal import side_constraints_as_written
from convexreg.symbolic.layout import prose

ROWS = 17  # no usual number of columns, so that a vector of rows is not taken for one of columns
ANY = "of either sign"
# What a loss may need of y, the weakest first, and how to make such responses from any numbers.
RESPONSES: dict[str, Callable[[Array], Array]] = {
    ANY: lambda y: y,
    "positive": lambda y: np.logaddexp(0, y),
    "between 0 and 1": special.expit,
    "0 or 1": lambda y: np.where(y > 0, 1.0, 0.0),
}


def stand_in(model: Any) -> Any:
    """The model on plain columns. A basis or a kernel changes the numbers in X, not the algebra."""
    changes: dict[str, Any] = {} if model.basis is None else {"basis": None}
    if getattr(model, "kernel", None) is not None:
        changes["kernel"] = LinearKernel()
    return (model.replace(**changes) if changes else model).without_labels()


def lengths(model: Any) -> list[int]:
    """Numbers of coefficients that the model may fit, the likeliest first."""
    found = [model.penalty.sample().p] if hasattr(model, "penalty") else []
    if (constraints := getattr(model, "constraints", None)) is not None:

        def stated(w: Any) -> tuple[None, list[Any]]:
            return None, list(side_constraints_as_written(model, w).values())

        found.append(Sampled(constraints, stated, "w").length() or 0)
    return sorted(filter(None, {*found, USUAL_LENGTH}), key=lambda p: (p == USUAL_LENGTH, -p))


class Sample(NamedTuple):
    """A recipe for data. A hard tube or a small δ may need no noise, and a wide one a large y."""

    p: int
    weighted: bool
    responses: str = ANY
    rows: int = ROWS
    noise: float = 1.0
    scale: float = 1.0  # of y
    spread: float = 1.0  # of X

    def data(self, model: Any) -> Dataset:
        rng, rows = np.random.default_rng(0), self.rows + (self.rows == self.p)
        X = rng.standard_normal((rows, self.p)) + 0.3
        signal = X @ rng.standard_normal(self.p) / np.sqrt(self.p)
        signal = signal - np.median(signal) * (model.classifies and model.intercept)
        y = self.scale * (3 * signal + self.noise * rng.standard_normal(rows))
        y = np.where(y > 0, 1.0, -1.0) if model.classifies else RESPONSES[self.responses](y)
        u = rng.uniform(0.5, 2, rows)
        u = np.ceil(2 * u) if model.unbuilt else u  # so that rows can be repeated for a FromData
        return Dataset(self.spread * X, y, u if self.weighted else None)


def written_for(size: int, things: str = "coefficients") -> Formula:
    return prose(
        f"This is written for {size} {things}. For another number, pass it to derive as size."
    )


def assumed(responses: str) -> list[Formula]:
    """A note, where a user's loss could not be derived for responses of every sign and size."""
    return [] if responses == ANY else [prose(f"This is for responses that are {responses}.")]
