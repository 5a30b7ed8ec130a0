"""Whether a minimizer is the only one.

Any other lies along a direction in which no term curves and no kink or constraint holds x back,
which is a null direction of the Newton system.
"""

import numpy as np
from scipy import linalg

from convexreg.atoms.square import Square
from convexreg.composite import domain
from convexreg.composite.envelope import Envelope
from convexreg.composite.hessian import DEPENDENT, MAX_QR_ENTRIES, Hessian
from convexreg.composite.problem import Composite, PrimalDual
from convexreg.composite.scales import Scales
from convexreg.core.arrays import Array, dense

# A kink whose dual point is this near the end of its range lets go, on one side.
WEAKLY_HELD = 1e-7
# Of a typical size: further than the difference by which a curvature may be found.
NUDGE = 1e-5
# A direction with less than this share of the usual curvature passes for flat.
FLAT = 1e-11
# What is left of a direction that curves, after two passes; and how little a flat one changes.
LEFT_OVER = 1e-3
# Of a typical size: the steps at which the objective is tried, and the rise that counts as none.
STEPS, NO_RISE = (1e-2, 1e-4), 1e-13


@np.errstate(all="ignore")
def is_unique(problem: Composite, point: PrimalDual, watched: int) -> bool | None:
    """In the first `watched` variables. None where that cannot be decided."""
    seen = sum(m.magnitudes.transposed_times(np.ones(m.rows), problem.size) for m in problem.maps)
    if not np.all(np.asarray(seen)[:watched]):  # as an unpenalized constant column is, once centred
        return False
    scales = Scales.of(problem).reaching(point.x)
    terms = [Envelope(term, scales) for term in problem.terms]
    pairs = zip(terms, point.duals, strict=True)
    points = [each.start(each.term.argument(point.x), (1 + WEAKLY_HELD) * z) for each, z in pairs]
    nudges = [_nudge(*each, scales) for each in zip(terms, points, point.duals, strict=True)]
    hessian = Hessian(terms, problem.size)
    for side in (1, -1) if any(nudge.any() for nudge in nudges) else (0,):
        moved = [v + side * nudge for v, nudge in zip(points, nudges, strict=True)]
        if not (verdict := _judged(problem, point, watched, scales, terms, moved, hessian)):
            return verdict
    return _every_move_is_seen(terms, problem.size, watched) if hessian.met_collinearity else True


def _every_move_is_seen(terms: list[Envelope], size: int, watched: int) -> bool | None:
    """The Newton system is blind to a move that changes no term's argument, as between copies."""
    if size * sum(each.map.rows for each in terms) > MAX_QR_ENTRIES:
        return None
    roots = [np.broadcast_to(each.natural_steps, each.term.shape).reshape(-1, 1) for each in terms]
    stacked = np.vstack([dense(each.map.widened(size).matrix) for each in terms])
    stacked = stacked / np.sqrt(np.vstack(roots))
    lengths = np.linalg.norm(stacked, axis=0)
    triangle = np.linalg.qr(stacked / np.where(lengths, lengths, 1.0), mode="r")
    unseen = linalg.null_space(triangle, rcond=DEPENDENT * np.sqrt(size))
    return bool(np.abs(unseen[:watched]).max(initial=0) < LEFT_OVER)


def _nudge(term: Envelope, v: Array, z: Array, scales: Scales) -> Array:
    """A term that curves but has no slope may be at the edge of a stretch where it is flat."""
    if term.atom.quadratic:
        return np.zeros(v.shape)
    slopeless = np.abs(z) <= WEAKLY_HELD * np.sqrt(scales.objective / term.steps)
    return NUDGE * scales.arguments(term.term) * slopeless * (term.curvature(v).diagonal > 0)


def _judged(
    problem: Composite,
    point: PrimalDual,
    watched: int,
    scales: Scales,
    terms: list[Envelope],
    points: list[Array],
    hessian: Hessian,
) -> bool | None:
    """By the curvature of the terms at these points."""

    def flat_part(move: Array) -> Array:
        return FLAT * hessian.solve(terms, points, hessian.metric_times(move), FLAT)

    def length(move: Array) -> float:
        return float(np.max(np.abs(move / scales.variables)[:watched]))

    once = flat_part(scales.variables * np.random.default_rng(0).standard_normal(problem.size))
    twice = flat_part(once)
    if length(twice) < LEFT_OVER**2:
        return True
    if not length(twice - once) < LEFT_OVER * length(twice):
        return None
    if _moves_a_square(problem, twice, scales):
        return None
    level = domain.objective(problem, point.x)
    for step in np.outer(STEPS, [1, -1]).ravel() / length(twice):
        if domain.objective(problem, point.x + step * twice) <= level + NO_RISE * abs(level):
            return False
    return None


def _moves_a_square(problem: Composite, move: Array, scales: Scales) -> bool:
    """Then it is not flat, even if the rise is lost in the rounding of much larger terms."""
    sizes = np.abs(move / scales.variables)
    move = np.where(sizes > LEFT_OVER * sizes.max(), move, 0.0)
    return any(
        term.weight @ np.abs(term.map.times(move))
        > term.weight @ term.map.magnitudes.times(np.abs(move)) / 2
        for term in problem.terms
        if term.atom == Square()
    )
