"""Decides whether a set of solutions agree."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from convexreg.comparator.model_check import Audit
from convexreg.core.results.comparison import Verdict
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_DEFINITION, SAME_OBJECTIVE, SAME_POINT, SMALL_RESIDUAL
from convexreg.solving.cross_check import CrossCheck
from convexreg.solving.method import Method, refusal_of


def decide(
    cross_check: CrossCheck,
    solutions: Mapping[str, Solution],
    methods: Mapping[str, Method],
    best: Solution,
    figures: Mapping[str, float],
    audited: Audit,
) -> tuple[Verdict, list[str]]:
    local = {name: one for name, one in solutions.items() if methods[name].local and one.stationary}
    stalled = [
        name
        for name, one in solutions.items()
        if name not in local
        and one.stationary
        and not one.converged
        and cross_check.is_ill_conditioned(one, best)
    ]
    solutions = {
        name: replace(one, _stationary=False) if name in [*stalled, *local] else one
        for name, one in solutions.items()
    }
    objections = audited.objections + [
        objection
        for solution in solutions.values()
        for objection in _objections(cross_check, solution, solutions, best)
    ]
    objections += [
        f"The check of {name} fails: it gives {value:.1e}, and should give 0."
        for name, value in figures.items()
        if not value <= SMALL_RESIDUAL
    ]
    if objections:
        return "disagree", list(dict.fromkeys(objections))

    converged = {name: one for name, one in solutions.items() if one.converged}
    cvxpy = [name for name in converged if methods[name].side == "cvxpy"]
    others = [name for name in converged if methods[name].side == "reference"]
    caveat = []
    no_reference = not any(one.side == "reference" and not one.refusal for one in methods.values())
    if no_reference:
        cvxpy, others = (
            cvxpy[:1],
            [n for n in cvxpy if converged[n].method != converged[cvxpy[0]].method],
        )
        caveat = [
            "The check is not independent: no reference method applies, so every solver here "
            "starts from the same CVXPY expressions.",
            "The most general reference method was left out because "
            f"{refusal_of('reference', methods)}.",
        ]
    if stalled:
        caveat.append(
            f"{', '.join(stalled)} stalled short of the optimum{cross_check.stall_cause}. That "
            "contradicts nothing."
        )
    if not audited.complete:
        caveat.append(
            "The check is not independent: both sides use the part listed as shared, so a mistake "
            "there would not show."
        )
    if not (cvxpy and others) and (
        found := _of_local_optima(cross_check, converged | local, methods)
    ):
        return found[0], [found[1], *caveat]
    if not cvxpy or not others:
        missing = (
            "no CVXPY solver"
            if not cvxpy
            else "no second solver"
            if no_reference
            else "no reference method"
        )
        return "inconclusive", [
            f"The methods do not contradict each other, but {missing} converged, so nothing is "
            "confirmed.",
            *caveat,
        ]
    distance, one, other = min(
        (cross_check.distance(converged[b], converged[a]), a, b) for a in cvxpy for b in others
    )
    if not (best.unique or cross_check.fits_are_unique):
        return "agree", [
            f"{one} and {other} reach the same objective. There may be many minimizers, so their "
            f"{cross_check.compared} are not compared.",
            *caveat,
        ]
    what = cross_check.compared if best.unique and best.coef is not None else "predictions"
    if not distance <= SAME_POINT:
        return "inconclusive", [
            f"The objectives match, but the {what} of {one} and {other} are {distance:.0e} apart. "
            "The problem is ill-conditioned: quite different fits have almost the same objective.",
            *caveat,
        ]
    closely = f"to {distance:.0e}" if distance else "exactly"
    return "agree", [f"The {what} of {one} and {other} match {closely}.", *caveat]


def _of_local_optima(
    cross_check: CrossCheck, resting: Mapping[str, Solution], methods: Mapping[str, Method]
) -> tuple[Verdict, str] | None:
    """By the lowest point at which each side came to rest. Two such points may both be right."""
    sides = [[n for n in resting if methods[n].side == side] for side in ("cvxpy", "reference")]
    if not all(sides):
        return None
    one, other = (min(names, key=lambda n: resting[n].objective or 0.0) for names in sides)
    first, second = resting[one], resting[other]
    objectives = [each.objective or 0.0 for each in (first, second)]
    alike = np.ptp(objectives) <= SAME_OBJECTIVE * cross_check.scale(first)
    if alike and cross_check.distance(second, first) <= SAME_POINT:
        proof = f"Only {one} shows" if first.converged else "Neither shows"
        proof = f"Only {other} shows" if second.converged else proof
        return (
            "agree",
            f"{one} and {other} reach the same local optimum. {proof} that it is global.",
        )
    return "inconclusive", (
        f"{one} and {other} stop at different stationary points, with the objectives "
        f"{objectives[0]:.10g} and {objectives[1]:.10g}. The penalty is not convex, so that "
        "contradicts neither."
    )


def _objections(
    cross_check: CrossCheck, solution: Solution, solutions: Mapping[str, Solution], best: Solution
) -> list[str]:
    """A slow method is held only to its own gap; one that has come to rest, to the best."""
    name, objective = solution.method, solution.objective
    found = cross_check.objections(solution, best)
    if objective is None or best.objective is None or not np.isfinite(objective):
        return found
    scale, sense = cross_check.scale(solution), cross_check.sense
    for what, (by_cvxpy, by_numpy) in cross_check.definitions(solution).items():
        if not abs(by_cvxpy - by_numpy) <= SAME_DEFINITION * scale:
            found.append(
                f"A definition is wrong, not a solver: at the solution of {name}, {what} is "
                f"{by_cvxpy:.10g} in CVXPY and {by_numpy:.10g} in NumPy."
            )
    stuck = solution.stationary and not solution.converged and best.converged
    if stuck and abs(objective - best.objective) > SAME_OBJECTIVE * scale:
        found.append(
            f"{name} stopped improving at an objective of {objective:.10g}, but {best.method} "
            f"reached {best.objective:.10g}."
        )
    for other in solutions.values() if np.isfinite(solution.gap) else ():
        if other.bound is not None and sense * (other.bound - objective) > SAME_DEFINITION * scale:
            found.append(
                f"{name} reaches an objective of {objective:.10g}, past the bound of "
                f"{other.bound:.10g} that {other.method} claims no fit can beat."
            )
    return found
