"""The results of `compare` and `equivalence`."""

from typing import Literal, NamedTuple

from convexreg.core.model import Model
from convexreg.core.results.base import Result, Table, coefficient_blocks, entry_labels, facts
from convexreg.core.results.solution import Solution

Verdict = Literal["agree", "disagree", "inconclusive"]


class Row(NamedTuple):
    method: str
    objective: float | None
    gap: float
    distance: float | None  # from the best solution, relative
    nonzeros: int | None
    iterations: int | None
    seconds: float
    status: str


class Comparison(Result):
    """What `compare` returns: the answer of each method, and whether they agree.

    verdict, reasons: "agree", "disagree" or "inconclusive", and why.
    independent: whether a method that shares nothing with CVXPY took part.
    shared: inputs that could not be checked a second way, such as your own basis function.
    solutions, best: each method's `Solution` by name, and the name of the best.
    left_out: the reason, for each method that gave no solution.
    rows: the rows of the printed table.
    unaided: the row for a plain `problem.solve()` in CVXPY, which has no part in the verdict.
    figures: errors that should be 0 for this kind of model, such as that in strong duality.
    """

    model: Model
    verdict: Verdict
    reasons: tuple[str, ...]
    independent: bool
    shared: tuple[str, ...] = ()
    solutions: dict[str, Solution]
    left_out: dict[str, str]
    best: str | None
    rows: tuple[Row, ...]
    unaided: Row | None
    figures: dict[str, float]

    def _blocks(self) -> list[str | Table]:
        every = [*self.rows, *filter(None, [self.unaided])]
        rows = [
            (
                row.method,
                None if row.objective is None else f"{row.objective:.10g}",
                f"{row.gap:.0e}",
                None if row.distance is None else f"{row.distance:.0e}",
                row.nonzeros,
                row.iterations,
                f"{1000 * row.seconds:.0f}",
            )
            for row in every
        ]
        header = ("method", "objective", "gap", "distance", "non-zeros", "iterations", "ms")
        formula = self.model.formula_for(self.solutions[self.best].coef if self.best else None)
        blocks: list[str | Table] = [formula.text, Table(header, rows)]
        short = ", ".join(row.method for row in self.rows if row.status != "converged")
        blocks.append(f"not converged: {short}" if short else "converged: every method")
        if self.unaided:
            blocks.append(f"{self.unaided.method}, a plain problem.solve(): {self.unaided.status}")
        if self.figures:
            blocks.append(facts(**{name: f"{value:.1e}" for name, value in self.figures.items()}))
        if count := len(self.left_out):
            blocks.append(
                f"left out: {count} method{'s' * (count > 1)}; the field left_out says why"
            )
        blocks += [f"shared by both sides: {what}" for what in self.shared]
        return [*blocks, f"verdict: {self.verdict}", *self.reasons]


Interval = tuple[float, float]


class Equivalence(Result):
    """What `equivalence` returns: every λ and every budget s that give one solution.

    holds: whether some finite λ and some s both give it.
    lam_range, s_range: the lowest and highest λ, and s, at which it is optimal.
    delta_range: the same for δ, in min P(w) subject to loss ≤ δ.
    solution, twin: the fit of the given model, and that of the other form, solved on its own.
    distance: the relative difference between those two.
    C_range: in SVR, the same range for C. There λ = 1/(2C), and s limits ‖w‖².
    hard_from: in SVR, the C from which the solution is the same as without slack.
    skipped_budgets, jumps: below q = 1, the ranges of s that no λ gives, and the λ at which the
        solution jumps over each.
    """

    holds: bool
    lam_range: Interval | None
    s_range: Interval | None
    solution: Solution
    twin: Solution | None
    distance: float | None
    delta_range: Interval | None = None
    C_range: Interval | None = None
    hard_from: float | None = None
    skipped_budgets: tuple[Interval, ...] | None = None
    jumps: tuple[float, ...] | None = None
    notes: tuple[str, ...] = ()

    def _blocks(self) -> list[str | Table]:
        coef = self.solution.coef
        blocks: list[str | Table] = [f"given  {self.solution.model.formula_for(coef).text}"]
        if self.twin is not None:
            blocks.append(f"twin   {self.twin.model.formula_for(coef).text}")
        blocks.append(
            facts(
                holds=self.holds,
                lam_range=self.lam_range,
                C_range=self.C_range,
                s_range=self.s_range,
                delta_range=self.delta_range,
                distance=None if self.distance is None else f"{self.distance:.0e}",
                hard_from=self.hard_from,
                skipped_budgets=self.skipped_budgets or None,
                jumps=self.jumps or None,
            )
        )
        sides = {"given": self.solution, "twin": self.twin}
        coefs = [(name, fit.coef) for name, fit in sides.items() if fit and fit.coef is not None]
        if coefs:
            fit = self.solution
            names = entry_labels(fit.feature_names, fit.response_names, coefs[0][1].shape)
            blocks += coefficient_blocks(names, [(name, coef.ravel()) for name, coef in coefs])
        return [*blocks, *self.notes]
