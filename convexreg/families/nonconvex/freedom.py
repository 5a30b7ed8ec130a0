"""The degrees of freedom of a fit under the squared loss and a separable, concave penalty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from convexreg.atoms.concave import Separable
from convexreg.core.data import Dataset
from convexreg.core.form import Form
from convexreg.core.results.solution import Sensitivity, Solution
from convexreg.core.tolerances import SAME_POINT
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.families.regularized.sensitivity.fits import require_unchanged


@dataclass(frozen=True, eq=False)
class ConcaveDegreesOfFreedom(Sensitivity):
    """Σ∂ŷᵢ/∂yᵢ while the non-zeros stay the same. Jumps are not counted."""

    plain: Regularized  # has the loss, the ridge term and the intercept
    data: Dataset
    penalty: Separable
    constant: float  # P(0)
    form: Form

    def degrees_of_freedom(self, fit: Solution) -> float:
        """The trace of (G + H)⁻¹G, on the non-zeros; G is from the loss, H from the penalty."""
        f, w = ProblemData(self.plain, self.data).f, np.asarray(fit.coef)
        penalty_value = self.constant + float(self.penalty.values(w).sum())
        require_unchanged(
            f.value(w) + self.form.penalty_term(penalty_value), fit.objective, f.value(0 * w)
        )
        if not len(active := np.flatnonzero((w != 0) & (f.squares > 0))):
            return 0.0
        sizes, price, moves = 1 / np.sqrt(f.squares[active]), self.form.price, np.eye(len(active))
        gram = 2 * f.c * f.gram(active) * np.outer(sizes, sizes)
        normal = np.sign(w[active]) * self.penalty.slopes(w)[active] * sizes
        binds = self.form.limit - penalty_value <= SAME_POINT * (penalty_value - self.constant)
        if binds and normal.any():
            price = -(f.gradient(w)[active] * sizes) @ normal / (normal @ normal)
            moves = linalg.null_space(normal[None, :])
        curvatures = (2 * f.l2 + price * self.penalty.second_derivatives(w))[active] * sizes**2
        hessian = moves.T @ (gram + np.diag(curvatures)) @ moves
        return float(np.trace(linalg.pinvh(hessian) @ moves.T @ gram @ moves))
