"""Each penalty here is a roundabout way to write a plain one, and must give the same fit."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import partial_optimize
from support import regression

import convexreg as cr
from convexreg.families.regularized.evaluation import ExpressionValue

X, y = regression(p=3)


def perspective_of_a_square(w):
    s = cp.Variable(nonneg=True)
    return cp.perspective(cp.sum_squares(w), s) + s


def perspective_of_a_power(w):
    """The least of a^q/s^(q−1) + (q − 1)s is qa, at s = a."""
    s, q = cp.Variable(nonneg=True), 2**0.5
    return (cp.perspective(cp.norm2(w) ** q, s) + (q - 1) * s) / q


def perspective_of_an_exponential(w):
    """The least of s·exp(a/s) is ea, at s = a."""
    return cp.perspective(cp.exp(cp.norm1(w)), cp.Variable(nonneg=True)) / np.e


def inner_problem(w):
    t = cp.Variable(3)
    return partial_optimize(cp.Problem(cp.Minimize(cp.sum(t)), [-t <= w, w <= t]), [t], [w])


def inner_maximum(w):
    t = cp.Variable(3)
    return -partial_optimize(cp.Problem(cp.Maximize(cp.sum(t)), [t <= -cp.abs(w)]), [t], [w])


def support_function(w):
    x = cp.Variable(3)
    return cp.suppfunc(x, [cp.abs(x) <= 1])(w)


def bounded_variable(w):
    free = cp.Variable(3, bounds=[-1, cp.Parameter(value=1.0)])
    return cp.norm1(w - free)


def half_bounded_variable(w):
    return cp.norm1(w - cp.Variable(3, bounds=[np.array([0, -np.inf, 0]), np.inf]))


def semidefinite_variable(w):
    M = cp.Variable((4, 4), PSD=True)
    return cp.trace(M) / 2, [M[0, 1:] == w]


def nonnegative_l1(w):
    return cp.norm1(w), [w >= 0]


TWINS = [
    (perspective_of_a_square, lambda w: 2 * cp.norm2(w)),
    (perspective_of_a_power, cp.norm2),
    (perspective_of_an_exponential, cp.norm1),
    (inner_problem, cp.norm1),
    (inner_maximum, cp.norm1),
    (support_function, cp.norm1),
    (bounded_variable, lambda w: cp.sum(cp.pos(cp.abs(w) - 1))),
    (half_bounded_variable, lambda w: cp.neg(w[0]) + cp.neg(w[2])),
    (semidefinite_variable, cp.norm2),
    (lambda w: indicator([w >= 0]) + cp.norm1(w), nonnegative_l1),
    (lambda w: indicator([w >= 0, w <= np.inf]), lambda w: (0 * cp.sum(w), [w >= 0])),
]


@pytest.mark.parametrize(("unusual", "plain"), TWINS, ids=lambda f: f.__name__)
@pytest.mark.parametrize("form", [cr.Penalized, cr.Constrained])
def test_as_a_penalty(unusual, plain, form):
    fit, right = (cr.solve(form(cr.Penalty(f), 2), X, y) for f in (unusual, plain))
    assert fit.objective == pytest.approx(right.objective, rel=1e-7)
    np.testing.assert_allclose(fit.coef, right.coef, atol=1e-4)


def square(w):
    return cp.reshape(w, (2, 2), order="C")


INSIDE = {
    "affine": lambda w: cp.sum(w) + 1,
    "exponential cones": lambda w: cp.log_sum_exp(w) - cp.sum(cp.entr(w)),
    "second-order cones": lambda w: cp.sum(cp.norm(square(w), 2, axis=1)),
    "towers of cones": lambda w: cp.sum(cp.abs(w) ** 1.5) + cp.pnorm(w, 3),
    "power cones": lambda w: cp.sum(cp.power(w, 2.5, approx=False)),
    "general power cone": lambda w: -cp.geo_mean(w, [1, 2, 3, 4], approx=False),
    "semidefinite cone": lambda w: cp.normNuc(square(w) + np.eye(2)),
    "quadratic": lambda w: cp.quad_form(w, np.eye(4) + 1) + 3,
}
POINT = np.array([0.3, 1.1, 2.9, 0.6])


@pytest.mark.parametrize("name", INSIDE)
@pytest.mark.parametrize("sign", [1, -1], ids=["convex", "concave"])
def test_a_perspective_has_the_value_of_its_definition(name, sign):
    def penalty(w):
        s = cp.Variable(nonneg=True)
        return sign * cp.perspective(sign * INSIDE[name](w), s), [s == 2]

    right = 2 * INSIDE[name](cp.Constant(POINT / 2)).value
    assert ExpressionValue(cr.Penalty(penalty), 4)(POINT) == pytest.approx(right, rel=1e-7)


@pytest.mark.parametrize("q", [1.5, 2**0.5])
def test_the_support_function_of_a_ball_is_the_dual_norm(q):
    x = cp.Variable(4)
    penalty = cr.Penalty(cp.suppfunc(x, [cp.pnorm(x, q) <= 1e12]))
    right = np.linalg.norm(POINT, q / (q - 1))
    assert ExpressionValue(penalty, 4)(1e-12 * POINT) == pytest.approx(right, rel=1e-7)


def test_a_perspective_whose_scale_falls_to_zero():
    fit = cr.solve(cr.Penalized(cr.Penalty(perspective_of_a_square), 1e4), X, y)
    assert fit.objective == pytest.approx(np.sum((y - y.mean()) ** 2) / 2, rel=1e-7)


@pytest.mark.parametrize(("unusual", "plain"), TWINS[:6], ids=lambda f: f.__name__)
def test_in_a_side_constraint(unusual, plain):
    fit = cr.solve(cr.least_squares(constraints=lambda w: [unusual(w) <= 2]), X, y)
    right = cr.solve(cr.Constrained(cr.Penalty(plain), 2), X, y)
    assert fit.objective == pytest.approx(right.objective, rel=1e-7)


@pytest.mark.parametrize(
    "constraint",
    [
        lambda w: cp.FiniteSet(w, [0.0, 5.0]),
        lambda w: w == cp.Variable(3, integer=True),
        lambda w: w <= cp.Variable(3, boolean=True),
        lambda w: w <= cp.Variable(3, boolean=[(1,)]),
        lambda w: cp.norm2(w) >= 1,
    ],
)
def test_a_set_that_is_not_convex_is_refused_wherever_it_stands(constraint):
    for model in (
        cr.lasso(constraints=lambda w: [constraint(w)]),
        cr.Penalized(cr.Penalty(lambda w: (cp.norm1(w), [constraint(w)]))),
        cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) + indicator([constraint(w)]))),
    ):
        with pytest.raises(ValueError, match="not convex"):
            cr.solve(model, X, y)


@pytest.mark.parametrize("convex", [lambda w: indicator([w >= 0]), inner_problem, support_function])
def test_writing_a_function_out_does_not_hide_a_wrong_sign(convex):
    with pytest.raises(ValueError, match="not convex"):
        cr.solve(cr.Penalized(cr.Penalty(lambda w: cp.norm1(w) - convex(w))), X, y)


def test_a_loss_can_hold_a_constraint():
    fit = cr.solve(cr.ridge(loss=lambda r: cp.norm1(r) + indicator([r >= 0])), X, y)
    assert (y - fit.predict(X)).min() == pytest.approx(0, abs=1e-9)
