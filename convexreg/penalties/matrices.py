"""Penalties on the matrix W, which has a row for each feature and a column for each response."""

import cvxpy as cp

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.euclidean import Euclidean
from convexreg.atoms.spectral import Spectral
from convexreg.atoms.total import Total
from convexreg.composite import AffineMap, Term
from convexreg.core.formula import Formula, Legend
from convexreg.core.immutable import BuiltIn
from convexreg.penalties.base import Penalty


class OfMatrix(BuiltIn, Penalty):
    """It is meant for several responses, and ties them together."""

    takes_matrix = True


class MultiTask(OfMatrix):
    """Σⱼ‖Wⱼ‖₂ over the rows of W. It keeps or drops each feature for all the responses at once.

    With one response it is the lasso's penalty.
    """

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.sum(cp.norm2(w, axis=1)) if w.ndim == 2 else cp.norm1(w)

    def by_hand(self, p: int, k: int = 1) -> list[Term]:
        return [Term(Euclidean() if k > 1 else Absolute(), AffineMap.identity(p * k), width=k)]

    def symbols(self, legend: Legend) -> Formula:
        return Formula("Σ‖Wⱼ‖₂", r"\sum_j \|W_j\|_2")


class Nuclear(OfMatrix):
    """‖W‖_*, the sum of the singular values of W. It lowers the rank of W.

    With one response it is ‖w‖₂.
    """

    def expression(self, w: cp.Expression) -> cp.Expression:
        return cp.normNuc(w) if w.ndim == 2 else cp.norm2(w)

    def by_hand(self, p: int, k: int = 1) -> list[Term]:
        nuclear = Spectral(Total.of(Absolute(), min(p, k)), (p, k))
        return [Term(nuclear if min(p, k) > 1 else Euclidean(), AffineMap.identity(p * k))]

    def symbols(self, legend: Legend) -> Formula:
        return Formula("‖W‖_*", r"\|W\|_*")
