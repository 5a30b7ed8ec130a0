"""A file as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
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
UNAIMED = "path homes.csv --model ridge --grid 0 --json"
FIT = f"{UNAIMED} --target price"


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

NUMBERS = np.array(ROWS[1:], dtype=float)
BARE = saved(ROWS[1:])


def by_numpy(**options):
    np.savetxt(text := io.StringIO(), NUMBERS, **options)
    return text.getvalue()


def by_r(separator=" ", labels="123456", corner=(), quote='"{}"'.format):
    """write.table. With commas and an empty corner, it is write.csv."""
    header = [*map(quote, [*corner, *ROWS[0]])]
    rows = [[quote(label), *row] for label, row in zip(labels, ROWS[1:], strict=True)]
    return saved([header, *rows], separator)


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
    "a tab, then spaces": re.sub(",(.*),", r"\t\1  ", CLEAN),
    "spaces, then a tab": re.sub(",(.*),", r" \1 \t", CLEAN),
    "tabs in some rows": saved(ROWS[:4], "\t") + saved(ROWS[4:], " "),
    "tabs in the header": saved(ROWS[:1], "\t") + saved(ROWS[1:], " "),
    "tabs under the header": saved(ROWS[:1], " ") + saved(ROWS[1:], "\t"),
    "tabs, and a space in a name": saved(separator="\t").replace("area", "floor area"),
    "numpy": by_numpy(header="area age price"),
    "numpy with commas": by_numpy(header="area,age,price", delimiter=","),
    "numpy with commas in the header": by_numpy(header="area, age, price"),
    "numpy with commas under it": by_numpy(header="area age price", delimiter=","),
    "numpy with tabs": by_numpy(header="area age price", delimiter="\t", comments="#"),
    "gnuplot": "#\t" + saved(separator="\t"),
    "numbers among the names": CLEAN.replace("area,age", "900,902"),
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


ROW_NAMES = {
    "write.table": by_r(),
    "write.table with tabs": by_r("\t"),
    "write.table of some rows": by_r(labels=["3", "14", "15", "92", "6", "5"]),
    "write.table with named rows": by_r(labels=[f"Elm Street {k}" for k in range(6)]),
    "write.csv": by_r(",", corner=[""]),
    "write.csv of some rows": by_r(",", labels="975312", corner=[""]),
    "pandas": pd.DataFrame(NUMBERS, columns=ROWS[0]).to_csv(),
}


@pytest.mark.parametrize("table", ROW_NAMES.values(), ids=ROW_NAMES)
def test_row_names_are_skipped_aloud(run, table):
    outcome = run(FIT, table)
    assert_least_squares(outcome)
    assert "skipped the first column" in outcome.err


def test_comments_around_a_header_from_numpy_are_skipped_aloud(run):
    outcome = run(FIT, by_numpy(header="Homes\narea age price\nft² years $", footer="1 2 3"))
    assert_least_squares(outcome)
    assert re.findall(r"skipped row (\d+)", outcome.err) == ["1", "3", "10"]


def test_a_column_may_be_named_with_a_number_sign(run):
    for separator in ", \t":
        table = with_column("#", *"123456").replace(",", separator)
        assert_least_squares(run(f"{FIT} --columns area age", table))
    table = CLEAN.replace("area", "# rooms")
    assert_least_squares(run([*FIT.split(), "--columns", "# rooms", "age"], table))


def test_tabs_are_kept_where_spaces_would_give_as_many_cells(run):
    rows = [[f"Elm {k}", *row, ""] for k, row in enumerate(ROWS[1:])]
    table = saved([["street", *ROWS[0], "note"], *rows], "\t")
    assert_least_squares(run(f"{FIT} --columns area age", table))


NO_HEADER = {
    "the target is in row 1": ("3" + BARE[6:], "3"),
    "the target is in a later row": (BARE.replace("41", "3"), "3"),
    "the target is nowhere": (BARE, "price"),
    "spaces": (by_numpy(fmt="%g"), "53"),
    "decimal commas": (DECIMAL_COMMAS.split("\n", 1)[1], "53"),
    "a missing cell": ("NA" + BARE[6:], "53"),
    "a column of text": (TOWNS.split("\n", 1)[1], "53"),
    "a class as the target": (BARE.replace("\n", ",yes\n"), "yes"),
    "years in every row": ("1990,1995\n1991,1999\n1993,1994\n", "1995"),
}


@pytest.mark.parametrize(("table", "target"), NO_HEADER.values(), ids=NO_HEADER)
def test_a_row_of_data_is_never_taken_for_the_header(run, table, target):
    outcome = run(f"{UNAIMED} --target {target}", table)
    assert (outcome.code, outcome.out) == (2, "")
    assert re.search("no header: row 1 .*--header none", outcome.err), outcome.err


def test_columns_are_numbered_where_there_is_no_header(run):
    for table in BARE, by_numpy(), by_numpy(delimiter="\t", header="Homes"):
        assert_least_squares(run(f"{UNAIMED} --header none --target 3", table))
    table = DECIMAL_COMMAS.split("\n", 1)[1]
    assert_least_squares(run(f"{UNAIMED} --header none --target 3 --decimal ,", table))


def test_names_that_are_all_numbers_need_a_flag_unless_they_are_years(run):
    assert_least_squares(run(f"{UNAIMED} --target 2022", "2020,2021,2022\n" + BARE))
    assert "--header 1" in run(f"{UNAIMED} --target 2", "0,1,2\n" + BARE).err
    assert_least_squares(run(f"{UNAIMED} --target 2 --header 1"))


REMEDIED = {
    "unquoted row names": (by_r("\t", quote=str), "row 2", "--row-names"),
    "and a space in a name": (
        by_r("\t", quote=str).replace("area", "floor area"),
        "row 2",
        "--row-names",
    ),
    "shuffled row numbers": (with_column("", *"403125"), "column 1 has no name", "--row-names"),
    "two comments fit": (
        by_numpy(header="area age price\nprice in thousands"),
        "[1, 2]",
        "--header 1",
    ),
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
    "row numbers": (with_column("", *"403125"), "column 1 has no name", "--columns AREA,age"),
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
    "a bare comma in each row": ("id,age,price\n1,5,5,30\n2,7,5,40\n", "", "decimal comma"),
    "a position for a name": (CLEAN, "--target 12", "'12' .* has: area, age, price"),
    "too few names from numpy": (by_numpy(header="age price"), "", "more cells than the 2 names"),
    "a title from numpy": (by_numpy(header="my own data"), "--target 3", "--header none"),
    "header past the end": (CLEAN, "--header 99", "row 99 does not have two cells"),
    "header 0": (CLEAN, "--header 0", "from 1, or none"),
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
    outcome = run(f"{UNAIMED if '--target' in flags else FIT} {flags}", table)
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
