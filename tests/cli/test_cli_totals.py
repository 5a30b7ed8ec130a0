"""A row that sums up other rows stops the run, and honest rows never do."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

FIT = "path homes.csv --model ridge --grid 1 --json --target y --columns a b"
DATA = np.random.default_rng(0).normal([20, 300, 9], [4, 70, 2], (24, 3))
COUNTS = np.random.default_rng(0).integers(1, 10, (12, 3))


def line(label, cells, digits=2):
    return ",".join([label, *(f"{cell:.{digits}f}" for cell in cells)])


def shops(data=DATA, digits=2):
    return [line(f"shop {k}", row, digits) for k, row in enumerate(data)]


def saved(*lines):
    return "\n".join(["name,a,b,y", *lines]) + "\n"


def grouped(label, statistic=np.sum, above=False, ends=(5, 7, 16)):
    for group in np.split(DATA, ends):
        summary = [line(label, statistic(group, axis=0))]
        yield from summary + shops(group) if above else shops(group) + summary


SUMS, MEANS = DATA.sum(axis=0), DATA.mean(axis=0)
TOTAL = line("Total", SUMS)
SUMMARIES = {
    "total": (saved(*shops(), TOTAL), [26]),
    "no label": (saved(*shops(), line("", SUMS)), [26]),
    "unknown language": (saved(*shops(), line("Jumla", SUMS)), [26]),
    "first": (saved(line("All shops", SUMS), *shops()), [2]),
    "in the middle": (saved(*shops()[:9], line("World", SUMS), *shops()[9:]), [11]),
    "title and blanks": ("Sales\n\n" + saved(*shops(), "", ",,,", TOTAL, ""), [30]),
    "rounded": (saved(*shops(), line("", SUMS, 0)), [26]),
    "to two digits": (saved(*shops(), line("TOTAL:", [float(f"{v:.2g}") for v in SUMS])), [26]),
    "every digit": (saved(*shops(digits=17), line("", SUMS, 17)), [26]),
    "signed": (saved(*shops(DATA - 9), line("", (DATA - 9).sum(axis=0))), [26]),
    "counts": (saved(*shops(COUNTS, 0), line("", COUNTS.sum(axis=0), 0)), [14]),
    "mean": (saved(*shops(), line("", MEANS)), [26]),
    "mean of counts": (saved(*shops(COUNTS, 0), line("", COUNTS.mean(axis=0))), [14]),
    "rounded mean": (saved(*shops(COUNTS, 0), line("MOYENNE", COUNTS.mean(axis=0), 0)), [14]),
    "sums and a mean": (saved(*shops(), line("", [SUMS[0], MEANS[1], SUMS[2]])), [26]),
    "sums and a ratio": (saved(*shops(), line("", [*SUMS[:2], SUMS[0] / SUMS[1]])), [26]),
    "out of date": (saved(*shops()[:20], TOTAL), [22]),
    "an empty cell": (saved(*shops(), f"Total,,{SUMS[1]:.2f},{SUMS[2]:.2f}"), [26]),
    "label among numbers": (saved(*shops(), f",Total,{SUMS[1]:.2f},{SUMS[2]:.2f}"), [26]),
    "several": (
        saved(*shops(), line("Max", DATA.max(axis=0)), line("", SUMS), line("Average", MEANS)),
        [26, 27, 28],
    ),
    "subtotals": (saved(*grouped(""), line("", SUMS)), [7, 10, 20, 29, 30]),
    "subtotals above": (saved(*grouped("Region", above=True)), [2, 8, 11, 21]),
    "means of groups": (saved(*grouped("Group mean", np.mean, ends=(5, 8, 16))), [7, 11, 20, 29]),
}


@pytest.mark.parametrize(("table", "rows"), SUMMARIES.values(), ids=SUMMARIES)
def test_a_summary_stops_the_run_and_deleting_it_is_the_remedy(run, table, rows):
    refused = run(FIT, table)
    assert (refused.code, refused.out) == (2, "")
    message = refused.err.splitlines()[-1]
    assert [int(row) for row in re.findall(r"row (\d+)", message)] == rows
    assert "Delete" in message
    kept = [text for row, text in enumerate(table.splitlines(), 1) if row not in rows]
    assert run(FIT, "\n".join(kept)).code == 0


def test_keep_totals_fits_every_row(run):
    rows = np.vstack([DATA, SUMS]).round(2)
    fit = run(f"{FIT} --keep-totals --grid 0", saved(*shops(), TOTAL)).json()
    expected = np.linalg.lstsq(np.c_[rows[:, :2], np.ones(len(rows))], rows[:, 2])[0]
    assert [*fit["coef"][0], *fit["intercept"]] == pytest.approx(expected)


def test_totals_are_found_with_decimal_commas_and_beside_skipped_rows(run):
    table = saved("shop,,1.00,2.00", *shops(), line("", np.add(SUMS, [0, 1, 2])))
    table = table.replace(",", ";").replace(".", ",")
    assert "row 27: this looks like the sum" in run(f"{FIT} --decimal , --drop-missing", table).err


def test_a_total_that_is_dropped_anyway_stops_nothing(run):
    assert run(f"{FIT} --drop-missing", SUMMARIES["an empty cell"][0]).code == 0


@pytest.mark.parametrize("name", ["Total", "Total Recall", "Mean Girls", "Max"])
def test_a_name_alone_is_data(run, name):
    outcome = run(FIT, saved(*shops(), line(name, [31, 420, 8])))
    assert (outcome.code, outcome.err) == (0, "")


def honest_tables(rng, n):
    x, steps = rng.integers(0, 20, n), np.arange(1.0, n + 1)
    yield np.c_[2 * steps, steps]
    yield np.c_[2.0**steps, 2.0 ** (steps - 1), steps][:15]
    yield np.c_[19.99 * x, x, 3.25 * x].round(2)
    yield rng.integers(1, 6, (n, 4))
    yield rng.integers(0, 2, (n, 10))
    yield rng.poisson(0.5, (n, 3)) * 12.125
    yield rng.normal(size=(n, 3)).cumsum(axis=0).round(1)
    yield (rng.lognormal(3, 2, (n, 1)) * rng.uniform(0.9, 1.1, (n, 3))).round()
    yield np.repeat(rng.normal(size=(n, 3)), 3, axis=0)
    yield (np.repeat(rng.normal(0, 99, (n, 3)), 4, axis=0) + rng.normal(size=(4 * n, 3))).round()
    imputed = rng.normal(size=(n, 3))
    yield np.vstack([imputed, [2.5, *imputed.mean(axis=0)[1:]]])
    design = np.array([*itertools.product([-1.5, 0, 1.5], repeat=3), (0, 0, 0)])
    yield np.c_[design @ [1.25, 2, 3], design]


def stopped_at(run, table):
    text = pd.DataFrame(table).add_prefix("x").to_csv(index=False)
    outcome = run("path homes.csv --model ridge --grid 1 --target x0", text)
    assert outcome.code == 0 or "looks like" in outcome.err, outcome.err
    return re.findall(r"row (\d+): this looks like the (.*), not", outcome.err)


@pytest.mark.parametrize("n", [3, 6, 15, 40])
def test_tables_full_of_coincidences_raise_no_alarm(run, n):
    for table in honest_tables(np.random.default_rng(n), n):
        assert not stopped_at(run, table), table


@pytest.mark.parametrize("name", ["diabetes", "iris", "linnerud", "wine"])
def test_real_data_is_clean_until_a_total_is_added(run, name):
    table = getattr(datasets, f"load_{name}")().data[:, :12]
    assert not stopped_at(run, table)
    with_total, last = np.vstack([table + 1, (table + 1).sum(axis=0)]), len(table) + 1
    assert stopped_at(run, with_total) == [(str(last + 1), f"sum of rows 2 to {last}")]
