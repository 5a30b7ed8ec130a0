"""A proof without a search that a fit of SCAD or MCP is the global optimum.

Each p(|x|) lies above a parabola that touches it at the fit's wⱼ and opens downward, with some
curvature dⱼ. If the loss curves upward by more, so that XᵀX/n − diag(d) is positive definite, then
the loss plus those parabolas is a convex quadratic. Its minimum is a lower bound.
"""

import math

import numpy as np
from scipy import linalg

from convexreg.core.arrays import Array, dense
from convexreg.core.data import Dataset
from convexreg.penalties.nonconvex import Concave

MAX_COLUMNS = 500  # past this, a factorization costs more than the fit that it would prove
MAX_ENTRIES = 25_000_000
_MARGIN = 1e-10  # off the diagonal of XᵀX: more than rounding can have added to an eigenvalue


def may_prove(data: Dataset) -> bool:
    return data.p <= min(int(np.count_nonzero(data.u)), MAX_COLUMNS, MAX_ENTRIES // data.rows)


class QuadraticMinorant:
    def __init__(self, data: Dataset, intercept: bool) -> None:
        self._shares, self._intercept = data.u / data.n, intercept
        X = dense(data.X)
        if intercept:  # measuring from a row of the data makes a constant column exactly zero
            X = X - X[data.u.argmax()]
            X -= self._shares @ X
        rows = np.sqrt(self._shares)[:, None] * X
        self._varies = rows.any(axis=0)
        self._rows = rows if self._varies.all() else rows[:, self._varies]
        self._hessian = self._rows.T @ self._rows

    def excess(self, shape: Concave, w: Array, residuals: Array) -> float:
        """The most by which the objective at w can exceed the optimum; ∞ if nothing is shown."""
        level = self._intercept * float(self._shares @ residuals)
        wasted = level**2 / 2 + shape.values(w[~self._varies]).sum()
        w, correlations = (
            w[self._varies],
            (np.sqrt(self._shares) * (residuals - level)) @ self._rows,
        )
        slopes = np.where(
            w == 0, correlations.clip(-shape.price, shape.price), np.sign(w) * shape.slopes(w)
        )
        lost = _MARGIN * self._hessian.diagonal() + _curvatures(shape, w, slopes)
        try:
            factor = linalg.cholesky(self._hessian - np.diag(lost), lower=True, check_finite=False)
        except linalg.LinAlgError:
            return math.inf
        missed = linalg.solve_triangular(
            factor, correlations - slopes, lower=True, check_finite=False
        )
        return float(wasted + missed @ missed / 2)


def _curvatures(shape: Concave, w: Array, slopes: Array) -> Array:
    """Of parabolas under p that touch it at w with these slopes. `concavity` always serves."""
    if not shape.price:
        return np.zeros(len(w))
    size, curvatures = np.abs(w), np.full(len(w), shape.concavity)
    # Before p bends: the one whose top is level with the plateau.
    near = size <= shape.start
    curvatures[near] = slopes[near] ** 2 / (2 * (shape.plateau - shape.price * size[near]))
    # Far out on the plateau: the one through the origin, which starts no steeper than p.
    far = size >= shape.start + shape.end
    curvatures[far] = 2 * shape.plateau / size[far] ** 2
    return curvatures
