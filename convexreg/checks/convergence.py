"""Tells a solver that stopped early from one that is wrong, by how its error responds.

A wrong formula's error is a smooth function of the problem, and fades in proportion as the
problem becomes one that hides the slip. An iteration's error behaves otherwise.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from convexreg.checks.diagnosis.variants import Attempt
from convexreg.checks.problems import PLANS, Plan, Problems
from convexreg.checks.trial import CLOSE, Answer, Trial, kernel_of
from convexreg.families.regularized.models import Regularized

SKEW = 0.03  # how far the easy problems are from centred, orthogonal columns
_EXACT = 1e-6  # a miss that our own solve may account for
_VANISHED = 1e-7  # a miss that has no further to fall
_NUDGE = 1e-3  # of y: too little to change a formula's error, enough to change where a loop stops
_FAINT = [plan._replace(strength=1e-4) for plan in PLANS[:3]]


class ConvergenceSigns:
    """`attempts` are on the ordinary problems, the worst first."""

    def __init__(
        self, problems: Problems, run: Callable[[Trial], Answer], attempts: Sequence[Attempt]
    ) -> None:
        self.problems, self.run, self.attempts = problems, run, attempts
        self.misses = np.array([trial.grade(answer).miss for trial, answer in attempts])
        self.easy = [(trial, run(trial)) for trial in problems.planned(PLANS, SKEW)]
        self.easy_misses = [trial.grade(answer).miss for trial, answer in self.easy]

    def of_stopping_early(self) -> str | None:
        """The evidence, if there is any."""
        easy, hard = max(self.easy_misses, default=np.inf), self.misses.max()
        # A slip in one branch leaves the other problems exact, and no descent ends far from 0.
        inexact = self.misses[self.misses > _EXACT]
        far = max(trial.grade(answer).distance for trial, answer in self.attempts) > 10
        branches = len(inexact) < len(self.misses) / 2 or self._solves_a_coupled_problem()
        if (branches and np.sum(inexact < CLOSE) < 2) or far:
            return None
        if easy <= max(SKEW**1.5 * hard, CLOSE / 30) or self._fades_out_of_proportion():
            return "the error fades as the columns become less correlated"
        if easy <= 3 * SKEW * hard and self._depends_on_column_order():
            return "the answer depends on the order of the columns"
        if self._is_part_of_the_way():
            return "even on the easiest problems it has gone only part of the way from 0"
        easy_worst = [self.easy[k] for k in np.argsort(self.easy_misses)[::-1]]
        if self._is_erratic(self.attempts) or self._is_erratic(easy_worst):
            return "the error jumps about when the data change very little"
        if self._solves_only_tiny_problems():
            return "it is right on the smallest problems only"
        return None

    def _solves_a_coupled_problem(self) -> bool:
        """A few steps may find one coefficient exactly, but not three on correlated columns."""
        pairs = zip(self.attempts, self.misses, strict=True)
        exact = (t for (t, _), miss in pairs if miss <= _EXACT and isinstance(t.model, Regularized))
        return any(np.count_nonzero(trial.truth.coef) >= 3 for trial in exact)

    def _is_exact_without_noise(self) -> bool:
        """Then it can invert the columns' correlations, whichever rows or loss it uses."""
        tall = (trial for trial, _ in self.attempts if trial.data.p < trial.data.rows)
        trial = max(tall, key=lambda each: np.count_nonzero(each.truth.coef))
        if not (isinstance(trial.model, Regularized) and trial.model.loss.of_residuals):
            return False
        fitted = replace(trial.given, y=trial.data.y - trial.residuals(trial.truth))
        clean = self.problems.tuned(fitted, _VANISHED / 100, np.random.default_rng(0))
        return any(each.grade(self.run(each)).miss <= _EXACT for each in clean)

    def _fades_out_of_proportion(self) -> bool:
        """After k steps the error goes as the k-th power of the skew, or levels off."""
        typical = np.median(self.easy_misses)
        if not (np.median(self.misses) > CLOSE and typical <= np.median(self.misses) / 5):
            return False
        easiest = self._typical_miss(PLANS, SKEW / 10)
        if easiest <= max(typical / 40, _VANISHED):
            return True
        # A slip in the penalty levels off too, but goes away with the penalty.
        return bool(easiest > typical / 3 and self._typical_miss(_FAINT, 1.0) > typical)

    def _typical_miss(self, plans: Sequence[Plan], skew: float) -> float:
        trials = self.problems.planned(plans, skew)
        return float(np.median([trial.grade(self.run(trial)).miss for trial in trials] or np.nan))

    def _depends_on_column_order(self) -> bool:
        trial, answer = self.attempts[0]
        model, data = trial.model, trial.given
        if not (isinstance(model, Regularized) and model.penalty.at(trial.data.shape).separable):
            return False
        if model.constraints is not None or model.basis is not None:
            return False
        other = self.run(Trial(model, replace(data, X=data.X[:, ::-1]))).coef[::-1]
        return trial.size(other - answer.coef) > trial.size(answer.coef - trial.truth.coef) / 4

    def _is_part_of_the_way(self) -> bool:
        """Short steps on orthogonal columns cover a fraction of w, however faint the penalty."""
        fractions = [_fraction(t, self.run(t)) for t in self.problems.planned(_FAINT, skew=0.0)]
        within = all(0.02 < fraction <= 1 + CLOSE for fraction in fractions)
        if not (within and min(fractions, default=1) < 1 - CLOSE / 2):
            return False
        # On correlated columns, steps do not head straight for w, as a stray factor does.
        return any(np.isnan(_fraction(t, self.run(t))) for t in self.problems.planned(_FAINT))

    def _is_erratic(self, attempts: Sequence[Attempt]) -> bool:
        rng = np.random.default_rng(0)
        # A loop may well stop at the same point after one change, so each problem gets three.
        erratic = sum(any(self._jumps(*each, rng) for _ in range(3)) for each in attempts[:4])
        # A formula that treats the rows unequally depends on their order too.
        return erratic >= 2 and not (self._ignores_a_row() or self._is_exact_without_noise())

    def _jumps(self, trial: Trial, answer: Answer, rng: np.random.Generator) -> bool:
        data = trial.given
        # The ends stay, since a slip of one in an index shows there.
        order = np.r_[0, 1 + rng.permutation(data.rows - 2), data.rows - 1]
        nudge = _NUDGE * trial.unit * rng.standard_normal(data.y.shape)
        labels = (
            trial.model.classifies or data.y.dtype.names or (data.y % 1 == 0).all()
        )  # or counts
        nudged = data if labels else replace(data, y=data.y + nudge)
        linear = kernel_of(trial.model) is None
        other = Trial(trial.declared, nudged.take(order) if linear else nudged)
        error = answer.coef - trial.truth.coef
        change = self.run(other).coef - other.truth.coef - error
        return trial.size(change) > max(trial.size(error) / 4, CLOSE * trial.unit / 10)

    def _ignores_a_row(self) -> bool:
        trial, answer = min(self.attempts, key=lambda attempt: attempt[0].data.rows)

        def shows(row: int, factor: float) -> bool:
            X = trial.given.X * np.where(np.arange(trial.data.rows) == row, factor, 1)[:, None]
            moved = self.run(Trial(trial.declared, replace(trial.given, X=X))).coef
            return trial.size(moved - answer.coef) > _EXACT * trial.size(answer.coef)

        rows = range(trial.data.rows) if kernel_of(trial.model) is None else ()
        return any(not (shows(row, -20) or shows(row, 20)) for row in rows)

    def _solves_only_tiny_problems(self) -> bool:
        """Where the loss has kinks, it is fewer rows that make a problem easy."""
        model = self.problems.model
        if isinstance(model, Regularized) and model.loss.is_squared:
            return False
        misses = [trial.grade(self.run(trial)).miss for trial in self.problems.tiny(least_width=2)]
        return bool(misses and np.median(misses) <= min(CLOSE, np.median(self.misses) / 30))


def _fraction(trial: Trial, answer: Answer) -> float:
    """The multiple of the true coefficients that the answer is, or NaN."""
    w, true = answer.coef, trial.truth.coef
    fraction = np.vdot(w, true) / np.vdot(true, true) if true.any() else np.nan
    allowed = (trial.size(w - true) + CLOSE * trial.unit) / 10
    return fraction if trial.size(w - fraction * true) <= allowed else np.nan
