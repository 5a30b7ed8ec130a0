"""A penalty that is not convex.

From its formula to its thresholding rule, a fit that is proved best, and a simulation against the
lasso and MCP. The penalty is the transformed L1, (a + 1)|w|/(a + |w|).
"""

import cvxpy as cp
import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import convexreg as cr


def transformed_l1(w, a):
    return cp.sum((a + 1) * cp.abs(w) / (a + cp.abs(w)))


penalty = cr.Penalty(transformed_l1, parameters={"a": 1.0}, name="TL1")
rule = cr.thresholding(penalty, t=1)
print(rule)  # sparse and unbiased, but with a jump
assert (rule.sparse, rule.unbiased, rule.continuous) == (True, True, False)
axes = rule.plot()
for rival in (cr.penalties.L1(), cr.mcp(lam=1).penalty):
    cr.thresholding(rival).plot(axes)

X, y = load_diabetes(return_X_y=True)
fit = cr.solve(cr.Penalized(penalty, lam=5, standardize=True), X, y / y.std())
print(fit)
assert fit.gap <= 1e-8  # no other coefficients do better

rivals = {"TL1": cr.Penalized(penalty), "lasso": cr.lasso(), "MCP": cr.mcp()}
study = cr.compare_penalties(rivals, p=60, snr=10, repeats=4)
print(study)
assert study.spurious[0] < study.spurious[1]  # it keeps fewer useless columns than the lasso
study.plot()
plt.show()
