"""The result of `check_solver`, `check_steps` and the other `check_` functions."""

from typing import Any

import numpy as np

from convexreg.core.console import printable
from convexreg.core.results.base import Result, Table, facts

MAX_ENTRIES = 30
UNCUT = 240  # characters of a repr that pytest shows


class Check(Result):
    """What the `check_` functions return: whether your derivation is right, and if not, why.

    ok: whether it is. The result itself is true only then, so a test can assert it.
    diagnosis: the verdict in words.
    explained: whether the diagnosis names a mistake that reproduces your function's answers.
    counterexample: arguments at which it is wrong, by name, with the answers "yours" and "true".
    lam_factor: k, if your solver solves the model at k·λ.
    """

    ok: bool
    diagnosis: str
    explained: bool = False
    counterexample: dict[str, Any] | None = None
    lam_factor: float | None = None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        # pytest cuts the middle out of a long repr, so the table is left to print().
        whole = printable(self.diagnosis)
        return whole if len(whole) <= UNCUT else whole.partition("\n")[0]

    def __str__(self) -> str:
        return super().__repr__()

    def _blocks(self) -> list[str | Table]:
        explained = None if self.ok else self.explained
        verdict = facts(ok=self.ok, explained=explained, lam_factor=self.lam_factor)
        blocks: list[str | Table] = [*self.diagnosis.split("\n"), verdict]
        if self.counterexample is not None:
            shown = {name: _brief(value) for name, value in self.counterexample.items()}
            blocks += ["counterexample:", facts(**shown)]
        return blocks


class StepsCheck(Check):
    """What `check_steps` returns. Its `counterexample` has the two sides as "left" and "right".

    step: the number of the first false relation, from 1. Definitions count as relations.
    mended: that relation as LaTeX, with its slip put right, if one was found.
    """

    step: int | None = None
    mended: str | None = None


def _brief(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.size > MAX_ENTRIES:
        return f"an array of shape {value.shape}"
    return value
