"""Σ∂ŷᵢ/∂yᵢ under a concave penalty, while the non-zeros stay the same. Jumps are not counted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from convexreg.core.data import Dataset
from convexreg.core.form import Form
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_POINT
from convexreg.families.regularized.freedom import require_unchanged
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.problem_data import ProblemData
from convexreg.penalties.nonconvex import Concave


@dataclass(frozen=True, eq=False)
class ConcaveFreedom:
    plain: Regularized  # has the loss, the ridge term and the intercept
    data: Dataset
    shape: Concave
    form: Form

    def __call__(self, fit: Solution) -> float:
        """The trace of (G + H)⁻¹G, on the non-zeros; G is from the loss, H from the penalty."""
        f, w, shape = ProblemData(self.plain, self.data).f, np.asarray(fit.coef), self.shape
        spent = float(shape.values(w).sum())
        require_unchanged(f.value(w) + self.form.charge(spent), fit.objective, f.value(0 * w))
        if not len(active := np.flatnonzero((w != 0) & (f.squares > 0))):
            return 0.0
        sizes, v = 1 / np.sqrt(f.squares[active]), w[active]
        gram = 2 * f.c * f.gram(active) * np.outer(sizes, sizes)
        price, moves = self.form.price, np.eye(len(active))
        if shape.q and spent >= self.form.limit * (1 - SAME_POINT):  # the budget binds
            normal = np.sign(v) * shape.slopes(v) * sizes
            price = -(f.gradient(w)[active] * sizes) @ normal / (normal @ normal)
            moves = linalg.null_space(normal[None, :])
        bends = (2 * f.l2 + price * shape.growths(v) / np.abs(v)) * sizes**2
        hessian = moves.T @ (gram + np.diag(bends)) @ moves
        return float(np.trace(linalg.pinvh(hessian) @ moves.T @ gram @ moves))
