"""Zou and Hastie's simulation.

The design of Example 4 in Zou and Hastie (2005): three groups of five near copies matter. The
median errors are set beside those of the paper's Table 2.

The lecture's elastic net is the one that the paper calls naive. The paper's own multiplies the
coefficients by 1 + λ₂, where λ₂ is for columns of length 1.
"""

import functools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.linalg import block_diag

import convexreg as cr

TRUTH = np.r_[np.full(15, 3.0), np.zeros(25)]
COVARIANCE = block_diag(*[np.ones((5, 5)) + 0.01 * np.eye(5)] * 3, np.eye(25))
# The median error and its standard error
PUBLISHED = {
    "lasso": (46.6, 3.96),
    "ridge": (64.5, 4.78),
    "naive elastic net": (45.9, 3.72),
    "elastic net": (34.5, 1.64),
}


def draw(rng):
    X = rng.multivariate_normal(np.zeros(40), COVARIANCE, 100, method="cholesky")
    return X, X @ TRUTH + rng.normal(0, 15, 100), TRUTH


def rescaled(X, y, l1, l2):
    naive = cr.elastic_net(l1=l1, l2=l2 * len(y), standardize=True)
    w = (1 + l2) * cr.solve(naive, X, y, method="auto").coef
    return w, np.mean(y - X @ w)


prices = np.geomspace(1200, 150, 6)
rivals = {
    "lasso": cr.lasso(standardize=True),
    "ridge": cr.ridge(standardize=True),
    "naive elastic net": cr.elastic_net(l2=1, standardize=True),
    "elastic net": [
        functools.partial(rescaled, l1=l1, l2=l2) for l1 in prices for l2 in (0.01, 0.1, 1)
    ],
}
grid = {"naive elastic net": {"l1": prices, "l2": [0.5, 5, 50]}}
metrics = {"model error": lambda w, truth: (w - truth) @ COVARIANCE @ (w - truth)}
study = cr.compare_penalties(rivals, grid=grid, draw=draw, metrics=metrics, repeats=30)
print(study)

errors = pd.DataFrame(study.scores["model error"], columns=study.names)
resampled = pd.DataFrame(
    errors.sample(30, replace=True, random_state=k).median() for k in range(200)
)
table = pd.DataFrame(PUBLISHED, index=["published", "se"]).T
table = table.join(pd.DataFrame({"here": errors.median(), "se here": resampled.std()}))
apart = (table["here"] - table["published"]) / np.hypot(table["se"], table["se here"])
print(table.assign(differs=abs(apart) > 2).round(1).to_string())
print("A median differs if it is more than two standard errors from the published one.")
print("All four lie above the paper's here, but 30 repeats cannot tell that from chance.")
assert ((apart > 0) & (apart < 2)).all()

# The lasso keeps one or two columns of a group. The elastic net keeps most of the group.
assert study.missed[0] > 8 > 4 > study.missed[3]

study.plot()
plt.show()
