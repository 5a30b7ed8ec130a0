"""Solves a loss made of straight pieces on the few rows that lie near one of its kinks.

Each other row's loss is replaced by its tangent, and the tangents add up to one linear term. A
convex loss never dips below a tangent, so a lower bound holds on all the data. The minimizer is
the same too, as long as no row has left its straight piece.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate
from convexreg.families.regularized.presolve.expansion import differ, rounding_cost
from convexreg.families.regularized.presolve.reduction import Reduced, Tilt
from convexreg.losses.on_data import LossOnData

_ROUNDS = 6
_SAME_TOTAL = 1e-10  # of the parts' sizes: two ways to add up the same rows


def solutions(
    whole: Reduced,
    loss: LossOnData,
    eta: Array,
    widths: Array,
    solve: Callable[[Reduced], Iterator[Candidate]],
) -> Iterator[Candidate]:
    """Starts with the rows that bend within η ± their width, and adds those that turn out to."""
    slopes, kept = loss.slopes(eta), near_a_kink(loss, eta, widths)
    for _ in range(_ROUNDS):
        if not 0 < kept.sum() <= len(kept) / 2 or not (part := _on(whole, loss, eta, kept)):
            return
        candidates, strayed = solve(part), np.ones(len(kept), dtype=bool)
        if first := next(candidates, None):
            strayed = ~kept & differ(slopes, loss.slopes(whole.predictions(first)))
        if first and not strayed.any():
            for each in itertools.chain([first], candidates):
                cost = rounding_cost(whole, slopes, each.coef)
                yield each if each.bound is None else replace(each, bound=each.bound - cost)
            return
        if strayed.sum() <= kept.sum():
            kept = kept | strayed
        else:  # The kept rows were too few to hold the fit in place.
            widths = 2 * widths
            kept = kept | near_a_kink(loss, eta, widths)


def near_a_kink(loss: LossOnData, eta: Array, widths: Array) -> Array:
    return differ(loss.slopes(eta - widths), loss.slopes(eta + widths))


def _on(whole: Reduced, loss: LossOnData, eta: Array, kept: Array) -> Reduced | None:
    """None if the expression means something else on fewer rows, as a mean does."""
    try:
        near, far = (loss.loss.value(eta[k], loss.y[k], loss.u[k]) for k in (kept, ~kept))
    except ValueError:  # it holds an array with an entry for each row
        return None
    if not abs(near + far - loss.value(eta)) <= _SAME_TOTAL * (abs(near) + abs(far)):
        return None
    slopes = np.where(kept, 0.0, loss.slopes(eta))
    tilt = Tilt(whole.data.X.T @ slopes, slopes.sum())
    return Reduced(
        whole.model, whole.data.take(np.flatnonzero(kept)), far - slopes @ eta, tilt=tilt
    )
