"""Sets a model's parameters for a strength of regularization, where 1 is heavy on any data."""

import functools
from typing import Any

import numpy as np

from convexreg.checks.trial import Answer, Trial
from convexreg.core.arrays import rounded
from convexreg.core.data import Dataset
from convexreg.core.errors import InfeasibleError
from convexreg.families.margin.models import KernelRidge, Margin
from convexreg.families.regularized.residual_models import ResidualConstrained, dantzig

_FAINT = 1e-3  # a strength below which every penalty is meant to be out of the way
_FAINT_RIDGE = 0.05
_NO_EFFECT = 1e-9  # of the least P(w): a fit that adds less to it may differ by rounding alone


@functools.singledispatch
def tuned(model: Any, data: Dataset, strength: float, rng: Any, digits: int) -> Any:
    """The model at a λ or s of the given strength, with its other parameters varied too."""
    if model.has_no_penalty:
        return model
    if 0 < (getattr(model, "alpha", None) or 0) < 1:
        model = model.replace(alpha=float(rng.choice([0.2, 0.3, 0.6, 0.7, 0.9])))
    if model.l2:
        curvature = model.loss.factor(data.n) * data.n if model.loss.is_squared else 1
        share = rng.uniform(0.05, 0.6) * (strength if strength < _FAINT else 1)
        model = model.replace(l2=rounded(curvature * share, digits))
    free = Trial(model.replace(lam=0.0), data)
    if not model.loss.of_residuals:  # with no penalty at all, there may be no minimum
        free = Trial(model.unnamed().replace(lam=0.0, l2=model.l2 + _FAINT_RIDGE), data)
    w, convex = free.truth.coef, model.penalty.convex
    least: float = free.task.least_penalty() if convex else 0.0
    reach = free.penalty_value(w) - least
    if not _NO_EFFECT * abs(least) < reach < np.inf:
        return model  # the penalty has no effect on these data
    if not model.form.budgeted:
        gain = abs(free.grade(Answer(0 * w)).objective - (free.best.objective or 0.0))
        return model.replace(lam=rounded(strength * gain / reach, digits))
    s = least + reach * (1.5 if strength < 0.01 else 0.8 / (1 + 3 * strength))
    if not convex and model.penalty.concave_power == 0:
        return model.replace(s=np.ceil(s))
    return model.replace(s=max(rounded(s, digits + 3 * (least != 0)), 0.0))


@tuned.register
def _margin(model: Margin, data: Dataset, strength: float, rng: Any, digits: int) -> Any:
    spread, half_range = data.y.std(), np.ptp(data.y) / 2
    if model.C is not None:
        width = rng.uniform(0.05, 0.4)
        tube = (
            {"nu": 2 * width}
            if model.nu
            else {}
            if model.classifies
            else {"epsilon": spread * width}
        )
        changes = tube | {"C": spread / (data.n * strength**0.7)}
        return model.replace(**{name: rounded(value, digits) for name, value in changes.items()})
    if model.classifies:
        return model
    least = 0.0
    try:
        Trial(model.replace(epsilon=half_range / 20), data).best  # noqa: B018
    except InfeasibleError as error:
        least = error.min_epsilon or 0.0
    epsilon = least + (half_range - least) * min(0.08 + 0.7 * strength, 1.2)
    return model.replace(epsilon=rounded(epsilon, digits))


@tuned.register
def _kernel_ridge(model: KernelRidge, data: Dataset, strength: float, rng: Any, digits: int) -> Any:
    """The budget is the penalty value of the penalized form."""
    penalized = model.replace(lam=rounded(3 * strength, digits))
    return model.form.choose(
        lambda _: penalized,
        lambda _: model.replace(s=rounded(Trial(penalized, data).best.s or 1, 3)),
    )


@tuned.register
def _dantzig(model: dantzig, data: Dataset, strength: float, rng: Any, digits: int) -> Any:
    return model.replace(lam=tuned(model.twin, data, strength, rng, digits).lam)


@tuned.register
def _third_form(
    model: ResidualConstrained, data: Dataset, strength: float, rng: Any, digits: int
) -> Any:
    """δ is a little above the loss that the penalized form would leave."""
    penalized = Trial(tuned(model.twin, data, strength, rng, digits), data)
    loss = penalized.loss_value(penalized.truth)
    return model.replace(delta=rounded(loss + abs(loss) / 20, digits + 1))


def matched(model: Any, penalized: Trial) -> Trial:
    """The model, in its own form, at the level that goes with a solution of the penalized form."""
    if isinstance(model, ResidualConstrained):
        return Trial(model.replace(delta=penalized.loss_value(penalized.truth)), penalized.given)
    if isinstance(model, dantzig):
        return Trial(model.replace(lam=penalized.model.lam), penalized.given)
    if model.form.budgeted:
        return Trial(
            penalized.declared.replace(s=penalized.penalty_value(penalized.truth.coef)),
            penalized.given,
        )
    return penalized
