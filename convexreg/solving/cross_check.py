"""What the comparator needs to know about a family of models."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.certificates.columns import spreads, standard_deviations
from convexreg.core.arrays import Array, Matrix, by_rows, dense
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.core.errors import NotApplicableError
from convexreg.core.responses import apart, as_columns, observed
from convexreg.core.results.comparison import Equivalence, Interval, Row
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_POINT
from convexreg.cvx.silence import quietly
from convexreg.formulations import Formulation

UNAIDED = "cvxpy unaided"
UNAIDED_MAX_ENTRIES = 100_000
_SAME_VALUE = 1e-11  # of a column's largest entry: rounding, as an exponent of 700 magnifies it
_UNDERFLOW = 1e-290  # below this, a float starts to lose digits
_CANCELLED = 1e3  # its square, the condition of XᵀX, costs a method six digits
_DWARFED = 1e10  # the ratio of two columns' sizes that leaves a shared step six digits
_NO_EFFECT = 1e-6  # of the spread of y: coefficients that all do less are compared as zeros
_NO_LAM = "No finite λ gives this solution: the penalized fit only approaches it as λ grows."
_FROM_LAM_MAX = "Every λ from λ_max up gives this solution: the penalty can go no lower."
_SLACK = (
    "Any larger budget gives this solution too. The budget is then slack (not used up), and its "
    "multiplier λ is 0."
)
_MANY = (
    "The minimizer is not unique, so the two forms may give different coefficients. Their "
    "objectives are compared instead."
)


def differs(ours: Matrix, again: Matrix) -> bool:
    """Whether two workings of the same columns are further apart than rounding."""
    if ours.shape != again.shape:
        return True
    if sparse.issparse(ours) != sparse.issparse(again):
        ours, again = dense(ours), dense(again)
    apart, sizes = (dense(abs(values).max(axis=0)) for values in (ours - again, again))
    return not np.all(apart <= _SAME_VALUE * sizes + _UNDERFLOW)


class Given(NamedTuple):
    """The features, responses, weights and offset, by a route that no method takes."""

    X: Matrix
    y: Array
    u: Array
    offset: Array | None = None  # under a loss of residuals, it is taken off y instead

    def as_typed(self, two_classes: bool, classes: Array | None) -> Array:
        """y, as the user's own functions get it. `classes` are the labels of its columns."""
        if classes is not None:
            return classes[np.nonzero(self.y)[1]]
        return self.y.clip(0) if two_classes else as_columns(self.y)

    def counted(self) -> Given:
        """Without the rows of weight zero."""
        X = sparse.csr_array(self.X) if sparse.issparse(self.X) else self.X
        kept = self.u > 0
        offset = None if self.offset is None else self.offset[kept]
        return self._replace(X=X[kept], y=self.y[kept], u=self.u[kept], offset=offset)

    def mismatches(self, data: Dataset) -> list[str]:
        weights = np.ones(data.rows) if data.weights is None else data.weights
        y, offset = apart(data.y)
        wrong = {
            "features": differs(data.X, self.X),
            "values of y": not np.array_equal(y, self.y),
            "offsets": not np.array_equal(offset, self.offset),  # type: ignore[arg-type]
            "sample weights": not all(np.array_equal(u, self.u) for u in (weights, data.u))
            or abs(data.n - self.u.sum()) > _SAME_VALUE * self.u.sum(),
        }
        return [
            f"The methods share a mistake: the {what} that they all used do not match your input."
            for what, is_wrong in wrong.items()
            if is_wrong
        ]


class CrossCheck:
    fits_are_unique = True  # all minimizers predict alike on the training rows
    method = "cvxpy"  # that `equivalence` solves by
    compared = "coefficients"
    stall_cause = ", because the columns are nearly dependent or differ vastly in size"
    sense = 1  # −1 where the objective is maximized

    def __init__(self, task: Any) -> None:
        self.task = task

    @property
    def floor(self) -> float:
        """The floor under the divisor of a relative difference of objectives."""
        raise NotImplementedError

    def scale(self, solution: Solution) -> float:
        """What a difference from this solution's objective is a share of."""
        return max(abs(solution.objective or 0.0), self.floor)

    def equivalence(self) -> Equivalence:
        raise ValueError(
            "equivalence needs a model with λ, s or C that has both a penalized and a constrained "
            f"form, such as cr.lasso() or cr.svr(). {self.task.model!r} has only one form."
        )

    def both_forms(
        self, fit: Solution, lam_range: Interval | None, penalty_value: float, **own: Any
    ) -> Equivalence:
        """For a fit that these λ give. It solves the other form."""
        s_range = (penalty_value, math.inf if lam_range and lam_range[0] == 0 else penalty_value)
        found = functools.partial(Equivalence, lam_range=lam_range, s_range=s_range, **own)
        if lam_range is None:
            fit = replace(fit, lam=None)
            return found(holds=False, solution=fit, twin=None, distance=None, notes=(_NO_LAM,))
        form, at_least = self.task.model.form, lam_range[1] == math.inf
        lam = lam_range[0] if at_least and form.budgeted else fit.lam or 0.0
        twin, distance = None, None
        if (other := form.twin(lam, penalty_value)).level >= 0:
            twin = self.task.at(other).solve(self.method)
            distance = self.distance(twin, replace(fit, unique=fit.unique and twin.unique))
        notes = {
            _FROM_LAM_MAX: at_least,
            _SLACK: s_range[1] == math.inf,
            _MANY: fit.unique is False or twin is None or twin.unique is False,
        }
        return found(
            holds=twin is None or self.interchangeable(fit, twin, lam),
            solution=fit,
            twin=twin,
            distance=distance,
            notes=tuple(note for note, applies in notes.items() if applies),
        )

    def interchangeable(self, fit: Solution, twin: Solution, lam: float) -> bool:
        """Whether the two forms have the same solution."""
        return self.distance(twin, fit) <= SAME_POINT

    def definitions(self, solution: Solution) -> dict[str, tuple[float, float]]:
        """Quantities at this solution, by CVXPY's definition and by NumPy's."""
        if not (quantities := self.quantities(solution)):
            return {}
        values = self.values(solution)
        return {
            what: (value_at(expression, values), by_numpy)
            for what, (expression, by_numpy) in quantities.items()
            if all(variable.name() in values for variable in expression.variables())
        }

    @functools.cached_property
    def literal(self) -> Formulation:
        return self.task.formulate()

    def values(self, solution: Solution) -> dict[str, Any]:
        """Of the literal problem's variables, by name."""
        return {"w": solution.coef, "b": solution.intercept}

    def quantities(self, solution: Solution) -> dict[str, tuple[cp.Expression, float]]:
        """Each in CVXPY, of those variables, and in NumPy; both in the objective's units."""
        assert solution.objective is not None
        return {"the objective": (self.literal.problem.objective.expr, solution.objective)}

    def row(self, name: str, solution: Solution, best: Solution) -> Row:
        return Row(
            name,
            solution.objective,
            solution.gap,
            self.distance(solution, best),
            self.nonzeros(solution),
            solution.iterations,
            solution.seconds,
            "converged" if solution.converged else "not converged",
        )

    def unaided(self, best: Solution) -> Row:
        """The literal problem as CVXPY solves it alone. Raises NotApplicableError to be skipped."""
        if (entries := self.entries()) > UNAIDED_MAX_ENTRIES:
            raise NotApplicableError(
                f"it would be slow on {entries:,} entries, so it is skipped above "
                f"{UNAIDED_MAX_ENTRIES:,}"
            )
        started = time.perf_counter()
        with quietly():
            literal = self.task.formulate()
            status, iterations = _solved_plainly(literal.problem)
        seconds = time.perf_counter() - started
        if iterations is None or literal.problem.status not in cp.settings.SOLUTION_PRESENT:
            return Row(UNAIDED, None, np.inf, None, None, iterations, seconds, status)
        with np.errstate(all="ignore"):
            found = self.task.against(point := self.task.read(literal), best)
        status += ", but breaks a constraint" if found.infeasibility else ""
        distance = self.distance(self.moved(best, point), best)
        nonzeros = int(np.count_nonzero(point.coef))
        return Row(
            UNAIDED, found.objective, found.gap, distance, nonzeros, iterations, seconds, status
        )

    def entries(self) -> int:
        """How many numbers the literal problem holds."""
        raise NotApplicableError("this model has no single convex problem")

    def moved(self, solution: Solution, point: Candidate) -> Solution:
        """A solution that predicts as this point does."""
        return replace(solution, coef=point.coef, intercept=point.intercept)

    def figures(self, solutions: Mapping[str, Solution]) -> dict[str, float]:
        """Relative residuals of identities that must hold, such as strong duality."""
        return {}

    def objections(self, solution: Solution, best: Solution) -> list[str]:
        """Contradictions particular to the family."""
        return []

    def responses(self, y: Array) -> Array:
        """What the task should hold as y, where the user gave this."""
        return y

    def shared(self) -> list[str]:
        """What both sides of the comparison rest on, besides the data and the basis."""
        return []

    def retyped(self, best: Solution) -> list[str]:
        """Where expressions that the user gave whole contradict the best solution."""
        return []

    def recheck(self, given: Given, best: Solution) -> list[str]:
        """Where the family's own shared values, or the best fit, are not what `given` leads to."""
        assert best.coef is not None
        b = best.point.intercept
        allowed = _SAME_VALUE * (abs(given.X) @ np.abs(best.coef) + abs(b))
        if np.all(np.abs(given.X @ best.coef + b - self.predictions(best)) <= allowed):
            return []
        return [f"The predictions of {best.method} are not Xw + b."]

    def predictions(self, solution: Solution) -> Array:
        return solution.predict_features(self.task.data.X)

    def fitted(self, solution: Solution) -> Array:
        """What two solutions must share of their predictions."""
        return self.predictions(solution)

    def nonzeros(self, solution: Solution) -> int | None:
        return None if solution.coef is None else int(np.count_nonzero(solution.coef))

    @property
    def spread(self) -> float:
        """The size against which two predictions differ."""
        y, counted = observed(self.task.data.y), self.task.data.u > 0
        return 1.0 if y.dtype.names else np.ptp(y[counted], axis=0).max() or np.abs(y).max() or 1.0

    def distance(self, solution: Solution, best: Solution) -> float:
        """Of coefficients where the minimizer is unique, weighed by their columns; else of fits."""
        data = self.task.data
        counted = data.u > 0
        spread = self.spread
        fits = np.abs(self.fitted(solution) - self.fitted(best))[counted].max() / spread
        if not best.unique or best.coef is None or solution.coef is None:
            return float(fits)
        sizes = by_rows(spreads(data.X, data.u), best.coef)
        largest = max(np.abs(best.coef * sizes).max(), _NO_EFFECT * spread)
        return float(max(fits, np.abs((solution.coef - best.coef) * sizes).max() / largest))

    def is_ill_conditioned(self, solution: Solution, best: Solution) -> bool:
        """Whether large terms cancel in the best fit, or in the move from this solution to it.

        There, and where some columns dwarf others, rounding halts a method that has no fault.
        """
        if solution.coef is None or best.coef is None:
            return False
        data, moves = self.task.data, np.c_[best.coef, best.coef - solution.coef]
        sizes, changes = spreads(data.X, data.u), standard_deviations(data.X @ moves, data.u)
        dwarfed = (sizes > 0) & (_DWARFED * sizes < sizes.max())
        return bool(dwarfed.any() or np.any(sizes @ np.abs(moves) > _CANCELLED * changes))


def value_at(expression: cp.Expression, values: Mapping[str, Any]) -> float:
    """With its variables set by name."""
    with quietly():
        for variable in expression.variables():
            variable.value = values[variable.name()]
        return float(expression.value)


def _solved_plainly(problem: cp.Problem) -> tuple[str, int | None]:
    """What `problem.solve()` says, and its iterations; None for those if it raises."""
    try:
        problem.solve()
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # its failures are the exhibit, and a panic is no Exception
        return f"raised {type(error).__name__}", None
    stats = problem.solver_stats
    return f'{stats.solver_name} says "{problem.status}"', stats.num_iters or 0
