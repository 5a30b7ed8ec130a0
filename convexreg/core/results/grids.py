"""How a result lays out candidates that differ in one parameter, in several, or in everything."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from convexreg.core.arrays import Array
from convexreg.core.results.base import MAX_ROWS, Table

SHOWN_POINTS = 10


def spread_over(count: int) -> list[int]:
    """The few points of a grid that a table shows."""
    if count <= MAX_ROWS:
        return list(range(count))
    return np.linspace(0, count - 1, SHOWN_POINTS).round().astype(int).tolist()


def settings_of(over: Any, grid: Any, models: Sequence[Any]) -> dict[str, Any]:
    """For each parameter that varies, its value at each candidate."""
    if grid is None:
        return {"model": [repr(model) for model in models]}
    if not isinstance(grid, Mapping):
        return {over: grid}
    places = np.indices([len(values) for values in grid.values()]).reshape(len(grid), -1)
    return {name: values[at] for (name, values), at in zip(grid.items(), places, strict=True)}


def best_of_each_line(grid: Any, strength: str | None, scores: Array) -> Array:
    """Every candidate; or, of a long grid over several names, the best along each strength."""
    positions = np.arange(len(scores))
    if not isinstance(grid, Mapping) or strength is None or len(scores) <= MAX_ROWS:
        return positions
    shaped = positions.reshape([len(values) for values in grid.values()])
    lines = np.moveaxis(shaped, list(grid).index(strength), -1).reshape(-1, len(grid[strength]))
    return lines[np.arange(len(lines)), scores[lines].argmin(axis=1)]


def candidate_table(
    columns: Sequence[tuple[str, Any]], among: Array, marks: dict[str, int | None]
) -> Table:
    """A few of the candidates, and those that are marked."""
    chosen = {index for index in marks.values() if index is not None}
    rows = [
        [
            *(None if values is None else values[i] for _, values in columns),
            ", ".join(mark for mark, index in marks.items() if index == i),
        ]
        for i in sorted(chosen.union(among[spread_over(len(among))]))
    ]
    return Table([*(name for name, _ in columns), ""], rows)


def as_frame(columns: Sequence[tuple[str, Any]]) -> Any:
    """A DataFrame of the columns that apply. A name that is taken gets underscores after it."""
    import pandas as pd

    named: dict[str, Any] = {}
    given = {name for name, _ in columns}
    for name, values in columns:
        if name in named:
            while name in named or name in given:
                name += "_"
        named[name] = values
    return pd.DataFrame({name: values for name, values in named.items() if values is not None})
