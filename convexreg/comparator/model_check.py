"""Holds a fit to the model that the user typed.

The fit must meet their constraints and have the objective that was reported, which shows a model
that was loosened or changed. No w that meets their constraints may beat its lower bound, which
shows one that was tightened.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from convexreg.certificates.columns import norms, spreads
from convexreg.comparator.restated import Restated, rows_over
from convexreg.comparator.typed import (
    NotRedoneError,
    Typed,
    evaluated,
    spelled_out,
    unconstructed,
)
from convexreg.conic.compiled import minimum, value_of
from convexreg.core.arrays import EPS, Array, by_rows, dense
from convexreg.core.data import Dataset
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_OBJECTIVE
from convexreg.cvx.lifting import lifted
from convexreg.cvx.repairs import is_finite, without_infinite_bounds
from convexreg.cvx.restatements import unlifted_size
from convexreg.cvx.silence import quietly
from convexreg.cvx.tree import added_parts, operands, rewrite
from convexreg.families.regularized.columns import divided
from convexreg.solving.cross_check import Given, differs
from convexreg.verbs import task_for

MAX_SOLVED_ENTRIES = 100_000  # of a problem that is solved once more, just as it was typed
_ROUND_OFF = 1e-12  # a relative change of w that does as much as the rounding in any formula
_NEAR = 1e-7  # a constraint may be missed by what this relative change of w would mend
_REACHED = 1e-4  # a second solve that ends this far above the objective has shown nothing
_KERNEL_ROWS = 30


@dataclass
class Audit:
    objections: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)  # what both routes had to take on trust
    complete: bool = True  # all that they share could at least be evaluated a second time

    def object_to(self, what: str, ours: Any, typed: Any) -> None:
        ours, typed = (f"{v:.10g}" if isinstance(v, float) else repr(v) for v in (ours, typed))
        self.objections.append(
            f"The methods share a mistake: {what} is {ours} for them, but {typed} in the model as "
            "you typed it."
        )


@dataclass
class ModelCheck:
    """`data` holds the features, and `floor` is the least size of an objective."""

    model: Any  # as it was passed to `compare`
    rows: Dataset  # the same data, as the methods had it
    data: Given
    columns: Sequence[Any] | None
    floor: Callable[[], float]
    found: Audit

    def run(self, typed: Typed, fit: Solution) -> None:
        typed, held = spelled_out(typed), fit.model
        self._check_arguments(typed, held, fit)
        with quietly():
            if typed.arguments.get("kernel") is not None:
                self._check_kernel(typed.arguments["kernel"], held)
            if "penalty" in typed.arguments and (fit.gap < np.inf or held.family == "nonconvex"):
                self._check_problem(typed, held, fit)

    def _check_arguments(self, typed: Typed, held: Any, fit: Solution) -> None:
        """The kernel and local families recheck a fit from the numbers that the model holds."""
        given = dict(typed.arguments)
        if typed.name == "ridge" and given["lam"] is None and given["s"] is None:
            given["lam"] = 1.0
        if typed.name in ("scad", "mcp"):
            given |= given["penalty"].arguments
        built_in = {"form", "penalty", "loss", "standardize", "unpenalized"}
        if "columns" in self.model.unbuilt:  # the objective shows what became of these
            built_in.add("l2")
        if self.data.y.dtype.names:  # times and events, which no intercept changes
            built_in.add("intercept")
        for name, value in given.items():
            is_part = callable(value) or hasattr(value, "fit") or isinstance(value, Typed)
            if is_part or name in built_in:
                continue
            if isinstance(value, numbers.Real | np.ndarray) and not isinstance(value, int):
                value = float(value)
            reported = name in ("lam", "s") and None not in (value, getattr(fit, name))
            holders = [held, fit] if reported else [held]
            for ours in {getattr(holder, name, value) for holder in holders} - {value}:
                self.found.object_to(name, ours, value)

    def _check_kernel(self, kernel: Any, held: Any) -> None:
        if isinstance(kernel, str):
            return
        rows = self.data.counted().X
        rows = rows[np.unique(np.linspace(0, rows.shape[0] - 1, _KERNEL_ROWS).astype(int))]

        def values(part: Any) -> Array:
            part = part.arguments.get("function", part) if isinstance(part, Typed) else part
            part = unconstructed(part)
            return np.asarray(dense(getattr(part, "recomputed", part)(rows.copy(), rows.copy())))

        ours = held.kernel_function
        if ours is None or differs(ours.recomputed(rows, rows), evaluated(kernel, values)):
            self.found.objections.append(
                f"The methods share a mistake: their kernel {ours!r} is not the one that you typed."
            )

    def _check_problem(self, typed: Typed, held: Any, fit: Solution) -> None:
        def restated() -> Evaluation:
            pieces = self.model.penalty.pieces() if self.model.unbuilt else []
            pilots = (piece.pilot for piece in pieces if hasattr(piece, "pilot"))
            problem = Restated(
                typed,
                self.data,
                self.columns,
                held.classifies,
                self.rows.classes,
                lambda pilot, scales: self._pilot(pilot, next(pilots), held.classifies, scales),
            )
            return Evaluation(problem, fit.coef, fit.point.intercept)

        at_fit, earlier = restated(), len(self.found.objections)
        problem = at_fit.problem
        for name in dict.fromkeys(problem.subclasses):
            self.found.shared.append(f"the arguments of your class {name}, as it holds them")
        self._check_values(at_fit, held, fit)
        if fit.converged:
            self.found.objections += [
                f"The methods share a mistake: their fit breaks {name}, as you typed it."
                for name in at_fit.broken()
            ]
        if len(self.found.objections) == earlier and fit.converged:
            self._check_optimality(at_fit, fit)
        if problem.from_data and len(self.found.objections) > earlier:
            first, second = (each.fingerprint() for each in (restated(), restated()))
            if not np.array_equal(first, second, equal_nan=True):
                del self.found.objections[earlier:]
                raise NotRedoneError("what FromData built, because each call gives something else")

    def _check_values(self, at_fit: Evaluation, held: Any, fit: Solution) -> None:
        problem, objective = at_fit.problem, float(fit.objective or 0.0)
        if not at_fit.settle_own_variables():
            if not at_fit.broken():
                raise NotRedoneError("the loss or the penalty, since CVXPY finds it no value")
            return
        value, noise = at_fit.value(problem.objective, _ROUND_OFF)
        if not np.isfinite(value):
            raise NotRedoneError("the objective, because CVXPY finds no value for it at this fit")
        if abs(value - objective) > noise + SAME_OBJECTIVE * max(abs(objective), self.floor()):
            self.found.object_to("the objective of their fit", objective, float(value))
        # Away from the fit, since a penalty may be wrong only where it holds w at 0.
        if hasattr(held, "penalty") and not at_fit.has_own_variables(problem.penalty, *problem.own):
            beside = Evaluation(problem, at_fit.moved(0.1, 0)[0], 0.0)
            value, noise = beside.value(problem.penalty, _ROUND_OFF)
            if all(each.value() for each in problem.own + problem.penalty.domain):
                ours = held.penalty.value(beside.coef)
                if abs(value - ours) > noise + SAME_OBJECTIVE * abs(value):
                    self.found.object_to("P(w) at a point near their fit", ours, float(value))

    def _check_optimality(self, at_fit: Evaluation, fit: Solution) -> None:
        """A second solve only proposes a point. What counts is how that point evaluates."""
        problem, objective = at_fit.problem, fit.objective or 0.0
        scale = max(abs(objective), self.floor())
        bound = (-np.inf if fit.lower_bound is None else fit.lower_bound) - SAME_OBJECTIVE * scale
        constraints = [*problem.constraints.values(), *problem.of_loss]
        size = self.data.X.size * problem.b.size + unlifted_size(
            cp.Problem(cp.Minimize(problem.penalty), constraints)
        )
        rivals, doubt = at_fit.neighbours(), None
        if problem.penalty.is_convex() and size > MAX_SOLVED_ENTRIES:
            doubt = "the problem is too large to solve as typed"
        elif problem.penalty.is_convex():
            if not all(map(is_finite, constraints)):
                self.found.shared.append("the step that leaves out infinite bounds")
            least = _minimum(problem.objective, constraints)
            if bound <= least <= objective + _REACHED * scale:
                return
            doubt = "the problem could not be solved as typed"
            if -np.inf < least < bound:
                b: Any = value_of(problem.b) if problem.has_intercept else 0.0
                rivals = iter([(value_of(problem.w), b)])
        for rival in (Evaluation(problem, *point) for point in rivals):
            if rival.settle_own_variables():
                value, noise = rival.value(problem.objective, _NEAR)
                if value + noise < bound and not rival.broken(strictly=True):
                    self.found.object_to("the least objective", objective, float(value))
                    return
        if doubt:
            self.found.shared.append(f"the claim that no fit is better, because {doubt}")

    def _pilot(self, typed: Typed, model: Any, classes: bool, scales: Array) -> Array:
        """The first fit of an adaptive lasso, which is itself held to what was typed."""
        rows = divided(self.rows.as_given(), scales)
        rows = (rows.as_classes() if classes else rows).counted()
        fit = task_for(model, rows).solve("auto")
        data = self.data._replace(
            X=rows_over(self.data.X, scales), y=self.data.y.clip(0) if classes else self.data.y
        ).counted()
        replace(self, model=model, rows=rows, data=data).run(typed, fit)
        if fit.unique is False:
            self.found.shared.append("the choice among the equally good fits of the pilot")
        return np.asarray(fit.coef)


class Evaluation:
    """The typed problem at one w and b."""

    def __init__(self, problem: Restated, coef: Any, intercept: Any) -> None:
        self.problem, self.coef, self.intercept = (
            problem,
            coef,
            intercept + np.zeros(coef.shape[1:]),
        )
        X, y, u, _ = problem.data
        self.y = y = y["event"] if y.dtype.names else y  # it only sets sizes and directions
        sizes = by_rows(spreads(X, u), coef)
        sizes[sizes == 0] = 1
        reach = (
            max(np.abs(coef * sizes).max(), 1e-3 * np.median(np.abs(y - np.median(y, axis=0))))
            or 1.0
        )
        self.units = np.r_[np.abs(coef) + reach / sizes, [abs(self.intercept) + reach]]

    def moved(self, share: float, seed: int) -> tuple[Array, float]:
        step = share * self.units * np.random.default_rng(seed).standard_normal(self.units.shape)
        return self.coef + step[:-1], self.intercept + step[-1]

    def neighbours(self) -> Iterator[tuple[Array, float]]:
        """Steps along the column that would lower the RSS most, for where nothing can be solved."""
        (X, _, u, _), y = self.problem.data, self.y
        if y.ndim > 1:
            return
        means = u @ X / u.sum() * self.problem.has_intercept
        slopes = X.T @ (r := u * (y - X @ self.coef - self.intercept)) - means * r.sum()
        curvatures = norms(X, u) ** 2 - u.sum() * means**2
        steps = np.divide(slopes, curvatures, out=np.zeros(len(slopes)), where=curvatures > 0)
        move = np.where(np.arange(len(steps)) == np.argmax(steps * slopes), steps, 0.0)
        for share in (1, 0.1, 0.01):
            yield self.coef + share * move, self.intercept - share * means @ move

    def value(
        self, expression: cp.Expression, share: float, falls: bool = False
    ) -> tuple[Any, Any]:
        """Its value, and how far that moves, or only falls, when w and b move by this share."""
        values, nearby = [], (self.moved(k * share, seed) for k in (1, -1) for seed in (0, 1))
        for w, b in [*nearby, (self.coef, self.intercept)]:
            self.problem.w.save_value(w)
            self.problem.b.save_value(np.asarray(b, dtype=float))
            values.append(np.asarray(dense(expression.value), dtype=float))
        drops = np.nan_to_num(values[-1] - np.array(values), posinf=0, neginf=0)
        cancelled = 0.0 if expression.is_dcp() else 16 * EPS * _magnitude(expression)
        return values[-1], (drops - cancelled if falls else np.abs(drops) + cancelled).max(axis=0)

    def has_own_variables(self, *trees: Any) -> bool:
        ours = self.problem.w.id, self.problem.b.id
        return any(each.id not in ours for tree in trees for each in tree.variables())

    def settle_own_variables(self) -> bool:
        """Gives the loss's and the penalty's own variables their best values at this w."""
        problem = self.problem
        if self.has_own_variables(problem.loss) and problem.objective is not problem.penalty:
            loss, *constraints = problem.loss_at(self.coef, self.intercept)
            if not np.isfinite(_minimum(loss, constraints)):
                return False
        if not self.has_own_variables(problem.penalty):
            return True
        return bool(np.isfinite(_minimum(problem.penalty, [*problem.own, problem.w == self.coef])))

    def broken(self, strictly: bool = False) -> list[str]:
        """The constraints that w and b miss. Where no formula tells, by their distance."""
        names, others = [], {}
        for name, constraint in self.problem.constraints.items():
            if type(constraint) not in (Equality, Inequality) or self.has_own_variables(constraint):
                others[name] = constraint
                continue
            excess, noise = self.value(constraint.expr, _NEAR, falls=strictly)
            excess = np.abs(excess) if isinstance(constraint, Equality) else excess
            sides = sum(np.abs(dense(side.value)) for side in constraint.args)
            names += [name] * bool(np.any(excess > noise + _ROUND_OFF * sides))
        if others:
            move = cp.multiply(1 / self.units[:-1], self.problem.w - self.coef)
            distance = _minimum(
                cp.max(cp.abs(move)), [*others.values(), *self.problem.own, *self.problem.of_loss]
            )
            if np.isnan(distance):
                raise NotRedoneError(f"{', '.join(others)}, which CVXPY could not evaluate")
            names += [" or ".join(others)] * (distance > 10 * _NEAR)
        return names

    def fingerprint(self) -> Array:
        """Numbers that change if the problem does."""
        trees = self.problem.objective, *self.problem.constraints.values()
        return np.array([dense(each.value).sum() for tree in trees for each in tree.constants()])


def _minimum(objective: cp.Expression, constraints: Sequence[cp.Constraint]) -> float:
    (objective, *constraints), implied = lifted([objective, *constraints])
    return minimum(objective, [*map(without_infinite_bounds, constraints), *implied])


def _magnitude(expression: cp.Expression) -> Any:
    """Its value with every summand positive. In a difference of convex functions, they cancel."""

    def positive(node: Any) -> Any:
        if type(node).__name__ == "NegExpression":
            return operands(node)[0]
        return node if added_parts(node) else cp.Constant(abs(node.value))

    return rewrite([expression], positive, added_parts)[0].value
