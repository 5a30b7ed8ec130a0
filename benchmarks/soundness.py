"""Counts the lower bounds that pass a planted optimum, over many disguised problems."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import planted
import twins

PROBLEMS, TWINS = 720, 288
HEADINGS = ["Fits", "Gap ≤ 1e-8", "Gap ≤ 1e-4", "Bounds above the optimum"]
Counts = Counter[tuple[str, str]]


def counted(row: str, problem: Any, case: tuple, method: str, **options: Any) -> Counts:
    if (fit := planted.fit(problem, method, **options)) is None:
        return Counter()
    if unsound := fit.lower_bound > problem.value * (1 + planted.ROUNDING):
        print("unsound:", method, *case, options, file=sys.stderr)
    found = [True, fit.converged, fit.gap <= 1e-4, unsound]
    return Counter({(row, name): int(count) for name, count in zip(HEADINGS, found, strict=True)})


def disguised(seed: int) -> Counts:
    """The default method on every problem, and two of the others in turn."""
    problem = planted.plant(*(case := planted.drawn(seed)))
    others = [planted.METHODS[(seed + k) % len(planted.METHODS)] for k in (0, 5)]
    counts = counted("Disguised, default method", problem, case, "cvxpy", max_iter=300)
    for method in others:
        counts += counted("Disguised, other methods", problem, case, method, max_iter=300)
    return counts


def stopped_early(seed: int) -> Counts:
    """Far from a huge optimum, any rounding that is left in the dual point counts most."""
    _, loss, form, _ = planted.drawn(seed)
    case = seed, loss, form, ["collinear", "offsets", *["weights"] * (seed % 2)]
    method = planted.METHODS[2 + seed % (len(planted.METHODS) - 2)]
    return counted("Collinear, stopped early", planted.plant(*case), case, method, max_iter=2)


def nearly_equal(seed: int) -> Counts:
    case, method = twins.drawn(seed)
    return counted("Two nearly equal columns", twins.twins(*case), case, method, max_iter=300)


if __name__ == "__main__":
    share = float(sys.argv[1]) if sys.argv[1:] else 1.0  # of each sweep
    sweeps = {disguised: PROBLEMS, stopped_early: PROBLEMS, nearly_equal: TWINS}
    jobs = [delayed(f)(seed) for f, count in sweeps.items() for seed in range(int(share * count))]
    total = sum(Parallel(n_jobs=-1)(jobs), Counts())
    names = dict.fromkeys(row for row, _ in total)
    rows = [[row, *(total[row, name] for name in HEADINGS)] for row in names]
    print(tabulate(rows, ["Problems", *HEADINGS], tablefmt="github"))
    sys.exit(any(row[-1] for row in rows))
