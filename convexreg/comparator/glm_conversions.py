"""Models with the logistic, Poisson or hinge loss, to and from scikit-learn's estimators."""

from typing import Any

import numpy as np

from convexreg.core.data import Dataset
from convexreg.core.immutable import defaults_of
from convexreg.core.model import Model
from convexreg.families.margin.models import ridge
from convexreg.families.regularized import named
from convexreg.losses import Hinge, Logistic, Loss, Poisson, Squared

GLMNET_FAMILIES: dict[str, Loss] = {
    "gaussian": Squared(0.5, mean=True),
    "binomial": Logistic(),
    "poisson": Poisson(),
}
CONVERTIBLE = Logistic(), Poisson(), Hinge()


def to_glm_estimator(loss: Loss, l1: float, l2: float, intercept: bool, data: Dataset) -> Any:
    """For loss/n + l1‖w‖₁ + l2‖w‖₂²/2. Each release of scikit-learn is asked what it takes."""
    from sklearn import linear_model, svm

    total = l1 + l2
    C = 1 / (data.n * total) if total else np.inf
    options: dict[str, Any] = {"fit_intercept": intercept}
    if l1:
        options["l1_ratio"] = l1 / total
    if loss == Logistic():
        takes = defaults_of(linear_model.LogisticRegression)
        options |= {"alpha": data.n * total} if "alpha" in takes else {"C": C}  # from 1.10
        if l1:  # In every release, this solver takes ‖w‖₁ and leaves the intercept unpenalized.
            options["solver"] = "saga"
        if l1 and takes.get("penalty") == "l2":  # before 1.8
            options["penalty"] = "elasticnet"
        return linear_model.LogisticRegression(**options)
    if loss == Poisson():
        if l1 and "l1_ratio" not in defaults_of(linear_model.PoissonRegressor):
            raise ValueError(
                "Before version 1.10, scikit-learn has a counterpart of loss=Poisson() only with "
                "a ridge penalty or none. Upgrade it, or use to_glmnet."
            )
        return linear_model.PoissonRegressor(alpha=total, **options)
    if l1 or not (l2 and intercept):
        raise ValueError(
            f"scikit-learn has a counterpart of loss={loss!r} only with a ridge penalty and an "
            "intercept."
        )
    return svm.SVC(C=C, kernel="linear")


def from_poisson(data: Dataset, alpha: float, fit_intercept: bool, l1_ratio: float = 0.0) -> Model:
    return _elastic_net(alpha * data.n, l1_ratio, loss=Poisson(), intercept=fit_intercept)


def from_logistic(
    data: Dataset,
    l1_ratio: float | None,
    fit_intercept: bool,
    class_weight: Any,
    solver: str,
    alpha: float = 1.0,
    C: float | None = None,
    penalty: str | None = "elasticnet",
) -> Model:
    """The last three each exist in some releases only."""
    refuse_class_weight(class_weight)
    if solver == "liblinear" and fit_intercept:
        raise ValueError(
            "solver='liblinear' penalizes the intercept, so it solves another problem. "
            "Use solver='saga'."
        )
    if C is not None and alpha != 1:
        raise ValueError(f"C={C!r} and alpha={alpha!r} both set the penalty. Leave C out.")
    if C is not None and not C > 0:
        raise ValueError(f"C must be above 0, got {C!r}.")
    lam = alpha if C is None else 1 / C
    share = {"l1": 1.0, "l2": 0.0}.get(str(penalty), l1_ratio or 0.0)
    return _elastic_net(lam if penalty else 0, share, loss=Logistic(), intercept=fit_intercept)


def refuse_class_weight(class_weight: Any) -> None:
    if class_weight is not None:
        raise ValueError(
            f"class_weight={class_weight!r} is no part of a model. Drop it, and pass "
            "sample_weight=sklearn.utils.compute_sample_weight(class_weight, y) when you fit."
        )


def _elastic_net(lam: float, share: float, **options: Any) -> Model:
    """loss + lam·(share·‖w‖₁ + (1 − share)·‖w‖₂²/2), by its simplest name."""
    if not lam:
        return named.least_squares(**options)
    if share in (0, 1):
        return named.lasso(lam=lam, **options) if share else ridge(lam=lam / 2, **options)
    return named.elastic_net(lam=lam, alpha=share, **options)
