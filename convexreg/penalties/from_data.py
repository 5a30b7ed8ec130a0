"""A part of a model that is built from the rows being fitted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from convexreg.core import arguments, repeats
from convexreg.core.arrays import Array
from convexreg.core.data import Dataset
from convexreg.core.formula import Formula, Legend
from convexreg.penalties import parameters as named
from convexreg.penalties.base import Penalty


class FromData(Penalty):
    """A penalty, a loss or constraints that `function(X, y)` builds anew at each fit.

    In cross-validation the function sees only the training rows, so the held-out rows cannot
    influence it. X and y are arrays. With a basis, X holds the features. Two classes are given as
    0 and 1, and rows of weight 0 are left out. The function of a penalty gets the columns as the
    penalty sees them: scaled under `standardize`, and without those in `unpenalized`.

    function: returns the penalty, loss or constraints. If it has an argument named `sample_weight`,
        it is given the weights too. Otherwise a row of weight 2 is given to it twice.
    parameters: further arguments of the function, by name, as for `Penalty`.

    >>> by_spread = cr.FromData(lambda X, y: cr.penalties.L1(X.std(axis=0)))
    >>> cr.solve(cr.Penalized(by_spread, lam=2), [0, 4], [0, 4]).coef.round(6).tolist()
    [0.5]
    """

    convex = True

    def __init__(self, function: Callable, *, parameters: Mapping[str, Any] | None = None) -> None:
        example = "lambda X, y: cr.penalties.L1(X.std(axis=0))"
        self.function: Callable = arguments.function("function", function, example)
        self.parameters = named.checked(parameters, function, ("X", "y"), FromData, "sample_weight")

    @property
    def needs_data(self) -> bool:
        return True

    def rows_shown(self, data: Dataset) -> Array:
        """The positions of the rows that the function is given, with any repeats."""
        repeated = None if self._takes_weights else repeats.by_weight(data.u, data.p)
        return np.flatnonzero(data.u) if repeated is None else repeated

    def made_for(self, data: Dataset, columns: Array) -> Any:
        """The same as `made_from`, for a penalty that sees only these columns."""
        return self.made_from(data if len(columns) == data.p else data.on_columns(columns))

    def made_from(self, data: Dataset) -> Any:
        """What the function returns for these rows and their weights."""
        if data.weights is None or self._takes_weights:
            return self._called(data.counted())
        plain = replace(data, weights=None)
        made = self._called(plain.take(self.rows_shown(data)))
        exact = repeats.by_weight(data.u, data.p) is not None
        if not (exact or made == self._called(plain.take(repeats.unevenly(data.u)))):
            raise ValueError(
                f"{self!r} is not told of sample_weight, so a weight of 2 would not be the row "
                f"twice. {repeats.WHY_NOT} Write its function as f(X, y, sample_weight), and use "
                "the weights wherever it sums or averages over the rows."
            )
        return made

    @property
    def _takes_weights(self) -> bool:
        return bool(named.accepted(self.function, {"sample_weight": None}, by_name_only=True))

    def _called(self, data: Dataset) -> Any:
        """The function gets copies, which it may change."""
        weights = None if data.weights is None else data.weights.copy()
        options = named.accepted(self.function, {"sample_weight": weights}, by_name_only=True)
        try:
            return self.function(data.X.copy(), data.given_y, **self.parameters, **options)
        except Exception as error:
            error.add_note(
                f"This came from {self!r}, which was given {data.rows} rows and {data.p} columns."
            )
            raise

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        self._refuse()

    def as_written(self, w: Any) -> NoReturn:
        self._refuse()

    def written(self, legend: Legend | None, argument: str = "w") -> Formula:
        name = getattr(self.function, "__name__", "")
        word = Formula.words(name if name.isidentifier() else "from data")
        if legend is not None:
            legend.entries += named.entries(self.parameters)
        return word + f"({argument}; X, y)"

    expression = __call__

    def declaration(self) -> tuple[Any, dict[str, Any]]:
        return type(self), {"function": self.function, "parameters": dict(self.parameters) or None}

    def _refuse(self) -> NoReturn:
        raise ValueError(
            f"{self!r} is built from the data of a fit, and this call has no data. Call its "
            "function on your X and y, and pass the result in its place."
        )
