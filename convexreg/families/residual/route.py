"""The CVXPY side: the literal problem on reduced data."""

from collections.abc import Iterator

import numpy as np

from convexreg.conic.compiled import Compiled, value_of
from convexreg.conic.scaling import Reach
from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate
from convexreg.families.regularized.route.reduction import Reduced
from convexreg.formulations import Formulation


def candidates(
    written: Formulation, reduced: Reduced, reach: tuple[Array, float], solver: str
) -> Iterator[Candidate]:
    """Ever more careful tries. `reach` is how large w could be, and what P(w) would then be."""
    w, constraints = written.variables["w"], written.constraints
    compiled = Compiled(written.problem, Reach(w, *reach) if 0 < reach[1] < np.inf else None)
    for attempt in compiled.attempts(solver):
        b = float(value_of(written.variables["b"])) if reduced.model.intercept else 0.0
        duals = {
            name: np.array(constraint.dual_value, dtype=float)
            for name, constraint in constraints.items()
            if not str(name).startswith("penalty_") and not isinstance(constraint.dual_value, list)
        }
        fit = duals.pop("fit", None)
        yield Candidate(
            value_of(w),
            reduced.intercept(value_of(w), b),
            attempt.iterations,
            None if fit is None else max(fit.item(), 0.0),
            attempt.polished is not None,
            attempt.bound,
            compiled.is_unique(attempt, w),
            duals,
        )
