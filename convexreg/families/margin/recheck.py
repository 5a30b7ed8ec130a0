"""A solution's fit, objective and dual objective once more, from the user's own input.

Every method is judged in one `Space` and one `Tube`, so a slip in either would fool them all.
They lend nothing here but the sizes that set the tolerances.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from convexreg.core.arrays import Array, dense
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import FEASIBILITY, SAME_DEFINITION, SAME_OBJECTIVE
from convexreg.families.margin.matrices import blocks
from convexreg.families.margin.spaces import Hyperplane, Space
from convexreg.solving.cross_check import Given

_LONG_SUM = 4e-12  # of the sizes of its terms; the certificate lets Σβ miss 0 by 1e-12 of Σ|β|
_SAMPLE = 200  # rows at which kernel values are compared one by one


class Recomputed:
    """The fit and ‖w‖² by the second route, at the rows that count, each with its rounding."""

    def __init__(self, model: Any, space: Space, given: Given, solution: Solution) -> None:
        assert solution.dual_coef is not None
        self.model, self.space, self.solution = model, space, solution
        self._columns = np.flatnonzero(given.u)
        self.X, self.y, self.u, _ = given.counted()
        self.beta = solution.dual_coef[self._columns]
        self.lengths = np.sqrt(space.plain_diagonal)
        norm_bound = self.lengths @ np.abs(self.beta)
        if solution.coef is not None:
            fit, sizes = self.X @ solution.coef, abs(self.X) @ np.abs(solution.coef)
            self.norm = float(solution.coef @ solution.coef)
            self.dual_norm = float(np.sum((self.X.T @ self.beta) ** 2))
            self.norm_noise = (
                _LONG_SUM * norm_bound * (2 * self.dual_norm**0.5 + _LONG_SUM * norm_bound)
            )
        else:
            fit, sizes, support = np.zeros(len(self.y)), self.lengths * norm_bound, self.beta != 0
            for rows in blocks(len(fit), support.sum()) if support.any() else ():
                fit[rows] = self._kernel(rows, support) @ self.beta[support]
            self.norm = self.dual_norm = float(self.beta @ fit)
            self.norm_noise = _LONG_SUM * norm_bound**2
        self.fit = fit + solution.intercept
        self.noise = _LONG_SUM * (sizes + np.abs(self.y) + abs(solution.intercept or 0.0))

    def _kernel(self, rows: Array | slice, columns: Array) -> Array:
        if self.model.pairwise:
            return dense(self.X[rows][:, self._columns[columns]])
        return self.model.kernel_function.recomputed(self.X[rows], self.X[columns])

    def mismatches(self, fitted: Array, spread: float, radius: float) -> list[str]:
        """`fitted` is the solution's own fit. Its gap puts its w within `radius` of Φᵀβ."""
        found = []
        if self.model.kernel is not None:
            rows = np.unique(np.linspace(0, len(self.y) - 1, _SAMPLE).astype(int))
            ours, again = self.space.gram(rows), self._kernel(rows, rows)
            allowed = SAME_DEFINITION * np.outer(self.lengths[rows], self.lengths[rows])
            found += mismatch("a value of the kernel", ours, again, allowed)
        allowed = self.noise + SAME_OBJECTIVE * spread + radius * self.lengths
        return found + mismatch("a prediction", fitted, self.fit, allowed)


def mismatch(what: str, ours: Any, again: Any, allowed: Any) -> list[str]:
    ours, again = np.broadcast_arrays(ours, again)
    excess = np.abs(ours - again) - allowed
    if np.all(excess <= 0):
        return []
    return [
        f"The methods share a mistake: {what} is {ours.flat[excess.argmax()]:.10g} for them, and "
        f"{again.flat[excess.argmax()]:.10g} when worked out again from your input."
    ]


def recheck_margin(again: Recomputed, f: Array, spread: float, floor: float) -> list[str]:
    """f is the solution's own fit. Where both objectives are the one reported, it is optimal."""
    model, solution, beta, y, u = again.model, again.solution, again.beta, again.y, again.u
    assert solution.objective is not None
    scale = max(solution.objective, floor)
    radius = np.sqrt(2 * solution.gap * scale)
    if found := again.mismatches(f, spread, radius):
        return found
    epsilon, width_cost = solution.epsilon or 0.0, 0.0
    if model.nu is not None:
        allowance, total = model.C * u.sum() * model.nu, np.abs(beta).sum()
        found += mismatch("Σ|β|", total, min(total, allowance), _LONG_SUM * allowance)
        width_cost = allowance * epsilon
    if model.classifies:
        misses, gains = 1 - y * f, np.where(y * beta >= 0, y * beta, -np.inf)
    else:
        misses = np.abs(y - f) - epsilon
        gains = y * beta - (model.epsilon or 0.0) * np.abs(beta)
    tolerance = again.noise + 2 * FEASIBILITY * spread
    if model.C is None:
        found += mismatch("the slack of a row", 0.0, misses.clip(0), tolerance)
        paid = unsure = 0.0
    else:
        found += mismatch("a cap on |β|", beta, beta.clip(-model.C * u, model.C * u), 0.0)
        paid, unsure = (
            model.C * u @ misses.clip(0),
            model.C * u @ (tolerance * (misses > -tolerance)),
        )
    if model.intercept:
        found += mismatch("Σβ", 0.0, beta.sum(), _LONG_SUM * np.abs(beta).sum())
    allowed = (SAME_OBJECTIVE + 2 * solution.gap) * scale + again.norm_noise
    allowed += 2 * radius * abs(again.norm) ** 0.5 + again.noise @ np.abs(beta)
    primal, dual = again.norm / 2 + paid + width_cost, gains.sum() - again.dual_norm / 2
    found += mismatch("the objective", solution.objective, primal, allowed + unsure)
    return found + mismatch("the dual objective", solution.objective, dual, allowed)


def recheck_ridge(again: Recomputed, f: Array, spread: float, floor: float) -> list[str]:
    """The same for kernel ridge."""
    solution, beta, y, u, form = again.solution, again.beta, again.y, again.u, again.model.form
    assert solution.objective is not None
    plane = solution.function
    radius = again.space.drift(plane.w, beta) if isinstance(plane, Hyperplane) else 0.0
    if found := again.mismatches(f, spread, radius):
        return found
    lam, r = solution.lam or 0.0, y - f
    allowed = (SAME_OBJECTIVE + 2 * solution.gap) * max(solution.objective, floor)
    allowed += u @ (again.noise * (2 * np.abs(r) + again.noise))
    allowed += lam * (again.norm_noise + radius * (2 * abs(again.norm) ** 0.5 + radius))
    primal = u @ r**2 + form.penalty_term(again.norm)
    found += mismatch("the objective", solution.objective, primal, allowed)
    if lam:
        dual = lam * (2 * beta @ y - lam * beta**2 @ (1 / u) - again.dual_norm - form.s(0.0))
        found += mismatch("the dual objective", solution.objective, dual, allowed)
    return found
