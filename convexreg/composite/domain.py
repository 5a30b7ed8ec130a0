"""The value of terms at a point that may miss their domains by a hair."""

import numpy as np

from convexreg.atoms.eigenvalues import Semidefinite
from convexreg.composite.problem import Composite
from convexreg.composite.scales import Scales
from convexreg.composite.term import Term
from convexreg.core.arrays import EPS, Array

# A constraint may be missed by what this relative change of x would mend.
FEASIBILITY = 1e-9
# Or by so many roundings of its typical size, where x is 0.
ROUNDINGS_AT_ZERO = 64


def arguments(problem: Composite, x: Array, scales: Scales) -> list[Array] | None:
    """Each Aₖx + dₖ, moved to where fₖ is finite. None if that is further than is allowed."""
    found = []
    for term in problem.terms:
        argument, near = inside(term, x, scales)
        if not near:
            return None
        found.append(argument)
    return found


def inside(term: Term, x: Array, scales: Scales, share: float = FEASIBILITY) -> tuple[Array, bool]:
    """The argument moved to where f is finite, and whether this share of x could move it there."""
    argument = term.exact_argument(x)
    if not (outside := ~np.isfinite(term.atom.value(argument))).any():
        return argument, True
    moved = term.atom.moved_inside(argument, scales.steps(term))
    nearest, magnitudes = np.where(outside[:, None], moved, argument), term.magnitudes(x)
    if term.atom == Semidefinite():  # an eigenvalue moves every entry, even one that is 0
        magnitudes = magnitudes.max(axis=1, keepdims=True)
    allowed = share * magnitudes + ROUNDINGS_AT_ZERO * EPS * scales.arguments(term)
    return nearest, bool(np.all(np.abs(nearest - argument) <= allowed))


def values(term: Term, points: Array) -> Array:
    """c·f of each block, for points that are in the domain up to rounding."""
    return np.zeros(len(points)) if term.atom.indicator else term.weight * term.atom.value(points)


@np.errstate(all="ignore")
def objective(problem: Composite, x: Array) -> float:
    """∞ where x is infeasible."""
    inside = arguments(problem, x, Scales.of(problem).reaching(x))
    if inside is None:
        return np.inf
    return sum(
        (float(values(*pair).sum()) for pair in zip(problem.terms, inside, strict=True)), 0.0
    )
