"""The small problems that vetting asks. Every method waits on them, so they shun the compiler."""

import contextlib
from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np

from convexreg.composite import cutting, domain, lagrangian
from convexreg.composite.scales import Scales
from convexreg.conic import compiled
from convexreg.core.arrays import Array, Shape
from convexreg.core.errors import NotApplicableError
from convexreg.cvx.reader import UnreadableError, read
from convexreg.families.regularized.evaluation import ExpressionValue
from convexreg.penalties.base import Penalty

# Along a direction with no floor, Newton's steps at least double: these take it past FAR.
RUNAWAY_STEPS, FAR = 40, 1e6


def minimum(
    w: cp.Variable, objective: cp.Expression, constraints: Sequence[cp.Constraint]
) -> float:
    """The least value, with the minimizer left in w. CVXPY decides what the terms leave open."""
    with contextlib.suppress(NotApplicableError):
        problem = read(w, objective, constraints).composite
        if problem.terms and not cutting.applies(problem):
            found = lagrangian.minimize(problem)
            if found.stationary and np.isfinite(least := domain.objective(problem, found.x)):
                w.value = found.x[: w.size].reshape(w.shape)
                return least
    return compiled.minimum(objective, constraints)


def is_unbounded(
    w: cp.Variable, objective: cp.Expression, constraints: Sequence[cp.Constraint]
) -> bool:
    """Whether it falls without limit. A least value that is hard to find is no reason to refuse."""
    with contextlib.suppress(NotApplicableError):
        problem = read(w, objective, constraints).composite
        if problem.floor() > -np.inf:
            return False
        if cutting.applies(problem):  # its first tangents lie below it
            problem = cutting.minimize(problem, 1).problem
        *_, found = lagrangian.iterates(problem, RUNAWAY_STEPS)
        if np.abs(found.x).max() <= FAR * Scales.of(problem).variables.max():
            return False
    return compiled.minimum(objective, constraints) == -np.inf


def value_function(penalty: Penalty, p: Shape) -> Callable[[Array], float]:
    """w ↦ P(w), by the expression, whatever a subclass says its value is."""
    with contextlib.suppress(UnreadableError):
        penalty.terms(p)  # raises if only CVXPY can work it out
        return penalty.at(p).value
    return ExpressionValue(penalty, p)
