"""The error of predictions on held-out rows. Lower is better."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.bases import expand
from convexreg.core.data import Dataset
from convexreg.core.model import Model
from convexreg.core.responses import as_columns, observed
from convexreg.losses import Hinge, Loss, Squared
from convexreg.losses.on_data import LossOnData

_SAME_COST = 1e-6  # two costs differ by more than rounding


class _Default(str):
    """Tells the default of `scoring=` from the same word given by the user."""


DEFAULT = _Default("mse")  # which gives way to "deviance" unless the models aim at the centre of y


class Scoring:
    """One error for all the candidates.

    families: the candidates that come from each of the user's models.
    training: some rows on which to build their losses, and to try them.
    """

    def __init__(
        self, scoring: Any, families: Sequence[Sequence[Model]], training: Dataset, y: Array
    ) -> None:
        tried = [[_Tried.of(model, training) for model in family] for family in families]
        every = [each for family in tried for each in family]
        for each in every:
            each.loss.check(y)
        scoring = _usual_for(tried) if isinstance(scoring, _Default) else scoring
        named = isinstance(scoring, str) and scoring in _BY_ROW
        if not (named or callable(scoring)):
            raise ValueError(
                f"scoring must be {', '.join(map(repr, _BY_ROW))} or a function "
                f"error(y, predicted), got {scoring!r}."
            )
        self.name: str = scoring if named else getattr(scoring, "__name__", "error")
        self._function, self._classes = None if named else scoring, training.classes
        for each in every:
            _require_meaning(scoring, each, every[0], y)
        if not named:
            self._validate(training, every[0].loss)

    def __call__(
        self, model: Model, training: Dataset, data: Dataset, rows: Array, predicted: Array
    ) -> Array:
        """On these rows of the data, one error for each row of `predicted`, which holds η."""
        loss, y = loss_of(model, training), data.y[rows]
        weights = None if data.weights is None else data.weights[rows]
        if self._function is not None:
            return self._by_function(loss, y, predicted, weights)
        if loss.of_risk_sets:
            return _held_out_deviance(loss, y, data.u[rows], predicted)
        with np.errstate(over="ignore"):
            if self.name == "deviance" and "loss" in model.unbuilt and is_tied(loss, training.y):
                # It has no numbers for the held-out rows. These only score, so nothing leaks.
                loss = loss_of(model, data)
                whole = np.array([loss.best_for(data.y)] * len(predicted))
                whole[:, rows] = predicted
                by_row = deviance(loss, data.y, whole, rows)
            else:
                by_row = _BY_ROW[self.name](loss, y, predicted)
            return np.average(by_row, axis=1, weights=weights)

    def of_each_row(self, model: Model, data: Dataset, rows: Array, predicted: Array) -> Array:
        """With each of these rows as a fold of its own: a row of errors for each."""
        if self._function is not None:
            each = (self(model, data, data, rows[[k]], predicted[:, [k]]) for k in range(len(rows)))
            return np.reshape(list(each), (len(rows), len(predicted)))
        with np.errstate(over="ignore"):
            return _BY_ROW[self.name](loss_of(model, data), data.y[rows], predicted).T

    def _by_function(self, loss: Loss, y: Array, predicted: Array, weights: Array | None) -> Array:
        assert self._function is not None
        with np.errstate(over="ignore"):
            y, predicted = _responses(loss, y), _on_their_scale(loss, predicted)
        y = y if self._classes is None else self._classes[y.argmax(axis=1)]
        options = {} if weights is None else {"sample_weight": weights.copy()}
        returned = [self._function(y.copy(), row.copy(), **options) for row in predicted]
        for error in returned:
            if np.ndim(error) or error is None or not np.isfinite(error):
                raise ValueError(
                    f"scoring={self.name} must return one finite number, but gave {error!r} on "
                    f"{len(y)} rows."
                )
        return np.array(returned, dtype=float)

    def _validate(self, data: Dataset, loss: Loss) -> None:
        """A score such as R², where higher is better, would silently choose the worst model."""
        assert self._function is not None
        options = {} if data.weights is None else {"sample_weight": None}
        try:
            inspect.signature(self._function).bind(data.y, data.y, **options)
        except TypeError as error:
            call = f"error(y, predicted{', sample_weight' * bool(options)})"
            raise ValueError(f"scoring={self.name} must be callable as {call}: {error}.") from error
        best = np.where(data.y > 0.5, 1.0, -1.0) if loss.classifies else loss.best_for(data.y)
        guesses = np.array([best, np.roll(best, 1, axis=0)])
        perfect, shuffled = self._by_function(loss, data.y, guesses, data.weights)
        if perfect > shuffled:
            raise ValueError(
                f"scoring must be an error, where lower is better, but {self.name} gives "
                f"{perfect:g} for perfect predictions and {shuffled:g} for wrong ones. Negate it."
            )


def with_loss(model: Model, data: Dataset) -> Model:
    """With a `FromData` loss built on these rows."""
    if "loss" not in model.unbuilt:
        return model
    return model.built_from(expand(model.basis, data, model.classifies).data, ["loss"])


def loss_of(model: Model, data: Dataset) -> Loss:
    return _declared_loss(with_loss(model, data))


def _declared_loss(model: Model) -> Loss:
    loss = getattr(model, "loss", None)
    return loss if isinstance(loss, Loss) else Hinge() if model.classifies else Squared()


def is_tied(loss: Loss, y: Array) -> bool:
    """Whether it holds a number for each of these rows, and so can take no others."""
    return not loss.built_in and loss.fits(y) and not loss.fits(np.r_[y, y])


def lean(loss: Loss, y: Array) -> int:
    """1 if a loss of residuals aims above the centre of y, as a 0.9 quantile does; −1 if below."""
    if not loss.of_residuals:
        return 0
    too_low, too_high, rounding = _costs(loss, y)
    with np.errstate(all="ignore"):
        differ = ~np.isclose(too_low, too_high, rtol=_SAME_COST, atol=rounding)
    return 0 if not differ.any() else 1 if np.mean((too_low > too_high)[differ]) >= 0.5 else -1


def _costs(loss: Loss, y: Array) -> tuple[Array, Array, Array]:
    """Of predictions that miss on either side, by as much as y varies; and their rounding."""
    misses, zero = np.abs(y - np.median(y, 0)) if np.ptp(y) else np.ones(y.shape), np.zeros(y.shape)
    with np.errstate(all="ignore"):
        costs = np.array([loss.by_row(side * misses, zero) for side in (-1, 1, 0)])
    costs[np.isnan(costs)] = np.inf  # outside its domain
    constant = np.where(np.isfinite(costs[2]), costs[2], 0)
    return costs[0] - constant, costs[1] - constant, 100 * EPS * np.abs(constant)


class _Tried(NamedTuple):
    model: Model
    loss: Loss  # as it is built on the rows of y
    y: Array

    @classmethod
    def of(cls, model: Model, training: Dataset) -> _Tried:
        loss = loss_of(model, training)
        if not loss.built_in:
            loss.total(
                cp.Variable(training.y.shape), training.y, None
            )  # says what is wrong with it
        return cls(model, loss, training.y)

    def has_the_loss_of(self, other: _Tried) -> bool:
        """A loss of residuals is the same however it is written."""
        if _declared_loss(self.model) == _declared_loss(other.model):
            return True
        if not (self.loss.of_residuals and other.loss.of_residuals):
            return False
        ours, theirs = (
            each.loss.factor(1) * np.array(_costs(each.loss, self.y)[:2]) for each in (self, other)
        )
        return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=_SAME_COST, atol=0)


def _usual_for(families: list[list[_Tried]]) -> str:
    """The squared error, unless some model aims at something other than the centre of y.

    A model whose loss is tuned from one side to the other, as along τ, has no such aim.
    """
    every = [each for family in families for each in family]
    leans = [{lean(each.loss, each.y) for each in family} for family in families]
    if all(each.loss.of_residuals for each in every) and {1} not in leans and {-1} not in leans:
        return "mse"
    if all(each.has_the_loss_of(every[0]) for each in every):
        return "deviance"
    if all(each.loss.classifies for each in every):
        return "misclassification"
    losses = ", ".join(dict.fromkeys(repr(_declared_loss(each.model)) for each in every))
    raise ValueError(
        f"The models have different losses ({losses}), so no error suits them all by default. "
        "Tune each on its own, or choose the error: scoring='mse', or a function "
        "error(y, predicted)."
    )


def _require_meaning(scoring: Any, one: _Tried, first: _Tried, y: Array) -> None:
    if one.loss.of_risk_sets and not (callable(scoring) or scoring == "deviance"):
        raise ValueError(
            f"Under {one.loss!r} a fit ranks the rows and predicts no time, so scoring={scoring!r} "
            "has no meaning. Use 'deviance', the held-out partial likelihood, or a function "
            "error(y, predicted) of the times and events and the relative hazards."
        )
    if scoring == "misclassification":
        if one.loss.of_residuals:
            raise ValueError(
                f"scoring='misclassification' is for classifiers, got {one.model!r}. Give it "
                "loss=cr.losses.Logistic() or Hinge(), or use scoring='mse'."
            )
    elif scoring == "deviance":
        if not one.has_the_loss_of(first):
            raise ValueError(
                f"The deviances of {first.loss!r} and {one.loss!r} cannot be compared. Use "
                "scoring='mse', or 'misclassification' for labels."
            )
    # A user's function may look only at the order of two classifiers' predictions, as an AUC does.
    elif not (callable(scoring) and one.loss.classifies and first.loss.classifies) and not (
        np.array_equal(_responses(one.loss, y), _responses(first.loss, y))
    ):
        raise ValueError(
            f"Under {first.loss!r} and {one.loss!r}, one model predicts labels from 0 to 1 and the "
            "other from −1 to 1, so their errors cannot be compared. Use "
            "scoring='misclassification' between classifiers, or code y as the classifier does."
        )


def deviance(loss: Loss, y: Array, predicted: Array, rows: Any = slice(None)) -> Array:
    """For these rows, twice what the loss has above that of a perfect fit."""
    excess = np.array([loss.by_row(eta, y) for eta in predicted]) - loss.by_row(loss.best_for(y), y)
    if excess.shape[1] < len(y):  # a total, which the rows share
        excess = np.repeat(excess / len(y[rows]) ** loss.growth, len(y), axis=1)
    return 2 * loss.factor(1) * excess[:, rows]


def total_deviance(loss: Loss, y: Array, u: Array, predicted: Array) -> Array:
    """Over all the rows, with their weights."""
    if not loss.of_risk_sets:
        return deviance(loss, y, predicted) @ u
    if not (u @ observed(y)["event"]):
        return np.zeros(len(predicted))
    on_data, least = LossOnData(loss, y, u), loss.least(y, u)
    return np.array([2 * (on_data.value(eta) - least) for eta in predicted])


def _held_out_deviance(loss: Loss, y: Array, u: Array, predicted: Array) -> Array:
    """The risk sets are made of the held-out rows alone."""
    if len(y) == 1:
        raise ValueError(
            f"{loss!r} compares the held-out rows with each other, and this fold holds out only "
            "one. Use fewer folds, such as cv=5."
        )
    return total_deviance(loss, y, u, predicted) / u.sum()


def explained(loss: Loss, data: Dataset, eta: Array) -> float:
    """D²: the share of the best constant's deviance that these predictions do away with."""
    constant = (zero := np.zeros(eta.shape)) + LossOnData(loss, data.y, data.u).best_shift(zero)
    left, whole = total_deviance(loss, data.y, data.u, np.array([eta, constant]))
    return float(1 - left / whole) if whole else float(left == 0)


def _responses(loss: Loss, y: Array) -> Array:
    """Classes are 0 and 1 beside a probability and ∓1 beside a margin, however they were coded."""
    if not loss.classifies:
        return as_columns(y)
    return y.clip(0) if loss.has_mean else np.where(y > 0, 1.0, -1.0)


def _on_their_scale(loss: Loss, predicted: Array) -> Array:
    return loss.mean_of(predicted) if loss.has_mean else predicted


def _misses(loss: Loss, y: Array, predicted: Array) -> Array:
    return _on_their_scale(loss, predicted) - _responses(loss, y)


def _wrong_classes(loss: Loss, y: Array, predicted: Array) -> Array:
    if loss.of_classes:
        return predicted.argmax(axis=-1) != y.argmax(axis=-1)
    return _by_row(np.abs((predicted > 0) - (y.clip(0) if loss.classifies else 1.0 * (y > 0))))


def _by_row(errors: Array) -> Array:
    """The mean over the responses, if there are several."""
    return errors.mean(axis=2) if errors.ndim > 2 else errors


_BY_ROW: dict[str, Callable[[Loss, Array, Array], Array]] = {
    "mse": lambda *given: _by_row(_misses(*given) ** 2),
    "mae": lambda *given: _by_row(np.abs(_misses(*given))),
    "deviance": deviance,
    "misclassification": _wrong_classes,
}
