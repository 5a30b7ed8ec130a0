"""Problems that hold the rare events at which a shortcut that is usually right goes wrong.

Let u be a solution's dual point, which under a squared loss is its residuals. The optimality
conditions see X only through Xw and Xᵀu. So all else about X can be chosen freely, such as how a
column correlates with y, and w stays the solution. That plants an event under any loss and penalty.
A problem is kept only if solving it then shows the event.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.checks.diagnosis.estimates import break_even
from convexreg.checks.kkt import conditions
from convexreg.checks.problems import Problems, columns
from convexreg.checks.strengths import matched
from convexreg.checks.trial import CLOSE, UNSOLVABLE, Answer, Trial, kernel_of, penalized_twin
from convexreg.conic.compiled import quietly
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.families.regularized.literal import side_constraints
from convexreg.families.regularized.models import Regularized
from convexreg.losses.on_data import LossOnData

_CONDITION = 40  # of XᵀX: a right iteration must find these problems no slower than the others
# The first puts λ above half of λ_max, where the strong rule discards columns. At the others, the
# columns need less correlation.
_STRENGTHS = (1.2, 0.7, 0.3)


class HardProblem(NamedTuple):
    event: str  # completes "a problem in which"
    trial: Trial


def hard_problems(problems: Problems) -> Iterator[HardProblem]:
    """One for each event that the model can have."""
    model = problems.model
    if not problems.generated:
        return
    searches = {}
    on_a_vector = kernel_of(model) is None and problems.ordinary[0].data.k == 1
    if on_a_vector and model.basis is None and max(problems.widths) > 1:
        if isinstance(penalized_twin(model), Regularized):
            searches = _planted_events(problems)
        searches["two columns tie, and so do values of y"] = _tied(problems)
    searches["the budget has only just begun to bind"] = _barely_binding(problems)
    for event, trials in searches.items():
        found = None
        with contextlib.suppress(*UNSOLVABLE):
            found = next((trial for trial in trials if trial.best.converged), None)
        if found:
            yield HardProblem(event, found)


def _barely_binding(problems: Problems) -> Iterator[Trial]:
    for slack in problems.ordinary:
        if getattr(slack.model, "s", None) and slack.best.lam == 0:
            s = 0.97 * slack.penalty_value(slack.truth.coef)
            if (trial := Trial(slack.declared.replace(s=s), slack.given)).best.lam:
                yield trial


def _tied(problems: Problems) -> Iterator[Trial]:
    """Each row comes again with two columns exchanged. Floats hold the means of these exactly."""
    p = max(problems.widths)
    exchanged, rows = np.r_[1, 0, 2:p], 2 ** int(np.log2(3 * p + 12))
    for rng in map(np.random.default_rng, range(3)):
        X = np.round(4 * columns(rng, rows, p, 0.0, 0.0) + 1) / 4
        w = np.r_[2, 2, rng.uniform(-1, 1, p - 2)]
        half = problems.dataset(X, np.round(X @ w + rng.standard_normal(rows)))
        data = Dataset(np.r_[half.X, half.X[:, exchanged]], np.tile(half.y, 2))
        # Among many minimizers only the gap can judge, which asks more digits of a solver.
        yield from (t for t in problems.tuned(data, 0.2, rng) if t.best.unique is not False)


class _Event(NamedTuple):
    """What is done to one column of an orthogonal design, or to its group."""

    words: str
    holds: Callable[[_Planted], Any]
    share: float  # of its coefficient, that is left
    multiples: tuple[float, ...]  # of `gradient`, to try for the column's xᵀu at another fit
    gradient: Callable[[_Orthogonal, _Orthogonal], Array] = lambda before, shrunk: before.marginal
    other: Callable[[_Orthogonal], Array] = lambda shrunk: shrunk.u_null  # u at that fit


def _planted_events(problems: Problems) -> dict[str, Iterator[Trial]]:
    model = problems.model
    priced = penalized_twin(model)
    priced = priced.replace(lam=1.0) if priced.form.budgeted else priced

    @functools.cache
    def orthogonal(strength: float, scale: float) -> list[_Orthogonal]:
        rng, p = np.random.default_rng(0), max(problems.widths)
        X = columns(rng, 8 * p + 13, p + 1, 0.0, 0.0)  # the last one is the noise
        sizes = np.r_[np.linspace(1.05, 0.95, p) * (-1.0) ** np.arange(p), np.sqrt(p)]
        data = problems.dataset(X[:, :p], scale * (X @ sizes + model.intercept))
        return list(map(_Orthogonal, problems.tuned(data, strength, rng, model=priced)))

    def trials(event: _Event, strengths: Sequence[float], scale: float) -> Iterator[Trial]:
        for strength in strengths[-1:] if priced.has_no_penalty else strengths:
            for base in orthogonal(strength, scale):
                yield from (matched(model, p.trial) for p in base.planted(event) if event.holds(p))

    found = {event.words: trials(event, _STRENGTHS, 1.0) for event in _EVENTS}
    if priced.constraints is not None:
        found[_BINDS.words] = trials(_BINDS, [0.03], 3 * max([1.0, *problems.landmarks]))
    return found


class _Orthogonal:
    """A solved problem whose columns are orthogonal and matter about equally."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.X, self.w = trial, trial.design, trial.truth.coef
        self.u: Array = _dual_point(trial)
        self.u_null: Array = _null_dual_point(trial)
        self.marginal: Array = self.X.T @ self.u_null  # Xᵀy, under a squared loss

    @property
    def lam_max(self) -> float:
        """About where the columns enter, which they do nearly together."""
        trial = self.trial
        if not trial.model.penalty.convex:
            return 1.05 * break_even(trial, trial.truth, Answer(0 * self.w))
        return trial.model.lam * np.abs(self.marginal).max() / np.abs(self.X.T @ self.u).max()

    @functools.cached_property
    def u_free(self) -> Array:
        return _dual_point(_changed(self.trial, _FREE))

    @functools.cached_property
    def u_unconstrained(self) -> Array:
        return _dual_point(_changed(self.trial, _UNCONSTRAINED))

    def planted(self, event: _Event) -> Iterator[_Planted]:
        lead = event.gradient(self, self) if event is _BINDS else self.w
        for j in np.argsort(-np.abs(lead))[:2]:
            group = self._group_of(j)
            if event is _BINDS:  # what shrinks is the multiplier
                shrunk = self._with(self.w, (event.share - 1) * group * lead)
            else:
                shrunk = self._shrunk(group, event.share)
            for by in event.multiples:
                X = shrunk._tilted(group, by * event.gradient(self, shrunk), event.other(shrunk))
                if np.isfinite(X).all() and np.linalg.cond(X) <= _CONDITION**0.5:
                    data = Dataset(X, shrunk.trial.data.y)
                    yield _Planted(Trial(self.trial.declared, data), j, self)

    def _tilted(self, group: Array, wanted: Array, u_other: Array) -> Array:
        """X with the same Xw and Xᵀu, whose group has the `wanted` xᵀu at the other fit."""
        u, rest = self.u, ~group * self.w
        with quietly():
            z = u_other - u * (u @ u_other) / (u @ u)
            moves = group * (wanted - self.X.T @ u_other) / (z @ u_other)
            if moves @ self.w:
                moves -= rest * (moves @ self.w) / (rest @ rest)
            return self.X + np.outer(z, moves)

    def _shrunk(self, group: Array, share: float) -> _Orthogonal:
        """The problem in which the group's coefficients are this share of what they are."""
        with quietly():
            slope = np.nan_to_num(self._slope(group, share) / self._slope(group, 1), nan=1)
        slope = slope.clip(0, 1) if share else slope.clip(0, 1) / 2  # well short of entering
        w = np.where(group, share, 1) * self.w
        return self._with(w, (slope - 1) * group * (self.X.T @ self.u)) if w[~group].any() else self

    def _with(self, w: Array, change: Array) -> _Orthogonal:
        """The problem that w solves with the same u, where Xᵀu has changed by this much."""
        u, y, eta = self.u, self.trial.data.y, self.X @ self.w
        X = self.X + np.outer(u, change) / (u @ u)
        if self.trial.model.loss.of_residuals:
            y = y + X @ w - eta
        else:  # labels cannot move with the predictions, so the other columns make up for the group
            if abs(u @ eta) > CLOSE * np.linalg.norm(u) * np.linalg.norm(eta):
                w = w * (u @ eta) / (u @ X @ w)
            X = X + np.outer(eta - X @ w, w) / (w @ w)
        return _Orthogonal(Trial(self.trial.declared, Dataset(X, y)))

    def _slope(self, group: Array, share: float) -> Any:
        """Of the penalty terms, as the group grows from this share of itself."""
        model = self.trial.model
        near, far = (np.where(group, k, 1) * self.w for k in (share, share + CLOSE))
        rise = self.trial.penalty_value(far) - self.trial.penalty_value(near)
        return (model.lam or 0.0) * rise + np.sum(model.l2 * (far**2 - near**2))

    def _group_of(self, j: int) -> Array:
        """The columns that the penalty joins to column j, unless it joins most of them."""
        units = np.eye(len(self.w))
        none, *each = (self.trial.penalty_value(w) for w in (0 * self.w, *units))
        both = np.array([self.trial.penalty_value(units[j] + w) for w in units])
        with quietly():
            joined = np.abs(both - each - each[j] + none) > CLOSE * np.abs(both - none)
        joined[j] = True
        return joined if 2 * joined.sum() <= len(joined) else units[j] > 0


class _Planted(NamedTuple):
    trial: Trial
    column: int
    base: _Orthogonal

    def matters(self) -> bool:
        return bool(self.trial.support(self.trial.truth.coef)[self.column])

    def has_left(self) -> bool:
        return not self._sign(self.trial) and bool(self._sign(self._earlier()))

    def has_turned(self) -> bool:
        return self.matters() and self._sign(self._earlier()) == -self._sign(self.trial)

    def has_just_entered(self) -> bool:
        return self.matters() and not self._sign(self._earlier(1.05))

    def differs_from_free_fit(self) -> bool:
        return self.matters() and self._sign(_changed(self.trial, _FREE)) == -self._sign(self.trial)

    def starts_to_bind(self) -> bool:
        w = cp.Variable(len(self.base.w))
        sides = side_constraints(self.trial.model, w).values()
        limits = [each.expr for each in sides if isinstance(each, cp.constraints.Inequality)]

        def slack(trial: Trial) -> Array:
            w.value = trial.truth.coef
            values = [np.ravel(each.value) for each in limits if each.value is not None]
            return np.concatenate([[], *values]) < -CLOSE * np.abs(trial.truth.coef).max()

        return bool(np.any(slack(_changed(self.trial, _UNCONSTRAINED)) & ~slack(self.trial)))

    def _sign(self, trial: Trial) -> float:
        return np.sign(trial.truth.coef[self.column])

    def _earlier(self, factor: float | None = None) -> Trial:
        """Higher up the path. By default, where the other columns are about to enter."""
        if not (lam := self.trial.model.lam):
            return self.trial
        return _changed(self.trial, {"lam": factor * lam if factor else self.base.lam_max})


_UNCONSTRAINED: dict[str, Any] = {"constraints": None}
_FREE = _UNCONSTRAINED | {"lam": 0.0}
_EVENTS = (
    _Event("a column unrelated to y matters beside the others", _Planted.matters, 0.6, (0,)),
    _Event("a coefficient has gone back to 0 along the path", _Planted.has_left, 0, (1.3,)),
    _Event("a coefficient has changed sign along the path", _Planted.has_turned, 0.3, (-1.2,)),
    _Event("a column has only just entered", _Planted.has_just_entered, 0.006, (-0.8,)),
    _Event(
        "a coefficient has the other sign with no penalty or constraint",
        _Planted.differs_from_free_fit,
        share=0.2,
        multiples=(-1.5,),
        gradient=lambda _, shrunk: shrunk.marginal,
        other=lambda shrunk: shrunk.u_free,
    ),
)
_BINDS = _Event(
    "a constraint binds only because the others do",
    _Planted.starts_to_bind,
    share=0.2,
    multiples=(-1.5, -3),
    gradient=lambda before, _: before.X.T @ (before.u - before.u_unconstrained),
    other=lambda shrunk: shrunk.u_unconstrained,
)


def _changed(trial: Trial, changes: dict[str, Any]) -> Trial:
    return trial.variant(trial.model.unnamed().replace(**changes))


def _dual_point(trial: Trial) -> Array:
    if trial.model.loss.is_squared:  # also where the penalty is not convex
        return 2 * trial.model.loss.factor(trial.data.n) * trial.residuals(trial.truth)
    return np.asarray(conditions(trial, trial.truth).dual)


def _null_dual_point(trial: Trial) -> Array:
    """At w = 0. Where the loss ties the rows together, the residuals stand in for it."""
    data, model = trial.data, trial.model
    loss = LossOnData(model.loss, data.y, data.u)
    b = loss.null_fit(model.intercept).intercept
    if loss.rowwise is None and not loss.is_smooth:
        return (data.y - b) * np.linalg.norm(_dual_point(trial)) / np.linalg.norm(data.y - b)
    return -loss.slopes(np.full(data.rows, b))
