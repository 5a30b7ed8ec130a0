"""Least squares plus two straight lines for each coefficient, on a box, compiled.

`knots` has a column for each coefficient, and rows for its lower end, the point where its lines
meet, and its upper end. `slopes` has a row for each line. `columns` is Aᵀ.

The method extends that of Stark and Parker (1995), "Bounded-variable least-squares: an algorithm
and applications".
"""

import math

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.jit import add_scaled, jit
from convexreg.core.jit import dot_in_order as dot

_LEVEL = 1e-12  # of a sum's terms: a slope that is only their rounding


@jit()
def residual_of(columns: Array, t: Array, v: Array) -> Array:
    residual = t.copy()
    for j in range(len(v)):
        add_scaled(residual, -v[j], columns[j])
    return residual


@jit()
def gram_schmidt(columns: Array, noise: Array, marked: Array) -> tuple[Array, Array, Array, bool]:
    """Gram–Schmidt on the marked columns: their indices, Qᵀ, Rᵀ, and whether they are independent.

    It stops at the first column that the earlier ones span.
    """
    chosen, count = np.empty(len(marked), np.int64), 0
    Q, L = np.zeros((len(marked), columns.shape[1])), np.zeros((len(marked), len(marked)))
    for j in range(len(marked)):
        if marked[j]:
            chosen[count] = j
            add_scaled(Q[count], 1.0, columns[j])
            for _ in range(2):
                for k in range(count):
                    share = dot(Q[k], Q[count])
                    L[count, k] += share
                    add_scaled(Q[count], -share, Q[k])
            L[count, count] = math.sqrt(dot(Q[count], Q[count]))
            if L[count, count] <= noise[j]:
                return chosen[: count + 1], Q, L, False
            for i in range(Q.shape[1]):
                Q[count, i] /= L[count, count]
            count += 1
    return chosen[:count], Q, L, True


@jit()
def back_substitute(L: Array, x: Array, count: int) -> None:
    for k in range(count - 1, -1, -1):
        for later in range(k + 1, len(x)):
            x[k] -= L[later, k] * x[later]
        x[k] /= L[k, k]


@jit()
def rise_of(knots: Array, slopes: Array, j: int, x: float) -> float:
    """The chord's height at x above its lowest point."""
    return slopes[int(x > knots[1, j]), j] * (x - knots[1, j])


@jit()
def total_rise(knots: Array, slopes: Array, v: Array) -> float:
    total = 0.0
    for j in range(len(v)):
        total += rise_of(knots, slopes, j, v[j])
    return total


@jit()
def active_set_method(
    columns: Array,
    t: Array,
    noise: Array,
    knots: Array,
    slopes: Array,
    lam: float,
    room: float,
    v: Array,
) -> tuple[Array, float]:
    """Moves v to the minimizer. Returns a dual point: a residual and a multiplier."""
    p, price, dual, entering = len(v), lam, np.zeros(len(t)), -1
    free, piece = np.zeros(p, np.bool_), np.zeros(p, np.int64)
    for j in range(p):
        free[j] = knots[0, j] < v[j] < knots[2, j] and v[j] != knots[1, j]
        piece[j] = v[j] > knots[1, j]
    for _ in range(10 * p + 20):
        chosen, Q, L, independent = gram_schmidt(columns, noise, free)
        count = len(chosen)
        step, penalty_slopes, length = np.zeros(count), np.zeros(count), 1.0
        for k in range(count):
            penalty_slopes[k] = slopes[piece[chosen[k]], chosen[k]]
        if independent:
            dual = residual_of(columns, t, v)
            for k in range(count):
                penalty_slopes[k] = (penalty_slopes[k] - dot(L[k, :k], penalty_slopes[:k])) / L[
                    k, k
                ]
            for _ in range(2):
                for k in range(count):
                    share = dot(Q[k], dual)
                    step[k] += share
                    add_scaled(dual, -share, Q[k])
            if dot(dual, dual) < (4 * EPS) ** 2:
                dual = np.zeros(len(t))
            excess = total_rise(knots, slopes, v) + dot(penalty_slopes, step) - room
            price = (
                2 * excess / dot(penalty_slopes, penalty_slopes)
                if excess > 0 and dot(penalty_slopes, penalty_slopes)
                else lam
            )
            for k in range(count):
                step[k] -= price / 2 * penalty_slopes[k]
                add_scaled(dual, price / 2 * penalty_slopes[k], Q[k])
            back_substitute(L, step, count)
        else:  # the loss is flat in some direction; go the way that lowers the penalty
            step[-1] = 1.0
            back_substitute(L, step, count - 1)
            climb = dot(penalty_slopes, step)
            if abs(climb) <= _LEVEL * math.sqrt(
                dot(penalty_slopes, penalty_slopes) * dot(step, step)
            ):
                climb = 0.0  # the penalty is level too, so go the way that shortens v
                for k in range(count):
                    climb += v[chosen[k]] * step[k]
            length = -np.inf if climb > 0 else np.inf
        blocking, stop = -1, 0.0
        for k in range(count):
            j = chosen[k]
            end = knots[piece[j] + int((step[k] > 0) == (math.copysign(1, length) > 0)), j]
            if independent and j == entering and end == v[j]:
                continue  # only rounding sends it back, as when the budget leaves it no room
            if step[k] and abs(end - v[j]) < abs(length * step[k]):
                length, blocking, stop = math.copysign((end - v[j]) / step[k], length), j, end
        for k in range(count):
            j = chosen[k]
            v[j] = min(max(v[j] + length * step[k], knots[piece[j], j]), knots[piece[j] + 1, j])
        if blocking >= 0:
            v[blocking], free[blocking], entering = stop, False, -1
            continue
        entering, side, steepest = -1, 0, rounding_of(dual)
        for j in range(p):
            if not free[j]:
                correlation = 2 * dot(columns[j], dual)
                above, below = int(v[j] >= knots[1, j]), int(v[j] > knots[1, j])
                if v[j] < knots[2, j] and correlation - price * slopes[above, j] > steepest:
                    entering, side, steepest = j, above, correlation - price * slopes[above, j]
                if v[j] > knots[0, j] and price * slopes[below, j] - correlation > steepest:
                    entering, side, steepest = j, below, price * slopes[below, j] - correlation
        if entering < 0:
            break
        free[entering], piece[entering] = True, side
    return dual, price


@jit()
def lasso(columns: Array, t: Array, noise: Array, knots: Array, slopes: Array, v: Array) -> None:
    """Moves v to the minimizer of ‖Av − t‖² plus the lines that rise from 0 with these slopes."""
    active_set_method(columns, t, noise, knots, slopes, 1.0, np.inf, v)


@jit()
def rounding_of(dual: Array) -> float:
    """Of a column's product with the dual point."""
    return 16 * EPS * math.sqrt(len(dual) * dot(dual, dual))
