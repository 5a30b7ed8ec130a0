"""Ridge's prediction at each row from all the others, without fitting again.

Leaving row i out turns its residual rᵢ into rᵢ/(1 − Hᵢᵢ), where H is the hat matrix. That holds at
any λ, so each row can have its own: the λ of a training set that lacks its weight.
"""

from __future__ import annotations

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.model import Model
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.families.regularized.references import ByClosedForm

_LEAST_FREEDOM = 1e-6  # of 1 − Hᵢᵢ where it comes from a subtraction, which keeps ten digits
_BLOCK = 2_000_000  # entries of U that are held at once


def ridge_predictions(model: Model, data: Dataset, grid: Array | None) -> Array | None:
    """A row for each λ, with NaN where the formula is not accurate. None for other models."""
    if not isinstance(model, Regularized) or model.basis is not None:  # a basis is fitted per fold
        return None
    of = ProblemData(model, data)
    if of.ridge_weight is None or ByClosedForm(of).refusal():
        return None
    if (grid is None and model.form.budgeted) or np.count_nonzero(data.u) < 2:
        return None
    ridge, f, counted = ByClosedForm(of).ridge, of.f, np.flatnonzero(data.u)
    spectrum, squares = ridge.spectrum, ridge.spectrum.values**2
    if f.is_sparse and squares.max(initial=0) > 1e6 * squares.min(initial=np.inf):
        return None  # its spectrum comes from a Gram matrix, which has lost those digits
    shifts = [ridge.shift(lam) for lam in ([model.form.price] if grid is None else grid)]
    scores, weights = spectrum.left(f.t), data.u[counted]
    interpolates = len(squares) + model.intercept >= len(counted)
    predicted = np.full((len(shifts), data.rows), np.nan)
    blocks = 1 + len(counted) * len(squares) // _BLOCK
    for rows in np.array_split(np.arange(len(counted)), blocks):
        U = ridge.spectrum.left_rows(rows)
        # What no λ can fit: the part of the row outside the span of the columns.
        free = (1 - model.intercept * weights[rows] / f.n - np.sum(U**2, axis=1)) * (
            not interpolates
        )
        unfitted = (f.t[rows] - U @ scores) * (not interpolates)
        shares = 1 - weights[rows, None] / f.n
        for k, shift in enumerate(shifts):
            shrunk = U * (shift * shares / (squares + shift * shares))
            freedom = free + np.einsum("ij,ij->i", shrunk, U)
            safe = freedom > (0 if interpolates else _LEAST_FREEDOM)
            residuals = (unfitted + shrunk @ scores)[safe] / (freedom * f.root[rows])[safe]
            predicted[k, counted[rows[safe]]] = data.y[counted[rows[safe]]] - residuals
    return predicted
