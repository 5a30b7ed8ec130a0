"""Locally weighted regression: a separate weighted least-squares fit at each query point."""

import math
from typing import Any

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.bases import check_basis
from convexreg.core.calls import recorded
from convexreg.core.data import Dataset
from convexreg.core.formula import Formula
from convexreg.core.model import Model
from convexreg.formulations.local import gaussian, tricube

_WHOLE = 1e-12  # 0.29 × 100 rounds to just under 29, and must still count as 29 rows
_SHORT = 1e-11  # a running sum of weights may fall short of its exact value by this share


class Local(Model):
    """Exactly one of `bandwidth` and `span` is a number."""

    family = "local"
    alternatives = "bandwidth", "span"

    def __init__(self, bandwidth: Any, span: Any, degree: int, basis: Any) -> None:
        if (bandwidth is None) == (span is None):
            raise ValueError(
                "Give one of bandwidth (a Gaussian kernel, in the units of X) and span (a share of "
                f"the rows, such as 0.3); got bandwidth={bandwidth!r} and span={span!r}."
            )
        if span is None:
            bandwidth = arguments.number("bandwidth", bandwidth, positive=True)
        else:
            span = arguments.number("span", span, positive=True, at_most=1)
        self.bandwidth, self.span = bandwidth, span
        self.degree = arguments.whole_number("degree", degree)
        if self.degree > 2:
            raise ValueError(f"degree must be 0, 1 or 2, got {degree!r}.")
        self.basis = check_basis(basis)

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        return local, super().declaration()[1]

    def terms(self, p: int) -> int:
        """The number of coefficients in each fit, α included."""
        return math.comb(p + self.degree, self.degree)

    def formula(self) -> Formula:
        row = Formula("xᵢ", "x_i") if self.basis is None else Formula("φ(xᵢ)", r"\phi(x_i)")
        query = Formula("x₀", "x_0") if self.basis is None else Formula("φ(x₀)", r"\phi(x_0)")
        fit = Formula("yᵢ − α", r"y_i - \alpha")
        if self.degree:
            fit += Formula(" − βᵀ", r" - \beta^\top ") + row
        if self.degree == 2:
            fit += Formula(" − ", " - ") + row + Formula("ᵀB", r"^\top B ") + row
        whole = Formula("at each x₀:  min  ΣKᵢ(", r"\text{at each } x_0:\ \min \sum_i K_i (")
        whole += fit + Formula(")²", ")^2")
        distance = Formula("‖", r"\|") + row + Formula(" − ", " - ") + query + Formula("‖", r"\|")
        if self.span is None:
            kernel = Formula("exp(−dᵢ²/2h²)", r"\exp(-d_i^2 / 2h^2)")
            width: Any = self.bandwidth
        else:
            kernel = Formula("(1 − (dᵢ/h)³)₊³", r"(1 - (d_i/h)^3)_+^3")
            width = Formula.words("the reach of the nearest") + Formula(" ", r"\ ")
            width += Formula.number(self.span) + Formula("n rows", r"n \text{ rows}")
        return whole.where(
            (Formula("Kᵢ", "K_i"), kernel),
            (Formula("dᵢ", "d_i"), distance),
            (Formula("h", "h"), width),
        )


@recorded
def local(
    *, bandwidth: float | None = None, span: float | None = None, degree: int = 1, basis: Any = None
) -> Local:
    """At each query x₀: min Σ K(x₀, xᵢ)(yᵢ − α − βᵀxᵢ)², and predict α + βᵀx₀.

    Locally weighted regression. The weight K falls with the Euclidean distance d from x₀ to xᵢ.
    Give either `bandwidth` or `span`.

    bandwidth: h in the Gaussian weight K = exp(−d²/(2h²)).
    span: the fraction of the rows that each fit uses, with the weight K = (1 − (d/h)³)³ of LOESS.
        Here h is the distance to the farthest of those rows.
    degree: 0 fits a weighted mean, 1 a line or plane, and 2 a quadratic with cross terms.
    basis: features φ(x) to use in place of x, also for the distances.
    """
    return Local(bandwidth, span, degree, basis)


def kernel_weights(model: Local, data: Dataset, query: Array) -> Array:
    """uᵢ·K(x₀, xᵢ)."""
    distances = np.hypot.reduce(np.abs(data.X - query), axis=1)
    if model.span is None:
        return data.u * gaussian(distances, model.bandwidth)
    order = np.argsort(distances)
    reach = distances[order][np.searchsorted(np.cumsum(data.u[order]), neighbours(model, data))]
    if not reach:  # they all lie at the query
        return data.u * (distances == 0)
    return data.u * tricube(distances, reach)


def neighbours(model: Local, data: Dataset) -> float:
    """Just under the weight that a span covers: span·n, rounded down to whole rows.

    Where some weight is below 1, the least weight counts as one row.
    """
    row = min(1.0, float(data.u.min()))
    covered = max(np.floor(model.span * data.n / row * (1 + _WHOLE)), 1) * row
    return float(covered * (1 - _SHORT))
