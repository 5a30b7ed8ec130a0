"""Which columns of the data nearly depend on others, what that costs a bound, and how to say so."""

from __future__ import annotations

import weakref

import numpy as np

from convexreg.certificates.columns import DENSE_UP_TO, Columns, norms, rounding
from convexreg.certificates.separation import Separation
from convexreg.core.arrays import Array, Matrix, dense, used_rows
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.base import labels

_ROWS_A_COLUMN, _LARGEST_STEP = 4, 100  # of the sample of rows that settles most cases
_ALL_UP_TO = 500  # columns; among more, the search could cost more than the fit
_SEEN = 4  # times the rounding of a sum over the rows: what a plain QR or SVD still resolves
_NAMED = 5

_known: weakref.WeakKeyDictionary[Dataset, dict[bool, Separation | None]]
_known = weakref.WeakKeyDictionary()


def nearly_dependent(data: Dataset, intercept: bool) -> Separation | None:
    """The separation of X, unless its columns are far apart, or it is sparse and too large."""
    if intercept not in (known := _known.setdefault(data, {})):
        examine = _among_the_largest if _is_wide(data, intercept) else _among_all
        known[intercept] = examine(data.X, data.u, intercept)
    return known[intercept]


def hides_a_difference(data: Dataset, intercept: bool) -> bool:
    """Whether a solver's bound on X itself could overlook what parts two columns."""
    apart = nearly_dependent(data, intercept)
    return apart is not None and bool(apart.hidden.any())


def require_resolved(data: Dataset, intercept: bool) -> None:
    """For a method that takes columns for dependent where a plain QR cannot part them."""
    apart = nearly_dependent(data, intercept)
    if apart is not None and apart.faintest < _SEEN * rounding(data.X):
        raise ConvergenceError("it cannot tell nearly dependent columns apart")


def dependence_note(data: Dataset, intercept: bool, coef: Array) -> list[str]:
    """Among many columns, only those of the fit are examined."""
    examined = np.arange(data.p)
    if (data.p > _ALL_UP_TO or _is_wide(data, intercept)) and len(used_rows(coef)) < data.p:
        examined = used_rows(coef)
    part = data if len(examined) == data.p else Dataset(data.X[:, examined], data.y, data.weights)
    apart = None if _is_wide(part, intercept) else nearly_dependent(part, intercept)
    if apart is None or not apart.dependent.any():
        return []
    return [
        "Some columns are linearly dependent to within rounding, and count as exactly dependent. "
        f"The others{' and the intercept' * intercept} determine "
        f"{_named(data, examined[apart.dependent])}."
    ]


def remedy(data: Dataset, intercept: bool) -> str:
    """Sentences to add to the message of a solve that failed."""
    apart = nearly_dependent(data, intercept)
    if apart is None or not apart.hidden.any():
        return ""
    return (
        f" The other columns{' and the intercept' * intercept} explain nearly all of "
        f"{_named(data, np.flatnonzero(apart.hidden))}, but not to within rounding. If the rest "
        "is noise, as in a total that was rounded for a file, drop that column. If it matters, "
        "use it in the column's place, as end − start in place of end."
    )


def _is_wide(data: Dataset, intercept: bool) -> bool:
    return bool(data.p + intercept > np.count_nonzero(data.u))


def _among_all(X: Matrix, u: Array, intercept: bool) -> Separation | None:
    step = min(len(u) // (_ROWS_A_COLUMN * max(X.shape[1], 1)), _LARGEST_STEP)
    if step > 1 and u[::step].any():  # more rows can only add to what parts the columns
        sample = Columns(X[::step], u[::step], intercept)
        if sample.far_apart and np.all(_LARGEST_STEP * sample.norms >= norms(X, u)):
            return None
    whole = Columns(X, u, intercept)
    return None if whole.far_apart else whole.separation


def _among_the_largest(X: Matrix, u: Array, intercept: bool) -> Separation | None:
    """Wide data is always dependent. The largest columns' rounding is the first to outweigh λ."""
    if np.prod(X.shape) > DENSE_UP_TO:
        return None
    counted = np.flatnonzero(u)
    largest = np.sort(np.argsort(-norms(X, u))[: max(len(counted) // 2, 2)])
    apart = _among_all(X[:, largest], u, intercept)
    return apart.within(dense(X[counted]), largest) if apart else None


def _named(data: Dataset, columns: Array) -> str:
    names = np.array(labels(data.names, data.p))[columns]
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
