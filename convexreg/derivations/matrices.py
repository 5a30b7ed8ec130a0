"""The derivation of a model with several responses, in which matrices stay matrices.

The model is written as a CVXPY problem in the letters X, Y, W and b, and derived as any other.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array, dense
from convexreg.core.data import Dataset
from convexreg.core.errors import NotApplicableError
from convexreg.core.formula import Formula
from convexreg.core.y_readers import class_indicators
from convexreg.cvx.lifting import lifted
from convexreg.cvx.tree import rewrite
from convexreg.derivations import parts
from convexreg.derivations.plain import derivation as plain
from convexreg.derivations.results import DualDerivation, ModelDerivation
from convexreg.derivations.samples import RESPONSES, ROWS
from convexreg.families.plain.problem import PlainProblem
from convexreg.families.regularized.literal import side_constraints_as_written
from convexreg.formulations import linear_predictor
from convexreg.losses import Loss
from convexreg.symbolic.evaluation import Builder
from convexreg.symbolic.expressions import Symbol, nodes
from convexreg.symbolic.layout import prose
from convexreg.verbs import data_for, task_for

_MEANINGS = {
    "X": "@ has a row for each observation",
    "ω": "@ holds the sample weights",
    "n": "@ counts the rows, each by its weight if it has one",
    "D": "@ scales the rows of W and leaves out those of unpenalized columns, as the model asks",
}
_TILT = "tilt"


def of_model(model: Any, shape: tuple[int, int], weighted: bool) -> ModelDerivation:
    if model.family != "regularized" or {*model.without_labels().unbuilt} - {"columns"}:
        raise NotApplicableError(
            "With several responses, derive takes a convex model with a λ or a budget s, none of "
            f"whose parts comes from the data; got {model!r}. Derive it for one response, or "
            "derive the problem that cr.formulate gives on your data."
        )
    stand_in = model.without_labels().replace(basis=None)
    meanings = _MEANINGS | {"Y": f"@ has {_columns_of_y(model)}"}
    first, second = (_sample(stand_in, shape, weighted, rows) for rows in (ROWS, ROWS + 2))
    found = plain.of_problem(_lettered(stand_in, first), meanings)
    if str(found) != str(plain.of_problem(_lettered(stand_in, second), meanings)):
        raise NotApplicableError(
            f"The formulas of {model!r} hold numbers that change with the data, so there are none "
            "without it. Derive the problem that cr.formulate gives on your data."
        )
    shared = {field.name: getattr(found, field.name) for field in fields(DualDerivation)}
    sentence = "@ has a row for each feature and a column for each column of @. Here it is {} × {}."
    note = prose(sentence.format(*shape), Formula("W", "W"), Formula("Y", "Y"))
    shared["_notes"] = [note, *found._notes]
    return ModelDerivation(**shared, _on_data=functools.partial(_on_data, model))


def _columns_of_y(model: Any) -> str:
    if model.loss.of_classes:
        return "a column for each class, with a 1 in the rows of that class and 0 elsewhere"
    return "a column for each response" + ", with the labels ±1" * model.classifies


def _sample(model: Any, shape: tuple[int, int], weighted: bool, rows: int) -> Dataset:
    """With enough rows that classes overlap."""
    rng, (p, k) = np.random.default_rng(0), shape
    rows += 0 if model.loss.of_residuals else 2 * p * k
    X, u = rng.standard_normal((rows, p)) + 0.3, rng.uniform(0.5, 2, rows) if weighted else None
    y = X @ rng.standard_normal(shape) / np.sqrt(p) + 2 * rng.standard_normal((rows, k))
    if model.loss.of_classes:
        y, names, classes = class_indicators(np.r_[:k, y[k:].argmax(axis=1)], rows)
        return Dataset(X, y, u, response_names=names, classes=classes)
    if model.classifies:
        return Dataset(X, np.sign(y), u)
    return Dataset(X, 3 * y if model.loss.of_residuals else RESPONSES["positive"](y), u)


def _lettered(model: Any, data: Dataset, tilted: bool = False) -> cp.Problem:
    """`tilted` takes tr(TᵀW) off the objective, with T = 0."""
    task = task_for(model, data)
    data, built, loss = task.data.counted(), task.model, model.loss
    if data.y.dtype.names or (model.classifies and np.any(data.y % 1)):
        raise NotApplicableError(
            "This dual is written for no offset, and for labels rather than shares. Derive the "
            "problem that cr.formulate gives on your data."
        )
    y = np.where(data.y > 0, 1.0, -1.0) if model.classifies else data.y
    W, Y = cp.Variable(data.shape, name="W"), cp.Constant(y, name="Y")
    eta = linear_predictor(cp.Constant(dense(data.X), name="X"), W, model.intercept)
    # The base class has a term for each entry, where a subclass may have a quicker form.
    total = Loss.total_at(loss, Y - eta if loss.of_residuals else eta, y, data.weights)
    if loss.of_classes and loss.built_in and data.weights is None:  # as it stands in books
        total = cp.sum(cp.log_sum_exp(eta, axis=1)) - cp.sum(cp.multiply(Y, eta))
    if parts.is_mean(loss) and loss.built_in:
        whole = Loss.total_at(loss.replace(mean=False), Y - eta, y, data.weights)
        total = whole / _number("n", data.n)
    known = [Y] if data.weights is None else [Y, cp.Constant(data.weights, name="ω")]
    (total,), own = lifted(rewrite([total], functools.partial(_by_its_letter, known)))
    seen, penalty = W, built.penalty
    if "columns" in model.unbuilt:
        seen, penalty = cp.Constant(dense(penalty.matrix), name="D") @ W, penalty.penalty
    value, stated = penalty.build(seen)
    conditions = [*own, *stated, *side_constraints_as_written(built, W).values()]
    if model.l2:
        total += _number("lambda_2", model.l2) * cp.sum_squares(seen)
    if model.form.budgeted:
        conditions.insert(0, value <= _number("s", model.s))
    elif model.lam:
        total += _number("lambda_1" if model.l2 else "lambda", model.lam) * value
    if tilted:
        total -= cp.sum(cp.multiply(cp.Parameter(W.shape, _TILT, np.zeros(W.shape)), W))
    return cp.Problem(cp.Minimize(total), conditions)


def _number(name: str, value: float) -> cp.Parameter:
    return cp.Parameter(name=name, value=value, nonneg=True)


def _by_its_letter(known: list[cp.Constant], node: Any) -> Any:
    for letter in known if isinstance(node, cp.Constant) else ():
        for same, sign in (letter, 1), (-letter, -1):
            if np.array_equal(node.value, sign * letter.value):
                return same
    return node


def _on_data(model: Any, *given: Any) -> tuple[cp.Problem, Callable[[], Array]]:
    """The optimum falls with T at the rate W. So in the dual, W is the multiplier of T = 0."""
    data = data_for(model, *given)
    if data.k == 1:
        raise ValueError("This derivation is for several responses, but y has one. Give them all.")
    working = plain.dualized(PlainProblem(_lettered(model, data, tilted=True)))[1]
    build = Builder()
    for symbol in nodes(working.tidy.objective, *working.tidy.constraints):
        if isinstance(symbol, Symbol) and symbol.name.text == _TILT:
            build.built[symbol] = build(replace(symbol, value=None))
            T = build.built[symbol]
    build.needed.append(held := T == 0)

    def recover() -> Array:
        if held.dual_value is None:
            raise ValueError("The dual has no solution yet. Call problem.solve(), then recover().")
        return 0.0 - np.reshape(held.dual_value, (-1, data.k))

    return plain.dual_of(working, build), recover
