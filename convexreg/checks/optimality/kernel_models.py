"""The conditions of the support vector machines and of kernel ridge: a row for each point.

With a kernel, β is given. Without one it is found, as the multipliers that come nearest to w = Xᵀβ.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.atoms.interval import Interval
from convexreg.atoms.linear import Linear
from convexreg.atoms.pinball import Pinball
from convexreg.atoms.square import Square
from convexreg.checks.optimality.balance import balance
from convexreg.checks.optimality.regularized import Centred
from convexreg.checks.optimality.rows import Table
from convexreg.checks.trial import Answer, Trial
from convexreg.composite import AffineMap, Composite, Term
from convexreg.core.arrays import Array
from convexreg.core.results.base import labels
from convexreg.core.results.conditions import Condition

_TINY = np.finfo(float).tiny
# Where a point lies: with room to spare, just on its constraint, or past it.
_ABOVE = "inside the tube", "at the lower limit", "above the tube"
_BELOW = "inside the tube", "at the upper limit", "below the tube"
_OF_A_MARGIN = "beyond the margin", "on the margin", "short of the margin"


class Points(NamedTuple):
    """A point asks that side·(target − prediction) ≤ ε + its slack, on each of its sides."""

    residuals: Array
    sides: Array  # a row for each side, of ±1 for each point
    epsilon: float
    caps: Array  # C times the sample weight, which may be infinite

    @classmethod
    def of(cls, trial: Trial, answer: Answer) -> Points:
        model, data, r = trial.model, trial.data, trial.residuals(answer)
        sides = data.y[None] if model.classifies else np.outer([1, -1], np.ones(data.rows))
        caps = np.where(data.u > 0, np.inf, 0.0) if model.C is None else model.C * data.u
        if not model.nu:
            return cls(r, sides, model.epsilon or 0.0, caps)
        best = np.quantile(np.abs(r), 1 - model.nu, weights=data.u, method="inverted_cdf")
        return cls(r, sides, float(best) if model.nu < 1 else 0.0, caps)


def margin_table(trial: Trial, answer: Answer, tol: float) -> Table:
    model, points = trial.model, Points.of(trial, answer)
    rows: list[Condition] = []
    beta, nearby = answer.coef, answer
    total = np.abs(beta).sum()
    if model.kernel is None:
        rows, alphas, nearby = _multipliers(trial, answer, points, tol)
        beta, total = np.sum(points.sides * alphas, axis=0), alphas.sum()
    rows += _intercept_rows(trial, answer, beta)
    rows += _point_rows(trial, points, beta, tol)
    if model.nu:
        allowed, closed = model.nu * points.caps.sum(), points.epsilon <= tol * trial.unit
        text = "Σ(α + α*) ≤ Cnν" if closed else "Σ(α + α*) = Cnν"
        off = max(total - allowed, 0 if closed else allowed - total) / allowed
        rows.append(Condition("constraint", "ε", text, points.epsilon, total, allowed, None, off))
    return Table(rows, beta, nearby)


def kernel_ridge_table(trial: Trial, answer: Answer, tol: float) -> Table:
    form, beta, rows = trial.model.form, answer.coef, []
    r, lam = trial.residuals(answer), form.price
    pull = trial.data.u * r
    if form.budgeted:
        penalty_value = float(beta @ trial.design @ beta)
        binds = penalty_value >= (1 - tol) * form.limit and beta.any()
        lam = max(float(pull @ beta / (beta @ beta)), 0.0) if binds else 0.0
        off = max(penalty_value - form.limit, 0) / (form.limit or penalty_value or 1.0)
        rows = [
            Condition("constraint", "budget", "βᵀKβ ≤ s", None, penalty_value, form.limit, lam, off)
        ]
    size = max(np.abs(pull).max(), tol * trial.unit * trial.data.u.max())
    text, off = "r = λβ" if trial.data.weights is None else "weight·r = λβ", pull - lam * beta
    points = [
        Condition(
            "point", f"row {i}", text, r[i], pull[i], lam * beta[i], beta[i], abs(off[i]) / size
        )
        for i in range(len(r))
    ]
    return Table([*_intercept_rows(trial, answer, beta), *points, *rows], 2 * pull, answer, lam)


def _intercept_rows(trial: Trial, answer: Answer, beta: Array) -> list[Condition]:
    off = abs(beta.sum()) / (np.abs(beta).sum() + _TINY)
    sides = answer.intercept, beta.sum(), 0.0, None, off
    return [Condition("coefficient", "intercept", "Σβ = 0", *sides)] * trial.model.intercept


def _multipliers(
    trial: Trial, answer: Answer, points: Points, tol: float
) -> tuple[list[Condition], Array, Answer]:
    """The rows for w, the α on each side of each point, and the point that they belong to."""
    model, given, counted = trial.model, Centred(trial, answer), np.flatnonzero(trial.data.u)
    X, y, p, free = given.data.X, given.data.y, given.data.p, int(bool(model.nu))
    design = sparse.hstack([sparse.csr_array(X), np.ones((len(y), given.count))], format="csr")
    terms = [Term(Square(), AffineMap.identity(p), 0.5)]
    for side in points.sides:
        matrix = sparse.hstack([design * -side[:, None], -np.ones((len(y), free))], format="csr")
        excess = AffineMap(matrix[counted], (side * y - (not free) * points.epsilon)[counted])
        hard = Term(Interval(high=0.0), excess)
        terms.append(hard if model.C is None else Term(Pinball(), excess, points.caps[counted]))
    x, sizes = np.r_[given.x, [points.epsilon] * free], np.r_[given.sizes, [trial.unit] * free]
    if free:
        width = AffineMap.selection([len(x) - 1])
        terms += [Term(Linear(), width, model.nu * points.caps.sum()), Term(Interval(0.0), width)]
    at = balance(Composite(terms, len(x)), x, sizes, tol)
    alphas = np.zeros(points.sides.shape)
    alphas[:, counted] = [z[:, 0] for z in at.duals[1 : 1 + len(alphas)]]
    rows = [
        Condition("coefficient", name, "wⱼ = xⱼᵀβ", w, w, w - off, None, violation)
        for name, w, off, violation in zip(
            labels(trial.data.names, p), x, at.residual, at.violations, strict=False
        )
    ]
    return rows, alphas, given.answer(at.moved)


def _point_rows(trial: Trial, points: Points, beta: Array, tol: float) -> Iterator[Condition]:
    """Complementary slackness: α is 0 where a point has room, and C where it takes slack."""
    model, (r, sides, epsilon, caps) = trial.model, points
    excess, alphas = sides * r - epsilon, sides * beta
    alphas = alphas if model.classifies else np.maximum(alphas, 0)
    size = np.abs(beta).max() or np.min(caps, initial=1.0, where=caps > 0)
    # A wrong α and a point off its edge are two ways to fail, and the lesser of them counts.
    allowed = np.clip(alphas + excess * size / trial.unit, 0, caps)
    violations = np.abs(alphas - allowed).max(axis=0) / size
    for i in np.flatnonzero(caps):
        k = int(np.argmax(excess[:, i]))
        beyond, alpha = excess[k, i], alphas[k, i] if model.classifies else sides[k, i] * beta[i]
        letter = "α*" if k else "α"
        where = _OF_A_MARGIN if model.classifies else _BELOW if k else _ABOVE
        cap = "" if model.C is None else "C" if trial.data.weights is None else "C·weight"
        if beyond < -tol * trial.unit:
            text, left, right = f"{where[0]}: β = 0", beta[i], 0.0
        elif beyond <= tol * trial.unit:
            text = f"{where[1]}: 0 ≤ {letter}" + (cap and f" ≤ {cap}")
            left, right = alpha, caps[i] if cap and alpha >= 0 else 0.0
        elif cap:
            text, left, right = f"{where[2]}: {letter} = {cap}", alpha, caps[i]
        else:
            text, left, right = f"{where[2]}: slack = 0", beyond, 0.0
        yield Condition("point", f"row {i}", text, r[i], left, right, beta[i], violations[i])
