"""Comparison and equivalence for support vector models and kernel ridge."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate, relative
from convexreg.core.errors import ConvergenceError, InfeasibleError
from convexreg.core.results.comparison import Equivalence, Interval
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import DEFAULT_TOL, SAME_OBJECTIVE, SAME_POINT
from convexreg.families.margin.family import MarginFamily
from convexreg.families.margin.limits import range_of_C
from convexreg.families.margin.presolve import literal
from convexreg.families.margin.recheck import Recomputed, recheck_margin, recheck_ridge
from convexreg.families.margin.ridge import KernelRidgeFamily
from convexreg.families.margin.spaces import KernelSpace
from convexreg.families.regularized.family import RegularizedFamily
from convexreg.families.regularized.models import Constrained
from convexreg.formulations import Formulation
from convexreg.losses import EpsilonInsensitive, Hinge
from convexreg.penalties.elementwise import SquaredL2
from convexreg.solving.cross_check import CrossCheck, Given, value_at

_CHEAP_ENTRIES = 100_000  # past this, a hard tube that defeats SMO is not worth a try in CVXPY


class KernelCrossCheck(CrossCheck):
    """What the comparisons of support vector models and of kernel ridge share."""

    reconcile: Callable[..., list[str]]  # where a solution is at odds with the second route

    @property
    def floor(self) -> float:
        return self.task.gap.floor

    def entries(self) -> int:
        return self.task.entries

    def moved(self, solution: Solution, point: Candidate) -> Solution:
        function = self.task.space.function(point.coef, point.intercept)
        return replace(solution, coef=None, _function=function)

    def nonzeros(self, solution: Solution) -> int | None:
        """Of w, or with a kernel of β."""
        values = solution.dual_coef if solution.coef is None else solution.coef
        return None if values is None else int(np.count_nonzero(values))

    def responses(self, y: Array) -> Array:
        return np.where(y == 1, 1.0, -1.0) if self.task.model.classifies else y

    def shared(self) -> list[str]:
        kernel = self.task.model.kernel_function
        names = () if kernel is None else kernel.user_functions()
        return [f"your kernel function {name}, which each side calls for itself" for name in names]

    def recheck(self, given: Given, best: Solution) -> list[str]:
        if wrong_rows := given.counted().mismatches(self.task.kept):
            return wrong_rows
        again = Recomputed(self.task.model, self.task.space, given, best)
        fitted = self.fitted(best)[given.u > 0]
        return self.reconcile(again, fitted, self.task.gap.spread, self.floor)

    def features_coef(self, solution: Solution) -> Array:
        """w in the coordinates of the space's features."""
        coef, space = self.task.coefficients(solution), self.task.space
        return space.features.T @ coef if isinstance(space, KernelSpace) else coef


class KernelRidgeCrossCheck(KernelCrossCheck):
    task: KernelRidgeFamily
    method = "auto"
    reconcile = staticmethod(recheck_ridge)

    @functools.cached_property
    def literal(self) -> Formulation:
        return self.task.as_ridge().formulate()

    def values(self, solution: Solution) -> dict[str, Any]:
        origin = self.task.gap.centre - self.task.space.offset(self.task.coefficients(solution))
        return {"w": self.features_coef(solution), "b": float((solution.intercept or 0.0) - origin)}

    def quantities(self, solution: Solution) -> dict[str, tuple[cp.Expression, float]]:
        if not (solution.gap <= DEFAULT_TOL and self.task.space.factorable and solution.lam):
            return {}
        found = super().quantities(solution)
        if (budget := self.literal.constraints.get("budget")) is not None:
            found["λ times the unspent budget"] = -solution.lam * budget.expr, 0.0
        return found

    def equivalence(self) -> Equivalence:
        task, fit = self.task, self.task.solve(self.method)
        penalty_value = task.measure(Candidate(task.coefficients(fit)), fit).penalty_value
        if task.lam_max() == 0:  # w is 0 at every λ
            return self.both_forms(fit, (0.0, math.inf), penalty_value)
        lam_range = None if fit.lam is None else (fit.lam, fit.lam)
        return self.both_forms(
            fit, lam_range, task.model.form.s(penalty_value) if fit.lam else penalty_value
        )


class MarginCrossCheck(KernelCrossCheck):
    task: MarginFamily
    reconcile = staticmethod(recheck_margin)

    @functools.cached_property
    def _literal(self) -> dict[str, Formulation]:
        task = self.task
        centred = replace(task.kept, X=task.space.features, y=task.tube.y)
        return {form: literal(task.model, centred, form) for form in ("primal", "dual")}

    def _per_row(self, values: Array | None) -> Array:
        assert values is not None
        return values[self.task.counted]

    def values(self, solution: Solution) -> dict[str, Any]:
        beta = self._per_row(solution.dual_coef)
        return {
            "w": self.features_coef(solution),
            "xi": self._per_row(solution.slack),
            "beta": beta,
            "alpha": np.abs(beta) if self.task.model.classifies else beta.clip(0),
            "epsilon": solution.epsilon,
            "alpha_star": (-beta).clip(0),
        }

    def quantities(self, solution: Solution) -> dict[str, tuple[cp.Expression, float]]:
        if not (solution.gap <= DEFAULT_TOL and self.task.space.factorable):
            return {}
        assert solution.objective is not None
        assert solution.s is not None
        # Both sides get the same w, since a kernel's factor leaves out a little of βᵀKβ.
        by_numpy = solution.objective + (np.sum(self.features_coef(solution) ** 2) - solution.s) / 2
        return {"the objective": (self._literal["primal"].problem.objective.expr, float(by_numpy))}

    def _literal_value(self, form: str, solution: Solution, **other: Array) -> float:
        objective = self._literal[form].problem.objective.expr
        return value_at(objective, self.values(solution) | other)

    def figures(self, solutions: Mapping[str, Solution]) -> dict[str, float]:
        """The fit of one method against the β of another, where two have converged."""
        converged = {name: one for name, one in solutions.items() if one.gap <= DEFAULT_TOL}
        if not converged or not self.task.space.factorable:
            return {}
        ordered = list(converged.values())
        primal = converged.get("primal", ordered[0])
        dual = converged.get("dual", ordered[-1])
        beta = self._per_row(dual.dual_coef)
        value = self._literal_value("primal", primal)
        of_dual = self._literal_value("dual", dual, w=self.task.space.features.T @ beta)
        # The optima that CVXPY itself reached show a wrong problem even if polishing mended it.
        optima = list(self.task.presolve.optima.values()) or [0.0]
        found = {
            "strong duality": max(abs(value - of_dual), np.ptp(optima)),
            "complementary slackness": self._complementarity(primal, beta),
            "stationarity": np.sum(
                (self.features_coef(primal) - self.task.space.features.T @ beta) ** 2
            )
            / 2,
        }
        return {name: float(relative(size, value, self.floor)) for name, size in found.items()}

    def _complementarity(self, solution: Solution, beta: Array) -> float:
        """Σ|multiplier × the room left in its constraint|, from the model's own numbers."""
        model, data = self.task.model, self.task.kept
        f, slack = self._per_row(self.fitted(solution)), self._per_row(solution.slack)
        epsilon = solution.epsilon or 0.0  # a label is its own edge
        room = np.sign(beta) * (f - data.y) + epsilon + slack
        unspent = 0.0 if model.C is None else np.abs(model.C * data.u - np.abs(beta)) @ slack
        return float(
            np.abs(beta * room).sum() + unspent + epsilon * abs(self.task.tube.unspent(beta))
        )

    def equivalence(self) -> Equivalence:
        task, model = self.task, self.task.model
        fit = task.solve("auto")
        if model.nu is not None:
            return self._at_its_epsilon(fit)
        assert fit.s is not None
        low, high = range_of_C_at(task, fit)
        notes = ["With a budget ‖w‖² ≤ s, the multiplier is λ = 1/(2C)."]
        hard_from: float | None = low
        twin: Solution | None
        if model.C is None:
            twin = task.at(C=low or 1.0).solve("auto", strict=False)
        else:
            low, high = min(low, model.C), max(high, model.C)
            hard_from, note = self._hard_from()
            twin = self._budget_twin(fit) if task.space.factorable else None
            notes.append(note)
        if twin is None or not twin.converged:
            twin = None
            notes.append(
                "The other form (the twin) is left out: it is too large, or could not be solved "
                "accurately."
            )
        distance = None if twin is None else self.distance(twin, fit)
        return Equivalence(
            holds=distance is None or distance <= SAME_POINT or self._as_good(twin, fit),
            lam_range=(1 / (2 * high), 1 / (2 * low) if low else math.inf),
            s_range=(fit.s, math.inf if high == math.inf else fit.s),
            C_range=(low, high),
            hard_from=hard_from,
            solution=fit,
            twin=twin,
            distance=distance,
            notes=tuple(notes),
        )

    def _at_its_epsilon(self, fit: Solution) -> Equivalence:
        """The twin of ν-SVR is ε-SVR with the same C."""
        fixed = MarginCrossCheck(self.task.at(epsilon=fit.epsilon))
        theirs = fixed.equivalence()
        distance = self.distance(theirs.solution, fit)
        note = (
            "The twin is the SVR with the same C, and with the ε that ν gives. The ranges are "
            "those of the twin."
        )
        return replace(
            theirs,
            holds=distance <= SAME_POINT,
            solution=fit,
            twin=theirs.solution,
            distance=distance,
            notes=(note, *theirs.notes),
        )

    def _hard_from(self) -> tuple[float | None, str]:
        hard = self.task.at(C=None)
        try:
            start = range_of_C_at(
                hard, hard.solve("smo" if hard.entries > _CHEAP_ENTRIES else "auto")
            )[0]
        except InfeasibleError as refusal:
            cause = "the classes are not separable"
            if refusal.min_epsilon is not None:
                cause = f"its tube is infeasible below epsilon={refusal.min_epsilon:.6g}"
            return None, f"No C gives the hard margin: {cause}."
        except ConvergenceError:
            return None, (
                "hard_from is unknown: the hard margin could not be solved accurately on this data."
            )
        return (
            start,
            f"From C = {start:.6g} on, no slack is used, so the soft margin is the hard one.",
        )

    def _budget_twin(self, fit: Solution) -> Solution | None:
        """The least slack subject to ‖w‖² ≤ s, as any other constrained model."""
        task, space, model = self.task, self.task.space, self.task.model
        loss = Hinge() if model.classifies else EpsilonInsensitive(task.tube.epsilon)
        budget = Constrained(SquaredL2(), fit.s or 0.0, loss=loss, intercept=model.intercept)
        try:
            twin = RegularizedFamily(budget, task.features).solve(strict=False)
        except ConvergenceError:
            return None
        assert twin.coef is not None
        coef = space.coef_of(twin.coef)
        if not fit.unique:  # of the many best intercepts, take the middle one, as `fit` has
            middle = task.gap.primal(coef, None, self._per_row(fit.dual_coef)).intercept
            twin = replace(twin, intercept=middle)
        if model.kernel is not None:
            twin = replace(twin, coef=None, _function=space.function(coef, twin.intercept or 0.0))
        return replace(twin, model=budget.replace(basis=model.basis), _inputs=task.inputs)

    def _as_good(self, twin: Solution | None, fit: Solution) -> bool:
        """Where the loss is flat, a twin with the same objective can still be far away."""
        C = self.task.model.C
        if twin is None or C is None or twin.objective is None or fit.objective is None:
            return False
        theirs = (fit.s or 0.0) / 2 + C * twin.objective
        return relative(abs(theirs - fit.objective), fit.objective, self.floor) <= SAME_OBJECTIVE


def range_of_C_at(task: MarginFamily, fit: Solution) -> Interval:
    assert fit.dual_coef is not None
    beta = fit.dual_coef[task.counted]
    primal = task.gap.primal(task.coefficients(fit), fit.intercept, beta)
    return range_of_C(task.space, task.tube, task.kept.u, beta, primal)
