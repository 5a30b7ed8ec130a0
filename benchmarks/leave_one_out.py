"""`cross_validate(cv="alo")` against the time of one path, and against leave-one-out by refits."""

import cvxpy as cp
import numpy as np
from measure import Row, timed

import convexreg as cr
from convexreg.losses import Huber, Logistic
from convexreg.penalties import GroupLasso, Slope

COLUMNS = {
    "work": "Work",
    "path": "One path, seconds",
    "seconds": '`cv="alo"`, seconds',
    "times": "Times as long",
}
ERRORS = {"work": "Work", "df": "Most df", "error": "Largest difference, %"}

GROUPS = GroupLasso(np.arange(50).reshape(-1, 5).tolist())
MIXED = cr.Penalty(lambda w: cp.norm1(w) + cp.tv(w))
NUCLEAR = cr.Penalty(lambda w: cp.normNuc(cp.reshape(w, (5, 4), order="C")))
TIMED = [
    ("Lasso", cr.lasso(), 2000, 100),
    ("Lasso", cr.lasso(), 300, 1000),
    ("Lasso", cr.lasso(), 150, 10),
    ("Ridge", cr.ridge(), 2000, 100),
    ("Elastic net", cr.elastic_net(alpha=0.5), 1000, 100),
    ("Logistic lasso", cr.lasso(loss=Logistic()), 1000, 50),
    ("Logistic ridge", cr.ridge(loss=Logistic()), 1000, 50),
    ("Huber lasso", cr.lasso(loss=Huber()), 1000, 50),
    ("Group lasso", cr.Penalized(GROUPS), 500, 50),
    ("SLOPE", cr.Penalized(Slope(np.linspace(2, 1, 30))), 300, 30),
    ("Typed sparse fused lasso", cr.Penalized(MIXED), 500, 50),
    ("Typed nuclear norm", cr.Penalized(NUCLEAR), 300, 20),
]
REFITTED = [
    ("Lasso", cr.lasso(), 200, 20),
    ("Lasso", cr.lasso(), 200, 400),
    ("Lasso", cr.lasso(), 50, 8),
    ("Logistic ridge", cr.ridge(loss=Logistic()), 150, 20),
    ("Logistic lasso", cr.lasso(loss=Logistic()), 150, 10),
]


def _data(model: cr.Penalized, n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) / 2
    y = X[:, :5] @ [1, 1, -1, 0.5, 1] + rng.standard_normal(n)
    return X, y > 0 if model.classifies else y


def times() -> list[Row]:
    """On the default grid. The quicker of two runs, so that nothing is being compiled."""
    return [_times(*case) for case in TIMED]


def _times(name: str, model: cr.Penalized, n: int, p: int) -> Row:
    X, y = _data(model, n, p)
    path = min(timed(lambda: cr.path(model, X, y))[1] for _ in range(2))
    alo = min(timed(lambda: cr.cross_validate(model, X, y, cv="alo"))[1] for _ in range(2))
    row = {"work": f"{name}, {n} × {p}", "path": path, "seconds": alo, "times": alo / path}
    return row | {"met": alo <= 2 * path, "aim": "within twice the time of a path"}


def errors() -> list[Row]:
    """Of the mean error, at eight of the values of λ that cv="alo" keeps."""
    rows = []
    for name, model, n, p in REFITTED:
        X, y = _data(model, n, p)
        quick = cr.cross_validate(model, X, y, cv="alo")
        some = np.linspace(0, len(quick.grid) - 1, 8).astype(int)
        refitted = cr.cross_validate(model, X, y, grid=quick.grid[some], cv=n)
        error = 100 * float(np.abs(quick.mean[some] / refitted.mean - 1).max())
        df = float(cr.path(model, X, y, grid=quick.grid).df.max())
        verdict = {"met": error <= 3, "aim": "within 3% of refitting"}
        rows.append({"work": f"{name}, {n} × {p}", "df": df, "error": error} | verdict)
    return rows
