"""Seeded problems for a model: small and well conditioned, but with nothing special about them.

Columns are correlated, uncentred and of unequal spread, and the parameters run from weak to
overwhelming, so that each constraint binds in some problems and is slack in others.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.checks.diagnosis.estimates import break_even, may_jump
from convexreg.checks.probing import LONGEST, Lengths, far_scales, landmarks
from convexreg.checks.strengths import tuned
from convexreg.checks.trial import Trial, penalized_twin
from convexreg.conic.compiled import quietly
from convexreg.core.arrays import Array, by_response, rounded
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, InfeasibleError
from convexreg.core.y_readers import class_indicators
from convexreg.families.margin.kernels import RBFKernel
from convexreg.families.margin.models import KernelModel, Margin
from convexreg.families.regularized.columns import penalized_columns, position
from convexreg.families.regularized.literal import side_constraints
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.shapes import matrix_shape
from convexreg.losses.cox import survival_by
from convexreg.verbs import data_for


class Plan(NamedTuple):
    rows: int
    correlation: float
    strength: float | None  # of the regularization, where 1 is heavy; None is the model as given
    scale: float = 1.0  # of y, and so of w
    spread: float = 1.0  # of the columns


# Prime numbers of rows keep medians unique, and tell n from any constant.
PLANS = (
    Plan(19, 0.3, 0.3),
    Plan(13, 0.5, 0.6),
    Plan(29, 0.2, 0.1),
    Plan(41, 0.5, 0.8),
    Plan(17, 0.7, 0.04),
    Plan(23, 0.4, 0.45, scale=6.0),
    Plan(31, 0.3, 0.2, scale=0.25),
    Plan(13, 0.0, 8.0),
    Plan(37, 0.7, 0.15, scale=2.0),
    Plan(11, 0.4, 0.005),
    Plan(23, 0.6, 0.35, scale=0.6),
    Plan(17, 0.3, None),
)
_SHRUNK = Plan(29, 0.3, 100.0)
_WIDTHS = (4, 3, 6)
# A rule is fitted to PLANS, and then tried on these. Their strengths span a wide range, since under
# a rule such as n·λ most answers are 0, which any large factor fits.
_FRESH = (
    Plan(27, 0.2, 0.003, scale=3.0, spread=0.7),
    Plan(15, 0.4, 0.02, spread=1.4),
    Plan(43, 0.1, 0.25, scale=0.5, spread=0.8),
    Plan(21, 0.3, 2.0, scale=1.5, spread=1.2),
)
_FRESH_WIDTHS = (5, 2, 7)
_FAR = 20.0  # a prediction at which a loss that levels off has done so
_TIED = 1e-5  # a gap within which two answers tie, since λ is rounded to six digits


class Problems:
    generated = True  # so easier and smaller ones can be made at will
    varied: str | None = None  # the one parameter that may vary, if the others are to stay as given

    def __init__(self, model: Any) -> None:
        self.model = model = model.without_labels()
        on_columns = isinstance(penalized_twin(model), Regularized) and model.basis is None
        shape = matrix_shape(model)
        self._responses: tuple[int, ...] = shape[1:] if shape else ()
        on_columns = on_columns and not (model.unbuilt or shape)
        self._lengths = Lengths(model.penalty) if on_columns else None
        self.widths = self._fitting_widths()

    @functools.cached_property
    def ordinary(self) -> list[Trial]:
        far = far_scales(self.landmarks)
        plans = [*PLANS, *(Plan(19, 0.3, 0.3, scale) for scale in far)]
        # Shrinkage can keep w short of a far bound, and a cut-off shows only on small coefficients.
        plans += [*(Plan(23, 0.4, 0.03, 4 * scale) for scale in far if scale > 1), _SHRUNK]
        trials = [*self.planned(plans), *self._wide()]
        if len(trials) < len(PLANS) // 2:
            raise ValueError(
                f"The check cannot judge f for {self.model!r}: it could solve only {len(trials)} "
                f"of its {len(plans)} problems. Loosen the model's constraints, take out any large "
                "constant, or use cr.certify on data of your own."
            )
        beside = (each for trial in trials[:3] for each in _beside_a_jump(trial))
        return [*trials, *itertools.islice(beside, 2)]

    def planned(
        self, plans: Any, skew: float = 1.0, first_seed: int = 0, widths: Sequence[int] = ()
    ) -> Iterator[Trial]:
        """At a skew of 0 the columns are centred, orthogonal and of one length."""
        widths = widths or self.widths
        for seed, plan in enumerate(plans, first_seed):
            rng, p = np.random.default_rng(seed), widths[seed % len(widths)]
            X = columns(rng, plan.rows + 4 * max(p - 6, 0), p, skew * plan.correlation, skew)
            y = _response(rng, X, skew) * plan.scale
            yield from self._posed(X * plan.spread, y, plan.strength, rng)

    def fresh(self, skew: float = 1.0) -> Iterator[Trial]:
        """Problems with another n, p, scale and strength than any before them."""
        widths = [p for p in _FRESH_WIDTHS if self.model.basis is None and self.fits(p)]
        return self.planned(_FRESH, skew, 100, widths)

    def larger(self) -> Iterator[Trial]:
        """Problems whose coefficients pass the model's largest constant, with either sign."""
        scale = 4 * max([1.0, *self.landmarks])
        return self.planned(
            [Plan(23, 0.4, 0.03, scale), Plan(19, 0.3, 0.003, 8 * scale)] * 5, 1, 50
        )

    def tiny(self, least_width: int = 1, strengths: Any = (0.5, 0.2)) -> Iterator[Trial]:
        """A few rows of small whole numbers, to work through by hand."""
        widths = [p for p in (1, 2, 3) if p >= least_width and self.fits(p)] or self.widths[:1]
        for seed in range(4 * len(widths)):
            rng, p = np.random.default_rng(seed), widths[seed // 4]
            X = rng.integers(-1, 4, (p + 2 + seed % 2, p)).astype(float)
            y = X @ rng.choice([-2, -1, 1, 2], p) + rng.integers(0, 4, len(X))
            if np.linalg.matrix_rank(np.c_[X, y, np.ones(len(X))]) == p + 2:
                with contextlib.suppress(ValueError):  # so few rows may all be of one class
                    yield from self._posed(X, y, strengths[seed // 2 % 2], rng, digits=1)

    def square(self) -> Iterator[Trial]:
        """As many rows as columns. Any y can be fitted, so even a dual with no box is bounded."""
        for seed in range(6):
            rng, p = np.random.default_rng(seed), self.widths[seed % len(self.widths)]
            X = rng.normal(0.3, 1, (max(p, 2), p)).round(2)
            with contextlib.suppress(ValueError):  # so few rows may all be of one class
                yield from self._posed(X, _response(rng, X, 1.0), 2.0, rng)

    def _wide(self) -> Iterator[Trial]:
        """More columns than rows, where the penalty makes that a well-posed problem."""
        model, rng = self.model, np.random.default_rng(0)
        plain = isinstance(model, Regularized) and model.loss.is_squared and model.lam
        plain = plain and not model.unbuilt
        if (
            plain
            and model.penalty.convex
            and self.fits(9)
            and model.penalty.at((9, *self._responses)).definite
        ):
            X = rng.normal(0.3, 1, (7, 9)).round(2)
            yield from self._posed(X, _response(rng, X, 1.0), 0.8, rng)

    def _posed(
        self, X: Array, y: Array, strength: float | None, rng: Any, digits: int = 2
    ) -> Iterator[Trial]:
        """The problem on these data, unless it cannot be solved to a certificate."""
        return self.tuned(self.dataset(X, y), strength, rng, digits)

    def tuned(
        self, data: Dataset, strength: float | None, rng: Any, digits: int = 2, model: Any = None
    ) -> Iterator[Trial]:
        with contextlib.suppress(InfeasibleError, ConvergenceError):
            model = model or self.model
            if strength is not None:
                given, model = model, tuned(model, data, strength, rng, digits)
                if (name := self.varied) is not None:
                    name = (
                        "lam" if name and getattr(given, name, None) is None else name
                    )  # of a twin
                    model = given.replace(**{name: getattr(model, name)}) if name else given
            if (trial := Trial(model, data)).best.converged:
                yield trial

    def dataset(self, X: Array, y: Array) -> Dataset:
        model = self.model
        if self._responses:
            return _with_responses(model.loss, X, y, *self._responses)
        if isinstance(model, Margin) and model.classifies:
            score = X[:, 0] - X[:, -1] / 2 - model.intercept * np.median(X[:, 0] - X[:, -1] / 2)
            y = np.where(score > 0, 1.0, -1.0)
            X = np.c_[X[:, 0] + y / 2, X[:, 1:]]  # a margin between the classes
            if model.C is not None:
                y[2::5] *= -1  # and points on its wrong side
        elif hasattr(model, "loss") and not model.loss.of_residuals:
            y = labels_or_counts(model.loss, y)
        if model.pairwise:
            X = RBFKernel(0.3)(X, X)
        return Dataset(X, y)

    def _try_width(self, p: int) -> None:
        rng = np.random.default_rng(0)
        X = rng.standard_normal((p + 12, p))
        Trial(self.model, self.dataset(X, X[:, 0]))

    def fits(self, p: int) -> bool:
        if self._lengths and not self._lengths.fits(p):
            return False
        try:
            self._try_width(p)
        except ValueError:
            return False
        return True

    def _fitting_widths(self) -> list[int]:
        wanted = [2, 1] if self.model.basis is not None else list(_WIDTHS)
        if self._lengths:
            wanted = self._lengths.choose(_WIDTHS)
        if widths := [p for p in wanted if self.fits(p)]:
            return widths
        if (width := next(filter(self.fits, range(1, LONGEST)), None)) is None:
            self._try_width(wanted[0])  # raises, with the cause and the remedy
        return [width or wanted[0]]

    @functools.cached_property
    def landmarks(self) -> list[float]:
        """The sizes of the model's constants, among which are its knees."""
        model = penalized_twin(self.model)
        if model.unbuilt:
            return []
        if isinstance(model, KernelModel) or model.basis is not None or not model.penalty.convex:
            return []
        w = cp.Variable((self.widths[0], *self._responses))
        expression, own = model.penalty.build(w)
        y = np.full(w.shape, 0.0 if model.loss.of_residuals else 1.0)  # a loss may take log y
        loss = (
            []
            if model.loss.is_squared or model.loss.of_risk_sets
            else [model.loss.total_at(w, y, None)]
        )
        return landmarks([expression, *own, *side_constraints(model, w).values(), *loss])


def in_order_of(model: Any, data: Dataset) -> Any:
    """With positions in place of any names of columns, for a function that gets arrays."""
    if model.basis is not None or model.without_labels() is model:
        return model
    if unpenalized := model.unpenalized:
        model = model.replace(unpenalized=[position(one, data) for one in unpenalized])
        data = data.on_columns(penalized_columns(unpenalized, data))
    penalty = model.penalty.matched(data.names)
    return model if penalty is model.penalty else model.replace(penalty=penalty)


class OwnProblems(Problems):
    """The user's data, which stay as they are. Only the model's parameters vary."""

    generated = False

    def __init__(self, model: Any, given: Any) -> None:
        pairs = list(given) if isinstance(given, Iterable) else []
        if not pairs or not all(isinstance(p, tuple | list) and len(p) == 2 for p in pairs):
            raise ValueError(
                "problems must be a list of (X, y) pairs with at least one pair in it, such as "
                f"problems=[(X, y)]; got {reprlib.repr(given)}."
            )
        self.model, self.data = (
            model,
            [data_for(model, X, y, None, None) for X, y in pairs],
        )
        self.widths, self._responses = [data.p for data in self.data], self.data[0].shape[1:]
        if model.basis is None and model.without_labels() is not model:
            if len({data.names for data in self.data}) > 1:
                raise ValueError(
                    "The model names its columns, so every X in problems must have those "
                    "columns, in one order."
                )
            self.model = in_order_of(model, self.data[0])

    @functools.cached_property
    def ordinary(self) -> list[Trial]:
        trials = []
        for k, data in enumerate(self.data):
            if not (posed := self._on([data], (None, 0.3, 0.04, 0.8, 0.005, 8.0))):
                raise ValueError(
                    f"problems[{k}] could not be solved for {self.model!r} at any strength of "
                    "regularization, so f cannot be judged on it. Run cr.solve on it to see why."
                )
            trials += posed
        return trials

    def fresh(self, skew: float = 1.0) -> Iterator[Trial]:
        return iter(self._on(self.data[:3], [plan.strength for plan in _FRESH]))

    def larger(self) -> Iterator[Trial]:
        return iter(self._on(self.data, (0.001, 100.0)))

    def tiny(self, least_width: int = 1, strengths: Any = ()) -> Iterator[Trial]:
        return iter(())

    def _on(self, sets: Sequence[Dataset], strengths: Sequence[float | None]) -> list[Trial]:
        rng = np.random.default_rng(len(strengths))
        posed = (self.tuned(data, k, rng) for data in sets for k in strengths)
        return list(itertools.chain.from_iterable(posed))


def _beside_a_jump(trial: Trial) -> list[Trial]:
    """Where the solution stands still between jumps, a small factor on λ shows only beside one."""

    def at(lam: float) -> Trial:
        return Trial(trial.model.replace(lam=rounded(lam, 6)), trial.given)

    if not may_jump(trial.model):
        return []
    with contextlib.suppress(ConvergenceError):
        one, other = at(trial.model.lam / 4).truth, at(trial.model.lam * 4).truth
        for _ in range(6):
            if not (lam := break_even(trial, one, other)) > 0:
                break
            if (between := at(lam)).grade(one).gap <= _TIED:
                return [each for each in (at(0.99 * lam), at(1.01 * lam)) if each.best.converged]
            other = between.truth
    return []


def columns(rng: Any, n: int, p: int, correlation: float, skew: float) -> Array:
    basis = np.linalg.qr(np.c_[np.ones(n), rng.standard_normal((n, p))])[0][:, 1:] * np.sqrt(n)
    lags = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    X = basis @ np.linalg.cholesky(correlation**lags).T * rng.choice([-1, 1], p)
    spreads = rng.permutation(np.geomspace(0.7, 1.5, p + 1))[:p] ** skew
    offsets = skew * rng.uniform(0.4, 1, p) * rng.choice([-1, 1], p) * min(1, 2 / np.sqrt(p))
    return (X * spreads + offsets).round(2 if skew == 1 else 12)


def _response(rng: Any, X: Array, skew: float) -> Array:
    n, p = X.shape
    w = rng.uniform(0.5, 3, p) * rng.permutation((-1.0) ** (np.arange(p) + rng.integers(2)))
    w[rng.permutation(p)[: p // 4]] = 0
    noise = 0.7 * rng.standard_normal(n)
    noise[:2] = rng.uniform(2, 4, 2) * [1, -1]  # an outlier on each side
    return (X @ w + skew * rng.choice([-2, 3, 4]) + noise - noise.mean()).round(2)


def _with_responses(loss: Any, X: Array, y: Array, k: int) -> Dataset:
    """Each further response is made partly of y, and partly of a column."""
    j, sizes = np.arange(k), X.std(axis=0)
    columns = (X / np.where(sizes, sizes, 1))[:, j % X.shape[1]]
    noise = np.cos(np.outer(np.arange(len(y)) ** 2, j + 1))
    Y = (np.outer(y, np.cos(j)) + y.std() * (np.sin(j) * columns + (j > 0) * noise / 3)).round(2)
    if not loss.of_classes:
        return Dataset(
            X, Y if loss.of_residuals else by_response(functools.partial(labels_or_counts, loss), Y)
        )
    labels = (Y - Y.mean(axis=0) + y.std() * noise).argmax(axis=1)
    labels[:k] = j[: len(y)]  # so that each class occurs
    Y, names, classes = class_indicators(labels, len(y))
    return Dataset(X, Y, response_names=names, classes=classes)


def labels_or_counts(loss: Any, y: Array) -> Array:
    """Most losses of a user's take 0 and 1. One with no probability has the labels −1 and 1."""
    if loss.of_risk_sets:
        return survival_by(y)
    sizes = np.exp((y - y.mean()) / (2 * y.std() or 1))
    if loss.built_in and not loss.classifies:
        return np.round(3 * sizes - 1).clip(min=0)
    if not (loss.built_in or _takes_zero(loss)):
        return sizes.round(2)
    above = (y > np.median(y)) ^ (np.arange(len(y)) % 5 == 2)  # a few on the wrong side
    signed = not loss.has_mean if loss.built_in else _ignores_zero(loss)
    return np.where(above, 1.0, -1.0 if signed else 0.0)


def _ignores_zero(loss: Any) -> bool:
    """A loss of the margin y·η is flat at y = 0."""
    return len({loss.value(np.full(2, eta), np.zeros(2), np.ones(2)) for eta in (-2, 0.5, 3)}) == 1


def _takes_zero(loss: Any) -> bool:
    """At y = 0, the gamma loss η + y·exp(−η) falls without end."""
    try:
        with quietly():
            near, far = (
                min(loss.value(np.full(2, eta), np.zeros(2), np.ones(2)) for eta in (size, -size))
                for size in (_FAR, 2 * _FAR)
            )
    except ValueError:
        return False
    return bool(far > near - 1)
