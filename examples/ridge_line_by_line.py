"""The ridge derivation, checked line by line.

The steps are those by which Hal Daumé III's lecture reaches the closed form: write the objective
with matrices, multiply out, set the gradient to 0 and solve.
"""

import matplotlib.pyplot as plt
import numpy as np

import convexreg as cr

shapes = {"X": ("n", "p"), "y": ("n",), "w": ("p",), "lambda": ()}
derivation = r"""
\begin{align*}
F(w) &= \tfrac12 \sum_i (x_i^\top w - y_i)^2 + \tfrac{\lambda}{2} \sum_j w_j^2 \\
     &= \tfrac12 (Xw - y)^\top (Xw - y) + \tfrac{\lambda}{2} w^\top w \\
     &= \tfrac12 w^\top X^\top X w - y^\top X w + \tfrac12 y^\top y + \tfrac{\lambda}{2} w^\top w \\
\nabla F(w) &= X^\top X w - X^\top y + \lambda w = 0 \\
     &\implies (X^\top X + \lambda I) w = X^\top y \\
     &\implies w = (X^\top X + \lambda I)^{-1} X^\top y
\end{align*}
"""
result = cr.check_steps(derivation, shapes)
print(result.diagnosis)
assert result.ok

# Three slips that turn up in homework, each with the number of the step that it makes false.
slips = [
    (r"- y^\top X w", r"- \tfrac12 y^\top X w", 3),
    (r"\lambda w = 0", r"2 \lambda w = 0", 4),
    (r"\lambda I) w", r"\lambda) w", 6),
]
for right, wrong, step in slips:
    result = cr.check_steps(derivation.replace(right, wrong), shapes)
    print(f"\nWith {wrong} for {right}:\n{result.diagnosis}")
    assert result.step == step
    assert result.explained

# The last slip, in NumPy, adds λ to every entry of XᵀX. That raises no error, and shrinks only Σw.
rng = np.random.default_rng(0)
X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
grid = np.geomspace(0.1, 1e4, 50)
for name, added in {"XᵀX + λI": np.eye(3), "XᵀX + λ": 1.0}.items():
    fits = [np.linalg.solve(X.T @ X + lam * added, X.T @ y) for lam in grid]
    plt.semilogx(grid, np.linalg.norm(fits, axis=1), label=name)
plt.gca().set(xlabel="λ", ylabel="‖w‖₂")
plt.legend()
plt.show()
