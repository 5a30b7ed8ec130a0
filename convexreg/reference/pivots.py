"""The compiled inner loop of the homotopy, with its Cholesky factor.

The factor RᵀR gains and loses columns. R is upper, and packed by columns. Its updates are those of
Golub and Van Loan (2013), "Matrix computations", section 6.5.
"""

import math

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.jit import SHORT, add_scaled, compiled_loop, dot, helper

_DEPENDENT = 1e-13  # the share of a column's square that must lie outside the span of the others


@compiled_loop(lambda gram, ridge, weights, *_: len(weights) <= SHORT)
def follow(
    gram: Array,
    ridge: float,
    weights: Array,
    norms: Array,
    factor: Array,
    members: Array,
    size: int,
    signs: Array,
    w: Array,
    correlations: Array,
    levels: Array,
    coefs: Array,
    limits: tuple[float, float, int],
    rounding: tuple[float, float],
) -> tuple[int, int, int, float]:
    """From the knot in the first row of `levels` and `coefs`, fills in the next ones.

    The first `size` of `members` are active. They, their factor, the signs, w and the correlations
    move along. An active column's correlation is not kept up: it is on its bound, and is set there
    when the column leaves. `limits` are the lowest level, the highest budget and the most steps.
    Returns the new size, the rows filled, the steps taken and the least share of `append`.
    """
    (floor, ceiling, most), width = limits, len(w)
    scratch, closed = np.empty((5, width)), np.empty(width, dtype=np.bool_)
    halfway, rates = scratch[0], scratch[1]  # R⁻ᵀ(weights·signs), which an entry only extends
    level, row, steps, solved, least_share = levels[0], 0, 0, 0, 1.0
    refused, reopen = False, True
    while (refused or row + 1 < len(levels)) and steps < most:
        active, direction = members[:size], scratch[2, :size]
        if reopen:  # once a column has left, those refused as dependent may enter after all
            for j in range(width):
                closed[j] = weights[j] == 0 or norms[j] == 0 or signs[j] != 0
        for i in range(solved, size):
            halfway[i] = weights[active[i]] * signs[active[i]]
        forward(factor, halfway[:size], np.int64(solved))
        for i in range(size):
            direction[i] = halfway[i]
        backward(factor, direction)
        _rates(gram, active, direction, signs, rates, scratch[3])
        level, column, sign = _move_to_event(
            active,
            direction,
            rates,
            weights,
            norms,
            closed,
            signs,
            w,
            correlations,
            level,
            floor,
            rounding,
        )
        row += not refused  # a refusal is no knot, so its row is used again
        steps, solved, refused, reopen = steps + 1, size, False, not sign
        levels[row], penalty_value = level, 0.0
        for j in range(width):
            coefs[row, j] = w[j]
            penalty_value += weights[j] * abs(w[j])
        if column < 0:
            break
        if sign:
            share = append(factor, active, gram[column], gram[column, column] + ridge)
            closed[column], least_share, refused = True, min(least_share, share), share == 0
            if not refused:
                members[size], signs[column], size = column, sign, size + 1
        else:
            place = 0
            while members[place] != column:
                place += 1
            drop(factor, size, place, scratch[3], scratch[4])
            for i in range(place, size - 1):
                members[i] = members[i + 1]
            correlations[column] = level * weights[column] * signs[column]
            signs[column], size, solved = 0, size - 1, 0
        if penalty_value > ceiling:
            break
    return size, row + 1, steps, least_share


@helper()
def _rates(
    gram: Array, active: Array, direction: Array, signs: Array, rates: Array, spread: Array
) -> None:
    """rates = direction @ gram[active] on the columns that could enter, by the shorter way."""
    width = len(rates)
    for j in range(width):
        rates[j] = spread[j] = 0.0
    if 2 * len(active) < width:
        for i in range(len(active)):
            add_scaled(rates, direction[i], gram[active[i], :width])
        return
    for i in range(len(active)):
        spread[active[i]] = direction[i]
    for j in range(width):
        if signs[j] == 0:
            rates[j] = dot(gram[j, :width], spread, width <= SHORT)


@helper()
def _move_to_event(
    active: Array,
    direction: Array,
    rates: Array,
    weights: Array,
    norms: Array,
    closed: Array,
    signs: Array,
    w: Array,
    correlations: Array,
    level: float,
    floor: float,
    rounding: tuple[float, float],
) -> tuple[float, int, float]:
    """Lowers the level until a coefficient meets zero or a correlation meets its bound.

    For each unit of fall, w[active] gains `direction` and the correlations lose `rates`. Both are
    moved. Returns the new level, the column that stopped it (−1 at the floor), and its new sign.

    An event is real only if the line, followed to level 0, passes the bound by more than rounding.
    That alone keeps out columns that depend on the active ones. Of ties, the lowest index goes
    first, which is Murty's rule and cannot cycle.
    """
    unit, size = rounding
    for i in range(len(active)):
        size += abs(w[active[i]] + level * direction[i]) * norms[active[i]]
    noise, fall, column, sign = unit * size, level - floor, -1, 0.0
    for j in range(len(w)):
        last = correlations[j] - level * rates[j]
        if closed[j] or abs(last) <= noise * norms[j]:
            continue
        side = math.copysign(1.0, last)
        room, closing = level * weights[j] - side * correlations[j], weights[j] - side * rates[j]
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


@compiled_loop(lambda factor, x, solved: len(x) <= SHORT)
def forward(factor: Array, x: Array, solved: int | np.int64) -> None:
    """x becomes R⁻ᵀx. Its first `solved` entries are that already.

    Compiled callers cast `solved`: to Numba a literal 0 is a type of its own, and a second compile.
    """
    for j in range(solved, len(x)):
        column = factor[j * (j + 1) // 2 :]
        x[j] = (x[j] - dot(column[:j], x[:j], len(x) <= SHORT)) / column[j]


@compiled_loop(lambda factor, x: len(x) <= SHORT)
def backward(factor: Array, x: Array) -> None:
    """x becomes R⁻¹x."""
    for j in range(len(x) - 1, -1, -1):
        column = factor[j * (j + 1) // 2 :]
        x[j] /= column[j]
        add_scaled(x[:j], -x[j], column[:j])


@compiled_loop(lambda factor, members, *_: len(members) <= SHORT)
def append(factor: Array, members: Array, products: Array, square: float) -> float:
    """Adds a column, given its products with the `members`. `factor` must have room.

    Returns the share of its square that is outside their span, or 0 if it is too small to add.
    """
    size = len(members)
    start, pivot = size * (size + 1) // 2, square
    edge = factor[start : start + size]
    for i in range(size):
        edge[i] = products[members[i]]
    forward(factor, edge, np.int64(0))
    for i in range(size):
        pivot -= edge[i] * edge[i]
    if not pivot > _DEPENDENT * square:
        return 0.0
    factor[start + size] = math.sqrt(pivot)
    return pivot / square


@compiled_loop(lambda factor, size, *_: size <= SHORT)
def drop(factor: Array, size: int, place: int, cosines: Array, sines: Array) -> None:
    """Takes out the column at `place`, by Givens rotations. The last two are scratch space."""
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
        length = np.hypot(carried, below)
        cosines[j], sines[j], factor[target + j] = carried / length, below / length, length
