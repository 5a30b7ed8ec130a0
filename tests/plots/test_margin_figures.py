import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from sklearn.svm import SVC, SVR

import convexreg as cr

rng = np.random.default_rng(0)
x = rng.uniform(0, 6, 30)
y = np.sin(x) + 0.3 * rng.standard_normal(30)
plane = rng.standard_normal((30, 2))
side = np.sign(plane @ [1, -2] + 0.5 * rng.standard_normal(30))


def test_a_hard_tube_that_is_too_narrow_shows_the_rows_left_out(ax, drawn):
    line = np.c_[x, np.ones(30)]
    limits = np.c_[np.r_[line, -line], -np.ones(60)]
    *coef, least = linprog([0, 0, 1], limits, np.r_[y, -y], bounds=(None, None)).x
    cr.plots.tube(cr.svr(least / 2), x, y, ax=ax)
    misses = np.abs(y - line @ coef)
    assert_allclose(drawn("rows left out").get_offsets(), np.c_[x, y][misses > least / 2])
    assert_allclose(drawn("rows that force").get_offsets(), np.c_[x, y][misses > least - 1e-9])
    assert "No fit keeps every row" in ax.get_title()


def test_the_margin_is_that_of_libsvm(ax, drawn):
    cr.plots.margin(cr.svc(C=2), plane, side, ax=ax)
    peer = SVC(C=2, kernel="linear", tol=1e-10).fit(plane, side)
    assert_allclose(drawn("support vectors").get_offsets(), plane[np.sort(peer.support_)])
    assert_allclose(drawn("y = -1").get_offsets(), plane[side < 0])
    lines = [one for one in ax.collections if hasattr(one, "levels") and not one.filled]
    for contours in lines:
        for level, path in zip(contours.levels, contours.get_paths(), strict=True):
            assert_allclose(peer.decision_function(path.vertices), level, atol=1e-4)
    assert sorted(level for one in lines for level in one.levels) == [-1, 0, 1]


def test_margin_names_what_it_needs():
    with pytest.raises(ValueError, match=r"two classes.*tube"):
        cr.plots.margin(cr.svr(1), plane, y)
    with pytest.raises(ValueError, match="two columns, but X has 1"):
        cr.plots.margin(cr.svc(C=1), x, side)


def test_the_losses_side_by_side(ax, drawn):
    tilted = cr.losses.Quantile(0.9)
    cr.plots.loss_curves({"half": cr.losses.Squared(), "tilted": tilted}, ax=ax)
    r, half = drawn("half").get_data()
    assert_allclose(half, r**2 / 2)
    assert_allclose(drawn("tilted").get_ydata(), np.maximum(0.9 * r, -0.1 * r))


def test_losses_of_labels_go_by_the_margin(ax, drawn):
    cr.plots.loss_curves([cr.losses.Hinge(), cr.losses.Logistic()], ax=ax)
    margin, hinge = drawn("Hinge").get_data()
    assert_allclose(hinge, np.maximum(1 - margin, 0))
    assert_allclose(drawn("Logistic").get_ydata(), np.log1p(np.exp(-margin)))


@pytest.mark.parametrize("kernel", [None, cr.RBFKernel(0.5)])
def test_an_svr_trades_slack_against_the_norm_as_libsvm_does(kernel, ax, drawn):
    def by_libsvm(C):
        peer = SVR(kernel="rbf" if kernel else "linear", gamma=0.5, C=C, epsilon=0.2, tol=1e-9)
        fitted = peer.fit(x[:, None], y).predict(x[:, None])
        norm = peer.dual_coef_[0] @ (fitted - peer.intercept_)[peer.support_]
        return norm, np.maximum(np.abs(y - fitted) - 0.2, 0).sum()

    model = cr.svr(0.2, C=0.5, kernel=kernel)
    cr.plots.loss_vs_penalty(model, x, y, ax=ax)
    assert_allclose(drawn("s = ").get_xydata()[0], by_libsvm(0.5), rtol=1e-4)
    assert drawn("slope").get_label().endswith("λ = 1")
    ax.clear()
    cr.plots.lam_vs_s(model, x, y, ax=ax)
    for s, lam in drawn("the same solution").get_xydata()[3:-3:8]:
        assert s == pytest.approx(by_libsvm(1 / (2 * lam))[0], rel=1e-3)


def test_a_hard_tube_is_where_the_slack_runs_out(ax, drawn):
    cr.plots.loss_vs_penalty(cr.svr(1.0), x, x / 2 + y / 3, ax=ax)
    s = cr.solve(cr.svr(1.0), x, x / 2 + y / 3).s
    assert_allclose(drawn("s = ").get_xydata(), [(s, 0)], atol=1e-9)
    budgets, loss = drawn("best loss").get_data()
    assert np.all((loss > 1e-9) == (budgets < s * (1 - 1e-9)))


def test_the_kkt_table_names_each_limit_as_the_multipliers_do():
    model = cr.svr(0.3, C=1)
    table, fit = cr.kkt(model, x, y), cr.solve(model, x, y)
    points = [row for row in table.rows if row.kind == "point"]
    assert_allclose([row.value for row in points], y - fit.predict(x))
    assert "value is its residual" in " ".join(str(table).split())
    named = [
        (k, end) for k in range(30) for end in ("lower", "upper") if end in points[k].condition
    ]
    assert named
    assert all(fit.multipliers[end][k] > 0 for k, end in named)
