"""A penalty or a loss, as a function of one vector that is ready to be derived."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import cvxpy as cp
import numpy as np

from convexreg.composite import Composite
from convexreg.core.arrays import Array
from convexreg.core.errors import NotApplicableError
from convexreg.core.formula import Formula
from convexreg.cvx.lifting import lifted
from convexreg.cvx.reader.samples import USUAL_LENGTH
from convexreg.derivations import parts, samples
from convexreg.derivations.lagrange import Primal
from convexreg.derivations.lowering import Lowering
from convexreg.families.plain.problem import PlainProblem
from convexreg.losses import Loss
from convexreg.penalties.base import Built, Penalty
from convexreg.symbolic.expressions import ZERO
from convexreg.symbolic.layout import prose
from convexreg.symbolic.names import Names
from convexreg.symbolic.writing import relation, written

PROX = Formula("prox(v)", r"\operatorname{prox}(v)")


class Subject(NamedTuple):
    terms: Composite
    build: Callable[[cp.Variable], Built]  # its CVXPY side, to check against
    size: int
    argument: str  # the letter of its variable
    letter: Formula
    names: Names
    notes: list[Formula]
    primal: Any = None  # of a function of a matrix, which is read from its CVXPY side


def of_penalty(penalty: Penalty, size: int | None) -> Subject:
    if not penalty.convex:
        raise NotApplicableError(
            f"{penalty.label} is not convex, so it has no subdifferential in the usual sense, and "
            "its prox can have two values. derive takes convex penalties."
        )
    p, notes = size or penalty.sample().p or USUAL_LENGTH, []
    _check_convex(f"The penalty {penalty.label}", *penalty.build(cp.Variable(p)))
    terms = functools.partial(parts.penalty_terms, penalty)
    if not (size or penalty.size) and _differ(terms, p, 2 * p):
        notes.append(samples.written_for(p))
    return Subject(terms(p), penalty.build, p, "w", Formula("P", "P"), Names(), notes)


def of_matrix_penalty(penalty: Penalty, shape: tuple[int, int]) -> Subject:
    from convexreg.derivations.plain.transcription import Transcription  # it loads every atom

    def build(entries: cp.Expression) -> Built:
        return penalty.build(cp.reshape(entries, shape, order="C"))

    value, constraints = penalty.build(W := cp.Variable(shape, name="W"))
    _check_convex(f"The penalty {penalty.label}", value, constraints)
    source = Transcription(PlainProblem(cp.Problem(cp.Minimize(value), constraints)))
    primal = source.primal
    primal.w = cast(Any, source.tree(W))
    notes = [
        prose("This is written for a @ of {} rows and {} columns.".format(*shape), primal.w.name)
    ]
    return Subject(
        penalty.at(shape), build, W.size, "W", Formula("P", "P"), primal.names, notes, primal
    )


def of_loss(loss: Loss, size: int | None) -> list[Subject]:
    """For each kind of response that it takes, the widest first."""
    if loss.of_classes:
        return [_of_one_row(loss, max(size or 5, 2))]
    n = max(size or USUAL_LENGTH, 1 if loss.of_residuals else USUAL_LENGTH)  # y must vary
    if loss.of_risk_sets:
        raise NotApplicableError(
            f"{loss!r} ties the rows of each risk set together, so it has no prox or conjugate "
            f"without data. Derive a model with it, such as cr.lasso(loss={loss!r})."
        )
    if loss.classifies:
        sentence = "This is for the label 1. For the other label, put @ in place of @."
        note = prose(sentence, Formula("−η", r"-\eta"), Formula("η", r"\eta"))
        return [_on_responses(loss, np.ones(n), [note])]
    if loss.of_residuals:
        subject = _on_responses(loss, np.ones(n), [])
        if not size and _differ(lambda n: parts.loss_terms(loss, *np.ones((2, n))), n, 2 * n):
            subject.notes.append(samples.written_for(n, "rows"))
        return [subject]

    def of_y(y: Array) -> Composite:
        return parts.loss_terms(loss, y, np.ones(len(y)))

    found, errors = [], []
    for responses, made in samples.RESPONSES.items():
        y = made(np.linspace(-3.9, 4.3, n))
        try:
            loss.check(y)
            subject = _on_responses(loss, y, [] if loss.built_in else samples.assumed(responses))
            if _differ(of_y, y, made(np.linspace(-0.7, 9.2, n))):
                raise NotApplicableError(
                    f"The loss {loss.label} works out a number from all the responses, as y.std() "
                    "does, so it has no formulas without data. Put your number in its place, or "
                    "derive a model with this loss."
                )
        except ValueError as error:
            errors.append(error)
            continue
        if not size and _differ(of_y, y, np.tile(y, 2)):
            subject.notes.append(samples.written_for(n, "rows"))
        found.append(subject)
    if not found:
        raise errors[0]
    return found


def _of_one_row(loss: Loss, classes: int) -> Subject:
    y, names = np.eye(1, classes), Names(of_data=True)
    names.data("y", y[0])

    def build(eta: cp.Variable) -> Built:
        return loss.total_at(cp.reshape(eta, y.shape, order="C"), y, None), []

    sentence = "This is for one row. @ has an entry for each class, and @ is 1 at the row's own."
    note = prose(sentence, Formula("η", r"\eta"), Formula("y", "y"))
    return Subject(
        loss.terms(y, np.ones(1)), build, classes, "η", Formula("ℓ", r"\ell"), names, [note]
    )


def _on_responses(loss: Loss, y: Array, notes: list[Formula]) -> Subject:
    n, names = len(y), Names(of_data=not loss.of_residuals)
    names.data("y", y)
    if is_mean := parts.is_mean(loss):
        notes.append(prose("This is the loss before it is divided by the number of rows."))

    def build(given: cp.Variable) -> Built:
        (total,), constraints = lifted([loss.total_at(given, y, None)])
        return total * (n if is_mean else 1), constraints

    _check_convex(f"The loss {loss.label}", *build(cp.Variable(n)))
    terms, argument = parts.loss_terms(loss, y, np.ones(n)), "r" if loss.of_residuals else "η"
    return Subject(terms, build, n, argument, Formula("ℓ", r"\ell"), names, notes)


def prox_of(v: Formula) -> Formula:
    return Formula("prox(@)", r"\operatorname{prox}(@)").of(v)


def conventions(
    letter: Formula, w: Formula, of_vector: bool = True, of_matrix: bool = False
) -> Formula:
    call, (v, slope) = (
        letter + "(" + w + ")",
        (Formula(x, x) for x in ("VZ" if of_matrix else "vz")),
    )
    square, z = Formula("(@ − v)²", "(@ - v)^2"), Formula("z", "z ")
    if of_vector:
        square, z = Formula("‖@ − v‖²", r"\|@ - v\|^2"), Formula("zᵀ", r"z^\top ")
    gain = z + w
    if of_matrix:
        square = Formula("‖@ − V‖_F²", r"\|@ - V\|_F^2")
        gain = Formula("tr(Zᵀ@)", r"\operatorname{tr}(Z^\top @)").of(w)
    minimized = Formula("½@ + t@", r"\tfrac12 @ + t @").of(square.of(w), call)
    gain = Formula("@ − @", "@ - @").of(gain, call)
    sentence = "@ is the point that minimizes @, and @ is the supremum of @."
    return prose(sentence, prox_of(v), minimized, letter + Formula("*(@)", "^*(@)").of(slope), gain)


def _check_convex(what: str, expression: cp.Expression, constraints: list[cp.Constraint]) -> None:
    if not (expression.is_convex() and all(each.is_dcp() for each in constraints)):
        raise ValueError(
            f"{what} is not convex by CVXPY's rules, so nothing can be derived from it. Write it "
            "with convex functions, such as cp.norm1 and cp.square."
        )


def _differ(terms: Callable[[Any], Composite], first: Any, second: Any) -> bool:
    """Whether the function is written differently for two lengths, or two vectors of responses."""

    def wording(given: Any) -> tuple[str, list[Formula]]:
        names = Names(of_data=np.ndim(given) > 0)
        size = names.data("y", given).size if names.of_data else given
        primal = Primal(names, names.symbol("w", size, "j"), ZERO)
        value = Lowering(primal, terms(given), primal.w).function()
        stated = [relation(each.relation).text for each in primal.constraints]
        return " ".join([written(value).text, *stated]), names.legend

    try:
        return wording(first) != wording(second)
    except ValueError:  # it does not fit the second
        return False
