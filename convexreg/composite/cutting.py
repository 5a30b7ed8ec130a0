"""Kelley's cutting planes, for a problem in which some atoms have no prox.

Each such f is replaced by the largest of its tangents so far. That is a relaxation, so its lower
bound holds for the problem too. Each round solves it, and adds the tangents at its solution.

Kelley (1960), "The cutting-plane method for solving convex programs".
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.atoms.epigraph import Epigraph
from convexreg.atoms.interval import Interval
from convexreg.atoms.linear import Linear
from convexreg.composite import lagrangian
from convexreg.composite.problem import Composite, PrimalDual
from convexreg.composite.scales import Scales
from convexreg.composite.term import AffineMap, Term
from convexreg.core.arrays import Array, dense
from convexreg.core.errors import NotApplicableError

# The rounds that it needs grow with the square of an atom's width, and each costs a solve.
MAX_WIDTH, MAX_VARIABLES = 20, 200
MAX_ROUNDS = 600
# The tangents are close enough when f is this little above them, relative to its size.
CLOSE = 1e-11


class Relaxed(NamedTuple):
    problem: Composite  # with tangents in place of the opaque terms, and a variable for each height
    solution: PrimalDual  # of that problem
    point: PrimalDual  # the same, for the problem as it was given


def applies(problem: Composite) -> bool:
    return any(term.atom.opaque for term in problem.terms)


def refusal(problem: Composite) -> str | None:
    widest = max(term.width - term.atom.indicator for term in problem.terms if term.atom.opaque)
    if widest <= MAX_WIDTH and problem.size <= MAX_VARIABLES:
        return None
    return (
        f"an atom with no prox may have at most {MAX_WIDTH} entries, in a problem of at most "
        f"{MAX_VARIABLES} variables; here there are {widest} and {problem.size}"
    )


def minimize(problem: Composite, limit: int = MAX_ROUNDS) -> Relaxed:
    if reason := refusal(problem):
        raise NotApplicableError(reason)
    scales, size, models = Scales.of(problem), problem.size, {}
    for k, term in enumerate(problem.terms):
        if term.atom.opaque:
            models[k] = _Tangents(term, size, scales)
            size += models[k].new_variables
    costs = [term for model in models.values() for term in model.cost]
    found = None
    for count in range(1, limit + 1):  # noqa: B007
        terms = [models[k].term() if k in models else t for k, t in enumerate(problem.terms)]
        relaxed = Composite([*terms, *costs], size)
        *_, found = lagrangian.iterates(relaxed, start=_continued(found, relaxed))
        if not (cuts := sum(model.cut_at(found.x) for model in models.values())):
            break
    assert found is not None
    duals = [models[k].dual(z) if k in models else z for k, z in enumerate(found.duals)]
    point = PrimalDual(found.x[: problem.size], duals[: len(terms)], count, not cuts)
    return Relaxed(relaxed, found, point)


def _continued(found: PrimalDual | None, relaxed: Composite) -> PrimalDual | None:
    if found is None or found.runaway:
        return None
    pairs = zip(found.duals, relaxed.terms, strict=True)
    return replace(found, duals=[np.pad(z, [(0, t.shape[0] - len(z)), (0, 0)]) for z, t in pairs])


class _Tangents:
    """f(u) ≤ h for each block (u, h). A term that is not a constraint gets h as a new variable."""

    def __init__(self, term: Term, first_free: int, scales: Scales) -> None:
        self.given, blocks = term, term.shape[0]
        self.new_variables = 0 if term.atom.indicator else blocks
        self.atom = term.atom.atom if isinstance(term.atom, Epigraph) else term.atom
        matrix = dense(term.map.widened(first_free + self.new_variables).matrix)
        self.matrix = matrix.reshape(*term.shape, -1)
        self.offset, self.cost = term.map.offset.reshape(term.shape), []
        if self.new_variables:
            heights = AffineMap.selection(first_free + np.arange(blocks))
            self.matrix = np.concatenate([self.matrix, dense(heights.matrix)[:, None]], axis=1)
            self.offset = np.pad(self.offset, [(0, 0), (0, 1)])
            self.cost = [Term(Linear(), heights, term.weight)]
        self.blocks, self.levels = np.zeros(0, dtype=int), np.zeros(0)
        self.normals = np.zeros((0, self.offset.shape[1]))
        # Tangents on every side keep the first relaxation from falling without end.
        sizes = scales.arguments(term)[:, : self.normals.shape[1] - 1]
        axes = np.eye(sizes.shape[1])
        for direction in np.vstack([axes, -axes]):
            self._add(sizes * direction, np.arange(blocks))

    def term(self) -> Term:
        rows = np.einsum("ce,cex->cx", self.normals, self.matrix[self.blocks])
        offset = np.sum(self.normals * self.offset[self.blocks], axis=1) + self.levels
        return Term(Interval(high=0.0), AffineMap(sparse.csr_array(rows), offset))

    def cut_at(self, x: Array) -> int:
        """Adds the tangents that rule x out, and counts them."""
        argument = self.matrix @ x[: self.matrix.shape[2]] + self.offset
        values, heights = self.atom.value(argument[:, :-1]), argument[:, -1]
        chosen = np.flatnonzero(values - heights > CLOSE * np.abs([values, heights]).mean())
        if len(chosen):
            self._add(argument[:, :-1], chosen)
        return len(chosen)

    def dual(self, z: Array) -> Array:
        """The given term's dual point, from the multipliers of the tangents."""
        total = np.zeros(self.offset.shape)
        np.add.at(total, self.blocks[: len(z)], z * self.normals[: len(z)])
        return total[:, : self.given.width]

    def _add(self, u: Array, chosen: Array) -> None:
        atom, u = self.atom.for_blocks(chosen), u[chosen]
        slopes = atom.subgradient(u)
        self.blocks = np.r_[self.blocks, chosen]
        self.normals = np.vstack([self.normals, np.column_stack([slopes, -np.ones(len(u))])])
        self.levels = np.r_[self.levels, atom.value(u) - np.sum(slopes * u, axis=1)]
