import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support import regression

import convexreg as cr

X, y = regression(p=2)


def rss(points):
    residuals = y[:, None] - X @ np.transpose(points)
    return len(y) * residuals.var(axis=0)


def in_view(ax, point):
    return all(
        lo < at < hi for at, (lo, hi) in zip(point, (ax.get_xlim(), ax.get_ylim()), strict=True)
    )


@pytest.mark.parametrize(
    "model",
    [
        cr.lasso(s=0.5),
        cr.ridge(lam=100),
        cr.ridge(s=0),
        cr.bridge(0.5, s=1),
        cr.bridge(np.inf, s=1),
        cr.Constrained(cr.penalties.FusedLasso(), 1),
        cr.Penalized(cr.Penalty(lambda w: cp.norm2(w) + cp.norm1(w)), 30),
        cr.lasso(s=3, constraints=lambda w: [w >= 0]),
    ],
    ids=["diamond", "disc", "point", "star", "square", "band", "own", "constraints"],
)
def test_the_ellipse_touches_the_ball_at_the_solution(model, ax, drawn):
    assert cr.plots.geometry(model, X, y, ax=ax) is ax
    w = cr.solve(model, X, y).coef
    assert_allclose(drawn("w = ").get_xydata(), [w])
    assert_allclose(rss(drawn("loss at the solution").get_xydata()), rss([w])[0])
    ball = ax.patches[0].get_xy()
    along = np.linspace(ball[:-1], ball[1:], 300_000 // len(ball)).reshape(-1, 2)
    assert rss(along).min() == pytest.approx(rss([w])[0], rel=2e-3)
    (centre,) = drawn("least squares").get_xydata()
    assert_allclose(centre, cr.solve(cr.least_squares(), X, y).coef)
    assert in_view(ax, w)
    assert in_view(ax, centre)
    assert ax.get_aspect() == 1


def test_a_slack_budget_has_no_touching_ellipse(ax, drawn):
    cr.plots.geometry(cr.lasso(s=1e6), X, y, ax=ax)
    assert_allclose(drawn("w = ").get_xydata(), drawn("least squares").get_xydata())
    assert "loss at the solution" not in [line.get_label() for line in ax.lines]
    assert ax.get_title().endswith("λ = 0")
    assert np.ptp(ax.get_xlim()) < 10


def test_very_different_units_get_a_scale_each(ax):
    cr.plots.geometry(cr.lasso(s=1), X * [1e6, 1], y, ax=ax)
    assert np.ptp(ax.get_xlim()) < 1e-4 * np.ptp(ax.get_ylim())


def test_shared_axes_show_both_pictures():
    left, right = Figure().subplots(1, 2, sharex=True, sharey=True)
    cr.plots.geometry(cr.lasso(s=1), X, 3 * y, ax=left)
    cr.plots.geometry(cr.lasso(s=1), X, y, ax=right)
    assert in_view(left, cr.solve(cr.least_squares(), X, 3 * y).coef)


def test_unit_balls_stand_over_their_names(ax):
    half = cr.Penalty(lambda w: cp.norm1(w) / 2, name="half")
    cr.plots.unit_balls([0.5, 2, half], ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["q = 0.5", "q = 2", "half"]
    for patch, centre, q, s in zip(
        ax.patches, ax.get_xticks(), (0.5, 2, 1), (1, 1, 2), strict=True
    ):
        assert_allclose(np.sum(np.abs(patch.get_xy() - (centre, 0)) ** q, axis=1), s, rtol=1e-6)


def test_an_unbounded_ball_has_no_edge_where_it_is_cut(ax):
    cr.plots.unit_balls(cr.penalties.FusedLasso(), ax=ax)
    edge = ax.lines[-1].get_xydata()
    middles = (edge[1:] + edge[:-1]) / 2
    middles = middles[np.isfinite(middles[:, 0])]
    assert_allclose(np.abs(np.diff(middles)), [[1], [1]])
