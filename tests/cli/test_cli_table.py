"""A file as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest

ROWS = [
    ["area", "age", "price"],
    ["1930.7", "53", "260.5"],
    ["3066.5", "12", "431.25"],
    ["1410.8", "30", "199"],
    ["2752.0", "-4", "377.125"],
    ["671.6", "41", "98.5"],
    ["1999.1", "8", "305"],
]
FIT = "path homes.csv --model ridge --grid 0 --json --target price"


def saved(rows=ROWS, separator=",", cell=str):
    return "".join(separator.join(map(cell, row)) + "\n" for row in rows)


def with_cell(text, row=3, column=1):
    """`row` counts from 1, as in a spreadsheet."""
    rows = [list(row) for row in ROWS]
    rows[row - 1][column] = text
    return saved(rows)


def with_column(name, *cells):
    return saved([[first, *row] for first, row in zip([name, *cells], ROWS, strict=True)])


def assert_least_squares(outcome, rows=ROWS):
    assert outcome.code == 0, outcome.err
    table = np.array(rows[1:], dtype=float)
    expected = np.linalg.lstsq(np.c_[table[:, :2], np.ones(len(table))], table[:, 2])[0]
    result = outcome.json()
    assert [*result["coef"][0], *result["intercept"]] == pytest.approx(expected, rel=1e-9)


CLEAN = saved()
DECIMAL_COMMAS = saved(separator=";").replace(".", ",")
GROUPED = re.sub(r"(?m)^(\d)(\d{3}\.\d)", r'"\1,\2"', CLEAN)
ACCENTED = CLEAN.replace("age", "âge")
TOWNS = with_column("town", *"ABCDEF")

SAME = {
    "clean": CLEAN,
    "semicolons": saved(separator=";"),
    "tabs": saved(separator="\t"),
    "bars": saved(separator="|"),
    "aligned": saved(separator=" ", cell=lambda cell: cell.rjust(9)),
    "spaces after commas": saved(separator=", "),
    "quoted": saved(cell='"{}"'.format),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("price", " PRICE"),
    "minus sign": CLEAN.replace("-", "−"),
    "comma in a name": saved(separator=";").replace("area", "area, in ft²"),
}


@pytest.mark.parametrize("table", SAME.values(), ids=SAME)
def test_ordinary_ways_to_save_need_no_flag(run, table):
    outcome = run(FIT, table)
    assert_least_squares(outcome)
    assert outcome.err == ""


@pytest.mark.parametrize("title", ["Homes", "Home price survey", "price,2024", "Homes,,", "sep=,"])
def test_a_title_is_skipped_aloud(run, title):
    outcome = run(FIT, f"{title}\n\n{CLEAN}")
    assert_least_squares(outcome)
    assert f"skipped row 1, above the header: {title!r}" in outcome.err


REMEDIED = {
    "decimal commas": (DECIMAL_COMMAS, "row 2, column 'area'", "--decimal ,"),
    "thousands": (GROUPED, "row 2, column 'area'", "--thousands ,"),
    "both": (
        re.sub(r"(?m)^(\d)(\d{3})", r"\1.\2", DECIMAL_COMMAS),
        "row 2, column 'area'",
        "--decimal , --thousands .",
    ),
    "cp1252": (ACCENTED.encode("cp1252"), "row 1, column 2", "--encoding cp1252"),
    "utf-16": (CLEAN.encode("utf-16"), "row 1, column 1", "--encoding utf-16"),
    "utf-16-le": (CLEAN.encode("utf-16-le"), "row 1", "--encoding utf-16-le"),
    "text column": (TOWNS, "row 2, column 'town'", "--columns area age"),
    "row numbers": (with_column("", *"012345"), "column 1 has no name", "--columns AREA,age"),
}


@pytest.mark.parametrize(("table", "place", "flags"), REMEDIED.values(), ids=REMEDIED)
def test_the_message_names_the_place_and_a_flag_that_works(run, table, place, flags):
    refused = run(FIT, table)
    assert (refused.code, refused.out) == (2, "")
    assert place in refused.err
    assert all(flag in refused.err for flag in re.findall(r"--\w+", flags))
    assert_least_squares(run(f"{FIT} {flags}"))


def test_a_number_with_two_readings_is_offered_both(run):
    assert run(FIT, with_cell('"1,234"')).err.endswith("--decimal , or --decimal . --thousands ,\n")


def test_a_no_break_space_between_thousands(run):
    table = re.sub(r"(?m)^(\d)(\d{3})", "\\1\u202f\\2", CLEAN)
    assert '--thousands " "' in run(FIT, table).err
    assert_least_squares(run([*FIT.split(), "--thousands", " "]))


@pytest.mark.parametrize("cell", ["", "NA", "nan", "#N/A", "?"])
def test_missing_cells_stop_it_unless_their_rows_may_go(run, cell):
    refused = run(FIT, "Homes\n" + with_cell(cell))
    assert refused.code == 2
    assert re.search("row 4, column 'age'.*--drop-missing", refused.err)
    outcome = run(f"{FIT} --drop-missing")
    assert_least_squares(outcome, ROWS[:2] + ROWS[3:])
    assert "missing cells (1): 4" in outcome.err


REFUSED = {
    "text": (with_cell("twelve"), "--drop-missing", "row 3, column 'age': 'twelve'"),
    "infinity": (with_cell("inf"), "", "row 3, column 'age': 'inf'"),
    "nul": (with_cell("1\x002"), "", "row 3: a NUL"),
    "bare decimal comma": (with_cell("12,5"), "", "row 3: there are more cells"),
    "point among commas": (CLEAN, "--decimal ,", "row 2, column 'area'.*--decimal \\."),
    "badly grouped": (with_cell('"1,2"'), "--thousands ,", "row 3, column 'age'"),
    "one mark for both": (CLEAN, "--thousands .", "--decimal and --thousands"),
    "short row": (CLEAN + "1,2\n", "", "row 8, column 'price'"),
    "short row of spaces": (saved(separator=" ") + "1 2\n", "--columns area", "row 8: .* fewer"),
    "second header": (CLEAN + CLEAN, "", "row 8, column 'area'"),
    "open quote": (with_cell('"12'), "", "not a well-formed table"),
    "name used twice": (CLEAN.replace("age", "area"), "", "'area' is used twice"),
    "target among columns": (CLEAN, "--columns area price", "'price' is used twice"),
    "two letter cases": (CLEAN.replace("age,price", "Price,PRICE"), "", "rename one"),
    "no such target": (DECIMAL_COMMAS, "--target cost", "'cost' .* has: area, age, price"),
    "no such column": (CLEAN, "--columns rooms", "--columns 'rooms' is not a column"),
    "empty column": (with_column("pool", *[""] * 6), "--drop-missing", "every row .* 'pool'"),
    "negative weight": (CLEAN, "--weights age", "row 5, column 'age': --weights"),
    "header only": (saved(ROWS[:1]), "", "no rows under it"),
    "empty": ("", "", "is not a table"),
    "unknown encoding": (CLEAN, "--encoding klingon", "--encoding 'klingon'"),
    "no file": (None, "", "Cannot read homes.csv"),
}


@pytest.mark.parametrize(("table", "flags", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_table_is_refused_with_its_cause(run, table, flags, cause):
    outcome = run(f"{FIT} {flags}", table)
    assert (outcome.code, outcome.out) == (2, "")
    assert re.search(cause, outcome.err), outcome.err


def test_quotation_marks_that_swallow_rows_are_reported(run):
    outcome = run(f"{FIT} --columns area age", with_column("note", "a", '"b', "c", 'd"', "e", "f"))
    assert "row 3 has a quoted cell of several lines" in outcome.err


def test_gzip_is_read_and_other_binary_files_are_named(run):
    packed = gzip.compress(CLEAN.encode())
    Path("homes.csv.gz").write_bytes(packed)
    assert_least_squares(run(FIT.replace(".csv", ".csv.gz")))
    Path("homes.csv.gz").write_bytes(packed[:10] + bytes(len(packed)))
    assert "Cannot read" in run(FIT.replace(".csv", ".csv.gz")).err
    assert "save the table as CSV" in run(FIT.replace(".csv", ".xlsx")).err
