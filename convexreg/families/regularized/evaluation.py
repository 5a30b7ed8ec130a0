"""Turns a proposal for a regularized model into an objective, a gap and a verdict."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import replace

import cvxpy as cp
import numpy as np

from convexreg.conic.compiled import minimum, quietly, value_of
from convexreg.core.arrays import Array, Intercept, Shape
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.form import Form
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import FEASIBILITY, LAST_DIGITS
from convexreg.cvx.adoption import is_users, variables_in
from convexreg.cvx.fingerprint import by_name
from convexreg.families.regularized.certificate import curved, fenchel
from convexreg.families.regularized.certificate.objective import Objective
from convexreg.families.regularized.literal import side_constraints
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.terms import CentredTerms
from convexreg.losses.wrapped import net
from convexreg.penalties.base import Built, Penalty

FAINT_TERM = 1e-4  # of the usual size of y; a term xⱼwⱼ that is larger is not a solver's noise
_WELL_WITHIN = 1e-3  # of the tolerance; a costlier dual point could add nothing that matters
_ROUND_OFF = 1e-9  # of a faint term: some hundreds of roundings of η
_WILD = 1e4  # times the usual size of y
_NO_RISE = 1e-12  # of the objective: the rounding of a long sum


class ExpressionValue:
    """P(w) by its CVXPY expression. Variables of its own take their best values, by a solve."""

    def __init__(self, penalty: Penalty, p: Shape) -> None:
        self.penalty, self.w = penalty, cp.Variable(p)
        self._solved: tuple[bytes, dict[str, Array]] = b"", {}

    @functools.cached_property
    def latent(self) -> bool:
        expression, constraints = self._built
        return any(v is not self.w for v in variables_in(expression, *constraints))

    @property
    def expression(self) -> cp.Expression:
        return self._built[0]

    @functools.cached_property
    def _built(self) -> Built:
        return self.penalty.build(self.w)

    def variables(self, w: Array) -> dict[str, Array]:
        if self.latent and self._solved[0] != w.tobytes():
            self(w)
        return self._solved[1]

    def __call__(self, w: Array) -> float:
        if not np.isfinite(w).all():
            return np.nan
        with quietly():
            if self.latent:
                expression, constraints = self.penalty.build(cp.Constant(w))
                least = minimum(expression, [c for c in constraints if c.variables()])
                own = [v for v in variables_in(expression, *constraints) if is_users(v)]
                self._solved = w.tobytes(), by_name((v.name(), value_of(v)) for v in own)
                return least
            self.w.value = w
            return float(self.expression.value)


class GapEvaluation:
    def __init__(self, model: Regularized, data: Dataset) -> None:
        self.model, self.data = model, data
        self.penalty_terms = side = model.penalty.at(data.shape)
        self.penalty = side.value if side.explicit else ExpressionValue(model.penalty, data.shape)
        self.objective = self.net = Objective(model, data, self.penalty)
        # The solvers get the loss without its constant, so their bounds are on that.
        if (loss := net(model.loss, data.y)) is not model.loss:
            self.net = Objective(model.unnamed().replace(loss=loss), data, self.penalty)
        self.terms = CentredTerms(self.net.model, data)
        self.fenchel = (
            fenchel.FenchelGap(self.objective, side) if fenchel.applies(model, side) else None
        )

    def has_closed_form(self, form: Form) -> bool:
        return self.fenchel is not None and (form.limit != 0 or self.penalty_terms.definite)

    def needs_no_bound(self, form: Form) -> bool:
        """Whether a point can be certified from its coefficients alone."""
        held = self.data.k == 1 or form.budgeted or bool(form.price)  # shrinking cannot reach λ = 0
        return self.has_closed_form(form) or (form.limit != 0 and held and self._is_curved)

    @functools.cached_property
    def _is_curved(self) -> bool:
        return curved.applies(self.model, self.objective.on_data, self.penalty_terms)

    def _dual_at(self, r: Array) -> tuple[fenchel.FenchelGap, Array]:
        """For the fit with the objective's residuals r: its gaps, and the residuals they take."""
        if self.fenchel:
            return self.fenchel, r
        near = curved.gap_at(self.objective, self.penalty_terms, -r)
        return near, near.residuals

    @np.errstate(all="ignore")
    def lam_max(self) -> float | None:
        """The dual norm of the loss's gradient at w = 0. None where that is not the formula."""
        side, loss, data = self.penalty_terms, self.objective.on_data, self.data
        if self.model.constraints is not None or not side.has_dual_norm or not side.definite:
            return None
        if self.fenchel:
            dual, r = self.fenchel, data.y
        elif loss.is_smooth and (data.k == 1 or self._is_curved):
            eta = np.full(data.y.shape, self.objective.null.intercept)
            dual = near = curved.gap_at(self.objective, side, eta)
            r = near.residuals
        else:
            return None
        return side.dual_norm(dual.correlations(dual.centred(r), np.zeros(data.shape)))

    @np.errstate(all="ignore")
    def is_unique(self, w: Array, b: Intercept, lam: float | None) -> bool | None:
        """For a minimizer that `needs_no_bound`. `lam` is None at s = 0."""
        dual, r = self._dual_at(self.objective.residuals(w, b))
        return dual.is_unique(w, r, lam)

    @np.errstate(all="ignore")
    def __call__(
        self, candidate: Candidate, form: Form, tol: float, thorough: bool = True
    ) -> Evidence:
        """Without a closed-form dual, the bound is the one that the candidate carries."""
        closed = (self.needs_no_bound if candidate.bound is None else self.has_closed_form)(form)
        closed = closed and candidate.auxiliary is None
        w, kind = candidate.coef, "closed-form" if closed else "numerical"
        if not np.isfinite(np.append(w, candidate.intercept)).all():
            return Evidence(candidate, np.inf, bound_kind=kind, infeasibility="they are not finite")
        r, (penalty_value, infeasibility) = (
            self.objective.residuals(w, candidate.intercept),
            self.penalty_value(candidate, form),
        )
        loss, penalty_term = self.net.loss(w, r), form.penalty_term(penalty_value)
        value = penalty_term + (loss if self.net is self.objective else self.objective.loss(w, r))
        found = Evidence(
            candidate,
            value,
            bound_kind=kind,
            infeasibility=infeasibility,
            penalty_value=penalty_value,
        )
        if infeasibility:  # a sum of terms is ∞ outside its constraints
            return found if candidate.auxiliary is None else replace(found, objective=np.inf)
        size = self.size(loss, penalty_value, form)
        lost = LAST_DIGITS * max(abs(loss) + abs(penalty_term) - size, 0.0)  # to a constant
        if closed or (lost > _WELL_WITHIN * tol * size and self.needs_no_bound(form)):
            price, enough = form.lam(candidate.multiplier), _WELL_WITHIN * tol * size
            absolute_gap = self._closed_form(w, r, price, form, penalty_value, enough, thorough)
            absolute_gap = (
                min(value, absolute_gap) if self.fenchel else absolute_gap
            )  # squares are never below 0
            return replace(found, absolute_gap=absolute_gap, size=size, bound_kind="closed-form")
        net = Evidence(candidate, loss + penalty_term).bounded_by(candidate.bound)
        return replace(found, absolute_gap=net.absolute_gap + lost, size=size)

    def penalty_value(self, candidate: Candidate, form: Form) -> tuple[float, str | None]:
        """P(w), and the constraint that the point breaks, if any."""
        if candidate.auxiliary is None:
            penalty_value = self.penalty(candidate.coef)
            infeasibility = self.objective.infeasibility(candidate.coef, form, penalty_value)
            return penalty_value, infeasibility or self._latent_infeasibility(candidate)
        if (by_terms := self.terms.penalty_value(candidate, form)) is None:
            return np.inf, "they miss the budget or a constraint"
        return by_terms, None

    def size(
        self, loss: float, penalty_value: float, form: Form, of: Objective | None = None
    ) -> float:
        """What a gap is a share of: the objective without its constants, or else the floor."""
        of = of or self.net
        above = min(abs(penalty_value), abs(penalty_value - self.objective.least_penalty))
        return max(of.size(loss) + form.penalty_term(above), of.floor)

    @np.errstate(all="ignore")
    def is_mostly_constant(self, fit: Solution, form: Form, tol: float) -> bool:
        """Whether the last digits of the objective alone are too much for a numerical bound."""
        penalty_value = fit.s or 0.0
        loss = self.net.loss_at(np.asarray(fit.coef), fit.intercept)
        whole, size = (
            abs(loss) + abs(form.penalty_term(penalty_value)),
            self.size(loss, penalty_value, form),
        )
        return not self.needs_no_bound(form) and LAST_DIGITS * (whole - size) > tol * size

    def variables(self, candidate: Candidate) -> dict[str, Array]:
        """The loss's and the penalty's own variables, at their best for these coefficients."""
        return by_name([*self.objective.variables(candidate), *self._penalty_variables(candidate)])

    def _penalty_variables(self, candidate: Candidate) -> Iterable[tuple[str, Array]]:
        if not isinstance(self.penalty, ExpressionValue):
            return []
        if candidate.auxiliary is None:
            return self.penalty.variables(candidate.coef).items()
        x = np.r_[np.zeros(self.terms.terms.fitted), candidate.auxiliary]
        own = x[self.terms.terms.penalty_variables]
        return self.penalty_terms.variables(np.append(candidate.coef, own))

    def penalty_term(self, candidate: Candidate, form: Form) -> float:
        """The objective without the loss, or ∞ where the candidate is infeasible."""
        w, (penalty_value, infeasibility) = candidate.coef, self.penalty_value(candidate, form)
        return (
            np.inf
            if infeasibility
            else form.penalty_term(penalty_value) + float(np.vdot(w, self.model.l2 * w))
        )

    @np.errstate(all="ignore")
    def against(self, theirs: Candidate, solved: Solution, form: Form) -> Evidence:
        """By how far a point lies above a solution, and that solution above its bound."""
        evidence = self(theirs, form, tol=1.0, thorough=False)
        if evidence.infeasibility or solved.lower_bound is None:
            return evidence
        ours, penalty_value = (
            solved.point,
            solved.s or 0.0,
        )
        rise = self.net.rise(ours, theirs) + form.penalty_term(
            evidence.penalty_value - penalty_value
        )
        open_ = solved.gap * self.size(
            self.net.loss_at(ours.coef, ours.intercept), penalty_value, form
        )
        size, typical = (
            self.size(of.loss_at(theirs.coef, theirs.intercept), evidence.penalty_value, form, of)
            for of in (self.net, self._without_outliers(ours))
        )
        absolute_gap = max(rise + open_, 0.0)
        if rise > 0 and rise * size > absolute_gap * typical:
            size = absolute_gap * typical / rise
        return replace(evidence, absolute_gap=absolute_gap, size=size)

    def _without_outliers(self, fit: Candidate) -> Objective:
        """A wild residual is as good as a constant, since no fit makes it much smaller."""
        net, u = self.net, self.data.u
        if net.model.loss.is_squared or not net.model.loss.of_residuals or not net.on_data.rowwise:
            return net
        wild = np.abs(net.residuals(fit.coef, fit.intercept)) > _WILD * self._faint / FAINT_TERM
        wild = np.asarray(wild.reshape(len(u), -1).all(axis=1))
        if not (wild.any() and u[~wild].any()):
            return net
        return Objective(net.model, replace(self.data, weights=u * ~wild), self.penalty)

    def _closed_form(
        self,
        w: Array,
        r: Array,
        price: float | None,
        form: Form,
        penalty_value: float,
        enough: float,
        thorough: bool,
    ) -> float:
        """A budget's gap is its twin's at the reported multiplier, so it vouches for both."""
        dual, r = self._dual_at(r)
        if form.limit == 0:  # w = 0 is all there is, and only the intercept can be off
            return dual.misfit(r, dual.centred(r))
        if price is None or not price >= 0:
            return np.inf
        best, unspent = np.inf, price and price * abs(form.s(penalty_value) - penalty_value)
        for gap in dual.gaps(w, r, price, penalty_value, thorough):
            if (best := min(best, gap)) <= enough:
                break
        return best + unspent

    def _latent_infeasibility(self, iterate: Candidate) -> str | None:
        if not self._latent_constraints:
            return None
        w = cp.Variable(self.data.shape)
        constraints = list(side_constraints(self.model, w).values())
        distance = minimum(cp.max(cp.abs(w - iterate.coef)), constraints)
        if distance <= FEASIBILITY * np.abs(iterate.coef).max():
            return None
        return f"the constraints are missed by {distance:.3g}"

    @functools.cached_property
    def _latent_constraints(self) -> bool:
        w = cp.Variable(self.data.shape)
        constraints = side_constraints(self.model, w).values()
        return any(other is not w for each in constraints for other in each.variables())

    @functools.cached_property
    def _faint(self) -> float:
        """The largest term that may be zeroed. An outlier can swell the objective to hide any."""
        if not self.model.loss.of_residuals:
            return FAINT_TERM * self.objective.null.spread
        y = self.data.y[self.data.u > 0]
        sizes = np.abs(y - np.median(y, axis=0))
        return FAINT_TERM * float(np.median(sizes[sizes > 0])) if sizes.any() else np.inf

    @functools.cached_property
    def _has_kinks(self) -> bool:
        loss = self.objective.on_data
        return not self.model.loss.is_squared and loss.rowwise is not None and not loss.is_smooth

    def is_round_off(self, w: Array) -> bool:
        """Many rows on a kink can hold w at 0 between them, which polishing meets to rounding."""
        if not (self._has_kinks and w.any()):
            return False
        return bool(self.objective.terms(w).sum() <= _ROUND_OFF * self._faint < np.inf)

    def with_zeros(self, iterate: Candidate, price: float) -> Candidate:
        """The smallest coefficients set to zero, as many as do not raise the Lagrangian."""
        predictor, w = self.objective.predictor, iterate.coef
        sizes = self.objective.terms(w)
        means = predictor.mean(self.data.X)

        def without(small: Array) -> Candidate:
            kept, b = np.where(small, 0.0, w), iterate.intercept + means @ (w * small)
            if self._has_kinks and self.model.intercept:  # any error in b costs in the first order
                b += self.objective.on_data.best_shift(predictor(kept, b))
            return replace(iterate, coef=kept, intercept=b)

        def lagrangian(at: Candidate) -> float:
            r = self.objective.residuals(at.coef, at.intercept)
            return self.net.loss(at.coef, r) + (price and price * self.penalty(at.coef))

        with np.errstate(all="ignore"):
            ordered, limit = np.sort(sizes, axis=None), lagrangian(iterate)
            jumps = np.nan_to_num(np.r_[ordered[1:], np.inf] / ordered)
            jumps[ordered > self._faint] = 0
            for cut in np.sort(ordered[np.argsort(-jumps)[: min(6, np.count_nonzero(jumps))]])[
                ::-1
            ]:
                if lagrangian(trial := without(sizes <= cut)) <= limit + _NO_RISE * abs(limit):
                    return trial
        return iterate
