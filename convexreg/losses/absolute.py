"""Least absolute deviations."""

import cvxpy as cp

from convexreg.atoms import absolute
from convexreg.atoms.scalar import Scalar
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.losses.base import Loss


class Absolute(BuiltIn, Loss):
    """Σ|rᵢ| over the residuals r. It fits the median of y, so outliers count for little."""

    def expression(self, r: cp.Expression) -> cp.Expression:
        return cp.abs(r)

    def by_hand(self) -> Scalar:
        return absolute.Absolute()

    def symbols(self, legend: Legend) -> Formula:
        return Formula("Σ|rᵢ|", r"\sum_i |r_i|")
