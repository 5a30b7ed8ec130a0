"""The adaptive lasso, whose weights come from another fit to the same rows.

Zou (2006), "The adaptive lasso and its oracle properties".
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.calls import recorded
from convexreg.core.data import Dataset, check_data
from convexreg.core.formula import Formula, Legend
from convexreg.core.model import Model
from convexreg.families.regularized.models import Regularized
from convexreg.families.regularized.named import either_form, least_squares
from convexreg.losses import Squared
from convexreg.penalties.elementwise import L1
from convexreg.penalties.from_data import FromData
from convexreg.verbs import task_for

_LEAST_SQUARES = least_squares()


@recorded
def adaptive_lasso(
    *,
    lam: float | None = None,
    s: float | None = None,
    gamma: float = 1.0,
    pilot: Model = _LEAST_SQUARES,
    loss: Any = None,
    constraints: Callable | None = None,
    basis: Any = None,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
) -> Regularized:
    """min ½ RSS + λΣ|wⱼ|/|vⱼ|^γ, or min ½ RSS subject to Σ|wⱼ|/|vⱼ|^γ ≤ s.

    v is a first fit, so coefficients that were large in it are penalized less. Where vⱼ = 0, wⱼ
    stays at 0. The other options are those of `lasso`.

    gamma: γ. At 0 this is the lasso.
    pilot: the model that gives v. It is fitted to the same rows, so in cross-validation to the
        training rows alone. The default has no penalty, and this model's `loss` and `intercept`.
    """
    gamma = arguments.number("gamma", gamma)
    given = dict(locals())
    if not isinstance(pilot, Model) or pilot.basis is not None:
        raise ValueError(
            f"pilot must be a model with no basis, such as cr.ridge(lam=1), got {pilot!r}."
        )
    if pilot == _LEAST_SQUARES:
        pilot = least_squares(loss=loss, intercept=intercept)
    return either_form(adaptive_lasso, given, Adaptive(pilot, gamma), Squared(0.5))


class Adaptive(FromData):
    """Σ|wⱼ|/|vⱼ|^γ, where v is the pilot's fit."""

    def __init__(self, pilot: Model, gamma: float) -> None:
        self.pilot, self.gamma = pilot, gamma

    def function(self, X: Any, y: Any, sample_weight: Any = None) -> L1:
        return self.made_from(check_data(X, y, sample_weight, read_y=self.pilot.read_y))

    def made_for(self, data: Dataset, columns: Array) -> L1:
        """The pilot needs the unpenalized columns too."""
        return L1(self.made_from(data).weights[columns])

    def made_from(self, data: Dataset) -> L1:
        try:
            coef = task_for(self.pilot, data.counted()).solve("auto").coef
        except ValueError as error:
            raise ValueError(
                f"The pilot {self.pilot!r} of adaptive_lasso could not be fitted; give another, "
                f"such as pilot=cr.ridge(lam=1, loss=...). {error}"
            ) from error
        if coef is None:
            raise ValueError(
                f"pilot must have a coefficient for each column; {self.pilot!r} has none."
            )
        with np.errstate(divide="ignore", over="ignore"):
            return L1(1 / np.abs(coef) ** self.gamma)

    def written(self, legend: Legend | None, argument: str = "w") -> Formula:
        if legend is not None:
            pilot = Formula.words(f"the fit of {self.pilot!r}")
            legend.entries.append((Formula("v", "v"), pilot))
        return Formula("Σ|wⱼ|/|vⱼ|^@", r"\sum_j |w_j| / |v_j|^{@}").of(self.gamma)

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        return type(self), {"pilot": self.pilot, "gamma": self.gamma}
