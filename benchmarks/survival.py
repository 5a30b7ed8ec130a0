"""The Cox lasso: a solve against plain CVXPY, and a path against each peer at the same gap."""

import contextlib
import importlib.util
import warnings
from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np
from measure import Row, timed
from problems import ar1
from scipy.special import xlogy
from threadpoolctl import threadpool_limits

import convexreg as cr

SHAPE, POINTS, GAP = (5_000, 100), 30, 1e-8
SOLVE_TARGET, PATH_TARGET = 20.0, 1.0
PATIENCE = 3.0  # seconds: a peer that takes longer and is still short of the gap is not tightened
TIME_LIMIT = 8.0  # seconds, for plain CVXPY
MODEL = cr.lasso(loss=cr.losses.Cox())

Array = np.ndarray


def _ours(X: Array, y: Array, grid: Array, tol: float) -> Array:
    return cr.path(MODEL, X, y, grid=grid, tol=tol).coef


def _adelie(X: Array, y: Array, grid: Array, tol: float) -> Array:
    import adelie

    time, event = np.ascontiguousarray(y.T)
    glm = adelie.glm.cox(np.full(len(y), -1.0), time, event, tie_method="breslow")
    options = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
    return adelie.grpnet(
        X, glm, lmda_path=grid / len(y), intercept=False, **options
    ).betas.toarray()


def _skglm(X: Array, y: Array, grid: Array, tol: float) -> Array:
    """By its solver, since its estimator does not start from the last fit."""
    from skglm import datafits, penalties, solvers

    solver, fits = solvers.ProxNewton(tol=tol, max_iter=200, fit_intercept=False), []
    w = np.zeros(X.shape[1])
    for lam in grid:
        w = solver.solve(X, y, datafits.Cox(), penalties.L1(lam / len(y)), w.copy(), X @ w)[0]
        fits.append(w)
    return np.array(fits)


# Each with ever tighter tolerances, of which the first leaves a gap above GAP.
PEERS: dict[str, tuple[Callable[..., Array], Sequence[float]]] = {
    "adelie": (_adelie, [1e-13, 1e-14, 1e-15, 1e-16, 1e-18]),
    "skglm": (_skglm, [1e-7, 1e-8, 1e-9, 1e-10]),
}


def speed() -> list[Row]:
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the gap is measured, whatever a rival says of it
        X, y, grid = _problem(*SHAPE)
        cr.solve(MODEL.replace(lam=grid[3]), X, y, method="reference")  # imports, and compilation
        return [_solve(X, y, grid[0] / 20), *_paths(X, y, grid)]


def _solve(X: Array, y: Array, lam: float) -> Row:
    """Plain CVXPY gets the formulation that grows linearly, and not the textbook's n² terms."""
    model = MODEL.replace(lam=lam)
    runs = [timed(lambda: cr.solve(model, X, y, method="cvxpy")) for _ in range(3)]
    fit, seconds = min(runs, key=lambda run: run[1])
    literal = cr.formulate(model, X, y)

    def plainly() -> None:
        with contextlib.suppress(cp.SolverError):
            literal.problem.solve(cp.CLARABEL, time_limit=TIME_LIMIT)

    _, theirs = timed(plainly)
    row = {"work": _title("solve"), "seconds": seconds, "gap": fit.gap, "their_seconds": theirs}
    if (w := literal.variables["w"].value) is not None:
        row["their_gap"] = cr.certify(model, X, y, w, tol=0.5).gap
    against = f"CLARABEL, {literal.problem.status or 'failed'}"
    return row | {"against": against, "ratio": theirs / seconds, "target": SOLVE_TARGET}


def _paths(X: Array, y: Array, grid: Array) -> list[Row]:
    """A row against each peer that is installed. scikit-learn has no Cox model."""
    runs = [timed(lambda: _ours(X, y, grid, GAP)) for _ in range(3)]
    coefs, seconds = min(runs, key=lambda run: run[1])
    ours = {"work": _title("path"), "seconds": seconds, "gap": worst_gap(X, y, grid, coefs)}
    rows = []
    for name, (peer, tolerances) in PEERS.items():
        if not importlib.util.find_spec(name):
            continue
        peer(*_problem(100, 30), 1e-3)
        for tol in tolerances:
            coefs, theirs = timed(lambda peer=peer, tol=tol: peer(X, y, grid, tol))
            if (gap := worst_gap(X, y, grid, coefs)) <= GAP or theirs > PATIENCE:
                break
        rival = {"against": name, "their_seconds": theirs, "their_gap": gap}
        rows.append(ours | rival | {"ratio": theirs / seconds, "target": PATH_TARGET})
    return rows or [ours]


def worst_gap(X: Array, y: Array, grid: Array, coefs: Array) -> float:
    """One yardstick for all: the relative gap at the rescaled slopes. No two times are equal."""
    order, gaps = np.argsort(-y[:, 0]), []
    X, events = X[order], y[order, 1]
    for lam, w in zip(grid, coefs, strict=True):
        hazards = np.exp(eta := X @ w)
        at_risk = np.cumsum(hazards)
        primal = events @ (np.log(at_risk) - eta) + lam * np.abs(w).sum()
        slopes = hazards * np.cumsum((events / at_risk)[::-1])[::-1] - events
        own = events + slopes / max(1, np.abs(slopes @ X).max() / lam)
        earlier = (np.cumsum(own - events) - (own - events)).clip(0)
        dual = xlogy(own + earlier, own + earlier) - xlogy(own, own) - xlogy(earlier, earlier)
        gaps.append(1 - dual.sum() / primal)
    return float(max(gaps))


def _title(verb: str) -> str:
    return f"{verb}, Cox lasso, {SHAPE[0]}×{SHAPE[1]}"


def _problem(n: int, p: int) -> tuple[Array, Array, Array]:
    """X, y with about a third of it censored, and a grid from λ_max down to λ_max/100."""
    rng, (X, scores) = np.random.default_rng(1), ar1(n, p)
    time, censored = rng.exponential(np.exp(-scores / scores.std())), rng.exponential(2.5, n)
    y = np.column_stack([np.minimum(time, censored), time <= censored])
    return np.asfortranarray(X), y, cr.lam_max(MODEL, X, y) * np.geomspace(1, 0.01, POINTS)
