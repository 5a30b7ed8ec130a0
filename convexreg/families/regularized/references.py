"""The reference methods for regularized models: what each needs, what it costs, and its solve."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from convexreg.core.arrays import EPS, Array
from convexreg.core.candidate import Candidate
from convexreg.core.errors import ConvergenceError
from convexreg.core.form import Form, PenalizedForm
from convexreg.core.results.path import Knot
from convexreg.families.regularized.costs import Work
from convexreg.families.regularized.reference_base import ProblemData, Reference, WarmStarted
from convexreg.reference import active_set, admm, gradient, truncated_newton
from convexreg.reference.budget import Projection
from convexreg.reference.closed_form import MAX_SPARSE_SIDE, RidgeSystem, Spectrum, TikhonovSystem
from convexreg.reference.coordinate import NEWTON_UP_TO, CoordinateDescent
from convexreg.reference.dual_newton import DualNewton
from convexreg.reference.homotopy import Homotopy
from convexreg.reference.proximal_newton import ProximalNewton
from convexreg.reference.quadratic import Quadratic
from convexreg.solving.method import Cost

_STEPS_A_POINT = 500  # of a path; a point that needs more goes to another method
_STEPS_A_GAP = 15  # a gap costs about as much as ten gradient steps
_NEEDS_POWERS = "it needs a penalty made of |w|, w² and |w|^q"
_NEEDS_PROX = "it needs the penalty's prox"


class ByClosedForm(WarmStarted):
    name, exact, least_multiplier = "closed_form", True, EPS**2
    one_response_only = False
    one_ridge_weight = True

    def needs(self) -> str | None:
        of, data = self.of, self.of.data
        if of.penalty.root is not None:
            needs = "with a Tikhonov matrix it needs a dense X and one response"
            return needs if data.is_sparse or data.k > 1 else None
        if of.ridge_weight is None and of.model.form != PenalizedForm(0.0):
            return "it needs a quadratic penalty, as in ridge"
        if data.is_sparse and min(data.X.shape) > MAX_SPARSE_SIDE:
            return f"on sparse X it takes at most {MAX_SPARSE_SIDE} rows or columns"
        return None

    def follows_paths(self) -> bool:
        return bool(self.of.ridge_weight) and super().follows_paths()

    def cost(self, work: Work) -> Cost:
        stacked = 0.0 if self.of.penalty.root is None else 1e-9 * work.p**3  # Γ joins the rows
        return Cost(1e-3 + work.entries * 1e-8 + 15 * work.gram + stacked, "it needs only one SVD")

    @functools.cached_property
    def ridge(self) -> RidgeSystem:
        return RidgeSystem(self.f, self.of.ridge_weight or 0.0)

    @functools.cached_property
    def _system(self) -> RidgeSystem | TikhonovSystem:
        root = self.of.penalty.root
        return self.ridge if root is None else TikhonovSystem(self.f, root)

    def penalized(self, lam: float) -> Iterable[Candidate]:
        solve = self._system.solution if self.path_end is None else self.ridge.quick_solution
        return [self.f.iterate(solve(lam), 0, lam, stationary=True)]

    def penalty_at(self, lam: float) -> float:
        return self._system.penalty_at(lam)

    def at_zero_budget(self) -> Iterable[Candidate]:
        return [self.f.iterate(self._system.at_zero_budget(), 0, stationary=True)]


class ByHomotopy(WarmStarted):
    name, exact, least_multiplier = "homotopy", True, EPS**2
    one_ridge_weight = True
    _path: Homotopy | None = None

    def needs(self) -> str | None:
        if not self.of.is_elastic_net:
            return "it needs a penalty made of |w|, with or without w², as in the lasso"
        return None

    def follows_paths(self) -> bool:
        """Where λ also scales a ridge term, the path is not made of straight lines."""
        return super().follows_paths() and not self.of.powers.l2

    def cost(self, work: Work) -> Cost:
        once = 1e-3 + work.entries * 1e-8 + work.knots
        trials = work.trials(5) if work.ridged else 1
        return Cost(once * trials, "it works only on the columns that enter the fit")

    @property
    def f(self) -> Quadratic:
        return self.of.gram.f

    def path(self, lam: float = 0.0) -> Homotopy:
        """The one whose ridge term is that of λ. Its levels are λ/2c."""
        ridge = (self.f.l2 + lam * self.of.powers.l2) / self.f.c
        if self._path is None or self._path.ridge != ridge:
            self._path = Homotopy(self.of.gram, self.of.powers.l1, ridge, self.limit)
        return self._path

    def iterates(self, form: Form) -> Iterable[Candidate]:
        try:
            return super().iterates(form)
        except ConvergenceError:  # Its last knot is the best that it has.
            path = self._path or self.path()
            return [self.f.iterate(path.at_level(path.levels[-1], 0.0), path.steps)]

    def penalized(self, lam: float) -> Iterable[Candidate]:
        path, unit = self.path(lam), 2 * self.f.c
        w = path.at_level(lam / unit, (lam if self.path_end is None else self.path_end) / unit)
        return [self.f.iterate(w, path.steps, lam, stationary=True)]

    def constrained(self, s: float) -> Iterable[Candidate]:
        if self.of.powers.l2:
            return super().constrained(s)
        w, level = self.path().at_budget(s, self.path_end or s)
        return [self.f.iterate(w, self.path().steps, 2 * self.f.c * level, stationary=True)]

    def lam_max(self) -> float:
        return 2 * self.f.c * self.path().levels[0]

    def knots(self, down_to: float) -> tuple[Knot, ...]:
        unit = 2 * self.f.c
        return tuple(
            Knot(unit * level, s, column, "enters" if enters else "leaves")
            for level, s, column, enters in self.path().events()
            if unit * level > down_to
        )


class ByCoordinateDescent(WarmStarted):
    name, brief_iterations = "coordinate_descent", 20_000

    def needs(self) -> str | None:
        return None if self.of.penalty.powers else _NEEDS_POWERS

    def cost(self, work: Work) -> Cost:
        smooth = work.ridged or work.powered
        with_newton = work.entries * 5e-8 + (8 * work.gram if smooth else 2 * work.knots)
        sweeps_alone = work.entries * (3e-6 if smooth else 3e-7)
        once = 3e-3 + (with_newton if work.side <= NEWTON_UP_TO else sweeps_alone)
        return Cost(once * work.trials(4), "the penalty treats each coefficient by itself")

    @functools.cached_property
    def f(self) -> Quadratic:
        return self.of.f if self.path_end is None else self.of.f.compressed()

    @functools.cached_property
    def _solver(self) -> CoordinateDescent | DualNewton:
        return CoordinateDescent(self.f, *self.of.powers)

    @functools.cached_property
    def unpenalized(self) -> Candidate | None:
        """Sweeps never settle at λ = 0 on dependent columns, so the closed form stands in."""
        if np.ndim(self.f.l2):  # the closed form needs one weight, and the sweeps do settle
            *_, fit = self._solver.penalized(0.0, self.limit)
            return fit
        rows, p = self.f.shape
        worth_it = p <= rows or self.path_end is not None
        if self.f.is_sparse and not (worth_it and min(rows, p) <= MAX_SPARSE_SIDE):
            return None
        return self.f.iterate(Spectrum(self.f).ridge(0.0), 0, 0.0, stationary=True)

    def penalized(self, lam: float) -> Iterable[Candidate]:
        if self.path_end is None:
            return self._solver.penalized(lam, max(1, self.limit - self._solver.count))
        if not lam and self.unpenalized:
            return [self.unpenalized]
        return self._solver.penalized(lam, _STEPS_A_POINT)

    def at_zero_budget(self) -> Iterable[Candidate]:
        """Only the coefficients that the penalty leaves free can move."""
        l1, l2, lq, _ = self.of.powers
        held = np.where(l1 + l2 + lq > 0, 1e300, 0)
        fits = CoordinateDescent(self.f, held, 0, 0, 2).penalized(1.0, self.limit)
        return (replace(fit, multiplier=None) for fit in fits)


class ByDualNewton(ByCoordinateDescent):
    """It takes the place of the sweeps, on the same data."""

    name, exact, iterations, least_multiplier = "dual_newton", True, 500, 1e-12
    one_ridge_weight = True

    def needs(self) -> str | None:
        of, model = self.of, self.of.model
        if not (of.is_elastic_net and model.form.price and (model.l2 or of.powers.l2)):
            return "it needs both a |w| and a w² term in the objective, as in the elastic net"
        return None

    def cost(self, work: Work) -> Cost:
        seconds = 3e-3 + work.entries * 4e-8 + work.gram
        return Cost(seconds, "many coefficients can enter in one step")

    @functools.cached_property
    def _solver(self) -> DualNewton:
        return DualNewton(self.f, self.of.powers.l1, self.of.powers.l2)


class ByProximalNewton(WarmStarted):
    name, exact, iterations, least_multiplier = "proximal_newton", True, 200, 1e-12
    squared_loss_only = False
    unpenalized = None  # separable classes have no such fit

    def needs(self) -> str | None:
        if self.of.model.loss.of_residuals or not self.of.loss.is_smooth:
            return "it needs a smooth loss of η and y, such as the logistic one"
        if self.of.model.form.limit == 0:
            return "it needs a budget above 0"
        return None if self.of.penalty.powers else _NEEDS_POWERS

    def cost(self, work: Work) -> Cost:
        once = 4e-3 + work.entries * 1e-7 + 4 * work.knots
        return Cost(once * work.trials(4), "a smooth loss needs only a few least-squares steps")

    @functools.cached_property
    def _solver(self) -> ProximalNewton:
        of, model = self.of, self.of.model
        start = of.loss.best_shift(np.zeros(of.data.rows)) if model.intercept else None
        return ProximalNewton(of.data.X, of.loss, start, model.l2, of.powers)

    def penalized(self, lam: float) -> Iterable[Candidate]:
        of_many = self.path_end is not None and self.of.model.form.limit == np.inf
        return self._solver.penalized(lam, self.limit, self.effort.tol if of_many else None)

    def intercept(self, w: Array) -> float:
        return self._solver.intercept_for(w)

    def largest_multiplier(self, s: float) -> float:
        return self._solver.steepest_slope


class ByTruncatedNewton(WarmStarted):
    name, brief_iterations, least_multiplier = "truncated_newton", 5000, 1e-12
    squared_loss_only = one_response_only = False
    unpenalized = None

    def needs(self) -> str | None:
        of, loss = self.of, self.of.model.loss
        if of.data.k == 1:
            return "it is for several responses"
        if not (loss.is_squared or (of.loss.is_smooth and not loss.of_residuals)):
            return "it needs the squared loss or a smooth loss of η and y, such as the multinomial"
        if of.model.form.limit == 0:
            return "it needs a budget above 0"
        return None if of.penalty.has_prox else _NEEDS_PROX

    def cost(self, work: Work) -> Cost:
        products = (
            min(work.entries, work.entries * work.p / work.rows) if work.squared else work.entries
        )
        once = 5e-3 + work.entries * 2e-8 + 150 * truncated_newton.step_seconds(products)
        return Cost(once * work.trials(4), "it works on the rows of W that enter the fit")

    @functools.cached_property
    def _solver(self) -> truncated_newton.TruncatedNewton:
        of, data = self.of, self.of.data
        start = of.loss.best_shift(np.zeros(data.y.shape)) if of.model.intercept else None
        given = data.X, data.u, of.loss.terms, start, of.model.l2, of.penalty
        return truncated_newton.TruncatedNewton(*given)

    def penalized(self, lam: float) -> Iterator[Candidate]:
        """A path stops at what its gaps need, and gives up where a point is not reached."""
        if self.path_end is None:
            return self._solver.penalized(lam, self.limit, accuracy=0.0)
        *_, fit = self._solver.penalized(lam, self.brief_iterations, self.effort.tol / 10)
        if not fit.stationary:
            raise ConvergenceError("it reached its limit of iterations")
        return iter([fit])

    def intercept(self, w: Array) -> Array:
        return self._solver.intercept_for(w)

    def largest_multiplier(self, s: float) -> float:
        return self._solver.steepest_slope


class ByActiveSet(Reference):
    name, brief_iterations = "active_set", 50_000
    one_ridge_weight = True

    def needs(self) -> str | None:
        return None if self.of.penalty.box_weight == 1 else "it is for the penalty max|wⱼ|"

    def cost(self, work: Work) -> Cost:
        seconds = 1e-2 + work.p * (5e-4 + work.entries * 5e-9)
        return Cost(seconds, "each step is a least-squares fit")

    def iterates(self, form: Form) -> Iterable[Candidate]:
        return active_set.max_norm(self.of.f, form, self.limit)


class ByProximalGradient(Reference):
    name, brief_iterations = "proximal_gradient", 5000
    one_response_only = False

    def needs(self) -> str | None:
        return None if self.of.penalty.has_prox else _NEEDS_PROX

    def cost(self, work: Work) -> Cost:
        why = "its steps are cheap, as the penalty's proximal operator is known"
        return Cost(work.gradient_steps, why)

    def iterates(self, form: Form) -> Iterable[Candidate]:
        def prox(v: Array, step: float) -> Array:
            return self.of.penalty.prox(v, form.price * step) if form.price else v

        step, run = _projection(self.of, form) or prox, 1 if self.effort.history else _STEPS_A_GAP
        return gradient.proximal_gradient(self.of.f, step, self.limit, run)


class ByADMM(Reference):
    name, brief_iterations, squared_loss_only = "admm", 10_000, False

    def needs(self) -> str | None:
        if self.of.model.loss.atom is None:
            return "it needs a loss of the residuals from cr.losses"
        if not self.of.penalty.parts():
            return _NEEDS_PROX
        if self.of.data.p > admm.MAX_COLUMNS:
            return f"it takes at most {admm.MAX_COLUMNS} columns"
        return None

    def iterates(self, form: Form) -> Iterable[Candidate]:
        model = self.of.model
        summands = self.of.penalty.parts() or []
        loss_prox = None if model.loss.is_squared else model.loss.prox
        return admm.admm(self.of.f, loss_prox, model.intercept, summands, form, self.limit)


class ByGradientDescent(Reference):
    name, iterations, brief_iterations = "gradient_descent", 2_000_000, 10_000

    def needs(self) -> str | None:
        if self.of.model.form.budgeted:
            return "it cannot enforce a budget; proximal_gradient can"
        if self.of.ridge_weight is None and self.of.penalty.root is None:
            return "it needs a smooth penalty with a bounded second derivative, as in ridge"
        return None

    def iterates(self, form: Form) -> Iterable[Candidate]:
        of, root, lam = self.of, self.of.penalty.root, form.price
        steepest = (of.ridge_weight or 0.0) if root is None else np.linalg.norm(root, 2) ** 2
        return gradient.gradient_descent(of.f, of.penalty, lam, 2 * steepest, self.limit)


class BySubgradient(Reference):
    name, iterations, brief_iterations = "subgradient", 20_000, 1000

    def needs(self) -> str | None:
        if not self.of.penalty.explicit:
            return "it needs the penalty's subgradient"
        return _NEEDS_PROX if self.of.model.form.budgeted and not self.of.penalty.has_prox else None

    def iterates(self, form: Form) -> Iterable[Candidate]:
        of = self.of
        return gradient.subgradient(of.f, of.penalty, form.price, _projection(of, form), self.limit)


def _projection(of: ProblemData, form: Form) -> Projection | None:
    if not form.budgeted:
        return None
    prox = (lambda v, t: 0 * v) if not form.limit and of.penalty.definite else of.penalty.prox
    return Projection(prox, of.penalty.value, form.limit)


REFERENCES: dict[str, type[Reference]] = {
    method.name: method
    for method in (
        ByClosedForm,
        ByDualNewton,
        ByHomotopy,
        ByCoordinateDescent,
        ByProximalNewton,
        ByTruncatedNewton,
        ByActiveSet,
        ByProximalGradient,
        ByADMM,
        ByGradientDescent,
        BySubgradient,
    )
}
