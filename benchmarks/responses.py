"""The multi-task and multinomial lassos: a solve against textbook CVXPY, and a path against peers.

The rivals would take minutes. Each is stopped once it has lost, so its time is a lower bound.
"""

import functools
import importlib.util
import os
import signal
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from measure import Row, timed
from problems import NONZEROS, SIGNAL_TO_NOISE, ar1
from scipy.special import entr, logsumexp, softmax
from sklearn.linear_model import LogisticRegression, MultiTaskLasso

import convexreg as cr

GAP, POINTS = 1e-8, 30
SOLVE_TARGET, PATH_TARGET = 20.0, 1.0
PATIENCE = 1.25  # a rival is stopped at this multiple of the time that would just meet the target

Array = np.ndarray
Fit = tuple[Array, Array]  # W and b
Peer = Callable[[Array, Array, Array, float], list[Fit]]  # of X, Y, the grid and a tolerance


class Case(NamedTuple):
    name: str
    shape: tuple[int, int, int]
    classes: bool
    grouped: bool  # the norms of W's rows, and not of its entries
    # A peer's first tolerance still leaves a gap above GAP, so to stop it there is fair.
    peers: dict[str, tuple[Peer, Sequence[float]]]


def _warm_started(estimator: Any, X: Array, y: Array, settings: list[dict]) -> list[Fit]:
    fits = (estimator.set_params(warm_start=True, **each).fit(X, y) for each in settings)
    return [(fit.coef_.T.copy(), np.array(fit.intercept_)) for fit in fits]


def _sklearn_tasks(X: Array, Y: Array, grid: Array, tol: float) -> list[Fit]:
    estimator = MultiTaskLasso(tol=tol, max_iter=10**6)
    return _warm_started(estimator, X, Y, [{"alpha": lam / len(X)} for lam in grid])


def _skglm_tasks(X: Array, Y: Array, grid: Array, tol: float) -> list[Fit]:
    import skglm

    estimator = skglm.MultiTaskLasso(tol=tol, fit_intercept=False)  # the data is centred
    coefs = estimator.path(X, Y, grid / len(X))[1]
    return [(W, np.zeros(Y.shape[1])) for W in coefs.T]


def _saga(X: Array, Y: Array, grid: Array, tol: float) -> list[Fit]:
    estimator = LogisticRegression(l1_ratio=1, solver="saga", tol=tol, max_iter=10**5)
    return _warm_started(estimator, X, Y.argmax(axis=1), [{"C": 1 / lam} for lam in grid])


def _adelie(family: str, X: Array, Y: Array, grid: Array, tol: float) -> list[Fit]:
    import adelie

    options = {"tol": tol, "max_iters": 10**7, "early_exit": False, "progress_bar": False}
    glm, penalty = getattr(adelie.glm, family)(Y), np.ones(X.shape[1])
    state = adelie.grpnet(X, glm, lmda_path=grid / Y.size, penalty=penalty, **options)
    coefs = state.betas.toarray().reshape(len(grid), -1, Y.shape[1])
    return list(zip(coefs, state.intercepts, strict=True))


_TASK_PEERS: dict[str, tuple[Peer, Sequence[float]]] = {
    "adelie": (functools.partial(_adelie, "multigaussian"), [1e-20, 1e-22]),
    "skglm": (_skglm_tasks, [1e-7, 1e-9]),
    "sklearn": (_sklearn_tasks, [1e-9, 4e-10, 1e-10]),
}
CASES = [
    Case("multi-task lasso", (500, 2_000, 10), False, True, _TASK_PEERS),
    Case("multinomial lasso", (5_000, 100, 5), True, False, {"sklearn": (_saga, [1e-6, 1e-9])}),
    # The only multinomial lasso that adelie has.
    Case(
        "grouped multinomial lasso",
        (5_000, 100, 5),
        True,
        True,
        {"adelie": (functools.partial(_adelie, "multinomial"), [1e-16, 1e-20])},
    ),
]


def speed() -> list[Row]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the gap is measured, whatever a rival says of it
        return [*map(_solve, CASES[:2]), *map(_path, CASES)]


def _solve(case: Case) -> Row:
    _ours(case, *_problem(case, 100, 30, 3))  # imports
    X, Y, grid = _problem(case, *case.shape)
    lam = grid[0] / 20
    model, y = _model(case).replace(lam=lam), Y.argmax(axis=1) if case.classes else Y
    runs = [timed(lambda: cr.solve(model, X, y)) for _ in range(3)]
    fit, seconds = min(runs, key=lambda run: run[1])
    _, theirs = _within(PATIENCE * SOLVE_TARGET * seconds, _textbook, case, X, Y, lam)
    rival = {"against": "textbook, CLARABEL"} | theirs
    return _row("solve", case, {"seconds": seconds, "gap": fit.gap}, rival, SOLVE_TARGET)


def _path(case: Case) -> Row:
    problem = _problem(case, *case.shape)
    fits, seconds = timed(lambda: _ours(case, *problem))
    rivals = []
    for name, (peer, tolerances) in case.peers.items():
        if not importlib.util.find_spec(name):
            continue
        peer(*_problem(case, 100, 30, 3), 1e-3)  # imports, and Numba's compilation
        for tol in tolerances:
            theirs, rival = _within(PATIENCE * seconds, peer, *problem, tol)
            if theirs:
                rival["their_gap"] = worst_gap(case, *problem, theirs)
            if rival.get("their_gap", 0) <= GAP:
                break
        rivals.append({"against": name} | rival)
    ours = {"seconds": seconds, "gap": worst_gap(case, *problem, fits)}
    best = min(rivals, key=lambda rival: rival["their_seconds"], default=None)
    if best and best["stopped"]:
        best["against"] = ", ".join(rival["against"] for rival in rivals)
    return _row("path", case, ours, best, PATH_TARGET)


def _row(verb: str, case: Case, ours: Row, rival: Row | None, target: float) -> Row:
    row = {"work": f"{verb}, {case.name}, {'×'.join(map(str, case.shape))}"} | ours
    if rival is None:
        return row
    rival["against"] += ", stopped" * rival["stopped"]
    return row | rival | {"ratio": rival["their_seconds"] / ours["seconds"], "target": target}


def _within(seconds: float, run: Callable[..., Any], *arguments: Any) -> tuple[Any, Row]:
    """In a copy of this process, which ends itself after that much CPU time."""
    before = os.times()
    try:
        with ProcessPoolExecutor(1, get_context("fork")) as process:
            result, taken = process.submit(_with_timer, seconds, run, arguments).result()
    except BrokenProcessPool:  # measured, since a rival that crashes has not run out of time
        now = os.times()
        taken = now.children_user - before.children_user
        taken += now.children_system - before.children_system
        return None, {"their_seconds": taken, "stopped": True}
    return result, {"their_seconds": taken, "stopped": False}


def _with_timer(seconds: float, run: Callable[..., Any], arguments: tuple) -> tuple[Any, float]:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    return timed(lambda: run(*arguments))


def worst_gap(case: Case, X: Array, Y: Array, grid: Array, fits: list[Fit]) -> float:
    """One yardstick for all: the relative gap at the rescaled slopes of the loss."""
    gaps = []
    for lam, (W, b) in zip(grid, fits, strict=True):
        eta = X @ W + b
        if case.classes:
            loss = logsumexp(eta, axis=1).sum() - np.sum(Y * eta)
            for _ in range(20):  # the dual needs the best intercepts
                eta += np.log(Y.sum(axis=0) / softmax(eta, axis=1).sum(axis=0))
            Z = softmax(eta, axis=1) - Y
        else:
            loss, Z = np.sum((eta - Y) ** 2) / 2, eta - Y - (eta - Y).mean(axis=0)
        Z /= max(1, _sizes(case, X.T @ Z).max() / lam)
        dual = entr(Y + Z).sum() if case.classes else -np.sum(Z * Y + Z**2 / 2)
        gaps.append(1 - dual / (loss + lam * _sizes(case, W).sum()))
    return float(max(gaps))


def _sizes(case: Case, W: Array) -> Array:
    return np.linalg.norm(W, axis=1) if case.grouped else np.abs(W)


def _model(case: Case) -> Any:
    penalty = cr.penalties.MultiTask() if case.grouped else cr.penalties.L1()
    loss = cr.losses.Multinomial() if case.classes else cr.losses.Squared()
    return cr.Penalized(penalty, loss=loss)


def _ours(case: Case, X: Array, Y: Array, grid: Array) -> list[Fit]:
    path = cr.path(_model(case), X, Y.argmax(axis=1) if case.classes else Y, grid=grid)
    return list(zip(path.coef, path.intercept, strict=True))


def _textbook(case: Case, X: Array, Y: Array, lam: float) -> None:
    W, b = cp.Variable((X.shape[1], Y.shape[1])), cp.Variable((1, Y.shape[1]))
    eta = X @ W + np.ones((len(X), 1)) @ b
    if case.classes:
        loss = cp.sum(cp.log_sum_exp(eta, axis=1)) - cp.sum(cp.multiply(Y, eta))
    else:
        loss = cp.sum_squares(Y - eta) / 2
    sizes = cp.norm(W, 2, axis=1) if case.grouped else cp.abs(W)
    cp.Problem(cp.Minimize(loss + lam * cp.sum(sizes))).solve(cp.CLARABEL)


def _problem(case: Case, n: int, p: int, k: int) -> tuple[Array, Array, Array]:
    """X, Y and a grid from λ_max down to λ_max/100. Classes come as columns of 0 and 1."""
    rng, X = np.random.default_rng(1), np.asfortranarray(ar1(n, p)[0])
    eta = X[:, rng.choice(p, NONZEROS, replace=False)] @ rng.standard_normal((NONZEROS, k))
    if case.classes:
        Y = np.eye(k)[np.argmax(2 * eta / eta.std() + rng.gumbel(size=(n, k)), axis=1)]
    else:
        Y = eta + eta.std() / SIGNAL_TO_NOISE * rng.standard_normal((n, k))
        Y -= Y.mean(axis=0)
    return X, Y, _sizes(case, X.T @ Y).max() * np.geomspace(1, 0.01, POINTS)
