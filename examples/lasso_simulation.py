"""Tibshirani's simulation.

The design of Example 1 in Tibshirani (1996), with λ tuned on 20 further rows. It is also Example 1
in Zou and Hastie (2005). The median errors are set beside those of both papers.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import Lasso, LinearRegression, Ridge

import convexreg as cr

TRUTH = np.array([3, 1.5, 0, 0, 2, 0, 0, 0])
COVARIANCE = 0.5 ** np.abs(np.subtract.outer(range(8), range(8)))
# The median error and its standard error. Tibshirani's lasso is the one tuned by cross-validation.
PUBLISHED = [
    ("least squares", "Tibshirani, Table 3", 2.79, 0.12),
    ("ridge", "Tibshirani, Table 3", 3.21, 0.12),
    ("lasso", "Tibshirani, Table 3", 2.43, 0.14),
    ("ridge", "Zou and Hastie, Table 2", 4.49, 0.46),
    ("lasso", "Zou and Hastie, Table 2", 3.06, 0.31),
]


def draw(rng):
    X = rng.multivariate_normal(np.zeros(8), COVARIANCE, 40, method="cholesky")
    return X, X @ TRUTH + rng.normal(0, 3, 40), TRUTH


ours = {"least squares": cr.least_squares(), "ridge": cr.ridge(), "lasso": cr.lasso()}
peers = {
    "LinearRegression": LinearRegression(),
    "Ridge": [Ridge(alpha) for alpha in np.geomspace(50, 0.5, 6)],
    "Lasso": [Lasso(alpha) for alpha in np.geomspace(1.5, 0.05, 6)],
}
metrics = {"model error": lambda w, truth: (w - truth) @ COVARIANCE @ (w - truth)}
study = cr.compare_penalties(ours | peers, draw=draw, metrics=metrics, repeats=50)
print(study)

errors = pd.DataFrame(study.scores["model error"], columns=study.names)
resampled = pd.DataFrame(
    errors.sample(50, replace=True, random_state=k).median() for k in range(200)
)
table = pd.DataFrame(PUBLISHED, columns=["model", "paper", "published", "se"]).set_index("model")
table = table.join(pd.DataFrame({"here": errors.median(), "se here": resampled.std()}))
apart = (table["here"] - table["published"]) / np.hypot(table["se"], table["se here"])
print(table.assign(differs=abs(apart) > 2).round(2).to_string())
print("A median differs if it is more than two standard errors from the published one.")

mean, error = study.mean["model error"], study.standard_error["model error"]
assert (abs(mean[:3] - mean[3:]) < error[:3]).all()  # each agrees with scikit-learn's
assert mean[2] < mean[1] < mean[0]  # the lasso beats ridge, which beats least squares
assert (abs(apart["lasso"]) < 2).all()  # the lasso matches both papers

# Least squares does not match: its error is over twice the paper's. It needs no tuning, and its
# mean error has a formula, σ²p/(n − p − 2) = 7.2, which is met here. So the published figure is not
# that of this design as we read it. We do not know the cause.
assert apart["least squares"] > 2
assert abs(mean[0] - 9 * 8 / 10) < 3 * error[0]
print(
    "Least squares differs from the paper. Its mean here is as theory says: σ²p/(n − p − 2) = 7.2."
)

study.plot()
plt.show()
