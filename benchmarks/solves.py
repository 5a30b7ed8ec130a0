"""One `solve` through CVXPY, against the same problem as a textbook would hand it to CVXPY."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from measure import Row, footprint, timed
from problems import ar1
from sklearn.datasets import load_diabetes

import convexreg as cr


def fused(w: cp.Expression) -> cp.Expression:
    return cp.norm1(w) + cp.norm1(cp.diff(w))


def berhu(w: cp.Expression) -> cp.Expression:
    return cp.norm1(w) + cp.sum_squares(cp.pos(cp.abs(w) - 1)) / 2


# Ours is made anew for each run, so that its time includes the checks at first use.
PENALTIES: dict[str, tuple[Callable, Callable]] = {
    "lasso": (cp.norm1, cr.penalties.L1),
    "fused lasso": (fused, lambda: cr.Penalty(fused)),
    "reverse Huber": (berhu, lambda: cr.Penalty(berhu, separable=True)),
}


class Case(NamedTuple):
    penalty: str
    shape: tuple[int, int] | None  # None for diabetes
    target: float


CASES = [
    Case("lasso", (20_000, 200), 100),
    Case("fused lasso", (20_000, 200), 100),
    Case("lasso", (200, 5_000), 30),
    Case("reverse Huber", (200, 5_000), 30),
    Case("lasso", None, 1 / 3),
]


def speed() -> list[Row]:
    return [_race(case) for case in CASES]


def scaling() -> list[Row]:
    return [
        footprint(_title(penalty, larger), _prepare, penalty, larger)
        for penalty, (n, p), _ in CASES[:-1]
        for larger in ((n, p), (10 * n, p), (n, 10 * p))
    ]


def _title(penalty: str, shape: tuple[int, int] | None) -> str:
    return f"solve, {penalty}, " + (f"{shape[0]}×{shape[1]}" if shape else "diabetes")


def _problem(shape: tuple[int, int] | None) -> tuple[np.ndarray, np.ndarray, float]:
    X, y = ar1(*shape) if shape else load_diabetes(return_X_y=True)
    return X, y, cr.lam_max(cr.lasso(), X, y) / 20


def _ours(penalty: str, X: np.ndarray, y: np.ndarray, lam: float) -> float:
    return cr.solve(cr.Penalized(PENALTIES[penalty][1](), lam), X, y).gap


def _prepare(penalty: str, shape: tuple[int, int]) -> tuple:
    _ours(penalty, *_problem((100, 80)))
    X, y, lam = _problem(shape)
    return X, lambda: _ours(penalty, X, y, lam)


def _textbook(penalty: str, X: np.ndarray, y: np.ndarray, lam: float, solver: str | None) -> tuple:
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    objective = cp.sum_squares(y - X @ w - b) / 2 + lam * PENALTIES[penalty][0](w)
    problem = cp.Problem(cp.Minimize(objective))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the gap is measured, whatever the solver says of it
        problem.solve(solver)
    return problem.solver_stats.solver_name, objective.value


def _race(case: Case) -> Row:
    problem, slow = _problem(case.shape), case.shape is not None
    ours = functools.partial(_ours, case.penalty, *problem)
    rivals = [functools.partial(_textbook, case.penalty, *problem, s) for s in (None, cp.CLARABEL)]
    best, results = dict.fromkeys([ours, *rivals], math.inf), {}
    # Taking turns lets a busy spell on the machine slow every side alike.
    for run in [ours, ours, rivals[0], ours, ours, rivals[1], ours] * (1 if slow else 10):
        results[run], seconds = timed(run)
        best[run] = min(best[run], seconds)
    rival = min(rivals, key=best.__getitem__)
    solver, objective = results[rival]
    model = cr.Penalized(PENALTIES[case.penalty][1](), problem[2])
    return {
        "work": _title(case.penalty, case.shape),
        "seconds": best[ours],
        "gap": results[ours],
        "against": f"textbook, {solver}",
        "their_seconds": best[rival],
        "their_gap": 1 - cr.solve(model, *problem[:2]).lower_bound / objective,
        "ratio": best[rival] / best[ours],
        "target": case.target,
    }
