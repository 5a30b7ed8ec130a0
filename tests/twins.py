"""Problems whose signal lies in the difference of two nearly equal columns, the twins.

The difference is exact in floating point, so the objective of w = (−k, k, 0, …) is known without
any cancellation. No true lower bound can be above it.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

import convexreg as cr

L = cr.losses
SHAPES = ("dense", "sparse", "weighted", "wide", "sparse and weighted", "sparse and wide")
METHODS = ("cvxpy", "reference", "auto")


class Twins(NamedTuple):
    model: object
    X: object
    y: np.ndarray
    weights: np.ndarray
    value: float


def _own(w):
    return cp.norm1(w) + cp.norm_inf(w)


# Each takes the weights, the residuals and k. It gives a model in which (−k, k) is cheap, and the
# objective there.
MODELS = {
    "least squares": lambda u, r, k: (cr.least_squares(), u @ r**2 / 2),
    "ridge": lambda u, r, k: (cr.ridge(lam=1 / k**2), u @ r**2 + 2),
    "lasso": lambda u, r, k: (cr.lasso(lam=1 / k), u @ r**2 / 2 + 2),
    "lasso budget": lambda u, r, k: (cr.lasso(s=2 * k), u @ r**2 / 2),
    "own penalty": lambda u, r, k: (cr.Penalized(cr.Penalty(_own), 1 / k), u @ r**2 / 2 + 3),
    "absolute": lambda u, r, k: (cr.lasso(lam=1 / k, loss=L.Absolute()), u @ abs(r) + 2),
    "log cosh": lambda u, r, k: (cr.lasso(lam=1 / k, loss=L.LogCosh()), u @ np.log(np.cosh(r)) + 2),
    "bounded": lambda u, r, k: (cr.least_squares(constraints=lambda w: [w[1] <= k]), u @ r**2 / 2),
    "third form": lambda u, r, k: (cr.ResidualConstrained(cr.penalties.L1(), u @ r**2), 2 * k),
    "best subset": lambda u, r, k: (cr.bridge(0, s=2, loss=L.Squared(1)), u @ r**2),
    "linear kernel": lambda u, r, k: (
        cr.ridge(lam=1 / k**2, kernel=cr.LinearKernel()),
        u @ r**2 + 2,
    ),
    "support vectors": lambda u, r, k: (cr.svr(0, C=k**2), k**2 * (u @ abs(r) + 1)),
}


def twins(seed, model, shape, most_rows=400):
    rng = np.random.default_rng(seed)
    rows = 24 if "wide" in shape else int(rng.choice([40, most_rows]))
    others = rng.standard_normal((rows, 30 if "wide" in shape else rng.integers(3)))
    if seed % 2:  # the start and the end of events, in whole microseconds
        first = 1.7e15 + rng.integers(0, 10 ** rng.integers(6, 14), rows)
        apart = rng.integers(1, 10 ** rng.uniform(1.3, 5), rows)
    else:
        first = rng.standard_normal(rows)
        apart = 10 ** rng.uniform(-14, -9) * rng.standard_normal(rows)
    weights = np.ones(rows)
    if "weighted" in shape:  # only a few light rows tell the twins apart
        weights[:6], apart[6:] = 10 ** rng.uniform(-12, -2), 0
    second = first + apart
    difference = second - first
    k = 2.0 ** np.ceil(np.log2(30 / np.sqrt(weights @ difference**2 / rows)))
    noise = rng.standard_normal(rows)
    y = k * difference + noise
    declared, value = MODELS[model](weights, y - k * difference, k)
    X = np.c_[first, second, others]
    return Twins(declared, sparse.csr_array(X) if "sparse" in shape else X, y, weights, value)


def drawn(seed):
    """The arguments of `twins`, and a method: every model and shape in turn."""
    model, shape = list(MODELS)[seed // 2 % len(MODELS)], SHAPES[seed // 24 % len(SHAPES)]
    return (seed, model, shape), str(np.random.default_rng(seed).choice(METHODS))
