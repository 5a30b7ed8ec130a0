"""How often `cross_validate` refuses weights that were made from all the rows, and honest ones.

python benchmarks/leaks.py [REPEATS]
"""

import sys

import cvxpy as cp
import numpy as np
from sklearn.linear_model import Lasso, LinearRegression, Ridge

import convexreg as cr
from convexreg.core.data import check_data
from convexreg.penalties import L1, GroupLasso
from convexreg.studies.leaks import refuse_leaks

# Rows, columns, the correlation of neighbours, true non-zeros, and the range of the units in log₁₀.
DESIGNS = {
    "60×300": (60, 300, 0, 0, 0),
    "40×30": (40, 30, 0, 0, 0),
    "100×60 signal": (100, 60, 0, 5, 0),
    "60×300 signal": (60, 300, 0.5, 3, 0),
    "60×100 alike": (60, 100, 0.9, 0, 0),
    "100×60 units": (100, 60, 0, 0, 3),
}


def draw(rng, n, p, correlation, nonzeros, units):
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    y = X[:, :nonzeros].sum(axis=1) + rng.standard_normal(n)
    return X * 10 ** rng.uniform(0, units, p), y


def weighted(sizes):
    """With a floor, so that the weights are no exact power of anything."""
    return cr.Penalized(L1(1 / (np.abs(sizes) + 0.1 * np.median(np.abs(sizes)))))


def correlations(X, y):
    return (X - X.mean(axis=0)).T @ y / X.std(axis=0)


def ridge(X, y):
    return Ridge(10).fit(X, y).coef_


def lasso_pilot(X, y):
    Z = X / X.std(axis=0)
    left = y - Lasso(0.3, max_iter=10_000).fit(Z, y).predict(Z)
    coef = Lasso(0.7 * left.std() / np.sqrt(len(y)), max_iter=10_000).fit(Z, y).coef_
    with np.errstate(divide="ignore"):
        return cr.Penalized(L1(X.std(axis=0) / np.abs(coef)))


def screened(order):
    return cr.lasso(constraints=lambda w: [w[order[len(order) // 5 :]] == 0])


def grouped(sizes):
    groups = np.arange(len(sizes)).reshape(-1, 5)
    return cr.Penalized(GroupLasso(groups.tolist(), 1 / np.linalg.norm(sizes[groups], axis=1)))


def in_an_expression(v):
    return cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) + cp.sum_squares(w / np.abs(v))))


def bounded(v):
    return cr.ridge(constraints=lambda w: [cp.abs(w) <= np.abs(v)])


def signed(v):
    return cr.ridge(constraints=lambda w: [cp.multiply(np.sign(v), w) >= 0])


LEAKS = {
    "ridge pilot": lambda X, y: weighted(ridge(X, y)),
    "least-squares pilot": lambda X, y: weighted(LinearRegression().fit(X, y).coef_),
    "lasso pilot": lasso_pilot,
    "correlations": lambda X, y: weighted(correlations(X, y)),
    "best fifth kept": lambda X, y: screened(np.argsort(-np.abs(correlations(X, y)))),
    "groups of five": lambda X, y: grouped(ridge(X, y)),
    "in an expression": lambda X, y: in_an_expression(ridge(X, y)),
    "bounds": lambda X, y: bounded(ridge(X, y)),
    "signs": lambda X, y: signed(ridge(X, y)),
}
HONEST = {
    "random": lambda X, rng: weighted(rng.standard_normal(X.shape[1])),
    "spreads": lambda X, rng: weighted(1 / X.std(axis=0)),
    "rising with j": lambda X, rng: weighted(1 / np.arange(1, X.shape[1] + 1)),
    "first fifth kept": lambda X, rng: screened(np.arange(X.shape[1])),
    "random groups": lambda X, rng: grouped(rng.standard_normal(X.shape[1])),
    "pilot on another y": lambda X, rng: weighted(ridge(X, rng.standard_normal(len(X)))),
}


def is_refused(model, X, y):
    try:
        refuse_leaks([model], check_data(X, y))
    except ValueError:
        return True
    return False


def main(repeats):
    print(f"Refused, of {repeats}", *DESIGNS, sep=" | ")
    for name, make in (LEAKS | HONEST).items():
        counts = dict.fromkeys(DESIGNS, 0)
        for design, shape in DESIGNS.items():
            for seed in range(repeats):
                X, y = draw(rng := np.random.default_rng(seed), *shape)
                counts[design] += is_refused(make(X, y if name in LEAKS else rng), X, y)
        print(name, *counts.values(), sep=" | ", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
