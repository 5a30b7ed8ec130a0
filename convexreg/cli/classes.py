"""Reads a column of class labels, such as yes and no, as 1 and 0."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from convexreg.cli.layout import MISSING, folded
from convexreg.cli.table import Spelling, Table, listed

# With these there is no doubt which class is 1, so nothing needs saying. It is the second.
_PAIRS = [("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("-", "+")]
_MAY_BE_A_CLASS = {"-", "none"}  # elsewhere they mark a missing cell


def encode_classes(table: Table, column: str, positive: str | None, spelling: Spelling) -> None:
    """Rewrites the table's column, and leaves its missing cells as they are."""
    cells = table.cells[column]
    labels = _labels(cells, spelling)
    known = ~labels.isin(MISSING)
    if labels[known].nunique() == 1:
        known |= labels.isin(_MAY_BE_A_CLASS)
    if not known.any():
        return
    written = cells[known].groupby(labels[known]).first()
    place = f"{table.path}, column {column!r}"
    if len(written) == 1:
        raise ValueError(f"{place}: every label is {written.iloc[0]!r}; two classes are needed.")
    if positive is None:
        chosen = _by_default(written, labels[known], place, spelling, table.tell)
    elif (chosen := _labels(pd.Series([positive]), spelling)[0]) not in written:
        raise ValueError(
            f"--positive {positive!r} is not in {place}, which has: {_shown(written)}."
        )
    elif len(written) > 2:
        table.tell(f"class 1 is {written[chosen]!r}, and class 0 is {_shown(written.drop(chosen))}")
    table.cells[column] = np.where(known, np.where(labels == chosen, "1", "0"), "")


def _labels(cells: pd.Series, spelling: Spelling) -> pd.Series:
    """One spelling for each class: Yes is yes, and +1.0 is 1."""
    numbers = spelling.read(cells) + 0.0
    return cells.map(folded).mask(numbers.notna(), numbers.map("{:.17g}".format))


def _by_default(
    written: pd.Series, rows: pd.Series, place: str, spelling: Spelling, tell: Callable[[str], None]
) -> str:
    """The later of two labels in sorted order, as in scikit-learn and R."""
    if len(written) > 2:
        counts = rows.value_counts()
        rarest = counts.index[-1]
        raise ValueError(
            f"{place}: two classes are needed, but there are {len(written)} labels: "
            f"{_shown(written)}. The rarest, {written[rarest]!r}, is first on row "
            f"{(rows == rarest).idxmax()}. Correct it, or set one class against the rest with "
            "--positive LABEL."
        )
    for pair in _PAIRS:
        if set(pair) == set(written.index):
            return pair[1]
    numbers = spelling.read(written)
    first, second = (numbers.sort_values() if numbers.notna().all() else written).index
    tell(f"class 1 is {written[second]!r} and class 0 is {written[first]!r}; --positive changes it")
    return str(second)


def _shown(written: pd.Series) -> str:
    return listed([repr(label) for label in written], most=8)
