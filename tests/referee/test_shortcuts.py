"""Solvers that are usually right must fail, and the same ones without their shortcut must pass."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import lsq_linear
from sklearn.linear_model import Lasso, lars_path

import convexreg as cr

LASSO, NET = cr.lasso(), cr.elastic_net(l1=1, l2=1)
GROUPS = [[0, 1], [2, 3], [4, 5]]
LOGISTIC = cr.lasso(loss=cr.losses.Logistic())


def centred(fit):
    def solver(X, y, model):
        w = fit(X - X.mean(axis=0), y - y.mean(), model)
        return w, np.mean(y - X @ w)

    return solver


def solved(model, X, y, **changes):
    fit = cr.solve(model.replace(**changes), X, y, method="auto")
    return fit.coef, fit.intercept


def on_columns(keep, X, y, model):
    X = X * keep  # a column of zeros gets the coefficient 0
    return solved(model, X, y)


def screened(scores):
    """`scores` gives each column's |xᵀy| as a multiple of the price of entering."""
    return lambda X, y, model: on_columns(scores(X.T @ (y - y.mean()), model) >= 1, X, y, model)


def lasso_on(keep, X, y, lam):
    return Lasso(lam / len(y), fit_intercept=False, tol=1e-12).fit(X * keep, y).coef_


@centred
def strong_rule(X, y, model):
    return lasso_on(np.abs(X.T @ y) >= 2 * model.lam - np.abs(X.T @ y).max(), X, y, model.lam)


def sequential_strong_rule(X, y, model, points):
    grid, w = np.geomspace(np.abs(X.T @ y).max(), model.lam, points), 0 * X[0]
    for last, lam in zip(grid, grid[1:] * (grid[0] > model.lam), strict=False):
        if lam:
            w = lasso_on(np.abs(X.T @ (y - X @ w)) >= 2 * lam - last - 1e-7, X, y, lam)
    return w


def homotopy(X, y, model, drops=True, ties=True):
    gram, pull, lam = X.T @ X, X.T @ y, np.abs(X.T @ y).max()
    signs, w = np.sign(pull) * (np.arange(len(pull)) == np.abs(pull).argmax()), 0 * pull
    while lam > model.lam:
        on, rest, slope = signs != 0, pull - gram @ w, 0 * w
        slope[on] = np.linalg.lstsq(gram[on][:, on], signs[on])[0]
        fall = gram @ slope
        # How far λ falls until each column reaches +λ, reaches −λ, or returns to 0.
        steps = np.array([(lam - rest) / (1 - fall), (lam + rest) / (1 + fall), -w / slope])
        ahead = np.array([~on & (fall < 1), ~on & (fall > -1), drops & (slope * signs < 0)])
        steps[~ahead | (steps < (-1e-9 if ties else 1e-9))] = np.inf
        kind, j = np.unravel_index(steps.argmin(), steps.shape)
        step = min(steps[kind, j], lam - model.lam)
        w, lam, signs[j] = w + step * slope, lam - step, (1, -1, 0)[kind]
    return w


def signs_from_least_squares(X, y, model):
    signs = np.sign(cr.solve(model.unnamed().replace(lam=1e-3), X, y, method="auto").coef)
    return solved(model, X, y, constraints=lambda w: [cp.multiply(signs, w) >= 0])


@centred
def never_removes(X, y, model):
    signs, w = 0 * X[0], 0 * X[0]
    while np.abs(pull := X.T @ (y - X @ w) * (signs == 0)).max() > model.lam:
        signs[np.abs(pull).argmax()] = np.sign(pull[np.abs(pull).argmax()])
        A = X[:, on := signs != 0]
        w[on] = np.linalg.lstsq(A.T @ A, A.T @ y - model.lam * signs[on])[0]
    return w


@centred
def jittered_lars(X, y, model):
    X = X + 1e-9 * np.random.default_rng(0).standard_normal(X.shape)  # it cannot take a tie
    return lars_path(X, y, alpha_min=model.lam / len(y), method="lasso")[2][:, -1]


@centred
def budget_on_the_lar_path(X, y, model):
    path = lars_path(X, y, method="lar")[2]
    return np.array([np.interp(model.s, np.abs(path).sum(axis=0), each) for each in path])


def nearly_within_budget(X, y, model):
    free = solved(cr.least_squares(), X, y)
    return free if np.abs(free[0]).sum() <= 1.05 * model.s else solved(model, X, y)


@centred
def drops_the_negative(X, y, model):
    keep = np.ones(X.shape[1], bool)
    while (w := np.linalg.lstsq(X * keep, y)[0] * keep).min() < 0:
        keep &= w >= 0
    return w


def clipped(X, y, model):
    w = np.minimum(solved(model, X, y, constraints=None)[0], 1)
    return w, np.mean(y - X @ w)


@centred
def forward_selection(X, y, model):
    def fit(keep):
        return np.linalg.lstsq(X * keep, y)[0] * keep

    keep = np.zeros(X.shape[1], bool)
    for _ in range(min(int(model.s), len(keep))):
        larger = [keep | each for each in np.eye(len(keep), dtype=bool)]
        keep = min(larger, key=lambda each: np.linalg.norm(y - X @ fit(each)))
    return fit(keep)


def group_scores(pull, model):
    return np.repeat([np.linalg.norm(pull[g]) for g in GROUPS], 2) / (np.sqrt(2) * model.lam)


AT_MOST_ONE = cr.least_squares(constraints=lambda w: [w <= 1])
SHORTCUTS = {
    "screening": (screened(lambda pull, m: np.abs(pull) / m.lam), LASSO),
    "screening the net": (screened(lambda pull, m: 2 * np.abs(pull) / m.l1), NET),
    "screening groups": (screened(group_scores), cr.Penalized(cr.penalties.GroupLasso(GROUPS))),
    "screening classes": (screened(lambda pull, m: np.abs(pull) / m.lam), LOGISTIC),
    "the strong rule": (strong_rule, LASSO),
    "it along a path": (centred(partial(sequential_strong_rule, points=40)), LASSO),
    "no drops": (centred(partial(homotopy, drops=False)), LASSO),
    "no ties": (centred(partial(homotopy, ties=False)), LASSO),
    "signs from least squares": (signs_from_least_squares, LASSO),
    "signs for the net": (signs_from_least_squares, NET),
    "never removes": (never_removes, LASSO),
    "no drops under a budget": (budget_on_the_lar_path, cr.lasso(s=1)),
    "nearly within the budget": (nearly_within_budget, cr.lasso(s=1)),
    "drops the negative": (drops_the_negative, cr.least_squares(constraints=lambda w: [w >= 0])),
    "clipping": (clipped, AT_MOST_ONE),
    "forward selection": (forward_selection, cr.bridge(0, s=2)),
}


@pytest.mark.parametrize(("f", "model"), SHORTCUTS.values(), ids=SHORTCUTS)
def test_a_shortcut_fails_with_a_true_counterexample(f, model):
    result = cr.check_solver(f, model)
    assert result.diagnosis.startswith("wrong")
    X, y, model, yours, true = result.counterexample.values()
    assert cr.certify(model, X, y, *true, tol=1e-7)
    assert not cr.certify(model, X, y, *yours, tol=1e-7)


@pytest.mark.parametrize("f", [centred(homotopy), jittered_lars], ids=["ours", "scikit-learn"])
def test_a_path_that_handles_the_events_passes(f):
    assert cr.check_solver(f, LASSO)


def test_the_lasso_is_tried_at_each_event():
    """The events are read from scikit-learn's path on the problems that f was given."""
    events = set()

    @centred
    def watching(X, y, model):
        lams, _, path = lars_path(X, y, method="lasso")
        w, pull = lasso_on(True, X, y, model.lam), np.sort(np.abs(X.T @ y))
        before = path[:, lams * len(y) > model.lam].round(9)
        seen = {
            "suppressor": w[np.abs(X.T @ y) < 1e-9].any(),
            "left": before[w == 0].any(),
            "changed sign": (before * w[:, None] < 0).any(),
            "will change sign": (path[:, -1] * w < 0).any(),
            "tie": pull[-1] == pull[-2] > model.lam,
        }
        events.update(name for name in seen if seen[name])
        return w

    assert cr.check_solver(watching, LASSO)
    assert events == {"suppressor", "left", "changed sign", "will change sign", "tie"}


def test_a_bound_binds_that_the_free_fit_obeys():
    seen = []

    def watching(X, y, model):
        A = np.c_[X, np.ones(len(y))]
        limits = np.r_[np.ones(X.shape[1]), np.inf]
        w = lsq_linear(A, y, (-limits, limits), "bvls").x
        free = np.linalg.lstsq(A, y)[0]
        seen.append(np.any((np.abs(free) < limits) & np.isclose(np.abs(w), limits)))
        return w[:-1], w[-1]

    assert cr.check_solver(watching, cr.least_squares(constraints=lambda w: [cp.abs(w) <= 1]))
    assert any(seen)
