"""Takes a support vector model through CVXPY, in any of its forms, and reads w and β back."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from convexreg.conic.compiled import Compiled, value_of
from convexreg.core.arrays import Array, Matrix
from convexreg.core.candidate import Candidate
from convexreg.core.data import Dataset
from convexreg.families.margin.matrices import spectrum
from convexreg.families.margin.models import Margin
from convexreg.families.margin.polish import polished
from convexreg.families.margin.spaces import Space
from convexreg.families.margin.tube import Tube
from convexreg.formulations import Formulation
from convexreg.formulations import margin as slides

FORMS = ("primal", "dual", "unconstrained")
_STEEP = 1e8  # C·k(x, x) against the median deviation of y, past which a solver cannot weigh C
_WILD = 100  # times the median deviation of y
_AT_OPTIMUM = 1e-9  # a value this near its own bound is the optimum of the problem as written


def literal(model: Margin, data: Dataset, form: str) -> Formulation:
    """The model as a "primal", "dual" or "unconstrained" problem."""
    X, y, C, u, intercept = data.X, data.y, model.C, data.u, model.intercept
    pick = FORMS.index(form)
    if model.classifies and C is None:
        return (slides.hard_svc, slides.hard_svc_dual)[pick](X, y, intercept)
    if model.epsilon is not None and C is None:
        return (slides.hard_svr, slides.hard_svr_dual)[pick](X, y, model.epsilon, intercept)
    assert C is not None
    if model.nu is not None:
        return (slides.nu_svr, slides.nu_svr_dual)[pick](X, y, model.nu, C, u, intercept)
    if model.epsilon is not None:
        forms = slides.soft_svr, slides.soft_svr_dual, slides.unconstrained_svr
        return forms[pick](X, y, model.epsilon, C, u, intercept)
    classifiers = slides.soft_svc, slides.soft_svc_dual, slides.unconstrained_svc
    return classifiers[pick](X, y, C, u, intercept)


class MarginPresolve:
    def __init__(self, model: Margin, space: Space, tube: Tube, weights: Array | None) -> None:
        self.model, self.space, self.tube, self.weights = model, space, tube, weights
        self.statuses: list[str] = []  # of the runs that gave no point
        self.optima: dict[str, float] = {}  # of each form as CVXPY has it, before any repair

    @functools.cached_property
    def _reduced(self) -> tuple[Matrix, Callable[[Array], Array]]:
        """Features with the same inner products but few columns, and the way back to w."""
        features = self.space.features
        rows, p = features.shape
        if p <= 2 * rows or (sparse.issparse(features) and rows**2 > 20 * features.count_nonzero()):
            return features, lambda w: w
        if sparse.issparse(features):
            values, vectors = spectrum((features @ features.T).toarray())
            roots = np.sqrt(values)
            return vectors * roots, lambda w: features.T @ (vectors @ (w / roots))
        rotation, triangle = linalg.qr(features.T, mode="economic")
        return triangle.T, lambda w: rotation @ w

    def candidates(self, solver: str, form: str) -> Iterator[Candidate]:
        """Ever more careful tries, for the caller to judge and to stop."""
        space, tube = self.space, self.tube
        if tube.holds_a_constant():
            beta = np.zeros(len(tube.y))
            yield Candidate(
                space.coef(np.zeros(space.X.shape[1]), beta), dual=beta, stationary=True
            )
            return
        # A row outside the tube pulls equally hard from any distance, so a wild y that would
        # upset the solver can be brought nearer.
        reach = _WILD * tube.spread + tube.epsilon
        if not tube.hard and np.abs(tube.y).max() > 10 * reach:
            yield from self._if_polished(self.model, solver, form, tube.y.clip(-reach, reach))
        yield from self._tries(self.model, solver, form, tube.y)
        # A C too large for the solver to weigh may be too large to buy any slack.
        steep = tube.caps.min() * space.diagonal.max() > _STEEP * tube.spread
        if steep and not tube.hard and tube.allowance is None and form != "unconstrained":
            yield from self._if_polished(self.model.replace(C=None), solver, form, tube.y)

    def _if_polished(self, model: Margin, solver: str, form: str, y: Array) -> Iterator[Candidate]:
        """The answer to an easier problem, where polishing shows that it answers ours."""
        first = itertools.islice(self._tries(model, solver, form, y), 2)
        return (candidate for candidate in first if candidate.stationary)

    def _tries(self, model: Margin, solver: str, form: str, y: Array) -> Iterator[Candidate]:
        space, tube = self.space, self.tube
        features, restore = self._reduced
        formulation = literal(model, Dataset(features, y, self.weights), form)
        compiled = Compiled(formulation.problem)
        for attempt in compiled.attempts(solver):
            w, b, beta = read_back(formulation, y)
            if not np.isfinite(np.r_[w, b, beta]).all():
                continue
            value = float(formulation.problem.value)
            ours = model is self.model and y is tube.y
            if ours and attempt.polished and abs(value - attempt.bound) < _AT_OPTIMUM * abs(value):
                self.optima[form] = value
            start = Candidate(space.coef(restore(w), beta), dual=beta)
            for candidate in polished(space, tube, start, features @ w + b):
                yield replace(candidate, iterations=attempt.iterations)
        self.statuses = compiled.statuses


def read_back(formulation: Formulation, y: Array) -> tuple[Array, float, Array]:
    """w, b and β. Each of the last two is a variable of one form and a multiplier of the other."""
    variables = {name: value_of(each) for name, each in formulation.variables.items()}
    duals = {name: each.dual_value for name, each in formulation.constraints.items()}
    if "beta" in variables:
        beta = variables["beta"]
    elif "lower" in duals:
        beta = duals["lower"] - duals["upper"]
    else:
        beta = y * duals["margin"] if "margin" in duals else duals["residuals"]
    return variables["w"], float(duals.get("balance", variables.get("b", 0.0))), beta
