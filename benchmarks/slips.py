"""Runs the checks on right and on wrong derivations, and counts what they say.

python benchmarks/slips.py [--show] [WORD ...]

--show prints each diagnosis. With words, only the cases whose names hold one of them are run.
"""

import functools
import sys
import time
from collections import Counter

from derivations import CLASSROOM, CORPUS, HELD_OUT, LATER
from tabulate import tabulate

COLUMNS = ["Slips", "Explained", "Only caught", "Misleading", "Right ones", "Right ones failed"]


def outcome(result) -> str:
    """It misleads to pass a slip, or to put it down to stopping early."""
    if result.ok or result.diagnosis.startswith("not converged"):
        return "Misleading"
    return "Explained" if result.explained else "Only caught"


def counts(derivations, words, show) -> Counter[str]:
    found = Counter[str]()
    for each in derivations:
        for slip, f in {None: each.right, **each.slips}.items():
            name = f"{each.check.__name__}, {each.name}: {slip or 'right'}"
            if words and not any(word in name for word in words):
                continue
            f = functools.partial(each.right, **f) if isinstance(f, dict) else f
            start, result = time.process_time(), each.check(f, each.subject)
            right = ["Right ones", *["Right ones failed"] * (not result.ok)]
            found.update(marks := ["Slips", outcome(result)] if slip else right)
            if show:
                seconds = time.process_time() - start
                print(f"[{name}] {marks[-1]}, {seconds:.1f} s\n{result.diagnosis}", flush=True)
    return found


if __name__ == "__main__":
    words, show = [word for word in sys.argv[1:] if word != "--show"], "--show" in sys.argv
    given = {"Corpus": CORPUS, "Later": LATER, "Classroom": CLASSROOM, "Held out": HELD_OUT}
    sets = {name: counts(each, words, show) for name, each in given.items()}
    rows = [[name, *(found[column] for column in COLUMNS)] for name, found in sets.items()]
    print(tabulate(rows, ["Set", *COLUMNS], tablefmt="github"))
    sys.exit(any(found["Misleading"] or found["Right ones failed"] for found in sets.values()))
