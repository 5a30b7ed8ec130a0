"""Runs the methods for a model whose penalty is not convex."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, NotApplicableError
from convexreg.core.form import PenalizedForm
from convexreg.core.results.solution import Solution
from convexreg.cvx.fingerprint import by_name
from convexreg.families.nonconvex import task
from convexreg.families.nonconvex.majorization import Majorization, with_minimum
from convexreg.families.nonconvex.reference import enumeration
from convexreg.families.nonconvex.search.exchange import Exchange
from convexreg.families.nonconvex.search.frontier import MAX_COLUMNS
from convexreg.families.nonconvex.search.state import WorkLimit
from convexreg.families.nonconvex.sensitivity import ConcaveSensitivity
from convexreg.families.nonconvex.shared import SEARCHED_POINTS
from convexreg.families.regularized.family import NOT_UNIQUE, RegularizedFamily
from convexreg.families.regularized.models import Penalized
from convexreg.families.regularized.sensitivity.loss import is_smooth
from convexreg.losses import Squared
from convexreg.penalties.elementwise import L1
from convexreg.solving.method import CHAINS, Effort, Method

GLOBAL, ENUMERATION, DESCENT = "branch_and_bound", "enumeration", "coordinate_descent"
# Sequences of convex problems: two through CVXPY, and one by the reference methods.
REWEIGHTED, CONVEX_CONCAVE, MAJORIZATION = "reweighted_l1", "convex_concave", "majorization"
PATH_WORK = 2e6  # of all the searches along one path, in nominal microseconds
SIDE_WORK = 5e6  # of the searches that tell which λ gives a budget's solution
MAX_PATTERNS = 70_000_000  # for enumeration: about a second's worth

LOCAL_NOTE = (
    "This is a local optimum: no small change improves it, but a better fit may exist. The method "
    "has at most a rough lower bound, so the gap can be large even if this fit is the best."
)
_CUT_SHORT = (
    "The search reached its limit of work, so this is a local optimum and a better fit may exist. "
    "To search further, pass max_iter, the number of subproblems (nodes) that it may try."
)
_NOT_STATIONARY = "The method ran out of iterations, so this is not yet a local optimum."
_NO_LAM = "No λ gives this solution: as λ changes, the penalized fit jumps over this budget."
_LAM_UNKNOWN = "It is not known whether some λ gives this solution: that search is too large."


class NonconvexFamily(task.NonconvexTask):
    def __init__(self, model: Any, data: Dataset) -> None:
        super().__init__(model, data)
        if self.counts and self.unsearchable:
            raise ValueError(
                f"At q=0 the only method is a search among subsets, and {self.unsearchable}. Drop "
                "loss=, constraints= and further responses, or use a q above 0."
            )
        # Under Σ|wⱼ|^q even w = 0 is a local optimum, so `bridge` gives none unless asked to.
        self.insists = self.plain.penalty.concave_power is not None and not self.unsearchable

    def methods(self) -> Mapping[str, Method]:
        too_wide = None if self.insists else self._past(MAX_COLUMNS)
        methods = {
            GLOBAL: Method("cvxpy", self.unsearchable or too_wide),
            CONVEX_CONCAVE if self.concave is None else REWEIGHTED: Method("cvxpy", local=True),
            ENUMERATION: Method("reference", self.unsearchable or self._too_many_to_enumerate()),
        }
        if self.counts:
            return methods
        methods[DESCENT] = Method("reference", self._no_descent(self.form.budgeted), local=True)
        if methods[ENUMERATION].refusal and methods[DESCENT].refusal:
            methods[MAJORIZATION] = Method("reference", local=True)
        return methods

    def _past(self, limit: int) -> str | None:
        p = np.count_nonzero(self.shared.penalized) if self.concave else 0
        return f"it takes at most {limit} columns, and there are {p:,}" if p > limit else None

    def _no_descent(self, budgeted: bool = False) -> str | None:
        if self.inseparable or budgeted:
            return self.inseparable or "it needs the penalized form"
        loss = self.objective.on_data
        smooth = self.plain.loss.is_squared or (loss.rowwise is not None and loss.is_smooth)
        return None if smooth else "it needs a smooth loss of each row"

    def _too_many_to_enumerate(self) -> str | None:
        if self.counts:
            subsets = enumeration.subsets_up_to(self.shared.penalized.sum(), self._most_nonzeros())
            many = f"there are more than {enumeration.MAX_SUBSETS:,} subsets to try"
            return many if subsets > enumeration.MAX_SUBSETS else None
        if self.enumerates_pieces:
            return self._past(int(math.log(MAX_PATTERNS, 2 * len(self.concave.curves[0].pieces))))
        return self._past(enumeration.MAX_COLUMNS)

    @property
    def enumerates_pieces(self) -> bool:
        return self.concave.is_quadratic and not (self.counts or self.form.budgeted)

    def _most_nonzeros(self) -> int:
        return int(min(self.form.limit / self.concave.weight.max() * (1 + 4 * EPS), self.data.p))

    def meaning(self, asked: str | None) -> str:
        if asked is not None:
            return asked
        if not self.methods()[GLOBAL].refusal:
            return "cvxpy"
        return "auto" if (local := self._quickest_local(None)) == DESCENT else local

    def _meant_by(self, method: str) -> str:
        """Left to choose, it takes a local method where no global one applies."""
        usable = [name for name, one in self.methods().items() if not one.refusal]
        if self.insists or method not in CHAINS:
            return method
        if method == "auto" and GLOBAL not in usable:
            return self._quickest_local(method)
        side = "reference" if method == "reference" else "cvxpy"
        return next(name for name in usable if self.methods()[name].side == side)

    def _quickest_local(self, asked: str | None) -> str:
        if not self.methods()[DESCENT].refusal:
            return DESCENT
        convex = RegularizedFamily(self.first_majorants()[-1], self.data)
        first = convex.chain(convex.meaning(asked))[0]
        return self._meant_by(convex.offered("auto")[first].side)

    def solve(
        self, method: str | None = None, effort: Effort | None = None, strict: bool = True
    ) -> Solution:
        method = self.meaning(method)
        effort, meant = effort or Effort(), self._meant_by(method)
        if method == "auto" and meant == DESCENT and not self.plain.loss.is_squared:
            # Its jumps can land where there is no minimum, and a sequence of lassos makes none.
            with contextlib.suppress(ConvergenceError):
                return self.solve(DESCENT, effort, strict)
            meant = REWEIGHTED
        if meant != GLOBAL or method == GLOBAL or effort.max_iter:
            return self._at_rest(super().solve(meant, effort, strict), effort, strict)
        try:
            return super().solve(meant, effort, strict=True)
        except ConvergenceError as failure:
            if (best := failure.solution) is None or (strict and best.stationary):
                raise
            return best if best.stationary else replace(best, notes=(_CUT_SHORT,))

    def _at_rest(self, fit: Solution, effort: Effort, strict: bool) -> Solution:
        if strict and _NOT_STATIONARY in fit.notes and not effort.max_iter:
            raise ConvergenceError(
                f"{fit.method} did not reach a local optimum in {fit.iterations:,} iterations. "
                "Pass a larger max_iter or lam, or strict=False to get its last fit.",
                fit,
                reason=f"{fit.method} did not reach a local optimum",
            )
        return fit

    def shortfall(self, best: Solution, tol: float, failures: str) -> str:
        local = REWEIGHTED if self.insists or self.form.budgeted else DESCENT
        return (
            f"No solution could be shown to be within tol={tol:g} of the global optimum: "
            f"{failures} after {best.iterations:,} nodes (the subproblems of a search). Pass "
            f"strict=False for its best point, a larger max_iter to allow more nodes, or "
            f"method={local!r} for a local optimum."
        )

    def sensitivity(self) -> ConcaveSensitivity | None:
        smooth = self.plain.loss.is_squared or is_smooth(self.objective.on_data)
        if self.concave is None or not smooth:
            return None
        data, least = replace(self.data, y=self.data.y.copy()), self.penalty.least
        return ConcaveSensitivity(
            NonconvexFamily, self.plain, data, self.concave, least, self.form, self.rows
        )

    def lam_grid(self) -> Array | None:
        """The default values of λ, where coordinate descent follows them."""
        if self.insists or self._no_descent():
            return None
        if self.methods()[GLOBAL].refusal:
            return self.shared.lam_grid()
        return self.shared.lam_grid(self._lam_max(WorkLimit(PATH_WORK), False), SEARCHED_POINTS)

    def follower(self, method: str, effort: Effort) -> Callable[[float], Solution]:
        """Each fit starts from the last, and is searched while the work lasts."""
        meant = self.at(PenalizedForm(1.0))._meant_by(self.meaning(method))
        searches = meant == GLOBAL != method
        work_limit, last = WorkLimit(PATH_WORK * searches), list[Solution]()
        descent = (
            self.shared.descent()
            if searches or (meant == DESCENT and not self._no_descent())
            else None
        )

        def fit_at(lam: float) -> Solution:
            here = self.at(PenalizedForm(float(lam)))
            if descent:
                fit = here._descend(effort, descent, last[0].lam or 0.0 if last else math.inf)
            elif meant in (REWEIGHTED, CONVEX_CONCAVE, MAJORIZATION) and last and not self.counts:
                fit = here._majorize(meant, effort, last[0].coef)
            else:
                fit = here.solve(meant, effort)
            if not fit.converged and work_limit.microseconds > 0:
                found = here.search(effort, work_limit, here.problem.locate(np.asarray(fit.coef)))
                fit = here._solution(GLOBAL, found, effort) if found.gap <= effort.tol else fit
            last[:] = [here._at_rest(fit, effort, True)]
            return fit

        return fit_at

    def _run(self, method: str, effort: Effort) -> Solution:
        if method == GLOBAL:
            return self._solution(method, self._branch_and_bound(effort), effort)
        if method == ENUMERATION:
            return self._solution(method, self._enumerate(), effort)
        if method == DESCENT:
            return self._descend(effort, self.shared.descent(), math.inf)
        return self._exchange(effort) if self.counts else self._majorize(method, effort)

    def _branch_and_bound(self, effort: Effort) -> Evidence:
        if effort.max_iter:
            return self.search(effort, WorkLimit(math.inf, effort.max_iter))
        usual = effort.tol == Effort().tol
        return self.proven if usual else self.search(effort, WorkLimit(task.WORK))

    def _enumerate(self) -> Evidence:
        def run(method: Callable) -> Candidate:
            return enumeration.on_penalized(method, self.shared.dense_loss(), self.concave)

        lam, s, weight = self.form.price, self.room, self.concave.weight.max()
        if self.counts:
            most = self._most_nonzeros()
            found = run(lambda f, _: enumeration.best_subset(f, lam * weight, most))
            return self.judge(found, ENUMERATION)
        if self.enumerates_pieces:
            from convexreg.families.nonconvex.reference.pieces import best_pattern

            return self.judge(run(lambda f, P: best_pattern(f, P.times(lam))), ENUMERATION)
        with np.errstate(all="ignore"):
            found = run(lambda f, P: enumeration.best_descent(f, P, lam, s))
        evidence = self.judge(found, "branch and bound").bounded_by(self.proven.lower_bound)
        return replace(evidence, lender=GLOBAL)

    def _descend(self, effort: Effort, descent: Any, last: float) -> Solution:
        found = self.descend(descent, last, effort.max_iter)
        if not (found.stationary or effort.max_iter):  # it may be chasing a minimum at infinity
            with_minimum(self.majorants.model_at(found.coef, self.form), self.data)
        found = replace(found, bound=self._least_loss)
        return self._solution(DESCENT, self.without_search(found), effort)

    def _majorize(self, method: str, effort: Effort, start: Array | None = None) -> Solution:
        steps = Majorization(
            self.majorants, "reference" if method == MAJORIZATION else "cvxpy", effort.max_iter
        )
        _ = self.room  # raises if the budget is too small
        end = steps.minimize(self.form, start, explore=not self.stretches)
        bound = self._least_loss
        if self.form == PenalizedForm(0.0) or not (
            self.concave is None or self.concave.weight.any()
        ):
            bound = end.fit.lower_bound
        elif not self.unsearchable and self.data.p < np.count_nonzero(self.data.u):
            bound = self.problem.scale * self.problem.offset  # that of least squares
        found = Candidate(
            end.coef, end.fit.intercept, steps.steps, stationary=end.stationary, bound=bound
        )
        duals = (end.fit.multipliers or {}).items()
        own = {name: each / self.rows for name, each in duals if not name.startswith("penalty_")}
        return self._solution(method, self.without_search(found), effort, multipliers=own or None)

    @property
    def _least_loss(self) -> float | None:
        loss = self.plain.loss
        known = loss.built_in and loss.deviance() is loss
        return loss.least(self.data.y, self.data.u) if known else None

    def _exchange(self, effort: Effort) -> Solution:
        problem, s = self.problem, self.form.limit
        lam, exchange = (
            self.form.price / problem.scale,
            Exchange(problem, _lasso, effort.max_iter or 200),
        )
        point = exchange.minimize(lam, s)
        # The optimum is 0, or it pays for at least one coefficient and fits no better than fully.
        bound = min(problem.zero.loss, lam * problem.weight) if s else problem.zero.loss
        found = replace(self.candidate(point, exchange.steps, bound), stationary=True)
        return self._solution(REWEIGHTED, self.judge(found, "closed-form"), effort)

    def _solution(self, method: str, evidence: Evidence, effort: Effort, **own: Any) -> Solution:
        converged, found, lam = evidence.gap <= effort.tol, evidence.candidate, self.model.lam
        local = method not in (GLOBAL, ENUMERATION)
        unique = found.unique if converged else None
        notes = [NOT_UNIQUE] if unique is False else []
        if local and not converged:
            notes.append(LOCAL_NOTE if found.stationary else _NOT_STATIONARY)
        if self.form.budgeted and converged and not self.unsearchable:
            try:
                lam = self.frontier(SIDE_WORK).lam_giving(self.problem.locate(found.coef))
                lam, notes = lam and lam * self.problem.scale, notes + [_NO_LAM] * (lam is None)
            except (NotApplicableError, ConvergenceError):
                notes.append(_LAM_UNKNOWN)
        s = None if self.stretches else self.form.s(self.penalty.value(found.coef))
        own["_sensitivity"] = self.sensitivity() if converged or local else None
        own["variables"] = by_name(self.objective.variables(found)) or None
        return self.report(
            method, evidence, effort.tol, lam=lam, s=s, unique=unique, notes=notes, **own
        )


def _lasso(A: Array, t: Array, slopes: Array) -> Array:
    model = Penalized(L1(), loss=Squared(1), intercept=False)
    return (
        RegularizedFamily(model, Dataset(A / slopes, t)).solve("cvxpy", strict=False).coef / slopes
    )
