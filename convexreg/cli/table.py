"""A table's cells as numbers or classes. What it cannot be sure of, it names and stops."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from convexreg.cli.layout import MISSING, Layout, folded
from convexreg.core.arrays import EPS, Array

_TYPOGRAPHY = str.maketrans("−\u00a0\u202f", "-  ")

# These bound the search for totals in a large table.
_COLUMNS, _SUSPECTS, _LONGEST_RUN = 12, 150, 1000
_WORDS = (
    r"(?:grand|sub|sous|zwischen|gesamt)?[ -]?(?:tota+l(?:s|es?|t|i)?|sum(?:s|me|ma|a)?)|overall"
    r"|(?:ins)?gesamt|somm[ae]|soma|razem|celkem|toplam|yhteensä|összesen|итого|всего|σύνολο"
    r"|[合总總小][计計]|합계|means?|averages?|avg|mittel(?:wert)?|durchschnitt|moyenne|m[eé]dia"
    r"|promedio|gemiddelde|среднее|平均|평균|median|min(?:imum)?|max(?:imum)?|sd|std?(?:[. ]*dev)?"
)
_STATISTICS = {"median": "median", "minimum": "min", "maximum": "max", "standard deviation": "std"}


class NumberFormat(NamedTuple):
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


class TextTable:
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
            is_position = name.isdecimal() and names[0] != "1"
            raise ValueError(
                f"{flag} {name!r} is not a column of {self.path}, which has: {listed(names)}."
                + " If the file has no header, pass --header none." * is_position
            )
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
                    "name, and each name one place in --target, --weights, --offset and --columns."
                )
        if not chosen:
            raise ValueError(f"{self.path} has no column to predict from; X needs at least one.")
        return chosen

    def refuse_totals(self, names: list[str], spelling: NumberFormat, drop_missing: bool) -> None:
        """Stops at a row that sums up others. `names` are the columns in use, the target first."""
        cells = self.cells
        unused = cells.loc[:, ~cells.columns.isin(names)].iloc[:, :_COLUMNS]
        shown = pd.concat([cells[names[:_COLUMNS]], unused], axis=1, ignore_index=True)
        numbers = shown.apply(spelling.read).replace([np.inf, -np.inf], np.nan)
        text = shown.where(numbers.isna(), "")
        labels = text[0].str.cat(text.iloc[:, 1:], sep=" ").str.strip()
        numeric = (numbers.count() > len(numbers) / 2) | (numbers.columns == 0)
        numbers = numbers.loc[:, numeric].iloc[:, :_COLUMNS]
        found: dict[int, str] = {}
        # A grand total adds up only once the subtotals are out of the way.
        while len(numbers) > 2 and (more := dict(_totals(numbers, labels[numbers.index]))):
            numbers, found = numbers.drop(list(more)), found | more
        if drop_missing:  # a total with an empty cell is left out in any case
            found = {
                row: reading
                for row, reading in found.items()
                if not cells.loc[row, names].str.casefold().isin(MISSING).any()
            }
        if found:
            row, *others = sorted(found)
            label = f" ({labels[row][:40]!r})" if labels[row] else ""
            also = f" Others like it: {listed([f'row {other}' for other in others])}."
            raise ValueError(
                f"{self.path}, row {row}{label}: this looks like the {found[row]}, not like data."
                f"{also if others else ''} Delete such rows from the file, or pass --keep-totals "
                "if they are data."
            )

    def numbers(self, names: list[str], spelling: NumberFormat, drop_missing: bool) -> pd.DataFrame:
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


def _totals(numbers: pd.DataFrame, labels: pd.Series) -> Iterator[tuple[int, str]]:
    """The rows that sum up others, each with what it is. The target is the first column.

    The rule is in docs/command-line.md. A label alone is never enough, for Total is a company too.
    """
    words = labels.str.casefold().str.replace(r"[\W\d_]+", " ", regex=True).str.strip()
    has_word = words.str.contains(re.compile(rf"\b(?:{_WORDS})\b")).to_numpy()
    sums, plain = _Sums(numbers, has_word), numbers[~has_word]
    # The ends of the table, then rows with a word or an empty cell, then the largest.
    suspicion = (numbers.abs() / numbers.abs().sum()).mean(axis=1) + numbers.isna().any(axis=1)
    suspicion.iloc[[0, -1]] = np.inf
    for place in np.argsort(-(suspicion.to_numpy() + 2 * has_word))[:_SUSPECTS]:
        with np.errstate(all="ignore"):
            reading = sums.reading(place)
        if not reading and len(plain) > 2 and re.fullmatch(_WORDS, words.iloc[place]):
            reading = _statistic(numbers.iloc[place], plain, sums.unit)
        if reading:
            statistic, rows = reading
            yield numbers.index[place], f"{statistic} of rows {rows.min()} to {rows.max()}"


class _Sums:
    """Compares a row with the sums and means of all the others, and of the runs next to it."""

    def __init__(self, numbers: pd.DataFrame, has_word: Array) -> None:
        self.rows, self.values, self.has_word = numbers.index, numbers.to_numpy(), has_word
        self.addends = np.stack([np.nan_to_num(self.values), numbers.notna()], axis=1)
        self.of_all, self.of_plain = self.addends.sum(axis=0), self.addends[~has_word].sum(axis=0)
        self.unit = np.nan_to_num(
            numbers[:_SUSPECTS].map(_last_digit).quantile(0.5, interpolation="lower"), nan=1
        )
        self.step = numbers.diff().abs().median().to_numpy()  # a mean's digits count from here
        # A column that is a multiple of an earlier one matches whenever that does.
        self.is_new = ~np.tril(numbers.corr().abs() > 1 - 1e-6, -1).any(axis=1)

    def reading(self, place: int) -> tuple[str, pd.Index] | None:
        rest = np.delete(np.arange(len(self.rows)), place)
        own, plain = self.addends[place], rest[~self.has_word[rest]]
        # A row that is called Total may be among those that were added up.
        wholes = (plain, self.of_plain - own * ~self.has_word[place]), (rest, self.of_all - own)
        for others, added in wholes:
            if len(others) > 1 and (found := self._match(place, others, added[None])):
                return found
        for run in rest[:place][::-1][:_LONGEST_RUN], rest[place:][:_LONGEST_RUN]:
            if found := self._match(place, run, self.addends[run].cumsum(axis=0)):
                return found
        return None

    def _match(self, place: int, others: Array, added: Array) -> tuple[str, pd.Index] | None:
        """`added` has the sums and counts of `others`: of them all, or of the first 1, 2, 3, …"""
        cells, (sums, counts) = self.values[place], added.swapaxes(0, 1)
        # A total may be rounded more than its column, to as few as two digits.
        unit = np.fmin([*map(_last_digit, cells)], np.fmax(self.unit, np.abs(cells) / 10))
        drift = self.unit * np.sqrt(counts) + 4 * EPS * counts * np.abs(sums)
        off_sum, off_mean = np.abs(cells - sums), np.abs(cells - sums / counts)
        is_sum = (off_sum <= unit / 2 + drift) & (counts > 1) & (cells != 0)
        is_mean = (off_mean <= unit / 2 + drift / counts) & (counts > 1) & ~is_sum
        is_mean &= (is_sum | is_mean)[:, :1]  # a gap in X gets filled with a mean, but none in y
        matches, half = is_sum | is_mean, np.isfinite(cells).sum() / 2
        if not matches.any():
            return None
        error = np.fmax(2 * np.where(is_sum, off_sum, off_mean), np.fmin(unit, self.unit))
        size = np.where(is_sum, np.abs(cells), self.step * (cells != 0))
        # A value that other rows hold too, as in a designed experiment, shows nothing.
        telling = matches & self.is_new & ((self.values == cells).sum(axis=0) <= 2)
        digits = np.log10(size / error).clip(0).sum(axis=1, where=telling)
        is_whole = len(added) < len(others)
        largest = np.maximum.accumulate(np.abs(self.addends[others, 0]))[-len(added) :]
        towers = (is_sum & (np.abs(cells) > np.fmax(2 * largest, 9 * self.unit))).sum(axis=1) > 1
        stands_out = towers | (is_whole and not others[0] < place < others[-1])
        needed = np.where(stands_out, 4, 6) + 3 * (matches.sum(axis=1) <= half)
        found = (digits >= needed) & (telling.sum(axis=1) > 1) | (towers & is_whole)
        if self.has_word[place]:
            found |= (digits >= 3) | ((matches if is_whole else is_sum).sum(axis=1) > half)
        for k in np.flatnonzero(found)[:1]:
            statistic = "sum" if is_sum[k].sum() >= is_mean[k].sum() else "mean"
            return statistic, self.rows[others if is_whole else others[: k + 1]]
        return None


def _statistic(cells: pd.Series, plain: pd.DataFrame, unit: Array) -> tuple[str, pd.Index] | None:
    """Readings that only a label makes likely. Each must hold in most of the columns."""
    half, reach = cells.count() / 2, np.fmin(cells.map(_last_digit), unit) / 2 * (1 + 1e-8)
    if not plain.index[0] < cells.name < plain.index[-1]:  # among the data, Max may be the largest
        for statistic, method in _STATISTICS.items():
            if ((cells - plain.agg(method)).abs() <= reach).sum() > max(half, 1):
                return statistic, plain.index
    # A total that is out of date, or of more rows than were saved, still dwarfs every row.
    if ((cells > 2 * plain.max()) & (cells > plain.abs().sum() / 2)).sum() > half:
        return "sum", plain.index
    return None


def _last_digit(value: float) -> float:
    """The place of its last digit that is not 0: 0.01 for 2.25, and 100 for 1200."""
    exponent = Decimal(f"{value:.15g}").normalize().as_tuple().exponent
    return 10.0**exponent if value and isinstance(exponent, int) else np.nan


def _remedy(cell: str) -> str:
    def reads(decimal: str, thousands: str) -> bool:
        return bool(np.isfinite(NumberFormat(decimal, thousands).read(pd.Series([cell]))[0]))

    # For each decimal mark, the fewest flags. "1,234" has a reading under both.
    fitting = []
    for decimal, groupings in (",", ("", ".", " ", "'")), (".", ("", ",", " ", "'")):
        for mark in [mark for mark in groupings if reads(decimal, mark)][:1]:
            quoted = mark if mark in ".," else f'"{mark}"'
            fitting.append(f"--decimal {decimal}" + f" --thousands {quoted}" * bool(mark))
    if fitting:
        return f"Say how numbers are written: {' or '.join(fitting)}"
    return "Correct it, or list the numeric columns to use with --columns."


# With these there is no doubt which class is 1, so nothing needs saying. It is the second.
_PAIRS = [("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("-", "+")]
_MAY_BE_A_CLASS = {"-", "none"}  # elsewhere they mark a missing cell


def encode_classes(
    table: TextTable, column: str, positive: str | None, spelling: NumberFormat
) -> None:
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


def encode_labels(table: TextTable, column: str, spelling: NumberFormat) -> pd.Series:
    """Puts a number for each class in the table's column, and gives the label of each number."""
    cells = table.cells[column]
    labels = _labels(cells, spelling)
    known = ~labels.isin(MISSING) | labels.isin(_MAY_BE_A_CLASS)
    written = cells[known].groupby(labels[known]).first()
    table.cells[column] = np.where(known, written.index.get_indexer(labels).astype(str), "")
    for label in written[written.index.isin(_MAY_BE_A_CLASS)]:
        table.tell(f"{label!r} counts as a class; if it marks a missing label, empty those cells")
    numbers = spelling.read(written)
    if numbers.notna().all():  # so that 10 comes after 9
        written = numbers if (numbers % 1).any() else numbers.astype(int)
    return written.reset_index(drop=True)


def _labels(cells: pd.Series, spelling: NumberFormat) -> pd.Series:
    """One spelling for each class: Yes is yes, and +1.0 is 1."""
    numbers = spelling.read(cells) + 0.0
    return cells.map(folded).mask(numbers.notna(), numbers.map("{:.17g}".format))


def _by_default(
    written: pd.Series,
    rows: pd.Series,
    place: str,
    spelling: NumberFormat,
    tell: Callable[[str], None],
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
