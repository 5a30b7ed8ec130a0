"""Runs the methods for convex penalized and constrained models."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import cvxpy as cp
import numpy as np

from convexreg.certificates.collinearity import hides_a_difference
from convexreg.certificates.columns import Columns, spreads
from convexreg.conic import solvers
from convexreg.conic.compiled import minimum
from convexreg.core.arrays import Array, by_rows
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError, InfeasibleError, NotApplicableError
from convexreg.core.form import ConstrainedForm, Form, PenalizedForm
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.cvx.reader import UnreadableError
from convexreg.families.regularized import costs, lambda_max, literal, multipliers
from convexreg.families.regularized.columns import on_scaled_columns
from convexreg.families.regularized.evaluation import GapEvaluation
from convexreg.families.regularized.existence import Existence
from convexreg.families.regularized.general import General
from convexreg.families.regularized.intercept import FREE_INTERCEPT, intercept_is_unique
from convexreg.families.regularized.matrices import tidied
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.presolve.driver import Presolver
from convexreg.families.regularized.reference_base import ProblemData
from convexreg.families.regularized.references import (
    REFERENCES,
    ByProximalGradient,
    ByTruncatedNewton,
)
from convexreg.families.regularized.sensitivity.fits import FaceSensitivity
from convexreg.families.regularized.sensitivity.loss import is_smooth
from convexreg.families.regularized.terms import ModelTerms
from convexreg.families.regularized.tries import best_of, follow
from convexreg.families.regularized.validation import validate
from convexreg.formulations import Formulation
from convexreg.solving.by_terms import CUTTING, NEWTON
from convexreg.solving.family import Family
from convexreg.solving.method import Effort, Method

NOT_UNIQUE = "The minimizer is not unique: other coefficients reach the same objective."
FAINT_BUDGET = (
    "lam is only rough here: the budget affects the objective so little that the effect is close "
    "to the error of the solve."
)
LAM_UNKNOWN = "lam is unknown."
NEARLY_EXACT = (
    "The fit is nearly exact, so the objective is close to 0 and the gap is measured against the "
    "size of y instead. A small gap then does not show that the penalty is as low as it can be."
)
ROUNDING = (
    "Large terms cancel in Xw + b, so that merely rounding the coefficients to double precision "
    "raises the objective by more than tol={tol:g}. A gap of {gap:.1e} can be reached. Pass "
    "tol={looser:.0e}, or subtract large offsets from X and y and replace nearly equal columns "
    "by one of them and their differences."
)
CONSTANT = (
    "The objective, {objective:.3g}, is mostly a constant, which leaves too few digits to show a "
    "gap of tol={tol:g} in the rest. Leave the constant out of the loss or the penalty."
)
_BY_PRODUCTS = ByProximalGradient.name, ByTruncatedNewton.name  # they never factor a face
_FEW_ROUNDINGS = 30  # a solve ends within a few last digits of the optimum, not at the nearest
_LAST_TRIES = 3  # of a solver that stands in for one that has failed
_FAR_ABOVE = 100  # times the tolerance
_FOUR_DIGITS = 1e4  # a budget that is worth this many gaps has its multiplier to about four digits
_QUICK_TO_EXAMINE = 500  # columns
_STEEP = 1e-3  # a penalty that falls this much faster than a norm grows steeply
_LOOSELY = 1e-4  # of the λ at which the penalty and the loss break even
_NO_ROOM = 1e-12  # of the least P(w): a budget that is larger by less is the same budget


class RegularizedFamily(Family):
    model: Regularized

    def __init__(self, model: Regularized, data: Dataset) -> None:
        super().__init__(model, data)
        model = self.model  # with any `FromData` built
        # Under `standardize`, the methods run on this. Every other question is put to the model.
        self.scaled = (scaled := on_scaled_columns(model, self.data)) and RegularizedFamily(*scaled)
        self.scales: Array = getattr(model.penalty, "scales", np.ones(self.data.p))
        self._notes = [] if self.scaled else validate(model, self.data)
        self.evaluation = GapEvaluation(model, self.data)
        self.existence = Existence(model, self.data, self.evaluation.objective.on_data)
        net = self.evaluation.net.model
        self.presolver = Presolver(
            net, self.data, self.evaluation.fenchel is None, self.evaluation.penalty_term
        )
        self._problem_data = ProblemData(model, self.data)
        self._problem_data.penalty = self.evaluation.penalty_terms
        self.general = General(self.evaluation.terms)
        self._methods: Mapping[str, Method] | None = None
        self._shared: dict[str, float] = {}  # what holds at every λ and s

    def at(self, form: Form) -> RegularizedFamily:
        """The same at another λ or s. It shares the reduced data and the compiled problem."""
        other = object.__new__(RegularizedFamily)
        vars(other).update(vars(self))
        other.model, other._methods = self.model.in_form(form), None
        other.scaled = self.scaled and self.scaled.at(form)
        other._problem_data = ProblemData(other.model, self.data)
        other._problem_data.penalty = self.evaluation.penalty_terms
        if "f" in vars(self._problem_data):
            other._problem_data.f = self._problem_data.f
        return other

    def against(self, point: Candidate, solved: Solution) -> Evidence:
        return self.evaluation.against(point, solved, self.model.form)

    def sensitivity(self) -> FaceSensitivity | None:
        smooth = self.model.loss.is_squared or is_smooth(self.evaluation.objective.on_data)
        return FaceSensitivity(RegularizedFamily, self.model, self.data) if smooth else None

    def formulate(self) -> Formulation:
        return literal.formulate(self.model, self.data, self.model.form)

    @property
    def work(self) -> costs.Work:
        return self._problem_data.work

    def methods(self) -> Mapping[str, Method]:
        if self.scaled:
            return self.scaled.methods()
        if self._methods is None:
            self._methods = self._conic() | self._references()
        return self._methods

    def offered(self, asked: str) -> Mapping[str, Method]:
        if self.scaled:
            return self.scaled.offered(asked)
        # CVXPY need not wait for the expressions to be read.
        return self._conic() if asked == "cvxpy" and self._methods is None else self.methods()

    def _conic(self) -> dict[str, Method]:
        estimates = self.presolver.costs(self.work, self.model.form)
        return {
            name: Method("cvxpy", solvers.not_installed(name), estimates.get(name))
            for name in solvers.SOLVERS
        }

    def _references(self) -> dict[str, Method]:
        general, closed = self.general.refusals(), self.evaluation.needs_no_bound(self.model.form)
        # With no closed-form bound, a method needs the general one, and so a solve by its terms.
        unbounded = None if closed or not all(general.values()) else list(general.values())[-1]
        work = self.work
        # Without separating the columns, an iteration would crawl to its limit.
        few = self.data.p <= _QUICK_TO_EXAMINE
        quick = closed and not (few and hides_a_difference(self.data, self.model.ignores_a_shift))
        own = {name: method(self._problem_data) for name, method in REFERENCES.items()}
        special = {
            name: Method("reference", one.refusal() or unbounded, one.cost(work) if quick else None)
            for name, one in own.items()
        }
        if self.model.form == PenalizedForm(0.0) and not special["closed_form"].refusal:
            # Where many w fit equally well, the iterations would not find the shortest.
            others = {name: one._replace(cost=None) for name, one in special.items()}
            special = others | {"closed_form": special["closed_form"]}
        newton = self.general.cost(work, self.model.form, self.presolver.fill)
        estimates = {NEWTON: newton, CUTTING: costs.CUTTING_PLANES}
        return special | {n: Method("reference", why, estimates[n]) for n, why in general.items()}

    def lam_max(self) -> float:
        if "lam_max" not in self._shared:
            self._shared["lam_max"] = (self.scaled or self)._find_lam_max()
        return self._shared["lam_max"]

    def _find_lam_max(self) -> float:
        if self.model.has_no_penalty:
            return 0.0
        if (by_formula := self.evaluation.lam_max()) is not None:
            return by_formula
        least = self.least_penalty()
        with contextlib.suppress(UnreadableError, NotApplicableError), np.errstate(all="ignore"):
            terms = ModelTerms(self.model, self.data)
            for known, is_best in self._fits_of_least_penalty(terms, least):
                # Infinity only says that this fit is optimal at no λ.
                top = lambda_max.lam_max(terms, known)
                if top is not None and (is_best or top < np.inf):
                    return top
        return self._lam_max_as_a_limit(least)

    def _fits_of_least_penalty(
        self, terms: ModelTerms, least: float
    ) -> Iterator[tuple[Array, bool]]:
        """The cheapest first, each with whether its loss is known to be the least among them."""
        if not np.isfinite(least):
            return
        origin = Candidate(np.zeros(self.data.shape), self.evaluation.objective.null.intercept)
        if (
            least >= 0
            and not self.evaluation(origin, ConstrainedForm(least), tol=1.0).infeasibility
        ):
            only = self.evaluation.penalty_terms.definite
            yield terms.predictor.joined(origin.coef, origin.intercept), only
        if (fit := lambda_max.unpenalized_fit(terms)) is not None:
            yield fit, True
        if found := lambda_max.least_point(terms):
            yield found
        if (form := ConstrainedForm(least)).limit < 0:
            return
        best = best_of(
            self.presolver.iterates("clarabel", form), self.evaluation, form, DEFAULT_TOL
        )
        if best and best.gap <= DEFAULT_TOL:
            yield terms.predictor.joined(best.candidate.coef, best.candidate.intercept), True

    def _lam_max_as_a_limit(self, least: float) -> float:
        free = self._loosely_held_fit(least)
        if not least < np.inf:
            raise ConvergenceError(
                "λ_max needs the least value of the penalty, which was not found."
            )
        reach = (free.s or 0.0) - least
        # A penalty that grows exponentially must be approached from much nearer.
        nearer = 30 * (self.evaluation.penalty(np.asarray(free.coef) / 30) - least)
        reach = nearer if 0 < nearer < _STEEP * reach else reach
        if reach == np.inf and least < 0:  # P has no least value to end at
            return np.inf
        if not reach > _NO_ROOM * abs(least):
            return 0.0
        if least >= 0:
            return self.multiplier_beside(least, reach)
        # A budget cannot be negative, and adding a constant to P changes no solution.
        raised = lambda_max.raised(self.model.penalty, reach - least)
        return RegularizedFamily(
            self.model.replace(penalty=raised, basis=None), self.data
        ).lam_max()

    def _loosely_held_fit(self, least: float) -> Solution:
        """The fit at λ = 0. Where there is none, as for separable classes, one at a small λ."""
        try:
            self.existence.require(PenalizedForm(0.0))
        except ValueError:
            null, sizes = self.evaluation.objective.null, spreads(self.data.X, self.data.u)
            reach = null.spread / np.where(sizes > 0, sizes, np.inf)
            usual = np.broadcast_to(reach, self.data.shape[::-1]).T
            penalty_value = self.evaluation.penalty(usual) - least
            even = null.worth / penalty_value if 0 < penalty_value < np.inf else 1.0
            return self.at(PenalizedForm(_LOOSELY * (even or 1.0))).solve()
        return self.at(PenalizedForm(0.0)).solve()

    def multiplier_beside(self, s: float, reach: float) -> float:
        """The limit of the budget's multiplier as the budget nears s from s + reach."""
        return multipliers.one_sided_limit(
            lambda near: self.at(ConstrainedForm(near)).solve("clarabel", strict=False), s, reach
        )

    def least_penalty(self) -> float:
        """The smallest P(w) that the constraints allow."""
        if self.evaluation.penalty_terms.least_at_zero and self.model.constraints is None:
            return 0.0
        if "least" not in self._shared:
            w = cp.Variable(self.data.shape)
            penalty, conditions = literal.penalty_and_conditions(self.model, w)
            origin = Candidate(np.zeros(self.data.shape), 0.0)
            at_zero = (
                penalty.is_nonneg()
                and not self.evaluation(origin, ConstrainedForm(0.0), tol=1.0).infeasibility
            )
            self._shared["least"] = 0.0 if at_zero else minimum(penalty, list(conditions.values()))
        return self._shared["least"]

    def _run(self, method: str, effort: Effort) -> Solution:
        if self.scaled:
            fit = self.scaled._run(method, effort)
            coef = fit.coef / by_rows(self.scales, np.asarray(fit.coef))
            return replace(fit, coef=coef, model=self.model, _inputs=self.inputs)
        self.existence.require(self.model.form)
        if method in solvers.SOLVERS:
            return self.solution(method, self._best_of_cvxpy(method, effort), effort.tol)
        with np.errstate(all="ignore"):
            points = self._points(method, effort)
            best, history = follow(points, self.evaluation, self.model.form, effort.tol)
        if best.infeasibility and method not in REFERENCES and not effort.max_iter:
            self._refuse_if_infeasible(self.general.least_penalty())
        solution = self.solution(method, best, effort.tol)
        if solution.converged and solution.unique is None and method in _BY_PRODUCTS:
            solution = self.solution(method, self._with_uniqueness(best), effort.tol)
        return replace(solution, history=history if effort.history else None)

    def _with_uniqueness(self, found: Evidence) -> Evidence:
        """Gradient steps cannot tell, and the default method must say as much as CVXPY would."""
        if self.methods()[NEWTON].refusal or self.work.couples_too_many:
            return found
        centred, fit = self.general.centred, found.candidate
        x = centred.with_intercept(fit.coef, fit.intercept, +1)
        unique = self.general.is_unique_at(centred.problem(self.model.form), x.ravel())
        return replace(found, candidate=replace(fit, unique=unique))

    def _points(self, method: str, effort: Effort) -> Iterable[Candidate]:
        form = self.model.form
        if method not in REFERENCES:
            return self.general.candidates(form, effort.max_iter, effort.history)
        points = REFERENCES[method](self._problem_data, effort).iterates(form)
        return (
            points if self.evaluation.needs_no_bound(form) else self.general.bounded(form, points)
        )

    def _best_of_cvxpy(self, solver: str, effort: Effort) -> Evidence:
        form, most = self.model.form, _LAST_TRIES if effort.last_resort else None
        tries = itertools.islice(self.presolver.iterates(solver, form), most)
        best = best_of(map(self._with_a_bound, tries), self.evaluation, form, effort.tol)
        if best is None or best.infeasibility:
            self._refuse_if_infeasible(self.least_penalty())
        if best is None:
            raise ConvergenceError(
                f"it returned no solution ({', '.join(set(self.presolver.statuses))})"
            )
        return best

    def _with_a_bound(self, point: Candidate) -> Candidate:
        """Newton's steps give none under a loss that ties the rows together."""
        form = self.model.form
        if point.bound is None and not self.evaluation.needs_no_bound(form):
            with contextlib.suppress(NotApplicableError):
                return next(self.general.bounded(form, [point]))
        return point

    def _refuse_if_infeasible(self, least: float) -> None:
        form = self.model.form
        if least == np.inf:
            raise InfeasibleError("No coefficients meet all the constraints; loosen or drop one.")
        if not form.allows(least):
            raise InfeasibleError(
                f"No coefficients fit the budget s={form.limit:.10g}: the least P(w) that the "
                f"model allows is {least:.10g}. Raise s to at least that."
            )
        if self.presolver.hint == "infeasible" and self.model.loss.is_latent(self.data.y):
            raise InfeasibleError(
                "No coefficients meet the loss's constraints; loosen or drop one."
            )
        if self.presolver.hint == "unbounded" and not self.model.loss.built_in:
            raise ValueError(f"The objective is unbounded below; check the loss {self.model.loss}.")

    def solution(self, method: str, evidence: Evidence, tol: float) -> Solution:
        evidence = tidied(evidence, self.evaluation, self.model.form, tol)
        model, candidate, converged = self.model, evidence.candidate, evidence.gap <= tol
        form, lam = model.form, model.form.lam(candidate.multiplier)
        unique = self._is_unique(evidence, lam if form.limit else None) if converged else None
        notes = [*self._notes, NOT_UNIQUE] if unique is False else [*self._notes]
        if converged and unique is not False:
            fit = candidate.coef, candidate.intercept, candidate.stationary
            if not (pinned := intercept_is_unique(self.evaluation.objective, *fit)):
                unique, notes = pinned, notes + [FREE_INTERCEPT] * (pinned is False)
        if form.limit == 0 and converged and self.least_penalty() >= 0:
            try:  # Every λ from λ_max up is a multiplier here, and a solver's is any of them.
                lam = self.lam_max() if self.lam_max() < np.inf else None
            except ConvergenceError as failure:
                lam, notes = None, [*notes, f"{LAM_UNKNOWN} {failure}"]
        if converged and lam:
            notes += self._doubts_about(lam, evidence, tol)
        duals = dict(candidate.side_multipliers)
        if form.budgeted and lam is not None:
            duals["budget"] = np.array(lam)
        return self.report(
            method,
            evidence,
            tol,
            lam=None if model.has_no_penalty or lam is None else float(lam),
            s=None if model.has_no_penalty else float(form.s(evidence.penalty_value)),
            unique=unique,
            multipliers=duals or None,
            variables=None
            if evidence.infeasibility
            else self.evaluation.variables(candidate) or None,
            notes=notes,
        )

    def _doubts_about(self, lam: float, evidence: Evidence, tol: float) -> list[str]:
        """Where the gap is small, but too large to say much about the penalty's share."""
        stake = lam * self.model.form.limit
        doubts = {
            NEARLY_EXACT: evidence.absolute_gap > _FAR_ABOVE * tol * abs(evidence.objective) > 0,
            # A closed-form gap is taken at the multiplier, and so vouches for it.
            FAINT_BUDGET: evidence.bound_kind == "numerical"
            and 0 < stake < _FOUR_DIGITS * evidence.absolute_gap,
        }
        return [note for note, applies in doubts.items() if applies]

    def obstacle(self, solution: Solution, tol: float) -> str | None:
        gap, coef = solution.gap, np.asarray(solution.coef)
        if self.evaluation.is_mostly_constant(solution, self.model.form, tol):
            return CONSTANT.format(objective=solution.objective, tol=tol)
        if solution.objective is None or solution.lower_bound is None or not gap < 1:
            return None
        cost = self.evaluation.objective.rounding_cost(coef, solution.intercept)
        absolute_gap = solution.objective - solution.lower_bound
        if not (cost > absolute_gap * tol / gap and absolute_gap <= _FEW_ROUNDINGS * cost):
            return None
        return ROUNDING.format(tol=tol, gap=gap, looser=10 ** np.ceil(np.log10(gap)))

    def _is_strictly_convex(self) -> bool | None:
        data, model = self.data, self.model
        return (
            model.loss.is_squared and Columns(data.X, data.u, model.intercept).far_apart
        ) or None

    def _is_unique(self, evidence: Evidence, lam: float | None) -> bool | None:
        iterate = evidence.candidate
        known = iterate.unique is not None or not self.evaluation.needs_no_bound(self.model.form)
        if (
            iterate.bound is not None
            and not self.evaluation.has_closed_form(self.model.form)
            and known
        ):
            return self._is_strictly_convex() if iterate.unique is None else iterate.unique
        unique = self.evaluation.is_unique(iterate.coef, iterate.intercept, lam)
        return iterate.unique if unique is None else unique
