"""Penalties on a linear image of w. They leave the map's null space free."""

from typing import Any

import cvxpy as cp
from scipy import sparse

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.square import Square
from convexreg.composite import AffineMap, Term
from convexreg.core import arguments
from convexreg.core.arrays import dense
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.core.labels import ByColumn, split_matrix
from convexreg.penalties.base import Penalty


class _OfMatrix(ByColumn, BuiltIn, Penalty):
    by_column = "matrix"

    def __init__(self, matrix: Any) -> None:
        matrix, self.column_labels = split_matrix(matrix)
        self.matrix = arguments.frozen_array("matrix", dense(matrix), ndim=2)
        self.size = self.matrix.shape[1]

    def _written_matrix(self) -> Formula:
        return self.with_labels(Formula.array(self.matrix))


class GeneralizedLasso(_OfMatrix):
    """‖Dw‖₁, which sets entries of Dw to 0. The matrix D has a column for each coefficient.

    The columns of a table are matched with those of X by name.
    """

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.norm1(sparse.csr_array(self.matrix) @ w)

    def by_hand(self, p: int) -> list[Term]:
        return [Term(Absolute(), AffineMap(self.matrix))]

    def symbols(self, legend: Legend) -> Formula:
        return Formula("‖@w‖₁", r"\|@w\|_1").of(legend.define("D", self._written_matrix()))


class FusedLasso(GeneralizedLasso):
    """Σ|wⱼ₊₁ − wⱼ|, which makes neighbouring coefficients equal. Add `L1()` for zeros too."""

    def __init__(self) -> None:
        pass

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.norm1(cp.diff(w)) if w.size > 1 else 0 * cp.norm1(w)

    def by_hand(self, p: int) -> list[Term]:
        if p == 1:
            return []
        differences = sparse.eye_array(p - 1, p, k=1) - sparse.eye_array(p - 1, p)
        return [Term(Absolute(), AffineMap(differences))]

    def symbols(self, legend: Legend) -> Formula:
        return Formula("Σ|wⱼ₊₁ − wⱼ|", r"\sum_j |w_{j+1} - w_j|")


class Tikhonov(_OfMatrix):
    """‖Γw‖₂², a ridge penalty on Γw. The matrix Γ has a column for each coefficient.

    The columns of a table are matched with those of X by name.
    """

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.sum_squares(sparse.csr_array(self.matrix) @ w)

    def by_hand(self, p: int) -> list[Term]:
        return [Term(Square(), AffineMap(self.matrix))]

    def symbols(self, legend: Legend) -> Formula:
        root = legend.define(Formula("Γ", r"\Gamma"), self._written_matrix())
        return Formula("‖@w‖₂²", r"\|@ w\|_2^2").of(root)
