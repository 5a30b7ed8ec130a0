"""Takes a solver's point to full precision: finds the active set and solves on it by Newton.

As in Stellato et al. (2020), "OSQP: an operator splitting solver for quadratic programs", and here
on curved cones too.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from convexreg.conic.faces import ActiveSet, LocalModel
from convexreg.conic.factorization import Damped, SparseLDL, factorizations
from convexreg.conic.program import ConePoint, ConeProgram
from convexreg.core.arrays import EPS, TINY, Array, Matrix

_SOLVED = 1e-11
_MANY_INEQUALITIES, _MANY_CHANGES = 500, 100
_NEWTON_STEPS = 90  # on all faces together; a search that needs more seldom ends well
_CHEAP = 100_000  # entries times steps: any polish may spend so much, however brief the solve
_SURVIVES = 1e-6  # of a random push: more than damping leaves outside the null space
_STILL_MOVING = 1e-12  # a last refinement step above this calls for a better factorization
_SMALL_SHARE = 1e-3  # of the largest entry: the size that an entry at 0 is measured by
_MULTIPLIER_WEIGHT = 1e-3  # multipliers settle some digits later than the point does
_SETTLED = 1e-10  # Newton's method squares the error, so the next step would be rounding
_STALLED = 1e-7  # a step that has stopped shrinking below this is rounding, magnified


@dataclass(frozen=True)
class Polished:
    point: ConePoint
    _system: _System
    on_flat_face: bool  # of an exponential cone, which leaves more room than `_system` knows of

    def moves_freely(self, columns: Array) -> bool:
        """Whether these variables can change while the point stays optimal."""
        system = self._system
        while True:
            push = np.zeros(system.matrix.shape[0])
            push[columns] = np.random.default_rng(0).standard_normal(len(columns))
            # Damping times the damped inverse keeps only the null space, when applied often.
            for _ in range(4):
                push = system.damped.solve(system.damped.damping * push)
            moves = bool(np.abs(push[columns]).max() > _SURVIVES)
            if not moves or not system.sharpen():
                return moves


class _System:
    """The optimality conditions on one face, in the unknowns (x, τ, held z)."""

    def __init__(self, program: ConeProgram, A: Matrix, model: LocalModel, ldl: SparseLDL) -> None:
        self.n, self.held = len(program.c), model.held
        self.first_z = self.n + model.ray_count
        self.matrix = self._assemble(program, A, model)
        size = self.matrix.shape[0]
        self.right = np.r_[-program.c, np.zeros(model.ray_count), program.b[model.held]]
        self.rays = [(rows, self.n + index, values) for rows, index, values in model.rays]
        self._factorizations = factorizations(self.matrix, self.first_z, ldl)
        self.damped = Damped(lambda right: np.full(size, np.nan), 0.0)
        self.sharpen()

    def _assemble(self, program: ConeProgram, A: Matrix, model: LocalModel) -> Matrix:
        """A call of its own, so that the lists of entries are freed before the factorization."""
        place = self.first_z + np.cumsum(model.held) - 1
        kept, P = model.held[A.row], program.P.tocoo()
        coupling = [(place[A.row[kept]], A.col[kept], A.data[kept])]
        coupling += [(place[rows], self.n + index, values) for rows, index, values in model.rays]
        entries = [(P.row, P.col, P.data), *coupling, *((j, i, v) for i, j, v in coupling)]
        entries += [(place[i], place[j], -values) for i, j, values in model.compliance]
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        size = self.first_z + int(model.held.sum())
        return sparse.csc_array((values, (rows, columns)), shape=(size, size))

    def sharpen(self) -> bool:
        """Moves on to a more accurate factorization, if there is one."""
        self.damped, before = next(self._factorizations, self.damped), self.damped
        return self.damped is not before

    def refine(self, point: ConePoint, s: Array) -> tuple[ConePoint, bool]:
        """The solution nearest to `point`, and whether there is one."""
        unknowns = np.r_[point.x, np.zeros(self.first_z - self.n), point.z[self.held]]
        for rows, index, values in self.rays:
            np.add.at(unknowns, index, values * s[rows])
        last = np.inf
        for _ in range(40):
            step = self.damped.solve(self.right - self.matrix @ unknowns)
            unknowns += step
            size = np.abs(step).max()
            if not size < 0.9 * last or size <= EPS**2 * np.abs(unknowns).max():
                break
            last = size
        terms = abs(self.matrix) @ np.abs(unknowns) + np.abs(self.right)
        residual = np.abs(self.right - self.matrix @ unknowns)
        z = np.zeros(len(self.held))
        z[self.held] = unknowns[self.first_z :]
        solved = np.all(residual <= _SOLVED * terms + EPS * max(terms.max(), EPS))
        x = unknowns[: self.n]
        crawling = np.abs(step[: self.n]).max() > _STILL_MOVING * np.abs(x).max()
        # A huge step means that the face is wrong, which no factorization would mend.
        lost = np.abs(x).max() > 1e4 * (np.abs(point.x).max() + 1)
        if (crawling or not solved) and not lost and self.sharpen():
            return self.refine(point, s)
        return ConePoint(x, z), bool(solved)


def polish(program: ConeProgram, start: ConePoint, iterations: float = np.inf) -> Polished | None:
    """A point that meets the optimality conditions to rounding, or None.

    iterations: of the solve. A search that costs more than those is given up.
    """
    if program.cones.semidefinite or program.cones.general_power:
        return None
    cones, s = program.cones, program.b - program.A @ start.x
    z = start.z.copy()
    z[cones.inequalities] *= _balance(s[cones.inequalities], z[cones.inequalities])
    first, most = ActiveSet.near(cones, s, z), max(iterations, _CHEAP / (program.entries + 1))
    steps = iter(range(int(min(most, 2 * _NEWTON_STEPS))))
    if polished := _search_faces(program, first, start, steps):
        return polished
    # Constraints can bind with multipliers that are all small, as under a tiny budget.
    second = ActiveSet.near(
        cones, s, start.z / (np.abs(start.z[cones.zero :]).max(initial=0) or 1.0)
    )
    if not second.changes_from(first) or next(steps, None) is None:
        return None
    return _search_faces(program, second, start, steps)


def _balance(s: Array, z: Array) -> float:
    """The factor that makes a typical multiplier as large as a typical slack.

    Among many slacks some are small by chance, and would otherwise pass for zeros.
    """
    held = z > s
    if len(s) < _MANY_INEQUALITIES or held.all() or not held.any():
        return 1.0
    return float(np.clip(np.median(s[~held]) / np.median(z[held]), 1e-6, 1.0))


def _search_faces(
    program: ConeProgram, face: ActiveSet, start: ConePoint, steps: Iterator[int]
) -> Polished | None:
    A, sizes = program.A.tocoo(), abs(program.A)
    seen: set[bytes] = set()
    most, before = program.cones.nonneg, np.inf
    steps = itertools.islice(steps, _NEWTON_STEPS)
    for _ in range(30 if A.nnz < 1e5 else 12):
        point, system, solved = _solve_on_face(program, A, face, start, steps)
        if not np.isfinite(np.r_[point.x, point.z]).all():
            return None
        x_size = np.abs(point.x) + _SMALL_SHARE * np.abs(start.x).max()
        s_size = sizes @ x_size + np.abs(program.b) + TINY
        dual_terms = sizes.T @ np.abs(point.z) + np.abs(program.P @ point.x) + np.abs(program.c)
        z_size = 1 / (
            sizes @ (1 / (dual_terms + _SMALL_SHARE * EPS * dual_terms.max() + TINY)) + TINY
        )
        following = face.corrected(program.b - program.A @ point.x, point.z, s_size, z_size, most)
        if not (changes := following.changes_from(face)):
            x = _without_noise(point.x)
            middles = program.cones.exponential[:, 1]
            flat = np.any((program.b - program.A @ x)[middles] <= _SOLVED * s_size[middles])
            return Polished(ConePoint(x, point.z), system, bool(flat)) if solved else None
        if not solved and changes > max(_MANY_CHANGES, 2 * before):
            collections.deque(steps, 0)  # each face is worse than the last, from any start
        before = changes
        if next(steps, None) is None:
            return None
        if following.key() in seen:  # changing everything at once can cycle
            if most == 1:
                return None
            most, seen = 1, set()
        seen.add(face.key())
        face = following
        if solved and face.curved:
            start = point
    return None


def _solve_on_face(
    program: ConeProgram, A: Matrix, face: ActiveSet, point: ConePoint, steps: Iterator[int]
) -> tuple[ConePoint, _System, bool]:
    """A flat face takes one linear solve, a curved one a few, which use up `steps`."""
    last, ldl = np.inf, SparseLDL()
    for count in range(25):
        s = program.b - program.A @ point.x
        system = _System(program, A, face.model(s, point.z), ldl)
        following, solved = system.refine(point, s)
        if not face.curved or not solved:
            return following, system, solved
        # Where more inequalities bind than are needed, their multipliers drift, and may.
        curved = slice(program.cones.inequalities.stop, None)
        change = max(
            _relative_change(point.x, following.x),
            _MULTIPLIER_WEIGHT * _relative_change(point.z[curved], following.z[curved]),
        )
        point = following
        if change < _SETTLED or (count > 2 and last / 2 < change < _STALLED):
            return point, system, True
        if (count > 5 and change > last) or next(steps, None) is None:
            break
        last = change
    return point, system, False


def _relative_change(old: Array, new: Array) -> float:
    return float(np.abs(new - old).max() / (np.abs(new).max() + TINY))


def _without_noise(x: Array) -> Array:
    """In a scaled program, an entry at the rounding level of the largest is a zero."""
    return np.where(np.abs(x) <= 100 * EPS * np.abs(x).max(), 0.0, x)
