"""Checks on the check: that its problems can fail an answer, and that its diagnosis predicts."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from convexreg.checks.calls import Fault
from convexreg.checks.diagnosis.readings import Attempt
from convexreg.checks.problems import Problems
from convexreg.checks.trial import LOOSE, UNSOLVABLE, Answer, Trial
from convexreg.families.regularized.models import Regularized
from convexreg.penalties.elementwise import SquaredL2

_NUDGE = 10 * LOOSE  # of the coefficients: an error that no tolerance should hide

Decoy = Callable[[Trial], Answer]


def telling_trials(problems: Problems, by_value: bool = False) -> list[Trial]:
    """The ordinary problems, and more if it takes more to fail each plainly wrong solver.

    by_value: the optimal value is judged too. It shows a penalty that the constraints hold
        constant, as the simplex does ‖w‖₁.
    """
    trials = list(problems.ordinary)
    held = getattr(problems.model, "constraints", None) is not None
    shown = by_value and held and any(trial.best.s and trial.best.lam for trial in trials)
    for words, decoy in _decoys(problems.model, shown):
        candidates = itertools.chain(trials, problems.larger())
        if (telling := next((one for one in candidates if _fails(decoy, one)), None)) is None:
            raise ValueError(
                f"The check cannot judge f for {problems.model!r}: on its problems, even an answer "
                f"that {words} would pass. Take out of the model any large constant and any part "
                "that has no effect, or use cr.certify on data of your own."
            )
        trials += [telling] * (telling not in trials)
    return trials


def _decoys(model: Any, penalty_shows: bool) -> Iterator[tuple[str, Decoy]]:
    yield f"is off by {_NUDGE:.0%}", _nudged
    yield "is all zeros", lambda trial: Answer(0 * trial.truth.coef)
    if isinstance(model, Regularized) and not (model.unpenalized or penalty_shows):
        unpenalized = {"penalty": SquaredL2(), "lam": 0.0}
        yield "ignores the penalty", lambda trial: _solved(trial, **unpenalized)
    if getattr(model, "constraints", None) is not None:
        yield "ignores the constraints", lambda trial: _solved(trial, constraints=None)


def _nudged(trial: Trial) -> Answer:
    coef, intercept = trial.truth
    nudge = np.random.default_rng(0).standard_normal(len(coef))
    size = _NUDGE * max(trial.size(coef), trial.unit)
    return Answer(coef + size / trial.size(nudge) * nudge, intercept)


def _solved(trial: Trial, **changes: Any) -> Answer:
    model = trial.model.unnamed() if isinstance(trial.model, Regularized) else trial.model
    return trial.variant(model.replace(**changes)).truth


def _fails(decoy: Decoy, trial: Trial) -> bool:
    try:
        return trial.grade(decoy(trial)).miss > LOOSE
    except UNSOLVABLE:  # without that part there is no answer at all
        return True


def fresh_attempts(
    problems: Problems, run: Callable[[Trial], Answer], skew: float = 1.0
) -> list[Attempt]:
    """Answers to problems unlike the ordinary ones, which a slip must give too."""
    attempts = []
    for trial in problems.fresh(skew):
        with contextlib.suppress(Fault, *UNSOLVABLE):
            attempts.append((trial, run(trial)))
    return attempts
