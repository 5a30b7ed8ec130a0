"""`compare` and `equivalence`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import cvxpy as cp

from convexreg.comparator import verdict
from convexreg.comparator.audit import audit
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.model import Model
from convexreg.core.results.comparison import Comparison, Equivalence
from convexreg.core.results.solution import Solution
from convexreg.families.local.family import LocalCrossCheck, LocalFamily
from convexreg.families.margin.comparison import KernelRidgeCrossCheck, MarginCrossCheck
from convexreg.families.margin.family import MarginFamily
from convexreg.families.margin.ridge import KernelRidgeFamily
from convexreg.families.nonconvex.comparison import NonconvexCrossCheck
from convexreg.families.nonconvex.family import NonconvexFamily
from convexreg.families.plain.comparison import PlainCrossCheck
from convexreg.families.plain.program import PlainProgram
from convexreg.families.regularized.comparison import (
    LeastPenaltyCrossCheck,
    RegularizedCrossCheck,
    ThirdFormCrossCheck,
)
from convexreg.families.regularized.family import RegularizedFamily
from convexreg.families.regularized.least_penalty import Dantzig, ThirdForm
from convexreg.solving.cross_check import UNAIDED, CrossCheck
from convexreg.solving.method import CHAINS, Method
from convexreg.solving.program import Program
from convexreg.studies.parallel import with_progress
from convexreg.verbs import data_for, effort_for, program_for

_ROUNDING_GAP = 1e-13  # smaller gaps say nothing about which solution is better
_CROSS_CHECKS: dict[type[Program], type[CrossCheck]] = {
    RegularizedFamily: RegularizedCrossCheck,
    NonconvexFamily: NonconvexCrossCheck,
    MarginFamily: MarginCrossCheck,
    LocalFamily: LocalCrossCheck,
    PlainProgram: PlainCrossCheck,
    ThirdForm: ThirdFormCrossCheck,
    Dantzig: LeastPenaltyCrossCheck,
    KernelRidgeFamily: KernelRidgeCrossCheck,
}


def cross_check_for(task: Program) -> CrossCheck:
    return _CROSS_CHECKS[type(task)](task)


def equivalence(
    model: Model | cp.Problem,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    constraint: Any = None,
) -> Equivalence:
    """Find the λ that matches a model's budget s, or the s that matches its λ.

    It solves the model, and then the other form on its own, and returns an `Equivalence`.

    `equivalence(problem, constraint)` does the same for any inequality of a CVXPY problem: it moves
    that into the objective at its multiplier, and solves again.

    >>> forms = cr.equivalence(cr.lasso(s=1), [1, 2, 3], [2, 4, 6])
    >>> forms.holds, round(forms.solution.lam, 6)
    (True, 2.0)
    """
    if isinstance(model, cp.Problem):
        cross_check = PlainCrossCheck(program_for(model, None, y, sample_weight, offset))
        return cross_check.moved_into_objective(X if constraint is None else constraint)
    if constraint is not None:
        raise ValueError(f"constraint= is only for a CVXPY problem; drop it for {model!r}.")
    return cross_check_for(program_for(model, X, y, sample_weight, offset)).equivalence()


def compare(
    model: Model | cp.Problem,
    X: Any = None,
    y: Any = None,
    *,
    methods: Iterable[str] | None = None,
    also: Mapping[str, Callable] | None = None,
    tol: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Comparison:
    """Solve a model by several methods, and return a `Comparison` that says whether they agree.

    The verdict is "agree" if a CVXPY solver and a reference method, which does not use CVXPY's
    solvers, both converge to the same answer, and no method contradicts them. The features, kernel
    values and weights that all methods read are computed a second time, and must match too. So must
    the model, which is written again from the arguments and functions that you typed.

    methods: the names of the methods to run, as in `solve`. By default, all that apply.
    also: your own algorithms by name, each to run as one more method. As in `check_solver`,
        `f(X, y, model)` gets arrays and returns `(coef, intercept)`. With `sample_weight` or
        `offset`, it needs an argument of that name too.
    tol: as in `solve`.

    >>> cr.compare(cr.ridge(), [1, 2, 3], [2, 4, 7], methods=["cvxpy", "closed_form"]).verdict
    'agree'
    """
    effort = replace(effort_for(tol, history=True), brief=methods is None)
    task = program_for(model, X, y, sample_weight, offset)
    cross_check, known = cross_check_for(task), dict(task.methods())
    names = list(known) if methods is None else _named(methods, task)
    if also is not None:
        if isinstance(model, cp.Problem):
            raise ValueError(
                "also= is for a model. For a CVXPY problem, set each variable's .value to your "
                "answer and call cr.certify(problem)."
            )
        from convexreg.comparator.also import check_also, with_own_methods  # it loads the checks

        data = data_for(model, X, y, sample_weight, offset)
        own = check_also(also, model, data, [*known, *CHAINS, UNAIDED])
    solutions, left_out = {}, {}
    for name in with_progress(names, len(names), "compare"):
        if name in known and (refusal := known[name].refusal):
            left_out[name] = refusal
            continue
        try:
            solutions[name] = task.solve(name, effort, strict=False)
        except (NotApplicableError, ConvergenceError) as failure:
            left_out[name] = failure.reason
        else:
            known.setdefault(name, known.get(solutions[name].method, Method("cvxpy")))
    if not solutions:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in left_out.items())
        raise NotApplicableError(f"No method gave a solution ({reasons}).")

    best_name = min(solutions, key=lambda name: _rank(solutions[name]))
    best, figures, unaided = solutions[best_name], cross_check.figures(solutions), None
    audited = audit(cross_check, model, X, y, sample_weight, offset, best)
    decision, reasons_given = verdict.decide(cross_check, solutions, known, best, figures, audited)
    if methods is None:
        try:
            unaided = cross_check.unaided(best)
        except NotApplicableError as reason:
            left_out[UNAIDED] = str(reason)
    report = Comparison(
        model=task.model if X is None else model,
        verdict=decision,
        reasons=tuple(reasons_given),
        independent=audited.complete and any(known[name].side == "reference" for name in solutions),
        shared=tuple(audited.shared),
        solutions=solutions,
        left_out=left_out,
        best=best_name,
        rows=tuple(cross_check.row(name, one, best) for name, one in solutions.items()),
        unaided=unaided,
        figures=figures,
    )
    return with_own_methods(report, own, cross_check, data, effort.tol) if also else report


def _named(methods: Iterable[str], task: Program) -> list[str]:
    allowed = [*CHAINS, *task.methods()]
    listed = isinstance(methods, Iterable) and not isinstance(methods, str)
    names = list(methods) if listed else []
    if not names or not all(name in allowed for name in names):
        raise ValueError(f"methods must be a list of some of {allowed}, got {methods!r}.")
    return list(dict.fromkeys(names))


def _rank(solution: Solution) -> tuple[bool, bool, float, float]:
    """Converged first, then exact, then by gap, then by objective. Gaps at rounding level tie."""
    lower = 0.0 if solution.converged else solution.objective or 0.0
    exact = solution.converged and solution.stationary
    return not solution.converged, not exact, max(solution.gap, _ROUNDING_GAP), lower
