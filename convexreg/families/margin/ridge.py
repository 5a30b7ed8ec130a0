"""Kernel ridge regression is ridge on features Φ with ΦΦᵀ = K, and is solved as that.

Where only K is at hand, Φ is a rounded factor of it. There w is turned into β, whose fit is Kβ + b,
and the closed form works on K itself, so it reaches past the sizes that can be factored.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate, Evidence
from convexreg.core.data import Dataset
from convexreg.core.form import Form, PenalizedForm
from convexreg.core.results.solution import Sensitivity, Solution
from convexreg.families.margin.certificate import RidgeGap
from convexreg.families.margin.kernel_family import KernelFamily
from convexreg.families.margin.models import KernelRidge, ridge
from convexreg.families.margin.reference.closed_form import from_matrix
from convexreg.families.margin.spaces import MAX_WIDTH, ExplicitSpace, KernelSpace
from convexreg.families.regularized.family import RegularizedFamily
from convexreg.families.regularized.sensitivity.fits import require_unchanged
from convexreg.families.regularized.sensitivity.jacobian import Differentiation
from convexreg.formulations import Formulation
from convexreg.solving.method import Cost, Effort, Method

MAX_ROWS = 8_000  # of a kernel matrix that the closed form factors: 512 MB
_FAINT_PRICE = 1e-6  # λ against k(x, x), below which Kβ cancels nearly as many digits as a gap has


class KernelRidgeFamily(KernelFamily):
    model: KernelRidge
    reference = "closed_form"

    def __init__(self, model: KernelRidge, data: Dataset) -> None:
        super().__init__(model, data)
        columns = self.space.X  # the way from w to β needs features that are dense and few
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

    def as_ridge(self, features: Dataset | None = None) -> RegularizedFamily:
        """By default on centred features and y, where an offset costs no digits."""
        data = features or Dataset(self.space.features, self.gap.y, self.kept.weights)
        plain = ridge(intercept=self.model.intercept).in_form(self.model.form)
        return RegularizedFamily(plain, data)

    def literal(self, data: Dataset) -> Formulation:
        return self.as_ridge(data).formulate()

    def sensitivity(self) -> Sensitivity:
        return _Sensitivity(self.model.replace(basis=None), self.data)

    def methods(self) -> Mapping[str, Method]:
        rows, too_many = self.kept.rows, None
        if isinstance(self.space, KernelSpace) and rows > MAX_ROWS:
            too_many = (
                f"kernel ridge needs the whole kernel matrix, and takes at most {MAX_ROWS:,} rows, "
                f"not {rows:,}; use fewer rows, a RadialBasis in place of the kernel, or cr.svr"
            )
        cost = Cost(1e-3 + 2e-10 * rows**3, "it needs only one factorization")
        closed_form = Method("reference", too_many, cost)
        return self.solvers(too_many or self.too_large()) | {self.reference: closed_form}

    def lam_max(self) -> float:
        """No finite λ makes w zero, unless every λ does."""
        beta = self.kept.u * self.gap.centred(self.gap.y)  # its direction as λ grows
        coef = self.space.coef(self.space.X.T @ beta, beta)
        rounding = EPS * len(beta) * (np.sqrt(self.space.diagonal) @ np.abs(beta))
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
        return self.gap.primal(Candidate(self.in_space(coef)), None)[0].candidate.intercept

    def measure(self, point: Candidate, solved: Solution) -> Evidence:
        return self.gap.primal(point, point.intercept)[0]

    def read(self, solved: Formulation) -> Candidate:
        point = super().read(solved)
        return replace(point, coef=self.space.coef_of(point.coef))

    @np.errstate(all="ignore")
    def _run(self, method: str, effort: Effort) -> Solution:
        self.prepare(method, effort)
        found, form = self.gap(self._candidate(method, effort)), self.model.form
        lam = found.candidate.multiplier
        return self.report(
            method,
            found,
            effort.tol,
            lam=lam,
            s=form.s(found.penalty_value),
            unique=True if found.gap <= effort.tol and lam != 0 else None,
            multipliers={"budget": np.array(lam)} if form.budgeted and lam is not None else None,
        )

    def _candidate(self, method: str, effort: Effort) -> Candidate:
        space, form = self.space, self.model.form
        if not form.limit:
            beta = np.zeros(self.kept.rows)
            return Candidate(
                space.coef(np.zeros(space.X.shape[1]), beta), dual=beta, stationary=True
            )
        if isinstance(space, KernelSpace) and method == self.reference:
            given = self.gap.y, self.kept.u, self.model.intercept, form
            beta, lam = from_matrix(space.block(slice(None)), *given)
            return self._completed(Candidate(beta, dual=beta, multiplier=lam, stationary=True))
        linear = self.as_ridge()
        linear.on_columns = False  # a note on these columns would be costly, and go unread
        fit = linear._run(method, effort)
        if form.budgeted and not fit.lam:  # of the many w that may fit best, Φᵀβ is the shortest
            shortest = linear.at(PenalizedForm(0.0))._run(method, effort)
            fit = shortest if form.allows(shortest.s) else fit
        w, lam, steps = np.asarray(fit.coef), fit.lam or 0.0, fit.iterations or 0
        found = Candidate(w, 0.0, steps, lam, dual=self._beta(w, lam), stationary=fit.stationary)
        return self._completed(found)

    def _completed(self, found: Candidate) -> Candidate:
        """With a β that sums to 0, and exactly on a budget that binds."""
        space, form, kept = self.space, self.model.form, self.kept
        beta = found.dual - self.model.intercept * found.dual.sum() * kept.u / kept.n
        coef, scale = space.coef(found.coef, beta), 1.0
        if form.budgeted and found.multiplier and (norm := space.norm(coef, space.fit(coef))):
            scale = np.sqrt(form.limit / norm)
        return replace(found, coef=scale * coef, dual=scale * beta)

    def _beta(self, w: Array, lam: float) -> Array:
        """ur/λ, mended by Φᵀβ = w along the directions where a small λ has magnified rounding."""
        u, features = self.kept.u, self.gap.centred(self.space.features)
        beta = u * self.gap.centred(self.gap.y - features @ w) / (lam or np.inf)
        left, values, right = np.linalg.svd(features, full_matrices=False)
        steep = values > max(np.sqrt(lam / u.mean()), EPS * max(features.shape) * values[0])
        return beta + left[:, steep] @ (right[steep] @ (w - beta @ features) / values[steep])


@dataclass(frozen=True, eq=False)
class _Sensitivity(Sensitivity):
    """That of ridge on the features, which are made again so that no result holds on to K."""

    model: KernelRidge
    data: Dataset

    def degrees_of_freedom(self, fit: Solution) -> float | None:
        return self._on_features(fit)[1].df

    def jacobian(self, fit: Solution, name: str) -> Array:
        """Of β = u·r/λ."""
        if name not in (self.model.form.name, "y") or not fit.lam:
            raise ValueError(
                f"With a kernel, jacobian takes {self.model.form.name!r} or 'y', and needs λ > 0; "
                f"got {name!r} at λ={fit.lam}."
            )
        task, twin = self._on_features(fit)
        moved = Differentiation(twin.sensitivity, twin, name).result()
        residuals = -(twin.sensitivity.linearized(twin)[0].design @ moved.x)
        residuals += np.eye(len(residuals)) if name == "y" else 0
        beta = np.asarray(fit.dual_coef)[task.counted]
        counted = (task.kept.u * residuals.T).T - np.multiply.outer(beta, moved.lam)
        found = np.zeros((self.data.rows,) * counted.ndim)
        found[np.ix_(*[task.counted] * counted.ndim)] = counted / fit.lam
        return found

    def _on_features(self, fit: Solution) -> tuple[KernelRidgeFamily, Solution]:
        task = KernelRidgeFamily(self.model, self.data)
        twin = task.as_ridge().solve("auto")
        require_unchanged(twin.objective, fit.objective, task.gap.y**2 @ task.kept.u)
        return task, twin
