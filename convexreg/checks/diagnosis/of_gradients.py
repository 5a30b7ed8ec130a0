"""The search for a slip in a gradient."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from convexreg.checks.diagnosis.mutations import called
from convexreg.checks.diagnosis.of_problems import EXACT, in_place_of
from convexreg.checks.diagnosis.pieces import ETA, N, Pieces, R, W, X, Y, usual_penalties
from convexreg.checks.diagnosis.search import find_slip, form_of, matching, simplest
from convexreg.checks.terms import GradientProbe, Terms
from convexreg.losses.on_data import LossOnData
from convexreg.symbolic import operations as ops
from convexreg.symbolic.expressions import ONE, STATEMENT, ZERO, Expr, Symbol, added
from convexreg.symbolic.names import blank, blank_number
from convexreg.symbolic.rewriting import substituted
from convexreg.symbolic.statements import steps

B = blank("b", "", 1)
_UNWRITTEN = blank("∇penalty", "")  # stands for a slope that has no formula here
_PAIR = ops.on_whole("dw = @0,  db = @1", "dw = @0, db = @1", np.append, None, level=STATEMENT)
_MEANINGS = {"s": "s holds the labels as −1 and 1"}
_LABELS = "it is the formula for the labels {}, but y holds {}"
LOSS, PENALTY = "the loss term", "the penalty term"


class _WrittenGradient:
    """The gradient on one problem, in each way of writing the slope of the loss."""

    def __init__(self, terms: Terms, landmarks: Sequence[float]) -> None:
        self.trial, model, data = terms.trial, terms.trial.model, terms.trial.data
        self.pieces = pieces = Pieces(data.p)
        pieces.values = terms.parameters | pieces.values
        pieces.values |= {"X": data.X, "y": data.y, "n": data.n}
        for parameter, penalty in terms.penalties:
            pieces.add_penalty(penalty, blank_number(parameter) if parameter else ONE, landmarks)
        slopes = pieces.slopes(W)
        if not pieces.complete:
            slopes = [_UNWRITTEN]
        self.on_w = called(added(slopes), PENALTY) if slopes else ZERO
        self.lam = next((blank_number(name) for name, _ in terms.penalties if name), ONE)
        self.on_b = ONE if model.intercept else ZERO

    def trees(self, loss: Any) -> Iterator[tuple[Expr, str]]:
        for name, value, factor, slope, slip in self._loss_slopes(loss):
            in_w = called(factor * (ops.transposed(X) @ slope), LOSS)
            in_b = called(self.on_b * factor * ops.TOTAL(slope), "db")
            whole = called(_PAIR(in_w + self.on_w, in_b), "the whole gradient")
            yield steps(name, value, whole), slip
            if name == ETA and not slip:  # written out, so that a bracket around Xw + b can stray
                yield substituted(whole, {name: value}), ""
            if self.on_w != ZERO and self.pieces.complete and not slip:
                stray = in_b + added(self.pieces.slopes(B))
                shortcut = _PAIR(in_w + self.on_w, stray)
                yield steps(name, value, shortcut), "the intercept is penalized"

    def in_place_of_the_slope(self) -> Iterator[tuple[Expr, str]]:
        """What people put for the penalty's slope."""
        for P, other in usual_penalties().items():
            yield self.lam * added(other.slopes(W)), f"it has the slope of {P}, not of this penalty"
        if own := self.pieces.terms(W):
            each = (x.weight * x.facts.value(x.argument(W)) for x in self.pieces.pieces)
            for value in added(own), added(each):
                yield value, "the penalty is not differentiated"

    def _loss_slopes(self, loss: Any) -> Iterator[tuple[Symbol, Expr, Expr, Expr, str]]:
        """What the loss is a function of and how that is made, a factor, the slope and any slip."""
        name, data, eta = self.pieces.name, self.trial.data, X @ W + self.on_b * B
        factor = loss.factor(1) * (ONE if loss.factor(2) == loss.factor(1) else ONE / N)
        factor = factor * (blank_number("C") if "C" in self.pieces.values else ONE)
        if loss.atom and (slope := self.pieces.facts(loss.atom).slope):
            inner = slope(R)
            if loss.is_squared:
                factor, inner = 2 * factor, called(R, LOSS)
            yield R, Y - X @ W - self.on_b * B, -factor, inner, ""
            value = self.pieces.facts(loss.atom).value(R) / (2 if loss.is_squared else 1)
            yield R, Y - X @ W - self.on_b * B, -factor, value, "the loss is not differentiated"
        elif not (
            loss.of_residuals or loss.of_risk_sets
        ):  # only those that give the true gradient are kept
            signed = np.isin(data.y, (-1, 1)).all()
            sides = Y if signed else name("s", np.where(data.y > 0, 1.0, -1.0), "i")
            codings = ("0 and 1", "−1 and 1")[:: 1 if signed else -1]
            swapped = _LABELS.format(*codings) * (loss.classifies == loss.has_mean)
            for slope in ops.SIGMOID(ETA) - Y, -Y * ops.SIGMOID(-(Y * ETA)):
                yield ETA, eta, factor, slope, swapped
            yield ETA, eta, -factor, sides * ops.SIGMOID(-(sides * ETA)), ""
            yield ETA, eta, -factor, sides * ops.IS_POSITIVE(1 - sides * ETA), ""
            yield ETA, eta, -factor, 2 * sides * ops.POSITIVE(1 - sides * ETA), ""
            yield ETA, eta, factor, ops.EXP(ETA) - Y, ""
        on_data = LossOnData(loss, data.y, data.u)
        if on_data.risk_sets or (
            (not loss.built_in or (loss.atom and not slope)) and on_data.rowwise
        ):
            yield ETA, eta, ONE, ops.APPLY(name("loss′", on_data.slopes), ETA), ""


def slip_in_gradient(probes: Sequence[GradientProbe], landmarks: Sequence[float]) -> str | None:
    """The slip in words, and the formulas that show it."""

    @functools.cache
    def written(terms: Terms) -> tuple[_WrittenGradient, list[tuple[Expr, str]]]:
        each = _WrittenGradient(terms, landmarks)
        return each, list(each.trees(terms.loss))

    values = [
        written(p.terms)[0].pieces.values
        | {"w": p.x[:-1], "b": p.x[-1], _UNWRITTEN.name.text: p.slopes[1:, :-1].sum(0)}
        for p in probes
    ]
    yours = [matching(at, p.yours, p.slack) for at, p in zip(values, probes, strict=True)]
    true = [matching(at, p.true, p.slack) for at, p in zip(values, probes, strict=True)]
    first, trees = written(probes[0].terms)
    forms = form_of(trees, values[0], yours, true, meanings=_MEANINGS)
    for form in [form for form in forms if not form.slip and first.on_w != ZERO][:1]:
        for other, words in first.in_place_of_the_slope():
            tree = substituted(form.tree, {first.on_w: other})
            forms.append(
                form._replace(tree=tree, slip=words, right=form.tree, mutable=False, remote=True)
            )
    slip = find_slip(forms)
    factors, effect = _factors(probes)
    if not (words := slip.words if slip else factors):
        return None
    return f"{words}.{effect}{slip.formulas if slip else ''}"


def _factors(probes: Sequence[GradientProbe]) -> tuple[str, str]:
    """A constant factor on the loss and one on the penalty, and what they do to descent."""
    parts = np.vstack([np.c_[p.slopes[0], p.slopes[1:].sum(axis=0)] / p.slack for p in probes])
    yours = np.concatenate([p.yours / p.slack for p in probes])
    best = np.linalg.lstsq(parts, yours)[0]
    loss, penalty = (simplest(k * (1 - EXACT), k * (1 + EXACT)) for k in best)
    if not (np.abs(parts @ best - yours).max() <= 1 and min(best) > EXACT):
        return "", ""
    words = f"the loss term is multiplied by {loss:g} and the penalty term by {penalty:g}"
    if loss == penalty:
        return words, f" It is {loss:g} times the gradient, so descent finds the same minimizer."
    parameters = probes[0].terms.parameters
    if len(parameters) != 1:
        return words, ""
    (name,) = parameters
    factor = loss / penalty if name == "C" else penalty / loss
    reached = in_place_of(blank_number(name), float(f"{factor:.4g}") * blank_number(name))
    return words, f" Descent along it finds what is optimal for {reached}."
