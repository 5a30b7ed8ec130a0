"""The subgradients zₖ of the terms at a point x that come nearest to the balance Σ Aₖᵀzₖ = 0.

A very short proximal step from x moves along the least of those sums, and its dual point is the z
that is wanted. The step also takes x onto any kink or bound that it misses by a hair, as a solver's
answer does, and that move would count as an imbalance. So a second step follows.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convexreg.atoms.square import Square
from convexreg.composite import AffineMap, Composite, PrimalDual, Term, lagrangian
from convexreg.composite.entrywise import Blocks
from convexreg.core.arrays import EPS, Array

# Where all the terms' slopes vanish, as at an exact fit, this share of those at w = 0 is rounding.
_ROUNDING = 1e-8
# Slopes like exp's are astronomical at w = 0, so they count as if they grew linearly from here.
_NEARBY = 1e-3


class Balance(NamedTuple):
    x: Array  # the point, with the best values of any variables beyond those that were given
    moved: Array  # the same, after the two steps
    duals: list[Array]  # a z for each term, shaped like its argument
    residual: Array  # Σ Aₖᵀzₖ, for each given variable
    forces: Array  # Σ |Aₖ|ᵀ|zₖ|: the size of what that sum is made of
    sizes: Array  # of the given variables
    usual: Array  # the forces away from this point
    converged: bool  # whether the steps did; if not, better subgradients may exist

    @property
    def violations(self) -> Array:
        return np.abs(self.residual) / self.forces


def balance(problem: Composite, x: Array, sizes: Array, tol: float) -> Balance:
    """x may leave out the last variables. A step moves xⱼ by about tol·sizes[j] at most."""
    count, terms = len(x), problem.terms
    start = np.r_[x, np.zeros(problem.size - count)]
    plain = [term.map.columns <= count for term in terms]
    duals = [_slopes(term, start) * known for term, known in zip(terms, plain, strict=True)]
    at_zero = _forces(problem, [_slopes(term, 0 * start) for term in terms])[:count]
    nearby = _forces(problem, [_slopes(term, (1 - _NEARBY) * start) for term in terms])[:count]
    at_zero = np.where(nearby > 0, np.minimum(at_zero, nearby / _NEARBY), at_zero)
    at_one = _forces(problem, [_slopes(term, np.resize(sizes, len(start))) for term in terms])
    usual = np.where(at_zero > 0, at_zero, at_one[:count])
    floor = _ROUNDING * usual + np.finfo(float).tiny
    kinked = [k for k, term in enumerate(terms) if not (plain[k] and term.atom.smooth)]
    moved, noise, converged = start, np.zeros(count), True
    if kinked:
        smooth = [z * (k not in kinked) for k, z in enumerate(duals)]
        forces = np.maximum(_forces(problem, duals)[:count], floor / tol)
        steps = tol * sizes / np.maximum(forces, _ROUNDING * np.max(forces * sizes) / sizes)
        noise = 16 * EPS * np.maximum(np.abs(x), sizes) / steps  # the rounding of x, as a slope
        gradient = _pushed(problem, smooth)[:count]
        for _ in range(2):
            target = moved[:count] - steps * gradient
            found = _step([terms[k] for k in kinked], problem.size, target, steps, sizes)
            moved, converged = found.x, converged and found.stationary
        for k, z in zip(kinked, found.duals, strict=True):
            duals[k] = z
    residual, forces = _pushed(problem, duals)[:count], _forces(problem, duals)[:count] + floor
    residual = np.where(np.abs(residual) <= noise, 0.0, residual)
    return Balance(np.r_[x, moved[count:]], moved, duals, residual, forces, sizes, usual, converged)


def _slopes(term: Term, x: Array) -> Array:
    slopes = term.weight[:, None] * term.atom.subgradient(term.exact_argument(x))
    return np.where(np.isfinite(slopes), slopes, 0.0)


def _pushed(problem: Composite, duals: list[Array]) -> Array:
    pairs = zip(problem.terms, duals, strict=True)
    return np.sum([t.map.transposed_times(z.ravel(), problem.size) for t, z in pairs], axis=0)


def _forces(problem: Composite, duals: list[Array]) -> Array:
    pairs = zip(problem.terms, duals, strict=True)
    parts = [t.map.magnitudes.transposed_times(np.abs(z).ravel(), problem.size) for t, z in pairs]
    return np.sum(parts, axis=0)


def _step(terms: list[Term], size: int, target: Array, steps: Array, sizes: Array) -> PrimalDual:
    """The least of Σ terms + Σ(xⱼ − targetⱼ)²/2stepsⱼ, and its dual point."""
    blocks = Blocks.of(terms[0]) if len(terms) == 1 and size == len(target) else None
    if blocks and blocks.atom.separable and len(np.unique(blocks.columns)) == blocks.columns.size:
        # One function for each coefficient, as in the lasso: its prox does it, at any size.
        atom, weight, columns, factors, offsets = blocks
        u, z = atom.split(blocks.argument(target), steps[columns] * weight * factors**2)
        x = target.copy()
        x[columns] = (u - offsets) / factors
        return PrimalDual(x, [weight * z], stationary=True)
    # The method takes each variable's scale from the first term, and a target may be mere rounding.
    # Two squares, a size to either side of it, add up to the same one and a constant.
    away = np.copysign(sizes, target)
    same = AffineMap.identity(len(target)).matrix
    near = [Term(Square(), AffineMap(same, k * away - target), 0.25 / steps) for k in (-1, 1)]
    found = lagrangian.minimize(Composite([*near, *terms], size))
    return replace(found, duals=found.duals[2:])
