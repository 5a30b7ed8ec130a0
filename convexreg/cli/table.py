"""A table's cells as columns of numbers. What it cannot be sure of, it names and stops."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from convexreg.cli.layout import MISSING, Layout, folded
from convexreg.cli.totals import MAX_COLUMNS, find_summaries

_TYPOGRAPHY = str.maketrans("−\u00a0\u202f", "-  ")


class Spelling(NamedTuple):
    """How the numbers are written."""

    decimal: str
    thousands: str

    def read(self, cells: pd.Series) -> pd.Series:
        """NaN where a cell is not a number in this spelling."""
        if self.decimal == self.thousands:
            raise ValueError(f"--decimal and --thousands are both {self.decimal!r}; change one.")
        cells = cells.str.translate(_TYPOGRAPHY)
        if self.thousands:
            marked = cells.str.replace(self.thousands, "_", regex=False)
            grouped = marked.str.fullmatch(r"[+-]?\d{1,3}(_\d{3})+([.,]\d*)?")
            cells = cells.mask(grouped, marked.str.replace("_", ""))
        if self.decimal == ",":
            cells = cells.str.translate(str.maketrans(",.", ".,"))
        # to_numeric says which cells are numbers, but rounds the last digit.
        return cells.where(pd.to_numeric(cells, errors="coerce").notna(), "nan").astype(float)


def listed(items: Sequence[str], most: int = 30) -> str:
    return ", ".join(items[:most]) + ", …" * (len(items) > most)


class Table:
    """Cells as text, by column name and by line of the file. `tell` hears of what is skipped."""

    def __init__(self, layout: Layout) -> None:
        self.path, self.tell = layout.path, layout.tell
        names = {j: name or f"column {j + 1}" for j, name in enumerate(layout.names)}
        kept = [j for j in names if layout.names[j] or (layout.cells[j] != "").any()]
        self.cells = layout.cells[kept].rename(columns=names)
        self.unnamed = {names[j] for j in kept if not layout.names[j]}
        self.row_names = names[0] if layout.has_row_names else None

    def find(self, flag: str, name: str) -> str:
        """The column of that name, in any letter case unless that leaves two."""
        names = list(self.cells.columns)
        spellings = folded(name), folded(name.removeprefix("#"))  # a header loses its first "#"
        matches = [c for c in names if c == name] or [c for c in names if folded(c) in spellings]
        if len(matches) > 1:
            raise ValueError(f"{flag} {name!r} matches the columns {matches}; rename one.")
        if not matches:
            shown = listed(names)
            raise ValueError(f"{flag} {name!r} is not a column of {self.path}, which has: {shown}.")
        return matches[0]

    def features(self, requested: Sequence[str] | None, roles: Sequence[str]) -> list[str]:
        """The columns of X. `requested` holds names, or lists of names parted by commas."""
        if requested is None:
            chosen = [name for name in self.cells.columns if name not in roles]
            if self.row_names in chosen:
                chosen.remove(self.row_names)
                self.tell("skipped the first column, which holds the names or numbers of the rows")
            for name in filter(self.unnamed.__contains__, chosen):
                raise ValueError(
                    f"{self.path}: {name} has no name, so it may hold row numbers. Name it, or "
                    "list the columns to use with --columns."
                    + " --row-names skips it."
                    * (name == "column 1")
                )
        else:
            whole = set(map(folded, self.cells.columns))
            parts = [[item] if folded(item) in whole else item.split(",") for item in requested]
            chosen = [self.find("--columns", name) for part in parts for name in part if name]
        for name, count in Counter([*chosen, *roles]).items():
            if count > 1:
                raise ValueError(
                    f"The column {name!r} is used twice. Give each column of {self.path} its own "
                    "name, and each name one place in --target, --weights and --columns."
                )
        if not chosen:
            raise ValueError(f"{self.path} has no column to predict from; X needs at least one.")
        return chosen

    def refuse_totals(self, names: list[str], spelling: Spelling, drop_missing: bool) -> None:
        """Stops at a row that sums up others. `names` are the columns in use, the target first."""
        cells = self.cells
        unused = cells.loc[:, ~cells.columns.isin(names)].iloc[:, :MAX_COLUMNS]
        shown = pd.concat([cells[names[:MAX_COLUMNS]], unused], axis=1, ignore_index=True)
        numbers = shown.apply(spelling.read).replace([np.inf, -np.inf], np.nan)
        text = shown.where(numbers.isna(), "")
        labels = text[0].str.cat(text.iloc[:, 1:], sep=" ").str.strip()
        numeric = (numbers.count() > len(numbers) / 2) | (numbers.columns == 0)
        found = find_summaries(numbers.loc[:, numeric].iloc[:, :MAX_COLUMNS], labels)
        if drop_missing:  # a total with an empty cell is left out in any case
            found = [
                summary
                for summary in found
                if not cells.loc[summary.row, names].str.casefold().isin(MISSING).any()
            ]
        if found:
            (row, statistic, first, last), *others = found
            label = f" ({labels[row][:40]!r})" if labels[row] else ""
            also = f" Others like it: {listed([f'row {one.row}' for one in others])}."
            raise ValueError(
                f"{self.path}, row {row}{label}: this looks like the {statistic} of rows {first} "
                f"to {last}, not like data.{also if others else ''} Delete such rows from the "
                "file, or pass --keep-totals if they are data."
            )

    def numbers(self, names: list[str], spelling: Spelling, drop_missing: bool) -> pd.DataFrame:
        cells = self.cells[names]
        flat = pd.Series(cells.to_numpy().ravel(), dtype=str)
        values = spelling.read(flat).to_numpy().reshape(cells.shape)
        missing = flat.str.casefold().isin(MISSING).to_numpy().reshape(cells.shape)
        for row, column in np.argwhere(~np.isfinite(values) & ~missing)[:1]:
            cell = cells.iat[row, column]
            raise ValueError(
                f"{self._place(cells, row, column)}: {cell!r} is not a finite number. "
                + _remedy(cell)
            )
        incomplete = missing.any(axis=1)
        if incomplete.any() and not drop_missing:
            raise ValueError(
                f"{self._place(cells, *np.argwhere(missing)[0])}: the cell is missing. Fill it in, "
                f"pass --drop-missing to skip such rows ({incomplete.sum()} of {len(cells)}), or "
                "leave the column out with --columns."
            )
        if incomplete.all():
            raise ValueError(
                f"{self.path}: every row has a missing cell, most often in the column "
                f"{names[missing.sum(axis=0).argmax()]!r}. Leave it out with --columns."
            )
        if incomplete.any():
            shown = listed([str(row) for row in cells.index[incomplete]])
            self.tell(f"skipped the rows with missing cells ({incomplete.sum()}): {shown}")
        return pd.DataFrame(values, index=cells.index, columns=names)[~incomplete]

    def _place(self, cells: pd.DataFrame, row: int, column: int) -> str:
        return f"{self.path}, row {cells.index[row]}, column {cells.columns[column]!r}"


def _remedy(cell: str) -> str:
    def reads(decimal: str, thousands: str) -> bool:
        return bool(np.isfinite(Spelling(decimal, thousands).read(pd.Series([cell]))[0]))

    # For each decimal mark, the fewest flags. "1,234" has a reading under both.
    fitting = []
    for decimal, groupings in (",", ("", ".", " ", "'")), (".", ("", ",", " ", "'")):
        for mark in [mark for mark in groupings if reads(decimal, mark)][:1]:
            quoted = mark if mark in ".," else f'"{mark}"'
            fitting.append(f"--decimal {decimal}" + f" --thousands {quoted}" * bool(mark))
    if fitting:
        return f"Say how numbers are written: {' or '.join(fitting)}"
    return "Correct it, or list the numeric columns to use with --columns."
