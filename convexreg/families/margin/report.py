"""Recovers from a certified w and β all that a support vector solution shows, row by row."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.results.solution import Solution
from convexreg.families.margin.certificate import Certified
from convexreg.families.margin.models import Margin

if TYPE_CHECKING:
    from convexreg.families.margin.family import MarginFamily

ANY_INTERCEPT = (
    "The intercept is not unique: no support vector has a multiplier strictly between 0 and C to "
    "fix it. Any value in intercept_range is as good, and the middle one is given."
)
ANY_WIDTH = (
    "The tube is not unique: one of its edges can move without changing the objective. The "
    "intercept and epsilon that are given put that edge in the middle of its range."
)
SHARED_MULTIPLIERS = (
    "Identical rows lie on the edge of the tube or margin, so dual_coef is not unique: those rows "
    "could share their total in another way."
)

_ROUGH = 1e-4  # of ‖w‖: a doubt past this shows in the digits that are printed


def report(family: MarginFamily, method: str, certified: Certified, tol: float) -> Solution:
    model, data, space = family.model, family.data, family.space
    candidate, primal, converged = certified.candidate, certified.primal, bool(certified.gap <= tol)
    tube = primal.tube
    beta, misses, blur = np.zeros((3, data.rows))
    blur += primal.blur.min()
    beta[family.counted], blur[family.counted] = candidate.dual, primal.blur
    misses[family.counted] = tube.misses(primal.f)
    if len(removed := np.flatnonzero(data.u == 0)):
        function = space.function(candidate.coef, primal.intercept)
        f, y = function(data.X[removed]), data.y[removed]
        misses[removed] = 1 - y * f if model.classifies else np.abs(f - y) - tube.epsilon
    on = np.abs(misses) <= blur
    unique = primal.pinned if converged else None
    doubt = np.sqrt(2 * certified.excess)  # the objective is 1-strongly convex in w
    rough = converged and not candidate.settled and doubt > _ROUGH * np.sqrt(primal.norm)
    notes = {
        "The objective is accurate, but w could not be refined to full precision: it is only "
        f"known to lie within {doubt:.1e} of the optimal w.": rough,
        ANY_INTERCEPT if model.nu is None else ANY_WIDTH: unique is False,
        SHARED_MULTIPLIERS: converged and _has_twins(family, candidate.dual, on[family.counted]),
    }
    return family.report(
        method,
        certified,
        tol,
        s=primal.norm,
        unique=unique,
        multipliers=_multipliers(model, beta, data.u, tube.unspent(beta)),
        epsilon=None if model.classifies else tube.epsilon,
        slack=np.where(on, 0.0, misses.clip(0)),
        support_indices=np.flatnonzero(beta),
        intercept_range=primal.intercept_range if model.intercept else None,
        place=np.select([on, misses > 0], ["on", "outside"], "inside"),
        notes=[note for note, applies in notes.items() if applies],
    )


def _multipliers(model: Margin, beta: Array, u: Array, unspent: float) -> dict[str, Array]:
    """Those of the primal's constraints, which are the dual's variables."""
    edges = {"lower": beta.clip(0), "upper": (0.0 - beta).clip(0)}
    found = {"margin": np.abs(beta)} if model.classifies else edges
    if model.C is not None:
        found["slack"] = model.C * u - np.abs(beta)
    if model.nu is not None:
        found["epsilon"] = np.array(max(unspent, 0.0))
    return found


def _has_twins(family: MarginFamily, beta: Array, on: Array) -> bool:
    """Whether, among identical rows on one edge, one β could grow while another shrinks."""
    tube, rows = family.tube, np.flatnonzero(on)
    if len(np.unique(tube.y[rows])) == len(rows):  # they have the same y, which is quick to see
        return False
    keys = np.c_[family.space.groups[rows], tube.y[rows]]
    members = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    held = np.bincount(members, np.abs(beta[rows]))
    room = np.bincount(members, np.abs(beta[rows]) < tube.caps[rows])
    return bool(np.any((np.bincount(members) > 1) & (held > 0) & (room > 0)))
