"""The augmented Lagrangian method, for any sum of terms Σ cₖ·fₖ(Aₖx + dₖ).

Each round minimizes Σ envelopeₖ(Aₖx + dₖ + tₖzₖ) over x by Newton's method, and takes the
envelopes' gradients as the next dual point z. Shorter steps t make the rounds converge faster and
each round harder, so t starts at its natural size and shrinks. The prox of each term is used as it
is, so zeros and active constraints come out exact.

Rockafellar (1976), "Augmented Lagrangians and applications of the proximal point algorithm in
convex programming". The Newton steps are semismooth, as in Li, Sun and Toh (2018), "A highly
efficient semismooth Newton augmented Lagrangian method for solving Lasso problems".
"""

from collections.abc import Iterator, Sequence

import numpy as np

from convexreg.composite import domain, hessian
from convexreg.composite.envelope import Envelope
from convexreg.composite.newton import Newton, Position
from convexreg.composite.problem import Composite, PrimalDual
from convexreg.composite.scales import Scales
from convexreg.core.arrays import EPS, Array
from convexreg.core.errors import NotApplicableError

MAX_STEPS = 2000  # of Newton's method; hard problems take a few hundred
MAX_ROUNDS, STEPS_IN_A_ROUND = 100, 100
# Beyond this, v = Ax + d + tz has hardly a digit of z left.
MAX_STIFFNESS = 1e13
# Arguments below this share of their usual size are too near their rounding to be told from 0.
SMALLEST_SHARE = 1e-12
# A round ends when a Newton step promises this share of what the dual point has just moved.
INEXACTNESS = 1e-2
# A round that leaves more than this share of the distance from Ax + d to u asks for shorter steps.
GOOD_PROGRESS = 0.03
# They shrink faster after a round that took few Newton steps.
FEW_STEPS, FAST, SLOWLY = 3, 10, 4
# That distance is rounding, relative to what Ax + d is made of.
RESOLVED = 4 * EPS
# Below this distance, rounds that make no progress have met the rounding of some prox.
NEARLY_RESOLVED = 1e-11
# A variable this many times its typical size is on its way to ∞.
RUNAWAY = 1e30


def minimize(problem: Composite) -> PrimalDual:
    *_, last = iterates(problem)
    return last


def iterates(
    problem: Composite, limit: int = MAX_STEPS, start: PrimalDual | None = None
) -> Iterator[PrimalDual]:
    """The point after each round. `limit` counts Newton steps."""
    if reason := hessian.refusal(problem.maps, problem.size):
        raise NotApplicableError(reason)
    rounds = _Rounds(problem, start)
    distance, stalls = np.inf, 0
    for _ in range(MAX_ROUNDS):
        before, previous = rounds.newton.steps, distance
        with np.errstate(all="ignore"):
            finished = rounds.advance(min(STEPS_IN_A_ROUND, limit - before))
            distance, x = rounds.distance(), rounds.snapped()
        if rounds.newton.steps < limit and rounds.rescale():
            yield PrimalDual(x, rounds.duals, rounds.newton.steps)
            distance, stalls = np.inf, 0
            continue
        steps, stalls = rounds.newton.steps, stalls + 1 if distance > previous / 2 else 0
        near = distance <= NEARLY_RESOLVED
        stuck = stalls >= 2 and (near or rounds.stiffness >= rounds.stiffest())
        stationary = near and (stuck or (finished and distance <= RESOLVED))
        runaway = not np.all(np.abs(x) <= RUNAWAY * rounds.scales.variables)
        yield PrimalDual(x, rounds.duals, steps, stationary and not runaway, runaway, distance)
        if stationary or stuck or runaway or steps >= limit or not np.isfinite(distance):
            return
        if finished and distance > GOOD_PROGRESS * previous and not (near and stalls):
            rounds.stiffen(FAST if steps - before <= FEW_STEPS else SLOWLY)


class _Rounds:
    """What one round hands to the next."""

    def __init__(self, problem: Composite, start: PrimalDual | None) -> None:
        start = start or PrimalDual(
            np.zeros(problem.size), [np.zeros(t.shape) for t in problem.terms]
        )
        self.problem = problem
        self._scale_by(Scales.of(problem))
        self.sizes = [self.scales.arguments(term) for term in problem.terms]
        self.x, self.duals = start.x, start.duals
        self.arguments = [term.argument(self.x) for term in problem.terms]

    def _scale_by(self, scales: Scales, steps: int = 0) -> None:
        self.scales, self.stiffness = scales, 1.0
        self.terms = [Envelope(term, scales) for term in self.problem.terms]
        self.newton = Newton(self.terms, self.problem.size)
        self.newton.steps = steps

    @np.errstate(all="ignore")
    def rescale(self) -> bool:
        """Whether the objective's size had to be guessed again, as a steep loss came down.

        Beside the first guess, any slope that is left would pass for rounding.
        """
        if not any(each.atom.smooth and not each.atom.quadratic for each in self.terms):
            return False
        reached = zip(self.problem.terms, self.pairs, strict=True)
        size = sum(float(np.abs(domain.values(term, u)).sum()) for term, (u, _) in reached)
        lowered = self.scales.lowered_to(size, self.problem)
        if changed := lowered is not self.scales:
            self._scale_by(lowered, self.newton.steps)
        return changed

    def stiffen(self, factor: float) -> None:
        self.stiffness = min(self.stiffness * factor, self.stiffest())
        self.terms = [each.stiffened(self.stiffness) for each in self.terms]

    def stiffest(self) -> float:
        """Arguments far below their usual size, as under a tiny budget, leave z more digits."""
        pairs = zip(self.terms, self.sizes, strict=True)
        shares = [
            np.max(each.map.magnitudes.times(np.abs(self.x)) / size.ravel())
            for each, size in pairs
            if not each.atom.smooth
        ]
        return MAX_STIFFNESS / float(np.clip(max(shares, default=1.0), SMALLEST_SHARE, 1))

    def advance(self, limit: int) -> bool:
        """One round. False if Newton's method needed more than `limit` steps."""
        known = zip(self.terms, self.arguments, self.duals, strict=True)
        start = Position(self.terms, [each.start(a, z) for each, a, z in known], len(self.x))
        at, delta, finished = self.newton.minimize(start, limit, self._enough)
        self.x = self.x + delta
        moved = zip(self.terms, self.arguments, strict=True)
        self.arguments = [self._advanced(each, a, delta) for each, a in moved]
        self.pairs, self.duals = at.pairs, [z for _, z in at.pairs]
        return finished

    def distance(self) -> float:
        """The largest |Ax + d − u|, relative to the size of what it is made of."""
        share = np.clip(np.max(np.abs(self.x) / self.scales.variables), EPS, 1)
        distances = [0.0]
        for each, a, size, (u, z) in zip(
            self.terms, self.arguments, self.sizes, self.pairs, strict=True
        ):
            if not each.atom.smooth:
                made_of = each.term.magnitudes(self.x) + np.abs(each.steps * z) + share * size
                distances.append(np.max(np.abs(a - u) / made_of))
        return float(np.max(distances))

    def snapped(self) -> Array:
        """x, with each variable that a prox has put at a kink or on a bound set exactly there."""
        x = self.x.copy()
        for each, (u, z) in zip(self.terms, self.pairs, strict=True):
            if not each.atom.smooth:
                on_bound = (z != 0) & (each.atom.indicator and each.atom.separable)
                rows, columns, entries = each.map.single_entries
                held = ((u == 0) | on_bound).ravel()[rows]
                x[columns[held]] = ((u.ravel() - each.map.offset)[rows] / entries)[held] + 0.0
        return x

    def _enough(self, at: Position) -> float:
        moves: Sequence[float] = [
            np.sum(each.steps * (pair.z - z) ** 2)
            for each, pair, z in zip(self.terms, at.pairs, self.duals, strict=True)
            if not each.atom.smooth
        ]
        return INEXACTNESS * sum(moves)

    def _advanced(self, term: Envelope, argument: Array, delta: Array) -> Array:
        """Ax + d by adding Aδ, which brings no new rounding; afresh where that has drifted."""
        added = argument + term.map.times(delta).reshape(argument.shape)
        fresh = term.term.argument(self.x)
        rounding = RESOLVED * term.term.magnitudes(self.x)
        return np.where(np.abs(added - fresh) <= rounding, added, fresh)
