"""Builds the parts of a model that were declared with `FromData`, labels or column options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.formula import Formula, Legend
from convexreg.families.regularized.columns import (
    column_scales,
    divided,
    penalized_columns,
    ridge_weights,
)
from convexreg.losses import Loss
from convexreg.losses.wrapped import OnRows
from convexreg.penalties.base import Penalty
from convexreg.penalties.columns import OnColumns
from convexreg.penalties.from_data import FromData

if TYPE_CHECKING:
    from convexreg.families.regularized.models import Regularized


class LossFromData(Loss):
    """`FromData`, in the place of a loss."""

    expression: FromData

    def written(self, legend: Legend | None) -> Formula:
        return self.expression.written(legend, "r")

    @property
    def parameters(self) -> Mapping[str, Any]:
        return self.expression.parameters

    def settings(self) -> dict[str, Any]:
        return self.expression.settings()

    def replace(self, **changes: Any) -> Any:
        return LossFromData(self.expression.replace(**changes))

    def __repr__(self) -> str:
        return repr(self.expression)


def unbuilt_parts(model: Regularized) -> tuple[str, ...]:
    needs = {
        "penalty": model.penalty.needs_data,
        "loss": isinstance(model.loss, LossFromData),
        "constraints": isinstance(model.constraints, FromData),
        "columns": model.standardize or model.unpenalized is not None,
    }
    return tuple(name for name, needed in needs.items() if needed)


def built_parts(model: Any, names: Sequence[str], data: Dataset) -> dict[str, Any]:
    """The loss comes first, since it says how y is read."""
    built: dict[str, Any] = {}
    loss, data = model.loss, data.as_given()
    if "loss" in names:
        loss = _loss(model.loss.expression, data)
    rows = (
        data.as_classes() if loss.classifies else data.less_offset() if loss.of_residuals else data
    )
    if "loss" in names:
        built["loss"] = loss if rows is data else _loss(model.loss.expression, rows)
    if "constraints" in names:
        example = "lambda w: [w >= 0]"
        built["constraints"] = _checked(model.constraints, rows, "constraints", example)
    if "penalty" in names or "columns" in names:
        built |= _penalty_on_its_columns(model, rows)
    return built


def _penalty_on_its_columns(model: Any, data: Dataset) -> dict[str, Any]:
    penalty, columns = model.penalty, penalized_columns(model.unpenalized, data)
    scales = column_scales(data) if model.standardize else np.ones(data.p)
    if penalty.needs_data:
        seen = divided(data, scales) if model.standardize else data
        penalty = penalty.mapped(
            lambda one: _penalty(one, seen, columns) if isinstance(one, FromData) else one
        ).matched(data.names and tuple(data.names[j] for j in columns))
    if "columns" not in model.unbuilt:
        return {"penalty": penalty}
    if len(columns) < data.p and penalty.size not in (None, len(columns)):
        raise ValueError(
            f"The penalty {penalty.label} has size={penalty.size}, but unpenalized= leaves it "
            f"{len(columns)} of the {data.p} columns. Declare it for those alone."
        )
    penalty = OnColumns(penalty, scales, columns)
    l2 = ridge_weights(model.l2, penalty, data)
    return {"penalty": penalty, "l2": l2, "standardize": False, "unpenalized": None}


def _loss(source: FromData, data: Dataset) -> Loss:
    made = _checked(source, data, "a loss", "cr.losses.Huber(1.0)")
    loss, rows = made if isinstance(made, Loss) else Loss(made), source.rows_shown(data)
    if loss.built_in or np.array_equal(rows, np.arange(data.rows)):
        return loss
    return loss if loss.fits(data.y[np.r_[rows, rows]]) else OnRows(loss, rows, data.rows)


def _penalty(source: Any, data: Dataset, columns: Array) -> Penalty:
    made = _checked(source, data, "a penalty", "cr.penalties.L1(weights)", columns)
    penalty = made if isinstance(made, Penalty) else Penalty(made)
    if not penalty.convex:
        raise ValueError(f"{source!r} must return a convex penalty, but gave {penalty!r}.")
    return penalty


def _checked(
    source: FromData, data: Dataset, role: str, example: str, columns: Array | None = None
) -> Any:
    made = source.made_from(data) if columns is None else source.made_for(data, columns)
    own_kind = {"a penalty": Penalty, "a loss": Loss}.get(role, ())
    unbuilt = isinstance(made, Penalty) and any(isinstance(p, FromData) for p in made.pieces())
    if unbuilt or not (callable(made) or isinstance(made, own_kind)):
        raise ValueError(
            f"{source!r} stands for {role}, so its function must return something like "
            f"{example}; it returned {made!r}."
        )
    return made
