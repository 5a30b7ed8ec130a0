"""A model prints the function that it solves, and no other function prints the same."""

import cvxpy as cp
import numpy as np
import pytest
from random_expressions import P, random_convex
from support import regression

import convexreg as cr
from convexreg import penalties
from convexreg.core.formula import Legend
from convexreg.cvx.reader.to_tree import Trees
from convexreg.cvx.reader.walk import Walk
from convexreg.symbolic.evaluation import evaluate
from convexreg.symbolic.writing import written


def test_an_expression_and_its_side_constraints_are_written_out():
    fused = cr.Penalty(lambda w: cp.norm1(w) + cp.norm1(cp.diff(w)))
    model = cr.Penalized(fused, 2, constraints=lambda w: [w >= 0, cp.sum(w) == 1])
    assert str(model).startswith("min  ½ RSS + λ (‖w‖₁ + ‖Dw‖₁)   s.t.  w ≥ 0, 1ᵀw = 1 ")
    assert str(model).endswith("(Dv)ⱼ = vⱼ₊₁ − vⱼ")
    assert r"\|w\|_1 + \|D w\|_1" in model._repr_latex_()


@pytest.mark.parametrize(
    "first",
    [
        lambda w: cp.norm2(cp.pos(w)),
        lambda w: cp.norm1(cp.hstack([w[0], cp.diff(w)])),
        lambda w: cp.norm2(cp.abs(w) + cp.norm1(w)),
        lambda w: cp.sum(cp.abs(cp.abs(w) + cp.pos(w))),
    ],
)
def test_lam_multiplies_the_whole_of_a_sum(first):
    def with_price(expression):
        return str(cr.Penalized(cr.Penalty(expression))).split("   with")[0].split("λ ")[1]

    text = with_price(lambda w: first(w) + cp.norm2(cp.neg(w)))
    assert text[0] + text[-1] == "()"
    assert with_price(lambda w: cp.norm2(cp.pos(first(w) + w))).startswith("‖")


def test_the_catalogue_shows_its_numbers():
    assert str(penalties.L1([1, 2])) == "Σ cⱼ|wⱼ|   with c = [1, 2]"
    assert "G = [[0, 1], [2]], c = [3, 4]" in str(penalties.GroupLasso(list("aab"), [3, 4]))
    both = penalties.GeneralizedLasso(np.eye(2)) + cr.Penalty(lambda w: cp.norm1(cp.diff(w)))
    assert str(both) == "‖Dw‖₁ + ‖D₂w‖₁   with D = [[1, 0], [0, 1]], (D₂v)ⱼ = vⱼ₊₁ − vⱼ"


def test_no_two_penalties_print_alike():
    long, halves = np.arange(40.0)[::-1], np.arange(40) // 20
    expressions = [
        cp.norm1,
        lambda w: cp.norm1(w[:12]),
        lambda w: cp.norm1(w[-20:]),
        lambda w: cp.norm1(w[-30:]),
        lambda w: cp.norm1(w[:6]),
        lambda w: cp.norm1(w[:-6]),
        lambda w: cp.norm1(w[: w.size // 2]),
        lambda w: cp.norm1(w) / 12,
        lambda w: cp.norm1(w) / w.size,
        lambda w: cp.sum_largest(cp.abs(w), 15),
        lambda w: cp.sum_largest(cp.abs(w), 20),
        lambda w: cp.norm1(w) + cp.abs(w[100]),
        lambda w: cp.norm1(w) + cp.abs(w[101]),
    ]
    every = [cr.Penalty(each) for each in expressions]
    for weights, labels in (long, halves), (long + (long == 0) / 2, np.roll(halves, -1)):
        every += [penalties.L1(weights), penalties.Slope(weights)]
        every += [penalties.Tikhonov([weights]), penalties.GeneralizedLasso([weights])]
        every += [penalties.GroupLasso(labels), penalties.SparseGroupLasso(labels)]
        every += [penalties.OverlappingGroupLasso(labels)]
    formulas = [cr.Penalized(each).formula() for each in every]
    assert len({f.text for f in formulas}) == len({f.latex for f in formulas}) == len(every)
    assert "|w[100]|" in formulas[11].text


def test_a_result_writes_the_formula_at_its_own_length():
    X, y = regression()
    model = cr.Penalized(cr.Penalty(lambda w: 3 * cp.norm1(w[1:]) / w.size))
    assert "len(w) = 12 as an example" in str(model)
    assert str(cr.solve(model, X, y)).startswith("min  ½ RSS + λ ½‖w[1:6]‖₁   with λ = 1, RSS")


def _square(w):
    return cp.reshape(w[:4], (2, 2), order="F")


WRITTEN_OUT = [
    lambda w: cp.lambda_max(_square(w) + _square(w).T),
    lambda w: cp.normNuc(cp.reshape(w, (3, 2), order="F")),
    lambda w: cp.sum(cp.kl_div(w[:2], w[2:4] + 1)),
    lambda w: cp.quad_over_lin(w[1:], w[0] + 5) - cp.geo_mean(w[::-2], [1, 2, 4]),
    lambda w: cp.sum(cp.norm(cp.vstack([w, w[::-1], 2 * w, w + 1, -w]), axis=1)),
    lambda w: cp.dotsort(cp.abs(w), [3, 2]) + cp.sum_largest(w, 2.5),
    *(lambda w, k=k: cp.sum(random_convex(np.random.default_rng(k), w, 3)) for k in range(60)),
]


def test_the_tree_that_is_printed_has_the_expressions_value():
    w = cp.Variable(P, name="w", value=np.random.default_rng(0).uniform(0.1, 2, P))
    for make in WRITTEN_OUT:
        walk = Walk(w, simplify=False)
        value = walk.convex(make(w))
        tree = Trees(walk.graph, Legend()).vector(value)
        assert evaluate(tree, {"w": w.value}) == pytest.approx(make(w).value), written(tree).text


def test_weights_for_three_coefficients_are_not_spread_over_one():
    weighted = cr.Penalty(lambda w: cp.norm1(cp.multiply([1, 2, 3.5], w)))
    assert str(weighted) == "‖(w[0], 2w[1], 3.5w[2])‖₁"
