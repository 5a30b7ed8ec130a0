"""Hands a support vector problem to SMO as plain arrays, and judges what comes back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.solution import History
from convexreg.families.margin.certificate import Certified, MarginGap
from convexreg.families.margin.kernels import RBFKernel
from convexreg.families.margin.reference import kernel_rows, smo
from convexreg.families.margin.spaces import KernelSpace, Space
from convexreg.solving.method import Effort

_EXACT_UP_TO = 1_000  # rows on the tube; past that, a gap far below tol is reason enough to stop
_FAR_BELOW = 1e-4  # of tol: the running gap is from a Kβ that has gathered rounding


def follow_smo(gap: MarginGap, effort: Effort) -> tuple[Certified, History | None]:
    """The history uses SMO's own running Kβ. The gap that is reported is worked out afresh."""
    space, tube = gap.space, gap.tube
    implicit = isinstance(space, KernelSpace)
    bounds = np.array([tube.lower, tube.upper, tube.least, tube.most])
    limit = effort.max_iter or (100_000 + 300 * len(tube.y)) * (1 if effort.brief else 5)
    X, record = None if implicit else space.features, []
    method: Any = smo.smo
    if tube.allowance is not None:
        method = functools.partial(smo.smo_within, tube.allowance)
    for progress in method(_rows(space), bounds, tube.intercept, limit, X):
        beta, objective, running = progress.beta, np.inf, np.inf
        if not np.isfinite(progress.fit).all():
            raise ConvergenceError("its steps overflowed")
        crowded = np.count_nonzero(tube.free(beta)) > _EXACT_UP_TO
        if crowded or effort.history:
            judged = gap(Candidate(progress.coef, dual=beta), progress.fit)
            objective, running = judged.objective, judged.gap
        record.append((progress.iterations, objective, running))
        if crowded and running <= _FAR_BELOW * effort.tol:
            break
    beta = tube.snapped(beta)
    coef = space.coef(progress.coef, beta)
    best = gap(Candidate(coef, dual=beta, iterations=progress.iterations, settled=progress.settled))
    record[-1] = progress.iterations, best.objective, best.gap
    return best, History(*map(np.array, zip(*record, strict=True))) if effort.history else None


def _rows(space: Space) -> Callable[[Array], Array]:
    if not isinstance(space, KernelSpace):
        return kernel_rows.linear_rows(space.features)
    narrow = isinstance(space.X, np.ndarray) and space.X.shape[1] <= kernel_rows.MAX_RBF_COLUMNS
    if isinstance(space.kernel, RBFKernel) and narrow:
        return kernel_rows.rbf_rows(space.X, space.kernel.gamma)
    return space.block
