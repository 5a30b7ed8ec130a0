import math

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest

import convexreg as cr

LOG = cr.Penalty(lambda w: cp.sum(cp.log1p(cp.abs(w) / 0.5)))
CAPPED = cr.Penalty(lambda w: cp.sum(cp.minimum(cp.abs(w), 2)))


@pytest.mark.parametrize(
    ("penalty", "t", "properties", "thresholds"),
    [
        (cr.penalties.L1(), 2, (True, False, True), [2]),
        (cr.penalties.Power(1.5), 1, (False, False, True), []),
        (cr.scad(lam=2).penalty, 1, (True, True, True), [2, 4, 7.4]),
        (cr.mcp(lam=1, gamma=3).penalty, 4, (True, True, False), [math.sqrt(12)]),
        (cr.bridge(0).penalty, 2, (True, True, False), [2]),
        (cr.bridge(0.5).penalty, 8, (True, True, False), [1.5 * 8 ** (2 / 3)]),
        (CAPPED, 1, (True, True, False), [1, 2.5]),
        (LOG, 0.2, (True, True, True), [0.4]),  # it jumps only for t > θ²
        (LOG + cr.penalties.L1(), 0.2, (True, False, True), [0.6]),
    ],
)
def test_the_known_rules(penalty, t, properties, thresholds):
    rule = cr.thresholding(penalty, t)
    assert (rule.sparse, rule.unbiased, rule.continuous) == properties
    np.testing.assert_allclose(rule.thresholds, thresholds, rtol=1e-9)
    np.testing.assert_allclose(rule([-9.0, 0.1]), penalty.prox([-9.0, 0.1], t))


def test_the_formula_is_that_of_the_papers():
    assert "1.58824v − 2.17647   if 2 < v ≤ 3.7" in str(cr.thresholding(cr.scad().penalty))
    assert "(v − 0.5 + √(v² + v − 3.75))/2" in cr.thresholding(LOG).formula.text
    assert cr.thresholding(cr.bridge(0.3).penalty).formula is None


def test_the_figure_breaks_at_each_jump_and_takes_more_rules():
    ax = cr.thresholding(cr.penalties.L1()).plot(cr.thresholding(CAPPED).plot())
    capped, soft = (line for line in ax.lines if line.get_gid())
    v, w = capped.get_data()
    np.testing.assert_allclose(v[np.flatnonzero(np.isnan(w)) + 1], [-2.5, 2.5])
    assert np.isfinite(soft.get_ydata()).all()
    plt.close(ax.figure)


def test_check_prox_catches_the_stationary_point_that_is_not_the_minimizer():
    def root(v, t):
        inside = (np.abs(v) + 0.5) ** 2 - 4 * t
        return np.sign(v) * (inside > 0) * ((np.abs(v) - 0.5 + np.sqrt(abs(inside))) / 2).clip(0)

    def best(v, t):
        w = root(v, t)
        return w * (w * (w / 2 - v) + t * np.log1p(np.abs(w) / 0.5) < 0)

    assert cr.check_prox(best, LOG)
    assert not cr.check_prox(root, LOG)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ((cr.penalties.L1([1, 2]),), "one function"),
        ((cr.Penalty(lambda w: cp.norm1(w) - cp.norm2(w)),), "one function"),
        ((cr.scad(),), r"\.penalty"),
        ((LOG, 0), "t must be"),
    ],
)
def test_what_has_no_rule_is_refused(arguments, says):
    with pytest.raises(ValueError, match=says):
        cr.thresholding(*arguments)
