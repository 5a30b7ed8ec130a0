"""SMO against scikit-learn's SVR: an RBF kernel on Friedman #1, with C=10, ε=0.5 and γ=0.5."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from measure import Row, footprint, timed
from sklearn.datasets import make_friedman1
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

import convexreg as cr
from convexreg.core.data import check_data
from convexreg.families.margin.family import MarginFamily
from convexreg.families.margin.reference.kernel_rows import CACHE_BYTES

C, EPSILON, GAMMA = 10.0, 0.5, 0.5
MODEL = cr.svr(EPSILON, C=C, kernel=cr.RBFKernel(GAMMA))
TARGET = 2.0
WARM_ROWS = 1200  # a smaller problem would run uncompiled


def friedman(n: int, p: int = 10) -> tuple[np.ndarray, np.ndarray]:
    return make_friedman1(n, p, noise=1.0, random_state=0)


def speed(sizes: Sequence[int] = (2_000, 8_000), repeats: int = 3) -> list[Row]:
    """A row for each size: the best CPU seconds of each side on one thread, and the gaps."""
    cr.solve(MODEL, *friedman(WARM_ROWS), method="smo")  # loads or compiles the Numba code
    with threadpool_limits(1):
        return [_race(*friedman(n), repeats) for n in sizes]


def peers(races: Sequence[Row]) -> list[Row]:
    """The peer's side of each row of `speed`."""
    fields = ("seconds", "gap", "default_seconds", "default_gap")
    return [
        {"work": race["work"], "solver": "scikit-learn SVR"}
        | {name: race[f"their_{name}"] for name in fields}
        for race in races
    ]


def scaling() -> list[Row]:
    shapes = ((2_000, 10), (20_000, 10), (2_000, 100))
    return [footprint(f"SMO, {n}×{p}", _prepare, n, p, cache=CACHE_BYTES / 1e6) for n, p in shapes]


def _race(X: np.ndarray, y: np.ndarray, repeats: int) -> Row:
    runners: list[Callable[[], Any]] = [
        lambda: cr.solve(MODEL, X, y, method="smo"),
        lambda: SVR(C=C, epsilon=EPSILON, gamma=GAMMA, tol=1e-7).fit(X, y),
        lambda: SVR(C=C, epsilon=EPSILON, gamma=GAMMA).fit(X, y),
    ]
    # Taking turns lets a busy spell on the machine slow every side alike.
    rounds = [[timed(run) for run in runners] for _ in range(repeats)]
    ours, tight, default = np.min([[seconds for _, seconds in turn] for turn in rounds], axis=0)
    fit, *peers = (result for result, _ in rounds[0])
    task = MarginFamily(MODEL, check_data(X, y))
    tight_gap, default_gap = (_gap_of(peer, task) for peer in peers)
    return {
        "work": f"SMO, RBF, n={len(y)}",
        "seconds": float(ours),
        "gap": fit.gap,
        "against": "scikit-learn SVR, tol=1e-7",
        "their_seconds": float(tight),
        "their_gap": tight_gap,
        "their_default_seconds": float(default),
        "their_default_gap": default_gap,
        "ratio": float(tight / ours),
        "target": TARGET,
    }


def _prepare(n: int, p: int) -> tuple:
    cr.solve(MODEL, *friedman(WARM_ROWS), method="smo")
    X, y = friedman(n, p)
    return X, lambda: cr.solve(MODEL, X, y, method="smo").gap


def _gap_of(peer: SVR, task: MarginFamily) -> float:
    beta = np.zeros(task.data.rows)
    beta[peer.support_] = peer.dual_coef_[0]
    return task.grade(beta, float(peer.intercept_[0]), task.solve("smo")).gap
