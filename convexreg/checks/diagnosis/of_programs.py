"""The search for a slip in the problem that a solver sets out to solve.

Most mutants are ruled out with no solve, by a point beside the answer that does better in them.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.checks.diagnosis.mutations import called, shown
from convexreg.checks.diagnosis.pieces import ETA, N, Pieces, R, W, X, Y
from convexreg.checks.diagnosis.search import (
    Case,
    MutantSolver,
    Slip,
    WrittenForm,
    find_slip,
    form_of,
)
from convexreg.checks.diagnosis.variants import Attempt
from convexreg.checks.trial import CLOSE, Answer, Trial, kernel_of, loss_of, penalized_twin
from convexreg.core.arrays import Array, dense
from convexreg.families.margin.models import Margin
from convexreg.families.regularized.literal import side_constraints
from convexreg.families.regularized.residual_models import ResidualModel, dantzig
from convexreg.symbolic import operations as ops
from convexreg.symbolic.evaluation import Values, evaluate
from convexreg.symbolic.expressions import ONE, Acts, Expr, added
from convexreg.symbolic.facts.entrywise import SOFTPLUS
from convexreg.symbolic.names import blank
from convexreg.symbolic.rewriting import parts, substituted, with_part
from convexreg.symbolic.statements import AT_LEAST, AT_MOST, EQUAL, MINIMIZE

_DIFFERENCES = ops.function("diff", 1, np.diff, cp.diff, acts=Acts.ON_WHOLE)
_USUAL_PENALTIES = [
    norm(argument)
    for argument in (W, _DIFFERENCES(W))
    for norm in (ops.NORM1, ops.SQUARES, ops.NORM2, ops.NORM_INF)
]
_USUAL_LOSSES = [ops.NORM1(R), ops.NORM2(R), ops.SQUARES(R)]
_STEP = 0.03  # of the coefficients: from an answer to the points beside it
_BETTER = 1e-4  # of the objective: more than a solver of ordinary accuracy leaves to be gained
_SHOWN = 6  # problems on which a formula must hold, where it only shows a slip that is known
_VETTED = 2  # problems on which our own way of writing the model must give its solution


class _WrittenProgram:
    """A model on its data. `fixed` holds numbers, and `moving` expressions in w and b."""

    def __init__(self, trial: Trial, landmarks: Sequence[float]) -> None:
        self.trial, self.model, self.landmarks, data = trial, trial.model, landmarks, trial.data
        self.w, self.b = cp.Variable(data.p), cp.Variable()
        eta = dense(data.X) @ self.w + self.model.intercept * self.b
        self.moving: dict[str, Any] = {"w": self.w, "η": eta, "r": data.y - eta}
        self.pieces, b = Pieces(data.p), self.model.intercept
        self.meanings = {"η": "η = Xw" + " + b" * b, "r": "r = y − Xw" + " − b" * b}
        self.shortcuts: list[tuple[Expr, str]] = []  # other problems that get taken for this one
        right = self._margin() if isinstance(self.model, Margin) else self._regression()
        self.trees = [*((tree, "") for tree in right), *self.shortcuts]
        self.fixed = self.pieces.values | {"X": dense(data.X), "y": data.y, "n": data.n}

    def at(self, x: Array) -> Values:
        self.w.value, self.b.value = x[:-1], x[-1]
        return self.fixed | {name: each.value for name, each in self.moving.items()}

    def _whole(self, name: str, expression: Any, label: str = "") -> Expr:
        """A part that has no formula here, so it can only be scaled or left out."""
        self.moving[name] = expression
        self.meanings[name] = f"@ is {label or 'a side constraint, with all on the left'}"
        whole = blank(name, "", min(expression.size, 2))
        return called(whole, label) if label else whole

    def _margin(self) -> Iterator[Expr]:
        model, name, flat = self.model, self.pieces.name, ops.SQUARES(W) / 2
        if model.classifies:
            excesses, hard = [1 - Y * ETA], [AT_LEAST(Y * ETA, 1)]
        else:
            width = name("ε", model.epsilon)
            excesses = [ops.ABS(R) - width, ops.GREATER(R - width, -R - width)]
            hard = [AT_MOST(R, width), AT_MOST(-R, width)]
            for side, other in ((R, -R), (-R, R)) if model.C else ():
                value = flat + name("C", model.C) * ops.total(ops.POSITIVE(side - width))
                tree = MINIMIZE(value, AT_MOST(other, width))
                self.shortcuts.append((tree, "only one side of the tube has a slack"))
        if model.C is None:
            yield MINIMIZE(flat, *hard)
        for excess in excesses if model.C else ():
            slacks = ops.total(called(ops.POSITIVE(excess), "the slack ξ"))
            yield MINIMIZE(flat + name("C", model.C) * slacks)

    def _regression(self) -> Iterator[Expr]:
        model, name, sides = self.model, self.pieces.name, list(self._sides())
        if isinstance(model, dantzig):
            fit = AT_MOST(ops.NORM_INF(ops.transposed(X) @ R), name("λ", model.lam))
            centred = [EQUAL(ops.total(R), 0)] * model.intercept
            yield MINIMIZE(ops.NORM1(W), fit, *centred)
        elif isinstance(model, ResidualModel):
            limit = name("δ", model.delta)  # type: ignore[attr-defined]
            yield MINIMIZE(added(self._penalty()), AT_MOST(self._loss(), limit), *sides)
        else:
            level = name("s" if model.form.budgeted else model.price_symbol, model.form.level)
            value = (loss := self._loss()) + (
                name("λ₂", model.l2) * ops.SQUARES(W) if model.l2 else 0
            )
            if model.has_no_penalty:
                yield MINIMIZE(value, *sides)
                return

            def stated(penalty: list[Expr], budgeted: bool) -> Expr:
                if budgeted:
                    return MINIMIZE(value, AT_MOST(added(penalty), level), *sides)
                return MINIMIZE(value + level * added(penalty), *sides)

            own, budgeted = self._penalty(), model.form.budgeted
            yield stated(own, budgeted)
            if model.classifies and model.loss.has_mean:
                margins = substituted(
                    stated(own, budgeted), {SOFTPLUS(ETA) - Y * ETA: SOFTPLUS(-(Y * ETA))}
                )
                words = "it is the formula for the labels −1 and 1, but y holds 0 and 1"
                self.shortcuts.append((margins, words))
            words = "the budget s is used as λ" if budgeted else "λ is used as the budget s"
            self.shortcuts.append((stated(own, not budgeted), words))
            for other in _USUAL_LOSSES if model.loss.of_residuals else ():
                tree = with_part(right := stated(own, budgeted), 0, parts(right)[0] - loss + other)
                self.shortcuts.append((tree, f"the loss is taken to be {shown(other)}"))
            for other in _USUAL_PENALTIES:
                words = f"the penalty is taken to be {shown(other)}"
                self.shortcuts.append((stated([other], budgeted), words))

    def _penalty(self) -> list[Expr]:
        """The terms of P(w)."""
        self.pieces.add_penalty(self.model.penalty, landmarks=self.landmarks)
        summands = enumerate(self.model.penalty.summands(), 1)
        return self.pieces.terms(W) or [
            self._whole(f"P{k}(w)", part.build(self.w)[0], str(part)) for k, part in summands
        ]

    def _loss(self) -> Expr:
        loss, y = loss_of(self.model), self.trial.data.y
        factor = loss.factor(1) * (ONE if loss.factor(2) == loss.factor(1) else ONE / N)
        if loss.atom and (value := self.pieces.facts(loss.atom).value):
            return factor * ops.total(value(R))
        if not loss.built_in or loss.of_residuals:
            return self._whole("loss", loss.total(self.moving["η"], y, None), "the loss")
        if not loss.has_mean:
            return factor * ops.total(called(ops.POSITIVE(1 - Y * ETA), "the hinge"))
        return factor * ops.total((SOFTPLUS if loss.classifies else ops.EXP)(ETA) - Y * ETA)

    def _sides(self) -> Iterator[Expr]:
        if self.model.constraints is None:
            return
        plain = penalized_twin(self.model)
        for name, each in side_constraints(plain, self.w).items():
            sign = EQUAL if isinstance(each, cp.constraints.Equality) else AT_MOST
            yield sign(self._whole(f"{name}(w)", each.expr), 0)


class _Case:
    """Whether a problem has this answer."""

    def __init__(self, written: _WrittenProgram, answer: Answer, solver: MutantSolver) -> None:
        self.written, self.trial, self.solver = written, written.trial, solver
        self.x = np.append(answer.coef, self.trial.intercept(answer))
        self.size = max(self.trial.size(answer.coef), self.trial.unit / 4)

    @functools.cached_property
    def _points(self) -> list[Values]:
        """The answer itself, and then the points beside it."""
        trial, x = self.trial, self.x
        # Each moves the predictions about their mean, as the best intercept would.
        level = trial.model.intercept * trial.means
        moves = np.diag(_STEP * self.size / np.where(trial.spreads > 0, trial.spreads, np.inf))
        moves = np.vstack([_STEP * x[:-1], (trial.truth.coef - x[:-1]) / 10, moves])
        moves = np.c_[moves, -moves @ level]
        return [self.written.at(x + move) for move in (0 * x, *moves, *-moves)]

    def beside(self, tree: Expr) -> float:
        objective, *conditions = parts(tree)

        def excesses(at: Values) -> Array:
            return np.array([np.max(evaluate(each, at)) for each in conditions])

        here, *others = self._points
        value, own = float(evaluate(objective, here)), excesses(here)
        sides = [max(np.abs(evaluate(arg, here)).max() for arg in parts(c)) for c in conditions]
        if not (np.isfinite(value) and np.all(own <= _STEP * np.maximum(sides, self.size))):
            return np.inf
        # The objective may be 0 but for a solver's error, so a point beside it gives the scale too.
        gain = _BETTER * max(abs(value), abs(evaluate(objective, others[-1])))
        better = (at for at in others if evaluate(objective, at) < value - gain)
        return np.inf if any(np.all(excesses(at) <= np.maximum(own, 0)) for at in better) else 0.0

    def solved(self, tree: Expr) -> float:
        written = self.written
        reached = float(evaluate(parts(tree)[0], written.at(self.x)))
        written.w.value = None  # a mutant without w must not leave the answer standing there
        least = self.solver.optimum(written.fixed | written.moving, tree)
        if written.w.value is None:
            return np.inf
        # The intercept need not be unique, so it is judged by the objective.
        if not reached - least <= _STEP * abs(least) + CLOSE * self.size**2 < np.inf:
            return np.inf
        return self.trial.size(written.w.value - self.x[:-1]) / (2 * CLOSE * self.size)


def _written(trials: Sequence[Trial], landmarks: Sequence[float]) -> list[_WrittenProgram]:
    model = trials[0].model
    if kernel_of(model) is not None or getattr(model, "nu", None):
        return []
    if np.ndim(getattr(model, "l2", 0.0)):  # λ₂ is no one number to write a formula in
        return []
    y = trials[0].data.y
    if y.dtype.names or loss_of(model).is_latent(y):  # the loss is no formula in η and y
        return []
    convex = isinstance(model, Margin) or model.penalty.convex
    return [_WrittenProgram(trial, landmarks) for trial in trials if convex]


def _forms(
    every: Sequence[_WrittenProgram], cases: Sequence[Case], solver: MutantSolver
) -> list[WrittenForm]:
    if not every:
        return []
    true = [_Case(each, each.trial.truth, solver).solved for each in every[:_VETTED]]
    forms = form_of(every[0].trees, every[0].fixed, cases, true, meanings=every[0].meanings)
    # A usual penalty with some change to it could be anything.
    return [form._replace(costly=True, mutable=not form.slip) for form in forms]


def program_forms(attempts: Sequence[Attempt], landmarks: Sequence[float]) -> list[WrittenForm]:
    every, solver = _written([trial for trial, _ in attempts], landmarks), MutantSolver()
    yours = [
        _Case(each, answer, solver) for each, (_, answer) in zip(every, attempts, strict=False)
    ]
    return _forms(
        every, [*(case.beside for case in yours), *(case.solved for case in yours)], solver
    )


def problem_with_values(trials: Sequence[Trial], values: Array, slacks: Array) -> Slip | None:
    """A mutant of the model that has these optimal values, as its dual then has too."""
    every, solver = _written(trials, ()), MutantSolver()

    def misfit(k: int, tree: Expr) -> float:
        reached = solver.optimum(every[k].fixed | every[k].moving, tree)
        return 0.0 if reached == values[k] else (reached - values[k]) / slacks[k]

    cases = [functools.partial(misfit, k) for k in range(len(every))]
    return find_slip(_forms(every, cases, solver), thorough=False)


def formulas_of_program(attempts: Sequence[Attempt], landmarks: Sequence[float]) -> str:
    """For a slip that is already named, the problem that was solved above the right one."""
    if attempts[0][0].data.k > 1:  # the formulas are those of a vector
        return ""
    slip = find_slip(program_forms(attempts[:_SHOWN], landmarks), thorough=False)
    return slip.formulas if slip else ""
