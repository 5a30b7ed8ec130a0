"""What a support vector model cannot fit, and how to say so."""

from __future__ import annotations

from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.data import Dataset
from convexreg.core.errors import InfeasibleError
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import LAST_DIGITS
from convexreg.families.margin.limits import Narrowest, narrowest
from convexreg.families.margin.models import KernelModel, Margin
from convexreg.families.margin.spaces import ExplicitSpace, Space
from convexreg.families.margin.tube import Tube

_ROWS_SHOWN = 12
_VERTEX = 64 * EPS  # of y: the rounding of the narrowest tube, as a linear program finds it
_EXTREME = 1e75  # the objective holds (y/X)², which must neither overflow nor vanish
_HUGE_INTERCEPT = 1e6  # times the spread of y, where its rounding nears a gap of 1e-8
_HUGE_C = 1e5  # C·k(x, x) against the spread of y, where Kβ cancels as many digits


def validate(model: KernelModel, data: Dataset) -> None:
    if model.pairwise and data.p != data.rows:
        raise ValueError(
            f"With kernel='precomputed', X must be the square matrix of k(xᵢ, xⱼ), got shape "
            f"{data.X.shape}. For a subset of the rows, pass K[np.ix_(rows, rows)]."
        )
    for name, values in (("X", data.X), ("y", data.y)):
        size = max(values.max(), -values.min())
        if size and not 1 / _EXTREME <= size <= _EXTREME:
            raise ValueError(
                f"The largest entry of {name} has size {size:.3g}, outside the range from "
                f"{1 / _EXTREME:g} to {_EXTREME:g} that this model takes. Rescale {name}."
            )


def as_signs(model: Any, data: Dataset) -> Array:
    """The labels as −1 and 1."""
    labels = np.unique(data.y[data.u > 0])
    if not any(np.isin(labels, pair).all() for pair in ((-1, 1), (0, 1))):
        raise ValueError(
            "y must hold the labels -1 and 1, 0 and 1, or False and True for svc, got "
            f"{_listed(labels)}. Pass y == {labels[-1]:g} to set one class against the rest."
        )
    # Only a hard margin through the origin still has to find a boundary for a single class.
    if len(labels) == 1 and (model.intercept or model.C is not None):
        where = "" if data.u.all() else " among the rows of positive weight"
        raise ValueError(
            f"y holds a single class: only the label {labels[0]:g}{where}; svc needs rows of both "
            "classes."
        )
    return 2.0 * (data.y == 1) - 1


def narrowest_for(model: Margin, space: Space, tube: Tube) -> Narrowest:
    """For regression its miss is the least ε. For classes it is 0 if they separate, and else 1."""
    if model.classifies:
        return narrowest(space, tube.lower, tube.upper, model.intercept)
    return narrowest(space, tube.y, tube.y, model.intercept)


def refuse_if_infeasible(model: Margin, tube: Tube, found: Narrowest, counted: Array) -> None:
    points = counted[found.rows]
    if model.classifies:
        if found.miss < 0.5:
            return
        raise InfeasibleError(
            f"The classes are not separable, so the hard margin is infeasible: no boundary has "
            f"rows {_listed(points)} all on their own sides. Give C to allow slack, use a richer "
            "kernel or basis, or drop rows that are mislabelled.",
            points=points,
        )
    rounding = _VERTEX * np.abs(tube.y).max() + LAST_DIGITS * abs(tube.centre)
    if found.miss <= tube.epsilon + rounding:
        return
    # Rounded up, so that the number in the message is one that works.
    shown = float(Context(10, ROUND_CEILING).create_decimal(f"{found.miss:.15g}"))
    least = f"The least epsilon that fits is {shown:.10g}"
    if not found.attained:
        least = f"Identical rows with different y need an epsilon of at least {shown:.10g}"
    raise InfeasibleError(
        f"The hard tube is infeasible at epsilon={model.epsilon:.10g}. {least}, forced by rows "
        f"{_listed(points)}. Raise epsilon, or give C to allow slack.",
        found.miss,
        points,
    )


def advice(model: Margin, space: Space, tube: Tube, last: Solution | None) -> str:
    """The likely cause of a solve that did not converge, as sentences to add to its message."""
    explicit = isinstance(space, ExplicitSpace)
    if explicit and last is not None and abs(last.intercept or 0) > _HUGE_INTERCEPT * tube.spread:
        return (
            " The intercept is so large that its rounding error spoils the fit. Subtract the "
            "means from X and y."
        )
    if tube.hard and not explicit:
        remedy = "Give C, or use" if model.classifies else "Raise epsilon, give C, or use"
        return (
            " No proof was found that the hard margin is infeasible, but meeting it may take dual "
            f"coefficients so large that their rounding errors swamp the fit. {remedy} a narrower "
            "kernel."
        )
    if not tube.hard and tube.caps.max() * space.diagonal.max() > _HUGE_C * tube.spread:
        return (
            " C times the kernel's values is so large, next to y, that rounding errors spoil the "
            "fit; lower C or standardize X."
        )
    return ""


def _listed(values: Array) -> str:
    shown = ", ".join(f"{value:.10g}" for value in values[:_ROWS_SHOWN])
    return shown + (f" and {len(values) - _ROWS_SHOWN} more" if len(values) > _ROWS_SHOWN else "")
