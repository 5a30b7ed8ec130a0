"""Solves a convex regularized model at many values of λ or of s, and certifies each."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.core.arrays import Array, by_rows
from convexreg.core.candidate import Candidate
from convexreg.core.errors import ConvergenceError, NotApplicableError, located
from convexreg.core.form import FORMS, Form, PenalizedForm
from convexreg.core.results.path import Path
from convexreg.families.regularized.certificate import batch
from convexreg.families.regularized.family import NOT_UNIQUE, RegularizedFamily
from convexreg.families.regularized.intercept import intercept_is_unique
from convexreg.families.regularized.reference_base import ProblemData, WarmStarted
from convexreg.families.regularized.references import REFERENCES, ByClosedForm, ByHomotopy
from convexreg.reference.gram import Gram
from convexreg.solving.method import Effort

MAX_ENTRIES = 250_000_000  # of a path's coefficients: 2 GB
_UNIQUENESS_TESTS = 3

Watch = Callable[[Iterable[int], int], Iterable[int]]  # passes points through, showing progress


def check_path_size(points: int, p: int) -> None:
    if points * p > MAX_ENTRIES:
        raise ValueError(
            f"A grid of {points:,} points with {p:,} coefficients each is past the limit of "
            f"{MAX_ENTRIES:,} entries. Use a shorter grid."
        )


class _Points:
    """The best that is known at each point of the grid."""

    def __init__(self, form: Form, shape: tuple[int, ...]) -> None:
        self.form, self.grid, count = form, form.level, len(form.level)
        self.coef, self.methods = np.zeros((count, *shape)), np.full(count, "", dtype=object)
        self.intercept = np.full((count, *shape[1:]), np.nan)
        self.objective, self.lam, self.penalty_value = np.full((3, count), np.nan)
        self.gap, self.tied = np.full(count, np.inf), np.zeros(count, dtype=bool)
        self.unique: list[bool | None] = [None] * count

    def form_at(self, i: int) -> Form:
        return self.form.at(float(self.grid[i]))

    def open(self, tol: float) -> Array:
        """The points still to certify."""
        order = self.form.strongest_first()
        return order[~(self.gap[order] <= tol)]

    def score(self, where: Any, objective: Any, penalty_value: Any, gap: Any) -> None:
        self.objective[where], self.penalty_value[where], self.gap[where] = (
            objective,
            penalty_value,
            gap,
        )

    def put(self, i: int, method: str, w: Array | None, b: float | None, lam: float | None) -> None:
        self.methods[i], self.coef[i], self.intercept[i] = method, w, b
        self.lam[i] = np.nan if lam is None else lam


class Sweep:
    """Coefficients that the penalty fixes at 0 are left out of `task`, which is far quicker."""

    def __init__(
        self, whole: RegularizedFamily, effort: Effort, watch: Watch = lambda points, total: points
    ) -> None:
        self.whole, self.task = whole, whole.scaled or whole
        self.effort, self.watch, model, data = effort, watch, self.task.model, self.task.data
        self.columns = np.arange(data.p)
        self.scales = whole.scales if whole.scaled else np.ones(data.p)
        # Side constraints are written for the whole of w.
        if (
            0 < len(model.penalty.pinned) < data.p
            and model.constraints is None
            and not np.ndim(model.l2)
        ):
            self.columns = np.delete(self.columns, model.penalty.pinned)
            model = model.replace(penalty=model.penalty.without_pinned(), basis=None)
            self.task = RegularizedFamily(
                model, replace(data, X=data.X[:, self.columns], names=None)
            )
        # At λ = 0 some methods take any penalty, which says nothing of the rest of the grid.
        of = ProblemData(self.task.model.replace(lam=1.0), self.task.data)
        every = [
            method(of, effort) for method in REFERENCES.values() if issubclass(method, WarmStarted)
        ]
        able = [method for method in every if method.follows_paths()]
        self.closed_form = next((one for one in able if isinstance(one, ByClosedForm)), None)
        self.homotopy = next((one for one in able if isinstance(one, ByHomotopy)), None)
        # The homotopy goes first: it finds the knots, and has exact zeros at λ_max itself.
        self.solvers = sorted(able, key=lambda method: method is not self.homotopy)

    def lam_max(self) -> float:
        return (self.homotopy or self.task).lam_max()

    def run(self, over: str, grid: Array, method: str = "auto") -> Path:
        """`over` is "s", or the model's word for λ."""
        task, tol, form = self.task, self.effort.tol, FORMS.get(over, PenalizedForm)(grid)
        check_path_size(len(grid), task.data.p * task.data.k)
        if method != "auto":
            task.at(form.at(grid.max())).chain(method)  # refuses at once
        points = _Points(form, task.data.shape)
        for i in form.strongest_first()[[0, -1]]:
            with located(f"At {over}={grid[i]:.6g}"):
                task.existence.require(points.form_at(i))
        solvers = [one for one in self.solvers if method in ("auto", "reference", one.name)]
        for solver in solvers:
            if len(todo := points.open(tol)):
                self._certify(points, self._follow(solver, points, todo), solver)
        todo = points.open(tol)
        for i in self.watch(todo, len(todo)):
            with located(f"At {over}={grid[i]:.6g}"):
                self._solve(points, i, method, tried=bool(solvers))
        return self._result(points, over)

    def _follow(self, solver: WarmStarted, points: _Points, todo: Array) -> Array:
        """The points that it reached before it met a limit."""
        reached, fits = [], solver.along(points.form.at(points.grid[todo]))
        with np.errstate(all="ignore"), contextlib.suppress(ConvergenceError, NotApplicableError):
            for i, fit in zip(self.watch(todo, len(todo)), fits, strict=True):
                points.put(i, solver.name, fit.coef, fit.intercept, fit.multiplier)
                reached.append(i)
        return np.array(reached, dtype=int)

    def _certify(self, points: _Points, todo: Array, solver: WarmStarted) -> None:
        """Cheap bounds first: from the Gram matrix, then from the data, then one by one."""
        task, tol = self.task, self.effort.tol
        powers = task.evaluation.penalty_terms.powers
        if powers and batch.applies(task.model, powers) and len(todo) and task.data.k == 1:
            gaps = batch.BatchGap(task.evaluation.objective, powers)
            known = _moments(solver.of.gram) if solver is self.homotopy else None
            for moments in [known, None] if known else [None]:
                if not len(todo):
                    break
                todo = np.sort(todo)
                rows = slice(None) if len(todo) == len(points.grid) else todo  # spares a copy
                form = points.form.at(points.grid[rows])
                found = gaps(
                    points.coef[rows], points.intercept[rows], points.lam[rows], form, moments
                )
                points.score(rows, found.objective, found.penalty_value, found.gap)
                points.tied[rows] = found.tied
                todo = todo[found.gap > tol]
        for i in todo:
            if task.evaluation.needs_no_bound(form := points.form_at(i)):
                iterate = Candidate(points.coef[i], points.intercept[i], multiplier=points.lam[i])
                one = task.evaluation(iterate, form, tol, thorough=False)
                one = one if one.gap <= tol else task.evaluation(iterate, form, tol)
                points.score(i, one.objective, one.penalty_value, one.gap)

    def _solve(self, points: _Points, i: int, method: str, tried: bool) -> None:
        task = self.task.at(points.form_at(i))
        chain, failures = [method], []
        if method == "auto":  # The methods that have just failed here go last.
            chain = ["cvxpy", "auto", "reference"] if tried else ["auto", "reference"]
        for name in chain:
            try:
                fit = task.solve(name, self.effort)
            except (ConvergenceError, NotApplicableError) as failure:
                failures.append(failure)
                continue
            points.put(i, fit.method, fit.coef, fit.intercept, fit.lam)
            points.score(i, fit.objective, fit.s, fit.gap)
            points.unique[i] = fit.unique
            return
        raise failures[chain.index(method)]

    def _ambiguous(self, points: _Points) -> Array:
        """The points that are known to have other minimizers.

        The test is costly, so of those that no solve has tested, only a few suspects take it.
        """
        evaluation, lam = self.task.evaluation, points.lam
        untested = np.isin(
            points.methods, ["coordinate_descent", "proximal_newton", "truncated_newton"]
        )
        suspected = (points.tied | (lam == 0) | untested) & (points.penalty_value > 0)
        suspects = [
            i for i in points.form.strongest_first() if suspected[i] and points.unique[i] is None
        ]
        for i in suspects[:: -max(1, len(suspects) // _UNIQUENESS_TESTS)]:
            if evaluation.fenchel or evaluation.needs_no_bound(points.form_at(i)):
                points.unique[i] = evaluation.is_unique(points.coef[i], points.intercept[i], lam[i])
        for i in np.flatnonzero(points.methods == "proximal_newton"):
            fit = points.coef[i], points.intercept[i]
            if intercept_is_unique(evaluation.objective, *fit, polished=True) is False:
                points.unique[i] = False
        return points.grid[[unique is False for unique in points.unique]]

    def _result(self, points: _Points, over: str) -> Path:
        lam, notes, knots = points.lam, [], None
        if (unpriced := (points.grid == 0) & np.isnan(lam)).any():  # s = 0 has many multipliers
            with contextlib.suppress(ConvergenceError):
                lam[unpriced] = self.lam_max()
        if len(ambiguous := self._ambiguous(points)):
            notes.append(f"At {over}={ambiguous[0]:.6g}, and perhaps elsewhere: {NOT_UNIQUE}")
        exact = points.methods == "homotopy"
        if self.homotopy and exact.any():
            # Past a point that it could not certify, its knots are not to be trusted either.
            trusted = exact & (lam > lam[~exact].max(initial=-1))
            knots = tuple(
                knot._replace(column=int(self.columns[knot.column]))
                for knot in self.homotopy.knots(lam[trusted].min(initial=np.inf))
            )
            if not exact.all():
                notes.append(
                    "The method that finds the knots (homotopy) was not accurate enough at "
                    f"λ={lam[~exact].max():.6g}, so the knots end above that. Other methods found "
                    "the remaining fits."
                )
        coef, sensitivity, whole = points.coef, self.task.sensitivity(), self.whole
        if self.task is not whole:
            coef = np.zeros((len(coef), *whole.data.shape))
            coef[:, self.columns] = points.coef / by_rows(self.scales[self.columns], points.coef[0])
            if sensitivity:
                sensitivity = replace(sensitivity, columns=self.columns, scales=self.scales)
        by_spectrum = self.closed_form if over != "s" else None  # a budget's λ moves with y
        return Path(
            model=whole.model,
            over=over,
            grid=points.grid,
            coef=coef,
            intercept=points.intercept,
            objective=points.objective,
            gap=points.gap,
            methods=tuple(points.methods),
            lam=lam,
            s=points.form.s(points.penalty_value).copy(),
            knots=knots,
            feature_names=whole.data.names,
            response_names=whole.data.response_names,
            classes=whole.data.classes,
            notes=tuple(notes),
            _inputs=whole.inputs,
            _sensitivity=sensitivity,
            _df=by_spectrum.ridge.degrees_of_freedom(lam) if by_spectrum else None,
        )


def _moments(gram: Gram) -> batch.Moments | None:
    """The Gram matrix, if it is at hand and smaller than the data."""
    f, (rows, p) = gram.f, gram.f.shape
    if rows <= p or not np.array_equal(gram.columns, np.arange(p)):
        return None
    norms = np.sqrt(f.squares + f.n * f.pending**2)
    return batch.Moments(gram.matrix, gram.correlations, f.t @ f.t, f.x_mean, f.y_mean, norms)
