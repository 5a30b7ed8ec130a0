"""Each family's primal, written in the algebra as it stands on the slide."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from convexreg.atoms.absolute import Absolute
from convexreg.atoms.max_norm import MaxNorm
from convexreg.atoms.square import Square
from convexreg.composite import Composite
from convexreg.core.arrays import dense
from convexreg.core.data import Dataset
from convexreg.core.errors import NotApplicableError
from convexreg.core.form import Form
from convexreg.core.formula import Formula
from convexreg.core.model import Model
from convexreg.core.responses import apart
from convexreg.derivations import parts
from convexreg.derivations.lagrange import Primal
from convexreg.derivations.lowering import Lowering
from convexreg.families.regularized.literal import dantzig_weights
from convexreg.losses import Loss
from convexreg.penalties.elementwise import on_each
from convexreg.symbolic.expressions import (
    ONE,
    ZERO,
    Expr,
    Relation,
    Symbol,
    matmul,
    parameter,
    terms,
    times,
)
from convexreg.symbolic.facts.record import Unknown, applied
from convexreg.symbolic.layout import prose
from convexreg.symbolic.names import RESERVED, Names, Parameters
from convexreg.symbolic.operations import total, transposed
from convexreg.symbolic.writing import written
from convexreg.verbs import task_for

FAR = 1e3  # a function that is finite at ±FAR and at 0 is taken to have no restricted domain


class FromTheData(NamedTuple):
    """What changes from one set of data to another, and so is written as a letter."""

    numbers: Mapping[int, float] | None = None  # as `Names` takes them
    parts: tuple[str, ...] = ()  # those of the model whose very form changes
    parameters: Parameters = Parameters()


UNKNOWN = {
    "penalty": Unknown("@ is the penalty, whose form depends on the data"),
    "loss": Unknown("@ is the loss, whose form depends on the data"),
    "constraints": Unknown(
        "@ is 0 where the constraints from the data hold, and infinite elsewhere"
    ),
}


class ModelSymbols:
    """The letters that every model starts from. Rows of weight 0 are left out."""

    def __init__(
        self, model: Any, data: Dataset, counted: np.ndarray, kernel: bool, letters: FromTheData
    ) -> None:
        self.data, self.names = data, (names := Names(varying=letters.numbers))
        names.declare(letters.parameters, RESERVED + "δ" * hasattr(model, "delta"))
        self.unknown = {part: UNKNOWN[part] for part in letters.parts}
        self.responses, offset = apart(data.y)
        y = np.where(self.responses > 0, 1.0, -1.0) if model.classifies else self.responses
        self.y = ZERO if y.dtype.names else names.data("y", y)  # times show only in the risk sets
        self.weights = ONE if data.weights is None else names.data("ω", data.weights)
        self.n = names.n = parameter(Symbol(Formula("n", "n"), value=data.n))
        w = names.symbol("w", data.p, "j")
        self.X = X = names.symbol("Φ" if kernel else "X", data.rows, "ij", data.X)
        self.fit = matmul(X, w) + (names.symbol("b") if model.intercept else ZERO)
        self.offset = ZERO if offset is None else names.data("o", offset)
        self.fit += self.offset
        self.primal = Primal(names, w, ZERO, X=X, kernel=kernel, rows=counted)
        self.squares = total(applied(Square(), names, [w]))
        if model.classifies:
            labelled = Formula("yᵢ = ±1", r"y_i = \pm 1")
            self.primal.remarks.append(prose("The labels are written @.", labelled))
        if data.weights is not None:
            names.explain(prose("@ holds the sample weights", written(self.weights)))

    def rows(self, letter: str) -> Symbol:
        return self.names.symbol(letter, self.data.rows, "i")

    def residuals(self) -> Symbol:
        r = self.rows("r")
        self.primal.require(Relation(r, "=", self.y - self.fit), "u", kept=True)
        return r

    def loss(self, loss: Loss) -> Expr:
        if loss.of_residuals:
            argument = self.residuals()
        else:
            argument = self.rows("η")
            self.primal.require(Relation(self.fit, "=", argument), "u", kept=True)
        function = self._part("loss", parts.loss_terms(loss, self.responses, self.data.u), argument)
        is_mean = parts.is_mean(loss) and "loss" not in self.unknown
        return function / self.n if is_mean else function

    def penalty(self, terms: Composite) -> Expr:
        return self._part("penalty", terms, self.primal.w)

    def _part(self, name: str, terms: Composite, x: Symbol) -> Expr:
        if name in self.unknown:
            terms = parts.as_one_term(self.unknown[name], x.size)
        return Lowering(self.primal, terms, x).function()

    def with_side_constraints(self, model: Any) -> Primal:
        if model.constraints is not None:
            sides = parts.side_terms(model, self.data.p)
            self.primal.objective += self._part("constraints", sides, self.primal.w)
        return self.primal

    def add_penalty(self, penalty: Expr, form: Form, subscript: str = "") -> None:
        """Adds λ·penalty, or the budget penalty ≤ s."""
        primal = self.primal
        if form.budgeted:
            budget = Relation(penalty, "≤", self.names.number("s", form.level))
            primal.budget_multiplier = primal.require(budget, "λ", kept=True)
        elif form.level:
            primal.objective += times(self.names.number("λ", form.level, subscript), penalty)


def _on_columns(task: Any, letters: FromTheData) -> ModelSymbols:
    counted = task.data.u > 0
    return ModelSymbols(
        task.model, task.data.take(np.flatnonzero(counted)), counted, False, letters
    )


def regularized(task: Any, letters: FromTheData) -> Primal:
    model, symbols = task.model, _on_columns(task, letters)
    primal = symbols.primal
    primal.objective = symbols.loss(model.loss)
    if np.ndim(model.l2):
        squares = Composite(on_each(Square(), task.data.p, model.l2), task.data.p)
        primal.objective += Lowering(primal, squares, primal.w).function()
    elif model.l2:
        primal.objective += times(symbols.names.number("λ", model.l2, "2"), symbols.squares)
    penalty = parts.penalty_terms(model.penalty, task.data.p)
    if model.form.budgeted or model.form.level:
        symbols.add_penalty(symbols.penalty(penalty), model.form, "1" if np.any(model.l2) else "")
    elif not all(map(_is_finite, penalty.terms)):
        primal.require(
            Relation(symbols.penalty(penalty), "≤", symbols.names.symbol("t")), kept=True
        )
        primal.remarks.append(prose("With a weight of 0 the penalty only has to be finite."))
    return symbols.with_side_constraints(model)


def third_form(task: Any, letters: FromTheData) -> Primal:
    model, symbols = task.model, _on_columns(task, letters)
    primal, terms = (
        symbols.primal,
        parts.loss_terms(model.loss, symbols.responses, symbols.data.u).terms,
    )
    # A sum of squares that is at most 0 has no multiplier, while its equations do.
    if not model.delta and model.loss.atom and all(term.atom.definite for term in terms):
        primal.require(Relation(symbols.fit, "=", symbols.y), "u", kept=True)
        primal.remarks.append(prose("The loss may be no more than 0, so the fit is exact."))
    else:
        delta = symbols.names.number(
            "δ", model.delta
        )  # before the loss, which may want that letter
        limit = Relation(symbols.loss(model.loss), "≤", delta)
        primal.budget_multiplier = primal.require(limit, kept=True)
    primal.objective = symbols.penalty(parts.penalty_terms(model.penalty, task.data.p))
    return symbols.with_side_constraints(model)


def dantzig(task: Any, letters: FromTheData) -> Primal:
    """On centred columns the intercept drops out, and the dual has one variable."""
    symbols = _on_columns(task, letters)
    primal, data, X = symbols.primal, symbols.data, symbols.X
    if task.model.intercept:
        centred = dense(data.X) - data.X.T @ data.u / data.n
        primal.X = X = Symbol(Formula("X̃", r"\tilde{X}"), X.size, centred, X.index)
        residuals = written(symbols.y - symbols.offset - matmul(symbols.X, primal.w))
        mean = "mean" if data.weights is None else "weighted mean"
        sentence = f"@ is @ less each column's {mean}, and the intercept is the {mean} of @."
        primal.remarks.append(prose(sentence, X.name, symbols.X.name, residuals))
    primal.objective = total(applied(Absolute(), symbols.names, [primal.w]))
    r = times(symbols.weights, symbols.y - symbols.offset - matmul(X, primal.w))
    correlations = matmul(transposed(X), r)
    if np.any((weights := dantzig_weights(task.twin.model, data.p)) != 1):
        d = symbols.names.symbol("d", data.p, "j", weights)
        lam = symbols.names.number("λ", task.model.lam)
        sentence = "@ holds each column's standard deviation or 1, and 0 for an unpenalized one"
        symbols.names.explain(prose(sentence, written(d)))
        primal.objective = total(times(d, applied(Absolute(), symbols.names, [primal.w])))
        sizes = applied(Absolute(), symbols.names, [correlations])
        primal.require(Relation(sizes, "≤", times(lam, d)))
        return primal
    largest = applied(MaxNorm(), symbols.names, [correlations], (tuple(range(correlations.size)),))
    primal.require(Relation(largest, "≤", symbols.names.number("λ", task.model.lam)))
    return primal


def _is_finite(term: Any) -> bool:
    with np.errstate(all="ignore"):
        probes = [term.atom.value(np.full(term.shape, x)) for x in (-FAR, 0.0, FAR)]
    return not term.atom.indicator and (term.atom.smooth or bool(np.isfinite(probes).all()))


def _on_features(task: Any, letters: FromTheData) -> ModelSymbols:
    if reason := task.too_large():
        raise NotApplicableError(f"This dual cannot be written out: {reason}.")
    task.space.validate()
    data = Dataset(task.space.plain_features, task.kept.y, task.kept.weights)
    return ModelSymbols(task.model, data, task.data.u > 0, task.model.kernel is not None, letters)


def kernel_ridge(task: Any, letters: FromTheData) -> Primal:
    symbols = _on_features(task, letters)
    symbols.primal.objective = total(
        times(symbols.weights, applied(Square(), symbols.names, [symbols.residuals()]))
    )
    if not (task.model.form.budgeted or task.model.form.level):
        raise NotApplicableError(
            "At lam=0 kernel ridge is least squares on the features, and its dual has no βᵀKβ. "
            "Give a positive lam."
        )
    symbols.add_penalty(symbols.squares, task.model.form)
    return symbols.primal


def margin(task: Any, letters: FromTheData) -> Primal:
    model, symbols = task.model, _on_features(task, letters)
    primal, names, y, fit = symbols.primal, symbols.names, symbols.y, symbols.fit
    xi: Expr = ZERO if model.C is None else symbols.rows("ξ")
    cost = total(times(symbols.weights, xi)) if terms(xi) else ZERO
    signed = list(terms(xi))
    if model.classifies:
        alpha = primal.require(Relation(times(y, fit), "≥", ONE - xi), "α", kept=True)
        primal.shorthand = symbols.rows("β"), times(y, alpha)
    else:
        epsilon = names.symbol("ε") if model.nu else names.number("ε", model.epsilon)
        if model.nu:
            cost += times(times(symbols.n, names.number("ν", model.nu)), epsilon)
            signed += terms(epsilon)
        lower = primal.require(Relation(fit, "≥", y - epsilon - xi), "α", kept=True)
        upper = primal.require(Relation(fit, "≤", y + epsilon + xi), "α*", kept=True)
        primal.shorthand = symbols.rows("β"), lower - upper
    for _, variable in signed:
        primal.require(Relation(variable, "≥", ZERO))
    primal.objective = symbols.squares * 0.5
    if model.C is not None:
        primal.objective += times(names.number("C", model.C), cost)
    return primal


STATEMENTS: dict[str, Callable[[Any, FromTheData], Primal]] = {
    "regularized": regularized,
    "residual": third_form,
    "dantzig": dantzig,
    "margin": margin,
    "kernel_ridge": kernel_ridge,
}
_LOCAL = (
    "is not one problem: at each query point x₀ it is least squares with the sample weights "
    "K(x₀, xᵢ). derive(cr.least_squares(), weighted=True) derives that problem"
)
_NOT_CONVEX = (
    "is not convex. Its dual's value can lie below the primal's, and a point that meets the KKT "
    "conditions need not be optimal. solve() bounds it by branch and bound, and cr.lasso() is its "
    "convex relative"
)
REFUSALS = {"local": _LOCAL, "nonconvex": _NOT_CONVEX}


def check_derivable(model: Model) -> None:
    if reason := REFUSALS.get(model.family):
        raise NotApplicableError(f"There is no dual to derive, because {model!r} {reason}.")


def primal_of(model: Model, data: Dataset, letters: FromTheData | None = None) -> Primal:
    check_derivable(model)
    task = task_for(model, data)
    return STATEMENTS[task.model.family](task, letters or FromTheData())
