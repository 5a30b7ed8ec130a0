"""What a user waits for before the first result. These times are by the wall clock."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Row

import convexreg

FIRST_COMPARE_LIMIT = 15
_TIMED = "import time; started = time.perf_counter()\n{}\nprint(time.perf_counter() - started)"
_COMPARE = """
import convexreg as cr
from sklearn.datasets import load_diabetes
X, y = load_diabetes(return_X_y=True, scaled=False)
assert cr.compare({}, X, y).verdict == "agree"
"""


def speed() -> list[Row]:
    # pip compiles what it installs, CVXPY included, but not a checkout.
    compileall.compile_dir(Path(convexreg.__file__).parent, quiet=1)
    # Names load on first use, so the import alone would flatter us.
    ours = ("import convexreg", "import convexreg; convexreg.solve, convexreg.lasso")
    rounds = [[_seconds(code) for code in ("import cvxpy", *ours)] for _ in range(7)]
    theirs, *best = map(min, zip(*rounds, strict=True))
    shared = {"against": "import cvxpy", "their_seconds": theirs, "target": 1 / 1.2}
    return [
        {"work": work, "seconds": seconds, "ratio": theirs / seconds, **shared}
        for work, seconds in zip(("import", "import, with solve loaded"), best, strict=True)
    ]


def first_compare() -> list[Row]:
    """From a new interpreter, with nothing compiled."""
    rows = []
    for model in ("cr.lasso(lam=2000)", "cr.svr(20, C=1)"):
        with tempfile.TemporaryDirectory() as empty:
            seconds = _seconds(_COMPARE.format(model), NUMBA_CACHE_DIR=empty)
        rows.append({"work": model, "seconds": seconds, "limit": FIRST_COMPARE_LIMIT})
    return rows


def _seconds(code: str, **environment: str) -> float:
    command = [sys.executable, "-c", _TIMED.format(code)]
    return float(subprocess.check_output(command, env=os.environ | environment))
