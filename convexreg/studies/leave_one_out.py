"""Each row's prediction from all the others, worked out from one path in place of n refits."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from convexreg.core.arrays import Array, dense
from convexreg.core.bases import expand
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.families.regularized.sensitivity.jacobian import learns_parts
from convexreg.families.regularized.sensitivity.leverage import HeldOut
from convexreg.families.regularized.sensitivity.loss import is_smooth
from convexreg.losses.on_data import LossOnData
from convexreg.studies.candidates import Line
from convexreg.studies.folds import Fold, for_fold
from convexreg.studies.paths import trace
from convexreg.verbs import task_for

# Each has a value for ridge, whose formula is exact; for other smooth problems; and for the rest.
HIGH_LEVERAGE = 1 - 1e-6, 0.8, 0.5  # a row past this is refitted
MOST_DEGREES = np.inf, 0.5, 0.25  # of freedom for each row: past this, one step is not trusted
# Nor is it if more rows have to be refitted than this number and this share.
FEW_REFITS, MOST_REFITS = 2, 0.02
HEAVY = 0.02  # a row is refitted if its share of all the weight is so far from the usual

_REMEDY = "Use cv=10, or cv=len(y) for leave-one-out by refitting."


class Predictions(NamedTuple):
    eta: Array  # a row for each candidate, with NaN at the rows of the data to be refitted
    trusted: Array  # for each candidate
    doubt: str | None  # why the first that is not trusted is not


def of_ridge(line: Line, data: Dataset, rescale: bool) -> Array | None:
    """Exactly, if every candidate is a ridge regression on the columns as they are."""
    model, parameter = line.model, line.parameter
    if not isinstance(model, Regularized) or model.basis is not None or model.unbuilt:
        return None
    if parameter is not None and parameter.form_in(model) != "lam":
        return None
    try:
        is_ridge = _is_ridge(line.at(0), data)
        return approximate(line, data, "auto", rescale).eta if is_ridge else None
    except (NotApplicableError, ConvergenceError):
        return None


def approximate(line: Line, data: Dataset, method: str, rescale: bool) -> Predictions:
    """Raises for a model whose refits one Newton step cannot follow."""
    if reason := _refusal(line.model, data):
        raise ValueError(f"cv='alo' cannot be trusted for {line.model!r}: {reason}. {_REMEDY}")
    rows = Fold(np.zeros(0, dtype=int)).split(data, line.model)[0] if not data.u.all() else data
    shares = 1 - rows.u / rows.n
    found = [_held_out(part, rows, method, rescale) for part in _parts(line)]
    eta, leverage, smooth, exact = (np.concatenate(each) for each in zip(*found, strict=True))
    exact &= not getattr(line.model, "standardize", False)  # a fold has scales of its own
    kind = np.select([exact, smooth], [0, 1], 2)
    leverage = leverage.reshape(len(eta), rows.rows, -1)
    refitted = ~(leverage.max(axis=2) <= np.take(HIGH_LEVERAGE, kind)[:, None])
    degrees, refits = leverage.sum(axis=1).mean(axis=1), np.count_nonzero(refitted, axis=1)
    # Where Huber's loss is a straight line, a row does nothing to hold the fit in place.
    holding = np.count_nonzero(leverage[:, :, 0], axis=1)
    few = refits <= max(MOST_REFITS * rows.rows, FEW_REFITS)
    most = np.take(MOST_DEGREES, kind) * np.fmax(holding, 1)
    trusted, doubt = exact | (few & (degrees <= most)), None
    if not trusted.all():
        k = int(trusted.argmin())
        doubt = (
            f"cv='alo' cannot be trusted for {line.at(k)!r}: its fit has {degrees[k]:.3g} degrees "
            f"of freedom on {holding[k]} rows, of which {refits[k]} have a high leverage, so "
            f"leaving one out changes it too much. {_REMEDY}"
        )
    refitted[np.ix_(~exact, np.abs(shares - np.median(shares)) > HEAVY)] = True
    eta[refitted] = np.nan
    if rows is not data:
        eta, counted = np.zeros((len(eta), data.rows, *eta.shape[2:])), eta
        eta[:, data.u > 0] = counted
    return Predictions(eta, trusted, doubt)


def _is_ridge(model: Any, data: Dataset) -> bool:
    if not isinstance(model, Regularized) or model.family != "regularized":
        return False
    plain = model.loss.is_squared and model.constraints is None and not model.form.budgeted
    return plain and ProblemData(model, data).ridge_weight is not None


def _refusal(model: Any, data: Dataset) -> str | None:
    if model.family not in ("regularized", "kernel_ridge"):
        return (
            "it is for kernel ridge, and for convex penalties with a λ or a budget s. Other fits "
            "may jump when a row is left out"
        )
    if learns_parts(model):
        return "a part built with FromData has seen the row that is left out"
    if isinstance(model, Regularized):
        loss = LossOnData(model.loss, data.y, data.u)
        if loss.rowwise is None and not model.loss.of_classes:
            return "it needs a loss with a term for each row, and this one ties the rows together"
        if not is_smooth(loss):
            return (
                "its loss has kinks, or curves without limit. It needs a smooth one, such as "
                "Squared(), Huber() or Logistic()"
            )
    if hasattr(model.basis, "fit"):
        shuffled = replace(data, y=data.y[np.random.default_rng(0).permutation(data.rows)])
        ours, other = (dense(expand(model.basis, rows).data.X) for rows in (data, shuffled))
        if ours.shape != other.shape or not np.allclose(ours, other, atol=0):
            return "its basis learns from y, or at random, and has seen the row that is left out"
    return None


def _parts(line: Line) -> list[Line]:
    """One path serves a line along λ or s. Along anything else, each candidate stands alone."""
    parameter = line.parameter
    if parameter and not parameter.holder and parameter.name in ("lam", "l1", "s"):
        return [line]
    return [Line(model) for model in line.models()]


def _held_out(line: Line, rows: Dataset, method: str, rescale: bool) -> HeldOut:
    """All the rows are fitted, at the λ that stands for a fold which lacks a typical one."""
    model: Any = line.model
    if model.family == "kernel_ridge":
        ridge = task_for(model, rows).as_ridge()  # type: ignore[attr-defined]
        found = _held_out(replace(line, model=ridge.model), ridge.data, method, rescale)
        return found._replace(eta=found.eta + (rows.y - ridge.data.y))
    # A loss that is a mean counts each row for more in a fold, which is as if λ had fallen.
    shares = (1 - rows.u / rows.n) ** (1 if rescale else 1 - model.loss.growth)
    scaled, factors = for_fold(model, rows, typical := float(np.median(shares)), growth=1)
    fits: Any
    if line.parameter is None or line.grid is None:
        fits = task_for(scaled, rows).solve(method)
    else:
        grid = line.grid * factors.get(line.parameter.name, 1)
        fits = trace(scaled, rows, line.parameter, grid, method)
    found = fits.sensitivity.held_out(fits, shares / typical if np.ptp(shares) else None)
    return found if rows.offset is None else found._replace(eta=found.eta + rows.offset)
