"""Terms to first order: d ↦ the slope of a term at x in the direction d.

A smooth stretch becomes a straight line, a kink stays a kink, and a constraint that is met with
equality becomes a cone.
"""

from collections.abc import Sequence

import numpy as np

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.interval import Interval
from convexreg.atoms.linear import Linear
from convexreg.atoms.scalar import NO_SLOPE, TINY
from convexreg.composite.term import AffineMap, Term
from convexreg.core.arrays import Array

# An argument this near to a kink, for the size of what it is made of, is at the kink.
AT_A_KINK = 1e-9
# Across a kink the slope jumps as much in a window this many times wider. A curve rises more.
WIDER, SAME_JUMP = 100, 0.99
SAME_SLOPE = 1e-12  # a jump of this share of the slope is its rounding
ZOOM = 2.0**-60  # so near to 0 that only the first order is left


def tangent(terms: Sequence[Term], x: Array, sizes: Array) -> list[Term] | None:
    """None if some atom is at a kink whose shape is not known. `sizes` are x's typical sizes."""
    found: list[Term] = []
    for term in terms:
        near = AT_A_KINK * term.magnitudes(np.maximum(np.abs(x), sizes))
        at = term.exact_argument(x)
        at = np.where(np.abs(at) <= near, 0.0, at)
        rule = _entrywise if term.atom.separable or term.atom.smooth else _of_blocks
        if (parts := rule(term, at, near)) is None:
            return None
        found += parts
    return found


@np.errstate(all="ignore")
def _entrywise(term: Term, at: Array, near: Array) -> list[Term] | None:
    weight = np.repeat(term.weight, term.width)
    left, right = (weight * side.ravel() for side in slopes_beside(term, at, near))
    if np.any(~(left <= right) | (left == np.inf) | (right == -np.inf)):
        return None
    free_left, free_right = np.isfinite(left), np.isfinite(right)
    both = free_left & free_right
    slopes = np.select([both, free_left, free_right], [(left + right) / 2, left, right], 0.0)
    unit = np.ones(len(slopes))
    pieces = [
        (Linear(), slopes),
        (Absolute(), np.where(both, (right - left) / 2, 0.0)),
        (Interval(0.0, np.inf), unit * (~free_left & free_right)),
        (Interval(-np.inf, 0.0), unit * (free_left & ~free_right)),
        (Interval(0.0, 0.0), unit * (~free_left & ~free_right)),
    ]
    return [Term(atom, _rows(term, factors)) for atom, factors in pieces if factors.any()]


def slopes_beside(term: Term, at: Array, near: Array) -> tuple[Array, Array]:
    """Left and right of each argument. They differ where a kink is within `near` of it."""
    slope = term.atom.subgradient
    if not term.atom.separable:
        return slope(at), slope(at)
    window = np.where(at == 0, TINY, near)
    left, right = slope(at - window), slope(at + window)
    wider = slope(at + WIDER * window) - slope(at - WIDER * window)
    kinked = _is_kink(right - left, wider) & (not term.atom.smooth)
    level = np.where((left < 0) & (right > 0), 0.0, slope(at))  # at the bottom of a curve
    return np.where(kinked, left, level), np.where(kinked, right, level)


def _is_kink(jump: Array, wider: Array) -> Array:
    return (jump > NO_SLOPE) & (jump >= SAME_JUMP * wider)


def _rows(term: Term, factors: Array) -> AffineMap:
    """The rows of A whose factor is not 0, each times its factor."""
    rows = np.flatnonzero(factors)
    return AffineMap(term.map.matrix[rows] * factors[rows, None])


def _of_blocks(term: Term, at: Array, near: Array) -> list[Term] | None:
    if term.atom.opaque:
        return None
    away = np.asarray(at.any(axis=1))
    rules = [(_away_from_zero, away), (_at_zero, ~away)]
    parts = [rule(term.only(which), at[which], near[which]) for rule, which in rules if which.any()]
    return None if None in parts else [each for part in parts for each in part or ()]


@np.errstate(all="ignore")
def _away_from_zero(term: Term, at: Array, near: Array) -> list[Term] | None:
    """Known only where the atom has a gradient. A random line through a kink shows a jump."""
    if term.atom.indicator:
        return [] if _is_inside(term, at, near) else None
    slope, line = term.atom.subgradient, np.random.default_rng(0).standard_normal(term.shape)
    step = line * near.max(axis=1, keepdims=True)
    jump, wider = (
        np.sum((slope(at + k * step) - slope(at - k * step)) * line, axis=1) for k in (1, WIDER)
    )
    slopes = term.weight[:, None] * slope(at)
    rounding = SAME_SLOPE * np.abs(slope(at) * line).sum(axis=1)
    if not np.isfinite(wider).all() or np.any(_is_kink(jump, wider) & (jump > rounding)):
        return None
    return [Term(Linear(), _rows(term, slopes.ravel()))] if slopes.any() else []


def _at_zero(term: Term, at: Array, near: Array) -> list[Term] | None:
    # Where f(kv) = k·f(v), the prox scales with the point and the step, however small they are.
    probe, steps = np.random.default_rng(0).standard_normal(term.shape), np.ones((term.shape[0], 1))
    large, small = (term.atom.prox(k * probe, k * steps) / k for k in (1 / ZOOM, ZOOM))
    if np.allclose(small, large, rtol=0, atol=AT_A_KINK):
        return [term.on(AffineMap(term.map.matrix))]
    return [] if np.allclose(small, probe, rtol=0, atol=AT_A_KINK) else None  # flat, as ‖v‖₁² is


def _is_inside(term: Term, at: Array, near: Array) -> bool:
    step = near.max(axis=1, keepdims=True)
    nudged = (at + side * step * axis for axis in np.eye(term.width) for side in (-1, 1))
    return bool(step.all()) and not any(term.atom.value(point).any() for point in nudged)
