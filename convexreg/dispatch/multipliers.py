"""The multiplier of a budget where it is not unique, as a limit from one side."""

from collections.abc import Callable

import numpy as np

from convexreg.errors import ConvergenceError
from convexreg.results.solution import Solution

_RATIO = 30.0


def one_sided_limit(solve_at: Callable[[float], Solution], s: float, reach: float) -> float:
    """The limit of the multiplier at s + reach/30^k, or infinity if it grows without bound.

    Close to s the multiplier differs from its limit by a power of the distance, so its steps
    shrink or grow by a constant ratio, and Aitken's formula sums those that remain.
    """
    values: list[float] = []
    estimates: list[float] = []
    polished = False
    for k in range(1, 11):
        if abs(reach) / _RATIO**k < 1e-10 * abs(s):
            break
        try:
            fit = solve_at(s + reach / _RATIO**k)
        except ConvergenceError:
            fit = None
        if not fit or not fit.converged or fit.lam is None or (polished and not fit._settled):
            if len(values) >= 3:
                break
            values, estimates = [], []
            continue
        polished |= fit._settled
        values.append(fit.lam)
        if len(values) < 3 or (not fit.lam and k < 5):
            continue
        before, last = np.diff(values[-3:])
        if abs(last) <= (1e-9 if fit._settled else 1e-6) * fit.lam:
            return fit.lam
        ratio = last / before if before else np.inf
        estimates.append(fit.lam + last * ratio / (1 - ratio) if abs(ratio) < 0.9 else np.inf)
        if len(estimates) > 1 and abs(estimates[-1] - estimates[-2]) <= 1e-8 * fit.lam:
            break
    if len(values) >= 3 and not any(values):
        return 0.0
    if not estimates:
        raise ConvergenceError(f"The solves near s={s:g} were too inexact to find its multipliers.")
    return max(float(estimates[-1]), 0.0)
