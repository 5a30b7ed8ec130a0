"""Solves a convex regularized model at many values of λ or of s, and certifies each."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from convexreg.arrays import Array
from convexreg.certificates import batch
from convexreg.dispatch.followers import (
    DescentFollower,
    Follower,
    HomotopyFollower,
    NewtonFollower,
    RidgeFollower,
)
from convexreg.dispatch.references import Ingredients
from convexreg.dispatch.regularized import RegularizedTask
from convexreg.dispatch.task import Effort
from convexreg.errors import ConvergenceError, NotApplicableError
from convexreg.iterate import Iterate
from convexreg.results.path import Path

MAX_ENTRIES = 250_000_000  # of a path's coefficients: 2 GB

Watch = Callable[[Iterable[int], int], Iterable[int]]  # passes points through, showing progress


def check_path_size(points: int, p: int) -> None:
    if points * p > MAX_ENTRIES:
        raise ValueError(
            f"A grid of {points:,} points with {p:,} coefficients each is past the limit of "
            f"{MAX_ENTRIES:,} entries. Use a shorter grid."
        )


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Says where in a study an error arose, and keeps its type and attributes."""
    try:
        yield
    except (ValueError, ConvergenceError) as error:
        if error.args and isinstance(error.args[0], str):
            error.args = (f"{place}: {error.args[0]}", *error.args[1:])
        raise


class _Points:
    """The best that is known at each point of the grid."""

    def __init__(self, form: str, grid: Array, p: int) -> None:
        self.form, self.grid, count = form, grid, len(grid)
        self.coef, self.methods = np.zeros((count, p)), np.full(count, "", dtype=object)
        self.intercept, self.objective, self.lam, self.spent = np.full((4, count), np.nan)
        self.gap = np.full(count, np.inf)

    def open(self, tol: float) -> Array:
        """The points still to certify, strongest penalty first."""
        order = np.argsort(-self.grid if self.form == "lam" else self.grid, kind="stable")
        return order[~(self.gap[order] <= tol)]

    def put(self, i: int, method: str, w: Array | None, b: float | None, lam: float | None) -> None:
        self.methods[i], self.coef[i], self.intercept[i] = method, w, b
        self.lam[i] = np.nan if lam is None else lam


@dataclass
class Sweep:
    task: RegularizedTask
    effort: Effort
    watch: Watch = lambda points, total: points

    def __post_init__(self) -> None:
        # At λ = 0 some methods take any penalty, which says nothing of the rest of the grid.
        of = Ingredients(self.task.model.replace(lam=1.0), self.task.data)
        self.ridge, self._homotopy = RidgeFollower(of), HomotopyFollower(of)
        every = self.ridge, self._homotopy, NewtonFollower(of), DescentFollower(of)
        self.followers = [follower for follower in every if follower.applies()]

    def lam_max(self) -> float:
        return (self._homotopy if self._homotopy in self.followers else self.task).lam_max()

    def run(self, over: str, grid: Array, method: str = "auto") -> Path:
        """`over` is "s", or the model's word for λ."""
        task, tol, form = self.task, self.effort.tol, "s" if over == "s" else "lam"
        check_path_size(len(grid), task.data.p)
        if method != "auto":
            task.at(**{form: grid.max()})._chain(method)  # refuses before any work is done
        points = _Points(form, grid, task.data.p)
        followers = [one for one in self.followers if method in ("auto", one.method)]
        for follower in followers:
            if len(todo := points.open(tol)):
                self._certify(points, self._follow(follower, points, todo), follower)
        todo = points.open(tol)
        for i in self.watch(todo, len(todo)):
            with located(f"At {over}={grid[i]:.6g}"):
                self._solve(points, i, method, exhausted=method == "auto" and bool(followers))
        return self._result(points, over)

    def _follow(self, follower: Follower, points: _Points, todo: Array) -> Array:
        """The points that it reached before it met a limit."""
        step = follower.at_price if points.form == "lam" else follower.at_budget
        reached = []
        with np.errstate(all="ignore"), contextlib.suppress(ConvergenceError, NotApplicableError):
            for i in self.watch(todo, len(todo)):
                at = step(float(points.grid[i]), float(points.grid[todo[-1]]))
                points.put(i, follower.method, at.coef, at.intercept, at.multiplier)
                reached.append(i)
        return np.array(reached, dtype=int)

    def _certify(self, points: _Points, todo: Array, follower: Follower) -> None:
        """Cheap bounds first: from the Gram matrix, then from the data, then one by one."""
        task, tol, budgeted = self.task, self.effort.tol, points.form == "s"
        if batch.applies(task.model) and len(todo):
            gaps = batch.BatchGap(task.model, task.data, task.judge.objective.floor)
            for moments in [*filter(None, [follower.moments()]), None]:
                if not len(todo):
                    break
                todo = np.sort(todo)
                rows = slice(None) if len(todo) == len(points.grid) else todo  # spares a copy
                s = points.grid[rows] if budgeted else None
                found = gaps(
                    points.coef[rows], points.intercept[rows], points.lam[rows], s, moments
                )
                points.objective[rows], points.spent[rows], points.gap[rows] = found
                todo = todo[found.gap > tol]
        for i in todo:
            lam, s = (None, points.grid[i]) if budgeted else (points.grid[i], None)
            if task.judge.has_closed_form(s):
                iterate = Iterate(points.coef[i], points.intercept[i], multiplier=points.lam[i])
                one = task.judge(iterate, lam, s, tol)
                points.objective[i], points.spent[i], points.gap[i] = (
                    one.objective,
                    one.spent,
                    one.gap,
                )

    def _solve(self, points: _Points, i: int, method: str, exhausted: bool) -> None:
        """Where the methods that "auto" prefers have just failed, CVXPY goes first."""
        task, fit = self.task.at(**{points.form: float(points.grid[i])}), None
        if exhausted:
            with contextlib.suppress(ConvergenceError, NotApplicableError):
                fit = task.solve("cvxpy", self.effort)
        fit = fit or task.solve(method, self.effort)
        points.put(i, fit.method, fit.coef, fit.intercept, fit.lam)
        points.objective[i], points.spent[i], points.gap[i] = fit.objective, fit.s, fit.gap

    def _result(self, points: _Points, over: str) -> Path:
        lam, notes, knots = points.lam, [], None
        if (unpriced := (points.grid == 0) & np.isnan(lam)).any():  # s = 0 has many multipliers
            with contextlib.suppress(ConvergenceError):
                lam[unpriced] = self.lam_max()
        exact = points.methods == "homotopy"
        if self._homotopy in self.followers and exact.any():
            # Past a point that it could not certify, its knots are not to be trusted either.
            trusted = exact & (lam > lam[~exact].max(initial=-1))
            knots = self._homotopy.knots(lam[trusted].min(initial=np.inf))
            if not exact.all():
                notes.append(
                    f"The homotopy was not certified at λ={lam[~exact].max():.6g}, so the knots "
                    "end above that. Other methods took over."
                )
        return Path(
            model=self.task.model,
            over=over,
            grid=points.grid,
            coef=points.coef,
            intercept=points.intercept,
            objective=points.objective,
            gap=points.gap,
            methods=tuple(points.methods),
            lam=lam,
            s=points.grid.copy() if points.form == "s" else points.spent,
            df=self.ridge.degrees_of_freedom(lam) if self.ridge in self.followers else None,
            knots=knots,
            feature_names=self.task.data.names,
            notes=tuple(notes),
            _inputs=self.task.inputs,
        )
