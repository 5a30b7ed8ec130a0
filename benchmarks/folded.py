"""Paths of SCAD, MCP and a log penalty against skglm: the optima that each finds, and the time.

python benchmarks/folded.py [scad] [mcp] [log]
"""

import sys
from functools import partial

import cvxpy as cp
import numpy as np
from measure import timed
from problems import ar1
from skglm.datafits import Quadratic
from skglm.penalties import SCAD, LogSumPenalty, MCPenalty
from skglm.solvers import AndersonCD
from sklearn.datasets import load_diabetes

import convexreg as cr

THETA = 0.1
LOG = cr.Penalty(lambda w: cp.sum(cp.log1p(cp.abs(w) / THETA)))
RIVALS = {
    "scad": (cr.scad(), lambda lam: SCAD(lam, 3.7)),
    "mcp": (cr.mcp(), lambda lam: MCPenalty(lam, 3.0)),
    "log": (
        cr.Penalized(LOG, loss=cr.losses.Squared(mean=True)),
        lambda lam: LogSumPenalty(lam, THETA),
    ),
}
SIZES = {"log": [(200, 5000)]}


def by_skglm(penalty, X, y, grid):
    """The objective at each λ, by skglm's own formula, along its warm-started path."""
    solver = AndersonCD(tol=1e-8, fit_intercept=False, max_iter=200)
    _, coefs, _ = solver.path(X, y, Quadratic(), penalty(grid[0]), alphas=grid)
    fits = zip(grid, coefs.T, strict=True)
    return np.array([np.mean((y - X @ w) ** 2) / 2 + penalty(lam).value(w) for lam, w in fits])


def race(name, data, X, y):
    model, penalty = RIVALS[name]
    path, ours = timed(partial(cr.path, model, X, y))
    objectives, theirs = timed(partial(by_skglm, penalty, np.asfortranarray(X), y, path.grid))
    excess = objectives / path.objective - 1
    return (
        f"{name:4} {data:12} {ours:5.2f} s, skglm {theirs:5.2f} s; of {len(excess)} points "
        f"{np.sum(path.gap <= 1e-8)} are proved global; skglm is worse at {np.sum(excess > 1e-6)}, "
        f"by up to {excess.max():.1%}, and better at {np.sum(excess < -1e-6)}; on average its "
        f"objective is {excess.mean():+.2%}"
    )


if __name__ == "__main__":
    X, y = load_diabetes(return_X_y=True)
    diabetes = X / X.std(axis=0), y - y.mean()
    for name in sys.argv[1:] or RIVALS:
        race(name, "compiling", *diabetes)
        print(race(name, "diabetes", *diabetes))
        for n, p in SIZES.get(name, [(200, 5000), (1000, 2000), (20_000, 200)]):
            print(race(name, f"{n} x {p}", *ar1(n, p)), flush=True)
