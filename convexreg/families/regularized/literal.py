"""A model's CVXPY problem: its slide in `formulations`, or one built from the user's parts."""

from __future__ import annotations

import re
from functools import partial

import cvxpy as cp
import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.errors import extent
from convexreg.core.form import Form
from convexreg.cvx.adoption import Argument
from convexreg.cvx.lifting import lifted
from convexreg.families.regularized.models import Regularized
from convexreg.formulations import Formulation, linear_predictor, regularized

OWN = re.compile(r"penalty_|loss_\d+$")  # the names of the constraints that belong to those parts


def formulate(model: Regularized, data: Dataset, form: Form) -> Formulation:
    """`form` stands in for the model's own, so its level can be a CVXPY parameter."""
    if model.slides and form.counts_loss:
        given = data.X, data.y, data.weights, model.intercept
        return form.choose(*(partial(slide, *given) for slide in model.slides))
    return form.stated(_Parts(model, data))


class _Parts:
    def __init__(self, model: Regularized, data: Dataset) -> None:
        w = cp.Variable(data.shape, name="w")
        (total,), own = lifted([loss(model, data, w)])
        penalty, conditions = penalty_and_conditions(model, w)
        parts = total, penalty, {f"loss_{k}": each for k, each in enumerate(own)} | conditions
        self.penalized = partial(regularized.penalized, *parts)
        self.constrained = partial(regularized.constrained, *parts)
        self.residual_constrained = partial(regularized.residual_constrained, *parts)
        given = data.X, data.y, data.u, model.intercept
        self.dantzig = lambda lam: regularized.dantzig(*given, lam, dantzig_weights(model, data.p))


def dantzig_weights(model: Regularized, p: int) -> Array:
    """dⱼ, for the Dantzig selector's twin, whose penalty is Σdⱼ|wⱼ|."""
    return model.penalty.subgradient(np.ones(p))


def loss(model: Regularized, data: Dataset, w: cp.Variable) -> cp.Expression:
    eta = linear_predictor(data.X, w, model.intercept)
    total = model.loss.total(eta, data.y, data.weights)
    if np.ndim(model.l2):
        return total + cp.sum_squares(cp.multiply(np.sqrt(model.l2), w))
    return total + model.l2 * cp.sum_squares(w) if model.l2 else total


def penalty_and_conditions(
    model: Regularized, w: cp.Variable
) -> tuple[cp.Expression, dict[str, cp.Constraint]]:
    """P(w), and every constraint but the budget: the penalty's own, then the model's."""
    penalty, own = model.penalty.build(w)
    named = {f"penalty_{k}": constraint for k, constraint in enumerate(own)}
    return penalty, named | side_constraints(model, w)


def side_constraints(model: Regularized, w: cp.Variable) -> dict[str, cp.Constraint]:
    written = side_constraints_as_written(model, w)
    stated, added = Argument(w, "w").adopt("The constraints", list(written.values()))
    implied = {f"penalty_side_{k}": constraint for k, constraint in enumerate(added)}
    return dict(zip(written, stated, strict=True)) | implied


def side_constraints_as_written(model: Regularized, w: cp.Variable) -> dict[str, cp.Constraint]:
    if model.constraints is None:
        return {}
    try:
        given = model.constraints(w)
    except Exception as error:
        raise ValueError(
            f"constraints failed on a CVXPY variable w of {extent(w.shape)} "
            f"({type(error).__name__}: {error}). Write it like lambda w: [w >= 0, cp.sum(w) == 1]."
        ) from error
    if not isinstance(given, dict):
        listed = given if isinstance(given, list | tuple) else [given]
        given = {f"side_{k}": constraint for k, constraint in enumerate(listed)}
    for name, constraint in given.items():
        if not isinstance(constraint, cp.Constraint):
            raise ValueError(
                f"constraints must return CVXPY constraints such as [w >= 0], got {constraint!r}."
            )
        if name == "budget" or OWN.match(str(name)):
            raise ValueError(f"The constraint name {name!r} is reserved; choose another.")
    return given
