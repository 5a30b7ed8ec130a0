"""Operations that say more than a value: comparisons, cases, steps and whole problems.

In NumPy a comparison comes to its excess, which is at most 0 where it holds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.formula import Formula
from convexreg.symbolic.expressions import STATEMENT, SUM, Call, Expr, Operation, Relation, Symbol
from convexreg.symbolic.operations import on_whole

HOLDS = 1e-9  # the excess that rounding may give a comparison


def _given(value: Any, *excesses: Any) -> Any:
    return value if all(np.all(each <= HOLDS) for each in excesses) else np.inf


def _statement(text: str, latex: str, numpy: Any, cvxpy: Any = None) -> Operation:
    return on_whole(text, latex, numpy, cvxpy, level=STATEMENT)


def _problem(word: str, sense: Callable) -> Operation:
    def problem(value: Any, *conditions: Any) -> cp.Problem:
        return cp.Problem(sense(value), conditions)

    text, latex = f"{word} @0  s.t.  @*", rf"\{word} @0 \quad \text{{s.t.}} \quad @*"
    return _statement(text, latex, lambda value, *_: value, problem)


AT_MOST = Operation("@0 ≤ @1", r"@0 \le @1", operator.sub, operator.le, level=SUM)
AT_LEAST = Operation("@0 ≥ @1", r"@0 \ge @1", lambda a, b: b - a, operator.ge, level=SUM)
EQUAL = Operation("@0 = @1", "@0 = @1", lambda a, b: np.abs(a - b), operator.eq, level=SUM)
COMPARISONS = {"≤": AT_MOST, "≥": AT_LEAST, "=": EQUAL}
CASES = Operation(
    "@1 if @0, else @2",
    r"@1 \text{ if } @0 \text{, else } @2",
    lambda excess, a, b: np.where(excess <= 0, a, b),
    level=STATEMENT,
)
GIVEN = _statement("@0 if @*, else ∞", r"@0 \text{ if } @* \text{, else } \infty", _given)
MAXIMIZE, MINIMIZE = _problem("max", cp.Maximize), _problem("min", cp.Minimize)


def given(value: Expr, *conditions: Expr) -> Expr:
    return GIVEN(value, *conditions, size=1) if conditions else value


def compared(stated: Relation) -> Expr:
    return COMPARISONS[stated.sign](stated.left, stated.right)


def steps(name: Symbol, *formulas: Expr) -> Expr:
    """name ← each formula in turn. The last is the result."""
    flat: list[Expr] = []
    for each in formulas:
        if isinstance(each, Call) and each.op.binds is name:
            flat += each.args
        elif each is not name:
            flat.append(each)
    if len(flat) < 2:
        return flat[0] if flat else name
    sign, last = name.name + Formula(" ← ", r" \leftarrow "), len(flat) - 1
    text = "".join(f"{sign.text}@{k};  " for k in range(last)) + f"@{last}"
    latex = "".join(rf"{sign.latex}@{k};\quad " for k in range(last)) + f"@{last}"
    return on_whole(text, latex, None, None, level=STATEMENT, binds=name)(*flat)
