"""Works out again, from the user's own arrays, the values that all methods are handed.

Two methods that read the same wrong features agree with each other. So nothing here goes through
`check_data` or `expand`: NumPy reads the arrays, and scikit-learn makes the features. The model is
then held to what was typed, in `model_check`.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from convexreg.comparator.model_check import Audit, ModelCheck
from convexreg.comparator.typed import (
    NotRedoneError,
    Typed,
    _aligned,
    as_typed,
    column_labels,
    unconstructed,
)
from convexreg.core import repeats
from convexreg.core.arrays import Matrix, dense
from convexreg.core.bases import PolynomialBasis, RadialBasis
from convexreg.core.inputs import is_table, rows_of
from convexreg.core.responses import observed
from convexreg.core.results.solution import Solution
from convexreg.solving.cross_check import CrossCheck, Given, differs


def audit(
    cross_check: CrossCheck,
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    best: Solution,
) -> Audit:
    task, found = cross_check.task, Audit(cross_check.retyped(best), cross_check.shared())
    if X is None:  # a CVXPY problem holds its own data
        return found
    typed, basis, columns = None, task.model.basis, column_labels(X)
    with _or_shared(found):
        typed = as_typed(model)
        if not isinstance(typed, Typed):
            raise NotRedoneError(f"the model, whose class {type(model).__name__} is your own")
        basis = unconstructed(typed.arguments.get("basis"), columns)
    rows = X if task.model.takes_table and is_table(X) else _read(X)
    u = np.ones(rows.shape[0]) if sample_weight is None else _read_vector(sample_weight)
    if observed(task.data.y).dtype.names:
        given = Given(rows, _read_times(y), u, None if offset is None else _read_vector(offset))
    else:
        given = _with_responses(rows, y, u, offset, task.data.classes)
    if offset is not None and task.model.of_residuals:
        given = Given(rows, given.y - given.offset, u)
    features = _features(task, basis, given, found)
    given = given._replace(X=features, y=cross_check.responses(given.y))
    found.objections += given.mismatches(task.data)
    if not found.objections and best.converged:
        found.objections += cross_check.recheck(given, best)
    if not found.objections and isinstance(typed, Typed):
        names = _feature_names(basis, columns, rows.shape[1], task.data.names)
        check = ModelCheck(model, task.data, given, names, lambda: cross_check.floor, found)
        with _or_shared(found):
            check.run(typed, best)
    # A transformer may treat its training rows otherwise than new ones, as TargetEncoder does.
    if not task.model.takes_table and differs(task.inputs.features(X), features):
        found.objections.append(
            "predict builds other features from X than those that the model was fitted on."
        )
    return found


@contextlib.contextmanager
def _or_shared(found: Audit) -> Iterator[None]:
    """A check that cannot be made is reported as such, and leaves the comparison dependent."""
    try:
        yield
    except Exception as error:  # the user's functions, and CVXPY on them, may raise anything
        failed = f"the model, since checking it as you typed it raised {error!r}"
        found.shared.append(str(error) if isinstance(error, NotRedoneError) else failed)
        found.complete = False


def _read(X: Any) -> Matrix:
    if hasattr(X, "columns") and hasattr(X, "sparse") and not any(t.fill_value for t in X.dtypes):
        X = X.sparse.to_coo()
    matrix = X if sparse.issparse(X) else np.asarray(X, dtype=float)
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    return sparse.csc_array(matrix, dtype=float, copy=True) if sparse.issparse(X) else matrix


def _with_responses(X: Any, y: Any, u: Any, offset: Any, classes: Any) -> Given:
    """With y and the offset in the shape of η."""
    names = column_labels(y) if classes is None else classes
    if classes is not None:
        from sklearn.preprocessing import OneHotEncoder

        encoder = OneHotEncoder(categories=[classes], sparse_output=False)
        y = encoder.fit_transform(np.asarray(y).reshape(-1, 1))
    y = np.asarray(dense(y), dtype=float)
    y = y if y.size > len(u) else y.ravel()
    if offset is not None:
        offset = np.asarray(dense(_aligned(offset, names) if y.ndim > 1 else offset), dtype=float)
        offset = offset.reshape(y.shape) if offset.size == y.size else offset.reshape(-1, 1) + 0 * y
    return Given(X, y, u, offset)


def _read_times(y: Any) -> Any:
    """The event is the second column, unless names or a type of True and False say otherwise."""
    import pandas as pd

    table = pd.DataFrame(np.asarray(y), columns=column_labels(y))
    is_record = np.asarray(y).dtype.names and table.dtypes.iloc[0].kind == "b"
    turned = is_record or [str(name).lower() for name in table] == ["event", "time"]
    columns = table.to_numpy(dtype=float).T[:: -1 if turned else 1]
    return np.asarray(np.rec.fromarrays(list(columns), dtype=[("time", float), ("event", float)]))


def _read_vector(values: Any) -> Any:
    return np.asarray(dense(values), dtype=float).ravel()


def _features(task: Any, basis: Any, given: Given, found: Audit) -> Matrix:
    """A subclass of a built-in basis may have changed anything, so it counts as the user's."""
    if basis is None:
        return given.X
    if type(basis) is PolynomialBasis:
        from sklearn.preprocessing import PolynomialFeatures

        return PolynomialFeatures(basis.degree, include_bias=False).fit_transform(given.X)
    if type(basis) is RadialBasis:
        return _radial_features(basis, task.inputs.basis.transform.centers, given, found)
    name = getattr(basis, "__name__", type(basis).__name__)
    if not hasattr(basis, "fit"):
        found.shared.append(f"your basis function {name}, which each side calls for itself")
        function = task.inputs.basis.transform if isinstance(basis, RadialBasis) else basis
        return _read(function(given.X.copy()))
    y = given.as_typed(task.model.classifies, task.data.classes)
    taught = np.flatnonzero(given.u)  # a row of weight zero teaches it nothing
    features = _refitted(basis, Given(rows_of(given.X, taught), y[taught], given.u[taught]))
    if features is not None and not differs(task.data.X[given.u > 0], features):
        found.shared.append(f"your basis {name}, which each side fits for itself")
    else:
        found.shared.append(
            f"the features from {name}, because fitting it a second time gives other ones"
        )
        found.complete = False
    return task.data.X


def _feature_names(basis: Any, columns: Any, p: int, returned: Any) -> Any:
    """`returned` are those that came with the features of the user's own basis."""
    if type(basis) is not PolynomialBasis:
        return columns if basis is None else returned
    from sklearn.preprocessing import PolynomialFeatures

    products = PolynomialFeatures(basis.degree, include_bias=False).fit(np.ones((1, p)))
    return list(products.get_feature_names_out(columns and [*map(str, columns)]))


def _radial_features(basis: RadialBasis, placed: Any, given: Given, found: Audit) -> Matrix:
    from sklearn.metrics import DistanceMetric

    counted = np.ndim(basis.centers) == 0
    centres = placed if counted else np.reshape(basis.centers, (len(basis.centers), -1))
    distances = DistanceMetric.get_metric("euclidean").pairwise(given.X, centres)
    if counted:
        # Of the many placings that k-means can come to rest at, any has each centre at its mean.
        members = (distances.argmin(axis=1) == np.arange(basis.centers)[:, None]) * given.u
        sizes = members.sum(axis=1, keepdims=True)
        reach = 2 * np.abs(given.X).max(axis=0)  # a centre near 0 is rounded at the rows' size
        complete = len(centres) == basis.centers and sizes.all()
        if not complete or differs(reach + centres, reach + members @ given.X / sizes):
            found.shared.append(
                "the centres of the basis, because k-means did not converge on them"
            )
            found.complete = False
    return np.exp(-0.5 * np.square(distances / basis.width))


def _refitted(transformer: Any, given: Given) -> Matrix | None:
    """Its features from one plain call. None where weights would have to reach an inner step."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    fresh, options = clone(transformer, safe=False), {}
    if np.any(given.u != 1):
        if (copies := repeats.by_weight(given.u, given.X.shape[1])) is not None:
            repeated = Given(rows_of(given.X, copies), given.y[copies], np.ones(len(copies)))
            features: Matrix = _refitted(transformer, repeated)
            return features[np.unique(copies, return_index=True)[1]]
        inner = fresh.get_params().values() if hasattr(fresh, "get_params") else ()
        if any(hasattr(step, "fit") and has_fit_parameter(step, "sample_weight") for step in inner):
            return None
        if has_fit_parameter(fresh, "sample_weight"):
            options["sample_weight"] = given.u.copy()
    if hasattr(fresh, "fit_transform"):
        return _read(fresh.fit_transform(given.X, given.y.copy(), **options))
    fresh.fit(copy.deepcopy(given.X), given.y.copy(), **options)
    return _read(fresh.transform(given.X))
