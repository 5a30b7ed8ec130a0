"""Fenchel's lower bound on  F(x) = Σ cₖ·fₖ(Aₖx + dₖ),  from a dual point.

Take any uₖ and zₖ ∈ cₖ·∂fₖ(uₖ). Each term lies above its tangent at uₖ, and if Σ Aₖᵀzₖ = 0 the
tangents add up to a constant, which is then a lower bound on F wherever the optimum lies. With
aₖ = Aₖx + dₖ, F(x) exceeds it by

    Σ cₖ·fₖ(aₖ) − cₖ·fₖ(uₖ) − zₖᵀ(aₖ − uₖ),

a sum of Fenchel–Young gaps, each non-negative. The given dual point is first moved until it is
balanced to rounding. Where that fails it gives no bound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from convexreg.composite import Composite, PrimalDual, domain, hessian
from convexreg.composite.envelope import Envelope
from convexreg.composite.newton import Newton, Position
from convexreg.composite.scales import Scales
from convexreg.core.arrays import EPS, Array

# From a good dual point it takes two or three.
BALANCING_STEPS = 30
# An excess this small, as a share of the objective, leaves nothing to gain.
NEGLIGIBLE = 1e-13
# Above this share, other steps are worth a try, if tz is so many times the usual argument.
GOOD_ENOUGH, SWAMPED = 1e-11, 100
# The guessed size of the objective says what imbalance counts as none, and exp can make the guess
# astronomical. Within this multiple of the actual size, that imbalance is worth under 1e-11 of it.
MOST_GUESSED = 1e10


@dataclass(frozen=True)
class Bound:
    objective: float  # ∞ where x is infeasible
    absolute_gap: float  # how far the objective can be above the optimum; ∞ where there is no bound

    @property
    def lower_bound(self) -> float:
        return self.objective - self.absolute_gap if self.absolute_gap < np.inf else -np.inf


@np.errstate(all="ignore")
def fenchel_bound(problem: Composite, point: PrimalDual) -> Bound:
    if not all(np.isfinite(part).all() for part in (point.x, *point.duals)):
        return Bound(np.inf, np.inf)
    scales = Scales.of(problem).reaching(point.x)
    if (inside := domain.arguments(problem, point.x, scales)) is None:
        return Bound(np.inf, np.inf)
    values = [domain.values(*pair) for pair in zip(problem.terms, inside, strict=True)]
    objective = sum(float(each.sum()) for each in values)
    size = sum(float(np.abs(each).sum()) for each in values)
    # z = 0 is always balanced, and it is the only useful dual point of an exact fit.
    absolute_gap = abs(objective - problem.floor()) + EPS * size
    if not absolute_gap <= NEGLIGIBLE * size and not hessian.refusal(problem.maps, problem.size):
        scales = scales.lowered_to(size, problem)
        scales = replace(scales, objective=min(scales.objective, MOST_GUESSED * size or np.inf))
        for terms in _smoothings(problem, point, scales):
            absolute_gap = np.fmin(absolute_gap, _excess(problem, point, terms, inside, size))
            if absolute_gap <= GOOD_ENOUGH * size:
                break
    return Bound(objective, float(np.fmin(absolute_gap, np.inf)))


def _smoothings(problem: Composite, point: PrimalDual, scales: Scales) -> Iterator[list[Envelope]]:
    """At the natural steps t. Then at shorter ones, if some z is so large that a + tz loses a."""
    yield (terms := [Envelope(term, scales) for term in problem.terms])
    swamping = [
        1.0 if each.atom.smooth else np.max(np.abs(each.steps * z) / scales.arguments(each.term))
        for each, z in zip(terms, point.duals, strict=True)
    ]
    if max(swamping) > SWAMPED:
        yield [each.stiffened(max(k, 1.0)) for each, k in zip(terms, swamping, strict=True)]


def _excess(
    problem: Composite,
    point: PrimalDual,
    terms: Sequence[Envelope],
    inside: Sequence[Array],
    size: float,
) -> float:
    actual = [term.exact_argument(point.x) for term in problem.terms]
    starts = [each.start(a, z) for each, a, z in zip(terms, actual, point.duals, strict=True)]
    newton = Newton(terms, problem.size)
    at = newton.minimize(Position(terms, starts, problem.size), BALANCING_STEPS)[0]
    if not at.is_balanced:
        return np.inf
    if newton.hessian.met_collinearity:  # then ordinary sums are too rough to show an imbalance
        at = Position(terms, at.points, problem.size, exact=True)
        at = newton.minimize(at, BALANCING_STEPS)[0]
    gaps = sum(_gap(at, k, actual[k], inside[k]) for k in range(len(terms)))
    return gaps + _imbalance(newton, at, size) if at.is_balanced else np.inf


def _gap(at: Position, k: int, actual: Array, a: Array) -> float:
    """Term k's Fenchel–Young gap, with what rounding and infeasibility could add to it."""
    term, v, (u, z) = at.terms[k], at.points[k], at.pairs[k]
    at_a, at_u = domain.values(term.term, a), domain.values(term.term, u)
    gap = np.abs(at_a - at_u - np.sum(z * (a - u), axis=1)).sum()
    infeasibility = np.abs(np.sum(z * (actual - a), axis=1)).sum()
    # Errors in different entries are unrelated, so they add as squares.
    errors = term.rounding(v, z) * v
    if term.atom.smooth:  # z is the slope at a point within rounding of u, which is as good
        errors = EPS * np.abs(z * v) + term.rounding(v, z) * np.abs(a - u)
    rounding = EPS * np.abs([at_a, at_u]).sum() + np.linalg.norm(errors)
    return float(gap + infeasibility + rounding)


def _imbalance(newton: Newton, at: Position, size: float) -> float:
    """What the rounding left in ρ = Σ Aₖᵀzₖ could be worth.

    ρᵀM⁻¹ρ is ρ's squared length in a basis that is orthonormal for M, where nearly collinear
    columns cannot hide it. Along directions that curve, ρ is worth about that much. Along flat
    ones it is worth its length times a move as large as the objective.
    """
    curved, flat = (
        abs(at.gradient @ newton.hessian.solve(at.terms, at.points, at.gradient, damping))
        for damping in (0.0, 1.0)
    )
    return float(curved + np.sqrt(flat * size))
