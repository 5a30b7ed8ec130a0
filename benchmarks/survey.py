"""Ordinary jobs of many kinds: `solve` with no options, against the same problem in plain CVXPY."""

import statistics
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from measure import Row, footprint, timed
from problems import ar1
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

import convexreg as cr
from convexreg.core import jit
from convexreg.families.margin.reference.kernel_rows import CACHE_BYTES

COLUMNS = {
    "work": "Work",
    "method": "Chosen",
    "seconds": "Seconds",
    "their_seconds": "Plain CVXPY",
    "ratio": "Speed-up",
}
# Each loss as a model's option, and as people type it, in the predictions η and y.
LOSSES = {
    "squared": (cr.losses.Squared(), lambda eta, y: cp.sum_squares(y - eta) / 2),
    "absolute": (cr.losses.Absolute(), lambda eta, y: cp.norm1(y - eta)),
    "quantile": (
        cr.losses.Quantile(0.8),
        lambda eta, y: cp.sum(cp.maximum(0.8 * (y - eta), 0.2 * (eta - y))),
    ),
    "huber": (cr.losses.Huber(1.0), lambda eta, y: cp.sum(cp.huber(y - eta)) / 2),
    "hinge": (cr.losses.Hinge(), lambda eta, y: cp.sum(cp.pos(1 - cp.multiply(y, eta)))),
    "logistic": (cr.losses.Logistic(), lambda eta, y: cp.sum(cp.logistic(-cp.multiply(y, eta)))),
    "poisson": (cr.losses.Poisson(), lambda eta, y: cp.sum(cp.exp(eta)) - y @ eta),
}


class Job(NamedTuple):
    model: Any
    X: Any
    y: np.ndarray
    plain: Callable[[], cp.Problem]


def table(n: float, p: float, loss: str = "squared") -> tuple:
    X, y = ar1(int(n), int(p))
    y = y / y.std()
    if loss == "poisson":
        return X, np.random.default_rng(1).poisson(np.exp(y / 2)).astype(float)
    return X, np.sign(y) if loss in ("hinge", "logistic") else 2 * y


def words(n: float, p: float) -> tuple:
    """Sparse, with 15 entries a row."""
    rng = np.random.default_rng(2)
    X = sparse.random_array((int(n), int(p)), density=15 / p, rng=rng, format="csr")
    return X, X @ (rng.standard_normal(int(p)) * (np.arange(int(p)) < 100)) + rng.normal(
        0, 0.2, int(n)
    )


def series(n: float) -> tuple:
    t = np.linspace(0, 3, int(n))
    noise = np.random.default_rng(3).normal(0, 0.4, len(t))
    return sparse.eye_array(len(t), format="csr"), np.floor(t) + np.sqrt(t) + noise


def regularized(data, penalty, loss="squared", constraints=None, **level) -> Job:
    """`level` is lam, s or delta. A sparse X gets no intercept."""
    (X, y), (ours, typed) = data, LOSSES[loss]
    options = {"loss": ours, "intercept": not sparse.issparse(X), "constraints": constraints}
    ((name, value),) = level.items()
    kind = {"lam": cr.Penalized, "s": cr.Constrained, "delta": cr.ResidualConstrained}[name]

    def plain() -> cp.Problem:
        w = cp.Variable(X.shape[1])
        fit, size = typed(X @ w + cp.Variable() if options["intercept"] else X @ w, y), penalty(w)
        goal, limits = {
            "lam": (fit + value * size, []),
            "s": (fit, [size <= value]),
            "delta": (size, [fit <= value]),
        }[name]
        return cp.Problem(cp.Minimize(goal), limits + (constraints(w) if constraints else []))

    return Job(kind(cr.Penalty(penalty, size=X.shape[1]), value, **options), X, y, plain)


def on_a_graph(n: float) -> Job:
    rng = np.random.default_rng(4)
    places = rng.random((int(n), 2))
    edges = sparse.coo_array(kneighbors_graph(places, 3))
    nodes = sparse.eye_array(int(n), format="csr")
    D, y = (
        nodes[edges.row] - nodes[edges.col],
        (places.sum(axis=1) > 1) + rng.normal(0, 0.4, int(n)),
    )
    return regularized((nodes, y), lambda w: cp.norm1(D @ w), lam=0.4)


def with_a_kernel(n: float, epsilon: float | None) -> Job:
    """SVR, or kernel ridge if there is no ε. Plain CVXPY gets the dual."""
    (X, y), kernel = table(n, 20), cr.RBFKernel(0.05)

    def plain() -> cp.Problem:
        beta = cp.Variable(len(y))
        gain = y @ beta - cp.quad_form(beta, cp.psd_wrap(rbf_kernel(X, gamma=0.05))) / 2
        if epsilon is None:
            return cp.Problem(cp.Maximize(2 * gain - cp.sum_squares(beta)), [cp.sum(beta) == 0])
        limits = [cp.sum(beta) == 0, cp.abs(beta) <= 2]
        return cp.Problem(cp.Maximize(gain - epsilon * cp.norm1(beta)), limits)

    model = (
        cr.ridge(lam=1, kernel=kernel) if epsilon is None else cr.svr(epsilon, C=2, kernel=kernel)
    )
    return Job(model, X, y, plain)


def overlapping(w: cp.Variable) -> cp.Expression:
    """Groups of ten, each of which shares five with the next."""
    members = np.arange(0, w.size - 5, 5)[:, None] + np.arange(10)
    return cp.sum(cp.norm(w[members], 2, axis=1))


def slope(w: cp.Variable) -> cp.Expression:
    return cp.dotsort(cp.abs(w), np.linspace(2, 1, w.size))


def roughness(w: cp.Variable) -> cp.Expression:
    return cp.sum_squares(cp.diff(w, 2))


def simplex(w: cp.Variable) -> list:
    return [w >= 0, cp.sum(w) == 1]


def rising(w: cp.Variable) -> list:
    return [cp.diff(w) >= 0]


# k multiplies the number of entries of X.
JOBS: dict[str, Callable[[float], Job]] = {
    "isotonic fit, 5000": lambda k: regularized(
        series(5000 * k), roughness, constraints=rising, lam=10
    ),
    "total variation on a graph, 3000": lambda k: on_a_graph(3000 * k),
    "quantile trend filter, 2000": lambda k: regularized(
        series(2000 * k), lambda w: cp.norm1(cp.diff(w, 2)), "quantile", lam=30
    ),
    "SLOPE, 200×120": lambda k: regularized(table(200 * k, 120), slope, lam=15),
    "overlapping groups, 150×800": lambda k: regularized(table(150, 800 * k), overlapping, lam=25),
    "nonnegative lasso, 150×1500": lambda k: regularized(
        table(150, 1500 * k), cp.norm1, constraints=lambda w: [w >= 0], lam=20
    ),
    "ridge on the simplex, 200×800": lambda k: regularized(
        table(200, 800 * k), cp.sum_squares, constraints=simplex, lam=1
    ),
    "Poisson fused lasso, 300×400": lambda k: regularized(
        table(300, 400 * k, "poisson"), lambda w: cp.norm1(w) + cp.tv(w), "poisson", lam=15
    ),
    "Huber lasso, 2000×80": lambda k: regularized(table(2000 * k, 80), cp.norm1, "huber", lam=50),
    "hinge lasso, 200×1000": lambda k: regularized(
        table(200, 1000 * k, "hinge"), cp.norm1, "hinge", lam=12
    ),
    "sparse elastic net, 1500×3000": lambda k: regularized(
        words(1500 * k, 3000 * k), lambda w: cp.norm1(w) + cp.sum_squares(w), lam=0.7
    ),
    "max-norm, 150×500": lambda k: regularized(table(150 * k, 500), cp.norm_inf, lam=300),
    "budget on total variation, 150×800": lambda k: regularized(table(150, 800 * k), cp.tv, s=2),
    "third form, Huber, 150×1000": lambda k: regularized(
        table(150, 1000 * k), cp.norm1, "huber", delta=70
    ),
    "kernel ridge, 800": lambda k: with_a_kernel(800 * k**0.5, None),
    "kernel SVR, 700": lambda k: with_a_kernel(700 * k, 0.3),
}


def speed() -> list[Row]:
    jit.PATIENCE = 0.0  # as after the first few solves
    rows = [_race(work, build(1)) for work, build in JOBS.items()]
    ratios = [row["ratio"] for row in rows]
    summary = {"Worst": min(ratios), "Geometric mean": statistics.geometric_mean(ratios)}
    return rows + [{"work": work, "ratio": ratio} for work, ratio in summary.items()]


def _race(work: str, job: Job) -> Row:
    """Ours is the second of two runs, as the first may import or compile something."""
    problem = job.plain()
    with warnings.catch_warnings(action="ignore"):
        optimum, theirs = timed(lambda: problem.solve(cp.CLARABEL))
    for _ in range(2):
        fit, ours = timed(lambda: cr.solve(job.model, job.X, job.y))
    assert np.isclose(fit.objective, optimum, rtol=1e-5), (work, fit.objective, optimum)
    times = {"seconds": ours, "their_seconds": theirs, "ratio": theirs / ours}
    return {"work": work, "method": fit.method, **times}


def scaling() -> list[Row]:
    return [
        footprint(f"{work}, times 10", _prepare, work, cache=("SVR" in work) * CACHE_BYTES / 1e6)
        for work in JOBS
    ]


def _prepare(work: str) -> tuple:
    cr.solve(*JOBS[work](1)[:3])
    model, X, y, _ = JOBS[work](10)
    return X.data if sparse.issparse(X) else X, lambda: cr.solve(model, X, y).gap
