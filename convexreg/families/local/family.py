"""Runs and compares the methods for locally weighted regression, whose fits happen at `predict`.

Cleveland (1979), "Robust locally weighted regression and smoothing scatterplots".
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from convexreg.conic import solvers
from convexreg.conic.compiled import Compiled, value_of
from convexreg.core.arrays import Array, Matrix
from convexreg.core.bases import PolynomialBasis
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.results.solution import Solution
from convexreg.core.tolerances import SAME_POINT
from convexreg.families.local.certificate import LocalGap
from convexreg.families.local.models import Local, kernel_weights
from convexreg.families.local.reference import closed_form
from convexreg.families.local.smoother import Smoother
from convexreg.formulations import Formulation
from convexreg.formulations.local import local_mean, local_regression
from convexreg.solving.cross_check import CrossCheck, Given
from convexreg.solving.family import Family
from convexreg.solving.loop import retry
from convexreg.solving.method import Effort, Method

ELIMINATION, CLOSED_FORM = "elimination", "closed_form"
MAX_ENTRIES = 20_000_000  # of the design at one query, and of sparse rows that are made dense
MAX_TERMS = 1000
MAX_EXPLICIT_ENTRIES = 200_000
PROBES = 9
_FAINT_ROW = 1e-6  # of the largest sample weight: a lighter row may not decide even its own fit
_SHARP = 1e4  # a gap is a squared error, so tries go on to this times tol², not just to tol
_WEIGHTLESS = 1e-24  # of the heaviest row: a lighter one cannot move α, and only upsets a solver


class Prediction(NamedTuple):
    value: float
    gap: float


@dataclass(frozen=True, eq=False)
class LocalFunction:
    """Rows ↦ predictions. It holds the training rows."""

    model: Local
    data: Dataset
    method: str
    tol: float
    at_probes: Array

    def __call__(self, features: Matrix) -> Array:
        queries = _dense(features)
        if self.method == ELIMINATION:
            return Smoother(self.model, self.data).predict(queries)
        predictions = np.empty(len(queries))
        for row, query in enumerate(queries):
            predictions[row], gap = _fit_at(self.model, self.data, query, self.method, self.tol)
            if not gap <= self.tol:
                raise ConvergenceError(
                    f"{self.method} cannot compute the fit accurately at row {row} of X, where "
                    "the weights are too uneven or the rows too alike. Use the default method."
                )
        return predictions


class LocalFamily(Family):
    model: Local
    on_columns = False

    def __init__(self, model: Local, data: Dataset) -> None:
        super().__init__(model, data)
        data, terms = self.data, model.terms(self.data.p)
        if terms > MAX_TERMS or data.rows * max(terms, data.p) > MAX_ENTRIES:
            raise ValueError(
                f"degree={model.degree} on {data.p:,} columns makes {terms:,} terms for each of "
                f"{data.rows:,} rows, past the limit of {MAX_TERMS:,} terms or {MAX_ENTRIES:,} "
                "entries. Lower the degree, or use fewer columns or rows."
            )
        # Taking rows copies them, so later changes to the user's arrays cannot reach a fit.
        kept = data.take(np.flatnonzero(data.u))
        self.kept = Dataset(_dense(kept.X), kept.y, kept.weights)

    @functools.cached_property
    def probes(self) -> Array:
        """Training rows from one end of the data to the other. A fit at one always exists."""
        rows = np.unique(self.kept.X[self.kept.u >= _FAINT_ROW * self.kept.u.max()], axis=0)
        return rows[np.unique(np.linspace(0, len(rows) - 1, PROBES).round().astype(int))]

    def formulate(self) -> Formulation:
        raise ValueError(
            "A local model has one problem for each query point. "
            "Say which with formulate(model, X, y, at=x0)."
        )

    def formulate_at(self, query: Any) -> Formulation:
        if hasattr(query, "to_frame") and self.inputs.names:
            query = query.to_frame().T  # a row of a DataFrame, whose labels are checked
        elif not hasattr(query, "columns") and not sparse.issparse(query) and np.ndim(query) < 2:
            query = np.reshape(query, (1, -1))
        try:
            rows = _dense(self.inputs.features(query))
        except ValueError as error:
            raise ValueError(f"at must be one row like those of X. As a row: {error}") from None
        if len(rows) != 1:
            raise ValueError(f"at must be one query point, got {len(rows)} rows; pass one of them.")
        with np.errstate(over="ignore"):
            weights = kernel_weights(self.model, self.kept, rows[0])
        if not weights.any():
            raise ValueError(
                f"Every kernel weight is 0 at={rows[0]}, so there are no rows to fit. Use a "
                "larger bandwidth, or a point nearer to the data."
            )
        return _literal(self.model.degree, self.kept.X, self.kept.y, weights)

    def exact_moments(self, features: Matrix) -> tuple[Array, Array]:
        smoother, rows = Smoother(self.model, self.kept), _dense(features)
        variances = [np.sum(block**2, axis=1) for block in smoother.hat_rows(rows)]
        return smoother.predict(rows), np.concatenate(variances)

    def methods(self) -> Mapping[str, Method]:
        entries, slow = self.kept.rows * self.model.terms(self.kept.p), None
        if entries > MAX_EXPLICIT_ENTRIES:
            slow = f"a problem of {entries:,} entries for each query is past its limit"
        explicit = {
            name: Method("cvxpy", solvers.not_installed(name) or slow) for name in solvers.SOLVERS
        }
        return {ELIMINATION: Method("cvxpy"), **explicit, CLOSED_FORM: Method("reference")}

    def _run(self, method: str, effort: Effort) -> Solution:
        model, data = self.model, self.kept
        if method == ELIMINATION:
            predictions = Smoother(model, data).predict(self.probes)
            with np.errstate(all="ignore"):
                pairs = zip(self.probes, predictions, strict=True)
                gaps = np.array([LocalGap(model, data, query)(value) for query, value in pairs])
        else:
            fits = [_fit_at(model, data, query, method, effort.tol) for query in self.probes]
            predictions, gaps = np.array(fits).T
        return Solution(
            model=model,
            coef=None,
            intercept=None,
            objective=None,
            gap=float(gaps.max()),
            method=method,
            converged=bool(gaps.max() <= effort.tol),
            bound_kind="closed-form",
            notes=(
                "Each prediction is a fit of its own. The gap shown is the largest among the fits "
                f"at {len(gaps)} of the training rows.",
            ),
            _inputs=self.inputs,
            _function=LocalFunction(model, data, method, effort.tol, predictions),
            _stationary=method not in solvers.SOLVERS,
        )


def _fit_at(model: Local, data: Dataset, query: Array, method: str, tol: float) -> Prediction:
    """By the closed form or by a CVXPY solver."""
    with np.errstate(all="ignore"):
        gap_of = LocalGap(model, data, query)
        tries: Iterable[float]
        if method == CLOSED_FORM:
            settings = model.degree, model.bandwidth, model.span
            tries = [closed_form(data.X, data.y, data.u, query, *settings)]
        else:
            tries = _by_cvxpy(model, data, query, method)
        best = retry(tries, lambda value: Prediction(value, gap_of(value)), _SHARP * tol**2)
    return best or Prediction(np.nan, np.inf)


def _dense(rows: Matrix) -> Array:
    if not sparse.issparse(rows):
        return rows
    if np.prod(rows.shape) > MAX_ENTRIES:
        raise ValueError(
            f"A local model needs dense rows, and X of shape {rows.shape} is past the limit of "
            f"{MAX_ENTRIES:,} entries. Pass fewer rows at a time."
        )
    return rows.toarray()


def _literal(degree: int, X: Array, y: Array, K: Array) -> Formulation:
    return local_regression(PolynomialBasis(degree)(X), y, K) if degree else local_mean(y, K)


def _by_cvxpy(model: Local, data: Dataset, query: Array, solver: str) -> Iterator[float]:
    """Ever more careful tries. With x measured from the query, α is the prediction."""
    weights = kernel_weights(model, data, query)
    rows = weights > _WEIGHTLESS * weights.max()
    if not rows.any():
        return
    level = float(weights / weights.sum() @ data.y)
    X, y, K = data.X[rows] - query, data.y[rows] - level, weights[rows] / weights.max()
    formulation = _literal(model.degree, X, y, K)
    for _ in Compiled(formulation.problem).attempts(solver):
        yield level + float(value_of(formulation.variables["alpha"]))


class LocalCrossCheck(CrossCheck):
    task: LocalFamily

    def fitted(self, solution: Solution) -> Array:
        assert isinstance(solution.function, LocalFunction)
        return solution.function.at_probes

    def recheck(self, given: Given, best: Solution) -> list[str]:
        """The reference works out its own kernel weights, so only the rows are shared."""
        return given.counted().mismatches(self.task.kept)

    def distance(self, solution: Solution, best: Solution) -> float:
        y = self.task.kept.y
        spread = np.ptp(y) or np.abs(y).max() or 1.0
        return float(np.abs(self.fitted(solution) - self.fitted(best)).max() / spread)

    def objections(self, solution: Solution, best: Solution) -> list[str]:
        claims = solution.converged or solution.stationary
        if not (claims and best.converged) or self.distance(solution, best) <= SAME_POINT:
            return []
        ours, theirs = self.fitted(solution), self.fitted(best)
        worst = np.abs(ours - theirs).argmax()
        return [
            f"At {self.task.probes[worst]}, {solution.method} predicts {ours[worst]:.10g} "
            f"and {best.method} {theirs[worst]:.10g}."
        ]
