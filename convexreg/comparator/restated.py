"""The problem that the user typed, in CVXPY, made from their own functions and arguments."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.comparator.typed import (
    Typed,
    as_typed,
    evaluated,
    penalized_positions,
    powers,
    unconstructed,
)
from convexreg.core import repeats
from convexreg.core.arrays import EPS, Array, Matrix
from convexreg.core.immutable import Immutable, is_ours
from convexreg.cvx.lifting import lifted
from convexreg.cvx.tree import Node, operands, rewrite
from convexreg.losses import Squared
from convexreg.solving.cross_check import Given


class Restated:
    """`model` is spelled out. `pilot` gives the first fit of an adaptive lasso."""

    def __init__(
        self,
        model: Typed,
        data: Given,
        columns: Sequence[Any] | None,
        classes: bool,
        labels: Array | None,
        pilot: Callable[[Typed, Array], Array],
    ) -> None:
        given = model.arguments
        self.data, self.classes, self.pilot, p = data, classes, pilot, data.X.shape[1]
        self.seen = penalized_positions(given["unpenalized"], columns, p)
        self.columns = columns and [columns[j] for j in self.seen]
        self.scales = _deviations(data) if given["standardize"] else np.ones(p)
        self.w, self.b = cp.Variable((p, *data.y.shape[1:])), cp.Variable(data.y.shape[1:])
        self.subclasses: list[str] = []  # of the user's, whose constructors call ours
        self.from_data, self.labels = False, labels
        self.own: list[cp.Constraint] = []  # the constraints of the penalty
        D = sparse.diags_array(self.scales).tocsr()[self.seen]
        Dw = D @ self.w if given["standardize"] or len(self.seen) < p else self.w
        self.v = self.w if Dw is self.w else cp.Variable(Dw.shape)  # the penalty is written in v
        penalty = cp.sum(evaluated(given["penalty"], self._penalty) + cp.Constant(0.0))
        self.penalty, *self.own = _put_in([penalty, *self.own], self.v, Dw)
        self.constraints = {f"the penalty's constraint {k}": c for k, c in enumerate(self.own)}
        self.constraints |= self._side_constraints(given["constraints"])
        self.has_intercept = bool(given["intercept"])
        b = cp.vstack([self.b] * len(data.y)) if self.b.ndim else self.b
        eta = data.X @ self.w + b if self.has_intercept else data.X @ self.w
        eta = eta if data.offset is None else eta + data.offset
        self.of_loss: list[cp.Constraint] = []  # its own constraints
        self.loss = loss = self._loss(given["loss"], eta, np.arange(len(data.y)), data.u)
        if given["l2"]:
            loss += float(given["l2"]) * cp.sum_squares(Dw)
        for k, each in enumerate(self.of_loss):
            if {v.id for v in each.variables()} <= {self.w.id, self.b.id}:
                self.constraints[f"the loss's constraint {k}"] = each
        self.of_loss = [
            c for c in self.of_loss if not any(c is v for v in self.constraints.values())
        ]
        self.objective = self.penalty
        if model.name == "dantzig":
            r = cp.multiply(data.u, data.y - eta)
            self.constraints["‖Xᵀr‖∞ ≤ λ"] = cp.abs(data.X.T @ r) <= float(given["lam"]) * D.sum(0)
            self.constraints |= {"Σrᵢ = 0": cp.sum(r) == 0} if self.has_intercept else {}
        elif model.name in ("scad", "mcp"):
            self.objective = loss / (data.u.sum() if self.built_in_sum else 1) + self.penalty
        elif given["lam"] is not None:
            self.objective = loss + float(given["lam"]) * self.penalty
        elif given["s"] is not None:
            self.objective, self.constraints["P(w) ≤ s"] = loss, self.penalty <= float(given["s"])
        else:
            self.constraints["loss ≤ δ"] = loss <= float(given["delta"])

    def loss_at(self, coef: Array, intercept: Any) -> list[Any]:
        """The loss and its own constraints, as functions of its own variables alone."""
        at_coef = _put_in([self.loss, *self.of_loss], self.w, cp.Constant(coef))
        return _put_in(at_coef, self.b, cp.Constant(intercept))

    def _penalty(self, part: Any) -> Any:
        name, given = part[:2] if isinstance(part, Typed) else (None, {})
        if name == "FromData":
            return evaluated(
                self._built(part, rows_over(self.data.X, self.scales)[:, self.seen])[0],
                self._penalty,
            )
        if name == "Adaptive":
            costs = 1 / np.abs(self.pilot(given["pilot"], self.scales)[self.seen]) ** float(
                given["gamma"]
            )
            if len(held := np.argwhere(np.isinf(costs))):
                self.own.append(self.v[tuple(held.T)] == 0)
            return cp.sum(cp.multiply(np.nan_to_num(costs, posinf=0), cp.abs(self.v)))
        if name == "ConcavePower":
            return powers(self.v, given["q"])
        if name == "Penalty":
            written = given["expression"](self.v, **given["parameters"] or {})
        else:
            function = self._function(entry := unconstructed(part, self.columns))
            if self.v.ndim > 1 and not getattr(entry, "takes_matrix", True):
                return sum(self._stated(function(self.v[:, k])) for k in range(self.v.shape[1]))
            written = function(self.v)
        return self._stated(written)

    def _stated(self, written: Any) -> Any:
        """The value of what a penalty returned. Its constraints join `own`."""
        value, stated = written if isinstance(written, tuple | list) else (written, [])
        (value, *stated), implied = _private([value, *_listed(stated)], self.v)
        self.own += stated + implied
        return cp.sum(value)

    def _side_constraints(self, function: Any) -> dict[str, cp.Constraint]:
        if function is None:
            return {}
        written = (self._built(function)[0] if isinstance(function, Typed) else function)(self.w)
        named = written if isinstance(written, dict) else dict(enumerate(_listed(written)))
        stated, implied = _private(list(named.values()), self.w)
        names = [f"constraint {name!r}" for name in named]
        names += [f"constraint {k} inside a function" for k in range(len(implied))]
        return dict(zip(names, stated + implied, strict=True))

    def _loss(self, part: Any, eta: cp.Expression, rows: Array, u: Array) -> cp.Expression:
        """On these rows, with these weights."""
        name, given = part[:2] if isinstance(part, Typed) else (None, {})
        if name == "FromData":
            made, rows, u = self._built(part)
            return self._loss(made, eta[rows], rows, u)
        if name in ("Loss", "LossFromData"):
            return self._loss(given["expression"], eta, rows, u)
        self.built_in_sum = name not in (None, "PredictionLoss") and not given.get("mean")
        y = self.data.y[rows]
        if name == "Squared":
            rss = cp.sum_squares(sparse.diags_array(np.sqrt(u)) @ (y - eta))
            return float(given["scale"]) / (u.sum() if given["mean"] else 1) * rss
        loss = given["expression"] if name == "PredictionLoss" else unconstructed(part)
        function = self._function(loss)
        of_residuals = name != "PredictionLoss" and getattr(loss, "of_residuals", True)

        if getattr(loss, "of_risk_sets", False):
            total, self.of_loss = function(eta, y.copy(), u.copy())
            return total

        def parts(eta: cp.Expression, y: Array) -> list[Any]:
            """The terms, and then any constraints."""
            plain = cp.Variable(y.shape)
            written = function(plain) if of_residuals else function(plain, y.copy())
            each, stated = written if isinstance(written, tuple | list) else (written, [])
            copies, implied = _private([each, *_listed(stated)], plain)
            return _put_in(copies + implied, plain, y - eta if of_residuals else eta)

        def terms(eta: cp.Expression, y: Array) -> cp.Expression:
            return parts(eta, y)[0]

        (each, *self.of_loss), counted = parts(eta, y), np.flatnonzero(u)
        if self.of_loss and len(counted) < len(u):  # a row of weight 0 constrains nothing
            return self._loss(part, eta[counted], rows[counted], u[counted])
        if isinstance(loss, Squared):
            each *= loss.scale / (u.sum() if loss.mean else 1)
        if np.all(u == 1):
            return cp.sum(each)
        return (u.sum() / len(u)) ** _power_of_size(terms, y) * cp.sum(u[counted] @ each[counted])

    def _built(self, source: Typed, X: Any = None) -> tuple[Any, Array, Array]:
        """What a `FromData` returns, with the rows that it saw and their weights."""
        y, u, function = (
            self.data.as_typed(self.classes, self.labels),
            self.data.u,
            source.arguments["function"],
        )
        X = self.data.X if X is None else X
        self.from_data, options = True, dict(source.arguments["parameters"] or {})
        rows, weights = np.flatnonzero(u), u[u > 0]
        if "sample_weight" in inspect.signature(function).parameters:
            options["sample_weight"] = None if np.all(weights == 1) else weights.copy()
        elif repeats.by_weight(u, X.shape[1]) is not None:
            rows = np.repeat(rows, weights.astype(int))
            weights = np.ones(len(rows))
        made = function(X[rows], y[rows], **options)
        return as_typed(made), rows, weights

    def _function(self, part: Any) -> Callable:
        if isinstance(part, Immutable) and not is_ours(part):
            self.subclasses.append(type(part).__name__)
        return getattr(part, "expression", part)


def _deviations(data: Given) -> Array:
    """By scikit-learn. A column that it finds constant is measured by its size instead."""
    from sklearn.preprocessing import StandardScaler

    X, _, u, _ = data.counted()
    scaler = StandardScaler(with_mean=False).fit(X, sample_weight=u)
    sizes = np.abs(scaler.mean_)
    varies = np.sqrt(scaler.var_) > 16 * EPS * np.sqrt(sum(data.X.shape)) * sizes
    return np.where(varies, np.sqrt(scaler.var_), np.where(sizes > 0, sizes, 1.0))


def rows_over(X: Matrix, scales: Array) -> Matrix:
    return sparse.csc_array(X / scales) if sparse.issparse(X) else X / scales


def _put_in(roots: list[Node], variable: cp.Variable, value: cp.Expression) -> list[Node]:
    if value is variable:
        return roots
    return rewrite(roots, lambda node: value if node is variable else node, operands)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _power_of_size(terms: Callable[[cp.Expression, Array], cp.Expression], y: Array) -> float:
    """k, where each row's term holds the factor nᵏ, as |r|/r.size does. Weights count in that n."""
    eta = np.linspace(-1, 2, y.size).reshape(y.shape)
    with contextlib.suppress(Exception):  # it may have a number for each row, and fit no others
        once, twice = (
            terms(cp.Constant(np.concatenate([eta] * k)), np.concatenate([y] * k)).value
            for k in (1, 2)
        )
        found = np.log2(twice[: len(y)] / once)
        if np.ptp(found := found[np.isfinite(found)]) < 1e-9:
            return float(found[0])
    return 0.0


def _private(roots: list[Node], argument: cp.Variable) -> tuple[list[Node], list[cp.Constraint]]:
    """Copies to evaluate and solve without touching the user's objects, and what they imply."""

    def copied(node: Node) -> Node:
        if isinstance(node, cp.Parameter):
            value = cp.Constant(node.value)
            return cp.psd_wrap(value) if node.attributes["PSD"] else value
        if isinstance(node, cp.Variable) and node is not argument:
            return cp.Variable(node.shape, **node.attributes)
        if isinstance(node, cp.Constraint):
            node = node.copy()
            node.id = cp.Variable().id
        if getattr(node, "approx_error", 0) > 1e-14:  # an exponent that CVXPY has rounded
            return type(node).__mro__[1](*operands(node), *node.get_data())
        return node

    return lifted(rewrite(roots, copied))
