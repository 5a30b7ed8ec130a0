import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from support import regression

import convexreg as cr
from convexreg.core.data import check_data
from convexreg.plots.outline import QuadraticLoss, ball_outline


def area(outline):
    """Positive for a counter-clockwise outline."""
    x, y = outline.T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def corners(outline, digits=9):
    return sorted(map(tuple, outline[:-1].round(digits).tolist()))


@pytest.mark.parametrize("q", [0.3, 0.5, 1, 1.01, 1.5, 2, 7])
@pytest.mark.parametrize("radius", [1e-9, 1.0, 1e7])
def test_q_balls_have_their_boundary_and_area_in_any_units(q, radius):
    outline = ball_outline(cr.bridge(q).penalty, radius**q, 5 * radius) / radius
    assert_allclose(np.sum(np.abs(outline) ** q, axis=1), 1, rtol=1e-12)
    exact = 4 * special.gamma(1 + 1 / q) ** 2 / special.gamma(1 + 2 / q)
    assert area(outline) == pytest.approx(exact, rel=2e-3)
    assert {(1, 0), (0, 1), (-1, 0), (0, -1)} <= set(corners(outline))


def test_corners_are_exact_wherever_they_lie():
    D = np.array([[1, 0.3], [0.2, -1.7]])
    ends = np.linalg.inv(D).T
    expected = corners(np.vstack([ends, -ends, ends[:1]]))
    assert corners(ball_outline(cr.penalties.GeneralizedLasso(D), 1, 3)) == expected
    assert corners(ball_outline(cr.Penalty(lambda w: cp.norm1(D @ w)), 1, 3)) == expected
    square = ball_outline(cr.bridge(np.inf).penalty, 2, (3, 70))
    assert corners(square) == [(-2, -2), (-2, 2), (2, -2), (2, 2)]


def test_counting_gives_a_point_a_cross_and_the_plane():
    count = cr.bridge(0).penalty
    assert corners(ball_outline(count, 0.9, 2)) == [(0, 0)]
    assert set(corners(ball_outline(count, 1, (2, 3)))) == {
        (0, 0),
        (2, 0),
        (-2, 0),
        (0, 3),
        (0, -3),
    }
    assert area(ball_outline(count, 1.9, 2)) == 0
    assert area(ball_outline(count, 2, (2, 3))) == 24
    assert area(ball_outline(2 * count, 2, 2)) == 0


def test_the_window_cuts_a_ball():
    fused = cr.penalties.FusedLasso()
    assert area(ball_outline(fused, 0.5, 2)) == pytest.approx(16 - 3.5**2)
    assert corners(ball_outline(fused, 0, 2), 6) == [(-2, -2), (2, 2)]
    # Under (1.5 − √x)², cut at 1: the cut begins at x = 0.25.
    quarter = 0.25 + 2.25 * 0.75 - 2 * (1 - 0.125) + (1 - 0.0625) / 2
    assert area(ball_outline(cr.bridge(0.5).penalty, 1.5, 1)) == pytest.approx(4 * quarter, 1e-4)


def test_balls_that_do_not_surround_the_origin():
    shifted = cr.Penalty(lambda w: cp.norm1(w - np.array([2, 1])))
    assert corners(ball_outline(shifted, 0.5, 4), 6) == [(1.5, 1), (2, 0.5), (2, 1.5), (2.5, 1)]
    quadrant = cr.Penalty(lambda w: (cp.norm2(w), [w >= 0]))
    assert area(ball_outline(quadrant, 1, 4)) == pytest.approx(np.pi / 4, rel=1e-3)
    domain = cr.Penalty(lambda w: cp.sum(cp.power(w, 1.5)))
    assert ball_outline(domain, 1, 4).min() > -1e-7
    assert ball_outline(cr.Penalty(lambda w: cp.norm1(w) + 2), 1, 4).shape == (0, 2)


def test_a_penalty_with_variables_of_its_own():
    def larger_of_two(w):
        level = cp.Variable()
        return level, [cp.abs(w) <= level]

    outline = ball_outline(cr.Penalty(larger_of_two), 1, 3)
    assert corners(outline, 6) == [(-1, -1), (-1, 1), (1, -1), (1, 1)]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_loss_is_constant_on_an_ellipse(intercept, container):
    X, y = regression(p=2)
    X, u = X * [1e5, 1], np.arange(40) % 3
    model = cr.elastic_net(l1=0, l2=3, intercept=intercept)
    bowl = QuadraticLoss(model, check_data(container(X), y, u))
    free = cr.solve(model, X, y, sample_weight=u)
    assert_allclose(bowl.centre, free.coef, rtol=1e-7)
    outline = bowl.ellipse(50, reach=1)
    assert area(outline) > 0
    for w in outline[::37]:
        r = y - X @ w
        r -= intercept * np.average(r, weights=u)
        assert u @ r**2 + 3 * w @ w == pytest.approx(free.objective + 50)


def test_collinear_columns_give_a_strip_across_the_window():
    X, y = regression(p=1)
    bowl = QuadraticLoss(cr.lasso(), check_data(X * [1, 2], y))
    assert_allclose(bowl.centre, cr.solve(cr.least_squares(), X * [1, 2], y).coef)
    strip = bowl.ellipse(5, reach=10)
    assert_allclose([bowl.excess(w) for w in strip], 5)
    assert (np.abs(strip).max(axis=1) > 10).all()


def test_outlines_do_not_load_matplotlib():
    code = "import sys, convexreg.plots.outline; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
