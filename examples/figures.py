"""Every figure.

`python examples/figures.py FOLDER` writes each kind of figure there as a PNG file.
"""

import sys
from pathlib import Path

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import convexreg as cr

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)


def save(name, ax):
    ax.figure.savefig(folder / f"{name}.png", dpi=90)
    plt.close(ax.figure)
    print(folder / f"{name}.png")


# Two correlated columns. The diamond is touched at a corner, and the disc is not.
rng = np.random.default_rng(0)
pair = rng.standard_normal((50, 2)) @ [[1, 0.4], [0, 0.9]]
response = pair @ [0.4, 1.8] + 0.5 * rng.standard_normal(50)
_, (left, right) = plt.subplots(1, 2, figsize=(11, 6), sharey=True, layout="constrained")
cr.plots.geometry(cr.lasso(s=1), pair, response, ax=left)
save("geometry", cr.plots.geometry(cr.ridge(s=1), pair, response, ax=right))

berhu = cr.Penalty(lambda w: cp.norm1(w) + cp.sum_squares(cp.pos(cp.abs(w) - 0.5)), name="berhu")
save("geometry_own_penalty", cr.plots.geometry(cr.Constrained(berhu, s=2), pair, response))
save("geometry_q_half", cr.plots.geometry(cr.bridge(0.5, s=1.2), pair, response))
save("margin", cr.plots.margin(cr.svc(C=10), pair, response > 0))
save("unit_balls", cr.plots.unit_balls())

# Ten standardized columns.
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X = (X - X.mean()) / X.std()
lasso = cr.lasso(s=50)
save("solution", cr.solve(lasso, X, y).plot())
save("equivalence", cr.equivalence(lasso, X, y).plot())
save("path_over_s", cr.path(lasso, X, y).plot())
save("path_over_lam", cr.path(cr.lasso(), X, y).plot())
save("lam_vs_s", cr.plots.lam_vs_s(lasso, X, y))
save("loss_vs_penalty", cr.plots.loss_vs_penalty(lasso, X, y))
concave = cr.bridge(0.5, s=8)
save("skipped_budgets", cr.plots.loss_vs_penalty(concave, X[["bmi", "bp", "s5"]], y))
save("cross_validation", cr.cross_validate(cr.lasso(), X, y).plot())
save("convergence", cr.compare(cr.lasso(lam=1000), X, y).plot())
save("penalty_study", cr.compare_penalties([cr.ridge(), cr.lasso()], repeats=20).plot())


# One column.
def wave(x):
    return np.sin(6 * x)


x = np.linspace(0, 1, 30)
noisy = wave(x) + 0.3 * rng.standard_normal(30)
polynomials = {d: cr.least_squares(basis=cr.PolynomialBasis(d)) for d in range(1, 13)}
save("tube", cr.plots.tube(cr.svr(0.2, C=5, kernel=cr.RBFKernel(10)), x, noisy))
save("narrow_tube", cr.plots.tube(cr.svr(0.5), x, noisy))
save("svr_lam_vs_s", cr.plots.lam_vs_s(cr.svr(0.2, C=0.5), x, noisy))
save("svr_loss_vs_penalty", cr.plots.loss_vs_penalty(cr.svr(0.2, C=0.5), x, noisy))
save("loss_curves", cr.plots.loss_curves())
save("local_weights", cr.plots.local_weights(cr.local(bandwidth=0.07), x, noisy, at=0.35))
save("fits", cr.plots.fits([polynomials[d] for d in (1, 3, 12)], x, noisy, truth=wave))
save("bias_variance", cr.bias_variance(polynomials.values(), x, wave, 0.3, repeats=30).plot())
