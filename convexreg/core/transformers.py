"""A scikit-learn transformer as a basis: fitted as a Pipeline would fit it, with the weights."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import _safe_indexing  # public, despite its name
from sklearn.utils.validation import has_fit_parameter

from convexreg.core import repeats
from convexreg.core.arrays import Array

_CONTAINERS = Pipeline, FeatureUnion, ColumnTransformer  # each of their steps sees every row
_SELECTORS = SelectFromModel, RFE  # they hand the arguments of `fit` to their estimator


def fit_transformer(transformer: Any, X: Any, y: Array, weights: Array | None) -> tuple[Any, Any]:
    """A fitted copy, and its features for these rows."""
    fitted = clone(transformer, safe=False)
    _seed(fitted, y)
    fitted = fitted if weights is None else _with_weights(fitted, weights)
    return fitted, _fit_transform(fitted, X, y)


def _fit_transform(step: Any, X: Any, y: Array, **options: Any) -> Any:
    """`fit_transform` is no mere shortcut: TargetEncoder's keeps a row's y out of its features."""
    if hasattr(step, "fit_transform"):
        return step.fit_transform(X, y, **options)
    step.fit(copy.deepcopy(X), y, **options)  # `fit` may write to the rows that `transform` needs
    return step.transform(X)


def _parameters(step: Any, *, deep: bool) -> dict[str, Any]:
    return step.get_params(deep=deep) if hasattr(step, "get_params") else {}


def _seed(transformer: Any, y: Array) -> None:
    """Unseeded steps would give `solve` and `certify` different features, so different problems."""
    steps = [transformer, *_parameters(transformer, deep=True).values()]
    # `clone` does not copy what is frozen, so that is still the user's own object.
    frozen = {id(step.estimator) for step in steps if isinstance(step, FrozenEstimator)}
    for seed, step in enumerate(steps):
        if id(step) in frozen or isinstance(step, type):
            continue
        own = _parameters(step, deep=False)
        if "random_state" in own and own["random_state"] is None:
            step.set_params(random_state=seed)
        elif isinstance(step, TargetEncoder) and own.get("shuffle") is not False:
            _seed_folds(step, y, own.get("random_state", "deprecated"))


def _seed_folds(encoder: Any, y: Array, random_state: Any) -> None:
    """From scikit-learn 1.9 on, a TargetEncoder takes its seed through `cv`."""
    if random_state == "deprecated":
        stratified = encoder.target_type != "continuous"
        folds = check_cv(encoder.cv, y, classifier=stratified, shuffle=True, random_state=0)
        encoder.set_params(cv=folds)


def _with_weights(step: Any, weights: Array) -> Any:
    """Binds the weights to each step.

    scikit-learn's metadata routing would do this, but a TargetEncoder fails under it in 1.9.
    """
    if isinstance(step, _CONTAINERS):
        inner = {
            name: _with_weights(value, weights)
            for name, value in step.get_params().items()
            if "__" not in name and hasattr(value, "fit")
        }
        return step.set_params(**inner)
    return _Weighted(step, weights)


class _Weighted(BaseEstimator):
    """A step that is always fitted with these weights."""

    def __init__(self, step: Any, weights: Array) -> None:
        self.step, self.weights = step, weights

    def fit(self, X: Any, y: Array) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Array) -> Any:
        """Repeated rows come first: some steps read weights otherwise, as for quantiles."""
        exact = repeats.by_weight(self.weights, np.shape(X)[-1])
        learner = self.step.estimator if type(self.step) in _SELECTORS else self.step
        if exact is None and has_fit_parameter(learner, "sample_weight"):
            features = _fit_transform(self.step, X, y, sample_weight=np.array(self.weights))
        else:
            features = self._by_repeating(X, y, exact)
        self.fitted_ = True
        return features

    def _by_repeating(self, X: Any, y: Array, exact: Array | None) -> Any:
        rows = repeats.unevenly(self.weights) if exact is None else exact
        unfitted = clone(self.step, safe=False)
        repeated = _fit_transform(self.step, _safe_indexing(X, rows), y[rows])
        features = _safe_indexing(repeated, np.unique(rows, return_index=True)[1])
        if not repeats.same_features(_safe_indexing(features, rows), repeated):
            cause = "It gives the copies of a repeated row different features."
        elif exact is None and not repeats.same_features(features, _fit_transform(unfitted, X, y)):
            cause = repeats.WHY_NOT
        else:
            return features
        raise ValueError(
            f"The basis step {self.step!r} takes no sample_weight, so a weight of 2 would not be "
            f"the row twice. {cause} Use a step that takes weights, or fit this one yourself and "
            "pass it in sklearn.frozen.FrozenEstimator."
        )

    def transform(self, X: Any) -> Any:
        return self.step.transform(X)

    @property
    def get_feature_names_out(self) -> Any:
        """A property, so that it is missing just where the step's own is."""
        return self.step.get_feature_names_out
