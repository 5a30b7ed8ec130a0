"""What `check_steps` refuses, what it says, and that no text makes it crash or run code."""

import re

import numpy as np
import pytest

import convexreg as cr

N, P = ("n",), ("p",)
SHAPES = {"X": ("n", "p"), "y": N, "w": P, "v": P, "u": N, "a": (), "b": (), "lambda": ()}
SHAPES |= {"A": ("p", "p")}

# The text, with @ before the place that the error must point at, and a word of the error.
REFUSED = [
    (r"@\oint w = w", r"\oint"),
    (r"X w = X w + @z", "z has no shape"),
    (r"w^T w = \|\hat @w\|^2", "w_hat has no shape"),
    (r"w^T w = w^T w^@*", "part of a name"),
    (r"\frac{1}{2\lambda} = 1@/2\lambda", "how far"),
    (r"@\log a b = \log(ab)", "how far"),
    (r"\log(@a)^2 = 2 \log(a)", "inside the log"),
    (r"@\|X\| \ge 0", "several readings"),
    (r"w^@2 = w^T w", "several readings"),
    (r"|w^T v| \le |w| |@v|", "several readings"),
    (r"\frac{@X^T y}{X^T X} = (X^T X)^{-1} X^T y", "inverse"),
    (r"X^T X @\ge 0", r"\preceq"),
    (r"\nabla_w \|y - Xw\|^2 + @\lambda \|w\|^2 = 2 X^T (Xw - y) + 2 \lambda w", "under the deriv"),
    (r"@\sum_i y_i - u_i = \sum_i (y_i - u_i)", "inside a sum and outside"),
    (r"@\nabla_w (Xw) = X", "lay out"),
    (r"f(w) = w^T w \\ \nabla_w f(w) @f(w) = 0", "under the derivative"),
    (r"1@e-3 a = a / 1000", "not notation"),
    (r"a = a \quad @\text{which gives} \quad a = 2a", "a step, or a reason"),
    (r"@\partial \|w\|_1 = \mathrm{sign}(w)", "subdifferential"),
    (r"\min_@w \|y - Xw\|^2 \le \|y\|^2", "minimizer"),
    (r"@\mathbb{E}[a] = a", "which symbols are random"),
    (r"J(w) = w^T w + @z", "z has no shape"),
    (r"\operatorname{tr}(@I) = p", "how large"),
    (r"a^@10 = a^{10}", "one digit"),
    (r"{@a + b}^2 = (a + b)^2", "braces"),
    (r"\|w\|^2 @> 0", r"\ge"),
    (r"a @\approx a", "only ="),
    (r"@(a + b = a + b", "no relation"),
    (r"a + b = (a + @b", "left open"),
    (r"a @=", "each side"),
    (r"w^T v = w^T v^T + v@' w", "prime"),
    (r"@A_i^T w = (Aw)_i", "row or a column"),
    (r"\sum_j w_j = w_@0 + 1", "count from 1"),
    (r"|a| @= a \quad \text{if } a > 0", "remark"),
    (r"(X^TX)^{-1} X^T y @= X^T y \quad \text{since } X^TX = I", "remark"),
    (r"a + a = 2a \Rightarrow X^T X w @= X^T y", "an equation to solve"),
    (r"X^T X @= I \\ \|Xw\| = \|w\|", "an equation to solve"),
    (r"(X^T X)^{-1} X^T @= X^T (X X^T)^{-1}", "hardly ever both defined"),
    (r"$$a = a$$ @= a + 1", "outside"),
    ("a = @\frac{a}{1}", "backslash"),
    (r"@__import__('os') = 1", "cannot stand here"),
]


@pytest.mark.parametrize(("marked", "word"), REFUSED)
def test_notation_that_is_unknown_or_has_two_readings_is_pointed_at(marked, word):
    with pytest.raises(ValueError, match=re.escape(word)) as error:
        cr.check_steps(marked.replace("@", ""), SHAPES)
    column = int(re.search(r"column (\d+)", str(error.value))[1])
    assert abs(column - 1 - marked.index("@")) <= 4


def test_unknown_notation_on_a_later_line_comes_before_any_verdict():
    with pytest.raises(ValueError, match="line 2, column 3"):
        cr.check_steps("a = a + 1\n= \\oint a", SHAPES)


TOO_MUCH = {
    "characters": "a = a" + " " * 200_000,
    "symbols long": "a = " + "a + " * 400 + "a",
    "deep": "a = " + "(" * 100 + "a" + ")" * 100,
    "is over 20 deep": "a = " + r"\sqrt" * 100 + " a",
    "too large": "0 = " + "(" * 10 + "9" + ")^8" * 10,
    "too long. Split": "A" * 550 + " = A A",
    "hardly ever": r"\sum_{i=1}^{p^9} b = b",
    "relations": "a" + " = a" * 300,
    "symbols. Give fewer": r"\def\z{\z\z} a = \z",
    "factors": r"f(a) = aaaaaaaaaa \\ g(a) = " + "f(a)" * 30 + r"\\ 0 = " + "g(a)" * 30,
    "within each other": r"\nabla_A \sum_{ijklm} (\nabla_w^2 w_i w_j w_k w_l w_m)_{11} = 0",
}


@pytest.mark.parametrize("word", TOO_MUCH)
def test_input_past_a_limit_is_refused(word):
    with pytest.raises(ValueError, match=word):
        cr.check_steps(TOO_MUCH[word], SHAPES)


@pytest.mark.parametrize(
    ("steps", "shapes", "word"),
    [
        ("a = a", ["a"], "shapes must be a dict"),
        ("a = a", {"a": "np"}, r"shapes\['a'\] must be"),
        ("a = a", {"a": ("n", "p", "k")}, "at most two"),
        ("a = a", {"w_hat": P, r"\hat{w}": P}, "again"),
        ("a = a", {"p": (), "w": P}, "both as a symbol and as a dimension"),
        ("a = a", {"a": lambda rng: 1 / 0}, "ZeroDivisionError"),
        ("a = a", {"a": lambda rng, n: np.ones(n + 1)}, "whose lengths are dimensions"),
        ("J(w) = w^T w", SHAPES, "no relation to check"),
        ("", SHAPES, "no relation to check"),
        ([np.sum], SHAPES, "two or more functions"),
        ([lambda w: w, lambda z: z], SHAPES, "takes z, which has no shape"),
        ([lambda w: w, lambda w: w.nothing], SHAPES, "could not be checked"),
        ([lambda w: w, lambda w: None], SHAPES, "must return numbers"),
    ],
)
def test_bad_arguments(steps, shapes, word):
    with pytest.raises(ValueError, match=word):
        cr.check_steps(steps, shapes)


# True, though rounding or a difference quotient makes the sides unlike, or they are easily misread.
DELICATE = [
    r"X^T (y - X (X^T X)^{-1} X^T y) = 0",
    r"\operatorname{tr}(X (X^T X)^{-1} X^T) - p = 0",
    r"\log(1 - \sigma(30 a)) = -\log(1 + e^{30 a})",
    r"(a + 10^8)^2 - 10^{16} = a^2 + 2 \cdot 10^8 a",
    r"\nabla_w \|Xw\|_1 = X^T \operatorname{sign}(Xw)",
    r"\frac{d^2}{da^2} \log \cosh(20 a) = 400 (1 - \tanh^2(20 a))",
    r"w^T X^T X w - 2 y^T X w + y^T y \ge 0",
    r"\log e^{100 a} = 100 a \le \log(1 + e^{100 a})",
    r"\|w - w + b\|^2 = p b^2",
    r"w \succeq w - 1",
    r"X^\dagger y = X^+ y = (X^TX)^{-1} X^T y",
    r"r = y - Xw \\ (X^Tr)_j = x_j^Tr \\ |a| = (a)_+ + (-a)_+ \\ a = a",
    r"\sqrt{a^2} = |a| = (a^2)^{1/2}",
    r"\|y - X (X^T X)^{-1} X^T y\| \le \|y - X w\|",
]
# False, though only a little, or only for some sizes or values.
FAINT = [
    r"\frac{a}{3} = 0.333333 a",
    r"\sqrt{a^2} = a",
    r"\|w\|_0 = p",
    r"\max(a, -20) = a",
    r"\|w\|_1 \le 9 \|w\|_2",
    r"\|w\|_1 \le 0.99 \sqrt{p} \|w\|_2",
    r"w^T A w \ge 0",
    r"e^a \ge 1 + a + a^2/300",
    r"a^2 + b^2 - 2.001 a b \ge 0",
    r"\operatorname{tr}(I_n - X X^T) = \operatorname{tr}(I_p - X^T X)",
    r"\sum_i x_i x_i^T = X X^T",
    r"\nabla_w \|w\|^2 = 2 w^T",
    r"\nabla_w^2 \|Xw\|^2 = 2.001 X^T X",
    r"w = v",
]


@pytest.fixture
def unmended(monkeypatch):
    """The search for the slip takes longer than that for the step."""
    monkeypatch.setattr("convexreg.checks.steps.verb.mend", lambda *_: None)


@pytest.mark.parametrize("text", DELICATE)
def test_rounding_is_not_taken_for_a_slip(text):
    assert cr.check_steps(text, SHAPES)


@pytest.mark.parametrize("text", FAINT)
def test_a_faint_slip_is_found(text, unmended):
    assert cr.check_steps(text, SHAPES).step == 1


def test_a_remark_that_is_true_in_general_excuses_nothing(unmended):
    text = r"w^T v + v^T w = w^T v \quad \text{(since $w^T v = v^T w$)}"
    assert cr.check_steps(text, SHAPES).step == 1


def test_an_arrow_that_means_therefore_assumes_nothing(unmended):
    text = r"\|w - v\|^2 = w^T w - 2 w^T v \Rightarrow \nabla_w \|w - v\|^2 = 2w - 2v"
    assert cr.check_steps(text, SHAPES).step == 1


def test_an_estimate_that_ends_a_derivation_must_be_the_solution(unmended):
    text = r"X^T (y - Xw) = \lambda w \Rightarrow \hat w = (X^T X + \lambda I)^{-1} X^T y"
    text += r"\\ \hat y = X \hat w = X w"
    assert "Step 1 is assumed" in cr.check_steps(text, SHAPES).diagnosis
    assert cr.check_steps(text.replace("+", "-"), SHAPES).step == 2


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (r"0 = \nabla_w \|y - Xw\|^2 = 2 X^T (Xw - y) \Rightarrow w = (X^TX)^{-1} X^T y", 1),
        (r"X^TXw + \lambda w = (X^TX + \lambda I)w = v \\ (X^TX + \lambda I)^{-1} v = w", 2),
    ],
)
def test_the_equation_to_solve_may_be_anywhere_in_its_chain(text, number):
    assert f"Step {number} is assumed" in cr.check_steps(text, SHAPES).diagnosis


def test_an_equivalence_is_checked_in_both_directions(unmended):
    assert cr.check_steps(r"X w = y \Rightarrow X^T X w = X^T y", SHAPES)
    assert cr.check_steps(r"X w = y \iff X^T X w = X^T y", SHAPES).step == 2


def test_a_pass_says_how_the_symbols_were_drawn_and_read():
    diagnosis = cr.check_steps(r"\lambda \sum_i x_i^T w = \lambda 1^T X w", SHAPES).diagnosis
    for words in "not proof", "λ positive", "X, w of either sign", "xᵢ is a row of X":
        assert words in diagnosis


def test_the_counterexample_is_small_whole_and_real(unmended):
    result = cr.check_steps(r"\|Xw\|^2 = \|X\|_F^2 \|w\|^2", SHAPES)
    X, w, left, right = (result.counterexample[name] for name in ("X", "w", "left", "right"))
    assert X.size <= 2
    assert np.array_equal(X, X.round())
    assert (left, right) == pytest.approx((np.sum((X @ w) ** 2), np.sum(X**2) * (w @ w)))
    assert left != pytest.approx(right)


def test_a_symbol_may_be_a_row_or_be_drawn_from_others():
    shapes = {"X": ("n", "p"), "r": (1, "p"), "c": ("p", 1), "K": lambda X: X @ X.T}
    assert cr.check_steps(r"r c = \mathrm{tr}(c r) \\ \mathrm{tr}(K) = \|X\|_F^2", shapes)
    assert cr.check_steps(r"r c = c r", shapes).step == 1


def test_steps_as_functions():
    def primal(X, y, lam):
        return np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)

    def dual(X, y, lambda_, n):
        return X.T @ np.linalg.solve(X @ X.T + lambda_ * np.eye(n), y)

    assert cr.check_steps([primal, dual], SHAPES)
    assert cr.check_steps([primal, dual, lambda X, y, lam: X.T @ y / lam], SHAPES).step == 2
    assert "mismatch" in cr.check_steps([primal, lambda X, y: X @ y], SHAPES).diagnosis
    assert "shapes" in cr.check_steps([primal, lambda y: y], SHAPES).diagnosis
    hat = [lambda X: np.trace(X @ np.linalg.inv(X.T @ X) @ X.T), lambda p: p]
    assert cr.check_steps(hat, SHAPES)


def test_expectations_are_exact(unmended):
    shapes = {"X": ("n", "p"), "beta": P, "epsilon": N, "sigma": (), "lambda": ()}
    text = r"""y = X\beta + \epsilon \\ W = (X^TX + \lambda I)^{-1} \\ \hat\beta = W X^T y \\
    \mathbb{E}[\hat\beta] = \beta - \lambda W \beta \\
    \mathrm{Var}(\hat\beta) = \sigma^2 W X^T X W \\
    \mathbb{E} \|\hat\beta - \beta\|^2 = \sigma^2 \|X W\|_F^2 + \lambda^2 \|W \beta\|^2"""
    assert "mean 0 and variance σ²" in cr.check_steps(text, shapes, random=["epsilon"]).diagnosis
    assert cr.check_steps(text.replace("W X^T X W", "W"), shapes, random=["epsilon"]).step == 5


def test_bias_and_variance_need_the_noise_only_against_a_noisy_response(unmended):
    shapes = {"f": (), "f_hat": (), "epsilon": ()}
    text = r"E[(f + \epsilon - \hat f)^2] = E[\epsilon^2] + (f - E[\hat f])^2 + \mathbb{V}[\hat f]"
    random = ["epsilon", "f_hat"]
    assert cr.check_steps(text, shapes, random=random)
    assert cr.check_steps(text.replace(r"f + \epsilon", "f"), shapes, random=random).step == 1
    with pytest.raises(ValueError, match="square brackets"):
        cr.check_steps(r"\mathbb{E}(\hat f)^2 = 0", shapes, random=random)
