"""Picks a method's answer from among the points that it proposes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from convexreg.core.allowance import lift_allowance
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.errors import ConvergenceError
from convexreg.core.form import Form
from convexreg.core.results.solution import History
from convexreg.families.regularized.evaluation import GapEvaluation
from convexreg.solving.loop import retry

FAR_OFF = 1e-3  # a gap above this says little about which of two points is better
_TRIES_FOR_A_POLISH, _TRIES_TO_RESOLVE = 1, 5
_MANY, _SHARP = 2000, 1e-10


def best_of(
    proposals: Iterable[Candidate], evaluation: GapEvaluation, form: Form, tol: float
) -> Evidence | None:
    """For a conic solver. A polished point within `tol` ends the search; a rough one does not."""
    tries = _Tries(evaluation, form, tol)
    best = retry(proposals, tries.evaluation, tol, tries.patience)
    if best is None or (best.gap <= tol and not tries.patience(best)):
        return best
    return tries.most_telling()


class _Tries:
    """Remembers every point, and the highest bound, which holds for all of them."""

    def __init__(self, evaluation: GapEvaluation, form: Form, tol: float) -> None:
        self._judge, self._form, self._tol = evaluation, form, tol
        self._seen: list[Evidence] = []
        self._bound = -np.inf

    def evaluation(self, candidate: Candidate) -> Evidence:
        """A rough point is tried first with its smallest coefficients set to zero."""
        versions = [candidate]
        round_off = self._form.price and self._judge.is_round_off(candidate.coef)
        if (round_off or not candidate.stationary) and np.isfinite(candidate.coef).all():
            price = self._form.lam(candidate.multiplier) or 0.0
            versions.insert(0, self._judge.with_zeros(candidate, price))
        for version in versions:
            latest = self._record(version)
            if latest.gap > self._tol and version.bound is not None and self._bound > version.bound:
                latest = self._record(replace(version, bound=self._bound))
            if latest.gap <= self._tol:
                break
        if candidate.bound is not None:
            self._bound = max(self._bound, candidate.bound)
        return latest

    def patience(self, evidence: Evidence) -> int:
        """Under the floor of a nearly exact fit, a gap leaves the penalty's share unresolved."""
        candidate, objective = evidence.candidate, evidence.objective
        priced = self._form.lam(candidate.multiplier)
        resolved = not priced or evidence.absolute_gap <= self._tol * objective
        # On so many coefficients the solver has done its best, and a second polish is costly.
        sharp = candidate.coef.size >= _MANY and evidence.gap <= _SHARP
        if (candidate.stationary or sharp) and (resolved or objective <= 0):
            return 0
        return _TRIES_FOR_A_POLISH if resolved else _TRIES_TO_RESOLVE

    def most_telling(self) -> Evidence:
        lowest = min(self._seen, key=lambda one: (one.infeasibility is not None, one.objective))
        self._record(replace(lowest.candidate, bound=self._bound))
        closest = min(self._seen, key=lambda one: (one.gap, one.infeasibility is not None))
        # Where all are far off, the point that the solver stands by is the one to show.
        claimed = (one for one in self._seen if one.candidate.stationary and one.gap < np.inf)
        far_off = closest.gap > max(self._tol, FAR_OFF) and closest.bound_kind != "numerical"
        return next(claimed, closest) if far_off else closest

    def _record(self, candidate: Candidate) -> Evidence:
        self._seen.append(self._judge(candidate, self._form, self._tol))
        return self._seen[-1]


def follow(
    iterates: Iterable[Candidate],
    evaluation: GapEvaluation,
    form: Form,
    tol: float,
) -> tuple[Evidence, History]:
    """For an iteration. A gap of 1e-8 leaves the fourth digit wrong, so it runs on for a while."""
    record, best, reached = [], None, np.inf
    for iterate in iterates:
        latest = evaluation(iterate, form, tol, iterate.stationary)
        record.append((iterate.iterations, latest.objective, latest.gap))
        if latest.gap <= tol and iterate.auxiliary is None:  # the general method stops itself
            reached = min(reached, iterate.iterations)
        if best is None or latest.gap <= tol or (best.gap > tol and _supersedes(latest, best)):
            best = latest
        if reached < np.inf:
            lift_allowance()
        if iterate.stationary or iterate.iterations >= 2.5 * reached + 10:
            break
    if best is None:
        raise ConvergenceError("it reached its limit of iterations before it found a solution")
    if not best.candidate.stationary:
        best = evaluation(best.candidate, form, tol)
    return best, History(*map(np.array, zip(*record, strict=True)))


def _supersedes(one: Evidence, other: Evidence) -> bool:
    """Where a method comes to rest is its answer, even if it passed a better point on the way."""
    if one.candidate.stationary or other.infeasibility is not None:
        return True
    return one.infeasibility is None and one.objective <= other.objective
