"""A 30-point logistic lasso path down to λ_max/100, against each peer at the same duality gap."""

import importlib.util
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from losses import labels
from measure import Row, timed
from problems import ar1
from scipy.special import entr, expit
from threadpoolctl import threadpool_limits

import convexreg as cr

SHAPE, POINTS = (500, 2_000), 30
GAP, TARGET = 1e-8, 1.0
PATIENCE = 4.0  # seconds: a peer that takes longer and is still short of the gap is not tightened

Fits = tuple[np.ndarray, np.ndarray]  # a row of coefficients for each λ, and the intercepts


def _ours(X: np.ndarray, y: np.ndarray, grid: np.ndarray, tol: float) -> Fits:
    path = cr.path(cr.lasso(loss=cr.losses.Logistic()), X, y, grid=grid, tol=tol)
    return path.coef, path.intercept


def _adelie(X: np.ndarray, y: np.ndarray, grid: np.ndarray, tol: float) -> Fits:
    import adelie

    options = {"tol": tol, "max_iters": 10**7, "early_exit": False, "progress_bar": False}
    state = adelie.grpnet(X, adelie.glm.binomial(y), lmda_path=grid / len(y), **options)
    return state.betas.toarray(), state.intercepts


def _celer(X: np.ndarray, y: np.ndarray, grid: np.ndarray, tol: float) -> Fits:
    from celer import celer_path

    coefs = celer_path(X, 2 * y - 1, "logreg", alphas=grid, tol=tol, max_iter=200, use_PN=True)[1]
    return coefs.T, np.zeros(len(grid))


def _glum(X: np.ndarray, y: np.ndarray, grid: np.ndarray, tol: float) -> Fits:
    from glum import GeneralizedLinearRegressor

    options = {"alpha": list(grid / len(y)), "alpha_search": True, "gradient_tol": tol}
    fit = GeneralizedLinearRegressor(family="binomial", l1_ratio=1, **options).fit(X, y)
    return fit.coef_path_, fit.intercept_path_


def _skglm(X: np.ndarray, y: np.ndarray, grid: np.ndarray, tol: float) -> Fits:
    from skglm import SparseLogisticRegression

    estimator, fits = SparseLogisticRegression(tol=tol, max_iter=200, warm_start=True), []
    for lam in grid:
        estimator.set_params(alpha=lam / len(y)).fit(X, 2 * y - 1)
        fits.append(np.r_[estimator.coef_.ravel(), estimator.intercept_])
    return np.array(fits)[:, :-1], np.array(fits)[:, -1]


# Each with its default tolerance, and then ever tighter ones.
PEERS: dict[str, tuple[Callable[..., Fits], Sequence[float]]] = {
    "adelie": (_adelie, [1e-7, 1e-18, 1e-19, 1e-20, 1e-22]),
    "celer": (_celer, [1e-6, 3e-9, 1e-9, 1e-10]),
    "glum": (_glum, [1e-4, 1e-8, 1e-9, 1e-10]),
    "skglm": (_skglm, [1e-4, 1e-9, 1e-10, 1e-11]),
}


def worst_gap(X: np.ndarray, y: np.ndarray, grid: np.ndarray, fits: Fits) -> float:
    """One yardstick for all: the relative gap at the rescaled slopes of the loss.

    celer has no intercept, and is held only to its own, easier problem.
    """
    coefs, intercepts = fits
    eta = coefs @ X.T + intercepts[:, None]
    primal = np.sum(np.logaddexp(0, eta) - y * eta, axis=1) + grid * np.abs(coefs).sum(axis=1)
    slopes, second_derivatives = expit(eta) - y, expit(eta) * expit(-eta)
    if intercepts.any():
        slopes -= (
            second_derivatives * (slopes.sum(axis=1) / second_derivatives.sum(axis=1))[:, None]
        )
    slopes /= np.maximum(1, np.abs(slopes @ X).max(axis=1) / grid)[:, None]
    return float(np.max(1 - np.sum(entr(y + slopes) + entr(1 - y - slopes), axis=1) / primal))


def solvers(repeats: int = 3) -> list[Row]:
    """A row for each solver, ours first: CPU seconds on one thread, and the gap reached."""
    rows = []
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the gap is measured, whatever a peer says of it
        for name, (solver, tolerances) in ({"convexreg": (_ours, [GAP])} | PEERS).items():
            if importlib.util.find_spec(name):
                rows.append({"solver": name} | _tightened(solver, tolerances, repeats))
            else:
                rows.append({"solver": f"{name} (left out: it is not installed)"})
    return [{"work": f"path, logistic lasso, {SHAPE[0]}×{SHAPE[1]}"} | row for row in rows]


def speed(rows: Sequence[Row]) -> list[Row]:
    """From the rows of `solvers`. A peer that was stopped short of the gap would be slower yet."""
    ours, *peers = (row for row in rows if "gap" in row)
    if not peers:
        return []
    best = min(peers, key=lambda row: row["seconds"])
    theirs = {f"their_{name}": best[name] for name in ("seconds", "gap")}
    race = {"against": best["solver"], "ratio": best["seconds"] / ours["seconds"], "target": TARGET}
    return [ours | theirs | race]


def _tightened(solver: Callable[..., Fits], tolerances: Sequence[float], repeats: int) -> Row:
    solver(*_problem(100, 200), tolerances[0])  # imports, and Numba's compilation
    problem, row = _problem(*SHAPE), {}
    for tol in tolerances:
        fits, seconds = timed(lambda tol=tol: solver(*problem, tol))
        row |= {"seconds": seconds, "gap": worst_gap(*problem, fits)}
        row = {"default_seconds": seconds, "default_gap": row["gap"]} | row
        if row["gap"] <= GAP or seconds > PATIENCE:
            break
    for _ in range(repeats - 1 if seconds <= PATIENCE else 0):
        row["seconds"] = min(row["seconds"], timed(lambda: solver(*problem, tol))[1])
    return row


def _problem(n: int, p: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    X, y = ar1(n, p)
    y = labels(np.random.default_rng(1), y)
    return np.asfortranarray(X), y, np.abs(y @ X).max() * np.geomspace(1, 0.01, POINTS)
