"""The third form of a regularized regression, and the Dantzig selector."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.form import DantzigForm, ResidualForm
from convexreg.core.formula import Formula, Legend
from convexreg.core.model import Model
from convexreg.core.y_readers import Responses
from convexreg.families.regularized.models import Penalized
from convexreg.families.regularized.shapes import matrix_shape
from convexreg.losses import Absolute, Loss
from convexreg.penalties.base import Penalty
from convexreg.penalties.elementwise import L1


def _any_sign(name: str, value: Any) -> float:
    negative = isinstance(value, numbers.Real) and value < 0
    return -arguments.number(name, -value) if negative else arguments.number(name, value)


class ResidualModel(Model):
    """`twin` is the penalized model with the same loss, penalty and side constraints."""

    twin: Penalized
    intercept: bool
    constraints: Callable | None = None
    form: ResidualForm

    @property
    def penalty(self) -> Penalty:
        return self.twin.penalty

    @property
    def loss(self) -> Loss:
        return self.twin.loss

    @property
    def unbuilt(self) -> tuple[str, ...]:
        return self.twin.unbuilt

    @property
    def classifies(self) -> bool:
        return self.twin.classifies

    def mean_of(self, eta: Array) -> Array:
        return self.twin.mean_of(eta)


class ResidualConstrained(ResidualModel):
    """min P(w) subject to loss ≤ delta. The options are those of `Penalized`.

    The default loss is ½ RSS. With delta=0 the fit must be exact, as in basis pursuit.
    """

    family = "residual"

    def __init__(
        self,
        penalty: Penalty,
        delta: float,
        *,
        loss: Loss | Callable | None = None,
        constraints: Callable | None = None,
        basis: Any = None,
        intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
    ) -> None:
        columns = {"standardize": standardize, "unpenalized": unpenalized}
        self.twin = Penalized(
            penalty, loss=loss, constraints=constraints, basis=basis, intercept=intercept, **columns
        )
        self.delta = _any_sign("delta", delta)  # a Poisson loss may be below 0
        self.form = ResidualForm(self.delta)
        self.standardize, self.unpenalized = self.twin.standardize, self.twin.unpenalized
        self.constraints, self.basis, self.intercept = (
            constraints,
            self.twin.basis,
            self.twin.intercept,
        )
        if self.twin.family != "regularized":
            raise ValueError(
                f"ResidualConstrained needs a convex penalty, got {penalty!r}. "
                "Use cr.Constrained with a budget s."
            )

    def read_y(self, y: Any, rows: int) -> Responses:
        return self.twin.read_y(y, rows)

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        maker, given = super().declaration()
        return maker, given | {"intercept": self.twin.settings()["intercept"]}

    def replace(self, **changes: Any) -> Any:
        """A new model with some arguments changed. Giving lam or s switches to that form."""
        if changes.keys() & {"lam", "s"}:
            return self.twin.replace(**changes)
        inner = {name: changes.pop(name) for name in changes.keys() - self.declaration()[1].keys()}
        if inner:  # the parameters of a user's penalty
            return self._like(self.twin.replace(**inner)).replace(**changes)
        return super().replace(**changes)

    def built_from(self, data: Dataset, parts: Sequence[str] | None = None) -> Any:
        return self._like(self.twin.built_from(data, parts)) if self.unbuilt else self

    def reported(self, built: Any) -> Any:
        return self._like(self.twin.reported(built.twin)) if self.unbuilt else self

    def _like(self, twin: Penalized) -> Any:
        names = "penalty", "loss", "constraints", "standardize", "unpenalized"
        return super().replace(**{name: getattr(twin, name) for name in names})

    def formula(self) -> Formula:
        return self.formula_for(None)

    def formula_for(self, coef: Array | None) -> Formula:
        legend = Legend()
        legend.shape = matrix_shape(self) if coef is None else coef.shape if coef.ndim > 1 else None
        penalty = self.twin.written_penalty(legend)
        fit = self.loss.written(legend) + Formula(" ≤ δ", r" \le \delta")
        return self.twin.stated(penalty, [fit], [(Formula("δ", r"\delta"), self.delta)], legend)


class dantzig(ResidualModel):
    """min ‖w‖₁ subject to ‖Xᵀr‖∞ ≤ λ and Σrᵢ = 0, where r = y − Xw − b.

    The lasso's solution at the same λ meets these constraints too, but its ‖w‖₁ may be larger.
    With `standardize` or `unpenalized`, it is min Σdⱼ|wⱼ| subject to |xⱼᵀr| ≤ λdⱼ, where dⱼ is the
    standard deviation of column j, or 0 for an unpenalized one.
    """

    family = "dantzig"

    def __init__(
        self,
        *,
        lam: float = arguments.DEFAULT_LAM,
        basis: Any = None,
        intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
    ) -> None:
        columns = {"standardize": standardize, "unpenalized": unpenalized}
        self.twin = Penalized(L1(), lam, basis=basis, intercept=intercept, **columns)
        self.lam, self.basis, self.intercept = self.twin.lam, self.twin.basis, intercept
        self.standardize, self.unpenalized = self.twin.standardize, self.twin.unpenalized
        self.form = DantzigForm(self.lam)

    def built_from(self, data: Dataset, parts: Sequence[str] | None = None) -> Any:
        """No argument of its own can hold the built penalty, so its twin does."""
        built = object.__new__(type(self))
        vars(built).update(vars(self), twin=self.twin.built_from(data, parts))
        return built

    def formula(self) -> Formula:
        X = Formula("X", "X") if self.basis is None else Formula("Φ", r"\Phi")
        conditions = [Formula("‖@ᵀr‖∞ ≤ λ", r"\|@^\top r\|_\infty \le \lambda").of(X)]
        if self.unbuilt or self.penalty != L1():
            conditions = [Formula("|@ᵀr| ≤ λDᵀ1", r"|@^\top r| \le \lambda D^\top 1").of(X)]
        conditions += [Formula("Σrᵢ = 0", r"\sum_i r_i = 0")] * self.intercept
        absolute = self.twin.replace(loss=Absolute())  # its formula says what r is
        settings = [(Formula("λ", r"\lambda"), self.lam)]
        legend = Legend()
        return absolute.stated(self.twin.written_penalty(legend), conditions, settings, legend)
