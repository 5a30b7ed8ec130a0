"""Random formulas: each must have NumPy's value, and keep it when it is printed and read back."""

import random

import numpy as np
import pytest

import convexreg as cr
from convexreg.checks.steps.symbols import Symbols
from convexreg.symbolic.latex.chains import chains
from convexreg.symbolic.latex.links import link
from convexreg.symbolic.writing import written

SHAPES = {"A": ("p", "p"), "B": ("p", "p"), "w": ("p",), "v": ("p",), "b": (), "lambda": ()}
RNG = np.random.default_rng(0)
A, B, (w, v) = RNG.normal(size=(3, 3)), RNG.normal(size=(3, 3)), RNG.normal(size=(2, 3))
VALUES = {"A": A, "B": B, "w": w, "v": v, "b": np.array(-0.7), "λ": np.array(1.3), "p": 3}

# For a number (s), a vector (v) and a matrix (m): LaTeX, the kinds that fill it, and its value.
LEAVES = {
    "s": [("b", -0.7), (r"\lambda", 1.3), ("p", 3), ("(2)", 2), (r"\tfrac12", 0.5), ("w_2", w[1])],
    "v": [("w", w), (r"\mathbf{v}", v), (r"\mathbf{1}_p", np.ones(3))],
    "m": [("A", A), (r"\boldsymbol B", B), ("I_p", np.eye(3))],
}
RULES = {
    "s": [
        ("(@ + @)", "ss", np.add),
        (r"\left(@ - @\right)", "ss", np.subtract),
        ("(@ @)", "ss", np.multiply),
        (r"\frac{@}{1 + (@)^2}", "ss", lambda a, b: a / (1 + b**2)),
        (r"((@)^\top @)", "vv", np.dot),
        ("((@)^T @ @)", "vmv", lambda x, M, z: x @ M @ z),
        (r"\langle @, @ \rangle", "vv", np.dot),
        (r"\|@\|", "v", np.linalg.norm),
        (r"\lVert @ \rVert_1", "v", lambda x: np.abs(x).sum()),
        (r"\|@\|_F^2", "m", lambda M: np.sum(M**2)),
        (r"\operatorname{tr}(@)", "m", np.trace),
        ("|(@)|", "s", abs),
        (r"\tanh(@)", "s", np.tanh),
        (r"\max(@, @)", "ss", max),
        (r"(\sum_j (@)_j (@)_j)", "vv", np.dot),
        (r"(\max_k (@)_k)", "v", np.max),
    ],
    "v": [
        ("(@ - @)", "vv", np.subtract),
        ("(@ @)", "sv", np.multiply),
        ("(@ @)", "vs", np.multiply),
        ("(@ @)", "mv", np.dot),
        (r"(@ \odot @)", "vv", np.multiply),
        ("((@)^T @)^T", "vm", np.dot),
    ],
    "m": [
        ("[@ + @]", "mm", np.add),
        ("(@ @)", "mm", np.dot),
        ("(-@ @)", "sm", lambda a, M: -a * M),
        ("(@)^T", "m", np.transpose),
        ("(@ (@)^T)", "vv", np.outer),
        (r"(@ + 7.1 I_p)^{-1}", "m", lambda M: np.linalg.inv(M + 7.1 * np.eye(3))),
        (r"\mathrm{diag}(@)", "v", np.diag),
    ],
}


def formula(rng, kind, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(LEAVES[kind])
    text, kinds, f = rng.choice(RULES[kind])
    parts = [formula(rng, each, depth - 1) for each in kinds]
    for part, _ in parts:
        text = text.replace("@", part, 1)
    return text, f(*(value for _, value in parts))


def read(text):
    scope = Symbols(SHAPES).scope()
    (chain,) = chains(f"{text} = 0", scope.words)
    found = link(scope, chain.steps[0], *chain.sides)
    assert not found.misfit, text
    return found.left.expr, found.values(VALUES)[0]


@pytest.mark.parametrize("kind", RULES)
def test_a_formula_keeps_its_value_through_the_reader_and_the_printer(kind):
    rng = random.Random(0)
    for _ in range(60):
        text, value = formula(rng, kind, 3)
        tree, first = read(text)
        assert first == pytest.approx(value, rel=1e-8, abs=1e-9), text
        printed = written(tree).latex
        assert read(printed)[1] == pytest.approx(value, rel=1e-8, abs=1e-9), (text, printed)


SCRAPS = [*"()[]{}|^_'&,.=+-/*$%0Tiwe ", r"\\", r"\|", r"\frac", r"\sum", r"\nabla", r"\partial"]
SCRAPS += [r"\hat", r"\left", r"\text{", r"\le", r"\log", r"\cdot", r"\begin{bmatrix}", r"\def"]
SCRAPS += [r"\Rightarrow", r"\quad", r"\max", r"\mathbf{1}", r"\end{align}", ":=", "\n", "J(w)"]


def damaged(rng):
    pieces = list("{0} = {0}".format(formula(rng, rng.choice("svm"), 2)[0]))
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(pieces) + 1)
        pieces[start : start + rng.choice([0, 0, 1, 4])] = [rng.choice(SCRAPS) + " "]
    return "".join(pieces)


def test_damaged_text_gets_a_verdict_or_an_error_that_points_at_a_place():
    rng = random.Random(0)
    for _ in range(200):
        try:
            said = cr.check_steps(text := damaged(rng), SHAPES).diagnosis
        except ValueError as error:
            said = str(error)
        assert said.startswith(("line ", "step ", "steps has no relation", "no false step")), text
