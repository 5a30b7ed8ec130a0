"""Runs the methods for kernel ridge regression."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from convexreg.conic import solvers
from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.form import Form
from convexreg.core.results.solution import Solution
from convexreg.families.margin import report
from convexreg.families.margin.kernel_family import KernelFamily
from convexreg.families.margin.spaces import MAX_WIDTH, ExplicitSpace, KernelSpace
from convexreg.families.ridge import reference, route
from convexreg.families.ridge.certificate import Certified, RidgeGap
from convexreg.families.ridge.freedom import KernelFreedom
from convexreg.families.ridge.models import KernelRidge
from convexreg.formulations import Formulation
from convexreg.solving.loop import retry
from convexreg.solving.method import Cost, Effort, Method

MAX_ROWS = 8_000  # of a kernel matrix that the closed form factors: 512 MB
_FAINT_PRICE = 1e-6  # λ against k(x, x), below which Kβ cancels nearly as many digits as a gap has


class KernelRidgeFamily(KernelFamily):
    model: KernelRidge
    reference = "closed_form"

    def __init__(self, model: KernelRidge, data: Dataset) -> None:
        super().__init__(model, data)
        columns = self.space.X  # least squares needs features that are dense and few
        if isinstance(self.space, ExplicitSpace) and (
            sparse.issparse(columns) or columns.shape[1] > MAX_WIDTH
        ):
            self.space = KernelSpace(model.kernel_function, self.kept.X, self.counted)
        self.gap = RidgeGap(model, self.space, self.kept)

    def at(self, form: Form) -> KernelRidgeFamily:
        """The same at another λ or s. It shares the checked and factored kernel."""
        other = copy.copy(self)
        other.model = self.model.replace(**{form.name: form.level})
        other.gap = RidgeGap(other.model, self.space, self.kept)
        return other

    def freedom(self) -> KernelFreedom:
        return KernelFreedom(type(self), self.model, self.data)

    def literal(self, data: Dataset) -> Formulation:
        return route.literal(self.model, data)

    @property
    def features(self) -> Dataset:
        """The rows as CVXPY is given them."""
        return replace(self.kept, X=self.space.features, y=self.gap.y)

    def methods(self) -> Mapping[str, Method]:
        rows, too_many = self.kept.rows, None
        if isinstance(self.space, KernelSpace) and rows > MAX_ROWS:
            too_many = (
                f"kernel ridge needs the whole kernel matrix, and takes at most {MAX_ROWS:,} rows, "
                f"not {rows:,}; use fewer rows, a RadialBasis in place of the kernel, or cr.svr"
            )
        large = too_many or self.too_large()
        cvxpy = {
            name: Method("cvxpy", large or solvers.not_installed(name)) for name in solvers.SOLVERS
        }
        cost = Cost(1e-3 + 2e-10 * rows**3, "it needs only one factorization")
        return cvxpy | {self.reference: Method("reference", too_many, cost)}

    def lam_max(self) -> float:
        """No finite λ makes w zero, unless every λ does."""
        pull = self.kept.u * self.gap.centred(self.gap.y)
        coef = self.in_space(np.bincount(self.counted, pull, self.data.rows))
        rounding = EPS * len(pull) * (np.sqrt(self.space.diagonal) @ np.abs(pull))
        return np.inf if self.space.norm(coef, self.space.fit(coef)) > rounding**2 else 0.0

    def advice(self, best: Solution | None) -> str:
        lam = self.model.lam if best is None else best.lam
        faint = lam is not None and lam < _FAINT_PRICE * self.kept.u @ self.space.diagonal
        if not faint or isinstance(self.space, ExplicitSpace):
            return ""
        remedy = "lower s" if self.model.form.budgeted else "raise lam"
        return (
            " λ is so small, next to the kernel's values, that rounding errors spoil the fit; "
            f"{remedy}."
        )

    def best_intercept(self, coef: Array) -> float:
        return self.gap.primal(self.in_space(coef), None).intercept

    def read(self, solved: Formulation) -> Candidate:
        w, b, lam = route.read_back(self.model, solved)
        return Candidate(
            route.in_space(self.space, self.features, w, lam, self.model.intercept)[-1], b
        )

    def measure(self, point: Candidate, solved: Solution) -> Evidence:
        primal = self.gap.primal(point.coef, point.intercept)
        return Evidence(point, primal.objective, floor=self.gap.floor, breach=primal.breach)

    def _run(self, method: str, effort: Effort) -> Solution:
        self.prepare(method, effort)
        with np.errstate(all="ignore"):
            best = retry(
                self._candidates(method),
                lambda candidate: self.gap(self._completed(candidate)),
                effort.tol,
                patience=lambda judged: 0 if judged.candidate.settled else 1,
            )
        if best is None:
            raise ConvergenceError("it returned no solution")
        return self._solution(method, best, effort.tol)

    def _candidates(self, method: str) -> Iterable[Candidate]:
        model, space = self.model, self.space
        if not model.form.limit or not self.gap.y.any():
            zero = space.coef(np.zeros(space.X.shape[1]), np.zeros(self.kept.rows))
            return [
                Candidate(
                    zero, multiplier=model.form.price if model.form.limit else None, settled=True
                )
            ]
        if method != self.reference:
            return route.candidates(model, space, self.features, method)
        given = self.gap.y, self.kept.u, model.intercept, model.form
        if isinstance(space, KernelSpace):
            coef, lam = reference.from_matrix(space.block(slice(None)), *given)
        else:
            coef, lam = reference.from_features(space.features, *given)
        return [Candidate(coef, multiplier=lam, settled=True)]

    def _completed(self, candidate: Candidate) -> Candidate:
        """With a β that sums to 0, and exactly on a budget that binds."""
        model, space, coef = self.model, self.space, candidate.coef
        if isinstance(space, KernelSpace):
            coef = self._balanced(coef)
        binds = model.form.budgeted and candidate.multiplier
        if binds and (norm := space.norm(coef, space.fit(coef))):
            coef = coef * np.sqrt(model.form.limit / norm)
        lam = candidate.multiplier
        beta = coef if isinstance(space, KernelSpace) else self._beta_of(coef, lam or 0.0)
        return replace(candidate, coef=coef, dual=beta)

    def _beta_of(self, w: Array, lam: float) -> Array:
        """ur/λ, mended by Φᵀβ = w along the directions where a small λ has magnified rounding."""
        u, features = self.kept.u, self.gap.centred(self.space.features)
        beta = u * self.gap.centred(self.gap.y - features @ w) / (lam or np.inf)
        left, values, right = np.linalg.svd(features, full_matrices=False)
        steep = values > max(np.sqrt(lam / u.mean()), EPS * max(features.shape) * values[0])
        beta += left[:, steep] @ (right[steep] @ (w - beta @ features) / values[steep])
        return self._balanced(beta)

    def _balanced(self, beta: Array) -> Array:
        return beta - self.model.intercept * beta.sum() * self.kept.u / self.kept.n

    def _solution(self, method: str, best: Certified, tol: float) -> Solution:
        candidate, space, form = best.candidate, self.space, self.model.form
        lam, converged = candidate.multiplier, best.gap <= tol
        notes = {
            report.CANCELLED: converged and report.cancels(space, candidate, self.gap.spread),
            report.PARTLY_CHECKED: isinstance(space, KernelSpace) and space.partly_checked,
        }
        return self.report(
            method,
            best,
            tol,
            coef=None,
            feature_names=None,
            lam=lam,
            s=form.s(best.primal.norm),
            unique=True if converged and lam != 0 else None,
            multipliers={"budget": np.array(lam)} if form.budgeted and lam is not None else None,
            dual_coef=np.bincount(self.counted, candidate.dual, self.data.rows),
            notes=[note for note, applies in notes.items() if applies],
            _function=space.function(candidate.coef, candidate.intercept),
        )
