"""Finds a table in a text file: what parts its cells, and which row names its columns."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", ".", "-", "?"}
NO_HEADER = "none"

_SEPARATORS = (",", ";", "\t", "|", " ")  # " " stands for any run of spaces and tabs
_HEADER_WITHIN = 200  # lines
_SAMPLE = 20  # the rows under a header that show what its columns hold
_COMMENT = "# "
# A number with any decimal mark and any mark between thousands.
_NUMBER = re.compile(r"[-+−]?(?=[.,]?\d)(\d{1,3}([\s'.,]\d{3})+|\d*)([.,]\d*)?([eE][-+]?\d+)?")

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    """One reading of a line as the names of the columns."""

    line: int  # from 0, or -1 if the file has none
    separator: str
    names: list[str]
    under: Rows
    is_parted: bool  # in a sample of the rows, no cell holds two numbers

    def fits(self) -> bool:
        """Whether most rows have a cell for each name."""
        count = len(self.names)
        fitting = [len(_trimmed(row)) <= count <= len(row) for row in self.under]
        return 2 * sum(fitting) > len(fitting)

    def is_one_short(self) -> bool:
        """Whether each row has one cell more. R's write.table gives its row names no heading."""
        return max(map(len, map(_trimmed, self.under)), default=0) == len(self.names) + 1 and all(
            len(row) > len(self.names) for row in self.under
        )

    def is_data(self, target: str) -> bool:
        """Whether nothing tells these names from a row of the table."""
        numbers = [name for name in self.names if _NUMBER.fullmatch(name)]
        if not numbers or (_are_years(numbers) and not any(map(_are_years, self.under))):
            return False
        for place, name in enumerate(self.names):
            if _NUMBER.fullmatch(name) or folded(name) in MISSING:
                continue
            column = [folded(row[place]) for row in self.under if place < len(row)]
            filled = [cell for cell in column if cell not in MISSING]
            if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) > len(filled):
                return False
            if folded(name) == folded(target) and folded(name) not in column:
                return False  # the label of a class would come again
        return True

    def has(self, target: str) -> bool:
        return folded(target) in map(folded, self.names) and not self.is_data(target)


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def are_row_names(cells: Sequence[str]) -> bool:
    """Whether they count the rows from 0 or 1, or are all different and no numbers."""
    if any(list(cells) == [str(k + first) for k in range(len(cells))] for first in (0, 1)):
        return True
    return len(set(cells)) == len(cells) and not any(map(_NUMBER.fullmatch, cells))


class Layout:
    """`cells` is text, by line of the file. `names` has "" for a column with no name."""

    def __init__(
        self,
        path: Path,
        encoding: str,
        target: str,
        header: int | str | None,
        row_names: bool,
        tell: Callable[[str], None],
    ) -> None:
        self.path, self.tell = path, tell
        self.lines = _read_lines(path, encoding)
        self.header = self._find_header(target, header)
        self.cells = self._parse(self._body())
        if self.cells.empty:
            raise ValueError(
                f"{path} has a header on row {self.header.line + 1} but no rows under it."
            )
        names, is_from_r = self.header.names, self._quotes_its_first_column()
        if self.header.is_one_short() and (row_names or is_from_r):
            names = ["", *names]
        self._check_widths(len(names))
        self.names = names + [""] * (self.cells.shape[1] - len(names))
        self.has_row_names = row_names or (
            not names[0] and (is_from_r or are_row_names(self.cells[0].tolist()))
        )

    def _find_header(self, target: str, given: int | str | None) -> Header:
        """The header names the target, and is as wide as the rows under it."""
        readings = list(_readings(self.lines, target, given))
        if not readings:
            row = f"row {given} does not have" if isinstance(given, int) else "no row has"
            raise ValueError(
                f"{self.path} is not a table: {row} two cells parted by a comma, a semicolon, "
                "a tab, a bar or spaces."
            )
        named = [reading for reading in readings if reading.has(target)]
        # Where the target is misspelt, the message should still list the true columns.
        best = max(named or readings, key=lambda reading: _merit(reading, bool(named)))
        if given is not None:
            return best
        if best.is_data(target):
            raise ValueError(
                f"{self.path} seems to have no header: row {best.line + 1} looks like data, not "
                "like the names of columns. Pass --header none, which names the columns 1, 2, 3 "
                f"and so on, or --header {best.line + 1} if those are the names."
            )
        comments = {r.line + 1 for r in named if self.lines[r.line].startswith("#") and r.fits()}
        if best.line + 1 in comments and len(comments) > 1:
            raise ValueError(
                f"{self.path}: the header could be any of the rows {sorted(comments)}. Say which "
                "with --header ROW."
            )
        return best

    def _body(self) -> list[str]:
        """The lines under the header. Where that is a comment, other comments become blank."""
        start = self.header.line
        has_comments = start < 0 or self.lines[start].startswith("#")
        for number, line in enumerate(self.lines[: max(start, 0)], 1):
            if line.strip(self.header.separator + ' "\t'):
                self.tell(f"skipped row {number}, above the header: {line[:60]!r}")
        body = []
        for number, line in enumerate(self.lines[start + 1 :], start + 2):
            if is_comment := has_comments and line.startswith(_COMMENT):
                self.tell(f"skipped row {number}, a comment: {line[:60]!r}")
            body.append("" if is_comment else _spaced(line, self.header.separator))
        return body

    def _parse(self, body: list[str]) -> pd.DataFrame:
        separator = self.header.separator
        widest = max([len(self.header.names), *(line.count(separator) for line in body)]) + 1
        try:
            cells = pd.read_csv(
                io.StringIO("\n".join([*body, ""])),
                sep=separator,
                header=None,
                names=range(widest),
                dtype=str,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=separator != "\t",
            )
        except pd.errors.ParserError as error:
            raise ValueError(f"{self.path} is not a well-formed table: {error}") from error
        cells = cells.fillna("").apply(lambda column: column.str.strip())
        cells.index += self.header.line + 2
        if len(cells) < len(body):
            # A stray quotation mark swallows rows in just this way.
            spanning = cells.apply(lambda column: column.str.contains("\n")).any(axis=1)
            for row in cells.index[spanning][:1]:
                self.tell(f"row {row} has a quoted cell of several lines, which is read as one")
        return cells[(cells != "").any(axis=1)]

    def _quotes_its_first_column(self) -> bool:
        """R quotes the name of each row, though it be a number, and no other number."""
        lines = [self.lines[row - 1].strip() for row in self.cells.index]
        return self.cells[0].is_unique and all(
            line.startswith('"') and re.search(r"\d", re.sub('"[^"]*"', "", line))
            for line in lines[:_SAMPLE]
        )

    def _check_widths(self, count: int) -> None:
        filled, start = self.cells != "", self.header.line
        header = f"names of the header on row {start + 1}" if start >= 0 else "of most rows"
        if self.header.separator == " " and (short := filled.sum(axis=1) < count).any():
            raise ValueError(
                f"{self.path}, row {short.idxmax()}: there are fewer cells than the {count} "
                f"{header}, and spaces do not show which is missing. Write NA in its place, and "
                "put quotes around a name that has spaces."
            )
        if (beyond := filled.iloc[:, count:].any(axis=1)).any():
            remedies = ["Name every column"]
            if self.header.is_one_short():
                remedies.append("pass --row-names if the first holds row names, as R writes them")
            if self.header.separator == " ":
                remedies.append("put quotes around a cell that has spaces")
            if self.header.separator == ",":
                remedies.append("quote numbers that have a decimal comma, and pass --decimal ,")
            raise ValueError(
                f"{self.path}, row {beyond.idxmax()}: there are more cells than the {count} "
                f"{header}. {'; or '.join(remedies)}"
            )


def _readings(lines: list[str], target: str, given: int | str | None) -> Iterator[Header]:
    """Each line that might be the header, under each separator. Earlier ones win a tie."""
    last = given if isinstance(given, int) else _HEADER_WITHIN
    lines = lines[: last + _HEADER_WITHIN]
    places = [last - 1] if isinstance(given, int) else range(last)
    for separator in _SEPARATORS:
        split = {k: _split(line, separator) for k, line in enumerate(lines)}
        rows = {k: row for k, row in split.items() if any(row) and lines[k][:2] != _COMMENT}
        sample = list(rows.values())[-_SAMPLE:]
        is_parted = not any(_holds_two_numbers(cell) for row in sample for cell in row)
        if given == NO_HEADER:
            under = list(rows.values())[:_SAMPLE]
            widths = sorted(len(_trimmed(row)) for row in under)
            if widths and (width := widths[len(widths) // 2]) > 1:
                yield Header(-1, separator, [str(j + 1) for j in range(width)], under, is_parted)
            continue
        has_begun = False  # under a row of data, a row with a number in it is data too
        for k in filter(split.__contains__, places):
            if has_begun and any(map(_NUMBER.fullmatch, split[k])):
                continue
            under = [row for below, row in rows.items() if below > k][:_SAMPLE]
            for names in map(_trimmed, _ways_to_split(lines[k], separator, under)):
                if len(names) > 1:
                    yield (reading := Header(k, separator, names, under, is_parted))
                    has_begun |= k in rows and reading.fits() and reading.is_data(target)


def _ways_to_split(line: str, separator: str, under: Rows) -> Iterator[list[str]]:
    """np.savetxt writes "# " and then its header as typed, with whatever separator."""
    cells, is_comment = _split(line, separator), line.startswith("#")
    if not is_comment or (cells[0] == "#" and are_row_names([row[0] for row in under])):
        yield cells  # "#" may also head a column of row numbers
    if is_comment:
        yield from (_split(line[1:].lstrip(), each) for each in (separator, *_SEPARATORS))


def _merit(header: Header, is_named: bool) -> tuple[bool, ...]:
    """The signs of a true header, the weightiest first."""
    under = header.under
    is_above_numbers = is_named and bool(under) and any(map(_NUMBER.fullmatch, under[0]))
    fits = header.fits() or (header.is_one_short() and are_row_names([row[0] for row in under]))
    return is_above_numbers, fits, header.is_parted


def _holds_two_numbers(cell: str) -> bool:
    """As a cell does when its line was split at the wrong separator, or at one of two."""
    parts = re.split(r"[\s,;|]+", cell)
    return len(parts) > 1 and all(map(_NUMBER.fullmatch, parts)) and not _NUMBER.fullmatch(cell)


def _are_years(cells: Sequence[str]) -> bool:
    years = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    is_in_order = len(years) > 1 and years == sorted(set(years))
    return is_in_order and all(re.fullmatch(r"(19|20)\d\d", year) for year in years)


def _spaced(line: str, separator: str) -> str:
    return line.replace("\t", " ").strip() if separator == " " else line


def _split(line: str, separator: str) -> list[str]:
    line = _spaced(line, separator)
    try:
        rows = csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t")
        return [cell.strip() for cell in next(rows, [])]
    except csv.Error:  # one enormous cell, under a separator that is not the file's
        return [line]


def _trimmed(cells: Sequence[str]) -> list[str]:
    """Without the empty cells at the end."""
    kept = list(cells)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _read_lines(path: Path, encoding: str) -> list[str]:
    remedy = "Name the file's encoding with --encoding, such as cp1252 or utf-16."
    if path.suffix.lower() in (".xls", ".xlsx", ".ods", ".parquet", ".zip"):
        raise ValueError(f"{path} is not a text file; save the table as CSV.")
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding=encoding) as file:
            text = file.read()
    except UnicodeDecodeError as error:
        before = (error.object[: error.start] + b"?").splitlines()
        column = 1 + max(before[-1].count(mark.encode()) for mark in _SEPARATORS[:-1])
        raise ValueError(
            f"{path}, row {len(before)}, column {column}: the text is not {encoding}. {remedy}"
        ) from error
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"--encoding {encoding!r} cannot read {path}. {remedy}") from error
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"Cannot read {path}: {reason}.") from error
    lines = text.removeprefix("\ufeff").split("\n")
    for number, line in enumerate(lines, 1):
        if "\0" in line:  # pandas would cut the cell short there
            raise ValueError(f"{path}, row {number}: a NUL character is not table text. {remedy}")
    return lines
