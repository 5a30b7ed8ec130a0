"""The value, subgradient, prox and conjugate of  P(w) = min over own of Σ terms(w, own).

Where there is no formula, each is a small problem of its own, solved by
the augmented Lagrangian method.
"""

from typing import Any

import numpy as np

from convexreg.atoms.interval import Interval
from convexreg.atoms.linear import Linear
from convexreg.atoms.square import Square
from convexreg.composite import cutting, domain, lagrangian
from convexreg.composite.problem import Composite, PrimalDual
from convexreg.composite.scales import Scales
from convexreg.composite.term import AffineMap, Term
from convexreg.core.arrays import EPS, Array
from convexreg.core.errors import ConvergenceError

# A subgradient often lies on the edge of the conjugate's domain, and rounding may put it outside.
# Drawn in by this share it is inside, and the value moves by no more than that share of zᵀw.
INWARD = 1e-12
# A prox is v less a slope. What is left of an entry at this share of it is the rounding of a 0.
PROX_ROUND_OFF = 4 * EPS
# At so many times its typical size, a variable has left the slopes few digits.
FAR = 1e9


def minimize(problem: Composite) -> PrimalDual:
    if cutting.applies(problem):
        return cutting.minimize(problem).point
    return lagrangian.minimize(problem)


def value(penalty: Composite, w: Array) -> float:
    """P(w), which is ∞ outside its domain."""
    if penalty.size == len(w):
        return domain.objective(penalty, w)
    found = minimize(_at(penalty, w))
    least = -np.inf if found.runaway else domain.objective(penalty, np.r_[w, found.x[len(w) :]])
    if np.isfinite(least):
        _require_stationary(found, "value")
    return least


def completed(penalty: Composite, w: Array) -> Array:
    """w, followed by the best values of the other variables."""
    return np.r_[w, minimize(_at(penalty, w)).x[len(w) :]]


def subgradient(penalty: Composite, w: Array) -> Array:
    """The multiplier of the constraint that holds the first variables at w."""
    if value(penalty, w) == np.inf:
        raise ValueError(f"The penalty has no subgradient at w={w}, which is outside its domain.")
    found = minimize(_at(penalty, w))
    _require_stationary(found, "subgradient")
    return -found.duals[0][:, 0] + 0.0


def prox(penalty: Composite, v: Array, t: Any) -> Array:
    """argmin ½‖w − v‖² + t·P(w), for t > 0. An entrywise P may have a t for each entry."""
    if penalty.has_prox:
        return penalty.prox(v, t)
    if penalty.layers and not cutting.applies(penalty):
        return penalty.layers.prox(v, t)
    if penalty.entrywise:
        return penalty.entrywise.prox(v[:, None], np.broadcast_to(t, v.shape)[:, None])[:, 0]
    distance = Term(Square(), _minus(v), 0.5)
    terms = [distance, *(term.scaled(t) for term in penalty.terms)]
    found = minimize(Composite(terms, penalty.size))
    _require_stationary(found, "prox")
    w = found.x[: len(v)]
    return np.where(np.abs(w) <= PROX_ROUND_OFF * np.abs(v), 0.0, w)


def conjugate(penalty: Composite, z: Array) -> float:
    """sup zᵀw − P(w)."""
    if (direct := penalty.conjugate(z)) == np.inf:
        return penalty.conjugate((1 - INWARD) * z)
    return conjugate_at(penalty, z)[0] if np.isnan(direct) else direct


def conjugate_at(penalty: Composite, z: Array) -> tuple[float, Array]:
    """The conjugate, and the x that attains it."""
    found = minimize(_tilted(penalty, (1 - INWARD) * z))
    tilted = _tilted(penalty, z)
    if found.runaway or _falls_along(tilted, found.x):
        return np.inf, found.x
    _require_stationary(found, "conjugate")
    return 0.0 - domain.objective(tilted, found.x), found.x


def _falls_along(problem: Composite, x: Array) -> bool:
    """Whether x is so far out that rounding stopped the method, on a line that is still falling."""
    if not np.any(np.abs(x) > FAR * Scales.of(problem).variables):
        return False
    here, beyond = (domain.objective(problem, k * x) for k in (1, 2))
    return bool(beyond < 1.5 * here < 0)


def _tilted(penalty: Composite, z: Array) -> Composite:
    return Composite([*penalty.terms, Term(Linear(), AffineMap(-z[None, :]))], penalty.size)


def least(problem: Composite) -> float:
    """The least value over all the variables: ∞ if none is feasible, and −∞ if there is no end."""
    return value(problem, np.zeros(0)) if problem.terms else 0.0


def _at(penalty: Composite, w: Array) -> Composite:
    held = [Term(Interval(0.0, 0.0), _minus(w))] if len(w) else []
    return Composite([*held, *penalty.terms], penalty.size)


def _minus(v: Array) -> AffineMap:
    """x ↦ w − v."""
    return AffineMap(AffineMap.identity(len(v)).matrix, -v)


def _require_stationary(found: PrimalDual, operation: str) -> None:
    if not found.stationary:
        raise ConvergenceError(
            f"The {operation} of this penalty has no formula, and {found.iterations} Newton steps "
            "did not find it. Check that the penalty's constraints can be met."
        )
