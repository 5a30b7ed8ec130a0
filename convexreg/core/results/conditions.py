"""The result of `kkt`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from convexreg.core.arrays import Array
from convexreg.core.model import Model
from convexreg.core.results.base import MAX_ROWS, Result, Table, facts, show

_LETTERS = {
    "xⱼ": "xⱼ is column j of X",
    "ᵀr": "r holds the residuals",
    "ᵀu": "u is the dual point, which is in .dual",
    "Aᵀz": "(Aᵀz)ⱼ adds up what the multipliers z of the rows below put on wⱼ",
    "λc": "c is a term's weight in the penalty",
    "er limit": (
        "as in .multipliers, the lower limit is prediction ≥ y − ε, which binds on top of the "
        "tube, and the upper limit is prediction ≤ y + ε"
    ),
    "α": "α and α* are a point's multipliers, and β is their signed sum",
}


class Condition(NamedTuple):
    """One row of the table. `left` and `right` are the two sides of `condition`."""

    kind: str  # coefficient (the intercept too), group, term, point, constraint or gap
    name: str
    condition: str
    value: float | None  # the coefficient, the size of the group or term, or the point's residual
    left: float
    right: float
    multiplier: float | None  # of a constraint or a term, or the β of a point
    violation: float  # relative to the size of what the two sides are made of
    ok: bool = True

    def __str__(self) -> str:
        sides = f"{self.left + 0.0:.5g} against {self.right + 0.0:.5g}"
        return f"{self.name} needs ({self.condition}), but has {sides}"


class Conditions(Result):
    """What `kkt` returns: the optimality conditions at some coefficients.

    ok: whether they all hold. The result itself is true only then, so a test can assert it.
    rows, failing: every condition, with its two sides and its violation, and those that fail.
    dual: the dual point, with an entry for each row of X: the residuals for the lasso, β for SVR.
    lam: λ. Under a budget, it is the budget's multiplier.
    """

    model: Model
    ok: bool
    rows: tuple[Condition, ...]
    dual: Array | None
    lam: float | None
    coef: Array
    intercept: float | None
    tol: float

    def __bool__(self) -> bool:
        return self.ok

    @property
    def failing(self) -> list[Condition]:
        """The rows that fail, the worst first."""
        return sorted((row for row in self.rows if not row.ok), key=lambda row: -row.violation)

    def to_frame(self) -> Any:
        import pandas as pd

        numbers = dict.fromkeys(["value", "multiplier"], float)
        return pd.DataFrame(self.rows, columns=Condition._fields).astype(numbers)

    def _blocks(self) -> list[str | Table]:
        total, failing = len(self.rows), len(self.failing)
        verdict = f"{failing} of {total} conditions fail" if failing else "All conditions hold"
        blocks: list[str | Table] = [f"{verdict}, to within {self.tol:g}."]
        for kind in dict.fromkeys(row.kind for row in self.rows):
            blocks += _table([row for row in self.rows if row.kind == kind])
        return [
            *blocks,
            *_legend(self.rows),
            self.model.formula().text,
            facts(ok=self.ok, lam=self.lam),
        ]


def _legend(rows: Sequence[Condition]) -> list[str]:
    written = " ".join({row.condition for row in rows})
    meanings = [meaning for letters, meaning in _LETTERS.items() if letters in written]
    if any(row.kind == "point" for row in rows):
        meanings.insert(0, "a point's value is its residual, y − prediction")
    return ["; ".join(["left and right are the two sides of the condition", *meanings]) + "."]


def _table(rows: Sequence[Condition]) -> list[str | Table]:
    """Of many rows, those that fail come first, and then those that are not 0."""

    def interest(k: int) -> tuple[bool, float, bool]:
        row = rows[k]
        idle = not (row.value if row.multiplier is None else row.multiplier)
        return row.ok, 0.0 if row.ok else -row.violation, idle

    shown = [rows[k] for k in sorted(sorted(range(len(rows)), key=interest)[:MAX_ROWS])]
    numbers = ["value", "left", "right", "multiplier"]
    filled = [name for name in numbers if getattr(shown[0], name) is not None]
    cells = [
        [row.name, row.condition, *(_short(getattr(row, name)) for name in filled), _mark(row)]
        for row in shown
    ]
    table = Table([rows[0].kind, "condition", *filled, "violation"], cells)
    hidden = len(rows) - len(shown)
    return [table, f"{hidden} more rows are in to_frame()."] if hidden else [table]


def _short(number: float | None) -> str:
    return show(number) if number is None else f"{number + 0.0:.5g}"


def _mark(row: Condition) -> str:
    return f"{row.violation:.0e}" + ("" if row.ok else " FAILS")
