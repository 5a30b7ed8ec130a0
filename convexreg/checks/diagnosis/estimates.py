"""The values of a model's parameters that an answer belongs to, from the optimality conditions.

NaN means that the answer does not reveal one. No estimate is believed until a solve confirms it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg.checks.trial import CLOSE, UNSOLVABLE, Answer, Trial, kernel_of
from convexreg.core.arrays import Array
from convexreg.core.predictor import LinearPredictor
from convexreg.families.margin.models import Margin
from convexreg.families.regularized.models import Constrained, Regularized
from convexreg.families.regularized.residual_models import dantzig
from convexreg.losses import EpsilonInsensitive, Hinge
from convexreg.penalties.elementwise import L1, ElasticNet, SquaredL2
from convexreg.solving.method import Effort

_GAP = 1e-6  # relative: enough for an estimate
_WORTHLESS = 1e-12  # of the objective: the round-off in the multiplier of a slack budget


def parameter_sets(model: Any) -> list[list[str]]:
    """The main parameter alone, and then with another that must be estimated before it."""
    names = [] if getattr(model, "has_no_penalty", False) else ["lam", "s", "delta", "C", "epsilon"]
    main, *others = [name for name in names if getattr(model, name, None)] or [""]
    if has_plain_conditions(model) and isinstance(model.penalty, L1 | ElasticNet):
        others = ["alpha" if hasattr(model, "alpha") and not model.l2 else "l2"]
    return [[main], *([other, main] for other in others)] if main else []


def estimated(trial: Trial, answer: Answer, names: list[str]) -> dict[str, float]:
    """Empty if the answer does not reveal them all, as w = 0 does not."""
    found: dict[str, float] = {}
    with contextlib.suppress(*UNSOLVABLE):
        for name in names if trial.size(answer.coef) > CLOSE * trial.unit else ():
            found[name] = float(
                _ESTIMATES[name](trial.changed(**found) if found else trial, answer)
            )
        return found if np.isfinite([*found.values()]).all() else {}
    return {}


def has_plain_conditions(model: Any) -> bool:
    """Whether optimality says only that the squared loss's gradient balances the penalty's."""
    squared = isinstance(model, Regularized) and model.loss.is_squared
    return squared and model.constraints is None


def negative_gradient(trial: Trial, coef: Array) -> Array:
    """Of the squared loss, at the best intercept."""
    data = trial.data
    r = trial.residuals(Answer(coef))
    return 2 * trial.model.loss.factor(data.n) * LinearPredictor(data, False).correlations(r)


def multiplier(trial: Trial, coef: Array) -> float:
    """The only λ that can make w optimal: w must solve the budget P(w), with that multiplier."""
    model, s = trial.model, trial.penalty_value(coef)
    if has_plain_conditions(model) and not model.penalty.convex and model.penalty.concave_power:
        slope = negative_gradient(trial, coef) - 2 * model.l2 * coef  # stationary along w
        return float(slope @ coef / (model.penalty.concave_power * s)) if s else np.nan
    if (lam := _budgets_multiplier(trial.changed(s=s))) is None:
        return np.nan
    return 0.0 if 0 < lam * abs(s) < _WORTHLESS * abs(trial.best.objective or 0.0) else lam


def _budgets_multiplier(trial: Trial) -> float | None:
    """A budget that an answer uses up often lies at a kink, where the last digits take seconds."""
    return trial.task.solve(trial.method, Effort(_GAP), strict=False).lam


def may_jump(model: Any) -> bool:
    """Whether the solution may stand still over a range of λ, and then jump."""
    if not (isinstance(model, Regularized) and model.lam) or model.has_no_penalty:
        return False
    smooth = model.loss.atom is not None and model.loss.atom.smooth
    return not smooth or (not model.penalty.convex and model.penalty.concave_power == 0)


def break_even(trial: Trial, one: Answer, other: Answer) -> float:
    """The λ at which two answers have the same objective."""
    saved = trial.penalty_value(one.coef) - trial.penalty_value(other.coef)
    lost = trial.grade(other).objective - trial.grade(one).objective
    apart = saved and trial.size(one.coef - other.coef) > 10 * CLOSE * trial.unit
    return trial.model.lam + lost / saved if apart else np.nan


def lam_at_a_jump(trial: Trial, run: Callable[[Trial], Answer]) -> float:
    """The λ that a solver really uses: its answers on both sides of a jump tie at that λ."""

    def at(lam: float) -> tuple[float, Answer]:
        return lam, run(Trial(trial.model.replace(lam=lam), trial.given))

    low, high = at(trial.model.lam / 4), at(trial.model.lam * 4)
    for _ in range(14):
        middle = at(float(np.sqrt(low[0] * high[0])))
        below, above = (trial.size(middle[1].coef - end[1].coef) for end in (low, high))
        low, high = (low, middle) if below > above else (middle, high)
    return trial.model.lam * break_even(trial, low[1], high[1]) / np.sqrt(low[0] * high[0])


def _lam(trial: Trial, answer: Answer) -> float:
    coef = answer.coef
    if kernel_of(trial.model) is not None:  # at the optimum, the weighted residuals are λβ
        return (trial.data.u * trial.residuals(answer)) @ coef / (coef @ coef)
    if isinstance(trial.model, dantzig):
        return np.abs(negative_gradient(trial, coef)).max()
    return multiplier(trial, coef)


def _budget(trial: Trial, answer: Answer) -> float:
    coef, linear = answer.coef, kernel_of(trial.model) is None
    return trial.penalty_value(coef) if linear else coef @ trial.design @ coef


def _net_weights(trial: Trial, answer: Answer) -> Array:
    """The a and c with which a‖w‖₁ + c‖w‖₂² would balance the loss on the non-zeros."""
    if (active := trial.support(answer.coef)).sum() < 3:
        return np.full(2, np.nan)
    w, g = answer.coef[active], negative_gradient(trial, answer.coef)[active]
    slopes = np.column_stack([np.sign(w), 2 * w])
    weights = np.linalg.lstsq(slopes, g)[0]
    return weights * (np.abs(slopes * weights).max(axis=0) >= CLOSE * np.abs(g).max())


def _cost(trial: Trial, answer: Answer) -> float:
    """ν-SVR's solution is the soft margin's, at the same C and the ε that it found."""
    model, data, coef = trial.model, trial.data, answer.coef
    epsilon = _tube(trial, answer) if getattr(model, "nu", None) else model.epsilon
    if kernel_of(model) is not None:  # a row outside the tube has |β| = Cu
        r = trial.residuals(answer)
        excess = data.y * r if model.classifies else np.abs(r) - epsilon
        outside = (excess > CLOSE * trial.unit) & (data.u > 0)
        return np.median(np.abs(coef[outside]) / data.u[outside]) if outside.any() else np.nan
    # Divided by C, the soft margin is the tube's loss plus ‖w‖²/2C.
    loss = Hinge() if model.classifies else EpsilonInsensitive(epsilon)
    twin = Constrained(SquaredL2(), float(coef @ coef), loss=loss, intercept=model.intercept)
    return 1 / (2 * (_budgets_multiplier(trial.variant(twin)) or np.nan))


def _tube(trial: Trial, answer: Answer) -> float:
    """The free support vectors lie on the tube, so their residuals tie at ε."""
    r, reach = trial.residuals(answer)[trial.data.u > 0], CLOSE * trial.unit / 10
    if isinstance(trial.model, Margin) and trial.model.C is None:
        return np.abs(r).max()
    # Without an intercept to go by, each edge of the tube has to show by a tie of its own.
    signed = answer.intercept is None and trial.model.intercept
    sizes = np.sort(r if signed else np.abs(r))
    if (ties := np.searchsorted(sizes, sizes + reach) - np.arange(len(sizes))).max() < 2:
        return np.nan
    width = np.ptp(sizes[ties > 1]) if signed else 0.0
    epsilon = width / 2 if width > reach else abs(sizes[ties.argmax()])
    return epsilon * (epsilon > reach)


_ESTIMATES: dict[str, Callable[[Trial, Answer], Any]] = {
    "lam": _lam,
    "s": _budget,
    "delta": Trial.loss_value,
    "C": _cost,
    "epsilon": _tube,
    "l2": lambda trial, answer: _net_weights(trial, answer)[1],
    "alpha": lambda trial, answer: (ac := _net_weights(trial, answer))[0] / (ac[0] + 2 * ac[1]),
}
