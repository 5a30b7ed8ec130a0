"""Support vector models and kernel ridge, to and from scikit-learn's estimators."""

import functools
from typing import Any

import numpy as np

from convexreg.comparator.glm_conversions import refuse_class_weight
from convexreg.comparator.parameters import refuse_unknown_options
from convexreg.core import arguments
from convexreg.core.data import Dataset
from convexreg.core.model import Model
from convexreg.families.margin.kernel_algebra import Kernel
from convexreg.families.margin.kernels import (
    PRECOMPUTED,
    LinearKernel,
    PolynomialKernel,
    RBFKernel,
)
from convexreg.families.margin.models import KernelModel, Margin, ridge, svc, svr
from convexreg.verbs import task_for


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
