"""Classifiers, counts and kernel models as scikit-learn's estimators, and the reverse.

The rule of every conversion is that a parameter which it does not know must be at its default.
Both libraries gain parameters with time, and one that was passed over would change the problem.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from convexreg.core import arguments
from convexreg.core.data import Dataset
from convexreg.core.immutable import defaults_of
from convexreg.core.model import Model
from convexreg.families.margin.kernel_algebra import Kernel
from convexreg.families.margin.kernels import (
    PRECOMPUTED,
    LinearKernel,
    PolynomialKernel,
    RBFKernel,
)
from convexreg.families.margin.models import KernelModel, Margin, ridge, svc, svr
from convexreg.families.regularized import named
from convexreg.losses import Cox, Hinge, Logistic, Loss, Multinomial, Poisson, Squared
from convexreg.verbs import task_for

# These say how scikit-learn looks for the minimum or reports it, and not what is minimized.
_NO_PART_OF_THE_PROBLEM = (
    *("solver", "tol", "max_iter", "selection", "shrinking", "dual", "warm_start", "random_state"),
    *("precompute", "copy_X", "cache_size", "n_jobs", "verbose"),
    *("probability", "decision_function_shape", "break_ties"),
)


def refuse_unknown(
    whose: str, given: Mapping[str, Any], defaults: Mapping[str, Any], known: Collection[str]
) -> None:
    for name, value in given.items():
        # By their text, as scikit-learn does, since == on an array or a NaN gives no answer.
        if name not in known and not (name in defaults and repr(value) == repr(defaults[name])):
            raise ValueError(
                f"Cannot convert {whose} with {name}={value!r}: the conversion has no counterpart "
                f"of that, so the two would solve different problems. Leave {name} out."
            )


def refuse_unknown_options(model: Model, known: Collection[str]) -> None:
    maker, given = model.declaration()
    refuse_unknown(maker.__name__, given, defaults_of(maker), known)


def converted(estimator: Any, convert: Callable[..., Model], data: Dataset) -> Model:
    """`convert(data, **parameters)`. Its signature lists the parameters that it knows."""
    kind, (_, *known) = type(estimator), defaults_of(convert)
    given = estimator.get_params(deep=False)
    defaults = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    refuse_unknown(kind.__name__, given, defaults, [*known, *_NO_PART_OF_THE_PROBLEM])
    # scikit-learn gives this value to a parameter that is on its way out and was not set.
    unset = {name for name, value in given.items() if repr(value) == "'deprecated'"}
    return convert(data, **{name: given[name] for name in given.keys() - unset if name in known})


GLMNET_FAMILIES: dict[str, Loss] = {
    "gaussian": Squared(0.5, mean=True),
    "binomial": Logistic(),
    "poisson": Poisson(),
    "cox": Cox(),
    "multinomial": Multinomial(),
    "mgaussian": Squared(0.5, mean=True),
}
CONVERTIBLE = Logistic(), Poisson(), Hinge(), Multinomial(), Cox(), Cox("efron")


def to_glm_estimator(loss: Loss, l1: float, l2: float, intercept: bool, data: Dataset) -> Any:
    """For loss/n + l1‖w‖₁ + l2‖w‖₂²/2. Each release of scikit-learn is asked what it takes."""
    from sklearn import linear_model, svm

    if data.k > 1 and not loss.of_classes:
        raise ValueError(
            f"scikit-learn fits loss={loss!r} to only one response. Convert the model for each "
            "column of y."
        )
    if data.k == 2:  # it fits only the difference d of the two columns, which are ±d/2
        l2 /= 2
    if loss.of_risk_sets:
        raise ValueError(f"scikit-learn has no counterpart of loss={loss!r}. Use to_glmnet.")
    if loss.classifies and np.any(data.y % 1):
        raise ValueError(
            "scikit-learn takes labels and not shares. List each row twice, as a 1 and as a 0, "
            "with its successes and its failures as sample_weight."
        )
    total = l1 + l2
    C = 1 / (data.n * total) if total else np.inf
    options: dict[str, Any] = {"fit_intercept": intercept}
    if l1:
        options["l1_ratio"] = l1 / total
    if loss in (Logistic(), Multinomial()):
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
    loss = Logistic() if data.classes is None else Multinomial()
    return _elastic_net(lam if penalty else 0, share, loss=loss, intercept=fit_intercept)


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


def to_kernel_estimator(model: KernelModel, data: Dataset) -> Any:
    return _to_libsvm(model) if isinstance(model, Margin) else _to_kernel_ridge(model, data)


def _to_libsvm(model: Margin) -> Any:
    from sklearn.svm import SVC, SVR, NuSVR

    kind = SVC if model.classifies else SVR if model.nu is None else NuSVR
    refuse_unknown_options(model, ("C", "epsilon", "nu", "kernel", "form"))
    if model.C is None:
        raise ValueError(f"scikit-learn's {kind.__name__} needs a C; got {model!r}.")
    numbers = {"C": model.C, "epsilon": model.epsilon, "nu": model.nu}
    given = {name: value for name, value in numbers.items() if value is not None}
    return kind(**given, **_options_for(model.kernel))


def _to_kernel_ridge(model: Any, data: Dataset) -> Any:
    from sklearn.kernel_ridge import KernelRidge

    refuse_unknown_options(model, ("lam", "s", "kernel", "intercept"))
    if model.intercept:
        raise ValueError(
            f"scikit-learn's KernelRidge has no intercept; got {model!r}. "
            "Declare the model with intercept=False."
        )
    lam = model.form.choose(float, lambda s: task_for(model, data).solve("auto").lam)
    if lam is None:
        raise ValueError(
            "scikit-learn has only the penalized form, and no λ gives the same fit as the budget "
            f"s={model.s:g}. Use a larger s."
        )
    options = _options_for(model.kernel)
    if callable(options["kernel"]):  # unlike SVR, it calls a kernel on two rows at a time
        options["kernel"] = functools.partial(_at_one_pair, model.kernel_function)
    return KernelRidge(alpha=lam, **options)


def _at_one_pair(kernel: Kernel, x: Any, z: Any) -> float:
    return float(kernel(x.reshape(1, -1), z.reshape(1, -1))[0, 0])


def _options_for(kernel: Any) -> dict[str, Any]:
    match kernel:
        case None | LinearKernel():
            return {"kernel": "linear"}
        case RBFKernel(gamma=gamma):
            return {"kernel": "rbf", "gamma": gamma}
        case PolynomialKernel(degree=degree, gamma=gamma, coef0=coef0):
            return {"kernel": "poly", "degree": degree, "gamma": gamma, "coef0": coef0}
    return {"kernel": kernel}


def from_svr(
    data: Dataset,
    C: float,
    kernel: Any,
    gamma: Any,
    degree: int,
    coef0: float,
    epsilon: float | None = None,
    nu: float | None = None,
) -> Model:
    """SVR has `epsilon`, and NuSVR has `nu`."""
    return svr(epsilon, nu=nu, C=C, kernel=_libsvm_kernel(data, kernel, gamma, degree, coef0))


def from_svc(
    data: Dataset, C: float, kernel: Any, gamma: Any, degree: int, coef0: float, class_weight: Any
) -> Model:
    refuse_class_weight(class_weight)
    if (count := len(np.unique(data.y[data.u > 0]))) > 2:
        raise ValueError(f"svc takes two classes, but y has {count}. Set one against the rest.")
    return svc(C=C, kernel=_libsvm_kernel(data, kernel, gamma, degree, coef0))


def from_kernel_ridge(
    data: Dataset,
    alpha: float,
    kernel: Any,
    gamma: float | None,
    degree: int,
    coef0: float,
    kernel_params: dict[str, Any] | None,
) -> Model:
    from sklearn.metrics.pairwise import pairwise_kernels

    if callable(kernel):
        kernel = functools.partial(pairwise_kernels, metric=kernel, **kernel_params or {})
    else:
        kernel = _named_kernel(kernel, 1 / data.p if gamma is None else gamma, degree, coef0)
    return ridge(lam=alpha, kernel=kernel, intercept=False)


def _libsvm_kernel(data: Dataset, kernel: Any, gamma: Any, degree: int, coef0: float) -> Any:
    if kernel == "linear":
        return None
    if callable(kernel):
        return kernel
    if gamma == "scale":  # scikit-learn's own formulas, so that their rounding is the same too
        variance = (data.X**2).mean() - data.X.mean() ** 2 if data.is_sparse else data.X.var()
        gamma = 1 / (data.p * variance) if variance else 1.0
    return _named_kernel(kernel, 1 / data.p if gamma == "auto" else gamma, degree, coef0)


def _named_kernel(name: str, gamma: float, degree: int, coef0: float) -> Any:
    names = ("linear", "rbf", "poly", "polynomial", PRECOMPUTED)
    match arguments.choice("The estimator's kernel", name, names):
        case "linear":
            return LinearKernel()
        case "rbf":
            return RBFKernel(gamma)
        case "poly" | "polynomial":
            return PolynomialKernel(degree, gamma=gamma, coef0=coef0)
    return PRECOMPUTED
