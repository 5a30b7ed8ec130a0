"""The compiled inner loops of sequential minimal optimization.

Plain loops stand in for `sum` and `arange`, each of which Numba would compile on first use.

The choice of a pair is from Fan, Chen and Lin (2005), "Working set selection using second order
information for training support vector machines".
"""

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.jit import SHORT, add_scaled, compiled_loop, dot, helper

_FLATTEST = 1e-200  # a curvature to divide by, where both rows lie at the origin
_FEW_ROWS = 1000


@compiled_loop(lambda K, *_: len(K) <= _FEW_ROWS)
def pair_steps(
    K: Array, bounds: Array, beta: Array, change: Array, f: Array, tolerance: float, limit: int
) -> tuple[int, bool]:
    """Raises one β and lowers another, until no pair gains at a rate above `tolerance`.

    The first is the steepest, and the second gains the most along with it (Fan, Chen and Lin's
    second-order rule). `bounds` has the rows lower, upper, least and most, and f is Kβ. `change`
    sums the steps, also those too small to show in β. Returns the number of steps, and whether
    the tolerance was met.
    """
    lower, upper, least, most = bounds[0], bounds[1], bounds[2], bounds[3]
    size = len(beta)
    rising, falling, diagonal = np.empty(size), np.empty(size), np.empty(size)
    for k in range(size):
        rising[k], falling[k] = _edges(beta[k], lower[k], upper[k], least[k], most[k])
        diagonal[k] = K[k, k]
    for count in range(limit):
        i, j, step = _pair(K, diagonal, rising, falling, f, tolerance)
        if j < 0:
            return count, True
        # The objective has a kink at β = 0, so a step stops there as it does at a cap.
        top = 0.0 if beta[i] < 0 else most[i]
        bottom = 0.0 if beta[j] > 0 else least[j]
        room_i, room_j = top - beta[i], beta[j] - bottom
        step = min(step, room_i, room_j)
        beta[i] = top if step >= room_i else beta[i] + step
        beta[j] = bottom if step >= room_j else beta[j] - step
        change[i] += step
        change[j] -= step
        _add_difference(f, step, K[i], K[j])
        for k in (i, j):
            rising[k], falling[k] = _edges(beta[k], lower[k], upper[k], least[k], most[k])
    return limit, False


def _pair_by_numpy(
    K: Array, diagonal: Array, rising: Array, falling: Array, f: Array, tolerance: float
) -> tuple[int, int, float]:
    i = int((slopes := rising - f).argmax())
    rates, both = slopes[i] - (falling - f), diagonal[i] + diagonal
    curvatures = np.maximum(np.maximum(both - 2 * K[i], EPS * both), _FLATTEST)
    gains = np.where(rates > tolerance, rates * rates / curvatures, 0.0)
    j = int(gains.argmax())
    return (i, j, rates[j] / curvatures[j]) if gains[j] > 0 else (i, -1, 0.0)


@helper(_pair_by_numpy)
def _pair(
    K: Array, diagonal: Array, rising: Array, falling: Array, f: Array, tolerance: float
) -> tuple[int, int, float]:
    """The β to raise, the one to lower (−1 if none gains), and the best step for the two."""
    i, steepest = 0, -np.inf
    for k in range(len(f)):
        if rising[k] - f[k] > steepest:
            i, steepest = k, rising[k] - f[k]
    j, best, nearly, step, row = -1, 0.0, 0.0, 0.0, K[i]
    for k in range(len(f)):
        rate = steepest - (falling[k] - f[k])
        both = diagonal[i] + diagonal[k]
        curvature = max(both - 2 * row[k], EPS * both, _FLATTEST)
        gain = rate * rate if rate > tolerance else 0.0
        # The product spares most of the divisions.
        if gain > nearly * curvature and gain / curvature > best:
            j, best, step = k, gain / curvature, rate / curvature
            nearly = (1 - 4 * EPS) * best
    return i, j, step


@helper(lambda f, step, first, second: np.add(f, step * (first - second), out=f))
def _add_difference(f: Array, step: float, first: Array, second: Array) -> None:
    for k in range(len(f)):
        f[k] += step * (first[k] - second[k])


@helper()
def _edges(
    beta: float, lower: float, upper: float, least: float, most: float
) -> tuple[float, float]:
    """The slope of the dual's linear part as β rises and as it falls; infinite where it cannot."""
    rising = -np.inf if beta >= most else upper if beta < 0 else lower
    return rising, np.inf if beta <= least else lower if beta > 0 else upper


@compiled_loop(lambda R, *_: len(R) <= SHORT)
def newton_steps(
    R: Array, gradient: Array, change: Array, low: Array, high: Array, damping: float, limit: int
) -> bool:
    """Moves the free β together at a constant sum, and drops each one that meets a bound.

    R is the upper Cholesky factor of their damped Hessian, and `change` stays between `low` and
    `high`. R and the gradient are overwritten. Returns whether the last step was a whole one.
    """
    size = len(change)
    members, step, level = np.empty(size, dtype=np.int64), np.empty(size), np.empty(size)
    for k in range(size):
        members[k] = k
    for _ in range(limit):
        if size < 2:
            return True
        for k in range(size):
            step[k], level[k] = gradient[members[k]], 1.0
        _solve(R, step[:size])
        _solve(R, level[:size])
        step_sum = level_sum = 0.0
        for k in range(size):
            step_sum += step[k]
            level_sum += level[k]
        shift, drift = step_sum / level_sum, 0.0
        for k in range(size):
            step[k] -= shift * level[k]
            drift += step[k] / size
        share, blocked = 1.0, -1
        for k in range(size):
            step[k] -= drift
            m = members[k]
            room = (high[m] if step[k] > 0 else low[m]) - change[m]
            if abs(room) < share * abs(step[k]):
                share, blocked = room / step[k], k
        for k in range(size):
            m = members[k]
            change[m] = min(max(change[m] + share * step[k], low[m]), high[m])
            gradient[m] = (1 - share) * (gradient[m] - shift) + share * damping * step[k]
        if blocked < 0:
            return True
        m = members[blocked]
        change[m] = high[m] if step[blocked] > 0 else low[m]
        _drop(R, size, blocked)
        size -= 1
        for k in range(blocked, size):
            members[k] = members[k + 1]
    return False


@helper()
def _solve(R: Array, x: Array) -> None:
    """x ← (RᵀR)⁻¹x, with the leading block of R."""
    size = len(x)
    for i in range(size):
        x[i] /= R[i, i]
        add_scaled(x[i + 1 :], -x[i], R[i, i + 1 : size])
    for i in range(size - 1, -1, -1):
        x[i] = (x[i] - dot(R[i, i + 1 : size], x[i + 1 :], len(R) <= SHORT)) / R[i, i]


@helper()
def _drop(R: Array, size: int, column: int) -> None:
    """Deletes a column of R, and makes it triangular again by rotations."""
    for i in range(size):
        row = R[i, max(column, i - 1) : size]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for i in range(column, size - 1):
        first, second = R[i, i : size - 1], R[i + 1, i : size - 1]
        length = np.hypot(first[0], second[0])
        cosine, sine = first[0] / length, second[0] / length
        for k in range(len(first)):
            a, b = first[k], second[k]
            first[k], second[k] = cosine * a + sine * b, cosine * b - sine * a


def gather(matrix: Array, rows: Array, columns: Array) -> Array:
    """matrix[np.ix_(rows, columns)], several times faster where the matrix is large."""
    small = matrix.shape[1] <= _FEW_ROWS
    return matrix[rows].take(columns, axis=1) if small else _gather(matrix, rows, columns)


@compiled_loop(lambda *_: False)
def _gather(matrix: Array, rows: Array, columns: Array) -> Array:
    block = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        source, target = matrix[rows[i]], block[i]
        for k in range(len(columns)):
            target[k] = source[columns[k]]
    return block


@compiled_loop(lambda total, *_: len(total) <= _FEW_ROWS)
def add_rows(total: Array, matrix: Array, rows: Array, factors: Array) -> None:
    """total += factors @ matrix[rows], without the copy."""
    for i in range(len(rows)):
        if factors[i] != 0:
            add_scaled(total, factors[i], matrix[rows[i]])
