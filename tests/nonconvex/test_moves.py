"""Jacobians and degrees of freedom under a concave penalty, against refits."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import convexreg as cr

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 6)) + rng.standard_normal((40, 1)) / 2
y = X[:, 0] + X[:, 1] - X[:, 4] + rng.standard_normal(40)
LOG = cr.Penalty(lambda w, theta: cp.sum(cp.log1p(cp.abs(w) / theta)), parameters={"theta": 0.5})
LOGISTIC = cr.losses.Logistic()
SUM_TO_ONE = {"constraints": lambda w: [cp.sum(w) == 1], "loss": cr.losses.Huber(1)}


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        (cr.mcp(lam=0.4), "lam", 0.4),
        (cr.mcp(lam=0.4), "gamma", 3.0),
        (cr.scad(lam=0.08, a=20, loss=LOGISTIC), "lam", 0.08),
        (cr.Constrained(LOG, 3.1), "s", 3.1),
        (cr.Constrained(LOG, 3.1), "theta", 0.5),
        (cr.Penalized(LOG, 2, **SUM_TO_ONE), "theta", 0.5),
        (cr.Penalized(LOG, 4, standardize=True, unpenalized=[3], l2=0.3), "l2", 0.3),
    ],
)
def test_the_jacobian_matches_refits(model, name, value):
    target, h = y > 0 if model.classifies else y, 1e-4 * value
    up, down = (cr.solve(model.replace(**{name: value + k * h}), X, target).coef for k in (1, -1))
    found = cr.solve(model, X, target).jacobian(name)
    assert np.abs(found).max() > 1e-3
    np.testing.assert_allclose(found, (up - down) / (2 * h), atol=1e-5 * np.abs(found).max())


@pytest.mark.parametrize("model", [cr.Constrained(LOG, 3.1), cr.Penalized(LOG, 2, **SUM_TO_ONE)])
def test_the_jacobian_along_y_matches_refits_and_gives_df(model):
    change = np.random.default_rng(1).standard_normal(40)
    up, down = (cr.solve(model, X, y + k * 1e-5 * change).coef for k in (1, -1))
    fit = cr.solve(model, X, y)
    np.testing.assert_allclose(fit.jacobian("y") @ change, (up - down) / 2e-5, atol=1e-6)
    if model.loss.is_squared:
        assert fit.df == pytest.approx(np.trace((X - X.mean(0)) @ fit.jacobian("y")))


def test_bic_chooses_mcp_under_the_logistic_loss():
    best = cr.select(cr.mcp(gamma=20, loss=LOGISTIC), X, y > 0).best
    fit = pickle.loads(pickle.dumps(cr.solve(best, X, y > 0)))
    assert list(fit.active) == [0, 1, 4]
    assert np.abs(fit.coef[fit.active]).min() > 20 * best.lam  # where MCP is level
    assert fit.df == pytest.approx(3)


def test_a_knot_and_the_other_form_are_refused():
    eye, v = np.eye(2), np.array([1.0, 4.0])
    with pytest.raises(cr.ConvergenceError, match="knot"):
        cr.solve(cr.mcp(lam=0.5, intercept=False), eye, v).jacobian("lam")
    with pytest.raises(ValueError, match="other form"):
        cr.solve(cr.Penalized(LOG, 4), X, y).jacobian("s")
