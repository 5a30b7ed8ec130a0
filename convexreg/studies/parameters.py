"""The parameter that a study varies: where it lives in a model, and how to set it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from convexreg.core import arguments
from convexreg.core.arrays import Array
from convexreg.core.immutable import Immutable
from convexreg.core.model import Model
from convexreg.families.regularized.models import Regularized

MAX_POINTS = 100_000

_HOLDERS = ("basis", "kernel", "penalty", "loss", "constraints")
# A model's own, by preference.
_MAIN = ("lam", "l1", "s", "C", "bandwidth", "span", "epsilon", "delta")
# 1 where a larger value gives a simpler fit, −1 where a smaller one does.
_STRENGTH = {"lam": 1, "l1": 1, "l2": 1, "bandwidth": 1, "span": 1, "s": -1, "C": -1, "degree": -1}


@dataclass(frozen=True)
class Parameter:
    name: str
    holder: str | None = None  # the argument of the model that it belongs to, such as "basis"
    foreign: bool = field(default=False, compare=False)  # a user named it, so its name says nothing

    @property
    def direction(self) -> int:
        """Which way the fit gets simpler: 1, −1, or 0 where there is no such order."""
        if self == Parameter("delta"):  # the model's own, not Huber's
            return 1
        return 0 if self.foreign else _STRENGTH.get(self.name, 0)

    def form_in(self, model: Model) -> str | None:
        """Which of "lam" and "s", where this is the price or the budget of a regularized model."""
        if self.holder is not None or not isinstance(model, Regularized):
            return None
        return {"lam": "lam", model.price_name: "lam", "s": "s"}.get(self.name)

    def is_swept_in(self, model: Any) -> bool:
        """Whether one pass takes all its values, in place of a solve for each."""
        return self.is_followed_in(model) or (bool(self.form_in(model)) and model.penalty.convex)

    def is_followed_in(self, model: Model) -> bool:
        """Whether its family takes the values one by one, each from the fit before."""
        return self == Parameter("lam") and model.family == "nonconvex"

    def value_in(self, model: Model) -> Any:
        owner = model if self.holder is None else getattr(model, self.holder, None)
        return _settings(owner).get(self.name)

    def set_in(self, model: Model, value: Any) -> Any:
        change = {self.name: value.item() if isinstance(value, np.generic) else value}
        if self.holder is None:
            return model.replace(**change)
        inner = getattr(model, self.holder)
        if isinstance(inner, Immutable):
            return model.replace(**{self.holder: inner.replace(**change)})
        from sklearn.base import clone

        return model.replace(**{self.holder: clone(inner).set_params(**change)})


def main_parameter(model: Model) -> Parameter | None:
    """The model's λ, s or C, or else its bandwidth, span or ε."""
    own = _settings(model)
    return next((Parameter(name) for name in _MAIN if own.get(name) is not None), None)


def find_parameter(model: Model, over: Any) -> Parameter:
    """A name means the model's own argument first. "kernel.degree" says which inner one."""
    if over is None and getattr(model, "has_no_penalty", False):
        raise ValueError(
            f"{model!r} has no λ or s to sweep. Use a model with a penalty, or name another "
            "parameter with over=, such as a basis's 'degree'."
        )
    if over is None and (main := main_parameter(model)):
        return main
    every = _parameters_of(model)
    found = [one for one in every if isinstance(over, str) and over in (one.name, _full_name(one))]
    if len(found) == 1 or (found and found[0].holder is None):
        return found[0]
    if found:
        raise ValueError(
            f"over={over!r} could mean {' or '.join(repr(_full_name(one)) for one in found)}; "
            "give one of those."
        )
    names = ", ".join(dict.fromkeys(one.name for one in every))
    if over is None:
        raise ValueError(
            f"{model!r} has no λ, s or C to vary. Name one of its parameters with over=: {names}."
        )
    raise ValueError(f"over must name a parameter of {model!r} ({names}), got {over!r}.")


def only_difference(models: Sequence[Model]) -> tuple[Parameter, Array] | None:
    """The one numeric parameter in which the models differ, and its values."""
    first = models[0]
    for parameter in _parameters_of(first):
        values = [parameter.value_in(model) for model in models]
        if (
            not all(type(value) in (int, float, arguments.Unchosen) for value in values)
            or len(set(values)) < 2
        ):
            continue
        if all(parameter.set_in(first, v) == m for v, m in zip(values, models, strict=True)):
            return parameter, np.array(values)
    return None


def check_grid(grid: Any, parameter: Parameter, model: Model) -> Array:
    """A copy of the grid, in its order, each of whose values the model accepts."""
    if isinstance(grid, str) or not isinstance(grid, Iterable) or getattr(grid, "ndim", 1) != 1:
        raise ValueError(
            f"grid must be a 1-D sequence of values of {parameter.name}, such as "
            f"np.geomspace(100, 0.1, 30), got {grid!r}."
        )
    values = [value for value, _ in zip(grid, range(MAX_POINTS + 1), strict=False)]
    if not 0 < len(values) <= MAX_POINTS:
        problem = "has more" if values else "is empty"
        raise ValueError(f"grid must have from 1 to {MAX_POINTS:,} values, but {problem}.")
    if parameter.form_in(model):
        name = f"Each {parameter.name} in grid"
        return np.array([arguments.number(name, value) for value in values])
    for value in values:
        parameter.set_in(model, value)
    if all(isinstance(value, int | float | np.number) for value in values):
        return np.array(values)
    return np.fromiter(values, dtype=object)


def _parameters_of(model: Model) -> list[Parameter]:
    own = list(_settings(model))
    if isinstance(model, Regularized):
        own += ["l2"] if model.has_no_penalty else ["lam", "s", "l2"]
    inner = [
        Parameter(name, holder, foreign=name in getattr(part, "parameters", ()))
        for holder, part in ((holder, getattr(model, holder, None)) for holder in _HOLDERS)
        for name in _settings(part)
        if name != "parameters"
    ]
    return [*map(Parameter, dict.fromkeys(own)), *inner]


def _settings(value: Any) -> dict[str, Any]:
    if isinstance(value, Immutable):
        return value.settings()
    return value.get_params() if hasattr(value, "get_params") else {}


def _full_name(parameter: Parameter) -> str:
    return f"{parameter.holder}.{parameter.name}" if parameter.holder else parameter.name
