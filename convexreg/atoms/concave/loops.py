"""The value, slope, inverse and exact prox of concave curves, for compiled code.

A curve is data, so a new penalty needs no compiling. One flat array, `table`, holds it all: three
numbers for each coefficient j, whose penalty is weight·p(scale·|x|), then the rows of each `Curve`.
"""

import math
import sys

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.jit import compiled_loop, helper

WIDTH = 14
WEIGHT, SCALE, CURVE = range(3)  # of a coefficient; CURVE counts back from the end of the table
# In a piece's row. T and the first and last STEPS of p, p′ and p″ count on from that row.
START, END, FIRST_SLOPE, STRAIGHTENS, T, CONSTANT, LINEAR, SQUARE, STEPS = range(9)
OPERATION, LEFT, RIGHT, RESULT = range(4)  # in a step's row
OPERATIONS = "number", "plus", "times", "power", "exp", "log", "log1p", "atan"
_LAST_STEP = 1e-9  # Newton's method squares its error, so the next step would be rounding

_inner = helper(error_model="numpy", forceinline=True)


@helper(error_model="numpy")
def _by_steps(table: Array, piece: int, order: int, t: float) -> float:
    table[piece + WIDTH * int(table[piece + T]) + RESULT] = t
    first, last = table[piece + STEPS + 2 * order], table[piece + STEPS + 2 * order + 1]
    for row in range(piece + WIDTH * int(first), piece + WIDTH * int(last), WIDTH):
        operation = table[row + OPERATION]
        a = table[row - WIDTH * int(table[row + LEFT]) + RESULT]
        b = table[row - WIDTH * int(table[row + RIGHT]) + RESULT]
        if operation == 1:
            a += b
        elif operation == 2:
            a *= b
        elif operation == 3:
            a = 1 / a if b == -1 else 1 / (a * a) if b == -2 else a**b
        elif operation == 4:
            a = np.exp(a)
        elif operation == 5:
            a = np.log(a)
        elif operation == 6:
            a = np.log1p(a)
        elif operation == 7:
            a = np.arctan(a)
        table[row + RESULT] = a
    return a


@_inner
def _on_piece(table: Array, piece: int, order: int, t: float) -> float:
    if table[piece + STEPS]:
        return _by_steps(table, piece, order, t)
    linear, square = table[piece + LINEAR], table[piece + SQUARE]
    if order == 0:
        return table[piece + CONSTANT] + t * (linear + t * square)
    return linear + 2 * square * t if order == 1 else 2 * square


@_inner
def derivative(table: Array, j: int, order: int, x: float) -> float:
    """Of order 0, 1 or 2 with respect to |x|, from the right."""
    weight, scale = table[3 * j + WEIGHT], table[3 * j + SCALE]
    piece, t = len(table) - int(table[3 * j + CURVE]), scale * abs(x)
    if weight == 0 or t == 0:
        return weight * scale * table[piece + FIRST_SLOPE] if weight != 0 and order == 1 else 0.0
    while t >= table[piece + END] and table[piece + END] < np.inf:
        piece += WIDTH
    value = weight * _on_piece(table, piece, order, t)
    return value if order == 0 else max(value * scale, 0.0) if order == 1 else value * scale * scale


@_inner
def prox(table: Array, j: int, z: float, step: float) -> float:
    """The global minimizer of ½(x − z)² + step·penalty(x).

    On each piece the slope of that is convex or concave. So it has at most one local minimum, which
    Newton's method nears from one side if it starts where the penalty bends least.
    """
    scale, first = table[3 * j + SCALE], len(table) - int(table[3 * j + CURVE])
    size, weight = scale * abs(z), step * table[3 * j + WEIGHT] * scale * scale
    if size == 0 or table[3 * j + WEIGHT] == 0 or step == 0:
        return z
    best, least = 0.0, np.inf
    if size <= weight * table[first + FIRST_SLOPE]:
        if step * derivative(table, j, 0, z) >= z * z:  # then even its chord keeps x at 0
            return 0.0
        least = 0.0
    for piece in range(first, len(table), WIDTH):
        low, high = table[piece + START], min(table[piece + END], size)
        t = high if table[piece + STRAIGHTENS] else max(low, EPS * high)
        for _ in range(100):
            curvature = 1 + weight * _on_piece(table, piece, 2, t)
            if not curvature > 0:
                break
            move = (size - t - weight * _on_piece(table, piece, 1, t)) / curvature
            t = min(max(t + move, low), high)
            exact = not table[piece + STEPS] or abs(move) <= _LAST_STEP * t + 4 * EPS * size
            if exact or t in (low, high):
                break
        if t > 0:
            cost = t * (t / 2 - size) + weight * _on_piece(table, piece, 0, t)
            # An end is only a stand-in for a root that rounding has lost, so it wins no tie.
            if t == low or t == table[piece + END]:
                cost += 4 * EPS * size * size
            if cost < least:
                best, least = t, cost
        if high == size:
            break
    return z if best == size else math.copysign(best / scale, z)


@_inner
def largest_within(table: Array, j: int, cost: float, most: float) -> float:
    """The largest size up to `most` that costs no more. A power takes one step of this search."""
    low, high, x = 0.0, most, most
    if derivative(table, j, 0, most) <= cost:
        return most
    while cost > 0 and high > 1e-60 * most:
        value = derivative(table, j, 0, x)
        low, high = (low, x) if value > cost else (x, high)
        if abs(value - cost) <= 2 * EPS * cost or high - low <= 4 * EPS * high:
            return x
        x *= (cost / value) ** (value / (x * derivative(table, j, 1, x)))
        if not low < x < high:
            x = math.sqrt(low) * math.sqrt(high) if low else high / 1e3
    return 0.0


@_inner
def crossing(table: Array, j: int, size: float, step: float) -> float:
    """The least z whose prox is larger than `size`."""
    low, high = 1e-150, 1e150
    while high > low * (1 + 4 * EPS):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if prox(table, j, middle, step) > size else (middle, high)
    return high


def _is_small(table: Array, *others: object) -> bool:
    """A best subset needs no more than this, and so need not wait for Numba."""
    by_steps = table[len(table) - int(table[CURVE]) + STEPS]
    return len(table) < 300 and "numba" not in sys.modules and not by_steps


@compiled_loop(_is_small)
def derivatives(table: Array, order: int, x: Array) -> None:
    """Each of these writes its results over x, which has a column for each coefficient."""
    for k, j in np.ndindex(x.shape):
        x[k, j] = derivative(table, j, order, x[k, j])


@compiled_loop(_is_small)
def proxes(table: Array, steps: Array, x: Array) -> None:
    """Most results are 0. A chord that shows this for one size serves for the smaller ones too."""
    curve, reach, chord = 0.0, 0.0, 0.0
    for k, j in np.ndindex(x.shape):
        weight, scale, z = table[3 * j + WEIGHT], table[3 * j + SCALE], x[k, j]
        size, known = scale * abs(z), table[3 * j + CURVE] == curve
        if known and size <= min(reach, steps[j] * weight * scale * scale * chord):
            x[k, j] = 0.0
            continue
        x[k, j] = prox(table, j, z, steps[j])
        if x[k, j] == 0 and size > reach * known:
            curve, reach, chord = (
                table[3 * j + CURVE],
                size,
                derivative(table, j, 0, z) / weight / size,
            )


@compiled_loop(_is_small)
def crossings(table: Array, steps: Array, x: Array) -> None:
    for k, j in np.ndindex(x.shape):
        x[k, j] = crossing(table, j, x[k, j], steps[j])


@compiled_loop(_is_small)
def inverses(table: Array, most: Array, x: Array) -> None:
    for k, j in np.ndindex(x.shape):
        x[k, j] = largest_within(table, j, x[k, j], most[j])
