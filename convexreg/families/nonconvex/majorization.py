"""A local optimum of any model: put the penalty's convex majorant in its place, solve, and repeat.

The majorant touches the penalty at the last fit and lies above it, so no step makes things worse.
For a separable penalty it is a weighted lasso, as in Zou and Li (2008), "One-step sparse estimates
in nonconcave penalized likelihood models". For a difference of convex functions, this is the
procedure of Yuille and Rangarajan (2003), "The concave-convex procedure".
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from convexreg.certificates.columns import spreads
from convexreg.composite.nonconvex import NonConvex
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, InfeasibleError
from convexreg.core.form import Form, PenalizedForm
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_OBJECTIVE
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.family import RegularizedFamily
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.validation import skip_penalty_checks
from convexreg.penalties.nonconvex import majorant

MAX_STEPS = 200  # of one descent
_STILL = 1e-10  # of the largest effect of a coefficient: a smaller move is rounding
_NO_GAIN = 1e-14  # of the objective
_MEMORY = 5  # steps, for Anderson's extrapolation
_BLURS = (1.0, 0.2, 0.05, 0.01)  # of the usual size of a coefficient
_NUDGE = 1e-10  # of that size: enough to leave a kink, and too little to change a slope
_OTHER_TANGENT = 1e-5  # two majorants that differ by less, at a usual point, are the same
_PRICES = 7  # that are tried in search of a start for a budget


class Step(NamedTuple):
    fit: Solution  # of the convex problem
    coef: Array
    value: float  # the true objective
    stationary: bool = False


def majorant_model(model: Regularized, penalty: NonConvex, point: Array, form: Form) -> Regularized:
    convex, constant = majorant(penalty, point)
    if form.budgeted and form.allows(constant):  # rounding may leave a little less than 0
        form = form.at(max(form.level - constant, 0.0))
    elif form.budgeted:
        raise InfeasibleError("the majorant leaves nothing of the budget")
    model = model.replace(**{"penalty": convex, "basis": None, form.name: form.level})
    if not convex.built_in:  # it is convex as it was built, and lies above a bounded function
        skip_penalty_checks(model, penalty.shape)
    return model


class Majorants:
    """The convex problems that touch a model's own. `objective.model` is that model."""

    def __init__(self, objective: Objective, penalty: NonConvex) -> None:
        self.objective, self.penalty = objective, penalty
        self.origin = np.zeros(penalty.shape)

    def model_at(self, point: Array, form: Form) -> Regularized:
        return majorant_model(self.objective.model, self.penalty, point, form)

    @functools.cached_property
    def units(self) -> Array:
        """For each coefficient, the size at which it alone would move η by its usual spread."""
        sizes = spreads(self.objective.data.X, self.objective.data.u)
        sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
        return (self.origin.T + (self.objective.null.spread or 1.0) / sizes).T

    @functools.cached_property
    def usual(self) -> Array:
        """Coefficients of about those sizes, with no zeros and no ties."""
        return self.units * np.random.default_rng(0).uniform(0.8, 1.2, self.origin.shape)

    def blurs(self, form: Form) -> list[list[Array]]:
        """Ways to move coefficients off 0, step by step, to where the penalty is less steep.

        The first starts from a dense fit. The second lets a coefficient in about when its prox
        would jump from 0.
        """
        ways = [[blur * self.usual for blur in _BLURS]]
        if (concave := self.penalty.concave) and self.penalty.is_steep:
            steps = form.price * self.units.ravel() ** 2 / (2 * self.objective.null.worth or 1.0)
            jumps = concave.prox(concave.crossings(0.0, steps), steps).reshape(self.origin.shape)
            ways.append([jumps / 9] * len(_BLURS))
        return ways

    def touching(self, point: Array, intercept: float) -> Iterator[Array]:
        """The point, and those just beside it that give other majorants, as at a concave kink.

        ‖w‖₁ − ‖w‖₂ has one at 0, where the majorant ‖w‖₁ hides that any single wⱼ is free.
        """
        yield point
        directions = [-point, point]
        if not self.penalty.is_steep and self.penalty.concave is None:
            loss, X = self.objective.on_data, self.objective.data.X
            descent = self.usual
            if loss.rowwise is not None:
                descent = -(self.units**2) * (X.T @ loss.slopes(X @ point + intercept))
            effects = np.abs(descent) / self.units * (point == 0)
            best = descent * (effects == effects.max())
            directions += [descent, best, -best]
        seen = [self._height(point)]
        for direction in directions:
            if length := np.abs(direction / self.units).max():
                height = self._height(beside := point + _NUDGE * direction / length)
                if not np.isclose(height, seen, _OTHER_TANGENT, 0).any():
                    seen.append(height)
                    yield beside

    def _height(self, point: Array) -> float:
        """Of the majorant at a fixed place, where that is finite."""
        penalty, constant = majorant(self.penalty, point)
        return (
            penalty.value(point + self.usual * (point if self.penalty.is_steep else 1)) + constant
        )


def with_minimum(majorant: Regularized, data: Dataset) -> RegularizedFamily:
    """A majorant with no minimum shows only that this descent has none, unless it is the model."""
    family = RegularizedFamily(majorant, data)
    try:
        family.existence.require(majorant.form)
    except ValueError as failure:
        if majorant.form == PenalizedForm(0.0):
            raise
        raise ConvergenceError(
            "the coefficients grew without limit where the penalty is level, as they do when some "
            "columns separate the classes; use a stronger penalty, or one that never levels off"
        ) from failure
    return family


class Majorization:
    """`method` solves each convex problem."""

    def __init__(self, majorants: Majorants, method: str, limit: int | None = None) -> None:
        self.majorants, self.penalty, self.method = majorants, majorants.penalty, method
        self.limit, self.steps = limit or MAX_STEPS, 0

    def minimize(self, form: Form, start: Array | None = None, explore: bool = True) -> Step:
        """The best of a descent from the start, which is 0 by default, and of any from others.

        Where the penalty starts steeply, no descent would leave 0. So `explore` also starts from
        fits under a blurred penalty.
        """
        start = self.majorants.origin if start is None else start
        ends, failures = list[Step](), list[Exception]()
        try:
            ends.append(self._descend(form, start))
        except (ValueError, ConvergenceError) as failure:
            failures.append(failure)
        try:
            if form.budgeted:
                ends += [self._descend(form, each) for each in self._within_budget(form)]
            for blurs in self.majorants.blurs(form) if explore and form.price else ():
                if not _is_reached(other := self._explored(form, start, blurs), ends):
                    ends.append(self._descend(form, other.coef))
        except (ValueError, ConvergenceError) as failure:
            failures.append(failure)
        if not ends and form.budgeted and isinstance(failures[0], InfeasibleError):
            self._step(PenalizedForm(0.0), self.majorants.usual)  # raises if no w is feasible
            raise ConvergenceError(
                f"it found no coefficients that meet the constraints within the budget "
                f"s={form.limit:.10g}, though there may be some; raise s"
            )
        if not ends:
            raise failures[-1 if self.penalty.is_steep else 0]
        return min(ends, key=lambda end: (not end.stationary, end.value))

    def _step(self, form: Form, point: Array) -> Step:
        self.steps += 1
        objective, model = self.majorants.objective, self.majorants.model_at(point, form)
        data, kept = objective.data, np.arange(objective.data.p)
        if len(pinned := model.penalty.pinned) and model.constraints is None:
            kept = np.delete(kept, pinned[len(pinned) == data.p :])  # a problem needs one column
            l2 = model.l2[kept] if np.ndim(model.l2) else model.l2
            model = model.replace(penalty=model.penalty.on_columns(kept, data.p), l2=l2)
            data = data.on_columns(kept)
        fit = with_minimum(model, data).solve(self.method, strict=False)
        if not fit.gap <= SAME_OBJECTIVE:
            raise ConvergenceError(f"one of its convex problems stopped at a gap of {fit.gap:.1e}")
        w = np.zeros(self.penalty.shape)
        w[kept] = fit.coef
        loss = objective.loss_at(w, fit.intercept)
        return Step(fit, w, loss + form.penalty_term(self.penalty.value(w)))

    def _lower(self, form: Form, point: Array, than: float) -> Step | None:
        """Any majorant is safe to try, wherever it touches."""
        with contextlib.suppress(ValueError, ConvergenceError):
            if (step := self._step(form, point)).value <= than:
                return step
        return None

    def _descend(self, form: Form, point: Array) -> Step:
        last, units = self.steps + self.limit, self.majorants.units
        best, history, stalls = self._step(form, point), list[tuple[Array, Array]](), 0
        while self.steps < last:
            rounding = _NO_GAIN * max(abs(best.value), self.majorants.objective.floor)
            moved = np.abs((best.coef - point) / units).max()
            if moved <= _STILL * np.abs(best.coef / units).max() or stalls > 2:
                _, *others = self.majorants.touching(best.coef, best.fit.intercept)
                tries = (self._lower(form, each, best.value - 1e5 * rounding) for each in others)
                if (lower := next(filter(None, tries), None)) is None:
                    return best._replace(stationary=True)
                point, best, history, stalls = best.coef, lower, [], 0
                continue
            same = np.array_equal(point == 0, best.coef == 0) and not stalls
            history = [*history[-_MEMORY:], (point / units, best.coef / units)] if same else []
            step = None
            if len(history) > 1:
                point = units * _extrapolated(history)
                step = self._lower(form, point, best.value + rounding)
            if step is None:
                point, history = best.coef, history[-1:]
                step = self._step(form, point)
            best, stalls = step, stalls + 1 if step.value > best.value - rounding else 0
        return best

    def _explored(self, form: Form, w: Array, blurs: list[Array]) -> Step:
        """Each majorant touches a little beyond the last fit, on its far side from 0."""
        for blur in blurs:
            step = self._step(form, w + np.copysign(blur, w))
            w = step.coef
        return step

    def _within_budget(self, form: Form) -> list[Array]:
        """The penalized fits on either side of the budget; the larger is cut down to meet it."""
        majorants, value = self.majorants, self.penalty.value
        room = form.limit - value(majorants.origin)
        cost = room if room > 0 else value(majorants.usual) - value(majorants.origin)
        lam = abs(majorants.objective.null.worth / (10 * cost or 1.0)) or 1.0
        low, high, starts = 0.0, math.inf, dict[bool, Array]()
        for _ in range(_PRICES):
            price = PenalizedForm(lam)
            w = self._explored(price, majorants.origin, majorants.blurs(price)[-1]).coef
            starts[fits := bool(form.allows(value(w)))] = w
            low, high = (low, lam) if fits else (lam, high)
            lam = 8 * low if high == math.inf else math.sqrt(low * high) or high / 8
        found = [starts[True]] if True in starts else []
        if False in starts and room > 0:
            w = starts[False]
            effects = np.abs(w) / majorants.units
            fewer = (w * (effects > least) for least in np.unique(effects))
            found.append(next(each for each in fewer if form.allows(value(each))))
            found.append(w * scipy.optimize.bisect(lambda k: value(k * w) - form.limit, 0, 1))
        return [w for w in found if self._lower(form, w, math.inf)]


def _is_reached(step: Step, ends: list[Step]) -> bool:
    """Whether a descent from there would likely end at one of these."""
    signs = np.sign(step.coef)
    return any(np.array_equal(np.sign(end.coef), signs) and end.value <= step.value for end in ends)


def _extrapolated(history: list[tuple[Array, Array]]) -> Array:
    """The mix of the last results whose moves most nearly cancel, after Anderson (1965)."""
    points, results = (np.array(each) for each in zip(*history, strict=True))
    moves = (results - points).reshape(len(points), -1)
    shares = np.linalg.lstsq(np.diff(moves, axis=0).T, moves[-1], rcond=1e-8)[0]
    return results[-1] - np.tensordot(shares, np.diff(results, axis=0), 1)
