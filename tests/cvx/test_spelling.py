import cvxpy as cp
import numpy as np
import pytest

from convexreg.cvx.spelling import shown

w = cp.Variable(3, name="w")


@pytest.mark.parametrize(
    "typed",
    [
        "sqrt(sum_squares(w))",
        "sum(pos(abs(w) - 1)) + 2 * norm2(w)",
        "sum(w) == 1",
        "huber(w, 2)",
        "geo_mean(w)",
        "sum_largest(power(w, 3), 2)",
    ],
)
def test_an_expression_is_shown_as_it_was_typed(typed):
    assert shown(eval(typed, vars(cp) | {"w": w})) == typed


def test_an_array_is_shown_by_its_shape():
    assert shown(cp.quad_form(w, np.eye(3))) == "quad_form(w, <3 × 3 numbers>)"
