"""The pseudo-Huber loss, from the catalogue and as people type it, beside SciPy's."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, special
from support import regression

import convexreg as cr

X, y = regression()
DELTA = 1.5
LOSSES = {
    "catalogue": cr.losses.PseudoHuber(DELTA),
    "beside δ": lambda r: (
        DELTA * cp.norm(cp.vstack([r, np.full(r.size, DELTA)]), axis=0) - DELTA**2
    ),
    "beside 1": lambda r: (
        DELTA**2 * (cp.norm(cp.vstack([np.ones(r.size), r / DELTA]).T, axis=1) - 1)
    ),
}
each_spelling = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


def objective(x):
    return special.pseudo_huber(DELTA, y - X @ x[:-1] - x[-1]).sum() + 3 * x[:-1] @ x[:-1]


@each_spelling
def test_both_sides_match_scipy(loss):
    peer = optimize.minimize(objective, np.zeros(X.shape[1] + 1), jac="3-point", tol=1e-9)
    for method in "cvxpy", "reference":
        fit = cr.solve(cr.ridge(lam=3, loss=loss), X, y, method=method)
        np.testing.assert_allclose(np.r_[fit.coef, fit.intercept], peer.x, atol=1e-6)
        assert fit.objective == pytest.approx(peer.fun)


@each_spelling
def test_it_is_printed_by_name_and_has_the_textbooks_dual(loss):
    model = cr.ridge(lam=3, loss=loss)
    assert str(model).startswith("min  Σᵢ pseudo_huber(rᵢ; δ=1.5) + λ")
    derived = cr.derive(model)
    term = "δ² − δ√(δ² − uᵢ²)" if loss is LOSSES["catalogue"] else "2.25 − 1.5√(2.25 − uᵢ²)"
    assert f"yᵀu − Σᵢ [{term}] − ‖Xᵀu‖₂²/(4λ)" in derived.dual.text
    assert derived.notes[-1].startswith("Checked")


def test_its_dual_holds_with_weights_and_under_a_bound():
    loss, weights = LOSSES["catalogue"], np.arange(len(y)) % 3
    for model in cr.lasso(loss=loss), cr.ResidualConstrained(cr.penalties.L1(), 150, loss=loss):
        dual, _ = cr.derive(model).dual_problem(X, y, sample_weight=weights)
        fit = cr.solve(model, X, y, sample_weight=weights)
        assert fit.objective > 0
        assert dual.solve("CLARABEL") == pytest.approx(fit.objective, rel=1e-5)


def test_a_knee_for_each_entry_is_read_too():
    knees, w = np.array([0.5, 1, 4]), np.array([0.3, -2, 1])
    penalty = cr.Penalty(lambda w: cp.sum(cp.norm(cp.vstack([2 * w, knees]), axis=0)), size=3)
    assert penalty.value(w) == pytest.approx(np.hypot(2 * w, knees).sum())


def test_a_slip_in_its_gradient_is_named():
    def without_the_root(X, y, w, b, model):
        slope = (r := y - X @ w - b) / (1 + (r / model.loss.delta) ** 2)
        return 2 * model.lam * w - X.T @ slope, -slope.sum()

    result = cr.check_gradient(without_the_root, cr.ridge(loss=LOSSES["catalogue"]))
    assert "in place of √(1 + (r/δ)²)" in result.diagnosis
