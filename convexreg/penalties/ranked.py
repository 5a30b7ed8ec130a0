"""Penalties that charge coefficients by their rank."""

from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.atoms import max_norm
from convexreg.atoms.sorted_l1 import SortedL1
from convexreg.composite import AffineMap, Term
from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.core.labels import split_vector
from convexreg.penalties.base import Penalty


class MaxNorm(BuiltIn, Penalty):
    """max|wⱼ|, which makes the largest coefficients equal in size."""

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.norm_inf(w)

    def by_hand(self, p: int) -> list[Term]:
        return [Term(max_norm.MaxNorm(), AffineMap.identity(p))]

    def symbols(self, legend: Legend) -> Formula:
        return Formula("max|wⱼ|", r"\max_j |w_j|")


class Slope(BuiltIn, Penalty):
    """Σ γₘ|w|₍ₘ₎: the largest weight goes with the largest |wⱼ|, the next with the next, etc."""

    def __init__(self, weights: Any) -> None:
        if not all(label.isdigit() for label in split_vector(weights)[1] or ()):
            raise ValueError(
                "The weights of Slope go with ranks, not with columns, so they take no names. "
                "Give them as a list or an array; for a weight for each column, use L1."
            )
        self.weights = arguments.frozen_array("weights", weights, ndim=1, nonnegative=True)
        if np.any(np.diff(self.weights) > 0) or not self.weights[0]:
            raise ValueError(
                "weights must be in decreasing order, with the first above 0, got "
                f"{self.weights}. Sort them from largest to smallest."
            )
        self.size = len(self.weights)

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.dotsort(cp.abs(w), self.weights)

    def on_columns(self, columns: Array, p: int) -> Penalty:
        """The zeros take the last ranks."""
        return Slope(self.weights[: len(columns)])

    def by_hand(self, p: int) -> list[Term]:
        return [Term(SortedL1(tuple(self.weights)), AffineMap.identity(p))]

    def symbols(self, legend: Legend) -> Formula:
        from convexreg.symbolic.legend import summed_over  # a solve does not need it

        return summed_over(SortedL1(tuple(self.weights)), "w", legend)
