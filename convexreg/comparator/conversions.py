"""Models to and from scikit-learn's and glmnet's parameters.

The conversions take the data, because both libraries scale their penalties by it.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.atoms.euclidean import Euclidean
from convexreg.comparator.counterparts import (
    CONVERTIBLE,
    GLMNET_FAMILIES,
    converted,
    from_kernel_ridge,
    from_logistic,
    from_poisson,
    from_svc,
    from_svr,
    refuse_unknown,
    refuse_unknown_options,
    to_glm_estimator,
    to_kernel_estimator,
)
from convexreg.composite.entrywise import Powers
from convexreg.core import arguments
from convexreg.core.arrays import EPS, Shape, constant_columns, dense, standard_deviations
from convexreg.core.data import Dataset, check_data
from convexreg.core.model import Model, check_model, models_only
from convexreg.core.y_readers import class_indicators, one_response, several_responses
from convexreg.families.margin.models import KernelModel, ridge
from convexreg.families.regularized import named
from convexreg.families.regularized.columns import column_scales, divided, penalized_columns
from convexreg.families.regularized.literal import side_constraints
from convexreg.families.regularized.models import Penalized, Regularized
from convexreg.losses import Loss
from convexreg.penalties import MultiTask, SquaredL2
from convexreg.penalties.base import Penalty
from convexreg.verbs import task_for

# The options of a model that `_as_net` reads, directly or through the model's penalty.
_NET_OPTIONS = ("penalty", "lam", "s", "l1", "l2", "alpha", "q", "loss", "constraints", "intercept")


class _Net(NamedTuple):
    """loss/n + l1‖w‖₁ + l2‖w‖₂²/2, where a squared loss is ½ RSS."""

    l1: float
    l2: float
    intercept: bool
    positive: bool  # subject to w ≥ 0
    loss: Loss
    grouped: bool  # ‖w‖₁ stands for the sum of the lengths of W's rows


def nonnegative(w: cp.Expression) -> list[cp.Constraint]:
    """The constraints that scikit-learn calls `positive=True`."""
    return [w >= 0]


def _powers(penalty: Penalty, shape: tuple[int, ...]) -> tuple[Powers | None, bool]:
    """And whether `l1` is the weight on the length of each row, as in `MultiTask`."""
    terms = penalty.at(shape)
    if terms.powers or not (layers := terms.layers) or layers.has_l1 or len(layers.blocks) != 1:
        return terms.powers, False
    ((atom, weight, columns, factors, offsets),) = layers.blocks
    weights, rows = weight * np.abs(factors), np.arange(terms.p).reshape(shape)
    if atom != Euclidean() or not np.array_equal(columns, rows) or np.ptp(weights) or offsets.any():
        return None, False
    return Powers(weights[0, 0], layers.l2), True


def _is_nonnegative(model: Regularized, p: Shape) -> bool:
    """Whether the side constraints are just w ≥ 0, whoever wrote them."""
    w = cp.Variable(p)
    match list(side_constraints(model, w).values()):
        case [cp.constraints.Inequality(args=[lower, upper])]:
            return upper is w and lower.is_constant() and not np.any(lower.value)
        case [cp.constraints.NonNeg(args=[argument])]:
            return argument is w
    return False


def _as_net(given: Any, data: Dataset, library: str) -> _Net:
    """In the units of the penalty, on the columns that it sees."""
    model = task_for(given, data).model if given.unbuilt else given
    terms, grouped = None, False
    if isinstance(model, Regularized):
        built: Any = model.penalty
        penalty = built.penalty if "columns" in given.unbuilt else built
        seen = len(penalized_columns(given.unpenalized, data))
        terms, grouped = _powers(penalty, (seen, *data.shape[1:]))
    known = terms is not None and (model.loss.is_squared or model.loss in CONVERTIBLE)
    if terms is None or terms.lq or np.ndim(terms.l1 + terms.l2) or not known:
        raise ValueError(
            f"{library} has no counterpart of {given!r}. Least squares, ridge, the lasso and the "
            "elastic net convert, and their multi-task forms, with the squared, logistic, "
            "multinomial, Poisson or Cox loss."
        )
    refuse_unknown_options(model, _NET_OPTIONS)
    positive = model.constraints is not None
    if positive and not _is_nonnegative(model, data.shape):
        raise ValueError(f"{library} has no counterpart of this model's constraints=; drop them.")
    lam = task_for(model, data).solve().lam if model.form.budgeted else model.lam
    if lam is None:
        raise ValueError(
            f"{library} has only the penalized form, and no λ gives the same fit as the budget "
            f"s={model.s:g}. Use a larger s."
        )
    model.loss.check(data.y[data.u > 0])
    unit = data.n * (2 * model.loss.factor(data.n) if model.loss.is_squared else 1)
    l1, l2 = lam * float(terms.l1), 2 * (lam * terms.l2 + (given.l2 or 0.0))
    return _Net(l1 / unit, l2 / unit, model.intercept, positive, model.loss, grouped and l1 > 0)


@models_only
def to_sklearn(
    model: Model, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None
) -> Any:
    """An unfitted scikit-learn estimator that has the same solution as the model on this data.

    A model with a budget s is solved first, to find its λ. The estimator keeps its default
    tolerance, so lower its `tol` for a close match. With `standardize`, it is a pipeline that
    starts with a `StandardScaler`.
    """
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    data = _for_sklearn(X, y, sample_weight, offset, check_model(model).read_y)
    if isinstance(model, KernelModel):
        return to_kernel_estimator(model, data)
    net = _as_net(check_model(model), data, "scikit-learn")
    if model.unpenalized:
        raise ValueError(
            "scikit-learn's estimators penalize every column, so unpenalized= has no counterpart. "
            "Use cr.estimators.ConvexRegressor(model), or cr.to_glmnet."
        )
    if not model.standardize:
        return _to_linear_model(net, data)
    _require_same_scales(data, net.intercept)
    scaler = StandardScaler(with_mean=net.intercept and not data.is_sparse)
    return make_pipeline(scaler, _to_linear_model(net, divided(data, column_scales(data))))


def _require_same_scales(data: Dataset, intercept: bool) -> None:
    constant = standard_deviations(data.X, data.u) == 0
    if not intercept and len(unlike := np.flatnonzero(constant & (column_scales(data) != 1))):
        raise ValueError(
            f"Column {unlike[0]} of X is constant. StandardScaler leaves it as it is, and "
            "standardize=True scales it to 1s. Make it a column of 1s, or fit an intercept."
        )


def _to_linear_model(net: _Net, data: Dataset) -> Any:
    from sklearn import linear_model

    l1, l2, intercept, positive, loss, grouped = net
    if grouped and (positive or not loss.is_squared):
        raise ValueError(
            "scikit-learn has MultiTask() only with the squared loss and no constraints. For "
            "labels, use cr.to_glmnet or cr.estimators.ConvexClassifier(model)."
        )
    if grouped:
        return (
            linear_model.MultiTaskElasticNet(
                l1 + l2, l1_ratio=l1 / (l1 + l2), fit_intercept=intercept
            )
            if l2
            else linear_model.MultiTaskLasso(l1, fit_intercept=intercept)
        )
    if not loss.is_squared:
        if positive:
            raise ValueError(f"scikit-learn takes no constraints= with loss={loss!r}; drop them.")
        return to_glm_estimator(loss, l1, l2, intercept, data)
    options = {"fit_intercept": intercept, "positive": positive}
    if l1 and l2:
        return linear_model.ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), **options)
    if l1:
        return linear_model.Lasso(l1, **options)
    if l2:
        return linear_model.Ridge(l2 * data.n, **options)
    # It drops singular values below tol times the largest, so tol should be rounding and no more.
    tol = EPS * max(data.X.shape)
    if not (positive or data.is_sparse):  # those go to solvers that drop nothing
        _refuse_lost_columns(data, intercept, tol)
    return linear_model.LinearRegression(tol=tol, **options)


def _refuse_lost_columns(data: Dataset, intercept: bool, tol: float) -> None:
    sizes = np.abs(data.X).max(axis=0)
    centred = data.X - intercept * np.average(data.X, axis=0, weights=data.u)
    design = centred * np.sqrt(data.u)[:, None]
    seen = np.linalg.matrix_rank(design, rtol=tol)
    # Centring rounds at the size of the raw entries, so that is the unit for a real direction.
    real = np.linalg.matrix_rank(design / np.where(sizes, sizes, 1), tol=tol * np.sqrt(data.n))
    if seen < real:
        raise ValueError(
            f"The columns of X differ so much in size, from {sizes[sizes > 0].min():.1e} to "
            f"{sizes.max():.1e}, that LinearRegression would ignore the small ones. Divide each "
            "by its standard deviation first."
        )


def from_sklearn(
    estimator: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None
) -> Model:
    """The model that a scikit-learn estimator, such as Lasso or SVR, solves on this data.

    The data is needed because scikit-learn divides some losses by the number of rows. A parameter
    that the conversion does not know raises an error, unless it is at its default. A pipeline of a
    `StandardScaler` and a linear model gives `standardize=True`.

    >>> from sklearn.linear_model import Lasso
    >>> cr.from_sklearn(Lasso(alpha=0.5), [1, 2, 3, 4], [2, 4, 6, 8]).lam
    2.0
    """
    from sklearn import kernel_ridge, linear_model, pipeline, preprocessing, svm
    from sklearn.utils.multiclass import type_of_target

    steps = [step for _, step in estimator.steps] if type(estimator) is pipeline.Pipeline else []
    if len(steps) == 2 and type(scaler := steps[0]) is preprocessing.StandardScaler:
        model: Any = from_sklearn(steps[1], X, y, sample_weight=sample_weight, offset=offset)
        if not isinstance(model, Regularized) or (scaler.with_mean and not model.intercept):
            return model.replace(basis=scaler)
        _require_same_scales(check_data(X, y, sample_weight, read_y=model.read_y), model.intercept)
        return model if model.has_no_penalty else model.replace(standardize=scaler.with_std)
    converters: dict[type, Callable[..., Model]] = {
        linear_model.LinearRegression: _from_least_squares,
        linear_model.Ridge: _from_ridge,
        linear_model.Lasso: _from_lasso,
        linear_model.ElasticNet: _from_elastic_net,
        linear_model.MultiTaskLasso: _from_multi_task,
        linear_model.MultiTaskElasticNet: _from_multi_task,
        linear_model.LogisticRegression: from_logistic,
        linear_model.PoissonRegressor: from_poisson,
        kernel_ridge.KernelRidge: from_kernel_ridge,
        svm.SVR: from_svr,
        svm.NuSVR: from_svr,
        svm.SVC: from_svc,
    }
    if type(estimator) not in converters:
        raise ValueError(
            f"estimator must be one of {', '.join(kind.__name__ for kind in converters)}, got "
            f"{estimator!r}. (LinearSVR penalizes its intercept, as LinearSVC does, so it solves "
            "another problem.)"
        )
    convert, read_y = converters[type(estimator)], several_responses
    if convert in (from_logistic, from_poisson, from_kernel_ridge, from_svr, from_svc):
        several_classes = convert is from_logistic and type_of_target(y) == "multiclass"
        read_y = class_indicators if several_classes else one_response
    return converted(estimator, convert, _for_sklearn(X, y, sample_weight, offset, read_y))


def _for_sklearn(X: Any, y: Any, sample_weight: Any, offset: Any, read_y: Callable) -> Dataset:
    if offset is not None:
        raise ValueError(
            "scikit-learn's estimators take no offset. Under a loss of residuals, pass y − offset "
            "as y. For counts, pass y/exp(offset) as y and exp(offset) as sample_weight."
        )
    return check_data(X, y, sample_weight, read_y=read_y)


def _from_least_squares(data: Dataset, fit_intercept: bool, positive: bool) -> Model:
    return named.least_squares(**_options(fit_intercept, positive))


def _from_ridge(data: Dataset, alpha: float, fit_intercept: bool, positive: bool) -> Model:
    return ridge(lam=alpha, **_options(fit_intercept, positive))


def _from_lasso(data: Dataset, alpha: float, fit_intercept: bool, positive: bool) -> Model:
    return named.lasso(lam=alpha * data.n, **_options(fit_intercept, positive))


def _from_elastic_net(
    data: Dataset, alpha: float, l1_ratio: float, fit_intercept: bool, positive: bool
) -> Model:
    return named.elastic_net(lam=alpha, alpha=l1_ratio, **_options(fit_intercept, positive))


def _from_multi_task(
    data: Dataset, alpha: float, fit_intercept: bool, l1_ratio: float = 1.0
) -> Model:
    return _multi_task_net(alpha * data.n, l1_ratio, intercept=fit_intercept)


def _multi_task_net(lam: float, share: float, **options: Any) -> Model:
    """loss + lam·(share·Σ‖Wⱼ‖₂ + (1 − share)·‖W‖²/2)."""
    mixed = share * MultiTask() + (1 - share) / 2 * SquaredL2()
    return Penalized(MultiTask() if share == 1 else mixed, lam, **options)


def _options(fit_intercept: bool, positive: bool) -> dict[str, Any]:
    return {"intercept": fit_intercept, "constraints": nonnegative if positive else None}


def _glmnet_y_scale(data: Dataset, intercept: bool) -> float:
    """glmnet divides its ridge term by this, so for alpha < 1 it differs from its own manual."""
    if data.k > 1:  # unless it is told to standardize the responses
        return 1.0
    y = data.less_offset().y
    (spread,) = standard_deviations(y[:, None], data.u)
    scale = float(spread if intercept else np.sqrt(np.average(y**2, weights=data.u)))
    if not scale:
        raise ValueError("y is constant, which glmnet does not accept.")
    return scale


@models_only
def to_glmnet(
    model: Model, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None
) -> dict[str, Any]:
    """The arguments with which R's glmnet finds the same minimizer on this data."""
    data = check_data(X, y, sample_weight, offset, read_y=check_model(model).read_y)
    l1, l2, intercept, positive, loss, grouped = _as_net(model, data, "glmnet")
    if data.k > 1 and not loss.of_classes and (not loss.is_squared or (l1 and not grouped)):
        raise ValueError(
            "glmnet fits several responses only with the squared loss and MultiTask(). Convert "
            f"{model!r} for each column of y."
        )
    family = next((name for name, known in GLMNET_FAMILIES.items() if known == loss), None)
    if not (loss.is_squared or family):
        remedy = "Cox(ties='breslow')" if loss.of_risk_sets else "Logistic() for labels"
        raise ValueError(f"glmnet has no family for loss={loss!r}; use {remedy}.")
    if positive:
        raise ValueError("to_glmnet takes no constraints=; drop them, and add lower.limits=0 in R.")
    dropped = np.flatnonzero(constant_columns(data.X) & (dense(data.X[[0]])[0] != 0))
    if len(dropped) and not model.ignores_a_shift:
        raise ValueError(
            f"glmnet leaves out a constant column, such as column {dropped[0]} of X, and this "
            "model would use it. Drop that column, or give the model an intercept."
        )
    lam = l1 + l2 * (_glmnet_y_scale(data, intercept) if loss.is_squared else 1)
    alpha = l1 / lam if lam else 1.0
    parameters = {"lambda": lam, "alpha": alpha, "standardize": model.standardize}
    parameters |= {} if loss.of_risk_sets else {"intercept": intercept}
    if model.unpenalized:  # glmnet rescales the factors so that their mean is 1
        factors = 1 * np.isin(np.arange(data.p), penalized_columns(model.unpenalized, data))
        parameters |= {"lambda": lam * float(factors.mean()), "penalty.factor": factors.tolist()}
    if loss.is_squared:
        return parameters if data.k == 1 else parameters | {"family": "mgaussian"}
    return parameters | {"family": family} | ({"type.multinomial": "grouped"} if grouped else {})


def from_glmnet(
    parameters: Mapping[str, Any], X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None
) -> Model:
    """The model that glmnet solves on this data, given its arguments by name.

    "lambda" is required. "alpha", "standardize" and "intercept" default as in R: 1, True, True.
    "family" is "gaussian", the default, "binomial", "poisson", "cox", "mgaussian" or
    "multinomial". For the last, "type.multinomial" may be "grouped".
    "penalty.factor" may hold a 0 or a 1 for each column.
    As in glmnet, a constant column gets a coefficient of 0, even without an intercept.
    """
    defaults: dict[str, Any] = {
        "alpha": 1.0,
        "standardize": True,
        "intercept": True,
        "family": "gaussian",
    }
    defaults |= {"penalty.factor": 1, "type.multinomial": "ungrouped"}
    if not isinstance(parameters, Mapping) or "lambda" not in parameters:
        raise ValueError(
            f"parameters must be a dict with 'lambda' and any of {list(defaults)}, "
            f"got {parameters!r}."
        )
    refuse_unknown("glmnet's parameters", parameters, {}, ["lambda", *defaults])
    given = defaults | dict(parameters)
    family = arguments.choice("family", given["family"], list(GLMNET_FAMILIES))
    kind = arguments.choice("type.multinomial", given["type.multinomial"], ("ungrouped", "grouped"))
    loss, several = GLMNET_FAMILIES[family], family in ("mgaussian", "multinomial", "cox")
    data = check_data(X, y, sample_weight, offset, read_y=loss.read_y if several else one_response)
    lam = arguments.number("lambda", given["lambda"])
    alpha = arguments.number("alpha", given["alpha"], at_most=1)
    intercept = arguments.flag("intercept", given["intercept"])
    l2 = (1 - alpha) / (_glmnet_y_scale(data, intercept) if loss.is_squared else 1)
    lam *= 1 if loss.is_squared else data.n  # the other losses are sums, where glmnet's are means
    standardize = arguments.flag("standardize", given["standardize"])
    factors = np.ravel(given["penalty.factor"])
    if len(factors) not in (1, data.p) or set(factors.tolist()) - {0} != {1}:
        raise ValueError(
            f"penalty.factor must be a 0 or a 1 for each of the {data.p} columns, and not all 0; "
            f"got {given['penalty.factor']!r}. For other weights, use cr.penalties.L1(weights)."
        )
    constant = constant_columns(data.counted().X if standardize else data.X)
    # Beside an intercept, any penalty already holds such a coefficient at 0.
    fixed_zeros = np.flatnonzero(constant & (intercept * lam * factors == 0))

    def constant_columns_at_zero(w: cp.Expression) -> list[cp.Constraint]:
        return [w[fixed_zeros] == 0]

    options: dict[str, Any] = {
        "loss": None if loss.is_squared else loss,
        "intercept": intercept,
        "standardize": standardize,
        "unpenalized": np.flatnonzero(factors == 0),
        "constraints": constant_columns_at_zero if len(fixed_zeros) else None,
    }
    total = alpha + l2
    if family == "mgaussian" or (several and kind == "grouped"):
        return _multi_task_net(
            lam * total / factors.mean(), alpha / total, **options | {"loss": loss}
        )
    return named.elastic_net(lam=lam * total / factors.mean(), alpha=alpha / total, **options)
