"""Small CVXPY problems of the kinds that people keep in notebooks: what checking one costs.

Each is built anew for every run, so both sides are timed on a first call.
"""

import statistics
from collections.abc import Callable

import cvxpy as cp
import numpy as np
from measure import Row, timed

import convexreg as cr

RUNS = 5
COLUMNS = {
    "work": "Problem",
    "their_seconds": "Plain CVXPY, seconds",
    "seconds": "`solve`",
    "ratio": "Times as long",
    "gap": "Gap",
    "compare": "`compare`",
    "verdict": "Verdict",
}

rng = np.random.default_rng(7)
X, noise = rng.standard_normal((40, 8)), rng.standard_normal((40, 3))
Y = X[:, :2] @ rng.standard_normal((2, 3)) + noise
y, labels, covariance = Y[:, 0], np.sign(Y[:, 1]), np.cov(X.T)
costs, needs = rng.random(8), rng.random((3, 8))


def lasso() -> cp.Problem:
    w = cp.Variable(8)
    return cp.Problem(cp.Minimize(cp.sum_squares(y - X @ w) + 20 * cp.norm1(w)))


def scaled_lasso() -> cp.Problem:
    w, scale = cp.Variable(8), cp.Variable(nonneg=True)
    fit = cp.quad_over_lin(y - X @ w, scale) + 40 * scale
    return cp.Problem(cp.Minimize(fit + 15 * cp.norm1(w)))


def multi_task_lasso() -> cp.Problem:
    W = cp.Variable((8, 3))
    return cp.Problem(cp.Minimize(cp.sum_squares(X @ W - Y) + 40 * cp.sum(cp.norm(W, axis=1))))


def multinomial_regression() -> cp.Problem:
    W = cp.Variable((8, 3))
    scores = X @ W
    true = cp.sum(scores[np.arange(40), Y.argmax(axis=1)])
    return cp.Problem(
        cp.Minimize(cp.sum(cp.log_sum_exp(scores, axis=1)) - true + cp.sum_squares(W) / 2)
    )


def graphical_lasso() -> cp.Problem:
    precision = cp.Variable((8, 8), symmetric=True)
    fit = cp.trace(covariance @ precision) - cp.log_det(precision)
    return cp.Problem(cp.Minimize(fit + 0.1 * cp.norm1(precision)))


def robust_pca() -> cp.Problem:
    seen = np.outer(X[:6, 0], X[:6, 1]) + 4 * (X[:6, 2:] > 1.3)
    low_rank = cp.Variable((6, 6))
    return cp.Problem(cp.Minimize(cp.normNuc(low_rank) + 0.45 * cp.norm1(seen - low_rank)))


def support_vector_machine() -> cp.Problem:
    w, b, slack = cp.Variable(8), cp.Variable(), cp.Variable(40, nonneg=True)
    margins = cp.multiply(labels, X @ w + b)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) + 3 * cp.sum(slack)), [margins + slack >= 1])


def portfolio() -> cp.Problem:
    held = cp.Variable(8, nonneg=True)
    limits = [cp.sum(held) == 1, cp.quad_form(held, covariance) <= 0.25]
    return cp.Problem(cp.Maximize(costs @ held), limits)


def diet() -> cp.Problem:
    amounts = cp.Variable(8)
    return cp.Problem(cp.Minimize(costs @ amounts), [needs @ amounts >= 1, amounts >= 0])


def maximum_entropy() -> cp.Problem:
    chances = cp.Variable(8)
    known = [cp.sum(chances) == 1, needs @ chances == needs @ costs / costs.sum()]
    return cp.Problem(cp.Maximize(cp.sum(cp.entr(chances))), known)


def water_filling() -> cp.Problem:
    power = cp.Variable(8)
    return cp.Problem(cp.Maximize(cp.sum(cp.log(costs + power))), [power >= 0, cp.sum(power) <= 1])


def transport() -> cp.Problem:
    plan = cp.Variable((3, 8), nonneg=True)
    totals = [cp.sum(plan, axis=0) == 3, cp.sum(plan, axis=1) == 8]
    return cp.Problem(cp.Minimize(cp.sum(cp.multiply(needs, plan))), totals)


def nearest_correlation_matrix() -> cp.Problem:
    R = cp.Variable((5, 5), PSD=True)
    return cp.Problem(cp.Minimize(cp.sum_squares(R - X[:5, :5])), [cp.diag(R) == 1])


def exact_fit() -> cp.Problem:
    w = cp.Variable(8, nonneg=True)
    return cp.Problem(cp.Minimize(cp.norm1(X @ (w - costs))))


PROBLEMS = [
    lasso,
    scaled_lasso,
    multi_task_lasso,
    multinomial_regression,
    graphical_lasso,
    robust_pca,
    support_vector_machine,
    portfolio,
    diet,
    maximum_entropy,
    water_filling,
    transport,
    nearest_correlation_matrix,
    exact_fit,
]


def times() -> list[Row]:
    rows = [_row(build) for build in PROBLEMS]
    numbers = "their_seconds", "seconds", "ratio", "compare"
    median = {name: statistics.median(row[name] for row in rows) for name in numbers}
    return [*rows, {"work": "median", **median}]


def _row(build: Callable[[], cp.Problem]) -> Row:
    def best(verb: Callable, runs: int = RUNS) -> tuple:
        problems = (build() for _ in range(runs))
        return min((timed(lambda p=p: verb(p)) for p in problems), key=lambda run: run[1])

    (_, theirs), (fit, ours) = best(lambda problem: problem.solve()), best(cr.solve)
    report, comparing = best(cr.compare, runs=2)
    return {
        "work": build.__name__.replace("_", " "),
        "their_seconds": theirs,
        "seconds": ours,
        "ratio": ours / theirs,
        "gap": fit.gap,
        "compare": comparing,
        "verdict": report.verdict,
    }
