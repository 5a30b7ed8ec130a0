"""The compiled inner loops of the homotopy."""

import math

from numba import njit

from convexreg.arrays import Array


@njit(cache=True, fastmath={"reassoc", "contract"})
def combine_rows(matrix: Array, rows: Array, weights: Array, total: Array) -> None:
    """total = weights @ matrix[rows], without gathering the rows first."""
    width, whole = len(total), len(rows) - len(rows) % 4
    for j in range(width):
        total[j] = 0.0
    for i in range(0, whole, 4):  # four rows to each pass over `total`
        a, b, c, d = matrix[rows[i]], matrix[rows[i + 1]], matrix[rows[i + 2]], matrix[rows[i + 3]]
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(width):
            total[j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
    for i in range(whole, len(rows)):
        a, wa = matrix[rows[i]], weights[i]
        for j in range(width):
            total[j] += wa * a[j]


@njit(cache=True)
def move_to_event(
    active: Array,
    direction: Array,
    rates: Array,
    prices: Array,
    norms: Array,
    closed: Array,
    signs: Array,
    w: Array,
    correlations: Array,
    level: float,
    floor: float,
    target_norm: float,
    rounding: float,
) -> tuple[float, int, float]:
    """Lowers the level until a coefficient meets zero or a correlation meets its bound.

    For each unit of fall, w[active] gains `direction` and the correlations lose `rates`. Both are
    moved. Returns the new level, the column that stopped it (−1 at the floor), and its new sign.

    An event is real only if the line, followed to level 0, passes the bound by more than rounding.
    That alone keeps out columns that depend on the active ones. Of ties, the lowest index goes
    first, which is Murty's rule and cannot cycle.
    """
    size = target_norm
    for i in range(len(active)):
        size += abs(w[active[i]] + level * direction[i]) * norms[active[i]]
    noise, fall, column, sign = rounding * size, level - floor, -1, 0.0
    for j in range(len(w)):
        last = correlations[j] - level * rates[j]
        if closed[j] or abs(last) <= noise * norms[j]:
            continue
        side = math.copysign(1.0, last)
        room, closing = level * prices[j] - side * correlations[j], prices[j] - side * rates[j]
        if room <= 0 and fall > 0:
            fall, column, sign = 0.0, j, side
        elif 0 < room < fall * closing:
            fall, column, sign = room / closing, j, side
    for i in range(len(active)):
        j = active[i]
        if signs[j] * (w[j] + level * direction[i]) * norms[j] < -noise:
            reach = max(-w[j] / direction[i], 0.0)
            if reach < fall or (reach == fall and j < column):
                fall, column, sign = reach, j, 0.0
    for j in range(len(w)):
        correlations[j] -= fall * rates[j]
    for i in range(len(active)):
        j = active[i]
        vanishes = abs(w[j] + level * direction[i]) * norms[j] <= noise
        idle = vanishes and signs[j] != 0 and (w[j] == 0 or fall == level)
        w[j] = 0.0 if idle or j == column else w[j] + fall * direction[i]
    return (floor if column < 0 else level - fall), column, sign


@njit(cache=True)
def drop_column(factor: Array, size: int, place: int, cosines: Array, sines: Array) -> None:
    """Takes a column out of a Cholesky factor, upper and packed by columns, by Givens rotations."""
    for j in range(place, size - 1):
        source, target = (j + 1) * (j + 2) // 2, j * (j + 1) // 2
        for i in range(place):
            factor[target + i] = factor[source + i]
        carried = factor[source + place]
        for i in range(place, j):
            below = factor[source + i + 1]
            factor[target + i] = cosines[i] * carried + sines[i] * below
            carried = cosines[i] * below - sines[i] * carried
        below = factor[source + j + 1]
        length = math.hypot(carried, below)
        cosines[j], sines[j], factor[target + j] = carried / length, below / length, length
