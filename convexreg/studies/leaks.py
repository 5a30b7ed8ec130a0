"""Refuses a model whose numbers were made from all the rows, and so show a fold its held-out y."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array, dense
from convexreg.core.bases import expand
from convexreg.core.data import Dataset
from convexreg.core.errors import ConvergenceError
from convexreg.core.immutable import is_ours
from convexreg.core.labels import Names
from convexreg.cvx.reader import UnreadableError, read
from convexreg.families.regularized.columns import penalized_columns
from convexreg.families.regularized.literal import side_constraints_as_written
from convexreg.penalties.base import Penalty
from convexreg.penalties.from_data import FromData
from convexreg.studies.association import NormalizedColumns, follows_rows
from convexreg.studies.scoring import is_tied, loss_of

# A part that cannot be built is not looked at. The fit then says what is wrong with it.
_UNUSABLE = (ValueError, UnreadableError, ConvergenceError)
_PROBED_AT_ONCE = 200  # rows, each with one column moved


def refuse_leaks(models: Sequence[Any], data: Dataset) -> None:
    """Parts that are `FromData` are taken at their word."""
    if data.k > 1:
        for y in data.y.T:
            refuse_leaks(models, replace(data, y=y, offset=None, response_names=None, classes=None))
        return
    by_basis: dict[int, NormalizedColumns] = {}
    for basis in {id(model.basis): model.basis for model in models}.values():
        _refuse_a_leak_in_basis(basis, data)
    for model in models:
        if not (parts := _fixed_parts(model)):
            continue
        if id(model.basis) not in by_basis:
            features = expand(model.basis, data, model.classifies).data
            by_basis[id(model.basis)] = NormalizedColumns(features)
        for argument, part in parts:
            columns = by_basis[id(model.basis)]
            if part is not None and model.unpenalized:  # its numbers go with the others alone
                seen = expand(model.basis, data, model.classifies).data
                columns = NormalizedColumns(
                    seen.on_columns(penalized_columns(model.unpenalized, seen))
                )
            p = len(columns.spreads)
            for vector in _vectors(part, model, p, columns.names):
                if len(vector) == data.rows and follows_rows(vector, data):
                    raise _leak(argument, "y")
                if len(vector) == p and columns.are_followed_by(vector):
                    raise _leak(argument, "the columns' correlations with y")


def refuse_tied_losses(models: Iterable[Any], data: Dataset) -> None:
    for model in models:
        if "loss" not in model.unbuilt and is_tied(loss_of(model, data), data.y):
            raise ValueError(
                f"The loss holds a number for each of the {data.rows} rows, and a fold has fewer. "
                "Pass loss=cr.FromData(lambda X, y: ...), which builds it on the rows being "
                "fitted, or give the numbers as sample_weight."
            )


def _refuse_a_leak_in_basis(basis: Any, data: Dataset) -> None:
    """A plain function may pick or mix columns. A transformer is fitted in each fold."""
    if basis is None or is_ours(basis) or hasattr(basis, "fit"):
        return
    data = expand(None, data).data  # a table may have been kept for another model's transformer
    try:
        slopes = _slopes_of_basis(basis, data)
    except Exception:  # a user's function may refuse rows that are not the data's in any way
        return
    columns = NormalizedColumns(data)
    if np.isfinite(slopes).all() and any(
        map(columns.are_followed_by, (slopes, 1.0 * (slopes != 0)))
    ):
        raise ValueError(
            "The basis picks or weights the columns by their correlations with y, far too closely "
            "for chance. If it was made from all the rows, each fold has seen its held-out rows, "
            "and the errors would be too low. As cr.FromData does for a penalty, a transformer "
            "such as basis=SelectKBest(f_regression) sees the training rows alone. If the choice "
            "was known before this y was seen, pass basis=FunctionTransformer(your_function)."
        )


@np.errstate(all="ignore")
def _slopes_of_basis(basis: Callable, data: Dataset) -> Array:
    """Of the features' sum, as each column alone goes from its least value to its greatest."""
    low, high = (np.ravel(dense(end)) for end in (data.X.min(axis=0), data.X.max(axis=0)))
    spans, rises = np.where(high > low, high - low, 1.0), []
    for first in range(0, data.p, _PROBED_AT_ONCE):
        moved = np.eye(min(_PROBED_AT_ONCE, data.p - first), data.p, first, dtype=bool)
        rows = np.vstack([low, np.where(moved, high, low)])
        features = np.reshape(dense(basis(rows)), (len(rows), -1))
        rises.append((features[1:] - features[0]).sum(axis=1))
    return np.concatenate(rises) / spans


def _leak(argument: str, followed: str) -> ValueError:
    return ValueError(
        f"The numbers in the {argument} follow {followed} far too closely for chance. If they were "
        "made from all the rows, each fold has seen its held-out rows, and the errors would be too "
        f"low. Make them inside a function that returns the {argument}, and pass "
        "cr.FromData(lambda X, y: ...), which is given the training rows alone. If they were known "
        "before this y was seen, say so in the same way: the function may ignore X and y."
    )


def _fixed_parts(model: Any) -> list[tuple[str, Penalty | None]]:
    """The pieces of the penalty that may hold numbers of the user's, and None for constraints."""
    if (penalty := getattr(model, "penalty", None)) is None:
        return []
    parts: list[tuple[str, Penalty | None]] = [
        ("penalty", piece)
        for piece in penalty.pieces()
        if piece.convex and not isinstance(piece, FromData)
        if not piece.built_in or _has_numbers(piece)
    ]
    if model.constraints is not None and "constraints" not in model.unbuilt:
        parts.append(("constraints", None))
    return parts


def _has_numbers(piece: Penalty) -> bool:
    """A built-in's weights or matrix. Groups alone, with their default weights, are none."""
    return any(isinstance(value, np.ndarray) for value in vars(piece).values())


def _vectors(piece: Penalty | None, model: Any, p: int, names: Names | None) -> list[Array]:
    """Its constants, and its slopes, which also show what it does by indexing, loops or groups."""
    w, found = cp.Variable(p), []
    with contextlib.suppress(*_UNUSABLE), np.errstate(all="ignore"):
        if piece is None:
            roots = constraints = list(side_constraints_as_written(model, w).values())
        else:
            piece = piece.matched(names)
            expression, constraints = piece.as_written(w)
            roots = [expression, *constraints]
        constants = [each.value for root in roots for each in root.constants()]
        vectors = [
            np.ravel(dense(c)) for c in constants if max(c.shape, default=1) == np.prod(c.shape)
        ]
        found += [*vectors, np.array([each[0] for each in vectors if each.size == 1])]
        if constraints:
            sizes = np.abs(np.concatenate([[1.0], *vectors]))
            found += _slopes(
                _of_violation(w, constraints), np.full(p, 2 * sizes[sizes < np.inf].max())
            )
        if piece is not None:
            free = np.delete(np.arange(p), piece.pinned)
            for slopes in _slopes(piece.without_pinned().subgradient, np.ones(len(free))):
                found.append(np.full(p, np.inf))
                found[-1][free] = slopes
    return [vector.astype(float) for vector in found if not np.isnan(vector).any()]


def _slopes(subgradient: Callable[[Array], Array], w: Array) -> Iterator[Array]:
    """How hard each coefficient is held towards 0, and how hard it is pulled to one side."""
    above, below = subgradient(w), subgradient(-w)
    yield from (above - below, above + below)


def _of_violation(w: cp.Variable, constraints: list[Any]) -> Callable[[Array], Array]:
    """The gradient of the squared amounts by which the constraints are broken."""
    amounts = [cp.pos(c.expr) for c in constraints if isinstance(c, cp.constraints.Inequality)]
    amounts += [c.expr for c in constraints if isinstance(c, cp.constraints.Equality)]
    reading = read(w, sum((cp.sum(cp.square(each)) for each in amounts), cp.Constant(0)))
    return lambda x: reading.subgradient(np.r_[x, np.zeros(reading.own)])[: w.size]
