"""Chains as teachers and papers type them. Each right one passes, and each slip is found."""

import numpy as np
import pytest

import convexreg as cr

N, P = ("n",), ("p",)
USUAL = {"X": ("n", "p"), "y": N, "w": P, "v": P, "u": N, "b": (), "lambda": ()}
BETA = {"X": ("n", "p"), "y": N, "beta": P, "lambda": (), "sigma": (), "epsilon": N}
NUMBERS = {"a": (), "b": (), "c": (), "x": (), "z": (), "epsilon": (), "lambda": ()}
DUAL = USUAL | {"alpha": N, "alpha^*": N, "xi": N, "xi_star": N, "mu": N, "C": (), "epsilon": ()}
SIGNS = USUAL | {"y": lambda rng, n: rng.choice([-1, 1], n)}
BITS = USUAL | {"y": lambda rng, n: rng.integers(0, 2, n)}
WOODBURY = {"A": ("n", "n"), "U": ("n", "k"), "C": ("k", "k"), "V": ("k", "n"), "u": N, "v": N}
SQUARE = {"A": ("p", "p"), "B": ("p", "p"), "w": P, "v": P, "x": P, "b": P}


def definite(rng, p):
    root = rng.normal(size=(p, p))
    return root @ root.T + np.eye(p)


def orthonormal(rng, n, p):
    return np.linalg.qr(rng.normal(size=(n, p)))[0]


# For each: the shapes, a right chain, and slips as (old text, new text, the step made false).
CHAINS = {
    "ridge in align": (
        USUAL,
        r"""\begin{align}
        L(\mathbf{w}) &= \left\| \mathbf{y} - \mathbf{X}\mathbf{w} \right\|_2^2
            + \lambda \|\mathbf{w}\|_2^2 \label{eq:ridge} \\
        % multiply out = expand
        &= \big(\mathbf{y} - \mathbf{X}\mathbf{w}\big)^{\mathsf{T}}
            \big(\mathbf{y} - \mathbf{Xw}\big)
            + \lambda \mathbf{w}^{\mathrm{T}}\mathbf{w} && \text{(by definition)} \nonumber \\[2pt]
        &= \mathbf{y}^T\mathbf{y} - 2\,\mathbf{w}^T \mathbf{X}^T \mathbf{y} \\
        &\quad + \mathbf{w}^T (\mathbf{X}^T\mathbf{X} + \lambda \mathbf{I}_p) \mathbf{w}. \tag{3}
        \end{align}""",
        [(r"- 2\,", r"+ 2\,", 3), (r"\lambda \mathbf{I}_p", r"\lambda", 3)],
    ),
    "ridge with primes, in eqnarray": (
        BETA,
        r"""\begin{eqnarray*}
        \mathrm{RSS}(\beta) & = & (y - X\beta)'(y - X\beta) \\
         & = & y'y - 2\beta'X'y + \beta'X'X\beta \\
        \frac{\partial \mathrm{RSS}}{\partial \beta} & = & -2X'y + 2X'X\beta \\
        \frac{\partial^2 \mathrm{RSS}}{\partial \beta \, \partial \beta'} & = & 2X'X
        \end{eqnarray*}""",
        [(r"+ 2X'X\beta", r"+ X'X\beta", 3), (r"& 2X'X", r"& 2XX'", 4)],
    ),
    "ridge solved with arrows": (
        USUAL,
        r"""\begin{aligned}
        J(w) &= \tfrac12 \|Xw - y\|^2 + \tfrac{\lambda}{2} \|w\|^2 \\
        \nabla_w J &= X^\top (Xw - y) + \lambda w = 0 \\
        &\Rightarrow (X^\top X + \lambda I) w = X^\top y \\
        &\Rightarrow w = (X^\top X + \lambda I)^{-1} X^\top y
        \end{aligned}""",
        [
            ("(Xw - y) +", "(y - Xw) +", 2),
            (r"+ \lambda I) w", r"- \lambda I) w", 4),
            ("^{-1}", "", 5),
        ],
    ),
    "normal equations with no arrows": (
        USUAL,
        """-2 X^T (y - Xw) = 0
        X^T X w = X^T y
        w = (X^T X)^{-1} X^T y""",
        [("w = X^T y", "w = 2 X^T y", 2), ("(X^T X)^{-1}", "(X X^T)^{-1}", 3)],
    ),
    "the gradient vanishes at the estimate": (
        BETA,
        r"""\[ f(\boldsymbol\beta) := \|y - X\boldsymbol\beta\|^2 + \lambda\|\boldsymbol\beta\|^2 \]
        and so, at the estimate,
        \[ \hat{\boldsymbol{\beta}}^{\text{ridge}} = (X^TX + \lambda I)^{-1}X^Ty, \qquad
        \nabla f(\hat\beta^{ridge}) = 2 (X^TX + \lambda I) \hat\beta^{ridge} - 2 X^T y = 0 \]""",
        [(r"(X^TX + \lambda I)^{-1}", r"(X^TX + 2\lambda I)^{-1}", 4)],
    ),
    "ridge bias": (
        BETA,
        r"""(X^\top X + \lambda I)^{-1} X^\top X \beta - \beta
        = -\lambda (X^\top X + \lambda I)^{-1} \beta""",
        [(r"= -\lambda", r"= \lambda", 1)],
    ),
    "least squares is unbiased": (
        BETA,
        r"""\begin{align*} y &= X\beta + \varepsilon \\
        \widehat\beta &= (X^TX)^{-1}X^Ty = \beta + (X^TX)^{-1}X^T\varepsilon \end{align*}""",
        [(r"\beta + (X^TX)^{-1}", r"\beta + (X^TX)", 3)],
    ),
    "variances in order": (
        BETA,
        r"""W = (X^T X + \lambda I)^{-1} \\
        \sigma^2 W X^T X W \preceq \sigma^2 (X^T X)^{-1}""",
        [(r"\preceq", r"\succeq", 2)],
    ),
    "bias and variance of a sample": (
        {"f": N, "t": ()},
        r"""\frac1n \sum_{i=1}^n (f_i - t)^2 = (\bar f - t)^2
        + \frac1n \sum_{i=1}^n (f_i - \bar{f})^2""",
        [(r"+ \frac1n", r"+ \frac{1}{n-1}", 1)],
    ),
    "sum of squares about the mean": (
        USUAL,
        r"""\sum_i (y_i - \bar y)^2 = \sum_i y_i^2 - n \bar{y}^2
        = y^T \left(I - \frac{1}{n} \mathbf{1}\mathbf{1}^T\right) y""",
        [(r"- n \bar", r"- \bar", 1), (r"I - \frac{1}{n}", "I -", 2)],
    ),
    "hat matrix": (
        USUAL,
        r"""H = X (X^T X)^{-1} X^T \\ H^2 = H \\ (I - H) X = 0 \\ \text{tr}(H) = p \\
        \|y - Hy\|^2 = y^T (I_n - H) y \\ \sum_i H_{ii} = p \\ H_{ii} \le 1""",
        [("(H) = p", "(H) = n", 4), ("(I - H) X", "(I + H) X", 3), (r"\le 1", r"\le 1/2", 7)],
    ),
    "a definition after its use": (
        USUAL,
        r"X^T r = X^T y - X^T X w \quad \text{where} \quad r = y - Xw",
        [("y - X^T X", "y + X^T X", 1)],
    ),
    "Woodbury": (
        WOODBURY,
        r"""\begin{equation} \left(A + UCV\right)^{-1} = A^{-1} - A^{-1}U
        \left(C^{-1} + VA^{-1}U\right)^{-1} V A^{-1} \end{equation}""",
        [("C^{-1} +", "C +", 1), ("} - A", "} + A", 1)],
    ),
    "Sherman and Morrison": (
        WOODBURY,
        r"""(A + uv^\intercal)^{-1} = A^{-1} - \dfrac{A^{-1} u v^\intercal A^{-1}}{1 + v^T A^{-1} u}
        \\ \det(A + uv^T) = (1 + v^T A^{-1} u) \det A""",
        [("{1 + v^T A^{-1} u}", "{1 + u^T A^{-1} v}", 1), ("= (1 +", "= (1 -", 2)],
    ),
    "log determinant": (
        USUAL,
        r"\log \det(I_n + XX^T) = \log\left| I + X^TX \right| \leq \|X\|_F^2",
        [(r"\|X\|_F", r"\|X\|_2", 2)],
    ),
    "augmented data": (
        USUAL,
        r"""\left\| \begin{bmatrix} y \\ 0 \end{bmatrix} - \begin{bmatrix} X \\ \sqrt{\lambda} I
        \end{bmatrix} w \right\|^2 = \|y - Xw\|^2 + \lambda \|w\|^2""",
        [(r"\sqrt{\lambda}", r"\lambda", 1)],
    ),
    "weighted least squares": (
        USUAL,
        r"""\sum_{i=1}^{n} u_i (y_i - x_i^T w)^2 = (y - Xw)^T \operatorname{diag}(u) (y - Xw) \\
        \sum_i u_i x_i x_i^\top = X^\top \mathrm{diag}(u) X""",
        [("x_i x_i^\\top", "x_i^\\top x_i", 2)],
    ),
    "one coordinate": (
        USUAL,
        r"""\frac{\partial}{\partial w_j} \frac{1}{2} \sum_{i=1}^n \Big( y_i
        - \sum_{k=1}^p x_{ik} w_k \Big)^2
        = -\sum_i x_{ij} \Bigl(y_i - \sum_{k \neq j} x_{ik} w_k\Bigr) + w_j \sum_i x_{ij}^2
        = -x_j^T (y - Xw), \quad j = 1, \dots, p""",
        [(r"{k \neq j}", "k", 1), ("= -x_j", "= x_j", 2)],
    ),
    "lasso gradient": (
        USUAL,
        r"""\nabla_w \left[ \frac{1}{2n} ||y - Xw||_2^2 + \lambda ||w||_1 \right]
        = \frac1n X^T(Xw - y) + \lambda \,\mathrm{sign}(w)""",
        [(r"\frac1n", r"\frac2n", 1)],
    ),
    "lasso weak duality": (
        USUAL,
        r"""\tfrac12 \|y - Xw\|_2^2 \ge u^T (y - Xw) - \tfrac12 \|u\|_2^2
        \geq u^T y - \tfrac12 \|u\|_2^2 - \|X^T u\|_{\infty} \|w\|_1""",
        [(r"\|w\|_1", r"\|w\|_\infty", 2), (r"Xw) - \tfrac12", r"Xw) - \tfrac14", 1)],
    ),
    "soft threshold": (
        NUMBERS,
        r"""S(z, \lambda) = \operatorname{sign}(z) (|z| - \lambda)_+
        = \max(z - \lambda, 0) - \max\{-z - \lambda, 0\}
        = \begin{cases} z - \lambda & \text{if } z > \lambda, \\ z + \lambda, & z < -\lambda \\
          0 & \text{otherwise.} \end{cases} \\
        \tfrac12 (x - z)^2 + \lambda |x| \ge \tfrac12 (S(z, \lambda) - z)^2
        + \lambda |S(z, \lambda)|""",
        [(r"z + \lambda,", r"-z - \lambda,", 3), (r"+ \lambda |x|", r"+ \lambda |x| / 2", 4)],
    ),
    "orthonormal columns": (
        USUAL | {"X": orthonormal},
        r"(X^TX + \lambda I)^{-1} X^T y = \frac{X^T y}{1 + \lambda} \quad \text{since } X^TX = I",
        [(r"{1 + \lambda}", r"{1 + 2\lambda}", 1)],
    ),
    "elastic net": (
        {"X": ("n", "p"), "y": N, "beta": P, "lambda_1": (), "lambda2": ()},
        r"""\|y - X\beta\|^2 + \lambda_2 \|\beta\|^2 + \lambda_1 \|\beta\|_1 =
        y^Ty - 2y^TX\beta + \beta^T (X^TX + \lambda_2 I) \beta + \lambda_1 \sum |\beta_j|""",
        [(r"\lambda_2 I", r"\lambda_1 I", 1), (r"|\beta_j|", r"\beta_j", 1)],
    ),
    "logistic likelihood": (
        BITS,
        r"""\begin{align}
        p_i &= \sigma(w^T x_i) \\
        \ell(w) &= \sum_i \left[ y_i \log p_i + (1 - y_i) \log (1 - p_i) \right] \\
        &= \sum_i \left( y_i w^T x_i - \ln\left(1 + e^{w^T x_i}\right) \right) \\
        \nabla \ell(w) &= \sum_i (y_i - p_i) x_i = X^T (y - p) \\
        \nabla^2 \ell(w) &= -\sum_i p_i (1 - p_i) x_i x_i^T
        \end{align}""",
        [("e^{w", "e^{-w", 3), ("(y - p)", "(p - y)", 5), ("p_i (1 - p_i) x_i x", "p_i x_i x", 6)],
    ),
    "logistic with labels of either sign": (
        SIGNS,
        r"""\log(1 + e^{-y_i x_i^T w}) = \log(1 + e^{x_i^T w}) - \frac{1 + y_i}{2} x_i^T w""",
        [("1 + y_i", "1 - y_i", 1)],
    ),
    "the sigmoid": (
        NUMBERS,
        r"""g(z) = \frac{1}{1 + \exp(-z)} \\ g'(z) = \frac{e^{-z}}{(1 + e^{-z})^2} = g(z)(1 - g(z))
        \\ \log(1 - g(z)) = -z - \log(1 + e^{-z}) \\ \frac{d}{dz} \log g(z) = g(-z)""",
        [("(1 - g(z))\n", "(1 + g(z))\n", 3), ("= g(-z)", "= g(z)", 5)],
    ),
    "superscripts for rows": (
        {"X": ("m", "n"), "y": ("m",), "theta": ("n",)},
        r"""h(x) = \theta^T x \\ J(\theta) = \frac{1}{2m} \sum_{i=1}^m (h(x^{(i)}) - y^{(i)})^2 \\
        \frac{\partial J(\theta)}{\partial \theta_j}
        = \frac{1}{m} \sum_{i=1}^m (h(x^{(i)}) - y^{(i)}) x_j^{(i)}""",
        [(r"\frac{1}{m}", r"\frac{2}{m}", 3)],
    ),
    "Poisson": (
        USUAL,
        r"""\nabla_w \sum_i (e^{x_i \cdot w} - y_i \, x_i \cdot w) = X^T (\exp(Xw) - y)""",
        [("- y)", "+ y)", 1)],
    ),
    "hinge": (
        SIGNS,
        r"""\nabla_w \sum_i \max(0, 1 - y_i \langle w, x_i \rangle)
        = -\sum_i \mathbb{1}[y_i \langle w, x_i\rangle < 1] \, y_i x_i""",
        [("< 1]", "< 0]", 1)],
    ),
    "SVR Lagrangian": (
        DUAL,
        r"""\begin{align*}
        \mathcal{L} &= \frac12 \|w\|^2 + C \sum_i (\xi_i + \xi_i^*)
          - \sum_i \alpha_i (\epsilon + \xi_i - y_i + \langle w, x_i \rangle + b) \\
          &\qquad - \sum_i \alpha_i^* (\epsilon + \xi^*_i + y_i - \langle w, x_i \rangle - b) \\
        \partial_{\xi_i} \mathcal{L} &= C - \alpha_i \\
        \frac{\partial \mathcal{L}}{\partial b} &= \sum_i (\alpha_i^* - \alpha_i) = 0 \\
        \frac{\partial \mathcal{L}}{\partial w} &= w - \sum_i (\alpha_i - \alpha_i^*) x_i = 0 \\
        \mathcal{L} &= -\frac12 \sum_{i,j} (\alpha_i - \alpha_i^*)(\alpha_j - \alpha_j^*) x_i^T x_j
          - \epsilon \sum_i (\alpha_i + \alpha_i^*) + y^T (\alpha - \alpha^*) \\
          & + (C - \alpha)^T \xi + (C \mathbf{1} - \alpha^*)^T \xi^*
        \end{align*}""",
        [
            (r"(\alpha_i^* - \alpha_i) =", r"(\alpha_i - \alpha_i^*) =", 3),
            (r"-\frac12", r"\frac12", 7),
        ],
    ),
    "SVM dual": (
        DUAL,
        r"""w = \sum_{i=1}^n \alpha_i y_i \mathbf{x}_i \\
        \frac12 \|w\|^2 - \sum_i \alpha_i \left[ y_i (w \cdot x_i + b) - 1 \right] = \sum_i \alpha_i
        - \frac12 \sum_i \sum_j \alpha_i \alpha_j y_i y_j (x_i \cdot x_j)
        - b \sum_i \alpha_i y_i""",
        [(r"- \frac12 \sum_i \sum_j", r"- \sum_i \sum_j", 2)],
    ),
    "kernel ridge": (
        USUAL | {"x": P, "K": ("n", "n")},
        r"""K_{ij} = x_i^\top x_j \\ \alpha = (K + \lambda I)^{-1} y \\
        x^\top (X^\top X + \lambda I)^{-1} X^\top y = \sum_i \alpha_i x_i^\top x""",
        [(r"K + \lambda I", r"K + n \lambda I", 3)],
    ),
    "kernel trick": (
        {"x": (2,), "z": (2,)},
        r"""\phi(x) = \begin{pmatrix} x_1^2 \\ \sqrt{2} x_1 x_2 \\ x_2^2 \end{pmatrix} \\
        (x^T z)^2 = x_1^2 z_1^2 + 2 x_1 x_2 z_1 z_2 + x_2^2 z_2^2
        = \langle \phi(x), \phi(z) \rangle""",
        [(r"\sqrt{2}", "2", 3)],
    ),
    "Gaussian kernel": (
        {"x": P, "x'": P, "gamma": ()},
        r"""k(x, x') = \exp(-\gamma \|x - x'\|^2)
        = e^{-\gamma \|x\|^2} e^{2 \gamma x^\top x'} e^{-\gamma \|x'\|^2}""",
        [(r"{2 \gamma", r"{\gamma", 2)],
    ),
    "Cauchy and Schwarz": (
        USUAL,
        r"""|\langle w, v \rangle| \leq \|w\| \, \|v\| \le \frac{\|w\|^2 + \|v\|^2}{2}""",
        [(r"\leq", r"\leq 0.999", 1), ("}{2}", "}{2.01}", 2)],
    ),
    "Young": (
        NUMBERS,
        r"""ab \le \frac{a^2}{2\epsilon} + \frac{\epsilon b^2}{2} \\ |ab|
        \le |a|^3/3 + \frac23 |b|^{3/2}""",
        [(r"{2\epsilon}", r"{4\epsilon}", 1), (r"\frac23", r"\frac35", 2)],
    ),
    "norms in order": (
        USUAL,
        r"""\|w\|_\infty \le \|w\|_2 \le \|w\|_1 \le \sqrt{\|w\|_0} \|w\|_2 \le \sqrt{p} \|w\|_2""",
        [(r"\sqrt{p}", "3", 4), (r"\sqrt{\|w\|_0}", r"\|w\|_0^{0.45}", 3)],
    ),
    "operator norm": (
        USUAL,
        r"""\|Xw\|^2 \le \lambda_{\max}(X^TX) \|w\|^2 = \|X\|_2^2 \|w\|^2
        \le \mathrm{Tr}(X^TX) w^Tw""",
        [(r"\lambda_{\max}", r"\lambda_{\min}", 1)],
    ),
    "convexity": (
        USUAL,
        r"""f(w) = \|y - Xw\|^2 \\ f(v) \ge f(w) + \nabla f(w)^\top (v - w) \\
        f(v) \le f(w) + \langle \nabla_w f(w), v - w \rangle + \|X\|_2^2 \|v - w\|^2""",
        [(r"+ \|X\|_2^2", r"+ \frac12 \|X\|_2^2", 3)],
    ),
    "completing the square": (
        NUMBERS,
        r"""ax^2 + bx + c = a\left(x + \frac{b}{2a}\right)^2 + c - \frac{b^2}{4a}""",
        [("{4a}", "{2a}", 1)],
    ),
    "completing the square in a matrix": (
        SQUARE | {"A": definite},
        r"""x^TAx - 2b^Tx = (x - A^{-1}b)^T A (x - A^{-1}b) - b^TA^{-1}b
        = \|A^{1/2} x - A^{-1/2} b\|^2 - \|b\|_{A^{-1}}^2 \ge -b^T A^{-1} b""",
        [("b) - b", "b) + b", 1)],
    ),
    "a quadratic form": (
        SQUARE,
        r"""\nabla_w w^T A w = (A + A^T) w \\ (AB)^T = B^T A^T
        \\ \nabla_A \operatorname{tr}(AB) = B^T""",
        [("(A + A^T)", "2A", 1), ("B^T A^T", "A^T B^T", 2), ("(AB) = B^T", "(AB) = B", 3)],
    ),
    "several responses": (
        {"X": ("n", "p"), "Y": ("n", "k"), "W": ("p", "k")},
        r"""\|Y - XW\|_F^2 = \operatorname{tr}\left[(Y - XW)^T (Y - XW)\right] \\
        \nabla_W \|Y - XW\|_F^2 = 2 X^T (XW - Y)""",
        [("2 X^T (XW - Y)", "2 (XW - Y)^T X", 2)],
    ),
    "differences": (
        USUAL,
        r"\sum_{j=1}^{p-1} (w_{j+1} - w_j) = w_p - w_1 \le \sum_{j=2}^p |w_j - w_{j-1}|",
        [("w_p - w_1", "w_1 - w_p", 1)],
    ),
    "an intercept": (
        BETA | {"beta_0": lambda rng: rng.normal()},
        r"""\frac{\partial}{\partial \beta_0} \sum_i (y_i - \beta_0 - x_i^T \beta)^2
        = -2 \mathbf{1}^T (y - \beta_0 - X\beta) = 0 \implies \beta_0 = \bar y - \bar{x}^T \beta""",
        [(r"\bar y -", r"\bar y +", 3)],
    ),
    "Unicode": (USUAL, "‖y − Xw‖₂² + λ‖w‖² = yᵀy − 2yᵀXw + wᵀ(XᵀX + λI)w", [("2yᵀ", "yᵀ", 1)]),
    "a document with its own macros": (
        USUAL,
        r"""\documentclass{article}
        \newcommand{\bw}{\mathbf{w}} \newcommand{\sq}[1]{\left\lVert #1 \right\rVert^2}
        \DeclareMathOperator*{\tr}{tr} \def\T{^\top}
        \begin{document}
        With $\lambda = 1$, and 5\% of the rows, we solve \[ \min_{\bw} \sq{y - X\bw}. \]
        \begin{equation}\begin{split} \underbrace{\sq{X\bw}}_{\text{fit}} &\overset{(a)}{=}
        \bw\T X\T X \bw \\ &= \tr(X \bw \bw\T X\T) \end{split}\end{equation}
        \end{document}""",
        [(r"\tr(X", r"2 \tr(X", 2)],
    ),
}
SLIPS = {
    f"{name}: {new}": (shapes, text.replace(old, new, 1), step)
    for name, (shapes, text, slips) in CHAINS.items()
    for old, new, step in slips
}


@pytest.fixture(autouse=True)
def _short_search(monkeypatch):
    """These are tests of the reading. Those of the search, at full length, are in test_reading."""
    monkeypatch.setattr("convexreg.checks.steps.search._DRAWS", 6)
    monkeypatch.setattr("convexreg.checks.steps.search._CLIMB", 10)


@pytest.mark.parametrize("name", CHAINS)
def test_a_right_chain_passes(name):
    shapes, text, _ = CHAINS[name]
    result = cr.check_steps(text, shapes)
    assert result.ok, result.diagnosis
    assert result.step is None


@pytest.mark.parametrize("name", SLIPS)
def test_the_first_false_step_is_found(name, monkeypatch):
    monkeypatch.setattr("convexreg.checks.steps.verb.mend", lambda *_: None)  # for speed
    shapes, text, step = SLIPS[name]
    result = cr.check_steps(text, shapes)
    assert (result.ok, result.step) == (False, step), result.diagnosis


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"\|w - v\|^2 = w^T w - w^T v + v^T v", "wᵀv"),
        (r"\nabla_w \|y - Xw\|^2 = 2 X^T (y - Xw)", "sign"),
        (r"X^T X w + \lambda w = (X^T X + \lambda) w", "I is missing"),
        (r"X^T (y - Xw) = X^T y - X X^T w", "XXᵀ in place of XᵀX"),
        (r"\|y - Xw\|^2 = y^T y + w^T X^T X w", "2yᵀXw is missing"),
        (r"(y - Xw)^T = y^T - X^T w^T", "in place of wᵀXᵀ"),
        (r"w^T v \le \|w\|_\infty \|v\|_2", "norm"),
        (r"\|w\|_1 \le \|w\|_2", "reversed"),
    ],
)
def test_the_slip_is_named_and_the_mended_line_is_true(text, words):
    result = cr.check_steps(text, USUAL)
    assert result.explained
    assert words in result.diagnosis.split("\n")[1]
    assert cr.check_steps(result.mended, USUAL)
