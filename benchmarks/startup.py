"""What a user waits for before the first result. These times are by the wall clock."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Row

import convexreg

FIRST_RELEASE, FIRST_COMPARE_TARGET = "11992e7", 3.0
ROOT = Path(__file__).resolve().parent.parent
_TIMED = "import time; started = time.perf_counter()\n{}\nprint(time.perf_counter() - started)"
_COMPARE = """
import convexreg as cr
from sklearn.datasets import load_diabetes
X, y = load_diabetes(return_X_y=True, scaled=False)
model, compare = {}, cr.compare
print(time.perf_counter() - started)
assert compare(model, X, y).verdict == "agree"
"""


def speed() -> list[Row]:
    # pip compiles what it installs, CVXPY included, but not a checkout.
    compileall.compile_dir(Path(convexreg.__file__).parent, quiet=1)
    # Names load on first use, so the import alone would flatter us.
    ours = ("import convexreg", "import convexreg; convexreg.solve, convexreg.lasso")
    rounds = [[_seconds(code)[0] for code in ("import cvxpy", *ours)] for _ in range(7)]
    theirs, *best = map(min, zip(*rounds, strict=True))
    shared = {"against": "import cvxpy", "their_seconds": theirs, "target": 1 / 1.2}
    return [
        {"work": work, "seconds": seconds, "ratio": theirs / seconds, **shared}
        for work, seconds in zip(("import", "import, with solve loaded"), best, strict=True)
    ]


def first_compare() -> list[Row]:
    """In a new interpreter, with nothing compiled. The first release only sets the target."""
    rows = []
    with tempfile.TemporaryDirectory() as older:
        command = ["git", "-C", str(ROOT), "archive", FIRST_RELEASE, "convexreg"]
        subprocess.run(
            ["tar", "-x", "-C", older], input=subprocess.check_output(command), check=True
        )
        for folder in (older, ROOT):
            compileall.compile_dir(Path(folder, "convexreg"), quiet=1)
        for model in ("cr.lasso(lam=2000)", "cr.svr(20, C=1)"):
            turns = [[_first(model, folder) for folder in (ROOT, older)] for _ in range(2)]
            for k, what in enumerate(("", ", with the imports")):
                ours, theirs = (min(turn[side][k] for turn in turns) for side in (0, 1))
                rows.append(
                    {"work": f"first compare, {model[3:].split('(')[0]}{what}", "seconds": ours}
                    | {"ratio": theirs / ours, "target": FIRST_COMPARE_TARGET}
                )
    return rows


def _first(model: str, folder: str | Path) -> tuple[float, float]:
    """The call alone, and with the imports before it."""
    with tempfile.TemporaryDirectory() as empty:
        code = _COMPARE.format(model)
        loaded, done = _seconds(code, NUMBA_CACHE_DIR=empty, PYTHONPATH=str(folder))
    return done - loaded, done


def _seconds(code: str, **environment: str) -> list[float]:
    command = [sys.executable, "-P", "-c", _TIMED.format(code)]
    return [*map(float, subprocess.check_output(command, env=os.environ | environment).split())]
