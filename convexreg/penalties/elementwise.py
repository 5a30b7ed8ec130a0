"""Penalties that charge each coefficient on its own."""

from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.atoms import power, reverse_huber
from convexreg.atoms.absolute import Absolute
from convexreg.atoms.base import Atom
from convexreg.atoms.square import Square
from convexreg.composite import AffineMap, Term
from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn, is_ours
from convexreg.core.labels import ByColumn, split_vector
from convexreg.penalties.base import Penalty


def on_each(atom: Atom, p: int, weights: Array | float = 1.0) -> list[Term]:
    """Σ cⱼ·f(wⱼ) over the coefficients whose weight is not 0."""
    weights = np.broadcast_to(weights, p)
    charged = np.flatnonzero(weights)
    return [Term(atom, AffineMap.selection(charged), weights[charged])] if len(charged) else []


class _Entrywise(BuiltIn, Penalty):
    """With k responses, it adds up over all the entries of W."""

    takes_matrix = True


class L1(ByColumn, _Entrywise):
    """Σ cⱼ|wⱼ|, the lasso's penalty.

    weights: cⱼ for each column; by default 1. A weight of 0 leaves wⱼ unpenalized, and a weight of
        ∞ fixes it at 0, whatever λ or s is. A dict or a Series is matched with the columns by name.
        With k responses, a p × k array gives each entry of W a weight of its own.
    """

    by_column = "weights"

    def __init__(self, weights: Any = None) -> None:
        weights, self.column_labels = split_vector(weights)
        if weights is not None:
            is_matrix = getattr(weights, "ndim", 1) == 2 and weights.shape[1] > 1
            is_matrix = is_matrix and self.column_labels is None
            weights = arguments.frozen_array(
                "weights", weights, ndim=2 if is_matrix else 1, nonnegative=True, finite=False
            )
            self.size = len(weights)
        self.weights = weights

    @property
    def pinned(self) -> Array:
        if self.weights is None or not is_ours(self):
            return super().pinned
        return np.flatnonzero(np.isinf(self.weights).reshape(self.size, -1).all(axis=1))

    def without_pinned(self) -> Penalty:
        return L1(np.delete(self.weights, self.pinned, axis=0)) if len(self.pinned) else self

    def on_columns(self, columns: Array, p: int) -> Penalty:
        if self.weights is None or not is_ours(self):
            return super().on_columns(columns, p)
        return L1(self.weights[columns])

    @property
    def built_in(self) -> bool:
        """Pins are constraints, which go the way of any expression that has some."""
        return super().built_in and (self.weights is None or bool(np.isfinite(self.weights).all()))

    def expression(self, w: cp.Expression) -> Any:
        if self.weights is None:
            return cp.norm1(w)
        infinite = np.isinf(weights := self._for_each(w.shape))
        priced = cp.norm1(cp.multiply(np.where(infinite, 0, weights), w))
        return (priced, [w[np.nonzero(infinite)] == 0]) if infinite.any() else priced

    def by_hand(self, p: int, k: int = 1) -> list[Term]:
        weights = 1.0 if self.weights is None else self._for_each((p, k) if k > 1 else (p,)).ravel()
        return on_each(Absolute(), p * k, weights)

    def _for_each(self, shape: tuple[int, ...]) -> Array:
        if self.weights.shape not in (shape, shape[:1]):
            raise ValueError(f"weights has shape {self.weights.shape}, but w has shape {shape}.")
        return np.broadcast_to(self.weights.T, shape[::-1]).T

    def symbols(self, legend: Legend) -> Formula:
        if self.weights is None:
            return Formula("‖w‖₁", r"\|w\|_1")
        c = legend.define("c", self.with_labels(Formula.array(self.weights)))
        return Formula("Σ @ⱼ|wⱼ|", r"\sum_j {@}_j |w_j|").of(c)


class SquaredL2(_Entrywise):
    """‖w‖₂² = Σwⱼ², ridge's penalty."""

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.sum_squares(w)

    def by_hand(self, p: int, k: int = 1) -> list[Term]:
        return on_each(Square(), p * k)

    def symbols(self, legend: Legend) -> Formula:
        return Formula("‖w‖₂²", r"\|w\|_2^2")


class Power(_Entrywise):
    """Σ|wⱼ|^q for q > 1. The exponent is used exactly, where CVXPY would round it to a fraction."""

    def __init__(self, q: float) -> None:
        self.q = arguments.number("q", q)
        if self.q <= 1:
            raise ValueError(
                f"q must be above 1, got {q!r}. For any other q from 0 to ∞, use the model "
                "cr.bridge(q)."
            )

    def expression(self, w: cp.Expression) -> cp.Expression:
        # By default CVXPY would round q to a fraction.
        return cp.sum(cp.power(cp.abs(w), self.q, approx=self.q == 2))

    def by_hand(self, p: int, k: int = 1) -> list[Term]:
        return on_each(power.Power(self.q), p * k)

    def symbols(self, legend: Legend) -> Formula:
        return Formula("Σ|wⱼ|^@", r"\sum_j |w_j|^{@}").of(self.q)


class ElasticNet(_Entrywise):
    """Σ(½(1 − α)wⱼ² + α|wⱼ|), which runs from ridge at α = 0 to the lasso at α = 1."""

    def __init__(self, alpha: float) -> None:
        self.alpha = arguments.number("alpha", alpha, at_most=1)

    def expression(self, w: cp.Expression) -> cp.Expression:
        if self.alpha == 1:  # an idle square would shut out solvers of quadratic programs
            return cp.norm1(w)
        return (1 - self.alpha) / 2 * cp.sum_squares(w) + self.alpha * cp.norm1(w)

    def by_hand(self, p: int, k: int = 1) -> list[Term]:
        size = p * k
        return on_each(Absolute(), size, self.alpha) + on_each(Square(), size, (1 - self.alpha) / 2)

    def symbols(self, legend: Legend) -> Formula:
        text, latex = "Σ(½(1 − @)wⱼ² + @|wⱼ|)", r"\sum_j (\tfrac12 (1 - @) w_j^2 + @ |w_j|)"
        return Formula(text, latex).of(self.alpha, self.alpha)

    def summands(self) -> list[Penalty]:
        if not (self.built_in and 0 < self.alpha < 1):
            return [self]
        return [self.alpha * L1(), (1 - self.alpha) / 2 * SquaredL2()]


class ReverseHuber(_Entrywise):
    """Σ B(wⱼ), with B(w) = |w| up to |w| = k and (w² + k²)/(2k) beyond.

    knee: k. Smaller coefficients are penalized as in the lasso, and larger ones as in ridge.
    """

    def __init__(self, knee: float = 1.0) -> None:
        self.knee = arguments.number("knee", knee, positive=True)

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.norm1(w) + cp.sum_squares(cp.pos(cp.abs(w) - self.knee)) / (2 * self.knee)

    def by_hand(self, p: int, k: int = 1) -> list[Term]:
        return on_each(reverse_huber.ReverseHuber(self.knee), p * k)

    def symbols(self, legend: Legend) -> Formula:
        return Formula("Σ berhu(wⱼ; k=@)", r"\sum_j \operatorname{berhu}(w_j;\ k=@)").of(self.knee)
