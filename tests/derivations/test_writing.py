"""What is printed, read back as a person would read it, has the value that is computed."""

import re

import cvxpy as cp
import numpy as np
import pytest
from sympy.parsing import sympy_parser as parser

import convexreg as cr
from convexreg.core.formula import Formula
from convexreg.symbolic import operations, perspectives
from convexreg.symbolic.evaluation import Builder, evaluate
from convexreg.symbolic.expressions import ONE, Symbol, over, parameter, times
from convexreg.symbolic.writing import written

VALUES = {"a": 0.7, "b": 1.3, "c": 0.4, "s": 1.9}
A, B, C, S = (Symbol(Formula(name, name), value=value) for name, value in VALUES.items())
ROOT = ONE * parameter(S).terms[0][0] ** 0.5
# Each keeps a positive value positive, so that every tree has a value.
RULES = [
    lambda x, y: x + y,
    lambda x, y: x * 0.5 + y * 0.5,
    lambda x, y: x * (2 / 3),
    lambda x, y: times(ROOT, x) * 2**0.5,
    lambda x, y: over(x, parameter(S) * 4.0),
    times,
    over,
    lambda x, y: perspectives.power(2)(x - y) + 1.0,
    lambda x, y: perspectives.power_over(2)(x, y),
    lambda x, y: operations.LOG(over(x + y, y)),
    lambda x, y: perspectives.log_ratio(x + y, y),
    lambda x, y: perspectives.log_ratio(x + 1.0, ONE),
    lambda x, y: operations.EXP(-over(x, x + y)),
]
SPELLINGS = {
    **{"−": "-", "·": "*", "²": "^2", "½": "(1/2)", "√": " sqrt ", "log": " log ", "exp": " exp "},
    **{r"\cdot": "*", r"\left": "", r"\right": "", "\\": " ", "{": "", "}": ""},
}


def tree(rng, depth):
    if not depth:
        return [A, B, C][rng.integers(3)]
    return RULES[rng.integers(len(RULES))](*(tree(rng, rng.integers(depth)) for _ in range(2)))


def read(line):
    """A product binds more tightly than a slash or a function's name, as in a/bc and log ab."""
    for _ in range(line.count("{")):
        line = re.sub(r"\\sqrt\{([^{}]*)\}", r" sqrt(\1)", line)
        line = re.sub(r"\\t?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", line)
        line = re.sub(r"(?<=[{ ])\{([^{}]*)\}(?=\})|\{([^{}]*)\}(?=\^)", r"\1\2", line)
    line = re.sub(r"√(\w)", r"√(\1)", line)
    line = re.sub(r"(/|log )([abcs\d]+\b(?: ?\([^()]*\))?)", r"\1(\2)", line)
    for old, new in SPELLINGS.items():
        line = line.replace(old, new)
    rules = (*parser.standard_transformations, parser.convert_xor, parser.split_symbols)
    return float(
        parser.parse_expr(line, None, (*rules, parser.implicit_multiplication)).subs(VALUES)
    )


def test_text_and_latex_have_their_brackets():
    rng = np.random.default_rng(0)
    for expr in (tree(rng, 3) for _ in range(150)):
        value = evaluate(expr)
        assert Builder()(expr).value == pytest.approx(value)
        for line in (written(expr).text, written(expr).latex):
            assert read(line) == pytest.approx(value), line


def test_two_sets_of_groups_have_two_letters():
    def crossed(w):
        return cp.norm2(w[:2]) + cp.norm2(w[2:]) + cp.norm_inf(w[::2]) + cp.norm_inf(w[1::2])

    derived = cr.derive(cr.Penalized(cr.Penalty(crossed), 1), size=4)
    assert "‖X_gᵀu − z_g‖₂ ≤ λ for all g" in derived.dual.text
    assert "‖z_h‖₁ ≤ λ for all h" in derived.dual.text
    assert "the groups h are ((0, 2), (1, 3))" in derived.notes[0]


def test_an_entrywise_product_is_bracketed_beside_a_matrix():
    assert "‖X̃ᵀ(ω∘(y − X̃w))‖∞ ≤ λ" in cr.derive(cr.dantzig(), weighted=True).primal.text


def test_the_multipliers_stand_under_one_another():
    lines = cr.derive(cr.svr(1, C=1)).lagrangian.text.splitlines()
    assert len({line.index(" for ") for line in lines[-3:]}) == 1


@pytest.mark.parametrize("subject", [cr.penalties.Power(1.5), cr.penalties.ElasticNet(0.3)])
def test_a_prox_in_words_is_the_one_in_sympy(subject):
    prox = cr.derive(subject).prox
    last = prox.text.splitlines()[-1].split("   if")[0].strip()
    v, t = sorted(prox.sympy.free_symbols, key=str, reverse=True)
    expected = float(prox.sympy.subs({v: VALUES["s"], t: VALUES["a"]}))
    assert read(last.replace("α", "(0.3)").replace("v", "s").replace("t", "a")) == pytest.approx(
        expected
    )
