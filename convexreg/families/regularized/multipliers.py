"""The multiplier of a budget where it is not unique, as a limit from the budgets beside it."""

from collections.abc import Callable

import numpy as np

from convexreg.core.errors import ConvergenceError
from convexreg.core.results.solution import Solution

_RATIO = 30.0
_FINE_RATIO = 3.0
# How closely two estimates of the limit must agree. Fewer digits do when no better can be had.
_AT_ONCE, _IN_THE_END, _LAST_RESORT = 1e-8, 1e-6, 1e-4
# The share of a budget's worth that the gap may hide. A polished fit is better than its gap says.
_DOUBT, _DOUBT_IF_STATIONARY = 1e-5, 1e-3
_NEAREST = 1e-10  # of s: any nearer, and rounding s changes the distance itself
_CONSTANT = 1e-9  # a multiplier that changes by less is on a straight piece
_FLAT = 1e-6  # steps below this are the solves' noise, which must not be extrapolated


def one_sided_limit(solve_at: Callable[[float], Solution], s: float, reach: float) -> float:
    """The limit of the multiplier at s + reach/30^k, or infinity if it grows without bound.

    Close to s the multiplier differs from its limit by a power of the distance, so its steps
    shrink or grow by a constant ratio, and Aitken's formula sums those that remain.
    """
    values: list[float] = []
    estimates: list[float] = []
    nearest = reach
    for distance in reach / _RATIO ** np.arange(1, 11):
        if abs(distance) < _NEAREST * abs(s):
            break
        lam = _multiplier(solve_at, s, distance, max(values, default=0.0))
        if lam is None and len(values) >= 2:
            break
        values, nearest = [] if lam is None else [*values, lam], distance
        # A multiplier of 0 may yet turn positive, so it must hold for longer.
        if lam is None or len(values) < (3 if lam else 5):
            continue
        if abs(lam - values[-2]) <= _CONSTANT * lam:
            return lam
        estimates.append(_extrapolated(values))
        if _agree(estimates, _AT_ONCE, values):
            return estimates[-1]
    if len(values) >= 3 and not any(values):
        return 0.0
    if _agree(estimates, _IN_THE_END, values) or estimates[-2:] == [np.inf, np.inf]:
        return estimates[-1]
    # The solves gave out early, so take shorter steps up to the nearest one that worked.
    closer = [_multiplier(solve_at, s, nearest * _FINE_RATIO**k, 0.0) for k in (3, 2, 1)]
    values = [lam for lam in closer if lam is not None] + values[-1:]
    if len(values) == 4:
        estimates = [_extrapolated(values[:3]), _extrapolated(values)]
        if _agree(estimates, _LAST_RESORT, values) or estimates == [np.inf, np.inf]:
            return estimates[-1]
    raise ConvergenceError(
        f"The fits near s={s:g} were too inexact to tell which λ goes with that budget. "
        "Standardize X, or try a slightly different s."
    )


def _multiplier(
    solve_at: Callable[[float], Solution], s: float, distance: float, usual: float
) -> float | None:
    """None if the gap could hide what that much budget is worth at the `usual` price."""
    try:
        fit = solve_at(s + distance)
    except ConvergenceError:
        return None
    if not fit.converged or fit.lam is None:
        return None
    worth, doubt = max(fit.lam, usual) * abs(distance), fit.gap * abs(fit.objective or 0.0)
    resolved = doubt <= (_DOUBT_IF_STATIONARY if fit.stationary else _DOUBT) * worth
    return fit.lam if resolved or (fit.stationary and not worth) else None


def _extrapolated(values: list[float]) -> float:
    before, last = np.diff(values[-3:])
    if abs(last) <= _FLAT * values[-1]:
        return values[-1]
    ratio = last / before if before else np.inf
    return max(values[-1] + last * ratio / (1 - ratio), 0.0) if abs(ratio) < 1 else np.inf


def _agree(estimates: list[float], tolerance: float, values: list[float]) -> bool:
    """Relative to the multipliers on the way too, since the limit may be 0."""
    if len(estimates) < 2 or np.inf in estimates[-2:]:
        return False
    return abs(estimates[-1] - estimates[-2]) <= tolerance * max(estimates[-1], *values[-3:])
