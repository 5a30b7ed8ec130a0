"""Mutations of the data and the model. Each gives a variant of the problem, with the answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.certificates.columns import norms, spreads
from convexreg.checks.trial import CLOSE, Answer, Trial, kernel_of
from convexreg.core.arrays import by_rows
from convexreg.core.predictor import LinearPredictor
from convexreg.core.responses import observed
from convexreg.families.margin.kernels import PRECOMPUTED, RBFKernel
from convexreg.families.regularized.models import Regularized
from convexreg.losses import Squared

Attempt = tuple[Trial, Answer]
Variant = Callable[[Trial, Answer], Attempt]


def variants_of(attempts: Sequence[Attempt]) -> dict[str, Variant]:
    """Those that can apply to the model, the plainest first, each under its words."""
    model, has_b = attempts[0][0].model, attempts[0][1].intercept is not None
    regularized, linear = isinstance(model, Regularized), kernel_of(model) is None
    penalized, b = not (regularized and model.has_no_penalty), model.intercept
    constrained = getattr(model, "constraints", None) is not None
    every = {
        _name_intercept(attempts): b and has_b and (lambda trial, a: (trial, Answer(a.coef))),
        "the offset is left out": attempts[0][0].given.offset is not None and _without_offset,
        "the penalty is ignored": regularized and penalized and _changed(lam=0.0),
        "the intercept is left out": b and _with_intercept(False),
        "the intercept is penalized": b and penalized and _column_of_ones,
        "y was centred but the columns were not": b and model.of_residuals and _only_y_centred,
        "an intercept is fitted, which the model lacks": not model.ignores_a_shift
        and _with_intercept(True),
        "the side constraints are ignored": constrained and _changed(constraints=None),
        "columns were standardized": linear and penalized and _scaled(spreads),
        "columns were standardized, and w was not scaled back": linear and _scaled(spreads, 0),
        "columns were scaled to unit length": linear and penalized and _scaled(norms),
    }
    if regularized and not constrained:
        every["w is forced to be non-negative"] = _changed(constraints=lambda w: [w >= 0])
    if regularized and not (model.loss.is_squared or model.loss.of_classes):
        losses = model.loss.slips()
        losses |= {} if model.loss.of_risk_sets else {"the loss is ½ RSS": Squared()}
        every |= {words: _changed(loss=other) for words, other in losses.items()}
    if not regularized:  # a dual without the ½ on its quadratic term has another C, and scales β
        every["the coefficients are halved"] = lambda trial, a: (trial, Answer(2 * a.coef))
        every["the coefficients are doubled"] = lambda trial, a: (trial, Answer(a.coef / 2))
    if isinstance(kernel := kernel_of(model), RBFKernel):
        g = kernel.gamma
        for words, gamma in {
            "γ/2": g / 2,
            "2·γ": 2 * g,
            "1/γ": 1 / g,
            "1/(2γ²)": 0.5 / g**2,
        }.items():
            other = gamma != g and _changed(kernel=RBFKernel(gamma))
            every[f"the kernel has {words} in place of γ"] = other
    return {words: mutation for words, mutation in every.items() if mutation}


def _name_intercept(attempts: Sequence[Attempt]) -> str:
    """What the intercepts are, where they are not the best for their coefficients."""
    guesses: dict[str, list[float]] = {}
    for trial, (coef, b) in attempts if attempts[0][0].model.intercept else ():
        mean = np.average(observed(trial.data.y), 0, trial.data.u)
        best = trial.intercept(Answer(coef))
        values = {
            "is 0": 0.0,
            "is mean(y), where it should be mean(y) − mean(X)·w": mean,
            "is mean(y) + mean(X)·w: a sign is flipped": mean + trial.means @ coef,
            "has its sign flipped": -best,
        }
        for words, value in values.items():
            guesses.setdefault(words, []).append(
                np.max(abs(value - (0.0 if b is None else b))) / trial.unit
            )
    found = [words for words, misses in guesses.items() if max(misses) <= CLOSE]
    return f"the intercept {found[0] if found else 'is not the best for the coefficients'}"


def _changed(**changes: Any) -> Variant:
    return lambda trial, answer: (trial.changed(**changes), answer)


def _with_intercept(intercept: bool) -> Variant:
    return lambda trial, answer: (trial.changed(intercept=intercept), Answer(answer.coef))


def _without_offset(trial: Trial, answer: Answer) -> Attempt:
    return Trial(trial.declared, replace(trial.given, offset=None), trial.tol), answer


def _only_y_centred(trial: Trial, answer: Answer) -> Attempt:
    data = trial.data
    centred = replace(data, y=data.y - np.average(data.y, 0, data.u))
    return trial.variant(trial.model.replace(intercept=False), centred), Answer(answer.coef)


def _column_of_ones(trial: Trial, answer: Answer) -> Attempt:
    data, model = trial.data, trial.model.replace(intercept=False)
    if kernel_of(model) is not None:
        shifted = replace(data, X=trial.design + 1, names=None)
        pairwise = model.replace(kernel=PRECOMPUTED, basis=None)
        return trial.variant(pairwise, shifted), Answer(answer.coef)
    X = LinearPredictor(data, intercept=True).columns()
    wider = trial.variant(model, replace(data, X=X, names=None))
    # Without a given intercept, the one that a penalized fit would have is the one to try.
    b = wider.truth.coef[-1] if answer.intercept is None else answer.intercept
    return wider, Answer(np.concatenate([answer.coef, [b]]))


def _scaled(measure: Callable[[Any, Any], Any], back: int = 1) -> Variant:
    """Each column is divided by its measure. `back` is 0 if w is left in those units."""

    def mutation(trial: Trial, answer: Answer) -> Attempt:
        scales = measure(trial.data.X, trial.data.u)
        X = trial.data.X @ sparse.diags_array(1 / np.where(scales > 0, scales, 1), format="csc")
        return trial.variant(trial.model, replace(trial.data, X=X)), Answer(
            answer.coef * by_rows(scales, answer.coef) ** back
        )

    return mutation
