"""Least squares."""

import cvxpy as cp

from convexreg.atoms.scalar import Scalar
from convexreg.atoms.square import Square
from convexreg.core import arguments
from convexreg.core.arrays import Array, by_rows
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.losses.base import Loss


class Squared(BuiltIn, Loss):
    """scale·RSS, where RSS is the sum of the squared residuals. `mean=True` divides it by n."""

    def __init__(self, scale: float = 0.5, *, mean: bool = False) -> None:
        self.scale = arguments.number("scale", scale, positive=True)
        self.mean = arguments.flag("mean", mean)

    @property
    def growth(self) -> float:
        return super().growth - self.mean

    def factor(self, n: float) -> float:
        return super().factor(n) * (self.scale / n if self.mean else self.scale)

    def expression(self, r: cp.Expression) -> cp.Expression:
        return cp.square(r)

    def total_at(self, r: cp.Expression, y: Array, u: Array | None) -> cp.Expression:
        """One sum of squares, which CVXPY compiles much faster than a square for each row."""
        if not self.is_squared:
            return super().total_at(r, y, u)
        rows, weighted = (len(y), r) if u is None else (u.sum(), cp.multiply(by_rows(u**0.5, y), r))
        return self.scale / (rows if self.mean else 1) * cp.sum_squares(weighted)

    def by_hand(self) -> Scalar:
        return Square()

    def symbols(self, legend: Legend) -> Formula:
        rss = Formula("RSS", r"\mathrm{RSS}")
        if self.scale == 0.5 and self.mean:
            return Formula("RSS/2n", r"\tfrac{1}{2n}\mathrm{RSS}")
        scaled = Formula("½ ", r"\tfrac12") + rss if self.scale == 0.5 else rss.times(self.scale)
        return scaled + "/n" if self.mean else scaled
