"""The conditions of  min loss + λP(w), or of its other forms, with any side constraints."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.checks.optimality.balance import Balance, balance
from convexreg.checks.optimality.rows import Table, constraint_rows, term_rows
from convexreg.checks.trial import Answer, Trial, penalized_twin
from convexreg.composite import Term
from convexreg.composite.entrywise import Blocks, one_function_each
from convexreg.core.arrays import Array, as_intercept
from convexreg.core.errors import NotApplicableError
from convexreg.core.predictor import LinearPredictor
from convexreg.core.results.base import entry_labels, labels
from convexreg.core.results.conditions import Condition
from convexreg.core.tolerances import DEFAULT_TOL
from convexreg.families.regularized.literal import dantzig_weights
from convexreg.families.regularized.terms import ModelTerms, Problem

_SLOPES: dict[float | None, str] = {1: "λ·sign(wⱼ)", 2: "2λwⱼ"}  # of λΣ|wⱼ|^q, by q


class Centred:
    """Variables in which the units and the origin of a column do not matter.

    With an intercept, x is w and then the prediction at the mean of the columns.
    """

    def __init__(self, trial: Trial, answer: Answer) -> None:
        data, self.count = trial.data, int(trial.model.intercept)
        self.means = trial.means * (self.count and not data.is_sparse)
        self.data = replace(data, X=data.X - self.means) if self.means.any() else data
        self.predictor = LinearPredictor(self.data, trial.model.intercept)
        self.x = self.predictor.joined(answer.coef, answer.intercept + self.means @ answer.coef)
        spreads = np.hypot(trial.spreads, trial.means - self.means)
        spreads = np.where(spreads > 0, spreads, spreads.max() or 1.0)
        self.sizes = np.repeat(trial.unit / np.r_[spreads, np.ones(self.count)], data.k)

    def answer(self, x: Array) -> Answer:
        w, level = self.predictor.split(x)
        return Answer(w, as_intercept(level - self.means @ w))


def regularized_table(trial: Trial, answer: Answer, tol: float) -> Table:
    given, form = Centred(trial, answer), trial.model.form
    parts = ModelTerms(penalized_twin(trial.model), given.data)
    lam, rows = _price_and_limit(trial, answer, given, tol)
    if lam == np.inf:  # the bound on the loss is slack, which leaves P and the constraints
        problem = Problem({"penalty": parts.penalty, "side": parts.sides}, parts.size)
    else:
        problem = form.stated(parts) if lam is None else parts.penalized(lam)
    data = trial.data
    features = [*labels(data.names, data.p), *["b"][: given.count]]
    names = entry_labels(features, data.response_names, (len(features), *data.shape[1:]))
    at, dantzig = balance(problem, given.x, given.sizes, tol), form.kind == "dantzig"
    on_rows = "loss" in problem.roles and not dantzig
    dual = parts.loss_dual(at.duals) if on_rows else np.zeros(trial.data.rows)
    if lam is None:
        dual, rows = _fit_rows(trial, given, problem, at, dual, names)
    priced = lam is not None and lam < np.inf
    x = "xⱼᵀr" if priced and _dual_is_residuals(trial) else "xⱼᵀu"
    pulls = np.ravel(given.data.X.T @ dual)
    coefficients = list(_coefficient_rows(x, problem, at, pulls, names, lam if priced else None))
    if trial.model.intercept and not dantzig:
        titles = entry_labels(["intercept"], data.response_names, (1, *data.shape[1:]))
        each = np.ravel(answer.intercept), np.ravel(dual.sum(axis=0)), at.violations[parts.p :]
        coefficients += [
            Condition("coefficient", title, f"Σ{x[-1]} = 0", b, total, 0.0, None, violation)
            for title, b, total, violation in zip(titles, *each, strict=False)
        ]
    rows += other_rows(problem, at, names, parts.p)
    shown = (
        None if parts.model.has_no_penalty or lam == np.inf else lam if priced else form.lam(None)
    )
    return Table(coefficients + rows, dual, given.answer(at.moved), shown)


def _price_and_limit(
    trial: Trial, answer: Answer, given: Centred, tol: float
) -> tuple[float | None, list[Condition]]:
    """A limit's multiplier gives a price, at which the other conditions are the penalized ones.

    The price is None where the fit is held by many constraints, and not by one limit.
    """
    form = trial.model.form
    if form.budgeted:
        lam, size = (
            multiplier_of(trial, trial.best.lam),
            trial.penalty_value(given.predictor.split(given.sizes)[0]),
        )
        value = trial.penalty_value(answer.coef)
        return lam, [limit_row("budget", "P(w)", "s", value, form.level, lam, tol * size)]
    if form.counts_loss:
        return form.price, []
    if "budget" not in trial.task.twin.evaluation.terms.problem(form).roles:
        return None, []
    mu = multiplier_of(trial, (trial.best.multipliers or {}).get("fit"))
    loss = trial.task.twin.evaluation.objective.loss_at(answer.coef, answer.intercept)
    return 1 / mu if mu else np.inf, [
        limit_row("fit", "loss", "δ", loss, form.level, mu, tol * trial.unit)
    ]


def _fit_rows(
    trial: Trial, given: Centred, problem: Problem, at: Balance, dual: Array, names: list[str]
) -> tuple[Array, list[Condition]]:
    """The dual point, and the rows of r = 0 or of the Dantzig selector's constraints."""
    data, lam, z = given.data, trial.model.form.level, at.duals[0]
    if trial.model.form.kind != "dantzig":
        each = constraint_rows(problem.terms[0], z, at, names, "fit")
        return dual, [
            row._replace(condition="r = 0", left=row.left - row.right, right=0.0) for row in each
        ]
    d = dantzig_weights(trial.model.twin, data.p)
    # The terms are in the units of d, and the unpenalized columns follow in one of their own.
    order, count = np.argsort(d == 0, kind="stable").argsort(), 1 + (not d.all())
    z = np.concatenate(at.duals[:count])[order, 0] / np.where(d, d, 1)
    r, fits = data.u * trial.residuals(given.answer(given.x)), data.X @ z
    lefts = np.concatenate([term.exact_argument(at.x) for term in problem.terms[:count]])
    lefts = lefts[order, 0] * np.where(d, d, 1)
    off, rows = abs(r.sum()) / (np.abs(r).sum() + DEFAULT_TOL * trial.unit), []
    if trial.model.intercept:
        b = given.answer(given.x).intercept
        rows.append(Condition("coefficient", "intercept", "Σr = 0", b, r.sum(), 0, None, off))
    condition = "−λ ≤ xⱼᵀr ≤ λ" if np.all(d == 1) else "|xⱼᵀr| ≤ λdⱼ"
    for name, left, limit, mu in zip(names, lefts, lam * d, z, strict=False):
        size = limit or data.n * trial.unit * trial.spreads.max()
        sides = left, np.copysign(limit, left), mu, max(abs(left) - limit, 0) / size
        rows.append(Condition("constraint", f"column {name}", condition, None, *sides))
    return data.u * (fits - given.count * np.average(fits, weights=data.u)), rows


def multiplier_of(trial: Trial, found: Any) -> float:
    """Every optimal point shares the multiplier of our own solution, so it can stand for theirs."""
    if found is None:
        raise NotApplicableError(
            f"{trial.model!r} has no optimality conditions to show: no point meets its constraint "
            "with room to spare, so the constraint has no multiplier. Use cr.certify for it."
        )
    return float(found)


def limit_row(
    name: str, of: str, by: str, value: float, limit: float, multiplier: float, small: float
) -> Condition:
    """Complementary slackness: a limit with a multiplier above 0 must be reached."""
    off = abs(value - limit) if multiplier else max(value - limit, 0.0)
    text = f"binds: {of} = {by}" if multiplier else f"{of} ≤ {by}"
    size = abs(limit) or (abs(small) if np.isfinite(small) else 0.0) or 1.0
    return Condition("constraint", name, text, None, value, limit, multiplier, off / size)


def other_rows(problem: Problem, at: Balance, names: list[str], p: int) -> Iterator[Condition]:
    """For the constraints, and for the parts of the penalty that tie coefficients together."""
    for role, term, z in zip(problem.roles, problem.terms, at.duals, strict=True):
        if term.atom.indicator and role != "loss":
            title = str(term.name) if role == "side" and term.name else "in P"
            yield from constraint_rows(term, z, at, names, title)
        elif role == "penalty" and not _is_entrywise(term, p):
            yield from term_rows(term, z, at, names)


def _dual_is_residuals(trial: Trial) -> bool:
    loss, data = trial.model.loss, trial.data
    return loss.is_squared and loss.factor(data.n) == 0.5 and data.weights is None


def _is_entrywise(term: Term, p: int) -> bool:
    return term.atom.separable and term.map.columns <= p and Blocks.of(term) is not None


def _coefficient_rows(
    x: str, problem: Problem, at: Balance, pulls: Array, names: list[str], lam: float | None
) -> Iterator[Condition]:
    """The pull xⱼᵀu of the loss on each coefficient, against what holds it back."""
    p = len(pulls)
    held = [term for role, term in zip(problem.roles, problem.terms, strict=True) if role != "loss"]
    own = [term for term in held if _is_entrywise(term, p) and not term.atom.indicator]
    shared = np.zeros(problem.size, dtype=bool)  # a group, a term or a constraint reads it too
    for term in (term for term in held if term not in own):
        shared |= term.map.magnitudes.transposed_times(np.ones(term.map.rows), problem.size) > 0
    each = one_function_each(own, p) if own else None
    low, high = (side[:, 0] for side in each.kink(p)) if each else np.zeros((2, p))
    plain = len(own) == 1 and np.all(own[0].weight == (lam or 1)) and not own[0].map.offset.any()
    plain = plain and np.all(Blocks.of(own[0]).factors == 1) and own[0].map.rows == p  # type: ignore[union-attr]
    usual = _SLOPES.get(own[0].atom.exponent) if plain else None
    usual = usual if lam else usual and usual.replace("λ·", "").replace("λ", "")
    slope = usual or ("slope of the penalty" if own else "")
    for j in range(p):
        against = " + ".join(filter(None, [slope, "(Aᵀz)ⱼ" if shared[j] else ""]))
        text, left, right = f"{x} = {against or 0}", pulls[j], pulls[j] + at.residual[j]
        if at.moved[j] * at.x[j] == 0 and low[j] < high[j]:
            if shared[j]:
                text = f"at 0: {x} − (Aᵀz)ⱼ within the kink"
            else:
                ends = ("−λ", "λ") if usual and lam else (f"{low[j]:.4g}", f"{high[j]:.4g}")
                text, right = f"at 0: {ends[0]} ≤ {x} ≤ {ends[1]}", high[j] if left > 0 else low[j]
        yield Condition("coefficient", names[j], text, at.x[j], left, right, None, at.violations[j])
