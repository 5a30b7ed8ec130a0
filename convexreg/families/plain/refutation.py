"""Why a problem has no solution: constraints that conflict, or a direction with no end.

A solver's verdict is only a hint. Each error here rests on a certificate that has been checked.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from convexreg.conic.compiled import Compiled
from convexreg.core.arrays import Array
from convexreg.core.candidate import Candidate
from convexreg.core.errors import InfeasibleError, UnboundedError
from convexreg.cvx.spelling import shown
from convexreg.cvx.tree import operands
from convexreg.families.plain.problem import PlainProblem, entries_of
from convexreg.families.plain.terms import PlainTerms

_NAMED = 6
_NOISE = 1e-9
_STEPS = 10.0 ** np.arange(3, 16, 3)  # along a direction, in the units of the scaled problem


def of(model: PlainProblem, compiled: Callable[[PlainProblem], Compiled]) -> ValueError | None:
    def conflict(chosen: list[int]) -> bool:
        part = model.with_parts(constraints=[model.constraints[k] for k in sorted(chosen)])
        return compiled(part).is_infeasible()

    if conflict(every := list(range(len(model.constraints)))):
        return _infeasible(model, sorted(_needed(conflict, [], every, check_kept=True)))
    whole = compiled(model)
    return _unbounded(model, whole, projected=False) or _unbounded(model, whole, projected=True)


def _needed(
    conflict: Callable[[list[int]], bool], kept: list[int], rest: list[int], check_kept: bool
) -> list[int]:
    """Those of `rest` that a conflict needs besides `kept` (QuickXplain; Junker, 2004)."""
    if not rest or (check_kept and conflict(kept)):
        return []
    if len(rest) == 1:
        return rest
    first, second = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    second = _needed(conflict, kept + first, second, check_kept=True)
    return _needed(conflict, kept + second, first, check_kept=bool(second)) + second


def _infeasible(model: PlainProblem, chosen: list[int]) -> InfeasibleError:
    given = [model.given_constraints[k] for k in chosen]
    lines = [f"\n  constraints[{k}]: {shown(model.given_constraints[k])}" for k in chosen[:_NAMED]]
    lines += [f"\n  and {len(chosen) - _NAMED} more, in .constraints"] * (len(chosen) > _NAMED)
    sides = [side for k in chosen for side in operands(model.constraints[k])]
    implied = any(rule.variables() for each in (model.objective, *sides) for rule in each.domain)
    besides = ", given the variables' attributes and the functions' domains" * implied
    if not chosen:
        return InfeasibleError(
            "The problem is infeasible: no values meet the variables' attributes and lie in the "
            "domain of the objective. Loosen an attribute.",
            constraints=[],
        )
    what = "These cannot hold together" if chosen[1:] else "This constraint cannot hold"
    which = "one" if chosen[1:] else "it"
    return InfeasibleError(
        f"The problem is infeasible. {what}{besides}; loosen or drop {which}:{''.join(lines)}",
        constraints=given,
    )


def _unbounded(model: PlainProblem, compiled: Compiled, projected: bool) -> UnboundedError | None:
    """Far along the solver's ray, the problem's own terms must be feasible and still falling."""
    terms = PlainTerms(model)
    points = [entries_of(model.variables) for _ in compiled.along_ray(_STEPS, projected)]
    found = [terms.measure(Candidate(point)) for point in points]
    if not found or any(each.infeasibility for each in found):
        return None
    slopes = np.diff([each.objective for each in found]) / np.diff(_STEPS)
    if not (slopes[0] < 0 and np.all(slopes <= slopes[0] / 2)):
        return None
    direction = _unit(points[-1] - points[-2], terms.entries(terms.scales.variables))
    largest = np.argsort(-np.abs(direction), kind="stable")[
        : min(_NAMED, np.count_nonzero(direction))
    ]
    entries = ", ".join(f"{model.labels[j]} by {direction[j]:.3g}" for j in sorted(largest))
    more = ", and so on" * int(np.count_nonzero(direction) > _NAMED)
    return UnboundedError(
        f"The problem is unbounded: the objective {'falls' if model.sense > 0 else 'rises'} "
        f"without end, within the constraints, by steps that change {entries}{more}. Is a "
        "constraint missing, or a sign wrong?",
        model.named(direction),
    )


def _unit(direction: Array, sizes: Array) -> Array:
    """With a largest entry of 1. What counts as rounding is judged in each entry's own units."""
    shares = np.abs(direction) / np.fmax(sizes, np.finfo(float).tiny)
    direction = np.where(shares > _NOISE * shares.max(), direction, 0.0)
    return direction / np.abs(direction).max()
