"""SCAD and MCP, which start as the lasso's penalty and then level off."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.form import Form, PenalizedForm
from convexreg.core.formula import Formula, Legend
from convexreg.core.model import Model
from convexreg.core.y_readers import Responses
from convexreg.families.regularized.models import Penalized
from convexreg.losses import Loss, Squared
from convexreg.penalties.base import Penalty
from convexreg.penalties.nonconvex import Mcp, Scad

_OF_THE_TWIN = "penalty", "loss", "constraints", "basis", "intercept", "standardize", "unpenalized"


class Folded(Model):
    """min loss + Σp(|wⱼ|), where the slope of p falls from λ to 0.

    Such a p is called folded concave. λ changes its shape, so it is not λ times a penalty P(w),
    and the model has no constrained form. `twin` has the same parts, at a price of 1.
    """

    family = "nonconvex"
    width: tuple[str, float]  # the argument that sets how slowly p levels off, and its least value
    lam: float
    twin: Penalized
    penalty: Penalty
    loss: Loss
    intercept: bool

    def _declare(self, make: Callable, given: dict[str, Any]) -> None:
        (name, _), options = self.width, {k: v for k, v in given.items() if k in _OF_THE_TWIN}
        penalty, loss = make(given["lam"], given[name]), options.pop("loss") or Squared()
        if type(loss) is Squared:
            loss = Squared(loss.scale, mean=True)
        numbers = {"lam": penalty.lam, name: getattr(penalty, name)}
        self._take_parts(Penalized(penalty, 1.0, loss=loss, **options))
        self._given = numbers | {"loss": given["loss"]} | {k: getattr(self, k) for k in options}
        vars(self).update(numbers, form=PenalizedForm(penalty.lam))

    def _take_parts(self, twin: Penalized) -> None:
        vars(self).update({name: getattr(twin, name) for name in _OF_THE_TWIN}, twin=twin)

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        return type(self), dict(self._given)

    def in_form(self, form: Form) -> Any:
        return self.replace(lam=form.level)

    @property
    def averages_loss(self) -> bool:
        return self.loss.built_in and self.loss.growth == 1

    @property
    def classifies(self) -> bool:
        return self.twin.classifies

    def read_y(self, y: Any, rows: int) -> Responses:
        return self.twin.read_y(y, rows)

    def mean_of(self, eta: Array) -> Array:
        return self.twin.mean_of(eta)

    @property
    def unbuilt(self) -> tuple[str, ...]:
        return self.twin.unbuilt

    def built_from(self, data: Dataset, parts: Sequence[str] | None = None) -> Any:
        """No argument of its own can hold the built penalty, so its twin does."""
        built = object.__new__(type(self))
        vars(built).update(vars(self))
        built._take_parts(self.twin.built_from(data, parts))
        return built

    def reported(self, built: Any) -> Any:
        loss = self.twin.reported(built.twin).loss
        return self if loss is self.loss else self.replace(loss=loss)

    def formula(self) -> Formula:
        own, legend = Legend(), Legend()
        loss = self.loss.written(legend)
        if self.averages_loss:
            loss = Formula("(1/n) @", r"\tfrac1n @").of(loss.as_factor())
        whole = Formula.sum([loss, self.twin.written_penalty(own)])
        return self.twin.stated(whole, [], own.entries, legend)


class scad(Folded):
    """min RSS/2n + Σp(|wⱼ|), with Fan and Li's smoothly clipped absolute deviation.

    p(t) is λt up to t = λ, then (2aλt − t² − λ²)/(2(a − 1)) up to aλ, then (a + 1)λ²/2. It starts
    like the lasso and levels off, so large coefficients are not shrunk. It is not convex.
    `.penalty` is Σp(|wⱼ|), with λ inside. The other options are those of `Penalized`.

    a: where the penalty becomes flat, as a multiple of λ. It must be above 2.
    loss: in place of RSS/2n. One from `cr.losses` is divided by n too; your own is used as it is.
    """

    width = "a", 2

    def __init__(
        self,
        *,
        lam: float = arguments.DEFAULT_LAM,
        a: float = 3.7,
        loss: Loss | Callable | None = None,
        constraints: Callable | None = None,
        basis: Any = None,
        intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
    ) -> None:
        self._declare(Scad, locals())


class mcp(Folded):
    """min RSS/2n + Σp(|wⱼ|), with Zhang's minimax concave penalty.

    p(t) is λt − t²/(2γ) up to t = γλ, then γλ²/2. It starts like the lasso and levels off, so large
    coefficients are not shrunk. It is not convex. The other options are those of `scad`.

    gamma: γ, where the penalty becomes flat, as a multiple of λ. It must be above 1.
    """

    width = "gamma", 1

    def __init__(
        self,
        *,
        lam: float = arguments.DEFAULT_LAM,
        gamma: float = 3,
        loss: Loss | Callable | None = None,
        constraints: Callable | None = None,
        basis: Any = None,
        intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
    ) -> None:
        self._declare(Mcp, locals())
