"""Features φ(x) that a model uses in place of x. They are fitted on training rows only."""

import contextlib
import copy
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from convexreg.core import arguments, repeats
from convexreg.core.arrays import Array, Matrix
from convexreg.core.data import Dataset
from convexreg.core.immutable import Immutable, is_ours
from convexreg.core.inputs import check_matrix, is_table, rows_of
from convexreg.core.labels import (
    ByColumn,
    as_names,
    column_names,
    is_reordering,
    labels_of,
    split_matrix,
)

MAX_FEATURE_ENTRIES = 250_000_000  # 2 GB of float64


class PolynomialBasis(Immutable):
    """Every product of the columns, of degree 1 to `degree`: for one column, x, x², x³ and so on.

    Pass it to a model as `basis=`. The intercept is the constant term.
    """

    def __init__(self, degree: int) -> None:
        self.degree = arguments.whole_number("degree", degree, at_least=1)

    def __call__(self, X: Matrix) -> Array:
        _check_size(self, X, math.comb(X.shape[1] + self.degree, self.degree) - 1)
        with np.errstate(over="ignore"):
            products = [X[:, list(factors)].prod(axis=1) for factors in self._factors(X.shape[1])]
        return np.column_stack(products)

    def _factors(self, p: int) -> list[tuple[int, ...]]:
        combinations = functools.partial(itertools.combinations_with_replacement, range(p))
        return [factors for degree in range(self.degree) for factors in combinations(degree + 1)]

    def _names(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(
            " ".join(columns[j] + (f"^{k}" if k > 1 else "") for j, k in Counter(factors).items())
            for factors in self._factors(len(columns))
        )


class RadialBasis(ByColumn):
    """A bump exp(−‖x − c‖²/(2·width²)) around each centre c. Pass it to a model as `basis=`.

    centers: an array with a row for each centre, or a number of centres for k-means to place.
        A table's columns are matched with those of X by name.
    width: how far each bump reaches, in the units of x.
    """

    by_column = "centers"

    def __init__(self, centers: Any, width: float) -> None:
        self.centers: Any
        centers, self.column_labels = split_matrix(centers)
        if np.ndim(centers) == 0:
            self.centers = arguments.whole_number("centers", centers, at_least=1)
        else:
            rows = np.reshape(centers, (-1, 1)) if np.ndim(centers) == 1 else centers
            self.centers = arguments.frozen_array("centers", rows, ndim=2)
        self.width = arguments.number("width", width, positive=True)

    def __call__(self, X: Matrix) -> Array:
        if np.shape(self.centers)[1:] != X.shape[1:]:
            raise ValueError(
                f"centers has shape {np.shape(self.centers)} but X has {X.shape[1]} columns; "
                "give a row of that length for each centre."
            )
        _check_size(self, X, len(self.centers))
        return np.exp(
            -scipy.spatial.distance.cdist(X, self.centers, "sqeuclidean") / (2 * self.width**2)
        )

    def _placed(self, data: Dataset) -> "RadialBasis":
        if not isinstance(self.centers, int):
            return self.in_order_of(data.names)
        from sklearn.cluster import KMeans

        _check_size(self, data.X, self.centers)
        # Merging equal rows makes a weight of 2 place the centres as the row twice would.
        rows, merged = np.unique(data.X[data.u > 0], axis=0, return_inverse=True)
        order = _by_content(rows, data.names)
        rows, again = np.unique(rows[:, order], axis=0, return_inverse=True)
        if len(rows) < self.centers:
            raise ValueError(
                f"centers={self.centers} is more than the {len(rows)} distinct training rows; "
                "ask for fewer."
            )
        weights = np.bincount(again.ravel()[merged.ravel()], data.u[data.u > 0])
        clusters = KMeans(self.centers, n_init=4, random_state=0).fit(rows, sample_weight=weights)
        centers = np.unique(clusters.cluster_centers_, axis=0)
        return self.replace(centers=centers[:, np.argsort(order)])


def _by_content(rows: Array, names: tuple[str, ...] | None) -> list[int]:
    """An order of the columns that is the same however they came, since k-means depends on it."""
    keys = [(np.sort(column).tobytes(), names and names[j]) for j, column in enumerate(rows.T)]
    return sorted(range(len(keys)), key=keys.__getitem__)


def _check_size(basis: Immutable, X: Matrix, features: int) -> None:
    if sparse.issparse(X):
        raise ValueError(
            f"X is a sparse matrix, but {basis!r} needs a dense one. Pass X.toarray()."
        )
    if X.shape[0] * features > MAX_FEATURE_ENTRIES:
        raise ValueError(
            f"{basis!r} would make {features:,} features for {X.shape[0]:,} rows, past the limit "
            f"of {MAX_FEATURE_ENTRIES:,} entries. Use fewer features, or a kernel."
        )


def check_basis(basis: Any) -> Any:
    if hasattr(basis, "fit") and hasattr(basis, "transform") and not isinstance(basis, type):
        return basis
    if basis is None or (callable(basis) and not isinstance(basis, type)):
        return basis
    raise ValueError(
        "basis must be PolynomialBasis(degree), RadialBasis(centers, width), a function of X "
        f"or a scikit-learn transformer, got {basis!r}."
    )


class FittedBasis(Immutable):
    """A basis ready to turn rows into checked features. `like` is its table, with no rows."""

    def __init__(self, transform: Callable, like: Any = None) -> None:
        self.transform, self.like = transform, like

    def __call__(self, X: Any) -> Matrix:
        rows = _own_copy(X)
        if isinstance(X, np.ndarray) and (names := column_names(self.like)):
            import pandas as pd

            labels = self.like.columns if isinstance(self.like, pd.DataFrame) else list(names)
            rows = pd.DataFrame(rows, columns=labels).infer_objects()
        return _checked_features(self.transform(rows), X)[0]


def _own_copy(X: Any) -> Any:
    """Rows that the user's code may write to."""
    return X.copy() if hasattr(X, "copy") else copy.copy(X)


def _checked_features(returned: Any, X: Matrix) -> tuple[Matrix, tuple[str, ...] | None]:
    features, names = check_matrix(returned, "basis(X)")
    if features.shape[0] != X.shape[0]:
        raise ValueError(
            f"basis turned {X.shape[0]} rows into shape {features.shape}; it must return "
            "one row of features for each row, as np.column_stack does."
        )
    labels, given = labels_of(returned), labels_of(X)
    # A step may keep the rows' labels, or number them afresh.
    orders = [range(X.shape[0])] if given is None else [given, range(X.shape[0])]
    kept = labels is None or any(np.array_equal(labels, order) for order in orders)
    if not kept and any(is_reordering(labels, order) for order in orders):
        raise ValueError("basis returned the rows in another order; it must keep their order.")
    return features, names


@dataclass(frozen=True)
class Expanded:
    data: Dataset
    basis: FittedBasis | None


def expand(basis: Any, data: Dataset, classes: bool = False) -> Expanded:
    """Fit the basis on the training rows and put its features in their place.

    classes: whether y holds the labels of two classes.
    """
    if hasattr(basis, "fit"):
        return _expand_by_transformer(basis, data, classes)
    if is_table(data.X):  # it was kept for the transformer of another model
        data = replace(data, X=check_matrix(data.X)[0])
    if basis is None:
        return Expanded(data, None)
    function = basis._placed(data) if isinstance(basis, RadialBasis) else basis
    features, names = _checked_features(function(data.X.copy()), data.X)
    if data.weights is not None and not is_ours(basis):
        _require_row_by_row(function, data, features)
    if isinstance(basis, PolynomialBasis):
        names = basis._names(data.names or tuple(f"x{j}" for j in range(data.p)))
    return Expanded(replace(data, X=features, names=names), FittedBasis(function))


def _require_row_by_row(function: Callable, data: Dataset, features: Matrix) -> None:
    rows = repeats.unevenly(data.u)
    if not repeats.same_features(features[rows], FittedBasis(function)(data.X[rows])):
        raise ValueError(
            "sample_weight cannot be used with this basis: the features of a row change with the "
            "other rows, so a weight of 2 would not be the row twice. To learn from the rows, "
            "use a scikit-learn transformer such as StandardScaler() as the basis."
        )


def _expand_by_transformer(transformer: Any, data: Dataset, classes: bool) -> Expanded:
    """Rows of weight zero teach it nothing, and get their features as new rows would."""
    from convexreg.core.transformers import fit_transformer

    counted, left_out = np.flatnonzero(data.u), np.flatnonzero(data.u == 0)
    training = (data.as_classes() if classes else data).counted()
    rows = _own_copy(training.X)
    fitted, returned = fit_transformer(transformer, rows, training.given_y, training.weights)
    basis = FittedBasis(
        fitted.transform, rows_of(data.X, counted[:0]) if is_table(data.X) else None
    )
    features, names = _checked_features(returned, training.X)
    if names is None:
        with contextlib.suppress(AttributeError, ValueError):  # some step gives no names
            names = as_names(fitted.get_feature_names_out())
        names = names if names and len(names) == features.shape[1] else None
    if len(left_out):
        stack = sparse.vstack if sparse.issparse(features) else np.vstack
        order = np.argsort(np.r_[counted, left_out])
        features, _ = check_matrix(stack([features, basis(rows_of(data.X, left_out))])[order])
    return Expanded(replace(data, X=features, names=names), basis)
