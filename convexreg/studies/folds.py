"""Which rows train and which are held out, and what a smaller training set does to a model."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.labels import check_row_order
from convexreg.core.model import Model
from convexreg.families.nonconvex.models import Folded
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.residual_models import ResidualConstrained
from convexreg.losses import Loss
from convexreg.studies.scoring import loss_of, with_loss


class Fold(NamedTuple):
    """Only rows of positive weight."""

    held_out: Array
    training: Array | None = None  # None for all the others, which keeps n folds of n rows small

    def split(self, data: Dataset, model: Model) -> tuple[Dataset, Dataset]:
        training = self.training
        if training is None:
            training = np.setdiff1d(np.flatnonzero(data.u), self.held_out, assume_unique=True)
        parts = data.take(training), data.take(self.held_out)
        if model.pairwise:  # X is a kernel matrix: its columns are rows too
            first, second = (replace(part, X=part.X[:, training], names=None) for part in parts)
            return first, second
        return parts


def is_approximate(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "alo"


def make_folds(
    cv: Any, data: Dataset, seed: Any, groups: Any, models: Sequence[Model]
) -> list[Fold]:
    from sklearn.model_selection import KFold, LeaveOneOut

    seed, counted = arguments.whole_number("seed", seed), np.flatnonzero(data.u)
    if groups is not None:
        _check_groups(groups, cv, data.rows)
        check_row_order(data.row_labels, groups=groups)
    if type(cv) is LeaveOneOut or is_approximate(cv):
        cv = max(len(counted), 2)
    if isinstance(cv, numbers.Number):
        count = arguments.whole_number("cv", cv, at_least=2)
        if count > len(counted):
            raise ValueError(
                f"cv={count} folds need as many rows, but there are {len(counted)} of positive "
                "weight. Ask for fewer folds."
            )
        if count == len(counted):
            return [Fold(row) for row in counted[:, None]]
        if data.classes is not None or (data.k == 1 and any(m.classifies for m in models)):
            labels = data.y > 0 if data.k == 1 else data.y.argmax(axis=1)
            return [Fold(counted[rows]) for rows in _stratified(labels[counted], count, seed)]
        if data.y.dtype.names:  # times and events
            return [
                Fold(counted[rows]) for rows in _stratified(data.y["event"][counted], count, seed)
            ]
        splits = KFold(count, shuffle=True, random_state=seed).split(counted)
        return [Fold(counted[held_out]) for _, held_out in splits]
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            "cv must be a number of folds, 'alo', a scikit-learn splitter such as KFold(5), or "
            f"pairs of (training, held-out) row indices, got {cv!r}."
        )
    if groups is not None:
        pairs = _split_by_groups(cv, data, groups)
    else:
        pairs = cv.split(data.X, data.given_y, None) if hasattr(cv, "split") else cv
    folds = [fold for pair in pairs if len((fold := _check_pair(pair, data)).held_out)]
    if not folds:
        raise ValueError(
            f"cv={cv!r} holds out no row of positive weight. A generator runs only once; "
            "pass list(...) of it to use it again."
        )
    return folds


def _stratified(labels: Array, count: int, seed: int) -> list[Array]:
    """Held-out rows with about the same share of each class in each fold."""
    from sklearn.model_selection import StratifiedKFold

    if np.unique(labels, return_counts=True)[1].min() >= count:
        splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
        return [held_out for _, held_out in splitter.split(labels, labels)]
    # scikit-learn objects to a class that cannot be in every fold, so the rows are dealt out.
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return [np.sort(by_class[k::count]) for k in range(count)]


def _check_groups(groups: Any, cv: Any, rows: int) -> None:
    if np.shape(groups) != (rows,):
        raise ValueError(
            f"groups has shape {np.shape(groups)} but X has {rows} rows; give a label for each."
        )
    if isinstance(cv, str) or not hasattr(cv, "split") or _says_it_ignores_groups(cv):
        raise _ignored_groups(cv)


def _says_it_ignores_groups(cv: Any) -> bool:
    """scikit-learn's own splitters say so. A user's subclass inherits a word that may be false."""
    is_theirs = type(cv).__module__.startswith("sklearn.")
    return is_theirs and not cv.get_metadata_routing().consumes("split", ["groups"])


def _split_by_groups(cv: Any, data: Dataset, groups: Any) -> list[Any]:
    """Refuses a splitter that parts a group, and that splits in the same way without them."""
    pairs, labels = list(cv.split(data.X, data.given_y, groups)), np.asarray(groups)
    folds = [_check_pair(pair, data).held_out for pair in pairs]
    try:
        without = [
            _check_pair(pair, data).held_out for pair in cv.split(data.X, data.given_y, None)
        ]
    except Exception:  # a splitter that needs its groups may fail in any way
        return pairs
    same = len(without) == len(folds) and all(map(np.array_equal, folds, without))
    if same and any(set(labels[training]) & set(labels[held_out]) for training, held_out in pairs):
        raise _ignored_groups(cv)
    return pairs


def _ignored_groups(cv: Any) -> ValueError:
    return ValueError(
        f"groups would be ignored by cv={cv!r}; use a splitter that keeps groups together, "
        "such as sklearn.model_selection.GroupKFold(5)."
    )


def _check_pair(pair: Any, data: Dataset) -> Fold:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"cv must give pairs of (training, held-out) row indices, got {pair!r}.")
    training, held_out = (_check_rows(rows, data) for rows in pair)
    if not len(training):
        raise ValueError("A fold of cv has no training row of positive weight; give it some.")
    uses = np.bincount(training, minlength=data.rows)
    if uses[held_out].any():
        raise ValueError(
            f"A fold of cv both trains on and holds out row {held_out[uses[held_out] > 0][0]}, "
            "so its error would be too low. Keep the two apart."
        )
    uses += np.bincount(held_out, minlength=data.rows)
    return Fold(held_out, None if np.array_equal(uses, data.u > 0) else training)


def _check_rows(given: Any, data: Dataset) -> Array:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (data.rows,):
        check_row_order(data.row_labels, mask=given)
        rows = np.flatnonzero(rows)
    valid = rows.dtype.kind in "iu" and np.all((rows >= 0) & (rows < data.rows))
    if rows.ndim != 1 or (rows.size and not valid):
        raise ValueError(
            f"cv must give row positions from 0 to {data.rows - 1}, or a mask, got {given!r}."
        )
    rows = rows.astype(int)
    return rows[data.u[rows] > 0]


def for_fold(
    model: Model, training: Dataset, share: float, growth: float | None = None
) -> tuple[Any, dict[str, float]]:
    """The model for `share` of the rows' total weight, and what its parameters were multiplied by.

    A summed loss shrinks with the rows, so each price shrinks with it. A budget stays. `growth` is
    the power of n by which the loss grows, if that is not to be taken from the loss.
    """
    built = with_loss(model, training)
    factor = share ** (growth or _growth(model, loss_of(built, training), training))
    if isinstance(model, ResidualConstrained):
        factors = {"delta": factor}
    elif isinstance(model, Regularized):
        factors = {model.price_name: factor, "l2": factor}
    else:
        factors = {"C": 1 / share, "lam": factor}
    values = {name: getattr(model, name, None) for name in factors}
    scaled = built.replace(**{name: factors[name] * v for name, v in values.items() if v})
    return scaled, {"lam": factor} | factors


def is_rescaled(model: Model, training: Dataset) -> bool:
    """Whether a fold would fit another model than this one."""
    return for_fold(model, training, 0.5)[0] != for_fold(model, training, 1.0)[0]


def _growth(model: Model, loss: Loss, training: Dataset) -> float:
    """k, where the loss grows as nᵏ. `FromData` may put a 1/len(y) in it as a plain number."""
    if isinstance(model, Folded) and loss.built_in:  # it takes the mean
        return 0.0
    has_no_scale = loss.built_in and loss.factor(1) == 1
    if "loss" not in model.unbuilt or has_no_scale:
        return loss.growth
    twice = training.take(np.tile(np.arange(training.rows), 2))
    with np.errstate(all="ignore"):
        measured = np.log2(_rise(loss_of(model, twice), twice) / _rise(loss, training))
    # Its other numbers, such as a standard deviation, may move a little with the rows.
    return (
        loss.growth + round(2 * (measured - loss.growth)) / 2
        if np.isfinite(measured)
        else loss.growth
    )


def _rise(loss: Loss, data: Dataset) -> np.floating:
    """Of the loss, when every prediction moves off the best one, to either side."""
    best, step = loss.best_for(data.y), (data.y.std() or 1) if loss.of_residuals else 1
    below, at, above = (loss.value(best + k * step, data.y, data.u) for k in (-1, 0, 1))
    return np.float64(below + above - 2 * at)
