"""The Dantzig selector on a working set: the same model, on the columns that matter.

With centred columns, it minimizes Σdⱼ|wⱼ| subject to |xⱼᵀr| ≤ λdⱼ. For any z and v = Xz,

    (vᵀy − λΣdⱼ|zⱼ|) / max(|xⱼᵀv|/dⱼ)

is a lower bound. A column enters if it breaks its own constraint, or if |xⱼᵀv| > dⱼ.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convexreg.certificates.columns import norms, rounding
from convexreg.core.arrays import Array, dense
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.core.form import Form
from convexreg.core.predictor import LinearPredictor
from convexreg.families.regularized.named import lasso
from convexreg.families.regularized.presolve.driver import Presolver

_FIRST_SIZE = 40
_WORTHWHILE_FROM = 150  # columns
_ON_THE_EDGE = 1 - 1e-7  # of a limit
_PRUNINGS = 6  # rounds that also drop idle columns; after them the set only grows


def on_few_columns(
    whole: LinearPredictor, d: Array, form: Form, solver: str
) -> Iterator[Candidate]:
    """The solution with its bound, or nothing if the set would have to be large."""
    (data, intercept), lam = whole, form.level
    if data.p < _WORTHWHILE_FROM or not (lam and d.all()):
        return
    scores, kept = np.abs(whole.correlations(whole.centred(data.y))) / (lam * d), np.arange(0)
    for count in itertools.count():
        scores[kept] = 0
        columns = np.union1d(kept, np.argsort(-scores)[: max(_FIRST_SIZE, len(kept))])
        if len(columns) > 0.75 * data.p:
            return
        part = Dataset(dense(data.X[:, columns]) / d[columns], data.y, data.weights)
        tries = Presolver(lasso(intercept=intercept), part).iterates(solver, form)
        if not (fit := next((one for one in itertools.islice(tries, 3) if one.stationary), None)):
            return
        w = np.zeros(data.p)
        w[columns] = fit.coef / d[columns]
        used = np.abs(whole.correlations(whole.centred(data.y - whole(w)))) / (lam * d)
        binding = columns[used[columns] > _ON_THE_EDGE]
        pulls, bound = _dual(whole, w, binding, d, lam)
        scores = np.maximum(used, pulls)
        if np.delete(scores, columns).max() < _ON_THE_EDGE:
            yield replace(fit, coef=w, bound=bound)
            return
        kept = np.union1d(binding, np.flatnonzero(w)) if count < _PRUNINGS else columns


def _dual(
    whole: LinearPredictor, w: Array, binding: Array, d: Array, lam: float
) -> tuple[Array, float]:
    """|xⱼᵀv|/dⱼ and the bound, for the z on the binding constraints that prices the non-zeros."""
    data, support = whole.data, np.flatnonzero(w)
    sizes, y = norms(data.X, data.u), whole.centred(data.y)
    held, free = (whole.centred(dense(data.X[:, j]) / sizes[j]) for j in (binding, support))
    z = np.linalg.lstsq((free.T * data.u) @ held, (np.sign(w) * d)[support] / sizes[support])[0]
    v, error = whole.centred(held @ z), rounding(data.X) * np.abs(z).sum()  # in the length of v
    pulls = (np.abs(whole.correlations(v)) + error * sizes) / d
    value = (
        (data.u * v) @ y
        - error * np.sqrt(data.u @ data.y**2)
        - lam * (d[binding] / sizes[binding]) @ np.abs(z)
    )
    return pulls, float(max(value, 0.0) / max(pulls.max(), 1.0))
