"""The result of `path`."""

import functools
from typing import Any, Literal, NamedTuple

import numpy as np

from convexreg.core.arrays import Array, rank_of
from convexreg.core.inputs import plus_offset
from convexreg.core.model import Model
from convexreg.core.results.base import MAX_ROWS, Result, Table, entry_labels, facts, labels
from convexreg.core.results.solution import Inputs, Solution
from convexreg.core.results.tuning import SHOWN_POINTS, as_frame, spread_over


class Knot(NamedTuple):
    """A point at which a coefficient leaves zero or returns to it, as λ falls."""

    lam: float
    s: float
    column: int
    event: Literal["enters", "leaves"]


class Path(Result):
    """What `path` returns: a fit at each value of one parameter.

    Each array has an entry, or a row, for each value, in the order of `grid`. A field that does not
    apply is None.

    over, grid: the name of the parameter, and its values.
    coef, intercept: w and b. `coef` is also None if the fits have different features.
        With k responses or classes, it holds a p × k matrix for each value.
    objective, gap, methods: as in each fit's `Solution`.
    lam, s: each fit's λ and budget. λ is infinite or NaN at a budget that no λ gives.
    knots: for a lasso, the points where a coefficient leaves 0 or returns to it, down to the
        smallest λ of the grid.
    """

    model: Model
    over: str
    grid: Array
    coef: Array | None
    intercept: Array | None
    objective: Array | None
    gap: Array
    methods: tuple[str, ...]
    lam: Array | None = None
    s: Array | None = None
    knots: tuple[Knot, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    response_names: tuple[str, ...] | None = None
    classes: Array | None = None
    notes: tuple[str, ...] = ()
    _inputs: Inputs | None = None  # where every point is Xw + b on the same features
    _solutions: tuple[Solution, ...] = ()  # otherwise
    _sensitivity: Any = None  # works out `df` when it is first read
    _df: Array | None = None  # where the method that followed the path had them at no cost

    @functools.cached_property
    def df(self) -> Array | None:
        """The degrees of freedom at each point, as `Solution.df`. NaN where they are not known."""
        if self._df is not None:
            return self._df
        if self._sensitivity is not None:
            return self._sensitivity.along(self)
        each = [solution.df for solution in self._solutions]
        return None if all(one is None for one in each) else np.array(each, dtype=float)

    @property
    def sensitivity(self) -> Any:
        """For the studies: what works out how all the fits move, where they have that in common."""
        return self._sensitivity

    @property
    def rank(self) -> Array | None:
        """Of each fit's coefficients, where they are a matrix."""
        if self.coef is None or self.coef.ndim < 3:
            return None
        return np.array([rank_of(w) for w in self.coef])

    @property
    def entries(self) -> Array:
        """For tables and plots: `coef` with one column for each coefficient."""
        return np.asarray(self.coef).reshape(len(self.grid), -1)

    @property
    def entry_names(self) -> list[str]:
        return entry_labels(
            self.feature_names, self.response_names, np.asarray(self.coef).shape[1:]
        )

    @property
    def fits(self) -> tuple[Solution, ...]:
        """For the plots: each point's solution, where the points are not all Xw + b."""
        return self._solutions

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each point, and after its own a column for each wⱼ."""
        columns = [*self._columns().items(), ("gap", self.gap)]
        if (b := self.intercept) is not None:
            names = entry_labels(["intercept"], self.response_names, (1, *b.shape[1:]))
            columns += zip(names, b.reshape(len(b), -1).T, strict=True)
        if self.coef is not None:
            columns += zip(self.entry_names, self.entries.T, strict=True)
        return as_frame(columns)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predictions at new rows, in shape (points, rows), or (points, rows, k)."""
        if self._inputs is None:
            return np.array([solution.predict(X, offset=offset) for solution in self._solutions])
        assert self.coef is not None
        assert self.intercept is not None
        features, points = self._inputs.features(X), len(self.grid)
        side_by_side = np.moveaxis(self.coef, 0, 1).reshape(features.shape[1], -1)
        eta = (features @ side_by_side).reshape(-1, points, *self.coef.shape[2:]) + self.intercept
        shift = plus_offset(np.zeros(eta[:, 0].shape), X, offset, self.response_names)
        return np.moveaxis(eta, 1, 0) + shift

    def predict_mean(self, X: Any, *, offset: Any = None) -> Array:
        """The probability under `Logistic`, and the rate under `Poisson`. `predict` gives η."""
        return self.model.mean_of(self.predict(X, offset=offset))

    def _blocks(self) -> list[str | Table]:
        summary = facts(
            over=f"{self.over}, {len(self.grid)} points",
            method=", ".join(dict.fromkeys(self.methods)),
            worst_gap=f"{self.gap.max():.1e}",
            knots=None if self.knots is None else len(self.knots),
        )
        filled = self._columns() | {"gap": [f"{gap:.0e}" for gap in self.gap]}
        rows = [[values[i] for values in filled.values()] for i in spread_over(len(self.grid))]
        blocks: list[str | Table] = [repr(self.model), summary, Table(list(filled), rows)]
        return [*blocks, *self._events(), *self.notes[:SHOWN_POINTS]]

    def _columns(self) -> dict[str, Any]:
        columns = {
            "lam": None if self.over == "l1" else self.lam,
            "s": self.s,
            "df": self._df,
            "non-zeros": None if self.coef is None else np.count_nonzero(self.entries, axis=1),
            "rank": self.rank,
            "objective": self.objective,
        }
        own = {name: values for name, values in columns.items() if values is not None}
        return {self.over: self.grid} | own | {self.over: self.grid}

    def _events(self) -> list[str]:
        if not self.knots or self.coef is None:
            return []
        names = labels(self.feature_names, self.coef.shape[1])
        events = [("+" if k.event == "enters" else "−") + names[k.column] for k in self.knots]
        return ["As λ falls: " + ", ".join(events[:MAX_ROWS] + ["…"] * (len(events) > MAX_ROWS))]
