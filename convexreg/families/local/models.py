"""Locally weighted regression: a separate weighted least-squares fit at each query point."""

import math
from typing import Any, Self

from convexreg.core import arguments
from convexreg.core.bases import check_basis
from convexreg.core.calls import recorded
from convexreg.core.formula import Formula
from convexreg.core.model import Model


class Local(Model):
    """Exactly one of `bandwidth` and `span` is a number."""

    family = "local"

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

    def replace(self, **changes: Any) -> Self:
        """A new model with some arguments changed. Giving the other width switches kernel."""
        for given, other in (("bandwidth", "span"), ("span", "bandwidth")):
            if changes.get(given) is not None:
                changes.setdefault(other, None)
        return super().replace(**changes)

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
