"""Runs the benchmarks, or the sections named, and prints the tables of docs/benchmarks.md.

The rows that miss their targets follow on standard error. It needs Linux.
"""

import argparse
import functools
import os
import platform
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import NamedTuple

# Before any library starts its threads. Child processes inherit these too.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1")

import choice
import cliffs
import leave_one_out
import logistic_path
import losses
import paths
import plain
import responses
import smo
import solves
import startup
import survey
import survival
import zoo
from measure import Row
from tabulate import tabulate

SPEED = {
    "work": "Work",
    "seconds": "Seconds",
    "gap": "Gap",
    "against": "Against",
    "their_seconds": "Their seconds",
    "their_gap": "Their gap",
    "ratio": "Speed-up",
}
PEERS = {
    "work": "Work",
    "solver": "Peer",
    "seconds": "Seconds, tightened",
    "gap": "Gap",
    "default_seconds": "Seconds, by default",
    "default_gap": "Gap",
}
SCALING = {
    "work": "Work",
    "seconds": "Seconds",
    "gap": "Gap",
    "data": "Data, MB",
    "peak": "Peak on top, MB",
}
CHOICE = {
    "work": "Work",
    "method": "Chosen",
    "seconds": "Seconds",
    "against": "Quickest",
    "their_seconds": "Its seconds",
    "ratio": "Times as long",
}
TIMES = {"work": "Work", "verdict": "Verdict", "seconds": "Seconds"}
SECONDS = {"work": "Work", "seconds": "Seconds"}

# Each of these fills rows of two tables, and runs once.
lasso_paths = functools.cache(paths.solvers)
logistic_paths = functools.cache(logistic_path.solvers)
kernel_fits = functools.cache(smo.speed)


class Table(NamedTuple):
    title: str
    columns: dict[str, str]
    sections: dict[str, Callable[[], list[Row]]]


def _others(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["solver"] != "convexreg"]


TABLES = [
    Table(
        "Speed",
        SPEED,
        {
            "solves": lambda: solves.speed(solves.CASES),
            "wide": lambda: solves.speed(solves.WIDE_CASES),
            "losses": losses.speed,
            "paths": lambda: paths.speed(lasso_paths()),
            "logistic": lambda: logistic_path.speed(logistic_paths()),
            "responses": responses.speed,
            "survival": survival.speed,
            "smo": kernel_fits,
            "startup": startup.speed,
        },
    ),
    Table("The first result", SECONDS, {"startup": startup.first_compare}),
    Table("Ordinary jobs", survey.COLUMNS, {"survey": survey.speed}),
    Table("At ten times their size", SCALING, {"survey-sizes": survey.scaling}),
    Table(
        "The peers",
        PEERS,
        {
            "paths": lambda: _others(lasso_paths()),
            "logistic": lambda: _others(logistic_paths()),
            "smo": lambda: smo.peers(kernel_fits()),
        },
    ),
    Table("Leave-one-out from one path", leave_one_out.COLUMNS, {"alo": leave_one_out.times}),
    Table("Its difference from refitting", leave_one_out.ERRORS, {"alo": leave_one_out.errors}),
    Table("Any CVXPY problem", plain.COLUMNS, {"plain": plain.times}),
    Table("The choice of method", CHOICE, {"choice": choice.speed}),
    Table("The reference method on expressions", zoo.COLUMNS, {"expressions": zoo.times}),
    Table("Hard cases for a conic solver", SCALING, {"cliffs": cliffs.scaling}),
    Table("`compare` on tall data", TIMES, {"cliffs": losses.comparison}),
    Table(
        "Ten times the size",
        SCALING,
        {"sizes": lambda: [row for each in (solves, paths, smo, losses) for row in each.scaling()]},
    ),
]
SECTIONS = list(dict.fromkeys(name for table in TABLES for name in table.sections))


def show(table: Table, wanted: list[str]) -> list[Row]:
    rows = []
    for name in (name for name in table.sections if name in wanted):
        print(f"({table.title}: {name})", file=sys.stderr, flush=True)
        rows += table.sections[name]()
    if cells := [[_cell(name, row.get(name)) for name in table.columns] for row in rows]:
        text = tabulate(cells, list(table.columns.values()), "github", disable_numparse=True)
        print(f"## {table.title}\n\n{text}\n", flush=True)
    return rows


def miss(row: Row) -> str | None:
    """How a row falls short of what its section asks, if it does."""
    if "target" in row and row["ratio"] < row["target"]:
        return f"a speed-up of {row['ratio']:.3g}, under {row['target']:.3g}"
    used, unit = ("peak", "MB") if "peak" in row else ("seconds", "s")
    if "limit" in row and row[used] > row["limit"]:
        return f"{row[used]:.3g} {unit}, over {row['limit']:.4g}"
    return None if row.get("met", True) else f"not {row['aim']}"


def _cell(name: str, value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if name.endswith("gap"):
        return f"{max(value, 1e-16):.0e}"
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    wanted = parser.parse_args().sections or SECTIONS
    if unknown := sorted(set(wanted) - set(SECTIONS)):
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    packages = ("cvxpy", "clarabel", "numpy", "scipy", "numba", "scikit-learn")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(f"{platform.machine()}, Python {platform.python_version()}, {versions}.\n")
    rows = [row for table in TABLES for row in show(table, wanted)]
    misses = [f"Missed: {row['work']}: {how}" for row in rows if (how := miss(row))]
    print("\n".join(dict.fromkeys(misses)) or "No target was missed.", file=sys.stderr)


if __name__ == "__main__":
    main()
