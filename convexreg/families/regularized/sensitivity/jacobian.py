"""∂w/∂λ, ∂w/∂s, ∂w/∂δ, ∂w/∂y and ∂w/∂(any other number of the model).

A solution is a fixed point of the proximal step T, whatever its face. So each derivative is tested:
a small move along it, to either side, must leave a fixed point. If it does not, the fit is at a
knot, and the derivative is taken just past it.
"""

from __future__ import annotations

import functools
import numbers
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from convexreg.composite import PrimalDual, lagrangian
from convexreg.composite.face import proximal_problem
from convexreg.core.arrays import Array
from convexreg.core.errors import ConvergenceError
from convexreg.core.responses import apart, with_offset
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_POINT
from convexreg.families.regularized.sensitivity.linearization import (
    MAX_ENTRIES,
    Linearization,
    Linearizer,
    Point,
    penalty_value,
)
from convexreg.losses.on_data import LossOnData

STEP = 1e-6  # of a parameter: a knot that is nearer than this counts as reached
PAST = 4  # steps beyond a knot, so that a step back stays on the same side
FURTHER, SAME_LIMIT = 3, 1e-2  # so many times as far on, the derivative may differ by this share
LONG_STEP = 1e-4  # for a difference, which keeps more digits if no knot is in the way
AGREEMENT = 1e-3  # of the predicted move: far more than curvature leaves over so short a step
ROUND_OFF = 1e-10  # of the fit's size: what two proximal steps may differ by
_NEWTON_STEPS, _SEARCHES = 3, 8

AT_A_KNOT = (
    "The fit is at a knot, where a coefficient or a constraint is about to change its state, so "
    "jacobian({name!r}) is one-sided: it holds on the side where {side}."
)
NOT_UNIQUE = (
    "The solution is not unique, or too nearly so, and has no derivative. A small ridge term, such "
    "as l2=1e-6, makes it unique; so may dropping columns that repeat others."
)


class Derivative(NamedTuple):
    """Each has a last axis for the rows, if it is with respect to y."""

    x: Array
    lam: Any


class Differentiation:
    """Of one fit, with respect to one name."""

    def __init__(self, sensitivity: Any, fit: Solution, name: str) -> None:
        self.sensitivity, self.fit = sensitivity, fit
        known, form = _numbers(fit.model), cast(Any, fit.model).form
        price = getattr(fit.model, "price_name", "lam")
        # Either form's fit is also the other's.
        levels = {price: fit.lam, "s": fit.s} if form.counts_loss else {}
        known = {k: (None, v) for k, v in levels.items() if v is not None} | known
        name = price if isinstance(name, str) and name == "lam" else name
        if not isinstance(name, str) or name not in (*known, "y"):
            raise ValueError(
                f"name must be one of the numbers of {fit.model!r}, which are "
                f"{', '.join(map(repr, [*known, 'y']))}; got {name!r}."
            )
        if name == "y" and (learns_parts(fit.model) or hasattr(fit.model.basis, "fit")):
            raise ValueError(
                "jacobian('y') cannot follow y through FromData or a fitted transformer. To hold "
                "those fixed, build the part or the features yourself, and fit that model."
            )
        if fit.unique is False:
            raise ValueError(NOT_UNIQUE)
        self.name, self.known = name, known
        self.level = price if form.name == "lam" else form.name
        self.of_another_form = name in levels and name != self.level

    def result(self) -> Derivative:
        if self.of_another_form:
            return self._beside(self.name, 0.0).result()
        if (found := self._tested()) is not None:
            return found
        # Along y every row has sides of its own, so the side is that of the stronger penalty.
        name = self.level if self.name == "y" else self.name
        falls = self.name == "y" and name == "s"
        sides = [side for side in ((-1, 1) if falls else (1, -1)) if self._allows(name, side)]
        if not sides or (found := self._limit(name, sides[0])) is None:
            raise ConvergenceError(
                f"jacobian({self.name!r}) could not be trusted: a small step along it does not "
                "stay optimal. The fit may move infinitely fast here, or be too badly "
                "conditioned. Try a nearby value, or centre and scale the columns of X."
            )
        side = f"{name} {'rises' if sides[0] > 0 else 'falls'}"
        warnings.warn(AT_A_KNOT.format(name=self.name, side=side), stacklevel=4)
        return found

    def _allows(self, name: str, side: int) -> bool:
        try:
            value = self.known[name][1]
            self.model_with(name, value + side * FURTHER * PAST * STEP * (abs(value) or 1.0))
        except (KeyError, ValueError):
            return False
        return True

    def _limit(self, name: str, side: int) -> Derivative | None:
        """Just past the knot, if it is nearly the same a little further on."""
        h = side * self._step_past(name)
        near, far = (self._beside(name, k * h)._tested() for k in (1, FURTHER))
        if near is None or far is None:
            return None
        loss = self._given.loss
        change, whole = (
            np.linalg.norm(x[: len(loss.w)].T * np.sqrt(loss.metric))
            for x in (far.x - near.x, near.x)
        )
        noise = 0.0 if self.name == "y" else ROUND_OFF * loss.reach / abs(h)
        return near if change <= SAME_LIMIT * whole + noise else None

    def _tested(self) -> Derivative | None:
        """None at a knot, and at the end of a parameter's range."""
        value = 1.0 if self.name == "y" else abs(self.known[self.name][1])
        if not value or not self._given.known:
            return None
        of, nullity = self.at.of, self.at.system.nullity
        # Only a penalty's own variables, and an intercept that has no effect, may be left free.
        if nullity > (of.terms.size - of.p - of.intercepts if self.fit.unique else 0):
            raise ValueError(NOT_UNIQUE)
        if self.name == "y":
            return self._tested_along_y()
        h, sides = STEP * value, [of] * 2
        tries: Iterable[Derivative | None]
        if self.name == self.level:
            tries = [self._along_level()]
        else:
            sides = self._neighbours(h)
            tries = (self._along_parameter(step * value) for step in (LONG_STEP, STEP))
        held = (each for each in tries if each and sides and self._holds(each, h, sides))
        return next(held, None)

    def _tested_along_y(self) -> Derivative | None:
        """In one random direction, which a knot is sure to show in."""
        at, found = self.at, self._along_y()
        size = at.loss.reach / np.sqrt(at.usual_curvature * at.of.u.sum())
        change = size * np.random.default_rng(0).standard_normal(len(at.of.u))
        move = Derivative(*(each @ change for each in found))
        return found if self._holds(move, STEP, [at.of] * 2, self._pushes(change)) else None

    @functools.cached_property
    def _given(self) -> Linearization:
        return self.sensitivity.at(self.fit)

    @functools.cached_property
    def _refined(self) -> tuple[Linearization, PrimalDual]:
        """The fit to its last digits, by Newton's method; and the proximal step from it."""
        at, of = self._given, self._given.of
        stepped = _proximal_step(at)  # a second solve, from this one, has the last digits
        for left in reversed(range(_NEWTON_STEPS)):
            stepped = _proximal_step(at, stepped)
            error = stepped.x - np.r_[at.point.x, stepped.x[of.terms.fitted :]]
            if not left or _length(at, error) <= ROUND_OFF * at.loss.reach:
                break
            move = error + at.directions.move(at.system.solve(_force(at, error)))
            at = of.at(at.point._replace(x=at.point.x + move[: of.terms.fitted]))
        return at, stepped

    @property
    def at(self) -> Linearization:
        return self._refined[0]

    @property
    def _eta(self) -> Array:
        return self.at.expansion.eta.reshape(self.at.of.data.y.shape)

    @functools.cached_property
    def _binds(self) -> bool:
        """Whether λ moves, to keep a budget or a bound on the loss."""
        point = self.at.point
        spent = penalty_value(self.at.of, self._refined[1].x)
        return bool(point.lam > 0 and 0 < point.limit <= spent + SAME_POINT * abs(spent))

    @np.errstate(all="ignore")
    def _completed(self, forces: Array, rise: Array | float) -> Derivative:
        """The moves under these forces, with the change of λ that gives λ∇Pᵀv = rise."""
        at = self.at
        v, dlam = at.system.solve(forces), np.zeros(forces.shape[:-1])
        if self._binds:
            shrinkage = at.system.solve(normal := at.penalty_gradient)
            share = (v @ normal - rise) / (normal @ shrinkage)
            v, dlam = v - np.multiply.outer(share, shrinkage), share * at.point.lam
        return Derivative(at.directions.move(v.T) + 0.0, dlam)

    def _along_level(self) -> Derivative:
        at = self.at
        if self.level in ("s", "delta"):
            rise = at.point.lam if self.level == "s" else -1.0
            return self._completed(np.zeros(len(at.directions.stiffness)), rise)
        return self._completed(-at.penalty_gradient / at.point.lam, 0.0)._replace(lam=1.0)

    def _along_y(self) -> Derivative:
        at, of = self.at, self.at.of
        if len(of.u) * of.terms.size > MAX_ENTRIES:
            raise ValueError(
                f"jacobian('y') would have {of.p:,} × {len(of.u):,} entries, which is past "
                f"the limit of {MAX_ENTRIES:,}. Use fewer rows or columns."
            )
        if not (at.expansion.is_diagonal or of.model.loss.of_residuals):
            raise ValueError(
                f"Under {of.model.loss!r}, y holds classes or ranks, which cannot change by a "
                "little. So there is no jacobian('y')."
            )
        rise: Any = 0.0
        if self.level == "delta":
            rise = self._in_y(lambda loss: loss.weights * loss.loss.by_row(self._eta, loss.y))
        return self._completed(-self._pushes(at.image), rise)

    def _pushes(self, moves: Array) -> Array:
        """∂²ℓ/∂η∂y times each column."""
        if self.at.of.model.loss.of_residuals:
            return -self.at.expansion.times(moves)
        return (moves.T * self._in_y(lambda loss: loss.slopes(self._eta))).T

    def _in_y(self, each: Any) -> Array:
        """The derivative of a number for each row, by differences that never go below y."""
        of = self.at.of
        if of.model.loss.of_residuals:  # of the loss itself
            return -self.at.expansion.slopes
        y, offset = apart(of.data.y)

        def at(other: Array) -> Array:
            return each(LossOnData(of.model.loss, with_offset(other, offset), of.data.u)).ravel()

        if of.model.classifies:  # the loss is linear in a label, which stands for a share
            return at(np.ones(y.shape)) - at(np.zeros(y.shape))
        h = LONG_STEP * np.where(y, np.abs(y), np.abs(y).mean() or 1.0)
        return (4 * at(y + h) - at(y + 2 * h) - 3 * at(y)) / (2 * h.ravel())

    def _along_parameter(self, h: float) -> Derivative | None:
        """A parameter may move the face itself, which shows in the proximal step."""
        if not (sides := self._neighbours(h)):
            return None
        at, (above, below) = self.at, sides
        ends = [(of, self._step_from(of.at(at.point))) for of in (above, below)]
        direct = (ends[0][1] - ends[1][1]) / (2 * h)
        if self.level == "delta":
            rise = (above.loss.value(self._eta) - below.loss.value(self._eta)) / (2 * h)
            rise += float(at.loss.gradient @ direct[: len(at.point.x)])
        else:
            rise = at.point.lam * (penalty_value(*ends[1]) - penalty_value(*ends[0])) / (2 * h)
        x, lam = self._completed(_force(at, direct), rise)
        return Derivative(x + direct, lam)

    def _holds(self, move: Derivative, h: float, sides: list[Linearizer], push: Any = 0.0) -> bool:
        """Whether the points that it predicts, on both sides, are as much solutions as the fit is.

        `push` is the rate at which the loss's slopes change with y.
        """
        at, start = self._refined
        x, lam, limit, gap = at.point
        if not np.isfinite(move.x).all() or h * abs(move.lam) > lam:
            return False
        allowed = AGREEMENT * _length(at, h * move.x) + ROUND_OFF * at.loss.reach
        for of, step in zip(sides, (h, -h), strict=True):
            near = of.at(Point(x + step * move.x[: len(x)], lam + step * move.lam, limit, gap))
            near.expansion.slopes = near.expansion.slopes + step * push
            stepped, budget = self._step_from(near), limit + step * (self.name == "s")
            overspent = limit and not self._binds and penalty_value(of, stepped) > budget
            if overspent or not _length(at, stepped - start.x - step * move.x) <= allowed:
                return False
        return True

    def _step_from(self, near: Linearization) -> Array:
        near.loss = near.loss._replace(metric=self.at.loss.metric)
        return _proximal_step(near, self._refined[1]).x

    def model_with(self, name: str, value: float) -> Any:
        """The model on its features, with one number changed."""
        holder, model = self.known[name][0], self.fit.model
        change = {name.rpartition(".")[2]: value}
        if holder:
            change = {holder: getattr(model, holder).replace(**change)}
        return model.replace(basis=None, **change)

    def program_of(self, model: Any) -> Any:
        y, offset = apart((data := self.sensitivity.data).y)
        return self.sensitivity.family(model, replace(data, y=y, offset=offset))

    def _neighbours(self, h: float) -> list[Linearizer]:
        """With the parameter so much higher and lower. Neither, at an end of its range."""

        def at(value: float) -> Linearizer:
            program = self.program_of(self.model_with(self.name, value))
            return Linearizer(program.sensitivity().model, program.data)

        value = self.known[self.name][1]
        try:
            above, below = at(value + h), at(value - h)
        except ValueError:
            return []
        alike = above.terms.size == below.terms.size == self.at.of.terms.size
        return [above, below] if alike else []

    def _step_past(self, name: str) -> float:
        """From 0, a search finds a step that barely moves the fit."""
        if value := self.known[name][1]:
            return PAST * STEP * abs(value)
        h, at = PAST * STEP, self._given
        for _ in range(_SEARCHES):
            moved = np.ravel(np.asarray(self._beside(name, h).fit.coef) - self.fit.coef)
            share = _length(at, moved) / (at.loss.reach or 1.0)
            if STEP / 10 < share < 10 * STEP:
                break
            h *= np.clip(STEP / (share or STEP**2), 1e-4, 1e4)
        return h

    def _beside(self, name: str, h: float) -> Differentiation:
        model = self.model_with(name, self.known[name][1] + h)
        fit = self.program_of(model).solve("auto")
        return Differentiation(fit.sensitivity, replace(fit, model=model), self.name)


def learns_parts(model: Any) -> bool:
    """Whether it has a part from `FromData`, which may look at y."""
    return any(name != "columns" for name in model.without_labels().unbuilt)


def _numbers(model: Any) -> dict[str, tuple[str | None, float]]:
    """By name, the part of the model that holds each number, and its value."""
    found: dict[str, tuple[str | None, float]] = {}
    for holder in (None, "penalty", "loss", "constraints"):
        part: Any = getattr(model, holder, None) if holder else model
        settings = part.settings() if hasattr(part, "settings") else {}
        for name, value in settings.items():
            if isinstance(value, numbers.Real) and not isinstance(value, bool) and name != "size":
                shared = name in getattr(part, "parameters", ())  # the model passes it to all parts
                key = f"{holder}.{name}" if name in found and not shared else name
                found.setdefault(key, (None if shared else holder, float(value)))
    return ({"l2": (None, model.l2)} if hasattr(model, "l2") else {}) | found


def _proximal_step(at: Linearization, start: PrimalDual | None = None) -> PrimalDual:
    assert at.terms is not None
    problem = proximal_problem(at.terms, at.of.terms.size, at.loss)
    if start and [z.shape for z in start.duals] != [term.shape for term in problem.terms]:
        start = None
    *_, last = lagrangian.iterates(problem, start=start)
    return last


def _force(at: Linearization, direct: Array) -> Array:
    """On the face, once the proximal step has made this move with its metric as the Hessian."""
    fitted = direct[: len(at.point.x)]
    curved = at.expansion.root_times(at.of.design @ fitted) @ at.expansion.root_times(at.image)
    return at.directions.restricted(at.loss.metric * fitted) - curved


def _length(at: Linearization, move: Array) -> float:
    count = min(len(move), len(at.loss.metric))
    return float(np.sqrt(at.loss.metric[:count] @ move[:count] ** 2))
