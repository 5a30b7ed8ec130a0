"""Any model as a scikit-learn estimator."""

import inspect
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from convexreg.core.arrays import Array, Matrix
from convexreg.core.immutable import Immutable
from convexreg.core.inputs import check_columns, is_table
from convexreg.core.labels import check_row_order, column_names, labels_of
from convexreg.core.model import Model, check_model
from convexreg.losses import Loss, Poisson, PredictionLoss
from convexreg.studies.scoring import explained, is_tied, lean, loss_of
from convexreg.verbs import data_for, solve

__all__ = ["ConvexClassifier", "ConvexRegressor"]


class _ConvexEstimator(BaseEstimator):
    def __init__(
        self, model: Model, *, method: str | None = None, tol: float | None = None
    ) -> None:
        self.model, self.method, self.tol = model, method, tol

    def _solve(self, X: Any, y: Array, sample_weight: Any, offset: Any) -> Self:
        options = {"method": self.method, "tol": self.tol, "sample_weight": sample_weight}
        self.solution_ = solve(self.model, X, y, offset=offset, **options)
        self._has_offset = offset is not None
        return self

    def _eta(self, X: Any, offset: Any) -> Array:
        check_is_fitted(self)
        if self._has_offset and offset is None:  # or a search would score the fits without it
            raise ValueError(
                "The fit had an offset, so these rows need one too: pass offset=, which may be 0. "
                "To tune such a model, use cr.cross_validate(..., offset=offset)."
            )
        if self._reads_as_it_is(X):
            return self.solution_.predict(X, offset=offset)
        names, fitted = check_columns(X), list(getattr(self, "feature_names_in_", ()))
        if names and sorted(names) == sorted(fitted):  # scikit-learn would refuse another order
            X = nw.from_native(X).select(fitted).to_native()
        rows = validate_data(self, X, accept_sparse="csc", reset=False)
        return self.solution_.predict(_labelled_as(X, rows), offset=offset)

    def _reads_as_it_is(self, X: Any) -> bool:
        return check_model(self.model).takes_table and is_table(X)

    def _validated(self, X: Any, y: Any, **options: Any) -> tuple[Any, Array]:
        """scikit-learn's checks, which would turn a table into numbers before its basis saw it."""
        if self._reads_as_it_is(X):
            y = validate_data(self, y=y, **options)
            return validate_data(self, X, skip_check_array=True), y
        check_columns(X)
        rows, y = validate_data(self, X, y, accept_sparse="csc", **options)
        return _labelled_as(X, rows), y

    def _has_mean(self) -> bool:
        """Whether the model says what response an η stands for."""
        loss = getattr(self.model, "loss", None)
        return loss.has_mean if isinstance(loss, Loss) else not getattr(self.model, "classifies", 0)

    @property
    def coef_(self) -> Array:
        """With several responses or classes it has a row for each, as in scikit-learn."""
        return self._fitted("coef").T

    @property
    def intercept_(self) -> Any:
        return self._fitted("intercept")

    def _fitted(self, field: str) -> Any:
        check_is_fitted(self)
        if (value := getattr(self.solution_, field)) is None:
            raise AttributeError(f"A fit of {self.model!r} has no {field}; see solution_.")
        return value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = super().get_params(deep=False)
        return own | _parameters(self.model, "model__") if deep else own

    def set_params(self, **params: Any) -> Self:
        """scikit-learn would change a nested value in place, which an immutable model ignores."""
        nested = _under("model", params)
        super().set_params(**{k: v for k, v in params.items() if not k.startswith("model__")})
        if nested:
            self.model = _replaced(self.model, nested)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = getattr(self.model, "pairwise", False)
        return tags


class ConvexRegressor(RegressorMixin, _ConvexEstimator):
    """A model as a scikit-learn regressor, for a `Pipeline` or a grid search.

    After `fit`, `solution_` is the result of `cr.solve`. `coef_` and `intercept_` exist if it has
    them. If `fit` is given an `offset`, then `predict` and `score` need one too.

    model: any model. Its arguments are parameters too, such as `model__lam`.
    method, tol: as in `cr.solve`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
        if getattr(getattr(self.model, "loss", None), "of_classes", False):
            raise ValueError(f"{self.model!r} predicts classes; give it to ConvexClassifier.")
        if of_risk_sets := getattr(getattr(self.model, "loss", None), "of_risk_sets", False):
            # Read now, since scikit-learn's checks would drop the names of its columns.
            y = data_for(self.model, X, y, None, None).given_y
        several = np.asarray(y).ndim == 2 and np.asarray(y).shape[1] > 1
        X, y = self._validated(X, y, y_numeric=True, multi_output=several)
        self._solve(X, y, sample_weight, offset)
        data = data_for(self.model, X, y, sample_weight, offset)
        loss = loss_of(self.model, data)
        self._own_error, self._rows = (
            loss if of_risk_sets or lean(loss, data.y) else None,
            data.rows,
        )
        return self

    def predict(self, X: Any, offset: Any = None) -> Array:
        """On the scale of y, so under the Poisson loss the rate and not its logarithm."""
        eta = self._eta(X, offset)
        return self.solution_.model.mean_of(eta) if self._has_mean() else eta

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R² of the predictions at X, or D² where the loss aims off the centre, as a quantile's.

        D² is 1 − loss/(the loss of the best constant), so a grid search tunes by the loss itself.
        It is the score under the Cox loss too.
        """
        check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
        check_is_fitted(self)
        if self._own_error is None:
            return r2_score(y, self.predict(X, offset), sample_weight=sample_weight)
        eta, data = self._eta(X, offset), data_for(self.model, X, y, sample_weight, offset)
        tied = is_tied(self._own_error, np.zeros(self._rows))
        return explained(loss_of(self.model, data) if tied else self._own_error, data, eta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self.model, "loss", None) == Poisson()
        return tags


class ConvexClassifier(ClassifierMixin, _ConvexEstimator):
    """A model of classes as a scikit-learn classifier, with the options of `ConvexRegressor`.

    The model is `svc`, or has the logistic or the hinge loss. The labels may be any two values.
    `classes_` holds them in order, and the second is predicted where Xw + b > 0. A `PredictionLoss`
    of your own is given them as 0 and 1, unless they are −1 and 1. With the loss `Multinomial`
    there may be any number of classes, and the most probable is predicted.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        self._require_a_classifier()
        check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
        X, y = self._validated(X, y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; it needs two.")
        if self._takes_any_classes:
            self.classes_ = self._solve(X, y, sample_weight, offset).solution_.classes
            return self
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(classes)} classes; use "
                "loss=cr.losses.Multinomial(), or wrap the estimator in "
                "sklearn.multiclass.OneVsRestClassifier."
            )
        signed = self.model.classifies or classes.tolist() == [-1, 1]
        self._solve(X, 2 * codes - 1 if signed else codes, sample_weight, offset)
        self.classes_ = classes
        return self

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Positive for the second of two `classes_`. For more, it has a column of η for each."""
        eta = self._eta(X, offset)
        return eta[:, 1] - eta[:, 0] if eta.shape[1:] == (2,) else eta

    def predict(self, X: Any, offset: Any = None) -> Array:
        eta = self._eta(X, offset)
        return np.asarray(self.classes_)[
            eta.argmax(axis=1) if eta.ndim > 1 else (eta > 0).astype(int)
        ]

    @available_if(_ConvexEstimator._has_mean)
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """A column for each of `classes_`. The hinge loss gives no probabilities."""
        eta = self._eta(X, offset)
        means = self.solution_.model.mean_of(eta)
        return means if means.ndim > 1 else np.column_stack([1 - means, means])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of the rows that are classified correctly."""
        check_row_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
        return accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight)

    @property
    def _takes_any_classes(self) -> bool:
        return getattr(getattr(self.model, "loss", None), "of_classes", False)

    def _require_a_classifier(self) -> None:
        if self._takes_any_classes:
            return
        loss = getattr(check_model(self.model), "loss", None)
        if not (self.model.classifies or (isinstance(loss, PredictionLoss) and not loss.built_in)):
            raise ValueError(
                f"model must be a classifier, got {self.model!r}. Use cr.svc(C=1), or give the "
                "model loss=cr.losses.Logistic(), Hinge() or Multinomial()."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._takes_any_classes
        return tags


def _labelled_as(X: Any, rows: Matrix) -> Any:
    """scikit-learn's checks strip a table of its labels, which `solve` and `predict` read."""
    if (names := column_names(X)) is None:
        return rows
    return X if sparse.issparse(rows) else pd.DataFrame(rows, labels_of(X), list(names))


def _parameters(value: Any, prefix: str) -> dict[str, Any]:
    if isinstance(value, BaseEstimator):
        return {prefix + name: inner for name, inner in value.get_params().items()}
    found: dict[str, Any] = {}
    for name, inner in value.settings().items() if isinstance(value, Immutable) else ():
        if not inspect.isfunction(inner):  # scikit-learn hashes parameters, and fails on a lambda
            found |= {prefix + name: inner} | _parameters(inner, f"{prefix}{name}__")
    return found


def _under(name: str, params: dict[str, Any]) -> dict[str, Any]:
    prefix = f"{name}__"
    return {key.removeprefix(prefix): v for key, v in params.items() if key.startswith(prefix)}


def _replaced(value: Any, changes: dict[str, Any]) -> Any:
    if isinstance(value, BaseEstimator):
        return clone(value).set_params(**changes)
    if not isinstance(value, Immutable):
        raise ValueError(f"{value!r} has no parameters to set, got {', '.join(changes)}.")
    direct = {name: new for name, new in changes.items() if "__" not in name}
    for name in {key.partition("__")[0] for key in changes.keys() - direct.keys()}:
        inner = direct.get(name, getattr(value, name, None))
        direct[name] = _replaced(inner, _under(name, changes))
    return value.replace(**direct)
