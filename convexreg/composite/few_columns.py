"""A working set: a start for a problem with many variables, most of which are held at 0.

It solves on a few columns, with the others at 0. The blocks that then see no variable are idle:
their argument is fixed, and their dual point may be any subgradient there. A column stays out if
some choice of those cancels the gradient in it, and otherwise it enters.

Nothing rests on the result. The whole problem is still solved from it, and bounded.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexreg.composite import lagrangian
from convexreg.composite.envelope import Envelope
from convexreg.composite.problem import Composite, PrimalDual
from convexreg.composite.scales import Scales
from convexreg.composite.term import AffineMap, Term
from convexreg.core.arrays import Array

WORTHWHILE_FROM = 300  # variables
FIRST_SIZE = 40
GROWTH = 2  # columns that may enter, for each that is not 0
PRUNINGS = 6  # rounds that also drop the columns left at 0; after them the set only grows
# Past this share of the columns, a solve on them saves little.
LARGEST_SHARE = 0.45
# At this distance from its end, a solve already shows which columns are missing.
ROUGH = 3e-3
# Of Newton's method. A problem that needs more is probably infeasible on so few columns.
STEPS_IN_A_SOLVE = 150
# At such short steps, the dual point of a prox is a projection onto the subdifferential.
STIFFNESS = 1e6
# Blocks that share no column with their like need one pass, and a chain of differences tens.
BALANCING_PASSES = 100
# Relative to the typical sizes: what counts as 0, and a gradient that the last solve can deal with.
NEGLIGIBLE, FAINT_GRADIENT = 1e-10, 1e-7


def iterates(problem: Composite, always: Array, near: PrimalDual | None) -> Iterator[PrimalDual]:
    """The rounds on the whole problem. The columns `always` are never left out before them.

    near: the solution of a similar problem, as at the λ before along a path.
    """
    near = near and replace(near, iterations=0)
    start = _start(problem, always, near) or near
    for point in lagrangian.iterates(problem, start=start):
        yield replace(point, iterations=point.iterations + (start.iterations if start else 0))


@np.errstate(all="ignore")
def _start(problem: Composite, always: Array, near: PrimalDual | None) -> PrimalDual | None:
    # Kinks in differences alone leave no variable at 0, nor does a norm of them all, as max|wⱼ|.
    kinks = (
        term.map.single_entries[1]
        for term in problem.terms[1:]
        if not (
            term.atom.smooth or (term.atom.norm and term.shape[0] == 1 and term.atom.ranks <= 2)
        )
    )
    if problem.size < WORTHWHILE_FROM or sum(map(len, kinks)) < problem.size / 4:
        return None
    scales, zeros = Scales.of(problem), [np.zeros(term.shape) for term in problem.terms]
    point = near or PrimalDual(np.zeros(problem.size), zeros)
    chosen = _moved(point, scales)
    violators = _balanced(problem, scales, point, BALANCING_PASSES if near else 1)[1]
    warm = point.stationary
    for count in itertools.count():
        far_off = len(violators) > max(FIRST_SIZE, np.count_nonzero(point.x) / 2)
        if far_off and warm and count < PRUNINGS:
            chosen = _moved(point, scales)
        room = int(LARGEST_SHARE * problem.size) - chosen.sum()
        if room < min(len(violators), FIRST_SIZE):
            break
        entering = violators[: min(room, max(FIRST_SIZE, GROWTH * np.count_nonzero(point.x)))]
        chosen[entering] = chosen[always] = True
        if not chosen.any():
            break
        for latest in _solved(problem, chosen, point, warm):
            if warm and not _is_close(latest):
                return point
            point, violators = _balanced(problem, scales, latest, BALANCING_PASSES)
            violators, warm = violators[~chosen[violators]], _is_close(latest)
            if len(violators) and (point.x[entering].any() or not warm):
                break
        else:
            break
    return point if warm else None


def _is_close(point: PrimalDual) -> bool:
    return point.stationary or (point.distance <= ROUGH and not point.runaway)


def _moved(point: PrimalDual, scales: Scales) -> Array:
    sizes = np.abs(point.x / scales.variables)
    return sizes > NEGLIGIBLE * sizes.max()


def _touching(term: Term, chosen: Array) -> Array:
    """Which blocks see a chosen column."""
    return term.map.magnitudes.times(1.0 * chosen).reshape(term.shape).sum(axis=1) > 0


def _on_columns(term: Term, columns: Array) -> Term:
    seen = columns[columns < term.map.columns]
    return term.on(AffineMap(term.map.matrix[:, seen], term.map.offset))


def _solved(
    problem: Composite, chosen: Array, before: PrimalDual, warm: bool
) -> Iterator[PrimalDual]:
    """First roughly, and then to the end. `warm` says that `before` is nearly a solution."""
    columns = np.flatnonzero(chosen)
    busy = {k: _touching(term, chosen) for k, term in enumerate(problem.terms)}
    busy = {k: blocks for k, blocks in busy.items() if blocks.any()}
    terms = [_on_columns(problem.terms[k], columns).only(blocks) for k, blocks in busy.items()]
    known = PrimalDual(before.x[columns], [before.duals[k][blocks] for k, blocks in busy.items()])
    few = Composite(terms, len(columns))

    def widened(last: PrimalDual) -> PrimalDual:
        # The multipliers of a solve that was infeasible grow without limit, and mean nothing here.
        x, duals = np.zeros(problem.size), [z * warm for z in before.duals]
        x[columns] = last.x
        for (k, blocks), z in zip(busy.items(), last.duals, strict=True):
            duals[k][blocks] = z
        return replace(last, x=x, duals=duals, iterations=before.iterations + last.iterations)

    rough = True
    for count, last in enumerate(
        lagrangian.iterates(few, STEPS_IN_A_SOLVE, known if warm else None)
    ):
        if rough and count and _is_close(last) and not last.stationary:
            rough = False
            yield widened(last)
    yield widened(last)


def _balanced(
    problem: Composite, scales: Scales, point: PrimalDual, passes: int
) -> tuple[PrimalDual, Array]:
    """With better dual points for the idle blocks, and the KKT violators, worst first."""
    moved = _moved(point, scales)
    duals, sizes = [z.copy() for z in point.duals], scales.variables * ~moved
    gradient, idle = np.zeros(problem.size), {}
    for k, term in enumerate(problem.terms):
        blocks = ~_touching(term, moved)
        if k and term.width > 1 and not (term.atom.smooth or term.atom.indicator):
            blocks |= _touching(term, ~moved)  # as in (Σ|wⱼ|)², where the zeros have a choice too
        if k and blocks.any() and not term.atom.smooth:
            idle[k] = (
                blocks,
                _Idle(term.only(blocks), duals[k][blocks], point.x * moved, scales, sizes),
            )
        elif blocks.any() and (term.atom.smooth or not point.iterations):
            offset = term.map.offset.reshape(term.shape)
            duals[k][blocks] = Envelope(term, scales).pair(offset).z[blocks]
        gradient += term.map.transposed_times(duals[k].ravel(), problem.size)
    for count in range(passes):
        extrapolated = gradient + sum(
            each.extrapolate(count / (count + 3)) for _, each in idle.values()
        )
        gradient = extrapolated.copy()
        for _, each in idle.values():
            gradient += each.descend(gradient)
        if not np.abs((gradient - extrapolated) * sizes).max() > NEGLIGIBLE * scales.objective:
            break
    for k, (blocks, each) in idle.items():
        duals[k][blocks] = each.z
    violations = np.abs(gradient * sizes)
    order = np.argsort(-violations, kind="stable")
    return replace(point, duals=duals), order[violations[order] > FAINT_GRADIENT * scales.objective]


class _Idle:
    """Accelerated projected gradient steps on a term's dual point, to lower Σ(gradientⱼ·sizeⱼ)²."""

    def __init__(self, term: Term, z: Array, x: Array, scales: Scales, sizes: Array) -> None:
        self.map, self.squares, self.z = term.map, sizes**2, z
        self._before = z
        self.term = Envelope(term, scales).stiffened(STIFFNESS)
        self.argument = term.atom.moved_inside(term.argument(x), self.term.steps)
        entries = term.map.magnitudes
        self.is_free = entries.times(np.abs(x)).reshape(term.shape) == 0
        crowding = self.squares * entries.transposed_times(np.ones(entries.rows), len(sizes))
        curvatures = entries.times(crowding).reshape(term.shape).max(axis=1, keepdims=True)
        self.lengths = np.where(curvatures > 0, 1 / curvatures, 0.0)

    def extrapolate(self, momentum: float) -> Array:
        """Goes on in the direction of the last step. Returns what that adds to the gradient."""
        ahead, self._before = self.z + momentum * (self.z - self._before), self.z
        return self._move_to(ahead)

    def descend(self, gradient: Array) -> Array:
        """One step. Returns what it adds to the gradient."""
        slope = self.map.times(self.squares * gradient).reshape(self.z.shape)
        wanted = self.term.start(self.argument, self.z - self.lengths * slope)
        return self._move_to(np.where(self.is_free, self.term.pair(wanted).z, self.z))

    def _move_to(self, z: Array) -> Array:
        change, self.z = z - self.z, z
        return self.map.transposed_times(change.ravel(), len(self.squares))
